"""Memory for the core. Every buffer has one owner, which frees it."""

cimport cython
from cpython.buffer cimport PyBuffer_FillInfo
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy

cdef extern from *:
    """
    #include <sys/mman.h>
    /* Faulting in small pages takes a sixth of a large run. Only a hint: the system may decline. */
    static void chaos_prefer_huge_pages(char* data, size_t size) {
    #ifdef MADV_HUGEPAGE
        size_t huge = (size_t)2 << 20, skipped = -(size_t)data % huge;
        if (size >= 2 * huge) madvise(data + skipped, (size - skipped) / huge * huge, MADV_HUGEPAGE);
    #endif
    }
    """
    void prefer_huge_pages "chaos_prefer_huge_pages"(char* data, size_t size) noexcept nogil


@cython.final
cdef class Table:
    """Zeroed rows of one width, growing on demand. NumPy can view them without a copy."""

    def __cinit__(self, Py_ssize_t width, Py_ssize_t rows=0):
        self.width = width
        self.extend(rows)

    def __dealloc__(self):
        free(self.data)

    cdef int extend(self, Py_ssize_t rows) except -1:
        cdef Py_ssize_t capacity = max(rows, 2 * self.capacity, 1)
        cdef char* data
        if rows > self.capacity or self.data == NULL:
            if self.views:
                raise BufferError("a table cannot grow while it is viewed")
            data = <char*>calloc(capacity, self.width)
            if data == NULL:
                raise MemoryError
            prefer_huge_pages(data, capacity * self.width)
            if self.rows:
                memcpy(data, self.data, self.rows * self.width)
            free(self.data)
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
    """A queue of 32-bit values, open at both ends."""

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
    """Hands out plain pointers that stay good for as long as the arena lives."""

    def __cinit__(self):
        self.owned = []

    cdef void* zeros(self, Py_ssize_t rows, Py_ssize_t width) except NULL:
        cdef Table table = Table(width, rows)
        self.owned.append(table)
        return table.data

    cdef const int64_t* int64s(self, object array) except? NULL:
        """The data of a contiguous array, or NULL for None."""
        if array is None or len(array) == 0:
            return NULL
        cdef const int64_t[::1] view = array
        self.owned.append(array)
        return &view[0]

    cdef const int32_t* int32s(self, object array) except? NULL:
        if array is None or len(array) == 0:
            return NULL
        cdef const int32_t[::1] view = array
        self.owned.append(array)
        return &view[0]
