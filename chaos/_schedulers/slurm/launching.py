"""Builds the command line, environment and standard streams of each task that srun starts."""

import errno
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from chaos._schedulers.call import Call
from chaos._schedulers.jobs import Step
from chaos._schedulers.processes import PMI_FD, THIS_NODE, Launch, Output, on_node
from chaos._schedulers.slurm import gpus, pmi, surroundings
from chaos._schedulers.slurm.layout import Layout

# A bash wrapper for --label. It runs the task ("$@"), and prefixes each line of output with the task's number
# ($0). The prefixing process ignores signals, so that it still passes on a dying task's output.
_LABELLER = """label() { trap '' HUP INT TERM USR1 USR2; exec stdbuf -oL sed "s/^/$0: /"; }
exec "$@" > >(label) 2> >(label >&2)"""
# Two bash scripts that copy srun's standard input to every task. _COPIER tees it into one FIFO for each task,
# and _READER runs a task with its FIFO ($0) as input. Both call mkfifo, since either may start first.
_READER = 'command -p mkfifo "$0" 2>/dev/null; exec "$@" <"$0"'
_COPIER = """exec >/dev/null 2>&1; trap '' PIPE; mkfifo "$@"; exec tee "$@" """
_NOWHERE = Path(os.devnull)


def why_not_runnable(call: Call, program: str, launch: Launch) -> int:
    """The error that execve would give, or 0."""

    def status(path: Path) -> int | None:
        found = call.queue.files.status(on_node(launch.cwd / path, launch.node or call.node))
        return found.mode * found.is_file if found else None

    folders = ["."] if "/" in program else [*launch.env.get("PATH", ".").split(os.pathsep), "."]
    if program in call.provided or any((status(Path(folder, program)) or 0) & 0o111 for folder in folders):
        return 0
    return errno.EACCES if "/" in program and status(Path(program)) is not None else errno.ENOENT


