from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from chaos._core.clock cimport Clock
from chaos._core.faults cimport Crossing, Fault
from chaos._core.operation cimport ABANDONED, FREE, NOBODY, WAITING, Checkpoints, Op
from chaos._core.site cimport Site
from chaos._core.table cimport Arena, Table

cdef enum:
    OWN_REPAIR = -1  # in place of a time that a resource stays down


# What the kernel asks of a system. `System` explains each, and gives the defaults.
cdef class Hooks:
    cdef int start(self) except -1
    cdef int ring(self, int timer, int32_t arg) except -1
    cdef int dispatch(self) except -1
    cdef int launch(self, Op* op) except -1
    cdef int apply(self, Op* op) except -1
    cdef int release(self, Op* op) except -1
    cdef int32_t inspect(self, Op* op) except -2
    cdef int settle(self, Op* op, int fate) except -1
    cdef int crash(self, int32_t resource, int64_t down_ns, int32_t cause) except -1
    cdef int withhold(self, int32_t resource) except -1
    cdef int32_t next_resource(self, Op* op, int32_t resource) except -2


cdef class Operations(Clock):
    cdef Hooks system
    cdef readonly dict sites
    cdef list resource_sites  # the sites that stand for resources
    cdef readonly list faults
    cdef Arena arena
    cdef Table op_table  # a pointer for each id; the records themselves never move
    cdef Op** ops
    cdef Op* spare

    # For systems.
    cdef bint attempt(self, Op* op, int32_t resource, int64_t duration_ns) except -1
    cdef int complete(self, Op* op, int32_t cause) except -1
    cdef int kill(self, Op* op, int32_t cause) except -1
    cdef int withdraw(self, Op* op) except -1
    cdef int cancel(self, Op* op) except -1
    cpdef int revive(self, int32_t resource) except -1

    # Where the policies come in; `Kernel` fills these.
    cdef int prepare(self, Op* op) except -1
    cdef int decide(self, Op* op) except -1
    cdef int64_t ask_downtime(self, Site site, int32_t resource, int32_t cause) except -2

    cdef int add_records(self) except -1
    cdef int hit(self, Fault fault, Site site, Op* op, const Crossing* crossing) except -1
    cdef int inject_at_resources(self, Site runs_on, Op* op, Crossing* crossing) except -1
    cdef int log_hit(self, Fault fault, Site site, const Crossing* crossing, int64_t strikes_ns) except -1
    cdef int work_ends(self, Op* op) except -1
    cdef int commit(self, Op* op) except -1
    cdef int reply(self, Op* op) except -1
    cdef int stop(self, Op* op) except -1
    cdef int call_off(self, Op* op) except -1
    cdef int let_go(self, Op* op) except -1
    cdef int conclude(self, Op* op, int fate) except -1
    cdef int crash(self, Site site, int32_t resource, int32_t cause) except -1
    cdef int schedule_strike(self, Fault fault, Site site, int64_t delay_ns) except -1
    cdef int strike(self, int32_t arg) except -1
    cdef int open_windows(self, Site site) except -1
    cdef int tell(self, int what, Op* op, int32_t detail, int32_t text, int64_t number) except -1

    cdef inline Op* open(self, Site site, int32_t item, int32_t serial) except NULL:
        """A new operation, waiting for its first attempt."""
        if self.spare == NULL:
            self.add_records()
        cdef Op* op = self.spare
        self.spare = op.twin
        memset(op, 0, <char*>&op.now - <char*>op)
        memset(&op.checkpoints, 0, sizeof(Checkpoints))
        op.site, op.item, op.resource, op.serial, op.phase = <void*>site, item, NOBODY, serial, WAITING
        op.now.started_ns, op.now.fault = self.now_ns, 0
        return op

    cdef inline void close(self, Op* op) noexcept:
        """Frees a record that is not running and is in no queue."""
        op.phase = FREE
        op.twin, self.spare = self.spare, op

    cdef inline bint wanted(self, Op* op) noexcept:
        """A system asks this when it takes a waiting operation from its queue. If not, it is freed."""
        if op.phase == ABANDONED:
            self.close(op)
            return False
        return True
