"""The output of the `consumers` model. It records each record's effect, at once or when its transaction commits."""

cimport cython
from libc.stdint cimport int32_t, int64_t

from chaos._core.base.table cimport Arena
from chaos._core.records.ledger cimport Ledger


@cython.final
cdef class Sink:
    """Writes records' effects to the ledger, buffers those of open transactions, and counts any out of order."""

    def __init__(self, Ledger ledger, int32_t partitions, int32_t consumers, int64_t transaction_size):
        self.ledger, self.arena, self.batch = ledger, Arena(), transaction_size
        self.newest = <int32_t*>self.arena.zeros(partitions, sizeof(int32_t))
        self.writes = <Write*>self.arena.zeros(consumers * transaction_size, sizeof(Write))

    cdef void publish(self, const Write* write, int32_t record, int32_t partition) noexcept:
        """Applies one record's buffered writes, as its transaction commits."""
        cdef int _copy
        if write.is_keyed and self.ledger.is_whole(record):
            return
        for _copy in range(min(write.copies, 1) if write.is_keyed else write.copies):
            self.write(record, partition, False)
        if write.is_flawed:
            self.write(record, partition, True)
