"""The environment variables and output files of a job's processes."""

import contextlib
import itertools
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from chaos._schedulers.call import Call
from chaos._schedulers.files import Files, is_file
from chaos._schedulers.jobs import Job, Step
from chaos._schedulers.node_names import node_list, node_name
from chaos._schedulers.slurm import notation, resources, times
from chaos._units import SECOND_NS

_FROM_OPTIONS = {
    "cpus-per-task": "SLURM_CPUS_PER_TASK",
    "ntasks-per-node": "SLURM_NTASKS_PER_NODE",
    "ntasks-per-core": "SLURM_NTASKS_PER_CORE",
    "threads-per-core": "SLURM_THREADS_PER_CORE",
    "distribution": "SLURM_DISTRIBUTION",
    "dependency": "SLURM_JOB_DEPENDENCY",
    "export": "SLURM_EXPORT_ENV",
    "gpus": "SLURM_GPUS",
    "gpus-per-node": "SLURM_GPUS_PER_NODE",
    "gpus-per-task": "SLURM_GPUS_PER_TASK",
    "cpus-per-gpu": "SLURM_CPUS_PER_GPU",
    "account": "SLURM_JOB_ACCOUNT",
    "qos": "SLURM_JOB_QOS",
    "licenses": "SLURM_JOB_LICENSES",
}
_WHY = {
    "TIMEOUT": "TIME LIMIT",
    "PREEMPTED": "PREEMPTION",
    "REQUEUED": "JOB REQUEUE",
    "NODE_FAIL": "NODE FAILURE",
}
_VISIBLE_GPUS = ("CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL")
_OF_A_LOGIN = ("HOME", "USER", "LOGNAME", "PATH", "SHELL", "TMPDIR", "TZ")


def exported(env: Mapping[str, str], export: str) -> dict[str, str]:
    """What `--export` lets through. In place of a fresh login, a few basics are kept."""
    entries = export.split(",")
    if not export or entries[0].upper() == "ALL":
        kept = dict(env)
    else:
        basics = () if export.upper() == "NIL" else _OF_A_LOGIN
        kept = {
            name: text
            for name, text in env.items()
            if name in (*entries, *basics) or name.startswith("SLURM_")
        }
        kept |= {"SLURM_GET_USER_ENV": "1"} if basics else {}
    return kept | dict(entry.split("=", 1) for entry in entries if "=" in entry[1:])


def repeated(counts: Iterable[int]) -> str:
    """`32(x2),4`."""
    groups = ((count, len(list(same))) for count, same in itertools.groupby(counts))
    return ",".join(f"{count}(x{times_})" if times_ > 1 else str(count) for count, times_ in groups)


