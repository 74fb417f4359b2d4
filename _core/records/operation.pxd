# `Op`, the record of one fallible operation, and its parts. The kernel reads all of it. A system acts only on the
# reply and the payload. A fault has its effect by editing the record.

from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint32_t

cdef enum:
    NOBODY = -1  # no item, or no resource
    NO_TEXT = -1
    NEVER = -1  # in place of a duration
    OPEN = -2  # in place of a duration: the system will say when the work ends
    MOST_POLICIES = 8  # at one site

cdef enum Phase:
    FREE
    WAITING  # in the system's queue, waiting for capacity
    RUNNING  # begun, and no reply yet
    BACKING_OFF
    INQUIRING  # replied; a policy is finding out what really happened
    PARKED  # failed, while its hedge runs on
    DECIDING
    ABANDONED  # no longer wanted, but still in the system's queue

# The real result of an attempt: none, intact or damaged.
cdef enum Work:
    NOTHING
    WHOLE
    FLAWED

cdef enum Reply:
    SUCCESS
    ERROR
    SILENCE
    HANGS  # at the end of its duration, the work stops for good

# How a payload differs from the true one.
cdef enum Damage:
    INTACT
    REPLACED  # by `text`
    OUTDATED
    CUT  # truncated to the share `kept`
    MISSING

cdef enum Role:
    ORDINARY
    # A job that a client submits is two operations. The REMOTE one, in the cluster, meets the faults and
    # writes the ledger's facts. The WATCHED one is the client's view, kept up by polling, and meets the
    # policies.
    REMOTE
    WATCHED

# How an operation ends, after all its attempts.
cdef enum Fate:
    SUCCEEDED
    SUBSTITUTED  # a policy supplied the payload
    ISOLATED  # a policy failed its item alone
    SET_ASIDE  # its resource was quarantined, and the operation cannot move to another
    UNANSWERED  # at a one-way site
    UNHANDLED  # only for a REMOTE operation or at a site that `propagates`; elsewhere the run ends

# The present attempt. It is cleared as each begins, and fills one cache line.
cdef struct Try:
    # Speed: the first eight bytes tell in one comparison whether it is going well; see `is_uneventful`.
    uint8_t work  # a `Work`: what it really does
    uint8_t extra_copies  # times that the work takes effect beyond the first
    uint8_t committed  # its work has come to its end
    uint8_t released  # holds its resource no longer
    uint8_t reply  # a `Reply`
    uint8_t crashes  # its resource dies as it replies
    int16_t fault  # the index + 1 of the fault that crashes it, or else of the last to select it; or 0
    uint8_t vanishes  # it frees its resource without a reply
    uint8_t killed  # by the death of its resource, which has been dealt with
    uint8_t refused  # a policy refused it before it began
    uint8_t stuck  # it makes no more progress, so checkpoints save no more of its work
    uint8_t frozen  # a fault has hung or slowed its whole resource
    uint8_t names  # what an error says besides its cause: NAMES_ bits
    uint8_t rings  # how often an alarm was set again while no event was due to end the work; saturates
    # The payload, together with Op.value.
    uint8_t damage
    int32_t text
    float kept
    int32_t cause  # of the error, as a text id
    int32_t pending  # the first of its hits that are still pending, from 1; see kernel/hits.pyx
    # Timing.
    int64_t started_ns
    int64_t duration_ns  # of the work; may be NEVER
    int64_t lag_ns  # from the end of the work to the reply; may be NEVER
    # The part of the duration that delays and waits added. After a hang, the time from the start to the hang.
    int64_t slowed_ns

cdef struct Checkpoints:
    int64_t every_ns, cost_ns, restore_ns
    int64_t saved_ns  # work that later attempts need not do again
    int32_t newest  # the `Saver`'s row for the checkpoint that holds it; 0 if there is none

# Bits for the activities that are attached to a running attempt, and must end with it.
cdef enum Attachment:
    COUNTS_SAVES = 1  # by the arithmetic of checkpoints.pxd
    SAVES_STEPWISE = 2  # through the `Saver`
    ON_LINK = 4
    IS_HELD = 8  # it waits for the link or the saver, and so has no event for its end

# The settings that policies gave a WATCHED operation. The client passes them to the REMOTE job as it submits that.
cdef struct Terms:
    uint8_t once, atomic
    Checkpoints checkpoints

# One operation. It fills three cache lines.
cdef struct Op:
    void* site  # borrowed from the kernel
    int32_t item, resource
    int32_t serial  # tells apart operations on one item at one site, for keyed draws
    int32_t tag  # for the system's own use
    int32_t attempt  # of this operation, from 1
    int32_t ordinal  # like `attempt`, but at the main site it counts the item's earlier operations too
    uint8_t phase
    uint8_t role
    uint8_t result  # a `Work`: what the attempts so far have left behind
    uint8_t tainted  # began from bad input, so its work is flawed
    uint8_t once, atomic  # set by the policies `deduplicate` and `atomic`
    uint8_t is_hedge
    uint8_t alarms  # a bit for each policy whose alarm or inquiry is pending
    # A bit for each policy that keeps setting its alarm anew, which the livelock detector ignores.
    uint8_t routine_alarms
    uint8_t was_seen  # by the livelock detector's last search
    uint8_t carries_flaw  # at a site that `delivers`: what it delivers was flawed from the start
    uint8_t attachments  # `Attachment` bits
    uint32_t ticket  # of its one pending event: the end of the work, the reply, or the end of a back-off
    int64_t nominal_ns  # the duration without faults and policies
    int64_t pause_ns  # the last back-off
    double value  # the payload, at a site whose reply is a number
    Op* sibling  # the hedge, or the hedge's original; in a free record, the next free one
    Try now
    Checkpoints checkpoints
    int32_t id  # its index in the kernel's `ops`; the only field that is kept when the record is reused


cdef inline int64_t draw_entity(int32_t item, int32_t resource) noexcept:
    """The entity for an operation's keyed draws: its item, or else a negative number for its resource."""
    return item if item >= 0 else -2 - resource


cdef inline int32_t serial_of(int32_t attempt, int32_t number) noexcept:
    """An operation's serial number, which keys its draws too: 11 bits for its item's attempt, and 20 for a number."""
    return (attempt & 2047) << 20 | number & 0xFFFFF
