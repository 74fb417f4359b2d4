"""SimPy: long-lived processes that take work from a Store. A process for each item is slower."""

import random
from collections import deque

import simpy

from peers.backfill import Backfill

NAME = "SimPy"


def _loop(env, answer, until=None):
    def loop():
        env.run(until)
        return answer()

    return loop


def hold(pending):
    """Returns a function that runs on for a span, and counts the holds."""
    env, delay, holds = simpy.Environment(), random.Random(0).expovariate, 0

    def holder(timeout=env.timeout):
        nonlocal holds
        while True:
            yield timeout(delay(1.0))
            holds += 1

    def advance(span):
        before = holds
        env.run(env.now + span)
        return holds - before

    for _ in range(pending):
        env.process(holder())
    return advance


def queue(work, servers, timeout=None):
    env = simpy.Environment()
    line, gaps, durations = simpy.Store(env), work.gaps().tolist(), work.duration.tolist()
    waited = last_end = failed = 0

    def arrivals():
        for gap, duration in zip(gaps, durations, strict=True):
            yield env.timeout(gap)
            line.put((env.now, duration))

    def server():
        nonlocal waited, last_end, failed
        while True:
            arrived, duration = yield line.get()
            waited += env.now - arrived
            job = env.timeout(duration)
            if timeout is None:
                yield job
            elif job not in (yield job | env.timeout(timeout)):
                failed += 1
            last_end = env.now

    for _ in range(servers):
        env.process(server())
    env.process(arrivals())
    return _loop(env, lambda: {"mean_wait_s": waited / len(gaps), "makespan_s": last_end, "failed": failed})


def graph(work, workers):
    env = simpy.Environment()
    ready, durations = simpy.Store(env), work.duration.tolist()
    children, missing, done = work.child_lists(), work.parent_counts.tolist(), 0

    def worker():
        nonlocal done
        while True:
            task = yield ready.get()
            yield env.timeout(durations[task])
            done += 1
            for child in children[task]:
                missing[child] -= 1
                if not missing[child]:
                    ready.put(child)

    ready.items.extend(work.roots())
    for _ in range(workers):
        env.process(worker())
    return _loop(env, lambda: {"succeeded": done, "makespan_s": env.now})


def easy(work, processors):
    env, cluster = simpy.Environment(), Backfill(work, processors)
    gaps, changed = work.gaps().tolist(), env.event()

    def wake():
        if not changed.triggered:
            changed.succeed()

    def arrivals():
        for job, gap in enumerate(gaps):
            if gap:
                yield env.timeout(gap)
            cluster.waiting.append(job)
            wake()

    def end(event):
        cluster.end(event.value)
        wake()

    def scheduler():
        nonlocal changed
        while True:
            yield changed  # comes after this instant's completions and arrivals, which were set earlier
            changed = env.event()
            for job in cluster.schedule(env.now):
                env.timeout(cluster.duration[job], job).callbacks.append(end)

    env.process(scheduler())
    env.process(arrivals())
    return _loop(env, lambda: cluster.answer(env.now))


def runner(work, max_jobs, build, submit, poll_every):
    env, held = simpy.Environment(), deque(work.duration.tolist())
    to_poll, to_check, poll_due, done = [], [], None, 0

    def begin_round(_):
        nonlocal poll_due
        to_check.extend(to_poll)
        to_poll.clear()
        poll_due = None

    def client():
        nonlocal done, poll_due
        while held or to_poll or to_check:
            if held and len(to_poll) + len(to_check) < max_jobs:
                yield env.timeout(build)
                yield env.timeout(submit)
                to_poll.append(env.timeout(held.popleft()))
            elif to_check:
                running = [job for job in to_check if not job.processed]
                done += len(to_check) - len(running)
                to_poll.extend(running)
                to_check.clear()
            else:
                yield poll_due
            if to_poll and poll_due is None:
                poll_due = env.timeout(poll_every)
                poll_due.callbacks.append(begin_round)

    return _loop(env, lambda: {"succeeded": done, "makespan_s": env.now}, until=env.process(client()))


def stream(samples, sources, active, rate, open_s, read_s, consume_s, prefetch):
    env, rng = simpy.Environment(), random.Random(0)
    buffer, stalls = (
        simpy.Store(env, prefetch - 1),
        -1,
    )  # the reader holds one more; the first wait is no stall

    def reader():
        source, left = [0] * active, [0] * active
        for _ in range(samples):
            slot = int(rng.random() * active)
            if not left[slot]:
                source[slot], left[slot] = rng.randrange(sources), rate
                yield env.timeout(open_s)
            yield env.timeout(rng.expovariate(1 / read_s))
            left[slot] -= 1
            yield buffer.put(source[slot])

    def consumer():
        nonlocal stalls
        delivered = [0] * sources
        for _ in range(samples):
            stalls += not buffer.items
            delivered[(yield buffer.get())] += 1
            yield env.timeout(rng.expovariate(1 / consume_s))

    env.process(reader())
    env.process(consumer())
    return _loop(env, lambda: {"stalls": stalls, "makespan_s": env.now})


def pool(work, pilots, max_pilots, slots, provision, every, rate):
    """A pool with a backlog, so it only grows."""
    env, jobs, finished = simpy.Environment(), deque(work.duration.tolist()), []
    load, cache, ratios = {}, {}, {}
    count, all_done = len(jobs), env.event()

    def slot(pilot):
        while jobs:
            yield env.timeout(jobs.popleft())
            finished.append(pilot)
        load[pilot] -= 1
        if len(finished) == count:
            all_done.succeed()

    def life(pilot):
        for step in (provision, every, every):  # then it boots, and is integrated
            yield env.timeout(step)
        load[pilot] = slots
        for _ in range(slots):
            env.process(slot(pilot))
        while True:
            yield env.timeout(every)
            if pilot in cache:
                ratios[pilot] = float(f"{cache[pilot]:.4f}")

    def controller():
        demand, supply = pilots, 0
        while True:
            cache.update({pilot: busy / slots for pilot, busy in load.items()})
            if ratios and sum(ratios.values()) / len(ratios) > 0.5:
                demand = min(demand + rate * every, max_pilots)
            while supply < demand:
                env.process(life(supply))
                supply += 1
            yield env.timeout(every)

    env.process(controller())
    return _loop(env, lambda: {"succeeded": len(finished), "makespan_s": env.now}, until=all_done)


def pipeline(work, nodes, provision, lanes, transfer):
    """Every node is needed from the start, and none is idle long enough to be released."""
    env = simpy.Environment()
    ready, outputs, durations = simpy.Store(env), simpy.Store(env), work.duration.tolist()
    children, missing, done = work.child_lists(), work.parent_counts.tolist(), 0

    def node():
        yield env.timeout(provision)
        while True:
            step = yield ready.get()
            yield env.timeout(durations[step])
            outputs.put(step)

    def lane():
        nonlocal done
        while True:
            step = yield outputs.get()
            yield env.timeout(transfer)
            done += 1
            for child in children[step]:
                missing[child] -= 1
                if not missing[child]:
                    ready.put(child)

    ready.items.extend(work.roots())
    for process in [node] * nodes + [lane] * lanes:
        env.process(process())
    return _loop(env, lambda: {"succeeded": done, "makespan_s": env.now})
