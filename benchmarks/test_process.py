"""What a whole process costs in memory, at scale and at start-up."""

import subprocess
import sys
import time

import cases
import pytest
from measure import in_turns


def test_peak_memory(bench, tmp_path):
    items = bench.size(10_000_000, 100_000)
    peak = cases.peak_bytes(cases.million_tasks(items), tmp_path)
    bench.figure(
        "million-tasks at 10 M",
        "peak memory a task",
        peak / items,
        floor=160,
        goal=100,
        unit="B",
        lower_is_better=True,
        detail=f"{peak / 1e6:,.0f} MB, the interpreter included",
    )


@in_turns(3)
def test_ten_times_the_tasks(bench, tmp_path):
    items = bench.size(1_000_000, 10_000)
    small = cases.time_process(bench, cases.million_tasks(items), tmp_path, "small")
    large = cases.time_process(bench, cases.million_tasks(10 * items), tmp_path, "large")
    assert large.answer["succeeded"] == 10 * small.answer["succeeded"]
    bench.figure(
        "million-tasks at 10 M",
        "time against 1 M",
        large.seconds / small.seconds,
        floor=13,
        goal=10,
        lower_is_better=True,
        detail=f"{large.seconds:.2f} s against {small.seconds:.2f} s, whole processes",
    )


@pytest.mark.benchmark(timer=time.perf_counter)
@in_turns(15)
def test_start_up(bench, monkeypatch):
    def timed(side, *command):
        return bench.time(side, lambda: subprocess.run(command, capture_output=True, check=True))

    def row(measure, *targets):
        numpy = timed(measure, sys.executable, "-c", "import numpy")
        detail = f"{ours.seconds * 1e3:.0f} ms against {numpy.seconds * 1e3:.0f} ms, by the wall clock"
        work, ratio = "a small scenario, start to exit", ours.seconds / numpy.seconds
        bench.figure(work, measure, ratio, *targets, lower_is_better=True, detail=detail)

    ours = timed("chaos-sim", cases.COMMAND, "run", "mid-queue-build-failure")
    assert b"as-reported" in ours.answer.stdout
    row("time against `import numpy`", 3, 2)
    # A plain import starts a thread for each core, and our command does not. That flatters us.
    with monkeypatch.context() as patch:
        patch.setenv("OPENBLAS_NUM_THREADS", "1")
        row("the same, NumPy on one thread")
