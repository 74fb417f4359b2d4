"""srun and salloc: they last while their processes run, and may hold a job of their own meanwhile."""

import errno
import os
import signal
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePath

from chaos._schedulers.call import Call, Failed, Reply, Rest, whole_number
from chaos._schedulers.files import Files
from chaos._schedulers.jobs import OUT_OF_MEMORY, Exit, Job, Step, Work
from chaos._schedulers.node_names import expanded, node_list, node_name, ranges
from chaos._schedulers.options import Options
from chaos._schedulers.processes import Launch, Output
from chaos._schedulers.slurm import (
    daemons,
    notation,
    resources,
    sbatch,
    submission,
    surroundings,
    tasks,
    times,
)
from chaos._schedulers.slurm.refusal import ALREADY_DONE, INVALID_ID
from chaos._units import SECOND_NS

# Inside a job, srun takes these variables for options that it is not given.
_INHERITED = {
    "SLURM_NTASKS": "ntasks",
    "SLURM_CPUS_PER_TASK": "cpus-per-task",
    "SRUN_CPUS_PER_TASK": "cpus-per-task",
    "SLURM_NTASKS_PER_NODE": "ntasks-per-node",
    "SLURM_EXPORT_ENV": "export",
    "SRUN_EXPORT_ENV": "export",
    "SLURM_KILL_BAD_EXIT": "kill-on-bad-exit",
    "SLURM_OVERLAP": "overlap",
    "SLURM_EXACT": "exact",
    "SLURM_GPUS_PER_TASK": "gpus-per-task",
    "SLURM_LABELIO": "label",
    "SLURM_DISTRIBUTION": "distribution",
}
# These are found on no PATH.
_SIMULATED = (
    "sbatch", "squeue", "sacct", "scancel", "scontrol", "sinfo", "srun", "salloc", "sacctmgr", "sshare",
    "sstat", "sprio",
)  # fmt: skip
_MPI_TYPES = ("none", "pmix", "cray_shasta", "pmi2")
_ENDING = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)
# For --label: runs "$@" with its number, $0, before each line. The labeller must outlast signals.
_LABELLER = """label() { trap '' HUP INT TERM USR1 USR2; exec stdbuf -oL sed "s/^/$0: /"; }
exec "$@" > >(label) 2> >(label >&2)"""


def srun(call: Call) -> Reply:
    given, argv = submission.OPTIONS["srun"].of(call, stop_at_operand=True)
    inherited = Options()
    for variable, name in _INHERITED.items():
        if variable in call.env and not (name == "ntasks-per-node" and {"ntasks", "nodes"} & set(given)):
            inherited.add(name, call.env[variable])
    number = given.get("jobid") or call.env.get("SLURM_JOB_ID") or call.env.get("SLURM_JOBID")
    variables = Options() if number else submission.from_environment(call, "SLURM_")
    options = submission.merged(call, variables, inherited, given)
    if ":" in argv:
        raise call.not_simulated("heterogeneous step", " ".join(argv))
    if options.get("mpi") == "list":
        return Reply(["MPI plugin types are...\n", *(f"\t{name}\n" for name in _MPI_TYPES)])
    if not argv and "test-only" not in options:
        raise Failed("srun: fatal: No command given to execute.")
    options.setdefault("job-name", PurePath(argv[0]).name if argv else "allocation")
    client = _Srun(call, options, argv)
    if number:
        resources.gpu_counts(call, options)  # which refuses GPUs on a cluster that has none
        client.join(_allocation(call, number))
        return Reply(rest=client)
    job, warning = submission.job_for(call, options)
    if "test-only" in options:
        return Reply(error=sbatch.forecast(call, job))
    client.submit(job)
    return Reply(error=warning, rest=client)


def salloc(call: Call) -> Reply:
    given, argv = submission.OPTIONS["salloc"].of(call, stop_at_operand=True)
    options = submission.merged(call, submission.from_environment(call, "SALLOC_"), given)
    options.setdefault("job-name", "no-shell" if "no-shell" in options else "interactive")
    job, warning = submission.job_for(call, options)
    client = _Salloc(call, options, argv or [call.env.get("SHELL", "/bin/sh")])
    client.submit(job)
    return Reply(error=warning, rest=client)


