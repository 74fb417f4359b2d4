"""A backlog in order of tier, then priority, then arrival, for jobs that may ask for anything."""

cimport cython
from libc.stdint cimport INT32_MAX, INT64_MAX, int32_t, int64_t

from chaos._core.base.sorted_rows cimport Block, Key, Place, SortedRows
from chaos._core.parts.backlog cimport ENDLESS_NS, NONE, Limits
from chaos._core.parts.node_index cimport CLEAR_PROCESSORS, GPU_CLASSES, Summary, gpu_class
from chaos._core.parts.requests cimport Request, even_part

cdef enum:
    DEPTH = 1000  # jobs behind the head that one pass looks at, like Slurm's bf_max_job_test
    ANY_NODES = GPU_CLASSES  # the class of the jobs that name no number of nodes
    CLASSES = GPU_CLASSES + 1

cdef struct Waiting:
    Key rank
    int64_t estimate_ns, memory
    int32_t job, nodes
    int32_t processors  # on one node, or in all for ANY_NODES
    int32_t job_class

cdef struct Least:  # a block's summary
    int64_t estimate_ns
    int32_t processors[CLASSES]

# The limits, in the form that is quickest to test. `_band` gives the row for an estimate.
cdef struct Bands:
    int64_t room_ns, closing_ns
    int32_t processors[4][CLASSES]


@cython.final
cdef class RankedBacklog(Backlog):
    """On a cluster that goes node by node, the limits only sift: a job that passes must still be tried on the nodes."""

    def __cinit__(self):
        self.rows = SortedRows(sizeof(Waiting))

    cdef int add(self, int32_t job, const Request* request, int64_t turn) except -1:
        cdef Waiting* row = <Waiting*>self.rows.insert(Key(_major(request), turn))
        row.estimate_ns, row.memory, row.job, row.nodes = request.estimate_ns, request.memory, job, request.nodes
        row.processors, row.job_class = even_part(request), gpu_class(request.gpus) if request.nodes else ANY_NODES
        return 0

    cdef int32_t first(self) noexcept:
        self.cursor, self.passed = Place(0, 0), 0
        return _at_cursor(self) if self.rows.blocks else NONE

    cdef int32_t seek(self, const Limits* limits) noexcept:
        cdef Bands bands
        cdef Block* block
        cdef const Waiting* rows
        cdef Py_ssize_t row, end
        if self.passed > DEPTH or self.rows.is_end(self.cursor):
            return NONE
        _fill(&bands, limits)
        while self.passed <= DEPTH and not self.rows.is_end(self.cursor):
            block = self.rows.refs[self.cursor.block].block
            rows, end = <Waiting*>(block + 1), min(block.count, self.cursor.row + DEPTH + 1 - self.passed)
            if self.cursor.row or _may_hold_one(block, &bands, limits):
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
    return -((<int64_t>request.tier << 33) + request.priority)


cdef inline int32_t _at_cursor(RankedBacklog backlog) noexcept:
    cdef const Waiting* row = <Waiting*>backlog.rows.at(backlog.cursor)
    backlog.rank = row.rank
    return row.job


cdef inline const int32_t* _band(const Bands* bands, int64_t estimate_ns) noexcept:
    """The most processors, by class, for a job that is so long."""
    return bands.processors[(estimate_ns > bands.room_ns) + 2 * (estimate_ns > bands.closing_ns)]


cdef inline void _fill(Bands* bands, const Limits* limits) noexcept:
    """A job that outlasts `closing_ns` can use only the nodes that have no window ahead."""
    cdef const Summary* nodes
    cdef int32_t is_long, job_class, most, clear = INT32_MAX
    bands.room_ns, bands.closing_ns = limits.room_ns, ENDLESS_NS
    if limits.nodes != NULL and limits.nodes.sums[<int>CLEAR_PROCESSORS] < limits.free:
        bands.closing_ns, clear = limits.nodes.closes_ns - limits.now_ns, limits.nodes.sums[<int>CLEAR_PROCESSORS]
    for is_long in range(2):
        most = min(limits.free, limits.spare) if is_long else limits.free
        nodes = limits.spare_nodes if is_long else limits.nodes
        for job_class in range(GPU_CLASSES):
            bands.processors[is_long][job_class] = 0 if nodes == NULL else min(most, nodes.most[job_class])
        bands.processors[is_long][<int>ANY_NODES] = most
        for job_class in range(0 if clear == INT32_MAX else CLASSES):
            bands.processors[is_long + 2][job_class] = min(bands.processors[is_long][job_class], clear)


cdef inline bint _passes_the_rest(const Waiting* job, const Limits* limits) noexcept:
    cdef const Summary* nodes = limits.spare_nodes if job.estimate_ns > limits.room_ns else limits.nodes
    return job.estimate_ns <= limits.longest_ns and (
        nodes == NULL or job.memory <= nodes.memory and job.nodes <= nodes.sums[job.job_class]
    )


cdef inline bint _may_hold_one(Block* block, const Bands* bands, const Limits* limits) noexcept:
    """Whether a job that was the block's shortest, and the smallest of its class, would pass."""
    cdef Least* least = <Least*>block.summary
    cdef const Waiting* rows = <Waiting*>(block + 1)
    cdef int row, job_class, passes = False
    if not block.has_summary:
        block.has_summary, least.estimate_ns = True, INT64_MAX
        for job_class in range(CLASSES):
            least.processors[job_class] = INT32_MAX
        for row in range(block.count):
            least.estimate_ns = min(least.estimate_ns, rows[row].estimate_ns)
            least.processors[rows[row].job_class] = min(least.processors[rows[row].job_class], rows[row].processors)
    cdef const int32_t* most = _band(bands, least.estimate_ns)
    for job_class in range(CLASSES):
        passes |= least.processors[job_class] <= most[job_class]
    return passes and least.estimate_ns <= limits.longest_ns
