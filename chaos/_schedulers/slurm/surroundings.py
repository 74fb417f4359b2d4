"""The environment variables and output files of a job's processes."""

import contextlib
import itertools
import os
import re
import resource
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from chaos._schedulers.call import Call
from chaos._schedulers.files import Files, is_file, is_folder
from chaos._schedulers.jobs import Job, Step
from chaos._schedulers.processes import DEFAULT_PATH, Limits
from chaos._schedulers.slurm import notation, shapes, times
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
    "reservation": "SLURM_JOB_RESERVATION",
    "ntasks-per-gpu": "SLURM_NTASKS_PER_GPU",
    "ntasks-per-socket": "SLURM_NTASKS_PER_SOCKET",
    "gpu-bind": "SLURM_GPU_BIND",
    "tres-bind": "SLURM_TRES_BIND",
}
_WHY = {
    "TIMEOUT": "TIME LIMIT",
    "PREEMPTED": "PREEMPTION",
    "REQUEUED": "JOB REQUEUE",
    "NODE_FAIL": "NODE FAILURE, SEE SLURMCTLD LOG FOR DETAILS",
}
_VISIBLE_GPUS = ("CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL")
# In a job with GPUs, a process does not inherit these variables, since they describe its parent's step.
_OF_OTHER_STEPS = (*_VISIBLE_GPUS, "SLURM_STEP_GPUS", "SLURM_GPUS_ON_NODE")
# These variables get no _HET_GROUP_N copy for each component of a heterogeneous job.
_NOT_BY_COMPONENT = (
    "SLURM_CLUSTER_NAME",
    "SLURM_SUBMIT_DIR",
    "SLURM_SUBMIT_HOST",
    "SLURM_JOBID",
    "SLURM_NNODES",
)
# Lets Open MPI connect between simulated nodes. Their addresses are in 127.0.0.0/8 and have no kernel route,
# so Open MPI must neither exclude that range nor judge reachability from the routing table.
_FOR_OPEN_MPI = {
    "OMPI_MCA_btl_tcp_if_exclude": "lo",
    "OMPI_MCA_reachable": "weighted",
    "PRTE_MCA_prtereachable": "weighted",
}
# Open MPI 4 refuses to start unless it finds a remote shell, even if it will not use one. A run has no ssh,
# so `false` is added as a last resort.
SITE_VARIABLES = {"OMPI_MCA_plm_rsh_agent": "ssh : rsh : false"}
# The variables that a job gets however --export is restricted.
_OF_THE_MACHINE = ("TMPDIR", "TZ", *SITE_VARIABLES)
_OF_A_LOGIN = ("HOME", "USER", "LOGNAME", "SHELL")
# With these, Slurm tells each MPI's mpirun to start its daemons in a step that takes no resources of the job.
_FOR_LAUNCHERS = {
    **dict.fromkeys(("HYDRA_BOOTSTRAP", "I_MPI_HYDRA_BOOTSTRAP"), "slurm"),
    "HYDRA_LAUNCHER_EXTRA_ARGS": "--external-launcher",
    "I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS": "--external-launcher",
    "OMPI_MCA_plm_slurm_args": "--external-launcher",
    "PRTE_MCA_plm_slurm_args": "--external-launcher",
}


def exported(env: Mapping[str, str], export: str, *, logs_in: bool) -> dict[str, str]:
    """The part of the caller's environment that `--export` passes to a job.

    With `logs_in`, as for a batch script, a restricted export also gets the variables of a fresh login that
    reads no profile. `--export=NIL` turns that off.
    """
    entries = re.findall(r"""(?:[^,"']|"[^"]*"|'[^']*'|["'])+""", export)
    # PMI variables belong to one step, so they are not passed on.
    env = {name: text for name, text in env.items() if not name.startswith("PMI_")}
    if not export or "ALL" in map(str.upper, entries):
        kept = dict(env)
    else:
        logs_in &= export.upper() != "NIL"
        names = {*entries, *_OF_THE_MACHINE, *_OF_A_LOGIN * logs_in}
        kept = {"PATH": DEFAULT_PATH, "SLURM_GET_USER_ENV": "1"} if logs_in else {}
        kept |= {name: text for name, text in env.items() if name in names or name.startswith("SLURM_")}
    return {"TMPDIR": "/tmp"} | kept | dict(entry.split("=", 1) for entry in entries if "=" in entry[1:])


