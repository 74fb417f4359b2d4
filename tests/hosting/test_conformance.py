"""Every effect and policy means the same through each adapter, and what it means is worked out by hand."""

import pytest
from adapters import SOURCES, tell

from chaos._engine.plan import EFFECTS
from chaos._scenario.policies import POLICIES

RETRY, KEY = {"kind": "retry"}, {"kind": "deduplicate", "cost": 0}
TIMEOUT, RESTART = {"kind": "timeout", "after": 15}, {"kind": "restart", "after": 100}
CRASHED, TWICE = "Failure: box crashed", ["no-duplicates"]


def first(effect, **more):
    return {"site": "work", "effect": effect, "nth": [1], **more}


AT_4S = {"site": "box", "effect": "crash", "during": [4, 5]}
LOST_REPLY = first("fail", after_effect=True)
# The fault and the policies; then what the two calls got and when, the whole runs, and the violations.
CASES = {
    "fail": (first("fail"), {}, ["Failure: work failed", "run 1"], [0, 10], 1, []),
    "isolate": (
        first("fail"),
        {"work": [{"kind": "isolate"}]},
        ["Isolated: work failed", "run 1"],
        [0, 10],
        1,
        [],
    ),
    "back-off": (first("fail"), {"work": [RETRY | {"backoff": 3}]}, ["run 1", "run 2"], [13, 23], 2, []),
    "delay": (first("delay", by=7), {}, ["run 1", "run 2"], [17, 27], 2, []),
    "hang": (first("hang"), {"work": [TIMEOUT, RETRY]}, ["run 1", "run 2"], [25, 35], 2, []),
    "lost-reply": (LOST_REPLY, {"work": [RETRY]}, ["run 2", "run 3"], [20, 30], 3, TWICE),
    "lost-reply-keyed": (LOST_REPLY, {"work": [KEY, RETRY]}, ["run 1", "run 2"], [10, 20], 2, []),
    "duplicate": (first("duplicate"), {}, ["run 2", "run 3"], [20, 30], 3, TWICE),
    "duplicate-keyed": (first("duplicate"), {"work": [KEY]}, ["run 1", "run 2"], [10, 20], 2, []),
    # The function has run to its end at 10 s, so the timeout at 15 s cannot undo that.
    "late": (first("delay", by=50), {"work": [TIMEOUT, RETRY]}, ["run 2", "run 3"], [25, 35], 3, TWICE),
    "late-keyed": (
        first("delay", by=50),
        {"work": [KEY, TIMEOUT, RETRY]},
        ["run 1", "run 2"],
        [15, 25],
        2,
        [],
    ),
    "hedge-keyed": (
        first("delay", by=50),
        {"work": [KEY, {"kind": "hedge", "after": 12}]},
        ["run 1", "run 2"],
        [12, 22],
        2,
        [],
    ),
    "cut": (first("truncate", keep=0.6), {}, ["run", "run 2"], [10, 20], 2, ["truthful"]),
    "corrupt": (first("corrupt", value="?"), {}, ["?", "run 2"], [10, 20], 2, ["truthful"]),
    "crash": (AT_4S, {}, [CRASHED, CRASHED], [4, 4], 0, []),
    "restart": (AT_4S, {"box": [RESTART]}, [CRASHED, "run 1"], [4, 114], 1, []),
    "restart-retry": (AT_4S, {"box": [RESTART], "work": [RETRY]}, ["run 1", "run 2"], [114, 124], 2, []),
    "quarantine": (
        first("fail"),
        {"work": [{"kind": "quarantine"}]},
        ["Isolated: work failed", "Isolated: quarantined"],
        [0, 0],
        0,
        ["attributed"],  # the fault hit the work, and quarantine names the box
    ),
}


@pytest.mark.parametrize("adapter", SOURCES)
@pytest.mark.parametrize("case", CASES)
def test_by_hand(tmp_path, adapter, case):
    fault, policies, *expected = CASES[case]
    story = tell(adapter, tmp_path, [("a", "x"), ("b", "x")], faults={"f": fault}, policies=policies)
    assert [story.got, story.at, story.ran, story.violated] == expected


@pytest.mark.parametrize("adapter", SOURCES)
def test_a_timeout_interrupts_the_function_which_then_has_no_effect(tmp_path, adapter):
    story = tell(adapter, tmp_path, [("a", "x")], policies={"work": [{"kind": "timeout", "after": 4}, RETRY]})
    assert story[:5] == (["Failure: timed out"], [12], 3, 0, [])


@pytest.mark.parametrize("adapter", SOURCES)
def test_a_key_answers_a_second_operation_for_the_item_with_the_first_value(tmp_path, adapter):
    story = tell(adapter, tmp_path, [("a", "x"), ("a", "x")], policies={"work": [KEY]})
    assert story[:5] == (["run 1", "run 1"], [10, 10], 1, 1, [])


@pytest.mark.parametrize("adapter", SOURCES)
def test_a_duration_resumes_from_its_checkpoint(tmp_path, adapter):
    policies = {"work": [{"kind": "checkpoint", "every": 3, "cost": 0, "restore": 0}, RETRY]}
    story = tell(
        adapter, tmp_path, [("a", "x")], False, faults={"f": first("fail", into=7)}, policies=policies
    )
    assert story.at == [7 + 4]


NEEDS = {"delay": {"by": 20}, "crash": {"into": 4}}
POLICY_NEEDS = {"after": 12, "every": 3}
MANNERS = [
    {"effect": effect, **NEEDS.get(effect, {}), **manner}
    for effect in EFFECTS
    for manner in ({}, {"after_effect": True}, {"silent": True})
    if not manner
    or effect in ("fail", "drop")
    or ("after_effect" in manner and effect in ("hang", "delay", "corrupt"))
]


@pytest.mark.parametrize("function", [True, False], ids=["function", "duration"])
@pytest.mark.parametrize("policy", POLICIES)
def test_the_adapters_agree_on_every_effect(tmp_path, policy, function):
    """An item for each effect, on a resource of its own, with policies behind that end every wait."""
    needs = {one.name: POLICY_NEEDS.get(one.name, 12) for one in POLICIES[policy].settings if one.required}
    needs |= {"budget": 1000} if policy == "isolate" else {}  # without one, a retry behind it is refused
    behind = [{"kind": "timeout", "after": 1000}] * (policy != "timeout")
    sections = {
        "faults": {
            f"f{item}": {"site": "work", "items": [item], "attempts": [1], **manner}
            for item, manner in enumerate(MANNERS)
        },
        "policies": {"work": [{"kind": policy, **needs}, *behind, RETRY]},
    }
    items = [(item, f"box{item}") for item in range(len(MANNERS))]
    adapters = ["simpy", "asyncio"] + ["plain"] * function
    model, *drivers = (tell(adapter, tmp_path, items, function, **sections) for adapter in adapters)
    assert len(model.got) == len(MANNERS) and sum(model.hits.values()) >= len(MANNERS) - 1
    if policy == "hedge":
        drivers = drivers[:1]  # a plain function cannot run beside its own hedge
    for driver in drivers:
        assert driver.at == pytest.approx(model.at, abs=0.05)
        assert driver._replace(at=None) == model._replace(at=None)
