"""sbatch: reads a script and its directives, submits the job, and runs the script when its time comes."""

import contextlib
import itertools
import re
import shlex
from pathlib import Path, PurePath

from msgspec.structs import replace

from chaos._schedulers.call import Call, Cell, Failed, Part, Reply, Rest, whole_number
from chaos._schedulers.files import is_folder
from chaos._schedulers.jobs import OUT_OF_MEMORY, Exit, Job, Step, Work
from chaos._schedulers.options import Options
from chaos._schedulers.processes import Launch, Output
from chaos._schedulers.slurm import dependencies, notation, submission, surroundings, times

_OPTIONS = submission.OPTIONS["sbatch"]
_WRAPPER = "#!/bin/sh\n# This script was created by sbatch --wrap.\n\n"
_NO_OUTPUT = Exit(signal=53)  # how Slurm reports a script whose output file cannot be opened
# The flags of #PBS lines, and below of #BSUB lines, with the options of sbatch that they stand for.
_PBS = {
    "-N": "job-name",
    "-o": "output",
    "-e": "error",
    "-A": "account",
    "-q": "partition",
    "-J": "array",
    "-t": "array",
}
_LSF = {"-J": "job-name", "-o": "output", "-e": "error", "-q": "partition", "-n": "ntasks", "-W": "time"}


def sbatch(call: Call) -> Reply:
    typed = submission.read_components(call)
    given, operands = Options(), typed[-1][1]
    for own, _ in typed:
        given.update(submission.merged(call, own))
    file = operands[0] if operands else None
    script, variables = _script(call, given, file), submission.from_environment(call, "SBATCH_")
    written = [] if "wrap" in given else _directives(call, script, file or "(null)", {*given, *variables})
    components = []
    for directives, own in itertools.zip_longest(written, (options for options, _ in typed)):
        layers = [*(directives or ()), own or Options()]
        variables = submission.from_environment(call, "SBATCH_", *layers)
        # Directives have the lowest precedence, then SBATCH_* variables, then the command line.
        components.append(submission.merged(call, *layers[:-1], variables, layers[-1]))
    options = components[0]
    options.update(
        {name: given[name] for name in ("wait", "parsable", "quiet", "test-only") if name in given}
    )
    options.setdefault("job-name", "wrap" if "wrap" in given else PurePath(file).name if file else "sbatch")
    if "export-file" in options:
        call = _with_variables_from(call, options["export-file"])
    tasks, throttle = _array(call, components)
    jobs, warning = submission.jobs_for(call, components, len(tasks) or 1)
    if "test-only" in options:
        return Reply(error=warning + forecast(call, jobs[0]))
    for job in jobs:
        job.script, job.arguments, job.throttle = script, operands[1:], throttle
        job.details["command"] = "" if not file else file if file[0] == "." else str(call.cwd / file)
    jobs[0].work = _Script(call)
    jobs = _tasks(jobs[0], tasks) if tasks else jobs
    call.queue.submit(*jobs, folded=bool(tasks))
    for one in jobs:
        call.queue.watch_deadline(one)
    return Reply(
        _receipt(call, options, jobs[0]), error=warning, rest=_Wait(jobs) if "wait" in options else None
    )


def _with_variables_from(call: Call, file: str) -> Call:
    if file.isdecimal():
        raise call.not_simulated("descriptor for --export-file", file)
    if (text := call.read(file)) is None:
        raise _error(f"Could not open user environment file {file}")
    own = {name: value for name, value in call.env.items() if name.startswith("SLURM_")}
    return replace(
        call, env=own | dict(entry.split("=", 1) for entry in text.split("\0") if "=" in entry[1:])
    )


def forecast(call: Call, job: Job) -> str:
    """The output of --test-only.

    If the job cannot start now, it is predicted to start when all running jobs have reached their limits.
    """
    queue, start_ns = call.queue, max(call.queue.now_ns, job.begin_ns)
    if not (places := queue.cluster.fit(job.request, now=True)):
        places = queue.cluster.fit(job.request, now=False) or {}
        ends_ns = (
            one.start_ns + one.limit_ns for one in queue.active.values() if one.start_ns and one.limit_ns
        )
        start_ns = max([start_ns, *ends_ns])
    return (
        f"{call.name}: Job {queue.take_id()} to start at {times.moment(call, start_ns)} using "
        f"{sum(places.values())} processors on nodes {queue.config.node_list(places)} "
        f"in partition {job.request.partition.name}\n"
    )


