"""Runs a system of services that is written in a test."""

import sys
import textwrap

from support import variant

from chaos._engine.plan import Watch
from chaos._workflow import KIND
from chaos._workflow.session import run_once

PYTHON = f"{sys.executable} -S"


def kept_run(folder, seed=0, **sections):
    """One run, with no baseline and no verdict: its outcome, and a folder with all that it wrote."""
    plan = variant("workflow", **sections).plan
    outcome = run_once(plan, seed, KIND.workload(plan, seed), Watch(keep=folder / "kept"))[0]
    return outcome, folder / "kept"


def write(folder, **programs):
    for name, code in programs.items():
        (folder / f"{name}.py").write_text(textwrap.dedent(code))
