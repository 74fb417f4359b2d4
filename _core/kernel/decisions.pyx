"""Asks the policies what to do about each attempt, and carries out their actions."""

cimport cython
from libc.stdint cimport int32_t, int64_t

from chaos._core.base.draws cimport draw, later, whole
from chaos._core.base.invariants cimport CHECKED, require
from chaos._core.kernel.clock cimport ALARM_RINGS, BACKOFF_ENDS, INQUIRY_ENDS, LATE, NORMAL, PROGRESS_ATTEMPTS
from chaos._core.kernel.resources cimport OWN_REPAIR
from chaos._core.records.ledger cimport (
    ACTED, ERRED, IS_FLAWED, IS_RESTARTING, NAMES_ITEM, NAMES_RESOURCE, NAMES_SITE,
)
from chaos._core.records.operation cimport (
    BACKING_OFF, DECIDING, ERROR, FLAWED, INQUIRING, INTACT, ISOLATED, NEVER, NOBODY, NOTHING, NO_TEXT, OUTDATED,
    PARKED, REPLACED, RUNNING, SET_ASIDE, SUBSTITUTED, SUCCEEDED, SUCCESS, UNHANDLED, WAITING, WATCHED, WHOLE,
    Checkpoints, Op, draw_entity,
)
from chaos._core.records.policy cimport (
    ACCEPT, ALARM, ANNOTATE, ATOMIC, CHECKPOINT, FAIL, FALL_BACK, HEDGE, INQUIRE, ISOLATE, ON_ALARM, ON_FAILURE,
    ON_REPLY, ON_START, ON_SUCCESS, QUARANTINE, RESTART, RETRY, Action, Attempt, Policy, ask,
)
from chaos._core.records.site cimport Site


cdef class Decisions(Operations):
    """The base class of `Kernel` that consults policies. Speed: a `final` method is called directly."""

    @cython.final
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

    @cython.final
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

    @cython.final
    cdef int set_alarm(self, Op* op, int kind, int place) except -1:
        op.alarms |= 1 << place
        self.alarm_tickets(op)[place] = self.schedule(_asked_ns(self), LATE, kind + place, op.id)
        return 0

    cdef int alarm_is_due(self, Op* op, int kind) except -1:
        """Handles the event of a policy's alarm, or of the end of its inquiry."""
        cdef int place = kind & 7  # the policy's index at its site
        if CHECKED:
            require(op.alarms >> place & 1, "only an alarm that is set rings")
            require(op.phase == RUNNING or op.phase == INQUIRING, "an alarm belongs to an attempt or an inquiry")
        op.alarms &= ~(1 << place)
        if kind < INQUIRY_ENDS:
            return self.ring(op, place, None)
        if op.phase == RUNNING:
            return self.ring(op, place, _finding(self, op))
        op.phase = DECIDING
        if op.now.reply == SUCCESS:
            return self.review_success(op, place, _finding(self, op))
        return self.review_failure(op, place, _finding(self, op))

    @cython.final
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

    @cython.final
    cdef int announce(self, Op* op) except -1:
        """Tells every policy how the attempt ended."""
        cdef Site site = <Site>op.site
        cdef int place
        for place in range(len(site.policies) if site.hooks & ON_REPLY else 0):
            if site.policy_hooks[place] & ON_REPLY:
                (<Policy>site.policies[place]).on_reply(self.show(op))
        return 0

    @cython.final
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

    @cython.final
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

    @cython.final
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

    @cython.final
    cdef int back_off(self, Op* op, int64_t pause_ns) except -1:
        op.phase, op.pause_ns = BACKING_OFF, pause_ns
        op.ticket = self.schedule(pause_ns, NORMAL, BACKOFF_ENDS, op.id)
        return self.note_retry(op)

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

    cdef int abort(self, Op* op) except -1:
        """Nothing handled this failure, so it ends the run with everything else left as it is."""
        return self.report((<Site>op.site).index, op.item, op.resource, op.now.cause, op.now.names, True)

    cdef int note_retry(self, Op* op) except -1:
        raise NotImplementedError


cdef inline int64_t _asked_ns(Decisions k) noexcept:
    """The time that the last policy gave with its action, such as a retry's pause."""
    return whole(k.view.seconds * 1e9)


cdef str _finding(Decisions k, const Op* op):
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
