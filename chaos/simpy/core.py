"""The names of `simpy.core`, with the compiled classes in place of SimPy's."""

from simpy.core import BoundClass, EmptySchedule, Infinity, SimTime, StopSimulation
from simpy.events import NORMAL, URGENT, EventPriority, ProcessGenerator

from chaos._core.simpy.events import AllOf, AnyOf, Event, Timeout
from chaos._core.simpy.processes import Process
from chaos._simpy.environment import Environment

__all__ = [
    "NORMAL",
    "URGENT",
    "AllOf",
    "AnyOf",
    "BoundClass",
    "EmptySchedule",
    "Environment",
    "Event",
    "EventPriority",
    "Infinity",
    "Process",
    "ProcessGenerator",
    "SimTime",
    "StopSimulation",
    "Timeout",
]
