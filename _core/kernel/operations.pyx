"""The life cycle of an attempt: it begins, is offered to the faults, takes effect, and replies.

records/operation.pxd explains the record `Op`, and `op.now` is its present attempt. operations.pxd has the fast paths.
"""

from cpython.list cimport PyList_GET_ITEM, PyList_GET_SIZE
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memset

from chaos._core.base.draws cimport later, whole
from chaos._core.base.invariants cimport CHECKED, require
from chaos._core.base.table cimport Arena, Table
from chaos._core.kernel.clock cimport LIVELOCK_ATTEMPTS, NORMAL, REPLY_ARRIVES, WORK_ENDS
from chaos._core.kernel.hits cimport Hits
from chaos._core.kernel.resources cimport OWN_REPAIR
from chaos._core.records.faults cimport Fault, Visit
from chaos._core.records.ledger cimport (
    BEGAN, ERRED, IS_CRASHED, IS_DOWN, IS_FLAWED, IS_TOUCHED, NAMES_RESOURCE, NOTED, REPLIED, STOPPED, TOOK_EFFECT,
)
from chaos._core.records.operation cimport (
    ABANDONED, DECIDING, ERROR, FLAWED, FREE, HANGS, IS_HELD, MOST_POLICIES, NEVER, NO_TEXT, NOTHING, OPEN, PARKED,
    REMOTE, RUNNING, SAVES_STEPWISE, SILENCE, SUCCEEDED, SUCCESS, UNANSWERED, UNHANDLED, WAITING, WATCHED, WHOLE, Op,
    Terms, Try,
)
from chaos._core.records.policy cimport ON_REPLY, ON_START, ON_SUCCESS
from chaos._core.records.site cimport Site

cdef enum:
    NEAR_RECORDS = 256  # about as many as fit in the L1 cache
    CACHED_RECORDS = 2048  # about as many as fit in the L2 cache


