"""A Kafka-like topic: a log of records in partitions, with retention, readers' positions and committed offsets."""

cimport cython
from libc.math cimport pow
from libc.stdint cimport int32_t, int64_t, uint64_t

from chaos._core.base.draws cimport BEYOND_NS, draw, stream_key, unit
from chaos._core.base.table cimport Arena, Table
from chaos._core.kernel.kernel cimport Kernel
from chaos._core.records.ledger cimport UNCLAIMED
from chaos._core.records.operation cimport NEVER, NOBODY

# For each cause of a gap: its wording in a note of the trace, and its wording in a check's evidence, where a time
# follows.
cdef dict _CAUSES = {
    DELETED: ("retention has deleted them", "deleted by retention before"),
    BUFFERED: ("they were committed, and their buffer is lost", "committed while in a buffer that was lost at"),
    UNDELIVERED: ("they are missing from a fetch", "missing from a fetch at"),
}


@cython.final
cdef class Topic:
    """The broker's side. Records are numbered in order of arrival, so arriving needs no events."""

    def __init__(self, Kernel kernel, int32_t records, int32_t partitions, int32_t readers, retention_ns):
        self.k, self.arena, self.count, self.width = kernel, Arena(), records, partitions
        self.retention_ns = BEYOND_NS if retention_ns is None else retention_ns
        self.records = <int32_t*>self.arena.zeros(records, sizeof(int32_t))
        self.partitions = <Partition*>self.arena.zeros(partitions, sizeof(Partition))
        self.readers = <Reader*>self.arena.zeros(readers, sizeof(Reader))
        self.heaps, self.gaps = [None] * readers, Table(sizeof(Gap))

    cdef int fill(self, const int64_t* submit_ns, skew) except -1:
        """Deals the records to the partitions: in turn if `skew` is None, else at random by Zipf's law."""
        cdef Table homes = _homes(self.k.seed, self.count, self.width, skew)
        cdef const int32_t* home = <int32_t*>homes.data
        cdef int32_t record, index, size, first = 0
        self.submit_ns = submit_ns
        for record in range(self.count):
            self.partitions[home[record]].end += 1
        for index in range(self.width):
            size = self.partitions[index].end
            self.partitions[index] = Partition(first, first, first, first, first, first)
            first += size
        for record in range(self.count):
            self.records[self.partitions[home[record]].end] = record
            self.partitions[home[record]].end += 1
        return 0

    cdef int assign(self, int32_t reader, int32_t first, int32_t end) except -1:
        """Resets the reader to these partitions, each at its committed position."""
        cdef Reader* it = &self.readers[reader]
        cdef int32_t index, position
        it.count = 0
        if first == end:
            return 0
        cdef Table heap = Table(sizeof(Cursor), end - first)
        self.heaps[reader], it.heap = heap, <Cursor*>heap.data
        for index in range(first, end):
            position = self.partitions[index].committed
            if position < self.partitions[index].end:
                it.heap[it.count] = Cursor(self.records[position], position, index)
                it.count += 1
            if self.k.trace is not None and position < self.partitions[index].fetched_to:
                self.k.note(NOBODY, NOBODY, f"partition {index} goes back to its committed position: "
                            f"{self.partitions[index].fetched_to - position:,} records will be fetched again")
        for index in range(it.count // 2 - 1, -1, -1):
            _sift(it, index, it.heap[index])
        return 0

    cdef int64_t wait_ns(self, int32_t reader) except -2:
        """How long until the reader has something to read, or NEVER. Moves it past what has been deleted."""
        cdef Reader* it = &self.readers[reader]
        cdef Partition* partition
        cdef int64_t kept_from_ns = self.k.now_ns - self.retention_ns
        while it.count and self.arrival_ns(it.heap.record) < kept_from_ns:
            partition = &self.partitions[it.heap.partition]
            while partition.oldest < partition.end and self.arrival_ns(self.records[partition.oldest]) < kept_from_ns:
                partition.oldest += 1
            self.add_gap(max(it.heap.position, partition.overtaken_to), partition.oldest, DELETED)
            partition.overtaken_to = partition.oldest
            self.move(it, partition.oldest)
        return max(self.arrival_ns(it.heap.record) - self.k.now_ns, 0) if it.count else NEVER

    cdef void read(self, int32_t reader, int32_t most, Batch* batch) noexcept:
        """Reads a batch from the partition whose next record is oldest.

        `wait_ns` must just have returned 0.
        """
        cdef Reader* it = &self.readers[reader]
        cdef Partition* partition = &self.partitions[it.heap.partition]
        cdef int32_t first = it.heap.position
        cdef int32_t end = first + 1, limit = first + min(most, partition.end - first)
        if self.submit_ns == NULL:
            end = limit
        while end < limit and self.submit_ns[self.records[end]] <= self.k.now_ns:
            end += 1
        batch[0] = Batch(it.heap.partition, first, end, end, 0, 0, False, False)

    cdef int deliver(self, int32_t reader, const Batch* batch) except -1:
        """The reply to the reader's last `read` has come. Its position moves past the whole batch."""
        cdef Partition* partition = &self.partitions[batch.partition]
        self.redelivered += max(min(batch.end, partition.fetched_to) - batch.first, 0)
        partition.fetched_to = max(partition.fetched_to, batch.end)
        self.move(&self.readers[reader], batch.next)
        return self.add_gap(batch.end, batch.next, UNDELIVERED)

    cdef void move(self, Reader* reader, int32_t position) noexcept:
        """Moves the cursor on top of the heap, and drops it at the end of its partition."""
        if position < self.partitions[reader.heap.partition].end:
            _sift(reader, 0, Cursor(self.records[position], position, reader.heap.partition))
        else:
            reader.count -= 1
            _sift(reader, 0, reader.heap[reader.count])

    cdef void commit(self, const Batch* batch) noexcept:
        """Commits the batch's position. The last commit wins, even if it moves the position back."""
        cdef Partition* partition = &self.partitions[batch.partition]
        self.measure_lag()
        self.consumed += batch.next - partition.committed
        partition.committed = batch.next

    cdef void measure_lag(self) noexcept:
        """Updates the peak lag. Only a commit lowers the lag, so it peaks just before one, or at the end."""
        if self.submit_ns == NULL:
            self.arrived = self.count
        while self.arrived < self.count and self.submit_ns[self.arrived] <= self.k.now_ns:
            self.arrived += 1
        self.max_lag = max(self.max_lag, self.arrived - self.consumed)

    cdef int add_gap(self, int32_t first, int32_t end, int cause) except -1:
        if first < end:
            (<Gap*>self.gaps.at(self.gaps.rows))[0] = Gap(self.k.now_ns, first, end, cause)
            if self.k.trace is not None:
                self.k.note(NOBODY, NOBODY, f"{end - first:,} records are passed over: {_CAUSES[cause][0]}")
        return 0

    cdef int64_t expired(self) noexcept:
        """The number of unclaimed records that retention deleted before a reader reached them."""
        cdef const Gap* gaps = <Gap*>self.gaps.data
        cdef int64_t index, count = 0
        cdef int32_t position
        for index in range(self.gaps.rows):
            if gaps[index].cause == DELETED:
                for position in range(gaps[index].first, gaps[index].end):
                    count += self.k.ledger.claim_of(self.records[position]) == UNCLAIMED
        return count

    cdef tuple whereabouts(self, int32_t record):
        """Why and when a reader last passed over the record, or None if none did."""
        cdef const Gap* gaps = <Gap*>self.gaps.data
        cdef int64_t index
        cdef int32_t position = 0
        while self.records[position] != record:
            position += 1
        for index in range(self.gaps.rows - 1, -1, -1):
            if gaps[index].first <= position < gaps[index].end:
                return _CAUSES[gaps[index].cause][1], gaps[index].time_ns
        return None


cdef inline void _sift(Reader* reader, int32_t hole, Cursor cursor) noexcept:
    """Puts the cursor into the heap, at the hole or below it."""
    cdef int32_t child = 2 * hole + 1
    while child < reader.count:
        child += child + 1 < reader.count and reader.heap[child + 1].record < reader.heap[child].record
        if cursor.record < reader.heap[child].record:
            break
        reader.heap[hole] = reader.heap[child]
        hole, child = child, 2 * child + 1
    reader.heap[hole] = cursor


cdef Table _homes(uint64_t seed, int32_t records, int32_t partitions, skew):
    """The partition of each record."""
    cdef Table homes = Table(sizeof(int32_t), records)
    cdef int32_t* home = <int32_t*>homes.data
    cdef int32_t record, index, low, high
    if skew is None:
        for record in range(records):
            home[record] = record % partitions
        return homes
    cdef Table sums = Table(sizeof(double), partitions)
    # For each partition, the sum of the weights up to and including its own.
    cdef double* weight_to = <double*>sums.data
    cdef double point, total = 0, exponent = skew
    cdef uint64_t stream = stream_key(seed, "partition")
    for index in range(partitions):
        total += pow(index + 1, -exponent)
        weight_to[index] = total
    for record in range(records):
        point, low, high = unit(draw(stream, record, 0, 0)) * total, 0, partitions - 1
        while low < high:
            index = (low + high) // 2
            if weight_to[index] > point:
                high = index
            else:
                low = index + 1
        home[record] = low
    return homes
