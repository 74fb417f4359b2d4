"""The commands that a scenario gives its program: simulated ones, the user's own, and real ones it allows."""

import contextlib
import dataclasses
import fnmatch
import os
import shlex
import shutil
import signal
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path, PurePath
from typing import Any

from chaos._errors import HarnessError
from chaos._schedulers import condor, slurm
from chaos._schedulers.call import Call, Command, Failed, Reply
from chaos._settings import Table

FAMILIES = {"slurm": slurm.COMMANDS, "htcondor": condor.COMMANDS}
_BUILT_IN = slurm.COMMANDS | condor.COMMANDS
_ALSO_DANGEROUS = ("srun", "salloc", "qsub", "qdel", "bsub", "bkill")


class CommandSet:
    def __init__(self, settings: Table) -> None:
        self._aliases: dict[str, str] = settings["aliases"] or {}
        entries = [entry.split() for entry in settings["allow"] or ()]
        self._options = [(words[0], option) for words in entries for option in words[1:]]
        run_real = partial(_run_real, patience_s=patience_s(settings))
        self.commands = {
            PurePath(words[0]).name: Command(run_real, "", True) for words in entries if not words[1:]
        }
        simulated = {
            name: command for family in settings["commands"] or () for name, command in family.items()
        }
        self.real = frozenset(self.commands) - frozenset(simulated)
        self.commands |= simulated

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
            else f"simulate it, or add {name!r} to system.allow"
        )
        raise HarnessError(
            f"the program tried to run {typed!r}, which is neither simulated nor allowed; {remedy}"
        )

    def ignored_options(self, name: str) -> list[str]:
        return [option for command, option in self._options if command == name]

    def decoys(self) -> set[str]:
        installed = {name for name in (*_BUILT_IN, *_ALSO_DANGEROUS) if shutil.which(name)}
        return (installed | set(self.commands)) - self.real


def patience_s(settings: Table) -> float:
    """How long to wait in real time. The watchdog counts processor time, and the machine may be busy."""
    return float(4 * (settings["watchdog"] or 0) / 1e9 + 1)


def _run_real(call: Call, patience_s: float) -> Reply:
    """It runs to its end at one instant of virtual time."""
    try:
        process = subprocess.Popen(
            [call.path, *call.args],
            cwd=call.cwd,
            env=call.env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        return Reply(code=127, error=f"{call.path}: {error}\n")
    with process:
        try:
            streams = process.communicate(call.stdin.encode("utf-8", "surrogateescape"), patience_s)
        except subprocess.TimeoutExpired:
            raise HarnessError(
                f"the real {call.name} took over {patience_s:g}s; raise system.watchdog"
            ) from None
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
    out, err = (stream.decode("utf-8", "surrogateescape") for stream in streams)
    return Reply([out], process.returncode, err)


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
