"""Policies and checks written in Python, on compiled systems and on models."""

import textwrap

import numpy as np
import pytest
from support import judged_run, variant

import chaos
from chaos._campaign.one_run import run_once
from chaos._errors import InputError

RETRY = """
class Retry(chaos.Policy):
    def __init__(self, attempts=3, backoff=0, factor=2, max_backoff=float("inf"), jitter="none",
                 on=("",), budget=float("inf"), refill=0):
        vars(self).update(locals(), tokens=budget)

    def on_failure(self, attempt):
        if attempt.number >= self.attempts or self.tokens < 1:
            return None
        if not any(text in attempt.error for text in self.on):
            return None
        self.tokens -= 1
        pause = min(self.backoff * self.factor ** (attempt.number - 1), self.max_backoff)
        if self.jitter == "full":
            pause *= attempt.random()
        elif self.jitter == "equal":
            pause = pause * (1 + attempt.random()) / 2
        return attempt.retry(pause)

    def on_reply(self, attempt):
        if attempt.error is None:
            self.tokens = min(self.tokens + self.refill, self.budget)
"""
MODEL = """
def model(env):
    job = env.site("job", main=True)
    def one(item):
        yield job(item.duration, item)
        env.done(item)
    for item in env.workload:
        env.process(one(item))
"""
SITES = {"batch": "job", "runner": "submit", "scheduler": "task", "pipeline": "step", "simpy": "job"}
FLAKY = {"flaky": {"site": "job", "effect": "fail", "rate": 0.3, "message": "disk full"}}


@pytest.fixture
def code(tmp_path):
    def write(source):
        path = tmp_path / f"mine_{len(list(tmp_path.iterdir()))}.py"
        path.write_text("import chaos\n" + textwrap.dedent(source))
        return path

    return write


@pytest.mark.parametrize("kind", SITES)
@pytest.mark.parametrize(
    "settings",
    [
        {"attempts": 4, "backoff": 2},
        {"backoff": 1.5, "factor": 3, "max_backoff": 4, "jitter": "full"},
        {"backoff": 1, "jitter": "equal", "budget": 3, "refill": 0.1, "on": ["disk"]},
    ],
)
def test_retry_rewritten_in_python_gives_the_same_digest(code, kind, settings):
    path, site = code(RETRY + MODEL), SITES[kind]

    def digest(policy, **changes):
        run = judged_run(
            kind,
            system={"model": f"{path}:model"} if kind == "simpy" else {},
            workload={"items": 120},
            faults={"flaky": FLAKY["flaky"] | {"site": site}},
            policies={site: [{"kind": policy, **settings, **changes}, {"kind": "isolate"}]},
        )
        return run.digest

    assert digest(f"{path}:Retry") == digest("retry") != digest("retry", backoff=0.5)


def test_alarms_and_inquiries_too(code):
    path = code("""
    class Ask(chaos.Policy):
        def on_start(self, attempt):
            return attempt.alarm(300)

        def on_alarm(self, attempt):
            if attempt.finding is None:
                return attempt.inquire(1)
            if attempt.finding == "running":
                return attempt.alarm(300)
            return attempt.accept() if attempt.finding == "done" else attempt.fail("vanished")
    """)
    faults = {"lost": {"site": "job", "effect": "drop", "after_effect": True, "rate": 0.2}}
    mine, built_in = (
        judged_run("batch", workload={"duration": 100}, faults=faults, policies={"job": [{"kind": kind}]})
        for kind in (f"{path}:Ask", "reconcile")
    )
    assert (mine.digest, mine.violated) == (built_in.digest, [])


def test_each_run_gets_a_new_policy_and_a_module_may_hold_it(code, monkeypatch):
    path = code(RETRY)
    monkeypatch.syspath_prepend(path.parent)
    policies = {"job": [{"kind": f"{path.stem}:Retry", "budget": 5}, {"kind": "isolate"}]}
    made = variant("batch", faults=FLAKY, policies=policies)
    assert [run_once(made, 0).metrics["attempts"] for _ in range(2)] == [1005, 1005]


