"""sbatch: reads a script and its directives, submits the job, and runs the script when its time comes."""

import contextlib
import itertools
import re
import shlex
from dataclasses import replace
from pathlib import Path, PurePath

from chaos._schedulers.call import Call, Cell, Failed, Part, Reply, Rest, whole_number
from chaos._schedulers.files import is_folder
from chaos._schedulers.jobs import OUT_OF_MEMORY, Exit, Job, Step, Work
from chaos._schedulers.node_names import node_list, node_name
from chaos._schedulers.options import Options
from chaos._schedulers.processes import Launch, Output
from chaos._schedulers.slurm import dependencies, notation, submission, surroundings, times

_OPTIONS = submission.OPTIONS["sbatch"]
_WRAPPER = "#!/bin/sh\n# This script was created by sbatch --wrap.\n\n"
_NO_OUTPUT = Exit(signal=53)  # how Slurm reports a script whose output file cannot be opened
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
    given, operands = _OPTIONS.of(call, stop_at_operand=True)
    submission.merged(call, given)
    file = operands[0] if operands else None
    if file == ":":
        raise call.not_simulated("heterogeneous job", " ".join(call.args))
    script, variables = _script(call, given, file), submission.from_environment(call, "SBATCH_")
    directives = [] if "wrap" in given else _directives(call, script, file or "(null)", {*given, *variables})
    options = submission.merged(call, *directives, variables, given)
    options.setdefault("job-name", "wrap" if "wrap" in given else PurePath(file).name if file else "sbatch")
    if "export-file" in options:
        call = _with_variables_from(call, options["export-file"])
    tasks, throttle = _array(call, options["array"]) if options.get("array") else ([], None)
    job, warning = submission.job_for(call, options, len(tasks) or 1)
    if "test-only" in options:
        return Reply(error=warning + forecast(call, job))
    job.script, job.arguments, job.throttle, job.work = script, operands[1:], throttle, _Script(call)
    job.details["command"] = "" if not file else file if file[0] == "." else str(call.cwd / file)
    jobs = _tasks(job, tasks) if tasks else [job]
    call.queue.submit(*jobs, folded=bool(tasks))
    for one in jobs:
        call.queue.watch_deadline(one)
    return Reply(
        _receipt(options, job=jobs[0]), error=warning, rest=_Wait(jobs) if "wait" in options else None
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
    """What --test-only prints. A job that cannot start now is expected when the running ones have ended."""
    queue, start_ns = call.queue, max(call.queue.now_ns, job.begin_ns)
    if not (places := queue.cluster.fit(job.request, now=True)):
        places = queue.cluster.fit(job.request, now=False) or {}
        ends_ns = (
            one.start_ns + one.limit_ns for one in queue.active.values() if one.start_ns and one.limit_ns
        )
        start_ns = max(start_ns, *ends_ns, start_ns)
    return (
        f"{call.name}: Job {queue.take_id()} to start at {times.moment(call, start_ns)} using "
        f"{sum(places.values())} processors on nodes {node_list(places)} "
        f"in partition {job.request.partition.name}\n"
    )


def _receipt(options: Options, job: Job) -> list[Part]:
    number, names_cluster = Cell("JobID", str(job.group)), "clusters" in options
    if "quiet" in options:
        return []
    if "parsable" in options:
        return [number, f";{notation.CLUSTER}" * names_cluster + "\n"]
    return ["Submitted batch job ", number, f" on cluster {notation.CLUSTER}" * names_cluster + "\n"]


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


def _directives(call: Call, script: str, file: str, given: set[str]) -> list[Options]:
    """Slurm's own, and then PBS's and LSF's, which it also reads."""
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
    if {"hetjob", "packjob"} & set(words["#SBATCH"]):
        raise call.not_simulated("directive", "hetjob")
    options, operands = _OPTIONS.parse("sbatch", words["#SBATCH"], call.ignored)
    if operands:
        submission.merged(call, options)
        raise _error(f"Invalid directive found in batch script: {operands[0]}", code=255)
    if "ignore-pbs" in {*given, *options}:
        return [options]
    return [options, _from_pbs(words["#PBS"]), _from_lsf(words["#BSUB"])]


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


def _array(call: Call, text: str) -> tuple[list[int], int | None]:
    indexes, _, throttle = text.partition("%")
    try:
        tasks = notation.parse_range(indexes.strip("[]").removesuffix(","), call.queue.config.max_array_size)
    except ValueError:
        raise Failed(submission.REFUSAL["sbatch"] + "Invalid job array specification") from None
    return tasks, whole_number(throttle.rstrip("]"))


def _tasks(job: Job, indexes: list[int]) -> list[Job]:
    step = re.search(":([0-9]+)", job.details["array"])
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

    def _files(self, job: Job) -> tuple[Path, Path]:
        """Those of its output and its error output."""
        letters = {"N": node_name(min(job.attempt.places)), "n": 0, "t": 0, "s": "batch"}
        output = surroundings.output_pattern(job)
        return (
            surroundings.file_name(output, job, self._queue.user, **letters),
            surroundings.file_name(job.details.get("error") or output, job, self._queue.user, **letters),
        )

    def prepare(self, job: Job) -> None:
        queue, node = self._queue, min(job.attempt.places)
        step = Step(None, "batch", {node: job.attempt.places[node]})
        queue.open_step(job, step, lambda exits: queue.finish(job, exits[0]))
        for path in self._files(job):
            queue.steps.can_write(path, node_name(node)) if queue.runs_jobs else queue.touch(path)

    def begin(self, job: Job) -> None:
        call, step, node = self._call, job.attempt.steps[0], min(job.attempt.places)
        details, files, cwd = job.details, self._files(job), Path(job.details["chdir"])
        stdin = (
            surroundings.file_name(details["input"], job, self._queue.user) if details.get("input") else None
        )
        can_write = all(self._queue.steps.can_write(path, node_name(node)) for path in files)
        if not can_write or (stdin and not self._queue.files.status(stdin)):
            return self._queue.steps.end(step, _NO_OUTPUT)
        for path in () if details.get("open-mode", "t")[0] in "aA" else files:
            with contextlib.suppress(OSError):
                self._queue.files.write(path)
        if not is_folder(self._queue.files, cwd):
            lost = f"couldn't chdir to `{cwd}': No such file or directory: going to /tmp instead"
            surroundings.append(
                self._queue.files, files[1], "\n".join([surroundings.complaint(node, lost)] * 2)
            )
            cwd = Path("/tmp")
        shell = ((job.script or "").partition("\n")[0][2:].split() or ["/bin/sh"])[0]
        if not self._queue.files.status(cwd / shell):
            missing = f"execve(): bad interpreter({shell}): No such file or directory"
            surroundings.append(self._queue.files, files[1], surroundings.complaint(node, missing))
            return self._queue.steps.end(step, Exit(2))
        env = surroundings.exported(call.env, details.get("export", ""))
        env |= surroundings.of_allocation(call, job) | surroundings.of_process(
            call, job, step, node, 0, range(1)
        )
        env |= {"ENVIRONMENT": "BATCH", "HOSTNAME": node_name(node), "PWD": str(cwd)}
        out, err = (Output(path, truncate=False) for path in files)
        launch = Launch(job, node_name(node), job.arguments, env, cwd, job.script, stdin, out, err)
        self._queue.steps.launch(step, [launch])

    def fail(self, job: Job, exit_: Exit, last_words: str | None) -> None:
        if exit_ == OUT_OF_MEMORY:
            last_words = surroundings.out_of_memory(job, job.attempt.steps[0])
        if last_words and self._queue.runs_jobs:
            surroundings.append(self._queue.files, self._files(job)[1], last_words)

    def notify(self, job: Job, message: str) -> None:
        if self._queue.runs_jobs:
            surroundings.append(
                self._queue.files,
                self._files(job)[1],
                surroundings.complaint(min(job.attempt.places), message),
            )

    def interrupt(self, job: Job, state: str) -> None:
        if self._queue.runs_jobs and job.state == "RUNNING" and job.attempt.steps[0].end_ns is None:
            notice = surroundings.cancellation(self._call, f"JOB {job.id}", min(job.attempt.places), state)
            surroundings.append(self._queue.files, self._files(job)[1], notice)
