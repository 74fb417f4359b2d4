"""The host's adapter for SimPy models: an operation is an event, and a resource may be a process."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import simpy

from chaos._core.kernel import Kernel
from chaos._core.simpy.agenda import Agenda
from chaos._engine.plan import Plan
from chaos._hosting.failure import Failure, Isolated
from chaos._hosting.host import Host
from chaos._hosting.operation import Answer, Attempt, Operation
from chaos._hosting.payloads import Payloads

Steps = Generator[simpy.Event, Any, Any]
Work = float | Callable[[], Any]


def simulated(error: BaseException) -> Failure | None:
    """The simulated failure that this is, or interrupts a process with. None: the model's own error."""
    found = error.cause if isinstance(error, simpy.Interrupt) else error
    return found if isinstance(found, Failure) else None


class _ModelOperation(Operation):
    """An attempt's `handle` is the process that runs its function, or the exact time when it should end."""

    __slots__ = ("caller", "effect", "event", "host", "work")

    def __init__(
        self,
        host: "SimpyHost",
        event: simpy.Event,
        site: str,
        work: Work,
        value: Any,
        effect: Callable[[], object] | None,
    ) -> None:
        super().__init__(site, value=value, is_own_effect=effect is None and callable(work))
        self.host, self.event, self.work, self.effect = host, event, work, effect
        self.caller: _Worker | None = None  # the resource whose process asked for it

    def duration_ns(self, attempt: Attempt) -> int | None:
        if callable(self.work):
            return None
        attempt.handle = self.host.env.now + self.work
        return self.host.agenda.instant(attempt.handle) - self.host.k.now_ns

    def start(self, attempt: Attempt) -> None:
        steps: Any = self._steps(attempt, self.work)
        steps.__name__ = f"the work at {self.site}"  # which names the process
        attempt.handle = self.host.env.process(steps)

    def _steps(self, attempt: Attempt, function: Any) -> Steps:
        value = failure = None
        try:
            value = function() if attempt.is_working else None
            if inspect.isgenerator(value):
                value = yield from value
            elif isinstance(value, simpy.Event):
                value = yield value
        except (Failure, simpy.Interrupt) as error:
            if (failure := simulated(error)) is None:
                raise
        if attempt.is_working:
            self.host.finish(attempt, value, failure)

    def interrupt(self, attempt: Attempt) -> None:
        if attempt.handle.is_alive:
            attempt.handle.interrupt(Failure("called off", self.site))

    def apply(self, attempt: Attempt) -> None:
        self.release(attempt)
        if self.effect is not None:
            self.effect()

    def release(self, attempt: Attempt) -> None:
        """The kernel's nanoseconds are rounded. A duration that ran its course ends at SimPy's own time."""
        if attempt.handle is not None and not callable(self.work):
            self.host.agenda.arrive(attempt.handle)

    def settle(self, answer: Answer) -> None:
        host = self.host
        host.forget(self)
        if answer.failure is not None:
            self.event.fail(answer.failure)
            return
        self.event.succeed(host.payloads.receive((self.site, self.item), self.value, answer.delivery))
        if not host.k.ledger.items:
            host.make_progress()  # with nothing owed, there is no better measure


@dataclass(slots=True)
class _Worker:
    """The process of a resource, and the operations that it has asked for."""

    start: Callable[[], Steps] | None = None
    process: simpy.Process | None = None
    asked: dict[_ModelOperation, None] = field(default_factory=dict)  # an ordered set

    @property
    def is_alive(self) -> bool:
        return self.process is not None and bool(self.process.is_alive)


class _RestartOnWait(list[Any]):
    """The callbacks of an event whose operation was called off. Waiting for it again starts it over."""

    def __init__(self, restart: Callable[[], None]) -> None:
        self._restart: Callable[[], None] | None = restart

    def append(self, callback: Any) -> None:
        super().append(callback)
        restart, self._restart = self._restart, None
        if restart:
            restart()


