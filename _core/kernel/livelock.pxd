cimport cython
from libc.stdint cimport int64_t

from chaos._core.kernel.operations cimport Operations
from chaos._core.kernel.timed_faults cimport TimedFaults
from chaos._core.records.operation cimport Op


@cython.final
cdef class LivelockDetector:
    cdef int64_t seen_progress  # the kernel's `progress` at the last check
    cdef int64_t searched_ns  # the time of the last search for something worth waiting for; see livelock.pyx
    cdef int64_t events_since_progress, retries_since_progress
    cdef int64_t events_since_waiting  # since a search last found something to wait for
    cdef int64_t events_since_search
    cdef bint has_finite_retry  # a retry that `may_terminate` has come since the last search

    cdef int check(self, Operations k, TimedFaults timed, int64_t events, int64_t event_budget) except -1
    cdef int note_retry(self, Operations k, Op* op) except -1
    cdef bint may_terminate(self, Operations k, const Op* op) noexcept

    cdef bint is_waiting(self, Operations k, TimedFaults timed) except -1
    cdef bint awaits_operation(self, Operations k) except -1
    cdef bint awaits_resource(self, Operations k) except -1
