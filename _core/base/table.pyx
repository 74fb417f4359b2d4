"""The core's containers: a growable array (`Table`), a ring buffer (`Fifo`) and an arena. Each frees its own memory."""

cimport cython
from cpython.buffer cimport PyBuffer_FillInfo, PyBuffer_IsContiguous
from cpython.memoryview cimport PyMemoryView_FromObject, PyMemoryView_GET_BUFFER
from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

cdef extern from *:
    """
    #include <sys/mman.h>
    #ifdef __GLIBC__
    #include <malloc.h>
    #endif
    /* Speed: a large table lies on huge pages, if the system grants them. With small ones, page faults and
       address translation take a fifth of a large run. AddressSanitizer checks only calloc's memory. */
    #if defined(MADV_HUGEPAGE) && !defined(__SANITIZE_ADDRESS__)
    #define CHAOS_HUGE ((size_t)2 << 20)
    static size_t chaos_mapped(size_t size) { return (size + CHAOS_HUGE - 1) / CHAOS_HUGE * CHAOS_HUGE; }
    static char* chaos_zeroed(size_t size) {
        if (size < CHAOS_HUGE / 2) return (char*)calloc(1, size);
        size = chaos_mapped(size);
    #ifdef __GLIBC__
        if (size > 2 * CHAOS_HUGE) malloc_trim(0);  /* return freed heap to the system, to keep peak memory down */
    #endif
        char* start = (char*)mmap(NULL, size + CHAOS_HUGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (start == MAP_FAILED) return NULL;
        size_t skipped = -(size_t)start % CHAOS_HUGE;
        if (skipped) munmap(start, skipped);
        munmap(start + skipped + size, CHAOS_HUGE - skipped);
        madvise(start + skipped, size, MADV_HUGEPAGE);
        return start + skipped;
    }
    static void chaos_release(char* data, size_t size) {
        if (size < CHAOS_HUGE / 2) free(data); else munmap(data, chaos_mapped(size));
    }
    #else
    static char* chaos_zeroed(size_t size) { return (char*)calloc(1, size); }
    static void chaos_release(char* data, size_t size) { free(data); }
    #endif
    """
    char* zeroed "chaos_zeroed"(size_t size) noexcept nogil
    void release "chaos_release"(char* data, size_t size) noexcept nogil

cdef char _no_rows[1]  # Speed: most tables of a small run stay empty, and so need no memory of their own


@cython.final
@cython.freelist(64)
cdef class Table:
    """Zeroed rows of one width, growing on demand. NumPy can view them without a copy."""

    def __cinit__(self, Py_ssize_t width, Py_ssize_t rows=0):
        self.width, self.data = width, _no_rows
        if rows:
            self.extend(rows)

    def __dealloc__(self):
        if self.capacity:
            release(self.data, self.capacity * self.width)

    cdef int extend(self, Py_ssize_t rows) except -1:
        cdef Py_ssize_t capacity = max(rows, 2 * self.capacity)
        cdef char* data
        if rows > self.capacity:
            if self.views:
                raise BufferError("a table cannot grow while it is viewed")
            data = zeroed(capacity * self.width) if capacity <= PY_SSIZE_T_MAX // max(self.width, 1) else NULL
            if data == NULL:
                raise MemoryError
            if self.rows:
                memcpy(data, self.data, self.rows * self.width)
            if self.capacity:
                release(self.data, self.capacity * self.width)
            self.data, self.capacity = data, capacity
        self.rows = max(rows, self.rows)
        return 0

    def __getbuffer__(self, Py_buffer* view, int flags):
        PyBuffer_FillInfo(view, self, self.data, self.rows * self.width, False, flags)
        self.views += 1

    def __releasebuffer__(self, Py_buffer* view):
        self.views -= 1


@cython.final
cdef class Fifo:
    """A double-ended queue of 32-bit values."""

    def __cinit__(self):
        self.table = Table(sizeof(int32_t), 64)
        self.ring = <int32_t*>self.table.data
        self.mask = 63

    cdef int grow(self) except -1:
        cdef int64_t position, mask = 2 * self.mask + 1
        cdef Table table = Table(sizeof(int32_t), mask + 1)
        cdef int32_t* ring = <int32_t*>table.data
        for position in range(self.head, self.tail):
            ring[position & mask] = self.ring[position & self.mask]
        self.table, self.ring, self.mask = table, ring, mask
        return 0


@cython.final
cdef class Arena:
    """Hands out plain pointers that stay valid for as long as the arena lives."""

    def __cinit__(self):
        self.owned = []

    cdef void* zeros(self, Py_ssize_t rows, Py_ssize_t width) except NULL:
        cdef Table table = Table.__new__(Table, width, max(rows, 1))
        self.owned.append(table)
        return table.data

    cdef const int64_t* int64s(self, object array) except? NULL:
        """The data of a contiguous array, or NULL for None."""
        return <const int64_t*>self.integers(array, sizeof(int64_t))

    cdef const int32_t* int32s(self, object array) except? NULL:
        return <const int32_t*>self.integers(array, sizeof(int32_t))

    cdef const void* integers(self, object array, Py_ssize_t width) except? NULL:
        if array is None or len(array) == 0:
            return NULL
        view = PyMemoryView_FromObject(array)
        cdef Py_buffer* buffer = PyMemoryView_GET_BUFFER(view)
        cdef bint is_signed = buffer.format[0] in b"ilq" and not buffer.format[1]
        if buffer.itemsize != width or not is_signed or not PyBuffer_IsContiguous(buffer, b"C"):
            raise ValueError(f"expected a contiguous array of {8 * width}-bit integers")
        self.owned.append(view)
        return buffer.buf
