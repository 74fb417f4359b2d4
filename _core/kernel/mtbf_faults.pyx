"""Failures as machines have them: each resource on a clock of its own (`mtbf`), or as recorded (`outages`).

A clock runs while its resource is up, and stands still while it is down for any reason. The clock of a
group runs while any member is up. Each is one event in the queue, so a failure costs the same on any machine.
"""

from libc.stdint cimport int32_t, int64_t

from chaos._core.kernel.clock cimport OUTAGE_BEGINS, STRIKING, WEARS_OUT
from chaos._core.base.draws cimport BEYOND_NS, draw, later, mix, sample
from chaos._core.records.faults cimport Visit, Fault, Outage
from chaos._core.records.ledger cimport IS_DOWN
from chaos._core.records.operation cimport NEVER, NO_TEXT, NOBODY
from chaos._core.kernel.timed_faults cimport Striker, Strikes
from chaos._core.base.table cimport Table


cdef class Wear(Strikes):
    """The layer of the kernel that runs the resources' own clocks, and replays outages."""

    cdef int start_clocks(self) except -1:
        cdef Striker striker
        cdef int32_t resource
        Strikes.start_clocks(self)
        for striker in self.strikers:
            if striker.fault.outages is not None:
                self.schedule_outage(striker)
            elif striker.fault.wears:
                if not self.counts_uptime:
                    self.wearing, self.lifetimes, self.counts_uptime = [], Table(sizeof(Lifetime)), True
                self.wearing.append(striker)
                striker.lifetimes, striker.counted = Table(sizeof(int32_t)), Table(1)
        for resource in range(self.ledger.resource_table.rows if self.counts_uptime else 0):
            self.uptime_changes(resource)
        return 0

    cpdef int add_resources(self, int64_t count) except -1:
        cdef int32_t resource, first = self.ledger.resource_table.rows
        Strikes.add_resources(self, count)
        for resource in range(first, first + count if self.counts_uptime else 0):
            self.uptime_changes(resource)
        return 0

    cpdef int switch_on(self, int32_t resource) except -1:
        """A new machine has a new clock, unless it shares its group's."""
        cdef Striker striker
        cdef Lifetime* lifetime
        cdef int32_t known
        for striker in self.wearing or ():
            known = (<int32_t*>striker.lifetimes.at(resource))[0] if striker.fault.group == 1 else 0
            if known:
                lifetime = <Lifetime*>self.lifetimes.data + (known - 1)
                lifetime.turn += 1
                lifetime.ns = _drawn_ns(striker.fault, resource, lifetime.turn)
        return Strikes.switch_on(self, resource)

    cdef int uptime_changes(self, int32_t resource) except -1:
        cdef Striker striker
        cdef bint wears
        for striker in self.wearing:
            wears = not self.ledger.resources[resource] & IS_DOWN and striker.is_target(resource)
            if wears != striker.counted.flagged(resource):
                (<char*>striker.counted.at(resource))[0] = wears
                self.count_up(striker, resource, 1 if wears else -1)
        return 0

    cdef int count_up(self, Striker striker, int32_t resource, int change) except -1:
        cdef int32_t group = resource // striker.fault.group
        cdef int32_t* known = <int32_t*>striker.lifetimes.at(group)
        cdef Lifetime* lifetime
        if not known[0]:
            known[0] = self.lifetimes.rows + 1
            lifetime = <Lifetime*>self.lifetimes.at(known[0] - 1)
            lifetime[0] = Lifetime(_drawn_ns(striker.fault, group, 0), 0, striker.index, group, 0, 0)
        lifetime = <Lifetime*>self.lifetimes.data + (known[0] - 1)
        lifetime.up += change
        if lifetime.up or not lifetime.ticket:
            return self.run_clock(striker, known[0] - 1)
        self.queue.cancel(lifetime.ticket)
        lifetime.ticket, lifetime.ns = 0, lifetime.ns - self.now_ns
        self.background -= 1
        striker.scheduled -= 1
        self.frees_work_at = -1
        return 0

    cdef int run_clock(self, Striker striker, int32_t row) except -1:
        """Lets it run, if something of its group is up and its fault's window has not closed for good."""
        cdef Lifetime* lifetime = <Lifetime*>self.lifetimes.data + row
        cdef int64_t due_ns = later(self.now_ns, lifetime.ns)
        if lifetime.ticket or not lifetime.up:
            return 0
        if due_ns == BEYOND_NS or due_ns >= striker.fault.until_ns and not striker.fault.lasts_ns:
            self.frees_work_at = -1
            return 0
        lifetime.ticket, lifetime.ns = self.schedule(lifetime.ns, STRIKING, WEARS_OUT, row), due_ns
        self.background += 1
        striker.scheduled += 1
        return 0

    cdef int wears_out(self, int32_t row) except -1:
        cdef Lifetime* lifetime = <Lifetime*>self.lifetimes.data + row
        cdef Striker striker = self.strikers[lifetime.striker]
        cdef Fault fault = striker.fault
        self.background -= 1
        striker.scheduled -= 1
        lifetime.ticket, lifetime.turn = 0, lifetime.turn + 1
        lifetime.ns = _drawn_ns(fault, lifetime.group, lifetime.turn)
        self.run_clock(striker, row)  # it stops again at once if the strike takes its group down
        if not fault.is_open(self.now_ns):
            return 0
        return self.strike_group(striker, lifetime.group * fault.group, lifetime.turn)

    cdef int schedule_outage(self, Striker striker) except -1:
        cdef Table outages = striker.fault.outages
        if striker.swept == outages.rows:
            self.frees_work_at = -1
            return 0
        self.background += 1
        striker.scheduled += 1
        cdef int64_t from_ns = (<Outage*>outages.data)[striker.swept].from_ns
        return self.queue.push(from_ns, STRIKING, OUTAGE_BEGINS, striker.index, 0)

    cdef int outage_begins(self, int32_t index) except -1:
        """An outage that kills nothing is a drain: the resource finishes its work, and is given no more."""
        cdef Striker striker = self.strikers[index]
        cdef Fault fault = striker.fault
        cdef Outage outage = (<Outage*>fault.outages.data)[striker.swept]
        cdef Visit visit = Visit(self.now_ns, 0, NOBODY, outage.resource, 0, striker.swept, -1)
        cdef int64_t down_ns = BEYOND_NS if outage.until_ns == BEYOND_NS else outage.until_ns - self.now_ns
        self.background -= 1
        striker.scheduled -= 1
        striker.swept += 1
        self.schedule_outage(striker)
        if not 0 <= outage.resource < self.ledger.resource_table.rows or not striker.is_target(outage.resource):
            return 0
        if not fault.is_open(self.now_ns) or fault.lucky(&visit):
            return 0
        if not self.is_down(outage.resource):
            self.hit_resource(fault, striker.site, outage.resource)
        if not outage.kills:
            return self.quarantine(outage.resource, NEVER if down_ns == BEYOND_NS else down_ns)
        return self.crash(
            striker.site, outage.resource, striker.site.crashed_text if fault.message == NO_TEXT else fault.message,
            down_ns,
        )


cdef inline int64_t _drawn_ns(Fault fault, int32_t group, int32_t turn) noexcept:
    return max(sample(&fault.mtbf, draw(mix(fault.stream + 4), group, turn, 0)), 1)
