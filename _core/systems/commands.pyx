"""A bridge with a cluster behind it, for the simulated commands. Jobs are numbered from 0."""

cimport cython
from libc.stdint cimport int32_t, int64_t

from chaos._core.bridge cimport Bridge
from chaos._core.operation cimport NEVER, NOBODY, REMOTE, SUCCEEDED, Op
from chaos._core.parts.cluster cimport TIMED_OUT, Cluster
from chaos._core.parts.requests cimport Request


@cython.final
cdef class _JobCluster(Cluster):
    """Tells the bridge where each job starts."""

    cdef object on_start

    cdef int job_starts(self, Op* op) except -1:
        self.on_start(op.serial, self.allocator.places(op.id))
        return 0


cdef class ClusterBridge(Bridge):
    """Operations at the site `job`, the first resources and the timers from TIMED_OUT on belong to the cluster."""

    cdef _JobCluster cluster
    cdef int32_t nodes

    def build_cluster(self, *, int32_t nodes, int32_t cores, str scheduling, repair):
        self.cluster = _JobCluster(
            self.k, None, processors=nodes * cores, node_size=cores, scheduling=scheduling, repair=repair
        )
        self.cluster.on_start = self.on_job_start
        self.nodes = nodes
        for node in range(nodes):
            self.k.belongs(node, self.cluster.job_site.runs_on)
        self.k.attach(self)

    def enqueue_job(self, int32_t job, int32_t item, int32_t size, int64_t duration_ns, int64_t estimate_ns):
        """Returns the id of the job's operation."""
        if job < 0 or not NOBODY <= item < self.ledger.items or not 0 < size <= self.cluster.allocator.processor_count:
            raise ValueError(f"job {job}, of item {item} and size {size}, does not fit")
        cdef Request request = Request(duration_ns, estimate_ns, size, 0, 0, 0, 0, 0, 0, False, 0, 0, 0, 0)
        cdef Op* op = self.k.open(self.cluster.job_site, item, job)
        self.cluster.requests.give(op, &request)
        op.role = REMOTE
        self.cluster.enqueue(~op.id)
        return op.id

    def withdraw_job(self, int op_id):
        self.cluster.cancel_job(self.record(op_id))

    def will_end(self, int op_id):
        """Whether a job is running and has not hung."""
        return self.record(op_id).ticket != 0

    def is_down(self, int32_t node):
        return 0 <= node < self.nodes and self.k.is_down(node)

    cdef int dispatch(self) except -1:
        return 0 if self.cluster is None else self.cluster.schedule()

    cdef int ring(self, int timer, int32_t arg) except -1:
        return self.cluster.ring(timer, arg) if timer >= TIMED_OUT else Bridge.ring(self, timer, arg)

    cdef int apply(self, Op* op) except -1:
        return 0 if op.role == REMOTE else Bridge.apply(self, op)

    cdef int release(self, Op* op) except -1:
        return self.cluster.release(op) if op.role == REMOTE else Bridge.release(self, op)

    cdef int settle(self, Op* op, int fate) except -1:
        if op.role != REMOTE:
            return Bridge.settle(self, op, fate)
        cause = None if fate == SUCCEEDED else self.ledger.texts[op.now.cause]
        self.on_job_end(op.serial, cause, bool(op.now.killed))
        return 0

    cdef int crash(self, int32_t resource, int32_t cause) except -1:
        return self.cluster.crash(resource, cause) if resource < self.nodes else Bridge.crash(self, resource, cause)

    cdef int restore(self, int32_t resource) except -1:
        return self.cluster.restore(resource) if resource < self.nodes else Bridge.restore(self, resource)

    cdef int64_t repair_ns(self, int32_t resource, int32_t outage) except -2:
        return self.cluster.repair_ns(resource, outage) if resource < self.nodes else NEVER

    cdef list work_on(self, int32_t resource):
        return self.cluster.work_on(resource) if resource < self.nodes else Bridge.work_on(self, resource)

    cdef int withhold(self, int32_t resource) except -1:
        return self.cluster.withhold(resource) if resource < self.nodes else Bridge.withhold(self, resource)

    cdef int32_t next_resource(self, Op* op, int32_t resource) except -2:
        return self.cluster.next_resource(op, resource) if op.role == REMOTE else NOBODY

    def on_job_start(self, job, places):
        pass

    def on_job_end(self, job, cause, node_died):
        pass
