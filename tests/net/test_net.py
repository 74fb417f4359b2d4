"""A short run of the fuzzer. `make test-checked` has a longer one, and `make net` the longest."""

import os

import pytest
from chaos._core.kernel import clock
from net.cast import described, try_number
from net.model_of_checks import Story
from net.oracles import BARE, Caught, no_fault, run
from net.scenarios import MODELS, Dice

from chaos._checks import CHECKS
from chaos._scenario.policies import POLICIES

IS_CHECKED = os.environ.get("CHAOS_SIM_CHECKED") == "1"
BATCH = 100


@pytest.mark.parametrize("first", range(0, 2000 if IS_CHECKED else 400, BATCH))
def test_nothing_is_caught(first):
    for number in range(first, first + BATCH):
        try:
            try_number(number)
        except Caught as caught:
            pytest.fail(described(number, caught), pytrace=False)


def test_the_invariants_are_on_in_the_checked_build():
    assert clock.IS_CHECKED or not IS_CHECKED


def test_every_kind_whose_work_moves_between_resources_is_compared():
    moves = {
        kind.name for kind in MODELS for site in kind.sites if site.main and site.runs_on and not site.bound
    }
    assert moves == set(BARE)


def test_every_policy_is_drawn():
    drawn = [Dice(seed).policies(kind.sites, 1) for seed in range(30) for kind in MODELS]
    assert {policy["kind"] for one in drawn for ones in one.values() for policy in ones} == set(POLICIES)


@pytest.mark.parametrize(
    "check",
    ["completes", "nothing-lost", "truthful", "no-duplicates", "no-leaks", "attributed", "blast-radius"],
)
def test_a_check_that_never_fails_is_caught(monkeypatch, check):
    monkeypatch.setattr(CHECKS[check], "judge", lambda *_: None)
    with pytest.raises(Caught, match="model"):
        for number in range(400):
            try_number(number)


def test_a_check_that_always_fails_is_caught(monkeypatch):
    monkeypatch.setattr(CHECKS["completes"], "judge", lambda *_: "no")
    with pytest.raises(Caught, match="without a fault"):
        no_fault(Dice(0))


def test_a_trace_shows_when_faults_strike_work_that_then_never_replies():
    """The watchdog blames the node before the job is called off, so only that row shows that it is right."""
    result, variant, outcome = run(
        {
            "system": {"kind": "runner", "nodes": 1, "time_limit": "1h"},
            "workload": {"items": 1, "duration": 60},
            "faults": {
                "touches": {"site": "submit", "effect": "delay", "by": 1},
                "breaks": {"site": "node", "effect": "fail", "into": 20},
                "mute": {"site": "node", "effect": "hang", "after_effect": True},
            },
            "policies": {
                "job": [{"kind": "watchdog", "after": 60}, {"kind": "isolate"}],
                "node": [{"kind": "quarantine", "failures": 1}],
            },
        },
        trace=True,
    )
    assert [report.site for report in outcome.reports].count("node") == 1
    assert "attributed" not in result.violated and not Story(variant.plan, outcome).verdicts(1)["attributed"]


def test_a_trace_shows_all_the_work_that_a_crash_kills_as_it_ends_the_run():
    """Both jobs have a share of node 1, though neither begins on it."""
    document = {
        "system": {"kind": "batch", "nodes": 3, "node_size": 2},
        "workload": {"items": 2, "duration": 300, "size": 3},
        "faults": {"crash": {"site": "node", "effect": "crash", "resources": [1], "during": [10, 11]}},
        "checks": {"blast-radius": {"max": 0}},
    }
    result, variant, outcome = run(document, trace=True)
    assert "completes" in result.violated and "blast-radius" not in result.violated
    assert Story(variant.plan, outcome).bystanders() == set()
