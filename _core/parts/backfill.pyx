"""The two indexes that keep an EASY pass from looking at every waiting and every running job."""

cimport cython
from libc.stdint cimport INT64_MAX, int32_t, int64_t

from chaos._core.draws cimport mix
from chaos._core.table cimport Table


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
        cdef Lane lane = <Lane>self.turns[self.head & self.mask].lane
        return self.take(lane, lane.first_within(INT64_MAX - 1))

    cdef int32_t take_fitting(self, int32_t free, int64_t spare, int64_t room_ns) noexcept:
        """The first job that fits now, and either ends within `room_ns` or needs only spare processors."""
        cdef Lane lane, best_lane = None
        cdef Py_ssize_t index, place, best_place = 0
        cdef int64_t allowed_ns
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

    cdef int32_t take(self, Lane lane, Py_ssize_t place) noexcept:
        lane.put(place, INT64_MAX)
        lane.waiting -= 1
        self.turns[lane.jobs[place].turn & self.mask].lane = NULL
        while self.head < self.tail and self.turns[self.head & self.mask].lane == NULL:
            self.head += 1
        return lane.jobs[place].job


@cython.final
cdef class Ends:
    """The running jobs by estimated end: a treap that sums their processors."""

    def __cinit__(self):
        self.table = Table(sizeof(End), 1)
        self.nodes = <End*>self.table.data

    cdef int32_t add(self, int64_t time_ns, int32_t size) except -1:
        cdef int32_t node = self.spare or self.table.rows
        self.spare = (<End*>self.table.at(node)).left
        self.nodes = <End*>self.table.data
        self.added += 1
        self.nodes[node] = End(time_ns, size, size, 0, 0, mix(self.added) >> 32)
        self.root = _insert(self.nodes, self.root, node)
        return node

    cdef void remove(self, int32_t node) noexcept:
        cdef End* nodes = self.nodes
        cdef int32_t* link = &self.root
        while link[0] != node:
            nodes[link[0]].total -= nodes[node].size
            link = &nodes[link[0]].left if _before(nodes, node, link[0]) else &nodes[link[0]].right
        link[0] = _join(nodes, nodes[node].left, nodes[node].right)
        nodes[node].left, self.spare = self.spare, node

    cdef int64_t when_freed(self, int64_t needed) noexcept:
        """When that many more processors are estimated to be free, or -1 if never."""
        cdef End* node = &self.nodes[self.root]
        if node.total < needed:
            return -1
        while True:
            if self.nodes[node.left].total >= needed:
                node = &self.nodes[node.left]
                continue
            needed -= self.nodes[node.left].total + node.size
            if needed <= 0:
                return node.time_ns
            node = &self.nodes[node.right]

    cdef int64_t freed_by(self, int64_t time_ns) noexcept:
        cdef int32_t node = self.root
        cdef int64_t freed = 0
        while node:
            if self.nodes[node].time_ns <= time_ns:
                freed += self.nodes[self.nodes[node].left].total + self.nodes[node].size
                node = self.nodes[node].right
            else:
                node = self.nodes[node].left
        return freed


cdef inline bint _before(const End* nodes, int32_t a, int32_t b) noexcept:
    return nodes[a].time_ns < nodes[b].time_ns or (nodes[a].time_ns == nodes[b].time_ns and a < b)


cdef inline int32_t _summed(End* nodes, int32_t node) noexcept:
    nodes[node].total = nodes[nodes[node].left].total + nodes[node].size + nodes[nodes[node].right].total
    return node


cdef int32_t _insert(End* nodes, int32_t root, int32_t node) noexcept:
    if root == 0 or nodes[node].rank > nodes[root].rank:
        _split(nodes, root, node, &nodes[node].left, &nodes[node].right)
        return _summed(nodes, node)
    if _before(nodes, node, root):
        nodes[root].left = _insert(nodes, nodes[root].left, node)
    else:
        nodes[root].right = _insert(nodes, nodes[root].right, node)
    return _summed(nodes, root)


cdef void _split(End* nodes, int32_t root, int32_t at, int32_t* left, int32_t* right) noexcept:
    if root == 0:
        left[0] = right[0] = 0
    elif _before(nodes, root, at):
        _split(nodes, nodes[root].right, at, &nodes[root].right, right)
        left[0] = _summed(nodes, root)
    else:
        _split(nodes, nodes[root].left, at, left, &nodes[root].left)
        right[0] = _summed(nodes, root)


cdef int32_t _join(End* nodes, int32_t left, int32_t right) noexcept:
    if left == 0 or right == 0:
        return left or right
    if nodes[left].rank > nodes[right].rank:
        nodes[left].right = _join(nodes, nodes[left].right, right)
        return _summed(nodes, left)
    nodes[right].left = _join(nodes, left, nodes[right].left)
    return _summed(nodes, right)
