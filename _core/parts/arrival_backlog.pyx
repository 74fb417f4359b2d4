"""A backlog in order of arrival, indexed by size and estimate, so that backfilling need not look at every job."""

cimport cython
from cpython.list cimport PyList_GET_ITEM
from libc.stdint cimport INT64_MAX, int32_t, int64_t
from libc.string cimport memmove

from chaos._core.base.table cimport Table
from chaos._core.parts.backlog cimport ENDLESS_NS, NONE, Limits
from chaos._core.parts.requests cimport Request


@cython.final
cdef class Lane:
    """The waiting jobs of one size, in order, searchable for the first that is short enough."""

    def __cinit__(self, int32_t size):
        self.size = size
        self.compact()

    cdef int add(self, Queued job, int64_t estimate_ns) except -1:
        if self.used == self.width:
            self.compact()
        self.jobs[self.used] = job
        self.put(self.used, estimate_ns)
        self.used += 1
        self.waiting += 1
        return 0

    cdef int compact(self) except -1:
        """Rebuilds the lane without the jobs that have left, and with room for at least as many again as remain."""
        cdef Py_ssize_t place, used = 0, width = 8
        while width < 2 * self.waiting:
            width *= 2
        cdef Table job_table = Table(sizeof(Queued), width), tree_table = Table(sizeof(int64_t), 2 * width)
        cdef int64_t* least_ns = <int64_t*>tree_table.data
        for place in range(self.used):
            if self.least_ns[self.width + place] != INT64_MAX:
                (<Queued*>job_table.data)[used] = self.jobs[place]
                least_ns[width + used] = self.least_ns[self.width + place]
                used += 1
        for place in range(used, width):
            least_ns[width + place] = INT64_MAX
        for place in range(width - 1, 0, -1):
            least_ns[place] = min(least_ns[2 * place], least_ns[2 * place + 1])
        self.job_table, self.tree_table, self.width, self.used = job_table, tree_table, width, used
        self.jobs, self.least_ns = <Queued*>job_table.data, least_ns
        return 0

    cdef void put(self, Py_ssize_t place, int64_t estimate_ns) noexcept:
        """Sets a job's estimate in the min-tree, and updates its ancestors. INT64_MAX removes the job."""
        place += self.width
        self.least_ns[place] = estimate_ns
        while place > 1:
            estimate_ns = min(estimate_ns, self.least_ns[place ^ 1])
            place //= 2
            if self.least_ns[place] == estimate_ns:
                break
            self.least_ns[place] = estimate_ns

    cdef Py_ssize_t first_within(self, int64_t room_ns) noexcept:
        """The index of the first job whose estimate is at most `room_ns`. There must be one."""
        cdef Py_ssize_t place = 1
        while place < self.width:
            place = 2 * place + (self.least_ns[2 * place] > room_ns)
        return place - self.width


@cython.final
cdef class ArrivalBacklog(Backlog):
    """A backlog for jobs that ask only for processors. A search costs a step for each size that fits.

    For such jobs `Limits` is exact, so any job that `seek` finds can start. Hence each search begins at the oldest
    job, and `skip` need do nothing.
    """

    def __cinit__(self):
        self.lanes = []
        self.turn_table, self.mask = Table(sizeof(Turn), 64), 63
        self.turns = <Turn*>self.turn_table.data

    cdef Lane lane_for(self, int32_t size):
        cdef Py_ssize_t middle, low = 0, high = len(self.lanes)
        while low < high:
            middle = (low + high) // 2
            if (<Lane>self.lanes[middle]).size < size:
                low = middle + 1
            else:
                high = middle
        if low == len(self.lanes) or (<Lane>self.lanes[low]).size != size:
            self.lanes.insert(low, Lane(size))
        return <Lane>self.lanes[low]

    cdef int add(self, int32_t job, const Request* request, int64_t _turn) except -1:
        cdef int32_t size = request.size
        cdef int64_t estimate_ns = request.estimate_ns
        if self.front_count < SHORT_QUEUE and self.head == self.tail:
            self.front[self.front_count] = Waiting(estimate_ns, size, job)
            self.front_count += 1
            return 0
        cdef Lane lane = self.lane_for(size)
        cdef Table table
        cdef int64_t turn, mask = 2 * self.mask + 1
        if self.tail - self.head > self.mask:
            table = Table(sizeof(Turn), mask + 1)
            for turn in range(self.head, self.tail):
                (<Turn*>table.data)[turn & mask] = self.turns[turn & self.mask]
            self.turn_table, self.turns, self.mask = table, <Turn*>table.data, mask
        self.turns[self.tail & self.mask] = Turn(<void*>lane, job)
        self.tail += 1
        return lane.add(Queued(self.tail - 1, job), estimate_ns)

    cdef int32_t first(self) noexcept:
        if self.front_count:
            self.found_lane, self.found_place = NULL, 0
            return self.front[0].job
        if self.head == self.tail:
            return NONE
        self.found_lane, self.found_place = self.turns[self.head & self.mask].lane, -1
        return self.turns[self.head & self.mask].job

    cdef int32_t seek(self, const Limits* limits) noexcept:
        cdef void* lane
        cdef Py_ssize_t index, place
        cdef int32_t free = limits.free, spare = limits.spare
        cdef int64_t allowed_ns, turn = INT64_MAX, room_ns = min(limits.room_ns, limits.longest_ns)
        cdef int64_t longest_ns = limits.longest_ns
        cdef const Waiting* job
        for place in range(self.front_count):
            job = &self.front[place]
            if job.size <= free and (job.estimate_ns <= room_ns or job.size <= spare and job.estimate_ns <= longest_ns):
                self.found_lane, self.found_place = NULL, place
                return job.job
        for index in range(len(self.lanes) if self.head < self.tail else 0):
            lane = PyList_GET_ITEM(self.lanes, index)  # Speed: borrowed
            if (<Lane>lane).size > free:
                break
            allowed_ns = longest_ns if (<Lane>lane).size <= spare else room_ns
            if (<Lane>lane).least_ns[1] <= allowed_ns:
                place = (<Lane>lane).first_within(allowed_ns)
                if (<Lane>lane).jobs[place].turn < turn:
                    self.found_lane, self.found_place, turn = lane, place, (<Lane>lane).jobs[place].turn
        return NONE if turn == INT64_MAX else self.turns[turn & self.mask].job

    cdef void take(self) noexcept:
        cdef Py_ssize_t place = self.found_place
        if self.found_lane == NULL:
            self.front_count -= 1
            if place < self.front_count:
                memmove(&self.front[place], &self.front[place + 1], (self.front_count - place) * sizeof(Waiting))
            return
        cdef Lane lane = <Lane>self.found_lane
        if place < 0:
            place = lane.first_within(ENDLESS_NS)
        lane.put(place, INT64_MAX)
        lane.waiting -= 1
        self.turns[lane.jobs[place].turn & self.mask].lane = NULL
        while self.head < self.tail and self.turns[self.head & self.mask].lane == NULL:
            self.head += 1

    cdef list jobs(self):
        """The waiting jobs, in the queue's order."""
        return [self.front[place].job for place in range(self.front_count)] + [
            self.turns[turn & self.mask].job for turn in range(self.head, self.tail)
            if self.turns[turn & self.mask].lane != NULL
        ]
