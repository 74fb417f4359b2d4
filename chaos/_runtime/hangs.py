"""Runs real code to its end, and decides when it has hung instead.

A run hangs if nothing can happen any more (a deadlock), or if it is still going at `time_limit`. Code that
polls never deadlocks. So when there is no time limit, a run also hangs after two virtual days without
progress, or after twice the baseline's length if that is longer.
"""

import time
from collections.abc import Callable
from typing import NamedTuple

from chaos._core.kernel.clock import Ending
from chaos._engine.plan import Plan
from chaos._runtime.spin import SpinDetector
from chaos._runtime.supervisor import events
from chaos._runtime.world import World
from chaos._units import SECOND_NS, format_duration

_DAY_NS = 86_400 * SECOND_NS
_SOON_NS = 60 * SECOND_NS  # a kernel event that comes sooner is routine, and no sign of progress
_LONGEST_SLEEP_NS = 365 * _DAY_NS  # a longer sleep is meant to last for ever
_FAR_MORE = 20  # the margin: limits are this many times what the baseline needed
# A run counts as hung only after this many wake-ups (jumps of the virtual clock) without progress. A program
# that rarely wakes is cheap to simulate further, and may be waiting out a long timeout of its own.
_FEWEST_WAKINGS = 1_000
_FEWEST_CALLS = 500_000  # the least number of calls at one instant that can count as a spin
# A "step" is one sign of progress. Only a limited number count, or a run that submits jobs for ever would
# never hang. With a baseline, the cap is `_FAR_MORE` times its steps, and at least `_FEWEST_STEPS`.
_FEWEST_STEPS, _STEPS_WITHOUT_BASELINE = 300, 1_000_000


class Effort(NamedTuple):
    """What a run cost. The baseline's effort sets the limits for the runs with faults."""

    end_ns: int
    calls: int  # system calls that the supervisor stopped
    steps: int  # how often it made progress
    real_s: float


class Stop(NamedTuple):
    """Why a run was stopped before it had ended. The ending FINISHED means that it reached `stop_at`."""

    ending: Ending
    words: str = ""  # a phrase that follows "the command" or "the program"
    is_inconclusive: bool = False  # the run may be sound, so it does not count as a hang


