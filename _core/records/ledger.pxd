cimport cython
from libc.stdint cimport UINT8_MAX, int32_t, int64_t, uint8_t

from chaos._core.base.table cimport Table, likely, unlikely

# How the system says that an item ended.
cpdef enum Claim:
    UNCLAIMED
    DONE
    FAILED
    SKIPPED

# One byte holds all that the checks ask of an item.
cpdef enum ItemState:
    CLAIM_MASK = 3  # the system's claim
    # The other bits are the kernel's facts. The first two count how often the item took effect intact.
    ONE_EFFECT = 4
    MANY_EFFECTS = 8
    EFFECT_MASK = 12  # the mask of those two. Both are set only if a duplicated result was then lost
    IS_FLAWED = 16  # its result is damaged, lost or not yet delivered
    IS_TOUCHED = 32  # a fault has hit it
    IS_STARTED = 64
    WAS_EARLY = 128  # claimed as done before it took effect

# One byte for each resource. resources.pyx has the transitions.
cpdef enum ResourceState:
    IS_DOWN = 1  # with neither IS_CRASHED nor IS_RESTARTING, it is switched off
    IS_QUARANTINED = 2
    WAS_HIT = 4  # by a fault
    WAS_HARMED = 8  # quarantined, restarted, pruned or drained while busy
    IS_CRASHED = 16  # a fault began its present outage
    IS_RESTARTING = 32  # a policy's restart will end its outage

# Bits for the context that a failure's message gives besides its cause.
cpdef enum Names:
    NAMES_SITE = 1
    NAMES_ITEM = 2
    NAMES_RESOURCE = 4
    SPARED_RESOURCE = 8  # only in the ledger's reports: a fault hit the item, but none hit the resource

# What a log entry records, and the meaning of its `detail`, `text` and `number`.
cpdef enum What:
    BEGAN  # detail: its `Role` (operation.pxd); text: billionths of its work that are saved; number: operation id
    HIT  # detail: fault; number: the visit, from 1; text, in the trace: operation id + 1, or 0
    TOOK_EFFECT  # detail: 1 if flawed; number: operation id
    REPLIED  # number: operation id
    ERRED  # text: cause; detail: NAMES_ bits; number: operation id
    STOPPED  # the attempt was called off, or vanished; number: operation id
    ACTED  # detail: the policy's place at the site; text: the action's name; number: its delay, ns
    REPORTED  # a failure that the user is told of. text: cause; detail: NAMES_ bits; number: 1 if it ends the run
    CLAIMED  # detail: Claim
    WENT_DOWN  # text: why
    CAME_UP
    NOTED  # text: the system's own remark

cdef struct Times:
    int64_t start_ns  # of the first attempt
    int64_t end_ns  # of the claim

cdef struct Entry:
    int64_t time_ns
    int64_t number
    # `site` is a site's index. It, `item` and `resource` are -1 for none. Only reports and the condenser use `repeats`.
    int32_t what, site, item, resource, attempt, detail, text, repeats


@cython.final
cdef class Log:
    cdef readonly Table table
    cdef readonly int64_t count  # entries offered; the table keeps the first `limit`
    cdef int64_t limit
    cdef int64_t retracted

    cdef int add(self, const Entry* entry) except -1
    cdef void retract(self, int64_t row) noexcept
    cdef void compact(self) noexcept


@cython.final
cdef class Gauge:
    cdef readonly str name
    cdef readonly int64_t level, peak, cap

    cdef inline void add(self, int64_t amount) noexcept:
        self.level += amount
        self.peak = max(self.peak, self.level)


