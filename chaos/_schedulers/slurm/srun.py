"""srun, which runs tasks as a job step: in the caller's job if there is one, or else in a new job."""

import errno
import os
import signal
from collections.abc import Sequence
from functools import partial
from pathlib import PurePath

from chaos._schedulers.call import Call, Failed, Reply, whole_number
from chaos._schedulers.jobs import OUT_OF_MEMORY, Exit, Job, Step
from chaos._schedulers.node_names import ranges
from chaos._schedulers.options import Options
from chaos._schedulers.slurm import gpus, notation, pmi, sbatch, shapes, submission, surroundings, times
from chaos._schedulers.slurm.allocations import Client, exit_code, running_job
from chaos._schedulers.slurm.launching import Tasks, why_not_runnable
from chaos._schedulers.slurm.layout import Layout
from chaos._schedulers.slurm.refusal import ALREADY_DONE
from chaos._units import SECOND_NS

# The variables from which srun takes options that it is not given. Inside a job, most are set by the job.
_INHERITED = {
    "SLURM_NTASKS": "ntasks",
    "SLURM_CPUS_PER_TASK": "cpus-per-task",
    "SRUN_CPUS_PER_TASK": "cpus-per-task",
    "SLURM_NTASKS_PER_NODE": "ntasks-per-node",
    "SLURM_NTASKS_PER_GPU": "ntasks-per-gpu",
    "SLURM_EXPORT_ENV": "export",
    "SRUN_EXPORT_ENV": "export",
    "SLURM_KILL_BAD_EXIT": "kill-on-bad-exit",
    "SLURM_OVERLAP": "overlap",
    "SLURM_OVERCOMMIT": "overcommit",
    "SLURM_EXACT": "exact",
    "SLURM_GPUS_PER_TASK": "gpus-per-task",
    "SLURM_GPU_BIND": "gpu-bind",
    "SLURM_TRES_BIND": "tres-bind",
    "SLURM_MEM_PER_CPU": "mem-per-cpu",
    "SLURM_MEM_PER_GPU": "mem-per-gpu",
    "SLURM_MEM_PER_NODE": "mem",
    "SLURM_LABELIO": "label",
    "SLURM_DISTRIBUTION": "distribution",
    "SLURM_OPEN_MODE": "open-mode",
    "SLURM_MPI_TYPE": "mpi",
    "SLURM_WAIT": "wait",
    "SRUN_INPUT": "input",
    "SRUN_OUTPUT": "output",
    "SRUN_ERROR": "error",
}
# In a heterogeneous job, each component after the first has a variable of its own for these options.
_BY_COMPONENT = ("ntasks", "cpus-per-task", "ntasks-per-node", "ntasks-per-gpu", "gpus-per-task")
_ENDING = (signal.SIGHUP, signal.SIGQUIT, signal.SIGTERM)
_LAST_MOMENT_NS = SECOND_NS // 100  # between the SIGINT that aborts a step and its SIGKILL
_ABORTED = "Job step aborted: Waiting up to 32 seconds for job step to finish."
_KILLED = Exit(signal=signal.SIGKILL)


def srun(call: Call) -> Reply:
    typed = submission.read_components(call)
    number = typed[0][0].get("jobid") or call.env.get("SLURM_JOB_ID") or call.env.get("SLURM_JOBID")
    components = [_options(call, given, bool(number)) for given, _ in typed]
    if components[0].get("mpi") == "list":
        return Reply(["MPI plugin types are...\n\tnone\n\tpmi2\n"])
    _check_mpi(call, components[0].get("mpi", "none"))
    # A component without a command has that of the next.
    argvs = [next((argv for _, argv in typed[place:] if argv), []) for place in range(len(typed))]
    if not argvs[-1] and "test-only" not in components[0]:
        raise Failed("srun: fatal: No command given to execute.")
    if number and "test-only" not in components[0]:
        gpus.asked(call, components[0])  # called only to refuse GPUs on a cluster that has none
        job = running_job(call, number)
        parts = [
            (one, _options(call, given, True, place), argv)
            for (given, _), argv, groups in zip(typed, argvs, _groups(call, job, components), strict=True)
            for place, one in groups
        ]
        client = _Srun(call, parts, has_own_job=False)
        client.join()
        return Reply(rest=client)
    for options, argv in zip(components, argvs, strict=True):
        options.setdefault("job-name", PurePath(argv[0]).name if argv else "allocation")
    jobs, warning = submission.jobs_for(call, components)
    if "test-only" in components[0]:
        return Reply(error=sbatch.forecast(call, jobs[0]))
    client = _Srun(call, list(zip(jobs, components, argvs, strict=True)), has_own_job=True)
    client.submit(jobs)
    return Reply(error=warning, rest=client)


