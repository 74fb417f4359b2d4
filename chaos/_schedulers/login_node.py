"""Connects the simulated scheduler's queue to the kernel and its cluster model."""

import getpass
import itertools
from collections.abc import Callable
from functools import partial

from chaos._core.base import draws
from chaos._core.kernel.kernel import Kernel
from chaos._core.records.ledger import Claim
from chaos._core.systems.commands import ClusterBridge
from chaos._engine.plan import LACKS_MEMORY, PREEMPTED, Plan
from chaos._hosting.host import Host
from chaos._hosting.operation import Answer, Attempt, Operation
from chaos._schedulers.configuration import Configuration
from chaos._schedulers.files import Files
from chaos._schedulers.jobs import Job, JobAttempt, Step
from chaos._schedulers.needs import Needs, labels, matches
from chaos._schedulers.outages import Outages
from chaos._schedulers.processes import Processes
from chaos._schedulers.queue import Queue
from chaos._schedulers.sites import DAEMON_SITES, STEP
from chaos._schedulers.step_faults import launch_with_faults
from chaos._units import SECOND_NS, format_duration
from chaos._workloads.table import Workload

# The duration that backfilling assumes for a job without a limit, as in Slurm.
_UNLIMITED_NS = 365 * 86_400 * SECOND_NS


_STATES = {PREEMPTED: "PREEMPTED", LACKS_MEMORY: "OUT_OF_MEMORY"}  # by the cause of a job's failure


class _StepVisit(Operation):
    """An instant operation through which faults can select an srun step. It has its job's attempt number."""

    def __init__(self, login: "LoginNode", job: Job) -> None:
        super().__init__(STEP.name)
        self.login, self.job = login, job

    def duration_ns(self, attempt: Attempt) -> int:
        self.login.count_earlier_attempts(attempt.id, len(self.job.attempts) - 1)
        return 0

    def settle(self, answer: Answer) -> None:
        pass


