"""The commands that a scenario gives its program: simulated ones, the user's own, and real ones it allows."""

import dataclasses
import fnmatch
import shlex
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path, PurePath
from typing import Any

from chaos._errors import HarnessError
from chaos._program.real_commands import run_real
from chaos._schedulers import condor, slurm
from chaos._schedulers.call import Call, Command, Failed, Reply
from chaos._settings import Table

FAMILIES = {"slurm": slurm.COMMANDS, "htcondor": condor.COMMANDS}
_BUILT_IN = slurm.COMMANDS | condor.COMMANDS
_MAY_BE_REAL = {"sacctmgr", "sshare", "sstat", "sprio"}  # if allowed, even beside the simulated Slurm
_ALSO_DANGEROUS = (
    *("srun", "salloc", "sacctmgr", "sattach", "sbcast", "scrontab", "strigger", "sshare", "sprio", "sstat"),
    *("condor_submit_dag", "condor_run", "condor_qedit", "condor_vacate", "condor_off", "condor_history"),
    *("qsub", "qdel", "qstat", "qalter", "qhold", "qrls", "qrsh", "qlogin"),
    *("bsub", "bkill", "bjobs", "bmod", "bstop", "bresume", "flux", "oarsub", "pjsub"),
)


class CommandSet:
    """Finds the command for a name, and knows which programs no real child may start."""

    def __init__(self, settings: Table) -> None:
        self._aliases: dict[str, str] = settings["aliases"] or {}
        entries = [entry.split() for entry in settings["allow"] or ()]
        self._options = [(words[0], option) for words in entries for option in words[1:]]
        allowed = [PurePath(words[0]).name for words in entries if not words[1:]]
        # The user's own commands come last, and so win.
        groups = sorted(settings["commands"] or (), key=lambda group: group not in FAMILIES.values())
        simulated = {name: command for group in groups for name, command in group.items()}
        for name in _MAY_BE_REAL.intersection(allowed):
            simulated.pop(name, None)
        self.real = frozenset(allowed) - frozenset(simulated)
        self._forbidden = {*_BUILT_IN, *_ALSO_DANGEROUS, *simulated} - self.real
        self._run_real = partial(run_real, forbidden=self._forbidden, patience_s=patience_s(settings))
        self.commands = dict.fromkeys(allowed, Command(self._run_real, "", is_query=True)) | simulated

    def command(self, name: str, is_merged: bool) -> Command:
        """A real command whose two streams go to one place writes them to one pipe, in their own order."""
        if is_merged and name in self.real:
            return self.commands[name]._replace(run=partial(self._run_real, is_merged=True))
        return self.commands[name]

    def find(self, path: str) -> str:
        """The name of the command that a program's word stands for."""
        typed = PurePath(path).name
        name = next((name for glob, name in self._aliases.items() if fnmatch.fnmatchcase(typed, glob)), typed)
        if name in self.commands:
            return name
        family = next((family for family, commands in FAMILIES.items() if name in commands), None)
        remedy = (
            f"add {family!r} to system.commands"
            if family
            else f'simulate it, add {name!r} to system.allow, or use kind = "workflow"'
        )
        raise HarnessError(
            f"the program tried to run {typed!r}, which is neither simulated nor allowed; {remedy}"
        )

    def ignored_options(self, name: str) -> list[str]:
        return [option for command, option in self._options if command == name]

    def decoys(self) -> set[str]:
        return {name for name in self._forbidden if name in self.commands or shutil.which(name)}


def patience_s(settings: Table) -> float:
    """How long to wait in real time. The watchdog counts processor time, and the machine may be busy."""
    return float(4 * (settings["watchdog"] or 0) / 1e9 + 1)


class Invocation:
    """What a user's command is given."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self.args: list[str] = list(call.args)
        self.stdin: str = call.stdin
        self.env: dict[str, str] = dict(call.env)
        self.cwd: Path = call.cwd
        self.now: float = call.queue.now_ns / 1e9
        self.state: dict[str, Any] = call.queue.memory.setdefault("user", {})

    def run(self, line: str, stdin: str = "") -> str:
        """The output of a built-in simulated command. If that fails, so does this one, in the same words."""
        name, *args = shlex.split(line) or [""]
        if name not in _BUILT_IN:
            raise self._call.not_simulated("command", name, _BUILT_IN)
        reply = _BUILT_IN[name].run(dataclasses.replace(self._call, name=name, args=args, stdin=stdin))
        if reply.code:
            raise Failed(reply.error.rstrip("\n"), reply.code)
        return reply.text


def users_command(function: Callable[[Invocation], Any]) -> Command:
    def run(call: Call) -> Reply:
        match function(Invocation(call)):
            case None:
                return Reply()
            case str(out):
                return Reply([out])
            case (int(code), str(out), str(err)):
                return Reply([out], code % 256, err)
            case other:
                raise HarnessError(
                    f"{call.name} returned {other!r}; it must return text, or (code, out, err)"
                )

    return Command(run, "", is_query=True)