def _options(call: Call, given: Options, is_in_job: bool, component: int | None = None) -> Options:
    """Merges the command line's options (`given`) over those from environment variables.

    A variable is ignored if the command line has a conflicting option, such as another way to ask for memory.
    """
    overruled = {"ntasks-per-node"} if {"ntasks", "nodes"} & set(given) else set()
    for alike in (shapes.MEMORY_OPTIONS, (*gpus.OPTIONS, "ntasks-per-gpu")):
        overruled |= set(alike) if set(alike) & set(given) else set()
    inherited = Options()
    for variable, name in _INHERITED.items():
        if component and variable.startswith("SLURM_") and name in (*_BY_COMPONENT, *shapes.MEMORY_OPTIONS):
            variable += f"_HET_GROUP_{component}"
        if variable in call.env and name not in overruled:
            inherited.add(name, call.env[variable])
    if len(set(shapes.MEMORY_OPTIONS) & set(inherited)) > 1:
        raise Failed(
            "srun: fatal: SLURM_MEM_PER_CPU, SLURM_MEM_PER_GPU, and SLURM_MEM_PER_NODE are mutually "
            "exclusive."
        )
    variables = Options() if is_in_job else submission.from_environment(call, "SLURM_", given)
    return submission.merged(call, variables, inherited, given)


def _check_mpi(call: Call, name: str) -> None:
    if name.startswith("pmix") or name == "cray_shasta":
        raise call.not_simulated("MPI plug-in", name, ["pmi2", "none"])
    if name not in ("none", "pmi2", "openmpi"):
        lines = (
            f"Couldn't find the specified plugin name for mpi/{name} looking at all files",
            f"cannot find mpi plugin for mpi/{name}",
            f"MPI: Cannot create context for mpi/{name}",
            "MPI: Unable to load any plugin",
            f"Invalid MPI type '{name}', --mpi=list for acceptable types",
        )
        raise Failed("\n".join(f"srun: error: {line}" for line in lines))


def _groups(call: Call, job: Job, components: Sequence[Options]) -> list[list[tuple[int, Job]]]:
    """For each part of the command line, the components of the job in which it runs."""
    jobs = job.components or [job]
    if components[1:] and not job.components:
        raise call.not_simulated("heterogeneous step in a plain job,", " ".join(call.args))
    found = []
    for place, options in enumerate(components):
        usual = place if components[1:] else list(jobs).index(job)
        try:
            # Slurm allows at most 128 components.
            places = notation.parse_range(options.get("het-group", str(usual)), 128)
        except ValueError:
            raise Failed(f"srun: error: Invalid --het-group specification: {options['het-group']}") from None
        if places[-1] >= len(jobs):
            raise Failed(
                "srun: error: Requested het-group offset exceeds highest hetjob index "
                f"({places[-1]} > {len(jobs) - 1})"
            )
        found.append([(one, jobs[one]) for one in places])
    return found


def _how(exit_: Exit) -> str | None:
    if exit_ == OUT_OF_MEMORY:
        return "Out Of Memory"
    return signal.strsignal(exit_.signal) if exit_.signal else f"Exited with exit code {exit_.code}"


