"""The job queue, which takes jobs through their life cycle: submitted, started, stopped, requeued, ended.

`Admission` decides whether a job is eligible to start. The `Cluster` then decides when, and on which nodes.
"""

import math
import signal
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from chaos._engine.plan import LACKS_MEMORY
from chaos._errors import HarnessError
from chaos._schedulers.admission import Admission
from chaos._schedulers.cluster import Cluster
from chaos._schedulers.configuration import Configuration
from chaos._schedulers.files import Files
from chaos._schedulers.jobs import OUT_OF_MEMORY, Exit, Job, JobAttempt, Step
from chaos._schedulers.occupancy import Occupancy
from chaos._schedulers.processes import Processes
from chaos._schedulers.steps import Steps
from chaos._units import SECOND_NS

# Slurm lets the credentials of a requeued job expire before it may start again.
_REQUEUE_DELAY_NS = {"slurm": 121 * SECOND_NS, "condor": 0}
_REASONS = {
    "TIMEOUT": "TimeLimit", "NODE_FAIL": "NodeDown", "DEADLINE": "DeadLine", "OUT_OF_MEMORY": "OutOfMemory",
}  # fmt: skip
_OWN_ENDS = ("COMPLETED", "FAILED", "OUT_OF_MEMORY")  # the states of a job that ended by itself


