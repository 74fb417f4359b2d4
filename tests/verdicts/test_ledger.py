"""The ledger records what happened, and a policy means the same on every system."""

import pytest
from support import judged_run, outcome, variant
from verdicts.one_job import ISOLATE, RETRY, about, at_resource, at_work, on_every_kind, policy, run_job

from chaos._campaign.one_run import run_once
from chaos._campaign.verdict import verdict_of
from chaos._engine.outcome import entries


@on_every_kind
@pytest.mark.parametrize(
    "fault",
    [
        at_work("fail"),
        at_work("crash", into=80),
        at_work("corrupt"),
        at_work("duplicate"),
        at_work("drop", after_effect=True),
        at_resource("fail"),
    ],
    ids=str,
)
def test_a_fault_that_a_timeout_forestalls_is_no_hit(kind, fault):
    run = run_job(kind, 100, faults=[fault], work=[policy("timeout", after=50), ISOLATE])
    assert (run.hits, run.metrics["failed"]) == ({"f0": 0}, 1)


def test_a_fault_that_another_forestalls_is_no_hit():
    faults = [at_work("corrupt"), at_work("fail"), at_work("crash", into=10)]
    assert run_job("batch", 100, faults=faults, work=[ISOLATE]).hits == {"f0": 0, "f1": 0, "f2": 1}


def test_a_fault_that_the_end_of_the_run_forestalls_leaves_no_row():
    faults = {"it": {"site": "job", "effect": "fail"}}
    run = outcome("batch", system={"time_limit": 50}, workload={"items": 3, "duration": 100}, faults=faults)
    assert (run.hits, len(entries(run.ledger.hits)), run.ledger.last_hit_ns) == ({"it": 0}, 0, -1)


def test_recovery_counts_from_the_last_fault_that_struck(tmp_path):
    (tmp_path / "tasks.csv").write_text("id,duration\n0,1h\n1,5\n")
    run = judged_run(
        "scheduler",
        system={"workers": 2},
        workload={"file": str(tmp_path / "tasks.csv")},
        faults={"it": {"site": "task", "effect": "fail", "attempts": [1]}},
        policies={"task": [policy("timeout", after=60), policy("retry", attempts=2, backoff="30m"), ISOLATE]},
        checks={"recovers": {"within": 10}},
    )
    assert "was at 5s, and the first success came 30m05s later" in run.evidence["recovers"]


@pytest.mark.parametrize(
    ("kind", "wide"),
    [
        ("batch", {"processors": 8, "node_size": 8}),
        ("scheduler", {"threads": 8}),
        ("pool", {"slots": 8}),
        ("pipeline", {"slots": 8}),
    ],
)
def test_what_a_restart_kills_is_a_bystander_and_what_a_crash_kills_is_not(kind, wide):
    def blast(effect, first):
        return run_job(
            kind,
            600,
            system=wide,
            workload={"items": 8},
            faults=[at_work(effect, items=[0], into=60)],
            work=[*first, ISOLATE],
            checks={"blast-radius": {"max": 1}},
        ).evidence.get("blast-radius", "")

    assert blast("fail", [policy("restart", limit=1)]).startswith("7 ")
    assert blast("crash", []) == ""


@on_every_kind
def test_a_flaw_lasts_until_the_work_is_done_again(kind):
    faults = [at_work("fail", after_effect=True, attempts=[1]), at_work("corrupt", attempts=[2])]
    assert run_job(kind, 10, faults=faults, work=[RETRY]).violated == ["truthful"]
    mended = run_job(kind, 10, faults=faults, work=[policy("verify"), RETRY])
    assert (mended.violated, mended.metrics["duplicates"]) == (["no-duplicates"], 1)


@on_every_kind
def test_duplicates_are_counted_exactly(kind):
    faults = [at_work("fail", after_effect=True, attempts=[1, 2, 3, 4, 5, 6])]
    assert run_job(kind, 10, workload={"items": 2}, faults=faults, work=[RETRY]).metrics["duplicates"] == 12


