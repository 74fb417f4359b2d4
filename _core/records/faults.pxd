cimport cython
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from chaos._core.base.draws cimport Dist, draw
from chaos._core.base.table cimport Table
from chaos._core.records.operation cimport Op, draw_entity

cpdef enum Effect:
    EFFECT_FAIL
    EFFECT_CRASH
    EFFECT_DELAY
    EFFECT_HANG
    EFFECT_DROP
    EFFECT_CORRUPT
    EFFECT_STALE
    EFFECT_TRUNCATE
    EFFECT_DUPLICATE

cpdef enum Per:
    PER_ATTEMPT
    PER_ITEM
    PER_RESOURCE

# When a fault takes effect on the attempt that it has selected.
cdef enum HitTiming:
    AT_ONCE
    AT_BREAK  # where it breaks the work off, unless another fault does so earlier
    AT_END  # at the end of the work, since it hits the reply
    WITH_WORK  # at the end, if any work was done
    WITH_DATA  # at the end, if any work was done or a payload comes back

# Each random quantity of a fault, other than its rate, has a stream of its own, which is keyed by one of these.
cdef enum Purpose:
    FOR_GAP = 1  # between two firings of a fault with `every`
    FOR_AMOUNT  # of an effect
    FOR_TARGET  # the resource that such a firing hits
    FOR_MTBF
    FOR_REPAIR

cdef enum:
    BLOCK_BITS = 6  # a fault with a very low rate first draws for a block of 2**6 consecutive items or resources

# One attempt at a fault's site, as the fault's selectors see it.
cdef struct Visit:
    int64_t now_ns
    uint64_t site_key  # the key of the site of the work
    int32_t item, resource, attempt, serial  # for an operation, the last two come from `Op.ordinal` and `Op.serial`
    int32_t subject  # the item or resource that the payload is for, from 1, or 0; -1 without a payload

cdef struct Outage:  # a recorded outage
    int64_t from_ns, until_ns
    int32_t resource  # -1 until a resource with its name appears
    bint kills


@cython.final
cdef class Fault:
    cdef readonly int index
    cdef readonly int64_t hits, visits
    cdef uint64_t stream  # keys the draws for its rate; the others use mix(stream + a `Purpose`)
    # All ones if work at several sites can meet the fault, so that their draws differ.
    cdef uint64_t site_mask
    # What the fault does.
    cdef int effect
    cdef bint silent, after_effect
    cdef int32_t message, value  # text ids, or NO_TEXT
    cdef Dist by  # the length of a delay, in nanoseconds
    cdef int64_t into_ns  # how far into the attempt it takes effect; -1 if that is not set; or AT_RANDOM
    cdef double keep  # the share of a payload that a truncation leaves
    cdef bint repairs  # the fault has its own repair time for what it crashes
    cdef Dist repair
    cdef bint announced  # its window is maintenance that schedulers know of; see kernel/calendar.pyx
    # Which visits it selects. Every selector that is set must agree.
    cdef int64_t odds  # the rate, times 2**52
    cdef int64_t block_odds  # for a very low rate: the chance of any hit in a block, times 2**52. Otherwise 0
    cdef int per
    cdef bint narrowed  # it has `items`, `resources`, `attempts`, `nth`, `every`, `mtbf` or `above`
    cdef bint remembers  # it is sticky or stale, and so keeps state in `broken` or `earlier`
    cdef Table items, resources, attempts  # sets of those that it selects; None means all
    cdef public bint aimed_here  # a host clears this while it begins an operation that the fault must not see
    cdef Table nth  # the visit numbers to select, ascending
    cdef Py_ssize_t next_nth
    cdef Table admitted  # for a rate limit: a ring of the times of the last visits that it let pass; or None
    # The visits let pass so far; and the limit, as a count per period.
    cdef int64_t admissions, most_admitted, admitted_per_ns
    cdef bint periodic
    cdef Dist every
    cdef bint has_clock  # a timer in kernel/timed_faults.pyx sets `due_ns`; otherwise each hit sets it, one gap later
    cdef int64_t due_ns  # a periodic fault selects nothing before then
    cdef int64_t ticks  # how many gaps of `every` have been drawn so far
    cdef bint has_mtbf  # each resource has a time to failure of its own
    cdef Dist mtbf
    cdef int32_t group  # this many neighbours are hit together
    cdef Table outages  # sorted by start, or None
    cdef dict outages_of  # rows of `outages`, by the name of a resource that is not yet known
    cdef Table broken  # for a sticky fault, the resources it has hit since their last restart
    cdef Table earlier  # for a stale fault, each subject's last fresh value
    # When it is active.
    cdef bint windowed
    cdef int64_t from_ns, until_ns
    cdef int64_t lasts_ns  # the window's length, if a success at a trigger site opens it; else 0

    cdef bint confirms(self, const Visit* visit, Op* op, bint selected) except -1
    cdef bint picks_in_block(self, uint64_t block_bits, uint64_t own_bits, int64_t entity) noexcept
    cdef bint narrow(self, const Visit* visit) noexcept
    cdef bint is_over_limit(self, int64_t now_ns) noexcept
    cdef bint could_select(self, const Visit* visit) noexcept
    cdef int timing(self) noexcept
    cdef bint breaks(self) noexcept
    cdef int64_t down_ns(self, int32_t resource, int64_t turn, int64_t now_ns) noexcept
    cdef bint picks_resources(self) noexcept
    cdef bint is_plain_crash(self) noexcept
    cdef int64_t next_gap_ns(self) noexcept
    cdef int edit(self, const Visit* visit, Op* op) except -1

    cdef inline bint is_open(self, int64_t now_ns) noexcept:
        return self.from_ns <= now_ns < self.until_ns

    cdef inline bint selects(self, const Visit* visit, Op* op) except -1:
        """Whether the fault picks this attempt. It counts the visit."""
        if not self.aimed_here:
            return False
        self.visits += 1
        cdef bint selected = (
            self.is_open(visit.now_ns)
            and (not self.narrowed or self.narrow(visit))
            and not self.is_spared_by_rate(visit)
        )
        return (selected or self.remembers) and self.confirms(visit, op, selected)

    cdef inline bint spares(self, const Visit* visit) noexcept:
        """Fast path: if the fault would not select this visit, counts it and returns true.

        It is only for a fault with neither `narrowed` nor `remembers` set.
        """
        if not self.aimed_here or (self.is_open(visit.now_ns) and not self.is_spared_by_rate(visit)):
            return False
        self.visits += 1
        return True

    cdef inline bint is_spared_by_rate(self, const Visit* visit) noexcept:
        """Whether the rate spares this visit. With `per = "item"`, the same items fail at every site."""
        cdef int64_t entity = draw_entity(-1 if self.per == PER_RESOURCE else visit.item, visit.resource)
        cdef uint64_t bits, stream = self.stream
        cdef uint32_t attempt = 0, serial = 0
        if self.per == PER_ATTEMPT:
            stream, attempt, serial = stream + (visit.site_key & self.site_mask), visit.attempt, visit.serial
        if not self.block_odds:
            return <int64_t>(draw(stream, entity, attempt, serial) >> 12) >= self.odds
        bits = draw(~stream, entity >> <int>BLOCK_BITS, attempt, serial)
        return <int64_t>(bits >> 12) >= self.block_odds or not self.picks_in_block(
            bits, draw(stream, entity, attempt, serial), entity
        )
