"""The index that keeps an EASY pass from looking at every waiting job."""

cimport cython
from libc.stdint cimport INT64_MAX, int32_t, int64_t
from libc.string cimport memmove

from chaos._core.base.table cimport Table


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
        place += self.width
        self.least_ns[place] = estimate_ns
        while place > 1:
            estimate_ns = min(estimate_ns, self.least_ns[place ^ 1])
            place //= 2
            if self.least_ns[place] == estimate_ns:
                break
            self.least_ns[place] = estimate_ns

    cdef Py_ssize_t first_within(self, int64_t room_ns) noexcept:
        """There must be one."""
        cdef Py_ssize_t place = 1
        while place < self.width:
            place = 2 * place + (self.least_ns[2 * place] > room_ns)
        return place - self.width


@cython.final
cdef class Backlog:
    """All waiting jobs. A search costs a step for each size that fits, however many jobs wait."""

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

    cdef int add(self, int32_t job, int32_t size, int64_t estimate_ns) except -1:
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

    cdef int32_t pop(self) noexcept:
        if self.front_count:
            return self.take_from_front(0)
        cdef Lane lane = <Lane>self.turns[self.head & self.mask].lane
        return self.take(lane, lane.first_within(INT64_MAX - 1))

    cdef int32_t take_fitting(self, int32_t free, int64_t spare, int64_t room_ns) noexcept:
        """The first job that fits now, and either ends within `room_ns` or needs only spare processors."""
        cdef Lane lane, best_lane = None
        cdef Py_ssize_t index, place, best_place = 0
        cdef int64_t allowed_ns
        cdef const Waiting* job
        for place in range(self.front_count):
            job = &self.front[place]
            if (job.size <= free) & ((job.size <= spare) | (job.estimate_ns <= room_ns)):
                return self.take_from_front(place)
        if self.head == self.tail:
            return NONE
        for index in range(len(self.lanes)):
            lane = <Lane>self.lanes[index]
            if lane.size > free:
                break
            allowed_ns = INT64_MAX - 1 if lane.size <= spare else room_ns
            if lane.least_ns[1] <= allowed_ns:
                place = lane.first_within(allowed_ns)
                if best_lane is None or lane.jobs[place].turn < best_lane.jobs[best_place].turn:
                    best_lane, best_place = lane, place
        return NONE if best_lane is None else self.take(best_lane, best_place)

    cdef int32_t take_from_front(self, int32_t place) noexcept:
        cdef int32_t job = self.front[place].job
        self.front_count -= 1
        if place < self.front_count:
            memmove(&self.front[place], &self.front[place + 1], (self.front_count - place) * sizeof(Waiting))
        return job

    cdef int32_t take(self, Lane lane, Py_ssize_t place) noexcept:
        lane.put(place, INT64_MAX)
        lane.waiting -= 1
        self.turns[lane.jobs[place].turn & self.mask].lane = NULL
        while self.head < self.tail and self.turns[self.head & self.mask].lane == NULL:
            self.head += 1
        return lane.jobs[place].job

    cdef list jobs(self):
        """In the queue's order."""
        return [self.front[place].job for place in range(self.front_count)] + [
            self.turns[turn & self.mask].job for turn in range(self.head, self.tail)
            if self.turns[turn & self.mask].lane != NULL
        ]
