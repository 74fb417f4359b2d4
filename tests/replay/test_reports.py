"""A report shows the runs that were made, and does not make them again."""

import pytest
from support import cli
from terminal import call
from workflows import needs_supervisor

import chaos
from chaos._workflow.judging import witness

pytestmark = needs_supervisor

SCENARIO = """schema = 1
workload.duration = "5m"
variants.calm = {}
variants.failed.faults.f = { site = "job", effect = "fail" }

[system]
kind = "workflow"
run = "echo >> starts; echo 'its own words'; sbatch --wait --wrap 'echo 1 > out'; true"
outputs = ["out"]
writable = ["starts"]
"""


@pytest.mark.parametrize(
    ("command", "reports"),
    [
        ("run --jobs 2 --variant calm --seeds 2", "--html page.html --items items.csv"),
        ("run --variant failed", "--html page.html --items items.csv"),
    ],
)
def test_reports_cost_no_run(tmp_path, command, reports):
    (tmp_path / "flow.toml").write_text(SCENARIO)
    starts = []
    for options in ("", reports):
        (tmp_path / "starts").write_text("")
        done = cli(*command.split(), "flow.toml", *options.split(), cwd=tmp_path)
        assert done.returncode == ("--seeds" not in command), done.stdout + done.stderr
        starts.append(len((tmp_path / "starts").read_text()))
    assert starts[0] == starts[1] > 1
    page = (tmp_path / "page.html").read_text()
    assert "its own words" in page and "This run is not drawn" not in page
    assert ",1.1,301.1" in (tmp_path / "items.csv").read_text()


def test_the_findings_of_a_search_are_drawn_without_a_run(tmp_path):
    (tmp_path / "flow.toml").write_text(SCENARIO)
    starts = []
    for options in ([], ["--html", "page.html"]):
        (tmp_path / "starts").write_text("")
        search = ["explore", ".", "--variant", "calm", "--runs", "2", "--jobs", "1", "--sites", "job"]
        done = cli(*search, *options, cwd=tmp_path)
        assert done.returncode == 1, done.stdout + done.stderr
        starts.append(len((tmp_path / "starts").read_text()))
    assert starts[0] == starts[1] > 1
    page = (tmp_path / "page.html").read_text()
    assert "the same seed, no faults" in page and "This run is not drawn" not in page


@pytest.mark.parametrize(
    ("command", "measured"),
    [("run", [False] * 2), ("run --html page.html", [True] * 2), ("explain", [False] * 3)],
)
def test_files_are_measured_only_for_a_picture(tmp_path, monkeypatch, command, measured):
    (tmp_path / "flow.toml").write_text(SCENARIO.replace("variants.calm = {}", ""))
    (tmp_path / "starts").write_text("")
    monkeypatch.chdir(tmp_path)
    asked, real = [], witness.file_lanes
    monkeypatch.setattr(witness, "file_lanes", lambda *given: asked.append(given[-1]) or real(*given))
    call(*command.split(), "flow.toml", "--jobs", 1)
    assert asked == measured


def test_a_page_that_python_saves_reuses_the_baseline(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "flow.toml").write_text(SCENARIO)
    (tmp_path / "starts").write_text("")
    result = chaos.run(tmp_path / "flow.toml", variants="failed")
    (tmp_path / "starts").write_text("")
    result.save(tmp_path / "page.html")
    assert (tmp_path / "starts").read_text() == "\n"
