"""A resource's life is the same on every system. Each expected value is worked out by hand."""

import pytest
from support import judged_run, outcome
from verdicts.one_job import RETRY, about, at_resource, at_work, on_every_kind, policy, run_job

from chaos._engine.outcome import entries


@on_every_kind
def test_a_restart_keeps_the_resource_down_for_its_time(kind):
    crash = at_resource("crash", during=[60, 61])
    run = run_job(kind, 360, faults=[crash], work=[RETRY], resource=[policy("restart", after=1000)])
    assert not run.violated and run.metrics["makespan_s"] == about(60 + 1000 + 360)


@on_every_kind
def test_a_restart_that_the_work_asks_for_takes_its_time_too(kind):
    run = run_job(kind, 100, faults=[at_work("fail", attempts=[1])], work=[policy("restart", after=500)])
    assert not run.violated and run.metrics["makespan_s"] == about(100 + 500 + 100)


@on_every_kind
def test_a_window_crashes_a_resource_once_as_it_opens(kind):
    run = run_job(kind, 200, faults=[at_resource("crash", during=[100, 2500])], work=[RETRY])
    assert (run.hits, run.metrics["attempts"], run.metrics["makespan_s"]) == ({"f0": 1}, 2, about(300))


@on_every_kind
@pytest.mark.parametrize(
    "when", [{"every": 400, "during": [0, 500]}, {"during": [400, 401]}], ids=["tick", "window"]
)
@pytest.mark.parametrize(
    ("effect", "makespan_s"), [("hang", 1200 + 1000), ("fail", 400 + 1000), ("delay", 1050)]
)
def test_a_fault_on_the_clock_hits_work_that_is_running(kind, when, effect, makespan_s):
    fault = at_resource(effect, **when, **({"by": 50} if effect == "delay" else {}))
    run = run_job(kind, 1000, faults=[fault], work=[policy("timeout", after=1200), RETRY | {"backoff": 1}])
    assert (run.hits, run.violated, run.metrics["makespan_s"]) == ({"f0": 1}, [], about(makespan_s))


def test_a_daily_hang_of_a_node_stops_a_long_job():
    faults = {"it": {"site": "node", "effect": "hang", "every": "1d"}}
    run = judged_run(
        "batch", system={"processors": 8}, workload={"items": 1, "size": 8, "duration": "48d"}, faults=faults
    )
    assert run.hits == {"it": 1} and run.evidence["completes"].startswith("deadlock at 1d00h")


@pytest.mark.parametrize("kind", ["batch", "runner", "scheduler"])
def test_a_quarantined_resource_crashes_no_more(kind):
    lemon = at_resource("crash", resources=[0], every=100)
    run = run_job(kind, 1000, count=2, faults=[lemon], work=[RETRY], resource=[policy("quarantine")])
    assert (run.hits, run.metrics["failures_reported"], run.violated) == ({"f0": 1}, 1, [])


def test_work_that_ends_on_the_stroke_of_a_crash_is_done():
    run = run_job("batch", 600, faults=[at_resource("crash", every=600)], workload={"items": 3})
    assert (run.violated, run.metrics["attempts"], run.metrics["makespan_s"]) == ([], 3, 1800)


def test_all_that_fails_during_a_restart_shares_it():
    run = judged_run(
        "batch",
        system={"processors": 8, "node_size": 8},
        workload={"items": 8, "duration": 600},
        faults={"one": {"site": "job", "effect": "fail", "items": [0], "attempts": [1], "into": 60}},
        policies={"job": [policy("restart", limit=2, after=10)]},
    )
    assert (run.violated, run.metrics["node_crashes"], run.metrics["makespan_s"]) == ([], 1, 60 + 10 + 600)


def test_ticks_confined_to_one_node_of_many_strike_only_that():
    """A search of the machine at each tick would take minutes."""
    run = outcome(
        "batch",
        system={"processors": 1_000_000, "repair": 1},
        workload={"items": 1, "duration": 1_000_001.5},
        faults={"it": {"site": "node", "effect": "crash", "every": 10, "resources": [999_999]}},
    )
    assert run.hits == {"it": 100_000} and set(entries(run.ledger.hits)["resource"]) == {999_999}


def test_ticks_fall_evenly_on_the_few_machines_that_exist():
    run = outcome(
        "pipeline",
        system={"min_nodes": 4, "max_nodes": 100_000, "provision": 0},
        workload={"items": 1, "duration": 1, "arrival": 0},
        faults={
            "ticks": {"site": "node", "effect": "crash", "every": 1},
            "slow": {"site": "transfer", "effect": "delay", "by": 4000},
        },
        policies={"node": [policy("restart", after=0, limit=10_000)]},
    )
    struck = entries(run.ledger.hits)["resource"].tolist()
    assert [struck.count(node) for node in range(4)] == pytest.approx(
        [1005] * 4, abs=4 * (4020 * 3 / 16) ** 0.5
    )


@on_every_kind
def test_a_crashed_resource_that_its_work_restarts_is_not_replaced_meanwhile(kind):
    """It is down from 20 s to 120 s, so the second crash finds nothing to strike."""
    faults = [at_work("crash", attempts=[1], into=20), at_resource("crash", during=[50, 51])]
    run = run_job(kind, 40, faults=faults, work=[policy("restart", after=100)])
    assert (run.hits, run.metrics["makespan_s"]) == ({"f0": 1, "f1": 0}, about(20 + 100 + 40))
