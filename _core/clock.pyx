"""Simulated time, the digest and the trace, and the watch for a run that gets nowhere."""

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t, int64_t, uint64_t

from chaos._core.draws cimport HORIZON_NS
from chaos._core.ledger cimport IS_DOWN, NOTED, WENT_DOWN, Entry, Ledger, Log
from chaos._core.queue cimport Queue

# A run spins once this many events, and some more for each item and resource, achieve nothing.
SPIN_EVENTS = 200_000
# While something is known to be coming, it may go on for this many times longer.
PATIENCE = 500
TRACE_LIMIT = 12_000_000


cdef class Clock:
    def __init__(self, uint64_t seed, Ledger ledger not None, *, limit_ns=None, bint trace=False,
                 int32_t traced_item=-1, watcher=None):
        self.seed, self.ledger, self.watcher = seed, ledger, watcher
        self.queue = Queue()
        self.limit_ns = HORIZON_NS if limit_ns is None else min(limit_ns, HORIZON_NS)
        self.trace = Log(TRACE_LIMIT) if trace else None
        self.traced_item = traced_item

    cdef int keep_watch(self, int64_t events) except -1:
        """Runs between batches of events: Ctrl-C, the progress display, and the test for spinning."""
        PyErr_CheckSignals()
        if self.watcher is not None:
            self.watcher(self.ledger.items - self.ledger.open, self.ledger.items)
        cdef bint waiting = self.seen_ns < self.now_ns <= self.patient_until_ns
        if self.progress != self.seen_progress:
            self.idle_events = self.waited_events = 0
        elif waiting:
            self.waited_events += events
        else:
            self.idle_events += events
        self.seen_progress, self.seen_ns = self.progress, self.now_ns
        cdef int64_t allowed = SPIN_EVENTS + 4 * self.ledger.kept + 32 * self.ledger.resource_table.rows
        if (self.idle_events > allowed or self.waited_events > PATIENCE * allowed) and self.ending == UNDER_WAY:
            self.ending = SPINNING
        return 0

    cdef int record(self, int what, int site, int32_t item, int32_t resource, int32_t attempt,
                    int32_t detail, int32_t text, int64_t number) except -1:
        cdef Entry entry = Entry(self.now_ns, number, what, site, item, resource, attempt, detail, text, 0)
        if self.trace is not None and (self.traced_item < 0 or item < 0 or item == self.traced_item):
            self.trace.add(&entry)
        return 0

    cpdef int note(self, int32_t item, int32_t resource, str remark) except -1:
        """A line for the story that a traced run tells."""
        if self.trace is not None:
            self.record(NOTED, -1, item, resource, 0, 0, self.ledger.intern(remark), 0)
        return 0

    cpdef int mark_down(self, int32_t resource, str why) except -1:
        self.ledger.resources[resource] |= IS_DOWN
        if self.trace is not None:
            self.record(WENT_DOWN, -1, -1, resource, 0, 0, self.ledger.intern(why), 0)
        return 0

    cpdef int finish(self) except -1:
        """The system ends the run of its own accord, whether or not its work is done."""
        if self.ending == UNDER_WAY:
            self.ending = FINISHED
        return 0
