"""What the host asks of an adapter: one subclass of `Operation` for each sort of work."""

from typing import Any, NamedTuple

from chaos._hosting.failure import Failure
from chaos._hosting.payloads import Delivery


class Answer(NamedTuple):
    """How an operation ended, after all the attempts that its policies made."""

    fate: str  # one of FATES in _core/bridge.pyx
    failure: Failure | None  # for the caller to raise; None if it gets a value
    delivery: Delivery
    fault: int  # the index of the last fault that hit the last attempt, or -1


class Attempt:
    """One try at an operation, from its start until it holds its resource no longer."""

    __slots__ = ("copies", "handle", "id", "is_keyed", "is_whole", "is_working", "operation")

    def __init__(self, operation: "Operation", op_id: int) -> None:
        self.operation = operation
        self.id = op_id  # the kernel's; a hedge has one of its own
        self.handle: Any = None  # the adapter's own, such as the process that does the work
        self.is_working = False  # its function has been started, and has not ended
        self.copies = 0  # how often its function is still to run: `duplicate` makes that more than once
        self.is_whole = True  # no fault spoils what it does
        self.is_keyed = False  # by `deduplicate`


class Operation:
    """Work that users' code asks for at a site. The work is a duration, or else a function.

    A function that has no separate `apply` is its own effect. The ledger then counts the times that it
    ran to its end, `duplicate` runs it twice, and `deduplicate` does not run it again.
    """

    __slots__ = (
        "attempts",
        "effects",
        "id",
        "is_keyed",
        "is_open",
        "is_orphan",
        "is_own_effect",
        "is_repeat",
        "item",
        "resource",
        "runs",
        "site",
        "value",
    )

    def __init__(self, site: str, *, value: Any = None, is_own_effect: bool = False) -> None:
        self.site = site
        self.value = value  # of the work, once that has run
        self.is_own_effect = is_own_effect
        # The rest is the host's to write.
        self.id = self.item = self.resource = -1  # the kernel's id, and rows in the ledger
        self.attempts: list[Attempt] = []  # those under way: two, if one is a hedge
        self.runs = self.effects = 0  # whole runs of the function, and those that the ledger knows of
        self.is_open = self.is_orphan = self.is_keyed = self.is_repeat = False

    def duration_ns(self, attempt: Attempt) -> int | None:
        """How long this attempt takes, unless something interferes. None: the work is a function."""
        return None

    def start(self, attempt: Attempt) -> None:
        """Runs the function once. When it ends, now or later, tell `Host.finish`."""
        raise NotImplementedError

    def interrupt(self, attempt: Attempt) -> None:
        """Stops the function where it is: a timeout, a crash or a winning hedge has ended the attempt."""

    def apply(self, attempt: Attempt) -> None:
        """The work takes effect, whatever the reply will say. Called once for each time that it does."""

    def release(self, attempt: Attempt) -> None:
        """The attempt is over, well or badly."""

    def settle(self, answer: Answer) -> None:
        """The operation is over: give the caller its value, or its failure."""
        raise NotImplementedError