def _allocation(call: Call, number: str) -> Job:
    check = f"\nsrun: Check SLURM_JOB_ID environment variable. Expired or invalid job {number}"
    unconfirmed = f"srun: error: Unable to confirm allocation for job {number}: "
    daemons.ask_controller(call, unconfirmed, cause=daemons.NO_CONTROLLER + check)
    jobs = [job for job in call.queue.find(whole_number(number) or 0) if str(job.id) == number]
    if not jobs or not call.queue.is_remembered(jobs[0]):
        raise Failed(unconfirmed + INVALID_ID + check)
    if jobs[0].state == "PENDING":
        raise Failed(f"{unconfirmed}Job is pending execution{check}")
    if jobs[0].state != "RUNNING":
        raise Failed(f"srun: error: Slurm job {number} has expired{check}")
    return jobs[0]


def _why_not_runnable(files: Files, program: str, cwd: Path, env: Mapping[str, str]) -> int:
    """The error that execve would give, or 0."""
    folders = ["."] if "/" in program else [*os.get_exec_path(env), "."]
    found = (files.status(cwd / folder / program) for folder in folders)
    if program in _SIMULATED or any(status and status.is_file and status.mode & 0o111 for status in found):
        return 0
    return errno.EACCES if "/" in program and files.status(cwd / program) else errno.ENOENT


def _exit_code(exit_: Exit) -> int:
    if exit_ == OUT_OF_MEMORY:
        return 1
    return 128 + exit_.signal if exit_.signal else exit_.code


def _how(exit_: Exit) -> str | None:
    if exit_ == OUT_OF_MEMORY:
        return "Out Of Memory"
    return signal.strsignal(exit_.signal) if exit_.signal else f"Exited with exit code {exit_.code}"


class _Client(Rest, Work):
    """A command that asks for a job of its own, and waits until that has its nodes."""

    job: Job

    def __init__(self, call: Call, options: Options, argv: Sequence[str]) -> None:
        super().__init__()
        self.call, self.queue, self.options, self.argv = call, call.queue, options, argv
        self._has_waited = False

    def tell(self, news: str) -> None:
        if "quiet" not in self.options:
            self.warn(f"{self.call.name}: {news}")

    def submit(self, job: Job) -> None:
        self.job, job.work, job.arguments = job, self, self.argv
        job.details["command"] = self.argv[0]
        self.queue.submit(job)
        self.queue.watch_deadline(job)
        job.watchers.append(lambda: self.end(1))
        patience_s = whole_number(self.options.get("immediate", ""))
        self.queue.cluster.call_at(
            self.queue.now_ns + (patience_s or 0) * SECOND_NS + 1, self._see_if_waiting
        )

    def _see_if_waiting(self) -> None:
        if self.job.state != "PENDING":
            return
        if "immediate" in self.options:
            self.warn(submission.REFUSAL[self.call.name] + "Requested nodes are busy")
            self.end(1)
            return self.queue.cancel(self.job)
        self._has_waited = True
        if self.job.hold:
            self.tell("Job is in held state, pending scheduler release")
        if self.call.name == "salloc":
            self.tell(f"Pending job allocation {self.job.id}")
        self.tell(f"job {self.job.id} queued and waiting for resources")

    def notify(self, job: Job, message: str) -> None:
        self.tell(message)

    def fail(self, job: Job, exit_: Exit, last_words: str | None) -> None:
        if last_words:
            self.warn(last_words)

    def prepare(self, job: Job) -> None:
        if self._has_waited:
            self.tell(f"job {job.id} has been allocated resources")

    def interrupt(self, job: Job, state: str) -> None:
        if job.start_ns is None:
            self.tell("Job has been cancelled")
            self.warn(submission.REFUSAL[self.call.name] + ALREADY_DONE)


