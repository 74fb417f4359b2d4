"""What a batch system knows of a job, whichever scheduler speaks for it. States are in Slurm's words."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from chaos._schedulers.hardware import Partition

MOST_JOBS = 10_000  # in the queue at once: Slurm's default MaxJobCount


class Exit(NamedTuple):
    """How a process ended: with an exit code, or else by a signal."""

    code: int = 0
    signal: int = 0

    @property
    def description(self) -> str:
        return f"was killed by signal {self.signal}" if self.signal else f"exited with {self.code}"

    @property
    def is_success(self) -> bool:
        return not (self.code or self.signal)


_CLEAN = Exit()
OUT_OF_MEMORY = Exit(signal=125)  # as Slurm records it; there is no such signal


class Request(NamedTuple):
    """What a job asks of the cluster."""

    partition: Partition
    cpus: int = 1  # in all
    nodes: int = 0  # exactly so many; 0: as many as it takes
    least_cpus: int = 1  # on each node
    gpus: int = 0  # on each node
    gpus_in_all: int = 0  # if fewer than that makes
    memory_mb: int = 0  # on each node
    memory_per_cpu_mb: int = 0
    memory_limit_mb: int = 0  # the most that it may use on a node, whether or not that is shared out; 0: any
    is_exclusive: bool = False
    allowed: frozenset[int] | None = None  # some of the partition's nodes; None: all of them
    granted: Sequence[
        int
    ] = ()  # processors on each node, of a job that is larger than the nodes that it holds
    misfit: str = ""  # if no nodes could ever meet it, the reason that it waits for ever

    @property
    def all_cpus(self) -> int:
        return sum(self.granted) or self.cpus

    @property
    def usable_nodes(self) -> frozenset[int]:
        return self.partition.nodes if self.allowed is None else self.allowed


@dataclass(eq=False)
class Step:
    """Processes that a job starts together: its batch script, or the tasks of one `srun`."""

    number: int | None  # None for the batch script
    name: str
    cpus: Mapping[int, int]  # by node
    tasks: int = 1
    start_ns: int = 0
    end_ns: int | None = None
    state: str = "RUNNING"
    exit: Exit | None = _CLEAN  # None if it went down with its node
    is_cancelled_by_user: bool = False
    peak_memory: int = 0  # in bytes, if the workload says
    last_words: str | None = None  # a fault's message, for its error output
    gpus: Mapping[int, Sequence[int]] = field(default_factory=dict)  # their numbers, by node
    memory_mb: Mapping[int, int] = field(default_factory=dict)  # by node, where memory is shared out
    nodes_of_tasks: Sequence[int] = ()
    overlaps: bool = False  # it leaves its processors free for other steps
    watchers: list[Callable[[], None]] = field(default_factory=list)  # called when it ends


@dataclass(eq=False)
class JobAttempt:
    """One time through the queue. A job that is requeued has several, and accounting lists each."""

    submit_ns: int
    eligible_ns: int | None = None
    start_ns: int | None = None
    end_ns: int | None = None
    state: str = "PENDING"
    exit: Exit = _CLEAN
    places: Mapping[int, int] = field(default_factory=dict)  # processors, by node
    held: Mapping[int, int] = field(default_factory=dict)  # likewise, but without what it was granted
    gpus: Mapping[int, Sequence[int]] = field(default_factory=dict)  # their numbers, by node
    steps: list[Step] = field(default_factory=list)
    timers: list[int] = field(default_factory=list)  # the calls that its time limit has set
    local_folder: str | None = None  # the name of the one that it has on each node, until it leaves them
    failed_node: int | None = None
    is_preempted: bool = False  # it has been chosen, and may be in its time of grace
    is_due: bool = False  # its duration has passed, and it is suspended or waits for other components
    is_stopped: bool = False  # by SIGSTOP
    has_succeeded: bool = False  # its script exited 0, whatever a fault then made of its state
    is_cancelled_by_user: bool = False

    def elapsed_ns(self, now_ns: int) -> int:
        return (
            0 if self.start_ns is None else (now_ns if self.end_ns is None else self.end_ns) - self.start_ns
        )


class Work:
    """What a job does with its nodes. Each way to submit has a subclass; this one does nothing."""

    def prepare(self, job: "Job") -> None:
        """The job has got its nodes, and the workload's duration begins."""

    def begin(self, job: "Job") -> None:
        """The duration has passed. Start the processes, and call `Queue.finish` when they have ended."""

    def fail(self, job: "Job", exit_: Exit, last_words: str | None) -> None:
        """A fault, or a lack of memory, is about to end the running job like that."""

    def notify(self, job: "Job", message: str) -> None:
        """Shows the running job's owner a message."""

    def interrupt(self, job: "Job", state: str) -> None:
        """The job is about to be stopped, and will be left in this state."""


