"""sacct. Each job that has started has one step, `.batch`."""

from chaos._schedulers.call import WIDEST, Call, Cell, Failed, Reply, lines, whole_number
from chaos._schedulers.jobs import Job
from chaos._schedulers.options import GnuOptions
from chaos._schedulers.slurm import notation
from chaos._units import SECOND_NS

_OPTIONS = GnuOptions(
    """A,accounts,account= L,allclusters X,allocations a,allusers array b,brief M,clusters= delimiter=
    D,duplicates E,endtime= o,fields,format= j,jobs= local name,job-name= noconvert n,noheader
    p,parsable P,parsable2 r,partition= q,qos= S,starttime= s,state= u,uid,user= units="""
)
_WIDTHS = {
    "Account": 10, "AllocCPUS": 10, "AllocNodes": 10, "AllocTRES": 10, "AveRSS": 10, "Cluster": 10,
    "Comment": 14, "CPUTime": 10, "CPUTimeRAW": 10, "DerivedExitCode": 15, "Elapsed": 10, "ElapsedRaw": 10,
    "Eligible": 19, "End": 19, "ExitCode": 8, "JobID": -12, "JobIDRaw": -12, "JobName": 10, "MaxRSS": 10,
    "MaxVMSize": 10, "NCPUS": 10, "NNodes": 8, "NodeList": 15, "NTasks": 8, "Partition": 10, "QOS": 10,
    "Reason": 22, "ReqCPUS": 8, "ReqMem": 10, "ReqNodes": 8, "Start": 19, "State": 10, "Submit": 19,
    "Timelimit": 10, "TimelimitRaw": 12, "TotalCPU": 10, "UID": 6, "User": 9, "WorkDir": 20,
}  # fmt: skip
_DEFAULT = "JobID,JobName,Partition,Account,AllocCPUS,State,ExitCode"
_NOT_OF_STEPS = "Comment DerivedExitCode Partition QOS Reason ReqMem Timelimit TimelimitRaw UID User WorkDir"


def sacct(call: Call) -> Reply:
    options, operands = _OPTIONS.parse(call, call.args)
    if operands:
        raise Failed(f"sacct: error: Unknown arguments:\nsacct: error:  {operands[0]}")
    default = "JobID,State,ExitCode" if "brief" in options else call.env.get("SACCT_FORMAT", _DEFAULT)
    columns = [
        _column(call, text.strip()) for text in options.get("format", default).split(",") if text.strip()
    ]
    jobs = sorted(_selected(call, options), key=lambda job: job.id)
    rows = []
    for name, job in (
        ((notation.job_id(job), job) for job in jobs) if "array" in options else notation.fold_arrays(jobs)
    ):
        rows.append(_job_row(call, name, job))
        if job.start_ns is not None and "allocations" not in options:
            rows.append(_step_row(rows[-1], job))
    return _table(options, columns, rows)


def _column(call: Call, text: str) -> tuple[str, int]:
    typed, percent, size = text.partition("%")
    name = next((name for name in _WIDTHS if typed and name.lower().startswith(typed.lower())), None)
    if name is None:
        raise call.not_simulated("field", typed, _WIDTHS)
    width = min(whole_number(size.removeprefix("-")) or 0, WIDEST)
    return name, _WIDTHS[name] if not percent else -width if size.startswith("-") else width


def _table(options: dict[str, str], columns: list[tuple[str, int]], rows: list[dict[str, object]]) -> Reply:
    between, end = " ", " \n"
    heading = [
        [str(Cell("", name, width, "")) for name, width in columns],
        ["-" * abs(width) for _, width in columns],
    ]
    if "parsable" in options or "parsable2" in options:
        between = options.get("delimiter", "|")
        end = "\n" if "parsable2" in options else f"{between}\n"
        columns, heading = [(name, 0) for name, _ in columns], [[name for name, _ in columns]]
    body = [[Cell(name, str(row[name]), width, "+") for name, width in columns] for row in rows]
    return Reply(lines([*([] if "noheader" in options else heading), *body], between, end))


