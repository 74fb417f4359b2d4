"""Our whole process, with its faults, ledger and checks, against the peers' bare simulation loops."""

import cases
import pytest
from measure import in_turns
from peers import on_c, on_cimba, on_cimba_events, on_heapq, on_simpy

# A peer's rate is steady long before these sizes.
ITEMS = {
    on_simpy: 100_000,
    on_heapq: 500_000,
    on_cimba: 1_000_000,
    on_cimba_events: 1_000_000,
    on_c: 2_000_000,
}


@in_turns(7)
def test_million_tasks(bench, tmp_path):
    ours = cases.time_process(bench, cases.million_tasks(bench.size(5_000_000, 50_000)), tmp_path)
    for peer, targets in {on_simpy: (20, 40), on_heapq: (), on_cimba: (3,), on_c: (None, 0.6)}.items():
        case = cases.layered_tasks(bench.size(ITEMS[peer], 10_000))
        theirs = cases.time_peer(bench, peer, "graph", case, 1000)
        bench.faster("million-tasks at 5 M, whole process", ours, theirs, *targets)


@in_turns(5)
def test_mm1000(bench, tmp_path):
    items = bench.size(5_000_000, 500_000)
    ours = cases.time_process(bench, cases.queue(items), tmp_path)
    assert ours.answer["succeeded"] == items
    assert ours.answer["utilisation"] == pytest.approx(0.9, rel=0.05)
    peers = {on_simpy: (40, 95), on_heapq: (), on_cimba: (3.5,), on_cimba_events: (), on_c: (None, 0.7)}
    for peer, targets in peers.items():
        theirs = cases.time_peer(bench, peer, "queue", cases.queue(bench.size(ITEMS[peer], 10_000)), 1000)
        bench.faster("M/M/1000 at 5 M, whole process", ours, theirs, *targets)
