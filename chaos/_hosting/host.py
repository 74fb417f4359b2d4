"""The one host for users' code: it runs their operations and resources on the kernel.

SimPy models, drivers and workflows each bring an adapter, which knows how to start and stop work in
their world. What a fault or a policy means for that work is decided here, and so is the same for all.
"""

import itertools
from collections.abc import Callable, Sequence

from chaos._core.bridge import Bridge
from chaos._core.ledger import ItemState
from chaos._engine.plan import FaultPlan, SiteSpec
from chaos._hosting.books import Books
from chaos._hosting.failure import Failure, Isolated
from chaos._hosting.operation import Answer, Attempt, Operation
from chaos._hosting.payloads import Delivery

_CALL = 1  # the host's only timer


class Host(Bridge):
    """A system whose work is users' code. Mix it with the compiled bridge that the adapter needs."""

    def set_up(self, sites: Sequence[SiteSpec] = (), faults: Sequence[FaultPlan] = ()) -> None:
        """Call this once, after the bridge's own `__init__`. The kernel must come from `kernel_for`."""
        self.books = Books(self, sites, faults)
        self._operations: dict[int, Operation] = {}
        self._attempts: dict[int, Attempt] = {}
        self._waiting: dict[int, list[int]] = {}  # by resource: attempts that wait for its return
        self._calls: dict[int, Callable[[], None]] = {}
        self._call_numbers = itertools.count()

    # What adapters call.

    def call_at(self, time_ns: int, action: Callable[[], None]) -> None:
        """A time that has passed means later in this instant."""
        number = next(self._call_numbers) % 2**31
        self._calls[number] = action
        self.after(time_ns - self.k.now_ns, _CALL, number)

    def operate(self, operation: Operation, item: object = None, resource: int = -1) -> None:
        """Begins the operation, for the item of that name, on the resource in that row."""
        operation.item, operation.resource = self.books.items.row(item), resource
        operation.id, operation.is_open = self.books.open(operation.site, operation.item), True
        self._operations[operation.id] = operation
        self._launch(operation, operation.id)

    def finish(self, attempt: Attempt, value: object = None, failure: Failure | None = None) -> None:
        """The attempt's function has ended by itself: with this value, or with this failure."""
        operation = attempt.operation
        was_wanted, attempt.is_working = attempt.is_working, False
        if failure is None:
            operation.value = value
            operation.runs += operation.is_own_effect and attempt.is_whole
        if not was_wanted:
            self._count_unseen_runs(operation)
        elif isinstance(failure, Isolated) and failure.item == self.books.items.name(operation.item):
            # An operation inside this one has settled the item's fate, so there is nothing to try again.
            self.call_off(operation)
            operation.settle(Answer("isolated", failure, Delivery(), -1))
        elif failure is not None:
            self.complete(attempt.id, failure.cause)
        elif attempt.copies:
            self._run(attempt)
        else:
            for other in operation.attempts if attempt.is_keyed and operation.runs else ():
                self._interrupt(other)  # a hedge must not do the work a second time
                self.complete(other.id)
            self.complete(attempt.id)

    def call_off(self, operation: Operation) -> None:
        """Ends the operation with no answer. Not for use inside the kernel's hooks: see `orphan`."""
        if operation.is_open:
            operation.is_open = False
            del self._operations[operation.id]
            self.cancel(operation.id)

    def orphan(self, operation: Operation, resource: int) -> None:
        """The resource that asked for the operation has gone down, so that makes no further attempt."""
        if operation.item >= 0 and self.k.is_crashed(resource):
            self.mark(operation.item, ItemState.IS_TOUCHED)
        operation.is_orphan = True
        if operation.attempts:  # otherwise the kernel may be in the midst of deciding on it
            self.call_off(operation)

    def repair(self, resource: int) -> None:
        """The code itself brings a resource up, unless a policy or a fault's own repair has charge of it."""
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

    # The kernel's hooks, which _core/system.pyx explains.

    def on_ring(self, timer: int, arg: int) -> None:
        self._calls.pop(arg)()

    def on_launch(self, op_id: int) -> None:
        self._launch(self._operations[self.original(op_id)], op_id)

    def on_apply(self, op_id: int, whole: bool) -> None:
        attempt = self._attempts[op_id]
        attempt.operation.effects += whole
        attempt.operation.apply(attempt)

    def on_release(self, op_id: int) -> None:
        attempt = self._attempts.pop(op_id)
        operation = attempt.operation
        operation.attempts.remove(attempt)
        self._interrupt(attempt)
        operation.release(attempt)
        self._count_unseen_runs(operation)

    def on_settle(self, op_id: int, fate: str) -> None:
        operation = self._operations.pop(op_id)
        operation.is_open = False
        damage, replacement, kept, fault = self.payload(op_id)
        site = self.books.sites[operation.site]
        is_keyed = operation.is_keyed and site.main
        delivery = Delivery(damage, replacement, kept, site.has_payload, is_keyed, operation.is_repeat)
        failure = None
        if fate not in ("succeeded", "substituted"):
            _, resource, _, cause, _ = self.look(op_id)
            failure = self.books.note_failure(site.name, operation.item, resource, cause, fate != "unhandled")
        operation.settle(Answer(fate, failure, delivery, fault))

    def on_crash(self, resource: int, cause: str) -> None:
        if not self.k.is_quarantined(resource):
            self.went_down(resource, cause)

    def on_withhold(self, resource: int) -> None:
        self.went_down(resource, "quarantined")
        self._launch_waiting(resource)

    def on_restore(self, resource: int) -> None:
        self.came_up(resource)
        self._launch_waiting(resource)

    def _launch(self, operation: Operation, op_id: int) -> None:
        if operation.is_orphan:
            return self.call_off(operation)
        row = operation.resource
        unusable = self.k.why_unusable(row) if row >= 0 else None
        if unusable is not None and self.k.will_return(row):
            return self._waiting.setdefault(row, []).append(op_id)
        attempt = self._attempts[op_id] = Attempt(operation, op_id)
        operation.attempts.append(attempt)
        if unusable is not None:
            self.attempt(op_id, row)
            self.complete(op_id, unusable)
        elif (duration_ns := operation.duration_ns(attempt)) is not None:
            self.attempt(op_id, row, duration_ns)
        elif self.attempt(op_id, row):
            self._begin_function(attempt)

    def _begin_function(self, attempt: Attempt) -> None:
        operation, attempt.copies = attempt.operation, 1
        if operation.is_own_effect:
            attempt.copies, attempt.is_whole, attempt.is_keyed, is_done = self.orders(attempt.id)
            operation.is_keyed = attempt.is_keyed
            if attempt.is_keyed and (is_done or operation.runs):
                operation.is_repeat = not operation.runs
                return self.complete(attempt.id)
        self._run(attempt)

    def _run(self, attempt: Attempt) -> None:
        attempt.copies, attempt.is_working = attempt.copies - 1, True
        attempt.operation.start(attempt)

    def _interrupt(self, attempt: Attempt) -> None:
        if attempt.is_working:
            attempt.is_working = False
            attempt.operation.interrupt(attempt)

    def _count_unseen_runs(self, operation: Operation) -> None:
        """A function that ran to its end has had its effect, even if its attempt was then cut short."""
        while operation.runs > operation.effects and not operation.attempts:
            operation.effects += 1
            if operation.is_open:
                self.write_effect(operation.id)
            elif operation.item >= 0 and self.books.sites[operation.site].main:
                self.take_effect(operation.item)

    def _launch_waiting(self, resource: int) -> None:
        for op_id in self._waiting.pop(resource, ()):
            if self.wanted(op_id):
                self.on_launch(op_id)
