"""The task graph: which items have arrived and may start, and which are skipped when one fails."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint32_t

from chaos._core.base.table cimport Arena, Fifo, prefetch, prefetch_all
from chaos._core.kernel.kernel cimport Kernel
from chaos._core.records.ledger cimport FAILED, SKIPPED, UNCLAIMED

cdef enum:
    LOOK_AHEAD = 8192  # how far ahead of the items that are done `warm` prefetches, in items


@cython.final
cdef class Graph:
    """Hands each item to `ready` once it has been submitted and all its parents are done."""

    def __init__(self, Kernel kernel, workload):
        cdef int32_t count = len(workload.duration_ns)
        self.k, self.arena, self.ready = kernel, Arena(), Fifo()
        self.count, self.submit_ns = count, self.arena.int64s(workload.submit_ns)
        self.duration_ns = self.arena.int64s(workload.duration_ns)
        self.parents = self.arena.int32s(workload.parents)
        self.has_edges = self.parents != NULL
        if not self.has_edges:
            return
        self.parent_offsets = self.arena.int32s(workload.parent_offsets)
        self.vertices = <Vertex*>self.arena.zeros(count + 2, sizeof(Vertex))
        self.children = <int32_t*>self.arena.zeros(<Py_ssize_t>self.parent_offsets[count] + SOME, sizeof(int32_t))
        _find_children(count, self.parent_offsets, self.parents, self.vertices, self.children)

    cdef void warm(self) noexcept:
        """Speed: prefetches rows. Items run roughly in order, but too roughly for the hardware to notice."""
        cdef int64_t first = self.successes + LOOK_AHEAD, end = first + STRIDE
        if end + 2 * STRIDE < self.count:
            prefetch_all(&self.parent_offsets[end + STRIDE], &self.parent_offsets[end + 2 * STRIDE])
            prefetch_all(&self.vertices[end + STRIDE], &self.vertices[end + 2 * STRIDE])
            prefetch_all(&self.duration_ns[first], &self.duration_ns[end])
            prefetch_all(&self.parents[self.parent_offsets[first]], &self.parents[self.parent_offsets[end]])
            first, end = self.vertices[first].first_child, self.vertices[end].first_child
            prefetch_all(&self.children[first], &self.children[end])

    cdef int anticipate(self, const int32_t* ending, int count, int32_t* starting) noexcept:
        """Speed: prefetches the rows that these items' ends will touch, and those of the items that follow.

        It fills `starting` with the items that will start next, at most 2 * `count`, and returns how many. The loops
        are separate because each reads what the one before it prefetched.
        """
        cdef int32_t index, edge, first, item, listed = 0
        cdef Vertex* vertices = self.vertices
        for index in range(min(count, self.ready.tail - self.ready.head)):
            starting[listed] = self.ready.ring[(self.ready.head + index) & self.ready.mask]
            listed += starting[listed] >= 0
        for index in range(count):
            prefetch(&self.k.ledger.state[ending[index]])
        if self.has_edges:
            for index in range(count):
                prefetch(&self.children[vertices[ending[index]].first_child])
            for index in range(count):
                first = vertices[ending[index]].first_child
                for edge in range(first, min(vertices[ending[index] + 1].first_child, first + FEW)):
                    prefetch(&vertices[self.children[edge]])
            for index in range(count):
                first = vertices[ending[index]].first_child
                for edge in range(first, min(vertices[ending[index] + 1].first_child, first + FEW)):
                    if listed < 2 * count:
                        starting[listed] = self.children[edge]
                        listed += vertices[self.children[edge]].gate == MISSING
        for index in range(listed):
            item = starting[index]
            prefetch(&self.duration_ns[item])
            prefetch(&self.k.ledger.state[item])
            if self.has_edges:
                prefetch(&self.parents[self.parent_offsets[item]])
        return listed

    cdef int admit(self, int timer) except -1:
        """Takes in the items whose submit time has come. The system calls it again when `timer` rings."""
        self.k.wants_dispatch = True
        while self.arrived < self.count:
            if self.submit_ns != NULL and self.submit_ns[self.arrived] > self.k.now_ns:
                self.k.expect(self.submit_ns[self.arrived])
                return self.k.after(self.submit_ns[self.arrived] - self.k.now_ns, timer, 0)
            if not self.waits(self.arrived):
                self.ready.push(self.arrived)
            self.arrived += 1
        return 0

    cdef int fail(self, int32_t item, int32_t cause) except -1:
        self.k.claim(item, FAILED, cause)
        return self.skip_children(item) if self.has_children(item) else 0

    cdef int skip_children(self, int32_t item) except -1:
        """Claims the item's descendants as skipped, except those that were already released to run."""
        cdef Fifo frontier = Fifo()
        cdef int32_t edge, child, cause = self.k.ledger.intern("something it depends on failed")
        cdef bint is_on_its_way
        frontier.push(item)
        while not frontier.empty():
            item = frontier.pop()
            for edge in range(self.vertices[item].first_child, self.vertices[item + 1].first_child):
                child = self.children[edge]
                is_on_its_way = child < self.arrived and self.vertices[child].gate & HELD
                if not is_on_its_way and self.k.ledger.claim_of(child) == UNCLAIMED:
                    self.k.claim(child, SKIPPED, cause)
                    frontier.push(child)
        return 0

    cdef int undo(self, int32_t item) except -1:
        """The item's result is lost: it is owed again, and its children wait for it once more."""
        cdef int32_t edge
        self.k.claim(item, UNCLAIMED, 0)
        for edge in range(self.vertices[item].first_child, self.vertices[item + 1].first_child):
            self.vertices[self.children[edge]].gate += MISSING
        self.vertices[item].gate |= HELD
        return self.ready.push_front(item)

    def whereabouts(self, int32_t item):
        cdef int64_t submit_ns = self.submit_ns[item] if self.submit_ns != NULL else 0
        if item >= self.arrived:
            return "due to be submitted at", submit_ns
        if self.has_edges and self.vertices[item].gate >= MISSING:
            return "waiting for its parents since", submit_ns
        return "queued since", submit_ns


cdef void _find_children(
    Py_ssize_t count, const int32_t* offsets, const int32_t* parents, Vertex* vertices, int32_t* children
) noexcept:
    """A counting sort of the edges by parent.

    The counts are stored two vertices ahead and the fill cursors one ahead, so filling leaves the offsets
    right with no further pass.
    """
    cdef Py_ssize_t item, edge
    cdef int32_t total = 0
    cdef Vertex* parent
    for edge in range(offsets[count]):
        vertices[<Py_ssize_t>parents[edge] + 2].first_child += 1
    for item in range(count):
        total += vertices[item + 2].first_child
        vertices[item + 2].first_child = total
        vertices[item].gate = <uint32_t>(offsets[item + 1] - offsets[item]) * MISSING + HELD
    for item in range(count):
        for edge in range(offsets[item], offsets[item + 1]):
            parent = &vertices[<Py_ssize_t>parents[edge] + 1]
            parent.first_child += 1
            children[parent.first_child - 1] = item
