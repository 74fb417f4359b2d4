"""One run of a workflow in a fresh copy of its folder: runs it to its end, and gathers the facts."""

import hashlib
import os
import shlex
import site
from collections.abc import Sequence
from pathlib import Path

from chaos._core.kernel.clock import Ending
from chaos._engine.outcome import Outcome, outcome_of
from chaos._engine.plan import Plan, Watch
from chaos._errors import HarnessError
from chaos._schedulers.jobs import Job
from chaos._schedulers.processes import Exit
from chaos._units import SECOND_NS, format_duration
from chaos._workflow import events
from chaos._workflow import supervisor as sv
from chaos._workflow.files import moments_of
from chaos._workflow.folder import Scratch, scratch
from chaos._workflow.hangs import HangDetector, Stop
from chaos._workflow.transcript import Transcript
from chaos._workflow.twin import Facts, JobRuns
from chaos._workflow.world import World, open_world
from chaos._workloads.table import Workload

_LAST_MOMENT_NS = 2 * SECOND_NS  # a running job that ends this soon after the command has not outlived it


def inherited_environment() -> dict[str, str]:
    """The caller's, without what says that we run inside a real job."""
    return {name: value for name, value in os.environ.items() if not name.startswith("SLURM_")} | {
        "TZ": "UTC"
    }


def run_once(
    plan: Plan, seed: int, workload: Workload, watch: Watch, inputs: Sequence[Path], twin: Facts | None
) -> tuple[Outcome, Facts, list[str]]:
    """Last comes a line for each event, if the scenario asks for `twice`."""
    with scratch() as folders:
        folders.copy_in(plan.settings["folder"], inputs)
        with open_world(plan, seed, workload, watch, folders.work, folders.spool) as world:
            session = _Session(world, plan, folders, twin)
            try:
                outcome = session.run()
            finally:
                session.transcript.follow(to_the_end=True)
            outcome.moments = (
                [*world.commands.moments, *moments_of(world.files.touches())] if watch.moments else ()
            )
            return outcome, session.facts, session.history


