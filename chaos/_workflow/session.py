"""One run of a workflow: runs the command to its end, and gathers the `Facts` that judging/ compares."""

import hashlib
import os
import shlex
import site
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from msgspec.structs import replace

from chaos._core.kernel.clock import Ending
from chaos._engine.outcome import Outcome
from chaos._engine.plan import Plan, Watch
from chaos._errors import HarnessError
from chaos._runtime.commands.command_set import COMMANDS_OF, TITLES
from chaos._runtime.hangs import HangDetector, Stop
from chaos._runtime.service_settings import environment_for
from chaos._runtime.supervisor import client as sv
from chaos._runtime.supervisor import events
from chaos._runtime.supervisor.layer import HOME, OWN_FOLDER, STDERR, STDOUT, TMPDIR
from chaos._runtime.supervisor.wire import COMMAND_FOLDERS
from chaos._runtime.transcript import Transcript
from chaos._runtime.world import World, open_world
from chaos._schedulers.hours import job_hours
from chaos._schedulers.processes import Exit
from chaos._schedulers.slurm.surroundings import SITE_VARIABLES
from chaos._units import format_duration
from chaos._workflow.exploring.points import Points
from chaos._workflow.judging.facts import Facts
from chaos._workflow.judging.leaks import job_name
from chaos._workflow.judging.noise import ID_SHIFT, PID_SHIFT
from chaos._workflow.judging.witness import Witness
from chaos._workloads.table import Workload

# How long each process of `_displace` sleeps, in seconds. The odd value shifts the fractions of a second on
# the second baseline's monotonic clock, from which mktemp makes its names.
_LATER_S = "0.000737113"


def inherited_environment() -> dict[str, str]:
    """The caller's environment, without the variables of any real job that we run inside."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("SLURM_")}
    if COMMAND_FOLDERS.isdisjoint(folders := os.get_exec_path()):
        env["PATH"] = os.pathsep.join([*folders, str(OWN_FOLDER / "bin")])  # where shells then find `sbatch`
    return SITE_VARIABLES | env | {"TZ": "UTC"}


def run_once(
    plan: Plan,
    seed: int,
    workload: Workload,
    watch: Watch,
    baseline: Facts | None = None,
    is_displaced: bool = False,
    supervisor: Callable[..., sv.Supervisor] = sv.Supervisor,
) -> tuple[Outcome, Facts, list[str]]:
    """Returns the outcome, the facts, and a history by which the setting `twice` compares two runs.

    `is_displaced` is for the second baseline. It gives the run other job ids, process ids, nodes and
    fractions of a second than usual, to reveal outputs that depend on those.
    """
    with open_world(
        plan, seed, workload, watch, plan.settings["folder"], make_supervisor=supervisor
    ) as world:
        if is_displaced:
            _displace(world)
        session = _Session(world, plan, watch, baseline, is_displaced)
        with closing(session.transcript):
            outcome = session.run()
        if watch.injection_points:
            outcome.injection_points = Points(world, plan.settings).all()
        return outcome, session.witness.facts, session.history


def _displace(world: World) -> None:
    """Makes the run's job ids, nodes, process ids and clock differ from those of a normal run."""
    world.login.queue.next_id += ID_SHIFT
    world.login.avoided = frozenset({0})
    world.trees.pid_shift = PID_SHIFT
    for number in range(PID_SHIFT):
        world.supervisor.spawn(f"idle {number}", ["sleep", _LATER_S], env={"PATH": os.defpath}, cwd="/")
        while not isinstance(world.step(None), events.Emptied):
            pass


