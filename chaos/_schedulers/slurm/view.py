"""`JobView`, which computes the values that squeue, sacct and scontrol show for a job."""

import signal
from collections.abc import Mapping, Sequence
from functools import cached_property

from chaos._schedulers.call import Call
from chaos._schedulers.jobs import OUT_OF_MEMORY, Exit, Job, JobAttempt, Step
from chaos._schedulers.slurm import dependencies, notation, surroundings, times
from chaos._schedulers.slurm.shapes import Shape
from chaos._units import SECOND_NS


def exit_text(exit_: Exit | None) -> str:
    return "" if exit_ is None else f"{exit_.code}:{exit_.signal}"


def step_name(step: Step) -> str:
    return "batch" if step.number is None else str(step.number)


class JobView:
    """The displayed values of one job, or of an array's pending tasks that share a line.

    It describes the given `attempt`, by default the current one. `unit` is the letter of the unit for memory;
    without one, `notation.memory` chooses.
    """

    def __init__(
        self, call: Call, jobs: Sequence[Job], attempt: JobAttempt | None = None, unit: str | None = None
    ) -> None:
        self.call, self.jobs, self.job, self.unit = call, jobs, jobs[0], unit
        self.attempt = attempt or self.job.holding or self.job.attempt
        self.is_range = self.job.is_folded  # its id is shown as a range of tasks, such as 12_[3-5]
        self.now_ns = call.queue.now_ns
        self.user, self.config = call.queue.user, call.queue.config
        self.shape: Shape = self.job.details["shape"]

    def asked(self, option: str, otherwise: str = "(null)") -> str:
        """The value of an option with which the job was submitted."""
        return str(self.job.details.get(option) or otherwise)

    def at(self, time_ns: int | None, missing: str = "Unknown") -> str:
        return times.moment(self.call, time_ns, missing)

    # Identity.

    @cached_property
    def tasks(self) -> str | None:
        if not self.is_range:
            return None if self.job.task is None else str(self.job.task)
        return notation.task_list(self.call, self.jobs, with_throttle=all(job.is_folded for job in self.jobs))

    @property
    def id(self) -> str:
        return f"{self.job.group}_[{self.tasks}]" if self.is_range else notation.job_id(self.job)

    # State.

    @property
    def state(self) -> str:
        return "STOPPED" if self.job.state == "RUNNING" and self.attempt.is_stopped else self.job.state

    @property
    def reason(self) -> str:
        one_of_each = {job.reason: job for job in self.jobs}.values()
        return ",".join(map(self._reason, one_of_each))

    def _reason(self, job: Job) -> str:
        if job.reason == "RaisedSignal":
            return f"RaisedSignal:{job.attempt.exit.signal}({signal.strsignal(job.attempt.exit.signal)})"
        if job.reason != "Resources" or job.state != "PENDING":
            return job.reason
        if reason := self._unavailable(job):
            return reason
        # Only the first waiting job of a partition waits for "Resources". Those behind it show "Priority".
        first = next(
            one
            for one in self.call.queue.active.values()
            if one.reason == "Resources" and one.request.partition.name == job.request.partition.name
        )
        return "Resources" if first is job or (job.is_folded and first.group == job.group) else "Priority"

    def _unavailable(self, job: Job) -> str:
        """The pending reason if the job could not fit without nodes that are down or drained; else ""."""
        queue, usable = self.call.queue, job.request.usable_nodes
        left = frozenset(
            node for node in usable if node not in queue.drained and not queue.cluster.is_down(node)
        )
        if left == usable or queue.cluster.fit(job.request._replace(allowed=left), now=False):
            return ""
        if "nodelist" in job.details:
            return "ReqNodeNotAvail, May be reserved for other job"
        return "Nodes required for job are DOWN, DRAINED or reserved for jobs in higher priority partitions"

    @property
    def het(self) -> tuple[int, int, str] | None:
        """For a component of a heterogeneous job: that job's id, the component's offset, and all the ids."""
        all_ = self.job.components
        return (self.job.group, list(all_).index(self.job), f"{all_[0].id}-{all_[-1].id}") if all_ else None

    @property
    def priority(self) -> int:
        return int(not self.job.hold)  # priorities are not simulated: a held job has 0, and any other 1

    @property
    def dependency(self) -> str:
        return dependencies.shown(self.job, self.now_ns)

    @property
    def exit(self) -> Exit:
        """The exit status that squeue and scontrol show.

        For a batch job that was stopped, it is the script's status, whereas sacct shows `JobAttempt.exit`.
        """
        attempt = self.job.attempt
        if attempt.state == "NODE_FAIL":
            return Exit(signal=1)
        is_stopped = (
            attempt.state not in ("COMPLETED", "FAILED") and attempt.steps and attempt.steps[0].number is None
        )
        return (attempt.steps[0].exit or Exit()) if is_stopped else attempt.exit

    @property
    def derived_exit(self) -> Exit:
        """Slurm's DerivedExitCode: the worst exit among the job's srun steps."""
        exits = [step.exit for step in self.attempt.steps if step.number is not None and step.exit]
        return OUT_OF_MEMORY if OUT_OF_MEMORY in exits else max(exits, default=Exit())

    @property
    def restarts(self) -> int:
        return len(self.job.attempts) - 1

    # Times.

    @property
    def elapsed_ns(self) -> int:
        return self.attempt.elapsed_ns(self.now_ns) // SECOND_NS * SECOND_NS

    @property
    def left_ns(self) -> int | None:
        return self.job.limit_ns and max(self.job.limit_ns - self.elapsed_ns, 0)

    @property
    def least_limit_ns(self) -> int | None:
        """`--time-min`. A job with a deadline and no limit gets a minute."""
        usual = "1" if self.job.deadline_ns is not None and self.job.limit_ns is None else "0"
        return times.parse_limit_ns(self.asked("time-min", usual))

    @property
    def waited_ns(self) -> int:
        attempt = self.attempt
        until_ns = next(one for one in (attempt.start_ns, attempt.end_ns, self.now_ns) if one is not None)
        return 0 if attempt.eligible_ns is None else max(until_ns - attempt.eligible_ns, 0)

    @property
    def start_ns(self) -> int | None:
        """When it started, or else when it was cancelled or may begin."""
        if self.attempt.start_ns is not None:
            return self.attempt.start_ns
        return self.attempt.end_ns or (self.job.begin_ns if self.job.begin_ns > self.now_ns else None)

    @property
    def end_ns(self) -> int | None:
        """When it ended, or else when its limit will end it."""
        if self.attempt.end_ns is not None or self.start_ns is None or self.job.limit_ns is None:
            return self.attempt.end_ns
        return self.start_ns + self.job.limit_ns

    # Resources.

    @property
    def nodes(self) -> str:
        return self.config.node_list(self.attempt.places)

    @property
    def batch_host(self) -> str:
        return self.config.node(min(self.attempt.places)).name if self.attempt.places else ""

    @property
    def node_count(self) -> int:
        return len(self.attempt.places) or self.shape.least_nodes

    @property
    def cpus(self) -> int:
        return sum(self.attempt.places.values()) or self.shape.cpus

    @property
    def memory_per_cpu_mb(self) -> int:
        return self.shape.memory.per_cpu or self.job.request.memory_per_cpu_mb

    @property
    def memory_per_node_mb(self) -> int:
        return self.shape.memory.per_node

    def memory(self, size_mb: int) -> str:
        return notation.memory(size_mb, self.unit)

    def _total_memory_mb(self, cpus: int, nodes: int) -> int:
        request = self.job.request
        per_node = request.memory_mb or self.memory_per_node_mb or self.shape.memory.per_gpu * self.shape.gpus
        whole = self.config.nodes[min(request.usable_nodes, default=0)].memory_mb
        return self.memory_per_cpu_mb * cpus or (per_node or whole) * nodes

    @property
    def requested(self) -> dict[str, int]:
        """What Slurm calls TRES: the amounts that it tracks. Memory is in MiB."""
        return self._amounts(self.shape.cpus, self.shape.least_nodes)

    @property
    def allocated(self) -> dict[str, int]:
        amounts = self._amounts(self.cpus, self.node_count, True) if self.attempt.places else {}
        return {
            name: n for name, n in amounts.items() if name != "mem" or self.call.queue.config.shares_memory
        }

    def _amounts(self, cpus: int, nodes: int, is_held: bool = False) -> dict[str, int]:
        amounts = {"cpu": cpus, "mem": self._total_memory_mb(cpus, nodes), "node": nodes, "billing": cpus}
        gpus = sum(map(len, self.attempt.gpus.values())) if is_held else self.shape.gpus_in_all
        return amounts | ({"gres/gpu": gpus} if gpus else {})

    def of_step(self, step: Step) -> dict[str, int]:
        cpus, nodes = sum(step.cpus.values()), len(step.cpus)
        amounts = self._amounts(cpus, nodes) | ({} if self.call.queue.config.shares_memory else {"mem": 0})
        amounts["mem"] = sum(step.memory_mb.values()) or amounts["mem"]
        amounts["gres/gpu"] = sum(map(len, step.gpus.values()))
        return {name: n for name, n in amounts.items() if name != "billing" and (n or name != "gres/gpu")}

    def tres(self, amounts: Mapping[str, int], *, in_order_of_name: bool = False) -> str:
        names = sorted(amounts) if in_order_of_name else amounts
        return ",".join(
            f"{name}={self.memory(amounts[name]) if name == 'mem' else amounts[name]}" for name in names
        )

    @property
    def tres_per_node(self) -> str:
        if gpus := self.asked("gpus-per-node", ""):
            return f"gres/gpu:{gpus}"
        entries = self.asked("gres", "").split(",")
        return ",".join(
            f"gres/{one.removeprefix('gres/')}" for one in entries if one.lower() not in ("", "none")
        )

    @property
    def tres_per_job(self) -> str:
        return f"gres/gpu:{self.asked('gpus')}" if "gpus" in self.job.details else ""

    @property
    def tres_per_task(self) -> str:
        names = {"cpus-per-task": "cpu", "gpus-per-task": "gres/gpu"}
        return ",".join(
            f"{name}={self.asked(option)}" for option, name in names.items() if option in self.job.details
        )

    @property
    def oversubscribe(self) -> str:
        if (among := self.asked("exclusive", "").upper()) in ("USER", "MCS", "TOPO"):
            return among
        return (
            "NO" if self.job.request.is_exclusive else "YES" if "oversubscribe" in self.job.details else "OK"
        )

    @property
    def geometry(self) -> str:
        """The sockets, cores and threads that were asked for, as in `2:*:1`."""
        counts = [*self.asked("extra-node-info", "*").split(":"), "*", "*"]
        counts[2] = "1" if self.asked("hint") == "nomultithread" else counts[2]
        names = ("sockets-per-node", "cores-per-socket", "threads-per-core")
        return ":".join(map(self.asked, names, counts))

    @property
    def partition(self) -> str:
        """The job's partition. Until the job starts, the controller lists all that were asked for."""
        chosen = self.job.request.partition.name
        return (
            chosen if self.attempt.places or "," not in self.asked("partition") else self.asked("partition")
        )

    # Files.

    def pattern(self, stream: str) -> str:
        """The file name pattern for `input`, `output` or `error`, with `%j` and the like not expanded."""
        if self.job.script is None:
            return ""
        name = surroundings.output_pattern(self.job) if stream == "output" else self.asked(stream, "")
        name = name or "/dev/null" * (stream == "input")
        return name if name.startswith("/") or not name else f"{self.asked('chdir')}/{name}"

    def file(self, stream: str) -> str:
        pattern = self.pattern(stream) or self.pattern("output")
        own = {} if self.is_range or self.job.task is None else {"a": self.job.task}
        return pattern and str(surroundings.file_name(pattern, self.job, self.user, **own))
