"""Faults that strike by the clock: those at a resource's own site that have `every` or `during`. wear.pyx adds
those with `mtbf` or `outages`.

A tick of `every` picks one resource, or its `group`; a window strikes all as it opens. A plain crash takes the
resource down, busy or idle, and that is all it does. Any other fault hits the work that is running there,
and goes on to select work as it starts: until the window closes, or until the tick has hit something.

These events are in the *background*: alone they keep a run going only if they could free its stuck work.
"""

from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint64_t

from chaos._core.kernel.clock cimport EARLY, FAULT_STRIKES, NORMAL, STRIKING, WORK_ENDS
from chaos._core.base.draws cimport below, draw, later, mix
from chaos._core.records.faults cimport AT_BREAK, AT_ONCE, EFFECT_CRASH, EFFECT_HANG, PER_RESOURCE, Visit, Fault
from chaos._core.records.ledger cimport IS_DOWN, IS_QUARANTINED
from chaos._core.records.operation cimport IS_HELD, NEVER, NO_TEXT, NOBODY, NOTHING, OPEN, REMOTE, RUNNING, Op
from chaos._core.records.policy cimport ON_FAILURE
from chaos._core.records.site cimport Site
from chaos._core.base.table cimport Table


cdef class Striker:
    """The state of one fault's clock at one site."""

    def __init__(self, Fault fault, Site site, int32_t index, Table homes):
        self.fault, self.site, self.index, self.homes = fault, site, index, homes
        if fault.resources is not None or fault.per == PER_RESOURCE or homes is not None:
            self.targets = Table(sizeof(int32_t))

    cdef int32_t count_targets(self, int32_t resources) except -1:
        """Each resource is examined once in the run, so that a strike costs the same on any machine."""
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
        return fault.per != PER_RESOURCE or not fault.lucky(&visit)

    cdef int32_t target(self, int32_t place) noexcept:
        return place if self.targets is None else (<int32_t*>self.targets.data)[place]


