"""Speed: at a site with many faults, makes all their draws in one loop, and skips those that do not fire."""

cimport cython
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcpy

from chaos._core.base.draws cimport GOLDEN, mix
from chaos._core.base.queue cimport trailing_zeros
from chaos._core.base.table cimport Arena
from chaos._core.records.faults cimport BLOCK_BITS, PER_ATTEMPT, PER_RESOURCE, Fault, Visit
from chaos._core.records.operation cimport draw_entity

cdef extern from *:
    """
    #define CHAOS_GROUP 32
    static CYTHON_INLINE uint64_t chaos_mix(uint64_t);
    /* The first group of faults from `place` on in which one draws under its odds, as `draw` would. */
    #if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && !defined(__SANITIZE_ADDRESS__)
    #if __GNUC__ >= 12  /* AVX-512 multiplies 64-bit numbers, which AVX2 must piece together */
    __attribute__((target_clones("arch=x86-64-v4", "avx2", "default")))
    #else
    __attribute__((target_clones("avx2", "default")))
    #endif
    #endif
    static Py_ssize_t chaos_next_group(const uint64_t* streams, const uint64_t* masks, const int64_t* odds,
                                       Py_ssize_t place, Py_ssize_t count, uint64_t entity, uint64_t attempt) {
        for (; place < count; place += CHAOS_GROUP) {
            int64_t signs = 0;
            uint64_t own[CHAOS_GROUP];  /* two loops, so that fewer multiplications wait for one another */
            for (int i = 0; i < CHAOS_GROUP; i++)
                own[i] = chaos_mix(streams[place + i] + entity) + (attempt & masks[place + i]) + CHAOS_GOLDEN;
            for (int i = 0; i < CHAOS_GROUP; i++)
                signs |= (int64_t)(chaos_mix(own[i]) >> 12) - odds[place + i];
            if (signs < 0) break;
        }
        return place;
    }
    """
    const Py_ssize_t GROUP "CHAOS_GROUP"
    Py_ssize_t next_group "chaos_next_group"(const uint64_t*, const uint64_t*, const int64_t*, Py_ssize_t, Py_ssize_t,
                                             uint64_t, uint64_t) noexcept

cdef enum:
    RECENT_BLOCKS = 512  # rows in the cache of the rare faults' draws


@cython.final
cdef class FaultScreen:
    """A pre-filter that finds which of a site's faults may select a visit. It changes no result.

    A fault that must see every visit, or that several sites share, is never skipped. A fault with a very low rate
    draws once for a block of consecutive items. Those mostly visit at about the same time, so that draw is cached.
    """

    def __init__(self, list faults):
        cdef Fault fault
        cdef Draws* draws
        cdef Py_ssize_t place, count = len(faults)
        self.arena, self.faults, self.words = Arena(), faults, count // 64 + 1
        for place in range(2):
            draws = &self.rare if place else &self.common
            draws.streams = <uint64_t*>self.arena.zeros(count + GROUP, sizeof(uint64_t))
            draws.attempt_masks = <uint64_t*>self.arena.zeros(count + GROUP, sizeof(uint64_t))
            draws.odds = <int64_t*>self.arena.zeros(count + GROUP, sizeof(int64_t))
            draws.places = <int64_t*>self.arena.zeros(count, sizeof(int64_t))
        self.unscreened = <uint64_t*>self.arena.zeros(self.words, sizeof(uint64_t))
        self.candidates = <uint64_t*>self.arena.zeros(self.words, sizeof(uint64_t))
        self.recent_blocks = <uint64_t*>self.arena.zeros(RECENT_BLOCKS * (2 + self.words), sizeof(uint64_t))
        self.counted = <int64_t*>self.arena.zeros(count, sizeof(int64_t))
        for place, fault in enumerate(faults):
            if fault.remembers or fault.site_mask or fault.per == PER_RESOURCE:
                _add(self.unscreened, place)
                continue
            draws = &self.rare if fault.block_odds else &self.common
            draws.streams[draws.count] = ~fault.stream if fault.block_odds else fault.stream
            draws.attempt_masks[draws.count] = ~<uint64_t>0 if fault.per == PER_ATTEMPT else 0
            draws.odds[draws.count], draws.places[draws.count] = fault.block_odds or fault.odds, place
            draws.count += 1

    cdef Py_ssize_t next_fault(self, Py_ssize_t place, const Visit* visit) noexcept:
        """The first fault from `place` on that may select the visit, or else their count.

        The first call for a visit must have `place` 0. The visits for which the returned fault was skipped are added to
        its `visits`.
        """
        cdef Py_ssize_t word = place >> 6
        if place == 0:
            self.visits += 1
            _find_candidates(self, visit)
        cdef uint64_t left = self.candidates[word] >> (place & 63) << (place & 63)
        while not left:
            word += 1
            if word == self.words:
                return len(self.faults)
            left = self.candidates[word]
        place = 64 * word + trailing_zeros(left)
        (<Fault>self.faults[place]).visits += self.visits - 1 - self.counted[place]
        self.counted[place] = self.visits
        return place


cdef inline void _add(uint64_t* faults, Py_ssize_t place) noexcept:
    faults[place >> 6] |= <uint64_t>1 << (place & 63)


cdef inline void _find_candidates(FaultScreen screen, const Visit* visit) noexcept:
    cdef int64_t entity = draw_entity(visit.item, visit.resource)
    cdef int64_t block = entity >> <int>BLOCK_BITS
    cdef uint64_t attempt = <uint64_t>visit.attempt << 32 | <uint32_t>visit.serial
    cdef uint64_t* recent = screen.recent_blocks + (block + mix(attempt)) % RECENT_BLOCKS * (2 + screen.words)
    cdef uint64_t key = 2 * block + 1  # never 0, as an unused row's is
    cdef size_t size = screen.words * sizeof(uint64_t)
    if recent[0] != key or recent[1] != attempt:
        recent[0], recent[1] = key, attempt
        memcpy(recent + 2, screen.unscreened, size)
        _add_drawn(recent + 2, &screen.rare, block, attempt)
    memcpy(screen.candidates, recent + 2, size)
    _add_drawn(screen.candidates, &screen.common, entity, attempt)


cdef void _add_drawn(uint64_t* faults, const Draws* draws, uint64_t entity, uint64_t attempt) noexcept:
    """Adds to the set each fault whose draw is below its `odds`, so that its rate selects the visit."""
    cdef Py_ssize_t row, first = 0
    cdef uint64_t bits
    entity, attempt = entity * GOLDEN, attempt * GOLDEN
    while first < draws.count:
        first = next_group(draws.streams, draws.attempt_masks, draws.odds, first, draws.count, entity, attempt)
        for row in range(first, min(first + GROUP, draws.count)):
            bits = mix(mix(draws.streams[row] + entity) + (attempt & draws.attempt_masks[row]) + GOLDEN)
            if <int64_t>(bits >> 12) < draws.odds[row]:
                _add(faults, draws.places[row])
        first += GROUP
