"""What `explore` finds, and that shrinking leaves the same failure."""

import json
import time
import tomllib
from pathlib import Path

import pandas
import pytest
from support import MODELS, cli, scenario, variant

import chaos
from chaos._campaign.exploring.common import fault_keys
from chaos._campaign.exploring.common.case import Case, try_case
from chaos._campaign.exploring.common.causes import MEANT_FOR
from chaos._campaign.exploring.common.shrink import shorter, shrink, smaller
from chaos._campaign.exploring.explore import explore_scenario
from chaos._campaign.exploring.models.simplify import Order, reduce_case, resource_counts
from chaos._engine import KINDS, kind_named
from chaos._engine.plan import UNWATCHED
from chaos._scenario import faults as fault_settings
from chaos._scenario.policies import POLICIES

RUNNER = """
system.kind = "runner"
workload.items = 500
policies."build.direct" = [{ kind = "isolate" }]
"""
ISOLATED = {"job": [{"kind": "isolate"}]}


def explored(folder, text):
    """The command's output, and its findings."""
    (folder / "mine.toml").write_text("schema = 1\n" + text)
    options = ["--sites", "build", "--runs", 500, "--out", "found", "--json", "found/all.json"]
    done = cli("explore", "mine.toml", *options, cwd=folder)
    assert done.returncode == 1, done.stderr
    return done.stdout, json.loads((folder / "found/all.json").read_text())["findings"]


def aborts(findings):
    return [one for one in findings if "aborted" in one["run"]["evidence"].get("completes", "")]


def test_it_finds_the_build_that_fails_inside_the_failure_handler(tmp_path):
    output, findings = explored(tmp_path, RUNNER)
    (found,) = aborts(findings)
    written = tomllib.loads((tmp_path / found["file"]).read_text())
    assert written["workload"]["items"] <= 20
    faults = sorted((fault["site"], fault["effect"]) for fault in written["faults"].values())
    assert faults == [("build.direct", "fail"), ("build.recovery", "fail")]
    assert not any("rate" in fault for fault in written["faults"].values())
    assert cli("run", found["file"], cwd=tmp_path).returncode == 1
    assert (
        chaos.run(chaos.load(tmp_path / found["file"], {"policies.build": ISOLATED["job"]})).verdict == "pass"
    )
    # It alone beat a policy, so it alone is shown in full.
    assert [one for one in findings if one["beaten"]] == [found]
    assert output.index("beats isolate at build.direct") < output.index("unprotected")
    assert output.count("replay:") == 1


def test_with_every_build_protected_it_finds_no_abort(tmp_path):
    output, findings = explored(tmp_path, RUNNER.replace('"build.direct"', "build"))
    assert "500 runs" in output
    assert "14 of 14 pairs of site and effect struck" in output
    assert aborts(findings) == []


@pytest.mark.parametrize("search_seed", range(1, 4))
def test_finding_it_takes_no_lucky_seed(search_seed):
    found = chaos.explore(scenario(RUNNER), runs=100, sites="build", search_seed=search_seed, jobs=1)
    assert [one["items"] <= 20 for one in found.findings if "aborted" in one["evidence"]] == [True]


@pytest.mark.parametrize("kind", MODELS)
def test_every_file_fails_as_it_says_and_needs_each_of_its_faults(kind, tmp_path):
    found = chaos.explore(scenario(f'system.kind = "{kind}"'), runs=60, out=tmp_path, jobs=1)
    assert found.verdict == "fail", found.notes
    assert len({one["cause"] for one in found.findings}) == len(list(tmp_path.iterdir()))
    for one in found.findings:
        (run,) = chaos.run(one["file"]).variants["default"].runs
        assert run.evidence[one["violated"][0]] == one["evidence"]
        for name in one["faults"]:
            (run,) = chaos.run(chaos.load(one["file"], {f"faults.{name}": False})).variants["default"].runs
            assert run.evidence.get(one["violated"][0]) != one["evidence"]


