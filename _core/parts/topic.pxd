cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t

from chaos._core.base.table cimport Arena, Table
from chaos._core.kernel.kernel cimport Kernel

# One partition. A position is an index into `Topic.records`, where each partition has one contiguous range.
cdef struct Partition:
    int32_t first, end
    int32_t oldest  # the oldest position that retention has not deleted, as of the last fetch
    int32_t committed  # where a new owner starts
    # The furthest position that any reader has fetched; and the furthest to which retention made a reader skip.
    int32_t fetched_to, overtaken_to

cdef struct Batch:
    int32_t partition
    int32_t first, end  # the positions of the records that reached the consumer
    int32_t next  # the position to commit. It is past `end` if the reply was cut short
    int32_t generation  # of the assignment under which it was fetched
    uint8_t repeats  # how many further times it was delivered
    uint8_t is_damaged
    uint8_t is_refused  # its commit or one of its writes was fenced off

cdef struct Cursor:  # a reader's place in one partition
    int32_t record, position, partition

cdef struct Reader:
    Cursor* heap  # a min-heap of its partitions that have records left, with the oldest next record on top
    int32_t count

cdef enum Cause:  # why records were passed over; `_CAUSES` in topic.pyx has each in words
    DELETED
    BUFFERED
    UNDELIVERED

cdef struct Gap:  # records that a reader passed over
    int64_t time_ns
    int32_t first, end, cause


@cython.final
cdef class Topic:
    cdef Kernel k
    cdef Arena arena
    cdef int32_t count, width  # the numbers of records and of partitions
    cdef const int64_t* submit_ns  # NULL: all are there at the start
    cdef int64_t retention_ns
    cdef int32_t* records
    cdef Partition* partitions
    cdef Reader* readers  # one for each consumer
    cdef list heaps  # owns the memory of the readers' heaps
    cdef Table gaps
    cdef int32_t arrived  # how many records had arrived at the last look
    cdef int64_t consumed  # the sum of the committed offsets
    cdef int64_t max_lag, redelivered

    cdef int fill(self, const int64_t* submit_ns, skew) except -1
    cdef int assign(self, int32_t reader, int32_t first, int32_t end) except -1
    cdef int64_t wait_ns(self, int32_t reader) except -2
    cdef void read(self, int32_t reader, int32_t most, Batch* batch) noexcept
    cdef int deliver(self, int32_t reader, const Batch* batch) except -1
    cdef void move(self, Reader* reader, int32_t position) noexcept
    cdef void commit(self, const Batch* batch) noexcept
    cdef void measure_lag(self) noexcept
    cdef int add_gap(self, int32_t first, int32_t end, int cause) except -1
    cdef int64_t expired(self) noexcept
    cdef tuple whereabouts(self, int32_t record)

    cdef inline int64_t arrival_ns(self, int32_t record) noexcept:
        return self.submit_ns[record] if self.submit_ns != NULL else 0
