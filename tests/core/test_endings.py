import signal
import threading
import time
import tracemalloc

import pytest
from support import cli, judged_run, outcome, variant

from chaos._campaign.one_run import simulate
from chaos._engine.plan import Watch

HANG = {"stuck": {"site": "job", "effect": "hang", "items": [3]}}


def test_a_deadlock_says_what_was_stuck():
    evidence = judged_run("batch", workload={"items": 10, "duration": 5}, faults=HANG).evidence["completes"]
    assert (
        evidence == "deadlock at 5s: nothing more can happen; "
        "stuck: job for job 3 on node 3, waiting for a reply since 0s, hit by stuck"
    )


def test_a_faults_own_timer_does_not_hide_a_deadlock():
    faults = HANG | {"later": {"site": "node", "effect": "crash", "every": "1d"}}
    assert (
        judged_run("batch", workload={"items": 10, "duration": 5}, faults=faults)
        .evidence["completes"]
        .startswith("deadlock")
    )


def test_polling_a_hung_job_for_ever_is_a_spin():
    evidence = judged_run("runner", faults=HANG).evidence["completes"]
    assert evidence.startswith("spinning") and "test 3" in evidence and "hit by stuck" in evidence


def test_retrying_for_ever_in_no_time_is_a_spin():
    run = judged_run(
        "batch",
        workload={"items": 1, "duration": 0},
        faults={"always": {"site": "job", "effect": "fail"}},
        policies={"job": [{"kind": "retry", "attempts": 1_000_000}]},
    )
    assert run.evidence["completes"].startswith("spinning")


def test_a_million_polls_of_a_healthy_job_are_no_spin():
    run = judged_run("runner", system={"poll_every": 1}, workload={"items": 1, "duration": 10**6})
    assert run.violated == [] and run.metrics["events"] > 10**6


def test_work_that_gets_on_only_by_its_checkpoints_is_no_spin():
    run = judged_run(
        "batch",
        system={"processors": 1, "repair": 0},
        workload={"items": 1, "duration": 300_000},
        faults={"often": {"site": "node", "effect": "crash", "every": 1.5}},
        policies={
            "job": [{"kind": "checkpoint", "every": 1, "cost": 0}, {"kind": "retry", "attempts": 10**6}]
        },
    )
    assert run.violated == [] and run.metrics["attempts"] == 300_000


def test_waiting_out_an_outage_is_no_spin():
    run = judged_run(
        "batch",
        workload={"items": 1, "duration": 1},
        faults={"outage": {"site": "job", "effect": "fail", "during": [0, 400_000]}},
        policies={"job": [{"kind": "retry", "attempts": 1_000_000}]},
    )
    assert run.violated == [] and run.metrics["attempts"] == 400_001


def test_the_time_limit():
    run = judged_run(
        "batch", system={"time_limit": "1h", "processors": 1}, workload={"items": 10, "duration": "25m"}
    )
    assert (run.metrics["succeeded"], run.metrics["makespan_s"]) == (2, 3600)
    assert "time limit" in run.evidence["completes"]


def test_time_never_wraps():
    century = 100 * 365 * 86_400
    run = judged_run(
        "batch",
        system={"processors": 1, "scheduling": "easy"},
        workload={"items": 50, "duration": century, "arrival": century},
        faults={
            "slow": {
                "site": "job",
                "effect": "delay",
                "by": {"dist": "pareto", "min": century, "shape": 0.05},
            }
        },
    )
    assert run.metrics["makespan_s"] == century and "time limit" in run.evidence["completes"]


def test_a_signal_is_handled_in_the_middle_of_a_run():
    """The stream would take minutes."""

    def interrupt(*_):
        raise KeyboardInterrupt

    if threading.current_thread() is not threading.main_thread():
        pytest.skip("signals reach the main thread only")
    made, before = variant("stream", workload={"items": 2 * 10**9}), signal.signal(signal.SIGALRM, interrupt)
    started = time.monotonic()
    signal.setitimer(signal.ITIMER_REAL, 0.05)
    try:
        with pytest.raises(KeyboardInterrupt):
            simulate(made, 0)
    finally:
        signal.signal(signal.SIGALRM, before)
    assert time.monotonic() - started < 30


@pytest.mark.parametrize(("kind", "site"), [("batch", "job"), ("scheduler", "task"), ("stream", "read")])
def test_events_leave_no_python_objects(kind, site):
    def peak(items):
        made = variant(
            kind,
            workload={"items": items},
            faults={"flaky": {"site": site, "effect": "fail", "rate": 0.1}},
            policies={
                site: [{"kind": "timeout", "after": "1d"}, {"kind": "retry", "attempts": 20, "backoff": 1}]
            },
        )
        tracemalloc.start()
        simulate(made, 0)
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(100_000) < peak(1000) + 20_000


def test_a_stream_keeps_rows_for_its_first_samples_only_and_still_counts_all():
    faults = {"bad": {"site": "read", "effect": "corrupt", "items": [150_000]}}
    run = outcome("stream", workload={"items": 200_000}, faults=faults)
    assert len(run.items["item"]) == 100_000 and run.metrics["succeeded"] == 200_000
    assert (
        "first: sample 150000"
        in judged_run("stream", workload={"items": 200_000}, faults=faults).evidence["truthful"]
    )


def test_the_digest_covers_the_history_and_nothing_else():
    flaky = {"site": "job", "effect": "fail", "rate": 0.1}
    sections = {"faults": {"flaky": flaky}, "policies": {"job": [{"kind": "isolate"}]}}
    digest = judged_run("batch", **sections).digest
    assert judged_run("batch", title="other", checks={"truthful": False}, **sections).digest == digest
    assert (
        judged_run("batch", **sections | {"faults": {"flaky": flaky, "off": flaky | {"rate": 0}}}).digest
        == digest
    )
    assert judged_run("batch", seed=1, **sections).digest != digest
    assert judged_run("batch", **sections | {"faults": {"flaky": flaky | {"rate": 0.11}}}).digest != digest


def test_the_digest_does_not_depend_on_the_hash_seed(monkeypatch):
    outputs = set()
    for hash_seed in ("1", "2"):
        monkeypatch.setenv("PYTHONHASHSEED", hash_seed)
        outputs.add(cli("run", "error-ratio", "missing-spans", "--seeds", 1, "--json", "-").stdout)
    assert len(outputs) == 1 and '"digest"' in outputs.pop()


@pytest.mark.parametrize(
    ("kind", "sections"),
    [
        ("runner", {"system": {"processors": 200}, "workload": {"items": 50, "size": 40}}),
        (
            "runner",
            {
                "system": {"processors": 4, "node_size": 4, "repair": 0},
                "faults": {"x": {"site": "node", "effect": "crash", "mtbf": "2m"}},
                "policies": {"job": [{"kind": "retry", "attempts": 99}]},
            },
        ),
        (
            "stream",
            {
                "workload": {"items": 200},
                "faults": {"x": {"site": "open", "effect": "crash", "silent": True, "rate": 0.5}},
                "policies": {"open": [{"kind": "isolate"}]},
            },
        ),
    ],
)
def test_operations_that_are_done_in_place_change_nothing(kind, sections):
    made = variant(kind, **sections)
    for seed in range(10):
        assert simulate(made, seed).digest == simulate(made, seed, Watch(trace=True)).digest
