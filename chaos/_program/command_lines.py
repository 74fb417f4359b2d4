"""Runs the program's command lines, one command after another, as shell.py takes them apart."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from chaos._program import shell
from chaos._program.command_set import CommandSet
from chaos._program.shell import Launch, Result
from chaos._schedulers.call import Call, Reply
from chaos._schedulers.command_runner import CommandRunner, RunningCommand


@dataclass
class Line:
    """A command line under way."""

    steps: shell.Steps
    deliver: Callable[[Result], None]
    running: RunningCommand | None = None
    is_killed: bool = False

    def kill(self) -> None:
        self.is_killed = True
        if self.running is not None:
            self.running.kill()


class CommandLines:
    """Starts lines. `home` is the program's own folder."""

    def __init__(self, runner: CommandRunner, command_set: CommandSet, home: Path) -> None:
        self._runner, self._login, self._command_set, self._home = runner, runner.login, command_set, home

    def start(self, launch: Launch, deliver: Callable[[Result], None]) -> Line:
        line = Line(shell.run(launch, self._command_set.real), deliver)
        self._resume(line, None)
        return line

    def _resume(self, line: Line, result: Result | None) -> None:
        login = self._login
        if line.is_killed:
            return
        try:
            step = next(line.steps) if result is None else line.steps.send(result)
        except StopIteration as end:
            if result is None:  # even a line with no command takes time, or a poller would spin
                login.call_at(login.now_ns + self._runner.cost_ns, partial(line.deliver, end.value))
            else:
                line.deliver(end.value)
            return
        if isinstance(step, int):
            login.call_at(login.now_ns + step, partial(self._resume, line, Result()))
            return
        argv, stdin, cwd, env, is_merged = step
        name = self._command_set.find(argv[0])
        ignored = self._command_set.ignored_options(name)
        call = Call(name, argv[1:], login.queue, cwd, stdin, env, ignored, self._home, argv[0])
        command = self._command_set.command(name, is_merged)
        line.running = self._runner.start(command, call, partial(self._hear, line))

    def _hear(self, line: Line, reply: Reply) -> None:
        self._resume(line, Result(reply.code, reply.text, reply.error))
