from libc.stdint cimport int32_t, int64_t

from chaos._core.kernel.hooks cimport Hooks
from chaos._core.kernel.system cimport System
from chaos._core.records.operation cimport Op


cdef class Bridge(System):
    cdef dict running  # for each resource, the ids of the attempts on it, as an ordered set
    cdef Hooks delegate  # if set, it gets the hooks for operations in place of the `on_` methods

    cdef Op* record(self, int op_id) except NULL
    cdef bint begin_attempt(self, Op* op, int32_t resource, int64_t length_ns) except -1


cdef int64_t clamped(object delay_ns) except -1
