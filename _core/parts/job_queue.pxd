cimport cython
from libc.stdint cimport int32_t, int64_t

from chaos._core.base.table cimport Fifo, Table
from chaos._core.kernel.kernel cimport Kernel
from chaos._core.parts.allocator cimport Allocator
from chaos._core.parts.backlog cimport NONE, Limits
from chaos._core.parts.capacity cimport Capacity, Head
from chaos._core.parts.requests cimport Request, Requests


cdef class JobQueue:
    cdef Kernel k
    cdef Requests requests
    cdef Allocator allocator
    cdef Request request  # of the job that `next_job` gave last

    cdef int add(self, int32_t job) except -1
    cdef int32_t next_job(self) except? -1
    cdef int seat(self, int32_t op_id) except -1
    cdef void leave(self, int32_t op_id) noexcept
    cdef bint drop(self, int32_t job) noexcept
    cdef list waiting(self)


@cython.final
cdef class FcfsQueue(JobQueue):
    cdef Fifo fifo

    cdef inline int32_t first_if_it_fits(self) noexcept:
        if self.fifo.empty():
            return NONE
        cdef int32_t job = self.fifo.first()
        if self.requests.size_of(job) > self.allocator.free and not self.requests.is_cancelled(job):
            return NONE
        self.requests.read(job, &self.request)
        return self.fifo.pop()


cdef struct Partition:
    void* backlog  # borrowed
    bint is_blocked  # in this pass, one of its jobs could not start, and has become its `Head`
    int64_t looked_at  # the value of `BackfillQueue.changes` when `limits` was computed
    Limits limits
    int32_t candidate  # the job at its backlog's cursor, or NONE
    bint is_at_candidate  # `candidate` is up to date


@cython.final
cdef class BackfillQueue(JobQueue):
    cdef Capacity capacity
    cdef bint backfills, preempts, is_ranked
    cdef bint counts_only  # the capacity is a `ProcessorCount`: a head reserves at once, and the limits are then exact
    cdef list backlogs
    cdef Table partition_table, head_table
    cdef int64_t arrivals, length
    # Speed: passes are skipped until this time while exactly `settled_free` processors are free, since they would
    # start nothing. A job that ends, or a new one that is small enough to fit, resets it to 0.
    cdef int64_t settled_until_ns
    cdef int32_t settled_free
    # The pass under way.
    cdef int32_t head_count
    cdef int64_t longest_ns  # from now until a maintenance window of the whole machine
    cdef int64_t changes  # counts up with each job that starts and each reservation

    cdef int32_t backfill_candidate(self, int32_t index) except? -1
    cdef int block(self, int32_t index) except -1
    cdef int reserve(self, Head* head) except -1

    cdef inline bint could_start(self) noexcept:
        return self.length and (self.k.now_ns >= self.settled_until_ns or self.allocator.free != self.settled_free)
