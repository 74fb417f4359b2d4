"""Answers intercepted commands, by the simulated scheduler, a function or a real program."""

import os
import signal
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path

from chaos._runtime.commands.command_set import CommandSet
from chaos._runtime.commands.functions import Functions
from chaos._runtime.commands.runner import CommandRunner, RunningCommand
from chaos._runtime.processes.trees import LOGIN, Trees
from chaos._runtime.supervisor import client as sv
from chaos._runtime.supervisor import events
from chaos._runtime.supervisor.layer import SPOOL
from chaos._schedulers import slurm
from chaos._schedulers.call import BackgroundCommand, Call, Cancel, Command, Finish, Reply
from chaos._schedulers.processes import Exit
from chaos._schedulers.sites import site_of

# The signals that commands which run tasks catch, to forward them or clean up. Some systems lack a few.
_CAUGHT = ("SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2")


class CommandRelay:
    """Serves intercepted commands. Each `on_` method handles the supervisor's event of that name.

    The output of a real command at one of the `captured` sites is held in a file until it ends, so that a
    fault or a policy can change it. Any other prints straight to its caller's streams.
    """

    def __init__(
        self,
        supervisor: sv.Supervisor,
        runner: CommandRunner,
        commands: CommandSet,
        trees: Trees,
        captured: Collection[str],
    ) -> None:
        self._supervisor, self._runner, self._commands = supervisor, runner, commands
        self._trees, self._captured = trees, captured
        self.functions = Functions(supervisor, trees, commands.own)
        # These three are keyed by the supervisor's id for a command.
        self._running: dict[int, RunningCommand] = {}
        self._inputs: dict[int, str] = {}  # the command's standard input, once it has been read
        # The callbacks that wait for that input.
        self._readers: dict[int, list[Callable[[str], None]]] = {}

    def on_command(self, event: events.Command) -> None:
        name = self._commands.aliases.get(event.name, event.name)
        command: Command | BackgroundCommand
        if name in self._commands.own:
            command = BackgroundCommand(partial(self._call_function, event))
        elif name in self._commands.real:
            command = BackgroundCommand(partial(self._run_real, event))
        else:
            command = self._commands.built_in[name]
        if isinstance(command, Command) and command.reads_stdin(event.argv[1:]):
            self._read_input(event.id, partial(self._start, event, name, command))
        else:
            self._start(event, name, command, "")

    def on_input(self, event: events.Input) -> None:
        if readers := self._readers.pop(event.id, None):
            text = self._inputs[event.id] = os.fsdecode(event.data)
            for reader in readers:
                reader(text)

    def on_signalled(self, event: events.CommandSignalled) -> None:
        if running := self._running.get(event.id):
            running.signal(event.signal)

    def on_killed(self, event: events.CommandKilled) -> None:
        if running := self._forget(event.id):
            running.kill()

    def _forget(self, command: int) -> RunningCommand | None:
        self._readers.pop(command, None)
        self._inputs.pop(command, None)
        return self._running.pop(command, None)

    def _read_input(self, command: int, then: Callable[[str], None]) -> None:
        if command in self._inputs:  # a policy tries the command again
            then(self._inputs[command])
        else:
            self._readers.setdefault(command, []).append(then)
            self._supervisor.read_input(command)

    def _start(
        self, event: events.Command, name: str, command: Command | BackgroundCommand, stdin: str
    ) -> None:
        queue, ignored = self._runner.login.queue, self._commands.ignored_options(name)
        # For an alias, this is the name that the program used, and not the pattern that matched it.
        typed = os.path.basename(event.argv[0]) if event.name != name and event.argv else name
        call = Call(
            *(name, event.argv[1:], queue, Path(event.cwd), stdin, event.env, ignored),
            path=typed,
            caller=event,
            node=self._trees.node_of(event.tree),
            limits=event.limits,
            input_from=event.input_from,
            provided=self._commands.patterns(real=False),
        )
        if command is slurm.RUNNING_COMMANDS.get(name):
            self._supervisor.catch(event.id, [signal.Signals[caught] for caught in _CAUGHT])
        then, say = partial(self._reply, event.id), partial(self._say, event.id)
        self._running[event.id] = self._runner.start(command, call, then, say=say)

    def _call_function(self, event: events.Command, call: Call, finish: Finish) -> Cancel:
        read_input = partial(self._read_input, event.id)
        return self.functions.call(call, read_input, finish, self._runner.cost_ns)

    def _run_real(self, event: events.Command, call: Call, finish: Finish) -> Cancel:
        """Runs a real program from `system.allow` in a new process tree.

        `Supervisor.restrict` limits only the caller's tree, so the new one may start any program that is not
        refused to the whole run.
        """
        files: list[Path] = []

        def exited(how: Exit) -> None:
            self._trees.kill(tree)
            places = map(self._supervisor.layer.locate, files)
            out, err = [os.fsdecode(place.read_bytes()) if place else "" for place in places] or ("", "")
            finish(Reply([out], 128 + how.signal if how.signal else how.code, err))

        tree, caller = self._trees.enter(call.name, LOGIN, exited), sv.Borrow(event.id)
        if site_of(call.name) in self._captured:
            files += (SPOOL / f"{tree}.{stream}" for stream in ("out", "err"))
        stdout, stderr = [sv.File(str(file)) for file in files] or (caller, caller)
        self._supervisor.spawn(
            tree, event.argv, env=event.env, cwd=event.cwd, stdin=caller, stdout=stdout, stderr=stderr
        )
        return partial(self._trees.kill, tree)

    def _say(self, command: int, reply: Reply) -> None:
        self._supervisor.write(command, os.fsencode(reply.text), os.fsencode(reply.error))

    def _reply(self, command: int, reply: Reply) -> None:
        self._forget(command)
        self._supervisor.reply(command, reply.code, os.fsencode(reply.text), os.fsencode(reply.error))
