"""The other workloads. We are timed on a whole run in this process: drawing, simulating and judging."""

import math
import operator
import statistics
from functools import partial

import cases
import pytest
import tomli_w
from measure import in_turns
from peers import on_cimba, on_heapq, on_simpy
from support import SHARED, needs_shared, scenario

from chaos._campaign.running.run import run_scenarios

ITEMS = {on_simpy: 50_000, on_heapq: 200_000, on_cimba: 500_000}
AGAINST_CIMBA = {  # floors and goals
    "EASY on the KTH log": (2, 3),
    "runner": (1.2, 2),
    "stream": (2, 3),
    "pipeline": (2, 3),
    "a campaign of 400-job runs, one core": (2, 3),
}


def faster(bench, work, ours, theirs):
    bench.faster(work, ours, theirs, *(AGAINST_CIMBA.get(work, ()) if theirs.side == on_cimba.NAME else ()))


def compare(bench, work, case_of, model, *arguments, peers=cases.PEERS):
    ours = cases.time_run(bench, case_of(bench.size(1_000_000, 10_000)))
    for peer in peers:
        case = case_of(bench.size(ITEMS[peer], 10_000))
        faster(bench, work, ours, cases.time_peer(bench, peer, model, case, *arguments))
    return ours


@needs_shared
@in_turns(5)
def test_easy_on_kth(bench):
    log = SHARED / "data" / "swf" / "KTH-SP2-1996-2.swf.gz"
    case = {"system": {"kind": "batch", "scheduling": "easy"}, "workload": {"file": str(log)}}
    ours = cases.time_run(bench, case)
    assert ours.answer["mean_wait_s"] == pytest.approx(6834.59, abs=0.005)
    for peer in cases.PEERS:
        faster(bench, "EASY on the KTH log", ours, cases.time_peer(bench, peer, "easy", case, 100))


@pytest.mark.parametrize(("name", "after_s"), [("5 s", 5.0), ("30 days", 30 * 86_400.0)], ids=["near", "far"])
@in_turns(3)
def test_timeouts(bench, name, after_s):
    def case_of(items):
        return cases.queue(items) | {
            "policies": {"job": [{"kind": "timeout", "after": after_s}, {"kind": "isolate"}]}
        }

    ours = compare(bench, f"M/M/1000, each job a timeout of {name}", case_of, "queue", 1000, after_s)
    expected = ours.items * math.exp(-after_s)
    assert ours.answer["failed"] == pytest.approx(expected, abs=5 * expected**0.5)


@in_turns(9)
def test_runner(bench):
    settings = {"max_jobs": 8, "build": 5.0, "submit": 0.1, "poll_every": 10.0}

    def case_of(items):
        workload = {"items": items, "duration": cases.exponential(60)}
        return {"system": {"kind": "runner", **settings}, "workload": workload}

    compare(bench, "runner", case_of, "runner", *settings.values())


@in_turns(3)
def test_stream(bench):
    """The peers draw for themselves, so the answers agree only within their scatter."""
    settings = {
        "sources": 100,
        "active": 8,
        "rate": 16,
        "activation": "constant",
        "open": 5e-3,
        "prefetch": 32,
    }
    case = {
        "system": {"kind": "stream", "consume": cases.exponential(1e-3), **settings},
        "workload": {"items": bench.size(2_000_000, 200_000), "duration": cases.exponential(1e-3)},
    }
    ours = cases.time_run(bench, case)
    for peer in cases.PEERS:
        samples = bench.size(2 * ITEMS[peer], 30_000)
        loop = partial(peer.stream, samples, 100, 8, 16, 5e-3, 1e-3, 1e-3, 32)
        theirs = bench.time(peer.NAME, operator.call, setup=loop, items=samples)
        for name, scatter in (("makespan_s", 1), ("stalls", 5)):
            expected = ours.answer[name] / ours.items
            assert theirs.answer[name] / samples == pytest.approx(expected, rel=5 * scatter / samples**0.5)
        faster(bench, "stream", ours, theirs)


@in_turns(3)
def test_pool(bench):
    settings = {"pilots": 10, "max_pilots": 100, "slots": 4, "provision": 100.0}

    def case_of(items):
        workload = {"items": items, "duration": cases.exponential(1200)}
        return {"system": {"kind": "pool", "rate": 1 / 32, **settings}, "workload": workload}

    compare(bench, "pool", case_of, "pool", *settings.values(), 60.0, 1 / 32, peers=(on_simpy, on_heapq))
    bench.absent("pool", "cimba", "its models cannot print or parse text, and the ratios come as text")


@in_turns(9)
def test_pipeline(bench):
    settings = {"max_nodes": 100, "provision": 300.0, "transfer_lanes": 8}

    def case_of(items):
        graph = {"shape": "layers", "width": 400, "parents": 2}
        workload = {"items": items, "duration": cases.exponential(360), "output": "1GB", "graph": graph}
        transfer = {"bandwidth": "100MB", "transfer_overhead": "10s"}
        return {
            "system": {"kind": "pipeline", "idle_limit": "1d", **settings, **transfer},
            "workload": workload,
        }

    compare(bench, "pipeline", case_of, "pipeline", *settings.values(), 20.0)


@in_turns(5)
def test_small_runs(bench):
    """M/M/8 with 400 jobs. Here a run's set-up is most of the matter, so it is timed on every side."""
    work, case = "a campaign of 400-job runs, one core", cases.queue(400, servers=8)
    made, runs = cases.loaded(case), bench.size(5000, 200)
    campaign = scenario(tomli_w.dumps(case))
    ours = bench.time("chaos-sim", lambda: run_scenarios([campaign], seeds=range(runs), jobs=1), items=runs)
    waits = [run.metrics["mean_wait_s"] for run in ours.answer.scenarios[0].variants[0].runs]
    assert ours.answer.verdict == "pass"

    draws = [cases.work_of(made, seed) for seed in range(bench.size(300, 20))]
    for peer in (on_simpy, on_heapq):
        theirs = bench.time(
            peer.NAME,
            lambda peer=peer: [peer.queue(one, 8)()["mean_wait_s"] for one in draws],
            items=len(draws),
        )
        assert theirs.answer == pytest.approx(waits[: len(draws)])
        bench.faster(work, ours, theirs)

    theirs = bench.time("cimba", on_cimba.queues(runs, 400, 8, 1 / (0.9 * 8)), items=runs)
    error = statistics.stdev(waits) * math.sqrt(2 / runs)
    assert theirs.answer["mean_wait_s"] == pytest.approx(statistics.mean(waits), abs=4 * error)
    faster(bench, work, ours, theirs)
