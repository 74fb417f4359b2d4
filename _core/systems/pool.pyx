"""A pool of pilots (placeholder jobs that provide worker nodes), scaled by their usage as in COBalD and TARDIS.

The batch system's status is cached. At each heartbeat a pilot advances at most one stage of `Life`, and an
available one reads its usage ratio from the cache, as text.
"""

cimport cython
from libc.math cimport ceil, isnan
from libc.stdint cimport int32_t, int64_t

from chaos._core.base.draws cimport later, whole
from chaos._core.base.table cimport Fifo
from chaos._core.kernel.clock cimport PROGRESS_ATTEMPTS
from chaos._core.kernel.kernel cimport Kernel
from chaos._core.parts.elastic cimport ARRIVAL, Elastic
from chaos._core.parts.nodes cimport CLOSED, OFF, OPEN_FOR_WORK, STARTING
from chaos._core.records.ledger cimport IS_QUARANTINED, WAS_HARMED
from chaos._core.records.operation cimport (
    CUT, INTACT, NO_TEXT, NOBODY, OUTDATED, REPLACED, SUBSTITUTED, SUCCEEDED, WHOLE, Op,
)
from chaos._core.records.site cimport Site

cdef enum:
    HEARTBEAT = 1
    STATUS_DUE
    CONTROL_DUE

cdef enum Life:
    DOWN  # off, or requested and not yet booting
    BOOTING
    INTEGRATING
    AVAILABLE
    DRAIN_ASKED
    DRAINING
    SHUTTING_DOWN
    CLEANING_UP
    UNDRAINABLE  # it could not be drained

cdef struct Pilot:
    int life
    int32_t asks  # its operations at `ratio` and `drain` so far, which keys their draws
    # `is_beating`: its heartbeat timer is set. `is_listed`: it was available at the cache's last refresh.
    # `is_read`: it has read a ratio. `is_behind`: it waits in `Pool.behind`.
    bint is_beating, is_listed, is_read, is_behind
    double cached, ratio  # the share of its slots in use: as the cache has it, and as the pilot last read it


