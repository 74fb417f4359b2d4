"""squeue and sinfo, which share a way to describe columns: `-o "%.18i %T"` or `-O jobid:18,state`."""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from chaos._schedulers.call import Call, Cell, Failed, Reply, lines
from chaos._schedulers.jobs import Job, Queue
from chaos._schedulers.options import GnuOptions
from chaos._schedulers.slurm import notation

# A word a field: its letter for -o, its name for -O, and its heading.
_JOB_FIELDS = """
    i,JobArrayID,JOBID A,JobID,JOBID F,ArrayJobID,ARRAY_JOB_ID K,ArrayTaskID,ARRAY_TASK_ID j,Name,NAME
    P,Partition,PARTITION u,UserName,USER U,UserID,UID a,Account,ACCOUNT q,QOS,QOS t,StateCompact,ST
    T,State,STATE r,Reason,REASON R,ReasonList,NODELIST(REASON) N,NodeList,NODELIST B,BatchHost,EXEC_HOST
    D,NumNodes,NODES C,NumCPUs,CPUS m,MinMemory,MIN_MEMORY M,TimeUsed,TIME l,TimeLimit,TIME_LIMIT
    L,TimeLeft,TIME_LEFT V,SubmitTime,SUBMIT_TIME S,StartTime,START_TIME e,EndTime,END_TIME
    E,Dependency,DEPENDENCY k,Comment,COMMENT o,Command,COMMAND Z,WorkDir,WORK_DIR Q,PriorityLong,PRIORITY"""
_NODE_FIELDS = """
    P,Partition,PARTITION R,PartitionName,PARTITION a,Available,AVAIL l,Time,TIMELIMIT D,Nodes,NODES
    t,StateCompact,STATE T,StateLong,STATE N,NodeList,NODELIST n,NodeHost,HOSTNAMES c,CPUs,CPUS
    m,Memory,MEMORY C,CPUsState,CPUS(A/I/O/T) F,NodeAIOT,NODES(A/I/O/T) A,NodeAI,NODES(A/I)
    f,Features,AVAIL_FEATURES G,Gres,GRES E,Reason,REASON"""
_SHARED = "a,all M,clusters= o,format= O,Format= local noconvert h,noheader p,partition= "
_SQUEUE = GnuOptions(
    _SHARED
    + "A,account= r,array j,job,jobs? l,long me n,name,job-name= q,qos= S,sort= t,states,state= u,user="
)
_SINFO = GnuOptions(_SHARED + "e,exact N,Node n,nodes= r,responding t,states,state= s,summarize")
_NODE_STATES = {"alloc": "allocated", "mix": "mixed", "idle": "idle", "down": "down"}


class _Column(NamedTuple):
    name: str
    heading: str
    width: int
    suffix: str


def _columns(call: Call, options: dict[str, str], fields: str, default: str) -> tuple[str, list[_Column]]:
    """The text before the first column, and the columns."""
    known = [word.split(",") for word in fields.split()]
    if "Format" in options:
        prefix, label, index = "", {name.lower(): (name, heading) for _, name, heading in known}, "field"
        pieces = [
            re.fullmatch(r"(?s)([^:]*)(?:(:)(\.?)([0-9]{0,9})(.*))?", piece)
            for piece in options["Format"].split(",")
        ]
        wanted = [(p[1].lower(), p[3], p[4] if p[2] else "20", p[5] or "") for p in pieces if p]
    else:
        text, label, index = (
            options.get("format", default),
            {letter: (name, heading) for letter, name, heading in known},
            "format letter",
        )
        prefix = text.partition("%")[0]
        wanted = [
            (key, dot, size, suffix)
            for dot, size, key, suffix in re.findall(r"(?s)%+(\.?)#?([0-9]{0,9})(.)([^%]*)", text)
        ]
    columns = []
    for key, dot, size, suffix in wanted:
        if key not in label:
            raise call.not_simulated(index, key, label)
        columns.append(_Column(*label[key], int(size or 0) * (1 if dot else -1), suffix))
    return prefix, columns


