cimport cython
from libc.stdint cimport int32_t, int64_t

from chaos._core.base.sorted_rows cimport Key, SortedRows
from chaos._core.base.table cimport Arena, Fifo, Table
from chaos._core.parts.capacity cimport Capacity
from chaos._core.parts.forecast cimport Forecast
from chaos._core.parts.node_index cimport Summary
from chaos._core.parts.placement cimport Pick, Placement

cdef struct Running:  # a running job's keys in the two orders
    Key by_end, by_tier

cdef struct Row:  # of either order
    Key key
    int32_t op_id

cdef struct Span:  # of a partition
    int32_t first, last  # its jobs have asked for no nodes outside these
    Summary nodes, spare_nodes  # for its `Limits`


@cython.final
cdef class NodeCapacity(Capacity):
    cdef Placement placement
    cdef Arena arena
    cdef int64_t grace_ns  # -1: no pre-emption
    cdef Fifo victims  # operations' ids, for the cluster to evict
    cdef Table running  # by operation
    cdef SortedRows by_end  # as far as the scheduler knows it
    cdef SortedRows by_tier  # the order of pre-emption: those that have been warned, the lowest tier, the newest
    cdef int64_t starts
    cdef Table spans
    cdef list forecasts  # for each partition, that of its head
    cdef Pick* chosen  # the candidate's nodes
    cdef int32_t chosen_count

    cdef int warn(self, int32_t op_id) except -1
    cdef int track(self, int32_t op_id, Running job) except -1
    cdef void take_chosen(self, Forecast forecast, int sign) noexcept
