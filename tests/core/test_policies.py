"""Each policy has a case where it helps and one where it harms: none is free, and none knows all."""

import numpy as np
import pytest
from chaos._core.records.ledger import What
from support import judged_run, outcome, variant

from chaos._campaign.one_run import simulate
from chaos._engine.outcome import entries
from chaos._engine.plan import Watch
from chaos._scenario.policies import POLICIES

RETRY, ISOLATE = {"kind": "retry", "attempts": 5}, {"kind": "isolate"}
JOBS = {"system": {"processors": 10}, "workload": {"items": 200, "duration": 60}}


def case(kind, site, fault, policy, measure, beside=(), **sections):
    """`measure` is a check or a metric, where more is worse. The policy goes before those beside it."""

    def measured(policies):
        faults = {"it": {"site": site, **fault}} if fault else {}
        run = judged_run(
            kind, faults=faults, policies={site: policies}, **(JOBS if kind == "batch" else {}) | sections
        )
        assert all(run.hits.values())
        return run.metrics.get(measure, measure in run.violated)

    return lambda: (measured([policy, *beside]), measured(list(beside)))


FLAKY = {"effect": "fail", "rate": 0.2}
BAD_NODE = {"effect": "fail", "resources": [0], "into": 1}
LOST_REPLY = {"effect": "fail", "after_effect": True, "nth": [3]}
GARBLED = {"effect": "corrupt", "value": "error", "during": ["20m", "30m"]}
OUTAGE = {"effect": "fail", "during": [0, "10m"]}
CRASHES = {"effect": "crash", "rate": 0.7}
ONCE = {"nth": [3]}

HELPS = {
    "retry": case("batch", "job", FLAKY, RETRY, "failed", [ISOLATE]),
    "timeout": case(
        "batch", "job", {"effect": "hang", **ONCE}, {"kind": "timeout", "after": 90}, "completes", [RETRY]
    ),
    "watchdog": case(
        "batch",
        "job",
        {"effect": "hang", "into": 30, **ONCE},
        {"kind": "watchdog", "after": 5},
        "completes",
        [RETRY],
    ),
    "isolate": case("batch", "job", FLAKY, ISOLATE, "lost"),
    "annotate": case("stream", "read", FLAKY, {"kind": "annotate"}, "attributed"),
    "fallback": case("pool", "ratio", GARBLED, {"kind": "fallback"}, "completes"),
    "verify": case("batch", "job", {"effect": "corrupt", **ONCE}, {"kind": "verify"}, "truthful", [RETRY]),
    "atomic": case(
        "pipeline",
        "transfer",
        {"effect": "truncate", "message": "reset", **ONCE},
        {"kind": "atomic"},
        "truthful",
        [RETRY],
        system={"reuse": True},
    ),
    "deduplicate": case("runner", "submit", LOST_REPLY, {"kind": "deduplicate"}, "no-duplicates", [RETRY]),
    "reconcile": case(
        "batch", "job", {"effect": "drop", "after_effect": True, **ONCE}, {"kind": "reconcile"}, "completes"
    ),
    "quarantine": case("batch", "job", BAD_NODE, {"kind": "quarantine"}, "failed", [RETRY, ISOLATE]),
    "hedge": case(
        "batch", "job", {"effect": "delay", "by": "1d", **ONCE}, {"kind": "hedge", "after": 90}, "makespan_s"
    ),
    "breaker": case(
        "batch",
        "job",
        OUTAGE,
        {"kind": "breaker", "cooldown": "5m"},
        "wasted_processor_hours",
        [RETRY | {"attempts": 9, "backoff": 30}],
    ),
    "checkpoint": case(
        "batch",
        "job",
        CRASHES,
        {"kind": "checkpoint", "every": 5, "cost": 0.1},
        "makespan_s",
        [RETRY | {"attempts": 99}],
        system={"processors": 10, "repair": 0},
    ),
    "restart": case("stream", "read", {"effect": "crash", **ONCE}, {"kind": "restart"}, "completes", [RETRY]),
}
HARMS = {
    "retry": case("batch", "job", LOST_REPLY, RETRY, "no-duplicates", [ISOLATE]),
    "timeout": case(
        "batch",
        "job",
        {"effect": "delay", "by": 40, "items": [3]},
        {"kind": "timeout", "after": 90},
        "failed",
        [ISOLATE],
    ),
    # Work that is done, and only slow to say so, looks stalled.
    "watchdog": case(
        "batch",
        "job",
        {"effect": "delay", "by": 40, "after_effect": True, "attempts": [1]},
        {"kind": "watchdog", "after": 5},
        "no-duplicates",
        [RETRY],
    ),
    # It hides that all is failing, where a retry behind it would have saved every job.
    "isolate": case("batch", "job", FLAKY, ISOLATE | {"budget": 1000}, "failed", [RETRY | {"attempts": 20}]),
    # The cause that it makes up matches a retry's filter, so work that was done is done again.
    "annotate": case(
        "batch",
        "job",
        LOST_REPLY | {"message": ""},
        {"kind": "annotate", "cause": "transient"},
        "no-duplicates",
        [RETRY | {"on": "transient"}, ISOLATE],
    ),
    "fallback": case("pool", "ratio", GARBLED, {"kind": "fallback", "value": 0}, "drained_busy", [ISOLATE]),
    "verify": case("batch", "job", None, {"kind": "verify", "cost": 30}, "makespan_s"),
    "atomic": case("batch", "job", None, {"kind": "atomic", "cost": 5}, "makespan_s"),
    "deduplicate": case("batch", "job", None, {"kind": "deduplicate", "cost": 5}, "makespan_s"),
    "reconcile": case(
        "batch", "job", FLAKY, {"kind": "reconcile", "cost": "10m"}, "makespan_s", [RETRY, ISOLATE]
    ),
    # Failures that are no node's fault use up all the nodes.
    "quarantine": case("batch", "job", FLAKY, {"kind": "quarantine"}, "completes", [RETRY, ISOLATE]),
    "hedge": case(
        "batch",
        "job",
        None,
        {"kind": "hedge", "after": 10},
        "wasted_processor_hours",
        system={"processors": 400},
    ),
    "breaker": case(
        "batch", "job", {"effect": "fail", "items": list(range(10))}, {"kind": "breaker"}, "failed", [ISOLATE]
    ),
    "checkpoint": case("batch", "job", None, {"kind": "checkpoint", "every": 5, "cost": 2}, "makespan_s"),
    # The other jobs on the node die with it.
    "restart": case(
        "batch",
        "job",
        {"effect": "fail", "into": 5, **ONCE},
        {"kind": "restart"},
        "attempts",
        [RETRY],
        system={"processors": 10, "node_size": 5},
    ),
}


