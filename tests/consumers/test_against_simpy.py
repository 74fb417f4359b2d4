"""`consumers` against an independent SimPy model on the same draws, record for record."""

import random
from collections import Counter
from itertools import accumulate

import numpy as np
import pytest
from chaos._core.kernel.clock import Ending
from chaos._core.records.ledger import ItemState
from simpy_consumers import Model, Trouble
from support import variant

from chaos._campaign.one_run import simulate
from chaos._engine import kind_named
from chaos._engine.plan import Watch


def exponential(mean):
    return {"dist": "exponential", "mean": mean}


def drawn_case(commit, seed):
    """No span is a multiple of another, so that the order of simultaneous events does not matter."""
    pick = random.Random(f"{commit} {seed}").choice
    system = {
        "commit": commit,
        "partitions": pick([1, 3, 7]),
        "consumers": pick([1, 2, 4]),
        "batch": pick([1, 5, 12]),
        "prefetch": pick([0, 0, 2]),
        "fence": pick(["nothing", "commits", "writes"]),
        "await_commit": pick([True, False]),
        "fetch_time": pick([0, exponential(0.3)]),
        "commit_time": pick([0, exponential(0.7)]),
        "heartbeat": 1.0000013,
        "session_timeout": 4.3000007,
        "rebalance": pick([0.1100003, 2.7000011]),
        "replace": pick([1.9000001, 13.300017]),
        "static_membership": pick([True, False]),
        **pick([{}, {"skew": 1.2}]),
        **pick([{}, {}, {"retention": 40}]),
        **pick([{}, {}, {"poll_timeout": 14.1}]),
    }
    # A record that both faults hit is the kernel's matter, so each case has one.
    faults, trouble = pick(
        [
            (
                {"dies": {"site": "process", "effect": "crash", "rate": 0.03, "into": 0.2000003}},
                Trouble(death_rate=0.03, dies_after_ns=200_000_300),
            ),
            (
                {"pauses": {"site": "consumer", "effect": "delay", "rate": 0.03, "by": 11.700019}},
                Trouble(pause_rate=0.03, pause_ns=11_700_019_000),
            ),
        ]
    )
    workload = {"items": 200, "duration": exponential(0.5), "arrival": pick([0, exponential(0.4)])}
    return variant("consumers", system=system, workload=workload, faults=faults), trouble


def seconds(times_ns):
    return [np.nan if time_ns is None else time_ns / 1e9 for time_ns in times_ns]


@pytest.mark.parametrize("commit", ["before", "after", "transactional"])
def test_record_for_record(commit):
    seen = Counter()
    for seed in range(60):
        made, trouble = drawn_case(commit, seed)
        ours = simulate(made, seed, Watch(times=True))
        assert ours.ending == Ending.FINISHED, seed
        model = Model(
            made.plan.settings, kind_named("consumers").workload(made.plan, seed), seed, trouble
        ).run()
        effects = (ours.states & ItemState.EFFECT_MASK) // ItemState.ONE_EFFECT
        np.testing.assert_array_equal(ours.items["start_s"], seconds(model.started), f"seed {seed}")
        np.testing.assert_array_equal(ours.items["end_s"], seconds(model.done), f"seed {seed}")
        np.testing.assert_array_equal(ours.items["attempts"], model.attempts, f"seed {seed}")
        np.testing.assert_array_equal(effects, np.minimum(model.effects, 2), f"seed {seed}")
        expected = {
            "lost": model.effects.count(0),
            "duplicates": sum(max(count - 1, 0) for count in model.effects),
            "out_of_order": sum(
                record < newest
                for order in model.first_effects
                for record, newest in zip(order, accumulate(order, max), strict=True)
            ),
        }
        assert {name: ours.metrics[name] for name in expected} == expected, seed
        assert ours.end_ns == model.env.now, seed
        assert abs(ours.metrics["rebalances"] - model.rebalances) <= 1, seed  # one may begin as the run ends
        seen.update({name: ours.metrics[name] for name in ("lost", "duplicates", "expired", "fenced")})
    assert min(seen.values()) > 0, "the cases no longer reach every way to lose or repeat a record"
