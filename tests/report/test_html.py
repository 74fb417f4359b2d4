import json
import re

import numpy as np
import pytest
from terminal import SMALL, call, saved

from chaos._explain.replay import names_code
from chaos._report.html.timeline import mean_running

TELLTALE = """
import chaos, pathlib
pathlib.Path(__file__).with_name("ran").touch()
class Mine(chaos.Policy):
    def on_failure(self, attempt): pass
"""


def figures(path):
    found = re.search(r'<script type="application/json" id="figures">(.*?)</script>', path.read_text("utf-8"))
    return json.loads(found[1]) if found else []


def test_the_chart_shows_what_happened(tmp_path):
    call("run", saved(tmp_path), "--set", "faults.bad.into=5s", "--html", tmp_path / "r.html")
    bare, retried = figures(tmp_path / "r.html")
    at_the_end = {one["name"]: one["y"][-1] for one in bare["data"] if "stackgroup" in one}
    assert at_the_end == {"succeeded": 2, "under way": 2, "not started": 6}
    (ending,) = (one for one in bare["layout"]["annotations"] if "aborted at 15s, 8 stranded" in one["text"])
    assert ending["x"] == 15
    assert [one["x"] for one in retried["data"] if one.get("name") == "fault bad"] == [[10]]
    assert (
        sorted(length for one in retried["data"] if "base" in one for length in one["x"]) == [5] + [10] * 10
    )


def test_binning_keeps_the_busy_time():
    starts, ends, lanes = np.array([0.5, 1.25, 0.0]), np.array([2.25, 1.75, 3.0]), np.array([0, 0, 1])
    assert mean_running(starts, ends, lanes, 2, 3).tolist() == [[0.5, 1.5, 0.25], [1, 1, 1]]


def test_a_million_items_make_a_small_page(tmp_path):
    big = ["workload.items=1_000_000", "system.processors=5000", "faults.bad.items=[3, 999_999]"]
    options = [word for one in big for word in ("--set", one)]
    call("run", saved(tmp_path), "--variant", "retried", *options, "--html", tmp_path / "r.html")
    assert (tmp_path / "r.html").stat().st_size < 6_000_000
    (figure,) = figures(tmp_path / "r.html")
    assert figure["data"][0]["y"][-1] == 1_000_000


def test_a_failure_to_draw_loses_neither_verdict_nor_json(tmp_path, monkeypatch):
    def draw(*_):
        assert json.loads((tmp_path / "r.json").read_text())["verdict"] == "fail"  # out already
        raise KeyError("startstops")

    monkeypatch.setattr("chaos._report.html.page", draw)
    earlier = saved(tmp_path, "earlier", "r.html")
    called = call("run", saved(tmp_path), "--json", tmp_path / "r.json", "--html", earlier)
    assert called.code == 4
    assert "FAIL: of 2 variants" in called.out
    assert "the verdict stands: KeyError: 'startstops'" in called.err
    assert earlier.read_text() == "earlier"


def reported(folder, *options):
    called = call("report", folder / "r.json", "--html", folder / "again.html", *options)
    assert called.code == 0, called.err
    return (folder / "again.html").read_text("utf-8")


def test_a_saved_result_gives_the_same_page_without_its_file(tmp_path):
    call("run", saved(tmp_path), "--json", tmp_path / "r.json", "--html", tmp_path / "r.html")
    (tmp_path / "small.toml").unlink()
    assert reported(tmp_path) == (tmp_path / "r.html").read_text("utf-8")


def test_a_replay_that_differs_or_cannot_be_had_is_not_drawn(tmp_path):
    jobs = saved(tmp_path, "id,duration\n3,5\n", "jobs.csv")
    call("run", saved(tmp_path), "--set", f"workload.file={jobs}", "--json", tmp_path / "r.json")
    jobs.write_text("id,duration\n3,60\n")
    assert "the replay differs from the run" in reported(tmp_path)
    jobs.unlink()
    page = reported(tmp_path)
    assert "there is no file" in page
    assert "aborted at 5s" in page  # the evidence is still there
    assert not figures(tmp_path / "again.html")


def test_a_saved_result_runs_code_only_when_asked(tmp_path):
    code = saved(tmp_path, TELLTALE, "mine.py")
    path = saved(tmp_path, SMALL.replace('{ kind = "retry"', '{ kind = "mine.py:Mine" }, { kind = "retry"'))
    call("run", path, "--json", tmp_path / "r.json")
    (tmp_path / "ran").unlink()
    code.write_text(TELLTALE + "\n")  # so that it would be loaded anew
    assert "--run-code" in reported(tmp_path)
    assert not (tmp_path / "ran").exists()
    assert len(figures(tmp_path / "again.html")) == 1
    reported(tmp_path, "--run-code")
    assert (tmp_path / "ran").exists()
    assert len(figures(tmp_path / "again.html")) == 2


@pytest.mark.parametrize(
    "table",
    [
        {"System": {"KIND": " SimPy "}},
        {"system": {"kind": "program"}},
        {"CHECKS": {"mine:Check": True}},
        {"policies": {"build": {"direct": {"kind": "mine:Policy"}}}},
        {"variants": {"checks": {"Checks": {"mine.py:Check": {}}}}},
    ],
)
def test_code_is_seen_however_it_is_spelt(table):
    assert names_code(table)
    assert not names_code({"system": {"kind": "batch"}, "faults": {"a:b": {"message": "OSError: no"}}})


def test_a_result_with_only_the_fixed_keys_is_reported(tmp_path):
    variants = [
        {"name": "one", "verdict": "fail", "expect": [], "runs": [{"seed": 0, "violated": ["completes"]}]}
    ]
    result = {
        "schema": 1,
        "verdict": "fail",
        "scenarios": [{"name": "s", "verdict": "fail", "variants": variants}],
    }
    (tmp_path / "r.json").write_text(json.dumps(result), "utf-16")  # as PowerShell's > saves it
    assert '<td class="fail">broke</td>' in reported(
        tmp_path, "--junit", tmp_path / "j", "--markdown", tmp_path / "m"
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"schema": 1, "verdict": "pa', "truncated"),
        ('{"schema": 3}', "reads formats 1 to 2, not 3"),
        ('{"schema": 1, "command": "fit"}', "is the result of `fit`"),
        ('{"schema": 1, "verdict": "pass"}', "scenarios"),
        ('{"schema": 1, "verdict": "fine", "scenarios": []}', "'fine' is no verdict"),
        ('{"schema": 1, "command": "walk"}', "walk"),
        (SMALL, "is not a result"),
    ],
)
def test_what_is_no_result_is_refused(tmp_path, text, cause):
    called = call("report", saved(tmp_path, text, "r.json"), "--html", tmp_path / "r.html")
    assert called.code == 2
    assert cause in called.err
