cimport cython
from libc.stdint cimport int32_t, int64_t

from chaos._core.base.table cimport Table
from chaos._core.records.ledger cimport Entry, Log


@cython.final
cdef class Condenser:
    cdef Log log
    cdef int64_t whole_rows  # condensing begins once the log has this many rows
    # By operation id: the held-back first row of an attempt that has gone well so far; in use if `repeats` is
    # set.
    cdef Table held
    cdef Table troubled  # a flag for each item that had trouble, at the item's index modulo FLAGS
    cdef bint keeps_action  # set by `expect_action`, for one entry
    cdef readonly Table sums  # of `Edges`, by bin and column
    cdef readonly Table used  # a flag for each resource that contributes to `sums`
    cdef readonly int time_shift, resource_shift  # log2 of a bin's nanoseconds, and of a column's resources
    cdef readonly int64_t attempts, dropped  # attempts that are only in `sums`; rows that were left out

    cdef int add(self, const Entry* entry) except -1
    cdef int keep(self, int64_t op_id) except -1
    cdef int expect_action(self, int64_t op_id) except -1
    cdef int close(self) except -1
