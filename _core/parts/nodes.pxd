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
        cdef int32_t head, first, load
        cdef Link* links
        cdef Node* node = &self.nodes[index]
        if node.state == OPEN_FOR_WORK and node.load < self.width:
            load, links = node.load, self.links
            head = self.count + load
            first = links[head].after
            links[index] = Link(head, first)
            links[first].before = links[head].after = index
            self.lowest = min(self.lowest, load)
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
        if self.counted_to_ns != self.k.now_ns:
            self.busy_slot_ns += <double>self.taken * (self.k.now_ns - self.counted_to_ns)
            self.counted_to_ns = self.k.now_ns

    cdef inline int32_t take(self, int32_t index, Op* op) noexcept:
        """The node must be open, and have room."""
        cdef Node* node = &self.nodes[index]
        cdef Link* links = self.links
        cdef Link link = links[index]
        cdef int32_t slot = node.free_slot, load = node.load + 1
        self.count_time()
        links[link.before].after, links[link.after].before = link.after, link.before
        node.free_slot, node.load, self.slots[slot].op = self.slots[slot].next_free, load, op
        self.taken += 1
        self.with_room -= 1
        if load < self.width:
            self.link(index)
        return slot

    cdef inline void give_back(self, int32_t slot) noexcept:
        cdef Slot* place = &self.slots[slot]
        cdef int32_t index = place.node
        cdef Node* node = &self.nodes[index]
        self.count_time()
        self.unlink(index)
        place.op, place.next_free = NULL, node.free_slot
        node.free_slot, node.load = slot, node.load - 1
        self.link(index)
        self.taken -= 1
