"""The entry points for reading a file as a workload, a job log or a table, and for filtering a workload."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from chaos._errors import InputError, unknown
from chaos._workloads import (
    formats,
    header,
    nextflow,
    pbs,
    plain,
    replay,
    rows,
    sacct,
    sacct_json,
    swf,
    wfformat,
)
from chaos._workloads.column import Mask, shown
from chaos._workloads.ids import Ids
from chaos._workloads.job_log import JobLog
from chaos._workloads.roles import Roles, Table, choose, role_of
from chaos._workloads.source import Source
from chaos._workloads.table import FORMATS, Workload

# The names of a headerless file's columns, or the column that plays each role.
Columns = Sequence[str] | Mapping[str, str] | None


class NotAJobLog(InputError):
    """The file may be valid, but it is not a scheduler's log."""


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Prefixes the file's name to each problem of an InputError raised in the `with` block."""
    try:
        yield
    except InputError as error:
        raise type(error)(*(f"{path}: {problem}" for problem in error.problems)) from None


def read(path: Path, format: str | None = None, columns: Columns = None, zone: str | None = None) -> Workload:
    """The file's workload. `format` and `zone` override the detected format and time zone."""
    with naming(path):
        found = _read(path, format, columns, zone)
        return replay.workload(found, zone) if isinstance(found, JobLog) else found


def read_log(path: Path, format: str | None = None, columns: Columns = None) -> JobLog:
    """Every attempt of every job in sacct's text or JSON, or in a PBS accounting log."""
    with naming(path):
        found = _read(path, format, columns, only_logs=True)
    assert isinstance(found, JobLog)
    return found


def read_table(path: Path, roles: Roles, format: str = "a table") -> Table:
    """Any delimited or fixed-width file with a header. Call it, and use the table, within `naming`."""
    source = Source(path)
    layout = header.find(source.top, lambda name: role_of(name, roles)) or header.unknown(source.top)
    if layout is None:
        raise InputError(f"has no header: its first line must name the columns, such as {', '.join(roles)}")
    wanted, units = choose(layout, roles)
    columns = rows.read(source, layout, wanted, rows.Dialect())
    return Table(format, roles, columns, layout.names, units, layout.delimiter)


def _read(
    path: Path, format: str | None, columns: Columns, zone: str | None = None, only_logs: bool = False
) -> Workload | JobLog:
    if format is not None and format.strip().lower() not in FORMATS:
        raise InputError(unknown("format", format, FORMATS))
    source = Source(path)
    named = columns if isinstance(columns, Mapping) else {}
    try:
        format, layout = formats.recognise(source, format and format.strip().lower(), columns)
    except formats.NoHeader as error:
        raise (NotAJobLog if only_logs else InputError)(*error.problems) from None
    if format == "sacct":
        return sacct.read(source, layout, named) if layout else sacct_json.read(source.whole())
    if format == "pbs":
        return pbs.read(source)
    if only_logs:
        raise NotAJobLog(f"is not the output of sacct or a PBS accounting log; get one with: {sacct.COMMAND}")
    if layout:
        return (nextflow.read if format == "nextflow" else plain.read)(source, layout, named, zone)
    return swf.read(source) if format == "swf" else wfformat.read(source.whole())


def fitting(workload: Workload, processors: int) -> Workload:
    """The workload without the items that are larger than the machine, which are counted as left out."""
    if workload.size is None or workload.size.max() <= processors:
        return workload
    fits = workload.size <= processors
    reason = f"larger than the machine's {processors:,} processor{'s' * (processors != 1)}"
    if not fits.any():
        raise InputError(f"every item is {reason}; the smallest needs {workload.size.min():,}")
    return subset(workload, fits, reason)


def subset(workload: Workload, kept: Mask, reason: str) -> Workload:
    """The workload with only the `kept` items. The rest are counted in `left_out` under `reason`.

    `reason` must complete the sentence "The item is ...". Raises InputError if a kept item depends on a
    dropped one.
    """
    ids: Sequence[Any] = range(len(workload)) if workload.ids is None else workload.ids
    offsets, parents = workload.parent_offsets, workload.parents
    if offsets is not None and parents is not None:
        counts, parents = np.diff(offsets), np.asarray(parents)
        children = np.repeat(np.arange(len(workload)), counts)
        for edge in np.flatnonzero(kept[children] & ~kept[parents])[:1]:
            child, parent = children[edge], parents[edge]
            needs = "" if workload.size is None else f"needs {workload.size[parent]:,} processors and "
            raise InputError(
                f"item {shown(ids[child])} depends on {shown(ids[parent])}, which {needs}is {reason}"
            )
        parents = (np.cumsum(kept) - 1)[parents[kept[children]]].astype(np.int32)
        offsets = np.concatenate([[0], np.cumsum(counts[kept])]).astype(np.int32)
        if not len(parents):
            offsets = parents = None
    columns = {
        name: np.asarray(column)[kept]
        for name, column in msgspec.structs.asdict(workload).items()
        if isinstance(column, np.ndarray | memoryview) and name not in ("parent_offsets", "parents")
    }
    return msgspec.structs.replace(
        workload,
        **columns,
        parent_offsets=offsets,
        parents=parents,
        ids=ids.only(kept) if isinstance(ids, Ids) else [ids[item] for item in np.flatnonzero(kept).tolist()],
        left_out=workload.left_out | {reason: int((~kept).sum())},
    )