def test_a_check_sees_the_items_and_the_run_without_faults(code):
    path = code("""
    class Worse(chaos.Check):
        def __init__(self, most):
            self.most = most

        def applies(self, run):
            return bool(run.hits)

        def judge(self, run, baseline):
            worse = run.items["item"][run.items["status"] != baseline().items["status"]]
            return f"worse: {worse.tolist()}" if len(worse) > self.most else None
    """)
    sections = {
        "faults": {"x": {"site": "job", "effect": "fail", "items": [4, 9]}},
        "policies": {"job": {"kind": "isolate"}},
    }
    assert judged_run("batch", checks={f"{path}:Worse": {"most": 1}}, **sections).evidence == {
        "Worse": "worse: [4, 9]"
    }
    assert judged_run("batch", checks={f"{path}:Worse": {"most": 2}}, **sections).violated == []
    assert judged_run("batch", checks={f"{path}:Worse": {"most": 0}}).not_judged == ["Worse"]


@pytest.mark.parametrize(
    ("source", "settings", "message"),
    [
        ("class Mine: pass", {}, "is not a subclass of chaos.Policy"),
        ("class Min(chaos.Policy): pass", {}, "did you mean 'Min'"),
        ("class Mine(chaos.Policy):", {}, "cannot load .*IndentationError"),
        ("import no_such_module", {}, r"ModuleNotFoundError.*\(line 2\)"),
        (RETRY + "Mine = Retry", {"atempts": 2}, "unexpected keyword argument 'atempts'"),
    ],
)
def test_a_policy_that_cannot_be_made_is_bad_input(code, source, settings, message):
    with pytest.raises(InputError, match=r"policies\.job\[0\].*" + message):
        variant("batch", policies={"job": [{"kind": f"{code(source)}:Mine", **settings}]})


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("1 / 0", "ZeroDivisionError"),
        ("attempt.hedge()", "Mine.on_failure cannot return hedge()"),
        ("True", "bool"),
        ("attempt.retry(after=-1)", "retry() takes times of 0 seconds or more"),
        ("attempt.retry(after=float('nan'))", "retry() takes times of 0 seconds or more"),
        ("attempt.retry() and None", "Mine.on_failure called retry(), and did not return it"),
    ],
)
def test_a_mistake_in_a_hook_is_the_runs_error(code, body, message):
    path = code(f"class Mine(chaos.Policy):\n    def on_failure(self, attempt): return {body}")
    made = variant("batch", faults=FLAKY, policies={"job": [{"kind": f"{path}:Mine"}]})
    assert message in run_once(made, 0).error


@pytest.mark.parametrize(
    ("applies", "found", "message"),
    [("None", "'bad'", "Mine.applies returned None"), ("True", "''", "Mine.judge returned ''")],
)
def test_a_check_that_gives_no_clear_answer_is_the_runs_error(code, applies, found, message):
    path = code(f"""
    class Mine(chaos.Check):
        def applies(self, run): return {applies}
        def judge(self, run, baseline): return {found}
    """)
    assert message in run_once(variant("batch", checks={f"{path}:Mine": {}}), 0).error


@pytest.mark.parametrize("ids", [(4, 9), np.array([4, 9])])
def test_load_takes_numpy_values_and_tuples(tmp_path, ids):
    path = tmp_path / "few.toml"
    path.write_text('schema = 1\nsystem.kind = "batch"\nfaults.x = { site = "job", effect = "fail" }')
    overrides = {"workload.items": np.int64(12), "faults.x.items": ids, "policies.job": [{"kind": "isolate"}]}
    (row,) = chaos.run(chaos.load(path, overrides)).runs
    assert (row["succeeded"], row["failed"]) == (10, 2)
