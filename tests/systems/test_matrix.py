"""Every site, effect and policy that load together: each run ends in a verdict, and its ledger adds up."""

import itertools

import numpy as np
import pytest
from chaos._core.kernel.clock import Ending
from hypothesis import given, settings
from hypothesis import strategies as st
from support import variant

from chaos import InputError
from chaos._campaign.one_run import judge, simulate
from chaos._engine import kind_named
from chaos._engine.plan import Watch
from chaos._scenario.policies import POLICIES, read_policies
from chaos._settings import Reading

GRAPH = {"shape": "layers", "width": 4, "parents": 2}
WORK = {"items": 16, "duration": {"dist": "exponential", "mean": "1m"}, "graph": GRAPH}
SMALL = {
    "batch": {
        "system": {"processors": 6, "node_size": 2, "scheduling": "easy", "repair": "2m"},
        "workload": WORK | {"size": {"dist": "uniform", "min": 1, "max": 4}},
    },
    "runner": {
        "system": {"max_jobs": 2, "processors": 2, "poll_every": "30s", "repair": "2m"},
        "workload": WORK,
    },
    "scheduler": {
        "system": {"workers": 3, "queue_depth": 1, "bandwidth": "1MB"},
        "workload": WORK | {"output": "2MB"},
    },
    "stream": {
        "system": {"sources": 6, "active": 3, "rate": 3},
        "workload": {"items": 40, "duration": "20s"},
    },
    "pool": {"system": {"pilots": 2, "slots": 2}, "workload": WORK},
    "consumers": {
        "system": {"partitions": 3, "consumers": 2, "batch": 3, "prefetch": 1, "heartbeat": "1m"}
        | {"session_timeout": "150s", "poll_timeout": "10m", "rebalance": "5s"},
        "workload": WORK,
    },
    "pipeline": {"system": {"max_nodes": 3, "slots": 2, "provision": "1m"}, "workload": WORK},
}
NEEDED = {
    "timeout": {"after": "90s"},
    "watchdog": {"after": "90s"},
    "hedge": {"after": "20s"},
    "checkpoint": {"every": "15s"},
}
SHOWN = ({}, {"silent": True}, {"after_effect": True})
SITES = [(kind, site) for kind in SMALL for site in kind_named(kind).sites]


def fault(site, effect, **more):
    return {"site": site, "effect": effect, **({"by": "3m"} if effect == "delay" else {}), **more}


def policy(kind):
    return {"kind": kind, **NEEDED.get(kind, {})}


def can_act(kind, site, policies):
    """A list in which one policy keeps another from ever acting is refused."""
    reading = Reading()
    read_policies({site: policies}, kind_named(kind).sites, reading)
    return not any("can never act" in problem for _, problem in reading.problems)


def small(kind, system=(), **sections):
    # The limit cuts short the runs that would poll for ever; tests/core has those that spin.
    return variant(
        kind,
        system={**SMALL[kind]["system"], "time_limit": "6h", **dict(system)},
        workload=SMALL[kind]["workload"],
        **sections,
    )


def assert_adds_up(made, seed):
    outcome = simulate(made, seed, Watch(times=True))
    result, metrics, items = judge(made, outcome), outcome.metrics, outcome.items
    assert outcome.ending != Ending.UNDER_WAY
    assert metrics["succeeded"] + metrics["failed"] + metrics["skipped"] + metrics["lost"] == metrics["items"]
    assert metrics["lost"] == outcome.ledger.open == (items["status"] == "lost").sum()
    assert metrics["attempts"] == items["attempts"].sum()
    if made.plan.kind != "runner":  # whose cluster may start a job that has been given up
        assert not (items["end_s"] < items["start_s"]).any()
    assert np.nanmax(items["end_s"], initial=0) <= outcome.end_ns / 1e9
    assert all(gauge.level >= 0 for gauge in outcome.ledger.gauges)
    assert ("nothing-lost" in result.violated) == (metrics["lost"] > 0)
    if not any(outcome.hits.values()) and not made.plan.policies:
        assert not result.violated
    return outcome


@pytest.mark.parametrize(("kind", "site"), SITES, ids=[f"{kind}-{site.name}" for kind, site in SITES])
def test_each_effect_under_each_policy(kind, site):
    suitable = [name for name, built_in in POLICIES.items() if built_in.suits(site)]
    fired = set()
    for seed, (effect, shown, name) in enumerate(itertools.product(site.effects, SHOWN, [None, *suitable])):
        faults = {"it": fault(site.name, effect, rate=0.4, **shown)}
        policies = {site.name: [policy(name)] if name else []}
        if site.name in ("build.recovery", "cancel"):  # these are reached only after another failure
            faults["first"] = fault("job", "hang", rate=0.5)
            policies["job"] = [policy("timeout"), policy("isolate")]
        try:
            made = small(kind, faults=faults, policies=policies)
        except InputError as error:
            assert shown and next(iter(shown)) in str(error)
            continue
        if assert_adds_up(made, seed).hits["it"]:
            fired.add(effect)
    assert fired == set(site.effects)


@st.composite
def storms(draw):
    kind = draw(st.sampled_from(list(SMALL)))
    sites = kind_named(kind).sites
    faults = {}
    for number in range(draw(st.integers(1, 5))):
        site = draw(st.sampled_from(sites))
        effect = draw(st.sampled_from(site.effects))
        selector = draw(
            st.sampled_from(
                [{"rate": 0.1}, {"rate": 0.3}, {"nth": [2, 3]}, {"every": "70s"}, {"during": ["1m", "6m"]}]
            )
        )
        shown = draw(st.sampled_from(SHOWN if effect in ("fail", "crash", "drop", "corrupt") else SHOWN[:1]))
        sticky = {"sticky": True} if site.has_resource and draw(st.integers(0, 5)) == 0 else {}
        faults[f"f{number}"] = fault(site.name, effect, **selector, **shown, **sticky)
    policies = {}
    for site in sites:
        suitable = [name for name, built_in in POLICIES.items() if built_in.suits(site)]
        names = draw(st.lists(st.sampled_from(suitable), max_size=5))
        backstop = ["timeout", "retry", "isolate"] if not site.is_resource and draw(st.integers(0, 4)) else []
        policies[site.name] = []
        for name in names + backstop:
            if can_act(kind, site.name, longer := [*policies[site.name], policy(name)]):
                policies[site.name] = longer
    return small(kind, faults=faults, policies=policies)


@settings(max_examples=5 * settings().max_examples)
@given(storms(), st.integers(0, 1000))
def test_many_faults_under_many_policies(made, seed):
    outcome = assert_adds_up(made, seed)
    assert simulate(made, seed, Watch(trace=True)).digest == outcome.digest


@pytest.mark.parametrize("kind", SMALL)
def test_the_defaults_pass_and_cross_every_site_that_needs_no_failure(kind):
    made = variant(kind)
    outcome = simulate(made, 0, Watch(times=True))
    assert judge(made, outcome).violated == []
    uncrossed = {site for site, crossings in outcome.visits.items() if not crossings}
    assert uncrossed == {"runner": {"build.recovery", "cancel"}, "scheduler": {"transfer"}}.get(kind, set())
