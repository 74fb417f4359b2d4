"""A task graph on workers, in Dask's manner.

A ready task is assigned to a worker's slot. The worker is sent a message, fetches the inputs that it
lacks, runs the task when it has a thread, and sends the task's timings (spans). A result lives on its worker.
"""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint16_t, uint64_t

from chaos._core.base.draws cimport whole
from chaos._core.base.queue cimport MOST_UPCOMING
from chaos._core.base.table cimport Table, likely, prefetch, unlikely
from chaos._core.kernel.calendar cimport WHOLE_MACHINE
from chaos._core.kernel.kernel cimport Kernel
from chaos._core.kernel.system cimport System
from chaos._core.parts.graph cimport FEW, Graph
from chaos._core.parts.nodes cimport CLOSED, OFF, OPEN_FOR_WORK, Nodes
from chaos._core.records.ledger cimport DONE, SKIPPED, UNCLAIMED, Gauge
from chaos._core.records.operation cimport NOBODY, NOTHING, RUNNING, SET_ASIDE, SUCCEEDED, WHOLE, Op, serial_of
from chaos._core.records.site cimport Site
from chaos._core.systems.timings cimport Timings

cdef enum:
    ARRIVAL

cdef struct Stop:  # a worker's death or retirement
    int32_t heir  # the worker that took over its results, or NOBODY if they are lost
    int32_t earlier  # the epoch that began with this worker's previous stop, or 0

cdef struct Assignment:  # the state of a task that occupies a worker's slot
    Op* request  # the message or transfer under way
    int32_t inputs  # how many of the task's inputs have been looked at
    int32_t deliveries  # how often its message has been delivered
    int64_t ready_turn  # while it waits for a thread, its place in the order of waiting; else 0


