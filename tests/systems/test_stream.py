import numpy as np
import pescador
import pytest
from chaos._core.records.ledger import What
from support import judged_run, outcome, variant

from chaos._campaign.one_run import simulate
from chaos._engine.outcome import entries
from chaos._engine.plan import Watch

WEIGHTS = [8.0, 4.0, 2.0, 1.0, 1.0, 1.0]


def ours(items, seed=0, **system):
    made = variant("stream", system={"sources": 6, **system}, workload={"items": items})
    trace = entries(simulate(made, seed, Watch(trace=True)).trace)
    return trace["resource"][(trace["what"] == What.REPLIED) & (trace["item"] >= 0)]


def sources(length):
    return [pescador.Streamer([source] * length) for source in range(6)]


def shares(samples):
    return np.bincount(samples, minlength=6) / len(samples)


def repeats(samples):
    return np.mean(np.diff(samples) == 0)


@pytest.mark.parametrize(
    ("mode", "activation"),
    [("with-replacement", "binomial"), ("single-active", "poisson"), ("single-active", "constant")],
)
def test_the_stochastic_mix_agrees_with_pescadors(mode, activation):
    mux = pescador.StochasticMux(
        sources(20), 3, 4, np.array(WEIGHTS), mode.replace("-", "_"), dist=activation, random_state=0
    )
    theirs = np.array(list(mux.iterate(20_000)))
    mine = ours(200_000, active=3, rate=4, length=20, weights=WEIGHTS, mode=mode, activation=activation)
    assert shares(mine) == pytest.approx(shares(theirs), abs=0.02)
    assert repeats(mine) == pytest.approx(repeats(theirs), abs=0.02)


def test_the_shuffled_mix_agrees_with_pescadors():
    theirs = np.array(list(pescador.ShuffledMux(sources(20), WEIGHTS, random_state=0).iterate(20_000)))
    assert shares(ours(200_000, mux="shuffled", length=20, weights=WEIGHTS)) == pytest.approx(
        shares(theirs), abs=0.012
    )


@pytest.mark.parametrize(
    ("mux", "theirs"), [("round-robin", pescador.RoundRobinMux), ("chain", pescador.ChainMux)]
)
@pytest.mark.parametrize(
    ("mode", "their_mode"), [("exhaustive", "exhaustive"), ("with-replacement", "cycle")]
)
def test_the_ordered_muxes_give_pescadors_sequence(mux, theirs, mode, their_mode):
    assert ours(50, mux=mux, mode=mode, length=3).tolist() == list(
        theirs(sources(3), mode=their_mode).iterate(50)
    )


def test_an_exhaustive_stream_owes_only_what_its_sources_hold():
    system = {"sources": 6, "active": 2, "mode": "exhaustive", "rate": "all", "length": 10}
    run = judged_run("stream", system=system)
    assert (run.metrics["items"], run.metrics["succeeded"], run.violated) == (60, 60, [])
    empty = {"it": {"site": "open", "effect": "drop", "silent": True, "resources": [2]}}
    assert judged_run("stream", system=system, faults=empty).metrics["lost"] == 10
    broken = {"it": {"site": "open", "effect": "fail", "resources": [2]}}
    run = judged_run("stream", system=system, faults=broken, policies={"open": [{"kind": "isolate"}]})
    assert (run.metrics["skipped"], run.violated) == (10, [])


def test_a_long_stream_whose_sources_are_all_quarantined_skips_the_rest():
    faults = {"it": {"site": "open", "effect": "fail"}}
    run = judged_run(
        "stream", workload={"items": 10**6}, faults=faults, policies={"open": [{"kind": "quarantine"}]}
    )
    assert (run.metrics["skipped"], run.metrics["lost"], run.metrics["quarantined"]) == (10**6, 0, 100)


@pytest.mark.parametrize(("prefetch", "stalled_s"), [(1, 8), (5, 4), (20, 0)])
def test_the_buffer_rides_out_a_slow_read(prefetch, stalled_s):
    """The slow read begins `prefetch` seconds before the consumer needs it."""
    run = judged_run(
        "stream",
        system={"open": 0, "consume": 1, "prefetch": prefetch},
        workload={"items": 100, "duration": 0},
        faults={"slow": {"site": "read", "effect": "delay", "by": 9, "items": [50]}},
    )
    assert run.metrics["stalled_s"] == stalled_s and run.metrics["throughput_per_s"] == 100 / (
        100 + stalled_s
    )


def test_quarantining_one_of_four_equal_sources_moves_a_quarter_of_the_mix():
    sections = {
        "system": {"sources": 4, "mux": "round-robin"},
        "workload": {"items": 1200},
        "policies": {"open": [{"kind": "quarantine"}]},
    }
    run = judged_run(
        "stream", faults={"it": {"site": "open", "effect": "fail", "resources": [0]}}, **sections
    )
    assert (run.metrics["mix_drift"], run.metrics["mix_drift_untouched"]) == (pytest.approx(0.25), 0)
    assert outcome("stream", **sections).shares.tolist() == [300] * 4
