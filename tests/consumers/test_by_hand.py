"""`consumers` on cases small enough to work out by hand."""

import numpy as np
import pytest
from chaos._core.records.ledger import ItemState
from support import judged_run, outcome, variant

import chaos

ONE = {"partitions": 1, "consumers": 1, "batch": 10}
SPARE = ONE | {"consumers": 2}  # the second owns nothing until the first is expelled
WORK = {"items": 100, "duration": "1s"}


def at(record, effect, site="process", **more):
    return {"it": {"site": site, "effect": effect, "items": [record], "attempts": [1], **more}}


def run(system, faults=None, workload=WORK, **sections):
    return judged_run("consumers", system=system, workload=workload, faults=faults or {}, **sections)


def lost_and_repeated(system, faults, **sections):
    ours = outcome("consumers", system=system, workload=WORK, faults=faults, **sections)
    effects = (ours.states & ItemState.EFFECT_MASK) // ItemState.ONE_EFFECT
    lost = np.flatnonzero(ours.items["status"] == "lost").tolist()
    assert lost == np.flatnonzero(effects == 0).tolist()
    return lost, np.flatnonzero(effects > 1).tolist()


@pytest.mark.parametrize("commit", ["before", "after", "transactional"])
def test_by_default_only_processing_takes_time(commit):
    result = run({"partitions": 8, "consumers": 4, "commit": commit})
    assert result.violated == [] and "ordered" not in result.not_judged
    assert (result.metrics["makespan_s"], result.metrics["rebalances"]) == (
        26,
        0,
    )  # 13 + 13 records for the first


@pytest.mark.parametrize("record", [0, 20, 24, 29, 85, 99])
@pytest.mark.parametrize("prefetch", [0, 2])
def test_one_crash(record, prefetch):
    first, faults, system = record // 10 * 10, at(record, "crash"), ONE | {"prefetch": prefetch}
    buffered = list(range(record, min(first + 10 * (1 + prefetch), 100)))
    assert lost_and_repeated(system | {"commit": "before"}, faults) == (buffered, [])
    assert lost_and_repeated(system | {"commit": "after"}, faults) == ([], list(range(first, record)))
    assert lost_and_repeated(system | {"commit": "transactional"}, faults) == ([], [])


def test_a_crash_just_after_a_record_took_effect():
    faults = at(24, "crash", after_effect=True)
    assert lost_and_repeated(ONE | {"commit": "before"}, faults) == ([25, 26, 27, 28, 29], [])
    assert lost_and_repeated(ONE | {"commit": "after"}, faults) == ([], [20, 21, 22, 23, 24])
    assert lost_and_repeated(ONE | {"commit": "transactional"}, faults) == ([], [])


@pytest.mark.parametrize(
    ("commit", "after_effect", "lost", "duplicates"),
    [
        ("before", False, 0, 0),
        ("before", True, 10, 0),
        ("after", False, 0, 10),
        ("after", True, 0, 0),
        ("transactional", False, 0, 0),
        ("transactional", True, 0, 0),
    ],
)
def test_a_crash_in_the_third_commit(commit, after_effect, lost, duplicates):
    fault = {"site": "commit", "effect": "crash", "nth": [3], "after_effect": after_effect}
    metrics = run(ONE | {"commit": commit}, {"it": fault}).metrics
    assert (metrics["lost"], metrics["duplicates"]) == (lost, duplicates)


def test_the_verdict_says_where_the_records_went():
    result = run(ONE | {"commit": "before"}, at(24, "crash", into="500ms"))
    assert result.violated == ["nothing-lost"]
    assert "record 25, committed while in a buffer that was lost at 24.5s" in result.evidence["nothing-lost"]


def test_the_time_that_a_crash_costs():
    """Last heard at 24 s, expelled at 69 s, and from 71 s the spare does records 20 to 99."""
    metrics = run(SPARE | {"rebalance": "2s", "replace": "never"}, at(24, "crash", into="500ms")).metrics
    expected = {"makespan_s": 151, "rebalances": 1, "rebalancing_s": 2, "redelivered": 10, "duplicates": 4}
    assert {name: metrics[name] for name in expected} == expected


def test_with_no_consumer_left_the_run_is_stuck():
    result = run(ONE | {"replace": "never"}, at(24, "crash"))
    assert result.evidence["completes"].startswith("deadlock") and result.metrics["lost"] == 76


def test_an_idempotent_sink_takes_redelivered_records_once():
    result = run(ONE, at(24, "crash"), policies={"process": [{"kind": "deduplicate"}]})
    assert result.violated == [] and result.metrics["attempts"] == 105


@pytest.mark.parametrize(
    ("commit", "fence", "repeated"),
    [
        ("after", "commits", range(20, 30)),  # it finishes its batch
        ("after", "writes", range(20, 24)),  # only what it had done before the pause
        ("transactional", "commits", []),
        ("transactional", "nothing", range(20, 30)),
    ],
)
def test_a_zombie_that_wakes_after_the_end(commit, fence, repeated):
    system = SPARE | {"commit": commit, "fence": fence}
    lost, twice = lost_and_repeated(system, at(24, "delay", "consumer", by="1h"))
    if fence == "nothing":  # its commit also moves the position back, so all that follows is done again
        repeated = range(20, 100)
    assert (lost, twice) == ([], list(repeated))


