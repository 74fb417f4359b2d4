cimport cython
from libc.stdint cimport int32_t, int64_t, uint64_t

from chaos._core.kernel.livelock cimport LivelockDetector
from chaos._core.kernel.mtbf_faults cimport MtbfFaults
from chaos._core.kernel.operations cimport Operations
from chaos._core.kernel.timed_faults cimport TimedFaults
from chaos._core.records.operation cimport Op
from chaos._core.records.policy cimport Action, Attempt
from chaos._core.records.site cimport Site


@cython.final
cdef class Kernel(Operations):
    cdef LivelockDetector livelock
    cdef TimedFaults timed_faults  # None unless the run is under way and has such faults
    cdef MtbfFaults mtbf_faults  # None unless the run is under way and has such faults
    # Called between batches of events, with the number of items claimed so far and their total; or None.
    cdef public object on_progress
    cdef public int64_t event_budget  # `system.patience`: events that may pass without progress; 0 for the default
    cdef public object item_ids  # the items' own ids by row, for policies to see; None if they are the rows
    cdef Attempt view  # the one object that every policy is shown, filled in anew for each call
    cdef uint64_t policy_stream
    cdef bint started
    cdef public bint paused  # makes `run` return after the present event

    cpdef int run(self) except -1
    cpdef int step(self) except -1
    cpdef int report(self, int site, int32_t item, int32_t resource, int32_t cause, int names, bint fatal) except -1
    cdef int abort(self, Op* op) except -1

    cdef int loop(self) except -1
    cdef int begin(self) except -1
    cdef int handle(self, int kind, int32_t arg) except -1
    cdef int handle_rare(self, int kind, int32_t arg) except -1
    cdef Attempt show(self, Op* op)
    cdef Action consult(self, Site site, int place, int hook, Op* op, object finding)
    cdef int ring(self, Op* op, int place, object finding) except -1
    cdef int review_success(self, Op* op, int first, object finding) except -1
    cdef int review_failure(self, Op* op, int first, object finding) except -1
    cdef int failed(self, Op* op) except -1
    cdef int announce(self, Op* op) except -1
    cdef bint fall_back(self, Op* op) except -1
    cdef int64_t review_resource(self, Site runs_on, Op* op) except -2
    cdef int blame_resource(self, Site site, Op* op) except -1
    cdef int back_off(self, Op* op, int64_t pause_ns) except -1
    cdef int set_alarm(self, Op* op, int kind, int place) except -1
    cdef int hedge(self, Op* op) except -1
    cdef Op* merge(self, Op* op) except? NULL

    cdef inline bint is_exhausted(self) except -1:
        """Whether no event is left that could change anything. A pending dispatch is not an event."""
        return self.queue.pending == self.background and not (
            self.background and self.timed_faults is not None and self.timed_faults.could_free_work()
        )
