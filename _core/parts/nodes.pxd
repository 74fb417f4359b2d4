cimport cython
from libc.stdint cimport int32_t, int64_t, uint16_t

from chaos._core.base.table cimport Arena, unlikely
from chaos._core.kernel.kernel cimport Kernel
from chaos._core.records.operation cimport Op

cdef enum NodeState:
    OFF
    STARTING
    OPEN_FOR_WORK
    CLOSED  # up, but takes no more work

cdef struct Node:
    int32_t state
    int32_t load  # slots taken
    int32_t free_slot  # or -1
    int32_t running  # the taken slots whose work runs, for a system that also queues work on its nodes
    int32_t before, after  # links in the ring of the nodes with its load

cdef struct Slot:
    Op* op  # NULL if free
    int32_t next_free

cdef enum:
    NO_ROOM = 0xFFFF


@cython.final
cdef class Nodes:
    cdef Kernel k
    cdef Arena arena
    cdef int32_t count, width  # node n has the slots from n * width
    # The open nodes of each load under `width` form a ring. The entry `count + load` is that ring's head, and
    # not a node.
    cdef Node* nodes
    cdef Slot* slots
    cdef int64_t* since_ns  # when each came up
    # Speed: for each node, its load if it has room and is open, else NO_ROOM. This stays in the cache where
    # `nodes` does not. It is valid only if `width` is below NO_ROOM.
    cdef uint16_t* levels
    cdef int32_t lowest  # no open node has a smaller load
    cdef int32_t with_room  # open nodes that have a free slot
    cdef int32_t taken, up, most_up  # slots taken; nodes that are up (OPEN_FOR_WORK or CLOSED); and the peak of `up`
    cdef double node_ns  # the total length of the nodes' finished periods of being up
    cdef double busy_slot_ns  # `taken`, integrated over time until `counted_to_ns`
    cdef int64_t counted_to_ns

    cdef void set_state(self, int32_t node, int state) noexcept
    cdef int32_t clear_for(self, int32_t preferred, int64_t duration_ns) except -2
    cdef list work_on(self, int32_t node)
    cdef double total_node_ns(self) noexcept

    cdef inline void link(self, int32_t index) noexcept:
        cdef int32_t head, first, load
        cdef Node* nodes = self.nodes
        if self.has_room(index):
            load = nodes[index].load
            head = self.count + load
            first = nodes[head].after
            nodes[index].before, nodes[index].after = head, first
            nodes[first].before = nodes[head].after = index
            self.levels[index] = load
            self.lowest = min(self.lowest, load)
            self.with_room += 1

    cdef inline void unlink(self, int32_t index) noexcept:
        """Removes the node from its ring. It must be in one."""
        cdef Node* nodes = self.nodes
        cdef int32_t before = nodes[index].before, after = nodes[index].after
        nodes[before].after, nodes[after].before = after, before
        self.levels[index] = NO_ROOM
        self.with_room -= 1

    cdef inline bint has_room(self, int32_t index) noexcept:
        return self.nodes[index].load < self.width and self.nodes[index].state == OPEN_FOR_WORK

    cdef inline int32_t least_loaded(self) noexcept:
        """The least loaded open node. There must be a node with room."""
        while unlikely(self.nodes[self.count + self.lowest].after >= self.count):
            self.lowest += 1
        return self.nodes[self.count + self.lowest].after

    cdef inline void count_time(self) noexcept:
        if self.counted_to_ns != self.k.now_ns:
            self.busy_slot_ns += <double>self.taken * (self.k.now_ns - self.counted_to_ns)
            self.counted_to_ns = self.k.now_ns

    cdef inline int32_t take(self, int32_t index, Op* op) noexcept:
        """Takes a slot of the node for the operation. The node must be open, and have room."""
        cdef Node* node = &self.nodes[index]
        cdef int32_t slot = node.free_slot, load = node.load + 1
        self.count_time()
        self.unlink(index)
        node.free_slot, node.load, self.slots[slot].op = self.slots[slot].next_free, load, op
        self.taken += 1
        if load < self.width:
            self.link(index)
        return slot

    cdef inline void give_back(self, int32_t slot) noexcept:
        cdef int32_t index = slot if self.width == 1 else slot // self.width
        cdef Node* node = &self.nodes[index]
        self.count_time()
        if self.has_room(index):
            self.unlink(index)
        self.slots[slot] = Slot(NULL, node.free_slot)
        node.free_slot, node.load = slot, node.load - 1
        self.link(index)
        self.taken -= 1
