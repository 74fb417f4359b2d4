"""A sorted list in small blocks, so that adding or removing a row moves few others."""

cimport cython
from libc.string cimport memcpy, memmove

from chaos._core.base.table cimport Arena, Table


@cython.final
cdef class SortedRows:
    """Rows of one width, each beginning with a unique `Key`. Blocks are split when full, and merged when sparse."""

    def __cinit__(self, Py_ssize_t width):
        self.width, self.arena, self.ref_table = width, Arena(), Table(sizeof(BlockRef))

    cdef Place find(self, Key key) noexcept:
        """The first row whose key is not less, or the end."""
        cdef Py_ssize_t middle, block, low = 0, high = self.blocks
        while low < high:
            middle = (low + high) >> 1
            if comes_before(self.refs[middle].bound, key):
                low = middle + 1
            else:
                high = middle
        if low == self.blocks:
            return Place(low, 0)
        block, low, high = low, 0, self.refs[low].block.count
        while low < high:
            middle = (low + high) >> 1
            if comes_before((<Key*>self.at(Place(block, middle)))[0], key):
                low = middle + 1
            else:
                high = middle
        return Place(block, low)

    cdef void* insert(self, Key key) except NULL:
        """Inserts a row with that key, for the caller to fill in. It invalidates every `Place`."""
        cdef Place place = self.find(key)
        if self.is_end(place):
            if not self.blocks:
                self.add_block(0)
            place = Place(self.blocks - 1, self.refs[self.blocks - 1].block.count)
            self.refs[place.block].bound = key
        cdef Block* block = self.refs[place.block].block
        cdef Py_ssize_t half = BLOCK_ROWS // 2
        if block.count == BLOCK_ROWS:
            self.add_block(place.block + 1)
            memcpy(self.at(Place(place.block + 1, 0)), self.at(Place(place.block, half)), half * self.width)
            block.count = self.refs[place.block + 1].block.count = half
            block.has_summary = False
            self.refs[place.block + 1].bound = self.refs[place.block].bound
            self.refs[place.block].bound = (<Key*>self.at(Place(place.block, half - 1)))[0]
            if place.row >= half:
                place = Place(place.block + 1, place.row - half)
                block = self.refs[place.block].block
        cdef char* row = <char*>self.at(place)
        memmove(row + self.width, row, (block.count - place.row) * self.width)
        block.count += 1
        _mark_changed(self, place.block)
        (<Key*>row)[0] = key
        return row

    cdef void remove(self, Place* place) noexcept:
        """Removes a row, and leaves `place` at the next."""
        cdef Block* block = self.refs[place.block].block
        cdef char* row = <char*>self.at(place[0])
        block.count -= 1
        _mark_changed(self, place.block)
        if not block.count:
            _drop_block(self, place.block)
            return
        if place.row < block.count:
            memmove(row, row + self.width, (block.count - place.row) * self.width)
        else:
            self.refs[place.block].bound = (<Key*>(row - self.width))[0]
        if block.count < BLOCK_ROWS // 2:
            if place.block and _can_merge(self, place.block - 1):
                place.block, place.row = place.block - 1, place.row + self.refs[place.block - 1].block.count
                _merge(self, place.block)
            elif place.block + 1 < self.blocks and _can_merge(self, place.block):
                _merge(self, place.block)
        if place.row == self.refs[place.block].block.count:
            place.block, place.row = place.block + 1, 0

    cdef int add_block(self, Py_ssize_t index) except -1:
        cdef Block* block = self.spare
        cdef Table table
        if block == NULL:
            block = <Block*>self.arena.zeros(1, sizeof(Block) + BLOCK_ROWS * self.width)
        self.spare, block.count, block.has_summary = block.next_spare, 0, False
        if self.refs == NULL or self.refs + self.blocks == <BlockRef*>self.ref_table.data + self.ref_table.rows:
            table = Table(sizeof(BlockRef), 2 * self.blocks + 16)
            if self.blocks:
                memcpy(table.data, self.refs, self.blocks * sizeof(BlockRef))
            self.ref_table, self.refs = table, <BlockRef*>table.data
        memmove(&self.refs[index + 1], &self.refs[index], (self.blocks - index) * sizeof(BlockRef))
        self.refs[index].block = block
        self.blocks, self.summed_groups = self.blocks + 1, 0
        return 0


cdef inline void _mark_changed(SortedRows rows, Py_ssize_t index) noexcept:
    """Invalidates the summaries of the block and of its group."""
    rows.refs[index].block.has_summary = False
    rows.summed_groups &= ~(1 << min(index // <int>GROUP_BLOCKS, <int>GROUPS))


cdef inline bint _can_merge(SortedRows rows, Py_ssize_t index) noexcept:
    """Whether the block has room for the next one's rows, and a few more."""
    return rows.refs[index].block.count + rows.refs[index + 1].block.count <= BLOCK_ROWS * 7 // 8


cdef void _merge(SortedRows rows, Py_ssize_t index) noexcept:
    cdef Block* block = rows.refs[index].block
    cdef Block* following = rows.refs[index + 1].block
    memcpy(rows.at(Place(index, block.count)), following + 1, following.count * rows.width)
    block.count, block.has_summary = block.count + following.count, False
    rows.refs[index].bound = rows.refs[index + 1].bound
    _drop_block(rows, index + 1)


cdef void _drop_block(SortedRows rows, Py_ssize_t index) noexcept:
    """Frees a block. Speed: the shorter side of `refs` is moved, since a job queue mostly loses its first block."""
    cdef BlockRef* ref = &rows.refs[index]
    ref.block.next_spare, rows.spare = rows.spare, ref.block
    rows.blocks, rows.summed_groups = rows.blocks - 1, 0
    if 2 * index < rows.blocks:
        memmove(rows.refs + 1, rows.refs, index * sizeof(BlockRef))
        rows.refs += 1
    else:
        memmove(ref, ref + 1, (rows.blocks - index) * sizeof(BlockRef))
