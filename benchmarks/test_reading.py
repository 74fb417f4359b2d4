"""Replaying a large log, start to exit, against pandas merely reading it."""

import json
import subprocess

import cases
import numpy as np
import pandas
import pytest
from measure import in_turns

WORK = "sacct, 2 M rows"
PROCESSORS = 4096
STATES = ["COMPLETED"] * 16 + ["FAILED", "TIMEOUT", "CANCELLED by 1001", "NODE_FAIL"]


def clock(seconds):
    days, rest = divmod(seconds, 86_400)
    return f"{f'{days}-' if days else ''}{rest // 3600:02}:{rest // 60 % 60:02}:{rest % 60:02}"


def write_log(path, jobs):
    """The manual's six columns. Every row is a job, and a third are tasks of arrays. Gives the total work."""
    random = np.random.default_rng(1)
    limits = random.choice([3600, 14_400, 86_400, 259_200], jobs)
    elapsed = np.minimum(random.lognormal(6.5, 1.6, jobs).astype(int) + 1, limits)
    sizes = 2 ** random.integers(0, 6, jobs)
    submits = np.datetime64("2024-01-01T00:00:00") + random.poisson(15, jobs).cumsum()
    columns = zip(
        submits.astype(str).tolist(), elapsed.tolist(), limits.tolist(), sizes.tolist(), strict=True
    )
    with path.open("w", encoding="ascii") as file:
        file.write("JobID|Submit|Elapsed|Timelimit|NCPUS|State\n")
        for row, (submit, seconds, limit, size) in enumerate(columns):
            job = f"{10**7 + row - row % 100}_{row % 100}" if row % 300 < 100 else 10**7 + row
            file.write(f"{job}|{submit}|{clock(seconds)}|{clock(limit)}|{size}|{STATES[row * 7 % 20]}\n")
    return int(elapsed @ sizes)


@pytest.fixture
def log(bench, tmp_path):
    jobs, path = bench.size(2_000_000, 20_000), tmp_path / "jobs.txt"
    case = {"system": {"kind": "batch", "processors": PROCESSORS}, "workload": {"file": str(path)}}
    work_s = write_log(path, jobs)
    yield path, case, jobs, work_s, cases.peak_bytes(case, tmp_path)
    path.unlink()


@in_turns(3)
def test_a_large_sacct_log(bench, log):
    path, case, jobs, work_s, peak = log
    command = cases.command_for(case, path.parent)
    ours = bench.time("chaos-sim", lambda: subprocess.run(command, capture_output=True, check=True).stdout)
    theirs = bench.time("pandas", lambda: len(pandas.read_csv(path, sep="|", dtype={"JobID": str})))
    metrics = json.loads(ours.answer)["scenarios"][0]["variants"][0]["runs"][0]["metrics"]
    assert metrics["items"] == theirs.answer == jobs
    assert (metrics["succeeded"], metrics["failed"]) == (jobs * 19 // 20, jobs // 20)  # NODE_FAIL rows fail
    assert metrics["utilisation"] * metrics["makespan_s"] * PROCESSORS == pytest.approx(work_s)
    detail = f"a whole run in {ours.seconds:.2f} s, against {theirs.seconds:.2f} s for the call alone"
    ratio = ours.seconds / theirs.seconds
    bench.figure(
        WORK, "time against `pandas.read_csv`", ratio, floor=1.5, lower_is_better=True, detail=detail
    )
    detail = f"{peak / 1e6:,.0f} MB, the interpreter included"
    bench.figure(
        WORK, "peak memory a row", peak / jobs, floor=200, unit="B", lower_is_better=True, detail=detail
    )
