"""What a batch system remembers about jobs. When each one starts and ends is up to the `Cluster`."""

import getpass
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol

EPOCH_S = 1_735_722_000  # a run begins at 09:00 UTC on 1 January 2025
MOST_JOBS = 10_000  # in the queue at once: Slurm's default MaxJobCount


class Dependency(NamedTuple):
    kind: str  # after, afterany, afterok or afternotok
    jobs: "Sequence[Job]"  # one, or for afternotok a whole array

    def is_met(self) -> bool | None:
        """None while it could still go either way."""
        if self.kind == "after" and self.jobs[0].start_ns is not None:
            return True
        if any(job.end_ns is None for job in self.jobs):
            return None
        succeeded = all(job.state == "COMPLETED" for job in self.jobs)
        return {"afterok": succeeded, "afternotok": not succeeded}.get(self.kind, True)


@dataclass(eq=False)
class Job:
    name: str
    cpus: int = 1
    nodes: int = 1
    limit_ns: int | None = None
    system: str = "slurm"
    details: dict[str, Any] = field(default_factory=dict)  # whatever else was asked for, to be shown back
    outputs: Sequence[Path] = ()  # made, empty, when it starts
    task: int | None = None  # its index in a Slurm array or an HTCondor cluster
    throttle: int | None = None  # how many of its group may run at once
    held: bool = False
    begin_ns: int = 0
    after: Sequence[Sequence[Dependency]] = ()  # all of any one of these
    # The rest is the queue's to write.
    index: int = 0  # in order of submission; the workload gives the duration by it
    id: int = 0
    group: int = 0  # the id of its array or cluster, else its own
    state: str = "PENDING"  # in Slurm's words
    reason: str = "None"
    submit_ns: int = 0
    start_ns: int | None = None
    end_ns: int | None = None
    places: dict[int, int] = field(default_factory=dict)  # processors held, by node
    watchers: list[Callable[[], None]] = field(default_factory=list)


class Cluster(Protocol):
    """Schedules jobs, and tells the queue through `started` and `ended`."""

    @property
    def now_ns(self) -> int: ...
    def accept(self, job: Job) -> None: ...
    def enqueue(self, job: Job) -> None: ...
    def withdraw(self, job: Job) -> None: ...
    def is_down(self, node: int) -> bool: ...
    def call_at(self, time_ns: int, action: Callable[[], None]) -> None: ...


class Queue:
    def __init__(self, cluster: Cluster, nodes: int, cores: int, scratch: Path) -> None:
        self.cluster = cluster
        self.cores = cores
        self.free = [cores] * nodes
        self.user = _user()
        self.jobs: list[Job] = []
        self.active: dict[int, Job] = {}  # by index
        self.memory: dict[str, Any] = {}  # for commands that keep state of their own
        self._scratch = scratch
        self._by_id: dict[int, list[Job]] = {}
        self._blocked: dict[int, Job] = {}
        self._released: Counter[int] = Counter()  # by group

    @property
    def now_ns(self) -> int:
        return self.cluster.now_ns

    @property
    def next_id(self) -> int:
        return 1001 + len(self.jobs)

    def find(self, number: int) -> list[Job]:
        """The job with this id, or all of the group that has it."""
        return self._by_id.get(number, [])

    def elapsed_ns(self, job: Job) -> int:
        return (
            0 if job.start_ns is None else (self.now_ns if job.end_ns is None else job.end_ns) - job.start_ns
        )

    def submit(self, *jobs: Job) -> None:
        """Accept one job, or several as a group."""
        group = self.next_id
        for job in jobs:
            job.index, job.id, job.group, job.submit_ns = len(self.jobs), self.next_id, group, self.now_ns
            self.jobs.append(job)
            self.active[job.index] = self._blocked[job.index] = job
            self._by_id[job.id] = [job]
            self.cluster.accept(job)
        self._by_id[group] = list(jobs)
        if jobs[0].begin_ns > self.now_ns:
            self.cluster.call_at(jobs[0].begin_ns, self._release)
        self._release(jobs)

    def cancel(self, *jobs: Job, state: str = "CANCELLED") -> None:
        for job in jobs:
            if job.end_ns is None:
                if job.index not in self._blocked:
                    self.cluster.withdraw(job)
                self._close(job, state)
        self._release()

    def hold(self, job: Job, held: bool) -> None:
        """Holding a running job stops it, and it starts afresh when released."""
        job.held = held
        if held and job.index not in self._blocked:
            self.cluster.withdraw(job)
            self._vacate(job)
            job.state, job.start_ns, job.places = "PENDING", None, {}
            self._blocked[job.index] = job
        self._release()

    def started(self, job: Job, places: dict[int, int]) -> None:
        job.state, job.reason, job.start_ns, job.places = "RUNNING", "None", self.now_ns, places
        for node, count in places.items():
            self.free[node] -= count
        for path in job.outputs:
            self._touch(path)
        self._release()

    def ended(self, job: Job, state: str) -> None:
        self._close(job, state)
        self._release()

    def _close(self, job: Job, state: str) -> None:
        if self._blocked.pop(job.index, None) is None:
            self._vacate(job)
        job.state, job.end_ns = state, self.now_ns
        job.reason = {"FAILED": "NonZeroExitCode", "TIMEOUT": "TimeLimit"}.get(state, "None")
        del self.active[job.index]
        for watcher in job.watchers:
            watcher()

    def _vacate(self, job: Job) -> None:
        self._released[job.group] -= 1
        for node, count in job.places.items():
            self.free[node] += count

    def _release(self, jobs: Sequence[Job] | None = None) -> None:
        for job in list(self._blocked.values()) if jobs is None else jobs:
            if job.index not in self._blocked:
                continue
            job.reason = self._obstacle(job) or "Resources"
            if job.reason == "Resources":
                del self._blocked[job.index]
                self._released[job.group] += 1
                self.cluster.enqueue(job)
            elif job.reason == "DependencyNeverSatisfied" and job.details.get("kill-on-invalid-dep") == "yes":
                self.cluster.call_at(self.now_ns, partial(self.cancel, job))

    def _obstacle(self, job: Job) -> str | None:
        if job.held:
            return "JobHeldUser"
        if job.begin_ns > self.now_ns:
            return "BeginTime"
        outlooks = [{dependency.is_met() for dependency in choice} for choice in job.after]
        if outlooks and not any(outlook <= {True} for outlook in outlooks):
            return (
                "DependencyNeverSatisfied" if all(False in outlook for outlook in outlooks) else "Dependency"
            )
        if job.throttle and self._released[job.group] >= job.throttle:
            return "JobArrayTaskLimit"
        return None

    def _touch(self, path: Path) -> None:
        """A simulated job leaves nothing outside the run's own folder."""
        try:
            if path.resolve().is_relative_to(self._scratch.resolve()):
                path.touch()
        except (OSError, ValueError, RuntimeError):
            pass


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return "user"
