"""The `Environment` that a user's model gets: SimPy's, extended with sites, items, resources and metrics."""

from __future__ import annotations

import random
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import simpy

from chaos._core.simpy.stepper import Stepper

if TYPE_CHECKING:
    from chaos._core.simpy.operations import Site
    from chaos._hosting.ledger_adapter import Measure
    from chaos._hosting.vocabulary import Item, Name
    from chaos._simpy.adapter import SimpyHost, Steps


class Environment(Stepper, simpy.Environment):
    """A `simpy.Environment` whose events are compiled, and which can have sites, items and metrics.

    A scenario hands one to its model. One that you make yourself has no faults or policies, and seed 0.
    """

    def run(self, until: float | simpy.Event | None = None) -> Any:
        """Like SimPy's `run`. A run that is bound to end at a given time is never judged a livelock."""
        return super().run(until)

    def site(self, name: str, *, main: bool = False, payload: bool = False, on: str | None = None) -> Site:
        """Declares a place where work can go wrong. To do work there, call the result and yield its event.

        main: this is each item's main work, which should take effect exactly once for each item.

        payload: the work returns a value, which a fault can corrupt, truncate or make stale, and which the
        policy `fallback` can replace.

        on: the work runs on resources, and this is the name of their site.
        """
        return _host_of(self).add_site(name, main, payload, on)

    def resource(self, site: str, name: Name, process: Callable[[], Steps] | None = None) -> Any:
        """Declares something that can crash. Starts `process()`, which a crash interrupts, and returns it."""
        if process is not None and not callable(process):
            raise TypeError("a resource may be restarted, so pass a function, such as lambda: worker(env)")
        return _host_of(self).add_resource(site, name, process)

    @cached_property
    def workload(self) -> list[Item]:
        """The items of the scenario's [workload], in order of arrival. First use calls `owe` on them all."""
        return _host_of(self).take_workload()

    def owe(self, *items: Name | Item) -> None:
        """These items must be accounted for by the end of the run, with `done` or `failed`."""
        agenda = self._agenda or _host_of(self).agenda
        if not agenda.is_over:
            agenda.entries.owe(*items)

    def done(self, item: Name | Item) -> None:
        """Claims that the item succeeded."""
        agenda = self._agenda or _host_of(self).agenda
        if not agenda.is_over:
            agenda.entries.done(item)

    def failed(self, item: Name | Item, cause: object = "") -> None:
        """Claims that the item failed. `cause` is the Failure that the model caught, or its own text."""
        host = _host_of(self)
        if not host.agenda.is_over:
            host.entries.failed(item, cause.cause if isinstance(cause, simpy.Interrupt) else cause)

    def metric(self, name: str, value: Measure = None) -> None:
        """Declares a metric, or sets it: to a number, or to a function that is called when the run ends."""
        _host_of(self).set_metric(name, value)

    def random(self, *key: Name | Item) -> random.Random:
        """The stream of this key, which depends on the run's seed and on no other stream's draws."""
        return _host_of(self).entries.random(*key)


def _host_of(env: Environment) -> SimpyHost:
    """The environment's host. In a plain script it is created on first use, to keep start-up fast."""
    if env._agenda is None:
        from chaos._simpy.adapter import SimpyHost

        return SimpyHost.for_a_script(env)
    host: SimpyHost = env._agenda.host
    return host