class _Salloc(_Client):
    """Runs a command where its caller is, with the job's variables."""

    _command: Step | None = None  # no step of the job: Slurm does not know of it

    def begin(self, job: Job) -> None:
        self.tell(f"Granted job allocation {job.id}")
        self.tell(f"Nodes {node_list(job.attempt.places)} are ready for job")
        if "no-shell" in self.options:
            return self.end(0)
        env = {**self.call.env, **surroundings.of_allocation(self.call, job)}
        if _why_not_runnable(self.queue.files, self.argv[0], Path(job.details["chdir"]), env) == errno.ENOENT:
            self.warn(f'salloc: error: _fork_command: Unable to find command "{self.argv[0]}"')
            return self._relinquish([Exit(1)])
        job.watchers.pop()  # the command goes on, even if the job is taken away
        self._command = Step(None, job.name, {})
        self.queue.steps.open(self._command, self._relinquish)
        launch = Launch(job, None, self.argv, env, Path(job.details["chdir"]), caller=self.call.caller)
        self.queue.steps.launch(self._command, [launch])

    def _relinquish(self, exits: Sequence[Exit]) -> None:
        if self.job.state == "RUNNING":
            self.tell(f"Relinquishing job allocation {self.job.id}")
            self.queue.finish(self.job, exits[0])
        self.end(_exit_code(exits[0]))

    def interrupt(self, job: Job, state: str) -> None:
        self.tell(f"Job allocation {job.id} has been revoked.")
        if self._command and "kill-command" in self.options:
            number = notation.parse_signal(self.options["kill-command"]) or signal.SIGTERM
            self.queue.steps.signal(self._command, number)

    def signal(self, number: int) -> None:
        if self._command is None:
            return super().signal(number)
        self.queue.steps.signal(self._command, number)

    def kill(self) -> None:
        if not self.is_over:
            self.queue.cancel(self.job)
        if self._command:
            self.queue.steps.end(self._command, Exit(signal=signal.SIGKILL))


