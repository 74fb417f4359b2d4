"""The realistic, temporary faults that `explore` tries at a cluster's sites and its commands."""

import re
from collections.abc import Iterator

from chaos._engine.fault_templates import Aim, FaultTemplate, Priority
from chaos._engine.plan import SiteSpec
from chaos._schedulers import condor, slurm
from chaos._schedulers.call import Cell, Reply

_TIMED_OUT = "Socket timed out on send/recv operation"
_FAIL, _DELAY = {"effect": "fail"}, {"effect": "delay"}
_ASK_THE_CONTROLLER = tuple(f"command.{name}" for name in ("squeue", "sbatch", "scontrol", "scancel", "srun"))
# The templates by site. `FaultTemplate` explains the fields, and `explore` fills in "{where}".
_AT_SITES = {
    "controller": (
        FaultTemplate(
            "the controller is down", Aim.OUTAGE, _FAIL, _ASK_THE_CONTROLLER, priority=Priority.EARLY
        ),
        FaultTemplate(
            "the controller stalls",
            Aim.OUTAGE,
            _DELAY | {"by": "2m"},
            _ASK_THE_CONTROLLER,
            priority=Priority.LATE,
        ),
    ),
    "accounting": (
        FaultTemplate(
            "the accounting database is down", Aim.OUTAGE, _FAIL, ("command.sacct",), priority=Priority.EARLY
        ),
    ),
    "job": (
        FaultTemplate(
            "a job fails{where}", Aim.ONCE, _FAIL, destroys_work=True, tries=3, priority=Priority.EARLY
        ),
        FaultTemplate(
            "a job runs out of memory{where}",
            Aim.ONCE,
            {"effect": "out-of-memory"},
            destroys_work=True,
            seen_as="memory",
        ),
        FaultTemplate("a job is pre-empted{where}", Aim.ONCE, {"effect": "preempt"}, seen_as="late end"),
        FaultTemplate(
            "a job is held up", Aim.SLOW, _DELAY, destroys_work=True, length_s=1800, seen_as="late end"
        ),
    ),
    "node": (
        FaultTemplate(
            "a job's node dies{where}",
            Aim.ONCE,
            {"effect": "crash"},
            ("job",),
            destroys_work=True,
            seen_as="late end",
        ),
    ),
    "step": (
        FaultTemplate(
            "a step of srun runs out of memory", Aim.ONCE, {"effect": "out-of-memory"}, destroys_work=True
        ),
    ),
    "command.sbatch": (
        FaultTemplate(
            "sbatch times out after the job was accepted",
            Aim.ONCE,
            _FAIL
            | {"after_effect": True, "message": f"sbatch: error: Batch job submission failed: {_TIMED_OUT}"},
            seen_as="lost reply",
            priority=Priority.EARLY,
        ),
        FaultTemplate(
            "sbatch succeeds, and also prints a notice",
            Aim.ONCE,
            {"effect": "warn", "message": "sbatch: warning: 90% of your allocation of 50000 hours is used"},
        ),
    ),
    "command.squeue": (
        FaultTemplate(
            "squeue times out once",
            Aim.ONCE,
            _FAIL | {"message": f"slurm_load_jobs error: {_TIMED_OUT}"},
            priority=Priority.EARLY,
        ),
    ),
    "command.sacct": (
        FaultTemplate("sacct once has no row for the jobs", Aim.ONCE, {"effect": "drop"}),
        FaultTemplate("accounting lags behind", Aim.OUTAGE, {"effect": "stale"}, priority=Priority.LATE),
    ),
    "command.condor_status": (
        FaultTemplate(
            "the collector, just restarted, lists nothing",
            Aim.OUTAGE,
            {"effect": "drop"},
            length_s=120,
            priority=Priority.EARLY,
        ),
    ),
}
# Other states that Slurm may briefly show for a healthy running job, in their long and short forms.
_WHILE_RUNNING = {"RUNNING": ("SUSPENDED", "CONFIGURING"), "R": ("S", "CF")}


def cluster_templates(site: SiteSpec) -> list[FaultTemplate] | None:
    """The fault templates for a cluster's site, or None for any other site."""
    family, _, name = site.name.partition(".")
    own = list(_AT_SITES.get(site.name, ()))
    if family != "command":
        return own or None
    # Slurm's commands go down together with their daemon, so an outage of one command is tried late.
    priority = Priority.LATE if name in slurm.COMMANDS or name in slurm.RUNNING_COMMANDS else Priority.EARLY
    return [
        *own,
        FaultTemplate(f"{name} fails", Aim.OUTAGE, _FAIL, priority=priority),
        FaultTemplate(
            f"{name} prints {{value!r}} for {{field}}",
            Aim.ONCE,
            {"effect": "corrupt"},
            takes_values=True,
            priority=Priority.EARLY,
        ),
        FaultTemplate(
            f"{name} stalls",
            Aim.SLOW,
            _DELAY,
            length_s=120,
            priority=Priority.USUAL if name == "sbatch" else max(priority, Priority.USUAL),
        ),
    ]


def transient_values(command: str, reply: Reply) -> tuple[tuple[str, str], ...]:
    """Fields of an answer, each with a value that the real command can print there for a while."""
    columns: dict[str, set[str]] = {}
    for cell in reply.parts:
        if isinstance(cell, Cell):
            columns.setdefault(cell.name, set()).add(cell.text)
    return tuple((name, value) for name, texts in columns.items() for value in _others(command, name, texts))


def _others(command: str, field: str, texts: set[str]) -> Iterator[str]:
    """Yields the transient values for one field, whose true values in the answer are `texts`."""
    # A state is replaced only if every row of the answer has the same one.
    if command in slurm.COMMANDS and "state" in field.lower() and len(texts) == 1:
        values = _WHILE_RUNNING.get(min(texts), ())
        yield from values[:1] if command == "sacct" else values  # sacct never prints CONFIGURING
    # A field with an arithmetic sign is a ClassAd expression, which fails if a slot lacks one of its
    # attributes.
    elif command in condor.COMMANDS and re.search("[-+*/]", field):
        yield from ("error", "undefined")
