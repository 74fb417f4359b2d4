"""Lets the simulated Slurm and HTCondor, which are in Python, use the compiled cluster. Jobs are numbered from 0."""

cimport cython
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from chaos._core.kernel.bridge cimport Bridge
from chaos._core.kernel.calendar cimport WHOLE_MACHINE
from chaos._core.kernel.clock cimport NORMAL, WORK_ENDS
from chaos._core.parts.cluster cimport PREEMPTED, TIMED_OUT, Cluster, Eviction
from chaos._core.parts.placement cimport Placement
from chaos._core.parts.requests cimport Request
from chaos._core.records.faults cimport Fault
from chaos._core.records.operation cimport NEVER, NOBODY, NOTHING, OPEN, REMOTE, SUCCEEDED, Op


@cython.final
cdef class _JobCluster(Cluster):
    """A cluster that notes which jobs a pass has started, so that the bridge can report them afterwards."""

    cdef list started
    cdef object on_job_chosen

    cdef int set_eviction(self, Op* op, Eviction why, int64_t delay_ns) except -1:
        return Cluster.set_eviction(self, op, why, self.on_job_chosen(op.serial) if why == PREEMPTED else delay_ns)

    cdef int job_starts(self, Op* op) except -1:
        self.started.append(op.id)
        return 0


