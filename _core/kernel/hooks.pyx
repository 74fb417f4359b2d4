"""The kernel's callbacks into a system. They have their own module, so that the kernel need not import `System`."""

from libc.stdint cimport int32_t, int64_t

from chaos._core.records.operation cimport NEVER, NO_TEXT, NOBODY, Op


cdef class Hooks:
    """The kernel's calls on a system, each doing nothing here. `System` derives from it and explains them."""

    cdef int start(self) except -1:
        return 0

    cdef int ring(self, int timer, int32_t arg) except -1:
        return 0

    cdef int dispatch(self) except -1:
        return 0

    cdef int launch(self, Op* op) except -1:
        raise NotImplementedError

    cdef int apply(self, Op* op) except -1:
        return 0

    cdef int release(self, Op* op) except -1:
        return 0

    cdef bint abandon(self, Op* op) except -1:
        return False

    cdef int32_t inspect(self, Op* op) except -2:
        return NO_TEXT

    cdef int settle(self, Op* op, int fate) except -1:
        return 0

    cdef int crash(self, int32_t resource, int32_t cause) except -1:
        return 0

    cdef int withhold(self, int32_t resource) except -1:
        return 0

    cdef int restore(self, int32_t resource) except -1:
        return 0

    cdef int64_t repair_ns(self, int32_t resource, int32_t outage) except -2:
        return NEVER

    cdef list work_on(self, int32_t resource):
        return []

    cdef void anticipate(self, Op** ops, int count) noexcept:
        pass

    cdef int32_t next_resource(self, Op* op, int32_t resource) except -2:
        return NOBODY

    cdef Op* work_behind(self, Op* op) noexcept:
        return op


cdef class CheckpointHooks(Hooks):
    """The hooks of parts/saver.pyx, which explains them."""

    cdef int job_begins(self, Op* job) except -1:
        return 0

    cdef int job_stops(self, Op* job) except -1:
        return 0

    cdef int64_t overdue_ns(self, const Op* job) noexcept:
        return 0
