"""Connects a SimPy model to the host (chaos/_hosting/), which applies faults and policies to its work.

To the model, each operation is a SimPy event. A resource may be a SimPy process, which a crash interrupts.
"""

import inspect
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import simpy

from chaos._core.kernel.kernel import Kernel
from chaos._core.records.ledger import Ledger
from chaos._core.records.site import Site as KernelSite
from chaos._core.simpy.agenda import Agenda
from chaos._core.simpy.operations import ModelOperation, Site
from chaos._engine.plan import Plan, SiteSpec
from chaos._hosting.failure import Failure, Isolated
from chaos._hosting.host import Host
from chaos._hosting.ledger_adapter import Measure
from chaos._hosting.operation import Attempt
from chaos._hosting.payloads import Payloads
from chaos._hosting.sites import check_metric_name, site_specs
from chaos._hosting.vocabulary import Item
from chaos._simpy.progress import ProgressCheck
from chaos._simpy.workload import default_workload, items_of
from chaos._units import SECOND_NS
from chaos._workloads.table import Workload

Steps = Generator[simpy.Event, Any, Any]
_TOO_LATE = (
    "was not declared in time: the scenario must know it when it loads, "
    "so call env.{}() in the model's function, before env.run() and outside any process"
)


def simulated(error: BaseException) -> Failure | None:
    """The simulated failure that the error is, or carries as an interrupt. None for the model's own error."""
    found = error.cause if isinstance(error, simpy.Interrupt) else error
    return found if isinstance(found, Failure) else None


class _FunctionOperation(ModelOperation):
    """An operation whose work is a function. An attempt's `handle` is the process that runs it."""

    __slots__ = ("host",)

    def __init__(self, host: "SimpyHost", site: str, is_own_effect: bool) -> None:
        super().__init__(site, is_own_effect=is_own_effect)
        self.host = host

    def start(self, attempt: Attempt) -> None:
        steps: Any = self._steps(attempt, self.work)
        steps.__name__ = f"the work at {self.site}"  # SimPy names the process after this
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


