cimport cython
from libc.stdint cimport int32_t, int64_t

from chaos._core.base.table cimport Arena, Table
from chaos._core.kernel.calendar cimport Calendar
from chaos._core.parts.allocator cimport Allocator, Room
from chaos._core.parts.requests cimport Request

cdef struct NodeSet:
    const int32_t* nodes  # ascending
    int32_t count

cdef struct Pick:
    int32_t node
    Room room


@cython.final
cdef class Placement:
    cdef Allocator allocator
    cdef Arena arena
    cdef Table sets
    cdef dict set_ids
    cdef Calendar calendar  # None if nothing is announced
    cdef Pick* picks  # what `find` found last, by node
    cdef int32_t pick_count

    cdef int32_t node_set(self, nodes) except -1
    cdef bint find(self, const Request* request, const Room* rooms, int64_t start_ns) noexcept
    cdef void share_out(self, const Request* request, const Room* rooms) noexcept

    cdef inline NodeSet set_of(self, const Request* request) noexcept:
        return (<NodeSet*>self.sets.data)[request.node_set]

    cdef inline int32_t offer(self, const Request* request, const Room* rooms, int32_t node) noexcept:
        """How many processors the job could have on this node."""
        cdef const Room* room = &rooms[node]
        cdef int64_t processors = room.processors
        if processors <= 0 or room.gpus < request.gpus or room.memory < request.memory:
            return 0
        if request.exclusive and processors < self.allocator.capacity[node].processors:
            return 0
        if request.memory_per_processor:
            processors = min(processors, (room.memory - request.memory) // request.memory_per_processor)
        return processors if processors >= request.least_per_node else 0
