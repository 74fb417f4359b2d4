"""Reads the run time and peak memory of each named job from the log of a real run.

The log is sacct's output, a Nextflow trace or plain CSV. A simulated job of the same name then gets those
values; see chaos/_schedulers/needs.py.
"""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import msgspec

from chaos._workloads import formats, header, json_text, rows, sacct
from chaos._workloads.column import Column
from chaos._workloads.files import Columns, naming
from chaos._workloads.job_log import bytes_in
from chaos._workloads.roles import Role, choose
from chaos._workloads.source import Source
from chaos._workloads.table import EarlierJobs, Workload, job_key

_ROLES = {
    "id": Role("jobid jobidraw", extra=True),
    "comment": Role("comment", extra=True),
    "name": Role("jobname name", extra=True),
    "process": Role("process", extra=True),
    "peak": Role("maxrss peak_rss", sized=True, extra=True),
}
_SUCCEEDED = ("", "COMPLETED")


def read(path: Path, format: str | None, columns: Columns, workload: Workload) -> EarlierJobs:
    """Maps each job name to the durations and peak memory of the jobs that had it.

    `workload` must have been read from the same file. Failed jobs are used only if no job of that name
    succeeded.
    """
    if workload.log is None or workload.rows is None:
        return {}
    with naming(path):
        labels = _labels(Source(path), format, columns)
    ids, states = workload.log.table.columns.get("id"), workload.log.state()
    succeeded = states.where(_SUCCEEDED.__contains__)
    lines = next(iter(workload.log.table.columns.values())).lines
    found: dict[bool, defaultdict[str, list[tuple[int, int]]]] = {
        ok: defaultdict(list) for ok in (False, True)
    }
    for row, duration_ns in sorted(zip(workload.rows.tolist(), workload.duration_ns.tolist(), strict=True)):
        names, peak = labels.get(int(lines[row]), ([], 0))
        if ids is not None and not names and not ids.cell(row)[:1].isdecimal():
            names = [ids.cell(row)]
        for name in dict.fromkeys(map(job_key, filter(None, names))):
            found[bool(succeeded[row])][name].append((duration_ns, peak))
    return {**found[False], **found[True]}


def _labels(source: Source, format: str | None, columns: Columns) -> dict[int, tuple[list[str], int]]:
    """For each line, the names that its job went by, and the job's peak memory."""
    format, layout = formats.recognise(source, format and format.strip().lower(), columns)
    if layout is None:
        return _of_json(source.whole()) if format == "sacct" else {}
    if format == "sacct" and layout.delimiter == header.SPACES:
        layout = header.aligned(source.whole(), layout)
    wanted, units = choose(layout, _ROLES, repeats=True)
    if not wanted.keys() - {"id"}:
        return {}
    dialect = sacct.dialect(layout, wanted) if format == "sacct" else rows.Dialect(_padded(len(layout.names)))
    table = rows.read(source, layout, wanted, dialect)
    lines = next(iter(table.values())).lines.tolist()
    cells = {role: table[role].cells() if role in table else [""] * len(lines) for role in _ROLES}
    peaks = _peaks(table.get("peak"), units.get("peak", 1)) or [0] * len(lines)
    if format == "sacct":  # sacct has the peak memory in the rows of the job's steps
        peaks = _of_whole_jobs(cells["id"], peaks)
    # Nextflow names a task "PROCESS (TAG)". Also file it under PROCESS, to match a run with other tags.
    processes = [re.sub(r" \(.*\)$", "", name) * (format == "nextflow") for name in cells["name"]]
    every = zip(cells["comment"], cells["name"], cells["process"], processes, strict=True)
    return {
        line: ([*filter(None, names)], peak) for line, names, peak in zip(lines, every, peaks, strict=True)
    }


def _padded(width: int) -> rows.Mend:
    return lambda row: row + [""] * (width - len(row)) if len(row) < width else None


def _peaks(column: Column | None, unit: float) -> list[int]:
    amounts = [] if column is None else column.converted(lambda cell: bytes_in(cell, unit)).tolist()
    return [int(amount) if amount > 0 else 0 for amount in amounts]


def _of_whole_jobs(ids: list[str], peaks: list[int]) -> list[int]:
    """Raises each job's peak to the highest of its steps, whose rows follow the job's."""
    job = 0
    for row, one in enumerate(ids):
        job = job if "." in one else row
        peaks[job] = max(peaks[job], peaks[row])
    return peaks


class _Job(msgspec.Struct):
    """The keys that we use of a job in `sacct --json`."""

    name: str = ""
    comment: dict[str, str | None] = {}
    steps: list[dict[str, Any]] = []


def _of_json(text: str) -> dict[int, tuple[list[str], int]]:
    """Like `_labels`, for `sacct --json`, which lists what a step used under `requested`."""
    jobs = msgspec.convert(json_text.decode(text, "the output of `sacct --json`")["jobs"], list[_Job])

    def peak(job: _Job) -> int:
        most = (step.get("tres", {}).get("requested", {}).get("max", ()) for step in job.steps)
        return max((one["count"] for amounts in most for one in amounts if one["type"] == "mem"), default=0)

    return {
        place: ([*filter(None, (job.comment.get("job"), job.name))], peak(job))
        for place, job in enumerate(jobs)
    }
