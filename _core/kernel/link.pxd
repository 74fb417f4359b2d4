cimport cython
from libc.stdint cimport int32_t, int64_t, uint32_t

from chaos._core.base.table cimport Table
from chaos._core.kernel.clock cimport Clock

cdef struct Flow:  # one transfer under way
    double done_at  # the value of `Link.served` at which its last byte has passed
    int64_t turn  # breaks ties in the order of arrival
    int64_t due_ns  # when it would end if it had the link to itself
    int32_t op_id


@cython.final
cdef class Link:
    cdef Clock clock
    cdef double shared, cap  # bytes per nanosecond: of the link, and of any one flow
    cdef double served  # the bytes served to each flow, summed since the link was last idle
    cdef int64_t served_until_ns, turns  # the time at which `served` was last updated; and the flows added so far
    cdef Table flow_table  # a binary heap by `done_at`
    cdef Table place_table  # for each operation's id, its flow's place in the heap
    cdef uint32_t ticket  # of the event for the first flow to end

    cdef int64_t alone_ns(self, int64_t size) noexcept
    cdef int add(self, int32_t op_id, int64_t size) except -1
    cdef int64_t remove(self, int32_t op_id) except? -1
    cdef int32_t first_done(self) noexcept
    cdef double rate(self) noexcept
    cdef void catch_up(self) noexcept
    cdef int set_timer(self) except -1
    cdef void put(self, Py_ssize_t place, Flow flow) noexcept
