"""What mends the retry storm, on a seed that its file does not name. tests/validation has the figures."""

import pytest

import chaos
from chaos._campaign.one_run import run_once

SEED = 1234


def runs(name, **overrides):
    return {variant.name: variant for variant in chaos.load(name, overrides).variants}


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
