from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from chaos._core.calendar cimport Calendar
from chaos._core.checkpoints cimport Savings
from chaos._core.draws cimport later
from chaos._core.faults cimport Crossing, Fault
from chaos._core.hits cimport Hits
from chaos._core.hooks cimport Errands, Hooks
from chaos._core.invariants cimport CHECKED, require
from chaos._core.link cimport Link
from chaos._core.operation cimport ABANDONED, FREE, NOBODY, WAITING, Checkpoints, Op, Terms
from chaos._core.site cimport Site
from chaos._core.table cimport Arena, Table


cdef class Operations(Hits):
    cdef readonly dict sites
    cdef Arena arena
    cdef Table op_table  # a pointer for each id; the records themselves never move
    cdef Op** ops
    cdef Op* spare  # the first free record
    cdef Table saved_table  # for each item, the `Checkpoints` that its REMOTE jobs have left
    cdef Table savings_table  # for each operation that has checkpoints, the `Savings` of its present attempt
    # Each of these is None unless the scenario needs it.
    cdef Errands saver
    cdef public Link link
    cdef public Calendar calendar
    cdef int64_t interruptions  # attempts killed or withdrawn so far

    # For systems.
    cdef bint attempt(self, Op* op, int32_t resource, int64_t duration_ns) except -1
    cdef bint attempt_times(self, Op* op, int32_t resource, int64_t duration_ns, int times) except -1
    cdef bint attempt_moving(self, Op* op, int32_t resource, int64_t size, int64_t besides_ns) except -1
    cdef int hold(self, Op* op, int64_t until_ns) except -1
    cdef int resume(self, Op* op, int64_t overrun_ns) except -1
    cdef Savings final_savings(self, Op* op) except *
    cdef int complete(self, Op* op, int32_t cause) except -1
    cdef int kill(self, Op* op, int32_t cause) except -1
    cdef int withdraw(self, Op* op) except -1
    cdef int cancel(self, Op* op) except -1
    cdef Op* open_delivery(self, Site site, int32_t item) except NULL
    cdef Op* open_remote(self, Site site, int32_t item, const Terms* terms) except NULL
    cdef void remote_ends(self, const Op* remote, int fate, Op* watched) noexcept

    # Later layers fill these in.
    cdef int prepare(self, Op* op) except -1
    cdef int decide(self, Op* op) except -1
    cdef int window_opens(self, Fault fault) except -1
    cdef bint is_hopeful(self, const Op* op) noexcept

    cdef int add_records(self) except -1
    cdef int inject_at_resources(self, Site runs_on, Op* op, Crossing* crossing) except -1
    cdef int work_ends(self, Op* op) except -1
    cdef int commit(self, Op* op) except -1
    cdef int reply(self, Op* op) except -1
    cdef int stop(self, Op* op) except -1
    cdef int call_off(self, Op* op) except -1
    cdef int let_go(self, Op* op) except -1
    cdef int conclude(self, Op* op, int fate) except -1
    cdef int begin_saves(self, Op* op, int64_t duration_ns) except -1
    cdef int untie(self, Op* op) except -1
    cdef int hang(self, Op* op) except -1
    cdef int64_t stalled_ns(self, Op* op) noexcept
    cdef int keep_saves(self, Op* op) except -1
    cdef int interrupt(self, Op* op) except -1
    cdef int open_windows(self, Site site) except -1
    cdef int tell(self, int what, Op* op, int32_t detail, int32_t text, int64_t number) except -1

    cdef inline Hooks owner(self, const Op* op):
        return self.saver if (<Site>op.site).is_errand else self.system

    cdef inline Savings* savings(self, const Op* op) noexcept:
        return <Savings*>self.savings_table.data + op.id

    cdef inline int64_t time_left_ns(self, const Op* op) noexcept:
        return max(later(op.now.started_ns, op.now.duration_ns) - self.now_ns, 0)

    cdef inline Op* open(self, Site site, int32_t item, int32_t serial) except NULL:
        """A new operation, waiting for its first attempt."""
        if self.spare == NULL:
            self.add_records()
        cdef Op* op = self.spare
        self.spare = op.twin
        memset(op, 0, <char*>&op.now - <char*>op)
        memset(&op.checkpoints, 0, sizeof(Checkpoints))
        op.site, op.item, op.resource, op.serial, op.phase = <void*>site, item, NOBODY, serial, WAITING
        op.now.started_ns, op.now.fault = self.now_ns, 0
        return op

    cdef inline int close(self, Op* op) except -1:
        """Frees a record that is not running and is in no queue."""
        if CHECKED:
            require(op.phase != FREE, "a record is freed once")
            require(not (op.ticket or op.alarms or op.now.pending), "a free record has no event or hit to come")
        op.phase = FREE
        op.twin, self.spare = self.spare, op
        return 0

    cdef inline bint wanted(self, Op* op) except -1:
        """A system asks this when it takes a waiting operation from its queue. If not, it is freed."""
        if op.phase == ABANDONED:
            self.close(op)
            return False
        return True