cdef class Strikes(Operations):
    """The layer of the kernel that runs the faults' own clocks."""

    def __cinit__(self):
        self.strikers, self.frees_work_at = [], -1

    cdef int start_clocks(self) except -1:
        cdef Site site
        cdef Fault fault
        cdef Striker striker
        cdef bint has_several = sum([site.is_resource for site in self.sites.values()]) > 1
        for site in self.sites.values():
            for fault in site.clocked_faults:
                striker = Striker(fault, site, len(self.strikers), self.home_table if has_several else None)
                self.strikers.append(striker)
                if fault.periodic:
                    self.schedule_strike(striker, fault.due_ns, STRIKING)
                    fault.due_ns = INT64_MAX
                elif not (fault.lasts_ns or fault.wears or fault.outages is not None):
                    self.schedule_strike(striker, fault.from_ns, STRIKING)
        return 0

    cdef int window_opens(self, Fault fault) except -1:
        cdef Striker striker
        for striker in self.strikers:
            if striker.fault is fault and not (fault.periodic or fault.wears or fault.outages is not None):
                striker.swept = 0
                self.schedule_strike(striker, 0, STRIKING)
        return 0

    cpdef int add_resources(self, int64_t count) except -1:
        """Users' code names a resource when it first needs it. It was there when the window opened."""
        cdef Striker striker
        Operations.add_resources(self, count)
        for striker in self.strikers:
            if striker.openings and not striker.scheduled and striker.fault.is_open(self.now_ns):
                self.schedule_strike(striker, 0, EARLY)
        return 0

    cdef int came_up(self, int32_t resource) except -1:
        """The resource is as good as new: what a sticky fault did to it is gone."""
        cdef Fault fault
        for fault in self.faults:
            if fault.broken is not None and fault.broken.flagged(resource):
                fault.broken.data[resource] = False
        return Operations.came_up(self, resource)

    cdef int schedule_strike(self, Striker striker, int64_t delay_ns, int priority) except -1:
        self.background += 1
        striker.scheduled += 1
        return self.queue.push(later(self.now_ns, delay_ns), priority, FAULT_STRIKES, striker.index, 0)

    cdef int strike(self, int32_t index) except -1:
        cdef Striker striker = self.strikers[index]
        cdef Fault fault = striker.fault
        self.background -= 1
        striker.scheduled -= 1
        if not (fault.periodic and fault.is_open(self.now_ns)):
            self.frees_work_at = -1  # this fault may have had its last chance
        if not fault.periodic:
            return self.sweep(striker)
        if fault.is_open(self.now_ns):
            self.tick(striker)
        if fault.lasts_ns or self.now_ns < fault.until_ns:
            self.schedule_strike(striker, fault.next_gap_ns(), STRIKING)
        return 0

    cdef int tick(self, Striker striker) except -1:
        """The first draw is among all the targets, so that a tick's victim seldom depends on other faults."""
        cdef Fault fault = striker.fault
        cdef uint64_t bits = draw(mix(fault.stream + 3), fault.ticks, 0, 0)
        cdef int32_t step = 0, count = striker.count_targets(self.ledger.resource_table.rows)
        cdef int32_t first = below(bits, count), resource = striker.target(first) if count else NOBODY
        while resource >= 0 and not self.can_strike(resource):
            if striker.targets is None:
                resource = self.any_in_service(mix(bits))
            else:
                step += 1
                resource = striker.target((first + step) % count) if step < count else NOBODY
        self.spend(step)
        fault.due_ns = self.now_ns
        return self.strike_group(striker, resource, fault.ticks) if resource >= 0 else 0

    cdef int sweep(self, Striker striker) except -1:
        """Strikes each target that has not yet met the open window."""
        cdef int32_t place, first = striker.swept
        striker.openings += first == 0
        striker.swept = striker.count_targets(self.ledger.resource_table.rows)
        for place in range(first, striker.swept):
            self.strike_group(striker, striker.target(place), striker.openings)
        return self.spend(striker.swept - first)

    cdef bint can_strike(self, int32_t resource) except -1:
        """A quarantined resource is out of reach once its last work has ended."""
        cdef int state = self.ledger.resources[resource]
        return not state & IS_DOWN and (not state & IS_QUARANTINED or len(self.system.work_on(resource)) > 0)

    cdef int strike_group(self, Striker striker, int32_t resource, int64_t turn) except -1:
        """Strikes the resource and the others of its group. The rate spares all of them or none."""
        cdef Fault fault = striker.fault
        cdef int32_t first = resource - resource % fault.group
        cdef Visit visit = Visit(self.now_ns, 0, NOBODY, first, 0, <int32_t>turn, -1)
        if fault.keeps_time() and fault.per != PER_RESOURCE and fault.lucky(&visit):
            return 0
        for resource in range(first, min(first + fault.group, self.ledger.resource_table.rows)):
            if striker.is_target(resource):
                self.strike_resource(striker, resource, turn)
        return 0

    cdef int strike_resource(self, Striker striker, int32_t resource, int64_t turn) except -1:
        cdef Fault fault = striker.fault
        cdef bint has_hit = False, is_in_reach = self.can_strike(resource)
        cdef int32_t cause = striker.site.crashed_text if fault.message == NO_TEXT else fault.message
        if fault.keeps_time():
            if is_in_reach:
                self.hit_resource(fault, striker.site, resource)
            elif not (self.is_down(resource) and (fault.repairs or fault.announced)):  # else it extends the outage
                return 0
            return self.crash(striker.site, resource, cause, fault.down_ns(resource, turn, self.now_ns))
        if not is_in_reach:
            return 0
        for op_id in self.system.work_on(resource):
            fault.due_ns = self.now_ns if fault.periodic or fault.wears else 0  # one tick hits all the work there
            has_hit |= self.hit_midway(striker, self.ops[<int32_t>op_id], resource)
        if fault.wears and fault.broken is not None:
            (<char*>fault.broken.at(resource))[0] = True
        if fault.wears or has_hit and fault.periodic:
            fault.due_ns = INT64_MAX
        return 0

    cdef bint hit_midway(self, Striker striker, Op* op, int32_t resource) except -1:
        """Offers a running attempt to the fault. Returns whether the fault selected it."""
        cdef Fault fault = striker.fault
        cdef bint is_open = op.nominal_ns == OPEN
        if (
            op.phase != RUNNING or op.now.committed or op.now.killed or op.now.refused or (is_open and op.ticket)
            or (<Site>op.site).runs_on is not striker.site
            or op.now.started_ns == self.now_ns  # it has just crossed the site
            or (op.now.duration_ns == NEVER and not fault.breaks())
        ):
            return False
        cdef Visit visit = Visit(
            self.now_ns, (<Site>op.site).key, op.item, resource, op.ordinal,
            op.serial + resource + <int32_t>((fault.ticks or fault.visits) << 16), -1,
        )
        if not fault.selects(&visit, op):
            return False
        if fault.effect == EFFECT_HANG and fault.moment() == AT_ONCE:
            self.keep_saves(op)
        self.hit(fault, striker.site, op, &visit)
        if op.ties & IS_HELD and fault.moment() != AT_BREAK:
            return True
        if op.ticket:
            self.queue.cancel(op.ticket)
            op.ticket = 0
        if op.now.duration_ns != NEVER and (not is_open or op.now.work == NOTHING):
            op.ticket = self.schedule(0 if is_open else self.time_left_ns(op), NORMAL, WORK_ENDS, op.id)
        return True

    cdef bint could_free_work(self) except -1:
        """Whether a strike that is still to come could end a stuck attempt, and the run go on from there."""
        cdef Striker striker
        cdef int64_t state = self.progress + self.ledger.all_attempts + self.interruptions
        if state != self.frees_work_at:  # so that a million ticks on idle resources cost one search
            self.frees_work_at, self.frees_work = state, False
            for striker in self.strikers:
                self.frees_work = self.frees_work or self.could_free(striker)
        return self.frees_work

    cdef bint could_free(self, Striker striker) except -1:
        cdef Fault fault = striker.fault
        cdef Visit visit
        cdef Op* op
        cdef Site site
        cdef int32_t place
        if not striker.scheduled or self.now_ns >= fault.until_ns or not fault.breaks():
            return False
        for place in range(striker.count_targets(self.ledger.resource_table.rows)):
            for op_id in self.system.work_on(striker.target(place)):
                op = self.ops[<int32_t>op_id]
                site = <Site>op.site
                visit = Visit(0, 0, op.item, striker.target(place), op.ordinal, 0, -1)
                if op.ticket or not self.is_hopeful(op):
                    continue
                if not fault.keeps_time() and (
                    op.phase != RUNNING or op.now.committed or site.runs_on is not striker.site
                    or not fault.could_select(&visit)
                ):
                    continue
                # With nobody to handle the failure, the strike would only turn a hang into an abort.
                if site.hooks & ON_FAILURE or site.propagates or op.role == REMOTE or fault.silent or (
                    fault.effect == EFFECT_CRASH and (self.system.reassigns or site.by_resource)
                ):
                    return True
        return False
