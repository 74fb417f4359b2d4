"""Membership of a consumer group: heartbeats, sessions, and the rebalances that share out the partitions.

The coordinator knows of a consumer only through its heartbeats. It cannot tell a dead one from a slow one,
and expels both. A rebalance stops the whole group: each member finishes what it has fetched and rejoins, and
after the delay `rebalance` every partition has a new owner.

As in Kafka, a dead consumer's replacement is a new member, so the rebalance that it starts waits for the dead
one's session to run out. A member that dies after rejoining delays the next rebalance, not the present one. With
static membership a replacement takes over the session and its partitions, with no rebalance.
"""

from libc.stdint cimport int32_t, int64_t

from chaos._core.base.draws cimport BEYOND_NS, later
from chaos._core.kernel.clock cimport FIRST_TIMER, LATE, NORMAL
from chaos._core.kernel.kernel cimport Kernel
from chaos._core.kernel.system cimport System
from chaos._core.records.operation cimport NEVER, NOBODY, Op

cdef enum:
    MOST_WAITS = 16  # after this many waits in a row without progress, `wait_for` lets the run count as a livelock


cdef class Group(System):
    """The base of a system whose resources are the members of a group.

    A subclass fills in `assign`, `advance` and `is_frozen`.
    """

    def __init__(self, Kernel kernel, workload, *, consumers, partitions, heartbeat, session_timeout,
                 poll_timeout, rebalance, static_membership):
        System.__init__(self, kernel, workload)
        self.beating, self.consumers, self.partitions = kernel.sites["heartbeat"], consumers, partitions
        self.heartbeat_ns, self.session_ns, self.rebalance_ns = heartbeat, session_timeout, rebalance
        self.poll_ns = BEYOND_NS if poll_timeout is None else poll_timeout
        self.is_static = static_membership
        self.members = <Member*>self.arena.zeros(consumers, sizeof(Member))
        kernel.add_resources(consumers)

    cdef int assign(self, int32_t consumer, int32_t first, int32_t end) except -1:
        """The consumer now owns these partitions, and no others."""
        raise NotImplementedError

    cdef int advance(self, int32_t consumer) except -1:
        """Something has changed for the consumer: it takes its next step, which may be to `rejoin`."""
        raise NotImplementedError

    cdef bint is_frozen(self, int32_t consumer) noexcept:
        """Whether its whole process stands still, heartbeats and all."""
        return False

    cdef int start(self) except -1:
        """Starts the run with the group already formed."""
        cdef int32_t consumer
        for consumer in range(self.consumers):
            self.come_up(consumer)
            self.enrol(consumer)
        return self.share_out()

    cdef int ring(self, int timer, int32_t arg) except -1:
        if timer == BEAT:
            return self.beat(arg)
        if timer == SESSION_ENDS:
            return self.check_session(arg)
        if timer == OLD_SESSION_ENDS:
            self.old_sessions -= 1
            self.k.note(NOBODY, arg, "the group stops waiting for the dead process")
            return self.rebalance() if self.stage == STABLE and self.enrolled else self.close_gathering()
        # The timer is ASSIGNMENT.
        for _ in range(self.joined_dead):
            self.k.schedule(self.session_ns, LATE, FIRST_TIMER + OLD_SESSION_ENDS, NOBODY)
        self.old_sessions, self.joined_dead = self.joined_dead, 0
        self.rebalancing_ns += self.k.now_ns - self.rebalancing_since_ns
        self.k.note(NOBODY, NOBODY, "the rebalance ends")
        return self.share_out()

    cdef int come_up(self, int32_t consumer) except -1:
        """A new process starts for the consumer. The previous one's session may not have run out yet."""
        cdef Member* member = &self.members[consumer]
        if member.has_rejoined and not self.is_static:
            self.joined_dead += 1
            self.remove(consumer)
        elif member.is_enrolled and not self.is_static:
            self.old_sessions += 1
            self.k.schedule(max(member.heard_ns + self.session_ns - self.k.now_ns, 0), LATE,
                            FIRST_TIMER + OLD_SESSION_ENDS, consumer)
            self.remove(consumer)
        member.is_new = member.is_enrolled
        member.is_alive = member.must_rejoin = True
        member.heard_ns, member.batch_since_ns = self.k.now_ns, NEVER
        member.beat_ticket = self.k.schedule(0, NORMAL, FIRST_TIMER + BEAT, consumer)
        return 0

    cdef int go_down(self, int32_t consumer) except -1:
        """The consumer's process dies. The coordinator is not told."""
        cdef Member* member = &self.members[consumer]
        member.is_alive = False
        self.k.queue.cancel(member.beat_ticket)
        self.wait_for(self.session_ns)
        return self.stop_beat(member)

    cdef int beat(self, int32_t consumer) except -1:
        """Sends a heartbeat. Only one is sent at a time, so one that hangs holds back all later ones."""
        cdef Member* member = &self.members[consumer]
        member.beat_ticket = self.k.schedule(self.heartbeat_ns, NORMAL, FIRST_TIMER + BEAT, consumer)
        if self.is_frozen(consumer):
            return 0
        if member.batch_since_ns != NEVER and self.k.now_ns - member.batch_since_ns > self.poll_ns:
            member.must_rejoin = True
            return self.expel(consumer, "leaves the group, as its batch has outlasted poll_timeout")
        if member.heartbeat != NULL:
            return 0
        if self.beating.is_quiet():  # Fast path: a heartbeat that nothing can hit needs no operation.
            self.beating.visits += 1
            member.heard_ns = self.k.now_ns
            return self.answer_beat(consumer)
        member.beats += 1
        member.heartbeat = self.k.open(self.beating, NOBODY, member.beats)
        self.k.attempt(member.heartbeat, consumer, 0)
        return 0

    cdef int answer_beat(self, int32_t consumer) except -1:
        cdef Member* member = &self.members[consumer]
        if member.is_enrolled or member.must_rejoin:
            return 0
        member.must_rejoin = True
        self.k.note(NOBODY, consumer, "learns from a heartbeat that it was expelled")
        return self.advance(consumer)

    cdef int stop_beat(self, Member* member) except -1:
        cdef Op* op = member.heartbeat
        member.heartbeat = NULL
        return drop(self.k, op)

    cdef int check_session(self, int32_t consumer) except -1:
        """Expels the consumer if its session has run out.

        A heartbeat does not move the session's timer. So if the session has time left, the timer is set again here.
        """
        cdef Member* member = &self.members[consumer]
        cdef int64_t left_ns = member.heard_ns + self.session_ns - self.k.now_ns
        member.session_ticket = 0
        if left_ns <= 0:
            return self.expel(consumer, "is expelled from the group, as no heartbeat came within session_timeout")
        member.session_ticket = self.k.schedule(left_ns, LATE, FIRST_TIMER + SESSION_ENDS, consumer)
        return 0

    cdef int enrol(self, int32_t consumer) except -1:
        cdef Member* member = &self.members[consumer]
        member.is_enrolled, member.has_rejoined, member.heard_ns = True, False, self.k.now_ns
        self.enrolled += 1
        self.awaited += self.stage != STABLE
        self.stop_beat(member)
        return self.check_session(consumer)

    cdef int remove(self, int32_t consumer) except -1:
        cdef Member* member = &self.members[consumer]
        if member.session_ticket:
            self.k.queue.cancel(member.session_ticket)
        self.awaited -= self.stage != STABLE and not member.has_rejoined
        member.is_enrolled = member.has_rejoined = False
        member.session_ticket = 0
        self.enrolled -= 1
        return 0

    cdef int expel(self, int32_t consumer, str why) except -1:
        if not self.members[consumer].is_enrolled:
            return 0
        self.k.note(NOBODY, consumer, why)
        self.remove(consumer)
        self.k.wants_dispatch = True
        if self.stage == STABLE and self.enrolled:
            self.rebalance()
        self.close_gathering()
        return self.advance(consumer)

    cdef int rejoin(self, int32_t consumer) except -1:
        """The consumer has given up its partitions, and asks for new ones."""
        cdef Member* member = &self.members[consumer]
        cdef bint resumes = member.is_new and member.is_enrolled and self.stage == STABLE
        member.is_new = False
        if resumes:
            self.k.note(NOBODY, consumer, "takes over the session and the partitions of the process that it replaces")
            return self.hand_out(consumer)
        if not member.is_enrolled:
            self.enrol(consumer)
        if self.stage == STABLE:
            self.k.note(NOBODY, consumer, "asks to join the group")
            return self.rebalance()  # that calls `advance`, which rejoins
        self.awaited -= not member.has_rejoined
        member.has_rejoined = True
        return self.close_gathering()

    cdef int rebalance(self) except -1:
        cdef int32_t consumer
        self.k.note(NOBODY, NOBODY, "a rebalance begins")
        self.stage, self.awaited, self.rebalancing_since_ns = GATHERING, self.enrolled, self.k.now_ns
        self.rebalances += 1
        for consumer in range(self.consumers):
            if self.members[consumer].is_enrolled:
                self.members[consumer].must_rejoin = True
                self.advance(consumer)
        return 0

    cdef int close_gathering(self) except -1:
        """Schedules the new assignment, once every member has rejoined and no dead member's session is left."""
        if self.stage != GATHERING or self.awaited or self.old_sessions:
            return 0
        self.stage = ASSIGNING
        self.wait_for(self.rebalance_ns)
        self.k.schedule(self.rebalance_ns, LATE, FIRST_TIMER + ASSIGNMENT, 0)
        return 0

    cdef int share_out(self) except -1:
        """Gives each member a contiguous range of partitions.

        If the partitions do not divide evenly, the first members get one more each.
        """
        cdef int32_t consumer, share, rank = 0, first = 0
        cdef Member* member
        self.stage = STABLE
        self.generation += 1
        self.k.wants_dispatch = True
        for consumer in range(self.consumers):
            member = &self.members[consumer]
            if member.is_enrolled:
                share = self.partitions // self.enrolled + (rank < self.partitions % self.enrolled)
                member.first_partition, member.end_partition = first, first + share
                self.hand_out(consumer)
                rank, first = rank + 1, first + share
        return self.k.spend(self.consumers + self.partitions)

    cdef int hand_out(self, int32_t consumer) except -1:
        cdef Member* member = &self.members[consumer]
        member.generation, member.must_rejoin, member.has_rejoined = self.generation, False, False
        self.assign(consumer, member.first_partition, member.end_partition)
        return self.advance(consumer)

    cdef void wait_for(self, int64_t delay_ns) noexcept:
        """Tells the livelock detector to expect this wait, unless many such waits have led nowhere."""
        self.idle_waits = (self.idle_waits + 1) * (self.k.progress == self.progress_at_last_wait)
        self.progress_at_last_wait = self.k.progress
        if self.idle_waits <= MOST_WAITS:
            self.k.expect(later(self.k.now_ns, delay_ns))

    def metrics(self):
        unfinished_ns = 0 if self.stage == STABLE else self.k.now_ns - self.rebalancing_since_ns
        return {"rebalances": self.rebalances, "rebalancing_s": (self.rebalancing_ns + unfinished_ns) / 1e9}
