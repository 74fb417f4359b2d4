"""A compiled replacement for the `simpy` package, with additions for fault injection. See docs/models.md."""

from simpy import __version__ as __version__

from chaos._hosting.failure import Failure, Isolated
from chaos.simpy import core as core
from chaos.simpy import events as events
from chaos.simpy import exceptions as exceptions
from chaos.simpy import resources as resources
from chaos.simpy import rt as rt
from chaos.simpy import util as util
from chaos.simpy.core import Environment
from chaos.simpy.events import AllOf, AnyOf, Event, Process, Timeout
from chaos.simpy.exceptions import Interrupt, SimPyException
from chaos.simpy.resources.container import Container
from chaos.simpy.resources.resource import PreemptiveResource, PriorityResource, Resource
from chaos.simpy.resources.store import FilterStore, PriorityItem, PriorityStore, Store
from chaos.simpy.rt import RealtimeEnvironment

__all__ = [
    "AllOf",
    "AnyOf",
    "Container",
    "Environment",
    "Event",
    "Failure",
    "FilterStore",
    "Interrupt",
    "Isolated",
    "PreemptiveResource",
    "PriorityItem",
    "PriorityResource",
    "PriorityStore",
    "Process",
    "RealtimeEnvironment",
    "Resource",
    "SimPyException",
    "Store",
    "Timeout",
]