def _selected(call: Call, options: dict[str, str]) -> list[Job]:
    """The jobs in the time window, whose defaults depend on whether jobs and states are named."""
    queue = call.queue
    try:
        named = [
            job
            for text in notation.split_ids(options.get("jobs", ""))
            for job in notation.find_jobs(queue, text)
        ]
    except ValueError as error:
        raise Failed(f"sacct: fatal: Bad job/step specified: {error}") from None
    states = notation.parse_states(call, options.pop("state")) if "state" in options else None
    since = options.get("starttime", "1970-01-01" if "jobs" in options else "now" if states else "today")
    first_ns = notation.parse_moment_ns(call, since)
    last_ns = notation.parse_moment_ns(
        call, options.get("endtime", since if states and "starttime" in options else "now")
    )
    return [
        job
        for job in notation.matching(call, options, named if "jobs" in options else queue.jobs)
        if job.system == "slurm" and _was_in(job, states, first_ns, last_ns)
    ]


def _was_in(job: Job, states: set[str] | None, first_ns: int, last_ns: int) -> bool:
    waited_until_ns = job.end_ns if job.start_ns is None else job.start_ns
    spells = [
        ("PENDING", job.submit_ns, waited_until_ns),
        ("RUNNING", job.start_ns, job.end_ns),
        (job.state, job.end_ns, job.end_ns),
    ]
    return any(
        (states is None or state in states)
        and begin is not None
        and begin <= last_ns
        and (end is None or end >= first_ns)
        for state, begin, end in spells
    )


def _job_row(call: Call, name: str, job: Job) -> dict[str, object]:
    elapsed_ns, nodes = call.queue.elapsed_ns(job), len(job.places) or job.nodes
    return dict.fromkeys(_WIDTHS, "") | {
        "Account": job.details.get("account", ""),
        "AllocCPUS": job.cpus,
        "AllocNodes": nodes,
        "AllocTRES": f"cpu={job.cpus},node={nodes}" if job.places else "",
        "Cluster": notation.CLUSTER,
        "Comment": job.details.get("comment", ""),
        "CPUTime": notation.span(elapsed_ns // SECOND_NS * SECOND_NS * job.cpus),
        "CPUTimeRAW": elapsed_ns // SECOND_NS * job.cpus,
        "DerivedExitCode": "0:0",
        "Elapsed": notation.span(elapsed_ns),
        "ElapsedRaw": elapsed_ns // SECOND_NS,
        "Eligible": notation.moment(call, max(job.submit_ns, job.begin_ns)),
        "End": notation.moment(call, job.end_ns),
        "ExitCode": notation.exit_code(job),
        "JobID": name,
        "JobIDRaw": job.id,
        "JobName": job.name,
        "NCPUS": job.cpus,
        "NNodes": nodes,
        "NodeList": notation.hostlist(job.places) or "None assigned",
        "Partition": notation.partition(job),
        "QOS": job.details.get("qos", "normal"),
        "Reason": job.reason if job.state == "PENDING" else "None",
        "ReqCPUS": job.cpus,
        "ReqMem": job.details.get("mem", f"{job.cpus * notation.MEMORY_PER_CORE_MB}M"),
        "ReqNodes": job.nodes,
        "Start": notation.moment(call, job.start_ns, "Unknown" if job.end_ns is None else "None"),
        "State": f"CANCELLED by {notation.UID}" if job.state == "CANCELLED" else job.state,
        "Submit": notation.moment(call, job.submit_ns),
        "Timelimit": notation.span(job.limit_ns),
        "TimelimitRaw": job.limit_ns // (60 * SECOND_NS) if job.limit_ns else "UNLIMITED",
        "TotalCPU": "00:00:00",
        "UID": notation.UID,
        "User": call.queue.user,
        "WorkDir": job.details.get("chdir", ""),
    }


def _step_row(row: dict[str, object], job: Job) -> dict[str, object]:
    step = row | dict.fromkeys(_NOT_OF_STEPS.split(), "")
    step |= {"JobID": f"{row['JobID']}.batch", "JobIDRaw": f"{job.id}.batch", "JobName": "batch", "NTasks": 1}
    if job.end_ns is not None:
        step |= dict.fromkeys(("AveRSS", "MaxRSS", "MaxVMSize"), 0)
    if job.state in ("CANCELLED", "TIMEOUT", "NODE_FAIL"):
        step |= {"State": "CANCELLED", "ExitCode": "0:15"}
    return step
