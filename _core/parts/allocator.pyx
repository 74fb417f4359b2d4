"""Tracks the processors, GPUs and memory that each job holds on a cluster's nodes, and the nodes out of use."""

cimport cython
from libc.stdint cimport int32_t, int64_t

from chaos._core.base.table cimport Arena, Table
from chaos._core.kernel.calendar cimport Calendar
from chaos._core.kernel.clock cimport Clock
from chaos._core.parts.node_index cimport NodeIndex, Room

cdef enum:
    LOOK_AT = 16  # how many partly used nodes are tried before an idle one is split


@cython.final
cdef class Allocator:
    """Tracks each job's share of the nodes.

    `shapes` gives the nodes in order, as (count, processors, GPUs, memory). With a `node_size`, the allocator
    chooses nodes itself, in `take_any`. Otherwise the caller chooses, and calls `open` and `claim`. Time out of
    use is counted from `since_ns`.
    """

    def __init__(self, Clock clock, shapes, int32_t node_size, int64_t since_ns, Calendar calendar):
        cdef int32_t node, count
        cdef Room room
        self.clock, self.arena, self.node_size, self.counted_until_ns = clock, Arena(), node_size, since_ns
        for shape in shapes:
            self.node_count += <int32_t>shape[0]
        node = self.node_count
        self.index = None if node_size else NodeIndex(self.node_count, calendar)
        self.nodes = <Node*>self.arena.zeros(self.node_count, sizeof(Node))
        self.capacity = <Room*>self.arena.zeros(2 * self.node_count, sizeof(Room))
        self.rooms = self.capacity + self.node_count
        self.idle.nodes = <int32_t*>self.arena.zeros(2 * self.node_count, sizeof(int32_t))
        self.partly_used.nodes = self.idle.nodes + self.node_count
        self.holding_table, self.share_table = Table(sizeof(Holding)), Table(sizeof(Share))
        self.unused_share = self.parked = NOTHING_MORE
        for count, room.processors, room.gpus, room.memory in reversed(shapes):
            self.processor_count += count * room.processors
            for _ in range(count):
                node -= 1
                self.nodes[node] = Node(NOTHING_MORE, NOTHING_MORE, NOTHING_MORE, -1, NOTHING_MORE, False)
                self.capacity[node] = self.rooms[node] = room
                self.stack(node)
        self.free = self.processor_count

    cdef Holding* open(self, int32_t job) except NULL:
        """Makes an empty holding for the job."""
        cdef Holding* holding = <Holding*>self.holding_table.at(job)
        self.holdings = <Holding*>self.holding_table.data
        holding[0] = Holding(0, 0, NOTHING_MORE, NOTHING_MORE)
        return holding

    cdef int claim(self, int32_t job, int32_t node, Room room) except -1:
        """Gives the job a share of a node."""
        cdef int32_t share = self.unused_share
        if share == NOTHING_MORE:
            share = self.share_table.rows
            self.share_table.extend(share + 1)
            self.shares = <Share*>self.share_table.data
        else:
            self.unused_share = self.shares[share].next
        cdef Share* record = &self.shares[share]
        record.room, record.job, record.node = room, job, node
        record.next, record.next_on_node = self.holdings[job].first_share, self.nodes[node].first_share
        self.holdings[job].first_share = self.nodes[node].first_share = share
        self.holdings[job].processors += room.processors
        self.free -= room.processors
        self.unstack(node)
        self.rooms[node].processors -= room.processors
        self.rooms[node].gpus -= room.gpus
        self.rooms[node].memory -= room.memory
        self.stack(node)
        return 0

    cdef int take_several(self, int32_t job, int32_t size) except -1:
        """Gives the job processors on as few nodes as it can, the most recently freed first.

        Speed trick: a wide job that starts again takes back its parked nodes in one step, so that a failure
        costs the same however many nodes the job has.
        """
        cdef Holding* holding
        cdef Node* nodes = self.nodes
        cdef int32_t node, taken, last = NOTHING_MORE
        if job == self.parked and self.holdings[job].wholes * self.node_size <= size:
            holding = &self.holdings[job]
        else:
            if self.parked != NOTHING_MORE:
                self.give_back_wholes(self.parked)
            holding = self.open(job)
        self.parked = NOTHING_MORE
        cdef int32_t kept = holding.first_whole
        cdef int32_t* link = &holding.first_whole
        taken = min((size if self.node_size == 1 else size // self.node_size) - holding.wholes, self.idle.count)
        for _ in range(taken):
            self.idle.count -= 1
            node = link[0] = self.idle.nodes[self.idle.count]
            nodes[node].holder, nodes[node].previous, nodes[node].place = job, last, -1
            link, last = &nodes[node].next, node
        link[0] = kept
        if kept != NOTHING_MORE:
            nodes[kept].previous = last
        holding.wholes += taken
        holding.processors = holding.wholes * self.node_size
        self.free -= holding.processors
        return 0 if holding.processors == size else self.take_part(job, size - holding.processors)

    cdef int take_part(self, int32_t job, int32_t size) except -1:
        """Places the remainder of a job: on one node if it finds one, else wherever there is room."""
        cdef int32_t place, node, taken
        for place in range(self.partly_used.count - 1, max(self.partly_used.count - LOOK_AT, 0) - 1, -1):
            node = self.partly_used.nodes[place]
            if self.rooms[node].processors >= size:
                return self.claim(job, node, Room(size, 0, 0))
        if self.idle.count:
            return self.claim(job, self.idle.nodes[self.idle.count - 1], Room(size, 0, 0))
        while size:
            node = self.partly_used.nodes[self.partly_used.count - 1]
            taken = min(size, self.rooms[node].processors)
            self.claim(job, node, Room(taken, 0, 0))
            size -= taken
        return 0

    cdef int32_t release_several(self, int32_t job) noexcept:
        """The general case of `release`. A job with at least WIDE whole nodes leaves them `parked`."""
        cdef Holding* holding = &self.holdings[job]
        cdef Share* share
        cdef int32_t* link
        cdef int32_t index
        while holding.first_share != NOTHING_MORE:
            index = holding.first_share
            share = &self.shares[index]
            link = &self.nodes[share.node].first_share
            while link[0] != index:
                link = &self.shares[link[0]].next_on_node
            link[0] = share.next_on_node
            self.unstack(share.node)
            self.rooms[share.node].processors += share.room.processors
            self.rooms[share.node].gpus += share.room.gpus
            self.rooms[share.node].memory += share.room.memory
            self.stack(share.node)
            if self.nodes[share.node].out:
                self.count_unusable(share.room.processors)
            else:
                self.free += share.room.processors
            holding.first_share, share.next, self.unused_share = share.next, self.unused_share, index
        self.free += holding.wholes * self.node_size
        if self.parked != NOTHING_MORE:
            self.give_back_wholes(self.parked)
            self.parked = NOTHING_MORE
        if holding.wholes >= WIDE:
            self.parked = job
        else:
            self.give_back_wholes(job)
        return holding.processors

    cdef void give_back_wholes(self, int32_t job) noexcept:
        cdef Node* nodes = self.nodes
        cdef int32_t node = self.holdings[job].first_whole, count = self.idle.count
        while node != NOTHING_MORE:
            nodes[node].holder, nodes[node].place = NOTHING_MORE, count
            self.idle.nodes[count] = node
            count += 1
            node = nodes[node].next
        self.idle.count = count

    cdef int take_out(self, int32_t node) except -1:
        """Stops giving the node new work. What runs on it stays."""
        cdef Node* leaving = &self.nodes[node]
        cdef int32_t job = leaving.holder
        if leaving.out:
            return 0
        self.unstack(node)
        leaving.out = True
        self.stack(node)
        # A list of whole nodes holds only those in service, so this node becomes a share.
        if job != NOTHING_MORE:
            if leaving.previous == NOTHING_MORE:
                self.holdings[job].first_whole = leaving.next
            else:
                self.nodes[leaving.previous].next = leaving.next
            if leaving.next != NOTHING_MORE:
                self.nodes[leaving.next].previous = leaving.previous
            leaving.holder = NOTHING_MORE
            self.holdings[job].wholes -= 1
            if job != self.parked:
                self.holdings[job].processors -= self.node_size
                self.free += self.node_size
                self.claim(job, node, Room(self.node_size, 0, 0))
        self.free -= self.rooms[node].processors
        self.count_unusable(self.rooms[node].processors)
        return 0

    cdef void put_back(self, int32_t node) noexcept:
        if self.nodes[node].out:
            self.nodes[node].out = False
            self.free += self.rooms[node].processors
            self.count_unusable(-self.rooms[node].processors)
            self.stack(node)

    cdef void stack(self, int32_t node) noexcept:
        """Puts a node where `take_any` or a search of the index will find it, if it has room."""
        cdef Stack* stack = &self.idle if self.rooms[node].processors == self.node_size else &self.partly_used
        if not self.node_size:
            self.index.put(node, Room(0, 0, 0) if self.nodes[node].out else self.rooms[node])
        elif self.rooms[node].processors and not self.nodes[node].out:
            self.nodes[node].place, stack.nodes[stack.count] = stack.count, node
            stack.count += 1

    cdef void unstack(self, int32_t node) noexcept:
        cdef Stack* stack = &self.idle if self.rooms[node].processors == self.node_size else &self.partly_used
        cdef int32_t place = self.nodes[node].place
        if place >= 0:
            stack.count -= 1
            stack.nodes[place] = stack.nodes[stack.count]
            self.nodes[stack.nodes[place]].place = place
            self.nodes[node].place = -1

    cdef double count_unusable(self, int32_t more) noexcept:
        """Changes the number of unusable processors. Returns their processor-nanoseconds so far."""
        if self.clock.now_ns > self.counted_until_ns:
            self.unusable_ns += <double>self.unusable * (self.clock.now_ns - self.counted_until_ns)
            self.counted_until_ns = self.clock.now_ns
        self.unusable += more
        return self.unusable_ns

    cdef void anticipate(self, int32_t* jobs, int count) noexcept:
        """Speed: prefetches these jobs' nodes, walking all their lists side by side. Overwrites `jobs`."""
        cdef int32_t index, node, left, _step
        for index in range(count):
            jobs[index] = self.holdings[jobs[index]].first_whole
        for _step in range(WIDE):
            left = 0
            for index in range(count):
                node = jobs[index]
                if node != NOTHING_MORE:
                    jobs[left], left = self.nodes[node].next, left + 1
            count = left

    cdef list jobs_on(self, int32_t node):
        """The jobs on the node, in the order in which they came."""
        cdef int32_t share = self.nodes[node].first_share, holder = self.nodes[node].holder
        jobs = [] if holder == NOTHING_MORE or holder == self.parked else [holder]
        while share != NOTHING_MORE:
            jobs.append(self.shares[share].job)
            share = self.shares[share].next_on_node
        jobs.reverse()
        return jobs

    cdef dict places(self, int32_t job):
        """The processors that the job holds, by node."""
        cdef int32_t node = self.holdings[job].first_whole, share = self.holdings[job].first_share
        places = {}
        while node != NOTHING_MORE:
            places[node] = self.node_size
            node = self.nodes[node].next
        while share != NOTHING_MORE:
            places[self.shares[share].node] = self.shares[share].room.processors
            share = self.shares[share].next
        return places