def _table(
    call: Call, options: dict[str, str], prefix: str, columns: list[_Column], rows: list[Mapping[str, object]]
) -> Reply:
    def row(cell: Callable[[_Column], str | Cell]) -> list[str | Cell]:
        return [prefix, *(part for column in columns for part in (cell(column), column.suffix))]

    def value(fields: Mapping[str, object]) -> list[str | Cell]:
        # Long or short, it is the state that a fault names.
        return row(lambda c: Cell(re.sub("Compact$|Long$", "", c.name), str(fields[c.name]), c.width, ""))

    heading = [] if "noheader" in options else [row(lambda c: str(Cell("", c.heading, c.width, "")))]
    cluster = [[f"CLUSTER: {notation.CLUSTER}"]] if "clusters" in options and heading else []
    date = [[notation.date_line(call)]] if "long" in options and heading else []
    return Reply(lines([*date, *cluster, *heading, *map(value, rows)]))


def squeue(call: Call) -> Reply:
    options, operands = _SQUEUE.parse(call, call.args)
    if operands and (options.get("jobs") != "" or operands[1:]):
        raise Failed(f"squeue: error: Unrecognized option: {operands[-1]}")
    options.setdefault("state", "PD,R,S,CG")
    jobs = notation.matching(
        call, options, _asked_for(call, operands[0] if operands else options.get("jobs"))
    )
    if options.get("sort", "i").lstrip("+-") not in ("i", "A", "V"):
        raise call.not_simulated("sort order", options["sort"], ("i", "-i", "V", "-V"))
    jobs.sort(key=lambda job: (False if "sort" in options else job.state != "PENDING", job.id))
    listed = (
        [(notation.job_id(job), job) for job in jobs]
        if "array" in options
        else list(notation.fold_arrays(jobs))
    )
    if options.get("sort", "").startswith("-"):
        listed.reverse()
    middle = "%.8T %.10M %.9l" if "long" in options else "%.2t %.10M"
    layout = _columns(call, options, _JOB_FIELDS, f"%.18i %.9P %.8j %.8u {middle} %.6D %R")
    return _table(call, options, *layout, [_job_fields(call, name, job) for name, job in listed])


def _asked_for(call: Call, ids: str | None) -> list[Job]:
    if not ids:
        return notation.remembered(call.queue, call.queue.jobs)
    try:
        found = [job for text in notation.split_ids(ids) for job in notation.find_jobs(call.queue, text)]
    except ValueError as error:
        raise Failed(f"squeue: error: Invalid job id: {error}") from None
    jobs = notation.remembered(call.queue, found)
    if not jobs and len(notation.split_ids(ids)) == 1:  # only a lone id is looked up by the controller
        raise Failed("slurm_load_jobs error: Invalid job id specified")
    return jobs


def _job_fields(call: Call, name: str, job: Job) -> Mapping[str, object]:
    elapsed_ns, nodes = call.queue.elapsed_ns(job), notation.hostlist(job.places)
    due_ns = None if job.start_ns is None or job.limit_ns is None else job.start_ns + job.limit_ns
    return {
        "JobArrayID": name,
        "JobID": job.id,
        "ArrayJobID": job.group,
        "ArrayTaskID": name.partition("_")[2].strip("[]") or "N/A",
        "Name": job.name,
        "Partition": notation.partition(job),
        "UserName": call.queue.user,
        "UserID": notation.UID,
        "Account": job.details.get("account", "(null)"),
        "QOS": job.details.get("qos", "normal"),
        "StateCompact": notation.STATES[job.state],
        "State": job.state,
        "Reason": job.reason,
        "ReasonList": f"({job.reason})" if job.reason != "None" else nodes,
        "NodeList": nodes,
        "BatchHost": notation.hostlist(sorted(job.places)[:1]) or "n/a",
        "NumNodes": len(job.places) or job.nodes,
        "NumCPUs": job.cpus,
        "MinMemory": job.details.get("mem", "0"),
        "TimeUsed": notation.span(elapsed_ns, short=True),
        "TimeLimit": notation.span(job.limit_ns, short=True),
        "TimeLeft": notation.span(job.limit_ns and max(job.limit_ns - elapsed_ns, 0), short=True),
        "SubmitTime": notation.moment(call, job.submit_ns),
        "StartTime": notation.moment(call, job.start_ns, "N/A"),
        "EndTime": notation.moment(call, job.end_ns or due_ns, "N/A"),
        "Dependency": job.details.get("dependency", "(null)"),
        "Comment": job.details.get("comment", "(null)"),
        "Command": job.details.get("command", "(null)"),
        "WorkDir": job.details.get("chdir", ""),
        "PriorityLong": 0 if job.held else 1,
    }


