"""Runs one simulated command as an operation at its own site, and applies the faults to its reply.

Before that, the command visits the site of each daemon that it asks, to learn whether that is up.
"""

import shlex
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

from msgspec.structs import replace

from chaos._engine.activity import Instant
from chaos._engine.fault_templates import InjectionPoint
from chaos._engine.plan import FaultPlan
from chaos._hosting.operation import Answer, Attempt, Operation
from chaos._runtime.commands.fault_templates import transient_values
from chaos._schedulers.call import BackgroundCommand, Call, Choice, Command, Failed, Part, Reply
from chaos._schedulers.login_node import LoginNode
from chaos._schedulers.needs import matches
from chaos._schedulers.sites import site_of
from chaos._secrets import hider

# `squeue` cuts a job's name to this many characters, so a secret must be hidden in that cut form too.
_NAME_COLUMN_WIDTH = 8
_MOST_CALLS = 20_000  # the timeline shows no more calls than this


class _Contact(Operation):
    """A command's attempt to reach a daemon."""

    def __init__(self, daemon: str, running: "RunningCommand") -> None:
        super().__init__(daemon)
        self.running = running

    def duration_ns(self, attempt: Attempt) -> int:
        return 0

    def settle(self, answer: Answer) -> None:
        running = self.running
        if answer.failure is not None:
            # "SITE failed" is the cause when the fault gave no message.
            said = "" if answer.failure.cause == f"{self.site} failed" else answer.failure.cause
            running.outage_fault = answer.fault
            if self.effects:  # the daemon acted on the request before the fault struck
                running.lost_reply = said or running.command.timeout
            else:
                running.call = replace(running.call, outages={**running.call.outages, self.site: said})
        running.go_on()


class RunningCommand(Operation):
    """One invocation of a command. Each attempt that takes effect does the work and makes the true reply."""

    def __init__(
        self,
        runner: "CommandRunner",
        command: Command | BackgroundCommand,
        call: Call,
        then: Callable[[Reply], None],
        say: Callable[[Reply], None] | None,
    ) -> None:
        super().__init__(site_of(call.name), value=Reply())
        self.background = command if isinstance(command, BackgroundCommand) else None
        if isinstance(command, BackgroundCommand):
            command = Command(lambda _: self.value, "", is_query=True)
        self.runner, self.command, self.call = runner, command, call
        self.began_ns = runner.login.now_ns
        self.outage_fault = -1  # the index of the last fault that kept it from a daemon
        self.lost_reply: str | None = None  # the error message, if the daemon acted but its reply was lost
        # The earliest time for the reply, even a failure. If commands took no time, a loop that polls with
        # them would keep the clock from moving.
        self.earliest_ns = runner.login.now_ns + runner.cost_ns
        self.is_killed = False
        self.hit_by: list[int] = []  # the faults that have picked its first attempt
        self._then, self._say = then, say
        self._daemons = [name for name in command.needs(call.args) if name in runner.login.daemons]
        self._current: Operation = self
        self._unsaid = Reply()  # output that has not yet been passed to the caller

    def go_on(self) -> None:
        """Contacts the next daemon, or runs the command once none is left."""
        self._current = _Contact(self._daemons.pop(0), self) if self._daemons else self
        self.hit_by = self.runner.login.faults_that_hit(self._current)

    def duration_ns(self, attempt: Attempt) -> int | None:
        return None if self.background else self.runner.cost_ns

    def start(self, attempt: Attempt) -> None:
        assert self.background is not None
        attempt.handle = self.background.start(self.call, partial(self.runner.login.finish, attempt))

    def interrupt(self, attempt: Attempt) -> None:
        attempt.handle()

    def apply(self, attempt: Attempt) -> None:
        self.value = self.true_reply()

    def true_reply(self) -> Reply:
        """Does the command's work, and returns its reply before any fault at its own site has changed it."""
        now_ns = self.runner.login.now_ns
        try:
            return self.command.run(self.call)
        except Failed as failure:
            self.earliest_ns = now_ns + failure.after_ns
            back_ns = self.runner.end_of_window_ns(self.outage_fault)
            if not failure.after_ns or back_ns is None or back_ns >= self.earliest_ns:
                return failure.reply
        # The daemon comes back while the command is still retrying, so the reply is only late.
        self.earliest_ns, self.call = back_ns, replace(self.call, outages={})
        return self.true_reply()

    def settle(self, answer: Answer) -> None:
        self.runner.answer(self, answer)

    def deliver(self, reply: Reply) -> None:
        """Gives the caller the reply. One with a `rest` has more output to come, as from `sbatch --wait`."""
        self._hear(reply, reply.rest is None)
        if reply.rest is not None:
            # Defer the callback: the queue may be in mid-update, and the caller may go on to use it.
            reply.rest.listen(lambda *said: self.runner.login.call_at(0, partial(self._hear, *said)))

    def _hear(self, reply: Reply, is_last: bool) -> None:
        """Passes on a part of the command's output. Without `_say`, the parts are held until the last."""
        if self.is_killed:
            return
        parts: list[Part] = [*self._unsaid.parts, *reply.parts]
        self._unsaid = Reply(parts, reply.code, self._unsaid.error + reply.error)
        if listener := self._then if is_last else self._say:
            said, self._unsaid = self._unsaid, Reply()
            listener(said)

    def signal(self, number: int) -> None:
        """The command's process has got a signal that it can catch."""
        if self.value.rest is not None and not self._current.is_open:
            self.value.rest.signal(number)
        elif not self.is_killed:
            self.kill()
            self._then(Reply(code=128 + number))

    def kill(self) -> None:
        """The command's process has died, so nobody gets its reply."""
        self.is_killed = True
        self.runner.login.call_off(self._current)
        if self.value.rest is not None:
            self.value.rest.kill()


