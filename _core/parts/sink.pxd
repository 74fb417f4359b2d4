cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t

from chaos._core.base.table cimport Arena
from chaos._core.records.ledger cimport EFFECT_MASK, IS_FLAWED, Ledger

cdef struct Write:  # what has been written for one record in an open transaction
    uint8_t copies  # how many intact copies
    uint8_t is_flawed  # the last write was flawed
    uint8_t is_keyed  # `deduplicate` applies, so it takes effect only if the record is not whole already
    uint8_t succeeded  # as far as the consumer knows


@cython.final
cdef class Sink:
    cdef Ledger ledger
    cdef Arena arena
    cdef int32_t* newest  # for each partition, the highest-numbered record that has taken effect
    cdef Write* writes  # `batch` entries for each consumer's open transaction
    cdef int64_t batch
    cdef readonly int64_t out_of_order  # records that first took effect after a later one of their partition
    cdef readonly int32_t first_late, overtaken_by  # the first such record, and that later one

    cdef void publish(self, const Write* write, int32_t record, int32_t partition) noexcept

    cdef inline Write* transaction(self, int32_t consumer) noexcept:
        return self.writes + consumer * self.batch

    cdef inline void write(self, int32_t record, int32_t partition, bint is_flawed) noexcept:
        if is_flawed:
            self.ledger.mark(record, IS_FLAWED)
            return
        if record >= self.newest[partition]:
            self.newest[partition] = record
        elif not self.ledger.state[record] & EFFECT_MASK:
            if not self.out_of_order:
                self.first_late, self.overtaken_by = record, self.newest[partition]
            self.out_of_order += 1
        self.ledger.take_effect(record)
