"""Journals, sweeps, reports and `explain` on a workflow."""

import json
import os

import pytest
from support import cli
from workflows import needs_supervisor

pytestmark = needs_supervisor
SCENARIO = """
schema = 1
system = { kind = "workflow", run = "bash jobs/flow.sh", outputs = ["out"], writable = ["../runs"] }
faults.down = { site = "controller", effect = "fail", during = ["0s", "100s"] }
"""
FLOW = "echo >> {runs}; for try in 1 2 3; do sbatch --wait --wrap 'echo 1 > out' && exit; sleep 60; done"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "flow/jobs").mkdir(parents=True)
    (tmp_path / "flow/s.toml").write_text(SCENARIO)
    (tmp_path / "flow/jobs/flow.sh").write_text(FLOW.format(runs=tmp_path / "runs"))
    return tmp_path / "flow"


def resumed(folder, **env):
    """The exit code, and whether anything was run."""
    before = (folder / "j").read_bytes() if (folder / "j").exists() else b""
    options = ("--set", "system.writable=[]", "--journal", "j", "--jobs", 1)
    done = cli("run", "s.toml", *options, cwd=folder, env=os.environ | env)
    return done.returncode, (folder / "j").read_bytes() != before


def test_a_journal_resumes_until_a_file_that_was_read_changes(folder):
    """The script is behind a link, and looks for a file that is not there at first."""
    (folder / "jobs").rename(folder.parent / "src")
    (folder / "jobs").symlink_to("../src")
    script = folder / "jobs/flow.sh"
    script.write_text(f"test -e stop && exit 1; {script.read_text()}")
    assert resumed(folder) == (0, True)
    (folder / "report.html").touch()
    assert resumed(folder) == (0, False)
    script.write_text(script.read_text().replace("1 2 3", "1 2  "))
    assert resumed(folder) == (1, True)
    assert resumed(folder) == (1, False)
    (folder / "stop").touch()
    assert resumed(folder)[0] not in (0, 1)  # the baseline fails


def test_a_journal_resumes_in_another_terminal_but_not_in_another_environment(folder):
    assert resumed(folder, TRIES="3") == (0, True)
    assert resumed(folder, TRIES="3", SHLVL="7", SSH_TTY="/dev/pts/9", OLDPWD="/") == (0, False)
    assert resumed(folder, TRIES="4") == (0, True)


def test_a_journal_of_an_older_judge_opens_and_its_runs_are_made_again(folder):
    assert resumed(folder) == (0, True)
    heading, *entries = map(json.loads, (folder / "j").read_text().splitlines())
    del heading["judge"]
    older = [
        heading | {"scenario": "of every file"},
        *(entry | {"task": "of every file"} for entry in entries),
    ]
    (folder / "j").write_text("".join(json.dumps(line, separators=",:") + "\n" for line in older))
    assert resumed(folder) == (0, True)
    assert resumed(folder) == (0, False)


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


def test_a_stored_result_replays_with_the_same_writable_path_from_any_folder(folder, tmp_path):
    (elsewhere := tmp_path / "far/away").mkdir(parents=True)
    assert cli("run", "s.toml", "--json", "r.json", cwd=folder).returncode == 0
    runs = (tmp_path / "runs").read_text()
    assert cli("report", folder / "r.json", "--html", "r.html", "--run-code", cwd=elsewhere).returncode == 0
    assert (tmp_path / "runs").read_text() > runs
