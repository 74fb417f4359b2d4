"""The names of `simpy.resources.container`, with the compiled classes in place of SimPy's."""

from simpy.resources.container import ContainerAmount

from chaos._core.simpy.resources import Container, ContainerGet, ContainerPut

__all__ = ["Container", "ContainerAmount", "ContainerGet", "ContainerPut"]
