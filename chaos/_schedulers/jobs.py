"""What a batch system knows of a job, common to all schedulers. States are in Slurm's words.

Real computing takes no virtual time, so a job's run time is modelled: it is the "duration" that the
scenario's [workload] gives (see needs.py). A job that has got its nodes first holds them, idle, for that
duration. Then its script starts; or, if the kind does not run jobs' scripts, the job ends.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from msgspec import Struct, field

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
    """The resources that a job asks for."""

    partition: Partition
    cpus: int = 1  # in all
    nodes: int = 0  # exactly so many; 0: as many as it takes
    least_cpus: int = 1  # on each node
    gpus: int = 0  # on each node
    gpus_in_all: int = 0  # the total, which may be less than `gpus` times the number of nodes
    memory_mb: int = 0  # on each node
    memory_per_cpu_mb: int = 0
    memory_limit_mb: int = 0  # the most that it may use on a node, even if memory is not allocated; 0: any
    is_exclusive: bool = False
    allowed: frozenset[int] | None = None  # some of the partition's nodes; None: all of them
    # Where no hardware is described (`Configuration.grants`), a job may ask for more than the cluster has. It
    # then holds only what the fields above say, but is told that it has these processors, a count for each
    # node. Nodes beyond the cluster's are made up. Empty: it is told what it holds.
    granted: Sequence[int] = ()
    misfit: str = ""  # if the request can never be met, Slurm's reason code, shown while the job pends

    @property
    def all_cpus(self) -> int:
        return sum(self.granted) or self.cpus

    @property
    def usable_nodes(self) -> frozenset[int]:
        return self.partition.nodes if self.allowed is None else self.allowed


class Step(Struct, eq=False):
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
    last_words: str | None = None  # a fault's message, to be written to the step's standard error
    gpus: Mapping[int, Sequence[int]] = field(default_factory=dict)  # their numbers, by node
    memory_mb: Mapping[int, int] = field(default_factory=dict)  # by node, where memory is allocated
    nodes_of_tasks: Sequence[int] = ()
    overlaps: bool = False  # it leaves its processors free for other steps
    watchers: list[Callable[[], None]] = field(default_factory=list)  # called when it ends


class JobAttempt(Struct, eq=False):
    """One pass of a job through the queue. A requeued job has several, and accounting lists each."""

    submit_ns: int
    eligible_ns: int | None = None
    start_ns: int | None = None
    end_ns: int | None = None
    state: str = "PENDING"
    exit: Exit = _CLEAN
    # Processors by node number. `places` is the allocation that the job and the commands see. `held` is what
    # it occupies in the cluster model. They differ only for a job that is larger than the cluster or its
    # nodes: see `Request.granted`.
    places: Mapping[int, int] = field(default_factory=dict)
    held: Mapping[int, int] = field(default_factory=dict)
    gpus: Mapping[int, Sequence[int]] = field(default_factory=dict)  # their numbers, by node
    steps: list[Step] = field(default_factory=list)
    timers: list[int] = field(default_factory=list)  # the `call_at` numbers of its time limit's timers
    local_folder: str | None = None  # the name of its folder on each node, until it leaves the nodes
    failed_node: int | None = None
    is_preempted: bool = False  # it has been chosen for pre-emption, and may be in its grace time
    is_due: bool = False  # its duration is over, but its script waits: it is suspended, or a component pends
    is_stopped: bool = False  # by SIGSTOP
    has_succeeded: bool = False  # its script exited 0, even if a fault then made the job's state a failure
    is_cancelled_by_user: bool = False

    def elapsed_ns(self, now_ns: int) -> int:
        return (
            0 if self.start_ns is None else (now_ns if self.end_ns is None else self.end_ns) - self.start_ns
        )


class Work:
    """Callbacks for the events in a job's life. sbatch, srun and the like override them."""

    def prepare(self, job: "Job") -> None:
        """The job has got its nodes, and the workload's duration begins."""

    def begin(self, job: "Job") -> None:
        """The workload's duration is over. Start the processes, and call `Queue.finish` when they end."""

    def fail(self, job: "Job", exit_: Exit, last_words: str | None) -> None:
        """A fault, or a lack of memory, is about to end the running job with this exit."""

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
        """Whether the condition is met, or None while it could still go either way."""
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


class Job(Struct, eq=False):
    """A job, or one task of an array."""

    name: str
    request: Request
    system: str = "slurm"
    details: dict[str, Any] = field(default_factory=dict)  # the other submit options, by name
    work: Work = field(default_factory=Work)
    script: str | None = None  # None for an interactive job, such as srun's
    arguments: Sequence[str] = ()
    task: int | None = None  # its index in a Slurm array or an HTCondor cluster
    throttle: int | None = None  # how many of its group may run at once
    limit_ns: int | None = None
    # From --signal: the signal's number, how many ns before the time limit to send it, and whether it goes to
    # the batch script instead of the srun steps.
    warning: tuple[int, int, bool] | None = None
    deadline_ns: int | None = None
    hold: str | None = None  # the reason, if it is held
    begin_ns: int = 0
    after: Sequence[Dependency] = ()  # the dependencies not yet met
    needs_one: bool = False  # any one of the dependencies is enough
    dies_if_never_met: bool = False
    licenses: Mapping[str, int] = field(default_factory=dict)
    may_requeue: bool = False
    outlives_nodes: bool = False  # it has asked to go on without a node that fails
    components: "Sequence[Job]" = ()  # all components of a heterogeneous job, in order, including this one
    # Only the queue writes the fields below.
    index: int = 0  # its place in `Queue.jobs`, in order of submission; by default also its workload row
    id: int = 0
    group: int = 0  # the id of its array or cluster, else its own
    # Slurm keeps an array's pending tasks in one job record, under the array's id. Such a task is "folded",
    # until it starts or is changed and so gets an id of its own.
    is_folded: bool = False
    is_dropped: bool = False  # a folded task that was cancelled, of which Slurm keeps no trace
    is_active: bool = True  # it waits, runs, or has processes left
    reason: str = "None"
    chosen: frozenset[int] | None = None  # the nodes for a component, which no other component gets
    memory: int = 0  # the bytes that it needs on a node, if the workload says
    attempts: list[JobAttempt] = field(default_factory=list)
    holding: JobAttempt | None = None  # the attempt that holds nodes; it may be over and still COMPLETING
    watchers: list[Callable[[], None]] = field(default_factory=list)  # called when it ceases to be active

    @property
    def shown_id(self) -> str:
        """Its id as users know it: for a task of an array, the array's id and the task's index."""
        return str(self.id) if self.task is None else f"{self.group}_{self.task}"

    @property
    def attempt(self) -> JobAttempt:
        return self.attempts[-1]

    @property
    def is_completing(self) -> bool:
        """Whether the job has been stopped, and has not yet given up its nodes."""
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
