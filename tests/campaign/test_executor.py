"""Quick runs that are made together give what they give one by one."""

import pytest
from support import variant

from chaos._campaign.executing import executor
from chaos._campaign.executing.tasks import Backlog, Task
from chaos._campaign.one_run import run_once
from chaos._engine import KINDS, kind_named
from chaos._engine.plan import UNWATCHED

MODELS = [name for name in KINDS if not kind_named(name).runs_users_code]
SEEDS = range(12)


@pytest.fixture(autouse=True)
def every_run_is_quick(monkeypatch):
    monkeypatch.setattr(executor, "_QUICK_S", 1000)


def flaky(kind):
    site = next(site.name for site in kind_named(kind).sites if site.main)
    return variant(
        kind, workload={"items": 20}, faults={"it": {"site": site, "effect": "fail", "rate": 0.05}}
    )


def rounds(*variants):
    backlog = Backlog(Task(0, index, seed) for index in range(len(variants)) for seed in SEEDS)
    one, done = executor.Executor(run_once, variants.__getitem__, UNWATCHED), []
    while backlog:
        done.append([answer for _, answer in one.do_next(backlog)])
    return done


def test_each_model_gives_the_same_answers_and_variants_are_kept_apart():
    variants = [flaky(kind) for kind in MODELS]
    done = rounds(*variants)
    assert list(map(len, done)) == [1, 8, 3] * len(MODELS)
    assert [run for runs in done for run in runs] == [
        run_once(one, seed) for one in variants for seed in SEEDS
    ]


def test_an_error_belongs_only_to_its_own_seed(monkeypatch):
    kind = kind_named("batch")
    workload = kind.workload
    monkeypatch.setattr(kind, "workload", lambda plan, seed: 1 / 0 if seed == 4 else workload(plan, seed))
    assert [run.seed for runs in rounds(flaky("batch")) for run in runs if run.error] == [4]


def test_a_users_policy_never_has_runs_set_up_side_by_side(tmp_path):
    path = tmp_path / "mine.py"
    path.write_text("import chaos\nclass Mine(chaos.Policy):\n    def on_failure(self, attempt): pass\n")
    made = variant("batch", workload={"items": 5}, policies={"job": [{"kind": f"{path}:Mine"}]})
    assert list(map(len, rounds(made))) == [1] * len(SEEDS)
