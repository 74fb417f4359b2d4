"""Accounts for a cluster's processor-hours: useful, redone, saving, restoring, down and idle."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t

from chaos._core.base.table cimport Table
from chaos._core.kernel.clock cimport OUT_OF_TIME
from chaos._core.kernel.kernel cimport Kernel
from chaos._core.parts.allocator cimport Allocator
from chaos._core.parts.requests cimport Requests
from chaos._core.records.checkpoints cimport Savings
from chaos._core.records.ledger cimport EFFECT_MASK, IS_FLAWED
from chaos._core.records.operation cimport ABANDONED, FLAWED, FREE, NEVER, RUNNING, SUCCESS, WATCHED, WHOLE, Op
from chaos._core.records.site cimport Site

cdef double HOUR_NS = 3.6e12


@cython.final
cdef class Hours:
    """A cluster's accounts. Useful time is the length of the jobs that were done.

    Redone time is the rest of the time for which jobs held processors, apart from saving and restoring checkpoints.
    """

    def __init__(self, Kernel kernel, Site site, Requests requests, Allocator allocator):
        self.k, self.site, self.requests, self.allocator = kernel, site, requests, allocator
        self.interruptions = Table(sizeof(Interruption))

    cdef int count_restart(self, const Op* op, int32_t size) except -1:
        """Adds the time for which an interrupted job has waited to start again."""
        cdef Interruption* interruption = <Interruption*>self.interruptions.data + op.item
        if interruption.waits_since_ns:
            self.waited += <double>size * (self.k.now_ns + 1 - interruption.waits_since_ns)
            interruption.waits_since_ns = 0
        return 0

    cdef int count_more(self, Op* op, int32_t size) except -1:
        """Accounts for the hours of an attempt that failed, or had checkpoints."""
        cdef bint is_done = op.now.work == WHOLE and op.now.committed
        cdef int64_t wasted_ns = 0 if is_done else self.k.now_ns - op.now.started_ns
        cdef Savings savings = self.k.final_savings(op)
        cdef Interruption* interruption
        self.saving += <double>size * savings.saving_ns
        self.restoring += <double>size * savings.restoring_ns
        if op.item >= 0:
            interruption = <Interruption*>self.interruptions.at(op.item)
            if is_done:  # the work that it resumed from was useful after all
                wasted_ns = -min(savings.resumed_ns, interruption.wasted_ns)
            interruption.wasted_ns += wasted_ns
            if op.sibling == NULL and not (is_done and op.now.reply == SUCCESS):
                interruption.waits_since_ns = self.k.now_ns + 1
        self.wasted += <double>size * wasted_ns
        return 0

    cdef double count_unfinished(self) except -1:
        """Counts the jobs that the end of the run found running or waiting to start again.

        Returns the work that they have done and not lost, if the run ended at its time limit; otherwise 0.
        """
        cdef Op* op
        cdef Savings savings
        cdef Py_ssize_t index
        cdef int32_t size
        cdef int64_t kept_ns, ran_ns
        kept = {}
        for index in range(self.k.op_table.rows):
            op = self.k.ops[index]
            if op.phase in (FREE, ABANDONED) or op.site != <void*>self.site or op.role == WATCHED:
                continue
            size, kept_ns = self.requests.size_of(~op.id), op.checkpoints.saved_ns
            self.job_starts(op, size)
            if op.phase == RUNNING and not op.now.released:
                savings, ran_ns = self.k.final_savings(op), self.k.now_ns - op.now.started_ns
                self.held += <double>size * ran_ns
                self.saving += <double>size * savings.saving_ns
                self.restoring += <double>size * savings.restoring_ns
                if not (op.now.duration_ns == NEVER or op.now.stuck or op.now.committed or op.now.work == FLAWED):
                    ran_ns -= max(savings.saving_ns + savings.restoring_ns, op.now.slowed_ns)
                    kept_ns = min(savings.resumed_ns + max(ran_ns, 0), op.nominal_ns)
            if op.item >= 0 and not self.k.ledger.is_whole(op.item):
                kept[op.item] = max(kept.get(op.item, 0), <double>size * kept_ns)
        return sum(kept.values()) if self.k.ending == OUT_OF_TIME else 0

    cdef dict metrics(self, int64_t span_ns, int32_t items):
        """The accounts as metrics. Call it once, when the run is over."""
        cdef int32_t item
        cdef double useful = self.count_unfinished()
        cdef double total = <double>max(span_ns, 0) * self.allocator.processor_count
        cdef double down = self.allocator.count_unusable(0)
        cdef const uint8_t* states = self.k.ledger.state
        cdef const int32_t* size = self.requests.size
        cdef const int64_t* duration_ns = self.requests.duration_ns
        for item in range(items):
            if states[item] & EFFECT_MASK and not states[item] & IS_FLAWED:
                useful += <double>(size[item] if size != NULL else 1) * duration_ns[item]
        return {
            "utilisation": min(self.held / total, 1) if total else 0.0,
            "wasted_processor_hours": max(self.wasted, 0) / HOUR_NS,
            "useful_hours": useful / HOUR_NS,
            "redone_hours": _rest(self.held, useful + self.saving + self.restoring) / HOUR_NS,
            "saving_hours": self.saving / HOUR_NS,
            "restoring_hours": self.restoring / HOUR_NS,
            "down_hours": down / HOUR_NS,
            "idle_hours": _rest(total, self.held + down) / HOUR_NS,
            "effective_time": 1 - _rest(self.held + self.waited, useful) / (self.held + self.waited or 1),
        }


cdef double _rest(double whole, double part) noexcept:
    """The difference, or 0 if it is only the rounding error of sums that were added in two orders."""
    return 0 if abs(whole - part) <= 1e-11 * whole else whole - part
