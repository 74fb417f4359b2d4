cimport cython
from libc.stdint cimport int32_t, int64_t

from chaos._core.base.table cimport Table

cdef extern from *:
    const int32_t NONE "INT32_MIN"  # in place of a job

cdef struct Queued:
    int64_t turn  # its place among all jobs ever queued
    int32_t job

cdef struct Turn:
    void* lane  # borrowed; NULL once the job has left
    int32_t job

cdef enum:
    SHORT_QUEUE = 64  # jobs

cdef struct Waiting:
    int64_t estimate_ns
    int32_t size, job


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
    # Speed trick: a short queue is quicker to scan than to index. So the oldest jobs are in a plain array.
    cdef Waiting front[SHORT_QUEUE]
    cdef int32_t front_count
    # The jobs that came when that was full, and all that come until those have left.
    cdef list lanes  # by size, ascending
    cdef Table turn_table
    cdef Turn* turns  # a ring
    cdef int64_t head, tail, mask

    cdef int add(self, int32_t job, int32_t size, int64_t estimate_ns) except -1
    cdef int32_t pop(self) noexcept
    cdef int32_t take_fitting(self, int32_t free, int64_t spare, int64_t room_ns) noexcept
    cdef int32_t take_from_front(self, int32_t place) noexcept
    cdef int32_t take(self, Lane lane, Py_ssize_t place) noexcept
    cdef Lane lane_for(self, int32_t size)
    cdef list jobs(self)

    cdef inline bint empty(self) noexcept:
        return self.front_count == 0 and self.head == self.tail

    cdef inline int32_t first(self) noexcept:
        return self.front[0].job if self.front_count else self.turns[self.head & self.mask].job
