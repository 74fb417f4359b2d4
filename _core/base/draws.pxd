# Keyed randomness. A draw is a hash of seed, stream name, entity, attempt and index, so it does not
# depend on which other draws were made: taking one fault away leaves the victims of another the same.

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

cdef extern from *:
    """
    #define CHAOS_GOLDEN 0x9E3779B97F4A7C15ULL
    #define CHAOS_HORIZON_NS 3153600000000000000LL
    #define CHAOS_BEYOND_NS (CHAOS_HORIZON_NS + 1)
    """
    # 2**64 divided by the golden ratio, the increment of SplitMix64.
    const uint64_t GOLDEN "CHAOS_GOLDEN"
    # 100 years. Times and delays are clamped to just beyond it, so the sum of two cannot wrap.
    const int64_t HORIZON_NS "CHAOS_HORIZON_NS"
    const int64_t BEYOND_NS "CHAOS_BEYOND_NS"

# The families of distributions. Each comment says what a `Dist`'s parameters `a` and `b` mean.
cpdef enum Shape:
    CONSTANT  # a
    EXPONENTIAL  # mean a
    LOGNORMAL  # median a, sigma b
    UNIFORM  # from a to b
    WEIBULL  # scale a, shape b
    PARETO  # minimum a, shape b

cdef struct Dist:
    int shape
    double a, b


# The ziggurat of Marsaglia and Tsang (2000): 256 strips of equal area cover the exponential density.
cdef double strip_widths[257]

cdef double exponential_off_strip(uint64_t bits) noexcept nogil
cdef int64_t sample_any(const Dist* dist, uint64_t bits) noexcept nogil


cdef inline uint64_t mix "chaos_mix"(uint64_t z) noexcept nogil:
    """The output function of SplitMix64 (Steele, Lea and Flood 2014), with Stafford's constants."""
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL
    return z ^ (z >> 31)


cdef inline uint64_t draw(uint64_t stream, int64_t entity, uint32_t attempt, uint32_t index) noexcept nogil:
    cdef uint64_t own = mix(stream + <uint64_t>entity * GOLDEN)
    return mix(own + ((<uint64_t>attempt << 32 | index) + 1) * GOLDEN)


cdef inline double unit(uint64_t bits) noexcept nogil:
    """Maps random bits to a number strictly between 0 and 1."""
    return (<double><int64_t>(bits >> 12) + 0.5) * (1.0 / 4503599627370496.0)  # 2**52


cdef inline int32_t below(uint64_t bits, int32_t count) noexcept nogil:
    """Maps random bits to a whole number from 0 to `count` - 1."""
    return <int32_t>(((bits >> 32) * <uint64_t>count) >> 32)


cdef inline int64_t whole(double amount) noexcept nogil:
    """Rounds and clamps an amount to a valid time. NaN gives 0."""
    if amount >= <double>HORIZON_NS:
        return HORIZON_NS if amount == <double>HORIZON_NS else BEYOND_NS
    return <int64_t>(amount + 0.5) if amount > 0 else 0


cdef inline int64_t later(int64_t time_ns, int64_t delay_ns) noexcept nogil:
    """A saturating sum of a time and a delay."""
    return min(time_ns + delay_ns, BEYOND_NS)


cdef inline double exponential(uint64_t bits) noexcept nogil:
    """An exponential draw of mean 1, by the ziggurat. The low byte picks the strip; 1 draw in 45 is slow."""
    cdef double value = unit(bits) * strip_widths[bits & 255]
    return value if value < strip_widths[(bits & 255) + 1] else exponential_off_strip(bits)


cdef inline int64_t sample(const Dist* dist, uint64_t bits) noexcept nogil:
    if dist.shape == EXPONENTIAL:
        return whole(dist.a * exponential(bits))
    return whole(dist.a) if dist.shape == CONSTANT else sample_any(dist, bits)


cpdef uint64_t stream_key(uint64_t seed, str name) except? 0
cdef Dist dist_of(object spec) except *