@on_every_kind
def test_a_crash_of_one_attempt_does_not_undo_the_effect_of_another(kind):
    faults = [at_work("fail", after_effect=True, attempts=[1]), at_work("crash", into=5, attempts=[2])]
    assert run_job(kind, 10, faults=faults, work=[RETRY]).metrics["duplicates"] == 1


def test_losing_a_result_does_not_undo_its_duplicate():
    run = judged_run(
        "scheduler",
        system={"workers": 1},
        workload={"items": 2, "duration": 10, "graph": {"shape": "chain"}},
        faults={
            "twice": {"site": "task", "effect": "duplicate", "items": [0], "attempts": [1]},
            "dies": {"site": "worker", "effect": "crash", "during": [15, 16]},
        },
    )
    assert (run.violated, run.metrics["duplicates"], run.metrics["recomputed"]) == (["no-duplicates"], 1, 1)


@on_every_kind
@pytest.mark.parametrize(("keys", "violated"), [({}, ["attributed"]), ({"sticky": True}, [])])
def test_quarantine_is_attributed_only_if_the_resource_was_to_blame(kind, keys, violated):
    run = run_job(
        kind, 10, count=2, faults=[at_work("fail", attempts=[1], **keys)], work=[policy("quarantine")]
    )
    assert (run.violated, run.metrics["succeeded"]) == (violated, 1)


@on_every_kind
def test_work_that_is_timed_out_resumes_from_its_checkpoint(kind):
    """Each of the first three attempts saves 300 of the 1,000 seconds."""
    work = [policy("checkpoint", every=100, cost=0), policy("timeout", after=350), RETRY]
    run = run_job(kind, 1000, work=work)
    assert (run.metrics["attempts"], run.metrics["makespan_s"]) == (4, about(3 * 350 + 100))


@on_every_kind
def test_the_cost_of_a_key_is_part_of_the_attempt(kind):
    run = run_job(kind, 40, work=[policy("deduplicate", cost=30), policy("timeout", after=60), ISOLATE])
    assert (run.violated, run.metrics["failed"]) == ([], 1)


def test_a_job_whose_submission_arrives_late_keeps_its_key():
    run = judged_run(
        "runner",
        workload={"items": 1, "duration": 1},
        faults={
            "slow": {"site": "submit", "effect": "delay", "by": 110, "nth": [1, 2]},
            "deaf": {"site": "cancel", "effect": "drop", "silent": True},
        },
        policies={"job": [policy("deduplicate"), policy("timeout", after=50), RETRY]},
    )
    assert (run.violated, run.metrics["attempts"]) == ([], 3)


def test_a_hedge_that_is_still_on_its_way_gives_its_slot_back():
    system, hedge = {"workers": 2, "latency": 1}, policy("hedge", after=9.5)
    run = judged_run(
        "scheduler", system=system, workload={"items": 1, "duration": 10}, policies={"task": [hedge]}
    )
    assert (run.violated, run.metrics["makespan_s"]) == ([], 11)


@pytest.mark.parametrize("kind", ["batch", "scheduler", "pipeline"])
def test_a_failed_trial_begins_a_new_cooldown(kind):
    work = [policy("breaker", failures=1, cooldown=30), policy("retry", attempts=1000, backoff=1, factor=1)]
    run = run_job(kind, 60, faults=[at_work("fail", nth=[1, 2, 3])], work=work)
    assert run.metrics["makespan_s"] == 60 + 3 * (30 + 60)


TWO_SITES = """
from chaos.simpy import Failure

def model(env):
    sites, failures = [env.site(name, on="server") for name in ("db.read", "db.write")], [0] * 2000
    env.metric("both", lambda: failures.count(2))

    def job(item):
        for site in sites:
            try:
                yield site(1, item, resource="only")
            except Failure:
                failures[item] += 1
        env.done(item)

    for item in range(2000):
        env.process(job(item))
"""


@pytest.mark.parametrize(
    ("site", "per", "share"), [("db", "attempt", 0.1**2), ("server", "attempt", 0.1**2), ("db", "item", 0.1)]
)
def test_one_fault_draws_apart_at_each_site_unless_it_picks_items(tmp_path, site, per, share):
    (tmp_path / "model.py").write_text(TWO_SITES)
    run = judged_run(
        "simpy",
        system={"model": f"{tmp_path}/model.py:model"},
        faults={"flaky": {"site": site, "effect": "fail", "rate": 0.1, "per": per}},
    )
    assert run.metrics["both"] == pytest.approx(2000 * share, abs=4 * (2000 * share) ** 0.5)


