from libc.stdint cimport int64_t, uint64_t

from chaos._core.kernel.operations cimport Operations
from chaos._core.records.operation cimport Op
from chaos._core.records.policy cimport Action, Attempt
from chaos._core.records.site cimport Site


cdef class Decisions(Operations):
    cdef public object item_ids  # the items' own ids by row, for policies to see; None if they are the rows
    cdef Attempt view  # the one object that every policy is shown, filled in anew for each call
    cdef uint64_t policy_stream

    cdef int alarm_is_due(self, Op* op, int kind) except -1

    # `Kernel` overrides this.
    cdef int note_retry(self, Op* op) except -1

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
    cdef int abort(self, Op* op) except -1
