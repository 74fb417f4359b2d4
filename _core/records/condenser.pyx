"""Keeps the trace of a long run small: attempts that go well are only summed, by time and resource.

An attempt's first row is held back until its fate is known. If anything goes wrong for it, or has gone wrong
for its item, all its rows go to the log. So the log still has every problem, though a first row may come
after later rows.
"""

cimport cython
from libc.stdint cimport int32_t, int64_t

from chaos._core.base.table cimport Table
from chaos._core.records.ledger cimport (
    ACTED, BEGAN, CLAIMED, DONE, ERRED, HIT, NOTED, REPLIED, SKIPPED, STOPPED, TOOK_EFFECT, Entry, Log,
)
from chaos._core.records.operation cimport WATCHED

cpdef enum Sums:
    BINS = 1024  # the rows of `sums`, each a span of time
    # The columns: groups of resources; two for each site, without and with a resource; and the claims.
    FIRST_SITE = 512
    MOST_SITES = 64
    CLAIMS = 640
    COLUMNS = 641

cdef enum:
    FLAGS = 1 << 22  # the items' flags in `troubled`; items whose numbers differ by a multiple of this share one

# For one bin and column: attempts begun minus attempts ended, and the same signed sum of those times. Summed over
# the bins up to a time t, the busy time until then is count * t - times_ns.
cdef struct Edges:
    double count, times_ns


@cython.final
cdef class Condenser:
    """A filter in front of a log. The first `whole_rows` entries pass through unchanged."""

    def __init__(self, Log log not None, int64_t whole_rows):
        self.log, self.whole_rows = log, whole_rows
        self.held, self.troubled = Table(sizeof(Entry)), Table(1)
        self.sums, self.used = Table(sizeof(Edges)), Table(1)

    cdef int add(self, const Entry* entry) except -1:
        cdef int what = entry.what
        cdef bint is_routine = (
            what == BEGAN or what == REPLIED or what == ACTED and not self.keeps_action
            or what == TOOK_EFFECT and not entry.detail or what == CLAIMED and entry.detail == DONE
        )
        self.keeps_action = False
        if what == NOTED or what == CLAIMED and entry.detail == SKIPPED:
            is_routine = entry.item >= 0 and _is_familiar(self, entry.text)
        elif not is_routine:
            _mark(self, entry.item)
        if is_routine and self.log.count >= self.whole_rows and entry.attempt <= 1:
            if not (entry.item >= 0 and self.troubled.flagged(entry.item % FLAGS)) and _absorb(self, entry):
                return 0
        if what == HIT:
            # A hit's `text` is its operation's id + 1.
            self.keep(entry.text - 1)
        elif what == BEGAN or what == TOOK_EFFECT or what == REPLIED or what == ERRED or what == STOPPED:
            self.keep(entry.number)
        return self.log.add(entry)

    cdef int keep(self, int64_t op_id) except -1:
        """Logs the beginning of the operation's attempt, if that was held back."""
        cdef Entry* began = _held(self, op_id)
        if began != NULL:
            began.repeats = 0
            self.log.add(began)
        return 0

    cdef int expect_action(self, int64_t op_id) except -1:
        """Notes that the next entry, a policy's action that changes this operation, must be kept."""
        self.keeps_action = True
        return self.keep(op_id)

    cdef int close(self) except -1:
        cdef int64_t op_id
        for op_id in range(self.held.rows):
            self.keep(op_id)
        return 0


cdef inline int _mark(Condenser self, int32_t item) except -1:
    """Flags the item as having had trouble, so that its later rows are all logged."""
    if item >= 0:
        (<char*>self.troubled.at(item % FLAGS))[0] = True
    return 0


cdef inline bint _is_familiar(Condenser self, int32_t text) except -1:
    """Whether this remark, or reason to skip an item, has come before.

    The flags for texts are kept in `troubled` too, after those for items.
    """
    cdef char* flag = <char*>self.troubled.at(FLAGS + text)
    cdef bint was_seen = flag[0]
    flag[0] = True
    return was_seen


cdef inline Entry* _held(Condenser self, int64_t op_id) noexcept:
    """The held-back first row of the operation's attempt, or NULL."""
    cdef Entry* entries = <Entry*>self.held.data
    return &entries[op_id] if 0 <= op_id < self.held.rows and entries[op_id].repeats else NULL


cdef inline bint _absorb(Condenser self, const Entry* entry) except -1:
    """Sums or holds a routine entry. Returns false if it belongs to an attempt that is already in the log."""
    cdef Entry* began
    if entry.what == BEGAN:
        self.keep(entry.number)
        began = <Entry*>self.held.at(entry.number)
        began[0] = entry[0]
        began.repeats = 1
        return True
    if entry.what == CLAIMED and entry.detail == DONE:
        _make_room(self, entry.time_ns, 0)
        _count(self, CLAIMS, entry.time_ns, 1)
    elif entry.what == TOOK_EFFECT or entry.what == REPLIED:
        began = _held(self, entry.number)
        if began == NULL:
            return False
        if entry.what == REPLIED:
            began.repeats = 0
            if entry.time_ns > began.time_ns and began.detail != WATCHED:
                _sum_attempt(self, began, entry.time_ns)
    self.dropped += 1
    return True


cdef inline int _sum_attempt(Condenser self, const Entry* began, int64_t end_ns) except -1:
    cdef int column = <int>FIRST_SITE + 2 * min(began.site, <int>MOST_SITES - 1) + (began.resource >= 0)
    _make_room(self, end_ns, max(began.resource, 0))
    self.attempts += 1
    _count(self, column, began.time_ns, 1)
    _count(self, column, end_ns, -1)
    if began.resource >= 0:
        (<char*>self.used.at(began.resource))[0] = True
        _count(self, began.resource >> self.resource_shift, began.time_ns, 1)
        _count(self, began.resource >> self.resource_shift, end_ns, -1)
    return 0


cdef inline void _count(Condenser self, int column, int64_t time_ns, double sign) noexcept:
    cdef Edges* edges = <Edges*>self.sums.data + (time_ns >> self.time_shift) * <int>COLUMNS + column
    edges.count += sign
    edges.times_ns += sign * time_ns


cdef inline int _make_room(Condenser self, int64_t time_ns, int32_t resource) except -1:
    if not self.sums.rows or time_ns >> self.time_shift >= <int>BINS or resource >> self.resource_shift >= FIRST_SITE:
        _coarsen(self, time_ns, resource)
    return 0


cdef int _coarsen(Condenser self, int64_t time_ns, int32_t resource) except -1:
    """Widens the bins and the groups of resources until they cover that time and resource."""
    cdef int row, column, by_time = 0, by_resource = 0
    cdef bint is_empty = not self.sums.rows
    cdef Edges moved
    self.sums.extend(<int>BINS * <int>COLUMNS)
    cdef Edges* sums = <Edges*>self.sums.data
    cdef Edges* target
    while time_ns >> (self.time_shift + by_time) >= <int>BINS:
        by_time += 1
    while resource >> (self.resource_shift + by_resource) >= <int>FIRST_SITE:
        by_resource += 1
    self.time_shift += by_time
    self.resource_shift += by_resource
    for row in range(0 if is_empty else <int>BINS):
        for column in range(<int>COLUMNS):
            moved, sums[row * <int>COLUMNS + column] = sums[row * <int>COLUMNS + column], Edges(0, 0)
            target = sums + (<int64_t>row >> by_time) * <int>COLUMNS
            target += column >> by_resource if column < <int>FIRST_SITE else column
            target.count += moved.count
            target.times_ns += moved.times_ns
    return 0
