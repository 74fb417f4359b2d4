"""What really goes wrong on a cluster, and passes: the faults that `explore` tries at its sites."""

import re
from collections.abc import Iterator

from chaos._engine.mishaps import Aim, Mishap, Turn
from chaos._engine.plan import SiteSpec
from chaos._schedulers import condor, slurm
from chaos._schedulers.call import Cell, Reply

_TIMED_OUT = "Socket timed out on send/recv operation"
_FAIL, _DELAY = {"effect": "fail"}, {"effect": "delay"}
_ASK_THE_CONTROLLER = tuple(f"command.{name}" for name in ("squeue", "sbatch", "scontrol", "scancel", "srun"))
_AT_SITES = {
    "controller": (
        Mishap("the controller is down", Aim.OUTAGE, _FAIL, _ASK_THE_CONTROLLER, turn=Turn.EARLY),
        Mishap(
            "the controller stalls", Aim.OUTAGE, _DELAY | {"by": "2m"}, _ASK_THE_CONTROLLER, turn=Turn.LATE
        ),
    ),
    "accounting": (
        Mishap("the accounting database is down", Aim.OUTAGE, _FAIL, ("command.sacct",), turn=Turn.EARLY),
    ),
    "job": (
        Mishap("a job fails", Aim.ONCE, _FAIL, destroys_work=True, tries=3, turn=Turn.EARLY),
        Mishap("a job is pre-empted", Aim.ONCE, {"effect": "preempt"}, sort="late end"),
        Mishap("a job is held up", Aim.SLOW, _DELAY, destroys_work=True, length_s=1800, sort="late end"),
    ),
    "node": (
        Mishap(
            "a job's node dies", Aim.ONCE, {"effect": "crash"}, ("job",), destroys_work=True, sort="late end"
        ),
        Mishap(
            "the nodes lose power while a job writes {path}",
            Aim.KILL,
            {"effect": "crash", "repair": "5m"},
            ("file.write",),
            destroys_work=True,
            holding={},
            sort="late end",
            in_job=True,
        ),
    ),
    "command.sbatch": (
        Mishap(
            "sbatch times out after the job was accepted",
            Aim.ONCE,
            _FAIL
            | {"after_effect": True, "message": f"sbatch: error: Batch job submission failed: {_TIMED_OUT}"},
            sort="lost reply",
            turn=Turn.EARLY,
        ),
    ),
    "command.squeue": (
        Mishap(
            "squeue times out once",
            Aim.ONCE,
            _FAIL | {"message": f"slurm_load_jobs error: {_TIMED_OUT}"},
            turn=Turn.EARLY,
        ),
    ),
    "command.sacct": (
        Mishap("sacct once has no row for the jobs", Aim.ONCE, {"effect": "drop"}),
        Mishap("accounting lags behind", Aim.OUTAGE, {"effect": "stale"}, turn=Turn.LATE),
    ),
    "command.condor_status": (
        Mishap(
            "the collector, just restarted, lists nothing",
            Aim.OUTAGE,
            {"effect": "drop"},
            length_s=120,
            turn=Turn.EARLY,
        ),
    ),
}
# What Slurm can print of a job that is running and will end well, in the long and the short form.
_WHILE_RUNNING = {"RUNNING": ("SUSPENDED", "CONFIGURING"), "R": ("S", "CF")}


def cluster_mishaps(site: SiteSpec) -> list[Mishap] | None:
    """None if the site is not the cluster's."""
    family, _, name = site.name.partition(".")
    own = list(_AT_SITES.get(site.name, ()))
    if family != "command":
        return own or None
    # Slurm's commands go down together, with the daemon that they need.
    turn = Turn.LATE if name in slurm.COMMANDS or name in slurm.RUNNING_COMMANDS else Turn.EARLY
    return [
        *own,
        Mishap(f"{name} fails", Aim.OUTAGE, _FAIL, turn=turn),
        Mishap(
            f"{name} prints {{value!r}} for {{field}}",
            Aim.ONCE,
            {"effect": "corrupt"},
            takes_values=True,
            turn=Turn.EARLY,
        ),
        Mishap(f"{name} stalls", Aim.SLOW, _DELAY, length_s=120, turn=max(turn, Turn.USUAL)),
    ]


def passing_values(command: str, reply: Reply) -> tuple[tuple[str, str], ...]:
    """Fields of an answer, each with a value that the real command can print there for a while."""
    columns: dict[str, set[str]] = {}
    for cell in reply.parts:
        if isinstance(cell, Cell):
            columns.setdefault(cell.name, set()).add(cell.text)
    return tuple((name, value) for name, texts in columns.items() for value in _others(command, name, texts))


def _others(command: str, field: str, texts: set[str]) -> Iterator[str]:
    if command in slurm.COMMANDS and "state" in field.lower() and len(texts) == 1:
        values = _WHILE_RUNNING.get(min(texts), ())
        yield from values[:1] if command == "sacct" else values  # accounting knows no CONFIGURING
    elif command in condor.COMMANDS and re.search("[-+*/]", field):  # arithmetic on what a slot may lack
        yield from ("error", "undefined")
