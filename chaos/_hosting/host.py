"""`Host`, which runs the operations and resources of users' code on the kernel.

SimPy models, drivers and workflows each have an adapter, a subclass that knows how to start and stop their
kind of work. The effect of faults and policies on that work is decided here, and so is the same for all. The
hot path is compiled, in _core/hosting/.
"""

import itertools
from collections.abc import Callable, Sequence

from chaos._core.hosting.attempts import Attempts
from chaos._core.kernel.bridge import Bridge
from chaos._core.records.ledger import ItemState
from chaos._engine.plan import FaultPlan, SiteSpec
from chaos._hosting.failure import Failure, Isolated
from chaos._hosting.ledger_adapter import LedgerAdapter
from chaos._hosting.operation import Answer, Attempt, Operation
from chaos._hosting.payloads import Delivery

_CALL = 1  # the tag of the kernel timers that `call_at` sets


class Host(Bridge):
    """The base of systems that run users' code. An adapter may also inherit from a subclass of `Bridge`."""

    def set_up(self, sites: Sequence[SiteSpec] = (), faults: Sequence[FaultPlan] = ()) -> None:
        """Call this once, after the bridge's own `__init__`. The kernel must come from `kernel_for`."""
        self.entries = LedgerAdapter(self, sites, faults)
        # The answers of an operation that went well, at a site without a payload and at one with a payload.
        usual = [Answer("succeeded", None, Delivery(has_payload=payload), -1) for payload in (False, True)]
        self._attempts = Attempts(self, self.entries, *usual)
        self._calls: dict[int, tuple[Callable[[], None], int]] = {}  # by number: each action, and its timer
        self._call_numbers = itertools.count()

    # What adapters call.

    def call_at(self, time_ns: int, action: Callable[[], None]) -> int:
        """Schedules an action, and returns its number. A past time means later in this instant."""
        number = next(self._call_numbers) % 2**31  # a timer's argument has 32 bits
        self._calls[number] = action, self.after(time_ns - self.k.now_ns, _CALL, number)
        return number

    def cancel_call(self, number: int) -> None:
        """Cancels a `call_at`. Does nothing if the action has already run."""
        if call := self._calls.pop(number, None):
            self.cancel_timer(call[1])

    def operate(self, operation: Operation, item: object = None, resource: int = -1) -> None:
        """Begins the operation, for the item of that name, on the resource in that row (-1: none)."""
        self._attempts.operate(operation, item, resource)

    def finish(self, attempt: Attempt, value: object = None, failure: Failure | None = None) -> None:
        """The attempt's function has ended by itself: with this value, or with this failure."""
        operation = attempt.operation
        is_isolated = isinstance(failure, Isolated) and failure.item == self.entries.items.name(
            operation.item
        )
        if is_isolated and attempt.is_working:
            # An operation inside this one has settled the item's fate, so there is nothing to try again.
            attempt.is_working = False
            self.call_off(operation)
            operation.settle(Answer("isolated", failure, Delivery(), -1))
        else:
            self._attempts.finish(attempt, value, None if failure is None else failure.cause)

    def call_off(self, operation: Operation) -> None:
        """Cancels the operation, with no answer. Not for use inside the kernel's hooks: see `orphan`."""
        self._attempts.call_off(operation)

    def orphan(self, operation: Operation, resource: int) -> None:
        """Allows an operation no further attempt, since the resource that asked for it has gone down."""
        if operation.item >= 0 and self.k.is_crashed(resource):
            self.mark(operation.item, ItemState.IS_TOUCHED)
        operation.is_orphan = True
        if operation.attempts:  # otherwise the kernel may be in the midst of deciding on it
            self.call_off(operation)

    def repair(self, resource: int) -> None:
        """Brings a resource up because the user's code asks.

        It does nothing if the resource is quarantined, or if a policy or fault has already scheduled its
        return.
        """
        if self.k.is_quarantined(resource) or self.k.will_return(resource):
            return
        if self.k.is_down(resource):
            self.k.revive(resource)
        else:
            self.came_up(resource)

    # What an adapter overrides, if its resources are processes.

    def went_down(self, resource: int, cause: str) -> None:
        """The resource has crashed, is restarting, or has been quarantined."""

    def came_up(self, resource: int) -> None:
        """The resource is up, for the first time or again."""

    # The kernel's hooks, which _core/kernel/system.pyx explains.

    def on_ring(self, timer: int, arg: int) -> None:
        """A timer of `call_at` has fired."""
        self._calls.pop(arg)[0]()

    def answer_to(self, operation: Operation, fate: str) -> Answer:
        """The fate, failure and damage of an operation that has just ended."""
        damage, replacement, kept, fault = self.payload(operation.id)
        site = self.entries.sites[operation.site]
        is_keyed = operation.is_keyed and site.main
        delivery = Delivery(damage, replacement, kept, site.has_payload, is_keyed, operation.is_repeat)
        failure = None
        if fate not in ("succeeded", "substituted"):
            _, resource, _, cause, _ = self.look(operation.id)
            failure = self.entries.note_failure(
                site.name, operation.item, resource, cause, fate != "unhandled"
            )
        return Answer(fate, failure, delivery, fault)

    def on_crash(self, resource: int, cause: str) -> None:
        if not self.k.is_quarantined(resource):
            self.went_down(resource, cause)

    def on_withhold(self, resource: int) -> None:
        self.went_down(resource, "quarantined")
        self._attempts.launch_waiting(resource)

    def on_restore(self, resource: int) -> None:
        self.came_up(resource)
        self._attempts.launch_waiting(resource)
