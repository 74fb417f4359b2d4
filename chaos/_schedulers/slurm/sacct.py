"""sacct and sstat: accounting's view, with a row for each attempt of a job and for each of its steps."""

import itertools
import math
import re
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from chaos._schedulers.call import About, Call, Failed, Reply, whole_number
from chaos._schedulers.configuration import Configuration
from chaos._schedulers.jobs import Exit, Job, JobAttempt, Step
from chaos._schedulers.options import GnuOptions, Options
from chaos._schedulers.slurm import as_json, columns, daemons, notation, times
from chaos._schedulers.slurm.squeue import matching
from chaos._schedulers.slurm.view import JobView, exit_text, step_name
from chaos._units import SECOND_NS

OPTIONS = GnuOptions(
    """!autocomplete= a,allusers A,accounts= X,allocations array b,brief B,batch-script c,completion
    C,constraints= delimiter= D,duplicates federation e,help-fields,helpformat !helpreason helpstate
    E,endtime= env-vars expand-patterns !f,file= !F,flags= g,gid,group= h,help local name= i,nnodes=
    I,ncpus= j,jobs= k,timelimit-min= K,timelimit-max= l,long L,allclusters M,cluster,clusters=
    N,nodelist= noconvert units= n,noheader o,fields,format= p,parsable P,parsable2 q,qos=
    r,partition,partitions= !reason= s,state= S,starttime= T,truncate u,uid,user= use-local-uid usage
    !v,verbose V,version W,wckeys,wckey= whole-hetjob? x,associations= json? !yaml?""",
    adding=("accounts", "clusters", "format", "jobs", "name", "partitions", "qos", "state", "user"),
    hints=False,
)
SSTAT = GnuOptions(
    """!autocomplete= a,allsteps e,helpformat h,help j,jobs= n,noheader o,fields,format= noconvert
    !i,pidformat p,parsable P,parsable2 usage !v,verbose V,version""",
    adding=("format", "jobs"),
    hints=False,
)
# sacct's fields, each with its default column width. A negative width aligns to the left.
_WIDTHS = columns.widths(
    """Account:10 AdminComment:15 AllocCPUS:10 AllocNodes:10 AllocTRES:10 AssocID:7 AveCPU:10
    AveCPUFreq:10 AveDiskRead:14 AveDiskWrite:14 AvePages:10 AveRSS:10 AveVMSize:10 BlockID:16 Cluster:10
    Comment:14 Constraints:19 ConsumedEnergy:14 ConsumedEnergyRaw:17 Container:19 CPUTime:10
    CPUTimeRAW:10 DBIndex:-21 DerivedExitCode:15 Elapsed:10 ElapsedRaw:10 Eligible:19 End:19 ExitCode:8
    Extra:14 FailedNode:8 Flags:19 GID:6 Group:9 JobID:-12 JobIDRaw:-12 JobName:10 Layout:9 Licenses:10
    MaxDiskRead:12 MaxDiskReadNode:15 MaxDiskReadTask:15 MaxDiskWrite:12 MaxDiskWriteNode:16
    MaxDiskWriteTask:16 MaxPages:8 MaxPagesNode:12 MaxPagesTask:14 MaxRSS:10 MaxRSSNode:10 MaxRSSTask:10
    MaxVMSize:10 MaxVMSizeNode:14 MaxVMSizeTask:14 McsLabel:12 MinCPU:10 MinCPUNode:10 MinCPUTask:10
    NCPUS:10 NNodes:8 NodeList:15 NTasks:8 Partition:10 Planned:10 PlannedCPU:10 PlannedCPURAW:13
    Priority:10 QOS:10 QOSRAW:6 QOSREQ:10 Reason:22 ReqCPUFreq:10 ReqCPUFreqGov:13 ReqCPUFreqMax:13
    ReqCPUFreqMin:13 ReqCPUS:8 ReqMem:10 ReqNodes:8 ReqTRES:10 Reservation:20 ReservationId:8 Restarts:8
    SLUID:14 Start:19 State:10 StdErr:20 StdIn:20 StdOut:20 Submit:19 SubmitLine:20 Suspended:10
    SystemComment:15 SystemCPU:10 Timelimit:10 TimelimitRaw:10 TotalCPU:10 TRESUsageInAve:14
    TRESUsageInMax:14 TRESUsageInMaxNode:18 TRESUsageInMaxTask:18 TRESUsageInMin:14 TRESUsageInMinNode:18
    TRESUsageInMinTask:18 TRESUsageInTot:14 TRESUsageOutAve:15 TRESUsageOutMax:15 TRESUsageOutMaxNode:19
    TRESUsageOutMaxTask:19 TRESUsageOutMin:15 TRESUsageOutMinNode:19 TRESUsageOutMinTask:19
    TRESUsageOutTot:15 UID:6 User:9 UserCPU:10 WCKey:10 WCKeyID:10 WorkDir:20"""
)
_DEFAULT = "JobID,JobName,Partition,Account,AllocCPUS,State,ExitCode"
_SIZES = ",".join(f"Max{one},Max{one}Node,Max{one}Task,Ave{one}" for one in ("VMSize", "RSS", "Pages"))
_SIZES += ",MinCPU,MinCPUNode,MinCPUTask,AveCPU,NTasks"
_DISKS = ",".join(f"Max{one},Max{one}Node,Max{one}Task,Ave{one}" for one in ("DiskRead", "DiskWrite"))
_FREQUENCIES = "AveCPUFreq,ReqCPUFreqMin,ReqCPUFreqMax,ReqCPUFreqGov"
_IN, _OUT = (
    ",".join(name for name in _WIDTHS if name.startswith(f"TRESUsage{way}")) for way in ("In", "Out")
)
_LONG = (
    f"JobID,JobIDRaw,JobName,Partition,{_SIZES},AllocCPUS,Elapsed,State,ExitCode,{_FREQUENCIES},ReqMem,"
    f"ConsumedEnergy,{_DISKS},ReqTRES,AllocTRES,{_IN},TRESUsageOutMax,TRESUsageOutMaxNode,TRESUsageOutMaxTask,"
    "TRESUsageOutAve,TRESUsageOutTot"
)
_SSTAT_DEFAULT = f"JobID,{_SIZES},{_FREQUENCIES},ConsumedEnergy,{_DISKS},{_IN},{_OUT}"
_SSTAT_WIDTHS = {name: _WIDTHS[name] for name in _SSTAT_DEFAULT.split(",")}
_SSTAT_WIDTHS |= {"AveDiskRead": 12, "AveDiskWrite": 12, "ConsumedEnergyRaw": 17, "Nodelist": 20, "Pids": 20}
_REQUESTED_FREQUENCIES = ("ReqCPUFreq", "ReqCPUFreqGov", "ReqCPUFreqMax", "ReqCPUFreqMin")
_NO_TIME = dict.fromkeys(("Suspended", "SystemCPU", "TotalCPU", "UserCPU"), "00:00:00")
# Options that print data which Slurm stores only if configured to, each with its heading. We print NONE.
_NOT_STORED = {
    "batch-script": "Batch Script for {}",
    "env-vars": "Environment used for {} (must be batch to display)",
}
_PEAKS = ("AveRSS", "MaxRSS", "AveVMSize", "MaxVMSize")
# The fields in which a step's row repeats its job's value.
_OF_BOTH = ("Account", "AssocID", "Cluster", "DBIndex", "SLUID")


