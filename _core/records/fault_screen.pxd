cimport cython
from libc.stdint cimport int64_t, uint64_t

from chaos._core.base.table cimport Arena
from chaos._core.records.faults cimport Visit

cdef enum:
    SCREENED_FAULTS = 8  # a site with fewer faults has no screen

cdef struct Draws:  # the inputs of several faults' draws, as parallel arrays that are padded for vector loops
    Py_ssize_t count
    uint64_t* streams
    uint64_t* attempt_masks  # for each fault: all ones if its draw differs between attempts, else 0
    int64_t* odds
    int64_t* places  # each fault's index in the site's list of faults


# A pre-filter for a site's faults; see fault_screen.pyx. Each set of faults is a bitset of `words` 64-bit words.
@cython.final
cdef class FaultScreen:
    cdef Arena arena
    cdef list faults
    cdef Py_ssize_t words
    cdef Draws common, rare  # a rare fault draws for a block of items or resources; see `BLOCK_BITS` in faults.pxd
    cdef uint64_t* unscreened  # the faults that are offered every visit
    cdef uint64_t* recent_blocks  # a cache; each row has a two-word key, and then the set of faults for that block
    cdef uint64_t* candidates  # for the visit under way
    cdef int64_t visits
    cdef int64_t* counted  # for each fault: the value of `visits` when its `Fault.visits` was last brought up to date

    cdef Py_ssize_t next_fault(self, Py_ssize_t place, const Visit* visit) noexcept
