"""Reads the output of `sacct --json`, as Slurm 21.08 and later write it."""

from typing import Any

import msgspec

from chaos._errors import InputError
from chaos._workloads import json_text, rows
from chaos._workloads.job_log import ROLES, JobLog
from chaos._workloads.roles import Table

_UNSET = 2**32 - 2  # Slurm's own mark for a number that is not set; the next one is "infinite"
# For each column of a `JobLog`, the JSON key that it comes from, as messages name it.
_NAMES = {
    "id": "job_id",
    "submit": "time.submission",
    "duration": "time.elapsed",
    "size": "tres.allocated",
    "requested": "required.CPUs",
    "estimate": "time.limit",
    "state": "state.current",
    "cluster": "cluster",
    "start": "time.start",
    "end": "time.end",
    "nodes": "allocation_nodes",
    "node_list": "nodes",
    "failed_node": "failed_node",
    "partition": "partition",
    "priority": "priority",
    "gpus": "tres.allocated",
    "memory": "tres.requested",
}


class _Job(msgspec.Struct):
    """The keys that we use. The decoder skips the rest, and with them the steps, which are most of a file."""

    job_id: int | float | str
    time: dict[str, Any]
    state: dict[str, Any] | list[str] | str = ""
    array: dict[str, Any] | None = None
    het: dict[str, Any] | None = None
    required: dict[str, Any] | None = None
    tres: dict[str, list[dict[str, Any]] | None] | None = None
    cluster: Any = None
    allocation_nodes: Any = None
    nodes: Any = None
    failed_node: Any = None
    partition: Any = None
    priority: Any = None


class _Document(msgspec.Struct):
    """All of the output, of which we use only the jobs."""

    jobs: list[_Job]


def read(text: str) -> JobLog:
    try:
        jobs = msgspec.json.decode(text, type=_Document).jobs
    except (msgspec.MsgspecError, RecursionError):  # the slow path is more lenient, and explains better
        document = json_text.decode(
            text, 'the output of `sacct --json`, which is one object with the key "jobs"'
        )
        try:
            jobs = msgspec.convert(document, _Document).jobs
        except msgspec.ValidationError as error:
            hint = "; this looks like `squeue --json`, which has no past jobs" * ('"job_state"' in text)
            raise InputError(f"is not as `sacct --json` writes it: {error}{hint}") from None
    columns = rows.from_records(_NAMES, enumerate(map(_cells, jobs)), "jobs[{}]")
    stated = {role: one for role, one in columns.items() if any(one.shapes) or role in ("id", "start", "end")}
    return JobLog(Table("the JSON of sacct", ROLES, stated))


def _cells(job: _Job) -> list[str]:
    """The job's cells as sacct would print them, in the order of `_NAMES`."""
    state = job.state.get("current", "") if isinstance(job.state, dict) else job.state
    required, tres = job.required or {}, job.tres or {}
    allocated, requested = (_resources(tres.get(key)) for key in ("allocated", "requested"))
    submit, start, end = (_moment(job.time.get(key)) for key in ("submission", "start", "end"))
    return [
        _id(job),
        submit,
        _plain(job.time.get("elapsed")),
        allocated,
        _plain(required.get("CPUs", required.get("cpus"))),
        _plain(job.time.get("limit")),
        " ".join(map(str, state)) if isinstance(state, list) else str(state),  # flags follow the state itself
        _plain(job.cluster),
        start,
        end,
        *map(_plain, (job.allocation_nodes, job.nodes, job.failed_node, job.partition, job.priority)),
        allocated or requested,
        requested or allocated,
    ]


def _resources(amounts: list[dict[str, Any]] | None) -> str:
    """Formats resources as in "cpu=8,gres/gpu=2"."""
    names = ("/".join(str(one[key]) for key in ("type", "name") if one.get(key)) for one in amounts or ())
    return ",".join(
        f"{name}={_plain(one.get('count'))}" for name, one in zip(names, amounts or (), strict=True)
    )


def _plain(value: object) -> str:
    """The value as text.

    Since 23.02, a number may come as {"set": true, "infinite": false, "number": 240}.
    """
    if isinstance(value, dict):
        value = value.get("number") if value.get("set", True) and not value.get("infinite") else None
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None or value in (_UNSET, _UNSET + 1) else str(value)


def _moment(value: object) -> str:
    """A Unix time as text, or "" for 0, which Slurm writes for an event that has not happened.

    It is padded to ten digits, because dates.py recognises a Unix time by its length.
    """
    text = _plain(value)
    return "" if text in ("", "0") else text.zfill(10) if text.isdigit() else text


def _id(job: _Job) -> str:
    array, het = job.array or {}, job.het or {}
    task, tasks = _plain(array.get("task_id")), _plain(array.get("task"))
    if (first := _plain(array.get("job_id"))) not in ("", "0") and (task or tasks):
        return f"{first}_{task or f'[{tasks}]'}"
    if (first := _plain(het.get("job_id"))) not in ("", "0"):
        return f"{first}+{_plain(het.get('job_offset')) or 0}"
    return _plain(job.job_id)
