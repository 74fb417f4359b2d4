"""Nothing may go quadratic. At ten times the size, linear work takes 10 times as long, and quadratic 100."""

import cases
import pytest
from measure import in_turns

NOT_QUADRATIC = 30  # about half way, on a logarithmic scale; it leaves room for outgrowing the caches
TARGETS = {"processors": (20, 12), "workers": (20, 12)}  # floors and goals, where they are tighter
SECOND = cases.exponential(1)


def case(kind, workload, **system):
    return {"system": {"kind": kind, **system}, "workload": {"duration": SECOND, **workload}}


def backlog(jobs):
    sizes = {"dist": "uniform", "min": 1, "max": 96}
    return case("batch", {"items": jobs, "size": sizes}, processors=128, scheduling="easy")


def processors(count):
    sizes = {"dist": "uniform", "min": 1, "max": 8}
    return case("batch", {"items": 3 * count, "size": sizes}, processors=count, scheduling="easy")


def workers(count):
    graph = {"shape": "layers", "width": 2 * count, "parents": 3}
    return case("scheduler", {"items": 10 * count, "graph": graph}, workers=count)


def sources(count):
    settings = {"sources": count, "active": count // 10, "weights": [1, 2, 3], "mode": "single-active"}
    return case("stream", {"items": 20 * count}, rate=4, **settings)


def pilots(count):
    return case("pool", {"items": 10 * count, "duration": "10m"}, pilots=count)


def nodes(count):
    return case("pipeline", {"items": 5 * count, "graph": {"shape": "none"}}, max_nodes=count)


def under_way(count):
    return case(
        "runner", {"items": 5 * count, "duration": "1m"}, max_jobs=count, processors=count, build=0, submit=0
    )


def consumers(count):
    return case("consumers", {"items": 20 * count}, consumers=count, partitions=2 * count, batch=5)


def shaped(shape):
    return lambda tasks: case("scheduler", {"items": tasks, "graph": {"shape": shape}}, workers=1000)


CASES = {
    "backlog": ("1 M jobs of mixed sizes waiting, EASY", backlog, 1_000_000),
    "processors": ("100,000 processors, EASY", processors, 100_000),
    "workers": ("100,000 workers", workers, 100_000),
    "sources": ("100,000 sources", sources, 100_000),
    "pilots": ("100,000 pilots", pilots, 100_000),
    "nodes": ("100,000 pipeline nodes", nodes, 100_000),
    "under_way": ("100,000 tests under way", under_way, 100_000),
    "consumers": ("100,000 consumers", consumers, 100_000),
    "chain": ("a chain of 1 M tasks", shaped("chain"), 1_000_000),
    "fan_out": ("a fan out to 1 M tasks", shaped("fan-out"), 1_000_000),
    "fan_in": ("a fan in from 1 M tasks", shaped("fan-in"), 1_000_000),
}


def test_every_compiled_kind_has_a_case():
    assert {case_of(100)["system"]["kind"] for _, case_of, _ in CASES.values()} == set(cases.compiled_kinds())


@pytest.mark.parametrize("name", CASES)
@in_turns(5)
def test_not_quadratic(bench, name):
    work, case_of, size = CASES[name]
    size = bench.size(size, size // 50)
    small = cases.time_run(bench, case_of(size // 10), "small")
    large = cases.time_run(bench, case_of(size), "large")
    assert large.answer["succeeded"] == 10 * small.answer["succeeded"] == large.items
    bench.figure(
        work,
        "time against a tenth the size",
        large.seconds / small.seconds,
        *TARGETS.get(name, (NOT_QUADRATIC,)),
        lower_is_better=True,
        detail=f"{large.seconds * 1e3:,.0f} ms against {small.seconds * 1e3:,.0f} ms",
    )


def test_stream_memory(bench, tmp_path):
    samples = bench.size(3_000_000, 100_000)
    small, large = (cases.peak_bytes(case("stream", {"items": n}), tmp_path) for n in (samples, 10 * samples))
    bench.figure(
        "a stream of 30 M samples",
        "peak memory against 3 M",
        large / small,
        floor=1.05,
        lower_is_better=True,
        detail=f"{large / 1e6:.0f} MB against {small / 1e6:.0f} MB",
    )
