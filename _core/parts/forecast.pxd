cimport cython
from libc.stdint cimport int32_t, int64_t

from chaos._core.base.table cimport Arena
from chaos._core.parts.allocator cimport Allocator
from chaos._core.parts.node_index cimport Room
from chaos._core.parts.placement cimport Placement
from chaos._core.parts.requests cimport Request


@cython.final
cdef class Forecast:
    cdef Placement placement
    cdef Allocator allocator
    cdef Arena arena
    cdef Request request
    cdef int32_t part  # `even_part` of the request
    cdef int32_t least_offer  # a node that offers fewer processors is of no use to the request
    cdef int64_t start_ns, recount_ns  # the time of the forecast, and when announced windows next change it
    cdef Room* rooms  # by node; valid only for the nodes in `copied`
    cdef int32_t* offers  # by node: the processors that it adds to the totals, or -1 if it is not copied
    cdef int32_t* copied  # the nodes whose rooms have been copied from the allocator
    cdef int32_t copied_count
    cdef bint is_partial  # only the nodes with the largest offers are copied, and others may offer something too
    # Totals over the copied nodes that offer the request anything.
    cdef int64_t processors
    cdef int32_t nodes, roomy_nodes  # `roomy_nodes` offer at least `part`
    # Speed: the last answer of `_try_unevenly`. A change among offers under `cutoff` cannot alter it. Any other change
    # sets `cutoff` to 0, which discards the answer.
    cdef bint fits_unevenly
    cdef int32_t cutoff

    cdef void begin(self, const Request* request, int64_t start_ns) noexcept
    cdef void move_to(self, int64_t start_ns) noexcept
    cdef void vacate(self, int32_t op_id, int sign) noexcept
    cdef bint fits(self) noexcept
    cdef void copy_all(self) noexcept
    cdef bint copy_more(self) noexcept

    cdef inline int32_t offer(self, const Room* room, int32_t node) noexcept:
        cdef int32_t offer = self.placement.offer(&self.request, room, node, self.start_ns)
        return offer if offer >= self.least_offer else 0

    cdef inline void change(self, int32_t node, Room room, int sign) noexcept:
        """Adds `sign` times that room to the node's.

        The first call for a node copies its room from the allocator, whose later changes the copy does not follow.
        """
        cdef Room* own = &self.rooms[node]
        cdef int32_t offer, before = self.offers[node]
        if before < 0:
            own[0], before, self.copied[self.copied_count] = self.allocator.rooms[node], 0, node
            self.copied_count += 1
        own.processors += sign * room.processors
        own.gpus += sign * room.gpus
        own.memory += sign * room.memory
        self.offers[node] = offer = self.offer(own, node)
        if offer != before and max(offer, before) >= self.cutoff:
            self.cutoff = 0
        self.processors += offer - before
        self.nodes += (offer > 0) - (before > 0)
        self.roomy_nodes += (offer >= self.part) - (before >= self.part)
