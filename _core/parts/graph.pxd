cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t

from chaos._core.kernel cimport Kernel
from chaos._core.ledger cimport DONE
from chaos._core.table cimport Arena, Fifo, prefetch

cdef enum:
    LOOK_AHEAD = 32768  # items

cdef enum Stage:
    UNSUBMITTED
    ASLEEP  # goes to `ready` once no parent is missing
    ON_ITS_WAY


@cython.final
cdef class Graph:
    cdef Kernel k
    cdef int32_t count, arrived  # items before this index have been submitted
    cdef const int64_t* submit_ns
    cdef const int64_t* duration_ns
    cdef int32_t warmed
    cdef Arena arena
    cdef Fifo ready  # items free to start, in the order they became so; a system may add ~ids of operations
    cdef bint has_edges  # if not, none of the arrays exists
    cdef const int32_t* parent_offsets
    cdef const int32_t* parents
    cdef int32_t* child_offsets
    cdef int32_t* children
    cdef int32_t* missing  # for each item, the parents that are not done
    cdef uint8_t* stage

    cdef int admit(self, int timer) except -1
    cdef int fail(self, int32_t item, int32_t cause) except -1
    cdef int skip_children(self, int32_t item) except -1
    cdef int undo(self, int32_t item) except -1

    cdef inline int offer(self, int32_t item) except -1:
        """The item has been submitted, or must wait again."""
        if self.has_edges:
            self.stage[item] = ASLEEP if self.missing[item] else ON_ITS_WAY
            if self.missing[item]:
                return 0
        return self.ready.push(item)

    cdef inline int succeed(self, int32_t item) except -1:
        cdef int32_t edge, child, wakes
        self.k.claim(item, DONE, 0)
        if self.has_edges:
            self.warm()
            for edge in range(self.child_offsets[item], self.child_offsets[item + 1]):
                child = self.children[edge]
                self.missing[child] -= 1
                prefetch(&self.duration_ns[child])
                prefetch(&self.child_offsets[child])
                prefetch(&self.k.ledger.attempts[child])
                prefetch(&self.parents[self.parent_offsets[child]])
                # Whether it wakes cannot be predicted, so it is pushed and then taken back if not.
                wakes = (self.missing[child] == 0) & (self.stage[child] == ASLEEP)
                self.stage[child] += wakes
                self.ready.push(child)
                self.ready.tail -= 1 - wakes
        return 0

    cdef inline void warm(self) noexcept:
        """Items run roughly in order, but too roughly for the processor to see. So fetch their rows ahead."""
        self.warmed += self.warmed < self.count
        cdef int32_t item = self.warmed + LOOK_AHEAD
        if item + 64 < self.count:
            prefetch(&self.parent_offsets[item + 64])
            prefetch(&self.child_offsets[item + 64])
            prefetch(&self.parents[self.parent_offsets[item]])
            prefetch(&self.children[self.child_offsets[item]])
            prefetch(&self.missing[item])
            prefetch(&self.stage[item])
            prefetch(&self.duration_ns[item])

    cdef inline void begin(self, int32_t item) noexcept:
        """Only a hint: the item has begun, so its children will be wanted."""
        if self.has_edges:
            prefetch(&self.children[self.child_offsets[item]])

    cdef inline bint has_children(self, int32_t item) noexcept:
        return self.has_edges and self.child_offsets[item] < self.child_offsets[item + 1]