cdef class Operations(Attachments):
    """The base class of `Kernel` that runs attempts, and writes what really happened in the ledger."""

    def __cinit__(self):
        self.sites, self.faults, self.arena = {}, [], Arena()
        self.hits = Hits.__new__(Hits, self.faults)
        self.op_table, self.overhead_table = Table(sizeof(Op*)), Table(sizeof(int64_t))
        self.alarm_table = Table(MOST_POLICIES * sizeof(uint32_t))

    def add_site(self, Site site not None):
        site.index = len(self.sites)
        site.failed_text = self.ledger.intern(f"{site.name} failed")
        site.crashed_text = self.ledger.intern(f"{(site.runs_on or site).name} crashed")
        self.sites[site.name] = site

    cdef int add_records(self) except -1:
        """Allocates more free operation records: half as many again, and at least 32."""
        cdef Py_ssize_t i, first = self.op_table.rows, count = max(first // 2, 32)
        cdef char* memory = <char*>self.arena.zeros(count + 1, sizeof(Op))
        cdef Op* records = <Op*>(memory + -<size_t>memory % 64)  # at the start of a cache line
        self.op_table.extend(first + count)
        self.queue.looks_ahead = first + count > CACHED_RECORDS
        self.has_many_records = first + count > NEAR_RECORDS
        self.ops = <Op**>self.op_table.data
        for i in range(count - 1, -1, -1):
            records[i].id, records[i].phase = first + i, DECIDING
            self.ops[first + i] = &records[i]
            self.close(&records[i])
        return 0

    cdef bint attempt_slowly(self, Op* op) except -1:
        """The slow path of `attempt`, for when a policy, a fault or the trace may be involved."""
        cdef Site site = <Site>op.site
        cdef Try* now = &op.now
        cdef Visit visit
        cdef int32_t resource = op.resource
        cdef int64_t duration_ns = op.nominal_ns
        cdef bint is_open = duration_ns == OPEN
        if self.trace is not None:
            self.trace_op(BEGAN, op, op.role, _saved_billionths(op), op.id)
        if site.hooks & ON_START and op.role != REMOTE:
            self.prepare(op)
        # `op.role` is nonzero for a REMOTE or WATCHED operation.
        if op.role and (op.once or op.atomic):
            _hand_over_overhead(self, op)
        if op.checkpoints.every_ns:
            self.begin_saves(op, duration_ns)
        if op.role != WATCHED and not now.refused:
            site.visits += 1
            visit = Visit(self.now_ns, site.key, op.item, resource, op.ordinal, op.serial, -1)
            if site.has_faults:
                _inject(self, site, op, &visit)
            if site.runs_on is not None and resource >= 0:
                site.runs_on.visits += 1
                if site.runs_on.has_faults:
                    self.inject_at_resources(site.runs_on, op, &visit)
            if resource >= 0 and self.ledger.resources[resource] & IS_DOWN and site.by_resource:
                _fail_at_once(now, site.crashed_text)
        if is_open and now.work != NOTHING:
            return True
        if now.duration_ns != NEVER:
            op.ticket = self.schedule(now.duration_ns, NORMAL, WORK_ENDS, op.id)
        if op.attachments:
            if now.stuck:
                op.attachments = 0
            elif op.attachments & SAVES_STEPWISE:
                self.saver.job_begins(op)
        return now.work != NOTHING

    cdef bint attempt_moving(self, Op* op, int32_t resource, int64_t size, int64_t besides_ns) except -1:
        """An attempt that moves that many bytes over the shared link, and then takes `besides_ns` more."""
        cdef int64_t moving_ns = self.link.alone_ns(size) if size else 0
        cdef bint is_done = self.attempt(op, resource, later(moving_ns, besides_ns))
        if moving_ns and not op.now.stuck:
            self.begin_transfer(op, size, moving_ns)
        return is_done

    cdef int hang(self, Op* op) except -1:
        """The attempt has reached the point at which a fault hangs it."""
        self.keep_saves(op)
        op.now.reply, op.now.duration_ns, op.now.stuck = SUCCESS, NEVER, True
        op.now.slowed_ns = self.now_ns - op.now.started_ns
        return 0

    cdef int64_t stalled_ns(self, Op* op) noexcept:
        """For how long a running attempt has shown no progress. Slow work shows some; an overdue save does not."""
        op = self.owner(op).work_behind(op)
        if op == NULL or op.phase != RUNNING:
            return 0
        if op.now.duration_ns == NEVER:
            return self.now_ns - op.now.started_ns - op.now.slowed_ns
        if op.now.committed:
            return max(self.now_ns - op.now.started_ns - op.now.duration_ns, 0)
        return self.saver.overdue_ns(op) if op.attachments == SAVES_STEPWISE | IS_HELD else 0

    cdef bint attempt_times(self, Op* op, int32_t resource, int64_t duration_ns, int times) except -1:
        """Begins an attempt that does the work several times over, since it was requested that often."""
        cdef bint is_done = self.attempt(op, resource, whole(<double>times * duration_ns))
        # `extra_copies` is one byte, so it saturates at 100, well before it would overflow.
        op.now.extra_copies = min(op.now.extra_copies + times - 1, 100)
        return is_done

    cdef Op* open_delivery(self, Site site, int32_t item) except NULL:
        """Opens an operation at a site that `delivers`.

        Its success makes the item whole only if the result was whole before the delivery.
        """
        cdef Op* op = self.open(site, item, 0)
        op.carries_flaw = not self.ledger.is_whole(item)
        self.ledger.mark(item, IS_FLAWED)  # until it has arrived
        return op

    cdef Op* open_remote(self, Site site, int32_t item, const Terms* terms) except NULL:
        """Opens the job that a client has submitted on those terms.

        It resumes from the item's earlier saves.
        """
        cdef Op* op = self.open(site, item, 0)
        op.role, op.once, op.atomic, op.checkpoints = REMOTE, terms.once, terms.atomic, terms.checkpoints
        return op

    cdef void remote_ends(self, const Op* remote, int fate, Op* watched) noexcept:
        """Copies the truth about a job to the client's operation, for its policies' inquiries to find."""
        watched.now.vanishes, watched.now.killed = fate == UNANSWERED, remote.now.killed
        watched.now.damage = remote.now.damage

    cdef int inject_at_resources(self, Site runs_on, Op* op, Visit* visit) except -1:
        """Offers the attempt to the faults at its resources' site, once for each resource that it holds."""
        while visit.resource >= 0 and not op.now.crashes:
            _inject(self, runs_on, op, visit)
            visit.resource = self.system.next_resource(op, visit.resource)
            visit.serial += 1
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
        if CHECKED:
            require(op.phase == RUNNING and not op.now.committed, "only the work of a running attempt ends")
        op.ticket = 0
        if op.now.pending:
            self.hits.resolve(self, op, True)
        if op.attachments:
            self.detach(op)
        if op.now.reply == HANGS:
            return self.hang(op)
        cdef bint took_effect = op.now.work != NOTHING and op.role != WATCHED and self.commit(op)
        op.now.committed = True
        if op.now.lag_ns == 0:
            return self.reply(op)
        if self.trace is not None and not took_effect:  # otherwise the trace would not show when the work ended
            self.trace_op(NOTED, op, 0, self.ledger.intern("the work ends with no effect, and no reply yet"), op.id)
        if op.now.lag_ns != NEVER:
            op.ticket = self.schedule(op.now.lag_ns, NORMAL, REPLY_ARRIVES, op.id)
        if op.now.crashes and op.resource >= 0:  # a crash does not wait for a late reply
            op.now.crashes = False
            _crash_at(self, <Site>op.site, op.resource, _down_ns(self, op))
        return 0

    cdef int commit(self, Op* op) except -1:
        """Records the work's effect in the ledger and calls the system's `apply`, once for each copy of the work.

        Returns whether the work took effect.
        """
        cdef Site site = <Site>op.site
        cdef Op* original = op.sibling if op.is_hedge else op
        cdef bint counts = (site.main or site.delivers) and op.item >= 0
        cdef bint writes = counts and not site.staged and not op.carries_flaw
        cdef int _copy
        if op.atomic and op.now.work == FLAWED and op.now.reply == ERROR:
            op.now.work = NOTHING
            return False
        if op.once and (original.result == WHOLE or (counts and site.main and self.ledger.is_whole(op.item))):
            original.result = WHOLE
            return False
        original.result = op.now.work
        for _copy in range(1 if op.once else 1 + op.now.extra_copies):
            if writes and op.now.work == FLAWED:
                self.ledger.mark(op.item, IS_FLAWED)
            elif writes:
                self.write_effect(op)
            if self.trace is not None:
                self.trace_op(TOOK_EFFECT, op, op.now.work == FLAWED, 0, op.id)
            self.owner(op).apply(op)
        return True

    cdef int reply(self, Op* op) except -1:
        """The attempt answers, or stays silent. An answer goes to the policies, and then to the system."""
        cdef Site site = <Site>op.site
        cdef int32_t cause, resource = op.resource
        cdef bint crashes = op.now.crashes and resource >= 0
        cdef int64_t down_ns = _down_ns(self, op) if crashes else OWN_REPAIR
        if CHECKED:
            require(op.phase == RUNNING and not op.now.pending, "a reply ends a running attempt, after its hits")
        op.ticket = 0
        if crashes and op.now.reply == ERROR:
            op.now.crashes = False
            # The crash may kill or withdraw this attempt too.
            self.crash(site.runs_on or site, resource, op.now.cause, down_ns)
            if op.phase != RUNNING or (op.ticket and not op.now.killed):
                return 0
            self.stop(op)  # it replies at once, before the work that its crash has killed
            op.now.killed, crashes = True, False
        if op.now.reply == SILENCE:
            self.trace_op(STOPPED, op, 0, 0, op.id)
            self.release(op)
            op.now.crashes = False
            # If nobody waits for the reply, the operation is over. Any other stays RUNNING, for a policy to end.
            if op.role == REMOTE or (site.one_way and not op.alarms and op.sibling == NULL):
                self.conclude(op, UNANSWERED)
            return _crash_at(self, site, resource, down_ns) if crashes else 0
        if op.alarms or op.checkpoints.every_ns:
            self.stop(op)
        op.phase = DECIDING
        self.release(op)
        if site.inspected and op.now.reply == SUCCESS:
            cause = self.system.inspect(op)
            if cause != NO_TEXT:
                op.now.reply, op.now.cause = ERROR, cause
        self.fold(digest_key(site.index, op.item, resource) ^ op.now.reply << 3
                  ^ (op.now.damage if op.role != WATCHED else 0)
                  ^ <uint64_t>(op.now.work + 4 * op.now.extra_copies) << 54)
        if self.trace is not None:
            self.trace_op(REPLIED if op.now.reply == SUCCESS else ERRED, op, op.now.names, op.now.cause, op.id)
        if op.role == REMOTE:
            self.conclude(op, SUCCEEDED if op.now.reply == SUCCESS else UNHANDLED)
        elif op.now.reply == SUCCESS and op.sibling == NULL and not site.hooks & (ON_SUCCESS | ON_REPLY):
            self.conclude(op, SUCCEEDED)
        else:
            self.decide(op)
        return _crash_at(self, site, resource, down_ns) if crashes else 0

    cdef int stop(self, Op* op) except -1:
        """Cancels the attempt's events, and keeps what its checkpoints have saved."""
        cdef int place
        if op.now.pending:
            self.hits.resolve(self, op, False)
        if op.ticket:
            self.queue.cancel(op.ticket)
        for place in range(MOST_POLICIES):
            if op.alarms >> place == 0:
                break
            if op.alarms >> place & 1:
                self.queue.cancel(self.alarm_tickets(op)[place])
        op.ticket = op.alarms = 0
        return self.keep_saves(op) if op.checkpoints.every_ns or op.attachments else 0

    cdef int release(self, Op* op) except -1:
        """Has the system free what the attempt holds, once."""
        if not op.now.released:
            op.now.released = True
            self.owner(op).release(op)
        return 0

    cdef int conclude(self, Op* op, int fate) except -1:
        """Tells the system how the operation ended, and frees its record."""
        if CHECKED:
            require(op.phase != FREE and op.phase != ABANDONED and op.sibling == NULL, "one live operation is settled")
            require(op.now.released, "an operation that is settled holds nothing")
        if fate == SUCCEEDED:
            (<Site>op.site).false_successes += op.result != WHOLE
            if (<Site>op.site).triggers:
                self.open_windows(<Site>op.site)
        op.phase = DECIDING
        self.owner(op).settle(op, fate)
        self.close(op)
        return 0

    cdef int kill(self, Op* op, int32_t cause) except -1:
        """Fails a running or withdrawn operation later in this instant: its resource died or evicted it."""
        if CHECKED:
            require(op.phase == WAITING or op.phase == RUNNING, "only work that waits or runs is killed")
        if op.phase == WAITING:
            memset(&op.now, 0, sizeof(Try))
            op.now.released = op.now.stuck = True
            op.now.started_ns, op.now.names, op.now.text = self.now_ns, (<Site>op.site).names, NO_TEXT
            op.attempt += 1
            op.phase = RUNNING
        else:
            self.interrupt(op)
        op.now.reply, op.now.cause, op.now.killed, op.now.crashes = ERROR, cause, True, False
        op.now.names |= NAMES_RESOURCE if (<Site>op.site).runs_on is not None else 0
        op.ticket = self.schedule(0, NORMAL, REPLY_ARRIVES, op.id)
        return 0

    cdef int withdraw(self, Op* op) except -1:
        """Takes back a running attempt, unseen by the policies. The operation waits again."""
        if CHECKED:
            require(op.phase == RUNNING, "only a running attempt is withdrawn")
        if op.sibling != NULL and not op.is_hedge:
            self.call_off(op.sibling)
            op.sibling = NULL
        self.interrupt(op)
        self.trace_op(STOPPED, op, 0, 0, op.id)
        op.attempt -= 1
        op.phase = WAITING
        return 0

    cdef int interrupt(self, Op* op) except -1:
        """Stops an attempt. Its item counts as touched by a fault only if its resource has crashed."""
        self.interruptions += 1
        if op.item >= 0 and op.resource >= 0 and self.ledger.resources[op.resource] & IS_CRASHED:
            self.ledger.mark(op.item, IS_TOUCHED)
        return self.stop(op)

    cdef int cancel(self, Op* op) except -1:
        """Ends an operation, in whatever phase, without settling it."""
        if op.sibling != NULL:
            if op.is_hedge:
                op.sibling.sibling = NULL
                if op.sibling.phase == PARKED:
                    self.call_off(op.sibling)
            else:
                self.call_off(op.sibling)
        return self.call_off(op)

    cdef int call_off(self, Op* op) except -1:
        """Ends one record, without regard to its hedge. A queued record is freed when it leaves its queue."""
        if CHECKED:
            require(op.phase != FREE and op.phase != ABANDONED, "only a live operation is called off")
        self.stop(op)
        op.sibling = NULL
        if op.phase == WAITING:
            op.phase = ABANDONED
            if not self.owner(op).abandon(op):
                return 0
        if op.phase == RUNNING:
            self.trace_op(STOPPED, op, 0, 0, op.id)
            op.phase = DECIDING
            self.release(op)
        self.close(op)
        return 0

    cdef int open_windows(self, Site site) except -1:
        """A success at the site opens the windows of the faults that wait for one, or keeps them open."""
        cdef Fault fault
        for fault in site.triggers:
            if not fault.is_open(self.now_ns):
                fault.from_ns = self.now_ns
                self.window_opens(fault)
            fault.until_ns = later(self.now_ns, fault.lasts_ns)
            if site.main or site.visits <= LIVELOCK_ATTEMPTS:  # routine successes could keep it open for ever
                self.expect(fault.until_ns)
        return 0

    cdef int trace_op(self, int what, Op* op, int32_t detail, int32_t text, int64_t number) except -1:
        """Adds a row about this operation to the trace."""
        if self.trace is not None:
            self.record(what, (<Site>op.site).index, op.item, op.resource, op.ordinal, detail, text, number)
        return 0

    cdef int prepare(self, Op* op) except -1:
        raise NotImplementedError

    cdef int decide(self, Op* op) except -1:
        raise NotImplementedError

    cdef int window_opens(self, Fault fault) except -1:
        raise NotImplementedError

    cdef bint may_terminate(self, const Op* op) noexcept:
        return True


cdef inline int64_t* _overhead_ns(Operations k, const Op* op) except NULL:
    return <int64_t*>k.overhead_table.at(op.item)


cdef int _hand_over_overhead(Operations k, Op* op) except -1:
    """Moves the overhead of `deduplicate` or `atomic` from the client's operation to its job."""
    if op.role == REMOTE:
        op.now.duration_ns = later(op.now.duration_ns, _overhead_ns(k, op)[0])
    elif not op.now.refused:
        _overhead_ns(k, op)[0] = op.now.duration_ns
        op.now.duration_ns = 0
    return 0


cdef inline int _inject(Operations k, Site site, Op* op, Visit* visit) except -1:
    """Offers the visit to each of the site's faults."""
    cdef Py_ssize_t place = 0
    cdef void* fault  # borrowed
    if site.has_payload:
        visit.subject = site.subject(op)
    while True:
        if site.screen is not None:
            place = site.screen.next_fault(place, visit)
        if place == PyList_GET_SIZE(site.faults):
            return 0
        fault, place = PyList_GET_ITEM(site.faults, place), place + 1
        if (<Fault>fault).selects(visit, op):
            k.hits.hit(k, <Fault>fault, site, op, visit)


cdef int _crash_at(Operations k, Site site, int32_t resource, int64_t down_ns) except -1:
    """Crashes the resource on which the site's attempt ran."""
    k.crash(site.runs_on or site, resource, site.crashed_text, down_ns)
    return 0


cdef int64_t _down_ns(Operations k, const Op* op) except -2:
    """How long the fault that crashes an attempt keeps its resource down."""
    if not op.now.fault:
        return OWN_REPAIR
    cdef Fault fault = k.faults[op.now.fault - 1]
    return max(fault.down_ns(op.resource, fault.hits, k.now_ns), OWN_REPAIR)


cdef inline void _fail_at_once(Try* now, int32_t cause) noexcept:
    now.work, now.reply, now.cause = NOTHING, ERROR, cause
    now.duration_ns = now.lag_ns = 0


cdef inline int32_t _saved_billionths(const Op* op) noexcept:
    """The share of the work that checkpoints hold, in billionths. A trace has it as the `text` of BEGAN."""
    if not op.checkpoints.every_ns or op.nominal_ns <= 0:
        return 0
    return <int32_t>(1e9 * min(op.checkpoints.saved_ns, op.nominal_ns) / op.nominal_ns)
