"""Faults with an `mtbf`: each resource, or group of them, fails after a random time in service of its own.

The countdown runs while the resource is up, and pauses while it is down for any reason. A group's countdown runs
while any member is up. Each countdown is one event in the queue, so a failure's cost does not grow with the cluster.
"""

cimport cython
from libc.stdint cimport int32_t, int64_t

from chaos._core.base.draws cimport BEYOND_NS, draw, later, mix, sample
from chaos._core.base.table cimport Table
from chaos._core.kernel.clock cimport FAULT_PRIORITY, MTBF_EXPIRES
from chaos._core.kernel.timed_faults cimport FaultTimer, TimedFaults
from chaos._core.records.faults cimport FOR_MTBF, Fault
from chaos._core.records.ledger cimport IS_DOWN


@cython.final
cdef class MtbfFaults:
    """The times to failure of a run's resources. The kernel makes one as it starts, if a fault has an `mtbf`."""

    def __init__(self, TimedFaults timed):
        cdef FaultTimer timer
        self.k, self.timed, self.lifetimes = timed.k, timed, Table(sizeof(Lifetime))
        self.timers = [timer for timer in timed.timers if timer.fault.has_mtbf]
        for timer in self.timers:
            timer.lifetimes, timer.counted = Table(sizeof(int32_t)), Table(1)
        self.resources_added(0)

    cdef int resources_added(self, int32_t first) except -1:
        cdef int32_t resource
        for resource in range(first, self.k.ledger.resource_table.rows):
            self.uptime_changes(resource)
        return 0

    cdef int renew(self, int32_t resource) except -1:
        """Draws a new time to failure for a resource whose machine is replaced, unless it shares one with a group."""
        cdef FaultTimer timer
        cdef Lifetime* lifetime
        cdef int32_t known
        for timer in self.timers or ():
            known = (<int32_t*>timer.lifetimes.at(resource))[0] if timer.fault.group == 1 else 0
            if known:
                lifetime = <Lifetime*>self.lifetimes.data + (known - 1)
                lifetime.turn += 1
                lifetime.ns = _drawn_ns(timer.fault, resource, lifetime.turn)
        return 0

    cdef int uptime_changes(self, int32_t resource) except -1:
        cdef FaultTimer timer
        cdef bint is_up
        for timer in self.timers:
            is_up = not self.k.ledger.resources[resource] & IS_DOWN and timer.is_target(resource)
            if is_up != timer.counted.flagged(resource):
                (<char*>timer.counted.at(resource))[0] = is_up
                self.count_up(timer, resource, 1 if is_up else -1)
        return 0

    cdef int count_up(self, FaultTimer timer, int32_t resource, int change) except -1:
        """Notes that a member of a group came up (1) or went down (-1), and runs or pauses the group's lifetime."""
        cdef int32_t group = resource // timer.fault.group
        cdef int32_t* known = <int32_t*>timer.lifetimes.at(group)
        cdef Lifetime* lifetime
        if not known[0]:
            known[0] = self.lifetimes.rows + 1
            lifetime = <Lifetime*>self.lifetimes.at(known[0] - 1)
            lifetime[0] = Lifetime(_drawn_ns(timer.fault, group, 0), 0, timer.index, group, 0, 0)
        lifetime = <Lifetime*>self.lifetimes.data + (known[0] - 1)
        lifetime.up += change
        if lifetime.up or not lifetime.ticket:
            return self.run_clock(timer, known[0] - 1)
        self.k.queue.cancel(lifetime.ticket)
        lifetime.ticket, lifetime.ns = 0, lifetime.ns - self.k.now_ns
        self.k.background -= 1
        timer.scheduled -= 1
        self.timed.frees_work_at = -1
        return 0

    cdef int run_clock(self, FaultTimer timer, int32_t row) except -1:
        """Starts a lifetime running, if part of its group is up and its fault's window is not over."""
        cdef Lifetime* lifetime = <Lifetime*>self.lifetimes.data + row
        cdef int64_t due_ns = later(self.k.now_ns, lifetime.ns)
        if lifetime.ticket or not lifetime.up:
            return 0
        if due_ns == BEYOND_NS or due_ns >= timer.fault.until_ns and not timer.fault.lasts_ns:
            self.timed.frees_work_at = -1
            return 0
        lifetime.ticket, lifetime.ns = self.k.schedule(lifetime.ns, FAULT_PRIORITY, MTBF_EXPIRES, row), due_ns
        self.k.background += 1
        timer.scheduled += 1
        return 0

    cdef int expire(self, int32_t row) except -1:
        """Handles the end of a lifetime: draws the next one, and fails the resource or its group."""
        cdef Lifetime* lifetime = <Lifetime*>self.lifetimes.data + row
        cdef FaultTimer timer = self.timed.timers[lifetime.timer]
        cdef Fault fault = timer.fault
        self.k.background -= 1
        timer.scheduled -= 1
        lifetime.ticket, lifetime.turn = 0, lifetime.turn + 1
        lifetime.ns = _drawn_ns(fault, lifetime.group, lifetime.turn)
        self.run_clock(timer, row)  # it stops again at once if the fault takes its group down
        if not fault.is_open(self.k.now_ns):
            return 0
        return self.timed.hit_group(timer, lifetime.group * fault.group, lifetime.turn)


cdef inline int64_t _drawn_ns(Fault fault, int32_t group, int32_t turn) noexcept:
    return max(sample(&fault.mtbf, draw(mix(fault.stream + <int>FOR_MTBF), group, turn, 0)), 1)