cdef class ClusterBridge(Bridge):
    """A `Bridge` (kernel/bridge.pyx) that has a `Cluster`.

    It passes to the cluster the hooks for jobs, for evictions, and for the first `nodes` resources (its nodes).
    """

    cdef _JobCluster cluster
    cdef int32_t nodes
    cdef bint runs_scripts, has_gpus  # with `runs_scripts`, a job lasts until its real script ends; see `hold_open`
    cdef set drained
    cdef dict node_sets, partitions  # the cluster's number for each set of nodes, and for each partition's name
    cdef public bint heeds_outages  # if set, `may_schedule` is asked before each scheduling pass

    def build_cluster(self, list shapes, *, str scheduling, repair, bint preempts, bint runs_scripts):
        """Makes the cluster.

        A shape is a number of nodes, and the cores, GPUs and bytes of memory of each.
        """
        self.cluster = _JobCluster(
            self.k, None, shapes=shapes, by_node=True, scheduling=scheduling, repair=repair,
            preempt="cancel" if preempts else None,  # whether to requeue is for the scheduler to say
        )
        self.cluster.started, self.node_sets, self.partitions = [], {}, {}
        self.cluster.on_job_chosen, self.drained = self.on_job_chosen, set()
        self.nodes, self.runs_scripts = self.cluster.allocator.node_count, runs_scripts
        self.has_gpus = any([shape[2] for shape in shapes])
        for node in range(self.nodes):
            self.k.belongs(node, self.cluster.job_site.runs_on)
        self.k.attach(self)

    cdef Request translated(self, asked) except *:
        """Converts a `Request` of _schedulers/jobs.py to the core's."""
        cdef Request request
        memset(&request, 0, sizeof(Request))
        allowed = asked.partition.nodes if asked.allowed is None else asked.allowed
        if allowed not in self.node_sets:
            self.node_sets[allowed] = self.cluster.by_node.placement.node_set(allowed)
        request.size, request.nodes, request.least_per_node = asked.cpus, asked.nodes, asked.least_cpus
        request.memory, request.memory_per_processor = asked.memory_mb << 20, asked.memory_per_cpu_mb << 20
        request.gpus = asked.gpus if self.has_gpus else 0  # a cluster with no GPUs ignores requests for them
        request.exclusive, request.node_set = asked.is_exclusive, self.node_sets[allowed]
        request.partition = self.partitions.setdefault(asked.partition.name, len(self.partitions))
        request.tier = asked.partition.tier
        return request

    def fit(self, asked, *, bint now):
        """The processors that the job would get, by node, or None. Without `now`, the cluster counts as empty."""
        cdef Request request = self.translated(asked)
        cdef Placement placement = self.cluster.by_node.placement
        cdef int32_t place
        if now and self.k.calendar is not None and self.k.calendar.overlaps(WHOLE_MACHINE, self.k.now_ns, 0):
            return None
        if not (
            placement.find(&request, self.cluster.allocator.rooms, self.k.now_ns) if now
            else placement.find(&request, self.cluster.allocator.capacity, -1)
        ):
            return None
        places = {}
        for place in range(placement.pick_count):
            places[placement.picks[place].node] = placement.picks[place].room.processors
        return places

    def enqueue_job(self, int32_t job, int32_t item, int32_t restarts, asked, int64_t duration_ns, int64_t estimate_ns):
        """Queues a job, and returns the id of its operation. Within a tier, jobs start in order of submission.

        The operation's `serial` is the job's number.
        """
        if job < 0 or not NOBODY <= item < self.ledger.items or asked.cpus < 1:
            raise ValueError(f"job {job}, of item {item} and size {asked.cpus}, does not fit")
        cdef Request request = self.translated(asked)
        request.duration_ns, request.estimate_ns, request.priority = duration_ns, estimate_ns, -job
        cdef Op* op = self.k.open(self.cluster.job_site, item, job)
        self.cluster.requests.give(op, &request)
        op.role, op.attempt = REMOTE, restarts
        self.cluster.enqueue(~op.id)
        return op.id

    def withdraw_job(self, int op_id):
        self.cluster.cancel_job(self.record(op_id))

    def complete_job(self, int op_id, str error):
        """The job's script has ended. A fault that was due later than this takes effect now."""
        cdef Op* op = self.record(op_id)
        if op.now.work == NOTHING and op.ticket and not op.now.killed and not op.now.committed:
            self.k.queue.cancel(op.ticket)
            op.ticket = self.k.schedule(0, NORMAL, WORK_ENDS, op.id)
        else:
            self.complete(op_id, error)

    def count_earlier_attempts(self, int op_id, int32_t count):
        """Sets how many attempts came before, so that the operation's first one gets a later number."""
        self.record(op_id).attempt = count

    def confirm_hits(self, int op_id):
        """Counts the faults that have selected the attempt as hits now, since the caller applies them."""
        self.k.hits.resolve(self.k, self.record(op_id), True)

    def down_hours(self):
        """The processor-hours of nodes that were down or drained."""
        return 0.0 if self.cluster is None else self.cluster.allocator.count_unusable(0) / 3.6e12

    def has_hung(self, int op_id):
        return self.record(op_id).now.stuck != 0

    def will_end(self, int op_id):
        """Whether the job is running, and an event for its end is queued."""
        return self.record(op_id).ticket != 0

    def is_down(self, int32_t node):
        return 0 <= node < self.nodes and self.k.is_down(node)

    def set_drained(self, int32_t node, bint is_drained, bint kills=False):
        if not 0 <= node < self.nodes:
            raise IndexError(f"there is no node {node}")
        if is_drained:
            self.drained.add(node)
            self.cluster.take_out(node)
        else:
            self.drained.discard(node)
            if not self.k.is_down(node):
                self.cluster.put_back(node)
        if kills:
            self.cluster.kill_jobs_on(node, self.ledger.intern("its node was set down"))

    def window_ns(self, int fault):
        """The start and end of the fault's window. For a window that events open, the latest one."""
        return (<Fault>self.k.faults[fault]).from_ns, (<Fault>self.k.faults[fault]).until_ns

    def note_hit(self, int fault):
        """Counts the fault as fired, since it has had an effect even if no operation has visited its site."""
        if not (<Fault>self.k.faults[fault]).hits:
            self.k.hits.count(self.k, self.k.faults[fault], NOBODY, NOBODY)

    def schedule_soon(self):
        self.k.wants_dispatch = True

    cdef int dispatch(self) except -1:
        if self.cluster is None or (self.heeds_outages and not self.may_schedule()):
            return 0
        cdef Op* op
        self.cluster.schedule()
        started, self.cluster.started = self.cluster.started, []
        for op_id in started:
            op = self.k.ops[<int32_t>op_id]
            script_in_ns = self.hold_open(op) if self.runs_scripts else None
            self.on_job_start(op.serial, self.cluster.allocator.places(op.id), script_in_ns)
        return 0

    cdef object hold_open(self, Op* op):
        """Makes a job that has just begun last until `complete_job`.

        The duration with which the job was queued becomes a delay before its script starts, and is returned. If a
        fault ends the job within that delay, the script never starts, and this returns None. A fault whose `into`
        is later hits the running script.
        """
        cdef int64_t delay_ns = op.now.duration_ns
        cdef int64_t into_ns = (<Fault>self.k.faults[op.now.fault - 1]).into_ns if op.now.fault else -1
        if op.now.work == NOTHING and not 0 <= delay_ns < into_ns:
            return None
        self.k.queue.cancel(op.ticket)
        op.nominal_ns = OPEN
        if op.now.work == NOTHING:
            op.ticket = self.k.schedule(into_ns, NORMAL, WORK_ENDS, op.id)
        else:
            op.ticket = op.now.duration_ns = 0
        return delay_ns

    cdef int ring(self, int timer, int32_t arg) except -1:
        return self.cluster.ring(timer, arg) if timer >= TIMED_OUT else Bridge.ring(self, timer, arg)

    cdef int apply(self, Op* op) except -1:
        if op.role != REMOTE:
            return Bridge.apply(self, op)
        if self.runs_scripts:
            self.on_job_done(op.serial)
        return 0

    cdef int release(self, Op* op) except -1:
        return self.cluster.release(op) if op.role == REMOTE else Bridge.release(self, op)

    cdef int settle(self, Op* op, int fate) except -1:
        if op.role != REMOTE:
            return Bridge.settle(self, op, fate)
        cause = None if fate == SUCCEEDED else self.ledger.texts[op.now.cause]
        self.on_job_end(op.serial, cause, op.resource if op.now.killed else None)
        return 0

    cdef int crash(self, int32_t resource, int32_t cause) except -1:
        if resource >= self.nodes:
            return Bridge.crash(self, resource, cause)
        self.on_crash(resource, self.ledger.texts[cause])
        return self.cluster.crash(resource, cause)

    cdef int restore(self, int32_t resource) except -1:
        self.on_restore(resource)
        return self.cluster.restore(resource) if resource < self.nodes and resource not in self.drained else 0

    cdef int64_t repair_ns(self, int32_t resource, int32_t outage) except -2:
        return self.cluster.repair_ns(resource, outage) if resource < self.nodes else NEVER

    cdef list work_on(self, int32_t resource):
        return self.cluster.work_on(resource) if resource < self.nodes else Bridge.work_on(self, resource)

    cdef int withhold(self, int32_t resource) except -1:
        return self.cluster.withhold(resource) if resource < self.nodes else Bridge.withhold(self, resource)

    cdef int32_t next_resource(self, Op* op, int32_t resource) except -2:
        return self.cluster.next_resource(op, resource) if op.role == REMOTE else NOBODY

    def may_schedule(self):
        """Whether jobs may start now. After a refusal, call `schedule_soon` when they may."""
        return True

    def on_job_start(self, job, places, script_in_ns):
        """A job has got its nodes. `script_in_ns` is None if no script is to run."""

    def on_job_chosen(self, job):
        """A higher tier needs this job's nodes. Returns the time after which they are taken from it."""
        return 0

    def on_job_done(self, job):
        """The job's script has exited 0, and no fault has undone or delayed that.

        The reply may still fail.
        """

    def on_job_end(self, job, cause, node):
        """A job has left the cluster. `node` is given if the job was killed there."""
