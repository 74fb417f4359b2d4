cimport cython
from libc.stdint cimport int32_t, int64_t

from chaos._core.base.table cimport Table

cdef enum:
    FAN_OUT = 30

cdef struct Branch:
    # In a leaf, this is a job's estimated end. In an inner node it is an upper bound on the ends under `child`, except
    # in the node's last branch, which takes all later times.
    int64_t time_ns
    int32_t processors  # freed at that time, or in all of `child`; never 0
    int32_t child

cdef struct Fork:  # a node of the B-tree
    int32_t count
    int32_t next_spare
    Branch branches[FAN_OUT]  # sorted by time


@cython.final
cdef class Ends:
    cdef Table table
    cdef Fork* forks
    cdef int32_t root, height  # `height` counts the levels above the leaves
    cdef int32_t spare  # the first unused fork, or -1
    cdef int32_t processors  # the total over all running jobs

    cdef int add(self, int64_t time_ns, int32_t processors) except -1
    cdef void remove(self, int64_t time_ns, int32_t processors) noexcept
    cdef int64_t when_freed(self, int32_t needed, int32_t* freed) noexcept
    cdef int32_t freed_by(self, int64_t time_ns) noexcept
    cdef int32_t new_fork(self) except -1
    cdef int split(self, int32_t parent, int32_t place) except -1
