"""Watches one run, and gathers the facts that the judge will need."""

from chaos._core.kernel.clock import Ending
from chaos._engine.activity import FileUse, Lane
from chaos._engine.plan import Watch
from chaos._runtime.hangs import Stop
from chaos._runtime.supervisor import events
from chaos._runtime.world import World
from chaos._schedulers.jobs import Job, JobAttempt
from chaos._settings import Table
from chaos._units import SECOND_NS
from chaos._workflow.judging.blobs import Store
from chaos._workflow.judging.effects import EffectReader
from chaos._workflow.judging.facts import Facts
from chaos._workflow.judging.file_lanes import file_lanes
from chaos._workflow.judging.history import History
from chaos._workflow.judging.leaks import job_end
from chaos._workflow.judging.noise import Noise
from chaos._workflow.judging.outputs import Outputs, take_outputs

_LAST_MOMENT_NS = 2 * SECOND_NS  # a running job that ends this soon after the command has not outlived it

_PAUSE_NS = 60 * SECOND_NS  # a gap this long between two scheduler commands counts as waiting


class Witness:
    """Gathers one run's `facts`. `run_ended` completes them, but for those that session.py adds.

    `is_displaced` marks the second baseline, which is run with other dates, job ids and nodes.
    """

    def __init__(
        self, world: World, settings: Table, watch: Watch, baseline: Facts | None, is_displaced: bool
    ) -> None:
        self.facts, self._is_displaced = Facts(), is_displaced
        self.files: list[Lane] = []  # these two are for the run's `Activity`
        self.file_uses: dict[str, FileUse] = {}
        # Only a traced run and a baseline are ever drawn.
        self._may_be_drawn = watch.measures_files and (watch.trace or not baseline)
        self._world, self._settings, self._layer, self._folder = world, settings, world.layer, world.folder
        self._store = Store(baseline.outputs.made.values() if baseline else ())
        self._left: list[Job] = []  # the jobs that were there when the command ended
        self._waiting: set[Job] = set()  # the jobs of `_left` that had not started
        self._ended_ns = self._last_command_ns = 0
        self._submissions: list[tuple[str, int]] = []  # the tree, and when
        # Evidence that the command waits for its jobs: 1 for each query of the scheduler, and 2 for a
        # blocking call or a long pause. From 2 on, it counts as waiting.
        self._looks = 0

    def see(self, event: events.Event) -> None:
        if not isinstance(event, events.Command):
            return
        if event.name == "sbatch":
            self._submissions.append((event.tree, event.now))
        if event.tree.startswith("the command"):
            is_wait = event.name in ("srun", "salloc") or not {"--wait", "-W"}.isdisjoint(event.argv)
            self._looks += 2 if is_wait else event.name != "sbatch"
            self._note_pause(event.now)

    def _note_pause(self, now_ns: int) -> None:
        self._looks += 2 * (now_ns - self._last_command_ns >= _PAUSE_NS)
        self._last_command_ns = now_ns

    def command_ended(self, is_success: bool) -> None:
        self._note_pause(self._world.kernel.now_ns)
        self.facts.has_ended, self._ended_ns = True, self._world.kernel.now_ns
        self._left = [job for job in self._world.login.queue.active.values() if not job.is_completing]
        self._waiting = {job for job in self._left if job.holding is None}
        if is_success:
            self.facts.exit_ns = self._ended_ns
            self.facts.outputs_at_exit = self._take(self._settings["outputs"])

    def run_ended(self, stop: Stop | None) -> None:
        facts, world, jobs = self.facts, self._world, self._world.login.queue.jobs
        facts.is_stopped = stop is not None and stop.ending == Ending.FINISHED
        is_over_with_command = facts.exit_ns == world.kernel.now_ns and not self._left
        facts.outputs = (
            facts.outputs_at_exit if is_over_with_command else self._take(self._settings["outputs"])
        )
        facts.once = {pattern: self._take([pattern]) for pattern in self._settings["once"]}
        facts.hosts, facts.kept_bytes = self._hosts(), self._store.size
        last_ns = self._ended_ns + _LAST_MOMENT_NS
        left = {
            job for job in self._left if job in self._waiting or job.end_ns is None or job.end_ns > last_ns
        }
        is_settled = stop is None or stop.ending == Ending.DEADLOCKED
        facts.jobs = [job_end(job, job in left, is_settled, facts.is_stopped) for job in jobs]
        # A single query of the queue does not count as waiting.
        facts.only_submits = bool(left) and self._looks < 2
        self._read_record()

    def _read_record(self) -> None:
        """Derives the facts that come from the run's log of file operations."""
        facts, layer, jobs = self.facts, self._layer, self._world.login.queue.jobs
        noise = self._noise()
        attempts = {
            f"job {job.id}": [attempt for attempt in job.attempts if attempt.start_ns is not None]
            for job in jobs
        }

        def attempt_of(tree: str, now_ns: int) -> JobAttempt | None:
            # A job's first tree is named "job 1001", and its later ones "job 1001 #2" and so on.
            started = attempts.get(tree.partition(" #")[0], [])
            return next((attempt for attempt in reversed(started) if (attempt.start_ns or 0) <= now_ns), None)

        history = History(record := list(layer.record()), attempt_of, noise)
        outputs = [name for one in (*facts.once.values(), facts.outputs) for name in one.made]
        self.files, self.file_uses = file_lanes(self._world, record, history, outputs, self._may_be_drawn)
        files = {
            name: history.files.get(str(status.path))
            for name in facts.outputs.made
            if (status := layer.status(self._folder / name)) and status.is_changed
        }
        facts.unordered = {name for name, file in files.items() if file and file.is_unordered}
        facts.touched = {name for name, file in files.items() if not (file and file.is_written)}
        submitters = {attempt_of(*submission) for submission in self._submissions}
        reader = EffectReader(history, layer, noise, set(files.values()))
        facts.effects = reader.effects(jobs, self._world.trees.variables, submitters)

    def _take(self, patterns: list[str]) -> Outputs:
        widened = self._noise().displaced if self._is_displaced else lambda pattern: []
        return take_outputs(self._layer, self._folder, patterns, self._store, widened)

    def _noise(self) -> Noise:
        jobs = self._world.login.queue.jobs
        return Noise((number for job in jobs for number in (job.id, job.group)), self._hosts())

    def _hosts(self) -> set[str]:
        """The host names that count as noise: the jobs' nodes, and those of services with several nodes."""
        queue, services = self._world.login.queue, self._settings["services"].values()
        nodes = {node for job in queue.jobs for attempt in job.attempts for node in attempt.places}
        replicas = {node for service in services if service.nodes[1:] for node in service.nodes}
        return {queue.config.node(node).name for node in nodes} | replicas
