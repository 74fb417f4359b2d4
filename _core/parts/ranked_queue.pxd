cimport cython
from libc.stdint cimport int32_t, int64_t

from chaos._core.base.table cimport Arena, Fifo, Table
from chaos._core.parts.allocator cimport Room
from chaos._core.parts.job_queue cimport JobQueue
from chaos._core.parts.placement cimport Pick, Placement
from chaos._core.parts.requests cimport Request

cdef enum:
    REMEMBERED = 16  # refusals in one pass
    GPU_COUNTS = 9  # a node with more free GPUs is surveyed with those that have 8

cdef struct Waiting:
    int64_t priority, turn
    int32_t tier, partition
    int32_t job  # NONE once it has left

cdef struct Running:
    int64_t end_ns  # as far as the scheduler knows
    int64_t turn  # its place among all starts
    int32_t op_id, tier
    bint is_warned  # it has been chosen for pre-emption

cdef struct Head:  # the first job of a partition that could not start in this pass
    int64_t pass_number  # the rest is left from an earlier pass unless this is the present one
    Request request
    int32_t looked_at  # jobs behind it
    bint is_planned  # the next two have been worked out
    int64_t start_ns  # its reservation; -1 if it fits at no known time
    Room* rooms  # what will be free then

cdef struct Refusal:
    Request request
    bint fits  # but would delay a head

cdef struct Best:  # the most that any of the nodes with so many free GPUs, or more, has free
    int64_t memory
    int32_t processors
    int32_t nodes  # how many those are

cdef struct Tally:  # of what the nodes offer one request
    int64_t processors
    int32_t nodes


@cython.final
cdef class RankedQueue(JobQueue):
    cdef Placement placement
    cdef Arena arena
    cdef bint backfills
    cdef int64_t grace_ns  # -1: no pre-emption
    cdef Fifo victims  # operations' ids, for the cluster to evict
    # The rows from `first` to `ranked` are in order. Those after them came since the last pass.
    cdef Table waiting_table
    cdef Py_ssize_t first, ranked
    cdef Table running_table  # by `end_ns`
    cdef int64_t turns
    # The pass under way.
    cdef int64_t pass_number
    cdef Py_ssize_t cursor  # -1 between passes
    cdef Table heads  # by partition
    cdef Py_ssize_t closed_partitions  # those in which nothing more can start
    cdef Refusal refusals[REMEMBERED]
    cdef int refusal_count
    cdef Best best[GPU_COUNTS]  # surveyed at the first refusal since the last start
    cdef Pick* chosen  # the place of the job that `next_job` gave last
    cdef int32_t chosen_count

    cdef int begin_pass(self) except -1
    cdef void end_pass(self) noexcept
    cdef bint can_start(self) except -1
    cdef void survey(self) noexcept
    cdef bint delays_a_head(self) except -1
    cdef void take_chosen(self, Room* rooms, int sign) noexcept
    cdef Room* rooms_of(self, Head* head) except NULL
    cdef int plan(self, Head* head) except -1
    cdef int choose_victims(self, Head* head) except -1
    cdef Tally copy_rooms(self, const Request* request, Room* rooms) noexcept
    cdef void vacate(self, int32_t op_id, int sign, const Request* request, Room* rooms, Tally* tally) noexcept
    cdef bint fits(self, const Request* request, const Room* rooms, Tally tally, int64_t start_ns) noexcept
    cdef int add_running(self, Running job) except -1
    cdef Running remove_running(self, int32_t op_id) noexcept
    cdef bint warn(self, int32_t op_id, int64_t grace_ns) except -1
