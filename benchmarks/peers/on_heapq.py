"""A loop over `heapq`, written for one model alone: about the best that plain Python can do."""

import math
import random
from collections import deque
from heapq import heapify, heappop, heappush, heapreplace

from peers.backfill import Backfill

NAME = "heapq"


def hold(pending):
    delay, now = random.Random(0).expovariate, 0.0
    events = [(delay(1.0), holder) for holder in range(pending)]
    heapify(events)

    def advance(span):
        nonlocal now
        now, holds = now + span, 0
        while events[0][0] < now:
            time, holder = events[0]
            heapreplace(events, (time + delay(1.0), holder))
            holds += 1
        return holds

    return advance


def queue(work, servers, timeout=None):
    submit, duration, count = [*work.submit.tolist(), math.inf], work.duration.tolist(), len(work.duration)

    def loop():
        # A job's other event stays in the heap, and is ignored when it comes up.
        events, over = [(math.inf, 0, False)], [False] * count
        arrived = started = ended = failed = 0
        now = waited = 0.0
        while ended < count:
            if submit[arrived] < events[0][0]:
                now = submit[arrived]
                arrived += 1
            else:
                now, job, timed_out = heappop(events)
                if over[job]:
                    continue
                over[job] = True
                ended += 1
                failed += timed_out
            if started < arrived and started - ended < servers:
                waited += now - submit[started]
                heappush(events, (now + duration[started], started, False))
                if timeout is not None:
                    heappush(events, (now + timeout, started, True))
                started += 1
        return {"mean_wait_s": waited / count, "makespan_s": now, "failed": failed}

    return loop


def graph(work, workers):
    duration, children, missing = work.duration.tolist(), work.child_lists(), work.parent_counts.tolist()
    ready = deque(work.roots())

    def loop():
        running, now, done = [], 0.0, 0
        while ready or running:
            while ready and len(running) < workers:
                task = ready.popleft()
                heappush(running, (now + duration[task], task))
            now, task = heappop(running)
            done += 1
            for child in children[task]:
                missing[child] -= 1
                if not missing[child]:
                    ready.append(child)
        return {"succeeded": done, "makespan_s": now}

    return loop


def easy(work, processors):
    cluster = Backfill(work, processors)
    submit = [*cluster.submit, math.inf]

    def loop():
        ends, arrived, last = [(math.inf, 0)], 0, 0.0
        while (now := min(submit[arrived], ends[0][0])) < math.inf:
            while ends[0][0] == now:
                cluster.end(heappop(ends)[1])
            while submit[arrived] == now:
                cluster.waiting.append(arrived)
                arrived += 1
            for job in cluster.schedule(now):
                heappush(ends, (now + cluster.duration[job], job))
            last = now
        return cluster.answer(last)

    return loop


def runner(work, max_jobs, build, submit, poll_every):
    held = deque(work.duration.tolist())

    def loop():
        # The client is the only actor, so the heap need hold nothing but the ends of its jobs.
        to_poll, to_check, poll_due, now, done = [], [], math.inf, 0.0, 0
        while held or to_poll or to_check:
            job = None
            if held and len(to_poll) + len(to_check) < max_jobs:
                now += build + submit
                job = now + held.popleft()
            elif to_check:
                heapify(to_check)
                while to_check and to_check[0] <= now:
                    heappop(to_check)
                    done += 1
                to_poll, to_check = to_poll + to_check, []
            else:
                now = poll_due
            if poll_due <= now:
                to_poll, to_check, poll_due = [], to_check + to_poll, math.inf
            if job is not None:
                to_poll.append(job)
            if to_poll and poll_due == math.inf:
                poll_due = now + poll_every
        return {"succeeded": done, "makespan_s": now}

    return loop


def stream(samples, sources, active, rate, open_s, read_s, consume_s, prefetch):
    rng = random.Random(0)

    def loop():
        source, left, delivered = [0] * active, [0] * active, [0] * sources
        events, buffer, now = [], deque(), 0.0
        to_read, reading, consuming, stalls = samples, False, False, -1
        while to_read or events:
            if to_read and not reading and len(buffer) < prefetch:
                slot, ready_at = int(rng.random() * active), now + rng.expovariate(1 / read_s)
                if not left[slot]:
                    source[slot], left[slot], ready_at = rng.randrange(sources), rate, ready_at + open_s
                left[slot] -= 1
                to_read, reading = to_read - 1, True
                heappush(events, (ready_at, source[slot]))
            now, sample = heappop(events)
            if sample < 0:
                consuming = False
            else:
                reading = False
                stalls += not consuming
                buffer.append(sample)
            if buffer and not consuming:
                consuming = True
                delivered[buffer.popleft()] += 1
                heappush(events, (now + rng.expovariate(1 / consume_s), -1))
        return {"stalls": stalls, "makespan_s": now}

    return loop


def pool(work, pilots, max_pilots, slots, provision, every, rate):
    """A pool with a backlog, so it only grows."""
    jobs, count = deque(work.duration.tolist()), len(work.duration)
    job_ends, heartbeat, control = range(3)

    def loop():
        events, beats, load, cache, ratios = [(0.0, control, 0)], [], {}, {}, {}
        now, done, demand = 0.0, 0, pilots
        while done < count:
            now, kind, pilot = heappop(events)
            if kind == job_ends:
                done += 1
                load[pilot] -= 1
            elif kind == heartbeat:
                heappush(events, (now + every, heartbeat, pilot))
                beats[pilot] += 1
                if beats[pilot] == 2:  # it has booted, and is integrated
                    load[pilot] = 0
                elif pilot in cache:
                    ratios[pilot] = float(f"{cache[pilot]:.4f}")
            else:
                heappush(events, (now + every, control, 0))
                cache = {one: busy / slots for one, busy in load.items()}
                if ratios and sum(ratios.values()) / len(ratios) > 0.5:
                    demand = min(demand + rate * every, max_pilots)
                while len(beats) < demand:
                    heappush(events, (now + provision + every, heartbeat, len(beats)))
                    beats.append(0)
            while jobs and load.get(pilot, slots) < slots:
                load[pilot] += 1
                heappush(events, (now + jobs.popleft(), job_ends, pilot))
        return {"succeeded": done, "makespan_s": now}

    return loop


def pipeline(work, nodes, provision, lanes, transfer):
    """Every node is needed from the start, and none is idle long enough to be released."""
    duration, children, missing = work.duration.tolist(), work.child_lists(), work.parent_counts.tolist()
    ready, outputs = deque(work.roots()), deque()

    def loop():
        events, now, done, free_nodes, free_lanes = [], provision, 0, nodes, lanes
        while done < len(duration):
            while ready and free_nodes:
                free_nodes, step = free_nodes - 1, ready.popleft()
                heappush(events, (now + duration[step], False, step))
            if outputs and free_lanes:
                free_lanes -= 1
                heappush(events, (now + transfer, True, outputs.popleft()))
            now, transferred, step = heappop(events)
            if not transferred:
                free_nodes += 1
                outputs.append(step)
                continue
            free_lanes, done = free_lanes + 1, done + 1
            for child in children[step]:
                missing[child] -= 1
                if not missing[child]:
                    ready.append(child)
        return {"succeeded": done, "makespan_s": now}

    return loop
