"""cimba: compiled processes that take work from a Store, as in its own examples.

A model that indexes large arrays is declared in a function and has them compiled in, so that a trial
need not copy them.
"""

from functools import cache

import cimba as cb
import numba
import numpy as np
from cimba import inputs

NAME = "cimba"
TIMED_OUT = 1
# Its entities record their history while the window is open. This one opens after the work is done,
# as in cimba's own benchmark.
UNRECORDED = cb.Window(warmup=1e15, duration=1.0)


def loop_of(model, *outputs, replications=1):
    """Compiles the model with a trial that ends at once. An answer is the mean of the replications."""
    cb.Experiment(model, window=cb.Window(duration=1e-9)).run(workers=1)
    experiment = cb.Experiment(model, replications=replications, window=UNRECORDED)

    def loop():
        results = experiment.run(workers=1, on_failure="raise")[model]
        return {name: float(getattr(results, name).values.mean()) for name in outputs}

    return loop


class Hold(cb.Model):
    """Events, not processes: a million stacks would be slower."""

    pending: cb.Param[int] = 1
    span: cb.Param[float] = 1.0
    holds: cb.Output[int]

    @cb.event
    def ring(self):
        self.holds += 1
        cb.schedule(self.ring, cb.random.exponential(1.0))

    @cb.process
    def begin(self):
        for _ in range(self.pending):
            cb.schedule(self.ring, cb.random.exponential(1.0))
        cb.hold(self.span)
        cb.end_trial()


def hold(pending, span):
    """A trial cannot be paused, so this runs from the start, and the caller takes a difference."""
    model = Hold()
    cb.Experiment(model).run(workers=1)
    model.pending, model.span = pending, span
    experiment = cb.Experiment(model)
    return lambda: int(experiment.run(workers=1, on_failure="raise")[model].holds.values[0, 0])


@cache
def _queue_class(servers, timed):
    class Queue(cb.Model):
        gap: cb.Input[float]
        duration: cb.Input[float]
        jobs: cb.Param[int] = 1
        timeout: cb.Param[float] = 0.0
        line: cb.Store[float]
        mean_wait_s: cb.Output[float] = 0.0
        makespan_s: cb.Output[float]
        failed: cb.Output[int]

        @cb.process
        def arrivals(self):
            for _ in range(self.jobs):
                cb.hold(self.gap.next())
                self.line.put(cb.now())

        @cb.process(copies=servers)
        def server(self):
            me = cb.this_process()
            while True:
                arrived = self.line.get()
                self.mean_wait_s += (cb.now() - arrived) / self.jobs
                if timed:
                    me.timer_set(self.timeout, TIMED_OUT)
                if cb.hold(self.duration.next()) == TIMED_OUT:
                    self.failed += 1
                elif timed:
                    me.timers_clear()
                self.makespan_s = cb.now()

    return Queue


def queue(work, servers, timeout=None):
    model = _queue_class(servers, timeout is not None)()
    model.gap, model.duration = inputs.trace(work.gaps()), inputs.trace(work.duration)
    model.jobs, model.timeout = len(work.duration), timeout or 0.0
    return loop_of(model, "mean_wait_s", "makespan_s", "failed")


def queues(runs, jobs, servers, mean_gap):
    """Replications, on cimba's own draws."""
    model = _queue_class(servers, False)()
    model.gap, model.duration = inputs.dist.exponential(mean=mean_gap), inputs.dist.exponential(mean=1.0)
    model.jobs = jobs
    return loop_of(model, "mean_wait_s", "makespan_s", replications=runs)


def _dependent(work):
    """The base of a model whose items wait for their parents, and the function that ends an item."""
    parent_counts, roots = work.parent_counts, np.array(work.roots())
    offsets, children = work.child_offsets, work.children

    class Dependent(cb.Model):
        ready: cb.Store[int]
        parents_done: cb.Array[int] = cb.Array(len(parent_counts))
        succeeded: cb.Output[int]
        makespan_s: cb.Output[float]

        @cb.on_start
        def offer_roots(self):
            for item in roots:
                self.ready.put(item)

    @numba.njit
    def succeed(model, item):
        model.succeeded += 1
        model.makespan_s = cb.now()
        for edge in range(offsets[item], offsets[item + 1]):
            child = np.int64(children[edge])
            model.parents_done[child] += 1
            if model.parents_done[child] == parent_counts[child]:
                model.ready.put(child)

    return Dependent, succeed


def graph(work, workers):
    duration, (base, succeed) = work.duration, _dependent(work)

    class Graph(base):
        @cb.process(copies=workers)
        def worker(self):
            while True:
                task = self.ready.get()
                cb.hold(duration[task])
                succeed(self, task)

    return loop_of(Graph(), "succeeded", "makespan_s")


