"""salloc, and the base class that it shares with srun. Both keep a job allocated while their command runs."""

import errno
import signal
from collections.abc import Sequence
from pathlib import Path

from chaos._schedulers.call import Call, Failed, Reply, Rest, whole_number
from chaos._schedulers.jobs import OUT_OF_MEMORY, Exit, Job, Step, Work
from chaos._schedulers.options import Options
from chaos._schedulers.processes import Launch
from chaos._schedulers.slurm import daemons, notation, submission, surroundings
from chaos._schedulers.slurm.launching import why_not_runnable
from chaos._schedulers.slurm.refusal import ALREADY_DONE, INVALID_ID
from chaos._units import SECOND_NS


def salloc(call: Call) -> Reply:
    typed = submission.read_components(call)
    components = [
        submission.merged(call, submission.from_environment(call, "SALLOC_", given), given)
        for given, _ in typed
    ]
    options = components[0]
    options.setdefault("job-name", "no-shell" if "no-shell" in options else "interactive")
    jobs, warning = submission.jobs_for(call, components)
    client = _Salloc(call, options, typed[-1][1] or [call.env.get("SHELL", "/bin/sh")])
    client.submit(jobs)
    return Reply(error=warning, rest=client)


def running_job(call: Call, number: str) -> Job:
    """The running job with this id. If there is none, fails with srun's error message."""
    check = f"\nsrun: Check SLURM_JOB_ID environment variable. Expired or invalid job {number}"
    unconfirmed = f"srun: error: Unable to confirm allocation for job {number}: "
    daemons.ask_controller(call, unconfirmed, cause=daemons.NO_CONTROLLER + check)
    jobs = [job for job in call.queue.find(whole_number(number) or 0) if str(job.id) == number]
    if not jobs or not call.queue.is_remembered(jobs[0]):
        raise Failed(unconfirmed + INVALID_ID + check)
    if jobs[0].state == "PENDING":
        raise Failed(f"{unconfirmed}Job is pending execution{check}")
    if jobs[0].state != "RUNNING":
        raise Failed(f"srun: error: Slurm job {number} has expired{check}")
    return jobs[0]


def exit_code(exit_: Exit) -> int:
    if exit_ == OUT_OF_MEMORY:
        return 1
    return 128 + exit_.signal if exit_.signal else exit_.code


class Client(Rest, Work):
    """A running srun or salloc, which submits a job and waits for its allocation.

    It is both the continuing command (`Rest`) and the receiver of the job's events (`Work`).
    """

    job: Job

    def __init__(self, call: Call, options: Options, argv: Sequence[str]) -> None:
        super().__init__()
        self.call, self.queue, self.options, self.argv = call, call.queue, options, argv
        self._has_waited = False

    def tell(self, news: str) -> None:
        if "quiet" not in self.options:
            self.warn(f"{self.call.name}: {news}")

    def submit(self, jobs: Sequence[Job]) -> None:
        """Submits one job, or the components of a heterogeneous job."""
        self.job = job = jobs[0]
        job.work, job.arguments = self, self.argv
        job.details["command"] = self.argv[0]
        self.queue.submit(*jobs)
        self.queue.watch_deadline(job)
        # Exit with 1 if the job ends before the command starts. A subclass removes this watcher when it
        # starts the command.
        job.watchers.append(lambda: self.end(1))
        # Check whether the job is still pending 1 ns after the wait that --immediate allows, which is 0 by
        # default.
        patience_s = whole_number(self.options.get("immediate", ""))
        self.queue.cluster.call_at(
            self.queue.now_ns + (patience_s or 0) * SECOND_NS + 1, self._see_if_waiting
        )

    def _see_if_waiting(self) -> None:
        if self.job.state != "PENDING":
            return
        if "immediate" in self.options:
            self.warn(submission.REFUSAL[self.call.name] + "Requested nodes are busy")
            self.end(1)
            return self.queue.cancel(self.job)
        self._has_waited = True
        if self.job.hold:
            self.tell("Job is in held state, pending scheduler release")
        if self.call.name == "salloc":
            self.tell(f"Pending job allocation {self.job.id}")
        self.tell(f"job {self.job.id} queued and waiting for resources")

    def notify(self, job: Job, message: str) -> None:
        self.tell(message)

    def fail(self, job: Job, exit_: Exit, last_words: str | None) -> None:
        if last_words:
            self.warn(last_words)

    def prepare(self, job: Job) -> None:
        if self._has_waited:
            self.tell(f"job {job.id} has been allocated resources")

    def interrupt(self, job: Job, state: str) -> None:
        if job.start_ns is None:
            self.tell("Job has been cancelled")
            self.warn(submission.REFUSAL[self.call.name] + ALREADY_DONE)


class _Salloc(Client):
    """Runs a command where its caller is, with the job's variables."""

    _command: Step | None = None  # not a real step: Slurm does not know of it

    def begin(self, job: Job) -> None:
        self.tell(f"Granted job allocation {job.id}")
        for one in job.components or [job]:
            self.tell(f"Nodes {self.queue.config.node_list(one.attempt.places)} are ready for job")
        if "no-shell" in self.options:
            return self.end(0)
        env, cwd = {**self.call.env, **surroundings.of_allocation(self.call, job)}, Path(job.details["chdir"])
        launch = Launch(job, None, self.argv, env, cwd, limits=self.call.limits, caller=self.call.caller)
        if why_not_runnable(self.call, self.argv[0], launch) == errno.ENOENT:
            self.warn(f'salloc: error: _fork_command: Unable to find command "{self.argv[0]}"')
            return self._relinquish([Exit(1)])
        job.watchers.pop()  # the watcher from `submit`: the command now goes on even if the job ends
        self._command = Step(None, job.name, {})
        self.queue.steps.open(self._command, self._relinquish)
        self.queue.steps.launch(self._command, [launch])

    def _relinquish(self, exits: Sequence[Exit]) -> None:
        if self.job.state == "RUNNING":
            self.tell(f"Relinquishing job allocation {self.job.id}")
            self.queue.finish(self.job, exits[0])
        self.end(exit_code(exits[0]))

    def interrupt(self, job: Job, state: str) -> None:
        self.tell(f"Job allocation {job.id} has been revoked.")
        if self._command and "kill-command" in self.options:
            number = notation.parse_signal(self.options["kill-command"]) or signal.SIGTERM
            self.queue.steps.signal(self._command, number)

    def signal(self, number: int) -> None:
        if self._command is None:
            return super().signal(number)
        self.queue.steps.signal(self._command, number)

    def kill(self) -> None:
        if not self.is_over:
            self.queue.cancel(self.job)
        if self._command:
            self.queue.steps.end(self._command, Exit(signal=signal.SIGKILL))
