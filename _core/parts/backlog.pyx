"""The waiting jobs of one partition, in the order in which they are to start."""

from libc.stdint cimport int32_t, int64_t

from chaos._core.parts.requests cimport Request


cdef class Backlog:
    """The base of `ArrivalBacklog` and `RankedBacklog`. A scheduling pass walks the jobs with a cursor."""

    cdef int add(self, int32_t job, const Request* request, int64_t turn) except -1:
        """Adds a job, between passes. Among jobs of one priority, a lower `turn` goes first."""
        raise NotImplementedError

    cdef int32_t first(self) noexcept:
        """Puts the cursor at the first job and returns that, or NONE."""
        return NONE

    cdef int32_t seek(self, const Limits* limits) noexcept:
        """Moves the cursor on to the next job within the limits, if it is not at one. Returns that, or NONE."""
        return NONE

    cdef void skip(self) noexcept:
        """Moves the cursor past a job that cannot start in this pass."""

    cdef void take(self) noexcept:
        """Removes the job at the cursor."""

    cdef bint drop(self, int32_t job, const Request* request) noexcept:
        """Removes a cancelled job, between passes. If this returns false, the job stays until a pass meets it."""
        return False

    cdef list jobs(self):
        return []
