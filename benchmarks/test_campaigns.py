"""What a campaign adds to its runs, and what a second process gains."""

import json
import subprocess
import time

import cases
import pytest
from measure import in_turns

from chaos._campaign.executing.campaign import cores
from chaos._campaign.one_run import judge, simulate


def run_command(case, folder, seeds, jobs):
    """The result stays as bytes, so that reading it is not timed."""
    command = [*cases.command_for(case, folder), "--seeds", str(seeds), "--jobs", str(jobs)]
    return lambda: subprocess.run(command, capture_output=True, check=True).stdout


def digests_in(output):
    return [run["digest"] for run in json.loads(output)["scenarios"][0]["variants"][0]["runs"]]


def flaky_tests(items):
    return {
        "system": {"kind": "runner"},
        "workload": {"items": items},
        "faults": {"flaky": {"site": "build", "effect": "fail", "rate": 0.05}},
        "policies": {"build": [{"kind": "isolate"}]},
    }


def flaky_jobs(items):
    return {
        "system": {"kind": "batch"},
        "workload": {"items": items},
        "faults": {"flaky": {"site": "job", "effect": "fail", "rate": 0.05}},
        "policies": {"job": [{"kind": "retry", "attempts": 3}, {"kind": "isolate"}]},
    }


@pytest.mark.benchmark(timer=time.perf_counter)
@pytest.mark.skipif(cores() < 2, reason="needs two cores")
@in_turns(3)
def test_two_processes(bench, tmp_path):
    case, seeds = flaky_tests(10_000), bench.size(1200, 20)
    one, two = (bench.time(f"--jobs {jobs}", run_command(case, tmp_path, seeds, jobs)) for jobs in (1, 2))
    assert len(set(digests_in(one.answer))) == seeds
    assert digests_in(two.answer) == digests_in(one.answer)
    bench.figure(
        "a campaign of seconds",
        "two processes against one",
        one.seconds / two.seconds,
        floor=1.7,
        detail=f"{two.seconds:.2f} s against {one.seconds:.2f} s, whole commands by the wall clock",
    )


@pytest.mark.parametrize("case", [flaky_tests(400), flaky_jobs(400)], ids=["runner", "batch"])
@in_turns(3)
def test_many_small_runs(bench, tmp_path, case):
    """The command's CPU time includes its start-up, its workers and writing the JSON result."""
    made, seeds = cases.loaded(case), bench.size(10_000, 200)
    bare = bench.time("bare", lambda: [judge(made, simulate(made, seed)).digest for seed in range(seeds)])
    whole = bench.time("chaos-sim", run_command(case, tmp_path, seeds, jobs=2))
    assert digests_in(whole.answer) == bare.answer
    bench.figure(
        f"10,000 runs of 400 items, {case['system']['kind']}",
        "CPU time against simulating and checking alone",
        whole.seconds / bare.seconds,
        floor=2,
        lower_is_better=True,
        detail=f"{whole.seconds:.2f} s in two processes against {bare.seconds:.2f} s in a bare loop",
    )
