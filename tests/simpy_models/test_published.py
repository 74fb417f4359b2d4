"""The bundled models against the published figures, on seeds that their files do not name."""

import pytest

import chaos
from chaos._campaign.single import run_once

SEED = 1234


def runs(name, **overrides):
    return {variant.name: variant for variant in chaos.load(name, overrides).variants}


def test_a_retry_storm_doubles_the_load_for_good():
    run = run_once(runs("retry-storm")["as-reported"], SEED)
    # Twice a Poisson count of 3,500: four standard deviations are 7%.
    assert run.metrics["final_load_per_s"] == pytest.approx(560, rel=0.07)
    assert run.metrics["final_goodput_per_s"] == 0
    assert run.violated == ["recovers", "bounds"]


@pytest.mark.parametrize("name", ["budget", "resilient"])
def test_a_budget_or_a_breaker_recovers(name):
    run = run_once(runs("retry-storm")[name], SEED)
    assert run.metrics["final_goodput_per_s"] == pytest.approx(280, rel=0.07)
    assert run.violated == []


def test_with_room_for_twice_the_load_plain_retry_recovers():
    run = run_once(
        runs("retry-storm", **{"workload.duration": "1.5ms", "workload.items": 7000})["as-reported"], SEED
    )
    assert run.hits["outage"] and run.violated == []


def test_one_slow_leaf_in_a_hundred_slows_63_percent():
    run, share = run_once(runs("stragglers")["as-reported"], SEED), 1 - 0.99**100
    assert run.metrics["slow_share"] == pytest.approx(share, abs=3 * (share * (1 - share) / 400) ** 0.5)


def test_hedging_at_the_95th_percentile_adds_5_percent():
    run = run_once(runs("stragglers")["resilient"], SEED)
    assert run.metrics["extra_load"] == pytest.approx(0.05, abs=0.005)
    assert run.violated == []
