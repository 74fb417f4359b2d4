"""Processors in nodes, with a queue under FCFS or EASY backfilling. A node is a resource."""

from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint8_t

from chaos._core.draws cimport dist_of, draw, later, sample
from chaos._core.kernel cimport Kernel
from chaos._core.ledger cimport IS_QUARANTINED, IS_DOWN
from chaos._core.operation cimport ABANDONED, NO_TEXT, NOBODY, REMOTE, RUNNING, WAITING, WATCHED, WHOLE, Op
from chaos._core.operations cimport OWN_REPAIR
from chaos._core.parts.backfill cimport NONE, Backlog, Ends
from chaos._core.table cimport Fifo, Table


cdef class Cluster(System):
    def __init__(self, Kernel kernel, workload, *, int32_t processors, int32_t node_size, str scheduling, repair):
        System.__init__(self, kernel, workload)
        cdef int32_t node, nodes = (processors + node_size - 1) // node_size
        self.job_site = kernel.sites["job"]
        self.processor_count, self.node_size = processors, node_size
        self.processors = <Processor*>self.arena.zeros(processors, sizeof(Processor))
        self.free_stack = <int32_t*>self.arena.zeros(processors, sizeof(int32_t))
        self.out = <uint8_t*>self.arena.zeros(nodes, 1)
        self.repairs = <int32_t*>self.arena.zeros(nodes, sizeof(int32_t))
        self.back_at_ns = <int64_t*>self.arena.zeros(nodes, sizeof(int64_t))
        self.ledger.add_resources(nodes)
        for node in range(nodes - 1, -1, -1):
            self.put_back(node)
        self.is_repaired = repair is not None
        if self.is_repaired:
            self.repair = dist_of(repair)
        self.running = self.ledger.gauge("jobs running", -1)
        self.queued = self.ledger.gauge("jobs queued", -1)
        if scheduling == "easy":
            self.backlog, self.ends, self.end_of = Backlog(), Ends(), Table(sizeof(int32_t))
        else:
            self.fifo = Fifo()

    cdef int32_t size_of(self, int32_t item) except -1:
        return self.size[item] if self.size != NULL else 1

    cdef int64_t duration_of(self, int32_t item) except -1:
        return self.duration_ns[item]

    cdef int64_t estimate_of(self, int32_t item) except -1:
        return self.estimate_ns[item] if self.estimate_ns != NULL else self.duration_of(item)

    cdef int job_starts(self, Op* op) except -1:
        return 0

    cdef int enqueue(self, int32_t job) except -1:
        self.k.wants_dispatch = True
        self.queued.add(job < 0 and self.k.ops[~job].role == REMOTE)
        if self.fifo is not None:
            return self.fifo.push(job)
        return self.backlog.add(job, self.size_of(self.item_of(job)), self.estimate_of(self.item_of(job)))

    cdef int launch(self, Op* op) except -1:
        if op.site != <void*>self.job_site:
            return System.launch(self, op)
        return self.enqueue(~op.id)

    cdef int cancel_job(self, Op* op) except -1:
        """Takes a REMOTE job out of the cluster, whether it waits or runs."""
        self.queued.add(-(op.phase == WAITING))
        self.k.wants_dispatch = True
        return self.k.cancel(op)

    cdef int dispatch(self) except -1:
        return self.schedule()

    cdef int schedule(self) except -1:
        """One pass: jobs start in order while they fit."""
        cdef int32_t job
        cdef bint in_order = self.fifo is not None
        while not (self.fifo.empty() if in_order else self.backlog.empty()):
            job = self.fifo.first() if in_order else self.backlog.first()
            if self.size_of(self.item_of(job)) > self.free and (job >= 0 or self.k.ops[~job].phase != ABANDONED):
                return 0 if in_order or self.free == 0 else self.backfill()
            self.begin_job(self.fifo.pop() if in_order else self.backlog.pop())
        return 0

    cdef int backfill(self) except -1:
        """The blocked head gets a reservation, and later jobs start if they cannot delay it."""
        cdef int32_t job, size, needed = self.size_of(self.item_of(self.backlog.first()))
        cdef bint outlasts
        cdef int64_t room_ns = INT64_MAX - 1, spare = 0, shadow_ns = self.ends.when_freed(needed - self.free)
        if shadow_ns >= 0:  # else too many nodes are out for it to fit at any known time
            shadow_ns = max(shadow_ns, self.k.now_ns)
            room_ns = shadow_ns - self.k.now_ns
            spare = self.free + self.ends.freed_by(shadow_ns) - needed
        while self.free:
            job = self.backlog.take_fitting(self.free, spare, room_ns)
            if job == NONE:
                break
            size = self.free
            outlasts = self.estimate_of(self.item_of(job)) > room_ns
            self.begin_job(job)
            if outlasts:
                spare -= size - self.free
        return 0

    cdef int begin_job(self, int32_t job) except -1:
        cdef Op* op = self.k.open(self.job_site, job, 0) if job >= 0 else self.k.ops[~job]
        if not self.k.wanted(op):
            return 0
        self.queued.add(-(op.role == REMOTE))
        cdef int32_t _taken, processor, size = self.size_of(op.item)
        cdef int32_t* link = &op.tag
        for _taken in range(size):
            self.free -= 1
            processor = link[0] = self.free_stack[self.free]
            self.processors[processor].job, self.processors[processor].place = op, -1
            link = &self.processors[processor].next
        link[0] = -1
        self.running.add(1)
        if self.ends is not None:
            processor = self.ends.add(later(self.k.now_ns, self.estimate_of(op.item)), size)
            (<int32_t*>self.end_of.at(op.id))[0] = processor
        self.walked = op.tag
        self.job_starts(op)
        self.k.attempt(op, op.tag if self.node_size == 1 else op.tag // self.node_size, self.duration_of(op.item))
        return 0

    cdef int32_t next_resource(self, Op* op, int32_t resource) except -2:
        while self.walked >= 0 and self.walked // self.node_size == resource:
            self.walked = self.processors[self.walked].next
        return self.walked // self.node_size if self.walked >= 0 else NOBODY

    cdef int release(self, Op* op) except -1:
        if op.site != <void*>self.job_site or op.role == WATCHED:
            return 0
        cdef int32_t size = 0, processor = op.tag
        while processor >= 0:
            self.processors[processor].job = NULL
            if not self.out[processor if self.node_size == 1 else processor // self.node_size]:
                self.processors[processor].place = self.free
                self.free_stack[self.free] = processor
                self.free += 1
            processor = self.processors[processor].next
            size += 1
        cdef double used_ns = <double>size * (self.k.now_ns - op.now.started_ns)
        self.busy_processor_ns += used_ns
        if op.now.work != WHOLE or not op.now.committed:
            self.wasted_processor_ns += used_ns
        elif op.checkpoints.saved_ns:  # that much of the earlier attempts was of use after all
            self.wasted_processor_ns -= <double>size * op.checkpoints.saved_ns
        self.running.add(-1)
        if self.ends is not None:
            self.ends.remove((<int32_t*>self.end_of.data)[op.id])
        self.k.wants_dispatch = True
        return 0

    cdef void take_out(self, int32_t node) noexcept:
        cdef int32_t processor, place
        self.out[node] = True
        for processor in range(node * self.node_size, min((node + 1) * self.node_size, self.processor_count)):
            place = self.processors[processor].place
            if place >= 0:
                self.free -= 1
                self.free_stack[place] = self.free_stack[self.free]
                self.processors[self.free_stack[place]].place = place
                self.processors[processor].place = -1

    cdef void put_back(self, int32_t node) noexcept:
        cdef int32_t processor
        self.out[node] = False
        for processor in range(min((node + 1) * self.node_size, self.processor_count) - 1,
                               node * self.node_size - 1, -1):
            if self.processors[processor].job == NULL:
                self.processors[processor].place = self.free
                self.free_stack[self.free] = processor
                self.free += 1

    cdef int withhold(self, int32_t resource) except -1:
        self.take_out(resource)
        return 0

    cdef int crash(self, int32_t resource, int64_t down_ns, int32_t cause) except -1:
        cdef int32_t processor
        cdef Op* job
        self.take_out(resource)
        self.crashes += cause != NO_TEXT
        for processor in range(resource * self.node_size, min((resource + 1) * self.node_size, self.processor_count)):
            job = self.processors[processor].job
            if job != NULL and job.phase == RUNNING and not job.now.killed:
                job.resource = resource
                self.k.kill(job, max(cause, 0))
        self.repairs[resource] += 1
        if down_ns == OWN_REPAIR and self.is_repaired:
            down_ns = sample(&self.repair, draw(self.stream("repair"), resource, self.repairs[resource], 0))
        if down_ns != OWN_REPAIR:
            self.back_at_ns[resource] = later(self.k.now_ns, down_ns)
            self.k.after(down_ns, REPAIRED, resource)
        self.k.wants_dispatch = True
        return 0

    cdef int ring(self, int timer, int32_t node) except -1:
        # A restart may have brought the node back early, or put its return off.
        if self.ledger.resources[node] & IS_DOWN and self.back_at_ns[node] == self.k.now_ns:
            self.k.revive(node)
            if not self.ledger.resources[node] & IS_QUARANTINED:
                self.put_back(node)
            self.k.wants_dispatch = True
        return 0

    def metrics(self):
        cdef int64_t span_ns = self.k.now_ns - (self.submitted_ns(0) if self.count else 0)
        return {
            "utilisation": self.busy_processor_ns / (<double>span_ns * self.processor_count) if span_ns > 0 else 0.0,
            "wasted_processor_hours": self.wasted_processor_ns / 3.6e12,
            "node_crashes": self.crashes,
        }
