cimport cython
from libc.stdint cimport int32_t, int64_t

from chaos._core.base.table cimport Table
from chaos._core.kernel.kernel cimport Kernel
from chaos._core.parts.allocator cimport Allocator
from chaos._core.parts.backlog cimport Limits
from chaos._core.parts.ends cimport Ends
from chaos._core.parts.requests cimport Request

# The first job of a partition that cannot start in this pass.
cdef struct Head:
    Request request
    int32_t partition
    bint is_reserved  # its reservation has been worked out
    int64_t room_ns  # from now until its reservation; ENDLESS_NS if it fits at no known time


cdef class Capacity:
    cdef Kernel k
    cdef Allocator allocator

    cdef int admit(self, const Request* request) except -1
    cdef bint fits_now(self, const Request* request) noexcept
    cdef int64_t reserve(self, const Head* head) except -2
    cdef bint preempt_for(self, const Head* head) except -1
    cdef bint leaves_enough(self, const Head* head, const Request* request) except -1
    cdef int seat(self, int32_t op_id, const Request* request, const Head* heads, int32_t head_count) except -1
    cdef void leave(self, int32_t op_id) noexcept
    cdef int narrow(self, Limits* limits, int32_t partition, const Head* heads, int32_t head_count) except -1


cdef struct Counted:  # a running job
    int64_t end_ns
    int32_t size


@cython.final
cdef class ProcessorCount(Capacity):
    cdef Ends ends
    cdef Table running  # a `Counted` for each running job, by its operation's id
    cdef int32_t spare  # processors that the head will not need at its reservation
