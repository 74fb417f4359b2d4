"""A run is called stuck only if it is."""

import itertools

import pytest
from support import judged_run, variant
from verdicts.one_job import ISOLATE, RETRY, about, at_resource, at_work, on_every_kind, policy, run_job

from chaos._campaign.one_run import run_once

DAY = 86_400
FOR_EVER = policy("retry", attempts=1_000_000)
# A pool of 50 pilots has 100,000 events in 16 hours, and a runner that polls every second in 28.
BUSY_POOL = {"pilots": 50, "min_pilots": 50}
HANGS_ONCE = {"it": {"site": "job", "effect": "hang", "items": [0], "attempts": [1]}}


@pytest.mark.parametrize("kind", ["batch", "scheduler"])
def test_a_job_that_ends_on_the_instant_of_a_tick_leaves_no_deadlock(kind):
    for duration, every, repair in itertools.product(
        (600, 1800, 3600), (60, 300, 600, 3600), (0, 30, 300, 600)
    ):
        run = run_job(
            kind,
            duration,
            count=4,
            system={"repair" if kind == "batch" else "replace": repair},
            workload={"items": 3, "graph": {"shape": "chain"}},
            faults=[at_resource("crash", every=every, resources=[3], during=[0, 3 * duration])],
            work=[FOR_EVER],
        )
        assert (run.violated, run.metrics["succeeded"]) == ([], 3)


def test_a_chain_beside_an_idle_node_that_keeps_crashing_takes_its_own_time():
    chain, ticks = {"items": 3, "graph": {"shape": "chain"}}, at_resource("crash", every="10m", resources=[3])
    run = run_job("batch", "1h", count=4, system={"repair": "5m"}, workload=chain, faults=[ticks])
    assert (run.violated, run.metrics["makespan_s"]) == ([], 3 * 3600)


@on_every_kind
def test_a_crash_that_is_still_to_come_frees_hung_work(kind):
    faults = [at_work("hang", attempts=[1]), at_resource("crash", during=[1000, 1001])]
    run = run_job(kind, 100, faults=faults, work=[RETRY])
    assert (run.violated, run.metrics["makespan_s"]) == ([], about(1100))


def test_ticks_that_cannot_reach_hung_work_leave_the_deadlock():
    faults = [at_work("hang"), at_resource("crash", every=600, resources=[1])]
    run = run_job("batch", 100, count=2, faults=faults, work=[RETRY])
    assert run.evidence["completes"].startswith("deadlock at 0s")


@pytest.mark.parametrize(
    ("policies", "days"),
    [
        ([policy("timeout", after="2d"), RETRY], 2),
        ([policy("hedge", after="3d")], 3),
        ([policy("timeout", after="1h"), policy("retry", backoff="4d")], 4),
        ([policy("reconcile", every="1m"), policy("timeout", after="2d"), RETRY], 2),
        ([policy("timeout", after="1h"), policy("restart", after="3d")], 3),
    ],
)
def test_waiting_for_a_policy_is_no_spin(policies, days):
    workload = {"items": 1, "duration": 600}
    run = judged_run(
        "pool", system=BUSY_POOL, workload=workload, faults=HANGS_ONCE, policies={"job": policies}
    )
    assert not run.violated and days <= run.metrics["makespan_s"] / DAY < days + 0.3


def test_waiting_for_a_repair_is_no_spin():
    run = judged_run(
        "runner",
        system={"processors": 1, "repair": "3d", "poll_every": 1},
        workload={"items": 1, "duration": 60},
        faults={"it": {"site": "job", "effect": "crash", "attempts": [1], "into": 30}},
        policies={"job": [RETRY]},
    )
    assert not run.violated and run.metrics["makespan_s"] == about(5 + 30 + 3 * DAY + 60)


def test_waiting_for_a_slow_step_beside_the_work_is_no_spin():
    faults = {"it": {"site": "status", "effect": "delay", "by": "9d", "nth": [1]}}
    run = judged_run("pool", system=BUSY_POOL, workload={"items": 1, "duration": 60}, faults=faults)
    assert not run.violated and run.metrics["makespan_s"] > 9 * DAY


def test_a_long_attempt_after_many_failures_is_no_spin():
    faults = [at_work("fail", into=0, during=[0, 1000])]
    run = run_job("runner", DAY, faults=faults, work=[FOR_EVER])
    assert run.metrics["attempts"] > 1000 and not run.violated


def test_a_retry_that_gives_up_in_the_end_is_followed_to_it():
    run = run_job("batch", 0, faults=[at_work("fail")], work=[policy("retry", attempts=300_000), ISOLATE])
    assert (run.violated, run.metrics["attempts"], run.metrics["failed"]) == ([], 300_000, 1)


def test_waiting_for_a_breaker_to_cool_down_is_no_spin():
    work = [policy("breaker", failures=1, cooldown="5d"), FOR_EVER | {"backoff": 1, "factor": 1}]
    run = run_job("batch", 10, faults=[at_work("fail", nth=[1])], work=work)
    assert (run.violated, run.metrics["makespan_s"]) == ([], 10 + 5 * DAY + 10)


def test_waiting_out_a_window_that_an_event_opened_is_no_spin():
    fault = at_work("fail", into=1, during={"after": "job", "lasts": "5d"})
    run = run_job("batch", 10, workload={"items": 2}, faults=[fault], work=[FOR_EVER])
    assert (run.violated, run.metrics["makespan_s"]) == ([], 10 + 5 * DAY + 10)


@on_every_kind
@pytest.mark.parametrize(
    ("faults", "work"),
    [
        ([at_work("fail")], [FOR_EVER]),
        ([at_work("hang")], [policy("reconcile", every=1)]),
        ([at_work("hang")], [policy("timeout", after=2), FOR_EVER]),
        ([at_resource("crash", every=0.9)], [FOR_EVER]),
    ],
    ids=["fails", "is asked after", "times out", "crashes"],
)
def test_a_real_spin_is_caught_early(kind, faults, work):
    run = run_job(kind, 1, faults=faults, work=work)
    assert run.evidence["completes"].startswith("spinning") and run.metrics["events"] < 1_000_000


def test_running_out_of_patience_is_an_error_that_names_the_setting():
    def wait(patience):
        system = {"poll_every": 1, "patience": patience}
        return run_once(variant("runner", system=system, workload={"items": 1, "duration": 400_000}), 0)

    run = wait(300_000)
    assert "the harness stopped the run" in run.error and "system.patience" in run.error and not run.violated
    assert (wait(500_000).error, wait(500_000).violated) == (None, [])
