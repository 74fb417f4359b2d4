cimport cython
from libc.stdint cimport int32_t, int64_t, uint32_t

from chaos._core.table cimport Table

cdef extern from *:
    const int32_t NONE "INT32_MIN"  # in place of a job

cdef struct Queued:
    int64_t turn  # its place among all jobs ever queued
    int32_t job

cdef struct Turn:
    void* lane  # borrowed; NULL once the job has left
    int32_t job

cdef struct End:
    int64_t time_ns
    int64_t total  # of `size` over this subtree
    int32_t size, left, right
    uint32_t rank


@cython.final
cdef class Lane:
    cdef int32_t size
    cdef Py_ssize_t width, used, waiting  # `width` is a power of two
    cdef Table job_table, tree_table
    cdef Queued* jobs
    cdef int64_t* least_ns  # a tree over the jobs' estimates, root at 1; INT64_MAX where there is none

    cdef int add(self, Queued job, int64_t estimate_ns) except -1
    cdef int compact(self) except -1
    cdef void put(self, Py_ssize_t place, int64_t estimate_ns) noexcept
    cdef Py_ssize_t first_within(self, int64_t room_ns) noexcept


@cython.final
cdef class Backlog:
    cdef list lanes  # by size, ascending
    cdef Table turn_table
    cdef Turn* turns  # a ring
    cdef int64_t head, tail, mask

    cdef int add(self, int32_t job, int32_t size, int64_t estimate_ns) except -1
    cdef int32_t pop(self) noexcept
    cdef int32_t take_fitting(self, int32_t free, int64_t spare, int64_t room_ns) noexcept
    cdef int32_t take(self, Lane lane, Py_ssize_t place) noexcept
    cdef Lane lane_for(self, int32_t size)

    cdef inline bint empty(self) noexcept:
        return self.head == self.tail

    cdef inline int32_t first(self) noexcept:
        return self.turns[self.head & self.mask].job


@cython.final
cdef class Ends:
    cdef Table table
    cdef End* nodes  # node 0 stands for none
    cdef int32_t root, spare
    cdef int64_t added

    cdef int32_t add(self, int64_t time_ns, int32_t size) except -1
    cdef void remove(self, int32_t node) noexcept
    cdef int64_t when_freed(self, int64_t needed) noexcept
    cdef int64_t freed_by(self, int64_t time_ns) noexcept
