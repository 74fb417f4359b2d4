"""A batch queue: jobs arrive, wait for processors, and run."""

cimport cython
from libc.stdint cimport int32_t, int64_t

from chaos._core.kernel.kernel cimport Kernel
from chaos._core.parts.cluster cimport Cluster
from chaos._core.parts.graph cimport Graph
from chaos._core.records.ledger cimport IS_STARTED, NAMES_ITEM, NAMES_SITE
from chaos._core.records.operation cimport NOBODY, SUCCEEDED, Op

cdef enum:
    ARRIVAL = 1
    SLOWDOWN_FLOOR_S = 10


@cython.final
cdef class Batch(Cluster):
    """Feeds the workload to a cluster, and measures how long its jobs wait."""

    cdef Graph graph
    cdef const int32_t* ended_badly  # for each item, whether the log says that a node's failure ended it; or NULL
    cdef int64_t started, done
    cdef double waits_ns, slowdowns  # an int64 would overflow on a year's log

    def __init__(self, Kernel kernel, workload, ended_badly=None, **cluster):
        Cluster.__init__(self, kernel, workload, **cluster)
        self.ended_badly = self.arena.int32s(ended_badly)
        self.graph = Graph(kernel, workload)

    cdef int start(self) except -1:
        return self.graph.admit(ARRIVAL)

    cdef int ring(self, int timer, int32_t arg) except -1:
        return self.graph.admit(ARRIVAL) if timer == ARRIVAL else Cluster.ring(self, timer, arg)

    cdef int dispatch(self) except -1:
        if self.ledger.open == 0:
            return self.k.finish()
        while not self.graph.ready.empty():
            if self.fcfs is not None:
                self.fcfs.fifo.push(self.graph.ready.pop())
            else:
                self.queue.add(self.graph.ready.pop())
        self.k.wants_dispatch = False
        return self.schedule() if self.could_start() else 0

    cdef int job_starts(self, Op* op) except -1:
        op.tainted = self.ended_badly != NULL and self.ended_badly[op.item]
        if not self.ledger.state[op.item] & IS_STARTED:
            self.started += 1
            self.waits_ns += self.k.now_ns - self.submitted_ns(op.item)
        return 0

    cdef int settle(self, Op* op, int fate) except -1:
        if fate != SUCCEEDED:
            return self.graph.fail(op.item, op.now.cause)
        if op.tainted:
            op.now.cause = self.ledger.intern("NODE_FAIL, in the log")
            self.k.report(self.job_site.index, op.item, NOBODY, op.now.cause, NAMES_SITE | NAMES_ITEM, False)
            return self.graph.fail(op.item, op.now.cause)
        cdef double stay_ns = self.k.now_ns - self.submitted_ns(op.item)
        cdef double run_ns = max(self.duration_ns[op.item], <int64_t>SLOWDOWN_FLOOR_S * 1_000_000_000)
        self.done += 1
        self.slowdowns += stay_ns / run_ns if stay_ns > run_ns else 1
        return self.graph.succeed(op.item)

    def metrics(self):
        return {
            "mean_wait_s": self.waits_ns / max(self.started, 1) / 1e9,
            "mean_bounded_slowdown": self.slowdowns / self.done if self.done else 1.0,
            **Cluster.metrics(self),
            "preemptions": self.preemptions,
            "timeouts": self.timeouts,
        }

    def whereabouts(self, int32_t item):
        return self.graph.whereabouts(item)
