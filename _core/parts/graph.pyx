"""The task graph: which items have arrived and may start, and which are skipped when one fails."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t

from chaos._core.kernel cimport Kernel
from chaos._core.ledger cimport FAILED, SKIPPED, UNCLAIMED
from chaos._core.table cimport Arena, Fifo


@cython.final
cdef class Graph:
    def __init__(self, Kernel kernel, workload):
        cdef int32_t item, edge, count = len(workload.duration_ns)
        self.k, self.arena, self.ready = kernel, Arena(), Fifo()
        self.count, self.submit_ns = count, self.arena.int64s(workload.submit_ns)
        self.duration_ns = self.arena.int64s(workload.duration_ns)
        self.parents = self.arena.int32s(workload.parents)
        self.has_edges = self.parents != NULL
        if not self.has_edges:
            return
        self.parent_offsets = self.arena.int32s(workload.parent_offsets)
        self.missing = <int32_t*>self.arena.zeros(count, sizeof(int32_t))
        self.stage = <uint8_t*>self.arena.zeros(count, 1)
        self.children = <int32_t*>self.arena.zeros(self.parent_offsets[count], sizeof(int32_t))
        # A counting sort of the edges by parent. Counting two places on and filling through the
        # place between leaves the offsets right without another pass.
        cdef int32_t* offsets = <int32_t*>self.arena.zeros(count + 2, sizeof(int32_t))
        for edge in range(self.parent_offsets[count]):
            offsets[self.parents[edge] + 2] += 1
        for item in range(count):
            offsets[item + 2] += offsets[item + 1]
        for item in range(count):
            self.missing[item] = self.parent_offsets[item + 1] - self.parent_offsets[item]
            for edge in range(self.parent_offsets[item], self.parent_offsets[item + 1]):
                self.children[offsets[self.parents[edge] + 1]] = item
                offsets[self.parents[edge] + 1] += 1
        self.child_offsets = offsets

    cdef int admit(self, int timer) except -1:
        """Takes in the items whose submit time has come. The system calls it again when `timer` rings."""
        self.k.wants_dispatch = True
        while self.arrived < self.count:
            if self.submit_ns != NULL and self.submit_ns[self.arrived] > self.k.now_ns:
                self.k.be_patient(self.submit_ns[self.arrived])
                return self.k.after(self.submit_ns[self.arrived] - self.k.now_ns, timer, 0)
            self.offer(self.arrived)
            self.arrived += 1
        return 0

    cdef int fail(self, int32_t item, int32_t cause) except -1:
        self.k.claim(item, FAILED, cause)
        return self.skip_children(item) if self.has_children(item) else 0

    cdef int skip_children(self, int32_t item) except -1:
        """Skips all that depends on the item, but for what already has its input and is on its way."""
        cdef Fifo frontier = Fifo()
        cdef int32_t edge, child, cause = self.k.ledger.intern("something it depends on failed")
        frontier.push(item)
        while not frontier.empty():
            item = frontier.pop()
            for edge in range(self.child_offsets[item], self.child_offsets[item + 1]):
                child = self.children[edge]
                if self.stage[child] != ON_ITS_WAY and self.k.ledger.claim_of(child) == UNCLAIMED:
                    self.k.claim(child, SKIPPED, cause)
                    frontier.push(child)
        return 0

    cdef int undo(self, int32_t item) except -1:
        """The item's result is lost: it is owed again, and its children wait for it once more."""
        cdef int32_t edge
        self.k.claim(item, UNCLAIMED, 0)
        for edge in range(self.child_offsets[item], self.child_offsets[item + 1]):
            self.missing[self.children[edge]] += 1
        self.stage[item] = ON_ITS_WAY
        return self.ready.push_front(item)

    def whereabouts(self, int32_t item):
        cdef int64_t submit_ns = self.submit_ns[item] if self.submit_ns != NULL else 0
        if item >= self.arrived:
            return "due to be submitted at", submit_ns
        return "waiting for its parents since" if self.has_edges and self.missing[item] else "queued since", submit_ns
