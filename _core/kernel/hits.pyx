"""Applies faults to attempts, and records which of them really had an effect: the *hits*.

A fault selects an attempt at its start, but most act later: a failure at the end of the work, a crash
part of the way in. If a timeout, a hedge or another fault ends the attempt first, there was no hit. So a hit is
logged at selection, which is where reports show it, and stays pending. It is counted when it takes effect, and
is retracted from the logs if it does not.
"""

cimport cython
from libc.stdint cimport int32_t, int64_t

from chaos._core.base.draws cimport BEYOND_NS
from chaos._core.base.table cimport Table
from chaos._core.kernel.clock cimport Clock
from chaos._core.records.faults cimport (
    AT_BREAK, AT_ONCE, EFFECT_CRASH, EFFECT_DELAY, EFFECT_HANG, WITH_DATA, WITH_WORK, Fault, Visit,
)
from chaos._core.records.ledger cimport HIT, IS_TOUCHED, WAS_HIT, Entry
from chaos._core.records.operation cimport NO_TEXT, NOBODY, NOTHING, OPEN, SUCCESS, Op, Try
from chaos._core.records.site cimport Site


@cython.final
cdef class Hits:
    """The pending hits of one run. The kernel owns it, and passes itself as the `clock`."""

    def __cinit__(self, list faults):
        self.faults, self.pending_table = faults, Table(sizeof(Pending))

    cdef int hit(self, Clock clock, Fault fault, Site site, Op* op, const Visit* visit) except -1:
        """Applies a fault that has selected the attempt. `site` is the attempt's own or its resource's."""
        cdef Try* now = &op.now
        cdef Pending pending
        cdef int64_t traced = clock.trace.count if clock.trace is not None else 0
        pending.fault, pending.earlier_fault, pending.timing = fault.index, now.fault, fault.timing()
        pending.resource = (
            visit.resource if site.is_resource or site.by_resource or fault.picks_resources() else NOBODY
        )
        if site.is_resource:
            op.resource = visit.resource  # the one to blame, if the attempt holds several
            now.frozen |= fault.effect == EFFECT_DELAY or fault.effect == EFFECT_HANG
        fault.edit(visit, op)
        if now.cause == NO_TEXT:
            now.cause = site.crashed_text if fault.effect == EFFECT_CRASH else site.failed_text
        pending.hit_row = clock.ledger.hits.count
        _log(clock, fault, site, visit, op.id + 1)
        if pending.timing == AT_ONCE:
            return self.count(clock, fault, op.item, pending.resource)
        pending.trace_row = clock.trace.count - 1 if clock.trace is not None and clock.trace.count > traced else -1
        pending.at_ns = now.duration_ns - now.slowed_ns
        pending.is_certain = op.nominal_ns == OPEN and pending.timing in (AT_BREAK, WITH_WORK)
        pending.next = now.pending
        now.pending = self.free_pending or self.pending_table.rows + 1
        cdef Pending* row = <Pending*>self.pending_table.at(now.pending - 1)
        self.free_pending = row.next
        row[0] = pending
        return 0

    cdef int hit_resource(self, Clock clock, Fault fault, Site site, int32_t resource) except -1:
        """Records that a fault hits the resource itself, now."""
        cdef Visit visit = Visit(clock.now_ns, 0, NOBODY, resource, 0, 0, -1)
        _log(clock, fault, site, &visit, 0)
        return self.count(clock, fault, NOBODY, resource)

    cdef int resolve(self, Clock clock, Op* op, bint has_ended) except -1:
        """Counts or retracts the attempt's pending hits. `has_ended` is false if its work was cut short."""
        cdef Pending* pending
        cdef int32_t row
        while op.now.pending:
            row = op.now.pending
            pending = <Pending*>self.pending_table.data + (row - 1)
            if pending.is_certain or (has_ended and _takes_effect(pending, &op.now)):
                self.count(clock, self.faults[pending.fault], op.item, pending.resource)
            else:
                clock.ledger.hits.retract(pending.hit_row)
                if pending.trace_row >= 0:
                    clock.trace.retract(pending.trace_row)
                if op.now.fault == pending.fault + 1:
                    op.now.fault = pending.earlier_fault
            op.now.pending, pending.next = pending.next, self.free_pending
            self.free_pending = row
        return 0

    cdef int count(self, Clock clock, Fault fault, int32_t item, int32_t resource) except -1:
        fault.hits += 1
        clock.ledger.last_hit_ns, clock.ledger.recovered_ns = clock.now_ns, -1
        if item >= 0:
            clock.ledger.mark(item, IS_TOUCHED)
        if resource >= 0:
            clock.ledger.resources[resource] |= WAS_HIT
        if fault.until_ns < BEYOND_NS and not fault.lasts_ns:
            clock.expect(fault.until_ns)  # the end of the window is known to be coming
        return 0


cdef bint _takes_effect(const Pending* pending, const Try* now) noexcept:
    """Whether a fault still has something to affect at the end of the work, after what other faults did."""
    if pending.timing == AT_BREAK:
        return pending.at_ns <= now.duration_ns - now.slowed_ns
    if pending.timing == WITH_WORK:
        return now.work != NOTHING
    return pending.timing != WITH_DATA or now.work != NOTHING or now.reply == SUCCESS


cdef int _log(Clock clock, Fault fault, Site site, const Visit* visit, int32_t op) except -1:
    """Logs a hit. `op` is the operation's id + 1, or 0 if the fault hits only a resource."""
    cdef Entry entry = Entry(
        clock.now_ns, fault.visits, <int>HIT, site.index, visit.item, visit.resource, visit.attempt, fault.index, 0, 0
    )
    clock.ledger.hits.add(&entry)
    return clock.record(HIT, site.index, entry.item, entry.resource, entry.attempt, fault.index, op, fault.visits)
