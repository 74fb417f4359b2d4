from libc.stdint cimport int32_t, int64_t

from chaos._core.base.sorted_rows cimport Key
from chaos._core.parts.node_index cimport Summary
from chaos._core.parts.requests cimport Request

cdef extern from *:
    const int32_t NONE "INT32_MIN"  # in place of a job
    const int64_t ENDLESS_NS "(INT64_MAX - 1)"  # longer than any estimate

# Upper bounds on the jobs that could be backfilled now. A *long* job is one whose estimate exceeds `room_ns`, so
# that it would still be running when a blocked job's reservation begins.
cdef struct Limits:
    int32_t free  # free processors
    int32_t spare  # the processors that a long job may use
    int64_t room_ns  # from now until a reservation
    int64_t longest_ns  # from now until a maintenance window of the whole machine; negative during one
    # On a cluster that places jobs node by node: the free nodes, and what a long job may use of them. Else NULL.
    const Summary* nodes
    const Summary* spare_nodes
    int64_t now_ns


cdef class Backlog:
    cdef Key rank  # of the job at the cursor; a lower rank goes first

    cdef int add(self, int32_t job, const Request* request, int64_t turn) except -1
    cdef int32_t first(self) noexcept
    cdef int32_t seek(self, const Limits* limits) noexcept
    cdef void skip(self) noexcept
    cdef void take(self) noexcept
    cdef bint drop(self, int32_t job, const Request* request) noexcept
    cdef list jobs(self)
