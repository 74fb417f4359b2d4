from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from chaos._core.base.draws cimport BEYOND_NS, GOLDEN, later
from chaos._core.base.invariants cimport CHECKED, require
from chaos._core.base.queue cimport Queue
from chaos._core.base.table cimport unlikely
from chaos._core.records.condenser cimport Condenser
from chaos._core.records.ledger cimport CLAIMED, Ledger, Log

# How a run ended.
cpdef enum Ending:
    UNDER_WAY
    FINISHED
    ABORTED  # by a failure that no policy handled
    DEADLOCKED  # no event is left that could change anything
    SPINNING  # in a livelock; see livelock.pyx
    OUT_OF_TIME  # it reached `limit_ns`
    OUT_OF_EVENTS  # the harness gave up waiting, which is not a verdict on the system

cdef enum:
    CHECK_EVERY = 4096  # events between calls of `check_progress`; a power of two
    PROGRESS_ATTEMPTS = 16  # an item's attempts beyond these no longer count as progress
    LIVELOCK_ATTEMPTS = 1000  # beyond these, a retry that never gives up is taken for a livelock

# The order of the events of one instant. Within a priority, they come in the order of their scheduling.
cdef enum Priority:
    URGENT
    EARLY  # a resource comes back, before any work that needs it
    NORMAL
    FAULT_PRIORITY  # a timed fault fires after the work that ends in the same instant
    LATE  # so that a reply that comes just at its deadline is in time

cdef enum EventKind:
    WORK_ENDS  # must be 0, the kind whose events `Queue.upcoming` lists
    REPLY_ARRIVES
    BACKOFF_ENDS
    FAULT_FIRES
    RESOURCE_RETURNS
    QUARANTINE_ENDS
    ALARM_RINGS = 8  # plus the policy's index at its site
    INQUIRY_ENDS = 16  # plus the policy's index at its site
    MTBF_EXPIRES = 24
    OUTAGE_BEGINS
    SAVE_IS_DUE
    FLOW_ENDS
    REMINDER  # a maintenance window ends; see `Calendar.remind`
    FIRST_TIMER = 32  # plus the system's own kind of timer


cdef class Clock:
    cdef readonly uint64_t seed
    cdef readonly int64_t now_ns
    cdef readonly int64_t events
    cdef readonly uint64_t digest  # a hash of every event so far
    cdef readonly int ending
    cdef readonly Queue queue
    cdef readonly Ledger ledger
    cdef readonly Log trace  # None unless tracing
    cdef readonly Condenser condenser  # of the trace; None if that gets every entry
    cdef int32_t traced_item  # the only item whose rows the trace keeps, or -1 for all
    cdef int64_t limit_ns  # the run ends then, whatever is under way
    cdef int64_t background  # how many of the pending events are those of timed faults; see timed_faults.pyx
    cdef bint wants_dispatch  # the system's `dispatch` is to run at the end of this instant
    # For the livelock detector.
    cdef int64_t progress  # counts up whenever something is achieved
    cdef int64_t expected_ns  # waiting until this time is no livelock; see `expect`
    cdef int64_t steps  # steps of loops over resources, not yet counted as events

    cdef int check_progress(self, int64_t events) except -1
    cdef int record(self, int what, int site, int32_t item, int32_t resource, int32_t attempt,
                    int32_t detail, int32_t text, int64_t number) except -1
    cpdef int note(self, int32_t item, int32_t resource, str remark) except -1
    cpdef int report(self, int site, int32_t item, int32_t resource, int32_t cause, int names, bint fatal) except -1
    cpdef int finish(self) except -1

    cdef inline void fold(self, uint64_t value) noexcept:
        """Adds a value to the digest."""
        self.digest = ((self.digest << 23 | self.digest >> 41) ^ value) * GOLDEN

    cdef inline int after(self, int64_t delay_ns, int timer, int32_t arg) except -1:
        """Has the system's `ring(timer, arg)` called after that delay."""
        return self.queue.push(later(self.now_ns, min(delay_ns, BEYOND_NS)), NORMAL, FIRST_TIMER + timer, arg, 0)

    cdef inline uint32_t schedule(self, int64_t delay_ns, int priority, int kind, int32_t arg) except 0:
        """Schedules an event, and returns the ticket with which it can be cancelled."""
        cdef uint32_t ticket = self.queue.new_ticket()
        self.queue.push(later(self.now_ns, delay_ns), priority, kind, arg, ticket)
        return ticket

    cdef inline int spend(self, int64_t steps) except -1:
        """Counts every 16 steps of a loop over the resources as an event, so that progress is checked."""
        self.steps += steps
        if self.steps >= 16 * CHECK_EVERY:
            self.check_progress(self.steps // 16)
            self.steps = 0
        return 0

    cdef inline void expect(self, int64_t until_ns) noexcept:
        """Notes that something which may move the run on is coming by then, so waiting is not a livelock."""
        self.expected_ns = max(self.expected_ns, until_ns)

    cdef inline int claim(self, int32_t item, int claim, int32_t cause) except -1:
        """Records the system's claim of how an item ended."""
        if CHECKED:
            require(0 <= item < self.ledger.items, "only an item that is owed is claimed")
        self.ledger.claim(item, claim, cause, self.now_ns)
        if CHECKED:
            require(0 <= self.ledger.open <= self.ledger.items, "no more items are open than are owed")
        self.progress += 1
        self.wants_dispatch = True
        if unlikely(self.trace is not None):
            self.record(CLAIMED, -1, item, -1, 0, claim, cause, 0)
        return 0
