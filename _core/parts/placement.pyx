"""Chooses the nodes for a job's request, given the free room on each node, now or at a future time."""

cimport cython
from libc.stdint cimport INT32_MAX, int32_t, int64_t

from chaos._core.base.draws cimport later
from chaos._core.base.table cimport Arena, Table
from chaos._core.parts.allocator cimport Allocator
from chaos._core.parts.node_index cimport Need, Room, Summary, gpu_class
from chaos._core.parts.requests cimport Request, even_part


@cython.final
cdef class Placement:
    """Chooses a job's nodes: the lowest-numbered ones that can each take an even part of it.

    If there are not enough, it chooses the nodes with the largest *offers*: the processors that the job could have
    on each. A job that names no number of nodes is first tried on one. The chosen nodes are the `picks`.
    """

    def __init__(self, Allocator allocator):
        self.allocator, self.index, self.arena = allocator, allocator.index, Arena()
        self.sets, self.set_ids = Table(sizeof(NodeSet)), {}
        self.picks = <Pick*>self.arena.zeros(allocator.node_count, sizeof(Pick))
        self.node_set(range(allocator.node_count))

    cdef int32_t node_set(self, nodes) except -1:
        """The number by which a request names these nodes."""
        cdef char* members = NULL
        cdef int32_t node, first = 0, last = -1
        key = frozenset(nodes)
        if key in self.set_ids:
            return self.set_ids[key]
        if key:
            first, last = min(key), max(key)
        if first < 0 or last >= self.allocator.node_count:
            raise ValueError(f"the cluster has only nodes 0 to {self.allocator.node_count - 1}")
        if len(key) < last - first + 1:
            members = <char*>self.arena.zeros(last - first + 1, 1)
            for node in key:
                members[node - first] = True
        (<NodeSet*>self.sets.at(self.sets.rows))[0] = NodeSet(first, last, members)
        return self.set_ids.setdefault(key, self.sets.rows - 1)

    cdef bint find(self, const Request* request, const Room* rooms, int64_t start_ns) noexcept:
        """Whether the job fits if it starts then. If so, `picks` says where.

        Maintenance of the whole machine is ignored. With a start of -1 the question is whether it could fit
        at any time, so no node counts as out.
        """
        cdef int32_t wanted = max(request.nodes, 1)
        self.gather(request, rooms, start_ns, even_part(request), wanted)
        if self.pick_count < wanted and (request.nodes == 1 or not _find_unevenly(self, request, rooms, start_ns)):
            return False
        self.share_out(request, rooms)
        return True

    cdef void gather(self, const Request* request, const Room* rooms, int64_t start_ns, int32_t least,
                     int32_t most_nodes) noexcept:
        """Picks the first nodes that each offer at least so many processors."""
        self.pick_count = 0
        _gather_from(self, self.set_of(request).first, request, rooms, start_ns, least, most_nodes)

    cdef bint gather_roomiest(self, const Request* request, const Room* rooms, int64_t start_ns, int32_t least,
                              int32_t wanted) noexcept:
        """Picks the `wanted` nodes with the largest offers of at least `least`. Returns whether they hold the job.

        With `wanted` 0, it picks the fewest that do. Speed: once it has enough nodes, it looks only for those that
        offer more than its worst pick.
        """
        cdef int32_t place, most_nodes, node = self.set_of(request).first
        cdef int64_t total = 0
        cdef bint holds = False, has_more = True
        self.pick_count = 0
        while has_more:
            most_nodes = 2 * max(self.pick_count, wanted, 1)
            total += _gather_from(self, node, request, rooms, start_ns, least, most_nodes)
            has_more = self.pick_count == most_nodes
            if has_more:
                node = self.picks[most_nodes - 1].node + 1
            if self.pick_count >= wanted if wanted else total >= max(request.size, 1):
                holds, least = keep_roomiest(self, wanted, request.size), INT32_MAX
                for place in range(self.pick_count):
                    least = min(least, self.picks[place].room.processors + 1)
        return holds

    cdef void share_out(self, const Request* request, const Room* rooms) noexcept:
        """Turns the picks' offers into shares: the job's minimum on each, and the rest on the first."""
        cdef int32_t place, processors, least = max(request.least_per_node, 1)
        cdef int64_t rest = max(request.size - <int64_t>least * self.pick_count, 0)
        cdef Pick* pick
        for place in range(self.pick_count):
            pick = &self.picks[place]
            processors = min(pick.room.processors, least + rest)
            rest -= processors - least
            pick.room = Room(rooms[pick.node].processors if request.exclusive else processors, request.gpus,
                             request.memory + processors * request.memory_per_processor)


