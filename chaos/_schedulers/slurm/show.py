"""`scontrol show`, which prints jobs, steps, nodes, partitions and the configuration as Key=Value pairs."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from chaos._hostlist import in_natural_order
from chaos._schedulers.call import About, Call, Cell, Failed, Part, Reply, lines
from chaos._schedulers.hardware import Memory, Partition
from chaos._schedulers.jobs import MOST_JOBS, Job, Step
from chaos._schedulers.node_names import expanded, folded, ranges
from chaos._schedulers.options import Options
from chaos._schedulers.slurm import as_json, daemons, nodes, notation, times
from chaos._schedulers.slurm.refusal import INVALID_ID
from chaos._schedulers.slurm.view import JobView, exit_text, step_name
from chaos._units import SECOND_NS

_NOT_SIMULATED = ("assoc_mgr", "aliases", "daemons", "frontend", "slurmd")
_MAIL_EVENTS = (
    "INVALID_DEPEND", "BEGIN", "END", "FAIL", "REQUEUE", "STAGE_OUT",
    "TIME_LIMIT_50", "TIME_LIMIT_80", "TIME_LIMIT_90", "TIME_LIMIT", "ARRAY_TASKS",
)  # fmt: skip
# Settings that clients and users look for, and that no scenario changes.
_FIXED_SETTINGS = {
    "AccountingStorageHost": "127.0.0.1",
    "AccountingStoragePort": 6819,
    "AuthType": "auth/munge",
    "JobAcctGatherFrequency": 30,
    "JobAcctGatherType": "jobacct_gather/linux",
    "MaxStepCount": 40_000,
    "MaxTasksPerNode": 512,
    "PrivateData": "none",
    "ProctrackType": "proctrack/linuxproc",
    "SlurmctldPort": 6817,
    "SlurmctldTimeout": "120 sec",
    "SlurmdPort": 6818,
    "SlurmdTimeout": "300 sec",
    "TmpFS": "/tmp",
    **dict.fromkeys(("CompleteWait", "InactiveLimit", "WaitTime"), "0 sec"),
    **dict.fromkeys(("DependencyParameters", "JobCompType", "SchedulerParameters", "TaskPlugin"), "(null)"),
    **{
        f"PriorityWeight{factor}": 0
        for factor in ("Age", "Assoc", "FairShare", "JobSize", "Partition", "QOS")
    },
}


class _Entry(NamedTuple):
    """The output for one job, node or other record.

    Each mapping in `lines` becomes one line of Key=Value pairs; --oneliner joins the lines. To match Slurm's
    whitespace, an empty mapping prints only the indentation, and the key "" adds a trailing space.
    """

    lines: Sequence[Mapping[str, object]]
    jobs: Sequence[Job] = ()


def show(call: Call, options: Options, words: list[str]) -> Reply:
    typed, _, attached = words[0].lower().partition("=")
    entity = next((name for name in (*_SHOWS, *_NOT_SIMULATED) if typed and name.startswith(typed)), None)
    if entity is None:
        raise Failed(f"invalid entity:{words[0]} for keyword:show ")
    if entity in _NOT_SIMULATED or (
        "json" in options and entity not in ("jobs", "jobid", "nodes", "partitions")
    ):
        raise call.not_simulated("thing to show", typed + " --json" * ("json" in options))
    if words[2:] and not entity.startswith("host"):
        raise Failed("too many arguments for keyword:show")
    return _SHOWS[entity](call, options, words[0].partition("=")[2] if attached else " ".join(words[1:]))


def _listing(options: Options, entries: Iterable[_Entry], indent: str = "   ") -> Reply:
    parts: list[Part] = []
    is_one_line = "oneliner" in options
    for entry in entries:
        parts.append(About(entry.jobs))
        for pairs in entry.lines:
            for name, value in pairs.items():
                parts += (f"{name}=", Cell(name.strip(), str(value)), " ") if name else (" ",)
            parts += [] if pairs else [""]
            parts[-1] = " " * bool(pairs) if is_one_line else f"\n{indent}"
        parts[-1] = "\n" if is_one_line else "\n\n"
    return Reply(parts)


def _show_jobs(call: Call, options: Options, name: str) -> Reply:
    queue = call.queue
    try:
        named = notation.Named.parse(name) if name else None
    except ValueError:
        raise Failed(f"scontrol_print_job error: {INVALID_ID}") from None
    daemons.ask_controller(call, "slurm_load_jobs error: ", requests=1 + bool(named))
    if named and not named._replace(tasks=None).remembered(queue):
        raise Failed(f"slurm_load_jobs error: {INVALID_ID}" * ("quiet" not in options))
    jobs = named.remembered(queue) if named else list(filter(queue.is_remembered, notation.all_jobs(queue)))
    views = [JobView(call, bundle) for bundle in notation.bundles(jobs)]
    for view in views:
        view.is_range &= not (named and named.tasks and len(view.jobs) == 1)
    # The record with the array's own id comes first, then the others, newest first. The components of a
    # heterogeneous job stay in order.
    if named:
        views.sort(key=lambda view: (view.job.id != view.job.group, -view.job.id * (not view.het)))
    if "json" in options:
        return as_json.jobs(call, views)
    if not views:
        return Reply([f"Job {name} not found\n"], 1) if name else Reply(["No jobs in the system\n"])
    return _listing(options, (_Entry(_job(view, "details" in options), view.jobs) for view in views))


def _job(v: JobView, in_detail: bool) -> list[Mapping[str, object]]:
    job, attempt, shape = v.job, v.attempt, v.shape
    array = {} if job.task is None else {"ArrayJobId": job.group, "ArrayTaskId": v.tasks}
    array |= {"ArrayTaskThrottle": job.throttle} if job.throttle else {}
    array |= {"HetJobId": v.het[0], "HetJobOffset": v.het[1]} if v.het else {}
    user = f"{v.user}({notation.UID})"
    failed = {} if attempt.failed_node is None else {"FailedNode": v.config.node(attempt.failed_node).name}
    # For a held job without --cpus-per-task, the real controller shows a maximum number of nodes too.
    is_sized = job.hold and job.is_active and "cpus-per-task" not in job.details
    most_nodes = None if attempt.places else shape.most_nodes or (is_sized and shape.least_nodes)
    least_ns = v.least_limit_ns
    per_part = ":".join(v.asked(f"ntasks-per-{part}", "*") for part in ("socket", "core"))
    memory = (
        {"MinMemoryCPU": v.memory_per_cpu_mb}
        if v.memory_per_cpu_mb
        else {"MinMemoryNode": v.memory_per_node_mb}
    )
    optional = {"TresPerJob": v.tres_per_job, "TresPerNode": v.tres_per_node, "TresPerTask": v.tres_per_task}
    streams = {"StdErr": "error", "StdIn": "input", "StdOut": "output"} if job.script is not None else {}
    mail = {"MailUser": v.asked("mail-user", v.user), "MailType": _mail_events(v.asked("mail-type"))}
    shares: list[Mapping[str, object]] = [
        {"  Nodes": v.config.node(node).name, "CPU_IDs": f"0-{cpus - 1}" if cpus > 1 else 0}
        | {"Mem": job.request.memory_mb + cpus * job.request.memory_per_cpu_mb}
        | {"GRES": f"gpu:{len(gpus)}(IDX:{ranges(gpus)})" if (gpus := attempt.gpus.get(node)) else ""}
        for node, cpus in attempt.places.items()
    ]
    return [
        {"JobId": job.id, **array, "JobName": job.name},
        *([{"HetJobIdSet": v.het[2]}] if v.het else []),
        {"UserId": user, "GroupId": user, "MCS_label": "N/A"},
        {
            "Priority": v.priority,
            "Nice": v.asked("nice", "0"),
            "Account": v.asked("account"),
            "QOS": v.asked("qos"),
        },
        {
            "JobState": v.state,
            "Reason": v.reason.replace(" ", "_"),
            **failed,
            "Dependency": v.dependency or "(null)",
        },
        {"Requeue": int(job.may_requeue), "Restarts": v.restarts, "BatchFlag": int(job.script is not None)}
        | {"Reboot": 0, "ExitCode": exit_text(v.exit)},
        *[{"DerivedExitCode": exit_text(v.derived_exit)}] * in_detail,
        {"RunTime": times.span(v.elapsed_ns), "TimeLimit": times.span(job.limit_ns)}
        | {"TimeMin": times.span(least_ns) if least_ns else "N/A"},
        {"SubmitTime": v.at(job.attempt.submit_ns), "EligibleTime": v.at(attempt.eligible_ns)},
        {"AccrueTime": v.at(None if job.hold else attempt.eligible_ns)},
        {"StartTime": v.at(v.start_ns), "EndTime": v.at(v.end_ns), "Deadline": v.at(job.deadline_ns, "N/A")},
        {
            "SuspendTime": "None",
            "SecsPreSuspend": 0,
            "LastSchedEval": v.at(attempt.start_ns or attempt.submit_ns),
        }
        | {"Scheduler": "Main"},
        {"Partition": v.partition, "AllocNode:Sid": "login:0"},
        {"ReqNodeList": v.asked("nodelist"), "ExcNodeList": v.asked("exclude")},
        {"NodeList": v.nodes},
        *[{"BatchHost": v.batch_host}] * bool(attempt.places),
        {
            "NumNodes": f"{shape.least_nodes}-{most_nodes}" if most_nodes else v.node_count,
            "NumCPUs": v.cpus,
        }
        | {"NumTasks": shape.tasks if job.is_active or attempt.places or "ntasks" in job.details else "N/A"}
        | {"CPUs/Task": shape.cpus_per_task, "ReqB:S:C:T": f"0:0:{v.geometry.partition(':')[2]}"},
        {"ReqTRES": v.tres(v.requested)},
        {"AllocTRES": v.tres(v.allocated) or "(null)"},
        {"Socks/Node": v.geometry.partition(":")[0]}
        | {"NtasksPerN:B:S:C": f"{v.asked('ntasks-per-node', '0')}:0:{per_part}", "CoreSpec": "*"},
        *[{"JOB_GRES": f"gpu:{sum(map(len, attempt.gpus.values()))}" if attempt.gpus else "(null)"}]
        * (in_detail and bool(shares)),
        *shares * in_detail,
        {"MinCPUsNode": shape.least_cpus, **{name: v.memory(size) for name, size in memory.items()}}
        | {"MinTmpDiskNode": v.memory(notation.parse_memory_mb(v.asked("tmp", "0")))},
        {"Features": v.asked("constraint"), "DelayBoot": "00:00:00"},
        {"OverSubscribe": v.oversubscribe, "Contiguous": int("contiguous" in job.details)}
        | {"Licenses": v.asked("licenses"), "Network": "(null)"},
        {"Command": v.asked("command")},
        {"WorkDir": v.asked("chdir")},
        *[{"Comment": v.asked("comment"), "": ""}] * bool(job.details.get("comment")),
        *[{"Extra": v.asked("extra"), "": ""}] * bool(job.details.get("extra")),
        *({name: v.file(stream)} for name, stream in streams.items()),
        *[{"KillOInInvalidDependent": v.asked("kill-on-invalid-dep").title()}]  # as Slurm spells it
        * ("kill-on-invalid-dep" in job.details),
        *({name: text} for name, text in optional.items() if text),
        *[mail] * (v.asked("mail-type", "NONE").upper() != "NONE"),
        {},
    ]


def _mail_events(text: str) -> str:
    asked = set(text.upper().split(","))
    asked |= set(_MAIL_EVENTS[:6]) if "ALL" in asked else set()  # ALL stands for the first six
    return ",".join(event for event in _MAIL_EVENTS if event in asked)


def _show_steps(call: Call, options: Options, name: str) -> Reply:
    daemons.ask_controller(call, "scontrol_print_step error: ")
    try:
        named = notation.Named.parse(name) if name else None
    except ValueError:
        raise Failed(f"scontrol_print_step error: {INVALID_ID}") from None
    entries = [
        _Entry(_step(JobView(call, [job]), step), [job])
        for job in (named.remembered(call.queue) if named else notation.all_jobs(call.queue))
        for step in job.attempt.steps
        if step.end_ns is None and (not named or named.step in (None, step_name(step)))
    ]
    if not entries:
        return Reply([f"Job step {name} not found\n"], 1) if name else Reply(["No job steps in the system\n"])
    return _listing(options, entries)


def _step(v: JobView, step: Step) -> list[Mapping[str, object]]:
    is_script = step.number is None
    return [
        {"StepId": f"{v.id}.{step_name(step)}", "UserId": notation.UID, "StartTime": v.at(step.start_ns)}
        | {"TimeLimit": "UNLIMITED"},
        {
            "State": "RUNNING",
            "Partition": v.job.request.partition.name,
            "NodeList": v.config.node_list(step.cpus),
        },
        {"Nodes": len(step.cpus), "CPUs": 0 if is_script else sum(step.cpus.values()), "Tasks": step.tasks}
        | {"Name": step.name, "Network": "(null)"},
        {"TRES": "(null)" if is_script else v.tres(v.of_step(step))},
        {"ResvPorts": "(null)"},
        {"CPUFreqReq": "Default"},
        {"SrunHost:Pid": "(null):0"},
    ]


def _show_nodes(call: Call, options: Options, names: str) -> Reply:
    daemons.ask_controller(call, "slurm_load_node error: ")
    known = {node.name: node for node in nodes.all_nodes(call.queue)}
    wanted = _hosts(names) or list(known)
    if missing := [name for name in wanted if name not in known]:
        return Reply([f"Node {missing[0]} not found\n"], 1)
    if "json" in options:
        return as_json.node_details(call, [known[name] for name in wanted])
    return _listing(options, (_Entry(_node(call, known[name])) for name in wanted))


def _node(call: Call, node: nodes.Node) -> list[Mapping[str, object]]:
    has, booted = node.has, times.moment(call, -86_400 * SECOND_NS)  # a day before the run
    taken = {
        "cpu": node.cpus_taken,
        "mem": notation.memory(node.memory_taken_mb),
        "gres/gpu": node.gpus_taken,
    }
    now = times.moment(call, call.queue.now_ns)
    return [
        {"NodeName": node.name, "Arch": "x86_64", "CoresPerSocket": has.cores_per_socket, "": ""},
        {"CPUAlloc": node.cpus_taken, "CPUEfctv": has.cores, "CPUTot": has.cores}
        | {"CPULoad": f"{node.cpus_taken:.2f}"},
        {"AvailableFeatures": node.features or "(null)"},
        {"ActiveFeatures": node.features or "(null)"},
        {"Gres": node.gres or "(null)"},
        {"NodeAddr": node.name, "NodeHostName": node.name, "Version": notation.VERSION},
        {"OS": "Linux", "": ""},
        {"RealMemory": has.memory_mb, "AllocMem": node.memory_taken_mb}
        | {"FreeMem": has.memory_mb - node.memory_taken_mb, "Sockets": has.socket_count, "Boards": 1},
        {"State": "+".join(node.flags), "ThreadsPerCore": has.threads, "TmpDisk": has.disk_mb or 0}
        | {"Weight": has.weight, "Owner": "N/A", "MCS_label": "N/A"},
        {"Partitions": ",".join(node.partitions), "": ""},
        {"BootTime": booted, "SlurmdStartTime": booted},
        {"LastBusyTime": now, "ResumeAfterTime": "None"},
        {"CfgTRES": nodes.tres(call.queue, [node.number], counts_nodes=False)},
        {
            "AllocTRES": ",".join(
                f"{name}={amount}" for name, amount in taken.items() if amount not in (0, "0")
            )
        },
        {"CurrentWatts": 0, "AveWatts": 0},
        *[{"Reason": f"{node.reason} [{node.reason_by}@{times.moment(call, node.reason_ns)}]"}]
        * bool(node.reason),
        {},
    ]


def _show_partitions(call: Call, options: Options, name: str) -> Reply:
    daemons.ask_controller(call, "slurm_load_partitions error: ")
    partitions = nodes.partitions(call.queue, [name] if name else [])
    if not partitions:
        return Reply([f"Partition {name} not found\n"], 1)
    if "json" in options:
        return as_json.partitions(call, partitions)
    return _listing(options, (_Entry(_partition(call, partition)) for partition in partitions))


def _partition(call: Call, partition: Partition) -> list[Mapping[str, object]]:
    config, count = call.queue.config, len(partition.nodes)
    is_default = partition.name == config.default_partition.name
    defaults = {"DefCpuPerGPU": partition.cpus_per_gpu, "DefMemPerGPU": partition.default_memory.per_gpu}
    return [
        {"PartitionName": partition.name},
        {"AllowGroups": "ALL", "AllowAccounts": ",".join(partition.accounts) or "ALL"}
        | {"AllowQos": ",".join(partition.qos) or "ALL"},
        {"AllocNodes": "ALL", "Default": "YES" if is_default else "NO", "QoS": "N/A"},
        {"DefaultTime": times.span(partition.default_time_ns) if partition.default_time_ns else "NONE"}
        | dict.fromkeys(("DisableRootJobs", "ExclusiveUser", "ExclusiveTopo"), "NO")
        | {"GraceTime": (partition.grace_ns or config.grace_ns) // SECOND_NS, "Hidden": "NO"},
        {"MaxNodes": partition.most_nodes or "UNLIMITED", "MaxTime": times.span(partition.max_time_ns)}
        | {"MinNodes": partition.least_nodes, "LLN": "NO"}
        | dict.fromkeys(("MaxCPUsPerNode", "MaxCPUsPerSocket"), "UNLIMITED"),
        *[{"NodeSets": "ALL"}] * (count == len(config.nodes)),
        {"Nodes": config.node_list(partition.nodes)},
        {"PriorityJobFactor": 1, "PriorityTier": partition.tier, "RootOnly": "NO", "ReqResv": "NO"}
        | {"OverSubscribe": "EXCLUSIVE" if partition.is_exclusive else "NO"},
        {"OverTimeLimit": "NONE", "PreemptMode": nodes.preempt_mode(call.queue, partition)},
        {
            "State": partition.state,
            "TotalCPUs": sum(config.nodes[node].cores for node in partition.nodes),
            "TotalNodes": count,
            "SelectTypeParameters": "NONE",
        },
        {
            "JobDefaults": ",".join(f"{name}={amount}" for name, amount in defaults.items() if amount)
            or "(null)"
        },
        _memory("Def", partition.default_memory) | _memory("Max", partition.most_memory),
        {"TRES": nodes.tres(call.queue, partition.nodes)},
    ]


def _memory(prefix: str, memory: Memory) -> dict[str, object]:
    if memory.per_cpu:
        return {f"{prefix}MemPerCPU": memory.per_cpu}
    return {f"{prefix}MemPerNode": memory.per_node or "UNLIMITED"}


def _show_config(call: Call, options: Options, name: str) -> Reply:
    """`scontrol show config`, with only the settings that are simulated and those that clients look for."""
    daemons.ask_controller(call, "slurm_load_ctl_conf error: ")
    config = call.queue.config
    enforced = {"associations": config.accounts, "limits": config.submit_limit, "qos": config.qos}
    settings = {
        "AccountingStorageEnforce": ",".join(name for name, is_on in enforced.items() if is_on) or "none",
        "AccountingStorageTRES": ",".join(nodes.tracked(call.queue)),
        "AccountingStorageType": "accounting_storage/slurmdbd",
        "AccountingStoreFlags": "job_comment",
        "ClusterName": config.name,
        **_memory("Def", config.default_memory),
        **_memory("Max", config.most_memory),
        "EnforcePartLimits": "NO",
        "FirstJobId": config.first_id,
        "GresTypes": "gpu" if config.has_gpus else "(null)",
        "JobFileAppend": int(config.appends),
        "KillOnBadExit": int(config.kills_on_bad_exit),
        "JobRequeue": int(config.requeues),
        "KillWait": f"{config.kill_wait_ns // SECOND_NS} sec",
        "MaxArraySize": config.max_array_size,
        "MaxJobCount": MOST_JOBS,
        "MaxJobId": 67_043_328,  # Slurm's default
        "MessageTimeout": "10 sec",
        "MinJobAge": f"{config.min_job_age_ns // SECOND_NS} sec",
        "MpiDefault": config.mpi.replace("none", "(null)"),
        "NEXT_JOB_ID": call.queue.next_id,
        "OverTimeLimit": "0 min",
        "PreemptMode": nodes.preempt_mode(call.queue),
        "PreemptType": "preempt/partition_prio" if config.preempts else "(null)",
        "PriorityType": "priority/multifactor",
        "SchedulerType": "sched/backfill" if config.backfills else "sched/builtin",
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": ("CR_CPU" if config.shares_cores else "CR_CORE")
        + "_MEMORY" * config.shares_memory,
        "SlurmctldHost[0]": "controller",
        "SLURM_VERSION": notation.VERSION,
    }
    # "~" makes an underscore sort after the letters.
    ordered = sorted((settings | _FIXED_SETTINGS).items(), key=lambda pair: pair[0].lower().replace("_", "~"))
    rows = lines([f"{key:<23} = ", Cell(key, str(value))] for key, value in ordered)
    heading = f"Configuration data as of {times.moment(call, call.queue.now_ns)}\n"
    return Reply([heading, *rows, "\nSlurmctld(primary) at controller is UP\n"])


def _show_licenses(call: Call, options: Options, name: str) -> Reply:
    daemons.ask_controller(call, "slurm_load_licenses error: ")
    parts: list[Part] = []
    for one, total in call.queue.config.licenses.items():
        used = sum(job.licenses.get(one, 0) for job in call.queue.active.values() if job.holding)
        counts = f"Total={total} Used={used} Free={total - used} Reserved=0 Remote=no\n"
        parts += [f"LicenseName={one}", " " if "oneliner" in options else "\n    ", counts] * (
            name in ("", one)
        )
    return Reply(parts or ["No licenses configured in Slurm.\n"])


def _show_reservations(call: Call, options: Options, name: str) -> Reply:
    daemons.ask_controller(call, "slurm_load_reservations error: ")
    return (
        Reply([f"Reservation {name} not found\n"], 1) if name else Reply(["No reservations in the system\n"])
    )


def _hosts(text: str) -> list[str]:
    try:
        return expanded(",".join(text.split()))
    except ValueError:
        raise Failed(f"Invalid hostlist: {text}", 0) from None


def _show_hostnames(call: Call, options: Options, text: str) -> Reply:
    if not (names := _hosts(text or call.env.get("SLURM_JOB_NODELIST", ""))):
        raise Failed("scontrol: error: host list is empty", 0)
    return Reply(lines([Cell("NodeName", name)] for name in names))


_SHOWS: dict[str, Callable[[Call, Options, str], Reply]] = {
    "jobs": _show_jobs,
    "jobid": _show_jobs,
    "steps": _show_steps,
    "nodes": _show_nodes,
    "nodename": _show_nodes,
    "partitions": _show_partitions,
    "partitionname": _show_partitions,
    "hostnames": _show_hostnames,
    "hostlist": lambda call, options, text: Reply([folded(_hosts(text)), "\n"]),
    "hostlistsorted": lambda call, options, text: Reply(
        [folded(sorted(_hosts(text), key=in_natural_order)), "\n"]
    ),
    "configuration": _show_config,
    **dict.fromkeys(("burstbuffer", "federation", "topology"), lambda call, options, name: Reply()),
    "licenses": _show_licenses,
    "reservations": _show_reservations,
}
