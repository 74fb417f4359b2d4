"""Keyed random draws (see draws.pxd): their slow paths, and the functions through which Python code uses them."""

from libc.math cimport M_PI, cos, exp, log, pow, sqrt
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from chaos._core.base.table cimport Table


cdef void _build_ziggurat() noexcept:
    cdef int strip
    # `tail` is where the exponential's tail begins for 256 strips, from Marsaglia and Tsang.
    cdef double tail = 7.69711747013104972, area = (tail + 1) * exp(-tail)
    strip_widths[0], strip_widths[1], strip_widths[256] = tail + 1, tail, 0
    for strip in range(1, 255):
        strip_widths[strip + 1] = -log(exp(-strip_widths[strip]) + area / strip_widths[strip])


_build_ziggurat()


cdef double exponential_off_strip(uint64_t bits) noexcept nogil:
    """The ziggurat's slow path: the point fell in the tail, or in the part of a strip that the curve cuts."""
    cdef int strip = bits & 255
    cdef double value = unit(bits) * strip_widths[strip], height = unit(mix(bits + GOLDEN))
    if strip == 0:
        return strip_widths[1] - log(height)
    cdef double bottom = exp(-strip_widths[strip]), top = exp(-strip_widths[strip + 1])
    return value if bottom + height * (top - bottom) < exp(-value) else exponential(mix(bits + 2 * GOLDEN))


cdef int64_t sample_any(const Dist* dist, uint64_t bits) noexcept nogil:
    """Draws from the shapes that `sample` does not handle inline."""
    cdef double u = unit(bits)
    if dist.shape == UNIFORM:
        return whole(dist.a + (dist.b - dist.a) * u)
    if dist.shape == LOGNORMAL:
        return whole(dist.a * exp(dist.b * sqrt(-2 * log(u)) * cos(2 * M_PI * unit(mix(bits + GOLDEN)))))
    if dist.shape == WEIBULL:
        return whole(dist.a * pow(-log(u), 1 / dist.b))
    return whole(dist.a * pow(u, -1 / dist.b))


cpdef uint64_t stream_key(uint64_t seed, str name) except? 0:
    cdef uint64_t key = 0xCBF29CE484222325ULL  # FNV-1a
    cdef unsigned char byte
    for byte in <bytes>name.encode("utf-8", "surrogatepass"):
        key = (key ^ byte) * 0x100000001B3ULL
    return mix(key + mix(seed + GOLDEN))


cdef Dist dist_of(object spec) except *:
    shape, a, b = spec
    return Dist(shape, a, b)


def mixed(uint64_t value):
    return mix(value)


def bits(uint64_t stream, int64_t entity, uint32_t attempt=0, uint32_t index=0):
    return draw(stream, entity, attempt, index)


def uniform(uint64_t stream, int64_t entity, uint32_t attempt=0, uint32_t index=0):
    return unit(draw(stream, entity, attempt, index))


def sampled(spec, uint64_t stream, int64_t entity, uint32_t attempt=0, uint32_t index=0):
    cdef Dist dist = dist_of(spec)
    return sample(&dist, draw(stream, entity, attempt, index))


def column(spec, uint64_t stream, Py_ssize_t count, bint as_gaps=False):
    """A table of `count` int64 draws from `spec`, which is a `Dist` as (shape, a, b).

    With `as_gaps`, the draws are the gaps between arrivals, and the table has the arrival times, from 0.
    """
    cdef Dist dist = dist_of(spec)
    cdef Table table = Table(sizeof(int64_t), count)
    cdef int64_t* values = <int64_t*>table.data
    cdef Py_ssize_t entity
    cdef int64_t time_ns = 0
    cdef double mean = dist.a
    if dist.shape == EXPONENTIAL:  # Speed: the commonest shape has a loop of its own.
        for entity in range(as_gaps, count):
            values[entity] = whole(mean * exponential(draw(stream, entity, 0, 0)))
    else:
        for entity in range(as_gaps, count):
            values[entity] = sample(&dist, draw(stream, entity, 0, 0))
    for entity in range(count if as_gaps else 0):
        values[entity] = time_ns = later(time_ns, values[entity])
    return table


def layers(uint64_t stream, int32_t count, int32_t width, int32_t each):
    """A random graph of `count` items in layers of `width`, each item with `each` parents in the layer above.

    Returns two int32 tables in CSR form: the parents of item i are parents[offsets[i]:offsets[i + 1]].
    """
    cdef Table offset_table = Table(sizeof(int32_t), count + 1)
    cdef Table parent_table = Table(sizeof(int32_t), <int64_t>max(count - width, 0) * each)
    cdef Table taken_table = Table(sizeof(int32_t), min(width, count))
    cdef int32_t* offsets = <int32_t*>offset_table.data
    cdef int32_t* parents = <int32_t*>parent_table.data
    cdef int32_t* taken_by = <int32_t*>taken_table.data
    cdef Py_ssize_t item, last, place, edge = 0, above = 0
    cdef uint64_t bits
    for item in range(width, count):
        if item - above == 2 * width:
            above += width
        # Floyd's sampling: one draw for each parent, and never the same one twice.
        bits = draw(stream, item, 0, 0)
        for last in range(width - each, width):
            place = below(bits, last + 1)
            bits = bits * 6364136223846793005ULL + 1442695040888963407ULL  # Knuth's MMIX generator
            if taken_by[place] == item:
                place = last
            taken_by[place] = item
            parents[edge] = above + place
            edge += 1
        offsets[item + 1] = edge
    return offset_table, parent_table