def working_folder(files: Files, wanted: Path, node: str) -> tuple[Path, str]:
    """The working directory, with slurmstepd's error message if `wanted` is missing and /tmp is used."""
    if is_folder(files, wanted):
        return wanted, ""
    lost = f"couldn't chdir to `{wanted}': No such file or directory: going to /tmp instead"
    return Path("/tmp"), "\n".join([complaint(node, lost)] * 2)  # the real one says it twice


def repeated(counts: Iterable[int]) -> str:
    """Counts in Slurm's run-length form, such as `32(x2),4`."""
    groups = ((count, len(list(same))) for count, same in itertools.groupby(counts))
    return ",".join(f"{count}(x{times_})" if times_ > 1 else str(count) for count, times_ in groups)


def of_allocation(call: Call, job: Job) -> dict[str, str]:
    """The variables that describe a job that has its nodes, and each of its components."""
    values = _of_component(call, job) | {
        name: call.env.get(name, text) for name, text in _FOR_LAUNCHERS.items()
    }
    if job.components or len(job.attempt.places) > 1:
        chooses_interfaces = "OMPI_MCA_btl_tcp_if_include" in call.env
        values |= {
            name: text
            for name, text in _FOR_OPEN_MPI.items()
            if name not in call.env and not (chooses_interfaces and "_if_" in name)
        }
    for place, component in enumerate(job.components):
        own = _of_component(call, component)
        values |= {f"{name}_HET_GROUP_{place}": own[name] for name in own if name not in _NOT_BY_COMPONENT}
        values["SLURM_HET_SIZE"] = str(len(job.components))
    return values


def local_folder(call: Call, job: Job) -> dict[str, str]:
    """Makes a folder for this attempt on each of the job's nodes, and returns the variable that names it."""
    attempts = [one.holding for one in job.components or [job] if one.holding]
    nodes = [call.queue.config.node(node).name for attempt in attempts for node in attempt.places]
    name = f"job{job.group if job.components else job.id}" + f".{len(job.attempts) - 1}" * (
        len(job.attempts) > 1
    )
    for attempt in attempts:
        attempt.local_folder = name
    return {"SLURM_TMPDIR": str(call.queue.steps.make_local_folder(name, nodes))}


