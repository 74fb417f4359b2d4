"""The kernel: it runs the event loop, and asks the policies what to do about each attempt.

`Kernel` inherits its hot paths, so that they compile inline:

    Clock             time, the queue of events, the digest and the trace
    Resources         their life cycle: crashes, restarts, repairs and quarantine
    Operations        the life of an attempt

And it owns:

    Hits              which faults really had an effect
    TimedFaults       faults that fire at a time of their own, and recorded outages
    MtbfFaults        each resource's time to failure
    LivelockDetector  tells a livelock from a long wait
    Link, Calendar    shared bandwidth and announced maintenance, if the scenario has them
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t, int64_t, uint64_t

from chaos._core.base.draws cimport draw, later, stream_key, whole
from chaos._core.base.invariants cimport CHECKED, require
from chaos._core.base.queue cimport MOST_UPCOMING, Event, Queue
from chaos._core.base.table cimport likely, prefetch, unlikely
from chaos._core.kernel.clock cimport (
    ABORTED, ALARM_RINGS, BACKOFF_ENDS, CHECK_EVERY, DEADLOCKED, FAULT_FIRES, FIRST_TIMER, FLOW_ENDS, INQUIRY_ENDS,
    LATE, MTBF_EXPIRES, NORMAL, OUT_OF_TIME, OUTAGE_BEGINS, PROGRESS_ATTEMPTS, QUARANTINE_ENDS, REMINDER, REPLY_ARRIVES,
    RESOURCE_RETURNS, SAVE_IS_DUE, UNDER_WAY, WORK_ENDS,
)
from chaos._core.kernel.hooks cimport Hooks
from chaos._core.kernel.livelock cimport LivelockDetector
from chaos._core.kernel.mtbf_faults cimport MtbfFaults
from chaos._core.kernel.operations cimport Operations
from chaos._core.kernel.resources cimport OWN_REPAIR
from chaos._core.kernel.timed_faults cimport TimedFaults
from chaos._core.records.fault_screen cimport SCREENED_FAULTS, FaultScreen
from chaos._core.records.faults cimport Fault
from chaos._core.records.ledger cimport (
    ACTED, ERRED, IS_FLAWED, IS_RESTARTING, NAMES_ITEM, NAMES_RESOURCE, NAMES_SITE, REPORTED, Entry,
)
from chaos._core.records.operation cimport (
    ABANDONED, BACKING_OFF, DECIDING, ERROR, FLAWED, FREE, INQUIRING, INTACT, ISOLATED, NEVER, NOBODY, NOTHING, NO_TEXT,
    ON_LINK, OUTDATED, PARKED, REPLACED, RUNNING, SET_ASIDE, SUBSTITUTED, SUCCEEDED, SUCCESS, UNHANDLED, WAITING,
    WATCHED, WHOLE, Checkpoints, Op, draw_entity,
)
from chaos._core.records.policy cimport (
    ACCEPT, ALARM, ANNOTATE, ATOMIC, CHECKPOINT, FAIL, FALL_BACK, HEDGE, INQUIRE, ISOLATE, ON_ALARM, ON_FAILURE,
    ON_REPLY, ON_START, ON_SUCCESS, QUARANTINE, RESTART, RETRY, Action, Attempt, Policy, ask,
)
from chaos._core.records.site cimport Site

cdef dict _WAITING_FOR = {
    WAITING: "waiting for capacity",
    RUNNING: "running",
    BACKING_OFF: "backing off",
    INQUIRING: "being checked",
}


@cython.final
cdef class Kernel(Operations):
    """One run. Add sites and faults, `attach` a system, `run`, and read the ledger."""

    def __cinit__(self):
        self.livelock = LivelockDetector.__new__(LivelockDetector)

    @property
    def events_since_progress(self):
        return self.livelock.events_since_progress

    def attach(self, Hooks system):
        self.system = system

    def end(self):
        """Drops the hits that are still pending, and whatever refers back to the kernel, to free its memory."""
        cdef Py_ssize_t index
        cdef Op* op
        for index in range(self.op_table.rows):
            op = self.ops[index]
            self.hits.resolve(self, op, False)
            if op.phase == RUNNING and op.now.killed:  # the run ended in that instant, before it could reply
                self.trace_op(ERRED, op, op.now.names, op.now.cause, op.id)
        self.ledger.hits.compact()
        if self.condenser is not None:
            self.condenser.close()
        if self.trace is not None:
            self.trace.compact()
        self.system = self.saver = self.link = self.calendar = self.timed_faults = self.mtbf_faults = None

    cdef int begin(self) except -1:
        cdef Site site
        cdef Fault fault
        cdef bint has_mtbf = False
        self.started = True
        self.view = Attempt()
        self.policy_stream = stream_key(self.seed, "policy")
        met = set()  # the faults seen so far; one that several sites share needs a `site_mask`
        for site in self.sites.values():
            site.starts_fast = self.trace is None and not site.observes_start and not (
                site.runs_on is not None and site.runs_on.has_faults
            )
            site.needs_fault_check = site.simple_fault != NULL or site.by_resource
            site.ends_fast = self.trace is None and not site.observes_success
            for fault in [] if site.is_resource else site.faults + (site.runs_on.faults if site.runs_on else []):
                fault.site_mask = ~<uint64_t>0 if fault in met else 0
                met.add(fault)
            if site.timed_faults and self.timed_faults is None:
                self.timed_faults = TimedFaults(self)
            for fault in site.timed_faults:
                has_mtbf |= fault.has_mtbf
        for site in self.sites.values():
            if len(site.faults) >= SCREENED_FAULTS and not (site.is_resource or self.system.aims_faults):
                site.screen = FaultScreen(site.faults)
        if has_mtbf:
            self.mtbf_faults = MtbfFaults(self.timed_faults)
        self.wants_dispatch = True
        return self.system.start()

    cpdef int run(self) except -1:
        self.paused = False
        return self.loop()

    cpdef int step(self) except -1:
        """Handles one event, or the dispatch at the end of an instant."""
        self.paused = True
        return self.loop()

    cdef int loop(self) except -1:
        if not self.started and self.ending == UNDER_WAY:
            self.begin()
            if self.paused:
                return 0
        cdef Queue queue = self.queue
        while likely(self.ending == UNDER_WAY):
            _advance(self, queue)
            if unlikely(self.paused):
                break
        return 0

    cdef int handle(self, int kind, int32_t arg) except -1:
        """Handles the kernel's own events, except the end of work, which `_advance` handles itself."""
        cdef Op* op
        if kind == FAULT_FIRES:
            return self.timed_faults.fire(arg)
        if kind == RESOURCE_RETURNS or kind == QUARANTINE_ENDS:
            return self.timer_ends(kind, arg)
        if kind >= MTBF_EXPIRES:
            return self.handle_rare(kind, arg)
        op = self.ops[arg]
        if kind == REPLY_ARRIVES:
            return self.reply(op)
        if kind == BACKOFF_ENDS:
            if CHECKED:
                require(op.phase == BACKING_OFF, "only an operation that backs off is launched again")
            op.ticket, op.phase, op.now.started_ns = 0, WAITING, self.now_ns
            return self.owner(op).launch(op)
        if CHECKED:
            require(op.alarms >> (kind & 7) & 1, "only an alarm that is set rings")
            require(op.phase == RUNNING or op.phase == INQUIRING, "an alarm belongs to an attempt or an inquiry")
        # The event is an alarm or the end of an inquiry, and `kind & 7` is the policy's index at its site.
        op.alarms &= ~(1 << (kind & 7))
        if kind < INQUIRY_ENDS:
            return self.ring(op, kind & 7, None)
        if op.phase == RUNNING:
            return self.ring(op, kind & 7, _finding(self, op))
        op.phase = DECIDING
        if op.now.reply == SUCCESS:
            return self.review_success(op, kind & 7, _finding(self, op))
        return self.review_failure(op, kind & 7, _finding(self, op))

    cdef int handle_rare(self, int kind, int32_t arg) except -1:
        """Handles the events of the features that most runs do not use."""
        if kind == MTBF_EXPIRES:
            return self.mtbf_faults.expire(arg)
        if kind == OUTAGE_BEGINS:
            return self.timed_faults.outage_begins(arg)
        if kind == SAVE_IS_DUE:
            return self.saver.ring(0, arg)
        if kind == FLOW_ENDS:
            arg = self.link.first_done()
            self.ops[arg].attachments &= ~ON_LINK
            return self.resume(self.ops[arg], self.link.remove(arg))
        self.wants_dispatch |= kind == REMINDER
        return 0

    # The methods through which the base classes notify the objects that the kernel owns.

    cdef int check_progress(self, int64_t events) except -1:
        """Runs after each batch of that many events. It also handles Ctrl-C, and feeds the progress display."""
        PyErr_CheckSignals()
        self.queue.use_buckets(self.now_ns)
        if self.on_progress is not None:
            self.on_progress(self.ledger.items - self.ledger.open, self.ledger.items)
        return self.livelock.check(self, self.timed_faults, events, self.event_budget)

    cdef bint may_terminate(self, const Op* op) noexcept:
        return self.livelock.may_terminate(self, op)

    cdef int window_opens(self, Fault fault) except -1:
        return 0 if self.timed_faults is None else self.timed_faults.window_opens(fault)

    cpdef int add_resources(self, int64_t count) except -1:
        Operations.add_resources(self, count)
        if self.timed_faults is not None:
            self.timed_faults.resources_added()
        if self.mtbf_faults is not None:
            self.mtbf_faults.resources_added(self.ledger.resource_table.rows - count)
        return 0

    cpdef int switch_on(self, int32_t resource) except -1:
        if self.mtbf_faults is not None:
            self.mtbf_faults.renew(resource)
        return Operations.switch_on(self, resource)

    cdef int uptime_changes(self, int32_t resource) except -1:
        return 0 if self.mtbf_faults is None else self.mtbf_faults.uptime_changes(resource)

    cdef int came_up(self, int32_t resource) except -1:
        """Clears what a sticky fault did to the resource, now that it is up again."""
        cdef Fault fault
        for fault in self.faults:
            if fault.broken is not None and fault.broken.flagged(resource):
                fault.broken.data[resource] = False
        return Operations.came_up(self, resource)

    # The policies.

    cdef Attempt show(self, Op* op):
        """Fills in the shared view with what a real program could see of the attempt."""
        cdef Attempt view = self.view
        view.site = (<Site>op.site).name
        view.item_index, view.resource_index = op.item, op.resource
        view.now_ns, view.started_ns = self.now_ns, op.now.started_ns
        if view.item_ids is not self.item_ids:
            view.item_ids = self.item_ids
        view.is_restarting = op.resource >= 0 and self.ledger.resources[op.resource] & IS_RESTARTING
        view.subject = (<Site>op.site).subject(op)
        view.number, view.is_hedge, view.refused = op.attempt, op.is_hedge, op.now.refused
        view.now, view.elapsed = self.now_ns / 1e9, (self.now_ns - op.now.started_ns) / 1e9
        view.error = self.ledger.texts[op.now.cause] if op.now.reply == ERROR and op.phase != RUNNING else None
        view.value, view.text, view.last_pause = op.value, op.now.text, op.pause_ns / 1e9
        view.key = draw(self.policy_stream, draw_entity(op.item, op.resource), op.attempt, op.serial)
        view.draws, view.finding = 0, None
        return view

    cdef Action consult(self, Site site, int place, int hook, Op* op, object finding):
        """Asks one policy, by its index at the site. Returns its action, or None."""
        if not site.policy_hooks[place] & hook:
            return None
        self.show(op).finding = finding
        self.view.seconds = 0
        if hook == ON_ALARM:
            self.view.stalled_ns = self.stalled_ns(op)
        cdef Action action = ask(<Policy>site.policies[place], hook, self.view)
        if action is not None and self.trace is not None and (hook != ON_START or action.kind == FAIL):
            if self.condenser is not None and action.kind != ALARM and action.kind != INQUIRE:
                self.condenser.expect_action(op.id)
            self.record(ACTED, site.index, op.item, op.resource, op.ordinal, place,
                        self.ledger.intern(action.name), _asked_ns(self))
        return action

    cdef int prepare(self, Op* op) except -1:
        """Lets the policies set alarms on an attempt that begins, change how it works, or refuse it."""
        cdef Site site = <Site>op.site
        cdef Action action
        cdef int place
        for place in range(len(site.policies)):
            action = self.consult(site, place, ON_START, op, None)
            if action is None:
                continue
            if action.kind == ALARM:
                self.set_alarm(op, ALARM_RINGS, place)
            elif action.kind == FAIL:
                op.now.work, op.now.reply, op.now.cause = NOTHING, ERROR, self.ledger.intern(self.view.argument)
                op.now.duration_ns, op.now.refused, op.now.stuck = 0, True, True
                # A policy that refuses may say for how long it will, as a circuit breaker does. That wait is no
                # livelock.
                self.expect(later(self.now_ns, _asked_ns(self)))
                break
            elif action.kind == CHECKPOINT:
                op.checkpoints = Checkpoints(max(_asked_ns(self), 1), whole(self.view.cost * 1e9),
                                             whole(self.view.restore * 1e9), op.checkpoints.saved_ns,
                                             op.checkpoints.newest)
            else:
                op.atomic |= action.kind == ATOMIC
                op.once |= action.kind != ATOMIC
                op.now.duration_ns = later(op.now.duration_ns, _asked_ns(self))
        return 0

    cdef int set_alarm(self, Op* op, int kind, int place) except -1:
        op.alarms |= 1 << place
        self.alarm_tickets(op)[place] = self.schedule(_asked_ns(self), LATE, kind + place, op.id)
        return 0

    cdef int ring(self, Op* op, int place, object finding) except -1:
        """A policy's alarm or inquiry has come due while the attempt is still running."""
        cdef Action action = self.consult(<Site>op.site, place, ON_ALARM, op, finding)
        if action is None:
            return 0
        if action.kind == ALARM or action.kind == INQUIRE:
            # An alarm that is set again and again, while no event is due to end the work, must not hide a livelock. So
            # it is marked as routine, and the livelock detector no longer waits for it.
            if op.now.rings > PROGRESS_ATTEMPTS:
                op.routine_alarms |= 1 << place
            else:
                op.now.rings += not op.ticket
            return self.set_alarm(op, ALARM_RINGS if action.kind == ALARM else INQUIRY_ENDS, place)
        if action.kind == HEDGE:
            return self.hedge(op)
        if action.kind == FAIL:
            op.now.reply, op.now.cause = ERROR, self.ledger.intern(self.view.argument)
        else:
            op.now.reply = SUCCESS
        op.now.crashes = False
        self.stop(op)
        return self.reply(op)

    cdef int hedge(self, Op* op) except -1:
        """Launches a second copy of the running attempt, unless there is one already."""
        if op.sibling != NULL:
            return 0
        cdef Op* sibling = self.open(<Site>op.site, op.item, op.serial)
        cdef int32_t sibling_id = sibling.id
        sibling[0] = op[0]
        sibling.id, sibling.phase, sibling.is_hedge, sibling.ticket, sibling.alarms = sibling_id, WAITING, True, 0, 0
        sibling.now.pending = sibling.now.fault = sibling.attachments = 0
        sibling.sibling, op.sibling = op, sibling
        op.attempt += 1
        return self.owner(sibling).launch(sibling)

    cdef Op* merge(self, Op* op) except? NULL:
        """One of a hedged pair has replied. Returns the original if the pair is decided, else NULL."""
        cdef Op* other = op.sibling
        if op.now.reply != SUCCESS and other.phase != PARKED:
            self.announce(op)
            if op.is_hedge:
                other.sibling = NULL
                self.close(op)
            else:
                op.phase = PARKED
            return NULL
        if not op.is_hedge:
            op.sibling = NULL
            self.call_off(other)
            return op
        if other.phase == RUNNING:
            self.stop(other)
            self.trace_op(ERRED, other, 0, self.ledger.intern("overtaken by its hedge"), other.id)
            other.phase = DECIDING
            self.release(other)
        other.now, other.resource, other.tag, other.value = op.now, op.resource, op.tag, op.value
        other.ordinal, other.sibling, other.phase = op.ordinal, NULL, DECIDING
        self.close(op)
        return other

    cdef int decide(self, Op* op) except -1:
        """An attempt has replied, and the policies decide what follows."""
        if op.sibling != NULL:
            op = self.merge(op)
            if op == NULL:
                return 0
        return self.review_success(op, 0, None) if op.now.reply == SUCCESS else self.failed(op)

    cdef int announce(self, Op* op) except -1:
        """Tells every policy how the attempt ended."""
        cdef Site site = <Site>op.site
        cdef int place
        for place in range(len(site.policies) if site.hooks & ON_REPLY else 0):
            if site.policy_hooks[place] & ON_REPLY:
                (<Policy>site.policies[place]).on_reply(self.show(op))
        return 0

    cdef int review_success(self, Op* op, int first, object finding) except -1:
        """Asks the policies from `first` on about a success.

        `finding` is the result of an inquiry that the policy at index `first` made, or None.
        """
        cdef Site site = <Site>op.site
        cdef Action action
        cdef int place
        for place in range(first, len(site.policies)):
            action = self.consult(site, place, ON_SUCCESS, op, finding if place == first else None)
            if action is None:
                continue
            if action.kind == INQUIRE:
                op.phase = INQUIRING
                return self.set_alarm(op, INQUIRY_ENDS, place)
            op.now.reply, op.now.cause = ERROR, self.ledger.intern(self.view.argument)
            self.trace_op(ERRED, op, op.now.names, op.now.cause, op.id)
            return self.failed(op)
        self.announce(op)
        return self.conclude(op, SUCCEEDED)

    cdef int failed(self, Op* op) except -1:
        """Handles a failed attempt.

        The policies at the resource's site are asked first, and then those at the operation's own site.
        """
        cdef Site runs_on = (<Site>op.site).runs_on
        cdef int64_t down_ns
        self.announce(op)
        if runs_on is not None and runs_on.policies and op.resource >= 0 and not (op.now.killed or op.now.refused):
            down_ns = self.review_resource(runs_on, op)
            if down_ns != OWN_REPAIR:
                self.restart(op.resource, down_ns)
        return self.review_failure(op, 0, None)

    cdef int review_failure(self, Op* op, int first, object finding) except -1:
        cdef Site site = <Site>op.site
        cdef Action action
        cdef int place
        cdef int64_t pause_ns
        for place in range(first, len(site.policies)):
            action = self.consult(site, place, ON_FAILURE, op, finding if place == first else None)
            if action is None:
                continue
            pause_ns = _asked_ns(self)
            if action.kind == RETRY:
                return self.back_off(op, pause_ns)
            if action.kind == ANNOTATE:
                op.now.names = NAMES_SITE | NAMES_ITEM | NAMES_RESOURCE
                if not self.ledger.texts[op.now.cause].strip():
                    op.now.cause = self.ledger.intern(self.view.argument)
            elif action.kind == ISOLATE:
                op.now.names |= NAMES_SITE | (NAMES_RESOURCE if site.by_resource else NAMES_ITEM)
                self.report(site.index, op.item, op.resource, op.now.cause, op.now.names, False)
                return self.conclude(op, ISOLATED)
            elif action.kind == INQUIRE:
                op.phase = INQUIRING
                return self.set_alarm(op, INQUIRY_ENDS, place)
            elif action.kind == ACCEPT:
                return self.conclude(op, SUCCEEDED)
            elif action.kind == FALL_BACK and self.fall_back(op):
                return self.conclude(op, SUBSTITUTED)
            elif action.kind == QUARANTINE and op.resource >= 0:
                self.blame_resource(site, op)
                return self.conclude(op, SET_ASIDE) if site.bound else self.back_off(op, 0)
            elif action.kind == RESTART:
                self.back_off(op, pause_ns)
                return self.restart(op.resource, pause_ns) if op.resource >= 0 else 0
        return self.conclude(op, UNHANDLED) if site.propagates else self.abort(op)

    cdef bint fall_back(self, Op* op) except -1:
        """Puts the policy's value in the payload, and returns whether the system can use it."""
        cdef int32_t cause = NO_TEXT
        if self.view.argument is None:  # the last good value
            op.value, op.now.text = self.view.value, self.view.text
        else:
            op.now.text = self.ledger.intern(self.view.argument)
        op.now.damage = OUTDATED if op.now.text == NO_TEXT else REPLACED
        if (<Site>op.site).inspected:
            cause = self.system.inspect(op)
        if cause != NO_TEXT:
            op.now.cause = cause
        return cause == NO_TEXT

    cdef int back_off(self, Op* op, int64_t pause_ns) except -1:
        op.phase, op.pause_ns = BACKING_OFF, pause_ns
        op.ticket = self.schedule(pause_ns, NORMAL, BACKOFF_ENDS, op.id)
        return self.livelock.note_retry(self, op)

    cdef int64_t ask_downtime(self, Site site, int32_t resource, int32_t cause) except -2:
        """Asks the policies at a dead resource's own site how long it is to stay down."""
        if not site.is_resource or not site.policies:
            return OWN_REPAIR
        cdef Op* op = self.open(site, NOBODY, 0)
        op.phase, op.resource, op.attempt = DECIDING, resource, 1
        op.now.reply, op.now.cause, op.now.text, op.now.refused = ERROR, cause, NO_TEXT, False
        cdef int64_t down_ns = self.review_resource(site, op)
        self.close(op)
        return down_ns

    cdef int64_t review_resource(self, Site runs_on, Op* op) except -2:
        """Lets the policies at the resource's site act on it.

        Returns how long a policy's restart takes, or OWN_REPAIR if none restarts it.
        """
        cdef Action action
        cdef int place
        for place in range(len(runs_on.policies)):
            action = self.consult(runs_on, place, ON_FAILURE, op, None)
            if action is not None and action.kind == RESTART:
                return _asked_ns(self)
            if action is not None and action.kind == QUARANTINE:
                self.blame_resource(runs_on, op)
                break
        return OWN_REPAIR

    cdef int blame_resource(self, Site site, Op* op) except -1:
        """Quarantines the operation's resource, for as long as the policy asked, and tells the user."""
        cdef int64_t lasts_ns = _asked_ns(self) or NEVER
        if self.is_quarantined(op.resource):
            return 0
        self.report(site.index, op.item, op.resource, op.now.cause, NAMES_SITE | NAMES_RESOURCE, False)
        return self.quarantine(op.resource, lasts_ns)

    cpdef int report(self, int site, int32_t item, int32_t resource, int32_t cause, int names, bint fatal) except -1:
        """Records a failure that the user is told of. `names` says what its message mentions."""
        self.ledger.report(Entry(self.now_ns, fatal, <int>REPORTED, site, item, resource, 0, names, cause, 0))
        if fatal:
            self.ending = ABORTED
        return self.record(REPORTED, site, item, resource, 0, names, cause, fatal)

    cdef int abort(self, Op* op) except -1:
        """Nothing handled this failure, so it ends the run with everything else left as it is."""
        return self.report((<Site>op.site).index, op.item, op.resource, op.now.cause, op.now.names, True)

    def unfinished(self, Py_ssize_t most):
        """How many operations are under way, and the first `most`: site, item, resource, since, state, fault.

        Those that a fault has selected come first, and then the oldest.
        """
        cdef Op* op
        cdef Py_ssize_t index
        found = []
        for index in range(self.op_table.rows):
            op = self.ops[index]
            if op.phase not in (FREE, ABANDONED, PARKED, DECIDING):
                state = "waiting for a reply" if op.phase == RUNNING and not op.ticket else _WAITING_FOR[op.phase]
                found.append((not op.now.fault, op.now.started_ns, (<Site>op.site).name, op.item, op.resource,
                              state, op.now.fault - 1))
        found.sort()
        return len(found), [(site, item, resource, since_ns, state, fault)
                            for _, since_ns, site, item, resource, state, fault in found[:most]]


