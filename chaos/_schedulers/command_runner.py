"""Runs one simulated command as an operation at its own site, and words the reply as faults leave it."""

import re
import shlex
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

from chaos._engine.mishaps import Moment
from chaos._engine.plan import FaultPlan
from chaos._hosting.operation import Answer, Attempt, Operation
from chaos._schedulers.call import Call, Command, Failed, Reply
from chaos._schedulers.login_node import LoginNode
from chaos._schedulers.mishaps import passing_values


def site_of(command: str) -> str:
    return "command." + re.sub(r"[^\w-]", "_", command)


class RunningCommand(Operation):
    """One use of a command. It does its work, and so makes its true reply, each time that it takes effect."""

    def __init__(
        self, runner: "CommandRunner", command: Command, call: Call, then: Callable[[Reply], None]
    ) -> None:
        super().__init__(site_of(call.name), value=Reply())
        self.runner, self.command, self.call, self.then = runner, command, call, then
        self.began_ns = runner.login.now_ns
        # Even an answer that is lost or refused takes this long, or a poller would spin.
        self.earliest_ns = runner.login.now_ns + runner.cost_ns
        self.is_killed = False

    def duration_ns(self, attempt: Attempt) -> int:
        return self.runner.cost_ns

    def apply(self, attempt: Attempt) -> None:
        try:
            self.value = self.command.run(self.call)
        except Failed as failure:
            self.value = failure.reply

    def settle(self, answer: Answer) -> None:
        self.runner.answer(self, answer)

    def kill(self) -> None:
        """The command's process has died, so nobody gets its reply."""
        self.is_killed = True
        self.runner.login.call_off(self)


class CommandRunner:
    """Runs all the commands of one run."""

    def __init__(self, login: LoginNode, faults: Sequence[FaultPlan], cost_ns: int) -> None:
        self.login, self.cost_ns = login, cost_ns
        self.count = 0
        self.misses: Counter[str] = Counter()  # by fault: the answers that lacked the field it aims at
        self.moments: list[Moment] = []  # of a traced run, for `Outcome.moments`
        self._faults = faults
        self._last_hit = self._last_error = ""
        self._remembers = any(fault.values["effect"] == "stale" for fault in faults)
        self._fresh: dict[tuple[str, ...], Reply] = {}

    @property
    def clue(self) -> str:
        """What a command said that may explain a crash."""
        return self._last_hit or self._last_error

    def start(self, command: Command, call: Call, then: Callable[[Reply], None]) -> RunningCommand:
        """`then` gets what the command printed and its exit code, when it ends."""
        self.count += 1
        running = RunningCommand(self, command, call, then)
        self.login.operate(running)
        return running

    def answer(self, running: RunningCommand, answer: Answer) -> None:
        login, name = self.login, running.call.name
        reply = self._as_seen(running, answer)
        said = f"exited {reply.code}: {(reply.error or reply.text).strip()[:200]!r}"
        if answer.fault >= 0:
            self._last_hit = f"the last command that a fault hit: {name} {said}"
        self._last_error = f"its last command: {name} {said}" if reply.code else ""
        if login.k.trace is not None:
            login.k.note(-1, -1, f"{shlex.join((running.call.path, *running.call.args))[:200]} {said}")
            if values := passing_values(name, reply):
                self.moments.append(Moment(running.began_ns, running.site, values=values))
        if running.earliest_ns <= login.now_ns:
            self._finish(running, reply)
        else:
            login.call_at(running.earliest_ns, partial(self._finish, running, reply))

    def _finish(self, running: RunningCommand, reply: Reply) -> None:
        if running.is_killed:
            return
        if waiting := [job for job in reply.awaits if job.end_ns is None]:
            # Not from within the queue's own bookkeeping, since the caller may go on to use the queue.
            waiting[-1].watchers.append(lambda: self.login.call_at(0, partial(self._finish, running, reply)))
            return
        failed = any(job.state != "COMPLETED" for job in reply.awaits)
        running.then(Reply(reply.parts, reply.code or int(failed), reply.error))

    def _as_seen(self, running: RunningCommand, answer: Answer) -> Reply:
        """The reply after the faults and policies have had their way."""
        true_reply: Reply = running.value
        damage, value, kept, *_ = answer.delivery
        key = (running.call.path, *running.call.args)
        if answer.fate == "unanswered" or (answer.fate == "succeeded" and damage == "missing"):
            return Reply()
        if answer.fate == "substituted":
            return self._fresh.get(key, Reply()) if value is None else Reply([f"{value}\n"])
        if answer.failure is not None:
            said = answer.failure.cause
            if said == f"{running.site} failed":  # the fault gave no message
                said = running.command.outage or f"{running.call.name}: failed"
            return Reply(code=1, error=f"{said}\n" if said else "")
        if damage == "outdated":
            return self._fresh.get(key, true_reply)
        if damage == "cut":
            return true_reply.truncated(kept)
        if damage == "replaced":
            fault = self._faults[answer.fault]
            reply = true_reply.corrupted(fault.values["field"], str(value))
            if fault.values["field"] is not None and reply.text == true_reply.text:
                self.misses[fault.name] += 1
            return reply
        if self._remembers or self.login.k.sites[running.site].policies:
            self._fresh[key] = true_reply
        return true_reply
