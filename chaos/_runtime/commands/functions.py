"""Commands that users write as Python functions.

They are called in one process of the simulator's own interpreter (guest/functions.py), which starts at the
first call. That process is in the run, so it sees the run's files by any path. It is no part of the system
under test: no fault strikes it, and no evidence lists it.
"""

import itertools
import json
import os
import shlex
import sys
from collections import deque
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from msgspec.structs import replace

from chaos._errors import HarnessError
from chaos._runtime.commands.command_set import OwnCommand
from chaos._runtime.guest.pythonpath import STARTER
from chaos._runtime.processes.trees import Trees
from chaos._runtime.supervisor import client as sv
from chaos._runtime.supervisor import events
from chaos._runtime.supervisor.nodes import OWN_NODE
from chaos._schedulers import condor, slurm
from chaos._schedulers.call import Call, Cancel, Failed, Finish, Reply
from chaos._schedulers.processes import Exit

_BUILT_IN = slurm.COMMANDS | condor.COMMANDS

ReadInput = Callable[[Callable[[str], None]], None]  # gives the command's input to a callback, once it ends


class _Pending(NamedTuple):
    """A call that has not yet returned."""

    call: Call
    read_input: ReadInput
    finish: Finish


class Functions:
    """The simulator's end of the functions' process. Each `_on_` method handles the message of that name."""

    def __init__(self, supervisor: sv.Supervisor, trees: Trees, commands: Mapping[str, OwnCommand]) -> None:
        self._supervisor, self._trees, self._commands = supervisor, trees, commands
        self._numbers = itertools.count()
        self._pending: dict[int, _Pending] = {}
        self._unsent: deque[int] = deque()  # the numbers of the calls that the process has yet to get
        self._next_to: int | None = None  # the mailbox at which the process waits for a call, if it does
        self._channel: int | None = None  # to the process; None until it is started, and 0 until it speaks
        if commands:  # now, so that the addresses of other nodes do not depend on the time of the first call
            supervisor.nodes.add([OWN_NODE], sees_hidden_files=True)

    def call(self, call: Call, read_input: ReadInput, finish: Finish, delay_ns: int) -> Cancel:
        """Calls the command's function after the delay. Once cancelled, it gets no more answers."""
        number = next(self._numbers)
        self._pending[number] = _Pending(call, read_input, finish)
        self._trees.login.call_at(call.queue.now_ns + delay_ns, partial(self._begin, number))
        return partial(self._forget, number)

    def on_message(self, event: events.Message) -> None:
        self._channel = event.channel
        for verb, *args in map(json.loads, event.data.splitlines()):
            getattr(self, f"_on_{verb}")(*args)

    def _exited(self, how: Exit) -> None:
        names = sorted({pending.call.name for pending in self._pending.values()} or self._commands)
        raise HarnessError(f"system.commands: the process that runs {', '.join(names)} {how.description}")

    def _forget(self, number: int) -> None:
        self._pending.pop(number, None)

    def _begin(self, number: int) -> None:
        if self._channel is None:
            self._channel = 0
            self._supervisor.spawn(
                self._trees.enter(sv.OWN_TREE, OWN_NODE, self._exited),
                [sys.executable, "-Bu", str(STARTER), "functions", *map(os.path.abspath, sys.path)],
                env={**os.environ, "PYTHONHASHSEED": "0"},
                cwd=str(self._supervisor.files.folder),
                stdout=sv.Inherit(),
                stderr=sv.Inherit(),
                node=OWN_NODE,
            )
        self._unsent.append(number)
        self._send_next()

    def _send_next(self) -> None:
        while self._unsent and self._next_to is not None:
            if pending := self._pending.get(number := self._unsent.popleft()):
                call = pending.call
                details = [list(call.args), dict(call.env), str(call.cwd), call.queue.now_ns / 1e9]
                self._answer(self._next_to, [*self._commands[call.name], number, *details])
                self._next_to = None

    def _answer(self, mailbox: int, message: Any) -> None:
        self._supervisor.post(self._channel or 0, mailbox, json.dumps(message).encode() + b"\n")

    def _on_next(self, reply_to: int) -> None:
        self._next_to = reply_to
        self._send_next()

    def _on_stdin(self, reply_to: int, number: int) -> None:
        def answer(text: str) -> None:
            if number in self._pending:
                self._answer(reply_to, text)

        if pending := self._pending.get(number):
            pending.read_input(answer)

    def _on_run(self, reply_to: int, number: int, line: str, stdin: str) -> None:
        if not (pending := self._pending.get(number)):
            return
        name, *args = shlex.split(line) or [""]
        if name not in _BUILT_IN:
            raise pending.call.not_simulated("command", name, _BUILT_IN)
        try:
            reply = _BUILT_IN[name].run(replace(pending.call, name=name, args=args, stdin=stdin))
        except Failed as failure:
            reply = failure.reply
        self._answer(reply_to, [reply.code, reply.text, reply.error])

    def _on_returned(self, number: int, code: int, out: str, error: str) -> None:
        if pending := self._pending.pop(number, None):
            pending.finish(Reply([out], code % 256, error))

    def _on_broke(self, number: int, how: str) -> None:
        if pending := self._pending.get(number):
            raise HarnessError(f"system.commands: {pending.call.name} {how}")