class _Session:
    """One run of a workflow: the command, the jobs that it leaves behind, and then the `accept` script."""

    def __init__(
        self, world: World, plan: Plan, watch: Watch, baseline: Facts | None, is_displaced: bool
    ) -> None:
        self.history: list[str] = []
        self._world, self._plan, self._settings = world, plan, plan.settings
        self._baseline = baseline
        self.witness = Witness(world, plan.settings, watch, baseline, is_displaced)
        note = None if world.kernel.trace is None else world.login.note_ahead
        self.transcript = Transcript(world, plan.settings["log"], note)
        world.on_pause = self.transcript.follow
        effort = baseline.effort if baseline and not baseline.failure else None
        self._hangs = HangDetector(world, plan, plan.settings["watchdog"], effort)
        self._ended_ns = 0
        self._env = {
            "PYTHONUSERBASE": site.getuserbase(),  # the fresh HOME would hide it
            **{name: value for name, value in inherited_environment().items() if not name.startswith("XDG_")},
            **{"HOME": str(HOME), "TMPDIR": str(TMPDIR), "USER": world.login.queue.user},
            **environment_for(plan.settings["services"]),
            **plan.settings["env"],
            "PWD": str(world.folder),
        }

    def run(self) -> Outcome:
        world, facts = self._world, self.witness.facts
        length_ns = self._baseline.exit_ns if self._baseline else None
        self._main = main = world.start(
            self._spawn_command, self._command_ended, world.for_drivers(self._env), length_ns
        )
        stop = self._hangs.run_until(lambda: main.has_ended and world.has_no_work(), self._on_event)
        self.transcript.follow(to_the_end=True)
        self.witness.run_ended(stop)
        facts.effort, facts.last_words = self._hangs.effort(), self.transcript.quoted()
        ending, detail = self._ending(stop)
        # A run without faults may have failed only because one of its commands was refused.
        if ending != Ending.FINISHED and not self._baseline:
            world.blame_absent_command()
        outcome = self._outcome(ending, world.portable(detail and detail + world.troubles() + world.notes()))
        facts.activity = outcome.activity = outcome.activity and replace(
            outcome.activity, files=self.witness.files, file_uses=self.witness.file_uses
        )
        facts.useful_hours = outcome.metrics["useful_hours"]
        if stop and stop.is_inconclusive:
            at = format_duration(world.supervisor.now)
            outcome.no_verdict = self._world.portable(f"at {at} the run {stop.words}{world.waits()}")
            outcome.digest = "0" * len(outcome.digest)  # how far it got may depend on the machine's speed
        facts.failure = outcome.no_verdict or outcome.ending_detail
        if stop and main.has_ended and (left := list(world.login.queue.active.values())):
            at = format_duration(facts.effort.end_ns)
            facts.last_words = (
                f"\n  the run was stopped at {at}, before {job_name(left[0])} had ended{facts.last_words}"
            )
        if self._settings["accept"] and not facts.failure:
            facts.rejection = self._rejection()
        return outcome

    def _spawn(self, tree: str, line: str, stdout: Path, stderr: Path, **env: str) -> None:
        out, err = (sv.File(str(path), append=True) for path in (stdout, stderr))
        cwd = str(self._world.folder)
        self._world.supervisor.spawn(
            tree,
            ["bash", "-c", line],
            env=self._world.for_drivers(self._env | env),
            cwd=cwd,
            stdout=out,
            stderr=err,
        )

    def _spawn_command(self, tree: str, is_resumed: bool) -> None:
        line = (is_resumed and self._settings["resume"]) or self._settings["run"]
        # The two -1s mean that the note concerns no item and no resource.
        self._world.kernel.note(-1, -1, f"the command starts{' again' * is_resumed}: {line}")
        self._spawn(tree, line, STDOUT, STDERR)

    def _command_ended(self) -> None:
        self._ended_ns = self._world.kernel.now_ns
        self.transcript.follow(to_the_end=True)
        self._world.kernel.note(-1, -1, f"the command {_how(self._main.exit)}")
        self.witness.command_ended(self._main.exit == Exit())

    def _on_event(self, event: events.Event) -> None:
        self.witness.see(event)
        if self._settings["twice"] and isinstance(event, events.Command | events.Exited):
            what = (
                f"runs {shlex.join(event.argv)}"
                if isinstance(event, events.Command)
                else f"exits {event.status}"
            )
            self.history.append(self._world.portable(f"at {event.now / 1e9:.6f}s, {event.tree} {what}"))

    def _job_log(self) -> str:
        """Quotes the failed job's log. Tools say "see the job's log", but that is removed with the run."""
        job, path = self._world.trees.failed_log or ("", None)
        quoted = path and self._world.quote(path, 4)
        return f"\n  {job} failed, and {path} ends:{quoted}" if quoted else ""

    def _ending(self, stop: Stop | None) -> tuple[Ending, str]:
        """How the run ended, and a description of the failure, which is empty if there was none."""
        main, world = self._main, self._world
        if main.has_ended and main.exit != Exit():
            clue = f"\n  {world.commands.clue}" if world.commands.clue and main.exit else ""
            at = format_duration(self._ended_ns)
            return (
                Ending.ABORTED,
                f"the command {_how(main.exit)} at {at}{self.transcript.quoted()}{self._job_log()}{clue}",
            )
        at = format_duration(world.kernel.now_ns)
        if not main.has_ended and world.kernel.is_down(main.row):
            return (
                Ending.ABORTED,
                f"the command was killed, and is still down when the run is stopped at {at}",
            )
        if main.has_ended or stop is None or stop.ending == Ending.FINISHED:
            return Ending.FINISHED, ""
        if not main.starts:
            return stop.ending, f"hung at {at}: the command cannot start before the services are ready"
        return stop.ending, f"hung at {at}: the command {stop.words}{world.waits()}{self.transcript.quoted()}"

    def _outcome(self, ending: Ending, detail: str) -> Outcome:
        world, outputs = self._world, self.witness.facts.outputs.digests
        stats, jobs = world.supervisor.stats(), world.login.queue.jobs
        line = self._settings["run"].strip()
        shown = line.splitlines()[0][:60]
        origin = f"real code: {shown}{'...' * (shown != line)}"
        if schedulers := [
            TITLES[name]
            for name in world.command_set.schedulers
            if not world.commands.used.isdisjoint(COMMANDS_OF[name])
        ]:
            origin += f", with a simulated {' and '.join(schedulers)}"
        metrics: dict[str, float] = {"restarts": self._main.starts - 1, "interventions": stats.interventions}
        metrics |= job_hours(jobs, world.kernel.now_ns, self._main.exit == Exit())
        metrics["down_hours"] = world.login.down_hours()
        aliases = {job.index: f"id {job.shown_id}" for job in jobs} if world.login.jobs_are_items else {}
        outcome = world.outcome(ending, detail, origin, metrics, item_aliases=aliases)
        outcome.last_words = "\n".join(self.transcript.last_lines(60))
        # The digest also covers the exit and the outputs, unless `accept` judges those, in which case they
        # may vary.
        seen = outcome.digest, self._main.exit, None if self._settings["accept"] else outputs
        outcome.digest = hashlib.blake2b(repr(seen).encode(), digest_size=8).hexdigest()
        self.history += [f"{path} holds {mark}" for path, mark in outputs.items()]
        self.history.append(f"the run ends, and its system calls have the hash {stats.digest}")
        return outcome

    def _rejection(self) -> str | None:
        """Runs the user's `accept` script, and returns its complaint, or None if it accepts the outputs.

        It runs under the supervisor, which keeps its changes private. All but the services are ended first.
        """
        said = OWN_FOLDER / "accept"
        self._world.end_all_but_services()
        theirs = OWN_FOLDER / "baseline"
        (self._baseline or self.witness.facts).outputs.write_to(self._world.layer, theirs)
        self._spawn("accept", self._settings["accept"], said, said, BASELINE=str(theirs))
        status = self._world.run_aside("accept", self._settings["watchdog"] / 1e9)
        quoted = self._world.quote(said)
        if status in (None, 126, 127):  # a shell's codes for "cannot be executed" and "not found"
            raise HarnessError(
                f"system.accept {'did not end' if status is None else 'could not be run'}{quoted}"
            )
        return f"system.accept rejects the outputs, with exit code {status}{quoted}" if status else None


def _how(end: Exit | None) -> str:
    return "was killed, and not started again" if end is None else end.description
