"""Policies that can never act, and overrides that change nothing which is run, are refused."""

import pytest
from support import scenario, variant

import chaos
from chaos._errors import InputError

RETRY, ISOLATE = {"kind": "retry"}, {"kind": "isolate"}


def waiting(kind, after):
    return {"kind": kind, "after": after}


@pytest.mark.parametrize(
    ("policies", "words"),
    [
        ([ISOLATE, waiting("timeout", 1), RETRY], r"job\[2\]: retry can never act.* put isolate last"),
        ([ISOLATE, {"kind": "annotate"}], "annotate can never act"),
        ([ISOLATE, {"kind": "quarantine"}], "quarantine can never act"),
        ([waiting("hedge", 9), waiting("timeout", 5)], "hedge after 9s can never act.* after 5s"),
        ([waiting("timeout", 5), waiting("watchdog", 5)], "watchdog after 5s can never act"),
        ([waiting("timeout", 9), waiting("timeout", 5)], "timeout after 9s can never act"),
    ],
)
def test_a_policy_that_can_never_act_is_refused(policies, words):
    with pytest.raises(InputError, match=words):
        variant("batch", policies={"job": policies})


@pytest.mark.parametrize(
    "policies",
    [
        [ISOLATE | {"budget": 2}, RETRY],
        [RETRY, ISOLATE, {"kind": "breaker"}, waiting("timeout", 1), {"kind": "verify"}],
        [waiting("hedge", 5), waiting("timeout", 5)],
        [waiting("watchdog", 1), waiting("timeout", 5)],
    ],
)
def test_one_that_may_act_is_taken(policies):
    assert len(variant("batch", policies={"job": policies}).plan.policies) == len(policies)


TWO = """
system.kind = "batch"
workload.items = 3
variants.plain = {}
variants.guarded.policies.job = [{ kind = "breaker" }]
"""


@pytest.mark.parametrize("key", ["policies.job.breaker.failures", "variants.guarded.workload.items"])
def test_an_override_must_change_a_variant_that_is_run(key):
    made = scenario(TWO, {key: 2})
    with pytest.raises(
        InputError, match=f"--set {key}: changes none of the variants that are run, only guarded"
    ):
        chaos.run(made, variants="plain")
    replays = {name: one.replay for name, one in chaos.run(made).variants.items()}
    assert ("--set" in replays["plain"], "--set" in replays["guarded"]) == (False, True)
