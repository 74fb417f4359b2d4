"""Runs cases under the kind `workflow`. As a script, it shows each line that is answered otherwise."""

import json
import sys
import tempfile
import tomllib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest import mock

from slurm import suite

import chaos
from chaos._engine.plan import UNWATCHED
from chaos._runtime.commands.runner import RunningCommand
from chaos._schedulers.call import NotSimulated, Reply
from chaos._workflow import KIND
from chaos._workflow.session import run_once

# For each case, the beginnings of the lines that are known to differ, each with the reason.
DIFFERENCES = tomllib.loads((Path(__file__).parent / "differences.toml").read_text())
_CAUSE = "sprio >/dev/null; sleep 0.3"  # its success opens a fault's window


def _fault(event: str) -> dict:
    window = {"after": "command.sprio", "lasts": suite.OUTAGE_S.get(event, 0.1)}
    if event in suite.CRASHES:
        return {"site": "node", "effect": "crash", "resources": [suite.CRASHES[event]], "during": window}
    if event == "preempt":  # the cases call `cause` three seconds after their jobs have started
        return {"site": "job", "effect": "preempt", "attempts": [1], "into": "3.1s"}
    return {"site": event, "effect": "fail", "during": window}


def _refusal_as_a_reply(call: RunningCommand, real: Callable = RunningCommand.true_reply) -> Reply:
    """What is not simulated would end the run. Here it is one line that differs."""
    try:
        return real(call)
    except NotSimulated as refusal:
        return Reply(code=125, error=f"{refusal}\n")


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_toml(one)}" for key, one in value.items()) + " }"
    return json.dumps(value)


def replay(case: suite.Case, folder: Path) -> list[list[str]]:
    """Our answers to the case's lines."""
    (folder / "home").mkdir()
    (folder / "case.sh").write_text(case.script(_CAUSE, folder))
    system = {
        "kind": "workflow",
        "run": f". {folder / 'case.sh'}",
        "folder": "home",
        "writable": [str(folder / name) for name in ("out", "err")],
        "env": {"USER": suite.USER, "TZ": "UTC", "LC_ALL": "C", "PATH": "/usr/bin:/bin"},
        "accounts": ["proj"],
        "repair": suite.REPAIR_S,
        "command_time": "10ms",
    }
    site = suite.SITES[case.header("site", "plain")][1]
    scenario = {"schema": 1, "system": system | ({} if "slurm_conf" in site else {"nodes": 2}) | site}
    scenario |= {"faults": {"event": _fault(case.header("event"))}} if case.header("event") else {}
    (folder / "case.toml").write_text("".join(f"{key} = {_toml(value)}\n" for key, value in scenario.items()))
    plan = chaos.load(folder / "case.toml").variant("default").plan
    with mock.patch.object(RunningCommand, "true_reply", _refusal_as_a_reply):
        outcome, *_ = run_once(plan, 0, KIND.workload(plan, 0), UNWATCHED)  # with no baseline
    assert outcome.ending_detail is None, outcome.ending_detail
    # The recorded site gives its jobs no local folder.
    return [[row for row in rows if "SLURM_TMPDIR=" not in row] for rows in suite.answers(folder)]


def reason(case: suite.Case, line: suite.Line) -> str | None:
    known = DIFFERENCES.get(case.name, {})
    return next((why for start, why in known.items() if f"{line.text}\n".startswith(start)), None)


if __name__ == "__main__":
    for one in suite.cases(sys.argv[1:]):
        with tempfile.TemporaryDirectory() as name:
            suite.report(one, replay(one, Path(name)), partial(reason, one))
