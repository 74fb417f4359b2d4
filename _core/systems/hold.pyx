"""The hold model, the classic benchmark of an event queue: each event sets one more, at a random delay.

It is not a kind of scenario. It owes no items and opens no operations, and so measures the kernel's own loop:
the queue, a keyed draw and the digest.
"""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint64_t

from chaos._core.base.draws cimport Dist, dist_of, draw, sample
from chaos._core.kernel.kernel cimport Kernel
from chaos._core.kernel.system cimport System

cdef enum:
    HOLD
    PAUSE


@cython.final
cdef class Hold(System):
    """Keeps `pending` timers running, each of which sets itself again when it rings."""

    cdef int32_t pending
    cdef Dist delay
    cdef uint64_t delay_stream
    cdef int64_t holds

    def __init__(self, Kernel kernel, int32_t pending, delay):
        System.__init__(self, kernel)
        self.pending, self.delay, self.delay_stream = pending, dist_of(delay), self.stream("hold")

    cdef int start(self) except -1:
        cdef int32_t holder
        for holder in range(self.pending):
            self.ring(HOLD, holder)
        self.holds -= self.pending
        return 0

    cdef int ring(self, int timer, int32_t arg) except -1:
        if timer == PAUSE:
            self.k.paused = True
            return 0
        self.holds += 1
        self.k.progress += 1  # avoids a verdict of livelock, and also serves as the counter that keys the draws
        return self.k.after(sample(&self.delay, draw(self.delay_stream, self.k.progress, 0, 0)), HOLD, arg)

    def advance(self, int64_t span_ns):
        """Runs on for that long, and returns how many holds ended meanwhile."""
        self.holds = 0
        self.k.after(span_ns, PAUSE, 0)
        self.k.run()
        return self.holds
