"""The life of an attempt: it begins, meets the faults, takes effect, and replies."""

from cpython.list cimport PyList_GET_ITEM, PyList_GET_SIZE
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memset

from chaos._core.clock cimport FAULT_STRIKES, NORMAL, REPLY_ARRIVES, WORK_ENDS
from chaos._core.draws cimport BEYOND_NS, below, draw, later, mix, whole
from chaos._core.faults cimport EFFECT_CRASH, PER_RESOURCE, Crossing, Fault
from chaos._core.ledger cimport (
    BEGAN, CAME_UP, ERRED, HIT, IS_DOWN, IS_FLAWED, IS_TOUCHED, NAMES_RESOURCE, REPLIED, STOPPED, TOOK_EFFECT,
    WAS_HIT, Entry,
)
from chaos._core.operation cimport (
    ABANDONED, DECIDING, ERROR, FLAWED, MOST_POLICIES, NEVER, NO_TEXT, NOBODY, NOTHING, OPEN, PARKED,
    REMOTE, RUNNING, SILENCE, SUCCEEDED, SUCCESS, UNANSWERED, UNHANDLED, WAITING, WATCHED, WHOLE,
    Op, Try,
)
from chaos._core.policy cimport ON_REPLY, ON_START, ON_SUCCESS
from chaos._core.site cimport Site
from chaos._core.table cimport Arena, Table

cdef enum:
    HOPEFUL_ATTEMPTS = 16  # an item's attempts beyond these no longer count as progress


cdef class Hooks:
    cdef int start(self) except -1:
        return 0

    cdef int ring(self, int timer, int32_t arg) except -1:
        return 0

    cdef int dispatch(self) except -1:
        return 0

    cdef int launch(self, Op* op) except -1:
        raise NotImplementedError

    cdef int apply(self, Op* op) except -1:
        return 0

    cdef int release(self, Op* op) except -1:
        return 0

    cdef int32_t inspect(self, Op* op) except -2:
        return NO_TEXT

    cdef int settle(self, Op* op, int fate) except -1:
        return 0

    cdef int crash(self, int32_t resource, int64_t down_ns, int32_t cause) except -1:
        return 0

    cdef int withhold(self, int32_t resource) except -1:
        return 0

    cdef int32_t next_resource(self, Op* op, int32_t resource) except -2:
        return NOBODY