def _receipt(call: Call, options: Options, job: Job) -> list[Part]:
    number, names_cluster = Cell("JobID", str(job.group)), "clusters" in options
    if "quiet" in options:
        return []
    if "parsable" in options:
        return [number, f";{call.queue.config.name}" * names_cluster + "\n"]
    return ["Submitted batch job ", number, f" on cluster {call.queue.config.name}" * names_cluster + "\n"]


def _error(*lines: str, code: int = 1) -> Failed:
    return Failed("\n".join(f"sbatch: error: {line}" for line in lines), code)


def _script(call: Call, given: Options, file: str | None) -> str:
    if "wrap" in given:
        if file:
            raise _error("Script arguments not permitted with --wrap option")
        return f"{_WRAPPER}{given['wrap']}\n"
    script = (
        call.stdin
        if file in (None, "/dev/stdin")
        else ""
        if is_folder(call.queue.files, call.cwd / file)
        else call.read(file)
    )
    if script is None:
        raise _error(f"Unable to open file {file}")
    if not script.strip():
        raise _error("Batch script contains only whitespace!" if script else "Batch script is empty!")
    if not script.startswith("#!"):
        raise _error(
            "This does not look like a batch script.  The first",
            "line must start with #! followed by the path to an interpreter.",
            "For instance: #!/bin/sh",
        )
    if "\0" in script:
        raise _error("The Slurm controller does not allow scripts that", "contain a NULL character '\\0'.")
    if "\r\n" in script:
        raise _error(
            "Batch script contains DOS line breaks (\\r\\n)", "instead of expected UNIX line breaks (\\n)."
        )
    return script


def _directives(call: Call, script: str, file: str, given: set[str]) -> list[list[Options]]:
    """Parses the script's directives into layers of options, with one list for each heterogeneous component.

    The first component also gets the #PBS and #BSUB directives, as in Slurm. `given` has the names of the
    options that were set on the command line or in the environment.
    """
    words: dict[str, list[str]] = {"#SBATCH": [], "#PBS": [], "#BSUB": []}
    for number, line in enumerate(script.split("\n"), 1):
        if mark := next((mark for mark in words if line.startswith(mark)), None):
            text = line.removeprefix(mark).strip()
            try:
                words[mark] += shlex.split(text, comments=True)
            except ValueError:
                quote = "'" if '"' not in text else '"'
                raise Failed(
                    f"sbatch: fatal: {file}: line {number}: Unmatched `{quote}` in [{text}]"
                ) from None
        elif line.strip() and not line.lstrip().startswith("#"):
            break
    parts: list[list[str]] = [[]]
    for word in words["#SBATCH"]:
        parts.append([]) if word.lower() in ("hetjob", "packjob") else parts[-1].append(word)
    components = []
    for part in parts:
        options, operands = _OPTIONS.parse("sbatch", part, call.ignored)
        if operands:
            submission.merged(call, options)
            raise _error(f"Invalid directive found in batch script: {operands[0]}", code=255)
        components.append([options])
    if "ignore-pbs" not in {*given, *components[0][0]}:
        components[0] += _from_pbs(words["#PBS"]), _from_lsf(words["#BSUB"])
    return components


def _from_lsf(words: list[str]) -> Options:
    options = Options()
    for flag, value in itertools.pairwise(words):
        if flag in _LSF:
            options.add(_LSF[flag], value.rpartition(",")[2] if flag == "-n" else value)
    return options


def _from_pbs(words: list[str]) -> Options:
    options = Options()
    for flag, value in itertools.pairwise(words):
        if flag in _PBS:
            options.add(_PBS[flag], value)
        for name, amount in (
            re.findall(r"\b(walltime|nodes|ppn)=([0-9:]*[0-9])", value) if flag == "-l" else ()
        ):
            options.add({"walltime": "time", "ppn": "ntasks-per-node"}.get(name, name), amount)
    return options


def _array(call: Call, components: list[Options]) -> tuple[list[int], int | None]:
    """The task indexes and the throttle (`%N`) of --array. There are no indexes if the job is no array."""
    if not (text := next((one["array"] for one in components if one.get("array")), "")):
        return [], None
    indexes, _, throttle = text.partition("%")
    most = call.queue.config.max_array_size
    try:
        # A heterogeneous job cannot be an array, so for one the bound is 0, which refuses every index.
        tasks = notation.parse_range(indexes.strip("[]").removesuffix(","), 0 if components[1:] else most)
    except ValueError:
        if any(int(number) >= most for number in re.findall("[0-9]{1,9}", indexes)):
            call.queue.note(
                f"sbatch refused an array, whose indexes must be below system.max_array_size, {most}"
            )
        raise Failed(submission.REFUSAL["sbatch"] + "Invalid job array specification") from None
    return tasks, whole_number(throttle.rstrip("]"))


