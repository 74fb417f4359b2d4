"""The names of `simpy.resources.base`, with the compiled classes in place of SimPy's."""

from simpy.resources.base import GetType, PutType, ResourceType

from chaos._core.simpy.resources import BaseResource, Get, Put

__all__ = ["BaseResource", "Get", "GetType", "Put", "PutType", "ResourceType"]