class _Session:
    """The command, then the jobs that it left, and then `accept`."""

    def __init__(self, world: World, plan: Plan, folders: Scratch, twin: Facts | None) -> None:
        self.facts = Facts()
        self.history: list[str] = []
        self._world, self._plan, self._settings, self._folders = world, plan, plan.settings, folders
        kernel = world.kernel
        note = None if kernel.trace is None else lambda line: kernel.note(-1, -1, line)
        self.transcript = Transcript(folders, plan.settings["log"], note)
        world.on_pause = self.transcript.follow
        self._twin = twin if twin and twin.exit_ns is not None else None
        self._hangs = HangDetector(world, plan, plan.settings["watchdog"], self._twin and self._twin.effort)
        self._left: list[Job] = []  # the jobs that were there when the command ended
        self._waiting: set[Job] = set()  # those of them that had not started
        self._ended_ns = 0
        self._env = {
            "PYTHONUSERBASE": site.getuserbase(),  # which the fresh HOME would hide
            **{name: value for name, value in inherited_environment().items() if not name.startswith("XDG_")},
            **{"HOME": str(folders.home), "TMPDIR": str(folders.tmp), "USER": world.login.queue.user},
            **plan.settings["env"],
            "PWD": str(folders.work),
        }

    def run(self) -> Outcome:
        twin = self._twin
        self._main = self._world.start(
            self._spawn_command, self._command_ended, twin.exit_ns if twin else None
        )
        stuck = self._hangs.run_until(
            lambda: self._main.has_ended and self._world.has_no_work(), self._remember
        )
        self.transcript.follow(to_the_end=True)
        ending, detail = self._ending(stuck)
        outcome = self._outcome(ending, self._folders.portable(detail))
        if stuck and self._main.has_ended and (left := list(self._world.login.queue.active.values())):
            at = format_duration(self.facts.end_ns)
            self.facts.last_words = (
                f"\n  the run was stopped at {at}, before {_name(left[0])} had ended{self.facts.last_words}"
            )
        if self._settings["accept"] and self.facts.exit_ns is not None:
            self.facts.rejection = self._rejection()
        if stuck and stuck.is_inconclusive:
            outcome.no_verdict = self._folders.portable(f"the run {stuck.words}{self._world.waits()}")
        return outcome

    def _spawn(self, tree: str, line: str, stdout: Path, stderr: Path) -> None:
        out, err = (sv.File(str(path), append=True) for path in (stdout, stderr))
        cwd = str(self._folders.work)
        self._world.supervisor.spawn(
            tree, ["bash", "-c", line], env=self._env, cwd=cwd, stdout=out, stderr=err
        )

    def _spawn_command(self, tree: str, is_resumed: bool) -> None:
        line = (is_resumed and self._settings["resume"]) or self._settings["run"]
        self._world.kernel.note(-1, -1, f"the command starts{' again' * is_resumed}: {line}")
        self._spawn(tree, line, self._folders.stdout, self._folders.stderr)

    def _command_ended(self) -> None:
        facts, patterns = self.facts, self._settings["outputs"]
        self._ended_ns = self._world.kernel.now_ns
        self._left = [job for job in self._world.login.queue.active.values() if not job.is_completing]
        self._waiting = {job for job in self._left if job.holding is None}
        self.transcript.follow(to_the_end=True)
        self._world.kernel.note(-1, -1, f"the command {_how(self._main.exit)}")
        if self._main.exit == Exit():
            facts.exit_ns = self._ended_ns
            facts.outputs_at_exit, facts.absent_at_exit = (
                self._folders.outputs(patterns),
                self._folders.absent(patterns),
            )

    def _remember(self, event: events.Event) -> None:
        if self._settings["twice"] and isinstance(event, events.Command | events.Exited):
            what = (
                f"runs {shlex.join(event.argv)}"
                if isinstance(event, events.Command)
                else f"exits {event.status}"
            )
            self.history.append(self._folders.portable(f"at {event.now / 1e9:.6f}s, {event.tree} {what}"))

    def _quoted_output(self) -> str:
        return "".join(f"\n  | {line[:300]}" for line in self.transcript.last_lines(6))

    def _ending(self, stuck: Stop | None) -> tuple[Ending, str]:
        main, world = self._main, self._world
        if main.has_ended and main.exit != Exit():
            clue = f"\n  {world.commands.clue}" if world.commands.clue and main.exit else ""
            at = format_duration(self._ended_ns)
            return Ending.ABORTED, f"the command {_how(main.exit)} at {at}{self._quoted_output()}{clue}"
        at = format_duration(world.kernel.now_ns)
        if not main.has_ended and world.kernel.is_down(main.row):
            return (
                Ending.ABORTED,
                f"the command was killed, and is still down when the run is stopped at {at}",
            )
        if main.has_ended or stuck is None or stuck[0] == Ending.FINISHED:
            return Ending.FINISHED, ""
        return stuck[0], f"hung at {at}: the command {stuck[1]}{world.waits()}{self._quoted_output()}"

    def _outcome(self, ending: Ending, detail: str) -> Outcome:
        world, facts, folders, patterns = self._world, self.facts, self._folders, self._settings["outputs"]
        stats, jobs = world.supervisor.stats(), world.login.queue.jobs
        facts.end_ns, facts.effort = world.kernel.now_ns, self._hangs.effort()
        facts.outputs, facts.absent = folders.outputs(patterns), folders.absent(patterns)
        facts.last_words = self._quoted_output()
        facts.jobs = [JobRuns(_name(job), folders.portable(_work(job)), job.successes) for job in jobs]
        if self._main.has_ended:
            last_ns = self._ended_ns + _LAST_MOMENT_NS
            facts.outliving = [
                _name(job)
                for job in self._left
                if job in self._waiting or job.end_ns is None or job.end_ns > last_ns
            ]
        line = self._settings["run"].strip()
        shown = line.splitlines()[0][:60]
        origin = f"real code: {shown}{'...' * (shown != line)}, with a simulated Slurm"
        if stats.interventions:
            origin += "; real time had to intervene, so this run may not repeat"
        metrics: dict[str, float] = {
            "commands": world.commands.count,
            "jobs": len(jobs),
            "restarts": self._main.starts - 1,
            "interventions": stats.interventions,
        }
        fields = world.login.books.outcome_fields()
        fields.update(item_noun="job", resource_noun="machine")
        fields.update(item_aliases={job.index: f"id {job.id}" for job in jobs})
        outcome = outcome_of(
            world.kernel,
            self._plan,
            metrics,
            ending=ending,
            ending_detail=detail or None,
            origin=origin,
            **fields,
        )
        outcome.last_words = "\n".join(self.transcript.last_lines(60))
        for name, count in world.commands.misses.items():
            outcome.hits[name] -= count
        seen = outcome.digest, self._main.exit, None if self._settings["accept"] else facts.outputs
        outcome.digest = hashlib.blake2b(repr(seen).encode(), digest_size=8).hexdigest()
        self.history += [f"{path} holds {mark}" for path, mark in facts.outputs.items()]
        self.history.append(f"the run ends, and its system calls have the hash {stats.digest}")
        return outcome

    def _rejection(self) -> str | None:
        """Runs `accept` under the supervisor too, so that it is as safe as the rest. Nothing else runs."""
        supervisor, said = self._world.supervisor, self._folders.root / "accept"
        for tree in dict.fromkeys(wait.tree for wait in supervisor.waits()):
            supervisor.kill(tree)
        self._spawn("accept", self._settings["accept"], said, said)
        status = self._world.run_aside("accept", self._settings["watchdog"] / 1e9)
        lines = self._folders.portable(said.read_text("utf-8", "replace")).splitlines()[-6:]
        quoted = "".join(f"\n  | {line[:300]}" for line in lines)
        if status in (None, 126, 127):
            raise HarnessError(
                f"system.accept {'did not end' if status is None else 'could not be run'}{quoted}"
            )
        return f"system.accept rejects the outputs, with exit code {status}{quoted}" if status else None


def _how(end: Exit | None) -> str:
    if end is None:
        return "was killed, and not started again"
    return f"was killed by signal {end.signal}" if end.signal else f"exited with {end.code}"


def _name(job: Job) -> str:
    return f"job {job.id} ({job.name[:40]})"


def _work(job: Job) -> str:
    return f"{job.name} {job.task} {shlex.join(job.arguments)}\n{job.script}"
