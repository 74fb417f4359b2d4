cimport cython
from libc.stdint cimport int32_t, int64_t

from chaos._core.base.draws cimport later
from chaos._core.base.table cimport Table
from chaos._core.kernel.clock cimport Clock

cdef enum:
    WHOLE_MACHINE = -1  # in place of a resource

cdef struct Window:
    int64_t from_ns, until_ns
    int32_t resource
    int32_t next  # the next window of the same resource, by `from_ns`; 0 ends the list


@cython.final
cdef class Calendar:
    cdef Clock clock
    cdef Table windows  # by `from_ns`, from row 1
    cdef Table by_end  # the same windows, sorted by `until_ns`, from row 0
    cdef Table firsts  # the row of the first window: at 0 for the whole machine, and at resource + 1 for each resource
    cdef bint has_partial_windows  # some windows are for single resources
    cdef int64_t reminder_ns  # when the last dispatch that `remind` asked for is due

    cdef int64_t closes_ns(self, int32_t resource, int64_t from_ns) noexcept
    cdef Py_ssize_t ended_by(self, int64_t time_ns) noexcept
    cdef int64_t next_change_ns(self, int64_t from_ns, int64_t duration_ns) noexcept
    cdef int remind(self) except -1

    cdef inline bint overlaps(self, int32_t resource, int64_t from_ns, int64_t duration_ns) noexcept:
        """Whether work at that time would run into one of that resource's own windows."""
        return self.closes_ns(resource, from_ns) < later(from_ns, max(duration_ns, 1))

    cdef inline bint forbids(self, int32_t resource, int64_t from_ns, int64_t duration_ns) noexcept:
        """Like `overlaps`, but it counts the windows of the whole machine too."""
        return self.overlaps(WHOLE_MACHINE, from_ns, duration_ns) or self.overlaps(resource, from_ns, duration_ns)
