cimport cython
from libc.stdint cimport int32_t, int64_t

from chaos._core.base.sorted_rows cimport Key, SortedRows
from chaos._core.base.table cimport Arena, Fifo, Table
from chaos._core.parts.capacity cimport Capacity
from chaos._core.parts.forecast cimport Forecast
from chaos._core.parts.node_index cimport Summary
from chaos._core.parts.placement cimport Pick, Placement
from chaos._core.parts.preemption cimport PreemptionOrder, Victim

cdef struct Row:  # a row of `NodeCapacity.by_end`
    Key key
    int32_t op_id

cdef struct Span:  # the range of nodes of a partition
    int32_t first, last  # its jobs have asked for no nodes outside these
    Summary nodes, spare_nodes  # for its `Limits`


@cython.final
cdef class NodeCapacity(Capacity):
    cdef Placement placement
    cdef Arena arena
    cdef int64_t grace_ns  # how long a job may run on after it is chosen for pre-emption
    cdef Fifo victims  # operations' ids, for the cluster to evict
    cdef Table end_keys  # by operation: its key in `by_end`, which is its estimated end and then its number
    cdef SortedRows by_end  # running jobs, by their estimated ends
    cdef PreemptionOrder by_tier  # None without pre-emption
    cdef int64_t starts  # how many jobs have been seated, which numbers them
    cdef Table spans  # by partition
    cdef list forecasts  # for each partition, the `Forecast` for its first blocked job
    cdef Pick* chosen  # the nodes that `fits_now` last found for a job
    cdef int32_t chosen_count

    cdef int warn(self, Victim victim) except -1
    cdef int track(self, int32_t op_id, Key by_end, Key by_tier) except -1
    cdef void take_chosen(self, Forecast forecast, int sign) noexcept
