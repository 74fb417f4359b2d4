"""One run of a program: the conversation with its process, and how it ended."""

import math
import re
import shlex
import shutil
import signal
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

from chaos._core.kernel.clock import Ending
from chaos._engine.outcome import Outcome, outcome_of
from chaos._engine.plan import Plan, Watch
from chaos._errors import HarnessError
from chaos._hosting.books import kernel_for
from chaos._program.adapter import DriverAdapter
from chaos._program.child import Child, Scratch
from chaos._program.command_lines import CommandLines, Line
from chaos._program.command_set import CommandSet, patience_s
from chaos._program.declarations import releases
from chaos._program.shell import Launch
from chaos._schedulers.command_runner import CommandRunner
from chaos._schedulers.jobs import EPOCH_S
from chaos._schedulers.login_node import LoginNode
from chaos._units import SECOND_NS, format_duration
from chaos._workloads.table import Workload

# Without a time limit, a program is hung if it goes on this long after the last thing that it could wait for.
_OVERSTAY_NS = 2 * 86_400 * SECOND_NS
_MOST_JOBS = 1_000_000
_OUR_CODE = Path(__file__).parent.parent
_OUR_FRAMES = re.compile(rf'(?m)^  File "(?:{re.escape(str(_OUR_CODE))}/|<frozen runpy>).*\n(?:    .*\n)*')
_FRAMES = re.compile(r"(?m)^  \S.*:\d+ in .*(?:\n  \S.*:\d+ in .*)*")


