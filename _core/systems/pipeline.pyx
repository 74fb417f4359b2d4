"""Cloud steps on elastic compute, in Azure ML's manner. A step is done once its output has been transferred."""

cimport cython
cimport chaos._core.base.inlining  # no-cython-lint
from libc.stdint cimport int32_t, int64_t, uint64_t

from chaos._core.base.draws cimport draw, later, unit, whole
from chaos._core.base.table cimport Fifo, prefetch
from chaos._core.kernel.kernel cimport Kernel
from chaos._core.parts.elastic cimport ARRIVAL, Elastic
from chaos._core.parts.nodes cimport CLOSED, OPEN_FOR_WORK
from chaos._core.records.operation cimport FLAWED, NOBODY, NOTHING, SUCCEEDED, Op
from chaos._core.records.site cimport Site

cdef enum:
    IDLE_TOO_LONG = 1


@cython.final
cdef class Pipeline(Elastic):
    """Asks for nodes while steps wait, and releases those that stay idle.

    chaos/_models/pipeline.py explains the settings.
    """

    cdef Site transfer
    cdef Fifo to_transfer
    cdef Fifo freed  # Speed: nodes that a waiting step will probably take in this instant, and so need no idle timer
    cdef int32_t min_nodes, free_lanes  # the latter is how many more transfers may run at once
    # `looked_up` is the position in `graph.ready` up to which `look_up_outputs` has come.
    cdef int64_t idle_limit_ns, overhead_ns, looked_up, reused, stalled_ns, dispatched_ns
    cdef int64_t* idle_since_ns
    # `cached` is the chance that a step's output is cached, and `changed` that its inputs have changed since.
    cdef double ns_per_byte, cached, changed
    cdef bint reuse, is_stalled  # stalled: steps are ready, and no node is up
    cdef uint64_t cache_stream

    def __init__(self, Kernel kernel, workload, *, min_nodes, max_nodes, slots, provision, idle_limit, bandwidth,
                 transfer_overhead, transfer_lanes, reuse, cached, changed):
        Elastic.__init__(self, kernel, workload, kernel.sites["step"], max_nodes, slots, provision)
        self.transfer, self.to_transfer = kernel.sites["transfer"], Fifo()
        self.freed = Fifo()
        self.min_nodes, self.idle_limit_ns, self.free_lanes = min_nodes, idle_limit, transfer_lanes
        self.ns_per_byte, self.overhead_ns = 1e9 / bandwidth, transfer_overhead
        self.reuse, self.cached, self.changed = reuse, cached if reuse else 0, changed
        self.cache_stream = self.stream("cache")
        self.idle_since_ns = <int64_t*>self.arena.zeros(max_nodes, sizeof(int64_t))

    cdef int start(self) except -1:
        cdef int32_t node
        while self.leased < self.min_nodes:  # these nodes are already up when the run begins
            node = self.lease()
            self.leases[node].exists = True
            self.machines.add(1)
            self.node_ready(node)
        return self.graph.admit(ARRIVAL)

    cdef int dispatch(self) except -1:
        cdef int32_t node
        self.count_stall()
        if self.ledger.open == 0:
            for node in range(self.nodes.count):
                self.give_up(node, "released at the end")
            return self.k.finish()
        if self.cached:
            self.look_up_outputs()
        if self.nodes.with_room and not self.graph.ready.empty():
            self.fill()
        while not self.freed.empty():
            node = self.freed.pop()
            if self.nodes.nodes[node].load == 0:
                self.goes_idle(node)
        if not self.to_transfer.empty():
            self.start_transfers()
        cdef int64_t steps = self.nodes.taken + self.graph.ready.tail - self.graph.ready.head
        while self.leased < self.nodes.count and (
            self.leased < self.min_nodes or <int64_t>self.leased * self.nodes.width < steps
        ) and self.request():
            pass
        self.is_stalled = self.nodes.up == 0 and not self.graph.ready.empty()
        return 0

    cdef void count_stall(self) noexcept:
        self.stalled_ns += self.is_stalled * (self.k.now_ns - self.dispatched_ns)
        self.dispatched_ns = self.k.now_ns

    cdef int look_up_outputs(self) except -1:
        """Finds the newly ready steps whose outputs an earlier run has cached, and completes them without a node.

        A cached output is reused even if the step's inputs have changed, and the result is then flawed.
        """
        cdef Fifo ready = self.graph.ready
        cdef int64_t position, kept = self.looked_up
        cdef int32_t job
        cdef Op* op
        for position in range(self.looked_up, ready.tail):
            job = ready.ring[position & ready.mask]
            if job < 0 or unit(draw(self.cache_stream, job, 0, 0)) >= self.cached:
                ready.ring[kept & ready.mask] = job
                kept += 1
                continue
            op = self.k.open(self.work, job, 0)
            op.tainted = unit(draw(self.cache_stream, job, 0, 1)) < self.changed
            self.k.note(job, NOBODY, "reusing the output of an earlier run")
            self.reused += 1
            self.k.attempt(op, NOBODY, 0)
        ready.tail = self.looked_up = kept
        return 0

    cdef bint accepts_leftover(self, Op* op) except -1:
        """Whether a retry takes a failed attempt's damaged output as finished. With `reuse` it does."""
        op.tainted = self.reuse and op.result == FLAWED
        if op.tainted:
            self.k.note(op.item, NOBODY, "found an output already there, and took it")
        return op.tainted

    cdef int64_t work_time(self, Op* op) except -1:
        if self.output_bytes != NULL:  # Speed: prefetch what its transfer will need
            prefetch(&self.output_bytes[op.item])
        return 0 if self.accepts_leftover(op) else self.duration_ns[op.item]

    cdef int start_transfers(self) except -1:
        cdef Op* op
        cdef int64_t size
        while self.free_lanes and not self.to_transfer.empty():
            op = self.k.ops[self.to_transfer.pop()]
            if self.k.wanted(op):
                self.free_lanes -= 1
                if self.graph.has_edges:  # Speed: the end of the transfer will release these children
                    prefetch(&self.graph.children[self.graph.vertices[op.item].first_child])
                size = self.output_bytes[op.item] if self.output_bytes != NULL else 0
                if self.accepts_leftover(op):
                    self.k.attempt(op, NOBODY, 0)
                elif self.k.link is not None:
                    self.k.attempt_moving(op, NOBODY, size, self.overhead_ns)
                else:
                    self.k.attempt(op, NOBODY, later(whole(size * self.ns_per_byte), self.overhead_ns))
        return 0

    cdef int launch(self, Op* op) except -1:
        if op.site != <void*>self.transfer:
            if op.site == <void*>self.work and op.resource < 0:  # a reused output was rejected, so run the step
                op.result = NOTHING
            return Elastic.launch(self, op)
        self.k.wants_dispatch = True
        return self.to_transfer.push(op.id)

    cdef int node_ready(self, int32_t node) except -1:
        Elastic.node_ready(self, node)
        return self.goes_idle(node)

    cdef int goes_idle(self, int32_t node) except -1:
        self.idle_since_ns[node] = self.k.now_ns
        return self.k.after(0 if self.nodes.nodes[node].state == CLOSED else self.idle_limit_ns, IDLE_TOO_LONG, node)

    cdef int ring(self, int timer, int32_t node) except -1:
        if timer != IDLE_TOO_LONG:
            return Elastic.ring(self, timer, node)
        if self.nodes.nodes[node].load:
            return 0
        if self.nodes.nodes[node].state == CLOSED:
            return self.give_up(node, "quarantined")
        if (
            self.nodes.nodes[node].state == OPEN_FOR_WORK and self.leased > self.min_nodes
            and self.k.now_ns - self.idle_since_ns[node] >= self.idle_limit_ns and self.graph.ready.empty()
        ):
            self.give_up(node, "scaled down, idle")
        return 0

    cdef int withhold(self, int32_t resource) except -1:
        Elastic.withhold(self, resource)
        return self.goes_idle(resource)

    cdef int release(self, Op* op) except -1:
        if op.site == <void*>self.transfer:
            self.free_lanes += 1
            self.k.wants_dispatch = True
            return 0
        Elastic.release(self, op)
        if op.site == <void*>self.work and op.resource >= 0 and self.nodes.nodes[op.resource].load == 0:
            if self.graph.ready.empty() or not self.idle_limit_ns or self.nodes.nodes[op.resource].state == CLOSED:
                return self.goes_idle(op.resource)
            self.idle_since_ns[op.resource] = self.k.now_ns
            self.freed.push(op.resource)
        return 0

    cdef int settle(self, Op* op, int fate) except -1:
        if op.site == <void*>self.provision:
            return Elastic.settle(self, op, fate)
        if fate != SUCCEEDED:
            return self.graph.fail(op.item, op.now.cause)
        # A step that had no node reused an output, and so has nothing to transfer.
        if op.site == <void*>self.transfer or op.resource < 0:
            return self.graph.succeed(op.item)
        return self.launch(self.k.open_delivery(self.transfer, op.item))

    def metrics(self):
        cdef double node_ns = self.nodes.total_node_ns()
        self.count_stall()
        return {
            "stalled_s": self.stalled_ns / 1e9,
            "node_hours": node_ns / 3.6e12,
            "idle_node_hours": max(node_ns - self.nodes.busy_slot_ns / self.nodes.width, 0) / 3.6e12,
            "most_nodes": self.nodes.most_up,
            "reused": self.reused,
        }