def test_a_zombie_that_had_committed_first_breaks_the_order():
    result = run(SPARE | {"commit": "before"}, at(24, "delay", "consumer", by="1h"))
    assert result.violated == ["ordered"] and result.metrics["out_of_order"] == 6
    assert result.evidence["ordered"].endswith("first: record 24, after record 99")


def test_only_kinds_with_partitions_check_the_order_unasked():
    assert "ordered" not in variant("batch").checks
    assert "ordered" in judged_run("batch", checks={"ordered": True}).not_judged


def test_a_slow_record_keeps_its_partition_unless_polls_time_out():
    slow = at(24, "delay", by="1h")
    assert run(SPARE | {"poll_timeout": "never"}, slow).metrics["rebalances"] == 0
    assert run(SPARE, slow).metrics["duplicates"] == 10


def test_a_consumer_that_hangs_is_replaced_and_a_record_that_hangs_is_not():
    assert run(SPARE, at(24, "hang", "consumer")).violated == ["no-duplicates"]
    patient = SPARE | {"poll_timeout": "never"}
    assert "stuck: process for record 24" in run(patient, at(24, "hang")).evidence["completes"]


@pytest.mark.parametrize(("dropped", "rebalances"), [([2, 3], 0), ([2, 3, 4], 1)])
def test_a_session_outlasts_two_missed_heartbeats_and_not_three(dropped, rebalances):
    fault = {"site": "heartbeat", "effect": "drop", "nth": dropped}
    assert run(ONE | {"session_timeout": "9s"}, {"it": fault}).metrics["rebalances"] == rebalances


def test_retention_overtakes_a_consumer_that_lags():
    """All arrive at 0. The fetch at 30 s is the last within 35 s."""
    result = run(ONE | {"retention": "35s"})
    assert (result.metrics["lost"], result.metrics["expired"]) == (60, 60)
    assert result.violated == ["nothing-lost"] and "deleted by retention" in result.evidence["nothing-lost"]


def test_lag():
    """Record i arrives at 2i s and is done at 3(i + 1) s. All have come by the 66th commit, at 198 s."""
    metrics = run(ONE | {"batch": 1}, workload={"items": 100, "duration": "3s", "arrival": "2s"}).metrics
    assert (metrics["max_lag_s"], metrics["mean_lag_s"], metrics["max_lag"]) == (102, 52.5, 35)


def test_skew_follows_zipfs_law():
    """The run lasts as long as the first of four partitions, whose share is 1 / (1 + 1/2 + 1/3 + 1/4)."""
    metrics = run({"partitions": 4, "skew": 1}, workload={"items": 20_000, "duration": "1s"}).metrics
    assert metrics["makespan_s"] == pytest.approx(0.48 * 20_000, abs=4 * (20_000 * 0.48 * 0.52) ** 0.5)


@pytest.mark.parametrize("commit", ["before", "after", "transactional"])
def test_isolate_is_a_dead_letter_queue(commit):
    result = run(ONE | {"commit": commit}, at(24, "fail"), policies={"process": [{"kind": "isolate"}]})
    assert result.violated == [] and (result.metrics["succeeded"], result.metrics["failed"]) == (99, 1)


def test_a_record_that_kills_every_consumer():
    poison = {"it": {"site": "process", "effect": "crash", "items": [20]}}
    policies = {"process": [{"kind": "retry"}, {"kind": "isolate"}]}
    assert run(ONE, poison, policies=policies).evidence["completes"].startswith("spinning")
    result = run(ONE | {"allowed_deaths": 2}, poison, policies=policies)
    assert result.violated == [] and (result.metrics["failed"], result.metrics["consumer_deaths"]) == (1, 3)


def test_a_death_is_blamed_on_its_record_although_the_consumer_is_quarantined_for_it():
    poison = {"it": {"site": "process", "effect": "crash", "items": [20]}}
    policies = {"consumer": [{"kind": "quarantine", "lasts": "1m"}], "process": [{"kind": "isolate"}]}
    result = run(ONE | {"allowed_deaths": 2}, poison, policies=policies)
    assert result.violated == [] and (result.metrics["failed"], result.metrics["consumer_deaths"]) == (1, 3)


@pytest.mark.parametrize(
    ("fault", "check", "metric", "count", "remedy"),
    [
        ({"effect": "truncate", "keep": 0.3}, "nothing-lost", "lost", 7, ["verify", "retry"]),
        ({"effect": "drop", "silent": True}, "nothing-lost", "lost", 10, ["verify", "retry"]),
        ({"effect": "corrupt"}, "truthful", "succeeded", 100, ["verify", "retry"]),
        ({"effect": "duplicate"}, "no-duplicates", "duplicates", 10, ["deduplicate"]),
        ({"effect": "fail"}, "completes", "succeeded", 20, ["isolate"]),
    ],
    ids=str,
)
def test_a_bad_third_fetch(fault, check, metric, count, remedy):
    faults = {"it": {"site": "fetch", "nth": [3], **fault}}
    result = run(ONE, faults)
    assert check in result.violated and result.metrics[metric] == count
    assert run(ONE, faults, policies={"fetch": [{"kind": kind} for kind in remedy]}).violated == []