def _tasks(job: Job, indexes: list[int]) -> list[Job]:
    step = re.search(":([0-9]+)", job.details["array"])
    # The first and last index, the step and the count, for the variables SLURM_ARRAY_TASK_MIN and so on.
    job.details["indexes"] = indexes[0], indexes[-1], int(step[1]) if step else 1, len(indexes)
    return [
        replace(job, task=task, after=dependencies.for_task(list(job.after), task), attempts=[], watchers=[])
        for task in indexes
    ]


class _Wait(Rest):
    """`--wait`: ends with the highest exit code of the jobs, or with 1 if one was killed."""

    def __init__(self, jobs: list[Job]) -> None:
        super().__init__()
        self._jobs = jobs
        self._look()

    def _look(self) -> None:
        if active := [job for job in self._jobs if job.is_active]:
            active[-1].watchers.append(self._look)
        else:
            self.end(max(job.attempt.exit.code or int(job.state != "COMPLETED") for job in self._jobs))


class _Script(Work):
    """The batch step of a job, or of each task of an array."""

    def __init__(self, call: Call) -> None:
        self._call, self._queue = call, call.queue

    def _node(self, job: Job) -> str:
        return self._queue.config.node(min(job.attempt.places)).name

    def _files(self, job: Job) -> tuple[Path, Path]:
        """The paths of the job's output and error output."""
        letters = {"N": self._node(job), "n": 0, "t": 0, "s": "batch"}
        output = surroundings.output_pattern(job)
        return (
            surroundings.file_name(output, job, self._queue.user, **letters),
            surroundings.file_name(job.details.get("error") or output, job, self._queue.user, **letters),
        )

    def _log(self, job: Job, line: str) -> None:
        if self._queue.runs_jobs:
            surroundings.append(self._queue.files, self._files(job)[1], line)

    def prepare(self, job: Job) -> None:
        queue, node = self._queue, min(job.attempt.places)
        gpus = {node: job.attempt.gpus.get(node, ())}
        step = Step(None, "batch", {node: job.attempt.places[node]}, gpus=gpus)
        queue.open_step(job, step, lambda exits: queue.finish(job, exits[0]))
        for path in self._files(job):
            queue.steps.can_write(path, self._node(job)) if queue.runs_jobs else queue.touch(path)

    def begin(self, job: Job) -> None:
        call, queue, step, node = self._call, self._queue, job.attempt.steps[0], self._node(job)
        details, files, cwd = job.details, self._files(job), Path(job.details["chdir"])
        stdin = surroundings.file_name(details["input"], job, queue.user) if details.get("input") else None
        can_write = all(queue.steps.can_write(path, node) for path in files)
        if not can_write or (stdin and not queue.files.status(stdin)):
            return queue.steps.end(step, _NO_OUTPUT)
        for path in () if surroundings.appends(call, details) else files:
            with contextlib.suppress(OSError):
                queue.files.write(path)
        cwd, complaint = surroundings.working_folder(queue.files, cwd, node)
        if complaint:
            self._log(job, complaint)
        shell = ((job.script or "").partition("\n")[0][2:].split() or ["/bin/sh"])[0]
        if not queue.files.status(cwd / shell):
            self.notify(job, f"execve(): bad interpreter({shell}): No such file or directory")
            return queue.steps.end(step, Exit(2))  # ENOENT
        env = surroundings.exported(call.env, details.get("export", ""), logs_in=True)
        env |= surroundings.of_allocation(call, job) | surroundings.local_folder(call, job)
        env = surroundings.for_process(call, env, job, step, min(step.cpus), 0, range(1))
        env |= {"ENVIRONMENT": "BATCH", "HOSTNAME": node, "PWD": str(cwd)}
        out, err = (Output(path, truncate=False) for path in files)
        limits = surroundings.limits(call, details)
        queue.steps.launch(
            step, [Launch(job, node, job.arguments, env, cwd, job.script, stdin, out, err, limits)]
        )

    def fail(self, job: Job, exit_: Exit, last_words: str | None) -> None:
        if exit_ == OUT_OF_MEMORY:
            last_words = surroundings.out_of_memory(self._call, job, job.attempt.steps[0])
        if last_words:
            self._log(job, last_words)

    def notify(self, job: Job, message: str) -> None:
        self._log(job, surroundings.complaint(self._node(job), message))

    def interrupt(self, job: Job, state: str) -> None:
        if job.state == "RUNNING" and job.attempt.steps[0].end_ns is None:
            self._log(job, surroundings.cancellation(self._call, f"JOB {job.id}", self._node(job), state))
