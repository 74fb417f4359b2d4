"""A segment tree over a cluster's nodes, which finds one with room for a job without trying them all."""

cimport cython
from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memcpy

from chaos._core.base.table cimport Arena
from chaos._core.kernel.calendar cimport Calendar, Window

cdef Summary NO_NODES  # all zeros


@cython.final
cdef class NodeIndex:
    """The segment tree. Changes are batched, and applied when the tree is next read."""

    def __init__(self, int32_t count, Calendar calendar):
        self.arena, self.count, self.leaves = Arena(), count, 1
        self.calendar = calendar if calendar is not None and calendar.has_partial_windows else None
        while self.leaves < count:
            self.leaves *= 2
        self.usable = <Room*>self.arena.zeros(count, sizeof(Room))
        self.tree = <Summary*>self.arena.zeros(2 * self.leaves, sizeof(Summary))
        self.stale = <int32_t*>self.arena.zeros(2 * self.leaves, sizeof(int32_t))
        self.is_stale = <uint8_t*>self.arena.zeros(2 * self.leaves, 1)

    cdef void follow_calendar(self) noexcept:
        """Marks the nodes whose windows have ended as stale, since their next window has changed."""
        cdef const Window* windows = <Window*>self.calendar.by_end.data
        while self.ended_windows < self.calendar.by_end.rows:
            if windows[self.ended_windows].until_ns > self.calendar.clock.now_ns:
                break
            if 0 <= windows[self.ended_windows].resource < self.count:
                self.mark(self.leaves + windows[self.ended_windows].resource)
            self.ended_windows += 1

    cdef void refresh(self) noexcept:
        """Recomputes the stale positions.

        All leaves are equally deep, so FIFO order recomputes each parent after its children.
        """
        cdef int32_t place, done = 0
        if self.calendar is not None:
            self.follow_calendar()
        while done < self.stale_count:
            place, done = self.stale[done], done + 1
            self.is_stale[place] = False
            if place >= self.leaves:
                _describe(self, place - self.leaves, &self.tree[place])
            else:
                _join(&self.tree[2 * place], &self.tree[2 * place + 1], &self.tree[place])
            if place > 1:
                self.mark(place >> 1)
        self.stale_count = 0

    cdef void summarise(self, int32_t first, int32_t last, Summary* summary) noexcept:
        cdef int32_t low = self.leaves + first, end = self.leaves + last + 1
        self.refresh()
        if first == 0 and last == self.count - 1:
            summary[0] = self.tree[1]
            return
        summary[0] = NO_NODES
        while low < end:
            if low & 1:
                _join(summary, &self.tree[low], summary)
            if end & 1:
                _join(summary, &self.tree[end - 1], summary)
            low, end = (low + 1) >> 1, end >> 1

    cdef int32_t next_node(self, int32_t node, const Need* need) noexcept:
        """The first node from `node` on that may meet the need, or `count`. Call `refresh` first."""
        cdef uint32_t place = self.leaves + node if node else 1
        cdef const Summary* summary
        if node >= self.count:
            return self.count
        while True:
            summary = &self.tree[place]
            if summary.most[need.gpu_class] >= need.processors and summary.memory >= need.memory and (
                summary.sums[<int>CLEAR_PROCESSORS] or summary.closes_ns >= need.until_ns
            ):
                if place >= <uint32_t>self.leaves:
                    return place - self.leaves
                place *= 2
                continue
            while place & 1:
                place >>= 1
            if place == 0:
                return self.count
            place += 1


cdef inline void _describe(NodeIndex index, int32_t node, Summary* summary) noexcept:
    """Computes the leaf summary for one node."""
    cdef Room room = index.usable[node]
    cdef int64_t closes_ns = INT64_MAX
    cdef int32_t gpus, highest = gpu_class(room.gpus)
    summary[0] = NO_NODES
    if room.processors <= 0:
        return
    for gpus in range(highest + 1):
        summary.most[gpus], summary.sums[gpus] = room.processors, 1
    summary.sums[<int>ALL_PROCESSORS], summary.memory = room.processors, room.memory
    if index.calendar is not None:
        closes_ns = index.calendar.closes_ns(node, index.calendar.clock.now_ns)
    if closes_ns == INT64_MAX:
        summary.sums[<int>CLEAR_PROCESSORS] = room.processors
    else:
        summary.closes_ns = closes_ns


cdef inline void _join(const Summary* a, const Summary* b, Summary* both) noexcept:
    """Merges two summaries. `both` may be one of them. 12 is the padded length of their arrays."""
    cdef Summary joined  # on the stack, so that the compiler knows that it aliases neither input
    cdef int place
    for place in range(12):
        joined.most[place] = max(a.most[place], b.most[place])
        joined.second[place] = max(min(a.most[place], b.most[place]), max(a.second[place], b.second[place]))
    for place in range(12):
        joined.sums[place] = a.sums[place] + b.sums[place]
    both.memory, both.closes_ns = max(a.memory, b.memory), max(a.closes_ns, b.closes_ns)
    memcpy(both, &joined, <char*>&joined.memory - <char*>&joined)