@pytest.mark.parametrize("name", POLICIES)
def test_helps(name):
    with_it, without = HELPS[name]()
    assert with_it < without


@pytest.mark.parametrize("name", POLICIES)
def test_harms(name):
    with_it, without = HARMS[name]()
    assert with_it > without


def pauses(**retry):
    """For each of 2,000 jobs that take no time and always fail, the pauses before its three retries."""
    made = variant(
        "batch",
        workload={"items": 2000, "duration": 0},
        faults={"it": {"site": "job", "effect": "fail"}},
        policies={"job": [{"kind": "retry", "attempts": 4, "backoff": 8, **retry}, ISOLATE]},
    )
    trace = entries(simulate(made, 0, Watch(trace=True)).trace)
    starts = np.sort(trace[trace["what"] == What.BEGAN], order=["item", "time_ns"])["time_ns"]
    return np.diff(starts.reshape(2000, 4)) / 1e9


def test_backoff_grows_by_its_factor_up_to_its_cap():
    assert (pauses() == [8, 16, 32]).all()
    assert (pauses(factor=3, max_backoff=30) == [8, 24, 30]).all()


@pytest.mark.parametrize(
    ("jitter", "least", "means"),
    [
        ("full", [0, 0, 0], [4, 8, 16]),
        ("equal", [4, 8, 16], [6, 12, 24]),
        ("decorrelated", [8, 8, 8], [16, 28, 46]),
    ],
)
def test_jitter(jitter, least, means):
    found = pauses(jitter=jitter)
    assert (found >= least).all() and found.mean(axis=0) == pytest.approx(means, rel=0.06)


def failing(policies, **fault):
    return judged_run(
        "batch", faults={"it": {"site": "job", "effect": "fail", **fault}}, policies={"job": policies}, **JOBS
    )