cdef inline int _advance(Kernel k, Queue queue) except -1:
    """One turn of the loop: the dispatch that ends an instant, if that is due, and the next event."""
    cdef Event event
    cdef Op* op
    cdef int kind
    if k.wants_dispatch and not queue.has_event_at(k.now_ns):
        k.wants_dispatch = False
        k.system.dispatch()
        if unlikely(k.ending | k.paused | k.wants_dispatch):
            return 0
    if unlikely(queue.pending == k.background) and k.is_exhausted() and not k.wants_dispatch:
        k.ending = DEADLOCKED
        return 0
    queue.pop(&event)
    if unlikely(event.time_ns > k.limit_ns):
        k.now_ns, k.ending = k.limit_ns, OUT_OF_TIME
        return 0
    if CHECKED:
        require(event.time_ns >= k.now_ns, "time never runs backwards")
    k.now_ns, kind = event.time_ns, event.order & 255
    k.events += 1
    if k.has_many_records:
        if queue.upcoming_count:
            _anticipate(k)
        _fetch(k.ending_in(1))
    k.fold(<uint64_t>event.time_ns << 1 ^ <uint64_t>kind << 56 ^ (event.arg if kind >= FIRST_TIMER else 0))
    if kind == WORK_ENDS:
        op = k.ops[event.arg]
        if k.is_uneventful(op):
            k.succeed(op)
        else:
            k.work_ends(op)
    elif kind >= FIRST_TIMER:
        k.system.ring(kind - FIRST_TIMER, event.arg)
    else:
        k.handle(kind, event.arg)
    if unlikely(k.events & (CHECK_EVERY - 1) == 0):
        k.check_progress(CHECK_EVERY)
    return 0


