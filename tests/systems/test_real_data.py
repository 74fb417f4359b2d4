"""The shared examples, and the figures that an independent implementation gives for the real workloads."""

import pytest
from support import SHARED, judged_run, needs_shared

import chaos

pytestmark = needs_shared


@pytest.mark.parametrize("name", ["erlang-c", "kth-backfilling", "million-tasks", "montage", "retry-law"])
def test_example_passes_unchanged(name):
    assert chaos.run(chaos.load(SHARED / "examples" / f"{name}.toml")).verdict == "pass"


@pytest.mark.parametrize(
    ("name", "jobs", "fcfs_wait_s", "easy_wait_s", "slowdown", "makespan_s"),
    [
        ("KTH-SP2-1996-2", 28_481, 353_776.41, 6834.59, 92.6877, 29_363_626),
        ("HPC2N-2002-head", 3145, 5588.63, 3470.19, 16.2140, 5_282_045),
        ("NASA-iPSC-1993-3.1-cln", 18_066, 8.08, 4.07, 1.0119, 7_949_022),
    ],
)
def test_logs(name, jobs, fcfs_wait_s, easy_wait_s, slowdown, makespan_s):
    workload = {"file": str(SHARED / "data" / "swf" / f"{name}.swf.gz")}
    fcfs, easy = (
        judged_run("batch", system={"scheduling": rule}, workload=workload).metrics
        for rule in ("fcfs", "easy")
    )
    assert (easy["succeeded"], easy["makespan_s"]) == (jobs, makespan_s)
    assert (fcfs["mean_wait_s"], easy["mean_wait_s"]) == pytest.approx((fcfs_wait_s, easy_wait_s), abs=0.005)
    assert easy["mean_bounded_slowdown"] == pytest.approx(slowdown, abs=0.00005)


@pytest.mark.parametrize(
    ("name", "total_s", "critical_path_s"),
    [
        ("srasearch-chameleon-10a-001.v1.2", 6996.779, 1005.858),
        ("srasearch-chameleon-10a-001.v1.5", 6996.779, 1005.858),
        ("1000genome-chameleon-2ch-100k-001.v1.3", 2771.295, 204.686),
        ("blast-chameleon-small-001.v1.4", 382.913, 10.413),
        ("montage-chameleon-2mass-005d-001.v1.5", 221.726, 21.385),
        ("bacass-dirt02-001.v1.5", 3961.870, 2150.000),
    ],
)
def test_one_worker_takes_the_sum_and_enough_take_the_critical_path(name, total_s, critical_path_s):
    workload = {"file": str(SHARED / "data" / "wfformat" / f"{name}.json")}
    makespans = [
        judged_run("scheduler", system={"workers": workers}, workload=workload).metrics["makespan_s"]
        for workers in (1, 100)
    ]
    assert makespans == pytest.approx([total_s, critical_path_s], abs=0.0005)


def test_trace_replay_takes_a_users_log():
    result = chaos.run(
        chaos.load("trace-replay", {"workload.file": SHARED / "data/swf/KTH-SP2-1996-2.swf.gz"}), seeds=1
    )
    metrics = {name: variant.runs[0].metrics for name, variant in result.variants.items()}
    assert result.verdict == "pass"
    assert metrics["no-failures"]["mean_wait_s"] == pytest.approx(6834.59, abs=0.005)
    assert metrics["no-retries"]["failed"] > 10 * metrics["retries"]["failed"]
