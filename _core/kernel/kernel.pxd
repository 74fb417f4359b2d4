cimport cython
from libc.stdint cimport int32_t, int64_t

from chaos._core.kernel.decisions cimport Decisions
from chaos._core.kernel.livelock cimport LivelockDetector
from chaos._core.kernel.mtbf_faults cimport MtbfFaults
from chaos._core.kernel.timed_faults cimport TimedFaults


@cython.final
cdef class Kernel(Decisions):
    cdef LivelockDetector livelock
    cdef TimedFaults timed_faults  # None unless the run is under way and has such faults
    cdef MtbfFaults mtbf_faults  # None unless the run is under way and has such faults
    # Called between batches of events, with the number of items claimed so far and their total; or None.
    cdef public object on_progress
    cdef public int64_t event_budget  # `system.patience`: events that may pass without progress; 0 for the default
    cdef bint started
    cdef public bint paused  # makes `run` return after the present event

    cpdef int run(self) except -1
    cpdef int step(self) except -1

    cdef int loop(self) except -1
    cdef int begin(self) except -1
    cdef int handle(self, int kind, int32_t arg) except -1
    cdef int handle_rare(self, int kind, int32_t arg) except -1

    cdef inline bint is_exhausted(self) except -1:
        """Whether no event is left that could change anything. A pending dispatch is not an event."""
        return self.queue.pending == self.background and not (
            self.background and self.timed_faults is not None and self.timed_faults.could_free_work()
        )
