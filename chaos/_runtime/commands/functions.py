"""Commands that users write as Python functions. They run in the simulator's process."""

import functools
import shlex
import threading
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from msgspec.structs import replace

from chaos._errors import HarnessError
from chaos._runtime.commands.staging import Staging
from chaos._runtime.supervisor.layer import Layer
from chaos._schedulers import condor, slurm
from chaos._schedulers.call import Call, Failed, Reply

_BUILT_IN = slurm.COMMANDS | condor.COMMANDS


class Invocation:
    """The argument of a user's command function. `now` is in seconds, and `state` lasts between calls."""

    def __init__(self, call: Call, read_stdin: Callable[[], str], staging: Staging) -> None:
        self._call, self._read_stdin, self._staging = call, read_stdin, staging
        self.args: list[str] = list(call.args)
        self.env: dict[str, str] = dict(call.env)
        self.cwd: Path = staging.path(call.cwd)
        self.now: float = call.queue.now_ns / 1e9
        self.state: dict[str, Any] = call.queue.memory.setdefault("user", {})

    @property
    def stdin(self) -> str:
        """All of the command's input.

        It is read on first use, so a command that ignores it does not consume it.
        """
        return self._read_stdin()

    def run(self, line: str, stdin: str = "") -> str:
        """Runs a built-in simulated command and returns its output.

        If it fails, this raises an error that makes the user's command exit with the same code and message.
        """
        name, *args = shlex.split(line) or [""]
        if name not in _BUILT_IN:
            raise self._call.not_simulated("command", name, _BUILT_IN)
        self._staging.write_back()
        reply = _BUILT_IN[name].run(replace(self._call, name=name, args=args, stdin=stdin))
        if reply.code:
            raise Failed(reply.error.rstrip("\n"), reply.code)
        return reply.text


Function = Callable[[Invocation], Any]


class _Cancelled(BaseException):
    """Ends a function that waits for input which will never come."""


class FunctionCall:
    """One call of a user's function.

    Waiting for `call.stdin` takes virtual time, so the function must be able to pause. For that it has a
    thread of its own, which runs only while the simulator's thread waits for it.
    """

    def __init__(
        self,
        function: Function,
        call: Call,
        layer: Layer,
        read_stdin: Callable[[Callable[[str], None]], None],
        finish: Callable[[Reply], None],
    ) -> None:
        self._function, self._call, self._read_stdin, self._finish = function, call, read_stdin, finish
        self._from_function: SimpleQueue[Reply | BaseException | None] = SimpleQueue()  # None asks for input
        self._to_function: SimpleQueue[str | None] = SimpleQueue()  # None cancels it
        self._staging = Staging(layer)
        self._is_cancelled = False

    def start(self) -> None:
        if not self._is_cancelled:
            threading.Thread(target=self._run, daemon=True).start()
            self._wait()

    def cancel(self) -> None:
        self._is_cancelled = True
        self._to_function.put(None)

    def _wait(self) -> None:
        """Blocks the simulator until the function asks for input, returns or raises."""
        match self._from_function.get():
            case None:
                self._read_stdin(self._resume)
            case Reply() as reply:
                self._finish(reply)
            case Failed() as failure:
                self._finish(failure.reply)
            case error:
                raise error

    def _resume(self, stdin: str) -> None:
        if not self._is_cancelled:
            self._to_function.put(stdin)
            self._wait()

    # The methods below run in the function's thread.

    def _run(self) -> None:
        try:
            with closing(self._staging):
                try:
                    result = self._function(
                        Invocation(self._call, functools.cache(self._stdin), self._staging)
                    )
                finally:
                    if not self._is_cancelled:
                        self._staging.write_back()
            self._from_function.put(_reply(self._call.name, result))
        except BaseException as error:
            self._from_function.put(error)

    def _stdin(self) -> str:
        self._from_function.put(None)
        if (text := self._to_function.get()) is None:
            raise _Cancelled
        return text


def _reply(name: str, result: Any) -> Reply:
    match result:
        case None:
            return Reply()
        case str(out):
            return Reply([out])
        case (int(code), str(out), str(err)):
            return Reply([out], code % 256, err)
    raise HarnessError(f"{name} returned {result!r}; it must return text, or (code, out, err)")