def test_a_policy_sees_the_items_own_id(tmp_path):
    (tmp_path / "jobs.csv").write_text("id,duration\nalpha,1\nbeta,1\n")
    (tmp_path / "picky.py").write_text(
        "import chaos\n"
        "class Picky(chaos.Policy):\n"
        "    def on_start(self, attempt):\n"
        "        return attempt.fail(f'{attempt.item_id} is row {attempt.item}')\n"
    )
    policies = {"job": [{"kind": f"{tmp_path}/picky.py:Picky"}, ISOLATE]}
    named = outcome("batch", workload={"file": str(tmp_path / "jobs.csv")}, policies=policies)
    assert named.items["cause"].tolist() == ["alpha is row 0", "beta is row 1"]
    assert outcome("batch", workload={"items": 2}, policies=policies).items["cause"][1] == "1 is row 1"


def test_wasted_time_is_never_negative():
    faults = [at_work("fail", after_effect=True, attempts=[1])]
    work = [policy("deduplicate", cost=0), policy("checkpoint", every="1h", cost=0), RETRY]
    assert 0 <= run_job("batch", "10h", faults=faults, work=work).metrics["wasted_processor_hours"] <= 1


@pytest.mark.parametrize("kind", ["batch", "runner", "scheduler"])
def test_utilisation_counts_the_work_that_the_time_limit_cuts_off(kind):
    run = run_job(kind, "1h", count=4, system={"time_limit": "30m"}, workload={"items": 4})
    assert run.metrics["utilisation"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("faults", "expect", "verdict"),
    [
        ({"never": {}}, ["completes"], "inconclusive"),
        ({"never": {}}, ["truthful"], "inconclusive"),
        ({"never": {"optional": True}}, ["completes"], "pass"),
        ({"never": {}, "fires": {"items": [0]}}, ["completes"], "pass"),
        ({}, ["completes"], "pass"),
        ({"never": {}}, [], "fail"),
    ],
)
def test_expect_is_met_only_if_a_fault_fired(faults, expect, verdict):
    """The time limit violates `completes`, whatever the faults do."""
    made = variant(
        "batch",
        system={"time_limit": 1},
        workload={"items": 1, "duration": 10},
        faults={
            name: {"site": "job", "effect": "hang", "items": [7], **keys} for name, keys in faults.items()
        },
        expect=expect,
    )
    assert verdict_of(made, [run_once(made, 0)])[0] == verdict


@pytest.mark.parametrize(("optional", "verdict"), [(False, "inconclusive"), (True, "pass")])
def test_an_optional_fault_need_not_fire(optional, verdict):
    made = variant(
        "batch", faults={"it": {"site": "job", "effect": "fail", "nth": [9999], "optional": optional}}
    )
    assert verdict_of(made, [run_once(made, 0)])[0] == verdict


def test_a_violation_only_on_seeds_without_a_hit_does_not_meet_expect():
    """The job overruns the time limit unless the fault ends it early."""
    made = variant(
        "batch",
        system={"time_limit": 5},
        workload={"items": 1, "duration": 10},
        faults={"it": {"site": "job", "effect": "fail", "into": 1, "rate": 0.5}},
        policies={"job": [ISOLATE]},
        expect=["completes"],
    )
    verdict, reason = verdict_of(made, [run_once(made, seed) for seed in range(10)])
    assert verdict == "inconclusive" and "only on seeds in which no fault fired" in reason


@on_every_kind
def test_work_that_finished_keeps_no_checkpoint_when_its_reply_is_given_up(kind):
    work = [policy("checkpoint", every=20, cost=0, restore=0), policy("timeout", after=63), RETRY]
    run = run_job(kind, 40, faults=[at_work("hang", after_effect=True, attempts=[1])], work=work)
    assert run.metrics["makespan_s"] == about(63 + 40)
