cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t

from chaos._core.base.table cimport Arena, Fifo, prefetch
from chaos._core.kernel.kernel cimport Kernel
from chaos._core.records.ledger cimport DONE
from chaos._core.records.operation cimport Op

cdef enum:
    FEW = 8  # the most edges of one item that `anticipate` prefetches; the hardware prefetches the rest
    SOME = 4  # `look_ahead` prefetches this many children, whether or not the item has so many
    STRIDE = 32  # items to prefetch at a time
    # An item's `gate` is a sum of these. The item goes to `ready` when its gate falls to 0.
    HELD = 1  # it has not been submitted, or has been put in `ready` already
    MISSING = 2  # for each parent that is not done

cdef struct Vertex:
    uint32_t gate
    int32_t first_child


@cython.final
cdef class Graph:
    cdef Kernel k
    cdef int32_t count, arrived  # items before index `arrived` have been submitted
    cdef const int64_t* submit_ns
    cdef const int64_t* duration_ns
    cdef int64_t successes  # calls of `succeed`, by which `warm` guesses how far the run has come
    cdef Arena arena
    cdef Fifo ready  # items free to start, in the order they became so; a system may add ~ids of operations
    cdef bint has_edges  # if not, none of the arrays exists
    cdef const int32_t* parent_offsets
    cdef const int32_t* parents
    cdef Vertex* vertices  # one for each item, and one more that marks where the last item's children end
    cdef int32_t* children

    cdef int admit(self, int timer) except -1
    cdef int fail(self, int32_t item, int32_t cause) except -1
    cdef int skip_children(self, int32_t item) except -1
    cdef int undo(self, int32_t item) except -1
    cdef void warm(self) noexcept
    cdef int anticipate(self, const int32_t* ending, int count, int32_t* starting) noexcept

    cdef inline bint waits(self, int32_t item) noexcept:
        """Whether a parent is missing. If so, the item will go to `ready` when none is."""
        if not self.has_edges or self.vertices[item].gate < MISSING:
            return False
        self.vertices[item].gate &= ~HELD
        return True

    cdef inline int succeed(self, int32_t item) except -1:
        self.k.claim(item, DONE, 0)
        if not self.has_edges:
            return 0
        self.successes += 1
        if self.successes & (STRIDE - 1) == 0:
            self.warm()
        if self.k.has_many_records and not self.k.queue.looks_ahead:
            self.look_ahead()
        cdef Vertex* vertices = self.vertices
        cdef Py_ssize_t edge, child, first = vertices[item].first_child, end = vertices[item + 1].first_child
        self.ready.reserve(end - first)
        cdef int32_t* ring = self.ready.ring
        cdef const int32_t* children = self.children
        cdef const int32_t* parent_offsets = self.parent_offsets
        cdef const int32_t* parents = self.parents
        cdef const int64_t* duration_ns = self.duration_ns
        cdef const uint8_t* states = self.k.ledger.state
        cdef int64_t tail = self.ready.tail, mask = self.ready.mask
        cdef uint32_t wakes
        for edge in range(first, end):
            child = children[edge]
            prefetch(&parents[parent_offsets[child]])
            prefetch(&duration_ns[child])
            prefetch(&states[child])
            # Speed: this branch is unpredictable, so the child is always written, and counted only if it "wakes": this
            # was its last missing parent.
            wakes = vertices[child].gate == MISSING
            # One parent fewer is missing, and a child that wakes becomes HELD, which is 1.
            vertices[child].gate += wakes - MISSING
            ring[tail & mask] = child
            tail += wakes
        self.ready.tail = tail
        return 0

    cdef inline void look_ahead(self) noexcept:
        """Speed: prefetches what the next few completions will touch.

        It is a software pipeline: each stage reads what the stage above it prefetched one event earlier.
        """
        cdef const Op* op = self.k.ending_in(4)
        cdef const int32_t* children
        cdef int edge
        if op != NULL:
            prefetch(op)
        op = self.k.ending_in(3)
        if op != NULL:
            prefetch(&self.vertices[op.item])
        op = self.k.ending_in(2)
        if op != NULL and op.item >= 0:
            prefetch(&self.children[self.vertices[op.item].first_child])
        op = self.k.ending_in(1)
        if op != NULL and op.item >= 0:
            children = &self.children[self.vertices[op.item].first_child]
            for edge in range(SOME):
                prefetch(&self.vertices[children[edge]])
                prefetch(&self.parent_offsets[children[edge]])

    cdef inline bint has_children(self, int32_t item) noexcept:
        return self.has_edges and self.vertices[item].first_child < self.vertices[item + 1].first_child
