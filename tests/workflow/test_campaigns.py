"""Journals, sweeps, reports and `explain` on a workflow."""

import json

import pytest
from support import cli
from workflows import needs_supervisor

pytestmark = needs_supervisor
SCENARIO = """
schema = 1
system = { kind = "workflow", run = "bash jobs/flow.sh", outputs = ["out"] }
faults.down = { site = "controller", effect = "fail", during = ["0s", "100s"] }
"""
FLOW = "echo >> {runs}; for try in 1 2 3; do sbatch --wait --wrap 'echo 1 > out' && exit; sleep 60; done"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "flow/jobs").mkdir(parents=True)
    (tmp_path / "flow/s.toml").write_text(SCENARIO)
    (tmp_path / "flow/jobs/flow.sh").write_text(FLOW.format(runs=tmp_path / "runs"))
    return tmp_path / "flow"


def test_a_journal_in_the_folder_resumes_until_a_script_changes(folder):
    for _ in range(2):
        assert cli("run", "s.toml", "--journal", "j", "--jobs", 1, cwd=folder).returncode == 0
        assert (folder.parent / "runs").read_text() == "\n\n"  # the run and its baseline
    (folder / "report.html").touch()
    assert "before it used the file report.html" in cli("run", "s.toml", "--journal", "j", cwd=folder).stderr
    (folder / "jobs/flow.sh").write_text("exit 1")
    done = cli("run", "s.toml", "--journal", "j", cwd=folder)
    assert done.returncode == 2 and "flow.sh has changed" in done.stderr


def test_a_sweep_finds_the_outage_that_outlasts_the_retries(folder):
    """The three tries begin at 0 s, and after about 70 s and 140 s."""
    vary = "faults.down.during=[0, 100],[0, 300]"
    done = cli("sweep", "s.toml", "--vary", vary, "--jobs", 1, "--json", "-", cwd=folder)
    assert [point["variant"]["verdict"] for point in json.loads(done.stdout)["points"]] == ["pass", "fail"]
    assert (folder.parent / "runs").read_text() == "\n\n\n"  # one baseline serves both


def test_a_stored_result_is_replayed_from_any_folder(folder):
    result, page = folder.parent / "r.json", folder.parent / "r.html"
    assert (
        cli("run", "s.toml", "--set", "faults.down.during=[0, 300]", "--json", result, cwd=folder).returncode
        == 1
    )
    assert cli("report", result, "--html", page, "--run-code").returncode == 0
    assert "the command starts: bash jobs/flow.sh" in page.read_text()