def of_allocation(call: Call, job: Job) -> dict[str, str]:
    """The variables that describe a job that has its nodes."""
    details, shape, places = job.details, job.details["shape"], job.attempt.places
    per_node = int(details.get("ntasks-per-node", 0))
    has_count = "ntasks" in details or per_node > 0
    tasks = shape.tasks if has_count else max(sum(places.values()) // shape.cpus_per_task, 1)
    counts = resources.task_counts(places, tasks, shape.cpus_per_task, per_node)
    values = {
        "SLURM_CLUSTER_NAME": notation.CLUSTER,
        "SLURM_JOB_CPUS_PER_NODE": repeated(places.values()),
        "SLURM_JOB_NAME": job.name,
        "SLURM_JOB_PARTITION": job.request.partition.name,
        "SLURM_SUBMIT_DIR": call.cwd,
        "SLURM_SUBMIT_HOST": "login",
        "SLURM_TASKS_PER_NODE": repeated(counts.values()),
        **dict.fromkeys(("SLURM_JOB_ID", "SLURM_JOBID"), job.id),
        **dict.fromkeys(("SLURM_JOB_NODELIST", "SLURM_NODELIST"), node_list(places)),
        **dict.fromkeys(("SLURM_JOB_NUM_NODES", "SLURM_NNODES"), len(places)),
        **dict.fromkeys(("SLURM_NTASKS", "SLURM_NPROCS") if has_count else (), tasks),
        **{variable: details[name] for name, variable in _FROM_OPTIONS.items() if details.get(name)},
    }
    if "cpus-per-task" in details:
        values["SLURM_TRES_PER_TASK"] = f"cpu={shape.cpus_per_task}"
    if "open-mode" in details:
        values["SLURM_OPEN_MODE"] = details["open-mode"][0].lower()
    if "mem" in details:
        values["SLURM_MEM_PER_NODE"] = notation.parse_memory_mb(details["mem"])
    elif "mem-per-gpu" in details:
        values["SLURM_MEM_PER_GPU"] = notation.parse_memory_mb(details["mem-per-gpu"])
    elif (
        per_cpu := notation.parse_memory_mb(details.get("mem-per-cpu", "0")) or job.request.memory_per_cpu_mb
    ):
        values["SLURM_MEM_PER_CPU"] = per_cpu
    if len(job.attempts) > 1:
        values["SLURM_RESTART_COUNT"] = len(job.attempts) - 1
    if job.task is not None:
        first, last, step, count = details["indexes"]
        array = {"JOB_ID": job.group, "TASK_ID": job.task, "TASK_MIN": first, "TASK_MAX": last}
        array |= {"TASK_STEP": step, "TASK_COUNT": count}
        values |= {f"SLURM_ARRAY_{name}": value for name, value in array.items()}
    return {name: str(value) for name, value in values.items()}


def of_process(
    call: Call, job: Job, step: Step, node: int, task: int, neighbours: Sequence[int]
) -> dict[str, str]:
    """The variables of one process on a node. `neighbours` are the tasks of its step that share the node."""
    start_ns, name = job.start_ns or 0, node_name(node)
    values = {
        "SLURMD_NODENAME": name,
        "SLURM_CPUS_ON_NODE": step.cpus[node],
        "SLURM_GTIDS": ",".join(map(str, neighbours)),
        "SLURM_JOB_START_TIME": times.epoch_s(call, start_ns),
        "SLURM_JOB_END_TIME": times.epoch_s(call, start_ns + (job.limit_ns or 365 * 86_400 * SECOND_NS)),
        "SLURM_JOB_GID": notation.UID,
        "SLURM_JOB_UID": notation.UID,
        "SLURM_JOB_USER": call.queue.user,
        "SLURM_LOCALID": neighbours.index(task),
        "SLURM_NODEID": list(step.cpus).index(node),
        "SLURM_OOM_KILL_STEP": 0,
        "SLURM_PRIO_PROCESS": 0,
        "SLURM_PROCID": task,
        "SLURM_TOPOLOGY_ADDR": name,
        "SLURM_TOPOLOGY_ADDR_PATTERN": "node",
    }
    if gpus := job.attempt.gpus.get(node):
        own = "SLURM_JOB_GPUS" if step.number is None else "SLURM_STEP_GPUS"
        values |= dict.fromkeys((*_VISIBLE_GPUS, own), ",".join(map(str, gpus)))
        values["SLURM_GPUS_ON_NODE"] = len(gpus)
    return {name: str(value) for name, value in values.items()}


def own_gpus(gpus: Sequence[int], place: int, each: int) -> dict[str, str]:
    """The variables that bind a task to `each` of its node's GPUs. `place` is its number on the node."""
    own = gpus[place * each : (place + 1) * each]
    return dict.fromkeys(_VISIBLE_GPUS, ",".join(map(str, own))) if own else {}


def output_pattern(job: Job) -> str:
    return str(job.details.get("output") or ("slurm-%j.out" if job.task is None else "slurm-%A_%a.out"))


def file_name(pattern: str, job: Job, user: str, **of_process_: object) -> Path:
    """Fills in a pattern such as `%x-%j.out`. The letters that only a process knows come as keywords."""
    task = notation.NO_TASK if job.task is None or job.is_folded else job.task
    values = {
        "%": "%",
        "A": job.group,
        "a": task,
        "b": task % 10,
        "j": job.id,
        "J": job.id,
        "u": user,
        "x": job.name,
    }
    values |= of_process_

    def fill(found: re.Match[str]) -> str:
        value = values.get(found[2], found[0])
        return str(value).zfill(min(int(found[1] or 0), 10)) if isinstance(value, int) else str(value)

    name = pattern.replace("\\", "") if "\\" in pattern else re.sub(r"%([0-9]{0,2})(.)", fill, pattern)
    return Path(job.details["chdir"], "/dev/null" if name.lower() == "none" else name)


def cancellation(call: Call, what: str, node: int, state: str) -> str:
    """What slurmstepd tells a job or a step that it is about to stop."""
    when = times.moment(call, call.queue.now_ns)
    why = f" DUE TO {_WHY[state]}" if state in _WHY else ""
    return complaint(node, f"*** {what} ON {node_name(node)} CANCELLED AT {when}{why} ***")


def out_of_memory(job: Job, step: Step) -> str:
    """What slurmstepd says of a step in which the kernel has killed a task for lack of memory."""
    name = f"{job.id}.{'batch' if step.number is None else step.number}"
    return complaint(
        min(step.cpus),
        f"Detected 1 oom_kill event in StepId={name}. Some of the step tasks have been OOM Killed.",
    )


def complaint(node: int, text: str) -> str:
    return f"slurmstepd-{node_name(node)}: error: {text}"


def append(files: Files, path: Path, line: str) -> None:
    with contextlib.suppress(OSError):
        if is_file(files, path):
            files.write(path, os.fsencode(line + "\n"), append=True)
