from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t

from chaos._core.kernel.kernel cimport Kernel
from chaos._core.kernel.system cimport System
from chaos._core.records.operation cimport DECIDING, Op
from chaos._core.records.site cimport Site

cdef enum GroupTimer:
    BEAT
    SESSION_ENDS
    OLD_SESSION_ENDS
    ASSIGNMENT
    FIRST_OWN_TIMER  # for a subclass

cdef enum Stage:
    STABLE
    GATHERING  # waits for every member to rejoin, or to be expelled
    ASSIGNING  # waits for `rebalance_ns`, until the timer ASSIGNMENT

cdef struct Member:
    # What the group's coordinator believes. A consumer may have been expelled although it is still alive.
    uint8_t is_enrolled
    uint8_t has_rejoined  # in this rebalance
    uint32_t session_ticket
    int64_t heard_ns
    int32_t first_partition, end_partition  # its assignment
    # The consumer itself.
    uint8_t is_alive
    uint8_t is_new  # it has replaced a dead one, and has not joined yet
    uint8_t must_rejoin  # it knows that its assignment is over
    uint32_t beat_ticket
    int32_t beats
    int32_t generation  # the generation of its assignment
    Op* heartbeat  # under way, or NULL
    int64_t batch_since_ns  # when it began the batch in hand, or NEVER


cdef class Group(System):
    cdef Site beating  # the site `heartbeat`
    cdef Member* members
    cdef int32_t consumers, partitions
    # The members that are enrolled; those of them that have yet to rejoin; and the number of assignments so far.
    cdef int32_t enrolled, awaited, generation
    cdef int32_t old_sessions  # sessions of dead members whose replacements have joined under new ids
    # Members that rejoined in this rebalance, and then died and were replaced. When it ends, their sessions start to
    # run out, and they become `old_sessions`.
    cdef int32_t joined_dead
    cdef bint is_static
    cdef int stage
    cdef int64_t heartbeat_ns, session_ns, poll_ns, rebalance_ns
    cdef int64_t rebalances, rebalancing_ns, rebalancing_since_ns
    cdef int64_t progress_at_last_wait, idle_waits  # for `wait_for`; the latter counts waits since any progress

    # For a subclass to override.
    cdef int assign(self, int32_t consumer, int32_t first, int32_t end) except -1
    cdef int advance(self, int32_t consumer) except -1
    cdef bint is_frozen(self, int32_t consumer) noexcept

    cdef int come_up(self, int32_t consumer) except -1
    cdef int go_down(self, int32_t consumer) except -1
    cdef int beat(self, int32_t consumer) except -1
    cdef int answer_beat(self, int32_t consumer) except -1
    cdef int stop_beat(self, Member* member) except -1
    cdef int check_session(self, int32_t consumer) except -1
    cdef int enrol(self, int32_t consumer) except -1
    cdef int remove(self, int32_t consumer) except -1
    cdef int expel(self, int32_t consumer, str why) except -1
    cdef int rejoin(self, int32_t consumer) except -1
    cdef int rebalance(self) except -1
    cdef int close_gathering(self) except -1
    cdef int share_out(self) except -1
    cdef int hand_out(self, int32_t consumer) except -1
    cdef void wait_for(self, int64_t delay_ns) noexcept

    cdef inline bint is_stale(self, int32_t consumer, int32_t generation) noexcept:
        """Whether work fetched under that generation is no longer this consumer's to do."""
        return generation != self.generation or not self.members[consumer].is_enrolled


cdef inline int drop(Kernel k, Op* op) except -1:
    """Cancels an operation whose consumer is gone, unless the policies are deciding on it."""
    return 0 if op == NULL or op.phase == DECIDING else k.cancel(op)
