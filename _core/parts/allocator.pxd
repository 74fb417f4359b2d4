cimport cython
from libc.stdint cimport int32_t, int64_t

from chaos._core.base.table cimport Arena, Table
from chaos._core.kernel.clock cimport Clock
from chaos._core.parts.node_index cimport NodeIndex, Room

cdef enum:
    NOTHING_MORE = -1  # ends a list of nodes or shares, and means no node or no job
    WIDE = 32  # when a job with this many whole nodes ends, their list is kept intact ("parked") for its restart

cdef struct Node:
    int32_t holder  # the job that holds this node whole
    int32_t next, previous  # links in that job's list of whole nodes
    int32_t place  # its index in the stack of idle or of partly used nodes, or -1
    int32_t first_share
    bint out  # down or drained: it takes no new work

cdef struct Share:  # the part of one node that one job holds
    Room room
    int32_t job, node
    int32_t next  # the same job's next share; in an unused record, the next unused one
    int32_t next_on_node

cdef struct Holding:  # all the nodes and shares that one job holds
    int32_t processors
    int32_t wholes, first_whole  # how many nodes it holds whole, and the first in their list
    int32_t first_share

cdef struct Stack:
    int32_t* nodes
    int32_t count


# Jobs are known here by their operations' ids.
@cython.final
cdef class Allocator:
    cdef Clock clock
    cdef Arena arena
    cdef readonly int32_t node_count, processor_count
    cdef readonly int32_t free  # processors that a job could take
    cdef readonly int32_t unusable  # processors that no job holds, on nodes that are out
    cdef int64_t counted_until_ns
    cdef double unusable_ns  # `unusable`, integrated over time until `counted_until_ns`
    cdef Node* nodes
    cdef Room* capacity  # of each node
    cdef Room* rooms  # what is left of each node after its shares
    cdef NodeIndex index  # of those rooms; None if the allocator chooses nodes itself
    cdef Table holding_table, share_table
    cdef Holding* holdings
    cdef Share* shares
    cdef int32_t unused_share
    # For `take_any`, the only method that hands out whole nodes. `node_size` is 0 if the caller chooses the nodes.
    cdef int32_t node_size
    cdef Stack idle, partly_used
    cdef int32_t parked  # a job that has ended, but whose whole nodes are not yet back in `idle`
    cdef int32_t walked_whole, walked_share  # the cursors of `next_node`, in a job's two lists

    cdef Holding* open(self, int32_t job) except NULL
    cdef int claim(self, int32_t job, int32_t node, Room room) except -1
    cdef int take_several(self, int32_t job, int32_t size) except -1
    cdef int take_part(self, int32_t job, int32_t size) except -1
    cdef int32_t release_several(self, int32_t job) noexcept
    cdef void give_back_wholes(self, int32_t job) noexcept
    cdef int take_out(self, int32_t node) except -1
    cdef void put_back(self, int32_t node) noexcept
    cdef void stack(self, int32_t node) noexcept
    cdef void unstack(self, int32_t node) noexcept
    cdef double count_unusable(self, int32_t more) noexcept
    cdef void anticipate(self, int32_t* jobs, int count) noexcept
    cdef list jobs_on(self, int32_t node)
    cdef dict places(self, int32_t job)

    cdef inline int take_any(self, int32_t job, int32_t size) except -1:
        """Gives the job that many of the free processors, with a fast path for exactly one whole node."""
        if size != self.node_size or self.parked >= 0 or not self.idle.count or job >= self.holding_table.rows:
            return self.take_several(job, size)
        self.idle.count -= 1
        self.free -= size
        cdef int32_t index = self.idle.nodes[self.idle.count]
        cdef Node* node = &self.nodes[index]
        node.holder, node.next, node.previous, node.place = job, NOTHING_MORE, NOTHING_MORE, -1
        self.holdings[job] = Holding(size, 1, index, NOTHING_MORE)
        return 0

    cdef inline int32_t release(self, int32_t job) noexcept:
        """Frees all that the job holds, and returns how many processors that was.

        Fast path: one whole node.
        """
        cdef Holding holding = self.holdings[job]
        cdef int32_t count = self.idle.count
        if holding.wholes != 1 or holding.first_share != NOTHING_MORE or self.parked != NOTHING_MORE:
            return self.release_several(job)
        self.nodes[holding.first_whole].holder, self.nodes[holding.first_whole].place = NOTHING_MORE, count
        self.idle.nodes[count], self.idle.count = holding.first_whole, count + 1
        self.free += holding.processors
        return holding.processors

    cdef inline int32_t first_node(self, int32_t job) noexcept:
        """Begins a walk over the job's nodes, which `next_node` carries on."""
        cdef int32_t node = self.holdings[job].first_whole
        self.walked_share = self.holdings[job].first_share
        self.walked_whole = self.nodes[node].next if node != NOTHING_MORE else NOTHING_MORE
        return node if node != NOTHING_MORE else self.next_node()

    cdef inline int32_t next_node(self) noexcept:
        cdef int32_t node = self.walked_whole
        if node != NOTHING_MORE:
            self.walked_whole = self.nodes[node].next
        elif self.walked_share != NOTHING_MORE:
            node, self.walked_share = self.shares[self.walked_share].node, self.shares[self.walked_share].next
        return node