def test_each_effect_is_tried_alone_first():
    made = scenario('system.kind = "batch"')
    (effects,) = [site.effects for site in made.variants[0].plan.sites if site.name == "job"]
    found = chaos.explore(made, runs=len(effects), sites="job", shrink_runs=0, jobs=1)
    coverage = pandas.DataFrame(found.coverage)
    assert coverage.set_index("effect").tried.to_dict() == dict.fromkeys(effects, 1)
    assert pandas.DataFrame(found.findings)["count"].sum() == coverage.failed.sum() > 0


def test_it_passes_when_the_policies_hold():
    made = scenario("""
        system.kind = "runner"
        workload.items = 20
        policies.report = [
            { kind = "timeout", after = "1m" }, { kind = "verify" },
            { kind = "annotate" }, { kind = "isolate" }
        ]
    """)
    found = chaos.explore(made, runs=100, sites="report", jobs=1)
    assert found.verdict == "pass", found.findings


def test_the_search_takes_two_thirds_of_a_budget_of_time(monkeypatch):
    """On a clock by which each run takes a second, the baseline included. The progress counts seconds."""
    told = []
    monkeypatch.setattr(time, "monotonic", lambda: len(told))
    results, _ = explore_scenario(
        scenario(RUNNER), time="30s", shrink_runs=0, jobs=1, progress=lambda *pair: told.append(pair)
    )
    assert told[-1] == (pytest.approx(20, abs=1), 30)
    assert results.variants[0].runs == pytest.approx(19, abs=1)


def test_progress_counts_every_variants_runs_from_the_start():
    made, told = scenario(RUNNER + "variants = { a = {}, b = {} }"), []
    explore_scenario(made, runs=40, jobs=1, progress=lambda *pair: told.append(pair))
    assert {total for _, total in told} == {40}  # the baselines and the shrinking are not counted
    assert (told[0][0], told[-1][0]) == (0, 40)


def test_a_site_that_is_never_reached_is_inconclusive():
    assert chaos.explore(scenario(RUNNER), runs=10, sites="build.recovery", jobs=1).verdict == "inconclusive"


def test_a_variant_that_the_budget_does_not_reach_says_so():
    found = chaos.explore(scenario(RUNNER + "variants = { a = {}, b = {} }"), runs=1, jobs=1)
    assert found.verdict == "inconclusive"
    assert [note.startswith("b: no fault was tried") for note in found.notes] == [True]


def test_a_scenario_that_fails_by_itself_is_explored_without_its_faults():
    made = scenario('system.kind = "batch"\nfaults.own = { site = "job", effect = "hang" }')
    found = chaos.explore(made, runs=5, sites="job", jobs=1)
    assert "already violates completes" in found.notes[0]
    assert found.findings
    assert all("own" not in one["faults"] for one in found.findings)


def test_a_file_that_was_edited_is_not_replaced(tmp_path):
    def written():
        (found,) = chaos.explore(scenario('system.kind = "batch"'), runs=1, out=tmp_path, jobs=1).findings
        return Path(found["file"])

    first = written()
    assert written() == first
    first.write_text("edited")
    assert written() != first
    assert first.read_text() == "edited"


def test_a_finding_needs_no_workload_file(tmp_path):
    (tmp_path / "jobs.csv").write_text("id,duration\n" + "".join(f"{n},{n + 1}\n" for n in range(300)))
    made = scenario('system.kind = "batch"\nworkload.file = "jobs.csv"', folder=tmp_path)
    (found,) = chaos.explore(made, runs=1, sites="job", out=tmp_path / "found", jobs=1).findings
    (tmp_path / "jobs.csv").unlink()
    assert chaos.run(found["file"]).runs[0]["items"] == 1


@pytest.mark.parametrize(
    ("options", "problem"),
    [({"sites": "biuld"}, "did you mean 'build'"), ({"runs": 0}, "--runs"), ({"time": "soon"}, "--time")],
)
def test_bad_options(options, problem):
    with pytest.raises(chaos.InputError, match=problem):
        chaos.explore(scenario(RUNNER), **options)


def reduced(made, faults, runs=400):
    case = Case(seed=0, faults=faults)
    result = reduce_case(made, Order(case, [], runs, None), UNWATCHED)
    assert result.trial.symptom == try_case(made, case, UNWATCHED).symptom is not None
    return result


