"""scancel and scontrol."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from chaos._schedulers.call import Call, Cell, Failed, Reply, lines
from chaos._schedulers.jobs import MOST_JOBS, Job
from chaos._schedulers.options import GnuOptions
from chaos._schedulers.slurm import notation
from chaos._schedulers.slurm.squeue import node_state

_SCANCEL = GnuOptions(
    """A,account= b,batch M,clusters= ctld f,full H,hurry n,jobname,name,job-name= me p,partition= q,qos=
    Q,quiet s,signal= t,state= u,user= v,verbose"""
)
_SCONTROL = GnuOptions("a,all M,clusters= d,details o,oneliner Q,quiet")
_FILTERS = {"account", "job-name", "me", "partition", "qos", "state", "user"}
_Record = Sequence[Mapping[str, object]]  # a line each, unless --oneliner


def scancel(call: Call) -> Reply:
    options, operands = _SCANCEL.parse(call, call.args)
    if options.get("signal", "9").upper().removeprefix("SIG") not in ("9", "KILL", "15", "TERM", "2", "INT"):
        raise call.not_simulated("signal", options["signal"], ("KILL", "TERM", "INT"))
    if not operands and not _FILTERS & set(options):
        raise Failed("scancel: error: No job identification provided")
    try:
        named = {
            text: notation.find_jobs(call.queue, text)
            for word in operands
            for text in notation.split_ids(word)
        }
    except ValueError as error:
        raise Failed(f"scancel: error: Invalid job id {error}") from None
    # Without --verbose, a job that has ended or never existed is passed over in silence.
    gone = [
        text
        for text, jobs in named.items()
        if "verbose" in options and all(job.end_ns is not None for job in jobs)
    ]
    jobs = [job for group in named.values() for job in group] if operands else call.queue.active.values()
    call.queue.cancel(*notation.matching(call, options, notation.remembered(call.queue, jobs)))
    return Reply(
        error="".join(
            f"scancel: error: Kill job error on job id {text}: Invalid job id specified\n" for text in gone
        )
    )


def scontrol(call: Call) -> Reply:
    options, words = _SCONTROL.parse(call, call.args)
    verb = words[0].lower() if words else ""
    if verb == "ping":
        return Reply(["Slurmctld(primary) at controller is ", Cell("State", "UP"), "\n"])
    if verb in ("hold", "uhold", "release") and words[1:]:
        return _hold(call, words[1:], held=verb != "release")
    if verb != "show" or not words[1:]:
        raise call.not_simulated("request", " ".join(words), ("show", "hold", "release", "ping"))
    typed, _, attached = words[1].partition("=")
    entity = next((name for name in _SHOWS if len(typed) >= 3 and name.startswith(typed.lower())), None)
    if entity is None:
        raise call.not_simulated("thing to show", typed, _SHOWS)
    return _SHOWS[entity](call, attached or " ".join(words[2:]), "oneliner" in options)


def _find(call: Call, text: str) -> list[Job]:
    try:
        return notation.remembered(call.queue, notation.find_jobs(call.queue, text))
    except ValueError:
        return []


def _hold(call: Call, words: list[str], held: bool) -> Reply:
    errors = []
    for text in notation.split_ids(",".join(words)):
        jobs = _find(call, text)
        if not any(job.end_ns is None for job in jobs):
            errors.append(
                f"{'Job has already finished' if jobs else 'Invalid job id specified'} for job {text}\n"
            )
        for job in jobs:
            if job.state == "PENDING":
                call.queue.hold(job, held)
    return Reply(code=int(bool(errors)), error="".join(errors))


def _records(records: Iterable[_Record], one_line: bool) -> Reply:
    parts: list[str | Cell] = []
    for outcome in records:
        for fields in outcome:
            for name, value in fields.items():
                parts += (f"{name}=", Cell(name, str(value)), " ")
            parts[-1] = " " if one_line else "\n   "
        parts[-1] = "\n" if one_line else "\n\n"
    return Reply(parts)


def _show_jobs(call: Call, name: str, one_line: bool) -> Reply:
    jobs = _find(call, name) if name else notation.remembered(call.queue, call.queue.jobs)
    if name and not jobs:
        raise Failed("slurm_load_jobs error: Invalid job id specified")
    return (
        _records((_job(call, job) for job in jobs), one_line) if jobs else Reply(["No jobs in the system\n"])
    )


def _job(call: Call, job: Job) -> _Record:
    def asked(name: str) -> object:
        return job.details.get(name, "(null)")

    array = {} if job.task is None else {"ArrayJobId": job.group, "ArrayTaskId": job.task}
    return [
        {"JobId": job.id, **array, "JobName": job.name},
        {"UserId": f"{call.queue.user}({notation.UID})", "GroupId": f"{call.queue.user}({notation.UID})"},
        {"Priority": int(not job.held), "Account": asked("account"), "QOS": job.details.get("qos", "normal")},
        {"JobState": job.state, "Reason": job.reason, "Dependency": asked("dependency")},
        {"Requeue": 1, "Restarts": 0, "BatchFlag": 1, "ExitCode": notation.exit_code(job)},
        {"RunTime": notation.span(call.queue.elapsed_ns(job)), "TimeLimit": notation.span(job.limit_ns)},
        {"SubmitTime": notation.moment(call, job.submit_ns)},
        {"StartTime": notation.moment(call, job.start_ns), "EndTime": notation.moment(call, job.end_ns)},
        {"Partition": notation.partition(job)},
        {"NodeList": notation.hostlist(job.places) or "(null)"},
        {"NumNodes": len(job.places) or job.nodes, "NumCPUs": job.cpus},
        {"Command": asked("command")},
        {"WorkDir": asked("chdir")},
        *({name: path} for name, path in zip(("StdOut", "StdErr"), job.outputs, strict=False)),
    ]


def _hosts(text: str) -> list[str]:
    try:
        return notation.hostnames(text)
    except ValueError:
        raise Failed(f"Invalid hostlist: {text}") from None


def _show_nodes(call: Call, names: str, one_line: bool) -> Reply:
    nodes = {notation.hostlist([node]): node for node in range(len(call.queue.free))}
    wanted = _hosts(names) or list(nodes)
    if missing := [name for name in wanted if name not in nodes]:
        return Reply([f"Node {missing[0]} not found\n"], code=1)
    cores = call.queue.cores
    return _records(
        (
            [
                {"NodeName": name, "Arch": "x86_64", "CoresPerSocket": cores},
                {"CPUAlloc": cores - call.queue.free[nodes[name]], "CPUTot": cores},
                {"AvailableFeatures": "(null)"},
                {"ActiveFeatures": "(null)"},
                {"Gres": "(null)"},
                {"RealMemory": cores * notation.MEMORY_PER_CORE_MB, "Sockets": 1},
                {"State": node_state(call.queue, nodes[name]).upper(), "ThreadsPerCore": 1},
                {"Partitions": notation.PARTITION},
            ]
            for name in wanted
        ),
        one_line,
    )


def _show_partitions(call: Call, name: str, one_line: bool) -> Reply:
    count = len(call.queue.free)
    outcome: _Record = [
        {"PartitionName": name or notation.PARTITION},
        {"AllowGroups": "ALL", "Default": "YES" if name in ("", notation.PARTITION) else "NO"},
        {"DefaultTime": "NONE", "MaxNodes": "UNLIMITED", "MaxTime": "UNLIMITED"},
        {"Nodes": notation.hostlist(range(count))},
        {"State": "UP", "TotalCPUs": count * call.queue.cores, "TotalNodes": count},
    ]
    return _records([outcome], one_line)


def _show_config(call: Call, name: str, one_line: bool) -> Reply:
    settings = {
        "AccountingStorageType": "accounting_storage/slurmdbd",
        "ClusterName": notation.CLUSTER,
        "MaxArraySize": "1001",
        "MaxJobCount": str(MOST_JOBS),
        "MinJobAge": "300 sec",
    }
    return Reply(lines([f"{key:<23} = ", Cell(key, value)] for key, value in settings.items()))


_SHOWS: dict[str, Callable[[Call, str, bool], Reply]] = {
    "jobs": _show_jobs,
    "jobid": _show_jobs,
    "nodes": _show_nodes,
    "partitions": _show_partitions,
    "hostnames": lambda call, names, _: Reply(lines([Cell("NodeName", name)] for name in _hosts(names))),
    "config": _show_config,
    "reservations": lambda call, name, _: (
        Reply([f"Reservation {name} not found\n"], code=1)
        if name
        else Reply(["No reservations in the system\n"])
    ),
}
