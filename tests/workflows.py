"""Runs a workflow written in a test."""

import textwrap

import pytest
from support import judged_run

from chaos._engine import kind_named

_REASON = kind_named("workflow").why_unavailable()
needs_supervisor = pytest.mark.skipif(_REASON is not None, reason=_REASON or "")


def run_workflow(folder, script, seed=0, system=None, **sections):
    """The judged run of a bash script in that folder, and what it printed."""
    (folder / "main.sh").write_text(textwrap.dedent(script))
    log = folder / "log.txt"
    log.write_text("")
    system = {"run": "bash main.sh", "folder": str(folder), "log": str(log), **(system or {})}
    return judged_run("workflow", seed, system=system, **sections), log.read_text()