class CommandRunner:
    """Runs all the commands of one run."""

    def __init__(self, login: LoginNode, faults: Sequence[FaultPlan], cost_ns: int) -> None:
        self.login, self.cost_ns = login, cost_ns  # `cost_ns` is the virtual time that one command takes
        self.count = 0
        self.used: set[str] = set()  # the names of the commands that have run
        self.calls: list[Instant] = []  # the run's first calls, for its timeline
        self._hide = hider(_NAME_COLUMN_WIDTH)
        self.misses: Counter[str] = Counter()  # by fault: the answers that lacked the field or job it aims at
        self.injection_points: list[InjectionPoint] = []  # of a traced run, for `Outcome.injection_points`
        self._faults = faults
        self._last_hit = self._last_error = ""
        # `_fresh` has the last undamaged reply to each command line, for `stale` faults and for policies.
        self._remembers = any(fault.values["effect"] == "stale" for fault in faults)
        self._fresh: dict[tuple[str, ...], Reply] = {}

    @property
    def clue(self) -> str:
        """The last reply that a fault hit, or else the last error, which may explain a crash."""
        return self._last_hit or self._last_error

    def start(
        self,
        command: Command | BackgroundCommand,
        call: Call,
        then: Callable[[Reply], None],
        say: Callable[[Reply], None] | None = None,
    ) -> RunningCommand:
        """Starts a command. `then` gets what it printed and its exit code, when it ends.

        `say`, if given, gets at once what a command prints long before its end, as `sbatch --wait` does.
        """
        self.count += 1
        self.used.add(call.name)
        running = RunningCommand(self, command, call, then, say)
        running.go_on()
        return running

    def end_of_window_ns(self, fault: int) -> int | None:
        """When the `during` window of the fault with that index ends. None if it has none, or for -1."""
        has_window = fault >= 0 and self._faults[fault].values["during"] is not None
        return self.login.window_ns(fault)[1] if has_window else None

    def answer(self, running: RunningCommand, answer: Answer) -> None:
        """Turns the kernel's answer into the command's reply, logs that, and delivers it when it is due."""
        login, name = self.login, running.call.name
        reply = self._as_seen(running, answer)
        for fault in sorted({*running.hit_by, answer.fault} - {-1}, reverse=True):
            if (keys := self._faults[fault].values)["effect"] == "warn":
                reply = replace(reply, error=f"{keys['message']}\n{reply.error}")
        said = f"exited {reply.code}: {self._hide((reply.error or reply.text).strip()[:200])!r}"
        if reply.rest is not None:
            said = said.replace("exited 0", "goes on", 1).removesuffix(": ''")
        if max(answer.fault, running.outage_fault) >= 0:
            self._last_hit = f"the last command that a fault hit: {name} {said}"
        self._last_error = f"its last command: {name} {said}" if reply.code else ""
        if len(self.calls) < _MOST_CALLS:
            self.calls.append(Instant(running.began_ns, f"{name} {said}", bool(reply.code)))
        if login.k.trace is not None:
            login.k.note(-1, -1, f"{shlex.join((running.call.path, *running.call.args))[:200]} {said}")
            if values := transient_values(name, reply):
                self.injection_points.append(InjectionPoint(running.began_ns, running.site, values=values))
        if running.earliest_ns <= login.now_ns:
            running.deliver(reply)
        else:
            login.call_at(running.earliest_ns, partial(running.deliver, reply))

    def _as_seen(self, running: RunningCommand, answer: Answer) -> Reply:
        """The reply that the caller sees, after faults and policies."""
        true_reply: Reply = running.value
        damage, value, *_ = answer.delivery
        key = (running.call.path, *running.call.args)
        if running.lost_reply is not None:
            return Reply(code=1, error=f"{running.lost_reply}\n")
        if answer.fate == "unanswered" or (answer.fate == "succeeded" and damage == "missing"):
            return self._damaged(running, answer, key) if self._choice(answer.fault) else Reply()
        if answer.fate == "substituted":
            return self._fresh.get(key, Reply()) if value is None else Reply([f"{value}\n"])
        if answer.failure is not None:
            said = answer.failure.cause
            if said == f"{running.site} failed":  # the fault gave no message
                said = running.command.outage or f"{running.call.name}: failed"
            return Reply(code=1, error=f"{said}\n" if said else "")
        if damage:
            return self._damaged(running, answer, key)
        if true_reply.rest is None and (self._remembers or self.login.k.sites[running.site].policies):
            self._fresh[key] = true_reply
        return true_reply

    def _damaged(self, running: RunningCommand, answer: Answer, key: tuple[str, ...]) -> Reply:
        """The reply after a fault has cut, outdated, corrupted or dropped it. `key` is the command line."""
        damage, value, kept, *_ = answer.delivery
        fault, chosen = self._faults[answer.fault], self._choice(answer.fault)
        true_reply: Reply = running.value
        if damage == "cut":
            return true_reply.truncated(kept)
        if damage == "outdated":
            old = self._fresh.get(key, true_reply)
            return true_reply.with_jobs_from(old, chosen) if chosen else old
        if damage == "replaced":
            reply = true_reply.corrupted(fault.values["field"], str(value), chosen)
        elif chosen and running.command.is_query:
            true_reply = true_reply if running.effects else running.true_reply()
            reply = true_reply.with_jobs_from(Reply(), chosen)
        else:
            return Reply()
        # The fault aimed at a job or a field that this answer lacks, so its hit does not count.
        if (chosen or fault.values["field"] is not None) and reply.text == true_reply.text:
            self.misses[fault.name] += 1
        return reply

    def _choice(self, fault: int) -> Choice | None:
        """A predicate for the jobs that the fault singles out, or None if it names none."""
        wanted = self._faults[fault].values["jobs"] if fault >= 0 else None
        return None if wanted is None else lambda job: job.index in wanted or matches(job, wanted)
