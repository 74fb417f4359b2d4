"""What may be attached to a running attempt: the saves of its checkpoints, and a transfer over the shared link.

Either may hold the attempt up. `op.attachments` says which it has.
"""

from libc.stdint cimport int64_t

from chaos._core.base.draws cimport later
from chaos._core.base.table cimport Table
from chaos._core.kernel.clock cimport NORMAL, WORK_ENDS
from chaos._core.records.checkpoints cimport Savings, count_saves, with_checkpoints
from chaos._core.records.operation cimport (
    COUNTS_SAVES, IS_HELD, NOTHING, ON_LINK, OPEN, REMOTE, RUNNING, SAVES_STEPWISE, SUCCESS, Checkpoints, Op,
)
from chaos._core.records.site cimport Site


cdef class Attachments(Resources):
    """The base class of `Kernel` that begins and ends attachments, and keeps what checkpoints have saved."""

    def __cinit__(self):
        self.saved_table, self.savings_table = Table(sizeof(Checkpoints)), Table(sizeof(Savings))

    cdef int begin_saves(self, Op* op, int64_t duration_ns) except -1:
        """Sets the duration of an attempt with checkpoints: its restore, its unsaved work and its saves."""
        cdef Checkpoints* own = &op.checkpoints
        cdef Checkpoints* left
        if op.role == REMOTE and op.item >= 0:
            left = <Checkpoints*>self.saved_table.at(op.item)
            own.saved_ns, own.newest = left.saved_ns, left.newest
        (<Savings*>self.savings_table.at(op.id))[0] = Savings(0, 0, own.saved_ns, own.saved_ns, own.newest)
        if duration_ns != OPEN and not op.now.refused:
            op.now.duration_ns = later(op.now.duration_ns - duration_ns, with_checkpoints(op))
            op.attachments = SAVES_STEPWISE if (<Site>op.site).saves_stepwise else COUNTS_SAVES
        return 0

    cdef int hold(self, Op* op, int64_t until_ns) except -1:
        """Suspends the attempt's end event while it waits for I/O, which should take it to `until_ns`.

        `until_ns` counts from the start of the work. If a fault will end the attempt before then, the event stays.
        """
        if op.ticket and op.now.duration_ns - op.now.slowed_ns >= until_ns:
            self.queue.cancel(op.ticket)
            op.ticket = 0
            op.attachments |= IS_HELD
        return 0

    cdef int resume(self, Op* op, int64_t overrun_ns) except -1:
        """Resumes a held attempt, whose I/O has ended `overrun_ns` later than planned."""
        if op.ticket:
            self.queue.cancel(op.ticket)
        op.attachments &= ~IS_HELD
        op.now.slowed_ns += overrun_ns
        op.now.duration_ns = later(op.now.duration_ns, overrun_ns)
        op.ticket = self.schedule(self.time_left_ns(op), NORMAL, WORK_ENDS, op.id)
        return 0

    cdef int detach(self, Op* op) except -1:
        """Ends the attempt's transfer and saves, since it works no further."""
        cdef int attachments = op.attachments
        op.attachments = 0
        if attachments & ON_LINK:
            self.link.remove(op.id)
        if attachments & COUNTS_SAVES:
            count_saves(op, self.now_ns, self.savings(op))
        return self.saver.job_stops(op) if attachments & SAVES_STEPWISE else 0

    cdef int keep_saves(self, Op* op) except -1:
        """Keeps what a stopped attempt has saved by now, so that later attempts need not do it again."""
        self.detach(op)
        if op.now.stuck or op.phase != RUNNING:
            return 0
        if op.now.committed and (op.now.reply == SUCCESS or op.now.lag_ns and op.now.work != NOTHING):
            return 0  # finished work keeps no checkpoint, even if a policy gives up on its reply
        if not op.checkpoints.every_ns or op.nominal_ns <= 0:
            return 0
        cdef Savings* savings = self.savings(op)
        cdef Checkpoints* left
        self.progress += savings.saved_ns > savings.resumed_ns
        op.checkpoints.saved_ns, op.checkpoints.newest = savings.saved_ns, savings.newest
        op.now.stuck = True  # so that this is done only once
        if op.role == REMOTE and op.item >= 0:
            left = <Checkpoints*>self.saved_table.at(op.item)
            if (<Site>op.site).saves_stepwise or savings.saved_ns > left.saved_ns:
                left[0] = op.checkpoints
        return 0

    cdef Savings final_savings(self, Op* op) except *:
        """The checkpoint totals of an attempt that is over, or that the end of the run has cut off."""
        self.detach(op)
        return self.savings(op)[0] if op.checkpoints.every_ns else Savings(0, 0, 0, 0, 0)
