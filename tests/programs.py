"""Runs a program written in a test."""

import textwrap

from support import judged_run

PRELUDE = """\
import os, subprocess, sys, time
def sh(line, **options):
    return subprocess.run(line, shell=True, capture_output=True, text=True, **options)
def out(line):
    return sh(line, check=True).stdout.strip()
"""


def run_program(folder, source, seed=0, system=None, **sections):
    """The judged run, and what the program printed."""
    script, log = folder / "main.py", folder / "log.txt"
    script.write_text(PRELUDE + textwrap.dedent(source))
    log.unlink(missing_ok=True)
    system = {"run": str(script), "log": str(log), "commands": ["slurm"], **(system or {})}
    system.setdefault("writable", [str(folder / "trace")])  # where a test can see that something ran
    return judged_run("program", seed, system=system, **sections), log.read_text()


def passes(folder, source, **options):
    """For a program that asserts what it sees."""
    run, printed = run_program(folder, source, **options)
    assert run.evidence == {}, printed
    return run


def fault(site, effect, **more):
    return {"site": site, "effect": effect, **more}
