from libc.stdint cimport int32_t, int64_t

from chaos._core.records.operation cimport Op
from chaos._core.kernel.mtbf_faults cimport Wear


cdef class Lookout(Wear):
    cdef public object watcher  # told of the items accounted for and owed, between batches of events; or None
    cdef public int64_t patience  # `system.patience`, in events; 0 if the scenario does not set it
    cdef int64_t seen_progress
    cdef int64_t looked_ns  # when `is_waiting` last looked
    # Events since the last progress: all of them, those since the run was last found to be waiting, and
    # those since the last look.
    cdef readonly int64_t barren_events
    cdef int64_t idle_events, unlooked_events
    cdef int64_t barren_retries  # likewise since the last progress
    cdef bint has_hopeful_retry  # since the last look

    cdef int note_retry(self, Op* op) except -1
    cdef int64_t spin_events(self) noexcept
    cdef bint is_waiting(self) except -1
    cdef bint awaits_operation(self) except -1
    cdef bint awaits_resource(self) except -1