@cython.final
cdef class Scheduler(System):
    """The system of `kind = "scheduler"`. chaos/_models/scheduler.py explains the settings.

    The *epoch* counts the stops (deaths and retirements) of all workers so far. Each result notes its worker and its
    epoch. Only when the result is needed are that worker's later stops looked up, to see whether it was lost or moved.
    So a stop needs no search for the worker's results.
    """

    cdef Site task, message, transfer
    cdef Graph graph
    cdef Nodes nodes
    cdef Timings timings
    cdef Gauge assigned
    cdef Assignment* assignments  # by slot; a task's or a request's `tag` is its slot
    cdef Table stops  # a `Stop` for each epoch: the one with which it began
    cdef int32_t* stopped_in  # for each worker, the epoch that began with its last stop
    cdef int32_t* homes  # for each result, its worker
    cdef int32_t* made_in  # for each result, the epoch in which it was made
    cdef int32_t* deaths  # for each task, the deaths that it is blamed for
    cdef int32_t* parked  # for each task that waits for a lost input, its operation's id + 1
    cdef int32_t threads, allowed_deaths, epoch
    cdef uint64_t* scores  # for each worker, how much it holds of the input of the task being placed; else 0
    cdef bint blames_waiting
    cdef bint starts_at_once  # Speed: an assigned task waits for no message, input or thread, so needs no `Assignment`
    cdef int64_t latency_ns, turns, recomputed, retired
    cdef double ns_per_byte, moved_bytes

    def __init__(self, Kernel kernel, workload, *, workers, threads, queue_depth, bandwidth, latency, replace,
                 allowed_deaths, blame, report, no_spans):
        System.__init__(self, kernel, workload)
        self.task, self.message = kernel.sites["task"], kernel.sites["message"]
        self.transfer = kernel.sites["transfer"]
        self.graph, self.nodes = Graph(kernel, workload), Nodes(kernel, workers, threads + queue_depth)
        self.timings = Timings(self, report, no_spans)
        self.assigned = self.ledger.gauge("tasks on workers", -1)
        self.assignments = <Assignment*>self.arena.zeros(workers * self.nodes.width, sizeof(Assignment))
        self.stops = Table(sizeof(Stop))
        self.stopped_in = <int32_t*>self.arena.zeros(workers, sizeof(int32_t))
        self.scores = <uint64_t*>self.arena.zeros(workers, sizeof(uint64_t))
        self.homes = <int32_t*>self.arena.zeros(self.count, sizeof(int32_t))
        self.made_in = <int32_t*>self.arena.zeros(self.count, sizeof(int32_t))
        self.deaths = <int32_t*>self.arena.zeros(self.count, sizeof(int32_t))
        self.parked = <int32_t*>self.arena.zeros(self.count, sizeof(int32_t))
        self.threads, self.allowed_deaths, self.blames_waiting = threads, allowed_deaths, blame == "assigned"
        self.latency_ns, self.ns_per_byte = latency, 1e9 / bandwidth if bandwidth else 0
        self.repairs_take(replace)
        self.reassigns = True

    cdef int start(self) except -1:
        cdef int32_t worker
        self.starts_at_once = self.sends_at_once() and self.fetches_at_once() and self.nodes.width == self.threads
        for worker in range(self.nodes.count - 1, -1, -1):
            self.nodes.set_state(worker, OPEN_FOR_WORK)
        return self.graph.admit(ARRIVAL)

    cdef int ring(self, int timer, int32_t arg) except -1:
        return self.graph.admit(ARRIVAL)

    cdef int dispatch(self) except -1:
        cdef int32_t job, worker
        cdef Op* op
        while self.nodes.with_room and not self.graph.ready.empty():
            job = self.graph.ready.pop()
            if unlikely(job < 0):
                op = self.k.ops[~job]
                if not self.k.wanted(op):
                    continue
            elif unlikely(self.epoch) and self.parked[job]:
                op, self.parked[job] = self.k.ops[self.parked[job] - 1], 0
            else:
                op = self.k.open(self.task, job, 0)
            # No input can be lost before a worker has stopped.
            if likely(self.epoch == 0) or not self.graph.has_edges or op.is_hedge or self.has_inputs(op):
                worker = self.place(op.item)
                if unlikely(self.k.calendar is not None):
                    worker = self.nodes.clear_for(worker, self.duration_ns[op.item])
                    if worker < 0:
                        return self.graph.ready.push_front(~op.id)
                self.assign(op, worker)
        return self.timings.wrap_up() if self.ledger.open == 0 else 0

    cdef void anticipate(self, Op** ops, int count) noexcept:
        cdef int32_t ending[MOST_UPCOMING]
        cdef int32_t starting[2 * MOST_UPCOMING]
        cdef int32_t index, edge, first, tasks = 0
        cdef Op* op
        for index in range(count):
            op = ops[index]
            if op.site == <void*>self.task and op.phase == RUNNING and not op.now.released:
                ending[tasks], tasks = op.item, tasks + 1
                prefetch(&self.nodes.nodes[op.resource])
                prefetch(&self.nodes.slots[op.tag])
                if not self.starts_at_once:
                    prefetch(&self.assignments[op.tag])
                prefetch(&self.homes[op.item])
                prefetch(&self.timings.spans[op.item])
        tasks = self.graph.anticipate(ending, tasks, starting)
        if not self.graph.has_edges:
            return
        for index in range(tasks):
            first = self.graph.parent_offsets[starting[index]]
            for edge in range(first, min(self.graph.parent_offsets[starting[index] + 1], first + FEW)):
                prefetch(&self.homes[self.graph.parents[edge]])

    cdef bint has_inputs(self, Op* op) except -1:
        """Whether all the task's inputs exist. A lost result is detected here, and computed again."""
        cdef int32_t edge, parent, item = op.item
        for edge in range(self.graph.parent_offsets[item], self.graph.parent_offsets[item + 1]):
            parent = self.graph.parents[edge]
            if self.ledger.claim_of(parent) == DONE:
                if self.stopped_in[self.homes[parent]] > self.made_in[parent] and not self.follow_result(parent):
                    self.k.note(parent, self.homes[parent], "its result was lost with the worker")
                    self.ledger.lose_result(parent)
                    self.graph.undo(parent)
                    self.recomputed += 1
            elif self.ledger.claim_of(parent) != UNCLAIMED:
                self.k.close(op)
                self.k.claim(item, SKIPPED, self.ledger.intern("something it depends on failed"))
                self.graph.skip_children(item)
                return False
        if not self.graph.waits(item):
            return True
        self.parked[item] = op.id + 1
        return False

    cdef bint follow_result(self, int32_t item) noexcept:
        """Moves the result's home along the workers that have inherited it. Returns whether it still exists."""
        cdef const Stop* stops = <Stop*>self.stops.data
        cdef int32_t epoch
        while self.stopped_in[self.homes[item]] > self.made_in[item]:
            epoch = self.stopped_in[self.homes[item]]
            while stops[epoch].earlier > self.made_in[item]:
                epoch = stops[epoch].earlier
            if stops[epoch].heir < 0:
                return False
            self.homes[item], self.made_in[item] = stops[epoch].heir, epoch
        return True

    cdef inline int32_t place(self, int32_t item) noexcept:
        """Of the least loaded workers, the one that holds the most of the task's input."""
        cdef Py_ssize_t edge, worker, best = self.nodes.least_loaded()
        if self.nodes.with_room == 1 or not self.graph.has_edges:
            return best
        cdef Py_ssize_t first = self.graph.parent_offsets[item], end = self.graph.parent_offsets[item + 1]
        cdef const int32_t* parents = self.graph.parents
        cdef const int32_t* homes = self.homes
        cdef const uint16_t* levels = self.nodes.levels
        cdef int32_t lowest = self.nodes.lowest
        cdef uint64_t most = 0
        for edge in range(first, end):
            worker = homes[parents[edge]]
            if levels[worker] == lowest:
                # The 1 makes an input count even if it has no size.
                self.scores[worker] += 1 + self.bytes_of(parents[edge])
                if self.scores[worker] > most:
                    best, most = worker, self.scores[worker]
        for edge in range(first, end if most else first):
            self.scores[homes[parents[edge]]] = 0
        return best

    cdef inline bint sends_at_once(self) noexcept:
        return self.latency_ns == 0 and self.message.is_quiet()

    cdef inline bint fetches_at_once(self) noexcept:
        return not self.graph.has_edges or self.ns_per_byte == 0 and self.transfer.is_quiet() and self.k.link is None

    cdef inline int64_t bytes_of(self, int32_t item) noexcept:
        return self.output_bytes[item] if self.output_bytes != NULL else 0

    cdef inline int assign(self, Op* op, int32_t worker) except -1:
        op.resource, op.tainted = worker, False
        op.tag = self.nodes.take(op.resource, op)
        self.assigned.add(1)
        if not self.starts_at_once:
            return self.brief(op)
        self.message.count_own_visit()
        if self.graph.has_edges:
            self.count_transfers(op)
        return self.run(op, 1)

    cdef int brief(self, Op* op) except -1:
        """Tells the worker of its task."""
        cdef Assignment* assignment = &self.assignments[op.tag]
        assignment.inputs, assignment.deliveries = 0, self.sends_at_once()
        if not assignment.deliveries:
            return self.send(self.message, op, 0, self.latency_ns)
        self.message.count_own_visit()
        return self.fetch(op)

    cdef int send(self, Site site, Op* task, int32_t serial, int64_t duration_ns) except -1:
        cdef int32_t attempts = self.ledger.attempts(task.item)
        cdef Op* request = self.k.open(site, task.item, serial_of(attempts, serial))
        request.tag = task.tag
        self.assignments[task.tag].request = request
        # Only the requests before a task's first attempt, and before any death that it is blamed for, are progress.
        self.k.progress += attempts + self.deaths[task.item] == 0
        if site is self.transfer and self.k.link is not None:
            return self.share_link(request, task)
        self.k.attempt(request, task.resource, duration_ns)
        return 0

    cdef int share_link(self, Op* request, const Op* task) except -1:
        """Fetches the task's current input over the shared link."""
        cdef int32_t edge = self.graph.parent_offsets[task.item] + self.assignments[task.tag].inputs - 1
        self.k.attempt_moving(request, task.resource, self.bytes_of(self.graph.parents[edge]), 0)
        return 0

    cdef inline int fetch(self, Op* op) except -1:
        """Brings in the inputs that are on other workers. With all in, the task runs or waits for a thread."""
        if self.graph.has_edges:
            if self.fetches_at_once():
                self.count_transfers(op)
            elif self.transfers_next(op):
                return 0
        if self.nodes.nodes[op.resource].running < self.threads:
            return self.run(op, self.assignments[op.tag].deliveries)
        self.turns += 1
        self.assignments[op.tag].ready_turn = self.turns
        return 0

    cdef inline void count_transfers(self, const Op* op) noexcept:
        """Counts the transfers of the task's inputs, when they take no time and need no operations."""
        cdef Py_ssize_t edge, end = self.graph.parent_offsets[op.item + 1]
        cdef Py_ssize_t first = self.graph.parent_offsets[op.item]
        cdef const int32_t* parents = self.graph.parents
        cdef int64_t transfers = 0
        for edge in range(first, end):
            transfers += self.homes[parents[edge]] != op.resource
        self.transfer.visits += transfers
        for edge in range(first, end if self.output_bytes != NULL else first):
            self.moved_bytes += (self.homes[parents[edge]] != op.resource) * self.output_bytes[parents[edge]]

    cdef bint transfers_next(self, Op* op) except -1:
        """Begins the next transfer of an input. Returns whether any was still to be fetched."""
        cdef Assignment* assignment = &self.assignments[op.tag]
        cdef int32_t parent, end = self.graph.parent_offsets[op.item + 1]
        while self.graph.parent_offsets[op.item] + assignment.inputs < end:
            parent = self.graph.parents[self.graph.parent_offsets[op.item] + assignment.inputs]
            assignment.inputs += 1
            if self.homes[parent] != op.resource:
                self.moved_bytes += self.bytes_of(parent)
                self.send(self.transfer, op, end - self.graph.parent_offsets[op.item] - assignment.inputs,
                          whole(self.bytes_of(parent) * self.ns_per_byte))
                return True
        return False

    cdef inline int run(self, Op* op, int32_t asked) except -1:
        """Runs the task `asked` times, which is once for each copy of its message that the worker received."""
        if unlikely(self.k.calendar is not None) and self.k.calendar.forbids(
            op.resource, self.k.now_ns, self.duration_ns[op.item]
        ):
            return self.hand_back(op)
        self.nodes.nodes[op.resource].running += 1
        if asked == 1:
            self.k.attempt(op, op.resource, self.duration_ns[op.item])
        else:
            self.k.attempt_times(op, op.resource, self.duration_ns[op.item], asked)
        return 0

    cdef int hand_back(self, Op* op) except -1:
        """Takes back a task that has waited so long that it would run into its worker's announced stop."""
        self.k.note(op.item, op.resource, "handed back, as its worker is about to retire")
        self.vacate(op.tag)
        return self.graph.ready.push_front(~op.id)

    cdef bint abandon(self, Op* op) except -1:
        """A task that has been assigned, and has yet to run, gives its slot back at once."""
        if op.site != <void*>self.task or op.tag >= self.nodes.count * self.nodes.width:
            return False
        if self.nodes.slots[op.tag].op != op:
            return False
        self.vacate(op.tag)
        return True

    cdef inline int vacate(self, int32_t slot) except -1:
        """Frees a worker's slot, and cancels any message or transfer that is under way for it."""
        cdef Assignment* assignment = &self.assignments[slot]
        if not self.starts_at_once:
            if assignment.request != NULL:
                self.k.cancel(assignment.request)
            assignment.request, assignment.ready_turn = NULL, 0
        self.nodes.give_back(slot)
        self.assigned.add(-1)
        self.k.wants_dispatch = True
        return 0

    cdef int run_next(self, int32_t worker) except -1:
        """Starts the worker's longest-waiting tasks on its free threads."""
        cdef int32_t slot, first
        while self.nodes.nodes[worker].running < self.threads and self.nodes.nodes[worker].state != OFF:
            first = NOBODY
            for slot in range(worker * self.nodes.width, (worker + 1) * self.nodes.width):
                if self.assignments[slot].ready_turn and (
                    first < 0 or self.assignments[slot].ready_turn < self.assignments[first].ready_turn
                ):
                    first = slot
            if first < 0:
                break
            self.assignments[first].ready_turn = 0
            self.run(self.nodes.slots[first].op, self.assignments[first].deliveries)
        return 0

    cdef int launch(self, Op* op) except -1:
        if op.site == <void*>self.task:
            self.k.wants_dispatch = True
            return self.graph.ready.push(~op.id)
        if op.site == <void*>self.transfer and self.k.link is not None:
            return self.share_link(op, self.nodes.slots[op.tag].op)
        return self.timings.begin(op) if op.site == <void*>self.timings.report else System.launch(self, op)

    cdef int apply(self, Op* op) except -1:
        if op.site == <void*>self.message:
            self.assignments[op.tag].deliveries += 1
        elif op.site == <void*>self.timings.span:
            self.timings.spans[op.item] = op.now.work
        return 0

    cdef int release(self, Op* op) except -1:
        if op.site != <void*>self.task:
            return self.timings.stop(op) if op.site == <void*>self.timings.report else 0
        cdef const Op* ending = self.k.ending_in(2)
        if ending != NULL:
            prefetch(&self.nodes.nodes[ending.resource])
            prefetch(&self.homes[ending.item])
        self.vacate(op.tag)
        # The slot has been given back, so `tag` now carries the result's epoch to `settle`.
        op.tag = self.epoch
        self.nodes.nodes[op.resource].running -= 1
        self.timings.send_spans(op.item, op.ordinal)
        return self.run_next(op.resource) if self.nodes.width > self.threads else 0

    cdef int32_t inspect(self, Op* op) except -2:
        return self.timings.read(op.item)

    cdef int settle(self, Op* op, int fate) except -1:
        if op.site == <void*>self.task:
            if fate != SUCCEEDED:
                self.timings.expect(op.item)
                return self.graph.fail(op.item, op.now.cause)
            if self.graph.has_edges:
                self.homes[op.item] = op.resource
                if op.tag:  # the default is 0, so the memory need not be touched
                    self.made_in[op.item] = op.tag
            return self.graph.succeed(op.item)
        if op.site == <void*>self.message or op.site == <void*>self.transfer:
            return self.request_ends(op, fate)
        return self.timings.settle(op, fate)

    cdef int request_ends(self, Op* request, int fate) except -1:
        cdef Op* op = self.nodes.slots[request.tag].op
        self.assignments[request.tag].request = NULL
        if fate == SUCCEEDED:
            op.tainted |= request.site == <void*>self.transfer and request.result != WHOLE
            # If the message never arrived, the scheduler waits for a task that the worker has not heard of.
            return self.fetch(op) if self.assignments[request.tag].deliveries else 0
        self.vacate(request.tag)
        if fate == SET_ASIDE:
            return self.graph.ready.push_front(~op.id)
        self.k.cancel(op.sibling if op.is_hedge else op)
        self.k.wanted(op)
        return self.graph.fail(request.item, request.now.cause)

    cdef int withhold(self, int32_t resource) except -1:
        if self.nodes.nodes[resource].state != OFF:
            self.nodes.set_state(resource, CLOSED)
        return 0

    cdef int restore(self, int32_t resource) except -1:
        self.nodes.set_state(resource, OPEN_FOR_WORK)
        self.k.wants_dispatch = True
        return 0

    cdef list work_on(self, int32_t resource):
        return self.nodes.work_on(resource)

    cdef int crash(self, int32_t resource, int32_t cause) except -1:
        """A worker whose stop was announced retires: it hands its results over, and no task is blamed."""
        cdef bint retires = self.k.calendar is not None and self.k.calendar.forbids(resource, self.k.now_ns, 0)
        cdef int32_t slot
        self.epoch += 1
        self.retired += retires
        self.nodes.set_state(resource, OFF)
        (<Stop*>self.stops.at(self.epoch))[0] = Stop(self.heir_of(resource) if retires else NOBODY,
                                                     self.stopped_in[resource])
        self.stopped_in[resource] = self.epoch
        for slot in range((resource + 1) * self.nodes.width - 1, resource * self.nodes.width - 1, -1):
            if self.nodes.slots[slot].op != NULL:
                self.take_back(self.nodes.slots[slot].op, slot, retires)
        return 0

    cdef int32_t heir_of(self, int32_t worker) noexcept:
        """The next worker that is up and is not about to stop too, or NOBODY."""
        cdef int32_t step, other, count = self.nodes.count
        for step in range(1, 0 if self.k.calendar.overlaps(WHOLE_MACHINE, self.k.now_ns, 0) else count):
            other = (worker + step) % count
            if self.nodes.nodes[other].state != OFF and not self.k.calendar.overlaps(other, self.k.now_ns, 0):
                return other
        return NOBODY

    cdef int take_back(self, Op* op, int32_t slot, bint retires) except -1:
        """Takes a task back from a stopped worker.

        The limit on deaths is separate from any policy's attempts.
        """
        cdef bint was_running = op.phase == RUNNING
        self.vacate(slot)
        if was_running:
            self.nodes.nodes[op.resource].running -= 1
            if op.now.committed and op.now.work != NOTHING:
                self.k.note(op.item, op.resource, "its result was lost with the worker")
                self.ledger.lose_result(op.item)
                (op.sibling if op.is_hedge else op).result = NOTHING
            self.k.withdraw(op)
        cdef bint is_blamed = not retires and (was_running or self.blames_waiting)
        self.deaths[op.item] += is_blamed
        if is_blamed and self.deaths[op.item] > self.allowed_deaths:
            return self.k.kill(op, self.ledger.intern(f"KilledWorker: blamed for {self.allowed_deaths + 1} deaths"))
        if self.k.trace is not None:
            self.k.note(op.item, op.resource,
                        f"taken back from the {'retired' if retires else 'dead'} worker, to be assigned again")
        return self.graph.ready.push_front(~op.id)

    def metrics(self):
        cdef double slot_ns = self.nodes.total_node_ns() * self.nodes.width
        return {
            "utilisation": self.nodes.busy_slot_ns / slot_ns if slot_ns else 0.0,
            "worker_deaths": self.epoch - self.retired,
            "workers_retired": self.retired,
            "recomputed": self.recomputed,
            "transfers": self.transfer.visits,
            "transferred_bytes": self.moved_bytes,
            "report_compute_s": self.timings.compute_ns / 1e9,
            "report_skipped": self.timings.skipped,
        }

    def whereabouts(self, int32_t item):
        return self.graph.whereabouts(item)
