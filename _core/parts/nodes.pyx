"""A set of identical nodes that come and go, each with slots for work. A node is a resource."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint16_t

from chaos._core.base.table cimport Arena
from chaos._core.kernel.calendar cimport WHOLE_MACHINE
from chaos._core.kernel.kernel cimport Kernel


@cython.final
cdef class Nodes:
    """Finds the least loaded node, and takes or frees a slot, in constant time."""

    def __init__(self, Kernel kernel, int32_t count, int32_t width):
        cdef int32_t node, slot, head
        self.k, self.arena, self.count, self.width = kernel, Arena(), count, width
        self.nodes = <Node*>self.arena.zeros(count + width, sizeof(Node))
        self.slots = <Slot*>self.arena.zeros(count * width, sizeof(Slot))
        self.since_ns = <int64_t*>self.arena.zeros(count, sizeof(int64_t))
        self.levels = <uint16_t*>self.arena.zeros(count, sizeof(uint16_t))
        for head in range(count, count + width):
            self.nodes[head].before = self.nodes[head].after = head
        for node in range(count):
            self.nodes[node].free_slot, self.levels[node] = node * width, NO_ROOM
            for slot in range(node * width, (node + 1) * width):
                self.slots[slot].next_free = slot + 1 if slot + 1 < (node + 1) * width else -1
        kernel.add_resources(count)

    cdef void set_state(self, int32_t index, int state) noexcept:
        cdef Node* node = &self.nodes[index]
        if node.state < OPEN_FOR_WORK <= state:
            self.since_ns[index] = self.k.now_ns
            self.up += 1
            self.most_up = max(self.most_up, self.up)
        elif state < OPEN_FOR_WORK <= node.state:
            self.node_ns += self.k.now_ns - self.since_ns[index]
            self.up -= 1
        if self.has_room(index):
            self.unlink(index)
        node.state = state
        self.link(index)

    cdef int32_t clear_for(self, int32_t preferred, int64_t duration_ns) except -2:
        """A node with room on which work of that length meets no maintenance, from `preferred` on; or -1."""
        cdef int32_t step, node
        for step in range(0 if self.k.calendar.overlaps(WHOLE_MACHINE, self.k.now_ns, duration_ns) else self.count):
            node = (preferred + step) % self.count
            if self.has_room(node) and not self.k.calendar.overlaps(node, self.k.now_ns, duration_ns):
                return node
        self.k.calendar.remind()
        return -1

    cdef list work_on(self, int32_t index):
        """The ids of the operations in the node's slots."""
        cdef int32_t slot, first = index * self.width
        return [self.slots[slot].op.id for slot in range(first, first + self.width) if self.slots[slot].op != NULL]

    cdef double total_node_ns(self) noexcept:
        """The total time that nodes were in use. This also brings `busy_slot_ns` up to date."""
        cdef double total_ns = self.node_ns
        cdef int32_t index
        self.count_time()
        for index in range(self.count):
            if self.nodes[index].state >= OPEN_FOR_WORK:
                total_ns += self.k.now_ns - self.since_ns[index]
        return total_ns
