"""A batch queue: jobs arrive, wait for processors, and run."""

cimport cython
cimport chaos._core.base.inlining  # no-cython-lint
from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint64_t

from chaos._core.base.queue cimport Event, Queue, precedes
from chaos._core.base.table cimport Table
from chaos._core.kernel.clock cimport CHECK_EVERY, FIRST_TIMER, NORMAL, WORK_ENDS
from chaos._core.kernel.kernel cimport Kernel
from chaos._core.parts.allocator cimport Allocator
from chaos._core.parts.cluster cimport Cluster
from chaos._core.parts.graph cimport Graph
from chaos._core.records.ledger cimport DONE, IS_STARTED, NAMES_ITEM, NAMES_SITE
from chaos._core.records.operation cimport NOBODY, SUCCEEDED, Op

cdef enum:
    ARRIVAL = 1
    SLOWDOWN_FLOOR_S = 10  # in the bounded slowdown, a shorter job counts as this long

cdef struct Seat:  # a running job in `_run_quietly`; in an unused row, `item` links to the next unused row
    int32_t item, node


@cython.final
cdef class Batch(Cluster):
    """Feeds the workload to a cluster, and measures how long its jobs wait."""

    cdef Graph graph
    cdef const int32_t* ended_badly  # for each item, whether the workload's log has it ended by a node failure; or NULL
    cdef int64_t started, done
    cdef double waits_ns, slowdowns  # sums over the jobs; an int64 would overflow on a year's log

    def __init__(self, Kernel kernel, workload, ended_badly, dict cluster):
        Cluster.__init__(self, kernel, workload, **cluster)
        self.ended_badly = self.arena.int32s(ended_badly)
        self.graph = Graph(kernel, workload)

    cdef int start(self) except -1:
        return _run_quietly(self) if _is_quiet(self) else self.graph.admit(ARRIVAL)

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
            _count_wait(self, op.item)
        return 0

    cdef int settle(self, Op* op, int fate) except -1:
        if fate != SUCCEEDED:
            return self.graph.fail(op.item, op.now.cause)
        if op.tainted:
            op.now.cause = self.ledger.intern("NODE_FAIL, in the log")
            self.k.report(self.job_site.index, op.item, NOBODY, op.now.cause, NAMES_SITE | NAMES_ITEM, False)
            return self.graph.fail(op.item, op.now.cause)
        _count_slowdown(self, op.item)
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


cdef inline void _count_wait(Batch batch, int32_t item) noexcept:
    batch.started += 1
    batch.waits_ns += batch.k.now_ns - batch.submitted_ns(item)


cdef inline void _count_slowdown(Batch batch, int32_t item) noexcept:
    cdef double stay_ns = batch.k.now_ns - batch.submitted_ns(item)
    cdef double run_ns = max(batch.duration_ns[item], <int64_t>SLOWDOWN_FLOOR_S * 1_000_000_000)
    batch.done += 1
    batch.slowdowns += stay_ns / run_ns if stay_ns > run_ns else 1


cdef bint _is_quiet(Batch batch) except -1:
    """Whether jobs start in order of arrival, and no fault, policy or trace can stop or observe one."""
    cdef int64_t left_ns = batch.k.limit_ns - batch.submitted_ns(batch.count - 1)
    cdef int32_t item
    if batch.fcfs is None or batch.graph.has_edges or batch.requests.has_details or batch.ended_badly != NULL:
        return False
    if batch.k.faults or not (batch.job_site.starts_fast and batch.job_site.ends_fast):
        return False
    for item in range(batch.count):
        left_ns -= batch.duration_ns[item]
        if left_ns < 0:
            return False  # the time limit may come first
    return True


cdef int _run_quietly(Batch batch) except -1:
    """Fast path: does the whole run without operation records, and with only the jobs' ends in the queue.

    It handles the same events as the kernel's loop would, in the same order. A traced run takes the normal path, to the
    same digest.
    """
    cdef Kernel k = batch.k
    cdef Queue queue = k.queue
    cdef Allocator allocator = batch.allocator
    cdef Table seat_table = Table(sizeof(Seat))
    cdef Seat* seat
    cdef Event end, arrival
    cdef int32_t item, size, job, arrived = 0, free_seat = -1
    _admit(batch, &arrived, &arrival)
    while True:
        if arrival.time_ns != k.now_ns and not queue.has_event_at(k.now_ns):
            if batch.done == batch.count:
                return k.finish()
            for item in range(batch.started, arrived):
                size = batch.size[item] if batch.size != NULL else 1
                if size > allocator.free:
                    break
                job = free_seat if free_seat >= 0 else seat_table.rows
                seat = <Seat*>seat_table.at(job)
                free_seat = seat.item if free_seat >= 0 else -1
                allocator.take_any(job, size)
                seat.item, seat.node = item, allocator.first_node(job)
                batch.running.add(1)
                batch.job_site.count_visit(seat.node)
                _count_wait(batch, item)
                k.progress += k.ledger.begin(item, k.now_ns)
                queue.push(k.now_ns + batch.duration_ns[item], NORMAL, WORK_ENDS, job, 0)
        k.events += 1
        if queue.pending and precedes(queue.peek(), &arrival):
            queue.pop(&end)
            k.now_ns, seat = end.time_ns, <Seat*>seat_table.data + end.arg
            item, seat.item, free_seat = seat.item, free_seat, end.arg
            # This and the fold for an arrival repeat what `_advance` in kernel/kernel.pyx adds to the digest.
            k.fold(<uint64_t>k.now_ns << 1)
            k.ledger.take_effect(item)
            batch.hours.held += <double>allocator.release(end.arg) * batch.duration_ns[item]
            batch.running.add(-1)
            k.fold_success(batch.job_site, item, seat.node)
            _count_slowdown(batch, item)
            k.claim(item, DONE, 0)
        else:
            k.now_ns = arrival.time_ns
            k.fold(<uint64_t>k.now_ns << 1 ^ <uint64_t>(FIRST_TIMER + ARRIVAL) << 56)
            _admit(batch, &arrived, &arrival)
        if k.events & (CHECK_EVERY - 1) == 0:
            k.check_progress(CHECK_EVERY)


cdef inline void _admit(Batch batch, int32_t* arrived, Event* next_arrival) noexcept:
    """Like `Graph.admit`, but fills in `next_arrival` as if it had been pushed, without queueing it."""
    while arrived[0] < batch.count and batch.submitted_ns(arrived[0]) <= batch.k.now_ns:
        arrived[0] += 1
    # An `Event.order` with the highest kind, 255, so that it follows the event that was pushed last.
    next_arrival.order = <uint64_t>NORMAL << 60 | batch.k.queue.sequence | 255
    if arrived[0] == batch.count:
        next_arrival.time_ns = INT64_MAX
        return
    next_arrival.time_ns = batch.submit_ns[arrived[0]]
    batch.k.expect(next_arrival.time_ns)
