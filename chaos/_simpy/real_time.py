"""An environment that keeps pace with the wall clock."""

import time

import simpy
from simpy.core import Infinity

from chaos._simpy.environment import Environment


class RealtimeEnvironment(Environment, simpy.RealtimeEnvironment):
    """An environment in which one unit of simulated time takes `factor` seconds of real time.

    If `strict`, `step` raises RuntimeError when the simulation falls more than one unit behind.
    """

    def __init__(self, initial_time: float = 0, factor: float = 1.0, strict: bool = True) -> None:
        super().__init__(initial_time)
        self.env_start, self._factor, self._strict = initial_time, factor, strict
        self.sync()

    def step(self) -> None:
        """Sleeps until the next event is due, and processes it."""
        if (next_time := self.peek()) is not Infinity:
            due = self.real_start + (next_time - self.env_start) * self.factor
            late = time.monotonic() - due
            if self.strict and late > self.factor:
                raise RuntimeError(f"Simulation too slow for real time ({late:.3f}s).")
            while (early := due - time.monotonic()) > 0:
                time.sleep(early)
        super().step()
