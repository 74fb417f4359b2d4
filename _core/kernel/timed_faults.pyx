"""Faults that fire at a time of their own: those at a site of resources with `every`, `during` or `outages`.

A fault with `every` fires periodically. Each firing (the method `tick`) picks one resource or its `group`. A fault with
only a window hits all its resources as the window opens. A plain crash (`Fault.is_plain_crash`) just takes the resource
down, busy or idle. Any other fault hits the work that is running there, and then also work that starts later: until the
window closes, or until that firing has hit something.

These are *background* events. If no others are pending, the run goes on only if a fault could end some hung work.
"""

cimport cython
from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint64_t

from chaos._core.base.draws cimport BEYOND_NS, below, draw, later, mix
from chaos._core.base.table cimport Table
from chaos._core.kernel.clock cimport EARLY, FAULT_FIRES, FAULT_PRIORITY, NORMAL, OUTAGE_BEGINS, WORK_ENDS
from chaos._core.kernel.operations cimport Operations
from chaos._core.records.faults cimport (
    AT_BREAK, AT_ONCE, EFFECT_CRASH, EFFECT_HANG, FOR_TARGET, PER_RESOURCE, Fault, Outage, Visit,
)
from chaos._core.records.ledger cimport IS_DOWN, IS_QUARANTINED
from chaos._core.records.operation cimport IS_HELD, NEVER, NO_TEXT, NOBODY, NOTHING, OPEN, REMOTE, RUNNING, Op
from chaos._core.records.policy cimport ON_FAILURE
from chaos._core.records.site cimport Site


@cython.final
cdef class FaultTimer:
    """The state of one timed fault at one site of resources."""

    def __init__(self, Fault fault, Site site, int32_t index, Table homes):
        self.fault, self.site, self.index, self.homes = fault, site, index, homes
        if fault.resources is not None or fault.per == PER_RESOURCE or homes is not None:
            self.targets = Table(sizeof(int32_t))

    cdef int32_t count_targets(self, int32_t resources) except -1:
        """How many resources the fault can hit. Each is examined only once, so a hit's cost is constant."""
        if self.targets is None:
            return resources
        while self.listed < resources:
            if self.is_target(self.listed):
                (<int32_t*>self.targets.at(self.targets.rows))[0] = self.listed
            self.listed += 1
        return self.targets.rows

    cdef bint is_target(self, int32_t resource) except -1:
        cdef Fault fault = self.fault
        cdef Visit visit = Visit(0, 0, NOBODY, resource, 0, 0, -1)
        if self.homes is not None and (<int32_t*>self.homes.at(resource))[0] != self.site.index + 1:
            return False
        if fault.resources is not None and not fault.resources.flagged(resource):
            return False
        return fault.per != PER_RESOURCE or not fault.is_spared_by_rate(&visit)

    cdef int32_t target(self, int32_t place) noexcept:
        return place if self.targets is None else (<int32_t*>self.targets.data)[place]


