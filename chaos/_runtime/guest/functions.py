"""Calls the functions that users write as commands. commands/functions.py is the simulator's end."""

import _thread
import functools
import importlib
import os
import sys
from pathlib import Path
from typing import Any

from ..._modules import described, run_source
from . import channel

_ask = functools.partial(channel.ask, mailbox=channel.FUNCTIONS)
_tell = functools.partial(channel.send, mailbox=channel.FUNCTIONS)
_state: dict[str, Any] = {}


class CommandFailed(Exception):
    """A built-in command failed. Its arguments are the message and the exit code."""

    def __str__(self) -> str:
        return str(self.args[0]).rstrip("\n")


class Invocation:
    """The argument of a user's command function. `now` is in seconds, and `state` lasts between calls."""

    def __init__(self, number: int, args: list[str], env: dict[str, str], cwd: str, now: float) -> None:
        self._number = number
        self.args, self.env, self.cwd, self.now, self.state = args, env, Path(cwd), now, _state
        self._stdin: str | None = None

    @property
    def stdin(self) -> str:
        """All of the command's input. It is read on first use, so a command may leave it unread."""
        if self._stdin is None:
            self._stdin = str(_ask("stdin", self._number))
        return self._stdin

    def run(self, line: str, stdin: str = "") -> str:
        """Runs a built-in simulated command and returns its output.

        If it fails, this raises an error that makes the user's command exit with the same code and message.
        """
        code, out, error = _ask("run", self._number, line, stdin)
        if code:
            raise CommandFailed(error, code)
        return str(out)


def main(*search_path: str) -> None:
    """Serves calls until the run ends. Each has a thread, since it may wait for its input."""
    sys.path[:] = search_path
    functions = {}
    while True:
        name, where, source, number, *details = _ask("next")
        path = None if source is None else Path(where)
        try:
            if name not in functions:
                module = run_source(path, os.fsencode(source)) if path else importlib.import_module(where)
                functions[name] = getattr(module, name)
        except BaseException as error:
            _tell("broke", number, f"cannot be loaded in the run: {described(error, path)}")
        else:
            _thread.start_new_thread(_call, (functions[name], path, Invocation(number, *details)))


def _call(function: Any, path: Path | None, call: Invocation) -> None:
    try:
        result = function(call)
    except CommandFailed as failure:
        result = failure.args[1], "", failure.args[0]
    except BaseException as error:
        _tell("broke", call._number, f"raised {described(error, path)}")
        return
    match result:
        case None | str():
            _tell("returned", call._number, 0, result or "", "")
        case (int(), str(), str()):
            _tell("returned", call._number, *result)
        case _:
            _tell("broke", call._number, f"returned {result!r}; it must return text, or (code, out, err)")