class HangDetector:
    """Decides when a run of real code has hung, from its lack of progress.

    Progress is a job that is submitted, starts or ends, or a driver's claim. So is a wait for something that
    is known to come: the end of a fault's window, of a job's duration, or of a job's long sleep.
    """

    def __init__(self, world: World, plan: Plan, watchdog_ns: int, baseline: Effort | None = None) -> None:
        self._world, self._plan, self._baseline = world, plan, baseline
        self._most_calls = max(_FAR_MORE * baseline.calls, _FEWEST_CALLS) if baseline else None
        self._most_steps = (
            max(_FAR_MORE * baseline.steps, _FEWEST_STEPS) if baseline else _STEPS_WITHOUT_BASELINE
        )
        self._watchdog_s = max(watchdog_ns / 1e9, _FAR_MORE * baseline.real_s if baseline else 0)
        # The virtual time that may pass without progress.
        self._allowed_ns = 2 * max(_DAY_NS, baseline.end_ns if baseline else 0)
        self._began_s = self._progress_s = time.monotonic()
        # `_progress_s`, `_progress_calls` and `_progress_ns` are the real time, the count of system calls and
        # the virtual time at the latest progress. `_next_look_ns` is when `_is_overdue` is next called, and
        # `_coming_ns` is the time of the latest future kernel event that has counted as progress.
        self._steps = self._progress_calls = self._progress_ns = self._next_look_ns = self._coming_ns = 0
        self._counts = world.job_counts(), world.kernel.ledger.last_claim_ns
        # The count of wake-ups, and the end times of the jobs' sleeps, at the first call of `_is_overdue`.
        # That call comes when half of `_allowed_ns` has passed without progress.
        self._wakings: int | None = None
        self._sleeps: set[int] = set()
        windows = [fault.values["during"] for fault in plan.faults]
        self._note_progress(max((one[1] for one in windows if isinstance(one, tuple)), default=0))

    def effort(self) -> Effort:
        calls = self._world.supervisor.stats().calls
        return Effort(self._world.kernel.now_ns, calls, self._steps, time.monotonic() - self._began_s)

    def run_until(
        self,
        is_over: Callable[[], bool],
        on_event: Callable[[events.Event], object] = bool,
        spin: SpinDetector | None = None,
    ) -> Stop | None:
        """Runs until `is_over()` is true and returns None, or returns why the run was stopped first.

        If a `spin` detector is given, a busy loop that it finds also counts as a hang.
        """
        world, stop_ns = self._world, self._plan.settings["stop_at"]
        is_limited, busy_ns = bool(stop_ns or self._plan.time_limit_ns), -1
        while not is_over():
            real_s = max(self._progress_s + self._watchdog_s - time.monotonic(), 0.001)
            slice_s = min(real_s, spin.look_every_s) if spin else real_s
            calls = min(filter(None, (self._most_calls, world.most_idle_calls)), default=None)
            event = world.step(stop_ns if is_limited else self._next_look_ns, calls, slice_s)
            on_event(event)
            self._look_for_progress(event.now)
            if world.kernel.ending != Ending.UNDER_WAY:
                return Stop(Ending.OUT_OF_TIME, "is still going at the time limit")
            if isinstance(event, events.Idle):
                return Stop(Ending.DEADLOCKED, "waits for ever")
            if world.most_idle_calls and self._idle_calls(event.now) > world.most_idle_calls:
                world.is_too_costly = True
                return Stop(Ending.OUT_OF_TIME, "had cost far more than without faults", is_inconclusive=True)
            if spin and spin.is_spinning():
                return Stop(Ending.SPINNING, spin.description)
            if isinstance(event, events.OutOfBudget):
                if event.budget == "real time":
                    if slice_s < real_s:
                        continue
                    return self._out_of_real_time(event.now)
                # The run spins if it uses up its budget of system calls twice without virtual time moving.
                if busy_ns == event.now:
                    return Stop(Ending.SPINNING, "spins, and never waits")
                busy_ns = event.now
            elif stop_ns and event.now >= stop_ns:
                return Stop(Ending.FINISHED)
            elif not is_limited and event.now >= self._next_look_ns and self._is_overdue():
                return self._overdue(event.now)
        return None

    def _idle_calls(self, now_ns: int) -> int:
        """Counts the system calls since the latest progress, or returns 0 while progress is scheduled."""
        calls = self._world.supervisor.stats().calls
        if now_ns <= self._progress_ns:
            self._progress_calls = calls
        return calls - self._progress_calls

    def _look_for_progress(self, now_ns: int) -> None:
        world, login = self._world, self._world.login
        if (counts := (world.job_counts(), world.kernel.ledger.last_claim_ns)) != self._counts:
            self._counts = counts
            self._note_progress(now_ns)
        next_ns = 0 if login.is_quiet() else login.next_event_ns() or 0
        # A kernel event that is scheduled far ahead, such as the end of a job, counts as future progress.
        # Each counts only once, and only if it falls within the time limit.
        if max(now_ns + _SOON_NS, self._coming_ns) < next_ns <= (self._plan.time_limit_ns or next_ns):
            self._coming_ns = next_ns
            self._note_progress(next_ns)

    def _note_progress(self, time_ns: int) -> None:
        """Records progress that happens now, or is known to come at `time_ns`. The wait starts anew."""
        self._steps += 1
        if self._steps > self._most_steps:
            return
        self._progress_s = time.monotonic()
        if time_ns >= self._progress_ns:
            self._progress_ns, self._wakings = time_ns, None
            self._next_look_ns = time_ns + self._allowed_ns // 2

    def _is_overdue(self) -> bool:
        """Whether the run has hung, which the first check after any progress never concludes.

        Checks come at doubling intervals, so a small difference in the count of wake-ups rarely changes the
        time at which a hang is reported.
        """
        supervisor = self._world.supervisor
        wakings = supervisor.stats().jumps
        sleeps = {
            wait.until
            for wait in supervisor.waits()
            if wait.tree.startswith("job ") and wait.until and wait.until < _LONGEST_SLEEP_NS
        }
        self._next_look_ns += self._next_look_ns - self._progress_ns
        if self._wakings is None:
            self._wakings, self._sleeps = wakings, sleeps
            return False
        # A job is still in the same sleep as at the first check, so count that sleep's end as progress.
        if long_sleeps := sleeps & self._sleeps:
            self._note_progress(min(long_sleeps))
            return False
        return wakings - self._wakings >= _FEWEST_WAKINGS

    def _overdue(self, now_ns: int) -> Stop:
        words = f"is still going after {format_duration(now_ns - self._progress_ns)} with no progress"
        if self._steps > self._most_steps:
            words += " but for ever more jobs"
        running = [job for job in self._world.login.queue.active.values() if job.holding]
        if running and not self._plan.faults:  # nothing says how long this job should take
            advice = "give the job a --time, or set system.time_limit or system.stop_at"
            return Stop(Ending.OUT_OF_TIME, f"{words}, while job {running[0].id} runs; {advice}", True)
        return Stop(Ending.OUT_OF_TIME, f"{words} (system.time_limit allows more)")

    def _out_of_real_time(self, now_ns: int) -> Stop:
        waited = format_duration(max(now_ns - self._progress_ns, 0))
        return Stop(
            Ending.OUT_OF_TIME,
            f"had made no progress for {waited} of virtual time when {self._watchdog_s:.3g}s of real time "
            "ran out; system.watchdog allows more, and system.time_limit says when it counts as hung",
            is_inconclusive=True,
        )