cdef inline void _fetch(const Op* op) noexcept:
    """Speed: prefetches a record's three cache lines, if there is a record."""
    if op != NULL:
        prefetch(op)
        prefetch(<const char*>op + 64)
        prefetch(<const char*>op + 128)


cdef void _anticipate(Kernel k) noexcept:
    """Speed: prefetches the records of the attempts that are about to end, and has the system prefetch too.

    A run with very many operations mostly waits for memory, and overlapping those waits is far quicker.
    """
    cdef Op* ops[MOST_UPCOMING]
    cdef int index, count = k.queue.upcoming_count
    k.queue.upcoming_count = 0
    for index in range(count):
        ops[index] = k.ops[k.queue.upcoming[index]]
        _fetch(ops[index])
    k.system.anticipate(ops, count)


cdef inline int64_t _asked_ns(Kernel k) noexcept:
    """The time that the last policy gave with its action, such as a retry's pause."""
    return whole(k.view.seconds * 1e9)


cdef str _finding(Kernel k, const Op* op):
    """The result of an inquiry into the operation: "done", "running", "flawed" or "absent".

    An inquiry is the only way for a policy to learn the truth, and it takes time.
    """
    cdef int result = op.sibling.result if op.is_hedge else op.result
    if op.role == WATCHED:  # its work is done by other operations, the item's jobs
        result = WHOLE if k.ledger.is_whole(op.item) else NOTHING
        result = FLAWED if k.ledger.state[k.ledger.row(op.item)] & IS_FLAWED else result
    if result == WHOLE and op.now.damage == INTACT:
        return "done"
    if op.phase == RUNNING and not op.now.committed and not (op.role == WATCHED and op.now.vanishes):
        return "running"
    return "flawed" if result == FLAWED or result == WHOLE else "absent"
