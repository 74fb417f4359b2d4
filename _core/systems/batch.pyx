"""A batch queue: jobs arrive, wait for processors, and run."""

cimport cython
from libc.stdint cimport int32_t

from chaos._core.kernel cimport Kernel
from chaos._core.ledger cimport CLAIM_MASK, DONE, IS_STARTED
from chaos._core.operation cimport SUCCEEDED, Op
from chaos._core.parts.cluster cimport Cluster
from chaos._core.parts.graph cimport Graph

cdef enum:
    ARRIVAL = 1

cdef double SLOWDOWN_FLOOR_NS = 10e9


@cython.final
cdef class Batch(Cluster):
    cdef Graph graph

    def __init__(self, Kernel kernel, workload, **cluster):
        Cluster.__init__(self, kernel, workload, **cluster)
        self.graph = Graph(kernel, workload)

    cdef int start(self) except -1:
        return self.graph.admit(ARRIVAL)

    cdef int ring(self, int timer, int32_t arg) except -1:
        return self.graph.admit(ARRIVAL) if timer == ARRIVAL else Cluster.ring(self, timer, arg)

    cdef int dispatch(self) except -1:
        if self.ledger.open == 0:
            return self.k.finish()
        while not self.graph.ready.empty():
            self.enqueue(self.graph.ready.pop())
        self.k.wants_dispatch = False
        return self.schedule()

    cdef int settle(self, Op* op, int outcome) except -1:
        return self.graph.succeed(op.item) if outcome == SUCCEEDED else self.graph.fail(op.item, op.now.cause)

    def metrics(self):
        cdef double waits_ns = 0, slowdowns = 0  # an int64 would overflow on a year's log
        cdef int32_t item, started = 0, done = 0
        for item in range(self.count):
            if self.ledger.state[item] & IS_STARTED:
                started += 1
                waits_ns += self.ledger.start_ns[item] - self.submitted_ns(item)
            if self.ledger.state[item] & CLAIM_MASK == DONE:
                done += 1
                slowdowns += max(1.0, (self.ledger.end_ns[item] - self.submitted_ns(item))
                                 / max(<double>self.duration_ns[item], SLOWDOWN_FLOOR_NS))
        return {
            "mean_wait_s": waits_ns / max(started, 1) / 1e9,
            "mean_bounded_slowdown": slowdowns / done if done else 1.0,
            **Cluster.metrics(self),
        }

    def whereabouts(self, int32_t item):
        return self.graph.whereabouts(item)
