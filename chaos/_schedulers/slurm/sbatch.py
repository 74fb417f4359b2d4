"""sbatch. The script is read for its #SBATCH lines, and never run."""

import re
import shlex
from dataclasses import replace
from pathlib import Path, PurePath

from chaos import _limits
from chaos._schedulers.call import Call, Cell, Failed, Reply, whole_number
from chaos._schedulers.jobs import MOST_JOBS, Dependency, Job
from chaos._schedulers.options import GnuOptions
from chaos._schedulers.slurm import notation

_ACTED_ON = """
    a,array= b,begin= D,chdir= M,clusters= c,cpus-per-task= d,dependency= e,error= exclusive? H,hold
    J,job-name= kill-on-invalid-dep= N,nodes= n,ntasks= ntasks-per-node= o,output= parsable Q,quiet
    t,time= W,wait wrap="""
# These choose among machines and queues, or shape the job's surroundings. Here all nodes are alike.
_ONLY_RECORDED = """
    A,account= comment= C,constraint= contiguous cores-per-socket= cpu-freq= cpus-per-gpu= m,distribution=
    x,exclude= export= export-file= get-user-env? gpu-bind= G,gpus= gpus-per-node= gpus-per-task= gres=
    gres-flags= hint= i,input= L,licenses= mail-type= mail-user= mem= mem-bind= mem-per-cpu= mem-per-gpu=
    mincpus= nice? k,no-kill? no-requeue w,nodelist= ntasks-per-core= ntasks-per-gpu= ntasks-per-socket=
    open-mode= O,overcommit s,oversubscribe p,partition= prefer= priority= profile= propagate? q,qos=
    requeue reservation= signal= sockets-per-node= switches= threads-per-core= time-min= tmp= v,verbose
    wait-all-nodes= wckey="""
_OPTIONS = GnuOptions(_ACTED_ON + _ONLY_RECORDED)
_FROM_ENVIRONMENT = {
    "ACCOUNT": "account",
    "JOB_NAME": "job-name",
    "PARTITION": "partition",
    "TIMELIMIT": "time",
}
_ARRAY_SIZE = 1001  # the default MaxArraySize


def sbatch(call: Call) -> Reply:
    given, operands = _OPTIONS.parse(call, call.args, stop_at_operand=True)
    options = {
        "job-name": "wrap" if "wrap" in given else PurePath(operands[0]).name if operands else "sbatch"
    }
    options |= _directives(call, _script(call, given, operands))
    options |= {
        key: call.env[f"SBATCH_{name}"]
        for name, key in _FROM_ENVIRONMENT.items()
        if f"SBATCH_{name}" in call.env
    }
    options |= given
    options["command"] = str(call.cwd / operands[0]) if operands else "(null)"
    options["chdir"] = str(call.cwd / options.get("chdir", ""))
    jobs = _jobs(call, options)
    if len(call.queue.active) + len(jobs) > MOST_JOBS:
        raise _rejected("Resource temporarily unavailable")
    call.queue.submit(*jobs)
    number = Cell("JobID", str(jobs[0].group))
    if "parsable" in options:
        parts = [number, f";{notation.CLUSTER}\n" if "clusters" in options else "\n"]
    else:
        parts = [
            "Submitted batch job ",
            number,
            f" on cluster {notation.CLUSTER}\n" if "clusters" in options else "\n",
        ]
    return Reply(() if "quiet" in options else parts, awaits=jobs if "wait" in options else ())  # type: ignore[arg-type]


def _error(text: str) -> Failed:
    return Failed(f"sbatch: error: {text}")


def _rejected(cause: str) -> Failed:
    return _error(f"Batch job submission failed: {cause}")


def _script(call: Call, given: dict[str, str], operands: list[str]) -> str:
    if "wrap" in given:
        if operands:
            raise _error("Script arguments not permitted with --wrap option")
        return ""
    script = call.read(operands[0]) if operands else call.stdin
    if script is None:
        raise _error(f"Unable to open file {operands[0]}")
    if not script.strip():
        raise _error("Batch script is empty!")
    if not script.startswith("#!"):
        raise _error(
            "This does not look like a batch script.  The first\nsbatch: error: line must start with #! "
            "followed by the path to an interpreter.\nsbatch: error: For instance: #!/bin/sh"
        )
    if "\r\n" in script:
        raise _error("Batch script contains DOS line breaks (\\r\\n)")
    return script


def _directives(call: Call, script: str) -> dict[str, str]:
    words: list[str] = []
    for line in script.split("\n"):
        if line.startswith("#SBATCH"):
            try:
                words += shlex.split(line.removeprefix("#SBATCH"), comments=True)
            except ValueError:
                raise _error(f"Unmatched quote in batch script: {line}") from None
        elif line.strip() and not line.lstrip().startswith("#"):
            break
    options, operands = _OPTIONS.parse(call, words)
    if operands:
        raise _error(f"Invalid directive found in batch script: {operands[0]}")
    return options


