"""squeue, which lists the jobs and steps that the controller knows."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from chaos._schedulers.call import Call, Failed, Reply
from chaos._schedulers.jobs import Job, Step
from chaos._schedulers.options import GnuOptions, Options
from chaos._schedulers.slurm import as_json, columns, daemons, notation
from chaos._schedulers.slurm.columns import Layout
from chaos._schedulers.slurm.refusal import INVALID_ID
from chaos._schedulers.slurm.times import span
from chaos._schedulers.slurm.view import JobView, exit_text, step_name
from chaos._units import SECOND_NS

OPTIONS = GnuOptions(
    """!autocomplete= A,accounts= a,all r,array expand-patterns O,Format= o,format= federation help helpstate
    helpformat helpFormat hide !i,iterate= j,jobs? local l,long L,licenses= M,cluster,clusters= me n,name=
    noconvert w,node,nodes,nodelist= h,noheader notme only-job-state p,partitions= P,priority q,qos=
    R,reservation= sib,sibling S,sort= start s,steps? t,states= usage u,users,user= !v,verbose V,version json?
    !yaml?"""
)
_VARIABLES = {
    "SQUEUE_ACCOUNT": "accounts", "SQUEUE_ARRAY": "array", "SQUEUE_LICENSES": "licenses",
    "SQUEUE_NAMES": "name", "SQUEUE_PARTITION": "partitions", "SQUEUE_QOS": "qos", "SQUEUE_SORT": "sort",
    "SQUEUE_STATES": "states", "SQUEUE_USERS": "user", "SLURM_CLUSTERS": "clusters",
}  # fmt: skip
_LOAD_ERROR = "slurm_load_jobs error: "
_LONGEST_ID = 31  # the characters of an array's id that are shown, unless SLURM_BITSTR_LEN is set


def _asked(option: str, otherwise: str = "(null)") -> Callable[[JobView], str]:
    return lambda view: view.asked(option, otherwise)


def _nodes_or_reason(view: JobView) -> str:
    has_reason = view.job.state in ("PENDING", "FAILED", "TIMEOUT", "DEADLINE", "OUT_OF_MEMORY")
    return f"({view.reason})" if has_reason else view.nodes


_JOB_FIELDS = columns.fields(
    {
        "Account ACCOUNT a": _asked("account"),
        "AccrueTime ACCRUE_TIME": lambda v: v.at(v.attempt.eligible_ns, "N/A"),
        "AllocNodes ALLOC_NODES": "login",
        "ArrayJobID ARRAY_JOB_ID F": lambda v: v.job.group,
        "ArrayTaskID ARRAY_TASK_ID K": lambda v: v.tasks or "N/A",
        "AssocID ASSOC_ID": "4",
        "BatchFlag BATCH_FLAG": lambda v: int(v.job.script is not None),
        "BatchHost EXEC_HOST B": lambda v: v.batch_host or "n/a",
        "Cluster CLUSTER": lambda v: v.config.name,
        "Command COMMAND o": _asked("command"),
        "Comment COMMENT k": _asked("comment"),
        "Contiguous CONTIGUOUS O": lambda v: int("contiguous" in v.job.details),
        "Cores CORES_PER_SOCKET I": lambda v: v.geometry.split(":")[1],
        "CoreSpec CORE_SPEC X": "N/A",
        "CPUsPerTask CPUS_PER_TASK": lambda v: v.shape.cpus_per_task,
        "cpus-per-task CPUS_PER_TASK": lambda v: v.shape.cpus_per_task,
        "Deadline DEADLINE": lambda v: v.at(v.job.deadline_ns, "N/A"),
        "Dependency DEPENDENCY E": lambda v: v.dependency or "(null)",
        "DerivedEC DERIVED_EC": lambda v: exit_text(v.derived_exit),
        "EligibleTime ELIGIBLE_TIME": lambda v: v.at(v.attempt.eligible_ns, "N/A"),
        "EndTime END_TIME e": lambda v: v.at(v.end_ns, "N/A" if v.start_ns is None else "NONE"),
        "ExcNodes EXC_NODES x": _asked("exclude", ""),
        "exit_code EXIT_CODE": lambda v: exit_text(v.exit),
        "Feature FEATURES f": _asked("constraint"),
        "GroupID GROUP G": str(notation.UID),
        "GroupName GROUP g": lambda v: v.user,
        "HetJobID HET_JOB_ID": lambda v: v.het[0] if v.het else "N/A",
        "HetJobIDSet HET_JOB_ID_SET": lambda v: v.het[2] if v.het else "N/A",
        "HetJobOffset HET_JOB_OFFSET": lambda v: v.het[1] if v.het else "N/A",
        "JobArrayID JOBID i": lambda v: v.id if "SLURM_BITSTR_LEN" in v.call.env else v.id[:_LONGEST_ID],
        "JobID JOBID A": lambda v: v.job.id,
        "LastSchedEval LAST_SCHED_EVAL": lambda v: v.at(v.attempt.start_ns or v.attempt.submit_ns),
        "Licenses LICENSES W": _asked("licenses"),
        "MaxCPUs MAX_CPUS": lambda v: v.cpus,
        "MaxNodes MAX_NODES": lambda v: v.shape.most_nodes or v.node_count,
        "MinCPUs MIN_CPUS c": lambda v: v.shape.least_cpus,
        "MinMemory MIN_MEMORY m": lambda v: v.memory(v.memory_per_cpu_mb or v.memory_per_node_mb),
        "MinTime TIME_MIN": lambda v: span(v.least_limit_ns or 0, short=True),
        "MinTmpDisk MIN_TMP_DISK d": lambda v: v.memory(notation.parse_memory_mb(v.asked("tmp", "0"))),
        "Name NAME j": lambda v: v.job.name,
        "Nice NICE y": _asked("nice", "0"),
        "NodeList NODELIST N": lambda v: v.nodes,
        "NTPerNode NTASKS_PER_NODE": _asked("ntasks-per-node", "0"),
        "NTPerCore NTASKS_PER_CORE": _asked("ntasks-per-core", "N/A"),
        "NTPerSocket NTASKS_PER_SOCKET": _asked("ntasks-per-socket", "N/A"),
        "NumCPUs CPUS C": lambda v: v.cpus,
        "NumNodes NODES D": lambda v: v.node_count,
        "NumTasks TASKS": lambda v: v.shape.tasks,
        "OverSubscribe OVER_SUBSCRIBE h": lambda v: v.oversubscribe,
        "Partition PARTITION P": lambda v: v.partition,
        "PendingTime PENDING_TIME": lambda v: (
            ((v.attempt.start_ns or v.now_ns) - v.attempt.submit_ns) // SECOND_NS
        ),
        "Prefer PREFER": _asked("prefer"),
        "Priority PRIORITY p": lambda v: f"{v.priority / 2**32:.14f}",
        "PriorityLong PRIORITY Q": lambda v: v.priority,
        "Profile PROFILE": "NotSet",
        "QOS QOS q": _asked("qos"),
        "Reason REASON r": lambda v: v.reason,
        "ReasonList NODELIST(REASON) R": _nodes_or_reason,
        "ReqNodes REQ_NODES n": _asked("nodelist", ""),
        "Requeue REQUEUE": lambda v: int(v.job.may_requeue),
        "Reservation RESERVATION v": _asked("reservation"),
        "RestartCnt RESTART_COUNT": lambda v: v.restarts,
        "SchedNodes SCHEDNODES Y": "(null)",
        "SCT S:C:T z": lambda v: v.geometry,
        "Sockets SOCKETS_PER_NODE H": lambda v: v.geometry.split(":")[0],
        "StartTime START_TIME S": lambda v: v.at(v.start_ns, "N/A"),
        "State STATE T": lambda v: v.state,
        "StateCompact ST t": lambda v: notation.STATES[v.state],
        "StdErr STDERR": lambda v: v.pattern("error") or "(null)",
        "StdIn STDIN": lambda v: v.pattern("input") or "(null)",
        "StdOut STDOUT": lambda v: v.pattern("output") or "(null)",
        "SubmitTime SUBMIT_TIME V": lambda v: v.at(v.job.attempt.submit_ns),
        "Threads THREADS_PER_CORE J": lambda v: v.geometry.split(":")[2],
        "TimeLeft TIME_LEFT L": lambda v: span(v.left_ns, short=True),
        "TimeLimit TIME_LIMIT l": lambda v: span(v.job.limit_ns, short=True),
        "TimeUsed TIME M": lambda v: span(v.elapsed_ns, short=True),
        "tres-alloc TRES_ALLOC": lambda v: v.tres(v.allocated or v.requested),
        "tres TRES_ALLOC": lambda v: v.tres(v.allocated or v.requested),
        "tres-per-job TRES_PER_JOB": lambda v: v.tres_per_job or "N/A",
        "tres-per-node TRES_PER_NODE b": lambda v: v.tres_per_node or "N/A",
        "gres TRES_PER_NODE": lambda v: v.tres_per_node or "N/A",
        "tres-per-task TRES_PER_TASK": lambda v: v.tres_per_task or "N/A",
        "UserID UID U": str(notation.UID),
        "UserName USER u": lambda v: v.user,
        "WCKey WCKEY w": _asked("wckey"),
        "WorkDir WORK_DIR Z": _asked("chdir"),
    }
)
# Fields that are not simulated, as `Name:HEADING`, grouped by the placeholder that Slurm prints for them.
_JOB_FIELDS += columns.fields(
    {
        entry.replace(":", " "): nothing
        for nothing, entries in {
            "(null)": """admin_comment:ADMIN_COMMENT BurstBuffer:BURST_BUFFER
                BurstBufferState:BURST_BUFFER_STATE ClusterFeature:CLUSTER_FEATURES Container:CONTAINER
                ContainerID:CONTAINERID MCSLabel:MCSLABEL Network:NETWORK system_comment:SYSTEM_COMMENT""",
            "N/A": """cpus-per-tres:CPUS_PER_TRES mem-per-tres:MEM_PER_TRES PreemptTime:PREEMPT_TIME
                ResizeTime:RESIZE_TIME tres-bind:TRES_BIND tres-freq:TRES_FREQ
                tres-per-socket:TRES_PER_SOCKET""",
            "NA": """Origin:ORIGIN OriginRaw:ORIGIN_RAW SiblingsActive:ACTIVE_SIBLINGS
                SiblingsViable:VIABLE_SIBLINGS SiblingsActiveRaw:ACTIVE_SIBLINGS_RAW
                SiblingsViableRaw:VIALBLE_SIBLINGS_RAW""",
            "0": """AllocSID:ALLOC_SID BoardsPerNode:BOARDS_PER_NODE NTPerBoard:NTASKS_PER_BOARD Reboot:REBOOT
                ReqSwitch:REQ_SWITCH SPerBoard:SOCKETS_PER_BOARD""",
            "0:00": "DelayBoot:DELAY_BOOT Wait4Switch:WAIT4SWITCH",
        }.items()
        for entry in entries.split()
    }
)
# What the format `%all` stands for.
_ALL = "|".join(f"%{letter}" for letter in "abcdefghijklmnopqrtuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ")
# Sort keys, by format letter, for fields that do not sort as displayed. 2**63 puts an unlimited or unknown
# time last.
_SORT_KEYS: dict[str, Callable[[JobView], Any]] = {
    "i": lambda v: (v.job.group, v.is_range, v.job.task or 0, v.job.id),
    "l": lambda v: v.job.limit_ns or 2**63,
    "L": lambda v: 2**63 if v.left_ns is None else v.left_ns,
    "m": lambda v: v.memory_per_cpu_mb or v.memory_per_node_mb,
    "M": lambda v: v.elapsed_ns,
    "S": lambda v: (2**63 if v.start_ns is None else v.start_ns // SECOND_NS, v.job.group),
}


class _StepRow(NamedTuple):
    """One step in `squeue --steps`."""

    view: JobView
    step: Step
    jobs: Sequence[Job]


_STEP_FIELDS = columns.fields(
    {
        "StepID STEPID i": lambda row: f"{row.view.id}.{step_name(row.step)}",
        "StepName NAME j": lambda row: row.step.name,
        "JobID JOBID": lambda row: row.view.job.id,
        "NumTasks TASKS A": lambda row: row.step.tasks,
        "Nodes NODELIST N": lambda row: row.view.config.node_list(row.step.cpus),
        "Partition PARTITION P": lambda row: row.view.job.request.partition.name,
        "StartTime START_TIME S": lambda row: row.view.at(row.step.start_ns),
        "StepState STATE": lambda row: row.step.state,
        "TimeLimit TIME_LIMIT l": "UNLIMITED",
        "TimeUsed TIME M": lambda row: span(row.view.now_ns - row.step.start_ns, short=True),
        "UserID UID U": str(notation.UID),
        "UserName USER u": lambda row: row.view.user,
    }
)


def squeue(call: Call) -> Reply:
    options = read_options(call, OPTIONS)
    if listing := columns.help_on(options, _JOB_FIELDS):
        return listing
    ids = options.get("jobs") or options.get("steps")
    jobs, complaints = _selected(call, options, ids)
    if "json" in options:
        return as_json.jobs(call, [JobView(call, bundle) for bundle in notation.bundles(jobs)])
    if "steps" in options:
        wanted = {notation.Named.parse(text).step for text in notation.split_ids(options["steps"])} or {None}
        steps = [
            _StepRow(JobView(call, [job]), step, [job])
            for job in jobs
            for step in sorted(job.holding.steps if job.holding else (), key=lambda step: step.number is None)
            if step.end_ns is None and wanted & {None, step_name(step)}
        ]
        return Layout.of(call, options, _STEP_FIELDS, "%.15i %.8j %.9P %.8u %.9M %N").table(
            call, options, steps
        )
    views = _views(call, options, jobs)
    order = options.get("sort", "S" if "start" in options else "P,t,-p")
    columns.sort_rows(views, order, _SORT_KEYS, _JOB_FIELDS)
    layout = Layout.of(call, options, _JOB_FIELDS, _default_format(options), _ALL)
    return layout._replace(complaints=complaints + layout.complaints).table(call, options, views)


def read_options(call: Call, known: GnuOptions) -> Options:
    options, operands = known.of(call)
    # The list after -j or -s need not be attached to it.
    if operands and (listing := next((name for name in ("jobs", "steps") if options.get(name) == ""), None)):
        options[listing] = operands.pop(0) or ","
    if operands:
        raise Failed(f"{call.name}: error: Unrecognized option: {operands[0]}")
    for variable, name in _VARIABLES.items():
        if variable in call.env and call.name == "squeue":
            options.setdefault(name, call.env[variable])
    daemons.check_cluster(call, options)
    return options


def _default_format(options: Options) -> str:
    if "only-job-state" in options:
        return "%.18i %.2t"
    if "start" in options:
        return "%.18i %.9P %.8j %.8u %.2t %.19S %.6D %20Y %R"
    return f"%.18i %.9P %.8j %.8u {'%.8T %.10M %.9l' if 'long' in options else '%.2t %.10M'} %.6D %R"


def named_jobs(call: Call, ids: str) -> list[notation.Named]:
    try:
        return [notation.Named.parse(text) for text in notation.split_ids(ids)]
    except ValueError as error:
        raise Failed(f"{call.name}: error: Invalid job id: {error}") from None


def _selected(call: Call, options: Options, ids: str | None) -> tuple[list[Job], str]:
    """The jobs to show, and any complaint that does not stop the command."""
    queue = call.queue
    named = named_jobs(call, ids or "")
    try:
        states = notation.parse_states(options.listed("states") or ["PD"] * ("start" in options))
    except ValueError as error:
        valid = ",".join(notation.STATES).lower()
        raise Failed(
            f"squeue: error: Invalid job state specified: {error}\n"
            f"squeue: error: Valid job states include: {valid}\n"
        ) from None
    # For one job or one user, the real squeue makes a second request, and so takes twice as long to fail.
    is_narrow = len(named) == 1 or "me" in options or len(options.listed("user")) == 1
    daemons.ask_controller(call, _LOAD_ERROR, requests=1 + is_narrow)
    # An unknown job id is an error only if it is the only id given.
    if len(named) == 1 and not named[0]._replace(tasks=None).remembered(queue):
        raise Failed(_LOAD_ERROR + INVALID_ID)
    if ids:
        named = [one for one in named if "[" not in one.text]  # squeue prints ranges, but cannot read them
        jobs = sorted({job for one in named for job in one.remembered(queue)}, key=lambda job: job.index)
    else:
        jobs = (
            notation.all_jobs(queue)
            if states
            else [job for job in queue.active.values() if job.system == "slurm"]
        )
    jobs = [
        job for job in jobs if queue.is_remembered(job) and (job.state in states if states else job.is_active)
    ]
    users = {name: notation.is_user(call, name) for name in options.listed("user")}
    # An empty list matches nothing, as when a script's $USER is not set.
    is_empty = any(options.get(name) == "" for name in ("user", "partitions", "states", "name", "accounts"))
    if is_empty or (users and not any(users.values())) or "notme" in options:
        jobs = []
    complaints = "".join(
        f"squeue: error: Invalid user: {name}\n\n" for name, own in users.items() if own is None
    )
    return matching(call, options, jobs), complaints


def matching(call: Call, options: Options, jobs: list[Job]) -> list[Job]:
    """Applies the filters that squeue, sacct and scancel share."""
    getters: dict[str, Callable[[Job], str]] = {
        "name": lambda job: job.name,
        "partitions": lambda job: job.request.partition.name,
        "accounts": lambda job: job.details["account"],
        **{
            name: lambda job, name=name: job.details.get(name, "") for name in ("qos", "reservation", "wckey")
        },
    }
    for option, get in getters.items():
        if wanted := set(map(str.lower, options.listed(option))):
            jobs = [job for job in jobs if get(job).lower() in wanted]
    if "licenses" in options:
        jobs = [job for job in jobs if set(job.licenses) & set(options.listed("licenses"))]
    if "nodelist" in options:
        try:
            nodes = set(call.queue.config.find_nodes(options["nodelist"]))
        except ValueError:
            raise Failed(f"{call.name}: error: Invalid node name {options['nodelist']}") from None
        jobs = [job for job in jobs if nodes & set(job.attempt.places)]
    return jobs


def _views(call: Call, options: Options, jobs: list[Job]) -> list[JobView]:
    """One `JobView` for each line of output, in the order that real squeue gives to lines that sort as equal.

    Without --array, an array's pending tasks share one line.
    """
    unit = "M" if "noconvert" in options else None
    waiting = {job.group for job in jobs if job.is_folded and job.state == "PENDING"}
    lines: dict[object, list[Job]] = {}
    for job in sorted(jobs, key=lambda job: not job.is_folded):
        joins = job.is_folded or (job.group in waiting and job.state == "PENDING")
        lines.setdefault(job.group if joins and "array" not in options else job, []).append(job)
    views = [JobView(call, members, unit=unit) for members in lines.values()]
    for view in views:
        is_named = "array" in options or (len(view.jobs) == 1 and "_" in options.get("jobs", ""))
        view.is_range &= not is_named

    def tie(view: JobView) -> tuple[int, int, int]:
        """A sort key: latest start first. Then started jobs go oldest first, and others newest first."""
        job = view.job
        return (
            -((view.start_ns or -SECOND_NS) // SECOND_NS),
            -job.group if job.start_ns is None else job.group,
            job.index,
        )

    return sorted(views, key=tie)
