"""The base class of every simulated system, and the reference for the hooks that the kernel calls on it.

A system opens operations, begins their attempts when it has the capacity, and is told how they end:

start()                  once, at time 0
ring(timer, arg)         a timer set with `k.after` is due
dispatch()               at the end of an instant in which something was claimed or `k.wants_dispatch` was set
launch(op)               a policy wants another attempt: make it now, or queue it
apply(op)                the work really took place. Update the true state, not what the system believes
release(op)              the attempt holds its resource no longer
abandon(op)              a waiting operation is no longer wanted. Return true if it is in no queue, and may be
                         freed; otherwise `k.wanted` frees it when it leaves its queue
inspect(op)              at an `inspected` site, reads a reply; returns the cause if it cannot, else NO_TEXT
settle(op, fate)         the operation is over, and its record is freed after this call
anticipate(ops, count)   only a hint, in large runs: these may end soon, so fetch what that will touch into the cache.
                         Some may be stale, and it must change nothing

The kernel runs the life cycle of resources (resources.pyx), and tells the system:

crash(resource, cause)   it has gone down, by a crash or a restart. By default all its work is killed
withhold(resource)       it is quarantined: give it no new work
restore(resource)        it is in service again: up, and not quarantined

And it asks:

repair_ns(resource, n)   how long its nth outage lasts, or NEVER. By default, as set with `repairs_take`
work_on(resource)        the ids of the operations that it holds, found without a search
next_resource(op, r)     the resource after `r`, for an operation that holds several
work_behind(op)          the operation that really does this one's work, or NULL; by default itself
"""

from libc.stdint cimport int32_t, int64_t, uint64_t

from chaos._core.base.draws cimport dist_of, draw, sample, stream_key
from chaos._core.base.table cimport Arena
from chaos._core.kernel.kernel cimport Kernel
from chaos._core.records.operation cimport NEVER, RUNNING, Op


cdef class System(Hooks):
    """Holds the kernel and the workload, and gives the hooks their defaults."""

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

    cdef int crash(self, int32_t resource, int32_t cause) except -1:
        cdef Op* op
        for op_id in self.work_on(resource):
            op = self.k.ops[<int32_t>op_id]
            if op.phase == RUNNING and not op.now.killed:
                self.k.kill(op, cause)
        return 0

    cdef int repairs_take(self, object time) except -1:
        """Sets the distribution of repair times.

        With None, a crashed resource stays down until it is restarted.
        """
        if time is not None:
            self.repair, self.repair_stream = dist_of(time), self.stream("repair")
        return 0

    cdef int64_t repair_ns(self, int32_t resource, int32_t outage) except -2:
        return sample(&self.repair, draw(self.repair_stream, resource, outage, 0)) if self.repair_stream else NEVER

    def metrics(self):
        """The system's own metrics, besides those that every run has."""
        return {}

    def stranded(self):
        """The items that wait for resources which will never be there again, each with the reason."""
        return []

    def whereabouts(self, int32_t item):
        """For an item that was never claimed: a phrase such as "queued since", and the time to follow it; or None."""
        return None
