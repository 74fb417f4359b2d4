"""The base of every system.

A system opens operations, begins their attempts when it has the capacity, and is told how they end:

start()                  once, at time 0
ring(timer, arg)         a timer set with `k.after` is due
dispatch()               at the end of an instant in which something was claimed or `k.wants_dispatch` was set
launch(op)               a policy wants another attempt: make it now, or queue it
apply(op)                the work really took place. This changes the world, not what the system believes
release(op)              the attempt holds its resource no longer
inspect(op)              at an `inspected` site, reads a reply; returns the cause if it cannot, else NO_TEXT
settle(op, fate)      the operation is over, and its record is freed after this call
crash(resource, down_ns, cause)
                         the resource has died: kill or withdraw what ran on it, and `k.revive` it in time.
                         `cause` is NO_TEXT if it was down already and a policy now wants it back
withhold(resource)            the resource is quarantined
next_resource(op, r)     walks the resources of an operation that holds several
"""

from libc.stdint cimport int32_t, int64_t, uint64_t

from chaos._core.draws cimport stream_key
from chaos._core.kernel cimport Kernel
from chaos._core.operation cimport Op
from chaos._core.operations cimport OWN_REPAIR
from chaos._core.table cimport Arena


cdef class System(Hooks):
    def __init__(self, Kernel kernel not None, workload=None):
        self.k, self.ledger, self.arena = kernel, kernel.ledger, Arena()
        kernel.attach(self)
        if workload is not None:
            self.count = len(workload.duration_ns)
            self.duration_ns = self.arena.int64s(workload.duration_ns)
            self.submit_ns = self.arena.int64s(workload.submit_ns)
            self.estimate_ns = self.arena.int64s(workload.estimate_ns)
            self.output_bytes = self.arena.int64s(workload.output_bytes)
            self.size = self.arena.int32s(workload.size)

    cdef uint64_t stream(self, str name) except? 0:
        return stream_key(self.k.seed, name)

    cdef int launch(self, Op* op) except -1:
        self.k.attempt(op, op.resource, op.nominal_ns)
        return 0

    cdef int crash(self, int32_t resource, int64_t down_ns, int32_t cause) except -1:
        """With no repair of the system's own, a resource stays down until a policy restarts it."""
        return 0 if down_ns == OWN_REPAIR else self.k.revive(resource)

    def metrics(self):
        """The system's own, beside those that every run has."""
        return {}

    def whereabouts(self, int32_t item):
        """Where an item that is not accounted for was left, and since when; None if the system cannot say."""
        return None
