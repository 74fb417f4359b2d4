"""Reads the accounting log of PBS Professional, OpenPBS or Torque.

Its lines are "date;type;id;key=value ...".
"""

import re
from collections import Counter
from collections.abc import Iterator

from chaos._errors import InputError
from chaos._workloads import rows
from chaos._workloads.column import shown
from chaos._workloads.job_log import ROLES, JobLog
from chaos._workloads.roles import Table
from chaos._workloads.source import Source, is_prompt

RECORD = re.compile(r"\s*[0-9]{2}/[0-9]{2}/[0-9]{4} [0-9:]{8};([A-Za-z]);([^;]*);(.*)")
_PAIR = re.compile(r"""([\w.]+)=("[^"]*"|'[^']*'|\S*)""")
_ID = re.compile(r"([0-9]+)(?:\[([0-9]*)\]|-([0-9]+))?(?:\..*)?")
# PBS Professional's exit statuses for a lost node: JOB_EXEC_RERUN_SIS_FAIL and JOB_EXEC_RERUN_MS_FAIL.
_LOST_A_NODE = ("-14", "-20")
# For each column of a `JobLog`, the PBS field that it comes from, as messages name it.
_NAMES = {
    "id": "the job id",
    "submit": "ctime",
    "duration": "resources_used.walltime",
    "size": "exec_host or Resource_List",
    "estimate": "Resource_List.walltime",
    "state": "Exit_status",
    "start": "start",
    "end": "end",
    "nodes": "Resource_List.nodect",
    "node_list": "exec_host",
    "partition": "queue",
    "gpus": "Resource_List.ngpus",
    "memory": "Resource_List.mem",
}


def read(source: Source) -> JobLog:
    left_out: Counter[str] = Counter()
    columns = rows.from_records(_NAMES, _attempts(source, left_out))
    stated = {role: one for role, one in columns.items() if any(one.shapes) or role in ("id", "duration")}
    # A bare walltime is in seconds, and not in minutes as in Slurm.
    return JobLog(Table("a PBS accounting log", ROLES, stated, units={"estimate": 1}), dict(left_out))


def _attempts(source: Source, left_out: Counter[str]) -> Iterator[tuple[int, list[str]]]:
    """Yields the line number and cells of each record of type E (job ended) or R (job is to be rerun)."""
    lines = (line for piece in source.pieces() for line in re.findall(".*\n|.+", piece))
    has_begun = False  # a title may stand above the first record
    for number, line in enumerate(lines, 1):
        if not (record := RECORD.match(line)):
            if has_begun and line.strip() and not line.startswith("#") and not is_prompt(line):
                raise InputError(
                    f"line {number}: {shown(line.strip())} is not a record of PBS: date;type;id;text"
                )
            continue
        has_begun, kind, job = True, record[1], _ID.fullmatch(record[2].strip())
        if kind not in "ER":  # case matters: r is a resumption, and e the end of a phase
            left_out["the record of another event than a job's end"] += 1
            continue
        if not job:
            raise InputError(f"line {number}: {shown(record[2])} is not a job id such as 123.server")
        values = {key.lower(): value for key, value in _PAIR.findall(record[3])}
        if not line.endswith("\n") and not re.search(":..:..$", values.get("resources_used.walltime", "")):
            raise rows.cut_off(number, line)
        task = "[]" if job[2] == "" else job[2] or job[3]  # 12[] stands for a whole array
        yield number, [f"{job[1]}_{task}" if task else job[1], *_cells(kind, values)]


def _cells(kind: str, values: dict[str, str]) -> list[str]:
    """A record's cells, in the order of `_NAMES` after the id."""

    def first(*keys: str) -> str:
        return next((values[key] for key in keys if values.get(key, "0") not in ("", "0")), "")

    def count(*keys: str) -> str:
        """The first count among these keys. A request may follow the count, as in nodect=1:ppn=28."""
        return next((found[0] for key in keys if (found := re.match("[0-9]{1,9}(?=:|$)", first(key)))), "")

    start, end = first("start"), first("end")
    between = str(int(end) - int(start)) if re.fullmatch("[0-9]{1,18} [0-9]{1,18}", f"{start} {end}") else ""
    hosts = dict.fromkeys(host.partition("/")[0] for host in first("exec_host").split("+"))
    size = (
        count("total_execution_slots")
        or _torques_slots(first("resource_list.nodes").lower() * ("resource_list.select" not in values))
        or count("resource_list.ncpus", "resource_list.procs", "resources_used.ncpus")
        or _torques_slots(first("resource_list.nodect").lower())
        or count("resource_list.nodect")
        or "1"
    )
    return [
        first("ctime", "qtime", "start"),
        first("resources_used.walltime") or between,
        str(max(int(size), _slots(first("exec_host")))),
        first("resource_list.walltime"),
        _state(kind, first("exit_status")),
        start,
        end,
        count("resource_list.nodect", "unique_node_count"),
        ",".join(hosts),
        first("queue"),
        first("resource_list.ngpus"),
        first("resource_list.mem"),
    ]


def _state(kind: str, exit_status: str) -> str:
    if exit_status in _LOST_A_NODE:
        return "NODE_FAIL"
    return "REQUEUED" if kind == "R" else "FAILED" if exit_status else "COMPLETED"


def _slots(exec_host: str) -> int:
    """The processors that a job was given: 16 in PBS's "a/0*8+b/0*8", and in Torque's "a/0-7+b/0-3,8-11"."""
    found = re.findall(r"[/,]([0-9]{1,6})(?:-([0-9]{1,6})|\*([0-9]{1,6}))?", exec_host)
    return sum(int(last) - int(first) + 1 if last else int(count or 1) for first, last, count in found)


def _torques_slots(request: str) -> str:
    """The processors in "2:ppn=8+bignode:ppn=4"; empty if the request does not say."""
    if "ppn=" not in request:
        return ""
    total = 0
    for part in request.split("+"):
        nodes, each = re.match("[0-9]{1,9}(?=:|$)", part), re.search("ppn=([0-9]{1,9})", part)
        total += int(nodes[0] if nodes else 1) * int(each[1] if each else 1)
    return str(total)