def _limit(view: JobView, show: Callable[[int], object]) -> object:
    if "time" not in view.job.details and view.attempt.start_ns is None:
        return "Partition_Limit"
    return "UNLIMITED" if view.job.limit_ns is None else show(view.job.limit_ns)


def _state(state: str, is_by_user: bool) -> str:
    return f"CANCELLED by {notation.UID}" if is_by_user and state == "CANCELLED" else state


def _exit_code(exit_: Exit | None) -> str:
    """The exit code as sacct shows it, without the 128 that a shell adds to the number of a signal."""
    return exit_text(exit_ and exit_._replace(code=exit_.code % 128))


def _attempt_number(view: JobView) -> int:
    return sum(attempt.submit_ns < view.attempt.submit_ns for attempt in view.job.attempts)


# How to get each field for a job's row. `_OF_STEP` is the same for a step's row. Missing fields are empty.
_OF_JOB: dict[str, Callable[[JobView], object] | str] = {
    "Account": lambda v: v.asked("account", ""),
    "AllocCPUS": lambda v: sum(v.attempt.places.values()),
    "AllocNodes": lambda v: len(v.attempt.places),
    "AllocTRES": lambda v: v.tres(v.allocated, in_order_of_name=True),
    "AssocID": "4",  # a fixed id for the user's association with an account
    "Cluster": lambda v: v.config.name,
    "Comment": lambda v: v.asked("comment", "") if v.attempt.end_ns is not None else "",
    "Constraints": lambda v: v.asked("constraint", ""),
    "ConsumedEnergy": lambda v: "" if v.attempt.state == "RUNNING" else 0,
    "ConsumedEnergyRaw": lambda v: "" if v.attempt.state == "RUNNING" else 0,
    "CPUTime": lambda v: times.span(v.elapsed_ns * v.cpus),
    "CPUTimeRAW": lambda v: v.elapsed_ns // SECOND_NS * v.cpus,
    "DBIndex": lambda v: v.job.id * 1000 + _attempt_number(v),
    "DerivedExitCode": lambda v: exit_text(v.derived_exit),
    "Elapsed": lambda v: times.span(v.elapsed_ns),
    "ElapsedRaw": lambda v: v.elapsed_ns // SECOND_NS,
    "Eligible": lambda v: v.at(v.attempt.eligible_ns),
    "End": lambda v: v.at(v.attempt.end_ns),
    "ExitCode": lambda v: _exit_code(v.attempt.exit),
    "Extra": lambda v: v.asked("extra", ""),
    "FailedNode": lambda v: (
        "" if v.attempt.failed_node is None else v.config.node(v.attempt.failed_node).name
    ),
    "Flags": lambda v: "SchedMain," * bool(v.attempt.places) + "StartReceived",
    "GID": str(notation.UID),
    "Group": lambda v: v.user,
    "JobID": lambda v: v.id,
    "JobIDRaw": lambda v: v.job.id,
    "JobName": lambda v: v.job.name,
    "Licenses": lambda v: v.asked("licenses", ""),
    "NCPUS": lambda v: sum(v.attempt.places.values()),
    "NNodes": lambda v: v.node_count,
    "NodeList": lambda v: v.nodes or "None assigned",
    "Partition": lambda v: v.job.request.partition.name,
    "Planned": lambda v: times.span(v.waited_ns),
    "PlannedCPU": lambda v: times.span(v.waited_ns // SECOND_NS * SECOND_NS * v.cpus),
    "PlannedCPURAW": lambda v: v.waited_ns // SECOND_NS * v.cpus,
    "Priority": lambda v: v.priority,
    "QOS": lambda v: v.asked("qos"),
    "QOSRAW": "1",
    "Reason": "None",
    "ReqCPUS": lambda v: v.shape.cpus,
    "ReqMem": lambda v: v.memory(v.requested["mem"]),
    "ReqNodes": lambda v: v.shape.least_nodes,
    "ReqTRES": lambda v: v.tres(v.requested, in_order_of_name=True),
    "Reservation": lambda v: v.asked("reservation", ""),
    "Restarts": _attempt_number,
    "SLUID": lambda v: f"s{v.job.id:010}{_attempt_number(v):03}",
    "Start": lambda v: v.at(v.attempt.start_ns, "Unknown" if v.attempt.end_ns is None else "None"),
    "State": lambda v: _state(v.attempt.state, v.attempt.is_cancelled_by_user),
    "StdErr": lambda v: v.pattern("error"),
    "StdIn": lambda v: v.pattern("input"),
    "StdOut": lambda v: v.pattern("output"),
    "Submit": lambda v: v.at(v.attempt.submit_ns),
    "SubmitLine": lambda v: v.asked("submit line"),
    "Timelimit": lambda v: _limit(v, times.span),
    "TimelimitRaw": lambda v: _limit(v, lambda limit_ns: limit_ns // times.MINUTE_NS),
    "UID": str(notation.UID),
    "User": lambda v: v.user,
    "WCKey": lambda v: v.asked("wckey", ""),
    "WCKeyID": "0",
    "WorkDir": lambda v: v.asked("chdir"),
    **dict.fromkeys(_REQUESTED_FREQUENCIES, "Unknown"),
    **_NO_TIME,
}
_EXPANDED: dict[str, Callable[[JobView], object] | str] = {
    "StdErr": lambda v: v.pattern("error") and v.file("error"),
    "StdOut": lambda v: v.file("output"),
}


def _elapsed_s(view: JobView, step: Step) -> int:
    return ((view.now_ns if step.end_ns is None else step.end_ns) - step.start_ns) // SECOND_NS


def _peak_memory(view: JobView, step: Step) -> str:
    """An ended step's peak memory, as the workload gives it, or else 0.

    In place of 0, it is blank if the step ended before Slurm's first sample, at 30 s.
    """
    if step.end_ns is None or not (step.peak_memory or _elapsed_s(view, step) >= 30):
        return ""
    return _size(step.peak_memory, view.unit)


def _size(size: int, unit: str | None = None) -> str:
    kib = -(-size // 1024)
    # Without a unit, a size stays in KiB unless it is a multiple of half a MiB.
    return notation.memory(kib / 1024, unit) if unit or not kib % 512 else f"{kib}K"


_OF_STEP: dict[str, Callable[[JobView, Step], object] | str] = {
    **dict.fromkeys(("AllocCPUS", "NCPUS", "ReqCPUS"), lambda v, step: sum(step.cpus.values())),
    **dict.fromkeys(("AllocNodes", "NNodes", "ReqNodes"), lambda v, step: len(step.cpus)),
    **dict.fromkeys(("Eligible", "Start", "Submit"), lambda v, step: v.at(step.start_ns)),
    **dict.fromkeys(_PEAKS, _peak_memory),
    "MaxRSSNode": lambda v, step: (
        v.config.node(min(step.cpus)).name if step.peak_memory and step.end_ns else ""
    ),
    "MaxRSSTask": lambda v, step: "0" if step.peak_memory and step.end_ns else "",
    **dict.fromkeys(("AveCPUFreq", "ConsumedEnergy", "ConsumedEnergyRaw", *_REQUESTED_FREQUENCIES), "0"),
    **_NO_TIME,
    "AllocTRES": lambda v, step: v.tres(v.of_step(step), in_order_of_name=True),
    "CPUTime": lambda v, step: times.span(_elapsed_s(v, step) * sum(step.cpus.values()) * SECOND_NS),
    "CPUTimeRAW": lambda v, step: _elapsed_s(v, step) * sum(step.cpus.values()),
    "Elapsed": lambda v, step: times.span(_elapsed_s(v, step) * SECOND_NS),
    "ElapsedRaw": _elapsed_s,
    "End": lambda v, step: v.at(step.end_ns),
    "ExitCode": lambda v, step: _exit_code(step.exit),
    "JobID": lambda v, step: f"{v.id}.{step_name(step)}",
    "JobIDRaw": lambda v, step: f"{v.job.id}.{step_name(step)}",
    "JobName": lambda v, step: step.name,
    "Layout": lambda v, step: "Unknown" if step.number is None else "Block",
    "NodeList": lambda v, step: v.config.node_list(step.cpus),
    "NTasks": lambda v, step: step.tasks,
    "State": lambda v, step: (
        v.attempt.state if step.end_ns is None else _state(step.state, step.is_cancelled_by_user)
    ),
}


def _of_step(name: str, view: JobView, step: Step) -> object:
    if name in _OF_BOTH:
        return get if isinstance(get := _OF_JOB[name], str) else get(view)
    return own if isinstance(own := _OF_STEP.get(name, ""), str) else own(view, step)


def _columns(call: Call, texts: list[str], known: dict[str, int]) -> list[tuple[str, int]]:
    try:
        return columns.chosen_columns(known if [text.upper() for text in texts] == ["ALL"] else texts, known)
    except ValueError as error:
        if old := next(
            (name for name in ("AllocGRES", "ReqGRES") if name.lower() == str(error).lower()), None
        ):
            new = old.replace("GRES", "TRES")
            raise Failed(f"{call.name}: fatal: {old} has been removed, please use {new}") from None
        raise Failed(f'{call.name}: error: Invalid field requested: "{error}"') from None


def _named(call: Call, texts: list[str]) -> list[notation.Named]:
    if listing := next((text for text in texts if "_[" in text), None):
        raise Failed(f"{call.name}: fatal: Bad job array element specified: {listing.partition('_')[0]}")
    try:
        return [notation.Named.parse(text) for text in texts]
    except ValueError as error:
        raise Failed(f"{call.name}: fatal: Bad job/step specified: {error}") from None


def sacct(call: Call) -> Reply:
    options, operands = OPTIONS.of(call)
    if operands:
        raise Failed(
            "\n".join(
                f"sacct: error: {line}" for line in ("Unknown arguments:", *(f" {w}" for w in operands))
            )
        )
    if {"helpformat", "helpstate"} & set(options):
        # The first 12 states are the basic ones. The others are flags that Slurm adds to those.
        return columns.field_list(_WIDTHS if "helpformat" in options else list(notation.STATES)[:12])
    # Of ids with spaces between them, only the first is read.
    named = _named(call, [text.split()[0] for text in options.listed("jobs") if text != "0"])
    if "completion" in options:
        raise Failed("Slurm job completion is disabled")
    stored = next((name for name in _NOT_STORED if name in options), None)
    if stored and not named:
        what = "scripts" if stored == "batch-script" else "environments"
        raise Failed(
            f"sacct: fatal: When requesting job {what} you must also request specific jobs "
            "with the '-j' option."
        )
    views = _selected(call, options, named)
    if stored:
        headings = (_NOT_STORED[stored].format(view.id) for view in views)
        return Reply([f"{heading}\n{'-' * 80}\nNONE\n" for heading in headings])
    if "json" in options:
        return as_json.accounts(call, views, with_steps="allocations" not in options)
    asked = ",".join(["JobID,State,ExitCode"] * ("brief" in options) + [_LONG] * ("long" in options))
    options["format"] = f"{options.get('format', '')},{asked}".strip(",") or call.env.get(
        "SACCT_FORMAT", _DEFAULT
    )
    # An empty name ends the list.
    names = itertools.takewhile(bool, map(str.strip, options["format"].split(",")))
    shown = _columns(call, list(names), _WIDTHS)
    of_job = _OF_JOB | (_EXPANDED if "expand-patterns" in options else {})
    getters = [of_job.get(name, "") for name, _ in shown]

    def rows() -> Iterator[tuple[About, list[object]]]:
        for view in views:
            wanted = {one.step for one in named if one.number in (view.job.id, view.job.group)} or {None}
            if None in wanted:
                yield About(view.jobs), [get if isinstance(get, str) else get(view) for get in getters]
            for step in () if "allocations" in options else view.attempt.steps:
                if wanted & {None, step_name(step)}:
                    yield About(view.jobs), [_of_step(name, view, step) for name, _ in shown]

    return columns.ruled_table(options, shown, rows())


def _selected(call: Call, options: Options, named: list[notation.Named]) -> list[JobView]:
    queue = call.queue
    try:
        states = notation.parse_states(options.listed("state"))
    except ValueError as error:
        raise Failed(f"sacct: fatal: unrecognized job state value '{error}'") from None
    users = {name: notation.is_user(call, name) for name in options.listed("user")}
    if strange := [name for name, own in users.items() if own is None]:
        raise Failed(f"sacct: error: Invalid user id: {strange[0]}")
    first_ns, last_ns = _window(call, options, bool(named), bool(states))
    daemons.ask_accounting(call, "Problem talking to the database: Connection refused")
    clusters = set(options.listed("clusters") or ["all"])
    is_elsewhere = queue.config.is_strict and not {queue.config.name, "all", "-1"} & clusters
    if is_elsewhere or (users and not any(users.values()) and "allusers" not in options):
        return []
    # Accounting finds a task by its index only once the task has an id of its own.
    jobs = [job for one in named for job in one.jobs(queue) if one.tasks is None or not job.is_folded]
    jobs = matching(call, options, jobs if named else notation.all_jobs(queue))
    unit = options.get("units", "M" if "noconvert" in options else "")[:1].upper()
    if unit not in "KMGTP":
        raise Failed(
            f"sacct: error: Invalid unit type '{unit}'. Possible options are 'KMGTP'\n"
            "sacct: fatal: Invalid unit type"
        )
    # Accounting knows only what happened up to this time.
    known_ns = min(queue.now_ns - queue.config.accounting_lag_ns, queue.cluster.outages.last_up_ns)
    views = []
    for bundle in ([job] for job in dict.fromkeys(jobs)) if "array" in options else notation.bundles(jobs):
        attempts = [
            _as_of(attempt, known_ns) for attempt in _reported(bundle[0]) if attempt.submit_ns <= known_ns
        ]
        attempts = [
            attempt for attempt in attempts if _was_in(attempt, states, first_ns, last_ns, bool(named))
        ]
        for attempt in attempts if "duplicates" in options else attempts[-1:]:
            views.append(
                JobView(
                    call, bundle, _cut(attempt, first_ns, last_ns) if "truncate" in options else attempt, unit
                )
            )
            views[-1].is_range &= "array" not in options
    return sorted((view for view in views if _passes(view, options)), key=_order)


def _passes(view: JobView, options: Options) -> bool:
    """Applies the filters that only sacct has."""
    own = {"group": (view.user, str(notation.UID)), "associations": (_OF_JOB["AssocID"],)}
    if any(name in options and not set(options.listed(name)) & set(values) for name, values in own.items()):
        return False
    if not set(options.listed("constraints")) <= set(re.findall(r"[\w.@-]+", view.asked("constraint", ""))):
        return False
    # --timelimit-min alone selects exactly that limit, and --timelimit-max alone does nothing.
    if "timelimit-min" in options:
        texts = options["timelimit-min"], options.get("timelimit-max", options["timelimit-min"])
        try:
            least_ns, most_ns = (times.parse_limit_ns(text) or math.inf for text in texts)
        except ValueError as error:
            raise Failed(f'sacct: fatal: Invalid time limit "{error}"') from None
        if not least_ns <= (view.job.limit_ns or math.inf) <= most_ns:
            return False
    places = view.attempt.places
    return _within(options.get("nnodes"), len(places)) and _within(options.get("ncpus"), sum(places.values()))


def _order(view: JobView) -> tuple[int, int, bool, int]:
    """A sort key. Of the jobs that were submitted in one second, arrays come last."""
    job = view.job
    return view.attempt.submit_ns // SECOND_NS, 0 if job.task is None else job.group, job.is_folded, job.index


def _reported(job: Job) -> list[JobAttempt]:
    """The job's attempts that accounting shows.

    After a requeue, the new attempt appears only once the previous one has released its nodes.
    """
    return job.attempts[:-1] if job.holding not in (None, job.attempt) else job.attempts


def _within(bounds: str | None, count: int) -> bool:
    if bounds is None:
        return True
    least, _, most = bounds.partition("-")
    return (whole_number(least) or 0) <= count <= (whole_number(most or least) or 0)


def _window(call: Call, options: Options, has_jobs: bool, has_states: bool) -> tuple[int, int]:
    """The time window to report. Its defaults depend on whether jobs and states are named."""
    # "uts0" is Unix time 0.
    since = options.get("starttime", "uts0" if has_jobs else "now" if has_states else "today")
    until = options.get("endtime", since if has_states and "starttime" in options and not has_jobs else "now")
    try:
        first_ns, last_ns = (times.parse_moment_ns(call, text, is_past=True) for text in (since, until))
    except ValueError as error:
        raise Failed(str(error)) from None
    if first_ns > last_ns:
        start, end = (times.moment(call, time_ns) for time_ns in (first_ns, last_ns))
        raise Failed(f"sacct: error: Start time ({start}) requested is after end time ({end}).")
    return first_ns, last_ns


def _as_of(attempt: JobAttempt, time_ns: int) -> JobAttempt:
    """The attempt as it was at `time_ns`, for an accounting database that lags behind."""
    if attempt.start_ns is not None and attempt.start_ns > time_ns:
        return JobAttempt(attempt.submit_ns, attempt.eligible_ns)
    steps = [
        step
        if (step.end_ns or 0) <= time_ns
        else Step(step.number, step.name, step.cpus, step.tasks, step.start_ns)
        for step in attempt.steps
        if step.start_ns <= time_ns
    ]
    if (attempt.end_ns or 0) <= time_ns:
        return replace(attempt, steps=steps)
    state = "PENDING" if attempt.start_ns is None else "RUNNING"
    return JobAttempt(
        attempt.submit_ns,
        attempt.eligible_ns,
        attempt.start_ns,
        None,
        state,
        places=attempt.places,
        steps=steps,
    )


def _cut(attempt: JobAttempt, first_ns: int, last_ns: int) -> JobAttempt:
    """Clips the attempt's start and end to the time window, for --truncate."""
    if attempt.start_ns is None:
        return attempt
    return replace(
        attempt, start_ns=max(attempt.start_ns, first_ns), end_ns=min(attempt.end_ns or last_ns, last_ns)
    )


def _was_in(attempt: JobAttempt, states: set[str], first_ns: int, last_ns: int, is_named: bool) -> bool:
    """Whether the attempt was in one of `states` (any, if empty) between `first_ns` and `last_ns`.

    An attempt that never became eligible matches only if `is_named`: that is, if jobs were given with -j.
    """
    since_ns = attempt.submit_ns if is_named else attempt.eligible_ns
    periods = [(since_ns, attempt.end_ns)]
    if states:
        by_state = {
            attempt.state: (attempt.end_ns, attempt.end_ns),
            "PENDING": (
                attempt.eligible_ns,
                attempt.end_ns if attempt.start_ns is None else attempt.start_ns,
            ),
            "RUNNING": (attempt.start_ns, attempt.end_ns),
        }
        periods = [period for state, period in by_state.items() if state in states]
    return any(
        begin is not None and begin // SECOND_NS <= last_ns // SECOND_NS and (end is None or end >= first_ns)
        for begin, end in periods
    )


def sstat(call: Call) -> Reply:
    options, operands = SSTAT.of(call)
    if "helpformat" in options:
        return columns.field_list(sorted(_SSTAT_WIDTHS, key=str.lower))
    named = _named(call, notation.split_ids(options.get("jobs", ",".join(operands))))
    if not named:
        raise Failed("sstat: error: You didn't give me any jobs to stat.")
    shown = _columns(call, options.listed("format") or _SSTAT_DEFAULT.split(","), _SSTAT_WIDTHS)
    daemons.ask_controller(
        call, f"sstat: error: couldn't get steps for job {named[0].number}", cause="", code=0
    )
    rows, errors = [], ""
    for one in named:
        jobs = [job for job in one.remembered(call.queue) if job.id == one.number or one.tasks]
        steps = [step for job in jobs[:1] for step in job.attempt.steps if step.end_ns is None]
        if not steps and one.step is None:
            cause = "No steps running" if jobs else "couldn't get steps"
            errors += f"sstat: error: {cause} for job {one.number}\n"
        if "allsteps" not in options:
            steps = [
                step
                for step in steps
                if step_name(step) == one.step or (not one.step and step.number is not None)
            ]
        for step in steps if "allsteps" in options else steps[:1]:
            rows.append(
                (About(jobs), [_running_figure(call.queue.config, name, jobs[0], step) for name, _ in shown])
            )
    return replace(columns.ruled_table(options, shown, rows), error=errors)


def _running_figure(config: Configuration, name: str, job: Job, step: Step) -> object:
    """A figure for sstat. Nothing is measured, so all are 0 except the memory that the workload gives."""
    if name in _PEAKS:
        return _size(step.peak_memory)
    known = {
        "JobID": f"{job.id}.{step_name(step)}",
        "NTasks": step.tasks,
        "Nodelist": config.node_list(step.cpus),
    }
    if name in known or name.startswith(("TRES", "Pids")):
        return known.get(name, "")
    return (
        config.node(min(step.cpus)).name
        if name.endswith("Node")
        else "00:00:00"
        if name.endswith("CPU")
        else 0
    )