def test_a_transaction_that_fails_is_done_again_and_one_that_only_seems_to_commit_is_a_lie():
    system, fault = ONE | {"commit": "transactional"}, {"site": "commit", "effect": "fail", "nth": [3]}
    result = run(system, {"it": fault}, policies={"commit": [{"kind": "isolate"}]})
    assert result.violated == [] and result.metrics["attempts"] == 110
    assert (
        "10 of 100 records reported as done, but never done"
        in (run(system, {"it": fault | {"silent": True}}).evidence["truthful"])
    )
    assert (
        run(system, {"it": fault | {"after_effect": True}}, policies={"commit": [{"kind": "retry"}]}).violated
        == []
    )


@pytest.mark.parametrize("policy", ["restart", "quarantine"])
def test_a_policy_that_stops_a_consumer_loses_its_buffer_too(policy):
    policies = {"process": [{"kind": policy}]}
    assert lost_and_repeated(SPARE, at(24, "fail"), policies=policies) == ([], [20, 21, 22, 23])


def test_long_waits_are_no_spin():
    many = {"partitions": 50, "consumers": 50, "rebalance": "4h", "session_timeout": "4h", "replace": "8h"}
    assert run(many | {"commit": "transactional"}, at(24, "crash")).violated == []
    assert run(many, workload={"items": 3, "arrival": "5h"}).violated == []


def test_a_session_must_outlast_the_time_between_heartbeats():
    with pytest.raises(chaos.InputError, match=r"session_timeout.*longer than the 3s between heartbeats"):
        variant("consumers", system={"session_timeout": "2s"})


@pytest.mark.parametrize(
    ("name", "overrides"),
    [
        ("rebalance-before-commit", {"system.commit_time": "50ms"}),
        ("poison-record", {"faults.malformed.attempts": [1, 2, 3, 4]}),
        (
            "skipped-prefetch",
            {"system.consumers": 17, "workload.items": 40_000, "faults.preempted.resources": [16]},
        ),
    ],
    ids=str,
)
def test_without_its_precondition_a_bundled_bug_does_not_show_although_the_fault_fires(name, overrides):
    result = chaos.run(chaos.load(name, overrides), variants=["as-reported"], seeds=range(3))
    for one in result.variants["as-reported"].runs:
        assert one.violated == [] and all(one.hits.values())


@pytest.mark.parametrize(("static", "lag_s", "rebalances"), [(False, 18 + 45 - 20, 1), (True, 5, 0)])
def test_only_a_static_member_is_spared_the_wait_for_its_old_session(static, lag_s, rebalances):
    """The last heartbeat before the crash at 20 s came at 18 s, and Kafka's session lasts for 45 s."""
    metrics = run(
        {"replace": "5s", "static_membership": static},
        {"die": {"site": "consumer", "effect": "crash", "resources": [0], "during": ["20s", "21s"]}},
        {"items": 2000, "arrival": "100ms", "duration": "1ms"},
    ).metrics
    assert metrics["max_lag_s"] == pytest.approx(lag_s, abs=0.01)
    assert metrics["rebalances"] == rebalances


@pytest.mark.parametrize("commit", ["before", "after", "after-all", "transactional"])
def test_records_in_flight_are_processed_side_by_side(commit):
    result = run(ONE | {"in_flight": 4, "commit": commit})
    assert (result.violated, result.metrics["makespan_s"]) == ([], 10 * 3)  # ten records take three rounds


@pytest.mark.parametrize(
    ("commit", "lost", "repeated"),
    [("after", [24], []), ("after-all", [], [20, 21, 22, 23, 25, 26, 27, 28, 29]), ("transactional", [], [])],
)
def test_a_commit_may_pass_a_record_that_is_still_in_flight(commit, lost, repeated):
    """Record 24 is slow, and the consumer dies after the rest of its batch is done."""
    faults = at(24, "delay", by="1m") | {"die": {"site": "consumer", "effect": "crash", "during": [20, 21]}}
    assert lost_and_repeated(ONE | {"in_flight": 4, "commit": commit}, faults) == (lost, repeated)


def test_a_group_whose_members_keep_dying_still_gets_on():
    """A member that dies while it waits for the others has rejoined, and does not hold up that rebalance."""
    faults = {"die": {"site": "consumer", "effect": "crash", "every": "10s"}}
    result = judged_run("consumers", workload={"items": 3000}, faults=faults)
    assert result.metrics["succeeded"] == 3000


def test_a_batch_that_always_outlasts_poll_timeout_is_a_spin_though_a_record_in_it_is_isolated():
    result = judged_run(
        "consumers",
        system={"consumers": 1, "partitions": 1},
        workload={"items": 20, "duration": "20s"},
        faults={"poison": {"site": "process", "effect": "fail", "items": [0]}},
        policies={"process": [{"kind": "isolate"}]},
    )
    assert "spinning" in result.evidence["completes"]
