"""When to stop waiting for a run that neither ends nor deadlocks, as a program that polls for ever does."""

import time

from chaos._units import SECOND_NS
from chaos._workflow.twin import Facts

_HOUR_NS = 3_600 * SECOND_NS
_UNGUIDED_NS = 48 * _HOUR_NS
_FAR_MORE = 20  # times what the twin needed
# A program that rarely wakes costs little to wait for, and may be sitting out a long timeout of its own.
_FEWEST_WAKINGS = 1_000
_FEWEST_CALLS = 500_000  # at one instant, for a spin
_FEWEST_CHANGES = 100  # of jobs, for a run that submits them without end


class Patience:
    """A run with faults hangs if nothing happens to its jobs for twice its twin's length, or an hour.

    Without a twin that ended well there is no such measure, and running out of patience is no verdict.
    """

    def __init__(self, twin: Facts | None, watchdog_ns: int | None) -> None:
        self.twin = twin = twin if twin and twin.exit_ns is not None else None
        self.changes = 0
        self.most_calls = max(_FAR_MORE * twin.calls, _FEWEST_CALLS) if twin else None
        self.watchdog_s = watchdog_ns and max(watchdog_ns / 1e9, _FAR_MORE * twin.real_s if twin else 0)
        self._most_changes = max(_FAR_MORE * twin.changes, _FEWEST_CHANGES) if twin else None
        self._allowed_ns = max(2 * twin.end_ns, _HOUR_NS) if twin else _UNGUIDED_NS
        self._wakings: int | None = None  # when half of the time allowed had passed
        self._since_ns = self.next_look_ns = 0
        self._changed_s = time.monotonic()
        self.wait_until(0)

    @property
    def real_s_left(self) -> float | None:
        return self.watchdog_s and max(self._changed_s + self.watchdog_s - time.monotonic(), 0.001)

    def wait_until(self, time_ns: int) -> None:
        """Something has happened to a job now, or is known to be coming then. The wait starts anew."""
        self.changes += 1
        if self._most_changes is not None and self.changes > self._most_changes:
            return
        self._changed_s = time.monotonic()
        if time_ns >= self._since_ns:
            self._since_ns, self._wakings = time_ns, None
            self.next_look_ns = time_ns + self._allowed_ns // 2

    def is_spent(self, wakings: int) -> bool:
        """Asked at `next_look_ns`, with the count of the times that the clock has woken a process.

        Looks come at doubling intervals, so that a few wakings more do not move the time of a verdict.
        """
        if self._wakings is None:
            self._wakings = wakings
        self.next_look_ns += self.next_look_ns - self._since_ns
        return wakings - self._wakings >= _FEWEST_WAKINGS