class SimpyHost(Host):
    """The kernel's side of one environment. Without a plan it has no faults, and gives no verdict."""

    def __init__(self, env: Any, kernel: Kernel, unit_ns: int, plan: Plan | None) -> None:
        super().__init__(kernel)
        self.set_up(plan.sites if plan else (), plan.faults if plan else ())
        self.env, self.payloads = env, Payloads()
        self.agenda = env._agenda = Agenda(env, kernel, self, unit_ns, plan is None)
        self._by_event: dict[simpy.Event, _ModelOperation] = {}
        self._workers: defaultdict[int, _Worker] = defaultdict(_Worker)  # by resource
        self._rows: dict[simpy.Process | None, int] = {}  # of the processes that are resources

    @property
    def resource_site(self) -> str | None:
        return next((site.name for site in self.books.sites.values() if site.is_resource), None)

    def forgives(self, error: BaseException) -> bool:
        return isinstance(error, Isolated | simpy.Interrupt) and simulated(error) is not None

    def ask(
        self,
        site: str,
        work: Work,
        item: object,
        resource: object,
        value: Any,
        effect: Callable[[], object] | None,
        event: simpy.Event | None = None,
    ) -> simpy.Event:
        """Starts an operation. One that a resource's process asks for runs on that resource by default."""
        event = event or self.env.event()
        operation = self._by_event[event] = _ModelOperation(self, event, site, work, value, effect)
        caller = self._rows.get(self.env.active_process, -1)
        row = self.books.resources.row(resource)
        if caller >= 0:
            operation.caller = self._workers[caller]
            operation.caller.asked[operation] = None
            self._recover(caller)
        self.operate(operation, item, caller if row < 0 and self.books.sites[site].runs_on else row)
        return event

    def forget(self, operation: _ModelOperation) -> None:
        self._by_event.pop(operation.event, None)
        if operation.caller:
            operation.caller.asked.pop(operation, None)

    def on_interruption(self, interruption: Any) -> None:
        """Work whose process is interrupted has no effect, unless somebody still waits for it."""
        if not self._by_event:
            return
        targets = []
        interruption.callbacks.insert(0, lambda _: targets.append(interruption.process.target))
        interruption.callbacks.append(lambda _: self._drop_unheard(targets[0]))

    def _drop_unheard(self, target: simpy.Event | None) -> None:
        for event in _unheard(target, None):
            if operation := self._by_event.get(event):
                self.forget(operation)
                self.call_off(operation)
                books = self.books
                names = books.items.name(operation.item), books.resources.name(operation.resource)
                again = operation.site, operation.work, *names, operation.value, operation.effect, event
                event.callbacks = _RestartOnWait(partial(self.ask, *again))  # type: ignore[arg-type]

    def add_resource(self, name: object, start: Callable[[], Steps] | None) -> simpy.Process | None:
        row = self.books.resources.row(name)
        worker = self._workers[row]
        if worker.is_alive:
            raise ValueError(f"resource {name!r} is running already")
        worker.start = start
        self.repair(row)
        return worker.process if start else None

    def came_up(self, resource: int) -> None:
        worker = self._workers[resource]
        if worker.start is not None and not worker.is_alive:
            self._rows.pop(worker.process, None)
            worker.process = self.env.process(worker.start())
            self._rows[worker.process] = resource

    def went_down(self, resource: int, cause: str) -> None:
        """Interrupts the resource's process. What it had asked for, nobody waits for any more."""
        worker = self._workers[resource]
        for operation in list(worker.asked):
            operation.event.defused = True
            self.forget(operation)
            self.orphan(operation, resource)
        if worker.process is not None and worker.is_alive:
            name = self.books.resources.name(resource)
            worker.process.interrupt(Failure(cause, self.resource_site, None, name))
            self.env.timeout(0).callbacks.append(lambda _: self._recover(resource))

    def _recover(self, resource: int) -> None:
        """A process that catches its crash and lives on has done its own repair."""
        if self.k.is_down(resource) and self._workers[resource].is_alive:
            self.repair(resource)


def _unheard(event: Any, condition: simpy.Event | None) -> Iterator[simpy.Event]:
    """The event, and those that it is a condition of, as far as nobody but `condition` waits for them."""
    if event is None or event.triggered:
        return
    if all(getattr(callback, "__self__", callback) in (event, condition) for callback in event.callbacks):
        yield event
        for part in getattr(event, "_events", ()):
            yield from _unheard(part, event)