class LoginNode(Host, ClusterBridge):
    """The host for code that submits jobs: it also runs the cluster that stands behind the queue.

    With `processes`, a job's script runs once the workload's duration has passed. Without, the job ends then.
    """

    def __init__(
        self,
        kernel: Kernel,
        plan: Plan,
        workload: Workload,
        files: Files,
        *,
        jobs_are_items: bool = True,
        processes: Processes | None = None,
    ) -> None:
        super().__init__(kernel)
        settings, config = plan.settings, Configuration.of(plan.settings)
        self.set_up([site for site in plan.sites if site.name != "job"], plan.faults)
        self.outages = Outages(
            self, plan.faults if settings["outage_stops_jobs"] else (), self._tell_of_outage
        )
        self.heeds_outages = bool(self.outages.faults)
        self.queue = Queue(self, config, (settings.get("env") or {}).get("USER") or _user(), files, processes)
        self.daemons = {site.name for site in plan.sites if site in DAEMON_SITES}
        self.jobs_are_items = jobs_are_items
        # Nodes that a job gets only if it fits on no others. This puts a second baseline on other nodes.
        self.avoided: frozenset[int] = frozenset()
        self._last_end_ns = 0
        self._faults, self.needs = plan.faults, Needs(plan.recipe, workload, kernel.seed)
        self._has_step_faults = STEP in plan.sites and any(STEP.name in one.sites for one in plan.faults)
        self._durations_ns: dict[int, int] = {}  # by job, which here and below means by `Job.index`
        self._items: dict[int, int] = {}  # by job: its item's row
        self._job_operations: dict[int, int] = {}  # by job: its operation's id
        self._causes: dict[int, str] = {}  # by job: the cause of its last failure
        if "job" in kernel.sites:
            self.build_cluster(
                [
                    (len(list(alike)), *shape)
                    for shape, alike in itertools.groupby(
                        config.nodes, lambda node: (node.cores, len(node.gpus), node.memory_mb << 20)
                    )
                ],
                scheduling=settings["scheduling"],
                repair=settings["repair"],
                preempts=config.preempts,
                runs_scripts=processes is not None,
            )
            self._name_nodes()
            for number, node in enumerate(config.nodes):
                if node.drained_for:
                    self.queue.drain(number, "DRAIN", node.drained_for)
        self.node_names: list[str] = list(map(str, self.entries.resources.names))
        # Start the kernel now, since the program may begin an operation before any time has passed.
        kernel.step()

    def _name_nodes(self) -> None:
        """Gives the nodes their names in the ledger's table of resources, where they already have rows.

        Each node is also added to the faults that list it, by name or by index.
        """
        roll = self.entries.resources
        for node, (name, *_) in enumerate(self.queue.config.nodes):
            roll.names.append(name)
            roll.rows[name] = node
            for fault in (*roll.wanted_by.get(name, ()), *roll.wanted_by.get(str(node), ())):
                fault.add_resource(node)

    def is_idle_since(self, time_ns: int) -> bool:
        """Whether no job has ended since `time_ns`, and no running job has its end scheduled."""
        return self._last_end_ns < time_ns and not any(map(self.will_end, self._job_operations.values()))

    def count_blocked(self) -> None:
        """Records the number of held and dependent jobs in a gauge of the ledger.

        They never reach the cluster model, so its gauges miss them, yet they too can be left behind by a run.
        """
        blocked = sum(job.holding is None for job in self.queue.admission.blocked.values())
        self.k.ledger.gauge("jobs held or blocked in the queue", -1).adjust(blocked)  # -1: no cap

    def freeze_hung_jobs(self) -> None:
        """Stops the processes of each job that a fault has hung."""
        for index, operation in self._job_operations.items():
            attempt = self.queue.jobs[index].holding
            if attempt and attempt.end_ns is None and self.has_hung(operation):
                for step in attempt.steps:
                    self.queue.steps.freeze(step)

    def faults_that_hit(self, operation: Operation, item: object = None) -> list[int]:
        """Begins the operation, and returns the index of each fault that hits its first attempt at once."""
        before = [fault.hits for fault in self.k.faults]
        self.operate(operation, item)
        if isinstance(operation, _StepVisit):
            self.confirm_hits(operation.id)
        return [
            index
            for index, fault in enumerate(self.k.faults)
            if fault.hits > before[index] and operation.site in self._faults[index].sites
        ]

    # The methods below implement the queue's `Cluster`.

    @property
    def now_ns(self) -> int:
        return self.k.now_ns

    def accept(self, job: Job) -> None:
        """Registers a job. Unless a driver says what the items are, each job is an item."""
        items, name = self.entries.items, str(job.details.get("JobBatchName", job.name))
        if job.index not in self._durations_ns:
            self._learn_needs(job)
        # If a driver declares the items, a job belongs to the item with the job's name, or else to none (-1).
        if not self.jobs_are_items:
            self._items[job.index] = items.rows.get(
                name, items.rows.get(int(name), -1) if name.isdecimal() else -1
            )
            self.entries.has_main |= self._items[job.index] >= 0
            return
        row = self._items[job.index] = items.row(job.index)
        for plan, fault in zip(self._faults, self.k.faults, strict=True):
            if matches(job, (one for one in plan.values["items"] or () if not str(one).isdecimal())):
                fault.add_item(row)
        job.watchers.append(partial(self._close_item, job))

    def _learn_needs(self, job: Job) -> None:
        self._durations_ns[job.index], job.memory = self.needs.of(job)
        if job.components:  # components all last as long as the first
            self._durations_ns[job.index] = self._durations_ns[job.components[0].index]
        if self.needs.unmatched == [job]:  # the first job that the workload file does not name
            self.queue.note(
                f"workload.file has no job named {labels(job)[0]!r}, so such jobs take its durations in "
                "order of submission; workload.jobs can give them their own"
            )

    def _close_item(self, job: Job) -> None:
        """Claims the job's item as done or failed in the ledger, once the job is no longer active."""
        has_cause = job.state in ("FAILED", "NODE_FAIL", "OUT_OF_MEMORY")
        cause = self._causes.get(job.index) if has_cause else job.state.lower()
        self.claim(
            self._items[job.index], Claim.DONE if job.state == "COMPLETED" else Claim.FAILED, cause or ""
        )

    def enqueue(self, job: Job) -> None:
        duration_ns = self._durations_ns[job.index]
        # Backfilling plans with this. Without a limit, a job's length is known only if no script will run.
        estimate_ns = job.limit_ns or (_UNLIMITED_NS if self.queue.runs_jobs else duration_ns)
        duration_ns = int(duration_ns * self.needs.share_done(job)) if job.lacks_memory else duration_ns
        request = job.request._replace(allowed=job.chosen or job.request.allowed)
        if self.avoided and (others := (request.allowed or request.partition.nodes) - self.avoided):
            request = moved if self.fit(moved := request._replace(allowed=others), now=False) else request
        self._job_operations[job.index] = self.enqueue_job(
            job.index, self._items[job.index], len(job.attempts) - 1, request, duration_ns, estimate_ns
        )

    def withdraw(self, job: Job) -> None:
        if job.index in self._job_operations:
            self.withdraw_job(self._job_operations.pop(job.index))

    def end_work(self, job: Job, error: str | None) -> None:
        if job.index in self._job_operations:
            self.complete_job(self._job_operations[job.index], error)

    def start_step(self, job: Job, step: Step, launch: Callable[[], None]) -> None:
        def visit() -> None:
            item, operation = self._items[job.index], _StepVisit(self, job)
            hits = self.faults_that_hit(operation, self.entries.items.name(item))
            self.call_off(operation)
            faults = [self._faults[index].values | {"by": delay_ns(index)} for index in hits]
            launch_with_faults(self, self.queue.steps, step, launch, faults)

        def delay_ns(fault: int) -> int:
            by, stream = self._faults[fault].values["by"], draws.stream_key(self.k.seed, f"step {fault}")
            return draws.sampled(by, stream, job.index, len(job.attempts), step.number or 0) if by else 0

        self.call_at(0, visit) if self._has_step_faults else launch()  # time 0 means later in this instant

    def start_delay_ns(self, job: Job) -> int:
        """The job's random start delay. All tasks of an array get the same one."""
        first, stream = self.queue.find(job.group)[0], draws.stream_key(self.k.seed, "start_delay")
        return draws.sampled(self.queue.config.start_delay, stream, first.index, len(job.attempts))

    def tell(self, job: Job, news: str) -> None:
        if self.k.trace is not None:
            self.k.note(self._items[job.index], -1, f"job {job.shown_id} ({job.name[:60]}): {news}")

    def _tell_of_outage(self, fault: int) -> None:
        self.note_hit(fault)
        if self.k.trace is not None:
            until = format_duration(self.window_ns(fault)[1])
            self.k.note(-1, -1, f"jobs can neither start nor end: the controller is down until {until}")

    # The cluster's hooks.

    def may_schedule(self) -> bool:
        if not self.outages.is_down:
            return True
        jobs = (self.queue.jobs[index] for index in self._job_operations)
        could_start = any(job.holding is None and self.fit(job.request, now=True) for job in jobs)
        self.outages.when_up(self.schedule_soon, is_hit=could_start)
        return False

    def on_job_start(self, job: int, places: dict[int, int], script_in_ns: int | None) -> None:
        started = self.queue.jobs[job]
        self.queue.started(started, dict(sorted(places.items())))
        self.tell(
            started,
            f"starts on {self.queue.config.node(min(places)).name}{' and others' * (len(places) > 1)}",
        )
        if script_in_ns is not None:
            self.call_at(self.now_ns + script_in_ns, partial(self._begin_work, started, started.attempt))

    def _begin_work(self, job: Job, attempt: JobAttempt) -> None:
        operation = self._job_operations.get(job.index)
        if attempt.end_ns is None and operation is not None and not self.has_hung(operation):
            self.complete_job(operation, LACKS_MEMORY) if job.lacks_memory else self.queue.begin(job)

    def on_job_chosen(self, job: int) -> int:
        """The job is to be preempted. Returns the time after which it loses its nodes."""
        queue, victim = self.queue, self.queue.jobs[job]
        if not (grace_ns := queue.grace_ns(victim)):
            return 0
        self.call_at(0, partial(queue.preempt, victim))
        # Just long enough for the queue to have stopped the job and freed its nodes by itself.
        return grace_ns + queue.config.kill_wait_ns + queue.config.completing_ns + 1

    def on_job_done(self, job: int) -> None:
        self.queue.jobs[job].attempt.has_succeeded = True

    def on_job_end(self, job: int, cause: str | None, node: int | None) -> None:
        # `fault` is the index of the last fault that hit the job, or -1.
        ended, fault = self.queue.jobs[job], self.payload(self._job_operations.pop(job))[3]
        cause = LACKS_MEMORY if cause is None and ended.lacks_memory else cause
        self._causes[job], self._last_end_ns = cause or "", self.now_ns
        state = (
            "COMPLETED" if cause is None else _STATES.get(cause, "FAILED" if node is None else "NODE_FAIL")
        )
        self.queue.ended(ended, state, node, self._faults[fault].values["message"] if fault >= 0 else None)


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return "user"