class _Srun(_Client):
    """Runs one step, in a job of its own or in the one that its caller belongs to."""

    _step: Step | None = None
    _counts: Mapping[int, int]  # tasks, by node
    _nodes_of_tasks: Sequence[int]
    _is_step_delayed = _is_trying = _is_doomed = False

    def join(self, job: Job) -> None:
        self.job = job
        self._lay_out()  # which refuses a step that could never fit
        self._try_step()

    def begin(self, job: Job) -> None:
        job.watchers.pop()  # from here on, the step's end is the command's
        try:
            self._lay_out()
        except Failed as failure:
            self.warn(str(failure))
            self.end(1)
            return self.queue.finish(job, Exit(1))
        self._try_step()

    def fail(self, job: Job, exit_: Exit, last_words: str | None) -> None:
        super().fail(job, exit_, last_words)
        if exit_ == OUT_OF_MEMORY and self._step is None:  # the duration stands for the work of its step
            self._is_doomed = True
            self.begin(job)

    def _lay_out(self) -> None:
        """Decides the step's numbers of nodes and tasks."""
        options, places = self.options, self._usable(self.job.attempt.places)
        per_node, self._per_task = (
            int(options.get("ntasks-per-node", 0)),
            int(options.get("cpus-per-task", 1)),
        )
        asked, _ = resources.parse_node_count(options.get("nodes", "0"))
        if asked > (count := int(options.get("ntasks", asked))):
            if self.job.work is not self:  # else it has been said
                self.warn(
                    f"srun: warning: can't run {count} processes on {asked} nodes, setting nnodes to {count}"
                )
            asked = count
        if asked > len(self.job.attempt.places):
            raise Failed(
                f"srun: error: Only allocated {len(self.job.attempt.places)} nodes asked for {asked}"
            )
        self._tasks = int(options.get("ntasks", (asked or len(places)) * (per_node or 1)))
        self._nodes = min(asked or len(places), self._tasks)
        self._programs = [list(self.argv)] * self._tasks
        if "multi-prog" in options:
            self._programs = tasks.programs(self.call, self.argv, self._tasks)
        if not places or self._choose(places) is None:
            cause = "More processors requested than permitted" if places else resources.UNAVAILABLE
            raise Failed(f"srun: error: Unable to create step for job {self.job.id}: {cause}")

    def _usable(self, places: Mapping[int, int]) -> dict[int, int]:
        try:
            listed, excluded = (expanded(self.options.get(name, "")) for name in ("nodelist", "exclude"))
        except ValueError:
            return {}
        nodes = list(places)[whole_number(self.options.get("relative", "0")) or 0 :]
        names = {node: node_name(node) for node in nodes}
        return {
            node: places[node]
            for node, name in names.items()
            if name in (listed or [name]) and name not in excluded
        }

    def _choose(self, free: Mapping[int, int]) -> dict[int, int] | None:
        """Tasks by node, if these free processors are enough."""
        per_task = 1 if "overcommit" in self.options else self._per_task
        roomy = sorted((node for node in free if free[node] >= per_task), key=lambda node: -free[node])
        chosen = {node: free[node] for node in sorted(roomy[: self._nodes])}
        room = sum(cpus // per_task for cpus in chosen.values())
        is_lax = "overcommit" in self.options or self.job.work is self or "overcommit" in self.job.details
        if len(chosen) < self._nodes or (room < self._tasks and not is_lax):
            return None
        return resources.task_counts(
            chosen, self._tasks, per_task, int(self.options.get("ntasks-per-node", 0))
        )

    def _try_step(self) -> None:
        """A step waits while others hold the processors that it needs."""
        job, options = self.job, self.options
        if self.is_over:
            return
        if job.state != "RUNNING":
            self.warn(f"srun: error: Unable to create step for job {job.id}: {ALREADY_DONE}")
            return self.end(1)
        free = self._usable(job.attempt.places)
        others = [step for step in job.attempt.steps if step.end_ns is None and step.number is not None]
        for other in () if "overlap" in options else others:
            free |= {
                node: free[node] - cpus
                for node, cpus in other.cpus.items()
                if node in free and not other.overlaps
            }
        if (counts := self._choose(free)) is None:
            self._is_step_delayed = True
            for other in others:
                other.watchers.append(self._try_again)
            self._is_trying = True
            return
        is_exact = bool({"exact", "exclusive", "cpus-per-task"} & set(options)) and "whole" not in options
        cpus = {
            node: min(count * self._per_task, free[node]) if is_exact else free[node]
            for node, count in counts.items()
        }
        number = sum(step.number is not None for step in job.attempt.steps)
        self._counts = counts
        self._nodes_of_tasks = tasks.nodes_of_tasks(counts, options.get("distribution", "block"))
        self._step = Step(number, options["job-name"], cpus, self._tasks, overlaps="overlap" in options)
        self._run(self._step)

    def _try_again(self) -> None:
        if self._is_trying:
            self._is_trying = False
            self.queue.cluster.call_at(0, self._try_step)

    def _run(self, step: Step) -> None:
        queue, job, options = self.queue, self.job, self.options
        if self._is_step_delayed:
            self.tell(f"Step created for StepId={job.id}.{step.number}")
        queue.open_step(
            job, step, self._step_ends, kills_on_failure=options.get("kill-on-bad-exit", "0") != "0"
        )
        if not self._is_doomed:
            queue.cluster.start_step(job, step, partial(self._launch, step))
        if job.work is not self and (limit_ns := times.parse_limit_ns(options.get("time", "0"))):
            time_out = partial(queue.steps.end, step, Exit(signal=signal.SIGTERM))
            timer = queue.cluster.call_at(queue.now_ns + limit_ns, time_out)
            step.watchers.append(partial(queue.cluster.cancel_call, timer))

    def _launch(self, step: Step) -> None:
        queue, launches = self.queue, self._launches(step)
        for program in dict.fromkeys(argv[0] for argv in self._programs):
            if code := _why_not_runnable(self.queue.files, program, launches[0].cwd, launches[0].env):
                shown = (
                    f"{launches[0].cwd}/{program}" if code == errno.EACCES and program[0] != "/" else program
                )
                self.warn(surroundings.complaint(min(step.cpus), f"execve(): {shown}: {os.strerror(code)}"))
                return queue.steps.end(step, Exit(code))
        queue.steps.launch(step, launches)

    def _launches(self, step: Step) -> list[Launch]:
        call, job, options, counts = self.call, self.job, self.options, self._counts
        cwd = Path(call.cwd, options.get("chdir", ""))
        env = surroundings.exported(call.env, options.get("export", ""))
        if job.work is self or "SLURM_JOB_ID" not in env:
            env |= surroundings.of_allocation(call, job) | {"SLURM_JOB_GROUP": self.queue.user}
        per_node = surroundings.repeated(counts.values())
        if "preserve-env" not in options:
            env |= dict.fromkeys(("SLURM_NTASKS", "SLURM_NPROCS"), str(step.tasks))
            env |= {"SLURM_NNODES": str(len(counts)), "SLURM_TASKS_PER_NODE": per_node}
        env |= {"SLURM_CPUS_PER_TASK": options["cpus-per-task"]} if "cpus-per-task" in options else {}
        env |= {"SLURMD_DEBUG": "2", "SLURM_LAUNCH_NODE_IPADDR": "127.0.0.1"}
        env |= dict.fromkeys(("SLURM_STEP_ID", "SLURM_STEPID"), str(step.number))
        env |= {"SLURM_STEP_NODELIST": node_list(counts), "SLURM_STEP_NUM_NODES": str(len(counts))}
        env |= {"SLURM_STEP_NUM_TASKS": str(step.tasks), "SLURM_STEP_TASKS_PER_NODE": per_node}
        if job.work is not self:
            usual = "block" if step.tasks > len(counts) else "cyclic"
            env["SLURM_DISTRIBUTION"] = options.get("distribution", usual)
        neighbours: dict[int, list[int]] = {node: [] for node in counts}
        for task, node in enumerate(self._nodes_of_tasks):
            neighbours[node].append(task)
        gpus_each, launches = resources.gpu_counts(call, options)["gpus-per-task"], []
        for task, node in enumerate(self._nodes_of_tasks):
            label = ["bash", "-c", _LABELLER, f"{task:{len(str(step.tasks - 1))}}"] * ("label" in options)
            own = surroundings.of_process(call, job, step, node, task, neighbours[node])
            own |= surroundings.own_gpus(
                job.attempt.gpus.get(node, ()), neighbours[node].index(task), gpus_each
            )
            argv = [*label, *self._programs[task]]
            launch = Launch(job, node_name(node), argv, env | own, cwd, caller=call.caller)
            launches.append(self._redirected(launch, step, node, task))
        return launches

    def _redirected(self, launch: Launch, step: Step, node: int, task: int) -> Launch:
        job = self.job
        letters = {"N": node_name(node), "n": list(step.cpus).index(node), "t": task, "s": step.number}
        letters["J"] = f"{job.id}.{step.number}"

        def file(option: str) -> Path | None:
            pattern = self.options.get(option, "all")
            if pattern == "all" or pattern.isdecimal():
                return None
            return surroundings.file_name(
                str(launch.cwd / pattern) if pattern != "none" else pattern, job, self.queue.user, **letters
            )

        def output(path: Path | None) -> Output | None:
            return Output(path, self.options.get("open-mode", "t")[0] not in "aA") if path else None

        out, err = file("output"), file("error") or file("output")
        for path in filter(None, (out, err)):
            self.queue.steps.can_write(path, str(launch.node))
        return replace(launch, stdin=file("input"), stdout=output(out), stderr=output(err))

    def _step_ends(self, exits: Sequence[Exit]) -> None:
        step, job = self._step, self.job
        assert step is not None
        if step.last_words:
            self.warn(step.last_words)
        if step.exit == OUT_OF_MEMORY:
            self.warn(surroundings.out_of_memory(job, step))
        elif job.state != "RUNNING" or step.is_cancelled_by_user:
            state = "CANCELLED" if job.holding is None else job.holding.state
            self.tell("Job step aborted: Waiting up to 32 seconds for job step to finish.")
            self.warn(
                surroundings.cancellation(self.call, f"STEP {job.id}.{step.number}", min(step.cpus), state)
            )
        for node in self._counts:
            own = {task: exit_ for task, exit_ in enumerate(exits) if self._nodes_of_tasks[task] == node}
            for exit_ in dict.fromkeys(one for one in own.values() if not one.is_success):
                alike = [task for task, one in own.items() if one == exit_]
                how = _how(exit_)
                self.warn(
                    f"srun: error: {node_name(node)}: task{'s' * (len(alike) > 1)} {ranges(alike)}: {how}"
                )
        worst = step.exit or Exit(signal=signal.SIGKILL)
        if (
            worst.signal in (signal.SIGKILL, signal.SIGTERM)
            and job.state == "RUNNING"
            and not step.is_cancelled_by_user
        ):
            self.tell(f"Force Terminated StepId={job.id}.{step.number}")
        if job.work is self:
            self.queue.finish(job, worst)
        self.end(_exit_code(worst))

    def signal(self, number: int) -> None:
        """Passes the signal on, but for one that asks srun to end, which kills the step."""
        if self._step is None:
            return super().signal(number)
        if number not in _ENDING:
            return self.queue.steps.signal(self._step, number)
        self.tell("forcing job termination")
        self.kill()

    def kill(self) -> None:
        """In a job that is being stopped, the step has had its own signal, and keeps its time to end."""
        if self._step is None:
            self.is_over = True
            if self.job.work is self:
                self.queue.cancel(self.job)
        elif self.job.state == "RUNNING" and self._step.end_ns is None:
            self._step.is_cancelled_by_user = True
            self.queue.steps.end(self._step, Exit(signal=signal.SIGKILL))
