cimport cython
from libc.stdint cimport int32_t, int64_t

from chaos._core.base.table cimport Arena, Table
from chaos._core.parts.allocator cimport Allocator
from chaos._core.parts.node_index cimport NodeIndex, Room
from chaos._core.parts.requests cimport Request

cdef struct NodeSet:
    int32_t first, last
    const char* members  # a flag for each node from `first`; NULL if it has all up to `last`

cdef struct Pick:  # a node that is chosen for a job, and the room that the job gets there
    int32_t node
    Room room


@cython.final
cdef class Placement:
    cdef Allocator allocator
    cdef NodeIndex index
    cdef Arena arena
    cdef Table sets
    cdef dict set_ids
    cdef Pick* picks  # what `find` found last, by node
    cdef int32_t pick_count

    cdef int32_t node_set(self, nodes) except -1
    cdef bint find(self, const Request* request, const Room* rooms, int64_t start_ns) noexcept
    cdef void gather(self, const Request* request, const Room* rooms, int64_t start_ns, int32_t least,
                     int32_t most_nodes) noexcept
    cdef bint gather_roomiest(self, const Request* request, const Room* rooms, int64_t start_ns, int32_t least,
                              int32_t wanted) noexcept
    cdef void share_out(self, const Request* request, const Room* rooms) noexcept

    cdef inline const NodeSet* set_of(self, const Request* request) noexcept:
        return <NodeSet*>self.sets.data + request.node_set

    cdef inline int32_t offer(self, const Request* request, const Room* room, int32_t node, int64_t start_ns) noexcept:
        """How many processors the job could have on a node with that room. `find` explains `start_ns`."""
        cdef const NodeSet* allowed = self.set_of(request)
        cdef int64_t processors = room.processors
        if processors <= 0 or room.gpus < request.gpus or room.memory < request.memory:
            return 0
        if not allowed.first <= node <= allowed.last or allowed.members and not allowed.members[node - allowed.first]:
            return 0
        if request.exclusive and processors < self.allocator.capacity[node].processors:
            return 0
        if start_ns >= 0 and (
            self.allocator.nodes[node].out
            or self.index.calendar is not None and self.index.calendar.overlaps(node, start_ns, request.estimate_ns)
        ):
            return 0
        if request.memory_per_processor:
            processors = min(processors, (room.memory - request.memory) // request.memory_per_processor)
        return processors if processors >= request.least_per_node else 0


cdef bint keep_roomiest(Placement placement, int32_t nodes, int32_t size) noexcept