class Session:
    """Runs the program once. `history` lists its events, if they are to be compared with a second run's."""

    def __init__(self, plan: Plan, seed: int, workload: Workload, watch: Watch) -> None:
        self.history: list[str] = []
        self._plan, self._seed, self._workload, self._watch = plan, seed, workload, watch
        self._settings = plan.settings
        self._python = self._settings["python"] or (sys.executable,)
        self._command_set = CommandSet(self._settings)
        self._rested = 0, 0  # the time and the digest when the program last waited
        self._ended: list[tuple[int, Any]] = []
        self._under_way: dict[int, Line] = {}
        self._wakings: set[int] = set()
        self._origin = self._stack = ""
        self._crash: str | None = None
        self._stopped: tuple[Ending, str] | None = None
        windows = [fault.values["during"] for fault in plan.faults]
        self._faults_end_ns = max((window[1] for window in windows if isinstance(window, tuple)), default=0)

    def run(self) -> Outcome:
        with tempfile.TemporaryDirectory(prefix="chaos-", ignore_cleanup_errors=True) as folder:
            self._scratch = Scratch(Path(folder).resolve())
            self._set_up()
            env = {"USER": self._login.queue.user, **self._settings["env"]}  # a container may have none
            child = Child(self._python, env, self._scratch, self._seed, patience_s(self._settings))
            try:
                self._converse(child)
                code = child.exit_code()
                self._scratch.check_decoys()
                outcome = self._outcome(*self._ending(code, child.stalled))
                if code == -signal.SIGPROF:  # how far a spin had got is up to the machine
                    outcome.digest = f"{self._rested[1]:016x}"
                return outcome
            finally:
                child.close()
                self._login.k.attach(None)
                self._keep_output()

    def _set_up(self) -> None:
        settings, target, command_set = self._settings, self._settings["run"], self._command_set
        try:
            self._scratch.copy_in(target.folder, settings["files"])
        except OSError as error:
            raise HarnessError(f"system.files: cannot copy to the run's folder: {error}") from None
        self._scratch.add_decoys(command_set.decoys())
        kernel = kernel_for(self._plan, self._seed, self._watch)
        has_claims = bool(target.findings.calls & {"owe", "done", "failed"})
        self._login = LoginNode(
            kernel, self._plan, self._workload, self._scratch.root, jobs_are_items=not has_claims
        )
        self._commands = CommandRunner(self._login, self._plan.faults, settings["command_time"])
        self._lines = CommandLines(self._commands, command_set, target.folder)
        self._driver = DriverAdapter(self._login, self._plan, self._deliver)
        if settings["stop_at"]:
            self._login.call_at(settings["stop_at"], partial(self._stop, Ending.FINISHED, ""))

    def _converse(self, child: Child) -> None:
        target = self._settings["run"]
        child.send(
            {
                "run": target.name,
                "is_module": target.is_module,
                "is_driver": bool(target.findings.calls),
                "folder": str(target.folder),
                "commands": list(self._command_set.commands),
                "seed": self._seed,
                "epoch_ns": EPOCH_S * SECOND_NS,
                "watchdog_s": self._settings["watchdog"] / 1e9,
                "stack_file": str(self._scratch.stack),
                **{name: self._settings[name] for name in ("args", "network", "settings")},
            }
        )
        while message := child.receive():
            verb, time_ns, *args = message
            if verb == "imported":
                self._note_import(Path(args[0]))
                continue
            if verb != "started":
                self._remember(time_ns, f"{verb} {shlex.join(args[1]) if verb == 'run' else args}")
            if verb == "wait":
                child.send(self._wait(time_ns, *args))
            else:
                self._advance(time_ns, at_first_result=False)
                (getattr(self, f"_on_{verb}", None) or getattr(self._driver, f"on_{verb}"))(*args)

    def _note_import(self, file: Path) -> None:
        if self._watch.imported and not file.is_relative_to(_OUR_CODE):
            if file.is_relative_to(self._scratch.work):  # a copy, or a file that the run wrote
                file = self._settings["run"].folder / file.relative_to(self._scratch.work)
            self._watch.imported(str(file))

    def _remember(self, time_ns: int, event: str) -> None:
        if self._settings["twice"]:
            self.history.append(f"at {time_ns / 1e9:.6f}s, {self._portable(event)}")

    def _portable(self, text: str) -> str:
        """Without the name of the run's folder, which differs every time, or those of the program's."""
        text = _FRAMES.sub(lambda found: _short_stack(found[0], self._settings["run"].folder), text)
        return text.replace(str(self._scratch.work), ".").replace(str(self._scratch.root), "..")

    def _wait(self, time_ns: int, until_ns: int | None, idle: bool) -> dict[str, Any]:
        """An answer with `is_hang` tells the program to stop where it is."""
        self._advance(time_ns, at_first_result=False)
        self._advance(until_ns, at_first_result=True)
        if idle and self._login.now_ns > time_ns:
            self._rested = self._login.now_ns, self._login.k.digest
        ended, self._ended = self._ended, []
        if self._stopped:
            return {"now_ns": self._login.now_ns, "is_hang": self._stopped[0] != Ending.FINISHED}
        return {"now_ns": self._login.now_ns, "ended": ended}

    def _advance(self, until_ns: int | None, *, at_first_result: bool) -> None:
        login, kernel = self._login, self._login.k
        if until_ns is not None and until_ns > kernel.now_ns and until_ns not in self._wakings:
            self._wakings.add(until_ns)
            login.call_at(until_ns, partial(self._wake, until_ns))
        while not (self._stopped or (at_first_result and self._ended)) and (
            until_ns is None or kernel.now_ns < until_ns
        ):
            login.make_progress()
            kernel.run()
            self._look_for_hang()

    def _wake(self, time_ns: int) -> None:
        self._wakings.discard(time_ns)
        self._login.k.paused = True

    def _deliver(self, ticket: int, result: Any) -> None:
        self._under_way.pop(ticket, None)
        self._ended.append((ticket, result))
        self._login.k.paused = True

    def _stop(self, ending: Ending, why: str) -> None:
        self._stopped = self._stopped or (ending, why)
        self._login.k.paused = True

    def _look_for_hang(self) -> None:
        login, kernel = self._login, self._login.k
        ending = kernel.ending
        if ending == Ending.UNDER_WAY and (self._plan.time_limit_ns or self._settings["stop_at"]):
            return
        since_ns = kernel.now_ns - _OVERSTAY_NS
        has_overstayed = max(
            self._faults_end_ns, kernel.ledger.last_claim_ns
        ) < since_ns and login.is_idle_since(since_ns)
        if ending == Ending.DEADLOCKED:
            self._stop(Ending.DEADLOCKED, "waits for ever")
        elif ending == Ending.SPINNING:
            self._stop(Ending.SPINNING, "waits on policies that never give up")
        elif ending != Ending.UNDER_WAY:
            self._stop(Ending.OUT_OF_TIME, "is still going at the time limit")
        elif has_overstayed or len(login.queue.jobs) > _MOST_JOBS:
            self._stop(
                Ending.OUT_OF_TIME,
                "is still going, two days after its last work (system.time_limit allows more)",
            )

    def _on_started(self, version: str, search_path: list[str]) -> None:
        target = self._settings["run"]
        libraries = releases(target.findings.imports, tuple(search_path))
        python = " ".join(("Python", version, *self._python[1:]))
        self._origin = f"real code: {', '.join(libraries) or Path(target.name).name} on {python}"

    def _on_run(
        self, ticket: int, argv: list[str], cwd: str, env: dict[str, str], stdin: str, is_merged: bool
    ) -> None:
        self._under_way[ticket] = self._lines.start(
            Launch(argv, stdin, Path(cwd), env, is_merged), partial(self._deliver, ticket)
        )

    def _on_cancel(self, ticket: int) -> None:
        if ticket in self._under_way:
            self._under_way.pop(ticket).kill()

    def _on_crashed(self, headline: str, stack: str) -> None:
        self._crash, self._stack = headline, stack
        self._driver.report_crash(self._portable(headline))

    def _on_stopped(self, stack: str) -> None:
        self._stack = stack

    def _on_refused(self, reason: str, stack: str) -> None:
        raise HarnessError(self._portable(f"{reason}\n{stack}").rstrip())

    def _ending(self, code: int, stalled: bool) -> tuple[Ending, str]:
        at = f"at {format_duration(self._login.now_ns)}"
        if not self._origin:
            raise HarnessError(
                f"system.python: {self._python[0]} must be Python 3.8 or later\n{self._scratch.last_output()}"
            )
        if self._crash:
            return Ending.ABORTED, f"crashed {at}: {self._crash}\n{self._stack}\n{self._commands.clue}"
        if self._stopped:
            ending, why = self._stopped
            return ending, f"hung {at}: the program {why}{self._stuck()}\n{self._stack}"
        if stalled or code == -signal.SIGPROF:
            return self._watchdog_ending(stalled)
        if code:
            how = f"exited with {code}" if code > 0 else f"was killed by signal {-code}"
            return Ending.ABORTED, f"the program {how} {at}\n{self._scratch.last_output()}"
        return Ending.FINISHED, ""

    def _stuck(self) -> str:
        _, operations = self._login.k.unfinished(1)
        hit = [(site, since_ns) for site, _, _, since_ns, _, fault in operations if fault >= 0]
        return f"; {hit[0][0]} has been stuck since {format_duration(hit[0][1])}" if hit else ""

    def _watchdog_ending(self, stalled: bool) -> tuple[Ending, str]:
        at = f"at {format_duration(self._rested[0])}"
        main, *others = self._scratch.threads() or [""]
        if not stalled:
            spent = format_duration(self._settings["watchdog"])
            return (
                Ending.SPINNING,
                f"hung {at}: the program spins, with no wait in {spent} of processor time\n{main}",
            )
        waited = f"{patience_s(self._settings):g}s of real time"
        if others:
            stacks = self._portable("\nanother thread:\n".join((main, *others[:2])))
            raise HarnessError(
                f"the program waited {waited} with threads running, and threads are not virtual in a "
                f'program; use kind = "workflow"\n{stacks}'
            )
        return Ending.DEADLOCKED, f"hung {at}: the program was blocked for {waited}\n{main}"

    def _outcome(self, ending: Ending, detail: str) -> Outcome:
        login, queue = self._login, self._login.queue
        detail = "" if ending == Ending.FINISHED else self._portable(detail).rstrip()
        self._remember(login.now_ns, detail.partition("\n")[0] or "the program ends")
        login.count_blocked()
        metrics = {
            "commands": self._commands.count,
            "jobs": len(queue.jobs),
            "drained_busy": queue.counts["drained_busy"],
        }
        own = {
            found.args[0]: math.nan
            for found in self._settings["run"].findings.declarations
            if found.kind == "metric"
        }
        fields = self._driver.outcome_fields()
        if not queue.jobs or (self._stopped and ending == Ending.FINISHED):
            fields["unjudged"] |= {"no-leaks"}
        outcome = outcome_of(
            login.k,
            self._plan,
            own | metrics | login.books.metrics(),
            ending=ending,
            ending_detail=detail or None,
            origin=self._origin,
            moments=self._commands.moments,
            last_words=self._last_words(ending),
            **fields,
        )
        for name, count in self._commands.misses.items():
            outcome.hits[name] -= count
        return outcome

    def _last_words(self, ending: Ending) -> str:
        """For a hang, where it waits comes last."""
        words = self._scratch.last_words()
        if not self._crash and ending not in (Ending.FINISHED, Ending.ABORTED):
            words += "\n" + (self._stack or next(iter(self._scratch.threads()), ""))
        words = _OUR_FRAMES.sub("", words).replace(f'"{self._settings["run"].folder}/', '"')
        return self._portable(words).strip("\n")

    def _keep_output(self) -> None:
        if self._settings["log"]:
            with self._scratch.output.open("rb") as output, self._settings["log"].open("ab") as log:
                shutil.copyfileobj(output, log)


def _short_stack(frames: str, folder: Path) -> str:
    """The last few frames outside the standard library, with paths from where each file is imported."""
    lines = frames.split("\n")
    theirs = [line for line in lines if not re.search(r"/lib/python3\.\w+/(?!\w+-packages/)", line)] or lines
    return "\n".join(
        re.sub(rf"^  (?:.*-packages|{re.escape(str(folder))})/", "  ", line) for line in theirs[-5:]
    )
