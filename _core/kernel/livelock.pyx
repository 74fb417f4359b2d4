"""Tells a livelock, in which events go on and nothing gets done, from a long wait.

*Progress* is an item accounted for, one of an item's first attempts, or a checkpoint saved. While events
pass without any, the detector searches now and then for something that is known to be coming:

- the end of an attempt at an item's main work, or its timeout, back-off or inquiry;
- the same for any other operation that was already open at the last search, which excludes short, routine polls;
- the next retry of a policy that gives up in the end;
- the end of a repair, a restart or a quarantine that began before the last search;
- a timed fault that could free stuck work;
- whatever the system has announced with `expect`, such as an arrival or a model's own timer.

If it finds nothing for SPIN_EVENTS in a row, the run ends as SPINNING, which is a verdict on the system. If it keeps
finding something, the run is only slow to simulate. That ends as OUT_OF_EVENTS, with no verdict.
"""

cimport cython
from libc.stdint cimport int32_t, int64_t

from chaos._core.kernel.clock cimport LIVELOCK_ATTEMPTS, OUT_OF_EVENTS, SPINNING, UNDER_WAY
from chaos._core.kernel.operations cimport Operations
from chaos._core.kernel.resources cimport Life
from chaos._core.kernel.timed_faults cimport TimedFaults
from chaos._core.records.operation cimport FREE, NOTHING, ON_LINK, RUNNING, Op
from chaos._core.records.site cimport Site

cdef enum:
    SPIN_EVENTS = 200_000  # the base number; each item and resource adds some more
    SEARCHES = 8  # how many searches are made within the spin limit
    BUDGET_FACTOR = 500  # the default budget while something is coming, as a multiple of the spin limit


@cython.final
cdef class LivelockDetector:
    """Counts a run's events since its last progress. The kernel owns it, and passes itself as `k`."""

    cdef int check(self, Operations k, TimedFaults timed, int64_t events, int64_t event_budget) except -1:
        """Runs after each batch of that many events, and may end the run. A budget of 0 stands for the default."""
        cdef int64_t spin_events = _spin_events(k)
        if k.progress != self.seen_progress:
            self.seen_progress, self.searched_ns, self.retries_since_progress = k.progress, k.now_ns, 0
            self.events_since_progress = self.events_since_waiting = self.events_since_search = 0
            return 0
        self.events_since_progress += events
        self.events_since_waiting += events
        self.events_since_search += events
        if self.events_since_search < spin_events // SEARCHES or k.ending != UNDER_WAY:
            return 0
        if self.is_waiting(k, timed):
            self.events_since_waiting = 0
            if self.events_since_progress > (event_budget or BUDGET_FACTOR * spin_events):
                k.ending = OUT_OF_EVENTS
        elif self.events_since_waiting > spin_events:
            k.ending = SPINNING
        self.events_since_search, self.searched_ns, self.has_finite_retry = 0, k.now_ns, False
        return 0

    cdef bint may_terminate(self, Operations k, const Op* op) noexcept:
        """Whether the operation's retries may yet come to an end."""
        return op.ordinal <= (<Site>op.site).bounded_attempts or (
            op.ordinal <= LIVELOCK_ATTEMPTS and self.retries_since_progress <= _spin_events(k)
        )

    cdef int note_retry(self, Operations k, Op* op) except -1:
        self.retries_since_progress += 1
        self.has_finite_retry |= _matters(op) and self.may_terminate(k, op)
        return 0

    cdef bint is_waiting(self, Operations k, TimedFaults timed) except -1:
        """Whether something is known to be coming.

        If the clock has not moved since the last search, future events do not count: they may never be reached.
        """
        return self.has_finite_retry or k.now_ns > self.searched_ns and (
            self.awaits_operation(k) or k.now_ns <= k.expected_ns or self.awaits_resource(k)
            or timed is not None and timed.could_free_work()
        )

    cdef bint awaits_operation(self, Operations k) except -1:
        """Whether an operation that matters has an event to come. It also marks each open operation as seen."""
        cdef Py_ssize_t index
        cdef Op* op
        cdef bint found = False
        for index in range(k.op_table.rows):
            op = k.ops[index]
            if op.phase == FREE:
                continue
            if op.ticket or op.attachments & ON_LINK or op.alarms & ~op.routine_alarms:
                found |= _matters(op) and self.may_terminate(k, op)
            # However many attempts have failed before it, a long one that is doing its work is waited for.
            if op.ticket and op.phase == RUNNING and op.now.work != NOTHING:
                found |= op.now.started_ns < self.searched_ns
            op.was_seen = True
        return found

    cdef bint awaits_resource(self, Operations k) except -1:
        """Whether a resource is due back.

        Short repairs do not count, as a periodic fault supplies them for ever.
        """
        cdef int32_t resource
        cdef Life* life
        for resource in range(k.life_table.rows if k.returning else 0):
            life = k.life(resource)
            if life.readmit_ticket or life.return_ticket and life.down_since_ns < self.searched_ns:
                return True
        return False


cdef inline int64_t _spin_events(Operations k) noexcept:
    """The spin limit: how many events may pass with no progress and nothing to wait for."""
    return SPIN_EVENTS + 4 * k.ledger.kept + 32 * k.ledger.resource_table.rows


cdef inline bint _matters(const Op* op) noexcept:
    """Whether the operation is more than routine: it is an item's own work, or the last search saw it too."""
    return op.was_seen or op.item >= 0 and ((<Site>op.site).main or (<Site>op.site).delivers)
