"""The kernel's side of a SimPy model: operations as events, and processes as resources."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import simpy

from chaos._core.agenda import Agenda
from chaos._core.kernel import Kernel
from chaos._core.ledger import ItemState
from chaos._engine.plan import Plan
from chaos._hosting.books import Books
from chaos._hosting.vocabulary import Failure, Isolated

Steps = Generator[simpy.Event, Any, Any]
Work = float | Callable[[], Any]
_BACK_UP = 0  # the timer


@dataclass(slots=True, eq=False)
class Operation:
    event: simpy.Event  # what the model waits for
    site: str
    work: Work
    value: Any
    apply: Callable[[], object] | None
    resource: int  # that it runs on, or -1
    caller: int  # the resource whose process asked for it, or -1
    id: int
    orphaned: bool = False  # the process that asked for it has crashed


@dataclass(slots=True)
class _Attempt:
    operation: Operation
    value: Any
    ends: float | None = None  # for a duration: when, in SimPy's exact time, unless something interferes
    process: simpy.Process | None = None  # for a function


@dataclass(slots=True)
class _Resource:
    start: Callable[[], Steps] | None = None
    process: simpy.Process | None = None
    down: str | None = None  # the cause
    restarting: bool = False
    barred: bool = False
    waiting: list[int] = field(default_factory=list)  # attempts, for the restart


def simulated(error: BaseException) -> Failure | None:
    """The simulated failure that this is, or interrupts a process with. None: the model's own error."""
    found = error.cause if isinstance(error, simpy.Interrupt) else error
    return found if isinstance(found, Failure) else None


