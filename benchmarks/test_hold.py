"""The hold model in its steady state. With delays of mean 1 s, a second holds `pending` events on average."""

import pytest
from chaos._core.base.draws import Shape
from chaos._core.kernel.kernel import Kernel
from chaos._core.records.ledger import Ledger
from chaos._core.systems.hold import Hold
from measure import Timing, in_turns, uncollected
from peers import on_cimba, on_heapq, on_simpy

WARM_UP_S = 0.25
SIMPY_FLOORS = {"1e3": 30, "1e6": 80}


def our_hold(pending):
    system = Hold(Kernel(0, Ledger(0, 0)), pending, (Shape.EXPONENTIAL, 1e9, 0))
    return lambda span_s: system.advance(round(span_s * 1e9))


def steady(bench, side, hold, pending, holds):
    with uncollected():
        advance = hold(pending)
        advance(WARM_UP_S)
    return poisson(bench.time(side, lambda: advance(holds / pending), items=holds))


def steady_cimba(bench, pending, holds):
    short = bench.time("cimba, warm-up", on_cimba.hold(pending, WARM_UP_S))
    long = bench.time("cimba", on_cimba.hold(pending, WARM_UP_S + holds / pending))
    return poisson(Timing("cimba", long.seconds - short.seconds, holds, long.answer - short.answer))


def poisson(timing):
    assert timing.answer == pytest.approx(timing.items, abs=5 * timing.items**0.5), timing.side
    return timing


@pytest.mark.parametrize("name", SIMPY_FLOORS)
@in_turns(3)
def test_hold(bench, name):
    work, pending = f"hold model, {name} pending", int(float(name))
    pending = bench.size(pending, min(pending, 20_000))
    ours = steady(bench, "chaos-sim", our_hold, pending, bench.size(10_000_000, 1_000_000))
    for peer, floor in ((on_simpy, SIMPY_FLOORS[name]), (on_heapq, None)):
        bench.faster(
            work, ours, steady(bench, peer.NAME, peer.hold, pending, bench.size(200_000, 30_000)), floor
        )
    bench.faster(work, ours, steady_cimba(bench, pending, bench.size(2_000_000, 300_000)), 2.5)
