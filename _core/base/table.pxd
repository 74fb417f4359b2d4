cimport cython
from libc.stdint cimport int32_t, int64_t

cdef extern from *:
    """
    /* Without the empty asm, GCC drops calls to a function that does nothing but prefetch. */
    static inline void chaos_prefetch(const void* address) { __builtin_prefetch(address); __asm__ volatile(""); }
    """
    void prefetch "chaos_prefetch"(const void*) noexcept nogil
    # Speed: these tell the C compiler which way a test nearly always goes. Cython defines them.
    bint likely(bint) noexcept nogil
    bint unlikely(bint) noexcept nogil


cdef inline void prefetch_all(const void* first, const void* end) noexcept nogil:
    """Prefetches each 64-byte cache line of the range."""
    cdef const char* line = <const char*>first - <size_t>first % 64
    while line < <const char*>end:
        prefetch(line)
        line += 64


# table.pyx explains the next three classes.
@cython.final
cdef class Table:
    cdef char* data
    cdef readonly Py_ssize_t rows  # in use; rows past these read as zero once they are reached
    cdef Py_ssize_t capacity
    cdef Py_ssize_t width  # of a row, in bytes
    cdef int views  # exported buffers; while there is one, the data may not move

    cdef int extend(self, Py_ssize_t rows) except -1

    cdef inline void* at(self, Py_ssize_t row) except NULL:
        """The row, made if need be. Making one may move all the others."""
        if unlikely(row >= self.rows):
            self.extend(row + 1)
        return self.data + row * self.width

    cdef inline bint flagged(self, Py_ssize_t row) noexcept:
        """Whether the row is set, in a table of bytes that is used as a set."""
        return 0 <= row < self.rows and self.data[row]


@cython.final
cdef class Fifo:
    cdef Table table
    cdef int32_t* ring
    cdef int64_t head, tail  # ever-growing counters; an entry's index in `ring` is its counter & `mask`
    cdef int64_t mask  # the size, a power of two, less 1

    cdef int grow(self) except -1

    cdef inline bint empty(self) noexcept:
        return self.head == self.tail

    cdef inline int push(self, int32_t value) except -1:
        if unlikely(self.tail - self.head > self.mask):
            self.grow()
        self.ring[self.tail & self.mask] = value
        self.tail += 1
        return 0

    cdef inline int reserve(self, int64_t count) except -1:
        while unlikely(self.tail - self.head + count > self.mask + 1):
            self.grow()
        return 0

    cdef inline int push_front(self, int32_t value) except -1:
        if unlikely(self.tail - self.head > self.mask):
            self.grow()
        self.head -= 1
        self.ring[self.head & self.mask] = value
        return 0

    cdef inline int32_t first(self) noexcept:
        return self.ring[self.head & self.mask]

    cdef inline int32_t pop(self) noexcept:
        self.head += 1
        return self.ring[(self.head - 1) & self.mask]


@cython.final
cdef class Arena:
    cdef list owned  # keeps alive the tables and arrays into which it has handed out pointers

    cdef void* zeros(self, Py_ssize_t rows, Py_ssize_t width) except NULL
    cdef const int64_t* int64s(self, object array) except? NULL
    cdef const int32_t* int32s(self, object array) except? NULL
    cdef const void* integers(self, object array, Py_ssize_t width) except? NULL