@dataclass(slots=True)
class _Worker:
    """The process of a resource, and the operations that it has asked for."""

    start: Callable[[], Steps] | None = None
    process: simpy.Process | None = None
    asked: dict[ModelOperation, None] = field(default_factory=dict)  # an ordered set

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

    def __init__(
        self,
        env: Any,
        kernel: Kernel,
        unit_ns: int,
        plan: Plan | None,
        workload: Callable[[], Workload] | None = None,
    ) -> None:
        super().__init__(kernel)
        self.set_up(plan.sites if plan else (), plan.faults if plan else ())
        self.env, self.payloads = env, Payloads()
        self._unit_ns, self._plan, self._read_workload = unit_ns, plan, workload or default_workload
        self._progress_check, self._looked_ns = ProgressCheck(env), 0  # when `look_ahead` last ran
        self.agenda = env._agenda = Agenda(env, kernel, self, unit_ns, plan is None)
        self.by_event: dict[simpy.Event, ModelOperation] = {}
        self._workers: defaultdict[int, _Worker] = defaultdict(_Worker)  # by resource
        self.resource_rows: dict[simpy.Process | None, int] = {}  # of the processes that are resources

    @classmethod
    def for_a_script(cls, env: simpy.Environment) -> "SimpyHost":
        return cls(env, Kernel(0, Ledger(0, 0)), SECOND_NS, None)

    # The methods below take the model's declarations. Without a plan, sites and metrics are not checked.

    def add_site(self, name: str, main: bool, payload: bool, on: str | None) -> Site:
        for spec in site_specs(name, main=main, payload=payload, on=on):
            self._declare(spec)
        return Site(self, name)

    def _declare(self, spec: SiteSpec) -> None:
        entries, resource_site = self.entries, self.resource_site
        if spec.name in entries.sites:
            if entries.sites[spec.name] != spec:
                raise ValueError(f"site {spec.name!r} was declared before, in another way")
        elif self._plan is not None:
            raise ValueError(f"site {spec.name!r} {_TOO_LATE.format('site')}")
        elif spec.is_resource and resource_site is not None:
            raise ValueError(
                f"a model's resources have one site, and that is {resource_site!r}, not {spec.name!r}"
            )
        else:
            entries.sites[spec.name] = spec
            entries.has_main |= spec.main
            entries.k.add_site(KernelSite(SiteSpec(spec.name, "", names=0, main=spec.main, propagates=True)))

    def set_metric(self, name: str, value: Measure) -> None:
        if name not in self.entries.measures:
            check_metric_name(name)
            if self._plan is not None and name not in self._plan.metrics:
                raise ValueError(f"metric {name!r} {_TOO_LATE.format('metric')}")
        self.entries.measures[name] = value

    def take_workload(self) -> list[Item]:
        table = self._read_workload()
        items = items_of(table, self._unit_ns)
        self.env.owe(*items)
        if table.submit_ns is not None:
            self.expect(int(table.submit_ns[-1]) - self.k.now_ns)
        return items

    @property
    def resource_site(self) -> str | None:
        return next((site.name for site in self.entries.sites.values() if site.is_resource), None)

    # What the compiled code calls.

    def forgives(self, error: BaseException) -> bool:
        """Whether the run goes on although a process has died of this error."""
        return isinstance(error, Isolated | simpy.Interrupt) and simulated(error) is not None

    def function_operation(self, site: str, is_own_effect: bool) -> ModelOperation:
        return _FunctionOperation(self, site, is_own_effect)

    def note_caller(self, operation: ModelOperation, resource: int) -> None:
        """Records that this resource's process has requested the operation.

        That proves that the process is alive, so a resource that is marked as down is repaired.
        """
        operation.caller = self._workers[resource]
        operation.caller.asked[operation] = None
        self._recover(resource)

    def look_ahead(self, is_first: bool) -> None:
        """Called periodically while no item finishes, to tell the livelock detector of signs of progress.

        `is_first` is true for the first call since an item last finished. See progress.py.
        """
        if is_first:
            self._progress_check = ProgressCheck(self.env)
        elapsed_ns, self._looked_ns = self.k.now_ns - self._looked_ns, self.k.now_ns
        if (time := self._progress_check.long_timer()) is not None:
            self.expect(self.agenda.instant(time) - self.k.now_ns)
        if self._progress_check.has_loop_advanced():
            if elapsed_ns:
                # Allow twice the time since the last look, so that the next look can come first.
                self.expect(2 * elapsed_ns)
            else:  # the livelock detector ignores `expect` while the clock stands still
                self.make_progress()

    def on_interruption(self, interruption: Any) -> None:
        """Cancels the operations that an interrupted process was waiting for, unless others wait too."""
        if not self.by_event:
            return
        # What the process waits for is noted just before the interrupt is delivered, and examined just after.
        targets = []
        interruption.callbacks.insert(0, lambda _: targets.append(interruption.process.target))
        interruption.callbacks.append(lambda _: self._drop_unheard(targets[0]))

    def _drop_unheard(self, target: simpy.Event | None) -> None:
        """Calls off the operations behind `target` for which no process waits any longer."""
        for event in _unheard(target, None):
            if operation := self.by_event.get(event):
                operation.forget()
                self.call_off(operation)
                entries = self.entries
                names = entries.items.name(operation.item), entries.resources.name(operation.resource)
                again = event, operation.work, *names, operation.value, operation.effect
                event.callbacks = _RestartOnWait(partial(operation.asked_at._ask, *again))

    # Resources.

    def add_resource(
        self, site: str, name: object, start: Callable[[], Steps] | None
    ) -> simpy.Process | None:
        # Declare only the resources' site, which is the first spec. "any" is a dummy name for the unused
        # second.
        self._declare(site_specs("any", on=site)[0])
        row = self.entries.resources.row(name)
        worker = self._workers[row]
        if worker.is_alive:
            raise ValueError(f"resource {name!r} is running already")
        worker.start = start
        self.repair(row)
        return worker.process if start else None

    def came_up(self, resource: int) -> None:
        worker = self._workers[resource]
        if worker.start is not None and not worker.is_alive:
            self.resource_rows.pop(worker.process, None)
            worker.process = self.env.process(worker.start())
            self.resource_rows[worker.process] = resource

    def went_down(self, resource: int, cause: str) -> None:
        """Interrupts the resource's process, and orphans the operations that it had asked for."""
        worker = self._workers[resource]
        for operation in list(worker.asked):
            operation.event.defused = True
            operation.forget()
            self.orphan(operation, resource)
        if worker.process is not None and worker.is_alive:
            name = self.entries.resources.name(resource)
            worker.process.interrupt(Failure(cause, self.resource_site, None, name))
            self.env.timeout(0).callbacks.append(lambda _: self._recover(resource))

    def _recover(self, resource: int) -> None:
        """Repairs the resource if its process has caught the crash and lives on."""
        if self.k.is_down(resource) and self._workers[resource].is_alive:
            self.repair(resource)


def _unheard(event: Any, condition: simpy.Event | None) -> Iterator[simpy.Event]:
    """Yields `event` and, for an AnyOf or AllOf, its parts, if they are pending and nobody waits for them.

    `condition` is the enclosing AnyOf or AllOf, whose own callback does not count as a waiter.
    """
    if event is None or event.triggered:
        return
    if all(getattr(callback, "__self__", callback) in (event, condition) for callback in event.callbacks):
        yield event
        for part in getattr(event, "_events", ()):
            yield from _unheard(part, event)
