cimport cython
from libc.stdint cimport int64_t, uint64_t

from chaos._core.base.table cimport Arena
from chaos._core.records.faults cimport Visit

cdef enum:
    SCREENED_FAULTS = 8  # a site with fewer has no screen


@cython.final
cdef class FaultScreen:
    cdef Arena arena
    cdef list faults
    cdef int64_t visits
    # For each fault, and then padding.
    cdef uint64_t* streams
    cdef uint64_t* attempt_masks  # all ones if its draw differs between attempts
    cdef int64_t* odds
    cdef int64_t* counted  # of the `visits`, those that the fault has counted

    cdef Py_ssize_t next_fault(self, Py_ssize_t place, const Visit* visit) noexcept
