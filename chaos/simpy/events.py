"""The names of `simpy.events`, with the compiled classes in place of SimPy's."""

from simpy.events import (
    NORMAL,
    PENDING,
    URGENT,
    ConditionValue,
    EventCallback,
    EventCallbacks,
    EventPriority,
    EventType,
    ProcessGenerator,
)
from simpy.exceptions import Interrupt

from chaos._core.simpy.events import AllOf, AnyOf, Condition, Event, Timeout
from chaos._core.simpy.processes import Initialize, Interruption, Process

__all__ = [
    "NORMAL",
    "PENDING",
    "URGENT",
    "AllOf",
    "AnyOf",
    "Condition",
    "ConditionValue",
    "Event",
    "EventCallback",
    "EventCallbacks",
    "EventPriority",
    "EventType",
    "Initialize",
    "Interrupt",
    "Interruption",
    "Process",
    "ProcessGenerator",
    "Timeout",
]
