from libc.stdint cimport int32_t, int64_t

from chaos._core.records.faults cimport Fault
from chaos._core.records.operation cimport Op
from chaos._core.kernel.operations cimport Operations
from chaos._core.records.site cimport Site
from chaos._core.base.table cimport Table


# One fault on the clock, at one site of resources.
cdef class Striker:
    cdef Fault fault
    cdef Site site
    cdef int32_t index  # in `Strikes.strikers`, which is the argument of its events
    cdef int32_t scheduled  # its events in the queue
    cdef int32_t swept  # the resources before this one have met the open window; or the outages replayed
    cdef int64_t openings  # of its window so far, which keys their draws
    # The resources that the fault can ever strike, among the first `listed`. None if that is all of them.
    cdef Table targets
    cdef int32_t listed
    cdef Table homes  # `Resources.home_table`, if there are several sites of resources; else None
    # For an `mtbf`: each group's row of `Wear.lifetimes`, from 1, and the resources that count as up in those.
    cdef Table lifetimes, counted

    cdef bint is_target(self, int32_t resource) except -1
    cdef int32_t count_targets(self, int32_t resources) except -1
    cdef int32_t target(self, int32_t place) noexcept


cdef class Strikes(Operations):
    cdef list strikers
    # The last answer of `could_free_work`, and the state of the run for which it holds.
    cdef bint frees_work
    cdef int64_t frees_work_at

    cdef int start_clocks(self) except -1
    cdef int strike(self, int32_t index) except -1
    cdef bint could_free_work(self) except -1

    cdef int schedule_strike(self, Striker striker, int64_t delay_ns, int priority) except -1
    cdef int tick(self, Striker striker) except -1
    cdef int sweep(self, Striker striker) except -1
    cdef bint can_strike(self, int32_t resource) except -1
    cdef int strike_group(self, Striker striker, int32_t resource, int64_t turn) except -1
    cdef int strike_resource(self, Striker striker, int32_t resource, int64_t turn) except -1
    cdef bint hit_midway(self, Striker striker, Op* op, int32_t resource) except -1
    cdef bint could_free(self, Striker striker) except -1

    cdef inline bint is_exhausted(self) except -1:
        """Whether no event is left that could change anything. A pending dispatch is not an event."""
        return self.queue.pending == self.background and not (self.background and self.could_free_work())
