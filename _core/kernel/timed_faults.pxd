cimport cython
from libc.stdint cimport int32_t, int64_t

from chaos._core.base.table cimport Table
from chaos._core.kernel.operations cimport Operations
from chaos._core.records.faults cimport Fault
from chaos._core.records.operation cimport Op
from chaos._core.records.site cimport Site


@cython.final
cdef class FaultTimer:
    cdef Fault fault
    cdef Site site
    cdef int32_t index  # in `TimedFaults.timers`, which is the argument of its events
    cdef int32_t scheduled  # how many of its events are in the queue
    cdef int32_t swept  # how many resources the open window has hit so far; or how many outages were replayed
    cdef int64_t openings  # how often its window has opened, which keys the draws
    # The resources that the fault can ever hit, among those numbered below `listed`. None if that is all of them.
    cdef Table targets
    cdef int32_t listed
    cdef Table homes  # `Resources.home_table`, if there are several sites of resources; else None
    # For an `mtbf`: each group's row of `MtbfFaults.lifetimes`, from 1; and which resources those rows count
    # as up.
    cdef Table lifetimes, counted

    cdef bint is_target(self, int32_t resource) except -1
    cdef int32_t count_targets(self, int32_t resources) except -1
    cdef int32_t target(self, int32_t place) noexcept


@cython.final
cdef class TimedFaults:
    cdef Operations k
    cdef list timers
    # A cache for `could_free_work`: its answer, and the sum of the kernel's counters at the time, or -1 if stale.
    cdef bint frees_work
    cdef int64_t frees_work_at

    # For the kernel.
    cdef int fire(self, int32_t index) except -1
    cdef int outage_begins(self, int32_t index) except -1
    cdef int window_opens(self, Fault fault) except -1
    cdef int resources_added(self) except -1
    cdef bint could_free_work(self) except -1

    cdef int schedule(self, FaultTimer timer, int64_t delay_ns, int priority) except -1
    cdef int schedule_outage(self, FaultTimer timer) except -1
    cdef int tick(self, FaultTimer timer) except -1
    cdef int sweep(self, FaultTimer timer) except -1
    cdef bint can_hit(self, int32_t resource) except -1
    cdef int hit_group(self, FaultTimer timer, int32_t resource, int64_t turn) except -1
    cdef int hit_resource(self, FaultTimer timer, int32_t resource, int64_t turn) except -1
    cdef bint hit_midway(self, FaultTimer timer, Op* op, int32_t resource) except -1
    cdef bint could_free(self, FaultTimer timer) except -1
