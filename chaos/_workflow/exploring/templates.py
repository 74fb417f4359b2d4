"""The faults that `explore` tries on a workflow's command, inside its jobs, and on its files."""

from chaos._engine.fault_templates import BETWEEN_EFFECTS, Aim, FaultTemplate, Priority

_CRASH = {"effect": "crash"}
# Base templates, which the table below completes. `FaultTemplate` explains the fields.
_RESUMED = FaultTemplate(
    "",
    Aim.KILL,
    _CRASH,
    policies=({"kind": "restart", "after": "1m"},),
    advice="if it must be resumed in another way, as by unlocking first, give that line as system.resume",
)
_IN_A_JOB = FaultTemplate("", Aim.INSIDE, {}, (BETWEEN_EFFECTS,), in_job=True)
_FILE_FAILS = FaultTemplate("", Aim.ONCE, {"effect": "fail", "error": "EIO"}, destroys_work=True)
# Faults spare these files, since a program can do nothing if its own code cannot be read.
_CODE = (".sh", ".bash", ".py", ".pyc", ".R", ".pl", ".jl", ".nf", ".smk", "Snakefile", "Makefile")
_STALE = _FILE_FAILS._replace(
    fault={"effect": "fail", "error": "ESTALE"},
    points_at=("file.read",),
    spares=_CODE,
    priority=Priority.LATE,
)
# The templates for each site. In those of `main`, "it" is the workflow's command.
FAULT_TEMPLATES = {
    "main": (
        _RESUMED._replace(description="it is killed while a job runs, and resumed", points_at=("job",)),
        _RESUMED._replace(
            description="it is killed before it hears that a job was accepted, and resumed",
            points_at=("command.sbatch",),
            holding={"after_effect": True},
            priority=Priority.EARLY,
            is_seldom_survived=True,
            first_at=1,  # all the jobs before it are replayed exactly
        ),
        _RESUMED._replace(
            description="it is killed{where}, and resumed",
            points_at=(BETWEEN_EFFECTS,),
            on_login=True,
            tries=3,
        ),
        _RESUMED._replace(
            description="it loses power{where}, and is resumed",
            fault={"effect": "power-loss"},
            points_at=(BETWEEN_EFFECTS,),
            on_login=True,
            needs_resuming=True,
            tries=6,
            is_chancy=True,
        ),
    ),
    "job": (
        _IN_A_JOB._replace(
            description="a job is pre-empted{where}",
            fault={"effect": "preempt"},
            seen_as="second start",
            tries=5,
        ),
        _IN_A_JOB._replace(
            description="a job runs out of memory{where}",
            fault={"effect": "out-of-memory"},
            destroys_work=True,
            seen_as="fail midway",
            tries=2,
        ),
    ),
    "node": (
        FaultTemplate(
            "the nodes die under a job{where}",
            Aim.KILL,
            _CRASH | {"repair": "5m"},
            (BETWEEN_EFFECTS,),
            destroys_work=True,
            seen_as="second start",
            in_job=True,
        ),
    ),
    "file.write": (
        _FILE_FAILS._replace(
            description="the disk is full when {path} is written",
            fault={"effect": "fail", "error": "ENOSPC"},
            tries=2,
        ),
        _FILE_FAILS._replace(
            description="the copy to {path} silently stops short",
            fault={"effect": "truncate", "silent": True},
            copies_only=True,
        ),
    ),
    "file.read": (_FILE_FAILS._replace(description="a read of {path} fails", spares=_CODE),),
    "file.rename": (_FILE_FAILS._replace(description="a rename to {path} fails", priority=Priority.LATE),),
    "file.sync": (_FILE_FAILS._replace(description="a sync of {path} fails", priority=Priority.LATE),),
    "file.appear": (
        FaultTemplate(
            "other nodes miss each new file",
            Aim.LAG,
            {"effect": "delay"},
            ("job",),
            length_s=60,
        ),
    ),
    # These use ESTALE, since a program cannot tell most other failures of an open or a stat from a missing
    # file.
    "file.open": (_STALE._replace(description="{path} gives a stale handle when it is opened"),),
    "file.stat": (_STALE._replace(description="{path} gives a stale handle when it is looked at"),),
}
