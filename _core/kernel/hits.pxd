cimport cython
from libc.stdint cimport int32_t, int64_t

from chaos._core.base.table cimport Table
from chaos._core.kernel.clock cimport Clock
from chaos._core.records.faults cimport Fault, Visit
from chaos._core.records.operation cimport Op
from chaos._core.records.site cimport Site

# A fault that has selected an attempt, and has not yet affected it.
cdef struct Pending:
    int64_t at_ns  # for a failure or a crash: how far into the work it comes, not counting delays
    int64_t hit_row, trace_row  # its rows in the ledger's log of hits and in the trace; -1 for none
    int32_t fault
    int32_t earlier_fault  # what `Try.fault` was before
    int32_t resource  # the resource that it hits, or NOBODY if it hits only the work
    int32_t next  # the attempt's next pending hit, or the next free row, from 1; 0 ends the list
    int32_t timing  # a `HitTiming`
    bint is_certain  # it has already made users' code be skipped or repeated, so it counts however the attempt ends


@cython.final
cdef class Hits:
    cdef list faults  # the kernel's list
    cdef Table pending_table
    cdef int32_t free_pending  # the first free row of `pending_table`, from 1; 0 if there is none

    cdef int hit(self, Clock clock, Fault fault, Site site, Op* op, const Visit* visit) except -1
    cdef int hit_resource(self, Clock clock, Fault fault, Site site, int32_t resource) except -1
    cdef int resolve(self, Clock clock, Op* op, bint has_ended) except -1
    cdef int count(self, Clock clock, Fault fault, int32_t item, int32_t resource) except -1
