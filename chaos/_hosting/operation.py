"""The types that pass between the host and its adapters: `Operation`, `Attempt` and `Answer`.

An adapter subclasses `Operation` for each type of work. `Operation` and `Attempt` are compiled;
_core/hosting/operation.pyx explains their methods.
"""

from typing import NamedTuple

from chaos._core.hosting.operation import Attempt, Operation
from chaos._hosting.failure import Failure
from chaos._hosting.payloads import Delivery

__all__ = ["Answer", "Attempt", "Operation"]


class Answer(NamedTuple):
    """How an operation ended, after all the attempts that its policies made."""

    fate: str  # one of FATES in _core/kernel/bridge.pyx
    failure: Failure | None  # for the caller to raise; None if it gets a value
    delivery: Delivery  # how faults and policies have altered the returned value
    fault: int  # the index of the last fault that hit the last attempt, or -1
