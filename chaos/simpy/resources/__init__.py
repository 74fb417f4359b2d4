"""The modules of `simpy.resources`."""

from chaos.simpy.resources import base, container, resource, store

__all__ = ["base", "container", "resource", "store"]
