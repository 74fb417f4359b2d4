"""Small cases of the scheduler, runner, pool and pipeline whose judged_run can be worked out by hand."""

import pytest
from support import judged_run, outcome

ISOLATE = [{"kind": "isolate"}]
CHAIN = {"items": 4, "duration": 10, "output": "100MB", "graph": {"shape": "chain"}}


def test_a_chain_stays_with_its_data():
    metrics = judged_run("scheduler", system={"bandwidth": "1MB"}, workload=CHAIN).metrics
    assert (metrics["transfers"], metrics["makespan_s"]) == (0, 40)


def test_a_join_fetches_the_inputs_that_are_elsewhere():
    metrics = judged_run(
        "scheduler", system={"bandwidth": "50MB"}, workload=CHAIN | {"graph": {"shape": "fan-in"}}
    ).metrics
    assert (metrics["transfers"], metrics["transferred_bytes"], metrics["makespan_s"]) == (
        2,
        2e8,
        10 + 2 * 2 + 10,
    )


def test_lost_results_are_recomputed_with_their_lost_inputs():
    faults = {"it": {"site": "worker", "effect": "crash", "items": [3], "attempts": [1], "into": 5}}
    run = judged_run("scheduler", system={"workers": 1, "replace": 7}, workload=CHAIN, faults=faults)
    assert (run.metrics["recomputed"], run.metrics["makespan_s"], run.violated) == (3, 35 + 7 + 40, [])


def test_a_task_fails_on_its_workers_fourth_death():
    faults = {"it": {"site": "task", "effect": "crash", "items": [0]}}
    run = outcome(
        "scheduler", system={"report": False}, workload=CHAIN, faults=faults, policies={"task": ISOLATE}
    )
    assert run.metrics["worker_deaths"] == 4 and run.items["status"].tolist() == [
        "failed",
        "skipped",
        "skipped",
        "skipped",
    ]


@pytest.mark.parametrize(("blame", "failed"), [("assigned", 3), ("running", 1)])
def test_whom_the_death_limit_blames(blame, failed):
    system = {"workers": 1, "queue_depth": 2, "blame": blame, "report": False}
    faults = {"it": {"site": "task", "effect": "crash", "items": [0]}}
    assert (
        judged_run(
            "scheduler", system=system, workload={"items": 9}, faults=faults, policies={"task": ISOLATE}
        ).metrics["failed"]
        == failed
    )


def test_a_damaged_input_damages_the_result():
    faults = {"it": {"site": "transfer", "effect": "truncate", "nth": [1]}}
    run = judged_run("scheduler", workload=CHAIN | {"graph": {"shape": "fan-in"}}, faults=faults)
    assert run.evidence["truthful"].endswith("first: task 3")


def test_the_report_sums_the_spans():
    assert judged_run("scheduler", workload=CHAIN).metrics["report_compute_s"] == 40


def test_the_runner_holds_all_but_max_jobs():
    run = outcome("runner", system={"max_jobs": 3}, workload={"items": 20})
    assert run.metrics["most_held"] == 17
    assert {gauge.name: gauge.peak for gauge in run.ledger.gauges}["tests under way"] == 3


@pytest.mark.parametrize(("cancel_fails", "violated"), [(0, []), (1, ["no-leaks"])])
def test_a_job_that_times_out_is_cancelled_or_else_left_behind(cancel_fails, violated):
    run = judged_run(
        "runner",
        workload={"items": 5, "duration": 20},
        faults={
            "it": {"site": "job", "effect": "hang", "items": [1]},
            "deaf": {"site": "cancel", "effect": "fail", "rate": cancel_fails},
        },
        policies={"job": [{"kind": "timeout", "after": "5m"}, *ISOLATE], "cancel": ISOLATE},
    )
    assert (run.metrics["failed"], run.violated) == (1, violated)


def test_a_slow_submission_starts_a_job_that_was_given_up_and_is_then_cancelled():
    run = outcome(
        "runner",
        system={"build": 5, "submit": 180},
        workload={"items": 1, "duration": 60},
        policies={"job": [{"kind": "timeout", "after": 90}, *ISOLATE]},
    )
    assert [run.items[name][0] for name in ("status", "end_s", "start_s")] == ["failed", 5 + 90, 5 + 180]
    assert run.visits["cancel"] == 1


def test_the_runner_learns_of_a_failure_only_by_polling():
    run = outcome(
        "runner",
        system={"build": 0, "submit": 0, "poll_every": 60},
        workload={"items": 1, "duration": 10},
        faults={"it": {"site": "job", "effect": "fail"}},
        policies={"job": ISOLATE},
    )
    assert run.items["end_s"].tolist() == [60]


def test_a_pilot_takes_jobs_two_heartbeats_after_its_machine_comes():
    run = outcome("pool", system={"pilots": 1, "provision": 100}, workload={"items": 1})
    assert run.items["start_s"].tolist() == [100 + 2 * 60]


def test_a_busy_pool_grows_to_its_greatest_size_and_winds_down_without_draining_busy_pilots():
    run = judged_run("pool", system={"pilots": 2, "max_pilots": 7})
    assert (run.metrics["most_pilots"], run.metrics["drained_busy"], run.violated) == (7, 0, [])


