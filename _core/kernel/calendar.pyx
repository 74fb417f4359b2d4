"""The calendar of announced maintenance: time windows in which schedulers know that resources will be down."""

cimport cython
from libc.stdint cimport INT64_MAX, int32_t, int64_t

from chaos._core.base.draws cimport BEYOND_NS, later
from chaos._core.base.table cimport Table
from chaos._core.kernel.clock cimport NORMAL, REMINDER, Clock


@cython.final
cdef class Calendar:
    """The maintenance `windows`: each is a start, an end and a resource, or -1 for all resources."""

    def __init__(self, Clock clock, windows):
        cdef int32_t* first
        cdef Window* rows
        cdef Py_ssize_t row
        self.clock, self.firsts = clock, Table(sizeof(int32_t), 1)
        self.windows, self.by_end = Table(sizeof(Window), len(windows) + 1), Table(sizeof(Window), len(windows))
        rows, row = <Window*>self.windows.data, len(windows)
        for from_ns, until_ns, resource in sorted(windows, reverse=True):
            first = <int32_t*>self.firsts.at(resource + 1)
            rows[row], first[0] = Window(from_ns, until_ns, resource, first[0]), row
            row -= 1
        for row, (until_ns, resource) in enumerate(sorted([window[1:] for window in windows])):
            (<Window*>self.by_end.data)[row] = Window(0, until_ns, resource, 0)
        self.has_partial_windows = self.firsts.rows > 1

    cdef int64_t closes_ns(self, int32_t resource, int64_t from_ns) noexcept:
        """The start of the resource's first window that is not over by then, or INT64_MAX."""
        cdef Window* windows = <Window*>self.windows.data
        if resource + 1 >= self.firsts.rows:
            return INT64_MAX
        cdef int32_t* first = <int32_t*>self.firsts.data + resource + 1
        while first[0] and windows[first[0]].until_ns <= self.clock.now_ns:
            first[0] = windows[first[0]].next
        cdef int32_t row = first[0]
        while row and windows[row].until_ns <= from_ns:
            row = windows[row].next
        return windows[row].from_ns if row else INT64_MAX

    cdef Py_ssize_t ended_by(self, int64_t time_ns) noexcept:
        """How many rows of `by_end` are over by then."""
        cdef Py_ssize_t middle, low = 0, high = self.by_end.rows
        while low < high:
            middle = (low + high) // 2
            if (<Window*>self.by_end.data)[middle].until_ns <= time_ns:
                low = middle + 1
            else:
                high = middle
        return low

    cdef int64_t next_change_ns(self, int64_t from_ns, int64_t duration_ns) noexcept:
        """The first start time after `from_ns` at which work of that length overlaps a different set of windows."""
        cdef Window* windows = <Window*>self.windows.data
        cdef int64_t length_ns = max(duration_ns, 1), change_ns = INT64_MAX
        cdef Py_ssize_t middle, low = 1, high = self.windows.rows, ended = self.ended_by(from_ns)
        while low < high:
            middle = (low + high) // 2
            if windows[middle].from_ns < later(from_ns, length_ns):
                low = middle + 1
            else:
                high = middle
        if low < self.windows.rows:
            change_ns = windows[low].from_ns - length_ns + 1
        return min(change_ns, (<Window*>self.by_end.data)[ended].until_ns) if ended < self.by_end.rows else change_ns

    cdef int remind(self) except -1:
        """Schedules a dispatch for the end of the next window. A system calls it when a window holds work back."""
        if self.reminder_ns > self.clock.now_ns:
            return 0
        cdef Py_ssize_t ended = self.ended_by(self.clock.now_ns)
        if ended < self.by_end.rows and (<Window*>self.by_end.data)[ended].until_ns < BEYOND_NS:
            self.reminder_ns = (<Window*>self.by_end.data)[ended].until_ns
            self.clock.expect(self.reminder_ns)
            self.clock.queue.push(self.reminder_ns, NORMAL, REMINDER, 0, 0)
        return 0