cdef class Operations(Clock):
    def __cinit__(self):
        self.sites, self.resource_sites, self.faults = {}, [], []
        self.arena = Arena()
        self.op_table = Table(sizeof(Op*))

    def add_site(self, Site site not None):
        site.index = len(self.sites)
        site.failed_text = self.ledger.intern(f"{site.name} failed")
        site.crashed_text = self.ledger.intern(f"{(site.runs_on or site).name} crashed")
        self.sites[site.name] = site
        if site.is_resource:
            self.resource_sites.append(site)

    cdef int add_records(self) except -1:
        cdef Py_ssize_t i, first = self.op_table.rows, count = max(first // 2, 32)
        cdef Op* records = <Op*>self.arena.zeros(count, sizeof(Op))
        self.op_table.extend(first + count)
        self.ops = <Op**>self.op_table.data
        for i in range(count - 1, -1, -1):
            records[i].id = first + i
            self.ops[first + i] = &records[i]
            self.close(&records[i])
        return 0

    cdef bint attempt(self, Op* op, int32_t resource, int64_t duration_ns) except -1:
        """Begins an attempt. Returns whether its work is to be done, which matters if that is OPEN."""
        cdef Site site = <Site>op.site
        cdef Try* now = &op.now
        cdef Crossing crossing
        cdef bint is_open = duration_ns == OPEN
        memset(now, 0, sizeof(Try))
        now.work, now.text, now.names = FLAWED if op.tainted else WHOLE, NO_TEXT, site.names
        now.started_ns, now.duration_ns = self.now_ns, max(duration_ns, 0)
        op.phase, op.resource, op.nominal_ns = RUNNING, resource, duration_ns
        op.attempt += 1
        op.ordinal = op.attempt
        if site.main and op.role != WATCHED and op.item >= 0:
            op.ordinal = self.ledger.begin(op.item, self.now_ns)
            self.progress += op.ordinal <= HOPEFUL_ATTEMPTS
        elif site.delivers and not (op.twin.result if op.is_hedge else op.result):
            self.ledger.mark(op.item, IS_FLAWED)  # until it has arrived
        if self.trace is not None:
            self.tell(BEGAN, op, op.role, 0, op.id)
        if site.hooks & ON_START and op.role != REMOTE:
            self.prepare(op)
        if op.checkpoints.every_ns and not is_open and not now.refused:
            now.duration_ns = later(now.duration_ns - duration_ns, _with_checkpoints(op))
        if op.role != WATCHED and not now.refused:
            site.crossings += 1
            crossing = Crossing(self.now_ns, op.item, resource, op.ordinal, op.serial, -1)
            if site.has_faults:
                _inject(self, site, op, &crossing)
            if site.runs_on is not None and resource >= 0:
                site.runs_on.crossings += 1
                if site.runs_on.has_faults:
                    self.inject_at_resources(site.runs_on, op, &crossing)
            if resource >= 0 and self.ledger.resources[resource] & IS_DOWN and site.by_resource:
                _fail_at_once(now, site.crashed_text)
        if is_open and now.work != NOTHING:
            return True
        if now.duration_ns != NEVER:
            op.ticket = self.schedule(now.duration_ns, NORMAL, WORK_ENDS, op.id)
            if op.ordinal <= HOPEFUL_ATTEMPTS and (site.main or site.delivers or now.fault and now.work):
                self.be_patient(later(self.now_ns, now.duration_ns))
        return now.work != NOTHING

    cdef int hit(self, Fault fault, Site site, Op* op, const Crossing* crossing) except -1:
        if site.is_resource:
            op.resource = crossing.resource  # of the several that it may hold, the one to blame
        self.log_hit(fault, site, crossing, fault.edit(crossing, op))
        if op.now.cause == NO_TEXT:
            op.now.cause = site.crashed_text if fault.effect == EFFECT_CRASH else site.failed_text
        return 0

    cdef int inject_at_resources(self, Site runs_on, Op* op, Crossing* crossing) except -1:
        """Work that starts on a resource crosses that resource's site, once for each that it holds."""
        while crossing.resource >= 0 and not op.now.crashes:
            _inject(self, runs_on, op, crossing)
            crossing.resource = self.system.next_resource(op, crossing.resource)
            crossing.serial += 1
        return 0

    cdef int log_hit(self, Fault fault, Site site, const Crossing* crossing, int64_t strikes_ns) except -1:
        cdef Entry entry = Entry(
            self.now_ns, fault.crossings, HIT, site.index, crossing.item, crossing.resource, crossing.attempt,
            fault.index, 0, 0,
        )
        fault.hits += 1
        self.ledger.hits.add(&entry)
        self.record(HIT, site.index, entry.item, entry.resource, entry.attempt, fault.index, 0, entry.number)
        self.ledger.last_hit_ns = max(self.ledger.last_hit_ns, later(self.now_ns, strikes_ns))
        self.ledger.recovered_ns = -1
        if crossing.item >= 0:
            self.ledger.mark(crossing.item, IS_TOUCHED)
        if crossing.resource >= 0 and (site.is_resource or site.by_resource or fault.picks_resources()):
            self.ledger.resources[crossing.resource] |= WAS_HIT
        if fault.until_ns < BEYOND_NS and not fault.lasts_ns:
            self.be_patient(fault.until_ns)  # waiting out an outage is no spin
        return 0

    cdef int complete(self, Op* op, int32_t cause) except -1:
        """The work of an OPEN attempt has ended: well if `cause` is NO_TEXT, else with that error."""
        if op.phase != RUNNING or op.ticket or op.now.committed or op.now.work == NOTHING:
            return 0
        if cause != NO_TEXT:
            op.now.work, op.now.reply, op.now.cause = NOTHING, ERROR, cause
        op.ticket = self.schedule(op.now.duration_ns, NORMAL, WORK_ENDS, op.id)
        return 0

    cdef int work_ends(self, Op* op) except -1:
        op.ticket = 0
        if _is_uneventful(op) and self.trace is None:
            return _succeed(self, op)
        if op.now.work != NOTHING and op.role != WATCHED:
            self.commit(op)
        op.now.committed = True
        if op.now.lag_ns == 0:
            self.reply(op)
        elif op.now.lag_ns != NEVER:
            op.ticket = self.schedule(op.now.lag_ns, NORMAL, REPLY_ARRIVES, op.id)
        return 0

    cdef int commit(self, Op* op) except -1:
        """Writes the facts, and lets the system change its world, once for each copy of the work."""
        cdef Site site = <Site>op.site
        cdef Op* original = op.twin if op.is_hedge else op
        cdef bint counts = (site.main or site.delivers) and op.item >= 0
        cdef int _copy
        if op.atomic and op.now.work == FLAWED and op.now.reply == ERROR:
            op.now.work = NOTHING
            return 0
        if op.once and (original.result == WHOLE or (counts and site.main and self.ledger.is_whole(op.item))):
            original.result = WHOLE
            return 0
        original.result = op.now.work
        for _copy in range(1 if op.once else 1 + op.now.extra_copies):
            if counts and op.now.work == FLAWED:
                self.ledger.mark(op.item, IS_FLAWED)
            elif counts:
                _write_effect(self, site, op.item)
            if self.trace is not None:
                self.tell(TOOK_EFFECT, op, op.now.work == FLAWED, 0, op.id)
            self.system.apply(op)
        return 0

    cdef int reply(self, Op* op) except -1:
        cdef Site site = <Site>op.site
        cdef int32_t cause, resource = op.resource
        cdef bint crashes = op.now.crashes and resource >= 0
        op.ticket = 0
        if crashes and op.now.reply == ERROR:
            op.now.crashes = False
            self.crash(site, resource, op.now.cause)  # which may kill or withdraw this operation too
            if op.phase != RUNNING or op.ticket:
                return 0
            op.now.killed, crashes = True, False
        if op.now.reply == SILENCE:
            self.tell(STOPPED, op, 0, 0, op.id)
            self.let_go(op)
            if op.role == REMOTE or (site.one_way and not op.alarms and op.twin == NULL):
                self.conclude(op, UNANSWERED)
            return 0
        if op.alarms or op.checkpoints.every_ns:
            self.stop(op)
        op.phase = DECIDING
        self.let_go(op)
        if site.inspected and op.now.reply == SUCCESS:
            cause = self.system.inspect(op)
            if cause != NO_TEXT:
                op.now.reply, op.now.cause = ERROR, cause
        self.fold(_whose(op, resource) ^ op.now.reply << 3 ^ op.now.damage
                  ^ <uint64_t>(op.now.work + 4 * op.now.extra_copies) << 54)
        if self.trace is not None:
            self.tell(REPLIED if op.now.reply == SUCCESS else ERRED, op, op.now.names, op.now.cause, op.id)
        if op.role == REMOTE:
            self.conclude(op, SUCCEEDED if op.now.reply == SUCCESS else UNHANDLED)
        elif op.now.reply == SUCCESS and op.twin == NULL and not site.hooks & (ON_SUCCESS | ON_REPLY):
            self.conclude(op, SUCCEEDED)
        else:
            self.decide(op)
        if crashes:
            self.crash(site, resource, site.crashed_text)
        return 0

    cdef int stop(self, Op* op) except -1:
        """Cancels the attempt's events, and keeps what its checkpoints have saved."""
        cdef int place
        cdef int64_t saved_ns
        if op.ticket:
            self.queue.cancel(op.ticket)
        for place in range(MOST_POLICIES):
            if op.alarms >> place == 0:
                break
            if op.alarms >> place & 1:
                self.queue.cancel(op.alarm_tickets[place])
        op.ticket = op.alarms = 0
        if op.now.stuck or op.phase != RUNNING or (op.now.committed and op.now.reply == SUCCESS):
            return 0
        if op.checkpoints.every_ns and op.nominal_ns > 0:
            saved_ns = _saved_by(op, self.now_ns)
            op.checkpoints.saved_ns += saved_ns
            self.progress += saved_ns > 0
            op.now.stuck = True  # so that it is saved once
        return 0

    cdef int let_go(self, Op* op) except -1:
        if not op.now.released:
            op.now.released = True
            self.system.release(op)
        return 0

    cdef int conclude(self, Op* op, int fate) except -1:
        if fate == SUCCEEDED and (<Site>op.site).triggers:
            self.open_windows(<Site>op.site)
        op.phase = DECIDING
        self.system.settle(op, fate)
        self.close(op)
        return 0

    cdef int kill(self, Op* op, int32_t cause) except -1:
        """Fails a running or withdrawn operation, later in this instant, because its resource died."""
        if op.phase == WAITING:
            memset(&op.now, 0, sizeof(Try))
            op.now.released = op.now.stuck = True
            op.now.started_ns, op.now.names, op.now.text = self.now_ns, (<Site>op.site).names, NO_TEXT
            op.attempt += 1
            op.phase = RUNNING
        elif op.item >= 0:
            self.ledger.mark(op.item, IS_TOUCHED)
        self.stop(op)
        op.now.reply, op.now.cause, op.now.killed, op.now.crashes = ERROR, cause, True, False
        op.now.names |= NAMES_RESOURCE if (<Site>op.site).runs_on is not None else 0
        op.ticket = self.schedule(0, NORMAL, REPLY_ARRIVES, op.id)
        return 0

    cdef int withdraw(self, Op* op) except -1:
        """Takes back a running attempt, unseen by the policies. The operation waits again."""
        if op.twin != NULL and not op.is_hedge:
            self.call_off(op.twin)
            op.twin = NULL
        if op.item >= 0:
            self.ledger.mark(op.item, IS_TOUCHED)
        self.stop(op)
        self.tell(STOPPED, op, 0, 0, op.id)
        op.attempt -= 1
        op.phase = WAITING
        return 0

    cdef int cancel(self, Op* op) except -1:
        """Ends an operation, in whatever phase, without settling it."""
        if op.twin != NULL:
            if op.is_hedge:
                op.twin.twin = NULL
                if op.twin.phase == PARKED:
                    self.call_off(op.twin)
            else:
                self.call_off(op.twin)
        return self.call_off(op)

    cdef int call_off(self, Op* op) except -1:
        self.stop(op)
        op.twin = NULL
        if op.phase == WAITING:
            op.phase = ABANDONED
            return 0
        if op.phase == RUNNING:
            self.tell(STOPPED, op, 0, 0, op.id)
            op.phase = DECIDING
            self.let_go(op)
        self.close(op)
        return 0

    cdef int crash(self, Site site, int32_t resource, int32_t cause) except -1:
        if not self.ledger.resources[resource] & IS_DOWN:
            self.ledger.resources[resource] |= WAS_HIT
            self.mark_down(resource, "crashed")
            self.system.crash(resource, self.ask_downtime(site.runs_on or site, resource, cause), cause)
        return 0

    cpdef int revive(self, int32_t resource) except -1:
        """The resource is up, and new: what a sticky fault did to it is gone."""
        cdef Fault fault
        self.ledger.resources[resource] &= ~IS_DOWN
        for fault in self.faults:
            if fault.broken is not None and fault.broken.flagged(resource):
                fault.broken.data[resource] = False
        return self.record(CAME_UP, -1, NOBODY, resource, 0, 0, 0, 0)

    cdef int open_windows(self, Site site) except -1:
        cdef Fault fault
        cdef Site runs_on
        for fault in site.triggers:
            if not fault.is_open(self.now_ns):
                fault.from_ns = self.now_ns
                for runs_on in self.resource_sites:
                    if not fault.periodic and fault.keeps_time() and fault in runs_on.faults:
                        self.schedule_strike(fault, runs_on, 0)
            fault.until_ns = later(self.now_ns, fault.lasts_ns)
        return 0

    cdef int schedule_strike(self, Fault fault, Site site, int64_t delay_ns) except -1:
        cdef int32_t arg = fault.index << 12 | self.resource_sites.index(site)
        self.background += 1
        return self.queue.push(later(self.now_ns, delay_ns), NORMAL, FAULT_STRIKES, arg, 0)

    cdef int strike(self, int32_t arg) except -1:
        """A crash by the clock: of one resource at each tick of `every`, or of all as a window opens."""
        cdef Fault fault = self.faults[arg >> 12]
        cdef Site site = self.resource_sites[arg & 4095]
        cdef bint is_hit
        cdef int32_t step = 0, count = self.ledger.resource_table.rows
        cdef int32_t first = below(draw(mix(fault.stream + 3), fault.ticks, 0, 0), count)
        cdef Crossing crossing = Crossing(self.now_ns, NOBODY, 0, 0, fault.ticks + fault.hits, -1)
        self.background -= 1
        if fault.periodic and fault.resources is not None:
            first = _one_of(fault.resources, count, draw(mix(fault.stream + 3), fault.ticks, 0, 0))
        for step in range(count if fault.is_open(self.now_ns) else 0):
            crossing.resource = (first + step) % count
            if self.ledger.resources[crossing.resource] & IS_DOWN:
                continue
            if fault.resources is not None and not fault.resources.flagged(crossing.resource):
                continue
            is_hit = not fault.lucky(&crossing)
            if is_hit:
                self.log_hit(fault, site, &crossing, 0)
                self.crash(site, crossing.resource, site.crashed_text if fault.message == NO_TEXT else fault.message)
            # A tick has one chance. A rate for each resource picks those that can crash at all.
            if fault.periodic and (is_hit or fault.per != PER_RESOURCE):
                break
        self.spend(step + (count if fault.resources is not None else 0))
        if fault.periodic and (fault.lasts_ns or self.now_ns < fault.until_ns):
            self.schedule_strike(fault, site, fault.next_gap_ns())
        return 0

    cdef int tell(self, int what, Op* op, int32_t detail, int32_t text, int64_t number) except -1:
        if self.trace is not None:
            self.record(what, (<Site>op.site).index, op.item, op.resource, op.ordinal, detail, text, number)
        return 0

    cdef int prepare(self, Op* op) except -1:
        raise NotImplementedError

    cdef int decide(self, Op* op) except -1:
        raise NotImplementedError

    cdef int64_t ask_downtime(self, Site site, int32_t resource, int32_t cause) except -2:
        raise NotImplementedError


cdef inline int _inject(Operations k, Site site, Op* op, Crossing* crossing) except -1:
    cdef Py_ssize_t place
    cdef void* fault  # borrowed
    if site.has_payload:
        crossing.subject = site.subject(op)
    for place in range(PyList_GET_SIZE(site.faults)):
        fault = PyList_GET_ITEM(site.faults, place)
        if site.is_resource and (<Fault>fault).periodic and (<Fault>fault).keeps_time():
            continue
        if (<Fault>fault).selects(crossing, op):
            k.hit(<Fault>fault, site, op, crossing)
    return 0


cdef inline bint _is_uneventful(const Op* op) noexcept:
    """Whether the attempt went well, and no fault, policy or second copy has a say in how it ends."""
    return (
        op.now.work == WHOLE and op.twin == NULL and op.checkpoints.every_ns == 0
        and not (op.now.fault | op.now.reply | op.now.extra_copies | op.now.released | op.role | op.once)
        and not (<Site>op.site).heeds_success
    )


cdef inline int _succeed(Operations k, Op* op) except -1:
    """What `commit`, `reply` and `conclude` come to for an uneventful attempt, which is nearly every one.

    A traced run goes the long way, and must give the same digest.
    """
    op.result = WHOLE
    if ((<Site>op.site).main or (<Site>op.site).delivers) and op.item >= 0:
        _write_effect(k, <Site>op.site, op.item)
    k.system.apply(op)
    op.now.committed = True
    if op.alarms:
        k.stop(op)
    cdef uint64_t whose = _whose(op, op.resource)
    op.phase, op.now.released = DECIDING, True
    k.system.release(op)
    k.fold(whose ^ <uint64_t>WHOLE << 54)
    k.system.settle(op, SUCCEEDED)
    k.close(op)
    return 0


cdef inline void _write_effect(Operations k, Site site, int32_t item) noexcept:
    if site.main:
        k.ledger.take_effect(item)
    else:
        k.ledger.deliver(item)


cdef inline uint64_t _whose(const Op* op, int32_t resource) noexcept:
    return <uint64_t>op.item << 32 ^ <uint64_t>resource << 10 ^ (<Site>op.site).index << 5


cdef inline void _fail_at_once(Try* now, int32_t cause) noexcept:
    now.work, now.reply, now.cause = NOTHING, ERROR, cause
    now.duration_ns = now.lag_ns = 0


cdef int32_t _one_of(Table members, int32_t resources, uint64_t bits) noexcept:
    cdef int32_t member, count = 0, end = min(members.rows, resources)
    for member in range(end):
        count += members.data[member]
    count = below(bits, count)
    for member in range(end):
        count -= members.data[member]
        if count < 0:
            return member
    return 0


cdef inline int64_t _saves_left(const Op* op) noexcept:
    """None is needed after the last stretch."""
    return max(op.nominal_ns - op.checkpoints.saved_ns - 1, 0) // op.checkpoints.every_ns


cdef inline int64_t _restore_ns(const Op* op) noexcept:
    return op.checkpoints.restore_ns if op.ordinal > 1 else 0


cdef int64_t _with_checkpoints(const Op* op) noexcept:
    cdef int64_t saving_ns = whole(<double>_saves_left(op) * op.checkpoints.cost_ns)
    return later(later(op.nominal_ns - op.checkpoints.saved_ns, saving_ns), _restore_ns(op))


cdef int64_t _saved_by(const Op* op, int64_t now_ns) noexcept:
    cdef int64_t worked_ns = max(now_ns - op.now.started_ns - op.now.slowed_ns - _restore_ns(op), 0)
    cdef int64_t saves = worked_ns // (op.checkpoints.every_ns + op.checkpoints.cost_ns)
    return min(saves, _saves_left(op)) * op.checkpoints.every_ns