def _of_component(call: Call, job: Job) -> dict[str, str]:
    details, shape, places = job.details, job.details["shape"], job.attempt.places
    per_node, has_count = int(details.get("ntasks-per-node", 0)), shape.has_tasks
    tasks = shape.tasks if has_count else max(sum(places.values()) // shape.cpus_per_task, 1)
    counts = shapes.task_counts(places, tasks, shape.cpus_per_task, per_node)
    values = {
        "SLURM_CLUSTER_NAME": call.queue.config.name,
        "SLURM_JOB_CPUS_PER_NODE": repeated(places.values()),
        "SLURM_JOB_NAME": job.name,
        "SLURM_JOB_PARTITION": job.request.partition.name,
        "SLURM_SUBMIT_DIR": call.cwd,
        "SLURM_SUBMIT_HOST": "login",
        "SLURM_TASKS_PER_NODE": repeated(counts.values()),
        **dict.fromkeys(("SLURM_JOB_ID", "SLURM_JOBID"), job.id),
        **dict.fromkeys(("SLURM_JOB_NODELIST", "SLURM_NODELIST"), call.queue.config.node_list(places)),
        **dict.fromkeys(("SLURM_JOB_NUM_NODES", "SLURM_NNODES"), len(places)),
        **dict.fromkeys(("SLURM_NTASKS", "SLURM_NPROCS") if has_count else (), tasks),
        **{variable: details[name] for name, variable in _FROM_OPTIONS.items() if details.get(name)},
    }
    if "cpus-per-task" in details:
        values["SLURM_TRES_PER_TASK"] = f"cpu={shape.cpus_per_task}"
    if "open-mode" in details:
        values["SLURM_OPEN_MODE"] = details["open-mode"][0].lower()
    if shape.memory.per_gpu:
        values["SLURM_MEM_PER_GPU"] = shape.memory.per_gpu
    elif per_cpu := shape.memory.per_cpu or job.request.memory_per_cpu_mb:
        values["SLURM_MEM_PER_CPU"] = per_cpu
    elif "mem" in details or job.request.memory_mb:
        values["SLURM_MEM_PER_NODE"] = shape.memory.per_node if "mem" in details else job.request.memory_mb
    if "cpus-per-task" in details:  # a limit on memory per CPU may have raised it
        values["SLURM_CPUS_PER_TASK"] = shape.cpus_per_task
    if len(job.attempts) > 1:
        values["SLURM_RESTART_COUNT"] = len(job.attempts) - 1
    if job.task is not None:
        first, last, step, count = details["indexes"]
        array = {"JOB_ID": job.group, "TASK_ID": job.task, "TASK_MIN": first, "TASK_MAX": last}
        array |= {"TASK_STEP": step, "TASK_COUNT": count}
        values |= {f"SLURM_ARRAY_{name}": value for name, value in array.items()}
    return {name: str(value) for name, value in values.items()}


def for_process(
    call: Call,
    env: Mapping[str, str],
    job: Job,
    step: Step,
    node: int,
    task: int,
    neighbours: Sequence[int],
    bound_to: Sequence[int] | None = None,
) -> dict[str, str]:
    """The environment with one process's own variables.

    `neighbours` are the tasks of its step that share its node. It may be `bound_to` some of the step's GPUs.
    """
    start_ns, name = job.start_ns or 0, call.queue.config.node(node).name
    values = {
        "SLURMD_NODENAME": name,
        "SLURM_CPUS_ON_NODE": step.cpus[node],
        "SLURM_GTIDS": ",".join(map(str, neighbours)),
        "SLURM_JOB_START_TIME": times.epoch_s(call, start_ns),
        # Slurm gives a job without a limit a year.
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
    if gpus := step.gpus.get(node):
        values["SLURM_JOB_GPUS" if step.number is None else "SLURM_STEP_GPUS"] = ",".join(map(str, gpus))
        values |= dict.fromkeys(_VISIBLE_GPUS, ",".join(map(str, bound_to or gpus)))
        values["SLURM_GPUS_ON_NODE"] = len(gpus)
    kept = {name: text for name, text in env.items() if not (job.attempt.gpus and name in _OF_OTHER_STEPS)}
    return kept | {name: str(value) for name, value in values.items()}


def appends(call: Call, options: Mapping[str, str]) -> bool:
    """Whether the job's output files are appended to, and not truncated."""
    return options["open-mode"][0] in "aA" if "open-mode" in options else call.queue.config.appends


def limits(call: Call, options: Mapping[str, str]) -> Limits:
    """The caller's umask, and those of its resource limits that --propagate lets through."""
    names = (options.get("propagate") or "ALL").upper().split(",")
    wanted = {getattr(resource, f"RLIMIT_{name}", None) for name in names}
    kept = tuple(pair for pair in call.limits.soft if "ALL" in names or pair[0] in wanted)
    return call.limits._replace(soft=kept)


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

    # As in Slurm, a backslash anywhere turns the letters off, and a number is padded to at most 10 digits.
    name = pattern.replace("\\", "") if "\\" in pattern else re.sub(r"%([0-9]{0,2})(.)", fill, pattern)
    return Path(job.details["chdir"], "/dev/null" if name.lower() == "none" else name)


def cancellation(call: Call, what: str, node: str, state: str) -> str:
    """What slurmstepd tells a job or a step that it is about to stop."""
    when = times.moment(call, call.queue.now_ns)
    why = f" DUE TO {_WHY[state]}" if state in _WHY else ""
    return complaint(node, f"*** {what} ON {node} CANCELLED AT {when}{why} ***")


def out_of_memory(call: Call, job: Job, step: Step) -> str:
    """What slurmstepd says of a step in which the kernel has killed a task for lack of memory."""
    name = f"{job.id}.{'batch' if step.number is None else step.number}"
    return complaint(
        call.queue.config.node(min(step.cpus)).name,
        f"Detected 1 oom_kill event in StepId={name}. Some of the step tasks have been OOM Killed.",
    )


def complaint(node: str, text: str) -> str:
    return f"slurmstepd-{node}: error: {text}"


def append(files: Files, path: Path, line: str) -> None:
    with contextlib.suppress(OSError):
        if is_file(files, path):
            files.write(path, os.fsencode(line + "\n"), append=True)
