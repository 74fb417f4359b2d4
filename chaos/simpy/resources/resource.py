"""The names of `simpy.resources.resource`, with the compiled classes in place of SimPy's."""

from simpy.resources.resource import Preempted, SortedQueue

from chaos._core.simpy.resources import (
    PreemptiveResource,
    PriorityRequest,
    PriorityResource,
    Release,
    Request,
    Resource,
)

__all__ = [
    "Preempted",
    "PreemptiveResource",
    "PriorityRequest",
    "PriorityResource",
    "Release",
    "Request",
    "Resource",
    "SortedQueue",
]
