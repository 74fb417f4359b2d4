"""A fault: which visits to its site it selects, and how it edits their operation records."""

cimport cython
from libc.math cimport expm1, log1p
from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint64_t

from chaos._core.base.draws cimport BEYOND_NS, dist_of, draw, later, mix, sample, unit
from chaos._core.base.table cimport Table
from chaos._core.records.operation cimport (
    CUT, ERROR, FLAWED, HANGS, MISSING, NEVER, NOTHING, NO_TEXT, OUTDATED, REPLACED, SILENCE, SUCCESS, Op, Try,
    draw_entity,
)

cdef enum:
    _AT_RANDOM = -2
    BLOCK = 1 << BLOCK_BITS
# A fault with a rate below this is "rare". Speed: it first makes one draw for a whole block of consecutive items, which
# usually shows that none of them is hit. See `picks_in_block`.
cdef double RARE = 0.001
AT_RANDOM = _AT_RANDOM  # a value for `into_ns`: at a random point of the work, as for a crash

cdef struct Earlier:  # the last fresh value of one item or resource, which a `stale` fault returns
    bint known
    double value


cdef Table _set_of(members):
    """A table with a flag for each of these numbers, or None for None."""
    if members is None:
        return None
    cdef Table table = Table(1, max(members, default=0) + 1)
    for member in members:
        table.data[<Py_ssize_t>member] = True
    return table


