cimport cython
from libc.stdint cimport int32_t, int64_t, uint64_t

from chaos._core.kernel cimport Kernel
from chaos._core.operation cimport Op
from chaos._core.table cimport Arena

cdef enum NodeState:
    OFF
    STARTING
    OPEN_FOR_WORK
    CLOSED  # up, but takes no more

cdef struct Node:
    int32_t state
    int32_t load  # slots taken
    int32_t free_slot  # or -1
    int32_t running  # for a system in which not all that is taken runs at once
    uint64_t score  # for a system's choice among nodes; 0 otherwise

cdef struct Link:
    int32_t before, after

cdef struct Slot:
    Op* op  # NULL if free
    int32_t node
    int32_t next_free


@cython.final
cdef class Nodes:
    cdef Kernel k
    cdef Arena arena
    cdef int32_t count, width  # node n has the slots from n * width
    cdef Node* nodes
    cdef Slot* slots
    cdef int64_t* since_ns  # when each came up
    # A ring of the open nodes of each load under `width`. The entry `count + load` stands at its head.
    cdef Link* links
    cdef int32_t lowest  # no open node has a smaller load
    cdef int32_t with_room  # open nodes that have a free slot
    cdef int32_t taken, up, most_up
    cdef double node_ns  # of nodes that have gone off
    cdef double busy_slot_ns
    cdef int64_t counted_to_ns

    cdef void set_state(self, int32_t node, int state) noexcept
    cdef int32_t clear_for(self, int32_t preferred, int64_t duration_ns) except -2
    cdef list work_on(self, int32_t node)
    cdef double total_node_ns(self) noexcept

    cdef inline void link(self, int32_t index) noexcept:
        cdef int32_t head
        cdef Node* node = &self.nodes[index]
        if node.state == OPEN_FOR_WORK and node.load < self.width:
            head = self.count + node.load
            self.links[index] = Link(head, self.links[head].after)
            self.links[self.links[head].after].before = index
            self.links[head].after = index
            self.lowest = min(self.lowest, node.load)
            self.with_room += 1

    cdef inline void unlink(self, int32_t index) noexcept:
        cdef Link link
        cdef Node* node = &self.nodes[index]
        if node.state == OPEN_FOR_WORK and node.load < self.width:
            link = self.links[index]
            self.links[link.before].after = link.after
            self.links[link.after].before = link.before
            self.with_room -= 1

    cdef inline int32_t least_loaded(self) noexcept:
        """There must be a node with room."""
        while self.links[self.count + self.lowest].after >= self.count:
            self.lowest += 1
        return self.links[self.count + self.lowest].after

    cdef inline void count_time(self) noexcept:
        self.busy_slot_ns += <double>self.taken * (self.k.now_ns - self.counted_to_ns)
        self.counted_to_ns = self.k.now_ns

    cdef inline int32_t take(self, int32_t index, Op* op) noexcept:
        cdef int32_t slot = self.nodes[index].free_slot
        self.count_time()
        self.unlink(index)
        self.nodes[index].free_slot = self.slots[slot].next_free
        self.nodes[index].load += 1
        self.link(index)
        self.slots[slot].op = op
        self.taken += 1
        return slot

    cdef inline void give_back(self, int32_t slot) noexcept:
        cdef int32_t index = self.slots[slot].node
        self.count_time()
        self.unlink(index)
        self.slots[slot].op, self.slots[slot].next_free = NULL, self.nodes[index].free_slot
        self.nodes[index].free_slot = slot
        self.nodes[index].load -= 1
        self.link(index)
        self.taken -= 1
