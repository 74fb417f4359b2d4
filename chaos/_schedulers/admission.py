"""Decides when a waiting job becomes eligible to run.

Even on an idle cluster, a job may be blocked by a hold, a dependency, a begin time, an array's throttle, a
partition's rules or a lack of licences.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial

from chaos._schedulers.cluster import Cluster
from chaos._schedulers.components import separate_nodes
from chaos._schedulers.configuration import Configuration
from chaos._schedulers.jobs import Job
from chaos._units import SECOND_NS

# While a node is down, a heterogeneous job that does not fit is tried again at this interval.
_BACKFILL_EVERY_NS = 30 * SECOND_NS


class Admission:
    """Keeps jobs from the cluster until they may start.

    `cancel` is called for a job whose dependencies can never be met, if the job asked to be ended then.
    """

    def __init__(self, cluster: Cluster, config: Configuration, cancel: Callable[[Job], None]) -> None:
        self._cluster, self._config, self._cancel = cluster, config, cancel
        self.blocked: dict[int, Job] = {}  # by index: the active jobs that are not in the cluster
        self._licenses_taken: Counter[str] = Counter()
        self._admitted: Counter[int] = Counter()  # by group: its jobs that are in the cluster
        self._looked_at_ns: dict[int, int] = {}  # by index: when the scheduler first looks at the job
        self._alarms_ns: set[int] = set()

    def block(self, job: Job) -> None:
        if job.index not in self.blocked:
            self.blocked[job.index] = job
            self.withdraw(job)

    def withdraw(self, job: Job) -> None:
        self._cluster.withdraw(job)
        self._admitted[job.group] -= 1
        self._licenses_taken.subtract(job.licenses)

    def wait_for_scheduler(self, job: Job) -> None:
        """Starts a batch job's `start_delay`, until the end of which the job stays blocked."""
        if job.script is not None:
            self._looked_at_ns[job.index] = self._cluster.now_ns + self._cluster.start_delay_ns(job)

    def admit(self, jobs: Iterable[Job] | None = None) -> None:
        """Hands the cluster those of the blocked jobs that nothing holds back any longer."""
        for job in list(self.blocked.values() if jobs is None else jobs):
            if job.index not in self.blocked or job.holding is not None:
                continue
            # "Resources" is Slurm's reason for an eligible job, which waits only for free nodes.
            job.reason = self._obstacle(job) or "Resources"
            if job.reason == "Resources":
                for one in self._components_that_fit(job) if job.components else [job]:
                    del self.blocked[one.index]
                    self._admitted[one.group] += 1
                    self._licenses_taken.update(one.licenses)
                    self._cluster.enqueue(one)
            elif job.reason == "DependencyNeverSatisfied" and job.dies_if_never_met:
                self._cluster.call_at(self._cluster.now_ns, partial(self._cancel, job))

    def _components_that_fit(self, job: Job) -> list[Job]:
        """The job's waiting components, if all of them could start now; otherwise none."""
        waiting = [one for one in job.components if one.index in self.blocked]
        if any(one.holding is not None or self._obstacle(one) for one in waiting):
            return []
        chosen = separate_nodes(waiting, partial(self._cluster.fit, now=True)) or {}
        for one, nodes in chosen.items():
            one.chosen = nodes
        if not chosen and any(map(self._cluster.is_down, range(len(self._config.nodes)))):
            # Poll, since a node's repair does not notify the queue.
            self._is_ahead((self._cluster.now_ns // _BACKFILL_EVERY_NS + 1) * _BACKFILL_EVERY_NS)
        return waiting if chosen else []

    def _obstacle(self, job: Job) -> str | None:
        """Slurm's reason code for why the job may not start, or None if it may.

        It also updates the attempt's `eligible_ns`, which sacct shows as Eligible.
        """
        attempt = job.attempt
        waits_for = self._prune_dependencies(job) if job.after else None
        if job.hold or waits_for:
            attempt.eligible_ns = job.begin_ns if job.begin_ns > self._cluster.now_ns else None
            return job.hold or waits_for
        if self._is_ahead(job.begin_ns):
            attempt.eligible_ns = job.begin_ns
            return "BeginTime"
        if job.throttle and self._admitted[job.group] >= job.throttle:
            attempt.eligible_ns = None
            return "JobArrayTaskLimit"
        attempt.eligible_ns = (
            self._cluster.now_ns
            if attempt.eligible_ns is None
            else min(attempt.eligible_ns, self._cluster.now_ns)
        )
        if self._is_ahead(self._looked_at_ns.get(job.index, 0)):
            return "None"  # Slurm's reason for a job that the scheduler has not looked at yet
        if job.request.misfit:
            return job.request.misfit
        if job.request.partition.state == "DOWN":
            return "PartitionDown"
        most_ns = job.request.partition.max_time_ns
        if most_ns and (job.limit_ns or most_ns + 1) > most_ns:  # a job without a limit asks for too much
            return "PartitionTimeLimit"
        if any(
            self._licenses_taken[name] + n > self._config.licenses[name] for name, n in job.licenses.items()
        ):
            return "Licenses"
        return None

    def _prune_dependencies(self, job: Job) -> str | None:
        """Drops the dependencies that are met. Returns the reason to wait, if any is left."""
        outlooks = [(one, one.is_met(self._cluster.now_ns)) for one in job.after]
        if job.needs_one and any(is_met for _, is_met in outlooks):
            outlooks = []
        job.after = [one for one, is_met in outlooks if not is_met]
        for one in job.after:
            if one.delay_ns:
                self._is_ahead(one.due_ns or 0)
        is_hopeless = (all if job.needs_one else any)(is_met is False for _, is_met in outlooks)
        return None if not job.after else "DependencyNeverSatisfied" if is_hopeless else "Dependency"

    def _is_ahead(self, time_ns: int) -> bool:
        """Whether `time_ns` is in the future. If it is, also sets a timer that calls `admit` at that time."""
        if time_ns > self._cluster.now_ns and time_ns not in self._alarms_ns:
            self._alarms_ns.add(time_ns)
            self._cluster.call_at(time_ns, self.admit)
        return time_ns > self._cluster.now_ns
