# cython: binding=False
"""Interleaves a SimPy model's events with the kernel's, in order of time.

The kernel counts whole nanoseconds, and SimPy's times are numbers of any kind and size, so each keeps its own
queue. A SimPy event belongs to the nanosecond nearest its time. It comes after the kernel's events of earlier
nanoseconds, and before those of the same one.
"""

cimport cython
from libc.stdint cimport int64_t

from chaos._core.base.draws cimport BEYOND_NS, HORIZON_NS
from chaos._core.kernel.clock cimport CHECK_EVERY, OUT_OF_TIME, UNDER_WAY
from chaos._core.kernel.kernel cimport Kernel
from chaos._core.simpy.timeline cimport Timeline, bits_of, rough

cdef enum:
    # Events between progress checks, of which several must fit into the livelock detector's limit.
    LOOK_AHEAD_EVERY = 32_768


class RunOver(BaseException):
    """The kernel has ended the run. A model's `except Exception` must not catch this."""


@cython.final
cdef class Agenda:
    """Joins a timeline to a kernel, whose time 0 is the timeline's present. The host is the kernel's system."""

    def __init__(self, Timeline timeline not None, Kernel kernel not None, host, double unit_ns, bint endless):
        self.timeline, self.k, self.host, self.endless = timeline, kernel, host, endless
        self.entries = host.entries
        self.last_ns = HORIZON_NS if kernel.limit_ns == HORIZON_NS else BEYOND_NS
        timeline.kernel, timeline.kernel_ns, timeline.time_ns = kernel, &kernel.now_ns, kernel.now_ns
        timeline.origin, timeline.unit_ns = timeline.time, unit_ns
        if not endless:
            timeline._processes, timeline._lenders = {}, {}
        kernel.step()  # the first step only starts the kernel

    @property
    def is_over(self):
        """Whether the run has ended. From then on, the `finally` of a garbage-collected process must change nothing."""
        return not self.endless and self.k.ending != UNDER_WAY

    def instant(self, time):
        """The kernel's time for one of SimPy's."""
        return self.instant_of(rough(time))

    cpdef int arrive(self, time) except -1:
        """Sets SimPy's clock to this exact time, if a kernel event has reached its nanosecond."""
        cdef Timeline timeline = self.timeline
        if self.instant_of(rough(time)) == self.k.now_ns:
            timeline.time_ns = self.k.now_ns  # so that the clock is not first set to the rounded time
            if time > timeline.current_time():
                timeline.set_time(time)
        return 0

    cdef bint kernel_is_idle(self) except -1:
        return self.k.is_exhausted()

    cdef int step_kernel(self) except -1:
        """Steps the kernel.

        The kernel cannot see the model's events. If all its own are timed faults (`background`), it may declare a
        deadlock. To prevent that, `background` is lowered by one during the step.
        """
        self.k.progress += self.endless
        if self.k.events >= self.next_look:
            self.look_ahead()
        if self.k.queue.pending != self.k.background:
            return self.k.step()
        self.k.background -= 1
        try:
            return self.k.step()
        finally:
            self.k.background += 1

    cdef int look_ahead(self) except -1:
        """If nothing has finished for a long while, asks the host to look for signs of progress."""
        cdef Kernel k = self.k
        # No check is needed while the clock moves towards something that is known to be coming.
        cdef bint is_covered = self.looked_ns < k.now_ns < k.expected_ns
        self.next_look, self.looked_ns = k.events + LOOK_AHEAD_EVERY, k.now_ns
        if k.livelock.events_since_progress >= LOOK_AHEAD_EVERY // 2 and not is_covered and not self.endless:
            is_first, self.seen_progress = k.progress != self.seen_progress, k.progress
            self.host.look_ahead(is_first)
        return 0

    cdef object take(self):
        """The next SimPy event, once the kernel has dealt with its own that come first. None if there is none."""
        cdef Kernel k = self.k
        cdef Timeline timeline = self.timeline
        cdef int64_t due_ns = 0
        self.has_stepped = True
        if k.events >= self.next_look:
            self.look_ahead()
        while k.ending == UNDER_WAY:
            if timeline.is_empty():
                if self.kernel_is_idle():
                    return None
            else:
                due_ns = min(self.instant_of(timeline.next_rough_time()), self.last_ns)
                if due_ns <= k.now_ns or k.queue.pending == 0 or due_ns <= k.queue.peek().time_ns:
                    break
            self.step_kernel()
        if due_ns > k.limit_ns and k.ending == UNDER_WAY:
            k.now_ns, k.ending = k.limit_ns, OUT_OF_TIME
        if k.ending != UNDER_WAY:
            raise RunOver

        cdef double before = timeline.time
        k.now_ns = max(k.now_ns, due_ns)
        event = timeline.take()
        # The mere passing of time is progress if the run will end by the clock, or has no other measure of it.
        if self.endless or timeline.time != before and (self.patient or not (k.ledger.items or k.sites)):
            k.progress += 1
        k.fold(bits_of(timeline.time))
        k.events += 1
        if k.events & (CHECK_EVERY - 1) == 0:
            k.check_progress(CHECK_EVERY)
        return event

    cdef object next_time(self):
        """SimPy's `peek`, which also sees the kernel's events."""
        cdef Timeline timeline = self.timeline
        if self.k.queue.pending == 0 or timeline.is_empty() and self.kernel_is_idle():
            return timeline.next_time()
        cdef int64_t time_ns = self.k.queue.peek().time_ns
        if not timeline.is_empty() and self.instant_of(timeline.next_rough_time()) <= time_ns:
            return timeline.next_time()
        return max(timeline.current_time(), timeline.origin + time_ns / timeline.unit_ns)

    def is_empty(self):
        """Whether nothing more can happen. The event that stopped a run is left behind, and does not count."""
        now = self.timeline.current_time()
        return self.kernel_is_idle() and not any([
            time > now or event.callbacks for time, _, _, event in self.timeline.entries()
        ])
