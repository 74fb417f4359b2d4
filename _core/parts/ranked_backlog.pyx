"""A backlog in order of tier, then priority, then arrival, for jobs that may ask for anything."""

cimport cython
from libc.stdint cimport INT16_MAX, INT32_MAX, INT64_MAX, int16_t, int32_t, int64_t
from libc.string cimport memcpy

from chaos._core.base.sorted_rows cimport GROUP_BLOCKS, GROUPS, Block, Key, Place, SortedRows
from chaos._core.base.table cimport Table
from chaos._core.parts.backlog cimport ENDLESS_NS, NONE, Limits
from chaos._core.parts.node_index cimport CLEAR_PROCESSORS, GPU_CLASSES, Summary, gpu_class
from chaos._core.parts.requests cimport Request, even_part

cdef enum:
    DEPTH = 1000  # jobs behind the head that one pass looks at, like Slurm's bf_max_job_test
    # Jobs fall into classes by their nodes and GPUs. For a job on one node, the class is the `gpu_class` of its GPUs.
    SEVERAL_NODES = GPU_CLASSES  # this plus the `gpu_class` is the class of a job on several nodes
    ANY_NODES = 2 * GPU_CLASSES  # the class of a job that names no number of nodes
    CLASSES = ANY_NODES + 6  # the number of classes, padded to 24 so that loops over them vectorise

cdef struct Waiting:
    Key rank
    int64_t estimate_ns, memory
    int32_t job, nodes
    int32_t processors  # on one node, or in all for ANY_NODES
    int32_t job_class

# The minimum request of the jobs in a block, or in a group of blocks, by which `seek` skips them all.
# Speed: the figures for each class are rounded down to 16 bits, so that one vector instruction compares eight.
cdef struct Least:
    int64_t estimate_ns
    int16_t processors[CLASSES]
    int16_t estimates[CLASSES]

cdef struct Group:
    Least least
    Py_ssize_t count

# The limits, in the form that is quickest to test. `_band` gives the row for an estimate: 1 if it
# outlasts `room_ns`, plus 2 if it outlasts `closing_ns`, the time until the last of the nodes' next windows begins.
cdef struct Bands:
    int64_t room_ns, closing_ns
    int32_t processors[4][CLASSES]
    int16_t coarse_room
    int16_t coarse_processors[4][CLASSES]


@cython.final
cdef class RankedBacklog(Backlog):
    """A backlog by rank.

    If jobs are placed node by node, `Limits` is only a filter: a job that `seek` returns may still not fit.
    """

    def __cinit__(self):
        self.rows, self.groups = SortedRows(sizeof(Waiting)), Table(sizeof(Group), GROUPS)

    cdef int add(self, int32_t job, const Request* request, int64_t turn) except -1:
        cdef Waiting* row = <Waiting*>self.rows.insert(Key(_major(request), turn))
        row.estimate_ns, row.memory, row.job, row.nodes = request.estimate_ns, request.memory, job, request.nodes
        row.processors, row.job_class = even_part(request), ANY_NODES
        if request.nodes:
            row.job_class = gpu_class(request.gpus) + (SEVERAL_NODES if request.nodes > 1 else 0)
        return 0

    cdef int32_t first(self) noexcept:
        self.cursor, self.passed = Place(0, 0), 0
        return _at_cursor(self) if self.rows.blocks else NONE

    cdef int32_t seek(self, const Limits* limits) noexcept:
        cdef Bands bands
        cdef Block* block
        cdef const Group* group
        cdef const Waiting* rows
        cdef Py_ssize_t row, end
        if self.passed > DEPTH or self.rows.is_end(self.cursor):
            return NONE
        _fill(&bands, limits)
        while self.passed <= DEPTH and not self.rows.is_end(self.cursor):
            group = _group_at_cursor(self)
            if group != NULL and not _may_hold_one(&group.least, &bands, limits):
                self.passed += group.count
                self.cursor.block += GROUP_BLOCKS
                continue
            block = self.rows.refs[self.cursor.block].block
            rows, end = <Waiting*>(block + 1), min(block.count, self.cursor.row + DEPTH + 1 - self.passed)
            if self.cursor.row or _may_hold_one(_least_of(block), &bands, limits):
                for row in range(self.cursor.row, end):
                    if (
                        rows[row].processors <= _band(&bands, rows[row].estimate_ns)[rows[row].job_class]
                        and _passes_the_rest(&rows[row], limits)
                    ):
                        self.passed, self.cursor.row = self.passed + row - self.cursor.row, row
                        return _at_cursor(self)
            self.passed += end - self.cursor.row
            self.cursor = Place(self.cursor.block + 1, 0)
        return NONE

    cdef void skip(self) noexcept:
        self.rows.advance(&self.cursor)
        self.passed += 1

    cdef void take(self) noexcept:
        self.rows.remove(&self.cursor)

    cdef bint drop(self, int32_t job, const Request* request) noexcept:
        cdef Place place = self.rows.find(Key(_major(request), 0))
        while not self.rows.is_end(place):
            if (<Waiting*>self.rows.at(place)).job == job:
                self.rows.remove(&place)
                return True
            self.rows.advance(&place)
        return False

    cdef list jobs(self):
        cdef Place place = Place(0, 0)
        found = []
        while not self.rows.is_end(place):
            found.append((<Waiting*>self.rows.at(place)).job)
            self.rows.advance(&place)
        return found


cdef inline int64_t _major(const Request* request) noexcept:
    """The first part of a job's key. It is lower for a higher tier, and within a tier for a higher priority."""
    return -((<int64_t>request.tier << 33) + request.priority)


cdef inline int32_t _at_cursor(RankedBacklog backlog) noexcept:
    cdef const Waiting* row = <Waiting*>backlog.rows.at(backlog.cursor)
    backlog.rank = row.rank
    return row.job