class _Srun(Client):
    """A running srun.

    `parts` has the job, options and command of each step: one, or one for each component.
    """

    def __init__(
        self, call: Call, parts: Sequence[tuple[Job, Options, Sequence[str]]], has_own_job: bool
    ) -> None:
        for _, options, argv in parts:
            options.setdefault("job-name", PurePath(argv[0]).name)
        submission.passed_on([options for _, options, _ in parts])
        super().__init__(call, *parts[0][1:])
        self.job, self._parts, self._has_own_job = parts[0][0], parts, has_own_job
        self._layouts: list[Layout] = []
        self._steps: dict[Step, Layout] = {}
        self._interrupted_ns: int | None = None
        # _is_delayed: the step has had to wait for resources. _is_trying: it will be tried again when another
        # step ends. _is_doomed: the job has run out of memory, so the step is recorded but no task starts.
        # _is_counting_down: the timer of --wait is running. _is_aborted: SIGINT has aborted the step.
        self._is_delayed = self._is_trying = self._is_doomed = self._is_counting_down = self._is_aborted = (
            False
        )

    def join(self) -> None:
        """Starts the steps in a running job. Raises `Failed` for a step that could never fit."""
        self._layouts = [Layout(self.call, *part, self._has_own_job) for part in self._parts]
        if "begin" in self.options and not self._has_own_job:
            self.warn("srun: error: --begin is ignored because nodes are already allocated.")
        for layout in self._layouts:
            if layout.warning:
                self.warn(layout.warning)
        self._try_steps()
        if self._is_delayed and "immediate" in self.options:
            patience_ns = (whole_number(self.options["immediate"]) or 0) * SECOND_NS
            self.queue.cluster.call_at(self.queue.now_ns + patience_ns, self._give_up_waiting)

    def _give_up_waiting(self) -> None:
        if not (self._steps or self.is_over):
            self.warn(f"srun: error: Unable to create step for job {self.job.id}: Requested nodes are busy")
            self.end(1)

    def begin(self, job: Job) -> None:
        job.watchers.pop()  # the watcher from `Client.submit`: from here on, srun ends with its step
        try:
            self.join()
        except Failed as failure:
            self.warn(str(failure))
            self.end(1)
            self.queue.finish(job, Exit(1))

    def fail(self, job: Job, exit_: Exit, last_words: str | None) -> None:
        super().fail(job, exit_, last_words)
        # The job ran out of memory during the workload's duration, before its step began. That time stands
        # for the step's work, so create the step and let it report the failure.
        if exit_ == OUT_OF_MEMORY and not self._steps:
            self._is_doomed = True
            self.begin(job)

    def _try_steps(self) -> None:
        """Starts the steps if there is room. A step waits while others hold what it needs."""
        if self.is_over:
            return
        if ended := [layout.job for layout in self._layouts if layout.job.state != "RUNNING"]:
            self.warn(f"srun: error: Unable to create step for job {ended[0].id}: {ALREADY_DONE}")
            return self.end(1)
        jobs = self.job.components or [self.job]
        number = len({step.number for job in jobs for step in job.attempt.steps} - {None})
        steps = [layout.step(number) for layout in self._layouts]
        if all(steps):
            self._steps = dict(zip(filter(None, steps), self._layouts, strict=True))
            return self._run(number)
        self._is_delayed = self._is_trying = True
        for other in (step for layout in self._layouts for step in layout.others()):
            other.watchers.append(self._try_again)

    def _try_again(self) -> None:
        if self._is_trying:
            self._is_trying = False
            self.queue.cluster.call_at(0, self._try_steps)

    def _run(self, number: int) -> None:
        queue = self.queue
        if self._is_delayed:
            self.tell(f"Step created for StepId={self.job.id}.{number}")
        for step, layout in self._steps.items():
            queue.open_step(layout.job, step, partial(self._step_ends, step), self._task_ends)
        if self._is_doomed:
            return
        tasks = Tasks(self.call, self._steps, self._has_own_job)
        serves_pmi = self.options.get("mpi", queue.config.mpi) == "pmi2"
        server = pmi.Server(tasks.name, tasks.nodes, self._abort) if serves_pmi else None
        for step, layout in self._steps.items():
            queue.cluster.start_step(layout.job, step, partial(self._launch, tasks, step, server))
        if not self._has_own_job and (limit_ns := times.parse_limit_ns(self.options.get("time", "0"))):
            self._after(limit_ns, partial(self._end_steps, Exit(signal=signal.SIGTERM)))

    def _after(self, delay_ns: int, action: partial[None]) -> None:
        """Runs the action after the delay, unless the step has ended by then."""
        timer = self.queue.cluster.call_at(self.queue.now_ns + delay_ns, action)
        list(self._steps)[-1].watchers.append(partial(self.queue.cluster.cancel_call, timer))

    def _launch(self, tasks: Tasks, step: Step, server: pmi.Server | None) -> None:
        launches = tasks.launches(step, server)
        while tasks.complaints:
            self.warn(tasks.complaints.pop(0))
        first = launches[0]
        for program in dict.fromkeys(argv[0] for argv in self._steps[step].programs):
            if code := why_not_runnable(self.call, program, first):
                shown = f"{first.cwd}/{program}" if code == errno.EACCES and program[0] != "/" else program
                self.warn(surroundings.complaint(str(first.node), f"execve(): {shown}: {os.strerror(code)}"))
                return self.queue.steps.end(step, Exit(code))
        self.queue.steps.launch(step, launches)
        if step is list(self._steps)[-1] and (copier := tasks.copier()):
            self.queue.steps.launch_helper(step, copier)

    def _signal_steps(self, number: int) -> None:
        for step in self._steps:
            self.queue.steps.signal(step, number)

    def _end_steps(self, exit_: Exit) -> None:
        for step in self._steps:
            self.queue.steps.end(step, exit_)

    def _abort(self) -> None:
        for step in self._steps:
            step.is_cancelled_by_user |= step.end_ns is None
        self._end_steps(_KILLED)

    def _task_ends(self, exit_: Exit) -> None:
        """Handles the end of one task while others go on: --kill-on-bad-exit and --wait."""
        usual = str(int(self.queue.config.kills_on_bad_exit))
        if not exit_.is_success and self.options.get("kill-on-bad-exit", usual) != "0":
            self._signal_steps(signal.SIGTERM)
        elif (wait_s := whole_number(self.options.get("wait", ""))) and not self._is_counting_down:
            self._is_counting_down = True
            self._after(wait_s * SECOND_NS, partial(self._stop_waiting, wait_s))

    def _stop_waiting(self, wait_s: int) -> None:
        self.tell(f"First task exited {wait_s}s ago")
        for step in self._steps:
            self._tell_states(step)
            self.tell(f"Terminating {self._name(step)}")
        self._abort()

    def _name(self, step: Step) -> str:
        return f"StepId={self._steps[step].job.id}.{step.number}"

    def _tell_states(self, step: Step) -> None:
        exits = self.queue.steps.exits(step)
        states: dict[str, list[int]] = {"running": [], "exited abnormally": [], "exited": []}
        for task in range(step.tasks):
            ended = task in exits and "exited" + " abnormally" * (not exits[task].is_success)
            states[ended or "running"].append(task)
        for state, alike in states.items():
            if alike:
                self.tell(f"{self._name(step)} {_tasks(alike)}: {state}")

    def _step_ends(self, step: Step, exits: Sequence[Exit]) -> None:
        self._report(step, self._steps[step].job, exits)
        running = [other for other in self._steps if other.end_ns is None]
        if running:
            return self._task_ends(step.exit or _KILLED)
        worst = max((one.exit or _KILLED for one in self._steps), key=lambda one: (one.signal, one.code))
        if self._has_own_job:
            self.queue.cancel(self.job) if self._is_aborted else self.queue.finish(self.job, worst)
        self.end(exit_code(worst))

    def _report(self, step: Step, job: Job, exits: Sequence[Exit]) -> None:
        config, lost = self.queue.config, (job.holding or job.attempt).failed_node
        if step.last_words:
            self.warn(step.last_words)
        if lost in step.cpus:
            self.warn(f"srun: error: Node failure on {config.node(lost or 0).name}")
        if step.exit == OUT_OF_MEMORY:
            self.warn(surroundings.out_of_memory(self.call, job, step))
        elif job.state != "RUNNING" or step.is_cancelled_by_user:
            state = "CANCELLED" if job.holding is None else job.holding.state
            self.tell(_ABORTED)
            first = config.node(next((node for node in step.cpus if node != lost), min(step.cpus))).name
            self.warn(surroundings.cancellation(self.call, f"STEP {job.id}.{step.number}", first, state))
        elif self._is_aborted:
            self.tell(_ABORTED)
        failed: dict[tuple[int, Exit], list[int]] = {}
        for task, (node, exit_) in enumerate(zip(step.nodes_of_tasks, exits, strict=True)):
            if not exit_.is_success and node != lost:
                failed.setdefault((node, exit_), []).append(task)
        for (node, exit_), alike in sorted(failed.items(), key=lambda pair: pair[0][0]):
            self.warn(f"srun: error: {config.node(node).name}: {_tasks(alike)}: {_how(exit_)}")
        was_killed = (step.exit or _KILLED).signal in (signal.SIGKILL, signal.SIGTERM)
        if was_killed and job.state == "RUNNING" and not step.is_cancelled_by_user:
            self.tell(f"Force Terminated StepId={job.id}.{step.number}")

    def signal(self, number: int) -> None:
        """Forwards a signal to the tasks. One of `_ENDING` kills them; for SIGINT, see `_take_interrupt`."""
        if not self._steps:
            return super().signal(number)
        if number == signal.SIGINT:
            return self._take_interrupt()
        if number not in _ENDING:
            return self._signal_steps(number)
        self.tell("forcing job termination")
        self.kill()

    def _take_interrupt(self) -> None:
        """Handles SIGINT. The first only asks how the tasks are doing; another within 1 s aborts them."""
        now_ns, last_ns, self._interrupted_ns = self.queue.now_ns, self._interrupted_ns, self.queue.now_ns
        aborts = "quit-on-interrupt" in self.options or (last_ns is not None and now_ns - last_ns < SECOND_NS)
        if aborts or "disable-status" in self.options:
            self.tell(f"sending Ctrl-C to {self._name(next(iter(self._steps)))}")
            self._signal_steps(signal.SIGINT)
        else:
            self.tell("interrupt (one more within 1 sec to abort)")
            for step in self._steps:
                self._tell_states(step)
        if aborts:
            self.tell("forcing job termination")
            self._is_aborted = True
            self._after(_LAST_MOMENT_NS, partial(self._abort))

    def kill(self) -> None:
        """Cleans up after the srun process has died: cancels its pending job, or kills its steps.

        If the job is already being stopped, its steps have had SIGTERM, and are left their time to exit.
        """
        if not self._steps:
            self.is_over = True
            if self._has_own_job:
                self.queue.cancel(self.job)
        elif self.job.state == "RUNNING":
            self._abort()


def _tasks(numbers: Sequence[int]) -> str:
    return f"task{'s' * (len(numbers) > 1)} {ranges(numbers)}"
