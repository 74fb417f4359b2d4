"""The faults that `explore` tries on a workflow's command and its files."""

from chaos._engine.fault_templates import Aim, FaultTemplate, Priority

_CRASH, _RESUME = {"effect": "crash"}, ({"kind": "restart", "after": "1m"},)
_ADVICE = "if it must be resumed in another way, such as by unlocking first, give that line as system.resume"
# A program whose own code cannot be read can do nothing about it.
_CODE = (".sh", ".bash", ".py", ".pyc", ".R", ".pl", ".jl", ".nf", ".smk", "Snakefile", "Makefile")
FAULT_TEMPLATES = {
    "main": (
        FaultTemplate(
            "it is killed while a job runs, and resumed",
            Aim.KILL,
            _CRASH,
            ("job",),
            policies=_RESUME,
            advice=_ADVICE,
        ),
        FaultTemplate(
            "it is killed before it hears that a job was accepted, and resumed",
            Aim.KILL,
            _CRASH,
            ("command.sbatch",),
            policies=_RESUME,
            advice=_ADVICE,
            holding={"after_effect": True},
            priority=Priority.EARLY,
        ),
        FaultTemplate(
            "it is killed during a write to {path}, and resumed",
            Aim.KILL,
            _CRASH,
            ("file.write",),
            policies=_RESUME,
            advice=_ADVICE,
            holding={},
            in_job=False,
        ),
    ),
    "file.write": (
        FaultTemplate(
            "the disk is full when {path} is written",
            Aim.ONCE,
            {"effect": "fail", "error": "ENOSPC"},
            destroys_work=True,
            tries=2,
        ),
        FaultTemplate(
            "the copy to {path} silently stops short",
            Aim.ONCE,
            {"effect": "truncate", "silent": True},
            destroys_work=True,
            copies_only=True,
        ),
    ),
    "file.read": (
        FaultTemplate(
            "a read of {path} fails",
            Aim.ONCE,
            {"effect": "fail", "error": "EIO"},
            destroys_work=True,
            spares=_CODE,
        ),
    ),
    "file.appear": (
        FaultTemplate("other nodes miss each new file", Aim.LAG, {"effect": "delay"}, length_s=60),
    ),
}