cdef inline const int32_t* _band(const Bands* bands, int64_t estimate_ns) noexcept:
    """The most processors, by class, for a job with that estimate."""
    return bands.processors[(estimate_ns > bands.room_ns) + 2 * (estimate_ns > bands.closing_ns)]


cdef inline void _fill(Bands* bands, const Limits* limits) noexcept:
    """Computes the bands. A job that outlasts `closing_ns` can use only the nodes with no window ahead."""
    cdef const Summary* nodes
    cdef int32_t* row
    cdef int32_t is_long, band, job_class, most, first, second, clear = INT32_MAX
    bands.room_ns, bands.closing_ns = limits.room_ns, ENDLESS_NS
    if limits.nodes != NULL and limits.nodes.sums[<int>CLEAR_PROCESSORS] < limits.free:
        bands.closing_ns, clear = limits.nodes.closes_ns - limits.now_ns, limits.nodes.sums[<int>CLEAR_PROCESSORS]
    for is_long in range(2):
        most = min(limits.free, limits.spare) if is_long else limits.free
        nodes = limits.spare_nodes if is_long else limits.nodes
        row = bands.processors[is_long]
        for job_class in range(0 if nodes == NULL else ANY_NODES, CLASSES):
            row[job_class] = 0
        for job_class in range(0 if nodes == NULL else GPU_CLASSES):
            first, second = <int32_t>nodes.most[job_class], <int32_t>nodes.second[job_class]
            row[job_class] = min(most, first)
            # A job's even part cannot exceed the mean of the two roomiest nodes, rounded up.
            row[SEVERAL_NODES + job_class] = min(most, (first + second + 1) >> 1) if second else 0
        row[<int>ANY_NODES] = most
        for job_class in range(0 if clear == INT32_MAX else CLASSES):
            bands.processors[is_long + 2][job_class] = min(row[job_class], clear)
    bands.coarse_room = _coarse_time(limits.room_ns)
    for band in range(2 if clear == INT32_MAX else 4):
        for job_class in range(CLASSES):
            bands.coarse_processors[band][job_class] = _coarse_count(bands.processors[band][job_class])


cdef inline int16_t _coarse_count(int32_t processors) noexcept:
    return max(min(processors, INT16_MAX - 1), -1)


cdef inline int16_t _coarse_time(int64_t time_ns) noexcept:
    """A time in 16 bits, rounded but in the same order: the upper half of its float."""
    cdef float value = max(time_ns, 0)
    cdef int32_t bits
    memcpy(&bits, &value, sizeof(bits))
    return bits >> 16


cdef inline bint _passes_the_rest(const Waiting* job, const Limits* limits) noexcept:
    """Tests the limits that the bands leave out: maintenance of the whole machine, memory and the number of nodes."""
    cdef const Summary* nodes = limits.spare_nodes if job.estimate_ns > limits.room_ns else limits.nodes
    return job.estimate_ns <= limits.longest_ns and (
        nodes == NULL or job.memory <= nodes.memory and job.nodes <= nodes.sums[job.job_class % GPU_CLASSES]
    )


cdef inline bint _may_hold_one(const Least* least, const Bands* bands, const Limits* limits) noexcept:
    """Whether the jobs that `least` summarises may include one within the limits. False means that none is."""
    cdef int job_class, band = 2 * (least.estimate_ns > bands.closing_ns)
    cdef int16_t passes = False
    for job_class in range(CLASSES):
        passes |= (least.processors[job_class] <= bands.coarse_processors[band + 1][job_class]) | (
            (least.processors[job_class] <= bands.coarse_processors[band][job_class])
            & (least.estimates[job_class] <= bands.coarse_room)
        )
    return passes and least.estimate_ns <= limits.longest_ns


cdef inline const Least* _least_of(Block* block) noexcept:
    cdef Least* least = <Least*>block.summary
    cdef const Waiting* row
    cdef int job_class
    if not block.has_summary:
        block.has_summary, least.estimate_ns = True, INT64_MAX
        for job_class in range(CLASSES):
            least.processors[job_class] = least.estimates[job_class] = INT16_MAX
        for row in (<Waiting*>(block + 1))[:block.count]:
            least.estimate_ns = min(least.estimate_ns, row.estimate_ns)
            least.processors[row.job_class] = min(least.processors[row.job_class], _coarse_count(row.processors))
            least.estimates[row.job_class] = min(least.estimates[row.job_class], _coarse_time(row.estimate_ns))
    return least


cdef inline const Group* _group_at_cursor(RankedBacklog backlog) noexcept:
    """The whole group of blocks that begins there, or NULL."""
    cdef size_t index, first = backlog.cursor.block, number = first // <size_t>GROUP_BLOCKS
    cdef size_t end = first + <size_t>GROUP_BLOCKS
    cdef const Least* other
    cdef Least least
    cdef int job_class
    if first % <size_t>GROUP_BLOCKS or backlog.cursor.row or number >= GROUPS or end > <size_t>backlog.rows.blocks:
        return NULL
    cdef Group* group = <Group*>backlog.groups.data + number
    if not backlog.rows.summed_groups >> number & 1:
        backlog.rows.summed_groups |= 1 << number
        group.count, least = 0, _least_of(backlog.rows.refs[first].block)[0]
        for index in range(first, end):
            group.count += backlog.rows.refs[index].block.count
            other = _least_of(backlog.rows.refs[index].block)
            least.estimate_ns = min(least.estimate_ns, other.estimate_ns)
            for job_class in range(CLASSES):
                least.processors[job_class] = min(least.processors[job_class], other.processors[job_class])
                least.estimates[job_class] = min(least.estimates[job_class], other.estimates[job_class])
        group.least = least
    return group
