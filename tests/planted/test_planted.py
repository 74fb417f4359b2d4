"""`explore` finds each planted bug within 40 runs, and raises no alarm on the scripts without them.

`make test` plants a few of the bugs, and `make test-planted` all.
"""

import os
from pathlib import Path
from typing import NamedTuple

import pytest

import chaos

HERE = Path(__file__).parent
SYSTEMS = {
    "careful.py": 'kind = "program", run = "careful.py", commands = ["slurm"]',
}


class Bug(NamedTuple):
    script: str
    old: str
    new: str
    severity: str
    when: str  # words of the fault that shows it
    is_quick: bool = False


BUGS = {
    "a-timed-out-sbatch-is-repeated": Bug(
        "careful.py", "if accepted := ask(", "if accepted := None and ask(", "stray-jobs", "sbatch times out"
    ),
    "an-empty-reply-is-a-failure": Bug(
        "careful.py", "now in ENDED_BADLY", "now in ENDED_BADLY or not now", "stray-jobs", "no row"
    ),
    "an-unknown-state-is-looked-up": Bug(
        "careful.py",
        "now in ENDED_BADLY",
        'now in ENDED_BADLY or {"": 0, "PENDING": 0, "RUNNING": 0, "REQUEUED": 0, "PREEMPTED": 0}[now]',
        "stray-jobs",
        "SUSPENDED",
    ),
    "a-failed-job-is-waited-for": Bug("careful.py", '{"FAILED", ', "{", "hang", "a job fails"),
    "a-failed-job-counts-as-done": Bug(
        "careful.py", 'now == "COMPLETED"', 'now in ("COMPLETED", "FAILED")', "wrong-result", "a job fails"
    ),
    "it-asks-only-three-times": Bug(
        "careful.py",
        "    while (reply := slurm(*command)).returncode:\n",
        "    tries = iter(range(3))\n    while (reply := slurm(*command)).returncode:\n        next(tries)\n",
        "stray-jobs",
        "for 10m",
        is_quick=True,
    ),
    "the-second-submission-is-not-checked": Bug(
        "careful.py",
        "jobs[name] = submit(name)",
        'jobs[name] = slurm("sbatch", "--parsable", "-J", name, "--wrap", "work").stdout.strip()',
        "hang",
        ", and then ",
    ),
}
everything = pytest.mark.skipif(not os.environ.get("CHAOS_SIM_PLANTED"), reason="`make test-planted` runs it")


def explored(folder, script, old="", new="", **options):
    source = (HERE / script).read_text()
    assert old in source
    (folder / script).write_text(source.replace(old, new, 1))
    text = f'schema = 1\nsystem = {{ {SYSTEMS[script]} }}\nworkload.duration = "5m"\n'
    (folder / "scenario.toml").write_text(text)
    return chaos.explore(folder / "scenario.toml", runs=40, jobs=1, **options)


@pytest.mark.parametrize(
    "name", [name if bug.is_quick else pytest.param(name, marks=everything) for name, bug in BUGS.items()]
)
def test_the_bug_is_found(name, tmp_path):
    bug = BUGS[name]
    found = explored(tmp_path, bug.script, bug.old, bug.new, shrink_runs=0)
    stories = [(one["severity"], " ".join([one["cause"], *one["also_when"]])) for one in found.findings]
    assert found.verdict == "fail", found.notes
    assert any(severity == bug.severity and bug.when in story for severity, story in stories), stories


@pytest.mark.parametrize("script", SYSTEMS)
def test_without_a_bug_there_is_no_alarm(script, tmp_path):
    found = explored(tmp_path, script)
    assert found.verdict == "pass", (found.notes, [one["cause"] for one in found.findings])
