"""The base of systems that run a task graph on nodes provisioned on demand. A subclass decides how many nodes."""

cimport chaos._core.base.inlining  # no-cython-lint
from libc.stdint cimport int32_t, int64_t

from chaos._core.base.draws cimport dist_of, draw, later, sample
from chaos._core.base.table cimport Fifo
from chaos._core.kernel.clock cimport LIVELOCK_ATTEMPTS
from chaos._core.kernel.kernel cimport Kernel
from chaos._core.kernel.system cimport System
from chaos._core.parts.graph cimport Graph
from chaos._core.parts.nodes cimport CLOSED, OFF, OPEN_FOR_WORK, STARTING, Nodes
from chaos._core.records.operation cimport NOBODY, SUCCEEDED, Op
from chaos._core.records.site cimport Site

cdef enum:
    CRASH_SETTLES = 100  # the timer that gives up a crashed node unless it was restarted; above subclasses' timers


cdef class Elastic(System):
    """A node is *leased* from its request until it is given up, and is switched off for the rest of the time.

    A crashed machine is given up, and scaling replaces it like any other. One that will return, from a
    restart or a fault's own repair, keeps its lease and starts again.
    """

    def __init__(self, Kernel kernel, workload, Site work, int32_t most, int32_t slots, provision):
        System.__init__(self, kernel, workload)
        cdef int32_t node
        self.work, self.provision = work, kernel.sites["provision"]
        self.graph, self.nodes = Graph(kernel, workload), Nodes(kernel, most, slots)
        self.unused, self.quarantined = Fifo(), Fifo()
        self.leases = <Lease*>self.arena.zeros(most, sizeof(Lease))
        self.machines = self.ledger.gauge(f"{work.runs_on.name}s", most)
        self.provision_time, self.provision_stream = dist_of(provision), self.stream("provision")
        for node in range(most):
            self.unused.push(node)
            kernel.switch_off(node, None)

    cdef int ring(self, int timer, int32_t arg) except -1:
        if timer != CRASH_SETTLES:
            return self.graph.admit(ARRIVAL)
        is_lost = self.k.is_crashed(arg) and not self.k.will_return(arg)
        return self.give_up(arg, "crashed") if is_lost else 0

    cdef int32_t lease(self) except -2:
        """Leases a node that is off, or returns -1. Quarantined nodes are reused last, as new machines."""
        while not self.unused.empty() and self.k.is_quarantined(self.unused.first()):
            self.quarantined.push(self.unused.pop())
        if self.unused.empty() and self.quarantined.empty():
            return NOBODY
        cdef int32_t node = self.quarantined.pop() if self.unused.empty() else self.unused.pop()
        self.leased += 1
        self.nodes.set_state(node, STARTING)
        self.k.switch_on(node)
        return node

    cdef int request(self) except -1:
        """Asks the provider for one more node. Returns false if all the nodes are leased already."""
        cdef int32_t node = self.lease() if self.leased < self.nodes.count else NOBODY
        if node < 0:
            return False
        cdef Lease* lease = &self.leases[node]
        cdef int64_t wait_ns = sample(&self.provision_time, draw(self.provision_stream, node, 0, lease.requests))
        lease.op = self.k.open(self.provision, NOBODY, lease.requests)
        lease.requests += 1
        if self.k.attempt(lease.op, node, wait_ns) and lease.requests <= LIVELOCK_ATTEMPTS:
            self.k.expect(later(self.k.now_ns, wait_ns))
        return True

    cdef int node_ready(self, int32_t node) except -1:
        self.nodes.set_state(node, OPEN_FOR_WORK)
        self.k.wants_dispatch = True
        return 0

    cdef int call_off(self, int32_t node) except -1:
        cdef Op* op = self.leases[node].op
        self.leases[node].op = NULL
        return self.k.cancel(op) if op != NULL else 0

    cdef int give_up(self, int32_t node, str why) except -1:
        """Releases the node's machine. Any extra machines that a repeated request made are leaked."""
        if self.nodes.nodes[node].state == OFF:
            return 0
        self.call_off(node)
        self.machines.add(-self.leases[node].exists)
        self.leases[node].exists = False
        self.nodes.set_state(node, OFF)
        self.leased -= 1
        self.unused.push(node)
        self.k.wants_dispatch = True
        return self.k.switch_off(node, why)

    cdef int64_t work_time(self, Op* op) except -1:
        return self.duration_ns[op.item]

    cdef int fill(self) except -1:
        """Starts ready work on the least loaded nodes, while any has room. An operation's `tag` is its slot."""
        cdef int32_t job, node
        cdef Op* op
        while self.nodes.with_room and not self.graph.ready.empty():
            job = self.graph.ready.pop()
            op = self.k.open(self.work, job, 0) if job >= 0 else self.k.ops[~job]
            if self.k.wanted(op):
                node = self.nodes.least_loaded()
                if self.k.calendar is not None:
                    node = self.nodes.clear_for(node, self.duration_ns[op.item])
                    if node < 0:
                        return self.graph.ready.push_front(~op.id)
                op.tag = self.nodes.take(node, op)
                self.k.attempt(op, node, self.work_time(op))
        return 0

    cdef int launch(self, Op* op) except -1:
        if op.site != <void*>self.work:
            return System.launch(self, op)
        self.k.wants_dispatch = True
        return self.graph.ready.push(~op.id)

    cdef int apply(self, Op* op) except -1:
        if op.site == <void*>self.provision:
            self.machines.add(1)
            self.leases[op.resource].exists = True
        return 0

    cdef int release(self, Op* op) except -1:
        if op.site == <void*>self.work and op.resource >= 0:
            self.nodes.give_back(op.tag)
            self.k.wants_dispatch = True
        return 0

    cdef int settle(self, Op* op, int fate) except -1:
        """Ends a node's provisioning. If that falsely reported success, the node stays STARTING for good."""
        cdef Lease* lease = &self.leases[op.resource]
        lease.op = NULL
        if fate == SUCCEEDED:
            return self.node_ready(op.resource) if lease.exists else 0
        lease.exists = False  # as far as the system knows
        return self.give_up(op.resource, "could not be provisioned")

    cdef int withhold(self, int32_t resource) except -1:
        if self.nodes.nodes[resource].state == OPEN_FOR_WORK:
            self.nodes.set_state(resource, CLOSED)
        elif self.nodes.nodes[resource].state == STARTING and self.k.is_down(resource):
            self.give_up(resource, "quarantined")
        self.k.wants_dispatch = True
        return 0

    cdef list work_on(self, int32_t resource):
        cdef Op* op = self.leases[resource].op
        return self.nodes.work_on(resource) + ([op.id] if op != NULL else [])

    cdef int crash(self, int32_t resource, int32_t cause) except -1:
        self.call_off(resource)
        System.crash(self, resource, cause)
        if self.nodes.nodes[resource].state == OFF:
            return 0
        self.nodes.set_state(resource, STARTING)
        if self.k.is_quarantined(resource) and not self.k.will_return(resource):
            return self.give_up(resource, "crashed")
        # Let the policies of the killed work act first, since one may restart the node.
        return 0 if self.k.will_return(resource) else self.k.after(0, CRASH_SETTLES, resource)

    cdef int restore(self, int32_t resource) except -1:
        if self.nodes.nodes[resource].state == CLOSED:  # its quarantine ended before it could be given up
            return Elastic.node_ready(self, resource)
        if self.nodes.nodes[resource].state != STARTING or self.leases[resource].op != NULL:
            return 0
        return self.node_ready(resource) if self.leases[resource].exists else self.give_up(resource, "never came up")

    def whereabouts(self, int32_t item):
        return self.graph.whereabouts(item)
