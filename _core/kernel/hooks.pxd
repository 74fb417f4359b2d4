from libc.stdint cimport int32_t, int64_t

from chaos._core.records.operation cimport Op


# The kernel's callbacks into a system. The docstring of system.pyx explains each hook.
cdef class Hooks:
    cdef bint aims_faults  # the system may hide an operation from a fault, by clearing `Fault.aimed_here`
    cdef bint reassigns  # the system itself moves the work of a dead resource elsewhere, without any policy

    cdef int start(self) except -1
    cdef int ring(self, int timer, int32_t arg) except -1
    cdef int dispatch(self) except -1
    cdef int launch(self, Op* op) except -1
    cdef int apply(self, Op* op) except -1
    cdef int release(self, Op* op) except -1
    cdef bint abandon(self, Op* op) except -1
    cdef int32_t inspect(self, Op* op) except -2
    cdef int settle(self, Op* op, int fate) except -1
    cdef int crash(self, int32_t resource, int32_t cause) except -1
    cdef int withhold(self, int32_t resource) except -1
    cdef int restore(self, int32_t resource) except -1
    cdef int64_t repair_ns(self, int32_t resource, int32_t outage) except -2
    cdef list work_on(self, int32_t resource)
    cdef void anticipate(self, Op** ops, int count) noexcept
    cdef int32_t next_resource(self, Op* op, int32_t resource) except -2
    cdef Op* work_behind(self, Op* op) noexcept


# The further callbacks into the `Saver` (parts/saver.pyx), which runs checkpoints' saves and loads.
cdef class CheckpointHooks(Hooks):
    cdef int job_begins(self, Op* job) except -1
    cdef int job_stops(self, Op* job) except -1
    cdef int64_t overdue_ns(self, const Op* job) noexcept
