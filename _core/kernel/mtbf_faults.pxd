cimport cython
from libc.stdint cimport int32_t, int64_t, uint32_t

from chaos._core.base.table cimport Table
from chaos._core.kernel.operations cimport Operations
from chaos._core.kernel.timed_faults cimport FaultTimer, TimedFaults

# The time to failure under one `mtbf` fault, for one resource or one group of them.
cdef struct Lifetime:
    int64_t ns  # the time of failure while the countdown runs; the time left while it is paused
    uint32_t ticket  # the ticket of its event; 0 while it is paused
    int32_t timer, group  # its index in `TimedFaults.timers`; and a member's number divided by the fault's `group`
    int32_t up  # how many of the group are up
    int32_t turn  # how often it has expired, which keys its draws


@cython.final
cdef class MtbfFaults:
    cdef Operations k
    cdef TimedFaults timed
    cdef list timers  # the timers whose faults have an `mtbf`
    cdef Table lifetimes

    # For the kernel.
    cdef int resources_added(self, int32_t first) except -1
    cdef int renew(self, int32_t resource) except -1
    cdef int uptime_changes(self, int32_t resource) except -1
    cdef int expire(self, int32_t row) except -1

    cdef int count_up(self, FaultTimer timer, int32_t resource, int change) except -1
    cdef int run_clock(self, FaultTimer timer, int32_t row) except -1
