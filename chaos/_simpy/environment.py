"""What a model sees: SimPy's environment, with a few more names."""

import inspect
import itertools
import random
from collections.abc import Callable
from functools import cached_property
from typing import Any

import simpy

from chaos._core.kernel import Kernel
from chaos._core.ledger import Ledger
from chaos._core.simpy.stepper import Stepper
from chaos._core.site import Site as KernelSite
from chaos._engine.plan import Plan, SiteSpec
from chaos._hosting.books import Books, Measure
from chaos._hosting.sites import check_metric_name, site_specs
from chaos._hosting.vocabulary import Item, Name
from chaos._settings import Reading
from chaos._simpy.adapter import SimpyHost, Steps, Work
from chaos._units import SECOND_NS
from chaos._workloads import generate
from chaos._workloads.table import Workload

_TOO_LATE = (
    "was not declared in time: the scenario must know it when it loads, "
    "so call env.{}() in the model's function, before env.run() and outside any process"
)


class Environment(Stepper, simpy.Environment):
    """A `simpy.Environment` whose events are compiled, and which can have sites, items and metrics.

    A scenario hands one to its model. One that you make yourself has no faults or policies, and seed 0.
    """

    _plan: Plan | None = None
    _unit_ns = SECOND_NS
    _table: Callable[[], Workload] | None = None

    @classmethod
    def _on(
        cls, kernel: Kernel, unit_ns: int, plan: Plan | None, workload: Callable[[], Workload] | None
    ) -> "Environment":
        """Without a plan, sites and metrics are taken as they are declared."""
        env = cls()
        env._plan, env._unit_ns, env._table = plan, unit_ns, workload
        env._host = SimpyHost(env, kernel, unit_ns, plan)
        return env

    @cached_property
    def _host(self) -> SimpyHost:
        """Speed trick: a model that is run as a script gets a kernel only if it uses one."""
        return SimpyHost(self, Kernel(0, Ledger(0, 0)), self._unit_ns, None)

    @cached_property
    def _books(self) -> Books:
        return self._host.books

    def run(self, until: float | simpy.Event | None = None) -> Any:
        """As SimPy's. A run that is sure to end by the clock is never taken for a spin."""
        return super().run(until)

    def site(self, name: str, *, main: bool = False, payload: bool = False, on: str | None = None) -> "Site":
        """Declares a place where work can go wrong. Call the result, and yield that, to do work there.

        main: the work here is what an item is owed, so it should take effect once for each.
        payload: its value can arrive corrupt, stale or cut, and can fall back.
        on: it runs on resources, and this is the name of their site.
        """
        for spec in site_specs(name, main=main, payload=payload, on=on):
            self._declare(spec)
        return Site(self._host, name)

    def resource(self, site: str, name: Name, process: Callable[[], Steps] | None = None) -> Any:
        """Declares something that can crash. Starts `process()`, which a crash interrupts, and returns it."""
        if process is not None and not callable(process):
            raise TypeError("a resource may be restarted, so pass a function, such as lambda: worker(env)")
        self._declare(site_specs("any", on=site)[0])
        return self._host.add_resource(name, process)

    def _declare(self, spec: SiteSpec) -> None:
        books, resource_site = self._books, self._host.resource_site
        if spec.name in books.sites:
            if books.sites[spec.name] != spec:
                raise ValueError(f"site {spec.name!r} was declared before, in another way")
        elif self._plan is not None:
            raise ValueError(f"site {spec.name!r} {_TOO_LATE.format('site')}")
        elif spec.is_resource and resource_site is not None:
            raise ValueError(
                f"a model's resources have one site, and that is {resource_site!r}, not {spec.name!r}"
            )
        else:
            books.sites[spec.name] = spec
            books.has_main |= spec.main
            books.k.add_site(KernelSite(spec.name, main=spec.main, climbs=True))

    @cached_property
    def workload(self) -> list[Item]:
        """The scenario's [workload], in order of arrival. Reading it owes all its items."""
        table = (self._table or _default_workload)()
        items = _items(table, self._unit_ns)
        self.owe(*items)
        if table.submit_ns is not None:
            self._host.expect(int(table.submit_ns[-1]) - self._books.k.now_ns)
        return items

    def owe(self, *items: Name | Item) -> None:
        """These items must be accounted for by the end of the run, with `done` or `failed`."""
        if not self._is_over:
            self._books.owe(*items)

    def done(self, item: Name | Item) -> None:
        """The model's word that the item succeeded."""
        if not self._is_over:
            self._books.done(item)

    def failed(self, item: Name | Item, cause: object = "") -> None:
        """The model's word that the item failed. `cause` is the Failure that it caught, or its own text."""
        if not self._is_over:
            self._books.failed(item, cause.cause if isinstance(cause, simpy.Interrupt) else cause)

    @property
    def _is_over(self) -> bool:
        """A process's `finally` runs when it is collected, and must not change an outcome that is closed."""
        return self._plan is not None and bool(self._books.k.ending)

    def metric(self, name: str, value: Measure = None) -> None:
        """Declares a metric, or sets it: to a number, or to a function that is called when the run ends."""
        if name not in self._books.measures:
            check_metric_name(name)
            if self._plan is not None and name not in self._plan.metrics:
                raise ValueError(f"metric {name!r} {_TOO_LATE.format('metric')}")
        self._books.measures[name] = value

    def random(self, *key: Name | Item) -> random.Random:
        """The stream of this key, which depends on the run's seed and on no other stream's draws."""
        return self._books.random(*key)


