"""The queue of a cluster with priorities, partitions, pre-emption, or jobs that need more than processors."""

cimport cython
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport qsort
from libc.string cimport memcpy, memmove, memset

from chaos._core.base.draws cimport later
from chaos._core.base.table cimport Arena, Fifo, Table
from chaos._core.kernel.kernel cimport Kernel
from chaos._core.parts.allocator cimport NOTHING_MORE, Allocator, Room, Share
from chaos._core.parts.backfill cimport NONE
from chaos._core.parts.job_queue cimport JobQueue
from chaos._core.parts.placement cimport NodeSet, Pick, Placement
from chaos._core.parts.requests cimport Request, Requests

cdef enum:
    DEPTH = 1000  # jobs behind a partition's head that one pass tries, like Slurm's bf_max_job_test


@cython.final
cdef class RankedQueue(JobQueue):
    """Jobs go by tier, then priority, then the time when they joined the queue.

    The first job of each partition that cannot start is its head. A head may pre-empt. Without
    backfilling it holds up its partition; with it, a later job starts if every head will still fit
    at the time reserved for it.
    """

    def __init__(self, Kernel kernel, Requests requests, Allocator allocator, bint backfills, int64_t grace_ns):
        JobQueue.__init__(self, kernel, requests, allocator)
        self.placement, self.arena, self.victims = Placement(allocator, kernel.calendar), Arena(), Fifo()
        self.backfills, self.grace_ns, self.cursor = backfills, grace_ns, -1
        self.waiting_table, self.running_table = Table(sizeof(Waiting)), Table(sizeof(Running))
        self.heads = Table(sizeof(Head))
        self.chosen = <Pick*>self.arena.zeros(allocator.node_count, sizeof(Pick))

    cdef int add(self, int32_t job) except -1:
        cdef Request request = self.request
        self.requests.read(job, &request)
        self.heads.at(request.partition)
        self.turns += 1
        (<Waiting*>self.waiting_table.at(self.waiting_table.rows))[0] = Waiting(
            request.priority, self.turns, request.tier, request.partition, job
        )
        return 0

    cdef list waiting(self):
        cdef Waiting* rows = <Waiting*>self.waiting_table.data
        return [rows[row].job for row in range(self.first, self.waiting_table.rows) if rows[row].job != NONE]

    cdef int begin_pass(self) except -1:
        """Merges the jobs that have come into the order, from the back."""
        cdef Waiting* rows = <Waiting*>self.waiting_table.data
        cdef Py_ssize_t old = self.ranked, end = self.waiting_table.rows, new = end - old
        cdef Waiting* arrivals
        if new:
            qsort(&rows[old], new, sizeof(Waiting), _by_rank)
            self.waiting_table.extend(end + new)
            rows = <Waiting*>self.waiting_table.data
            arrivals = <Waiting*>memcpy(&rows[end], &rows[old], new * sizeof(Waiting))
            while new:
                if old > self.first and _by_rank(&rows[old - 1], &arrivals[new - 1]) > 0:
                    rows[old + new - 1] = rows[old - 1]
                    old -= 1
                else:
                    rows[old + new - 1] = arrivals[new - 1]
                    new -= 1
            self.waiting_table.rows = self.ranked = end
        self.pass_number += 1
        self.cursor, self.refusal_count, self.closed_partitions = self.first, 0, 0
        return 0

    cdef void end_pass(self) noexcept:
        """Closes the gaps that the pass left, by moving the jobs before them back."""
        cdef Waiting* rows = <Waiting*>self.waiting_table.data
        cdef Py_ssize_t row, first = self.cursor
        for row in range(self.cursor - 1, self.first - 1, -1):
            if rows[row].job != NONE:
                first -= 1
                rows[first] = rows[row]
        self.first, self.cursor = first, -1
        if 2 * first > self.waiting_table.rows:
            memmove(rows, &rows[first], (self.waiting_table.rows - first) * sizeof(Waiting))
            self.waiting_table.rows -= first
            self.ranked -= first
            self.first = 0

    cdef int32_t next_job(self) except? -1:
        cdef Waiting* row
        cdef Head* head
        cdef int32_t job, depth = DEPTH if self.backfills else 0
        if self.cursor < 0:
            self.begin_pass()
        while self.cursor < self.ranked and self.closed_partitions < self.heads.rows:
            if self.allocator.free == 0 and self.grace_ns < 0:
                break
            row = <Waiting*>self.waiting_table.data + self.cursor
            head, job = <Head*>self.heads.data + row.partition, row.job
            self.cursor += 1
            if head.pass_number == self.pass_number and head.looked_at == depth:
                continue
            self.requests.read(job, &self.request)
            if self.requests.is_cancelled(job) or self.can_start():
                row.job = NONE
                return job
            if head.pass_number == self.pass_number:
                head.looked_at += 1
            else:
                head.pass_number, head.request = self.pass_number, self.request
                head.looked_at, head.is_planned = 0, False
                if self.grace_ns >= 0:
                    self.choose_victims(head)
            self.closed_partitions += head.looked_at == depth
        self.end_pass()
        return NONE

    cdef bint can_start(self) except -1:
        """Whether `request` can start now. If so, `chosen` is its place.

        Speed trick: once a request has been refused, another is not tried if it asks more than any node
        has, or no less than one that was refused since the last start.
        """
        cdef int place
        if self.request.size > self.allocator.free:
            return False
        if self.refusal_count and _exceeds(&self.request, &self.best[min(self.request.gpus, GPU_COUNTS - 1)]):
            return False
        for place in range(min(self.refusal_count, REMEMBERED)):
            if _implies(&self.refusals[place], &self.request, self.k.calendar is not None):
                return False
        cdef bint fits = self.placement.find(&self.request, self.allocator.rooms, self.k.now_ns)
        if fits:
            self.chosen_count = self.placement.pick_count
            memcpy(self.chosen, self.placement.picks, self.chosen_count * sizeof(Pick))
            if not self.delays_a_head():
                return True
        if not self.refusal_count:
            self.survey()
        place = self.refusal_count % REMEMBERED
        self.refusals[place].request, self.refusals[place].fits = self.request, fits
        self.refusal_count += 1
        return False

    cdef void survey(self) noexcept:
        cdef Best* best
        cdef Room room
        cdef int32_t node, gpus
        memset(self.best, 0, sizeof(self.best))
        for node in range(self.allocator.node_count):
            room = self.allocator.rooms[node]
            if room.processors and not self.allocator.nodes[node].out:
                for gpus in range(min(room.gpus + 1, GPU_COUNTS)):
                    best = &self.best[gpus]
                    best[0] = Best(max(best.memory, room.memory), max(best.processors, room.processors), best.nodes + 1)

    cdef bint delays_a_head(self) except -1:
        cdef Head* head
        cdef Py_ssize_t partition
        cdef bint still_fits
        for partition in range(self.heads.rows):
            head = <Head*>self.heads.data + partition
            if head.pass_number != self.pass_number:
                continue
            if not head.is_planned:
                self.plan(head)
            if 0 <= head.start_ns < later(self.k.now_ns, max(self.request.estimate_ns, 1)):
                self.take_chosen(head.rooms, 1)
                still_fits = self.placement.find(&head.request, head.rooms, head.start_ns)
                self.take_chosen(head.rooms, -1)
                if not still_fits:
                    return True
        return False

    cdef void take_chosen(self, Room* rooms, int sign) noexcept:
        cdef int32_t place
        for place in range(self.chosen_count):
            _add(&rooms[self.chosen[place].node], self.chosen[place].room, -sign)

    cdef int seat(self, int32_t op_id) except -1:
        cdef Head* head
        cdef Py_ssize_t place
        cdef int64_t end_ns = later(self.k.now_ns, self.request.estimate_ns)
        self.allocator.open(op_id)
        for place in range(self.chosen_count - 1, -1, -1):
            self.allocator.claim(op_id, self.chosen[place].node, self.chosen[place].room)
        for place in range(self.heads.rows):
            head = <Head*>self.heads.data + place
            if head.pass_number == self.pass_number and 0 <= head.start_ns < max(end_ns, self.k.now_ns + 1):
                self.take_chosen(head.rooms, 1)
        self.turns += 1
        self.refusal_count = 0
        return self.add_running(Running(end_ns, self.turns, op_id, self.request.tier, False))

    cdef void leave(self, int32_t op_id) noexcept:
        self.remove_running(op_id)

    cdef Room* rooms_of(self, Head* head) except NULL:
        if head.rooms == NULL:
            head.rooms = <Room*>self.arena.zeros(self.allocator.node_count, sizeof(Room))
        return head.rooms

    cdef int plan(self, Head* head) except -1:
        """Reserves the first time at which the head fits, if running jobs end as estimated."""
        cdef Running* running = <Running*>self.running_table.data
        cdef Py_ssize_t row, count = self.running_table.rows
        cdef int64_t time_ns
        cdef Tally tally = self.copy_rooms(&head.request, self.rooms_of(head))
        head.is_planned, head.start_ns = True, -1
        for row in range(count):
            self.vacate(running[row].op_id, 1, &head.request, head.rooms, &tally)
            time_ns = max(running[row].end_ns, self.k.now_ns)
            if row + 1 < count and running[row + 1].end_ns <= time_ns:
                continue
            if self.fits(&head.request, head.rooms, tally, time_ns):
                head.start_ns = time_ns
                break
        return 0

    cdef int choose_victims(self, Head* head) except -1:
        """Warns enough jobs of lower tiers for the head to fit: the lowest tier first, and in it the newest.

        A job that turns out not to be needed is spared, the last chosen first. The room that the victims
        will leave is reserved from now on: a job that slipped into it would only be the next victim.
        """
        cdef Running* running = <Running*>self.running_table.data
        cdef const Request* request = &head.request
        cdef int64_t start_ns = later(self.k.now_ns, self.grace_ns)
        cdef Py_ssize_t row, taken = 0
        cdef Room* rooms = self.rooms_of(head)
        cdef Tally tally = self.copy_rooms(request, rooms)
        candidates = []
        for row in range(self.running_table.rows):
            if running[row].is_warned:
                self.vacate(running[row].op_id, 1, request, rooms, &tally)
            elif running[row].tier < request.tier:
                candidates.append((running[row].tier, -running[row].turn, running[row].op_id))
        candidates.sort()
        while not self.fits(request, rooms, tally, start_ns):
            if taken == len(candidates):
                return 0
            self.vacate(candidates[taken][2], 1, request, rooms, &tally)
            taken += 1
        for _, _, op_id in reversed(candidates[:taken]):
            self.vacate(op_id, -1, request, rooms, &tally)
            if not self.fits(request, rooms, tally, start_ns):
                self.vacate(op_id, 1, request, rooms, &tally)
                self.warn(op_id, self.grace_ns)
                self.victims.push(op_id)
        head.is_planned, head.start_ns = True, self.k.now_ns
        return 0

    cdef bint warn(self, int32_t op_id, int64_t grace_ns) except -1:
        """Plans on the job's being gone after the grace. Returns whether that is news."""
        cdef Running job = self.remove_running(op_id)
        cdef bint is_news = not job.is_warned
        job.is_warned, job.end_ns = True, min(job.end_ns, later(self.k.now_ns, grace_ns))
        self.add_running(job)
        return is_news

    cdef Tally copy_rooms(self, const Request* request, Room* rooms) noexcept:
        """Starts a look ahead from what is free now."""
        cdef NodeSet allowed = self.placement.set_of(request)
        cdef Tally tally = Tally(0, 0)
        cdef int32_t place
        memcpy(rooms, self.allocator.rooms, self.allocator.node_count * sizeof(Room))
        for place in range(allowed.count):
            _count(&tally, request, self.placement.offer(request, rooms, allowed.nodes[place]), 1)
        return tally

    cdef void vacate(self, int32_t op_id, int sign, const Request* request, Room* rooms, Tally* tally) noexcept:
        """In a look ahead, frees what a job holds; or, with a sign of -1, gives it back to the job."""
        cdef Share* share
        cdef int32_t index = self.allocator.holdings[op_id].first_share
        while index != NOTHING_MORE:
            share = &self.allocator.shares[index]
            _count(tally, request, self.placement.offer(request, rooms, share.node), -1)
            _add(&rooms[share.node], share.room, sign)
            _count(tally, request, self.placement.offer(request, rooms, share.node), 1)
            index = share.next

    cdef bint fits(self, const Request* request, const Room* rooms, Tally tally, int64_t start_ns) noexcept:
        """Speed trick: the tally never counts too little, so it saves most searches that would fail."""
        return (
            tally.processors >= request.size and tally.nodes >= request.nodes
            and self.placement.find(request, rooms, start_ns)
        )

    cdef int add_running(self, Running job) except -1:
        cdef Py_ssize_t row = self.running_table.rows
        self.running_table.extend(row + 1)
        cdef Running* running = <Running*>self.running_table.data
        while row and running[row - 1].end_ns > job.end_ns:
            running[row] = running[row - 1]
            row -= 1
        running[row] = job
        return 0

    cdef Running remove_running(self, int32_t op_id) noexcept:
        cdef Running* running = <Running*>self.running_table.data
        cdef Py_ssize_t row = 0
        while running[row].op_id != op_id:
            row += 1
        cdef Running job = running[row]
        self.running_table.rows -= 1
        memmove(&running[row], &running[row + 1], (self.running_table.rows - row) * sizeof(Running))
        return job


