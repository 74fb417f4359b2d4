"""Detects a program that computes or polls without ever waiting."""

import time

from chaos._runtime.supervisor.client import Supervisor
from chaos._units import format_duration


class SpinDetector:
    """A tree's first process spins if it uses `limit_ns` of CPU time while none of its threads waits.

    CPU time is used, and not real time, so that a busy machine changes no verdict.
    """

    def __init__(self, supervisor: Supervisor, tree: str, limit_ns: int) -> None:
        self._supervisor, self._tree, self._limit_s = supervisor, tree, limit_ns / 1e9
        self.description = f"spins, with no wait in {format_duration(limit_ns)} of processor time"
        # The most real seconds that the caller should let pass between two calls of `is_spinning`.
        self.look_every_s = min(self._limit_s / 5, 1)
        # Once the process is known to spin: the virtual time at which its last wait ended.
        self.since_ns: int | None = None
        self._next_look_s = 0.0
        # When the process's last wait ended, and the CPU seconds that it had used when we first noticed that.
        self._mark: tuple[int, float] | None = None

    def reset(self) -> None:
        self._mark = None

    def is_spinning(self) -> bool:
        """Whether the process spins. This is cheap enough to call after every event."""
        if time.monotonic() < self._next_look_s:
            return False
        self._next_look_s = time.monotonic() + self.look_every_s / 2
        process = next((one for one in self._supervisor.waits() if one.tree == self._tree), None)
        if process is None:
            return False
        if self._mark is None or self._mark[0] != process.awake_since:
            self._mark = process.awake_since, process.cpu_s
        elif process.cpu_s - self._mark[1] >= self._limit_s:
            self.since_ns = process.awake_since
        return self.since_ns is not None
