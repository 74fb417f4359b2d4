"""A batch cluster: a queue decides which job starts, and an allocator knows who holds which node."""

cimport chaos._core.base.inlining  # no-cython-lint
from libc.stdint cimport int32_t, int64_t, uint32_t

from chaos._core.base.queue cimport MOST_UPCOMING
from chaos._core.base.table cimport Table, prefetch
from chaos._core.kernel.clock cimport FIRST_TIMER, LATE
from chaos._core.kernel.kernel cimport Kernel
from chaos._core.parts.allocator cimport Allocator
from chaos._core.parts.backlog cimport NONE
from chaos._core.parts.capacity cimport ProcessorCount
from chaos._core.parts.hours cimport Hours
from chaos._core.parts.job_queue cimport BackfillQueue, FcfsQueue
from chaos._core.parts.node_capacity cimport NodeCapacity
from chaos._core.parts.node_index cimport Room
from chaos._core.parts.requests cimport Request, Requests
from chaos._core.records.operation cimport REMOTE, RUNNING, WAITING, WATCHED, Op


cdef class Cluster(System):
    """The base of the systems that run jobs on nodes. A node is a resource.

    The machine is `processors` in nodes of `node_size`, or else `shapes`, as for `Allocator`. Its jobs
    are the workload's items, with `details` as for `Requests`. Without a workload, a subclass opens an
    operation for each job, and calls `requests.give` and `enqueue`.

    Priorities need `ranked`. GPUs, memory, partitions and pre-emption need `by_node`, which places jobs node by node.
    `node_sets` lists the sets of nodes to which the column `node_set` of `details` refers, numbered from 1.
    `grace` is the nanoseconds for which a pre-empted job may run on. With `requeue`, the jobs of a crashed node
    go back to the queue.
    """

    def __init__(
        self, Kernel kernel, workload, *, str scheduling, repair, int32_t processors=0, int32_t node_size=1,
        shapes=None, dict details=None, node_sets=(), bint ranked=False, bint by_node=False, bint requeue=False,
        preempt=None, int64_t grace=0,
    ):
        System.__init__(self, kernel, workload)
        by_node |= kernel.calendar is not None and kernel.calendar.has_partial_windows
        if shapes is None:
            shapes = [(processors // node_size, node_size, 0, 0)]
            if processors % node_size:
                shapes.append((1, processors % node_size, 0, 0))
        self.job_site = kernel.sites["job"]
        self.requests = Requests(kernel, workload, details)
        self.allocator = Allocator(kernel, shapes, 0 if by_node else node_size, self.submitted_ns(0), kernel.calendar)
        if by_node:
            self.by_node = NodeCapacity(kernel, self.allocator, grace if preempt else -1)
            for nodes in node_sets:
                self.by_node.placement.node_set(nodes)
        if scheduling == "easy" or ranked or by_node or kernel.calendar is not None:
            self.queue = BackfillQueue(
                kernel, self.requests, self.by_node or ProcessorCount(kernel, self.allocator),
                backfills=scheduling == "easy", preempts=preempt is not None, is_ranked=ranked or by_node,
            )
        else:
            self.queue = FcfsQueue(kernel, self.requests, self.allocator)
        self.fcfs = self.queue if isinstance(self.queue, FcfsQueue) else None
        self.requeues, self.requeues_preempted = requeue, preempt == "requeue"
        self.evictions = Table(sizeof(Evictions))
        self.hours = Hours(kernel, self.job_site, self.requests, self.allocator)
        kernel.add_resources(self.allocator.node_count)
        self.repairs_take(repair)
        self.reassigns = requeue
        self.running = self.ledger.gauge("jobs running", -1)
        self.queued = self.ledger.gauge("jobs queued", -1)

    cdef int job_starts(self, Op* op) except -1:
        return 0

    cdef int enqueue(self, int32_t job) except -1:
        """Queues a job. `job` is an item that has no operation yet, or ~id of an operation."""
        self.k.wants_dispatch = True
        self.queued.add(job < 0 and self.k.ops[~job].role == REMOTE)
        return self.fcfs.fifo.push(job) if self.fcfs is not None else self.queue.add(job)

    cdef int launch(self, Op* op) except -1:
        if op.site != <void*>self.job_site:
            return System.launch(self, op)
        return self.enqueue(~op.id)

    cdef int cancel_job(self, Op* op) except -1:
        """Takes a REMOTE job out of the cluster, whether it waits or runs."""
        cdef bint is_waiting = op.phase == WAITING
        self.queued.add(-is_waiting)
        self.k.wants_dispatch = True
        self.k.cancel(op)
        if is_waiting and self.queue.drop(~op.id):
            self.k.wanted(op)
        return 0

    cdef bint abandon(self, Op* op) except -1:
        if self.fcfs is None:
            (<BackfillQueue>self.queue).settled_until_ns = 0  # the cancelled job may have been blocking others
        return False

    cdef int dispatch(self) except -1:
        return self.schedule()

    cdef int schedule(self) except -1:
        """One pass over the queue."""
        cdef int32_t job
        while self.fcfs is not None or (<BackfillQueue>self.queue).length:
            job = self.fcfs.first_if_it_fits() if self.fcfs is not None else self.queue.next_job()
            if job == NONE:
                break
            _begin_job(self, job)
        while self.by_node is not None and not self.by_node.victims.empty():
            self.set_eviction(self.k.ops[self.by_node.victims.pop()], PREEMPTED, self.by_node.grace_ns)
        return 0

    cdef void anticipate(self, Op** ops, int count) noexcept:
        cdef int32_t jobs[MOST_UPCOMING]
        cdef int index, listed = 0
        cdef Op* op
        for index in range(count):
            op = ops[index]
            if op.site == <void*>self.job_site and op.role != WATCHED and op.phase == RUNNING and not op.now.released:
                jobs[listed], listed = op.id, listed + 1
                if self.count:
                    prefetch(&self.ledger.state[op.item])
                    prefetch(&self.duration_ns[op.item])
                if self.size != NULL:
                    prefetch(&self.size[op.item])
        self.allocator.anticipate(jobs, listed)

    cdef int32_t next_resource(self, Op* op, int32_t resource) except -2:
        return self.allocator.next_node()

    cdef int release(self, Op* op) except -1:
        if op.site != <void*>self.job_site or op.role == WATCHED:
            return 0
        cdef Evictions* evictions
        if self.fcfs is None:
            self.queue.leave(op.id)
        self.hours.job_ends(op, self.allocator.release(op.id))
        self.running.add(-1)
        if op.id < self.evictions.rows:
            evictions = <Evictions*>self.evictions.data + op.id
            if evictions.timed_out:
                self.k.queue.cancel(evictions.timed_out)
            if evictions.preempted:
                self.k.queue.cancel(evictions.preempted)
            evictions[0] = Evictions(0, 0)
        self.k.wants_dispatch = True
        return 0

    cdef int set_eviction(self, Op* op, Eviction why, int64_t delay_ns) except -1:
        """Schedules an eviction. It is LATE, so a job that ends in the same instant is in time."""
        cdef Evictions* evictions = <Evictions*>self.evictions.at(op.id)
        cdef uint32_t ticket = self.k.schedule(delay_ns, LATE, FIRST_TIMER + <int>why, op.id)
        if why == TIMED_OUT:
            evictions.timed_out = ticket
        else:
            evictions.preempted = ticket
        return 0

    cdef int evict(self, Op* op, Eviction why) except -1:
        cdef Evictions* evictions = <Evictions*>self.evictions.data + op.id
        if why == TIMED_OUT:
            evictions.timed_out = 0
            self.timeouts += 1
            return self.k.kill(op, self.ledger.intern("reached its time limit"))
        evictions.preempted = 0
        self.preemptions += 1
        if self.requeues_preempted:
            return self.requeue(op, "pre-empted")
        return self.k.kill(op, self.ledger.intern("pre-empted"))

    cdef int requeue(self, Op* op, str why) except -1:
        """Sends a running job back to the queue. The policies do not see that as a failure."""
        if self.k.trace is not None:
            self.k.note(op.item, op.resource, f"requeued: {why}")
        self.k.withdraw(op)
        self.release(op)
        return self.enqueue(~op.id)

    cdef int take_out(self, int32_t node) except -1:
        """Stops giving the node new jobs."""
        self.k.wants_dispatch = True
        return self.allocator.take_out(node)

    cdef int put_back(self, int32_t node) except -1:
        self.k.wants_dispatch = True
        self.allocator.put_back(node)
        return 0

    cdef int kill_jobs_on(self, int32_t node, int32_t cause) except -1:
        cdef Op* op
        for op_id in self.allocator.jobs_on(node):
            op = self.k.ops[<int32_t>op_id]
            if op.phase != RUNNING or op.now.killed:
                continue
            op.resource = node
            if self.requeues:
                self.requeue(op, self.ledger.texts[cause])
            else:
                self.k.kill(op, cause)
        return 0

    cdef int withhold(self, int32_t resource) except -1:
        self.take_out(resource)
        return 0

    cdef int restore(self, int32_t resource) except -1:
        return self.put_back(resource)

    cdef list work_on(self, int32_t resource):
        return self.allocator.jobs_on(resource)

    cdef int crash(self, int32_t resource, int32_t cause) except -1:
        self.take_out(resource)
        self.crashes += 1
        return self.kill_jobs_on(resource, cause)

    cdef int ring(self, int timer, int32_t op_id) except -1:
        return self.evict(self.k.ops[op_id], <Eviction>timer)

    def metrics(self):
        cdef int64_t span_ns = self.k.now_ns - (self.submitted_ns(0) if self.count else 0)
        metrics = self.hours.metrics(span_ns, self.count)
        metrics["node_crashes"] = self.crashes
        return metrics

    def stranded(self):
        """The waiting jobs that the nodes which are up, or will return, cannot hold: (item, why) for each."""
        cdef Allocator allocator = self.allocator
        cdef Room* left = <Room*>self.arena.zeros(allocator.node_count, sizeof(Room))
        cdef Request request = self.queue.request
        cdef int32_t node, job, processors = 0, gone = 0, banned = 0
        for node in range(allocator.node_count):
            if allocator.nodes[node].out and not self.k.will_return(node):
                gone += 1
                banned += self.k.is_quarantined(node)
            else:
                left[node] = allocator.capacity[node]
                processors += left[node].processors
        losses = " and ".join([
            f"{count:,} {'node is' if count == 1 else 'nodes are'} {state}"
            for count, state in ((gone - banned, "down"), (banned, "quarantined")) if count
        ])
        found = []
        for job in self.queue.waiting() if gone else ():
            self.requests.read(job, &request)
            if self.requests.is_cancelled(job):
                continue
            if request.size > processors:
                why = (f"it needs {request.size:,} processor{'s' * (request.size != 1)}, and "
                       + ("none is" if not processors else f"only {processors:,} {'is' if processors == 1 else 'are'}")
                       + " left")
            elif self.by_node is not None and not self.by_node.placement.find(&request, left, -1):
                why = "the nodes that are left in its partition cannot hold it"
            else:
                continue
            found.append((self.requests.item_of(job), f"{why}, since {losses} for good"))
        return found


cdef inline int _begin_job(Cluster cluster, int32_t job) except -1:
    cdef Op* op = cluster.k.open(cluster.job_site, job, 0) if job >= 0 else cluster.k.ops[~job]
    if not cluster.k.wanted(op):
        return 0
    cdef int64_t duration_ns = cluster.queue.request.duration_ns
    if op.role == REMOTE:
        cluster.queued.add(-1)
    cluster.running.add(1)
    if cluster.fcfs is not None:
        cluster.allocator.take_any(op.id, cluster.fcfs.request.size)
    else:
        cluster.queue.seat(op.id)
    cluster.hours.job_starts(op, cluster.queue.request.size)
    if cluster.queue.request.limit_ns:
        cluster.set_eviction(op, TIMED_OUT, cluster.queue.request.limit_ns)
    cluster.job_starts(op)
    cluster.k.attempt(op, cluster.allocator.first_node(op.id), duration_ns)
    return 0