cdef int _by_rank(const void* first, const void* second) noexcept nogil:
    cdef const Waiting* a = <const Waiting*>first
    cdef const Waiting* b = <const Waiting*>second
    if a.tier != b.tier:
        return -1 if a.tier > b.tier else 1
    if a.priority != b.priority:
        return -1 if a.priority > b.priority else 1
    return -1 if a.turn < b.turn else 1


cdef inline bint _exceeds(const Request* request, const Best* best) noexcept:
    cdef int64_t nodes = request.nodes or best.nodes
    return request.memory > best.memory or nodes > best.nodes or request.size > nodes * best.processors


cdef bint _implies(const Refusal* refusal, const Request* request, bint has_closures) noexcept:
    """Whether a request is sure to be refused, as an earlier one was."""
    cdef const Request* earlier = &refusal.request
    if (
        request.node_set != earlier.node_set or request.nodes != earlier.nodes
        or request.exclusive != earlier.exclusive or request.least_per_node != earlier.least_per_node
        or request.memory_per_processor != earlier.memory_per_processor
    ):
        return False
    if refusal.fits:  # only one that would get the very same place
        return (
            request.size == earlier.size and request.gpus == earlier.gpus and request.memory == earlier.memory
            and request.estimate_ns >= earlier.estimate_ns and not has_closures
        )
    return (
        request.size >= earlier.size and request.gpus >= earlier.gpus and request.memory >= earlier.memory
        and (request.estimate_ns >= earlier.estimate_ns or not has_closures)
    )


cdef inline void _add(Room* room, Room more, int sign) noexcept:
    room.processors += sign * more.processors
    room.gpus += sign * more.gpus
    room.memory += sign * more.memory


cdef inline void _count(Tally* tally, const Request* request, int32_t offer, int sign) noexcept:
    if request.nodes == 1 and offer < request.size:
        return
    tally.processors += sign * offer
    tally.nodes += sign * (offer > 0)
