from libc.stdint cimport int32_t, int64_t

from chaos._core.records.faults cimport Visit, Fault
from chaos._core.records.operation cimport Op
from chaos._core.kernel.resources cimport Resources
from chaos._core.records.site cimport Site
from chaos._core.base.table cimport Table

# A fault that has selected an attempt, and has yet to strike it.
cdef struct Pending:
    int64_t at_ns  # for a failure or a crash: how far into the work it comes, not counting delays
    int64_t hit_row, trace_row  # its entries in the two logs; -1 for none
    int32_t fault
    int32_t earlier_fault  # what `Try.fault` was before
    int32_t resource  # that it hits, or NOBODY if it hits only the work
    int32_t next  # the attempt's next, or the next free row, from 1; 0 ends the list
    int32_t moment  # a `Moment`
    bint is_certain  # it has changed how often users' code runs, so it counts however the attempt ends


cdef class Hits(Resources):
    cdef readonly list faults
    cdef Table pending_table
    cdef int32_t free_pending

    cdef int hit(self, Fault fault, Site site, Op* op, const Visit* visit) except -1
    cdef int hit_resource(self, Fault fault, Site site, int32_t resource) except -1
    cdef int resolve_hits(self, Op* op, bint has_ended) except -1

    cdef int log_hit(self, Fault fault, Site site, const Visit* visit, int32_t whose) except -1
    cdef int count_hit(self, Fault fault, int32_t item, int32_t resource) except -1
