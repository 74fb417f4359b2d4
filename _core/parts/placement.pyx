"""Finds nodes for a request, among the room that there is now or that there will be."""

cimport cython
from libc.stdint cimport int32_t, int64_t

from chaos._core.base.draws cimport later
from chaos._core.base.table cimport Arena, Table
from chaos._core.parts.allocator cimport Allocator
from chaos._core.parts.node_index cimport Need, Room, Summary, gpu_class
from chaos._core.parts.requests cimport Request, even_part


@cython.final
cdef class Placement:
    """A job goes to the lowest-numbered nodes that can each take an even part of it.

    If there are none such, it goes to the nodes that offer the most. A job that names no number of
    nodes is first tried on one.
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
        """Whether the job fits, if it starts then. If so, `picks` says where. Windows of the whole machine aside.

        With a start of -1 the question is whether it could fit at any time, so no node counts as out.
        """
        cdef int32_t most, least, wanted = max(request.nodes, 1)
        cdef int64_t total = self.gather(request, rooms, start_ns, even_part(request), wanted)
        cdef Summary summary
        if self.pick_count < wanted:
            if request.nodes == 1:
                return False
            total, least = 0, 1
            if rooms == self.allocator.rooms:  # Speed: the roomiest node shows which others can matter
                self.index.summarise(self.set_of(request).first, self.set_of(request).last, &summary)
                most = max(summary.most[gpu_class(request.gpus)], 1)
                if request.nodes:
                    least = max(request.size - <int64_t>(request.nodes - 1) * most, 1)
                else:
                    total = self.gather(request, rooms, start_ns, most, (request.size + most - 1) // most)
            if total < max(request.size, 1):
                total = self.gather(request, rooms, start_ns, least, self.allocator.node_count)
                if self.pick_count < wanted or total < request.size or not keep_roomiest(self, request):
                    return False
        self.share_out(request, rooms)
        return True

    cdef int64_t gather(self, const Request* request, const Room* rooms, int64_t start_ns, int32_t least,
                        int32_t most_nodes) noexcept:
        """Picks the first nodes that each offer at least so many processors, and returns the sum of their offers."""
        cdef const NodeSet* allowed = self.set_of(request)
        cdef bint is_indexed = rooms == self.allocator.rooms
        cdef Need need = Need(least, gpu_class(request.gpus), request.memory, later(start_ns, request.estimate_ns))
        cdef int32_t offer, count = 0, node = allowed.first
        cdef int64_t total = 0
        self.index.refresh()
        while count < most_nodes:
            if is_indexed:
                node = self.index.next_node(node, &need)
            if node > allowed.last:
                break
            offer = self.offer(request, &rooms[node], node, start_ns)
            if offer >= max(least, 1):
                self.picks[count].node, self.picks[count].room.processors = node, offer
                count, total = count + 1, total + offer
            node += 1
        self.pick_count = count
        return total

    cdef void share_out(self, const Request* request, const Room* rooms) noexcept:
        """Turns the picks' offers into what the job takes: its least on each, and the rest on the first."""
        cdef int32_t place, processors, least = max(request.least_per_node, 1)
        cdef int64_t rest = max(request.size - <int64_t>least * self.pick_count, 0)
        cdef Pick* pick
        for place in range(self.pick_count):
            pick = &self.picks[place]
            processors = min(pick.room.processors, least + rest)
            rest -= processors - least
            pick.room = Room(rooms[pick.node].processors if request.exclusive else processors, request.gpus,
                             request.memory + processors * request.memory_per_processor)


cdef bint keep_roomiest(Placement placement, const Request* request) noexcept:
    """Cuts the picks down to those that offer the most, and of equals the first. Returns whether they hold the job."""
    cdef Pick* picks = placement.picks
    cdef int32_t place, offer, count, middle, kept = 0, low = 1, high = 0, equals
    cdef int64_t total
    for place in range(placement.pick_count):
        high = max(high, picks[place].room.processors)
    while True:  # a binary search for the least offer that is needed
        middle, count, total = (low + high + 1) // 2 if low < high else low + 1, 0, 0
        for place in range(placement.pick_count):
            offer = picks[place].room.processors
            count += offer >= middle
            total += offer * (offer >= middle)
        if low == high:  # the count and the total are now of the larger offers
            break
        if count >= request.nodes if request.nodes else total >= request.size:
            low = middle
        else:
            high = middle - 1
    equals = request.nodes - count if request.nodes else (request.size - total + low - 1) // low
    total += <int64_t>equals * low
    for place in range(placement.pick_count):
        offer = picks[place].room.processors
        if offer > low or offer == low and equals:
            picks[kept], kept, equals = picks[place], kept + 1, equals - (offer == low)
    placement.pick_count = kept
    return total >= request.size
