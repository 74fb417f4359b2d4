cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from chaos._core.base.table cimport Arena, Fifo

cdef enum Style:
    STOCHASTIC
    SHUFFLED
    ROUND_ROBIN
    CHAIN

# One period for which a source is active in a slot. `left` counts the samples that it has yet to give, and `yielded`
# those that it has given.
cdef struct Activation:
    int32_t source  # or -1
    bint is_open
    int64_t left, yielded


@cython.final
cdef class Mux:
    cdef Arena arena
    cdef int style
    cdef bint with_replacement, is_endless, prunes
    cdef str lengths_by  # the distribution of an activation's samples: "binomial", "poisson" or "constant"
    cdef double rate  # the mean samples of an activation; 0 for all that the source has
    cdef int32_t sources, width  # the numbers of sources and of slots
    cdef double* weights
    cdef int64_t* lengths  # for each source, the samples that it has
    cdef int32_t* activations_of  # for each source, how often it has been activated
    cdef uint8_t* retired  # for each source, whether it is pruned or quarantined, and so never activated again
    cdef Activation* active
    cdef uint64_t choice_stream, source_stream, length_stream
    cdef int64_t choices, picks  # draws so far: of a slot to read, and of a source to activate
    # The weighted muxes: a tree that sums the active weights, root at 1, and the sources that may be activated.
    cdef double* sums
    cdef int32_t leaves
    cdef int32_t* candidates
    cdef int32_t* places  # for each source, its index in `candidates`, or -1
    cdef int32_t candidate_count
    # The ordered muxes: the sources whose turn is to come.
    cdef Fifo turns

    cdef int32_t choose(self) except -2
    cdef void yielded(self, int32_t slot) noexcept
    cdef bint end(self, int32_t slot) except -1
    cdef void retire(self, int32_t source) noexcept
    cdef int fill(self, int32_t slot) except -1
    cdef void activate(self, int32_t slot, int32_t source) noexcept
    cdef void weigh(self, int32_t slot, double weight) noexcept
    cdef void withhold(self, int32_t source) noexcept
    cdef int64_t activation_length(self, int32_t source, double share) noexcept
