"""What users' own Python costs: a SimPy model on our environment, and a policy."""

import random

import pytest
import simpy
from measure import in_turns
from support import variant

import chaos.simpy
from chaos._campaign.one_run import simulate


def queueing(env, customers):
    """M/M/100 at 90% load, with a process for each customer."""
    rng, servers, waits = random.Random(1), simpy.Resource(env, 100), []

    def customer():
        start = env.now
        with servers.request() as turn:
            yield turn
            waits.append(env.now - start)
            yield env.timeout(rng.expovariate(1))

    def arrivals():
        for _ in range(customers):
            yield env.timeout(rng.expovariate(90))
            env.process(customer())

    env.process(arrivals())
    env.run()
    return env.now, sum(waits)


def timers(env, timeouts):
    """A thousand processes that only sleep."""
    rng = random.Random(1)

    def sleeper():
        for _ in range(timeouts // 1000):
            yield env.timeout(rng.random())

    for _ in range(1000):
        env.process(sleeper())
    env.run()
    return env.now


@pytest.mark.parametrize(("model", "size"), [(queueing, 10_000), (timers, 100_000)])
@in_turns(15)
def test_unmodified_simpy_model(bench, model, size):
    n = bench.size(size, quick=2000)
    ours = bench.time("chaos-sim", lambda: model(chaos.simpy.Environment(), n), items=n)
    peer = bench.time("SimPy", lambda: model(simpy.Environment(), n), items=n)
    assert ours.answer == peer.answer
    bench.faster(f"Unmodified SimPy model: {model.__name__}", ours, peer, floor=1)


RETRY = """
import chaos

class Retry(chaos.Policy):
    def __init__(self, attempts):
        self.attempts = attempts

    def on_failure(self, attempt):
        if attempt.number < self.attempts:
            return attempt.retry()
"""


@in_turns(15)
def test_policy_in_python(bench, tmp_path):
    (tmp_path / "retry.py").write_text(RETRY)

    def timed(side, kind):
        made = variant(
            "batch",
            workload={"items": bench.size(100_000, quick=2000)},
            faults={"flaky": {"site": "job", "effect": "fail", "rate": 0.9}},
            policies={"job": [{"kind": kind, "attempts": 1000}]},
        )
        return bench.time(side, lambda: simulate(made, 0))

    python, compiled = timed("Python", f"{tmp_path / 'retry.py'}:Retry"), timed("compiled", "retry")
    assert python.answer.digest == compiled.answer.digest
    calls = python.answer.hits["flaky"]
    bench.figure(
        "A policy in Python",
        "extra cost of a call",
        (python.seconds - compiled.seconds) / calls * 1e9,
        unit="ns",
        lower_is_better=True,
        detail=f"`retry` rewritten, against the compiled one, over {calls:,} calls",
    )
