"""The life cycle of resources, which is the same for every system.

    up --crash--> crashed ----- its repair ends -----> up
     |               | restart
     +--restart--> restarting -- the restart ends ---> up
     +--switch_off--> off ------ switch_on ----------> up

A fault crashes a resource, a policy restarts it, and an elastic system switches it off and on. Quarantine
is independent of these states: it is a policy's ban on new work, for a time or for good. A resource is *in
service* when it is up and not quarantined.

The kernel keeps the state and the timers. It tells the system through three hooks: `crash` when a resource
goes down, `withhold` when it is quarantined, and `restore` when it is back in service.
"""

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from chaos._core.base.draws cimport BEYOND_NS, below, later
from chaos._core.base.invariants cimport CHECKED, require
from chaos._core.base.table cimport Table
from chaos._core.kernel.clock cimport EARLY, QUARANTINE_ENDS, RESOURCE_RETURNS
from chaos._core.records.ledger cimport (
    CAME_UP, IS_CRASHED, IS_DOWN, IS_QUARANTINED, IS_RESTARTING, WAS_HARMED, WAS_HIT, WENT_DOWN,
)
from chaos._core.records.operation cimport NEVER, NOBODY
from chaos._core.records.site cimport Site

cdef enum:
    IN_OUTAGE = IS_CRASHED | IS_RESTARTING  # down, and not because its system switched it off


