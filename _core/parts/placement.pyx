"""Finds nodes for a request, among the room that there is now or that there will be."""

cimport cython
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport qsort

from chaos._core.base.table cimport Arena, Table
from chaos._core.kernel.calendar cimport Calendar
from chaos._core.parts.allocator cimport Allocator, Room
from chaos._core.parts.requests cimport Request


@cython.final
cdef class Placement:
    """A job goes to the lowest-numbered nodes that can each take an even part of it.

    If there are none such, it goes to the nodes that offer the most. A job that names no number of
    nodes is first tried on one.
    """

    def __init__(self, Allocator allocator, Calendar calendar):
        self.allocator, self.calendar, self.arena = allocator, calendar, Arena()
        self.sets, self.set_ids = Table(sizeof(NodeSet)), {}
        self.picks = <Pick*>self.arena.zeros(allocator.node_count, sizeof(Pick))
        self.node_set(range(allocator.node_count))

    cdef int32_t node_set(self, nodes) except -1:
        """The number by which a request names these nodes."""
        cdef int32_t* members
        cdef Py_ssize_t place
        key = tuple(sorted(set(nodes)))
        if key and not 0 <= key[0] <= key[len(key) - 1] < self.allocator.node_count:
            raise ValueError(f"the cluster has only nodes 0 to {self.allocator.node_count - 1}")
        if key not in self.set_ids:
            members = <int32_t*>self.arena.zeros(len(key), sizeof(int32_t))
            for place in range(len(key)):
                members[place] = key[place]
            self.set_ids[key] = self.sets.rows
            (<NodeSet*>self.sets.at(self.sets.rows))[0] = NodeSet(members, len(key))
        return self.set_ids[key]

    cdef bint find(self, const Request* request, const Room* rooms, int64_t start_ns) noexcept:
        """Whether the job fits, if it starts then. If so, `picks` says where.

        With a start of -1 the question is whether it could fit at any time, so no node counts as out.
        """
        cdef NodeSet allowed = self.set_of(request)
        cdef int32_t place, node, offer, count = 0, roomy = 0, wanted = max(request.nodes, 1)
        cdef int32_t even_part = (request.size + wanted - 1) // wanted
        cdef int64_t total = 0
        cdef Pick* picks = self.picks
        for place in range(allowed.count):
            node = allowed.nodes[place]
            offer = self.offer(request, rooms, node)
            if offer == 0 or start_ns >= 0 and (
                self.allocator.nodes[node].out
                or self.calendar is not None and self.calendar.turns_away(node, start_ns, request.estimate_ns)
            ):
                continue
            picks[count].node, picks[count].room.processors = node, offer
            count += 1
            total += offer
            roomy += offer >= even_part
            if roomy == wanted:
                break
        if count < wanted or total < request.size:
            return False
        self.pick_count = 0
        if roomy == wanted:
            for place in range(count):
                if picks[place].room.processors >= even_part:
                    picks[self.pick_count] = picks[place]
                    self.pick_count += 1
        else:
            qsort(picks, count, sizeof(Pick), _by_offer)
            total = 0
            while self.pick_count < request.nodes if request.nodes else total < request.size:
                total += picks[self.pick_count].room.processors
                self.pick_count += 1
            if total < request.size:
                return False
            qsort(picks, self.pick_count, sizeof(Pick), _by_node)
        self.share_out(request, rooms)
        return True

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


cdef int _by_node(const void* a, const void* b) noexcept nogil:
    return (<const Pick*>a).node - (<const Pick*>b).node


cdef int _by_offer(const void* a, const void* b) noexcept nogil:
    cdef int more = (<const Pick*>b).room.processors - (<const Pick*>a).room.processors
    return more if more else _by_node(a, b)
