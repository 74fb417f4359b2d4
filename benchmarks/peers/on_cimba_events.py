"""cimba without its processes and stores: bare event callbacks, as in the `heapq` loop, but compiled.

Its examples do not model queues this way, but it is faster. An event carries no argument, so this
suits only a model in which it does not matter which job ends.
"""

import cimba as cb
import numba
from cimba import inputs

from peers.on_cimba import loop_of

NAME = "cimba's bare events"


def queue(work, servers):
    submit, count = work.submit, len(work.submit)

    class Queue(cb.Model):
        gap: cb.Input[float] = inputs.trace(work.gaps())
        duration: cb.Input[float] = inputs.trace(work.duration)
        arrived: int = 0
        started: int = 0
        succeeded: cb.Output[int]
        mean_wait_s: cb.Output[float] = 0.0
        makespan_s: cb.Output[float]

        @cb.process
        def begin(self):
            cb.schedule(self.arrive, self.gap.next())

        @cb.event
        def arrive(self):
            self.arrived += 1
            if self.arrived < count:
                cb.schedule(self.arrive, self.gap.next())
            start_next(self)

        @cb.event
        def end(self):
            self.succeeded += 1
            self.makespan_s = cb.now()
            start_next(self)

    @numba.njit
    def start_next(model):
        if model.started < model.arrived and model.started - model.succeeded < servers:
            model.mean_wait_s += (cb.now() - submit[model.started]) / count
            model.started += 1
            cb.schedule(model.end, model.duration.next())

    return loop_of(Queue(), "succeeded", "mean_wait_s", "makespan_s")
