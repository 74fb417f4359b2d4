"""Python does what the command line does, and gives the same."""

import csv
import json
import tomllib
from datetime import timedelta

import numpy as np
import pandas
import pytest
from terminal import SMALL, call, saved

import chaos


def test_a_result_is_true_only_if_it_passes():
    document = tomllib.loads(SMALL)
    assert chaos.run(document, variants="retried")
    assert not (failed := chaos.run(document))
    assert 'bare: completes: aborted at 20s: nothing handled "disk full"' in repr(failed)
    assert "replay:" not in str(failed)  # no command line can name a dict
    unfired = chaos.run(chaos.load(document, {"faults.bad.items": [99]}))
    assert (unfired.verdict, bool(unfired)) == ("inconclusive", False)
    assert not chaos.sweep(document, {"system.processors": [1, 2]})
    assert not chaos.explore(document, runs=5, variants="retried", sites="job", jobs=1)
    assert document == tomllib.loads(SMALL)


@pytest.mark.parametrize("command", ["run", "sweep", "explore"])
def test_it_prints_and_saves_what_the_command_does(tmp_path, command):
    path = saved(tmp_path)
    result, options = {
        "run": lambda: (chaos.run(path), []),
        "sweep": lambda: (
            chaos.sweep(path, {"system.processors": (1, 2)}),
            ["--vary", "system.processors=1,2"],
        ),
        "explore": lambda: (chaos.explore(path, runs=6, jobs=1), ["--runs", 6, "--jobs", 1]),
    }[command]()
    flags = {".json": "--json", ".xml": "--junit", ".md": "--markdown", ".html": "--html"}
    options += [word for suffix, flag in flags.items() for word in (flag, tmp_path / f"theirs{suffix}")]
    assert str(result) == call(command, path, *options).out.strip()
    for suffix in flags:
        result.save(tmp_path / f"ours{suffix}")
        assert (tmp_path / f"ours{suffix}").read_bytes() == (tmp_path / f"theirs{suffix}").read_bytes()
    result.save(tmp_path / "rows.CSV")
    rows = result.findings if command == "explore" else result.runs
    with (tmp_path / "rows.CSV").open() as file:
        assert [row["variant"] for row in csv.DictReader(file)] == [row["variant"] for row in rows] != []
    with pytest.raises(chaos.InputError, match=r"must be one of \.html, \.json"):
        result.save(tmp_path / "result.pdf")


@pytest.mark.parametrize(
    "span", [timedelta(minutes=1.5), pandas.Timedelta("90s"), np.timedelta64(90 * 10**9, "ns")]
)
def test_a_duration_may_be_a_timedelta(span):
    scenario = {"system": {"kind": "batch", "processors": 1}, "workload": {"items": 2, "duration": span}}
    assert chaos.run(scenario).runs[0]["makespan_s"] == 180
    assert chaos.sweep(scenario, {"workload.duration": [span * 2]}).runs[0]["makespan_s"] == 360


def test_swept_durations_are_numbers_and_the_best_point_is_named():
    key = "policies.job.retry.backoff"
    scenario = chaos.load(tomllib.loads(SMALL), {"faults.bad.items": [9]})
    swept = chaos.sweep(scenario, {key: ["2m", timedelta(seconds=30), 60]}, variants="retried")
    assert [(row[key], row[f"{key}_s"]) for row in swept.points] == [("2m", 120), ("30s", 30), (60, 60)]
    assert [(row["metric"], row[f"{key}_s"], row["makespan_s"]) for row in swept.best[:1]] == [
        ("makespan_s", 30, 90)
    ]
    bounded = chaos.load(tomllib.loads(SMALL), {"checks.bounds.makespan_s.max": 600})
    search = "workload.duration", timedelta(minutes=1), timedelta(minutes=5), timedelta(minutes=1)
    (found,) = chaos.sweep(bounded, breaking_point=search, variants="retried").breaking_points
    assert (found["holds_at"], found["holds_at_s"], found["breaks_at_s"]) == ("1m", 60, 120)


def test_a_notebook_gets_tables_in_which_text_stays_text():
    document = tomllib.loads(SMALL.replace("variants.bare", 'variants."<b>"'))
    result, swept = chaos.run(document, seeds=40), chaos.sweep(document, {"system.processors": [1, 2]})
    for shown, rows in ((result, 2), (result.runs, 60), (swept, 4), (swept.points, 4)):
        html = shown._repr_html_()
        assert html.count("<tr>") == 1 + rows and "<td>&lt;b&gt;</td>" in html and "<b>" not in html
    assert len(pandas.DataFrame(result.runs)) == 80


def test_explain(tmp_path):
    told = chaos.explain(path := saved(tmp_path))
    assert (told.variant, told.seed, told.survivor, bool(told)) == ("bare", 0, "retried", False)
    assert str(told) == call("explain", path, "--perfetto", tmp_path / "theirs.json").out.strip()
    told.save(tmp_path / "ours.json")
    assert (tmp_path / "ours.json").read_bytes() == (tmp_path / "theirs.json").read_bytes()
    assert str(chaos.explain(path, item=3)) == call("explain", path, "--item", 3).out.strip()


def test_fit(tmp_path):
    days = [f"n{day % 4},2024-01-{day:02} 00:00:00,2024-01-{day:02} 06:00:00\n" for day in range(1, 29)]
    log = saved(tmp_path, "node,start,end\n" + "".join(days), "outages.json")
    fitted = chaos.fit(log, nodes=8, time_zone="UTC")
    theirs = json.loads(call("fit", log, "--nodes", 8, "--time-zone", "UTC", "--json", "-").out)
    assert (fitted.node_failures, fitted.mtbf_s) == (28, theirs["mtbf_s"])
    fitted.save(tmp_path / "fitted.toml")
    assert chaos.load(tmp_path / "fitted.toml").title == fitted.scenario.title
    with pytest.raises(chaos.InputError, match="would be overwritten"):
        fitted.save(log)


@pytest.mark.parametrize(
    ("scenario", "problem"),
    [
        ({"system": {"kind": "batch", "procesors": 1}}, "<dict>: system.procesors: unknown"),
        ({"system": {"kind": "batch"}, "workload": {"duration": timedelta(seconds=-5)}}, "workload.duration"),
        ({"system": {"kind": "batch", "processors": object()}}, "system.processors"),
        (3, "not int"),
    ],
)
def test_a_bad_dict(scenario, problem):
    with pytest.raises(chaos.InputError, match=problem):
        chaos.load(scenario)
