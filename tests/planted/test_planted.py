"""`explore` finds each planted bug within 40 runs, and raises no alarm on the scripts without them.

`make test` plants a few of the bugs, and `make test-planted` all.
"""

import os
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from workflows import needs_supervisor

import chaos

HERE = Path(__file__).parent
SYSTEMS = {
    "careful.py": 'kind = "program", run = "careful.py", commands = ["slurm"]',
    "careful.sh": 'kind = "workflow", run = "bash careful.sh", outputs = ["total.txt"]',
    "array.sh": 'kind = "workflow", run = "bash array.sh", outputs = ["total.txt"]',
    "resumable.py": f'kind = "workflow", run = "{sys.executable} -IS resumable.py", outputs = ["total.txt"]',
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
    "an-outage-is-an-empty-queue": Bug(
        "careful.sh", "ask squeue", "squeue", "gave-up", "controller is down", is_quick=True
    ),
    "a-resumed-run-submits-again": Bug(
        "careful.sh",
        "busy $part || arrives $part.txt || submit $part",
        'sbatch -J $part --wrap "echo $part > $part.tmp && mv $part.tmp $part.txt"',
        "stray-jobs",
        "killed",
    ),
    "a-half-written-file-is-trusted": Bug(
        "careful.sh",
        "> sum.tmp && mv sum.tmp sum.txt",
        "> sum.txt",
        "wrong-result",
        "while it writes sum.txt",
    ),
    "a-full-disk-goes-unnoticed": Bug(
        "careful.sh", "> sum.tmp && mv", "> sum.tmp; mv", "wrong-result", "disk is full"
    ),
    "a-copy-is-not-verified": Bug(
        "careful.sh", " && cmp sum.txt total.txt", "", "wrong-result", "silently stops short"
    ),
    "late-files-are-not-waited-for": Bug(
        "careful.sh", "in 1 2 3 4 5", "in 1", "gave-up", "miss each new file"
    ),
    "it-waits-only-so-long": Bug(
        "careful.sh",
        "while busy $part;",
        "while [ $((++polls)) -lt 9 ] && busy $part;",
        "gave-up",
        "pre-empted",
    ),
    "a-requeued-task-appends": Bug("array.sh", "begun > part", "begun >> part", "wrong-result", "pre-empted"),
    "only-the-last-task-is-checked": Bug(
        "array.sh",
        'grep -qv COMPLETED <<< "$ended"',
        'tail -1 <<< "$ended" | grep -qv COMPLETED',
        "wrong-result",
        "disk is full when part0",
    ),
    "a-pipe-hides-an-error": Bug("array.sh", "set -o pipefail", "", "wrong-result", "a read of part"),
    "a-lock-outlives-its-owner": Bug(
        "array.sh", "exec 9> lock && flock 9", "ask mkdir lock; trap 'rmdir lock' EXIT", "hang", "killed"
    ),
    "the-state-is-rewritten-in-place": Bug(
        "resumable.py", 'STATE.with_suffix(".new")', "STATE", "crash", "while it writes state.json"
    ),
    "it-is-marked-done-too-soon": Bug(
        "resumable.py",
        "deliver()\n        save(delivered=True)",
        "save(delivered=True)\n        deliver()",
        "wrong-result",
        "it is killed",
    ),
    "a-dependency-is-never-met": Bug(
        "resumable.py", ', "--kill-on-invalid-dep=yes"', "", "hang", "a job fails"
    ),
    "a-slow-command-is-not-expected": Bug(
        "resumable.py", "text=True", "text=True, timeout=60", "stray-jobs", "stalls"
    ),
}
pytestmark = needs_supervisor
everything = pytest.mark.skipif(not os.environ.get("CHAOS_SIM_PLANTED"), reason="`make test-planted` runs it")


def planted(folder, script, old="", new=""):
    source = (HERE / script).read_text()
    assert old in source
    (folder / "flow").mkdir()
    (folder / "flow" / script).write_text(source.replace(old, new, 1))
    text = f'schema = 1\nsystem = {{ {SYSTEMS[script]} }}\nworkload.duration = "5m"\n'
    (folder / "flow/scenario.toml").write_text(text)
    return folder / "flow/scenario.toml"


@pytest.mark.parametrize(
    "name", [name if bug.is_quick else pytest.param(name, marks=everything) for name, bug in BUGS.items()]
)
def test_the_bug_is_found(name, tmp_path):
    """The journal lets each longer search go on from the one before."""
    bug = BUGS[name]
    scenario = planted(tmp_path, bug.script, bug.old, bug.new)
    for runs in (10, 20, 30, 40):
        found = chaos.explore(scenario, runs=runs, shrink_runs=0, jobs=1, journal=tmp_path / "journal")
        stories = [(one["severity"], " ".join([one["cause"], *one["also_when"]])) for one in found.findings]
        if is_found := any(severity == bug.severity and bug.when in story for severity, story in stories):
            break
    assert is_found and found.verdict == "fail", (stories, found.notes)


@pytest.mark.parametrize(
    "script", [name if name == "careful.py" else pytest.param(name, marks=everything) for name in SYSTEMS]
)
def test_without_a_bug_there_is_no_alarm(script, tmp_path):
    found = chaos.explore(planted(tmp_path, script), runs=40, jobs=1)
    assert found.verdict == "pass", (found.notes, [one["cause"] for one in found.findings])