class Dependency(NamedTuple):
    """A condition on other jobs."""

    kind: str  # after, afterany, afterok or afternotok
    jobs: "Sequence[Job]"  # one, or a whole array
    text: str  # as the scheduler shows it
    delay_ns: int = 0  # for `after`

    def is_met(self, now_ns: int) -> bool | None:
        """None while it could still go either way."""
        if self.kind == "after":
            return True if (due_ns := self.due_ns) is not None and due_ns <= now_ns else None
        if any(job.is_active for job in reversed(self.jobs)):
            return None
        succeeded = all(job.state == "COMPLETED" for job in self.jobs)
        return {"afterok": succeeded, "afternotok": not succeeded}.get(self.kind, True)

    @property
    def due_ns(self) -> int | None:
        """When an `after` is met, if all its jobs have started or been cancelled."""
        times_ns = [job.end_ns if job.start_ns is None else job.start_ns for job in self.jobs]
        known_ns = [time_ns for time_ns in times_ns if time_ns is not None]
        return max(known_ns, default=0) + self.delay_ns if len(known_ns) == len(times_ns) else None


@dataclass(eq=False)
class Job:
    """A job, or one task of an array."""

    name: str
    request: Request
    system: str = "slurm"
    details: dict[str, Any] = field(default_factory=dict)  # whatever else was asked for, to be shown back
    work: Work = field(default_factory=Work)
    script: str | None = None  # None for a job that a waiting command holds, such as srun
    arguments: Sequence[str] = ()
    task: int | None = None  # its index in a Slurm array or an HTCondor cluster
    throttle: int | None = None  # how many of its group may run at once
    limit_ns: int | None = None
    warning: tuple[int, int, bool] | None = (
        None  # a signal, how long before the limit, whether for the script
    )
    deadline_ns: int | None = None
    hold: str | None = None  # the reason
    begin_ns: int = 0
    after: Sequence[Dependency] = ()  # those not met yet
    needs_one: bool = False  # of them, and not all
    dies_if_never_met: bool = False
    licenses: Mapping[str, int] = field(default_factory=dict)
    may_requeue: bool = False
    outlives_nodes: bool = False  # it has asked to go on without a node that fails
    components: "Sequence[Job]" = ()  # of a heterogeneous job, in order and with this one
    # The rest is the queue's to write.
    index: int = 0  # in order of submission; the workload gives the duration by it
    id: int = 0
    group: int = 0  # the id of its array or cluster, else its own
    is_folded: bool = False  # a waiting task that goes by its array's id, until it needs one of its own
    is_dropped: bool = False  # a folded task that was cancelled, of which Slurm keeps no trace
    is_active: bool = True  # it waits, runs, or has processes left
    reason: str = "None"
    chosen: frozenset[int] | None = None  # the nodes for a component, which no other component gets
    memory: int = 0  # the bytes that it needs on a node, if the workload says
    attempts: list[JobAttempt] = field(default_factory=list)
    holding: JobAttempt | None = None  # the attempt that has nodes, which may have ended
    watchers: list[Callable[[], None]] = field(default_factory=list)  # called when it ceases to be active

    @property
    def attempt(self) -> JobAttempt:
        return self.attempts[-1]

    @property
    def is_completing(self) -> bool:
        """It has been stopped, and has not yet given up its nodes."""
        return self.holding is not None and self.holding.end_ns is not None

    @property
    def state(self) -> str:
        return "COMPLETING" if self.is_completing else self.attempt.state

    @property
    def lacks_memory(self) -> bool:
        return 0 < self.request.memory_limit_mb << 20 < self.memory

    @property
    def start_ns(self) -> int | None:
        return self.attempt.start_ns

    @property
    def end_ns(self) -> int | None:
        return self.attempt.end_ns