cdef bint _find_unevenly(Placement placement, const Request* request, const Room* rooms, int64_t start_ns) noexcept:
    cdef const NodeSet* allowed = placement.set_of(request)
    cdef int32_t most, second, least = 1, wanted = request.nodes
    cdef Summary summary
    if rooms == placement.allocator.rooms:  # Speed: the two roomiest nodes show which can matter
        placement.index.summarise(allowed.first, allowed.last, &summary)
        most = max(<int32_t>summary.most[gpu_class(request.gpus)], 1)
        second = <int32_t>summary.second[gpu_class(request.gpus)]
        if wanted:
            # The smallest offer that could complete the job, if the other nodes offered all that they can.
            least = max(request.size - most - <int64_t>(wanted - 2) * second, 1)
        if least > second:
            return False
        if placement.gather_roomiest(request, rooms, start_ns, second, wanted):
            return True
    return placement.gather_roomiest(request, rooms, start_ns, least, wanted)


cdef inline int64_t _gather_from(Placement placement, int32_t node, const Request* request, const Room* rooms,
                                 int64_t start_ns, int32_t least, int32_t most_nodes) noexcept:
    """Adds to the picks from that node on, and returns the sum of the new offers."""
    cdef bint is_indexed = rooms == placement.allocator.rooms
    cdef Need need = Need(least, gpu_class(request.gpus), request.memory, later(start_ns, request.estimate_ns))
    cdef int32_t offer, count = placement.pick_count, last = placement.set_of(request).last
    cdef int64_t total = 0
    placement.index.refresh()
    while count < most_nodes:
        if is_indexed:
            node = placement.index.next_node(node, &need)
        if node > last:
            break
        offer = placement.offer(request, &rooms[node], node, start_ns)
        if offer >= max(least, 1):
            placement.picks[count].node, placement.picks[count].room.processors = node, offer
            count, total = count + 1, total + offer
        node += 1
    placement.pick_count = count
    return total


cdef bint keep_roomiest(Placement placement, int32_t nodes, int32_t size) noexcept:
    """Keeps only the `nodes` picks with the largest offers, the earlier on a tie. Returns whether they hold `size`.

    If `nodes` is 0, it keeps the fewest picks that hold `size`. In either case there must be enough picks.
    """
    cdef Pick* picks = placement.picks
    cdef int32_t place, offer, count, middle, above, below, kept = 0, low = INT32_MAX, high = 0, equals
    cdef int64_t total
    for place in range(placement.pick_count):
        low, high = min(low, picks[place].room.processors), max(high, picks[place].room.processors)
    while True:  # a binary search for the least offer that is needed
        middle, count, total = (low + high + 1) // 2 if low < high else low + 1, 0, 0
        above, below = high, low  # the nearest offers on either side of the middle
        for place in range(placement.pick_count):
            offer = picks[place].room.processors
            above, below = min(above, offer if offer >= middle else high), max(below, offer if offer < middle else low)
            count += offer >= middle
            total += offer * (offer >= middle)
        if low == high:  # the count and the total are now of the larger offers
            break
        if count >= nodes if nodes else total >= size:
            low = above
        else:
            high = below
    # How many of the picks that offer exactly `low` are kept.
    equals = nodes - count if nodes else (size - total + low - 1) // low
    total += <int64_t>equals * low
    for place in range(placement.pick_count):
        offer = picks[place].room.processors
        if offer > low or offer == low and equals:
            picks[kept], kept, equals = picks[place], kept + 1, equals - (offer == low)
    placement.pick_count = kept
    return total >= size