class Site:
    def __init__(self, host: SimpyHost, name: str) -> None:
        self._host, self._name = host, name

    def __call__(
        self,
        work: Work = 0,
        item: Name | Item | None = None,
        *,
        resource: Name | None = None,
        value: Any = None,
        apply: Callable[[], object] | None = None,
    ) -> simpy.Event:
        """Starts an operation. The event gives the work's value, or raises Failure.

        work: a duration, or a function to call for each attempt, which may be a generator function.
        value: what a duration gives, as for a timeout.
        apply: called each time the work really takes effect, whatever the reply says.
        """
        if inspect.isgenerator(work) or isinstance(work, simpy.Event):
            raise TypeError(
                "work may be tried again, so pass a duration, or a function such as lambda: step(env)"
            )
        if not callable(work) and not work >= 0:
            raise ValueError(f"a duration must be 0 or more, not {work}")
        if resource is not None and self._host.books.sites[self._name].runs_on is None:
            raise ValueError(f"site {self._name!r} has no resources; declare it with on=")
        if self._host.k.ending:
            return simpy.Event(self._host.env)
        return self._host.ask(self._name, work, item, resource, value, apply)


def _default_workload() -> Workload:
    return generate.generate(Reading().table(generate.SETTINGS, {}, ()), 0)


def _items(table: Workload, unit_ns: int) -> list[Item]:
    ids: Any = range(len(table)) if table.ids is None else table.ids
    parents: Any = itertools.repeat(())
    if table.parent_offsets is not None and table.parents is not None:
        flat = [ids[parent] for parent in table.parents.tolist()]
        parents = (tuple(flat[start:end]) for start, end in itertools.pairwise(table.parent_offsets.tolist()))
    submit_ns = itertools.repeat(0) if table.submit_ns is None else table.submit_ns.tolist()
    arrivals = (ns / unit_ns for ns in submit_ns)
    sizes = itertools.repeat(1) if table.size is None else table.size.tolist()
    outputs = itertools.repeat(0) if table.output_bytes is None else table.output_bytes.tolist()
    durations = (ns / unit_ns for ns in table.duration_ns.tolist())
    return list(map(Item, ids, arrivals, durations, sizes, outputs, parents))
