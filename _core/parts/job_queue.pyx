"""The queues of a cluster in which jobs ask only for processors, and are served in order of arrival."""

cimport cython
from libc.stdint cimport INT64_MAX, int32_t, int64_t

from chaos._core.base.draws cimport later
from chaos._core.base.table cimport Fifo, Table
from chaos._core.kernel.kernel cimport Kernel
from chaos._core.parts.allocator cimport Allocator
from chaos._core.parts.backfill cimport NONE, Backlog
from chaos._core.parts.ends cimport Ends
from chaos._core.parts.requests cimport Request, Requests


cdef class JobQueue:
    """Decides which waiting job starts next, and where. A job is an item, or ~id of an operation."""

    def __init__(self, Kernel kernel, Requests requests, Allocator allocator):
        self.k, self.requests, self.allocator = kernel, requests, allocator

    cdef int add(self, int32_t job) except -1:
        raise NotImplementedError

    cdef int32_t next_job(self) except? -1:
        """Takes out a job that may start now, or one that was cancelled. NONE ends the pass."""
        raise NotImplementedError

    cdef int seat(self, int32_t op_id) except -1:
        """Gives the job that `next_job` chose its processors."""
        return self.allocator.take_any(op_id, self.request.size)

    cdef void leave(self, int32_t op_id) noexcept:
        """A job that was seated has ended."""

    cdef list waiting(self):
        """The jobs in the queue, in its order."""
        raise NotImplementedError


@cython.final
cdef class FcfsQueue(JobQueue):
    """First come, first served: no job starts before an earlier one."""

    def __cinit__(self):
        self.fifo = Fifo()

    cdef int add(self, int32_t job) except -1:
        return self.fifo.push(job)

    cdef int32_t next_job(self) except? -1:
        return self.first_if_it_fits()

    cdef list waiting(self):
        return [self.fifo.ring[place & self.fifo.mask] for place in range(self.fifo.head, self.fifo.tail)]


@cython.final
cdef class EasyQueue(JobQueue):
    """EASY backfilling: the blocked head gets a reservation, and later jobs start if they cannot delay it."""

    def __cinit__(self):
        self.backlog, self.ends, self.end_of = Backlog(), Ends(), Table(sizeof(int64_t))

    cdef int add(self, int32_t job) except -1:
        cdef Request request
        self.requests.read(job, &request)
        return self.backlog.add(job, request.size, request.estimate_ns)

    cdef int32_t next_job(self) except? -1:
        cdef int32_t job, free = self.allocator.free
        if not self.is_backfilling:
            if self.backlog.empty():
                return NONE
            job = self.backlog.first()
            if self.requests.size_of(job) <= free or self.requests.is_cancelled(job):
                self.requests.read(job, &self.request)
                return self.backlog.pop()
            if free == 0:
                return NONE
            self.reserve(self.requests.size_of(job))
        job = self.backlog.take_fitting(free, self.spare, self.room_ns) if free else NONE
        self.is_backfilling = job != NONE
        if job != NONE:
            self.requests.read(job, &self.request)
        return job

    cdef void reserve(self, int32_t needed) noexcept:
        cdef int32_t freed
        cdef int64_t start_ns = self.ends.when_freed(needed - self.allocator.free, &freed)
        if start_ns < 0:  # too many nodes are out for it to fit at any known time
            self.room_ns, self.spare = INT64_MAX - 1, 0
            return
        if start_ns < self.k.now_ns:  # jobs have outlasted their estimates
            start_ns, freed = self.k.now_ns, self.ends.freed_by(self.k.now_ns)
        self.room_ns, self.spare = start_ns - self.k.now_ns, self.allocator.free + freed - needed

    cdef int seat(self, int32_t op_id) except -1:
        cdef int64_t end_ns = later(self.k.now_ns, self.request.estimate_ns)
        (<int64_t*>self.end_of.at(op_id))[0] = end_ns
        self.ends.add(end_ns, self.request.size)
        if self.is_backfilling and self.request.estimate_ns > self.room_ns:
            self.spare -= self.request.size
        return self.allocator.take_any(op_id, self.request.size)

    cdef void leave(self, int32_t op_id) noexcept:
        self.ends.remove((<int64_t*>self.end_of.data)[op_id], self.requests.size_of(~op_id))

    cdef list waiting(self):
        return self.backlog.jobs()