def _jobs(call: Call, options: dict[str, str]) -> list[Job]:
    try:
        limit_ns = notation.parse_limit_ns(options.get("time", "0"))
    except ValueError:
        raise _error("Invalid --time specification") from None
    begin_ns = notation.parse_moment_ns(call, options.get("begin", "now"))
    if re.match("[0-9]{1,2}:", options.get("begin", "")) and begin_ns < call.queue.now_ns:
        begin_ns += 86_400 * 10**9  # a time of day that has passed means tomorrow's
    cpus, nodes = _size(call, options)
    job = Job(
        options["job-name"],
        cpus,
        nodes,
        limit_ns,
        details=options,
        held="hold" in options,
        begin_ns=min(begin_ns, _limits.TIME_NS),
        after=_dependencies(call, options),
    )
    tasks, job.throttle = _array(options["array"]) if "array" in options else ([None], None)
    return [
        replace(job, task=task, outputs=_outputs(call, options, offset, task), places={}, watchers=[])
        for offset, task in enumerate(tasks)
    ]


def _size(call: Call, options: dict[str, str]) -> tuple[int, int]:
    def count(name: str, default: int) -> int:
        text = options.get(name, str(default))
        number = whole_number(text.partition("-")[0] if name == "nodes" else text)
        if not number:
            raise _error(f'Invalid numeric value "{text}" for --{name}.')
        return number

    cores, nodes = call.queue.cores, count("nodes", 1)
    tasks = count("ntasks", min(nodes * count("ntasks-per-node", 1), 10**17))
    cpus = max(tasks * count("cpus-per-task", 1), nodes)
    if "nodes" not in options:
        nodes = max(-(-cpus // cores), -(-tasks // count("ntasks-per-node", tasks)))
    if nodes > len(call.queue.free) or cpus > nodes * cores or count("cpus-per-task", 1) > cores:
        raise _rejected("Requested node configuration is not available")
    # The cluster deals out processors wherever they are free, so only whole nodes ensure that many nodes.
    return nodes * cores if "exclusive" in options or nodes > -(-cpus // cores) else cpus, nodes


def _array(text: str) -> tuple[list[int | None], int | None]:
    indexes, percent, throttle = text.strip("[]").partition("%")
    try:
        if percent and whole_number(throttle) is None:
            raise ValueError(text)
        return list(notation.parse_range(indexes, _ARRAY_SIZE)), whole_number(throttle)
    except ValueError:
        raise _rejected("Invalid job array specification") from None


def _dependencies(call: Call, options: dict[str, str]) -> list[list[Dependency]]:
    text = options.get("dependency", "")
    if "?" in text and "," in text:
        raise _rejected("Job dependency problem")
    return [
        [dependency for term in choice.split(",") for dependency in _term(call, term, options["job-name"])]
        for choice in text.split("?")
        if text
    ]


def _term(call: Call, term: str, name: str) -> list[Dependency]:
    if term == "singleton":
        return [Dependency("afterany", [job]) for job in call.queue.active.values() if job.name == name]
    kind, *ids = f"afterany:{term}".split(":") if term[:1].isdecimal() else term.split(":")
    if kind in ("aftercorr", "afterburstbuffer") or "+" in term:
        raise call.not_simulated("dependency", term)
    try:
        groups = [notation.find_jobs(call.queue, text) for text in ids]
    except ValueError:
        groups = []
    if kind not in ("after", "afterany", "afterok", "afternotok") or not groups or not all(groups):
        raise _rejected("Job dependency problem")
    if kind == "afternotok":  # met once all of an array's tasks have ended, if any of them failed
        return [Dependency(kind, jobs) for jobs in groups]
    return [Dependency(kind, [job]) for jobs in groups for job in jobs]


def _outputs(call: Call, options: dict[str, str], offset: int, task: int | None) -> list[Path]:
    first = call.queue.next_id
    values = {
        "%": "%",
        "A": first,
        "a": task or 0,
        "j": first + offset,
        "u": call.queue.user,
        "x": options["job-name"],
    }

    def fill(pattern: str) -> Path:
        name = re.sub(
            r"%([0-9]?)([%Aajux])", lambda found: str(values[found[2]]).zfill(int(found[1] or 0)), pattern
        )
        return Path(options["chdir"], name)

    output = options.get("output", "slurm-%j.out" if task is None else "slurm-%A_%a.out")
    return [fill(output), fill(options.get("error", output))]
