"""Workload files: which format a file is in, and the part of a workload that fits a machine."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from chaos import _limits
from chaos._errors import InputError, unknown
from chaos._text import read_text
from chaos._workloads import lines
from chaos._workloads.assemble import shown
from chaos._workloads.table import Column, Workload

FORMATS = ("swf", "sacct", "wfformat", "csv")
_JSON = re.compile(r"""\s*(?:\{\s*(?:["'}/]|$)|\[\s*(?:[\[{]|$))""")
_SWF = re.compile(
    r"(?i)\s*(?:;\s*(?:version|computer|max\w+)\s*:|(?:[-\N{MINUS SIGN}]?[0-9][0-9.,]*+\s++){16}\S)"
)


def read(path: Path, format: str | None = None, columns: Sequence[str] | None = None) -> Workload:
    """The file's workload. `format` overrides its recognition; `columns` names those of a headerless file."""
    if format is not None and format.strip().lower() not in FORMATS:
        raise InputError(f"{path}: {unknown('format', format, FORMATS)}")
    text = read_text(path, _limits.WORKLOAD_BYTES)
    try:
        return _parse(text, format and format.strip().lower(), columns)
    except InputError as error:
        raise InputError(*(f"{path}: {problem}" for problem in error.problems)) from None
    except MemoryError:
        raise InputError(f"{path}: there is not enough memory to read it") from None


def _parse(text: str, format: str | None, columns: Sequence[str] | None) -> Workload:
    if not text or text.isspace():
        raise InputError("is empty")
    top = lines.head(text)
    format = format or (None if columns else _by_shape(top))
    if format in ("swf", "wfformat") and columns:
        raise InputError(f"`columns` is for sacct and CSV files; {format} has its own")
    if format == "swf":
        from chaos._workloads import swf

        return swf.read(text)
    if format == "wfformat":
        from chaos._workloads import wfformat

        return wfformat.read(text)
    from chaos._workloads import tabular

    return tabular.read(text, top, format, columns)


def _by_shape(top: list[tuple[int, str]]) -> str | None:
    """The formats that have no header row. Tables are told apart by theirs."""
    for _, line in top:
        if _JSON.match(line):
            return "wfformat"
        if _SWF.match(line):
            return "swf"
    return None


def fitting(workload: Workload, processors: int) -> Workload:
    """The workload without the items that are larger than the machine, which are counted as left out."""
    if workload.size is None or workload.size.max() <= processors:
        return workload
    fits = workload.size <= processors
    reason = f"larger than the machine's {processors:,} processor{'s' * (processors != 1)}"
    if not fits.any():
        raise InputError(f"every item is {reason}; the smallest needs {workload.size.min():,}")
    ids: Sequence[Any] = range(len(workload)) if workload.ids is None else workload.ids
    offsets, parents = workload.parent_offsets, workload.parents
    if offsets is not None and parents is not None:
        counts, parents = np.diff(offsets), np.asarray(parents)
        children = np.repeat(np.arange(len(workload)), counts)
        for edge in np.flatnonzero(fits[children] & ~fits[parents])[:1]:
            child, parent = children[edge], parents[edge]
            raise InputError(
                f"item {shown(ids[child])} depends on {shown(ids[parent])}, "
                f"which needs {workload.size[parent]:,} processors and is {reason}"
            )
        parents = (np.cumsum(fits) - 1)[parents[fits[children]]].astype(np.int32)
        offsets = np.concatenate([[0], np.cumsum(counts[fits])]).astype(np.int32)
        if not len(parents):
            offsets = parents = None

    def kept(column: "Column | None") -> "Column | None":
        return None if column is None else np.asarray(column)[fits]

    return msgspec.structs.replace(
        workload,
        duration_ns=np.asarray(workload.duration_ns)[fits],
        submit_ns=kept(workload.submit_ns),
        size=workload.size[fits],
        estimate_ns=kept(workload.estimate_ns),
        output_bytes=kept(workload.output_bytes),
        parent_offsets=offsets,
        parents=parents,
        ids=[ids[item] for item in np.flatnonzero(fits).tolist()],
        left_out=workload.left_out | {reason: int((~fits).sum())},
    )
