"""Runs a command under the supervisor, for the tests in supervisor/."""

import os
import sys
from dataclasses import dataclass, field

from chaos._runtime.supervisor.client import File, Stats, Supervisor
from chaos._runtime.supervisor.events import Exited, Idle, OutOfBudget

SECOND = 10**9
HOUR = 3600 * SECOND
EPOCH = 1_700_000_000 * SECOND
# The environment's own Python may be linked with a sanitizer, which reads the clock and maps terabytes.
PLAIN_PYTHON = sys._base_executable
ENV = {"PATH": os.environ["PATH"], "TZ": "UTC", "LC_ALL": "C", "PYTHONDONTWRITEBYTECODE": "1"}


def bash(line):
    return ["bash", "--norc", "-c", line]


def python(code):
    return [PLAIN_PYTHON, "-S", "-c", code]


def supervisor(**options):
    return Supervisor(**{"seed": 1, "epoch_ns": EPOCH, "commands": ["sbatch", "srun"]} | options)


def start(run, folder, argv, tree="main", **options):
    """Both streams of output go to TREE.out."""
    output = File(f"{tree}.out")
    run.spawn(tree, argv, **{"env": ENV, "cwd": str(folder), "stdout": output, "stderr": output} | options)


def events(run, until=None):
    """Yields events until nothing more can run. A run that takes a real minute fails."""
    while not isinstance(event := run.run(until, stop_when_idle=True, max_real_s=60), Idle):
        assert not isinstance(event, OutOfBudget), run.waits()
        yield event


@dataclass
class Finished:
    """What became of one tree. `others` are the events before its first process ended."""

    output: str
    status: int
    now: int
    stats: Stats
    others: list = field(default_factory=list)


def finish(folder, argv, on_event=lambda run, event: None, **options):
    """Runs one tree until its first process ends."""
    others = []
    with supervisor(**options) as run:
        start(run, folder, argv)
        for event in events(run):
            if isinstance(event, Exited) and event.tree == "main":
                return Finished(
                    (folder / "main.out").read_text(), event.status, event.now, run.stats(), others
                )
            others.append(event)
            on_event(run, event)
        raise AssertionError(f"it hangs: {run.waits()}\n{(folder / 'main.out').read_text()}")
