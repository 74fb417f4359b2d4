"""Runs the program's command lines. Each command in a line is an operation at its own site."""

import shlex
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from chaos._engine.plan import FaultPlan
from chaos._program import shell
from chaos._program.command_set import CommandSet, site_of
from chaos._program.shell import Launch, Result
from chaos._schedulers.call import Call, Failed, Reply
from chaos._schedulers.login_node import LoginNode, Work


@dataclass
class _Use:
    """One command under way."""

    name: str
    launch: Launch
    earliest_ns: int  # even an answer that is lost or refused takes this long, or a poller would spin
    reply: Reply = field(default_factory=Reply)


@dataclass
class Line:
    steps: shell.Steps
    deliver: Callable[[Result], None]
    op_id: int | None = None
    killed: bool = False


class CommandLines:
    def __init__(
        self, login: LoginNode, command_set: CommandSet, faults: Sequence[FaultPlan], cost_ns: int, home: Path
    ) -> None:
        self.count = 0
        self.misses: Counter[str] = Counter()  # by fault: the answers that lacked the field it aims at
        self._last_hit = self._last_error = ""
        self._login, self._command_set, self._faults = login, command_set, faults
        self._cost_ns, self._home = cost_ns, home
        self._remembers = any(fault.values["effect"] == "stale" for fault in faults)
        self._fresh: dict[tuple[str, ...], Reply] = {}

    @property
    def clue(self) -> str:
        """What a command said that may explain a crash."""
        return self._last_hit or self._last_error

    def start(self, launch: Launch, deliver: Callable[[Result], None]) -> Line:
        line = Line(shell.run(launch, self._command_set.real), deliver)
        self._resume(line, None, self._login.now_ns + self._cost_ns)
        return line

    def kill(self, line: Line) -> None:
        line.killed = True
        if line.op_id is not None:
            self._login.abandon(line.op_id)

    def _resume(self, line: Line, result: Result | None, earliest_ns: int = 0) -> None:
        login = self._login
        if line.killed:
            return
        try:
            step = next(line.steps) if result is None else line.steps.send(result)
        except StopIteration as end:
            self._at(earliest_ns, partial(line.deliver, end.value))
            return
        if isinstance(step, int):
            login.call_at(login.now_ns + step, partial(self._resume, line, Result()))
            return
        self.count += 1
        use = _Use(self._command_set.find(step.argv[0]), step, login.now_ns + self._cost_ns)
        line.op_id = login.books.open(site_of(use.name))
        work = Work(partial(self._settle, line, use), partial(self._apply, use))
        login.begin_work(line.op_id, work, -1, self._cost_ns)

    def _at(self, time_ns: int, action: Callable[[], None]) -> None:
        action() if time_ns <= self._login.now_ns else self._login.call_at(time_ns, action)

    def _apply(self, use: _Use) -> None:
        argv, stdin, cwd, env = use.launch
        ignored = self._command_set.ignored_options(use.name)
        call = Call(use.name, argv[1:], self._login.queue, cwd, stdin, env, ignored, self._home, argv[0])
        try:
            use.reply = self._command_set.commands[use.name].run(call)
        except Failed as failure:
            use.reply = failure.reply

    def _settle(self, line: Line, use: _Use, op_id: int, fate: str) -> None:
        line.op_id = None
        reply = self._as_seen(use, op_id, fate)
        said = f"{use.name} exited {reply.code}: {(reply.error or reply.text).strip()[:200]!r}"
        if self._login.payload(op_id)[3] >= 0:
            self._last_hit = f"the last command that a fault hit: {said}"
        self._last_error = f"its last command: {said}" if reply.code else ""
        if self._login.k.trace is not None:
            self._login.k.note(-1, -1, shlex.join(use.launch.argv)[:200] + said.removeprefix(use.name))
        self._at(use.earliest_ns, partial(self._finish, line, reply))

    def _finish(self, line: Line, reply: Reply) -> None:
        if waiting := [job for job in reply.awaits if job.end_ns is None]:
            # Not from within the queue's own bookkeeping, since the line may go on to use the queue.
            waiting[-1].watchers.append(lambda: self._login.call_at(0, partial(self._finish, line, reply)))
            return
        failed = any(job.state != "COMPLETED" for job in reply.awaits)
        self._resume(line, Result(reply.code or int(failed), reply.text, reply.error))

    def _as_seen(self, use: _Use, op_id: int, fate: str) -> Reply:
        """The reply after the faults and policies have had their way."""
        damage, value, kept, fault = self._login.payload(op_id)
        key = tuple(use.launch.argv)
        if fate == "unanswered" or (fate == "succeeded" and damage == "missing"):
            return Reply()
        if fate == "substituted":
            return self._fresh.get(key, Reply()) if value is None else Reply([f"{value}\n"])
        if fate != "succeeded":
            cause, outage = self._login.look(op_id)[3], self._command_set.commands[use.name].outage
            said = (outage or f"{use.name}: failed") if cause == f"{site_of(use.name)} failed" else cause
            return Reply(code=1, error=f"{said}\n" if said else "")
        if damage == "outdated":
            return self._fresh.get(key, use.reply)
        if damage == "cut":
            return use.reply.truncated(kept)
        if damage == "replaced":
            aim = self._faults[fault].values["field"]
            reply = use.reply.corrupted(aim, str(value))
            if aim is not None and reply.text == use.reply.text:
                self.misses[self._faults[fault].name] += 1
            return reply
        if self._remembers or self._login.k.sites[site_of(use.name)].policies:
            self._fresh[key] = use.reply
        return use.reply
