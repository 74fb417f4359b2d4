cimport cython
from libc.stdint cimport int32_t, int64_t, uint32_t

from chaos._core.base.table cimport Arena, Table

cdef enum:
    BLOCK_ROWS = 32
    GROUP_BLOCKS = 8  # neighbouring blocks that the list's user may summarise together, as one group
    GROUPS = 16  # only this many groups, from the front of the list, can have a summary

cdef struct Key:
    int64_t major, minor

cdef struct Block:  # a block's header; its rows follow it in memory
    Block* next_spare
    int32_t count
    bint has_summary  # cleared whenever a row comes or goes
    int64_t summary[13]  # the caller's summary of the rows, for skipping the block; sized for ranked_backlog's `Least`

cdef struct BlockRef:
    Key bound  # the block's last key
    Block* block

cdef struct Place:  # a row's position: the index of its block, and its index in that block
    Py_ssize_t block, row


@cython.final
cdef class SortedRows:
    cdef Arena arena
    cdef Py_ssize_t width  # of a row, in bytes
    cdef Table ref_table
    cdef BlockRef* refs
    cdef Py_ssize_t blocks  # none is empty
    cdef Block* spare  # the free list of blocks
    cdef uint32_t summed_groups  # like `has_summary`, a bit for each of the first few groups of blocks

    cdef Place find(self, Key key) noexcept
    cdef void* insert(self, Key key) except NULL
    cdef void remove(self, Place* place) noexcept
    cdef int add_block(self, Py_ssize_t index) except -1

    cdef inline bint is_end(self, Place place) noexcept:
        return place.block == self.blocks

    cdef inline void* at(self, Place place) noexcept:
        return <char*>(self.refs[place.block].block + 1) + place.row * self.width

    cdef inline void advance(self, Place* place) noexcept:
        place.row += 1
        if place.row == self.refs[place.block].block.count:
            place.block, place.row = place.block + 1, 0


cdef inline bint comes_before(Key a, Key b) noexcept:
    return (a.major < b.major) | ((a.major == b.major) & (a.minor < b.minor))