cdef class Resources(Clock):
    """The base class of `Kernel` that takes resources down and brings them back."""

    def __cinit__(self):
        self.life_table, self.home_table = Table(sizeof(Life)), Table(sizeof(int32_t))

    cpdef int add_resources(self, int64_t count) except -1:
        """Adds resources. They are up, and numbered on from those that exist."""
        cdef int32_t resource, first = self.ledger.resource_table.rows
        self.ledger.add_resources(count)
        if self.serving_table is not None:
            for resource in range(first, first + count):
                self.index_service(resource)
        return 0

    cpdef int belongs(self, int32_t resource, Site site) except -1:
        """Ties the resource to one of several sites of resources: only that site's timed faults hit it.

        The first call for a resource decides, and must come in the instant in which it was added.
        """
        self.state_of(resource)
        cdef int32_t* home = <int32_t*>self.home_table.at(resource)
        home[0] = home[0] or site.index + 1
        return self.uptime_changes(resource)

    cpdef int crash(self, Site site, int32_t resource, int32_t cause, int64_t down_ns=OWN_REPAIR) except -1:
        """A fault takes the resource down. The policies at `site` may restart or quarantine it.

        With `down_ns` it stays down for that long, and an outage that is under way is extended to match.
        """
        cdef int state = self.state_of(resource)
        cdef Life* life = self.life(resource)
        cdef int64_t until_ns = 0 if down_ns == OWN_REPAIR else later(self.now_ns, min(down_ns, BEYOND_NS))
        if state & IS_DOWN:
            life.not_before_ns = max(life.not_before_ns, until_ns)
            if life.return_ticket and life.back_at_ns < until_ns:
                self.return_at(resource, until_ns)
            return 0
        self.go_down(resource, IS_CRASHED | WAS_HIT, "crashed", cause)
        life.not_before_ns = until_ns
        cdef int64_t restart_ns = self.ask_downtime(site, resource, cause)
        if not self.state_of(resource) & IS_CRASHED:  # it was quarantined, and its system has given it up
            return 0
        if restart_ns != OWN_REPAIR:
            self.restart(resource, restart_ns)
        else:
            if down_ns == OWN_REPAIR:
                down_ns = self.system.repair_ns(resource, self.life(resource).outages)
            if down_ns != NEVER:
                self.return_at(resource, later(self.now_ns, min(down_ns, BEYOND_NS)))
        return self.system.crash(resource, cause)

    cpdef int restart(self, int32_t resource, int64_t down_ns) except -1:
        """A policy takes the resource down for that long. For a crashed one, this replaces the repair.

        Nothing changes for one that is restarting already, or is switched off.
        """
        cdef int state = self.state_of(resource)
        cdef int32_t cause = self.ledger.intern("killed by a restart")
        if state & IS_RESTARTING or state & (IS_DOWN | IN_OUTAGE) == <int>IS_DOWN:
            return 0
        if state & IS_DOWN:
            self.change(resource, 0, IS_RESTARTING | WAS_HARMED)
        else:
            self.go_down(resource, IS_RESTARTING | WAS_HARMED, "restarting", cause)
        self.return_at(resource, max(later(self.now_ns, min(down_ns, BEYOND_NS)), self.life(resource).not_before_ns))
        return 0 if state & IS_DOWN else self.system.crash(resource, cause)

    cpdef int revive(self, int32_t resource) except -1:
        """Ends the resource's outage now, if it has one. A quarantine stays."""
        if not self.state_of(resource) & IN_OUTAGE:
            return 0
        self.cancel_timer(&self.life(resource).return_ticket)
        self.change(resource, IS_DOWN | IN_OUTAGE, 0)
        self.came_up(resource)
        return 0 if self.is_quarantined(resource) else self.system.restore(resource)

    cpdef int quarantine(self, int32_t resource, int64_t lasts_ns=NEVER) except -1:
        """The resource is given no new work. What runs on it carries on."""
        if self.is_quarantined(resource):
            return 0
        cdef Life* life = self.life(resource)
        self.change(resource, 0, IS_QUARANTINED | WAS_HARMED)
        if lasts_ns != NEVER:
            life.readmit_ticket = self.schedule(min(lasts_ns, BEYOND_NS), EARLY, QUARANTINE_ENDS, resource)
            self.returning += 1
        return self.system.withhold(resource)

    cpdef int readmit(self, int32_t resource) except -1:
        """Ends the resource's quarantine now, if it has one."""
        if not self.is_quarantined(resource):
            return 0
        self.cancel_timer(&self.life(resource).readmit_ticket)
        self.change(resource, IS_QUARANTINED, 0)
        self.note(NOBODY, resource, "its quarantine ends")
        return 0 if self.is_down(resource) else self.system.restore(resource)

    cpdef int switch_off(self, int32_t resource, str why) except -1:
        """Switches a machine off, so no repair or restart brings it back.

        `why` is the reason for the trace. It is None for a machine that was never on, which gets no row there.
        """
        if not self.is_down(resource) and why is not None and self.trace is not None:
            self.record(WENT_DOWN, -1, NOBODY, resource, 0, 0, self.ledger.intern(why), 0)
        if resource < self.life_table.rows:
            self.cancel_timer(&self.life(resource).return_ticket)
        return self.change(resource, IN_OUTAGE, IS_DOWN)

    cpdef int switch_on(self, int32_t resource) except -1:
        """The system puts a new machine in the place of one that is off. No quarantine carries over."""
        if CHECKED:
            require(self.state_of(resource) & (IS_DOWN | IN_OUTAGE) == <int>IS_DOWN, "only what is off is switched on")
        if resource < self.life_table.rows:
            self.cancel_timer(&self.life(resource).readmit_ticket)
        self.change(resource, IS_DOWN | IS_QUARANTINED, 0)
        return self.came_up(resource)

    cpdef bint is_down(self, int32_t resource) except -1:
        """Whether it is crashed, restarting or off."""
        return self.state_of(resource) & IS_DOWN != 0

    cpdef bint is_crashed(self, int32_t resource) except -1:
        """Whether a fault began its present outage."""
        return self.state_of(resource) & IS_CRASHED != 0

    cpdef bint is_quarantined(self, int32_t resource) except -1:
        return self.state_of(resource) & IS_QUARANTINED != 0

    cpdef bint will_return(self, int32_t resource) except -1:
        """Whether the resource is out of service now, and its return to service is already scheduled."""
        cdef int state = self.state_of(resource)
        if not state & (IS_DOWN | IS_QUARANTINED) or resource >= self.life_table.rows:
            return False
        cdef Life* life = self.life(resource)
        return not (state & IS_DOWN and not life.return_ticket or state & IS_QUARANTINED and not life.readmit_ticket)

    def why_unusable(self, int32_t resource):
        """What keeps the resource out of service, as an error's cause; None if nothing does."""
        if self.is_quarantined(resource):
            return "quarantined"
        if self.state_of(resource) & IN_OUTAGE:
            return self.ledger.texts[self.life(resource).cause]
        return "switched off" if self.is_down(resource) else None

    cdef int32_t any_in_service(self, uint64_t bits) except -2:
        """A resource in service, chosen uniformly by the random `bits`; NOBODY if there is none."""
        cdef int32_t resource
        if self.serving_table is None:
            self.serving_table, self.place_table = Table(sizeof(int32_t)), Table(sizeof(int32_t))
            for resource in range(self.ledger.resource_table.rows):
                self.index_service(resource)
        return (<int32_t*>self.serving_table.data)[below(bits, self.serving)] if self.serving else NOBODY

    cdef int64_t ask_downtime(self, Site site, int32_t resource, int32_t cause) except -2:
        """Consults the policies about a crash. Returns the time that their restart takes, or OWN_REPAIR."""
        raise NotImplementedError

    cdef int uptime_changes(self, int32_t resource) except -1:
        """Runs whenever a resource may have gone down or come up."""
        raise NotImplementedError

    cdef int came_up(self, int32_t resource) except -1:
        """Runs whenever a resource comes up, however it does."""
        return self.record(CAME_UP, -1, NOBODY, resource, 0, 0, 0, 0)

    cdef Life* life(self, int32_t resource) except NULL:
        """The resource's `Life`. The pointer is valid until a later resource gets its first row."""
        return <Life*>self.life_table.at(resource)

    cdef int state_of(self, int32_t resource) except -1:
        if not 0 <= resource < self.ledger.resource_table.rows:
            raise IndexError(f"there is no resource {resource}")
        return self.ledger.resources[resource]

    cdef int change(self, int32_t resource, int clear, int add) except -1:
        """Clears and sets bits of the resource's `ResourceState`. Every transition goes through here."""
        cdef int state = self.ledger.resources[resource] & ~clear | add
        self.ledger.resources[resource] = state
        if CHECKED:
            require(state & IS_DOWN or not state & IN_OUTAGE, "a resource that is crashed or restarting is down")
            if resource < self.life_table.rows:
                require(state & IN_OUTAGE or not self.life(resource).return_ticket, "only an outage has an end")
                require(state & IS_QUARANTINED or not self.life(resource).readmit_ticket, "no quarantine, no end")
        self.uptime_changes(resource)
        return self.index_service(resource) if self.serving_table is not None else 0

    cdef int go_down(self, int32_t resource, int how, str why, int32_t cause) except -1:
        cdef Life* life = self.life(resource)
        life.down_since_ns, life.not_before_ns, life.cause = self.now_ns, 0, cause
        life.outages += 1
        self.change(resource, 0, IS_DOWN | how)
        if self.trace is not None:
            self.record(WENT_DOWN, -1, NOBODY, resource, 0, 0, self.ledger.intern(why), 0)
        return 0

    cdef int return_at(self, int32_t resource, int64_t time_ns) except -1:
        """Schedules the resource's return.

        The event is EARLY, so that work at the same instant finds it up.
        """
        cdef Life* life = self.life(resource)
        self.cancel_timer(&life.return_ticket)
        if time_ns >= BEYOND_NS:
            return 0
        life.back_at_ns = time_ns
        life.return_ticket = self.schedule(time_ns - self.now_ns, EARLY, RESOURCE_RETURNS, resource)
        self.returning += 1
        return 0

    cdef int cancel_timer(self, uint32_t* ticket) except -1:
        if ticket[0]:
            self.queue.cancel(ticket[0])
            self.returning -= 1
            ticket[0] = 0
        return 0

    cdef int timer_ends(self, int kind, int32_t resource) except -1:
        self.returning -= 1
        if kind == QUARANTINE_ENDS:
            self.life(resource).readmit_ticket = 0
            return self.readmit(resource)
        self.life(resource).return_ticket = 0
        return self.revive(resource)

    cdef int index_service(self, int32_t resource) except -1:
        """Puts the resource into the array of those in service, or takes it out, as its state demands."""
        cdef bint serves = not self.ledger.resources[resource] & (IS_DOWN | IS_QUARANTINED)
        cdef int32_t last, place = (<int32_t*>self.place_table.at(resource))[0]
        cdef int32_t* places = <int32_t*>self.place_table.data
        if serves and not place:
            (<int32_t*>self.serving_table.at(self.serving))[0] = resource
            self.serving += 1
            places[resource] = self.serving
        elif place and not serves:
            self.serving -= 1
            last = (<int32_t*>self.serving_table.data)[self.serving]
            (<int32_t*>self.serving_table.data)[place - 1] = last
            places[last] = place
            places[resource] = 0
        return 0