@cython.final
cdef class Pool(Elastic):
    """The pilots, their status cache and the controller. chaos/_models/pool.py explains the settings."""

    cdef Site ratio, status, drain
    cdef Pilot* pilots
    cdef Op* refreshing
    cdef Fifo behind  # pilots whose heartbeat came during the refresh under way
    cdef int64_t refresh_began_ns, heartbeat_ns, status_every_ns, control_every_ns
    cdef double demand, least, rate, low_utilisation, high_allocation, balance
    cdef int32_t refreshes, undrainable
    cdef int64_t drained, drained_busy, blind_steps  # `blind_steps` counts the controller's steps that read NaN

    def __init__(self, Kernel kernel, workload, *, pilots, min_pilots, max_pilots, slots, provision, heartbeat,
                 status_every, control_every, rate, low_utilisation, high_allocation, balance):
        Elastic.__init__(self, kernel, workload, kernel.sites["job"], max_pilots, slots, provision)
        self.ratio, self.status, self.drain = kernel.sites["ratio"], kernel.sites["status"], kernel.sites["drain"]
        self.pilots = <Pilot*>self.arena.zeros(max_pilots, sizeof(Pilot))
        self.behind = Fifo()
        self.heartbeat_ns, self.status_every_ns, self.control_every_ns = heartbeat, status_every, control_every
        self.demand, self.least, self.rate = pilots, min_pilots, rate
        self.low_utilisation, self.high_allocation, self.balance = low_utilisation, high_allocation, balance

    cdef int start(self) except -1:
        self.k.after(0, STATUS_DUE, 0)
        self.k.after(0, CONTROL_DUE, 0)
        return self.graph.admit(ARRIVAL)

    cdef int dispatch(self) except -1:
        self.fill()
        return self.k.finish() if self.ledger.open == 0 and self.leased == self.undrainable else 0

    cdef int ring(self, int timer, int32_t arg) except -1:
        if timer == HEARTBEAT:
            return self.beat(arg)
        if timer == CONTROL_DUE:
            self.control()
            self.k.spend(self.nodes.count)
            return self.k.after(self.control_every_ns, CONTROL_DUE, 0)
        if timer != STATUS_DUE:
            return Elastic.ring(self, timer, arg)
        self.refreshes += 1
        self.refreshing, self.refresh_began_ns = self.k.open(self.status, NOBODY, self.refreshes), self.k.now_ns
        self.refreshing.value = self.refreshes
        self.k.attempt(self.refreshing, NOBODY, 0)
        return 0

    cdef int node_ready(self, int32_t node) except -1:
        cdef Pilot* pilot = &self.pilots[node]
        pilot.life, pilot.is_listed, pilot.is_read = BOOTING, False, False
        self.nodes.set_state(node, CLOSED)
        self.expect_beats(node, 2)  # to INTEGRATING, and then to AVAILABLE
        if not pilot.is_beating:
            pilot.is_beating = True
            self.k.after(self.heartbeat_ns, HEARTBEAT, node)
        return 0

    cdef void expect_beats(self, int32_t node, int beats) noexcept:
        """Tells the livelock detector to expect that many heartbeats, and a step of the controller."""
        if self.leases[node].requests <= PROGRESS_ATTEMPTS:
            self.k.expect(later(self.k.now_ns, whole(<double>beats * self.heartbeat_ns + self.control_every_ns)))

    cdef int give_up(self, int32_t node, str why) except -1:
        self.undrainable -= self.pilots[node].life == UNDRAINABLE
        self.pilots[node].life = DOWN
        return Elastic.give_up(self, node, why)

    cdef int crash(self, int32_t resource, int32_t cause) except -1:
        self.undrainable -= self.pilots[resource].life == UNDRAINABLE
        self.pilots[resource].life = DOWN
        return Elastic.crash(self, resource, cause)

    cdef int restore(self, int32_t resource) except -1:
        """Handles a pilot's return.

        One that is booting or draining goes on with that, even if quarantined.
        """
        return Elastic.restore(self, resource) if self.pilots[resource].life in (DOWN, AVAILABLE) else 0

    cdef int beat(self, int32_t node) except -1:
        cdef Pilot* pilot = &self.pilots[node]
        pilot.is_beating = pilot.life != DOWN
        if not pilot.is_beating:
            return 0
        self.k.after(self.heartbeat_ns, HEARTBEAT, node)
        if self.refreshing == NULL or self.refresh_began_ns == self.k.now_ns:
            return self.take_step(node)
        if not pilot.is_behind:  # pilots share one cache, and wait behind a refresh that is taking its time
            pilot.is_behind = True
            self.behind.push(node)
        return 0

    cdef int take_step(self, int32_t node) except -1:
        """Acts on a heartbeat: advances the pilot by at most one stage of `Life`, or has it read its ratio."""
        cdef Pilot* pilot = &self.pilots[node]
        pilot.is_behind = False
        if self.leases[node].op != NULL:
            return 0
        if pilot.life == AVAILABLE and self.ledger.resources[node] & IS_QUARANTINED:
            self.ask_to_drain(node)
        elif pilot.life == AVAILABLE and pilot.is_listed:
            self.ask(self.ratio, node)
        elif pilot.life == INTEGRATING:
            pilot.life = AVAILABLE
            self.k.note(NOBODY, node, "available")
            if not self.k.is_quarantined(node):
                Elastic.node_ready(self, node)
        elif pilot.life == DRAINING and self.nodes.nodes[node].load == 0:
            pilot.life = SHUTTING_DOWN
            self.nodes.set_state(node, CLOSED)
        elif pilot.life == BOOTING or pilot.life == SHUTTING_DOWN:
            pilot.life += 1
        elif pilot.life == CLEANING_UP:
            self.give_up(node, "drained and shut down")
        return 0

    cdef int ask(self, Site site, int32_t node) except -1:
        """Begins the pilot's operation at the site `ratio` or `drain`."""
        self.pilots[node].asks += 1
        cdef Op* op = self.k.open(site, NOBODY, self.pilots[node].asks)
        op.value, self.leases[node].op = self.pilots[node].cached, op
        self.k.attempt(op, node, 0)
        return 0

    cdef int ask_to_drain(self, int32_t node) except -1:
        self.call_off(node)
        self.pilots[node].life = DRAIN_ASKED
        return self.ask(self.drain, node)

    cdef int control(self) except -1:
        """One step of the controller: it lowers demand if utilisation is low, and raises it if allocation is high.

        In TARDIS those are the usage of a pilot's least and most used resource. Here allocation is the mean of the
        ratios that the pilots have read, and utilisation is that times `balance`.
        """
        cdef int32_t node, read = 0, supply = 0
        cdef double allocation = 0, step = self.rate * self.control_every_ns / 1e9
        for node in range(self.nodes.count):
            supply += self.nodes.nodes[node].state != OFF and self.pilots[node].life <= AVAILABLE
            if self.pilots[node].life == AVAILABLE and self.pilots[node].is_read:
                read += 1
                allocation += self.pilots[node].ratio
        if read:
            allocation /= read
            self.blind_steps += isnan(allocation) != 0  # NaN compares as neither low nor high
            if allocation * self.balance < self.low_utilisation:
                self.demand = max(self.demand - step, self.least)
            elif allocation > self.high_allocation:
                self.demand = min(self.demand + step, self.nodes.count)
        # The 1e-9 keeps a rounding error in the demand from adding a pilot.
        cdef int32_t wanted = <int32_t>ceil(self.demand - 1e-9) if self.ledger.open else 0
        while supply < wanted and self.request():
            supply += 1
        if supply > wanted:
            self.shrink(supply - wanted, allocation * self.balance)
        return 0

    cdef int shrink(self, int32_t excess, double utilisation) except -1:
        """Drains pilots, the least used first.

        Those still starting are left to come up, unless all work is done.
        """
        cdef int32_t node
        candidates = []
        for node in range(self.nodes.count):
            if self.pilots[node].life == AVAILABLE:
                candidates.append((0.0 if isnan(self.pilots[node].ratio) else self.pilots[node].ratio, node))
            elif self.nodes.nodes[node].state == STARTING and self.ledger.open == 0:
                self.give_up(node, "no longer needed")
        if candidates and self.ledger.open and self.k.trace is not None:
            self.k.note(NOBODY, NOBODY, f"utilisation reads {utilisation:.2f}, and the controller lowers demand")
        for _, node in sorted(candidates)[:excess]:
            self.ask_to_drain(node)
        return 0

    cdef int launch(self, Op* op) except -1:
        if op.site == <void*>self.ratio:
            op.value = self.pilots[op.resource].cached
        elif op.site == <void*>self.status:
            op.value = self.refreshes
        return Elastic.launch(self, op)

    cdef int apply(self, Op* op) except -1:
        if op.site != <void*>self.drain or self.nodes.nodes[op.resource].state != OPEN_FOR_WORK:
            return Elastic.apply(self, op)
        self.nodes.set_state(op.resource, CLOSED)
        self.drained += 1
        if self.nodes.nodes[op.resource].load and not self.graph.ready.empty():
            self.drained_busy += 1
            self.ledger.resources[op.resource] |= WAS_HARMED
            self.k.note(NOBODY, op.resource, "drained while busy, with jobs waiting")
        return 0

    cdef int32_t inspect(self, Op* op) except -2:
        if op.site == <void*>self.status:
            is_garbled = op.now.damage == REPLACED and self.ledger.texts[op.now.text] != ""
            return self.ledger.intern("the status output cannot be parsed") if is_garbled else NO_TEXT
        # The ratio comes as text with four decimals, such as "0.7500", which is six characters.
        cdef int digits = <int>(min(op.value, 1) * 10_000 + 0.5) if op.value > 0 else 0
        if op.now.damage == INTACT or op.now.damage == OUTDATED:
            op.value = digits / 10_000.0  # Speed: the value that parsing its text would give
            return NO_TEXT
        if op.now.damage == REPLACED:
            text = str(self.ledger.texts[op.now.text])
        else:
            text = f"{digits / 10_000.0:.4f}"[:<int>(6 * op.now.kept) if op.now.damage == CUT else 0]
        try:
            op.value = float(text)
        except ValueError as error:
            return self.ledger.intern(f"ValueError: {error}")
        return NO_TEXT

    cdef int settle(self, Op* op, int fate) except -1:
        if op.site == <void*>self.work:
            if self.ledger.open == 1:  # this is the last job, so the pilots will soon be drained
                self.k.expect(later(self.k.now_ns, whole(3.0 * self.heartbeat_ns + self.control_every_ns)))
            return self.graph.succeed(op.item) if fate == SUCCEEDED else self.graph.fail(op.item, op.now.cause)
        if op.site == <void*>self.provision:
            return Elastic.settle(self, op, fate)
        if op.site == <void*>self.status:
            self.refreshing = NULL
            # The first two fates, SUCCEEDED and SUBSTITUTED, are those that bring a value.
            if fate <= SUBSTITUTED and op.now.damage != OUTDATED:
                self.refresh(op)
                self.k.spend(self.nodes.count)
            while not self.behind.empty():
                self.take_step(self.behind.pop())
            return self.k.after(self.status_every_ns, STATUS_DUE, 0)
        cdef Pilot* pilot = &self.pilots[op.resource]
        self.leases[op.resource].op = NULL
        if op.site == <void*>self.ratio and fate <= SUBSTITUTED:
            pilot.ratio, pilot.is_read = op.value, True
        elif op.site == <void*>self.drain:
            pilot.life = DRAINING if fate == SUCCEEDED else UNDRAINABLE
            self.undrainable += pilot.life == UNDRAINABLE
            self.expect_beats(op.resource, 3)  # to SHUTTING_DOWN, to CLEANING_UP, and off
            self.k.wants_dispatch = True
        return 0

    cdef int refresh(self, Op* op) except -1:
        """Updates the status cache. A pilot that the reply leaves out reads as unused."""
        # The share of the pilots that the reply lists.
        cdef double share = op.now.kept if op.now.damage == CUT else op.now.damage == INTACT and op.result == WHOLE
        cdef int32_t node, listed = <int32_t>(share * self.nodes.count)
        for node in range(self.nodes.count):
            self.pilots[node].is_listed = self.pilots[node].life >= AVAILABLE
            self.pilots[node].cached = (node < listed) * <double>self.nodes.nodes[node].load / self.nodes.width
        return 0

    def metrics(self):
        cdef double slot_ns = self.nodes.total_node_ns() * self.nodes.width
        own = {
            "drained": self.drained,
            "drained_busy": self.drained_busy,
            "pilot_hours": slot_ns / self.nodes.width / 3.6e12,
            "idle_slot_hours": max(slot_ns - self.nodes.busy_slot_ns, 0) / 3.6e12,
            "most_pilots": self.nodes.most_up,
            "blind_steps": self.blind_steps,
        }
        if self.ledger.open == 0:  # not counting the time to wind the pool down
            own["makespan_s"] = (self.ledger.last_claim_ns - self.submitted_ns(0)) / 1e9
        return own
