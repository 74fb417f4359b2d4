"""Simulated time, the queue of events, the digest and the trace."""

from libc.stdint cimport int32_t, int64_t, uint64_t

from chaos._core.base.draws cimport HORIZON_NS
from chaos._core.base.invariants cimport CHECKED
from chaos._core.base.queue cimport Queue
from chaos._core.records.condenser cimport Condenser
from chaos._core.records.ledger cimport NOTED, REPORTED, Entry, Ledger, Log

IS_CHECKED = CHECKED  # whether this build asserts its invariants
TRACE_LIMIT, CONDENSED_LIMIT = 12_000_000, 2**20  # the most rows in a full trace, and in a condensed one


cdef class Clock:
    """The first base class of `Kernel`. `Link` and `Calendar` need only this part of the kernel.

    With `whole_rows`, the trace is condensed after that many rows; see records/condenser.pyx.
    """

    def __init__(self, uint64_t seed, Ledger ledger not None, *, limit_ns=None, bint trace=False,
                 int32_t traced_item=-1, whole_rows=None):
        self.seed, self.ledger = seed, ledger
        self.queue = Queue()
        self.limit_ns = HORIZON_NS if limit_ns is None else min(limit_ns, HORIZON_NS)
        if trace:
            self.trace = Log(TRACE_LIMIT if whole_rows is None else CONDENSED_LIMIT)
            self.condenser = None if whole_rows is None else Condenser(self.trace, whole_rows)
        self.traced_item = traced_item

    cdef int check_progress(self, int64_t events) except -1:
        raise NotImplementedError

    cdef int record(self, int what, int site, int32_t item, int32_t resource, int32_t attempt,
                    int32_t detail, int32_t text, int64_t number) except -1:
        """Adds a row to the trace, if one is kept. `What` in ledger.pxd explains the fields."""
        cdef Entry entry = Entry(self.now_ns, number, what, site, item, resource, attempt, detail, text, 0)
        if self.trace is None or not (self.traced_item < 0 or item < 0 or item == self.traced_item):
            return 0
        return self.trace.add(&entry) if self.condenser is None else self.condenser.add(&entry)

    cpdef int note(self, int32_t item, int32_t resource, str remark) except -1:
        """Adds a remark to the trace, if one is kept."""
        if self.trace is not None:
            self.record(NOTED, -1, item, resource, 0, 0, self.ledger.intern(remark), 0)
        return 0

    cpdef int report(self, int site, int32_t item, int32_t resource, int32_t cause, int names, bint fatal) except -1:
        """Records a failure that the user is told of. `names` says what its message mentions."""
        self.ledger.report(Entry(self.now_ns, fatal, <int>REPORTED, site, item, resource, 0, names, cause, 0))
        if fatal:
            self.ending = ABORTED
        return self.record(REPORTED, site, item, resource, 0, names, cause, fatal)

    cpdef int finish(self) except -1:
        """The system ends the run of its own accord, whether or not its work is done."""
        if self.ending == UNDER_WAY:
            self.ending = FINISHED
        return 0
