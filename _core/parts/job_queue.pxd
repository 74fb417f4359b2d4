cimport cython
from libc.stdint cimport int32_t, int64_t

from chaos._core.base.table cimport Fifo, Table
from chaos._core.kernel.kernel cimport Kernel
from chaos._core.parts.allocator cimport Allocator
from chaos._core.parts.backfill cimport NONE, Backlog
from chaos._core.parts.ends cimport Ends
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


@cython.final
cdef class EasyQueue(JobQueue):
    cdef Backlog backlog
    cdef Ends ends
    cdef Table end_of  # for each running operation, its estimated end
    cdef bint is_backfilling  # in this pass, the head has its reservation
    cdef int64_t room_ns  # from now until the reservation
    cdef int64_t spare  # processors that the head will not need then

    cdef void reserve(self, int32_t needed) noexcept
