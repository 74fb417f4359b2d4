"""Announced maintenance: the times at which a scheduler knows that a resource will not be there."""

cimport cython
from libc.stdint cimport int32_t, int64_t

from chaos._core.base.draws cimport BEYOND_NS, later
from chaos._core.base.table cimport Table
from chaos._core.kernel.clock cimport NORMAL, REMINDER, Clock


@cython.final
cdef class Calendar:
    """Each of the `closures` is a start, an end and a resource, or -1 for them all."""

    def __init__(self, Clock clock, closures):
        cdef int32_t* first
        self.clock, self.closures, self.firsts = clock, Table(sizeof(Closure), 1), Table(sizeof(int32_t), 1)
        for from_ns, until_ns, resource in sorted(closures, reverse=True):
            first = <int32_t*>self.firsts.at(resource + 1)
            (<Closure*>self.closures.at(self.closures.rows))[0] = Closure(from_ns, until_ns, first[0])
            first[0] = self.closures.rows - 1

    cdef bint turns_away(self, int32_t resource, int64_t from_ns, int64_t duration_ns) noexcept:
        """Whether work at that time would overlap a closure. If so, `remind` will have the system try again."""
        cdef Closure* closures = <Closure*>self.closures.data
        cdef int32_t* firsts = <int32_t*>self.firsts.data
        cdef int32_t row, place
        for place in (0, resource + 1):
            if place >= self.firsts.rows:
                break
            while firsts[place] and closures[firsts[place]].until_ns <= self.clock.now_ns:
                firsts[place] = closures[firsts[place]].next
            row = firsts[place]
            while row and closures[row].until_ns <= from_ns:
                row = closures[row].next
            if row and closures[row].from_ns < later(from_ns, max(duration_ns, 1)):
                self.wanted_ns = min(self.wanted_ns or BEYOND_NS, closures[row].until_ns)
                return True
        return False

    cdef int remind(self) except -1:
        """After a pass that turned work away, asks for a dispatch when the closure in its way ends."""
        if 0 < self.wanted_ns < BEYOND_NS and not self.clock.now_ns < self.reminder_ns <= self.wanted_ns:
            self.reminder_ns = self.wanted_ns
            self.clock.expect(self.reminder_ns)
            self.clock.queue.push(self.reminder_ns, NORMAL, REMINDER, 0, 0)
        self.wanted_ns = 0
        return 0