def test_a_retry_budget_is_shared_and_successes_refill_it():
    assert failing([RETRY | {"budget": 7}, ISOLATE]).metrics["attempts"] == 207
    every_fourth = {"items": list(range(0, 200, 4)), "attempts": [1]}
    assert failing([RETRY | {"budget": 3}, ISOLATE], **every_fourth).metrics["failed"] == 47
    assert failing([RETRY | {"budget": 3, "refill": 1}, ISOLATE], **every_fourth).metrics["failed"] == 0


def test_a_retry_filter_looks_at_the_error():
    policies = [RETRY | {"on": ["Socket timed out"]}, ISOLATE]
    assert failing(policies, message="error: socket timed out on send").metrics["attempts"] == 1000
    assert failing(policies, message="invalid account").metrics["attempts"] == 200


def test_the_failure_after_an_isolate_budget_ends_the_run():
    assert failing([ISOLATE | {"budget": 3}], items=[1, 2, 3]).violated == []
    assert "job 4" in failing([ISOLATE | {"budget": 3}], items=[1, 2, 3, 4]).evidence["completes"]


def test_a_reply_on_the_stroke_of_its_deadline_is_in_time():
    assert judged_run("batch", policies={"job": [{"kind": "timeout", "after": 60}]}, **JOBS).violated == []


def test_a_timeout_frees_the_processor():
    run = outcome(
        "batch",
        system={"processors": 1},
        workload={"items": 2, "duration": 60},
        faults={"it": {"site": "job", "effect": "hang", "items": [0]}},
        policies={"job": [{"kind": "timeout", "after": 90}, ISOLATE]},
    )
    assert run.items["start_s"].tolist() == [0, 90] and run.items["cause"].tolist() == ["timed out", ""]


def test_the_last_good_value_has_a_greatest_age():
    def violated(max_age):
        policies = {"ratio": [{"kind": "fallback", "max_age": max_age}]}
        return judged_run(
            "pool", system={"max_pilots": 10}, faults={"it": {"site": "ratio", **GARBLED}}, policies=policies
        ).violated

    assert violated("12m") == [] and "completes" in violated("5m")


def test_a_checkpointed_job_resumes_from_its_last_save():
    run = outcome(
        "batch",
        workload={"items": 1, "duration": 100},
        faults={"it": {"site": "job", "effect": "fail", "into": 50, "attempts": [1]}},
        policies={"job": [{"kind": "checkpoint", "every": 20, "cost": 2, "restore": 7}, RETRY]},
    )
    assert run.items["end_s"].tolist() == [
        50 + 7 + 60 + 2 * 2
    ]  # 40 were saved; the rest needs two more saves


def test_a_hedge_takes_the_first_to_succeed_and_calls_off_the_other():
    run = judged_run(
        "batch",
        workload={"items": 1, "duration": 60},
        faults={"it": {"site": "job", "effect": "delay", "by": "1h", "attempts": [1]}},
        policies={"job": [{"kind": "hedge", "after": 90}]},
    )
    assert (run.metrics["makespan_s"], run.metrics["attempts"], run.violated) == (150, 2, [])


def test_policies_at_a_resources_own_site_decide_its_fate():
    def makespan(policies):
        faults = {"it": {"site": "node", "effect": "crash", "nth": [1], "into": 10}}
        run = judged_run(
            "batch",
            system={"processors": 1},
            workload={"items": 1, "duration": 60},
            faults=faults,
            policies={"job": [RETRY], "node": policies},
        )
        return run.metrics["makespan_s"], run.violated[:1]

    assert makespan([]) == (10 + 3600 + 60, [])
    assert makespan([{"kind": "restart", "after": 30}]) == (10 + 30 + 60, [])
    assert makespan([{"kind": "quarantine"}])[1] == ["completes"]


def test_the_more_specific_list_wins():
    policies = {"build": [ISOLATE], "build.direct": []}
    assert (
        "completes"
        in judged_run(
            "runner", faults={"it": {"site": "build", "effect": "fail", "nth": [1]}}, policies=policies
        ).violated
    )


@pytest.mark.parametrize("failures", [254, 255, 256, 600])
def test_hundreds_of_attempts_are_counted_exactly(failures):
    fault = {"site": "task", "effect": "fail", "items": [1], "attempts": list(range(1, failures + 1))}
    run = outcome(
        "scheduler",
        workload={"items": 3},
        faults={"it": fault},
        policies={"task": [{"kind": "retry", "attempts": 1000}]},
    )
    assert run.items["attempts"].tolist() == [1, failures + 1, 1]