def node_state(queue: Queue, node: int) -> str:
    if queue.cluster.is_down(node):
        return "down"
    return "idle" if queue.free[node] == queue.cores else "mixed" if queue.free[node] else "allocated"


def sinfo(call: Call) -> Reply:
    options, operands = _SINFO.parse(call, call.args)
    if operands:
        raise Failed(f"sinfo: error: Unrecognized option: {operands[0]}")
    default = "%9P %.5a %.10l %.16F  %N" if "summarize" in options else "%9P %.5a %.10l %.6D %.6t %N"
    prefix, columns = _columns(
        call, options, _NODE_FIELDS, "%8N %.6D %9P %6t" if "Node" in options else default
    )
    names = {column.name for column in columns}
    groups: dict[object, list[int]] = {}
    for node in _chosen_nodes(call, options):
        by_state = bool(names & {"StateCompact", "StateLong"}) and node_state(call.queue, node)
        groups.setdefault(node if "Node" in options or "NodeHost" in names else by_state, []).append(node)
    partitions = options.get("partition", notation.PARTITION).split(",")
    rows = [_node_fields(call.queue, name, nodes) for name in partitions for nodes in groups.values()]
    return _table(call, options, prefix, columns, rows)


def _chosen_nodes(call: Call, options: dict[str, str]) -> list[int]:
    nodes = list(range(len(call.queue.free)))
    if "nodes" in options:
        try:
            names = set(notation.hostnames(options["nodes"]))
        except ValueError:
            raise Failed(f"sinfo: error: Invalid node list: {options['nodes']}") from None
        nodes = [node for node in nodes if notation.hostlist([node]) in names]
    if "state" in options and options["state"].lower() != "all":
        states = {_NODE_STATES.get(state, state) for state in options["state"].lower().split(",")}
        nodes = [node for node in nodes if node_state(call.queue, node) in states]
    return nodes


def _node_fields(queue: Queue, partition: str, nodes: list[int]) -> Mapping[str, object]:
    state, total = node_state(queue, nodes[0]), len(nodes) * queue.cores
    states = [node_state(queue, node) for node in nodes]
    idle, down = states.count("idle"), states.count("down")
    free = sum(queue.free[node] for node in nodes) - down * queue.cores
    return {
        "Partition": partition + "*" * (partition == notation.PARTITION),
        "PartitionName": partition,
        "Available": "up",
        "Time": "infinite",
        "Nodes": len(nodes),
        "StateCompact": next(short for short, long in _NODE_STATES.items() if long == state),
        "StateLong": state,
        "NodeList": notation.hostlist(nodes),
        "NodeHost": notation.hostlist(nodes),
        "CPUs": queue.cores,
        "Memory": queue.cores * notation.MEMORY_PER_CORE_MB,
        "CPUsState": f"{total - free - down * queue.cores}/{free}/{down * queue.cores}/{total}",
        "NodeAIOT": f"{len(nodes) - idle - down}/{idle}/{down}/{len(nodes)}",
        "NodeAI": f"{len(nodes) - idle - down}/{idle}",
        "Features": "(null)",
        "Gres": "(null)",
        "Reason": "Not responding" if state == "down" else "none",
    }
