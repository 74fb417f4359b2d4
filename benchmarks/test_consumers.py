"""`consumers` against the tests' SimPy model, its memory, and its cost for each partition."""

import cases
from measure import in_turns
from simpy_consumers import Model, Trouble

from chaos._engine import kind_named

WORK = "consumers"
TROUBLE = Trouble(death_rate=1e-4, dies_after_ns=2_000_003)


def group(records, partitions=64):
    """16 consumers at 90% load. One record in 10,000 kills its consumer, and nothing is lost or repeated."""
    system = {"partitions": partitions, "consumers": 16, "batch": 20, "commit": "transactional"}
    pauses = {"session_timeout": 4.3000007, "replace": 0.1900001, "rebalance": 0.0110003}
    dies = {"rate": TROUBLE.death_rate, "into": TROUBLE.dies_after_ns / 1e9}
    return {
        "system": {"kind": "consumers", **system, **pauses},
        "workload": {
            "items": records,
            "duration": cases.exponential(0.01),
            "arrival": cases.exponential(0.01 / (0.9 * 16)),
        },
        "faults": {"dies": {"site": "process", "effect": "crash", **dies}},
    }


@in_turns(5)
def test_against_simpy(bench):
    ours = cases.time_run(bench, group(bench.size(2_000_000, 50_000)))
    made = cases.loaded(group(bench.size(100_000, 20_000)))
    workload = kind_named("consumers").workload(made.plan, 0)
    theirs = bench.time(
        "SimPy", Model.run, setup=lambda: Model(made.plan.settings, workload, 0, TROUBLE), items=len(workload)
    )
    same = cases.metrics_of(made)
    assert (theirs.answer.env.now / 1e9, sum(theirs.answer.attempts)) == (
        same["makespan_s"],
        same["attempts"],
    )
    bench.faster(WORK, ours, theirs, floor=30)


def test_peak_memory(bench, tmp_path):
    records = bench.size(10_000_000, 100_000)
    peak = cases.peak_bytes(group(records), tmp_path)
    detail = f"{peak / 1e6:,.0f} MB, the interpreter included"
    measure = "peak memory a record, at 10 M"
    bench.figure(WORK, measure, peak / records, floor=100, unit="B", lower_is_better=True, detail=detail)


@in_turns(5)
def test_ten_times_the_partitions(bench):
    """The records stay the same, so the partitions' share of the work is at most the whole."""
    records, partitions = bench.size(1_000_000, 20_000), bench.size(10_000, 200)
    few, many = (
        cases.time_run(bench, group(records, count), f"{count} partitions")
        for count in (partitions // 10, partitions)
    )
    detail = f"{many.seconds * 1e3:,.0f} ms against {few.seconds * 1e3:,.0f} ms, for the same records"
    measure = "time on 10,000 partitions against 1,000"
    bench.figure(WORK, measure, many.seconds / few.seconds, floor=10, lower_is_better=True, detail=detail)
