"""Places an srun step within its job's allocation: tasks on nodes, with their CPUs, GPUs and memory."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from chaos._schedulers.call import Call, Failed, whole_number
from chaos._schedulers.jobs import Job, Step
from chaos._schedulers.options import Options
from chaos._schedulers.slurm import gpus, resources, shapes, tasks
from chaos._schedulers.slurm.notation import parse_memory_mb


class _Room(NamedTuple):
    """What a job has free on one node."""

    cpus: int
    gpus: Sequence[int]
    memory_mb: int


class Layout:
    """The placement of one srun step in a running job. The constructor raises `Failed` if it can never fit.

    `is_whole_job` means that srun was run outside any job, and submitted this job just for the step.
    """

    def __init__(
        self, call: Call, job: Job, options: Options, argv: Sequence[str], is_whole_job: bool
    ) -> None:
        self.job, self.options, self._config, self._is_whole_job = (
            job,
            options,
            call.queue.config,
            is_whole_job,
        )
        self.warning = ""
        self._gpus = gpus.Asked() if is_whole_job else gpus.asked(call, options)
        self._per_node = int(options.get("ntasks-per-node", 0))
        self._per_task = int(options.get("cpus-per-task", 1))
        self._is_packed = options.get("distribution", "").lower().endswith(",pack")
        # Whether the step may overcommit: run more tasks than it has CPUs for.
        self._may_overcommit = is_whole_job or "overcommit" in options or "overcommit" in job.details
        self._overlaps = bool({"overlap", "external-launcher", "interactive"} & set(options))
        self._rooms = self._all_rooms(call)
        self._count_nodes_and_tasks()
        self.programs = [list(argv)] * self.tasks
        if "multi-prog" in options:
            self.programs = tasks.programs(call, argv, self.tasks)
        if self._choose(self._rooms) is None and self._has_whole_nodes():
            self._may_overcommit = True
            self._rooms = {
                node: room._replace(cpus=max(room.cpus, self._per_task)) for node, room in self._rooms.items()
            }
        if self._choose(self._rooms) is None:
            raise Failed(f"srun: error: Unable to create step for job {job.id}: {self._misfit(call)}")

    def _has_whole_nodes(self) -> bool:
        """Whether a step may use any number of CPUs on the job's nodes.

        That is so if the job asked for whole nodes and the scenario describes no hardware, since the size of
        a node is then unknown.
        """
        asked_for_cpus = {"ntasks", "ntasks-per-node", "cpus-per-task"} & set(self.job.details)
        has_nodes = "nodes" in self.job.details and not asked_for_cpus
        return self._config.grants and (self.job.request.is_exclusive or has_nodes)

    def _all_rooms(self, call: Call) -> dict[int, _Room]:
        """What is free on each of the job's nodes that the step may use."""
        attempt, request = self.job.attempt, self.job.request
        excluded = set(shapes.listed_nodes(call, {"nodelist": self.options.get("exclude", "")}))
        listed = set() if self._is_whole_job else set(shapes.listed_nodes(call, self.options))
        nodes = list(attempt.places)[whole_number(self.options.get("relative", "0")) or 0 :]
        return {
            node: _Room(
                cpus, attempt.gpus.get(node, ()), request.memory_mb + cpus * request.memory_per_cpu_mb
            )
            for node, cpus, name in (
                (node, attempt.places[node], self._config.node(node).name) for node in nodes
            )
            if name in (listed or [name]) and name not in excluded
        }

    def _count_nodes_and_tasks(self) -> None:
        options, held = self.options, len(self.job.attempt.places)
        asked, most = shapes.parse_node_count(options.get("nodes", "0"))
        asked = max(asked, min(most, len(self._rooms), int(options.get("ntasks", most))))
        if asked > (count := int(options.get("ntasks", asked))):
            if not self._is_whole_job:  # otherwise the job's submission has warned already
                self.warning = (
                    f"srun: warning: can't run {count} processes on {asked} nodes, setting nnodes to {count}"
                )
            asked = count
        if asked > held:
            raise Failed(f"srun: error: Only allocated {held} nodes asked for {asked}")
        if self._is_whole_job:
            asked = held
        usual = (asked or len(self._rooms)) * (self._per_node or 1)
        if (self._is_whole_job and self.job.details["shape"].has_tasks) and not self._per_node:
            usual = self.job.details["shape"].tasks
        self.tasks = int(options.get("ntasks", usual))
        self._nodes = min(asked or len(self._rooms), self.tasks)
        if "external-launcher" in options:
            self.tasks = self._nodes
        if 0 < self._per_node * self._nodes < self.tasks and not self._is_whole_job:
            self.warning = (
                f"srun: warning: can't honor --ntasks-per-node set to {self._per_node} which doesn't match "
                f"the requested tasks {self.tasks} with the maximum number of requested nodes {self._nodes}. "
                "Ignoring --ntasks-per-node."
            )
        if self._is_packed and not asked and self._rooms:
            on_one = max(min(room.cpus for room in self._rooms.values()) // self._per_task, 1)
            self._nodes = min(self._nodes, -(-self.tasks // on_one))
        if self._gpus.in_all and not asked:
            self._nodes = min(self._nodes, self._gpus.in_all)

    def _misfit(self, call: Call) -> str:
        """Slurm's error message for a step that can never fit.

        The cause is found by trying again with unlimited memory, and then with unlimited GPUs.
        """
        rooms = self._rooms
        if not rooms:
            return resources.UNAVAILABLE
        if self._choose({node: room._replace(memory_mb=2**62) for node, room in rooms.items()}):
            return "Memory required by task is not available"
        if self._choose({node: room._replace(gpus=range(2**31)) for node, room in rooms.items()}):
            return gpus.INVALID
        if not self._config.grants and not self.job.request.is_exclusive:
            key = "system.slurm_conf" if self._config.is_own else "`exclusive` in system.partitions"
            call.queue.note(f"a step asked for more cores than its job has; {key} can give jobs whole nodes")
        return "More processors requested than permitted"

    def _gpus_for(self, count: int) -> int | None:
        """The GPUs that the step takes on a node with that many tasks.

        None means all that the job has there.
        """
        wanted = self._gpus
        if wanted.has_gpus:
            return max(wanted.per_task * count, wanted.per_node, -(-wanted.in_all // max(self._nodes, 1)))
        return (
            0
            # An option that asks for no GPUs, such as --gres=none, keeps the step from inheriting the job's.
            if set(gpus.OPTIONS) & set(self.options) and not wanted.others and not self._is_whole_job
            else None
        )

    def _memory_mb_for(self, count: int) -> int:
        """The memory that the step takes on a node with that many tasks.

        It is 0 if memory is not allocated.
        """
        if self._is_whole_job or not self._config.shares_memory:
            return 0
        per_cpu, per_node = (parse_memory_mb(self.options.get(name, "0")) for name in ("mem-per-cpu", "mem"))
        return per_node or per_cpu * count * self._per_task

    def _choose(self, rooms: Mapping[int, _Room]) -> dict[int, int] | None:
        """The number of tasks on each node, or None if there is not enough room."""
        per_task = 1 if "overcommit" in self.options else self._per_task
        free = {}
        for node, room in rooms.items():
            needs = self._gpus_for(1)
            has_gpus = len(room.gpus) >= (len(self._rooms[node].gpus) if needs is None else needs)
            if room.cpus >= per_task and has_gpus and room.memory_mb >= self._memory_mb_for(1):
                most = len(room.gpus) // self._gpus.per_task if self._gpus.per_task else room.cpus
                free[node] = min(room.cpus, most * per_task)
        roomy = sorted(free, key=lambda node: -free[node])
        chosen = {node: free[node] for node in sorted(roomy[: self._nodes])}
        room_for = sum(cpus // per_task for cpus in chosen.values())
        if not chosen or len(chosen) < self._nodes or (room_for < self.tasks and not self._may_overcommit):
            return None
        counts = shapes.task_counts(chosen, self.tasks, per_task, self._per_node, packs=self._is_packed)
        counts = tasks.in_planes(counts, self.options.get("distribution", ""), chosen, per_task)
        fits = all(rooms[node].memory_mb >= self._memory_mb_for(count) for node, count in counts.items())
        return counts if fits else None

    def others(self) -> list[Step]:
        """The running steps that this one may have to wait for."""
        return [step for step in self.job.attempt.steps if step.end_ns is None and step.number is not None]

    def step(self, number: int) -> Step | None:
        """Creates the step on free resources, or returns None while other steps hold what it needs."""
        options, rooms = self.options, dict(self._rooms)
        for other in () if self._overlaps else self.others():
            for node in () if other.overlaps else rooms.keys() & other.cpus.keys():
                cpus, free_gpus, memory_mb = rooms[node]
                free_gpus = [gpu for gpu in free_gpus if gpu not in other.gpus[node]]
                rooms[node] = _Room(cpus - other.cpus[node], free_gpus, memory_mb - other.memory_mb[node])
        if (counts := self._choose(rooms)) is None:
            return None
        is_exact = bool({"exact", "exclusive", "cpus-per-task"} & set(options)) and "whole" not in options
        return Step(
            number,
            options["job-name"],
            {
                node: min(count * self._per_task, rooms[node].cpus) if is_exact else rooms[node].cpus
                for node, count in counts.items()
            },
            self.tasks,
            gpus={node: rooms[node].gpus[: self._gpus_for(count)] for node, count in counts.items()},
            memory_mb={node: self._memory_mb_for(count) for node, count in counts.items()},
            nodes_of_tasks=tasks.nodes_of_tasks(counts, options.get("distribution", "block")),
            overlaps=self._overlaps,
        )
