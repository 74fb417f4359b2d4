"""The kernel's side of the machine on which users' code runs and submits its jobs."""

from functools import partial
from pathlib import Path

from chaos._core.kernel import Kernel
from chaos._core.ledger import Claim
from chaos._core.systems.commands import ClusterBridge
from chaos._engine.plan import Plan
from chaos._hosting.host import Host
from chaos._schedulers.jobs import Job, Queue
from chaos._schedulers.slurm.notation import hostlist
from chaos._workloads.table import Workload


class LoginNode(Host, ClusterBridge):
    """The host for code that submits jobs: it also runs the cluster that stands behind the queue."""

    def __init__(
        self, kernel: Kernel, plan: Plan, workload: Workload, folder: Path, *, jobs_are_items: bool = True
    ) -> None:
        super().__init__(kernel)
        settings = plan.settings
        self.set_up([site for site in plan.sites if site.name != "job"], plan.faults)
        self.queue = Queue(self, settings["nodes"], settings["cores"], folder)
        self.jobs_are_items = jobs_are_items
        self._last_end_ns = 0
        self._durations_ns = workload.duration_ns
        self._items: dict[int, int] = {}  # by job
        self._job_operations: dict[int, int] = {}  # likewise
        self._cause = ""
        if "job" in kernel.sites:
            self.build_cluster(
                **{name: settings[name] for name in ("nodes", "cores", "scheduling", "repair")}
            )
            self._name_nodes(settings["nodes"])
        kernel.step()  # starts it, since the program may begin an operation before any time has passed

    def _name_nodes(self, count: int) -> None:
        """The cluster has given them their rows already. A fault may list one by name or by index."""
        roll = self.books.resources
        for node in range(count):
            name = hostlist([node])
            roll.names.append(name)
            roll.rows[name] = node
            for fault in (*roll.wanted_by.get(name, ()), *roll.wanted_by.get(str(node), ())):
                fault.add_resource(node)

    @property
    def now_ns(self) -> int:
        return self.k.now_ns

    def accept(self, job: Job) -> None:
        """Unless a driver says what the items are, they are the jobs, and end as the cluster says."""
        if self.jobs_are_items:
            self._items[job.index] = self.books.items.row(job.index)
            job.watchers.append(partial(self._close_item, job))
            return
        rows, name = self.books.items.rows, job.details.get("JobBatchName", job.name)
        self._items[job.index] = rows.get(name, rows.get(int(name), -1) if str(name).isdecimal() else -1)
        self.books.has_main |= self._items[job.index] >= 0

    def _close_item(self, job: Job) -> None:
        cause = self._cause if job.state in ("FAILED", "NODE_FAIL") else job.state.lower()
        self.claim(self._items[job.index], Claim.DONE if job.state == "COMPLETED" else Claim.FAILED, cause)

    def _duration_ns(self, job: Job) -> int:
        return int(self._durations_ns[job.index % len(self._durations_ns)])

    def enqueue(self, job: Job) -> None:
        duration_ns = self._duration_ns(job)
        item, estimate_ns = self._items[job.index], job.limit_ns or duration_ns
        self._job_operations[job.index] = self.enqueue_job(
            job.index, item, job.cpus, duration_ns, estimate_ns
        )

    def withdraw(self, job: Job) -> None:
        self.withdraw_job(self._job_operations.pop(job.index))

    def on_job_start(self, job: int, places: dict[int, int]) -> None:
        started = self.queue.jobs[job]
        if started.limit_ns:
            self.call_at(self.now_ns + started.limit_ns + 1, partial(self._time_out, started, self.now_ns))
        self.queue.started(started, places)

    def _time_out(self, job: Job, start_ns: int) -> None:
        if job.start_ns == start_ns:
            self.queue.cancel(job, state="TIMEOUT")

    def on_job_end(self, job: int, cause: str | None, node_died: bool) -> None:
        del self._job_operations[job]
        self._cause, self._last_end_ns = cause or "", self.now_ns
        state = "COMPLETED" if cause is None else "NODE_FAIL" if node_died else "FAILED"
        self.queue.ended(self.queue.jobs[job], state)

    def is_idle_since(self, time_ns: int) -> bool:
        """Whether no job has ended since then, and none is about to."""
        return self._last_end_ns < time_ns and not any(map(self.will_end, self._job_operations.values()))

    def count_blocked(self) -> None:
        """The cluster knows nothing of jobs that are held or wait for others, but they too can leak."""
        blocked = len(self.queue.active) - len(self._job_operations)
        self.k.ledger.gauge("jobs held or blocked in the queue", -1).adjust(blocked)
