"""Passes the scheduler commands that the run's processes start to the simulated scheduler, and back."""

import os
import signal
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from chaos._schedulers import slurm
from chaos._schedulers.call import Call, Command, Reply
from chaos._schedulers.command_runner import CommandRunner, RunningCommand
from chaos._workflow import events
from chaos._workflow import supervisor as sv

# The commands that run tasks catch these, to pass them on or to clean up. Not all exist on every system.
_CAUGHT = ("SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2")


class CommandRelay:
    """Each `on_` method takes the supervisor's event of that name."""

    def __init__(
        self, supervisor: sv.Supervisor, runner: CommandRunner, commands: Mapping[str, Command]
    ) -> None:
        self._supervisor, self._runner, self._commands = supervisor, runner, commands
        self._reading: dict[int, events.Command] = {}  # those whose standard input has not ended yet
        self._running: dict[int, RunningCommand] = {}

    def on_command(self, event: events.Command) -> None:
        if self._commands[event.name].reads_stdin(event.argv[1:]):
            self._reading[event.id] = event
            self._supervisor.read_input(event.id)
        else:
            self._start(event, "")

    def on_input(self, event: events.Input) -> None:
        self._start(self._reading.pop(event.id), os.fsdecode(event.data))

    def on_signalled(self, event: events.CommandSignalled) -> None:
        if running := self._running.get(event.id):
            running.signal(event.signal)

    def on_killed(self, event: events.CommandKilled) -> None:
        self._reading.pop(event.id, None)
        if running := self._running.pop(event.id, None):
            running.kill()

    def _start(self, event: events.Command, stdin: str) -> None:
        queue, name = self._runner.login.queue, event.name
        call = Call(name, event.argv[1:], queue, Path(event.cwd), stdin, event.env, path=name, caller=event)
        if name in slurm.RUNNING_COMMANDS:
            self._supervisor.catch(event.id, [signal.Signals[caught] for caught in _CAUGHT])
        then, say = partial(self._reply, event.id), partial(self._say, event.id)
        self._running[event.id] = self._runner.start(self._commands[name], call, then, say=say)

    def _say(self, command: int, reply: Reply) -> None:
        self._supervisor.write(command, os.fsencode(reply.text), os.fsencode(reply.error))

    def _reply(self, command: int, reply: Reply) -> None:
        self._running.pop(command, None)
        self._supervisor.reply(command, reply.code, os.fsencode(reply.text), os.fsencode(reply.error))