class Host(Agenda):
    def __init__(
        self, env: simpy.Environment, kernel: Kernel, origin: float, unit_ns: int, plan: Plan | None
    ) -> None:
        super().__init__(kernel, origin, unit_ns)
        self.env = env
        self.books = Books(self, plan.sites, plan.faults) if plan else Books(self)
        self.endless = plan is None
        self._operations: dict[int, Operation] = {}
        self._attempts: dict[int, _Attempt] = {}  # those that are running; a hedge has an id of its own
        self._resources: defaultdict[int, _Resource] = defaultdict(_Resource)
        self._rows: dict[simpy.Process | None, int] = {}  # of the processes that are resources

    @property
    def resource_site(self) -> str | None:
        return next((site.name for site in self.books.sites.values() if site.is_resource), None)

    def forgives(self, error: BaseException) -> bool:
        return isinstance(error, Isolated | simpy.Interrupt) and simulated(error) is not None

    def operate(
        self,
        site: str,
        work: Work,
        item: object,
        resource: object,
        value: Any,
        apply: Callable[[], object] | None,
    ) -> simpy.Event:
        caller = self._rows.get(self.env.active_process, -1)
        row = self.books.resources.row(resource)
        if row < 0 and self.books.sites[site].runs_on:
            row = caller
        op_id = self.books.open(site, item)
        operation = Operation(simpy.Event(self.env), site, work, value, apply, row, caller, op_id)
        self._operations[op_id] = operation
        if caller >= 0:
            self._survive(caller)
        self._launch(operation, op_id)
        return operation.event

    def on_launch(self, op_id: int) -> None:
        self._launch(self._operations[self.original(op_id)], op_id)

    def _launch(self, operation: Operation, op_id: int) -> None:
        work, row = operation.work, operation.resource
        resource = self._resources.get(row)
        if operation.orphaned:
            return self._call_off(operation)
        if resource is not None and resource.restarting:
            return resource.waiting.append(op_id)
        attempt = self._attempts[op_id] = _Attempt(operation, operation.value)
        if resource is not None and resource.down is not None:
            self.attempt(op_id, row)
            self.complete(op_id, resource.down)
        elif not callable(work):
            attempt.ends = self.env.now + work
            self.attempt(op_id, row, self.instant(attempt.ends) - self.k.now_ns)
        elif self.attempt(op_id, row):
            steps: Any = self._work(work, attempt, op_id)
            steps.__name__ = f"the work at {operation.site}"  # which names the process
            attempt.process = self.env.process(steps)

    def _work(self, work: Callable[[], Any], attempt: _Attempt, op_id: int) -> Steps:
        failure = None
        try:
            value = work()
            if inspect.isgenerator(value):
                value = yield from value
            elif isinstance(value, simpy.Event):
                value = yield value
        except (Failure, simpy.Interrupt) as error:
            if (failure := simulated(error)) is None:
                raise
        if self._attempts.get(op_id) is not attempt:
            return  # it was called off
        attempt.process, operation = None, attempt.operation
        if failure is None:
            attempt.value = operation.value = value
            self.complete(op_id)
        elif isinstance(failure, Isolated) and failure.item == self.books.items.name(self.look(op_id)[0]):
            self._call_off(operation)  # a step inside this one has settled the item's fate
            operation.event.fail(failure)
        else:
            self.complete(op_id, failure.cause)

    def on_apply(self, op_id: int, whole: bool) -> None:
        attempt = self._attempts[op_id]
        if attempt.ends is not None:
            self.arrive(attempt.ends)
        attempt.operation.value = attempt.value
        if attempt.operation.apply is not None:
            attempt.operation.apply()

    def on_release(self, op_id: int) -> None:
        attempt = self._attempts.pop(op_id)
        if attempt.ends is not None:
            self.arrive(attempt.ends)
        if attempt.process is not None and attempt.process.is_alive:
            attempt.process.interrupt(Failure("called off", attempt.operation.site))

    def on_settle(self, op_id: int, fate: str) -> None:
        operation = self._operations.pop(op_id)
        try:
            operation.event.succeed(self.books.settle(operation.site, op_id, fate, operation.value))
        except Failure as failure:
            operation.event.fail(failure.with_traceback(None))
        if not self.k.ledger.items and operation.event.ok:
            self.make_progress()  # with nothing owed, there is no better measure

    def _call_off(self, operation: Operation) -> None:
        del self._operations[operation.id]
        self.cancel(operation.id)

    def add_resource(self, name: object, start: Callable[[], Steps] | None) -> simpy.Process | None:
        row = self.books.resources.row(name)
        resource = self._resources[row]
        if resource.process is not None and resource.process.is_alive:
            raise ValueError(f"resource {name!r} is running already")
        resource.start = start
        self._bring_up(row)
        return resource.process if start else None

    def _bring_up(self, row: int) -> None:
        resource = self._resources[row]
        if resource.barred:
            return
        if resource.down is not None:
            resource.down, resource.restarting = None, False
            self.k.revive(row)
        if resource.start is not None and not (resource.process and resource.process.is_alive):
            self._rows.pop(resource.process, None)
            resource.process = self.env.process(resource.start())
            self._rows[resource.process] = row
        self._launch_waiting(resource)

    def _launch_waiting(self, resource: _Resource) -> None:
        waiting, resource.waiting = resource.waiting, []
        for op_id in waiting:
            if self.wanted(op_id):
                self.on_launch(op_id)

    def _survive(self, row: int, event: object = None) -> None:
        """A process that catches its crash has done its own repair."""
        resource = self._resources[row]
        if (
            resource.down is not None
            and not resource.restarting
            and resource.process
            and resource.process.is_alive
        ):
            self._bring_up(row)

    def on_crash(self, resource: int, cause: str | None) -> None:
        if cause is None:
            return
        if not self._resources[resource].barred:
            self._strike(resource, cause)
        for op_id, attempt in list(self._attempts.items()):
            if attempt.operation.resource == resource:
                self.kill(op_id, cause)

    def on_withhold(self, resource: int) -> None:
        barred = self._resources[resource]
        barred.barred, barred.restarting = True, False
        self._strike(resource, "quarantined")
        self._launch_waiting(barred)

    def _strike(self, row: int, cause: str) -> None:
        """Interrupts the resource's process. What it had asked for, nobody waits for any more."""
        resource = self._resources[row]
        resource.down = cause
        running = {attempt.operation for attempt in self._attempts.values()}
        for operation in [one for one in self._operations.values() if one.caller == row]:
            if (item := self.look(operation.id)[0]) >= 0:
                self.mark(item, ItemState.IS_TOUCHED)
            # The kernel may be in the midst of deciding on one that is not running, so that is left to end.
            operation.orphaned = operation.event.defused = True
            if operation in running:
                self._call_off(operation)
        if resource.process is not None and resource.process.is_alive:
            resource.process.interrupt(
                Failure(cause, self.resource_site, None, self.books.resources.name(row))
            )
            self.env.timeout(0).callbacks.append(partial(self._survive, row))

    def on_restart(self, resource: int, down_ns: int) -> None:
        state = self._resources[resource]
        if not state.restarting and not state.barred:
            state.restarting = True
            self.after(down_ns, _BACK_UP, resource)
            self.make_progress(down_ns)

    def on_ring(self, timer: int, arg: int) -> None:
        if self._resources[arg].restarting:
            self._bring_up(arg)
