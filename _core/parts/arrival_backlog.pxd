cimport cython
from libc.stdint cimport int32_t, int64_t

from chaos._core.base.table cimport Table
from chaos._core.parts.backlog cimport Backlog

cdef struct Queued:  # a job in a lane, which holds the waiting jobs of one size
    int64_t turn  # its sequence number among all jobs that have gone to the overflow
    int32_t job

cdef struct Turn:  # a job in the overflow's ring
    void* lane  # borrowed; NULL once the job has left
    int32_t job

cdef enum:
    SHORT_QUEUE = 64  # the most jobs in `ArrivalBacklog.front`

cdef struct Waiting:
    int64_t estimate_ns
    int32_t size, job


@cython.final
cdef class Lane:
    cdef int32_t size
    # The capacity of `jobs`, a power of two; how many entries have been filled; and how many of those still wait.
    cdef Py_ssize_t width, used, waiting
    cdef Table job_table, tree_table
    cdef Queued* jobs
    cdef int64_t* least_ns  # a min-tree over the jobs' estimates, root at 1; INT64_MAX where there is no job

    cdef int add(self, Queued job, int64_t estimate_ns) except -1
    cdef int compact(self) except -1
    cdef void put(self, Py_ssize_t place, int64_t estimate_ns) noexcept
    cdef Py_ssize_t first_within(self, int64_t room_ns) noexcept


@cython.final
cdef class ArrivalBacklog(Backlog):
    # Speed trick: a short queue is quicker to scan than to index. So the oldest jobs are in a plain array.
    cdef Waiting front[SHORT_QUEUE]
    cdef int32_t front_count
    # The overflow: the jobs that came when `front` was full, and all that come until those have left.
    cdef list lanes  # by size, ascending
    cdef Table turn_table
    cdef Turn* turns  # a ring of the overflow's jobs in order of arrival, with the next three fields as in `Fifo`
    cdef int64_t head, tail, mask
    # The cursor: an index into `front` if the lane is NULL; otherwise into that lane, or -1 for its first
    # job.
    cdef void* found_lane
    cdef Py_ssize_t found_place

    cdef Lane lane_for(self, int32_t size)
