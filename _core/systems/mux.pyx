"""Models the four multiplexers of the data-streaming library pescador, which choose the source of each sample."""

cimport cython
from libc.math cimport M_PI, cos, floor, log, log1p, sqrt
from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint8_t, uint64_t

from chaos._core.base.draws cimport Dist, below, dist_of, draw, sample, stream_key, unit
from chaos._core.base.table cimport Arena, Fifo

cdef dict STYLES = {"stochastic": STOCHASTIC, "shuffled": SHUFFLED, "round-robin": ROUND_ROBIN, "chain": CHAIN}
cdef double EXACT_UP_TO = 1000  # for a greater mean length, lengths are drawn from a normal distribution


@cython.final
cdef class Mux:
    """Keeps the active sources, each in a slot, and chooses among them. It knows nothing of faults.

    chaos/_models/stream.py explains the settings.
    """

    def __init__(self, uint64_t seed, *, mux, int32_t sources, active, weights, mode, rate, activation, length, prune):
        cdef int32_t source, slot
        cdef Dist length_dist = dist_of(length or (0, 0, 0))
        cdef uint64_t size_stream = stream_key(seed, "length")
        self.arena, self.style, self.sources = Arena(), STYLES[mux], sources
        self.width = active if self.style == STOCHASTIC else sources
        self.with_replacement = mode == "with-replacement"
        self.is_endless = mode != "exhaustive" or self.style == SHUFFLED
        self.prunes = self.style == SHUFFLED or (prune and self.style == STOCHASTIC)
        self.rate, self.lengths_by = rate or 0, activation
        self.choice_stream, self.source_stream = stream_key(seed, "choice"), stream_key(seed, "source")
        self.length_stream = stream_key(seed, "activation")
        self.weights = <double*>self.arena.zeros(sources, sizeof(double))
        self.lengths = <int64_t*>self.arena.zeros(sources, sizeof(int64_t))
        self.activations_of = <int32_t*>self.arena.zeros(sources, sizeof(int32_t))
        self.retired = <uint8_t*>self.arena.zeros(sources, 1)
        self.candidates = <int32_t*>self.arena.zeros(sources, sizeof(int32_t))
        self.places = <int32_t*>self.arena.zeros(sources, sizeof(int32_t))
        self.active = <Activation*>self.arena.zeros(self.width, sizeof(Activation))
        self.candidate_count, self.leaves, self.turns = sources, 1, Fifo()
        while self.leaves < self.width:
            self.leaves *= 2
        self.sums = <double*>self.arena.zeros(2 * self.leaves, sizeof(double))
        for source in range(sources):
            self.weights[source] = weights[source % len(weights)] if weights else 1
            self.lengths[source] = sample(&length_dist, draw(size_stream, source, 0, 0)) if length else INT64_MAX
            self.candidates[source] = self.places[source] = source
        for slot in range(self.width):
            self.weigh(slot, self.weights[slot % sources])  # the first activations' lengths depend on the total weight
        for slot in range(self.width):
            self.fill(slot)

    cdef int32_t choose(self) except -2:
        """The slot to read next, or -1 if the stream has ended."""
        cdef int32_t slot, node = 1
        cdef double point
        if self.style >= ROUND_ROBIN:
            for slot in range(self.sources if self.turns.empty() and self.is_endless else 0):
                self.fill(slot)
            return -1 if self.turns.empty() else self.turns.first()
        if self.sums[1] <= 0:
            return -1
        self.choices += 1
        point = unit(draw(self.choice_stream, self.choices, 0, 0)) * self.sums[1]
        while node < self.leaves:
            slot = (point >= self.sums[2 * node]) & (self.sums[2 * node + 1] > 0)
            point -= slot * self.sums[2 * node]
            node = 2 * node + slot
        return node - self.leaves

    cdef void yielded(self, int32_t slot) noexcept:
        self.active[slot].left -= 1
        self.active[slot].yielded += 1
        if self.style == ROUND_ROBIN:
            self.turns.head += 1
            self.turns.ring[self.turns.tail & self.turns.mask] = slot
            self.turns.tail += 1

    cdef bint end(self, int32_t slot) except -1:
        """Ends the slot last chosen. Returns whether its source is pruned for having yielded nothing."""
        cdef int32_t source = self.active[slot].source
        cdef bint pruned = self.prunes and self.active[slot].yielded == 0 and not self.retired[source]
        if pruned:
            self.retire(source)
        if self.style >= ROUND_ROBIN:
            self.turns.pop()
            return False
        if self.is_endless and self.places[source] < 0 and not self.retired[source]:
            self.candidates[self.candidate_count], self.places[source] = source, self.candidate_count
            self.candidate_count += 1
        self.fill(slot)
        return pruned

    cdef void retire(self, int32_t source) noexcept:
        self.retired[source] = True
        self.withhold(source)

    cdef void withhold(self, int32_t source) noexcept:
        """Removes the source from the candidates for activation."""
        cdef int32_t place = self.places[source]
        if place >= 0:
            self.candidate_count -= 1
            self.candidates[place] = self.candidates[self.candidate_count]
            self.places[self.candidates[place]] = place
            self.places[source] = -1

    cdef int fill(self, int32_t slot) except -1:
        """Activates a source in the slot, or leaves the slot empty if no source is left for it."""
        cdef int32_t source = slot
        if self.style == STOCHASTIC and self.candidate_count:
            # Sources are activated uniformly. The weights steer only the draws among the active ones.
            self.picks += 1
            source = self.candidates[below(draw(self.source_stream, self.picks, 0, 0), self.candidate_count)]
            if not self.with_replacement:
                self.withhold(source)
        elif self.style == STOCHASTIC or self.retired[source]:
            self.weigh(slot, 0)
            return 0
        self.activate(slot, source)
        return self.turns.push(slot) if self.style >= ROUND_ROBIN else 0

    cdef void activate(self, int32_t slot, int32_t source) noexcept:
        cdef int64_t left = self.lengths[source]
        self.activations_of[source] += 1
        self.weigh(slot, self.weights[source])
        if self.style == STOCHASTIC and self.rate:
            left = min(left, self.activation_length(source, self.weights[source] / self.sums[1]))
        self.active[slot] = Activation(source, False, left, 0)

    cdef void weigh(self, int32_t slot, double weight) noexcept:
        """Sets the slot's weight in the tree of sums."""
        cdef int32_t node = self.leaves + slot
        self.sums[node] = weight
        while node > 1:
            node //= 2
            self.sums[node] = self.sums[2 * node] + self.sums[2 * node + 1]

    cdef int64_t activation_length(self, int32_t source, double share) noexcept:
        """The samples in one activation: at least 1, about `rate` on average.

        `share` is the source's fraction of the total weight of the active sources.
        """
        cdef uint64_t key = draw(self.length_stream, source, self.activations_of[source], 0)
        cdef double mean = self.rate - 1, trials
        if self.lengths_by == "constant":
            return <int64_t>self.rate
        # As `share` nears 1, the binomial distribution below tends to Poisson's.
        if self.lengths_by == "poisson" or share > 0.9999:
            return 1 + (_poisson(key, mean) if mean <= EXACT_UP_TO else _normal(key, mean, mean))
        if mean > EXACT_UP_TO:
            return 1 + _normal(key, mean, mean * share)
        trials = floor(mean / (1 - share))
        # Speed: the draw counts whichever outcome is the rarer.
        if share < 0.5:
            return 1 + <int64_t>trials - _binomial(key, trials, share)
        return 1 + _binomial(key, trials, 1 - share)


cdef int64_t _poisson(uint64_t key, double mean) noexcept:
    cdef int64_t count = -1
    while mean >= 0:
        count += 1
        mean += log(unit(draw(key, count, 0, 0)))
    return count


cdef int64_t _binomial(uint64_t key, double trials, double chance) noexcept:
    """A binomial draw. It skips from one success to the next, so it takes a step for each success."""
    cdef int64_t count = -1
    while trials >= 0:
        count += 1
        trials -= floor(log(unit(draw(key, count, 0, 0))) / log1p(-chance)) + 1
    return count


cdef int64_t _normal(uint64_t key, double mean, double variance) noexcept:
    cdef double spread = sqrt(-2 * variance * log(unit(draw(key, 0, 0, 0))))
    return <int64_t>max(mean + 0.5 + spread * cos(2 * M_PI * unit(draw(key, 1, 0, 0))), 0)
