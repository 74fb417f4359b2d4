cimport cython
from libc.stdint cimport int32_t, int64_t

from chaos._core.base.table cimport Table
from chaos._core.kernel.clock cimport Clock

cdef struct Closure:
    int64_t from_ns, until_ns
    int32_t next  # of the same resource, by `from_ns`; 0 ends the list


@cython.final
cdef class Calendar:
    cdef Clock clock
    cdef Table closures  # row 0 is unused
    cdef Table firsts  # the first closure of all resources together, and then of each
    cdef int64_t wanted_ns  # the earliest end of a closure that has turned work away; 0 if none has
    cdef int64_t reminder_ns  # when the last reminder comes

    cdef bint turns_away(self, int32_t resource, int64_t from_ns, int64_t duration_ns) noexcept
    cdef int remind(self) except -1
