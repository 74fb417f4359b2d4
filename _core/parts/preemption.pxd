cimport cython
from libc.stdint cimport int32_t, int64_t

from chaos._core.base.sorted_rows cimport Key, SortedRows
from chaos._core.base.table cimport Table
from chaos._core.parts.allocator cimport Allocator
from chaos._core.parts.forecast cimport Forecast

cdef enum:
    WARNED = -1  # replaces the tier of a job that is already chosen for pre-emption, so that it sorts first

cdef struct Victim:
    Key key
    int32_t op_id


@cython.final
cdef class PreemptionOrder:
    cdef Allocator allocator
    cdef SortedRows rows
    cdef Table jobs  # by operation
    cdef int64_t searches
    cdef Table victim_table
    cdef Victim* victims  # what `choose` found last
    cdef int32_t victim_count

    cdef int add(self, int32_t op_id, Key key) except -1
    cdef void remove(self, int32_t op_id) noexcept
    cdef bint choose(self, Forecast forecast) except -1
