from libc.stdint cimport int32_t, int64_t, uint32_t

from chaos._core.kernel.timed_faults cimport Striker, Strikes
from chaos._core.base.table cimport Table

# The clock of one `mtbf` fault for one resource, or for one group of them.
cdef struct Lifetime:
    int64_t ns  # while it runs, when it strikes; otherwise how long it has left
    uint32_t ticket  # of its event; 0 while it stands still
    int32_t striker, group
    int32_t up  # how many of the group are up
    int32_t turn  # how often it has run out, which keys its draws


cdef class Wear(Strikes):
    cdef list wearing  # the strikers whose faults have an `mtbf`
    cdef Table lifetimes

    cdef int count_up(self, Striker striker, int32_t resource, int change) except -1
    cdef int run_clock(self, Striker striker, int32_t row) except -1
    cdef int wears_out(self, int32_t row) except -1
    cdef int schedule_outage(self, Striker striker) except -1
    cdef int outage_begins(self, int32_t index) except -1