class Queue:
    """All the jobs of one run."""

    def __init__(
        self,
        cluster: Cluster,
        config: Configuration,
        user: str,
        files: Files,
        processes: Processes | None = None,
    ) -> None:
        self.cluster, self.config, self.user, self.files = cluster, config, user, files
        self.runs_jobs = processes is not None
        self.steps = Steps(cluster, processes)
        self.admission = Admission(cluster, config, partial(self._give_up, state="CANCELLED"))
        self.occupancy = Occupancy(config)
        self.drained: dict[int, tuple[str, str, int]] = {}  # by node: DRAIN or DOWN, why, and since when
        self.jobs: list[Job] = []
        self.active: dict[int, Job] = {}  # by index
        self.counts: Counter[str] = Counter()  # for metrics that commands keep
        self.memory: dict[str, Any] = {}  # for commands that keep state of their own
        self.notes: dict[str, None] = {}  # what the scenario's author should know, each once and in order
        self.on_note: Callable[[str], object] = bool  # by default it does nothing
        self.next_id = config.first_id
        self._by_id: dict[int, list[Job]] = {}
        self._folded: Counter[int] = Counter()  # by group: its folded tasks

    @property
    def now_ns(self) -> int:
        return self.cluster.now_ns

    def take_id(self) -> int:
        self.next_id += 1
        return self.next_id - 1

    def find(self, number: int) -> list[Job]:
        """The job with this id, or all of the group that has it."""
        return self._by_id.get(number, [])

    def is_remembered(self, job: Job) -> bool:
        """Whether the controller still knows the job. Accounting never forgets."""
        return job.is_active or self.now_ns - (job.end_ns or 0) < self.config.min_job_age_ns

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes[text] = None
            self.on_note(text)

    def touch(self, path: Path) -> None:
        """Makes an output file of a job that does not really run."""
        with suppress(OSError):
            self.files.write(path, append=True)

    # What users ask for.

    def submit(self, *jobs: Job, folded: bool = False) -> None:
        """Accepts one job, or several as a group. `folded` jobs share one id; see `Job.is_folded`."""
        group = self.take_id()
        for place, job in enumerate(jobs):
            job.index, job.group, job.is_folded = len(self.jobs), group, folded
            job.id = self.take_id() if place and not folded else group
            self.jobs.append(job)
            self._by_id[job.id] = [job]
            self._activate(job)
        self._by_id[group], self._folded[group] = list(jobs), len(jobs) * folded
        for job in jobs:
            self.admission.wait_for_scheduler(job)
        self.cluster.tell(jobs[0], "submitted" if len(jobs) == 1 else f"submitted, the first of {len(jobs)}")
        self.admission.admit(jobs)

    def cancel(self, *jobs: Job) -> None:
        jobs = tuple(job for job in jobs if job.end_ns is None)
        folded = Counter(job.group for job in jobs if job.is_folded)
        for job in jobs:
            # If only some of an array's folded tasks are cancelled, they vanish without a record. If all are
            # cancelled at once, the record stays.
            job.is_dropped = job.is_folded and folded[job.group] < self._folded[job.group]
            job.attempt.is_cancelled_by_user = True
        self._folded -= folded
        # Pending jobs first, or they would start as running ones end.
        for job in sorted(jobs, key=lambda job: job.holding is not None):
            self._stop(job, "CANCELLED")
        self.admission.admit()

    def reconsider(self, jobs: Sequence[Job]) -> None:
        """Call this after changing what the jobs ask for, or their holds."""
        for job in jobs:
            if job.state == "RUNNING":
                job.reason = job.hold or "None"
                self._watch_limit(job)
            elif job.attempt.state == "PENDING" and job.holding is None:
                self.admission.block(job)
                self.admission.wait_for_scheduler(job)
        self.admission.admit(jobs)

    def take_back(self, job: Job) -> None:
        """Withdraws a waiting job from the cluster and frees its licences, so that they can be changed.

        Call `reconsider` after the change.
        """
        if job.holding is None:
            self.admission.block(job)

    def requeue(self, job: Job, state: str = "REQUEUED") -> None:
        """Ends the job's attempt in that state, even if it had ended, and puts the job in the queue again."""
        if job.end_ns is None:
            self._interrupt(job, state)
        elif job.attempt.steps:
            job.attempt.exit = job.attempt.steps[0].exit or job.attempt.exit
        self._folded[job.group] += job.is_folded
        job.attempt.state, job.begin_ns = state, self.now_ns + _REQUEUE_DELAY_NS[job.system]
        job.reason = job.hold or "None"
        self._activate(job)
        self.cluster.tell(job, "requeued")
        self._leave_if_empty(job)
        for other in job.components:
            if len(other.attempts) < len(job.attempts):
                self.requeue(other, state)
        self.admission.admit([job])

    def set_suspended(self, job: Job, is_suspended: bool) -> None:
        """Stops a running job's processes, or lets them continue. Its duration passes all the same."""
        job.attempt.state = "SUSPENDED" if is_suspended else "RUNNING"
        for step in job.attempt.steps:
            self.steps.signal(step, signal.SIGSTOP if is_suspended else signal.SIGCONT)
        if job.attempt.is_due:
            self.begin(job)

    def drain(self, node: int, state: str | None, reason: str = "") -> None:
        """Sets a node to DRAIN or DOWN for an administrator, or resumes it if `state` is None."""
        self.drained.pop(node, None)
        self.drained |= {node: (state, reason, self.now_ns)} if state else {}
        self.cluster.set_drained(node, bool(state), kills=state == "DOWN")
        self.admission.admit()

    def unfold(self, job: Job) -> None:
        """Gives a task an id of its own. The last to get one keeps the array's."""
        if job.is_folded:
            job.is_folded = False
            self._folded[job.group] -= 1
            if self._folded[job.group]:
                job.id = self.take_id()
                self._by_id[job.id] = [job]

    # What a job's `Work` calls.

    def open_step(
        self,
        job: Job,
        step: Step,
        on_end: Callable[[Sequence[Exit]], None],
        on_task_end: Callable[[Exit], None] | None = None,
    ) -> None:
        def ends(exits: Sequence[Exit]) -> None:
            self.cluster.outages.when_up(note_end)
            on_end(exits)
            self._leave_if_empty(job)

        def note_end() -> None:
            step.end_ns = self.now_ns

        assert job.holding is not None
        job.holding.steps.append(step)
        step.peak_memory = min(job.memory, job.request.memory_limit_mb << 20 or job.memory)
        self.steps.open(step, ends, on_task_end)

    def finish(self, job: Job, exit_: Exit) -> None:
        """The job's work has ended by itself."""
        if job.state == "RUNNING" and job.attempt.is_preempted:
            self.cluster.call_at(
                0, partial(self._learn_of_end, job, job.attempt, "PREEMPTED", None, self.now_ns)
            )
        elif job.state == "RUNNING":
            job.attempt.exit = exit_
            said = f"killed by signal {exit_.signal}" if exit_.signal else f"exited {exit_.code}"
            said = LACKS_MEMORY if exit_ == OUT_OF_MEMORY else said
            self.cluster.end_work(job, None if exit_.is_success else said)

    # What the cluster calls.

    def started(self, job: Job, held: Mapping[int, int]) -> None:
        self.unfold(job)
        attempt = job.holding = job.attempt
        attempt.state, attempt.start_ns, job.reason = "RUNNING", self.now_ns, "None"
        self.occupancy.take(attempt, job.request, held)
        self._watch_limit(job)
        job.work.prepare(job)
        if job.components and job.components[0].attempt.is_due:
            self.cluster.call_at(0, partial(self.begin, job.components[0]))
        self.admission.admit()

    def begin(self, job: Job) -> None:
        """Starts the job's work, now that it has held its nodes for the duration that the workload gives."""
        waits_for_others = any(other.attempt.state == "PENDING" for other in job.components)
        job.attempt.is_due = waits_for_others or job.state == "SUSPENDED"
        if not job.attempt.is_due and job.state == "RUNNING":
            job.work.begin(job)

    def grace_ns(self, job: Job) -> int:
        return (job.request.partition.grace_ns or self.config.grace_ns) * (job.system == "slurm")

    def preempt(self, job: Job) -> None:
        """Warns the job, and stops it after its grace time.

        However it ends by then, it counts as pre-empted.
        """
        attempt, grace_ns = job.attempt, self.grace_ns(job)
        if attempt.is_preempted or job.state != "RUNNING":
            return
        attempt.is_preempted = True
        if self.config.sends_user_signal and job.warning:
            self._warn(job)
        elif grace_ns:
            for step in (step for step in attempt.steps if step.number is not None):
                self.steps.signal(step, signal.SIGCONT)
                self.steps.signal(step, signal.SIGTERM)
        stop = partial(self._learn_of_end, job, attempt, "PREEMPTED", None, self.now_ns)
        if grace_ns:
            self.cluster.tell(job, "is to be pre-empted")
            timer = self.cluster.call_at(self.now_ns + grace_ns, partial(self.cluster.outages.when_up, stop))
            attempt.timers.append(timer)
        else:
            stop()

    def ended(self, job: Job, state: str, node: int | None = None, message: str | None = None) -> None:
        """Handles the cluster's report that the job has ended.

        `state` is one of `_OWN_ENDS`, PREEMPTED or NODE_FAIL. With NODE_FAIL, `node` is the node that failed.
        `message` is the message of the fault that failed the job, if any.
        """
        attempt = job.holding
        assert attempt is not None
        if state == "PREEMPTED":
            return self.cluster.outages.when_up(partial(self.preempt, job))
        if node is not None:
            if job.outlives_nodes and node != min(attempt.places):
                raise HarnessError(
                    f"job {job.id} has lost a node: going on without it (--no-kill) is not simulated"
                )
            attempt.failed_node = node
            for step in [step for step in attempt.steps if node in step.cpus]:
                self.steps.lose_node(step, node)
        # A job that has failed although its exit is clean was failed by a fault, and is given exit code 1.
        elif state == "OUT_OF_MEMORY" or (state == "FAILED" and attempt.exit.is_success):
            self._fail(job, OUT_OF_MEMORY if state == "OUT_OF_MEMORY" else Exit(1), message)
        if state in _OWN_ENDS[1:] and self.cluster.outages.is_down:  # its processes die during the outage
            self._end_steps(attempt)
        self.cluster.outages.when_up(partial(self._learn_of_end, job, attempt, state, node, self.now_ns))

    def _fail(self, job: Job, exit_: Exit, message: str | None) -> None:
        job.attempt.exit = exit_
        job.work.fail(job, exit_, message)

    def _end_steps(self, attempt: JobAttempt) -> None:
        """Ends all steps of the attempt.

        The batch step gets the attempt's exit status. srun steps get SIGKILL, unless the job ran out of
        memory, which they then report too.
        """
        exit_ = attempt.exit
        for step in attempt.steps:
            is_alike = step.number is None or exit_ == OUT_OF_MEMORY
            self.steps.end(step, exit_ if is_alike else Exit(signal=signal.SIGKILL))

    def _learn_of_end(
        self, job: Job, attempt: JobAttempt, state: str, node: int | None, ended_ns: int
    ) -> None:
        """The controller hears that the attempt ended at `ended_ns`, which is in the past after an outage."""
        if attempt.end_ns is not None:
            return
        if state == "NODE_FAIL":
            attempt.failed_node, attempt.exit = node, Exit(1)
        # The controller measures run time up to when it hears of the end. So after an outage, a job that
        # ended within its limit can still be marked TIMEOUT.
        is_late = ended_ns < self.now_ns and attempt.elapsed_ns(self.now_ns) > (job.limit_ns or math.inf)
        if is_late and state in _OWN_ENDS:
            self._stop(job, "TIMEOUT")
        elif state in _OWN_ENDS:
            self._close(job, state)
            self._end_steps(attempt)
            self._leave(job, attempt)
        elif self._returns_after(job, state):
            self.requeue(job, state)
        else:
            self._stop(job, state)
        self._end_other_components(job, attempt)
        self.admission.admit()

    def _end_other_components(self, job: Job, attempt: JobAttempt) -> None:
        """Ends the job's other components, if it is the first component or a fault has hit it."""
        for other in job.components if job.end_ns is not None else ():
            if other.end_ns is not None:
                continue
            if attempt.state in _OWN_ENDS and other.attempt is other.holding:
                other.attempt.exit = attempt.exit
                self._close(other, attempt.state)
                self._end_steps(other.attempt)
                self._leave(other, other.attempt)
            else:
                other.attempt.is_cancelled_by_user = attempt.is_cancelled_by_user
                self._stop(other, attempt.state)

    def _returns_after(self, job: Job, state: str) -> bool:
        """Whether the job is requeued after it has been pre-empted or has lost a node."""
        if job.system == "condor":
            return state == "PREEMPTED" or self.config.requeues
        own = job.request.partition.requeues_preempted
        return job.may_requeue and (
            state == "NODE_FAIL" or (self.config.requeues_preempted if own is None else own)
        )

    # Stopping.

    def _stop(self, job: Job, state: str) -> None:
        if job.end_ns is not None:
            return
        if job.attempt is job.holding:
            self._interrupt(job, state)
            self._leave_if_empty(job)
        else:
            job.work.interrupt(job, state)
            self.admission.block(job)
            del self.admission.blocked[job.index]
            self._close(job, state)
            if job.holding is None:
                self._deactivate(job)
        if job.id == job.group:
            self._end_other_components(job, job.attempt)

    def _interrupt(self, job: Job, state: str) -> None:
        """Ends a running attempt. Its processes get SIGTERM, and are killed later."""
        attempt = job.attempt
        job.work.interrupt(job, state)
        self._close(job, state)
        # A signal may end a step at once. Until all are signalled, that must not make the job give up its
        # nodes.
        job.holding = None
        for step in reversed(attempt.steps):
            self.steps.signal(step, signal.SIGCONT)
            self.steps.signal(step, signal.SIGTERM)
        job.holding = attempt
        for step in attempt.steps:
            if step.end_ns is None:
                kill = partial(self.steps.end, step, Exit(signal=signal.SIGKILL))
                self.cluster.call_at(self.now_ns + self.config.kill_wait_ns, kill)

    def _close(self, job: Job, state: str) -> None:
        """Records the final state and end time of the current attempt. The job may still hold its nodes."""
        attempt = job.attempt
        attempt.state, attempt.end_ns = state, self.now_ns
        for timer in attempt.timers:  # or the run would wait for the time limit of a job that has ended
            self.cluster.cancel_call(timer)
        if state == "FAILED":
            job.reason = "RaisedSignal" if attempt.exit.signal else "NonZeroExitCode"
        elif state in _REASONS or attempt.start_ns is not None:
            job.reason = _REASONS.get(state, job.hold or "None")
        self.cluster.tell(job, state)

    def _leave_if_empty(self, job: Job) -> None:
        """Lets a job that was stopped give up its nodes, once all its steps have ended."""
        attempt = job.holding
        if attempt is None or attempt.state in ("RUNNING", "SUSPENDED", *_OWN_ENDS):
            return
        if any(step.end_ns is None for step in attempt.steps):
            return
        if self.config.completing_ns:
            self.cluster.call_at(self.now_ns + self.config.completing_ns, partial(self._leave, job, attempt))
        else:
            self._leave(job, attempt)

    def _leave(self, job: Job, attempt: JobAttempt) -> None:
        """The job gives up its nodes."""
        if job.holding is not attempt:
            return
        job.holding = None
        self.admission.withdraw(job)
        self.occupancy.release(attempt)
        if attempt.local_folder:
            nodes = [self.config.node(node).name for node in attempt.places]
            self.steps.remove_local_folder(attempt.local_folder, nodes)
        if job.end_ns is not None:
            self._deactivate(job)
        else:
            job.attempt.submit_ns = self.now_ns  # it was requeued, which takes effect only now
        self.admission.admit()

    def _watch_limit(self, job: Job) -> None:
        attempt, limit_ns = job.attempt, job.limit_ns
        if limit_ns is None or attempt.start_ns is None:
            return

        def if_still_due(action: Callable[[], None]) -> None:
            if job.attempt is not attempt or job.limit_ns != limit_ns or attempt.end_ns is not None:
                return
            if self.cluster.outages.is_down:
                return self.cluster.outages.when_up(partial(if_still_due, action))
            action()

        end_ns = attempt.start_ns + limit_ns
        # Slurm counts whole seconds, so a script that ends at its limit, or just after, is in time.
        grace_ns = SECOND_NS // 2 if self.runs_jobs else 1
        time_out = partial(if_still_due, partial(self._stop, job, "TIMEOUT"))
        attempt.timers.append(self.cluster.call_at(end_ns + grace_ns, time_out))
        if job.warning and self.runs_jobs:
            # The signal of --signal never comes in a job's first 30 s, so that its script can set a handler.
            warn_ns = max(end_ns - job.warning[1], attempt.start_ns + 30 * SECOND_NS)
            attempt.timers.append(
                self.cluster.call_at(warn_ns, partial(if_still_due, partial(self._warn, job)))
            )

    def _warn(self, job: Job) -> None:
        assert job.warning is not None
        number, _, is_for_script = job.warning
        for step in job.attempt.steps:
            if (step.number is None) == is_for_script:
                self.steps.signal(step, number, whole_tree=not is_for_script)

    # Waiting.

    def _activate(self, job: Job) -> None:
        is_new = job.index not in self.active
        job.attempts.append(JobAttempt(self.now_ns))
        job.is_active = True
        self.active[job.index] = self.admission.blocked[job.index] = job
        if is_new:
            self.cluster.accept(job)

    def _deactivate(self, job: Job) -> None:
        job.is_active = False
        del self.active[job.index]
        watchers, job.watchers = job.watchers, []
        for watcher in watchers:
            watcher()

    def _give_up(self, job: Job, state: str) -> None:
        """Ends a job that is still pending, because of a failed dependency or a missed deadline."""
        if job.attempt.state != "PENDING":
            return
        if self.cluster.outages.is_down:
            return self.cluster.outages.when_up(partial(self._give_up, job, state))
        self._stop(job, state)
        self.admission.admit()

    def watch_deadline(self, job: Job) -> None:
        """Removes the job once it could no longer end by its deadline."""
        if job.deadline_ns is not None:
            last_start_ns = job.deadline_ns - (job.limit_ns or 0)
            self.cluster.call_at(last_start_ns + 1, partial(self._give_up, job, "DEADLINE"))
