"""The interface through which backfilling asks what fits and when, and its simple form that only counts processors."""

cimport cython
from libc.stdint cimport int32_t, int64_t

from chaos._core.base.draws cimport later
from chaos._core.base.table cimport Table
from chaos._core.kernel.kernel cimport Kernel
from chaos._core.parts.allocator cimport Allocator
from chaos._core.parts.backlog cimport ENDLESS_NS, Limits
from chaos._core.parts.ends cimport Ends
from chaos._core.parts.requests cimport Request


cdef class Capacity:
    """The base of `ProcessorCount`, and of `NodeCapacity` in node_capacity.pyx.

    A *head* is a partition's first job that cannot start, for which room is reserved at a future time. See
    `BackfillQueue` in job_queue.pyx.
    """

    def __init__(self, Kernel kernel, Allocator allocator):
        self.k, self.allocator = kernel, allocator

    cdef int admit(self, const Request* request) except -1:
        """A job has joined the queue."""
        return 0

    cdef bint fits_now(self, const Request* request) noexcept:
        """Whether a job, no larger than the free processors, fits now. If so, it becomes the *candidate*."""
        return True

    cdef int64_t reserve(self, const Head* head) except -2:
        """How long until the head fits, if running jobs end as estimated; or ENDLESS_NS."""
        raise NotImplementedError

    cdef bint preempt_for(self, const Head* head) except -1:
        """Chooses jobs to evict, and returns whether that makes room for the head, which is then reserved."""
        return False

    cdef bint leaves_enough(self, const Head* head, const Request* request) except -1:
        """Whether the head will still fit at its reservation, if the candidate is running then."""
        raise NotImplementedError

    cdef int seat(self, int32_t op_id, const Request* request, const Head* heads, int32_t head_count) except -1:
        """Gives the candidate its processors, and takes them from the reservations that it outlasts."""
        raise NotImplementedError

    cdef void leave(self, int32_t op_id) noexcept:
        """A job that was seated has ended, and is about to give back its nodes."""

    cdef int narrow(self, Limits* limits, int32_t partition, const Head* heads, int32_t head_count) except -1:
        """Tightens the limits for a partition's jobs, without excluding any that could start."""
        raise NotImplementedError


@cython.final
cdef class ProcessorCount(Capacity):
    """One partition, in which any processors will do for any job. Every job within its `Limits` can start."""

    def __cinit__(self):
        self.ends, self.running = Ends(), Table(sizeof(Counted))

    cdef int64_t reserve(self, const Head* head) except -2:
        cdef int32_t freed = 0, missing = head.request.size - self.allocator.free
        cdef int64_t start_ns = self.ends.when_freed(missing, &freed) if missing > 0 else self.k.now_ns
        if start_ns < 0:  # too many nodes are out
            return ENDLESS_NS
        if start_ns < self.k.now_ns:  # jobs have outlasted their estimates
            start_ns, freed = self.k.now_ns, self.ends.freed_by(self.k.now_ns)
        self.spare = freed - missing
        return start_ns - self.k.now_ns

    cdef int seat(self, int32_t op_id, const Request* request, const Head* heads, int32_t head_count) except -1:
        cdef int64_t end_ns = later(self.k.now_ns, request.estimate_ns)
        (<Counted*>self.running.at(op_id))[0] = Counted(end_ns, request.size)
        self.ends.add(end_ns, request.size)
        if head_count and request.estimate_ns > heads.room_ns:
            self.spare -= request.size
        return self.allocator.take_any(op_id, request.size)

    cdef void leave(self, int32_t op_id) noexcept:
        cdef const Counted* job = <Counted*>self.running.data + op_id
        self.ends.remove(job.end_ns, job.size)

    cdef int narrow(self, Limits* limits, int32_t partition, const Head* heads, int32_t head_count) except -1:
        limits.room_ns, limits.spare = heads.room_ns, self.spare
        return 0