@cython.final
cdef class Ledger:
    cdef readonly int64_t items  # owed
    cdef readonly int64_t open  # owed and not claimed
    # The first `kept` items have a row each. Later ones, which must come one after another, take turns in one
    # shared row and are then only counted. So an endless stream needs no more memory.
    cdef readonly int64_t kept
    cdef int64_t passing  # the item that is in the shared row
    cdef int64_t counted[256]  # by state: how many items have left the shared row
    cdef int64_t first_counted[256]  # by state: the first such item
    cdef readonly Table state_table, retry_table, more_retry_table, cause_table, resource_table
    cdef readonly Table time_table  # None unless `keep_times` was called
    cdef uint8_t* state
    # An item's retries are `retries` + `more_retries`. The latter is seldom written, so its pages cost no memory.
    cdef uint8_t* retries
    cdef int32_t* more_retries  # once `retries` is full
    cdef Times* times
    cdef int32_t* cause  # for each item that failed or was skipped, a text id
    cdef uint8_t* resources
    cdef readonly int64_t all_attempts
    cdef readonly int64_t last_claim_ns
    cdef readonly int64_t last_hit_ns  # -1 before the first
    cdef readonly int64_t recovered_ns  # the first success after the last hit, or -1
    cdef readonly int64_t duplicates  # effects beyond an item's first
    cdef readonly Log hits
    # Reports that differ only in time, item and resource are of one sort. Each sort is counted, and its first
    # report is kept.
    cdef readonly Table report_table  # of entries, with the count in `repeats`
    cdef Table last_report  # for each cause, the row of its newest sort, from 1
    cdef readonly list gauges
    cdef readonly list texts  # messages and values, by the ids that `intern` gives
    cdef dict text_ids

    cdef int resize(self, int64_t rows) except -1
    cdef int64_t turn_over(self, int64_t item) noexcept
    cdef int report(self, Entry entry) except -1
    cpdef int32_t intern(self, object text) except -1
    cpdef Gauge gauge(self, str name, int64_t cap)
    cpdef int add_resources(self, int64_t count) except -1
    cdef void write_off(self, int64_t first, int64_t count, int32_t cause, int64_t now_ns) noexcept
    cdef void forgive(self, int64_t count) noexcept
    cpdef int owe(self, int64_t count) except -1

    cdef inline int64_t row(self, int64_t item) noexcept:
        """The item's row. Asking for a later item than the one in the shared row evicts that item."""
        return item if likely(item < self.kept) else self.turn_over(item)

    cdef inline int32_t begin(self, int64_t item, int64_t now_ns) noexcept:
        """Counts an attempt at the item's main work, and returns its number."""
        cdef int64_t row = self.row(item)
        self.all_attempts += 1
        if unlikely(self.state[row] & IS_STARTED):
            if self.retries[row] < UINT8_MAX:
                self.retries[row] += 1
                return self.retries[row] + 1
            self.more_retries[row] += 1
            return self.more_retries[row] + UINT8_MAX + 1
        if unlikely(self.times != NULL):
            self.times[row].start_ns = now_ns
        self.state[row] |= IS_STARTED
        return 1

    cdef inline int32_t attempts(self, int64_t item) noexcept:
        cdef int64_t row = self.row(item)
        if not self.state[row] & IS_STARTED:
            return 0
        return 1 + self.retries[row] + (self.more_retries[row] if self.retries[row] == UINT8_MAX else 0)

    cdef inline void take_effect(self, int64_t item) noexcept:
        """Records that the item's work was done intact, which repairs whatever an earlier attempt left."""
        cdef uint8_t* state = &self.state[self.row(item)]
        if unlikely(state[0] & EFFECT_MASK):
            self.duplicates += state[0] & EFFECT_MASK != EFFECT_MASK
            state[0] = state[0] & ~(EFFECT_MASK | IS_FLAWED) | MANY_EFFECTS
        else:
            state[0] = state[0] & ~IS_FLAWED | ONE_EFFECT | (WAS_EARLY if state[0] & CLAIM_MASK == <int>DONE else 0)

    cdef inline void lose_result(self, int64_t item) noexcept:
        """Records that the item's result is gone, so redoing it is not a duplicate.

        Earlier duplicates stand.
        """
        cdef uint8_t* state = &self.state[self.row(item)]
        state[0] = state[0] | EFFECT_MASK | IS_FLAWED if state[0] & MANY_EFFECTS else state[0] & ~EFFECT_MASK

    cdef inline void mark(self, int64_t item, int bits) noexcept:
        self.state[self.row(item)] |= bits

    cdef inline void unmark(self, int64_t item, int bits) noexcept:
        self.state[self.row(item)] &= ~bits

    cdef inline void deliver(self, int64_t item) noexcept:
        """Records a delivery.

        It clears IS_FLAWED if the work has taken effect. If the item had arrived already, it counts as a duplicate.
        """
        if self.is_whole(item):
            self.take_effect(item)
        elif self.state[self.row(item)] & EFFECT_MASK:
            self.unmark(item, IS_FLAWED)

    cdef inline bint is_whole(self, int64_t item) noexcept:
        """Whether the item's work has taken effect, and its result is not damaged, lost or undelivered."""
        cdef uint8_t state = self.state[self.row(item)]
        return state & EFFECT_MASK and not state & IS_FLAWED

    cdef inline int claim_of(self, int64_t item) noexcept:
        return self.state[self.row(item)] & CLAIM_MASK

    cdef inline void claim(self, int64_t item, int claim, int32_t cause, int64_t now_ns) noexcept:
        """Records the system's claim about the item, in place of any earlier claim."""
        cdef int64_t row = self.row(item)
        cdef uint8_t state = self.state[row]
        self.open += (claim == UNCLAIMED) - (state & CLAIM_MASK == UNCLAIMED)
        self.last_claim_ns = now_ns
        self.state[row] = state & ~CLAIM_MASK | claim
        if unlikely(self.times != NULL):
            self.times[row].end_ns = now_ns
        if claim != DONE:
            self.cause[row] = cause
        elif unlikely(self.recovered_ns < 0) and now_ns > self.last_hit_ns:
            self.recovered_ns = now_ns
