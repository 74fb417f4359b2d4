from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcmp, memset

from chaos._core.base.draws cimport later
from chaos._core.base.invariants cimport CHECKED, require
from chaos._core.base.table cimport Arena, Table, likely, unlikely
from chaos._core.kernel.attachments cimport Attachments
from chaos._core.kernel.calendar cimport Calendar
from chaos._core.kernel.clock cimport CHECK_EVERY, NORMAL, PROGRESS_ATTEMPTS, WORK_ENDS
from chaos._core.kernel.hits cimport Hits
from chaos._core.kernel.hooks cimport Hooks
from chaos._core.records.faults cimport Fault, Visit
from chaos._core.records.ledger cimport IS_DOWN, IS_FLAWED
from chaos._core.records.operation cimport (
    ABANDONED, DECIDING, FLAWED, FREE, NO_TEXT, NOBODY, OPEN, RUNNING, SUCCEEDED, WAITING, WATCHED, WHOLE, Checkpoints,
    Op, Terms, Try,
)
from chaos._core.records.site cimport Site


cdef class Operations(Attachments):
    cdef readonly list faults
    cdef Hits hits
    cdef readonly dict sites
    cdef Arena arena
    cdef Table op_table  # a pointer for each id; the records themselves never move
    cdef Op** ops
    cdef bint has_many_records  # more than fit in the L1 cache, so prefetching pays
    cdef Op* spare  # the first free record
    cdef Table alarm_table  # for each operation that has set an alarm, a ticket for each policy
    cdef Table overhead_table  # for each item, the nanoseconds that its client's policies add to each REMOTE job
    cdef public Calendar calendar  # None unless the scenario needs it
    cdef int64_t interruptions  # attempts killed or withdrawn so far

    # For systems.
    cdef bint attempt_times(self, Op* op, int32_t resource, int64_t duration_ns, int times) except -1
    cdef bint attempt_moving(self, Op* op, int32_t resource, int64_t size, int64_t besides_ns) except -1
    cdef int complete(self, Op* op, int32_t cause) except -1
    cdef int kill(self, Op* op, int32_t cause) except -1
    cdef int withdraw(self, Op* op) except -1
    cdef int cancel(self, Op* op) except -1
    cdef Op* open_delivery(self, Site site, int32_t item) except NULL
    cdef Op* open_remote(self, Site site, int32_t item, const Terms* terms) except NULL
    cdef void remote_ends(self, const Op* remote, int fate, Op* watched) noexcept

    # `Decisions` and `Kernel` override these.
    cdef int prepare(self, Op* op) except -1
    cdef int decide(self, Op* op) except -1
    cdef int window_opens(self, Fault fault) except -1
    cdef bint may_terminate(self, const Op* op) noexcept

    cdef int add_records(self) except -1
    cdef bint attempt_slowly(self, Op* op) except -1
    cdef int inject_at_resources(self, Site runs_on, Op* op, Visit* visit) except -1
    cdef int work_ends(self, Op* op) except -1
    cdef int commit(self, Op* op) except -1
    cdef int reply(self, Op* op) except -1
    cdef int stop(self, Op* op) except -1
    cdef int call_off(self, Op* op) except -1
    cdef int release(self, Op* op) except -1
    cdef int conclude(self, Op* op, int fate) except -1
    cdef int hang(self, Op* op) except -1
    cdef int64_t stalled_ns(self, Op* op) noexcept
    cdef int interrupt(self, Op* op) except -1
    cdef int open_windows(self, Site site) except -1
    cdef int trace_op(self, int what, Op* op, int32_t detail, int32_t text, int64_t number) except -1

    cdef inline Hooks owner(self, const Op* op):
        """Whose hooks the operation calls: the saver's for a checkpoint's save or load, else the system's."""
        if (<Site>op.site).is_checkpoint_io:
            return self.saver
        return self.system

    cdef inline uint32_t* alarm_tickets(self, const Op* op) except NULL:
        return <uint32_t*>self.alarm_table.at(op.id)

    cdef inline const Op* ending_in(self, Py_ssize_t events) noexcept:
        """Speed, only a hint: the operation whose work ends that many events from now, or NULL if unknown."""
        cdef Py_ssize_t place = self.queue.front_count - events
        if place < 0 or self.queue.front[place].order & 255 != WORK_ENDS:
            return NULL
        return self.ops[self.queue.front[place].arg]

    cdef inline Op* open(self, Site site, int32_t item, int32_t serial) except NULL:
        """A new operation, waiting for its first attempt."""
        if unlikely(self.spare == NULL):
            self.add_records()
        cdef Op* op = self.spare
        self.spare = op.sibling
        memset(op, 0, <char*>&op.now - <char*>op)
        memset(&op.checkpoints, 0, sizeof(Checkpoints))
        op.site, op.item, op.resource, op.serial, op.phase = <void*>site, item, NOBODY, serial, WAITING
        op.now.started_ns, op.now.fault = self.now_ns, 0
        return op

    # Speed: nearly every attempt takes only the next few methods, so they are inline. They reach the site
    # through a cast each time, because a variable would need reference counting.

    cdef inline bint attempt(self, Op* op, int32_t resource, int64_t duration_ns) except -1:
        """Begins an attempt. Returns whether to do the work, for a caller that passes OPEN as the duration."""
        cdef Try* now = &op.now
        cdef int32_t item = op.item, ordinal = op.attempt + 1
        cdef bint is_watched = op.role == WATCHED
        if CHECKED:
            require(op.phase == WAITING, "an attempt begins from waiting")
            require(not (op.ticket or op.alarms or now.pending), "nothing of the last attempt is still to come")
            require(resource < 0 or (<Site>op.site).runs_on is None or duration_ns == OPEN
                    or not self.is_down(resource), "no work starts on a resource that is down")
        memset(now, 0, sizeof(Try))
        now.work, now.text, now.names = FLAWED if op.tainted else WHOLE, NO_TEXT, (<Site>op.site).names
        now.started_ns, now.duration_ns = self.now_ns, max(duration_ns, 0)
        op.phase, op.resource, op.nominal_ns, op.attempt = RUNNING, resource, duration_ns, ordinal
        if (<Site>op.site).main and not is_watched and item >= 0:
            ordinal = self.ledger.begin(item, self.now_ns)
            self.progress += ordinal <= PROGRESS_ATTEMPTS
        elif (<Site>op.site).delivers and not (op.sibling.result if op.is_hedge else op.result):
            self.ledger.mark(item, IS_FLAWED)  # until it has arrived
        op.ordinal = ordinal
        if unlikely(not (<Site>op.site).starts_fast or op.checkpoints.every_ns):
            return self.attempt_slowly(op)
        if not is_watched:
            if (<Site>op.site).needs_fault_check and not self.is_spared(op.site, item, resource, ordinal, op.serial):
                return self.attempt_slowly(op)
            (<Site>op.site).count_visit(resource)
        if duration_ns != OPEN:
            op.ticket = self.schedule(max(duration_ns, 0), NORMAL, WORK_ENDS, op.id)
        return True

    cdef inline bint perform(self, Site site, int32_t item, int32_t serial, int32_t resource,
                             int64_t duration_ns) except -1:
        """Does a whole operation on the spot, if it will succeed and nothing else happens until it ends.

        It needs no record and no turn in the queue. If this returns true, the clock is at the operation's end, and
        the system does what its hooks would have done. Otherwise nothing has changed, and it opens the operation.
        The system must have nothing else to do in this instant. A traced run skips this, and gets the same digest.
        """
        cdef int64_t end_ns = later(self.now_ns, duration_ns)
        if not (site.starts_fast and site.ends_fast) or self.wants_dispatch or end_ns > self.limit_ns:
            return False
        # Only the event loop checks progress, every CHECK_EVERY events. So leave it the event on which a check
        # is due, and do not count past that event before the check has run.
        if (self.events + 1) & (CHECK_EVERY - 1) <= 1 or not self.queue.is_clear_until(end_ns):
            return False
        cdef bint is_main = site.main and item >= 0
        if is_main and self.ledger.attempts(item):
            return False
        if site.needs_fault_check and not self.is_spared(<void*>site, item, resource, 1, serial):
            return False
        site.count_visit(resource)
        if is_main:
            self.progress += self.ledger.begin(item, self.now_ns)
            self.ledger.take_effect(item)
        self.now_ns = end_ns
        self.events += 1
        # This is what `_advance` in kernel.pyx adds to the digest for a WORK_ENDS event.
        self.fold(<uint64_t>end_ns << 1)
        self.fold_success(site, item, resource)
        return True

    cdef inline void fold_success(self, Site site, int32_t item, int32_t resource) noexcept:
        """Adds to the digest an uneventful operation that had no record."""
        self.fold(digest_key(site.index, item, resource) ^ <uint64_t>WHOLE << 54)

    cdef inline bint is_spared(self, void* site, int32_t item, int32_t resource, int ordinal, int serial) noexcept:
        """Fast check that no fault or down resource affects this attempt. If so, the fault counts the visit."""
        cdef Visit visit
        if (<Site>site).by_resource and resource >= 0 and self.ledger.resources[resource] & IS_DOWN:
            return False
        visit = Visit(self.now_ns, (<Site>site).key, item, resource, ordinal, serial, -1)
        return (<Site>site).simple_fault == NULL or (<Fault>(<Site>site).simple_fault).spares(&visit)

    cdef inline bint is_uneventful(self, const Op* op) noexcept:
        """Whether the attempt went well, and no fault, policy, second copy or trace affects how it ends."""
        return likely(
            # `work` is WHOLE (1), and the rest up to `fault` is 0.
            memcmp(&op.now, <const char*>b"\1\0\0\0\0\0\0\0", 8) == 0
            and (<Site>op.site).ends_fast
            and not (<size_t>op.sibling | op.checkpoints.every_ns) and not (op.once | op.carries_flaw)
        )

    cdef inline int succeed(self, Op* op) except -1:
        """Does `work_ends`, `commit`, `reply` and `conclude` in one step, for an uneventful attempt.

        A traced run takes those steps one by one, and must give the same digest.
        """
        if CHECKED:
            require(op.phase == RUNNING and not op.now.committed, "only the work of a running attempt ends")
        op.ticket = 0
        if op.role == WATCHED:
            (<Site>op.site).false_successes += op.result != WHOLE
        else:
            op.result = WHOLE
            if (<Site>op.site).writes_facts and op.item >= 0:
                self.write_effect(op)
            self.system.apply(op)
        op.now.committed = True
        if unlikely(op.alarms):
            self.stop(op)
        cdef uint64_t key = digest_key((<Site>op.site).index, op.item, op.resource)
        op.phase, op.now.released = DECIDING, True
        self.system.release(op)
        self.fold(key ^ <uint64_t>WHOLE << 54)
        self.system.settle(op, SUCCEEDED)
        return self.close(op)

    cdef inline int complete_at_once(self, Op* op) except -1:
        """Like `complete` without an error, but with no event. The operation's site has no faults or policies."""
        return self.succeed(op) if self.is_uneventful(op) else self.work_ends(op)

    cdef inline void write_effect(self, const Op* op) noexcept:
        if (<Site>op.site).main:
            self.ledger.take_effect(op.item)
        else:
            self.ledger.deliver(op.item)

    cdef inline int close(self, Op* op) except -1:
        """Frees a record that is not running and is in no queue."""
        if CHECKED:
            require(op.phase != FREE, "a record is freed once")
            require(not (op.ticket or op.alarms or op.now.pending), "a free record has no event or hit to come")
        op.phase = FREE
        op.sibling, self.spare = self.spare, op
        return 0

    cdef inline bint wanted(self, Op* op) except -1:
        """Whether a waiting operation that a system takes from its queue is still wanted.

        If not, it is freed.
        """
        if unlikely(op.phase == ABANDONED):
            self.close(op)
            return False
        return True


cdef inline uint64_t digest_key(int site, int32_t item, int32_t resource) noexcept:
    """The operation's contribution to the digest.

    Callers add how it ended: the reply and the damage in the lowest five bits, and the `Work` from bit 54.
    """
    return <uint64_t>item << 32 ^ <uint64_t>resource << 10 ^ site << 5