@cython.final
cdef class Fault:
    """One [faults.NAME] table in one run. chaos/_scenario/faults.py explains the arguments."""

    def __init__(
        self, int index, uint64_t stream, int effect, *, bint silent=False, bint after_effect=False,
        bint sticky=False, int32_t message=NO_TEXT, int32_t value=NO_TEXT, by=None, into_ns=None,
        double keep=0.5, double rate=1, int per=PER_ATTEMPT, items=None, resources=None, attempts=None,
        nth=None, every=None, window_ns=None, lasts_ns=None, mtbf=None, int32_t group=1, repair=None, outages=None,
        bint announced=False, above=None,
    ):
        self.index, self.stream, self.effect = index, stream, effect
        self.silent, self.after_effect, self.aimed_here = silent, after_effect, True
        self.message, self.value, self.keep = message, value, keep
        self.into_ns = -1 if into_ns is None else into_ns
        if by is not None:
            self.by = dist_of(by)
        self.odds, self.per = <int64_t>(rate * 2.0 ** 52), per
        if rate < RARE:
            self.block_odds = <int64_t>(-expm1(<int>BLOCK * log1p(-rate)) * 2.0 ** 52)
        self.items, self.resources, self.attempts = _set_of(items), _set_of(resources), _set_of(attempts)
        if nth is not None:
            self.nth = Table(sizeof(int64_t))
            for place, visit in enumerate([*sorted(set(nth)), INT64_MAX]):
                (<int64_t*>self.nth.at(place))[0] = visit
        self.broken = Table(1) if sticky else None
        self.earlier = Table(sizeof(Earlier)) if effect == EFFECT_STALE else None
        self.remembers = sticky or effect == EFFECT_STALE
        self.windowed = window_ns is not None or lasts_ns is not None
        self.from_ns, self.until_ns = window_ns or (0, INT64_MAX if lasts_ns is None else 0)
        self.lasts_ns = lasts_ns or 0
        self.periodic = every is not None
        if self.periodic:
            self.every = dist_of(every)
            self.due_ns = later(self.from_ns, self.next_gap_ns())
        self.has_mtbf, self.repairs, self.group, self.announced = mtbf is not None, repair is not None, group, announced
        if self.has_mtbf:
            self.mtbf, self.due_ns = dist_of(mtbf), INT64_MAX
        if self.repairs:
            self.repair = dist_of(repair)
        if outages is not None:
            self.outages, self.outages_of = Table(sizeof(Outage), len(outages)), {}
            for place, (from_ns, until_ns, resource, kills) in enumerate(outages):
                if isinstance(resource, str):
                    self.outages_of.setdefault(resource, []).append(place)
                    resource = -1
                (<Outage*>self.outages.at(place))[0] = Outage(from_ns, min(until_ns, BEYOND_NS), resource, kills)
        if above is not None:
            self.most_admitted, self.admitted_per_ns = above["count"], above["per"]
            self.admitted = Table(sizeof(int64_t), self.most_admitted)
        self.narrowed = any([one is not None for one in (items, resources, attempts, nth, every, mtbf, above)])

    def add_item(self, Py_ssize_t item):
        """Adds an item to the fault's `items`, which must be set.

        It is for systems that learn names as they run.
        """
        (<char*>self.items.at(item))[0] = True

    def add_resource(self, Py_ssize_t resource):
        (<char*>self.resources.at(resource))[0] = True

    def meet_resource(self, str name, int32_t resource):
        """Registers a new resource that the fault's `resources` or `outages` name."""
        if self.resources is not None:
            self.add_resource(resource)
        for place in (self.outages_of or {}).get(name, ()):
            (<Outage*>self.outages.at(place)).resource = resource

    cdef int timing(self) noexcept:
        """When the fault takes effect on an attempt that it has selected, as a `HitTiming`."""
        if self.after_effect:
            return AT_END
        if self.effect == EFFECT_FAIL or self.effect == EFFECT_CRASH:
            return AT_BREAK
        if self.effect == EFFECT_HANG and self.into_ns > 0:
            return AT_BREAK
        if self.effect == EFFECT_DELAY or self.effect == EFFECT_HANG or self.effect == EFFECT_DROP:
            return AT_ONCE
        return WITH_WORK if self.effect == EFFECT_DUPLICATE else WITH_DATA

    cdef bint breaks(self) noexcept:
        """Whether it ends the work that it hits."""
        return self.timing() == AT_BREAK and self.effect != EFFECT_HANG

    cdef int64_t down_ns(self, int32_t resource, int64_t turn, int64_t now_ns) noexcept:
        """How long a resource that it crashes stays down; -1 leaves that to the system.

        The resources of one `group` get the same time. `turn` numbers the crash, and keys the draw.
        """
        if self.repairs:
            return sample(&self.repair, draw(mix(self.stream + <int>FOR_REPAIR), resource // self.group, turn, 0))
        return self.until_ns - now_ns if self.announced else -1

    cdef bint picks_resources(self) noexcept:
        """Whether it chooses by resource, so that a hit counts against the resource as well as the work."""
        return self.resources is not None or self.per == PER_RESOURCE or self.broken is not None

    cdef bint is_plain_crash(self) noexcept:
        """Whether it simply crashes a resource, and so can hit an idle one.

        Such a crash is not silent, does not wait for the work's effect, and does not choose among attempts: it has no
        `items`, `attempts`, `nth`, `above` or `per = "item"`.
        """
        return (
            self.effect == EFFECT_CRASH and not self.silent and not self.after_effect and self.per != PER_ITEM
            and self.items is None and self.attempts is None and self.nth is None and self.admitted is None
        )

    cdef int64_t next_gap_ns(self) noexcept:
        """Draws the time until a fault with `every` is next due."""
        self.ticks += 1
        return max(sample(&self.every, draw(mix(self.stream + <int>FOR_GAP), self.ticks, 0, 0)), 1)

    cdef bint picks_in_block(self, uint64_t block_bits, uint64_t own_bits, int64_t entity) noexcept:
        """For a rare fault whose block has at least one victim: whether this entity is a victim.

        Each member has a uniform number, and is hit if that is below the rate. `block_bits` gives the minimum of those
        numbers, and which member has it. The others' numbers come from `own_bits`, uniform between that minimum and 1.
        So each member is hit independently, and a higher rate only adds victims.
        """
        cdef double least = -expm1(log1p(-unit(block_bits)) / <int>BLOCK)
        if (block_bits ^ entity) & (<int>BLOCK - 1) == 0:
            return True
        return (least + (1 - least) * unit(own_bits)) * 2.0 ** 52 < self.odds

    cdef bint narrow(self, const Visit* visit) noexcept:
        """Whether the selectors other than the rate and the window agree."""
        cdef int64_t* nth
        if self.nth is not None:
            nth = <int64_t*>self.nth.data
            while nth[self.next_nth] < self.visits:
                self.next_nth += 1
            if nth[self.next_nth] != self.visits:
                return False
        return (
            _names(self, visit) and visit.now_ns >= self.due_ns
            and (self.admitted is None or self.is_over_limit(visit.now_ns))
        )

    cdef bint is_over_limit(self, int64_t now_ns) noexcept:
        """Whether the visit exceeds the rate limit. A rejected attempt does not use up the allowance."""
        cdef int64_t* oldest = <int64_t*>self.admitted.data + self.admissions % self.most_admitted
        if self.admissions >= self.most_admitted and now_ns - oldest[0] < self.admitted_per_ns:
            return True
        oldest[0] = now_ns
        self.admissions += 1
        return False

    cdef bint could_select(self, const Visit* visit) noexcept:
        """Whether it would pick this attempt at some time, given enough draws."""
        return _names(self, visit) and (self.per == PER_ATTEMPT or not self.is_spared_by_rate(visit))

    cdef bint confirms(self, const Visit* visit, Op* op, bint selected) except -1:
        """The part of `selects` that depends on earlier visits."""
        cdef Earlier* earlier
        if self.broken is not None and visit.resource >= 0:
            if selected:
                (<char*>self.broken.at(visit.resource))[0] = True
            selected = self.broken.flagged(visit.resource)
        if self.earlier is not None and visit.subject >= 0:
            earlier = <Earlier*>self.earlier.at(visit.subject)
            if not selected or not earlier.known:  # the first value cannot be stale
                earlier[0] = Earlier(True, op.value)
                return False
        if selected and (self.periodic or self.has_mtbf):
            self.due_ns = INT64_MAX if self.has_clock else later(visit.now_ns, self.next_gap_ns())
        return selected

    cdef int edit(self, const Visit* visit, Op* op) except -1:
        """Applies the effect to the attempt's record."""
        cdef Try* now = &op.now
        cdef int64_t entity = draw_entity(visit.item, visit.resource)
        cdef uint64_t stream = mix(self.stream + <int>FOR_AMOUNT) + (visit.site_key & self.site_mask)
        cdef uint64_t bits = draw(stream, entity, visit.attempt, visit.serial)
        if self.effect == EFFECT_CRASH or not now.crashes:
            now.fault = self.index + 1
        if self.effect == EFFECT_FAIL or self.effect == EFFECT_CRASH:
            _break(self, now, visit.now_ns - now.started_ns, unit(bits))
        elif self.effect == EFFECT_DELAY:
            _delay(now, sample(&self.by, bits), self.after_effect)
        elif self.effect == EFFECT_HANG:
            _hang(self, now, visit.now_ns - now.started_ns)
        elif self.effect == EFFECT_DROP:
            _drop(now, self.silent, self.after_effect)
        elif self.effect == EFFECT_DUPLICATE:
            # `extra_copies` is one byte, so it saturates at 100, well before it would overflow.
            now.extra_copies = min(now.extra_copies + 1, 100)
        else:
            _damage(self, visit, op)
        return 0


cdef inline bint _names(Fault fault, const Visit* visit) noexcept:
    """Whether the fault's lists of items, resources and attempts all admit the visit."""
    return (
        (fault.items is None or fault.items.flagged(visit.item))
        and (fault.resources is None or fault.resources.flagged(visit.resource))
        and (fault.attempts is None or fault.attempts.flagged(visit.attempt))
    )


cdef void _break(Fault fault, Try* now, int64_t elapsed_ns, double share) noexcept:
    """Fails or crashes the attempt. `elapsed_ns` is 0 unless a timed fault hits it midway.

    `share` is a random number between 0 and 1, for a fault that comes at a random point of the work.
    """
    cdef int64_t reach_ns = now.duration_ns
    if fault.effect == EFFECT_CRASH:
        now.crashes = True
    if not fault.after_effect:
        now.work = NOTHING
        if fault.into_ns >= 0 or elapsed_ns:
            elapsed_ns = max(fault.into_ns, elapsed_ns)
            now.duration_ns = elapsed_ns if reach_ns == NEVER else min(elapsed_ns, reach_ns)
        elif (fault.effect == EFFECT_CRASH or fault.into_ns == _AT_RANDOM) and reach_ns != NEVER:
            # A crash comes at any point of the work, but inside the fault's window.
            now.duration_ns = <int64_t>(share * max(min(reach_ns, fault.until_ns - now.started_ns), 0))
    if not fault.silent:
        now.reply, now.cause = ERROR, fault.message


cdef void _hang(Fault fault, Try* now, int64_t elapsed_ns) noexcept:
    """Hangs the attempt. With `into` it works until then, unless another fault has broken it off earlier."""
    if fault.after_effect:
        now.lag_ns = NEVER
    elif now.duration_ns == NEVER:
        pass
    elif fault.into_ns <= 0:
        now.work, now.duration_ns, now.stuck, now.slowed_ns = NOTHING, NEVER, True, elapsed_ns
    elif now.reply == SUCCESS or fault.into_ns < now.duration_ns:
        now.work, now.reply, now.duration_ns = NOTHING, HANGS, min(max(fault.into_ns, elapsed_ns), now.duration_ns)


cdef void _delay(Try* now, int64_t by_ns, bint after_effect) noexcept:
    if after_effect:
        if now.lag_ns != NEVER:
            now.lag_ns = later(now.lag_ns, by_ns)
    elif now.duration_ns != NEVER:
        now.duration_ns = later(now.duration_ns, by_ns)
        now.slowed_ns = later(now.slowed_ns, by_ns)


cdef void _drop(Try* now, bint silent, bint after_effect) noexcept:
    """Drops the request, or with `after_effect` only the reply. A silent drop replies with no payload."""
    if not after_effect:
        now.work, now.duration_ns, now.stuck = NOTHING, 0, True
    if silent:
        now.damage = MISSING
    else:
        now.reply, now.vanishes = SILENCE, True


cdef void _damage(Fault fault, const Visit* visit, Op* op) noexcept:
    """Corrupts, truncates or outdates the payload. With a `message`, the attempt also reports an error."""
    cdef Try* now = &op.now
    if now.work != NOTHING and not fault.after_effect:
        now.work = FLAWED
    if fault.effect == EFFECT_CORRUPT:
        now.damage, now.text = REPLACED, fault.value
    elif fault.effect == EFFECT_TRUNCATE:
        now.damage, now.kept = CUT, fault.keep
    else:
        now.damage = OUTDATED
        if visit.subject >= 0:
            op.value = (<Earlier*>fault.earlier.data)[visit.subject].value
    if fault.message != NO_TEXT and now.reply == SUCCESS:
        now.reply, now.cause = ERROR, fault.message
