"""Runs a program once: starts it, drives the simulation until it ends or hangs, and builds the outcome.

The program starts under the launcher (_runtime/guest/launcher.py), which runs inside its process and sends us
messages about its start, imports and crashes.
"""

import glob
import hashlib
import json
import os
import shlex
import sys
import time
from contextlib import closing
from pathlib import Path

from chaos._core.kernel.clock import Ending
from chaos._engine.activity import Period
from chaos._engine.kind import amended
from chaos._engine.outcome import Outcome
from chaos._engine.plan import Plan, Watch
from chaos._errors import HarnessError
from chaos._program import stacks
from chaos._program.releases import releases
from chaos._runtime.guest import channel
from chaos._runtime.guest.launcher import STACK_SIGNAL
from chaos._runtime.guest.pythonpath import STARTER
from chaos._runtime.hangs import HangDetector, Stop
from chaos._runtime.processes.trees import LOGIN
from chaos._runtime.spin import SpinDetector
from chaos._runtime.supervisor import client as sv
from chaos._runtime.supervisor import events
from chaos._runtime.supervisor.layer import STDOUT, TMPDIR
from chaos._runtime.transcript import Transcript
from chaos._runtime.world import World, open_world
from chaos._schedulers.processes import Exit
from chaos._units import SECOND_NS, format_duration
from chaos._workloads.table import Workload

# Variables with these prefixes are not passed from our environment to the program.
_NOT_INHERITED = ("SBATCH_", "SACCT_", "SQUEUE_", "SINFO_", "SLURM_", "PYTHONOPTIMIZE", "PYTHONINSPECT")
# What a program may start without `allow`: shells, text tools, and the tools that find a C library.
_ALWAYS_ALLOWED = (
    *("sh", "bash", "env", "xargs", "timeout", "sleep", "true", "false", "test", "[", "expr", "seq", "yes"),
    *("echo", "printf", "printenv", "cat", "head", "tail", "tee", "cut", "tr", "sort", "uniq", "wc", "paste"),
    *("grep", "sed", "awk", "basename", "dirname", "date", "ls", "pwd", "which"),
    *("id", "whoami", "hostname", "uname", "ldconfig"),
)
# A run that makes no progress for this many times `system.watchdog`, in real time, is inconclusive.
_REAL_TIME_FACTOR = 60


def run_once(plan: Plan, seed: int, workload: Workload, watch: Watch) -> tuple[Outcome, list[str]]:
    """The outcome, and a line for each event if the scenario asks for `twice`."""
    target = plan.settings["run"]
    if plan.settings["files"] is not None:  # the program's own code is always visible
        code = [glob.escape(path.name) for path in target.folder.iterdir() if _is_code(path, target.name)]
        # So is the interpreter's environment, such as .venv for .venv/bin/python, if it is in the folder.
        python = Path((plan.settings["python"] or [sys.executable])[0]).parent.parent
        code += (
            [glob.escape(str(python.relative_to(target.folder)))] if target.folder in python.parents else []
        )
        plan = amended(plan, settings=plan.settings | {"files": (*plan.settings["files"], *code)})
    with open_world(plan, seed, workload, watch, target.folder.resolve(), runs_jobs=False) as world:
        session = _Session(world, plan)
        with closing(session.transcript):
            return session.run(), session.history


def _is_code(path: Path, program: str) -> bool:
    is_package = path.is_dir() and any(path.glob("*.py"))
    return is_package or path.suffix in (".py", ".so") or path.name in ("__pycache__", Path(program).name)


