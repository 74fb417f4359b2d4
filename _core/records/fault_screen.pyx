"""Speed: at a site with many faults, makes all their draws in one loop, and passes over those whose rate says no."""

cimport cython
from libc.stdint cimport INT64_MAX, int64_t, uint64_t

from chaos._core.base.draws cimport GOLDEN, mix
from chaos._core.base.table cimport Arena
from chaos._core.records.faults cimport PER_ATTEMPT, PER_RESOURCE, Fault, Visit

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
            for (Py_ssize_t i = place; i < place + CHAOS_GROUP; i++) {
                uint64_t own = chaos_mix(streams[i] + entity);
                signs |= (int64_t)(chaos_mix(own + (attempt & masks[i]) + CHAOS_GOLDEN) >> 12) - odds[i];
            }
            if (signs < 0) break;
        }
        return place;
    }
    """
    const Py_ssize_t GROUP "CHAOS_GROUP"
    Py_ssize_t next_group "chaos_next_group"(const uint64_t*, const uint64_t*, const int64_t*, Py_ssize_t, Py_ssize_t,
                                             uint64_t, uint64_t) noexcept


@cython.final
cdef class FaultScreen:
    """It changes no result. A fault that must see every visit, or that several sites share, is never passed over."""

    def __init__(self, list faults):
        cdef Fault fault
        cdef Py_ssize_t place, padded = len(faults) + GROUP
        self.arena, self.faults = Arena(), faults
        self.streams = <uint64_t*>self.arena.zeros(padded, sizeof(uint64_t))
        self.attempt_masks = <uint64_t*>self.arena.zeros(padded, sizeof(uint64_t))
        self.odds = <int64_t*>self.arena.zeros(padded, sizeof(int64_t))
        self.counted = <int64_t*>self.arena.zeros(padded, sizeof(int64_t))
        for place, fault in enumerate(faults):
            self.streams[place], self.odds[place] = fault.stream, fault.odds
            self.attempt_masks[place] = ~<uint64_t>0 if fault.per == PER_ATTEMPT else 0
            if fault.remembers or fault.site_mask or fault.per == PER_RESOURCE:
                self.odds[place] = INT64_MAX

    cdef Py_ssize_t next_fault(self, Py_ssize_t place, const Visit* visit) noexcept:
        """The first fault from `place` on that may select the visit, or their number. Each visit starts from 0."""
        cdef Py_ssize_t count = len(self.faults)
        cdef uint64_t entity = <uint64_t><int64_t>(visit.item if visit.item >= 0 else -2 - visit.resource) * GOLDEN
        cdef uint64_t attempt = (<uint64_t>visit.attempt << 32 | <unsigned int>visit.serial) * GOLDEN, bits
        self.visits += place == 0
        while place < count:
            if place % GROUP == 0:
                place = next_group(self.streams, self.attempt_masks, self.odds, place, count, entity, attempt)
                if place >= count:
                    break
            bits = mix(mix(self.streams[place] + entity) + (attempt & self.attempt_masks[place]) + GOLDEN)
            if <int64_t>(bits >> 12) < self.odds[place]:
                (<Fault>self.faults[place]).visits += self.visits - 1 - self.counted[place]
                self.counted[place] = self.visits
                return place
            place += 1
        return count
