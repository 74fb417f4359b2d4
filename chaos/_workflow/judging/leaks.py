"""The check `no-leaks`: matches the jobs that a run left behind with the baseline's, one by one."""

import shlex
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from chaos._schedulers.jobs import Job
from chaos._secrets import hider

# Slurm's reasons for a pending job that can never start.
_HOPELESS = ("DependencyNeverSatisfied", "PartitionTimeLimit")
# Reasons that are no leak if the baseline has them too: a job may be held on purpose, for a person to
# release, with others depending on it.
_MAY_BE_MEANT = (
    "JobHeldUser",
    "Dependency",
)


class JobEnd(NamedTuple):
    """What became of one job."""

    id: int
    name: str  # for the evidence: "job 1002 (align)"
    work: str  # its name, index in an array, arguments and script
    is_left: bool  # it outlived the command
    never_starts: str | None  # the scheduler's reason, if the job is pending and can never start
    never_ends: bool  # it was running, or could yet start, when a time limit or a hang cut the run off


def job_name(job: Job) -> str:
    return f"job {job.id} ({hider()(job.name)[:40]})"


def job_end(job: Job, is_left: bool, is_settled: bool, is_stopped: bool) -> JobEnd:
    """Describes a job at the end of the run.

    `is_settled` means that nothing more could happen in the run, and `is_stopped` that `stop_at` ended it.
    """
    is_waiting = job.is_active and job.holding is None  # it holds no nodes
    is_stuck = is_waiting and (is_settled or job.reason in _HOPELESS or job.reason == job.request.misfit)
    return JobEnd(
        job.id,
        job_name(job),
        f"{job.name} {job.task} {shlex.join(job.arguments)}\n{job.script}",
        is_left,
        job.reason if is_stuck else None,
        job.is_active and not is_stuck and not is_stopped,
    )


def leak(jobs: Sequence[JobEnd], baseline: Sequence[JobEnd], only_submits: bool) -> str | None:
    """Evidence of a leak, or None.

    If the baseline `only_submits`, any of its jobs may outlive the command, even one that ended sooner.
    """
    meant = {job.never_starts for job in baseline}.intersection(_MAY_BE_MEANT)
    if stuck := [job for job in jobs if job.never_starts and job.never_starts not in meant]:
        return f"{_listed(stuck)} left waiting, and can never start ({stuck[0].never_starts})"
    allowed = [job for job in baseline if job.is_left or only_submits]
    if left := _unmatched([job for job in jobs if job.is_left], allowed, jobs, baseline):
        return f"{_listed(left)} left behind by the command" + ", and not in the baseline" * bool(allowed)
    unended = [[job for job in own if job.never_ends or job.never_starts] for own in (jobs, baseline)]
    if endless := _unmatched(unended[0], unended[1], jobs, baseline):
        return f"{_listed(endless)} still in the queue when the run is stopped"
    return None


def _unmatched(
    found: Sequence[JobEnd], allowed: Sequence[JobEnd], jobs: Sequence[JobEnd], baseline: Sequence[JobEnd]
) -> list[JobEnd]:
    """The `found` jobs that no `allowed` job accounts for.

    Jobs are matched by their `work`. That may hold ids or temporary names, so all the works that only one
    side has share the key None, and match each other.
    """
    ours, theirs = {job.work for job in jobs}, {job.work for job in baseline}
    spare = Counter(job.work if job.work in ours else None for job in allowed)
    unmatched = []
    for job in found:
        spare[work := job.work if job.work in theirs else None] -= 1
        if spare[work] < 0:
            unmatched.append(job)
    return unmatched


def _listed(jobs: Sequence[JobEnd]) -> str:
    return f"{jobs[0].name} is" if len(jobs) == 1 else f"{jobs[0].name} and {len(jobs) - 1:,} more are"