def test_a_rate_becomes_the_fewest_hits_that_break_the_bound():
    made = variant(
        "batch", workload={"items": 1000}, policies=ISOLATED, checks={"bounds": {"failed": {"max": 4}}}
    )
    faults = {
        "flaky": {"site": "job", "effect": "fail", "rate": 0.1},
        "beside-the-point": {"site": "job", "effect": "delay", "by": "1s", "rate": 0.5},
    }
    case = reduced(made, faults).case
    assert case.faults == {"flaky": {"site": "job", "effect": "fail", "items": [0, 1, 2, 3, 4]}}
    assert case.workload == {"items": 5}


def test_shrinking_does_not_slip_into_another_failure():
    """Either fault fails the run alone, and the hang is the first that the shrinker tries to keep."""
    faults = {
        "hang": {"site": "job", "effect": "hang", "items": [3]},
        "fail": {"site": "job", "effect": "fail", "items": [60]},
    }
    result = reduced(variant("batch"), faults)
    assert list(result.case.faults) == ["fail"]
    assert "aborted" in result.trial.run.evidence["completes"]


def test_shrinking_keeps_the_items_without_which_it_would_fail_anyway():
    checks = {"bounds": {"succeeded": {"min": 90}}}
    made = variant("batch", workload={"items": 100}, policies=ISOLATED, checks=checks)
    result = reduced(made, {"flaky": {"site": "job", "effect": "fail", "rate": 0.5}})
    assert (result.trial.run.metrics["items"], result.trial.run.metrics["failed"]) == (90, 1)


def test_shrinking_cuts_the_resources():
    result = reduced(variant("scheduler", system={"workers": 50}), {"x": {"site": "task", "effect": "hang"}})
    assert result.case.system == {"workers": 1}


@pytest.mark.parametrize("kind", MODELS)
def test_the_shrinker_knows_how_to_make_each_kind_smaller(kind):
    assert resource_counts(kind_named(kind))


def test_shrinking_stops_at_its_budget():
    result = reduced(variant("batch"), {"flaky": {"site": "job", "effect": "fail", "rate": 0.5}}, runs=3)
    assert (result.runs, result.complete) == (3, False)


def test_the_shrinker_reaches_the_least_number_and_the_shortest_list():
    for least in (1, 2, 17, 999):
        assert [*shrink(1000, [smaller], lambda number, least=least: number >= least)][-1] == least
    assert [*shrink(list(range(100)), [shorter], lambda kept: {7, 8, 61} <= set(kept))][-1] == [7, 8, 61]


def test_each_built_in_policy_is_meant_for_some_fault():
    assert set().union(*MEANT_FOR.values()) == set(POLICIES)


def test_every_key_of_a_fault_is_one_that_the_shrinker_can_take_away():
    sorts = [*fault_keys.MODIFIERS, *fault_keys.LISTS, *fault_keys.DETAILS, *fault_keys.CHANCES]
    assert sorted(sorts) == sorted(
        setting.name for setting in fault_settings.SETTINGS if not setting.required
    )


@pytest.mark.parametrize("kind", [name for name in KINDS if name not in MODELS])
def test_real_code_has_mishaps_for_each_of_its_sites(kind):
    made = kind_named(kind)
    assert [site.name for site in made.sites if not made.fault_templates(site)] == []


def test_a_site_with_a_finding_counts_as_reached():
    """A fault at the report may strike only after shrinking removes one that ended the run sooner."""
    made = scenario("""
        system = { kind = "scheduler", workers = 8 }
        workload = { items = 200, graph = { shape = "layers", width = 20, parents = 2 } }
        faults.flaky = { site = "task", effect = "fail", rate = 0.02 }
        policies.task = [{ kind = "retry", attempts = 8, backoff = "1s" }, { kind = "isolate" }]
    """)
    results, _ = explore_scenario(made, runs=100, jobs=1)
    coverage = results.variants[0].coverage
    assert {site for one in results.findings for site in one.sites} <= {
        one.site for one in coverage if one.fired
    }
    assert all(one.failed <= one.fired <= one.tried for one in coverage)
