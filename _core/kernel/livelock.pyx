"""The lookout for a run whose events go on while it gets nowhere.

*Progress* is an item accounted for, one of an item's first attempts, or a checkpoint saved. While events
pass without any, the lookout searches now and then for something that is known to be coming:

- the end of an attempt at an item's main work, or its timeout, back-off or inquiry;
- the same for any other operation, once it has outlasted a look, which routine polls never do;
- the next retry of a policy that gives up in the end;
- the end of a repair, a restart or a quarantine that has outlasted a look;
- a fault's strike that could free stuck work;
- whatever the system has announced with `expect`, such as an arrival or a model's own timer.

If it finds nothing for SPIN_EVENTS in a row, the run is SPINNING, which is the system's fault. If it keeps
finding something, the run is only slow to simulate. That ends as OUT_OF_PATIENCE, which is the harness's.
"""

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t, int64_t

from chaos._core.kernel.clock cimport OUT_OF_PATIENCE, PATIENT_ATTEMPTS, SPINNING, UNDER_WAY
from chaos._core.records.operation cimport FREE, NOTHING, ON_LINK, RUNNING, Op
from chaos._core.kernel.resources cimport Life
from chaos._core.records.site cimport Site

cdef enum:
    SPIN_EVENTS = 200_000  # and some more for each item and resource
    LOOKS = 8  # in that many events
    PATIENCE = 500  # times that many may pass while something is known to be coming


cdef class Lookout(Wear):
    """The layer of the kernel that tells a spin from a long wait."""

    cdef int keep_watch(self, int64_t events) except -1:
        """Runs after each batch of that many events. It also heeds Ctrl-C, and feeds the progress display."""
        PyErr_CheckSignals()
        if self.watcher is not None:
            self.watcher(self.ledger.items - self.ledger.open, self.ledger.items)
        if self.progress != self.seen_progress:
            self.seen_progress, self.looked_ns = self.progress, self.now_ns
            self.barren_events = self.idle_events = self.unlooked_events = self.barren_retries = 0
            return 0
        self.barren_events += events
        self.idle_events += events
        self.unlooked_events += events
        if self.unlooked_events < self.spin_events() // LOOKS or self.ending != UNDER_WAY:
            return 0
        if self.is_waiting():
            self.idle_events = 0
        self.unlooked_events, self.looked_ns, self.has_hopeful_retry = 0, self.now_ns, False
        if self.idle_events > self.spin_events():
            self.ending = SPINNING
        elif self.idle_events == 0 and self.barren_events > (self.patience or PATIENCE * self.spin_events()):
            self.ending = OUT_OF_PATIENCE
        return 0

    cdef int64_t spin_events(self) noexcept:
        return SPIN_EVENTS + 4 * self.ledger.kept + 32 * self.ledger.resource_table.rows

    cdef bint is_hopeful(self, const Op* op) noexcept:
        """Whether the operation's attempts may yet come to an end, as far as the lookout can tell."""
        return op.ordinal <= (<Site>op.site).bounded_attempts or (
            op.ordinal <= PATIENT_ATTEMPTS and self.barren_retries <= self.spin_events()
        )

    cdef int note_retry(self, Op* op) except -1:
        self.barren_retries += 1
        self.has_hopeful_retry |= _matters(op) and self.is_hopeful(op)
        return 0

    cdef bint is_waiting(self) except -1:
        """Nothing that lies ahead can come while the clock stands still."""
        return self.has_hopeful_retry or self.now_ns > self.looked_ns and (
            self.awaits_operation() or self.now_ns <= self.expected_ns or self.awaits_resource()
            or self.could_free_work()
        )

    cdef bint awaits_operation(self) except -1:
        cdef Py_ssize_t index
        cdef Op* op
        cdef bint found = False
        for index in range(self.op_table.rows):
            op = self.ops[index]
            if op.phase == FREE:
                continue
            if op.ticket or op.ties & ON_LINK or op.alarms & ~op.routine_alarms:
                found |= _matters(op) and self.is_hopeful(op)
            # However many attempts have failed before it, a long one that is doing its work is waited for.
            if op.ticket and op.phase == RUNNING and op.now.work != NOTHING:
                found |= op.now.started_ns < self.looked_ns
            op.was_seen = True
        return found

    cdef bint awaits_resource(self) except -1:
        """Short repairs do not count, as a fault's ticks can supply those for ever."""
        cdef int32_t resource
        cdef Life* life
        for resource in range(self.life_table.rows if self.returning else 0):
            life = self.life(resource)
            if life.readmit_ticket or life.return_ticket and life.down_since_ns < self.looked_ns:
                return True
        return False


cdef inline bint _matters(const Op* op) noexcept:
    """Whether the operation is more than routine: it is an item's own work, or has outlasted a look."""
    return op.was_seen or op.item >= 0 and ((<Site>op.site).main or (<Site>op.site).delivers)