class _Session:
    """One run of a program. Each `_on_` method handles the launcher's message of that name."""

    def __init__(self, world: World, plan: Plan) -> None:
        self.history: list[str] = []
        self.transcript = Transcript(world, plan.settings["log"], None)
        if plan.settings["log"]:
            plan.settings["log"].touch()
        self._world, self._plan = world, plan
        self._settings, self._target = plan.settings, plan.settings["run"]
        self._python = self._settings["python"] or (sys.executable,)
        self._tree = world.trees.enter("the program", LOGIN, self._exited)
        self._spin = SpinDetector(world.supervisor, self._tree, self._settings["watchdog"])
        self._channel = 0  # to the launcher (_runtime/guest/launcher.py); 0 until its first message
        self._origin = self._crash = self._stack = ""
        self._exit: Exit | None = None

    def run(self) -> Outcome:
        self._spawn()
        detector = HangDetector(self._world, self._plan, _REAL_TIME_FACTOR * self._settings["watchdog"])
        stop = detector.run_until(lambda: self._exit is not None, self._take, self._spin)
        hang = stop if stop and stop.ending != Ending.FINISHED and not self._crash else None
        if not self._origin:  # the launcher never reported that it had started
            raise HarnessError(
                f"system.python: {self._python[0]} must be Python 3.8 or later{self.transcript.quoted()}"
            )
        if hang:
            self._stack = self._ask_for_stack()
        ending, detail = self._ending(hang)
        if ending != Ending.FINISHED:
            self._world.blame_absent_command()
        outcome = self._outcome(ending, detail and detail.rstrip() + self._world.notes())
        if hang and hang.is_inconclusive:
            outcome.no_verdict = self._portable(f"the program {hang.words}\n{self._stack}")
        if hang and (hang.is_inconclusive or self._spin.since_ns is not None):
            # How far such a run got depends on the machine's speed, so its history must stay out of the
            # digest.
            outcome.digest = hashlib.blake2b(repr(self._spin.since_ns).encode(), digest_size=8).hexdigest()
        return outcome

    def _spawn(self) -> None:
        world, target, output = self._world, self._target, sv.File(str(STDOUT), append=True)
        env = {
            **{name: value for name, value in os.environ.items() if not name.startswith(_NOT_INHERITED)},
            **{"TZ": "UTC", "TMPDIR": str(TMPDIR), "PYTHONUNBUFFERED": "1"},
            "USER": world.login.queue.user,
            **self._settings["env"],
            **{"PWD": str(world.folder), "PYTHONHASHSEED": str(world.kernel.seed % 2**32)},
        }
        launcher = [*self._python, str(STARTER), "launcher", str(target.folder)]
        argv, cwd = [*launcher, target.name, *self._settings["args"]], str(world.folder)
        world.supervisor.spawn(
            self._tree, argv, env=world.for_drivers(env), cwd=cwd, stdout=output, stderr=output
        )

    def _exited(self, how: Exit) -> None:
        self._exit = how

    def _take(self, event: events.Event) -> None:
        match event:
            case events.Message(mailbox=channel.LAUNCHER):
                self._channel = self._channel or event.channel
                for verb, *args in map(json.loads, event.data.splitlines()):
                    getattr(self, f"_on_{verb}")(*args)
            case events.Message() if self._settings["twice"]:
                for line in event.data.decode().splitlines():
                    self._remember(event.now, line)
            case events.Command():
                self._remember(event.now, f"run {shlex.join(event.argv)}")

    def _remember(self, time_ns: int, event: str) -> None:
        if self._settings["twice"]:
            self.history.append(f"at {time_ns / 1e9:.6f}s, {self._portable(event)}")

    def _portable(self, text: str) -> str:
        return self._world.portable(stacks.shortened(text, self._target.folder))

    def _on_started(self, reply_to: int, executable: str, version: str, search_path: list[str]) -> None:
        """The interpreter is up: records its versions, and restricts which executables it may run.

        The restriction starts only now because `system.python` may be a wrapper that runs other programs
        first.
        """
        supervisor, commands = self._world.supervisor, self._world.command_set
        libraries = releases(self._target.source.imports, tuple(search_path))
        python = " ".join(("Python", version, *self._python[1:]))
        self._origin = f"real code: {', '.join(libraries) or Path(self._target.name).name} on {python}"
        permitted = [*_ALWAYS_ALLOWED, Path(executable).name, Path(executable).resolve().name]
        supervisor.restrict(self._tree, commands.patterns(real=True), permitted)
        self._world.drivers.post(self._channel, reply_to, [*permitted, *commands.names])
        self._spin.reset()

    def _on_not_found(self, executable: str) -> None:
        raise HarnessError(f"system.run: {executable} finds no module {self._target.name!r}")

    def _on_imported(self, name: str) -> None:
        self._spin.reset()  # importing a large library for the first time takes seconds, and is not a hang

    def _on_crashed(self, headline: str, stack: str) -> None:
        self._crash, self._stack = headline, stack
        self._world.drivers.report_crash(self._portable(headline))

    def _ask_for_stack(self) -> str:
        """Signals the program, and lets it run on without the simulator until it says where it is.

        It gets 10 s of virtual time and 10 s of real time. If its handler for the signal has not answered by
        then, the stack is taken from what `faulthandler` has printed.
        """
        supervisor, dump = self._world.supervisor, b""
        supervisor.post(self._channel, 0, b"", STACK_SIGNAL)  # an empty message, sent only for its signal
        until_ns, give_up_s = supervisor.now + 10 * SECOND_NS, time.monotonic() + 10
        while time.monotonic() < give_up_s:
            match event := supervisor.run(until_ns, max_real_s=0.5):
                case events.Message(mailbox=channel.STACK_DUMP):
                    dump += event.data
                case events.Message(mailbox=channel.LAUNCHER):
                    for verb, *args in map(json.loads, event.data.splitlines()):
                        if verb == "stack":
                            return str(args[0])
                case events.Reached():
                    break
                case events.OutOfBudget() if dump:  # it loops in C, where no handler runs
                    break
        return stacks.from_dump(dump.decode(errors="replace"))

    def _ending(self, hang: Stop | None) -> tuple[Ending, str]:
        at = f"at {_time(self._world.kernel.now_ns)}"
        if self._crash:
            return Ending.ABORTED, f"crashed {at}: {self._crash}\n{self._stack}\n{self._world.commands.clue}"
        if hang:
            if self._spin.since_ns is not None:
                at = f"at {_time(self._spin.since_ns)}"
            return hang.ending, f"hung {at}: the program {hang.words}{self._stuck_operation()}\n{self._stack}"
        if (end := self._exit) and not end.is_success:
            return Ending.ABORTED, f"the program {end.description} {at}{self.transcript.quoted()}"
        return Ending.FINISHED, ""

    def _stuck_operation(self) -> str:
        """A phrase that names the oldest unfinished operation, if a fault has hit it; otherwise ""."""
        _, operations = self._world.kernel.unfinished(1)
        hit = [(site, since_ns) for site, _, _, since_ns, _, fault in operations if fault >= 0]
        return f"; {hit[0][0]} has been stuck since {_time(hit[0][1])}" if hit else ""

    def _outcome(self, ending: Ending, detail: str) -> Outcome:
        world, queue = self._world, self._world.login.queue
        detail = self._portable(detail).rstrip()
        self._remember(world.kernel.now_ns, detail.partition("\n")[0] or "the program ends")
        world.login.count_blocked()
        outcome = world.outcome(
            ending,
            detail,
            self._origin,
            {"drained_busy": queue.counts["drained_busy"]},
            injection_points=world.commands.injection_points,
            last_words=self._last_words(),
        )
        # Leaks are not judged if there were no jobs, or if `stop_at` came while the program still ran.
        if not queue.jobs or (self._exit is None and ending == Ending.FINISHED):
            outcome.unjudged |= {"no-leaks"}
        assert outcome.activity is not None
        outcome.activity.command.periods.append(self._period(ending))
        return outcome

    def _period(self, ending: Ending) -> Period:
        now_ns = self._world.kernel.now_ns
        if ending == Ending.ABORTED:
            return Period(
                0, now_ns, "failed", "crashed" if self._crash or not self._exit else self._exit.description
            )
        if ending == Ending.FINISHED and self._exit:
            return Period(0, now_ns, "succeeded", self._exit.description)
        return Period(0, None, "running")

    def _last_words(self) -> str:
        """The end of the program's output, followed by its stack if it hangs."""
        words = "\n".join([*self.transcript.last_lines(80), "" if self._crash else self._stack])
        return self._portable(stacks.without_our_frames(words, self._target.folder)).strip("\n")


def _time(time_ns: int) -> str:
    """Formats a time, rounded down to 10 ms.

    Each reading of the virtual clock advances it slightly, and the rounding keeps that out of messages.
    """
    return format_duration(time_ns - time_ns % (SECOND_NS // 100))