def easy(work, processors):
    submit, duration, estimate, size = work.submit, work.duration, work.estimate, work.size
    count = len(submit)

    class Easy(cb.Model):
        free: int = processors
        pass_is_due: bool = False
        started: cb.Store[int]
        waiting: cb.Array[int] = cb.Array(count)
        waiting_count: int = 0
        running: cb.Array[int] = cb.Array(processors)  # by estimated end
        running_count: int = 0
        estimated_end: cb.Array[float] = cb.Array(count)
        mean_wait_s: cb.Output[float] = 0.0
        makespan_s: cb.Output[float]

        @cb.process
        def arrivals(self):
            for job in range(count):
                cb.hold(submit[job] - cb.now())
                self.waiting[self.waiting_count] = job
                self.waiting_count += 1
                self.changed()

        @cb.process(copies=processors)
        def run_jobs(self):
            while True:
                job = self.started.get()
                cb.hold(duration[job])
                self.free += size[job]
                self.running_count -= 1
                found = False
                for place in range(self.running_count):
                    found |= self.running[place] == job
                    self.running[place] = self.running[place + found]
                self.makespan_s = cb.now()
                self.changed()

        @cb.function
        def changed(self) -> None:
            if not self.pass_is_due:
                self.pass_is_due = True
                cb.schedule(self.backfill, 0.0, -1)

        @cb.function
        def start(self, job: int) -> None:
            self.free -= size[job]
            self.mean_wait_s += (cb.now() - submit[job]) / count
            self.estimated_end[job] = cb.now() + estimate[job]
            place = self.running_count
            while place and self.estimated_end[self.running[place - 1]] > self.estimated_end[job]:
                self.running[place] = self.running[place - 1]
                place -= 1
            self.running[place] = job
            self.running_count += 1
            self.started.put(job)

        @cb.event
        def backfill(self):
            self.pass_is_due = False
            now, kept, reserved_at, spare = cb.now(), 0, 0.0, 0
            for place in range(self.waiting_count):
                job = self.waiting[place]
                in_time = not kept or now + estimate[job] <= reserved_at
                if size[job] <= self.free and (in_time or size[job] <= spare):
                    spare -= 0 if in_time else size[job]
                    self.start(job)
                    continue
                if not kept:
                    reserved_at, spare = _reservation(self, size, size[job])
                self.waiting[kept] = job
                kept += 1
            self.waiting_count = kept

    return loop_of(Easy(), "mean_wait_s", "makespan_s")


@numba.njit
def _reservation(cluster, size, needed):
    reserved_at, spare = 0.0, cluster.free - needed
    for place in range(cluster.running_count):
        job = cluster.running[place]
        if spare >= 0 and cluster.estimated_end[job] > reserved_at:
            break
        reserved_at, spare = cluster.estimated_end[job], spare + size[job]
    return reserved_at, spare


def runner(work, max_jobs, build, submit, poll_every):
    count = len(work.duration)

    class Runner(cb.Model):
        duration: cb.Input[float] = inputs.trace(work.duration)
        # The ends of the jobs under way, oldest first. The first `to_check` are due to be polled.
        ends: cb.Array[float] = cb.Array(max_jobs)
        under_way: int = 0
        to_check: int = 0
        poll_due: float = 0.0
        succeeded: cb.Output[int]
        makespan_s: cb.Output[float]

        @cb.event
        def begin_round(self):
            self.to_check, self.poll_due = self.under_way, 0.0

        @cb.process
        def client(self):
            while self.succeeded < count:
                if self.under_way < min(max_jobs, count - self.succeeded):
                    cb.hold(build)
                    cb.hold(submit)
                    self.ends[self.under_way] = cb.now() + self.duration.next()
                    self.under_way += 1
                elif self.to_check:
                    kept = 0
                    for place in range(self.under_way):
                        if place >= self.to_check or self.ends[place] > cb.now():
                            self.ends[kept] = self.ends[place]
                            kept += 1
                    self.succeeded += self.under_way - kept
                    self.under_way, self.to_check = kept, 0
                else:
                    cb.hold(self.poll_due - cb.now())
                if self.under_way > self.to_check and not self.poll_due:
                    self.poll_due = cb.now() + poll_every
                    cb.schedule(self.begin_round, poll_every, 1)
            self.makespan_s = cb.now()

    return loop_of(Runner(), "succeeded", "makespan_s")


def stream(samples, sources, active, rate, open_s, read_s, consume_s, prefetch):
    class Stream(cb.Model):
        buffer: cb.Store[int] = cb.Store(capacity=prefetch - 1)  # the reader holds one more
        source: cb.Array[int] = cb.Array(active)
        left: cb.Array[int] = cb.Array(active)
        delivered: cb.Array[int] = cb.Array(sources)
        stalls: cb.Output[int] = -1  # the first wait is no stall
        makespan_s: cb.Output[float]

        @cb.process
        def reader(self):
            for _ in range(samples):
                slot = cb.random.dice(0, active - 1)
                if not self.left[slot]:
                    self.source[slot], self.left[slot] = cb.random.dice(0, sources - 1), rate
                    cb.hold(open_s)
                cb.hold(cb.random.exponential(read_s))
                self.left[slot] -= 1
                self.buffer.put(self.source[slot])

        @cb.process
        def consumer(self):
            for _ in range(samples):
                asked_at = cb.now()
                source = self.buffer.get()
                self.stalls += cb.now() > asked_at
                self.delivered[source] += 1
                cb.hold(cb.random.exponential(consume_s))
            self.makespan_s = cb.now()

    return loop_of(Stream(), "stalls", "makespan_s")


def pipeline(work, nodes, provision, lanes, transfer):
    """Every node is needed from the start, and none is idle long enough to be released."""
    duration, (base, succeed) = work.duration, _dependent(work)

    class Pipeline(base):
        outputs: cb.Store[int]

        @cb.process(copies=nodes)
        def node(self):
            cb.hold(provision)
            while True:
                step = self.ready.get()
                cb.hold(duration[step])
                self.outputs.put(step)

        @cb.process(copies=lanes)
        def lane(self):
            while True:
                step = self.outputs.get()
                cb.hold(transfer)
                succeed(self, step)

    return loop_of(Pipeline(), "succeeded", "makespan_s")