class Tasks:
    """All the tasks of one `srun`.

    In a heterogeneous job, srun has one step in each component that it uses, and task numbers run on from one
    step to the next.
    """

    def __init__(self, call: Call, steps: Mapping[Step, Layout], has_own_job: bool) -> None:
        self._call, self._steps, self._has_own_job = call, steps, has_own_job
        self._config, self._first = call.queue.config, next(iter(steps.values()))
        self.nodes = [node for step in steps for node in step.nodes_of_tasks]  # of each task
        self._counts = Counter(self.nodes)
        self._places = {node: place for place, node in enumerate(self._counts)}
        self._job = (self._first.job.components or [self._first.job])[0]
        self._folder = surroundings.local_folder(call, self._job)
        self.name = f"{self._job.id}.{next(iter(steps)).number}"
        self.complaints: list[str] = []  # slurmstepd's error messages, for srun to print
        self._fifos: list[Path] = []

    def launches(self, step: Step, server: pmi.Server | None) -> list[Launch]:
        call, layout = self._call, self._steps[step]
        job, options, env = layout.job, layout.options, self._environment(layout)
        first = sum(other.tasks for other in list(self._steps)[: list(self._steps).index(step)])
        neighbours: dict[int, list[int]] = {node: [] for node in step.cpus}
        for task, node in enumerate(step.nodes_of_tasks, first):
            neighbours[node].append(task)
        binding, launches = gpus.binding(call, options), []
        for task, node in enumerate(step.nodes_of_tasks, first):
            name = self._config.node(node).name
            bound_to = gpus.of_task(step.gpus[node], neighbours[node].index(task), binding)
            own = surroundings.for_process(call, env, job, step, node, task, neighbours[node], bound_to)
            own["SLURM_NODEID"] = str(self._places[node])
            if server:
                values = {"FD": PMI_FD, "RANK": task, "SIZE": len(self.nodes), "JOBID": self.name}
                own |= {f"PMI_{key}": str(value) for key, value in values.items()}
            cwd = on_node(Path(call.cwd, options.get("chdir", "")), name)
            stdin, reader = self._input(layout, step, cwd, node, task)
            width = len(str(len(self.nodes) - 1))
            label = ["bash", "-c", _LABELLER, f"{task:{width}}"] * ("label" in options)
            out, err = self._outputs(layout, step, cwd, node, task)
            cwd, complaint = surroundings.working_folder(call.queue.files, cwd, name)
            self.complaints += [complaint] if complaint else []
            launches.append(
                Launch(
                    job,
                    name,
                    [*reader, *label, *layout.programs[task - first]],
                    own,
                    cwd,
                    None,
                    stdin,
                    out,
                    err,
                    surroundings.limits(call, options),
                    partial(server.hear, task) if server else None,
                    call.caller,
                )
            )
        return launches

    def copier(self) -> Launch | None:
        """The helper process that copies srun's standard input to the tasks, or None if none is needed.

        Call it only after `launches` has been called for every step.
        """
        argv = ["bash", "-c", _COPIER, "srun", *map(str, self._fifos)]
        launch = Launch(self._job, None, argv, {"PATH": os.defpath}, Path("/"), caller=self._call.caller)
        return launch if self._fifos else None

    def _environment(self, layout: Layout) -> dict[str, str]:
        call, options, counts = self._call, layout.options, self._counts
        env = surroundings.exported(call.env, options.get("export", ""), logs_in=False) | self._folder
        if self._has_own_job or "SLURM_JOB_ID" not in env:
            env |= surroundings.of_allocation(call, self._job) | {"SLURM_JOB_GROUP": call.queue.user}
        per_node, tasks, names = (
            surroundings.repeated(counts.values()),
            len(self.nodes),
            self._config.node_list(counts),
        )
        if "preserve-env" not in options:
            env |= dict.fromkeys(("SLURM_NTASKS", "SLURM_NPROCS"), str(tasks))
            env |= {"SLURM_NNODES": str(len(counts)), "SLURM_TASKS_PER_NODE": per_node}
        if len(self._steps) > 1:
            env |= dict.fromkeys(("SLURM_JOB_NODELIST", "SLURM_NODELIST"), names)
            env["SLURM_JOB_NUM_NODES"] = str(len(counts))
        if layout.job is not self._job:
            env.pop("SLURM_CPUS_PER_TASK", None)
        env |= {"SLURM_CPUS_PER_TASK": options["cpus-per-task"]} if "cpus-per-task" in options else {}
        env |= {"SLURMD_DEBUG": "2", "SLURM_LAUNCH_NODE_IPADDR": "127.0.0.1"}
        env |= dict.fromkeys(("SLURM_STEP_ID", "SLURM_STEPID"), self.name.partition(".")[2])
        env |= {"SLURM_STEP_NODELIST": names, "SLURM_STEP_NUM_NODES": str(len(counts))}
        env |= {"SLURM_STEP_NUM_TASKS": str(tasks), "SLURM_STEP_TASKS_PER_NODE": per_node}
        if not self._has_own_job:
            env["SLURM_DISTRIBUTION"] = options.get(
                "distribution", "block" if tasks > len(counts) else "cyclic"
            )
        return env

    def _file(self, option: str, layout: Layout, step: Step, cwd: Path, node: int, task: int) -> Path | None:
        """The file for one stream of a task, or None for srun's own.

        If the option's value is a number, that task gets srun's stream, and the others get /dev/null.
        """
        pattern, name = layout.options.get(option, "all"), self._config.node(node).name
        if pattern == "all" or pattern.isdecimal():
            return None if pattern in ("all", str(task)) else _NOWHERE
        letters = {"N": name, "n": self._places[node], "t": task, "s": step.number}
        letters["J"] = f"{layout.job.id}.{step.number}"
        whole = pattern if pattern == "none" else str(cwd / pattern)
        return on_node(surroundings.file_name(whole, layout.job, self._call.queue.user, **letters), name)

    def _input(
        self, layout: Layout, step: Step, cwd: Path, node: int, task: int
    ) -> tuple[Path | None, Sequence[str]]:
        """The file that a task reads, and any words that go before its command to feed it."""
        source = self._call.input_from
        if (file := self._file("input", layout, step, cwd, node, task)) or not source:
            return file, ()
        # A lone task can read srun's input directly, unless data is waiting in a stream ("-"). The real srun
        # consumes all of that, even if the task reads none, which ends a `while read` loop around it.
        if len(self.nodes) == 1 and source != "-":
            return None, ()
        if source not in "-|":  # it is a file; see `Call.input_from`
            return Path(source), ()
        folder = self._folder["SLURM_TMPDIR"].replace(THIS_NODE, self._config.node(self.nodes[0]).name)
        self._fifos.append(Path(folder).with_name(f"input.{self.name}.{len(self._job.attempts)}.{task}"))
        return _NOWHERE, ["bash", "-c", _READER, str(self._fifos[-1])]

    def _outputs(self, layout: Layout, step: Step, cwd: Path, node: int, task: int) -> list[Output | None]:
        out, err = (self._file(option, layout, step, cwd, node, task) for option in ("output", "error"))
        paths = out, err if "error" in layout.options else out
        for path in filter(None, paths):
            self._call.queue.steps.can_write(path, self._config.node(node).name)
        truncates = not surroundings.appends(self._call, layout.options)
        return [Output(path, truncates) if path else None for path in paths]
