from libc.stdint cimport int32_t, int64_t, uint64_t

from chaos._core.base.draws cimport Dist
from chaos._core.base.table cimport Arena
from chaos._core.kernel.hooks cimport Hooks
from chaos._core.kernel.kernel cimport Kernel
from chaos._core.records.ledger cimport Ledger


cdef class System(Hooks):
    cdef readonly Kernel k
    cdef Ledger ledger
    cdef Arena arena
    # The workload's columns. All but the durations may be NULL, as in `Workload`.
    cdef int32_t count
    cdef const int64_t* duration_ns
    cdef const int64_t* submit_ns
    cdef const int64_t* estimate_ns
    cdef const int64_t* output_bytes
    cdef const int32_t* size
    cdef Dist repair  # set by `repairs_take`
    cdef uint64_t repair_stream  # 0 if a crashed resource is not repaired

    cdef int repairs_take(self, object time) except -1
    cdef uint64_t stream(self, str name) except? 0

    cdef inline int64_t submitted_ns(self, int32_t item) noexcept:
        return self.submit_ns[item] if self.submit_ns != NULL else 0
