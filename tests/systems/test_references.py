"""`batch` and `scheduler` against small SimPy models that share nothing with them but the draws."""

import numpy as np
import pytest
import simpy
from chaos._core.base import draws
from support import variant

from chaos._campaign.one_run import simulate
from chaos._engine import kind_named
from chaos._engine.plan import Watch

RATE, ATTEMPTS, BACKOFF_NS = 0.3, 3, 7 * 10**9


class Model:
    """Items wait in `queue`, and `decide` starts some after all else that happens in an instant."""

    def __init__(self, workload, capacity, seed):
        self.env, self.work, self.free = simpy.Environment(), workload, capacity
        self.stream, self.queue, self.running = draws.stream_key(seed, "fault.flaky"), [], {}
        self.rows = [["lost", None, None, 0] for _ in range(len(workload))]
        self.ended = [self.env.event() for _ in self.rows]
        for item in range(len(workload)):
            self.env.process(self.life(item))
        while self.env.peek() < float("inf"):
            self.env.step()
            if self.env.peek() > self.env.now:
                self.decide()

    def size(self, item):
        return 1 if self.work.size is None else int(self.work.size[item])

    def life(self, item):
        row, work = self.rows[item], self.work
        yield self.env.timeout(0 if work.submit_ns is None else int(work.submit_ns[item]))
        offsets = work.parent_offsets
        for parent in [] if offsets is None else work.parents[offsets[item] : offsets[item + 1]]:
            if not (yield self.ended[parent]):
                row[0] = "skipped"
                return self.ended[item].succeed(False)
        while row[0] == "lost":
            turn = self.env.event()
            self.queue.append((self.env.now, item, turn))
            yield turn
            row[1], row[3] = self.env.now if row[1] is None else row[1], row[3] + 1
            yield self.env.timeout(int(work.duration_ns[item]))
            self.free += self.running.pop(item)[1]
            if draws.uniform(self.stream, item, row[3]) >= RATE:
                row[0] = "succeeded"
            elif row[3] == ATTEMPTS:
                row[0] = "failed"
            else:
                yield self.env.timeout(BACKOFF_NS * 2 ** (row[3] - 1))
        row[2] = self.env.now
        self.ended[item].succeed(row[0] == "succeeded")

    def start(self, entry):
        self.queue.remove(entry)
        _, item, turn = entry
        self.free -= self.size(item)
        self.running[item] = (self.env.now + int(self.work.duration_ns[item]), self.size(item))
        turn.succeed()

    def decide(self):
        self.queue.sort(key=lambda entry: entry[:2])
        while self.queue and self.size(self.queue[0][1]) <= self.free:
            self.start(self.queue[0])


class Backfilling(Model):
    def decide(self):
        super().decide()
        if not self.queue:
            return
        needed = self.size(self.queue[0][1])
        free_at = {
            end: self.free + sum(size for other, size in self.running.values() if other <= end)
            for end, _ in self.running.values()
        }
        shadow = min(end for end, free in free_at.items() if free >= needed)
        spare = free_at[shadow] - needed
        for entry in self.queue[1:]:
            size, in_time = self.size(entry[1]), self.env.now + self.work.duration_ns[entry[1]] <= shadow
            if size <= self.free and (in_time or size <= spare):
                spare -= 0 if in_time else size
                self.start(entry)


JOBS = {
    "items": 300,
    "arrival": {"dist": "exponential", "mean": 20},
    "duration": {"dist": "lognormal", "mean": 40},
    "size": {"dist": "uniform", "min": 1, "max": 9},
}
# Enough waiting and running jobs to outgrow the plain arrays that EASY keeps for a few.
CROWD = JOBS | {"arrival": {"dist": "exponential", "mean": 0.1}}
TASKS = {
    "items": 400,
    "duration": {"dist": "exponential", "mean": 10},
    "graph": {"shape": "layers", "width": 40, "parents": 2},
}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("kind", "site", "system", "workload", "model", "capacity"),
    [
        ("batch", "job", {"processors": 12, "scheduling": "fcfs"}, JOBS, Model, 12),
        ("batch", "job", {"processors": 12, "scheduling": "easy"}, JOBS, Backfilling, 12),
        ("batch", "job", {"processors": 250, "scheduling": "easy"}, CROWD, Backfilling, 250),
        ("scheduler", "task", {"workers": 9}, TASKS, Model, 9),
        ("scheduler", "task", {"workers": 3, "threads": 3}, TASKS, Model, 9),
    ],
    ids=["fcfs", "easy", "easy-crowd", "workers", "threads"],
)
def test_agrees_item_for_item(kind, site, system, workload, model, capacity, seed):
    made = variant(
        kind,
        system=system,
        workload=workload,
        faults={"flaky": {"site": site, "effect": "fail", "rate": RATE}},
        policies={
            site: [{"kind": "retry", "attempts": ATTEMPTS, "backoff": BACKOFF_NS / 1e9}, {"kind": "isolate"}]
        },
    )
    ours = simulate(made, seed, Watch(times=True)).items
    status, start_ns, end_ns, attempts = zip(
        *model(kind_named(kind).workload(made.plan, seed), capacity, seed).rows, strict=True
    )
    ran = ours["status"] != "skipped"
    assert ours["status"].tolist() == list(status) and "failed" in status
    assert ours["attempts"].tolist() == list(attempts)
    np.testing.assert_array_equal(ours["start_s"][ran], np.array(start_ns)[ran].astype(np.int64) / 1e9)
    np.testing.assert_array_equal(ours["end_s"][ran], np.array(end_ns)[ran].astype(np.int64) / 1e9)
