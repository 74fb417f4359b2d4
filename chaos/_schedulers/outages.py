"""Tracks outages of the controller (slurmctld), and postpones its work until each outage ends."""

from collections.abc import Callable, Sequence
from typing import Protocol

from chaos._engine.plan import FaultPlan
from chaos._schedulers.sites import CONTROLLER
from chaos._schedulers.steps import Timers


class Clock(Timers, Protocol):
    """The run's clock, and the faults' windows on it."""

    def window_ns(self, fault: int) -> tuple[int, int]: ...


def _stops_the_controller(fault: FaultPlan) -> bool:
    """Whether the fault fails every request in its window. One that fails only some is a flaky connection."""
    values = fault.values
    return (
        CONTROLLER in fault.sites
        and (values["effect"], values["rate"]) == ("fail", 1)
        and values["during"] is not None
        and not any(values[key] for key in ("after_effect", "silent", "nth", "every", "attempts"))
    )


class Outages:
    """The controller's outages in one run. `on_hit` gets the index of a fault that has delayed a job."""

    def __init__(self, clock: Clock, faults: Sequence[FaultPlan], on_hit: Callable[[int], None]) -> None:
        self._clock, self._on_hit = clock, on_hit
        self.faults = [index for index, fault in enumerate(faults) if _stops_the_controller(fault)]
        self._postponed: dict[Callable[[], None], None] = {}  # in order, and each once
        self._has_delayed_a_job = False  # whether the present outage has delayed a job yet

    def _open_fault(self) -> int | None:
        """The index of a fault that has the controller down now, or None."""
        for fault in self.faults:
            from_ns, until_ns = self._clock.window_ns(fault)
            if from_ns <= self._clock.now_ns < until_ns:
                return fault
        return None

    @property
    def is_down(self) -> bool:
        return self._open_fault() is not None

    @property
    def last_up_ns(self) -> int:
        """The last time at which the controller was up: now, or else when it went down."""
        time_ns = self._clock.now_ns
        for from_ns, until_ns in sorted(map(self._clock.window_ns, self.faults), reverse=True):
            if from_ns <= time_ns <= until_ns and self._clock.now_ns != until_ns:
                time_ns = from_ns
        return time_ns

    def when_up(self, action: Callable[[], None], *, is_hit: bool = True) -> None:
        """Runs the action now if the controller is up, or else when the outage ends.

        `is_hit` says whether postponing the action delays a job, and so counts as a hit of the fault.
        """
        fault = self._open_fault()
        if fault is None:
            return action()
        if not self._postponed:
            self._clock.call_at(self._clock.window_ns(fault)[1], self._catch_up)
        self._postponed[action] = None
        if is_hit and not self._has_delayed_a_job:
            self._has_delayed_a_job = True
            self._on_hit(fault)

    def _catch_up(self) -> None:
        if (fault := self._open_fault()) is not None:  # the window was kept open, or another has opened
            if self._has_delayed_a_job:
                self._on_hit(fault)
            self._clock.call_at(self._clock.window_ns(fault)[1], self._catch_up)
            return
        postponed, self._postponed, self._has_delayed_a_job = self._postponed, {}, False
        for action in postponed:
            action()