def test_a_pools_hours_are_its_jobs_and_its_idle_slots():
    metrics = judged_run("pool", workload={"items": 60, "duration": "30m"}).metrics
    assert metrics["pilot_hours"] * 4 == pytest.approx(30 + metrics["idle_slot_hours"])


def test_an_empty_status_reads_as_idle_pilots_and_a_failed_one_keeps_the_cache():
    def drained_busy(**fault):
        faults = {"it": {"site": "status", "during": ["20m", "30m"], **fault}}
        return judged_run("pool", faults=faults, policies={"status": ISOLATE}).metrics["drained_busy"]

    assert drained_busy(effect="fail") == 0 < drained_busy(effect="drop", silent=True)


def test_a_repeated_request_leaks_a_machine():
    assert (
        judged_run("pool", faults={"it": {"site": "provision", "effect": "duplicate", "nth": [1]}})
        .evidence["no-leaks"]
        .endswith("left at the end: pilots 1")
    )


@pytest.mark.parametrize(
    ("min_nodes", "makespan_s", "node_s"), [(0, 3600 + 300 + 10 + 11, 10 + 120 + 10 + 11), (1, 3621, 3621)]
)
def test_scaling_to_zero_saves_node_hours_and_costs_time(min_nodes, makespan_s, node_s):
    metrics = judged_run(
        "pipeline", system={"min_nodes": min_nodes}, workload=CHAIN | {"items": 2, "arrival": "1h"}
    ).metrics
    assert (metrics["makespan_s"], metrics["node_hours"] * 3600) == pytest.approx((makespan_s, node_s))


def test_a_pipeline_never_passes_max_nodes():
    assert (
        judged_run(
            "pipeline", system={"max_nodes": 3}, workload={"items": 50, "graph": {"shape": "none"}}
        ).metrics["most_nodes"]
        == 3
    )


def test_reuse_ignores_the_datas_content():
    system = {"reuse": True, "cached": 1, "changed": 0.5}
    run = judged_run("pipeline", system=system)
    assert (run.metrics["node_hours"], run.metrics["reused"], run.violated) == (0, 20, ["truthful"])
    checked = judged_run(
        "pipeline", system=system, policies={"step": [{"kind": "verify"}, {"kind": "retry"}]}
    )
    assert checked.violated == [] and checked.metrics["node_hours"] > 0


@pytest.mark.parametrize("rate", [1, 0.1])
def test_each_tick_of_a_crash_by_the_clock_has_one_chance(rate):
    run = judged_run(
        "batch",
        system={"processors": 1000, "repair": 1},
        workload={"items": 2, "arrival": 100_001, "duration": 0},
        faults={"ticks": {"site": "node", "effect": "crash", "every": 10, "rate": rate}},
    )
    assert run.hits["ticks"] == pytest.approx(10_000 * rate, abs=4 * (10_000 * rate * (1 - rate)) ** 0.5)


def test_a_job_reported_as_done_while_it_runs_is_a_lie_though_it_ends_well():
    early = {"site": "poll", "effect": "corrupt", "value": "COMPLETED", "nth": [1]}
    run = judged_run("runner", workload={"items": 2, "duration": 100}, faults={"early": early})
    assert run.evidence == {"truthful": "1 of 2 tests reported as done too early; first: test 0"}


def test_a_deduplicated_job_verifies_by_the_earlier_result():
    run = judged_run(
        "runner",
        workload={"items": 1, "duration": 100},
        faults={
            "slow": {"site": "job", "effect": "delay", "by": 50, "nth": [1]},
            "runs-on": {"site": "cancel", "effect": "fail", "silent": True},
        },
        policies={
            "job": [
                {"kind": "deduplicate"},
                {"kind": "verify"},
                {"kind": "timeout", "after": 120},
                {"kind": "retry"},
            ]
        },
    )
    assert run.violated == [] and run.metrics["attempts"] == 2


@pytest.mark.parametrize("kind", ["runner", "scheduler"])
def test_a_report_that_fails_silently_is_a_lie_unless_it_is_verified(kind):
    faults = {"unwritten": {"site": "report", "effect": "fail", "silent": True, "nth": [1]}}
    assert judged_run(kind, faults=faults).violated == ["truthful"]
    assert (
        judged_run(kind, faults=faults, policies={"report": [{"kind": "verify"}, {"kind": "retry"}]}).violated
        == []
    )


@pytest.mark.parametrize(("kind", "site"), [("pool", "job"), ("pipeline", "step")])
def test_scaling_replaces_quarantined_machines(kind, site):
    run = judged_run(
        kind,
        workload={"items": 100},
        faults={"flaky": {"site": site, "effect": "fail", "attempts": [1]}},
        policies={site: [{"kind": "quarantine"}]},
    )
    assert (run.metrics["succeeded"], run.metrics["attempts"]) == (100, 200)
    assert run.violated == ["attributed"]  # the machines were not to blame


def test_a_sound_transfer_does_not_mend_a_damaged_output():
    run = judged_run("pipeline", faults={"bad": {"site": "step", "effect": "truncate", "items": [0]}})
    assert "damaged" in run.evidence["truthful"]