@cython.final
cdef class TimedFaults:
    """The timers of a run's timed faults. The kernel makes one as it starts, if there are any such faults."""

    def __init__(self, Operations kernel):
        cdef Site site
        cdef Fault fault
        cdef FaultTimer timer
        cdef bint has_several = sum([site.is_resource for site in kernel.sites.values()]) > 1
        self.k, self.timers, self.frees_work_at = kernel, [], -1
        for site in kernel.sites.values():
            for fault in site.timed_faults:
                timer = FaultTimer(fault, site, len(self.timers), kernel.home_table if has_several else None)
                self.timers.append(timer)
                if fault.periodic:
                    self.schedule(timer, fault.due_ns, FAULT_PRIORITY)
                    fault.due_ns = INT64_MAX
                elif not (fault.lasts_ns or fault.has_mtbf or fault.outages is not None):
                    self.schedule(timer, fault.from_ns, FAULT_PRIORITY)
        for timer in self.timers:
            if timer.fault.outages is not None:
                self.schedule_outage(timer)

    cdef int window_opens(self, Fault fault) except -1:
        cdef FaultTimer timer
        for timer in self.timers:
            if timer.fault is fault and not (fault.periodic or fault.has_mtbf or fault.outages is not None):
                timer.swept = 0
                self.schedule(timer, 0, FAULT_PRIORITY)
        return 0

    cdef int resources_added(self) except -1:
        """Applies open windows to new resources.

        Users' code adds a resource when it first names it, but the resource counts as having existed all along.
        """
        cdef FaultTimer timer
        for timer in self.timers:
            if timer.openings and not timer.scheduled and timer.fault.is_open(self.k.now_ns):
                self.schedule(timer, 0, EARLY)
        return 0

    cdef int schedule(self, FaultTimer timer, int64_t delay_ns, int priority) except -1:
        self.k.background += 1
        timer.scheduled += 1
        return self.k.queue.push(later(self.k.now_ns, delay_ns), priority, FAULT_FIRES, timer.index, 0)

    cdef int fire(self, int32_t index) except -1:
        cdef FaultTimer timer = self.timers[index]
        cdef Fault fault = timer.fault
        self.k.background -= 1
        timer.scheduled -= 1
        if not (fault.periodic and fault.is_open(self.k.now_ns)):
            self.frees_work_at = -1  # it may never fire again, so `could_free_work` must search anew
        if not fault.periodic:
            return self.sweep(timer)
        if fault.is_open(self.k.now_ns):
            self.tick(timer)
        if fault.lasts_ns or self.k.now_ns < fault.until_ns:
            self.schedule(timer, fault.next_gap_ns(), FAULT_PRIORITY)
        return 0

    cdef int tick(self, FaultTimer timer) except -1:
        """Hits one random target.

        It draws among all targets, and picks another only if that one cannot be hit. So other faults seldom change
        the victim.
        """
        cdef Fault fault = timer.fault
        cdef uint64_t bits = draw(mix(fault.stream + <int>FOR_TARGET), fault.ticks, 0, 0)
        cdef int32_t step = 0, count = timer.count_targets(self.k.ledger.resource_table.rows)
        cdef int32_t first = below(bits, count), resource = timer.target(first) if count else NOBODY
        while resource >= 0 and not self.can_hit(resource):
            if timer.targets is None:
                resource = self.k.any_in_service(mix(bits))
            else:
                step += 1
                resource = timer.target((first + step) % count) if step < count else NOBODY
        self.k.spend(step)
        fault.due_ns = self.k.now_ns
        return self.hit_group(timer, resource, fault.ticks) if resource >= 0 else 0

    cdef int sweep(self, FaultTimer timer) except -1:
        """Hits each target that has not yet met the open window."""
        cdef int32_t place, first = timer.swept
        timer.openings += first == 0
        timer.swept = timer.count_targets(self.k.ledger.resource_table.rows)
        for place in range(first, timer.swept):
            self.hit_group(timer, timer.target(place), timer.openings)
        return self.k.spend(timer.swept - first)

    cdef bint can_hit(self, int32_t resource) except -1:
        """Whether the resource is up. A quarantined one cannot be hit once its last work has ended."""
        cdef int state = self.k.ledger.resources[resource]
        return not state & IS_DOWN and (not state & IS_QUARANTINED or len(self.k.system.work_on(resource)) > 0)

    cdef int hit_group(self, FaultTimer timer, int32_t resource, int64_t turn) except -1:
        """Hits the resource and the others of its group. The rate spares all of them or none.

        `turn` numbers the periodic firing, the opening of the window or the `mtbf` failure, and keys the draws.
        """
        cdef Fault fault = timer.fault
        cdef int32_t first = resource - resource % fault.group
        cdef Visit visit = Visit(self.k.now_ns, 0, NOBODY, first, 0, <int32_t>turn, -1)
        if fault.is_plain_crash() and fault.per != PER_RESOURCE and fault.is_spared_by_rate(&visit):
            return 0
        for resource in range(first, min(first + fault.group, self.k.ledger.resource_table.rows)):
            if timer.is_target(resource):
                self.hit_resource(timer, resource, turn)
        return 0

    cdef int hit_resource(self, FaultTimer timer, int32_t resource, int64_t turn) except -1:
        cdef Fault fault = timer.fault
        cdef bint has_hit = False, is_in_reach = self.can_hit(resource)
        cdef int32_t cause = timer.site.crashed_text if fault.message == NO_TEXT else fault.message
        if fault.is_plain_crash():
            if is_in_reach:
                self.k.hits.hit_resource(self.k, fault, timer.site, resource)
            # A fault with its own repair time, or an announced one, extends an outage under way.
            elif not (self.k.is_down(resource) and (fault.repairs or fault.announced)):
                return 0
            return self.k.crash(timer.site, resource, cause, fault.down_ns(resource, turn, self.k.now_ns))
        if not is_in_reach:
            return 0
        for op_id in self.k.system.work_on(resource):
            # One firing hits all the work there.
            fault.due_ns = self.k.now_ns if fault.periodic or fault.has_mtbf else 0
            has_hit |= self.hit_midway(timer, self.k.ops[<int32_t>op_id], resource)
        if fault.has_mtbf and fault.broken is not None:
            (<char*>fault.broken.at(resource))[0] = True
        if fault.has_mtbf or has_hit and fault.periodic:
            fault.due_ns = INT64_MAX
        return 0

    cdef bint hit_midway(self, FaultTimer timer, Op* op, int32_t resource) except -1:
        """Offers a running attempt to the fault. Returns whether the fault selected it."""
        cdef Fault fault = timer.fault
        cdef bint is_open = op.nominal_ns == OPEN
        if (
            op.phase != RUNNING or op.now.committed or op.now.killed or op.now.refused or (is_open and op.ticket)
            or (<Site>op.site).runs_on is not timer.site
            or op.now.started_ns == self.k.now_ns  # it began in this instant, and was offered to the faults then
            or (op.now.duration_ns == NEVER and not fault.breaks())
        ):
            return False
        cdef Visit visit = Visit(
            self.k.now_ns, (<Site>op.site).key, op.item, resource, op.ordinal,
            # A serial number that varies with the resource and the firing, so that each offer has its own draws.
            op.serial + resource + <int32_t>((fault.ticks or fault.visits) << 16), -1,
        )
        if not fault.selects(&visit, op):
            return False
        if fault.effect == EFFECT_HANG and fault.timing() == AT_ONCE:
            self.k.keep_saves(op)
        self.k.hits.hit(self.k, fault, timer.site, op, &visit)
        if op.attachments & IS_HELD and fault.timing() != AT_BREAK:
            return True
        if op.ticket:
            self.k.queue.cancel(op.ticket)
            op.ticket = 0
        if op.now.duration_ns != NEVER and (not is_open or op.now.work == NOTHING):
            op.ticket = self.k.schedule(0 if is_open else self.k.time_left_ns(op), NORMAL, WORK_ENDS, op.id)
        return True

    cdef int schedule_outage(self, FaultTimer timer) except -1:
        cdef Table outages = timer.fault.outages
        if timer.swept == outages.rows:
            self.frees_work_at = -1
            return 0
        self.k.background += 1
        timer.scheduled += 1
        cdef int64_t from_ns = (<Outage*>outages.data)[timer.swept].from_ns
        return self.k.queue.push(from_ns, FAULT_PRIORITY, OUTAGE_BEGINS, timer.index, 0)

    cdef int outage_begins(self, int32_t index) except -1:
        """Begins a recorded outage.

        One that kills nothing is a drain: running work ends, and no more is given.
        """
        cdef FaultTimer timer = self.timers[index]
        cdef Fault fault = timer.fault
        cdef Outage outage = (<Outage*>fault.outages.data)[timer.swept]
        cdef Visit visit = Visit(self.k.now_ns, 0, NOBODY, outage.resource, 0, timer.swept, -1)
        cdef int64_t down_ns = BEYOND_NS if outage.until_ns == BEYOND_NS else outage.until_ns - self.k.now_ns
        self.k.background -= 1
        timer.scheduled -= 1
        timer.swept += 1
        self.schedule_outage(timer)
        if not 0 <= outage.resource < self.k.ledger.resource_table.rows or not timer.is_target(outage.resource):
            return 0
        if not fault.is_open(self.k.now_ns) or fault.is_spared_by_rate(&visit):
            return 0
        if not self.k.is_down(outage.resource):
            self.k.hits.hit_resource(self.k, fault, timer.site, outage.resource)
        if not outage.kills:
            return self.k.quarantine(outage.resource, NEVER if down_ns == BEYOND_NS else down_ns)
        return self.k.crash(
            timer.site, outage.resource, timer.site.crashed_text if fault.message == NO_TEXT else fault.message,
            down_ns,
        )

    cdef bint could_free_work(self) except -1:
        """Whether a fault that is still to fire could end a stuck attempt, and the run go on from there."""
        cdef FaultTimer timer
        cdef int64_t state = self.k.progress + self.k.ledger.all_attempts + self.k.interruptions
        if state != self.frees_work_at:  # so that a million firings on idle resources cost one search
            self.frees_work_at, self.frees_work = state, False
            for timer in self.timers:
                self.frees_work = self.frees_work or self.could_free(timer)
        return self.frees_work

    cdef bint could_free(self, FaultTimer timer) except -1:
        """`could_free_work` for one fault. An attempt is stuck if it has no pending event (no `ticket`)."""
        cdef Fault fault = timer.fault
        cdef Visit visit
        cdef Op* op
        cdef Site site
        cdef int32_t place
        if not timer.scheduled or self.k.now_ns >= fault.until_ns or not fault.breaks():
            return False
        for place in range(timer.count_targets(self.k.ledger.resource_table.rows)):
            for op_id in self.k.system.work_on(timer.target(place)):
                op = self.k.ops[<int32_t>op_id]
                site = <Site>op.site
                visit = Visit(0, 0, op.item, timer.target(place), op.ordinal, 0, -1)
                if op.ticket or not self.k.may_terminate(op):
                    continue
                if not fault.is_plain_crash() and (
                    op.phase != RUNNING or op.now.committed or site.runs_on is not timer.site
                    or not fault.could_select(&visit)
                ):
                    continue
                # With nobody to handle the failure, the fault would only turn a hang into an abort.
                if site.hooks & ON_FAILURE or site.propagates or op.role == REMOTE or fault.silent or (
                    fault.effect == EFFECT_CRASH and (self.k.system.reassigns or site.by_resource)
                ):
                    return True
        return False
