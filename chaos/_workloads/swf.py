"""Reads the Parallel Workloads Archive's Standard Workload Format (SWF), with 18 numbers for each job."""

import re
from collections.abc import Iterator

import numpy as np

from chaos import _limits
from chaos._errors import InputError
from chaos._workloads import rows
from chaos._workloads.assemble import assemble, keep, nanoseconds, refuse, sizes
from chaos._workloads.column import Column, shown
from chaos._workloads.header import SPACES, Layout
from chaos._workloads.numbers import Numbers
from chaos._workloads.source import Source, is_prompt, numbered
from chaos._workloads.table import Workload

_FIELDS = 18
# The fields that are read, by their position from 0.
_USED = {
    0: "job number",
    1: "submit time",
    3: "runtime",
    4: "allocated processors",
    7: "requested processors",
    8: "requested time",
    10: "status",
}
_PARTIAL_RUNS = (2, 3, 4)  # the statuses of the extra rows that a checkpointed job may have
_NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?[0-9][0-9.,]*")
_READ_AS = (
    "SWF: id, submit and duration from fields 1, 2 and 4, size from 8, else 5, estimate from 9; "
    "passed over: the other fields"
)


def read(source: Source) -> Workload:
    above, width = _above_the_jobs(source.start)

    def odd_line(number: int, line: str, following: Iterator[str]) -> list[str] | None:
        fields = line.partition(";")[0].split()
        if not fields or (not fields[0].isdigit() and (fields[0].startswith("#") or is_prompt(line))):
            return None
        if len(fields) != width or fields[-1] == "-":
            cut = len(fields) <= width and not any(map(str.strip, following))
            cause = "the file is cut off in its last row" if cut else f"the row has {len(fields)} fields"
            cause += ', and its last is only "-"' * (not cut and len(fields) == width)
            raise InputError(f"line {number}: {cause}; a job has {width} fields: {shown(' '.join(fields))}")
        return fields

    layout = Layout([f"the {_USED.get(field)}" for field in range(width)], len(above), SPACES)
    cells = rows.tokenized(source, layout, {name: field for field, name in _USED.items()}, odd_line)
    numbers, line, lines = Numbers(cells.values(), SPACES), cells["status"].place, cells["status"].lines
    columns = [numbers.read(column, _not_a_number) for column in cells.values()]
    for name, column in zip(_USED.values(), columns, strict=True):
        refuse(~np.isfinite(column), line, f"the {name} is not a finite number".format)
    number, submit, runtime, allocated, requested, estimate, status = columns
    refuse(
        (number < 0) | (number >= 2**53) | (number != np.floor(number)),
        line,
        lambda row: f"the job number must be a whole number from 0 to 2^53, not {number[row]:g}",
    )
    size = np.where(requested > 0, requested, allocated)
    partial = np.isin(status, _PARTIAL_RUNS)
    if partial.any():
        partial &= np.isin(number, number[~partial])
    left_out: dict[str, int] = {}
    kept = keep(
        {
            "part of a job that has a row for the whole": partial,
            "no positive runtime": runtime <= 0,
            "no positive size": size <= 0,
            "no submit time": submit < 0,
        },
        left_out,
    )
    ids, header = Column.of_integers("id", number[kept].astype(np.int64), lines[kept]), "\n".join(above)
    return assemble(
        ids,
        nanoseconds(runtime[kept], "the runtime", ids.place),
        submit_ns=nanoseconds(submit[kept], "the submit time", ids.place),
        size=sizes(size[kept], ids.place),
        estimate_ns=nanoseconds(np.maximum(estimate[kept], 0), "the requested time", ids.place),
        processors=_stated_size(header, "MaxProcs") or _stated_size(header, "MaxNodes"),
        left_out=left_out,
        read_as=_READ_AS,
    )


def _above_the_jobs(text: str) -> tuple[list[str], int]:
    """The lines before the first job, such as the header, and the number of fields in a job's line."""
    above: list[str] = []
    for _, line in numbered(text):
        numeric = [bool(_NUMBER.fullmatch(field)) for field in re.split("[;#]", line[:1000])[0].split()]
        # A job's line, even a damaged one, starts with three numbers or has half of a job's numbers.
        if numeric[:3] == [True] * 3 or 2 * sum(numeric) >= _FIELDS:
            # Some tools add fields of their own to every row, but twice as many fields means two rows run
            # together.
            return above, len(numeric) if _FIELDS <= len(numeric) < 2 * _FIELDS - 1 else _FIELDS
        above.append(line)
    raise InputError(f"has no SWF jobs: each is a line of {_FIELDS} numbers with spaces between")


def _stated_size(header: str, key: str) -> int | None:
    """The machine's size from a header line such as `; MaxProcs: 128`, or None if it is not given."""
    stated = re.search(rf"^[^\w\n]*+{key}[^\S\n]*+[:=](.*)", header, re.IGNORECASE | re.MULTILINE)
    value = stated[1].strip() if stated else ""
    if not stated or not re.match(r"[0-9]", value):
        return None  # absent, -1 or "unknown"
    # Some logs go on to list their partitions: "416 (48 368)".
    count = re.match(r"([0-9]{1,9})(?:[.,]00?)?(?:\s*$|\s+[^\s0-9])", value)
    if not count or int(count[1]) > _limits.RESOURCES:
        line = header.count("\n", 0, stated.start()) + 1
        raise InputError(
            f"line {line}: {key} must be plain digits, at most {_limits.RESOURCES}, not {shown(value)}"
        )
    return int(count[1]) or None


def _not_a_number(field: str) -> float:
    raise ValueError("not a number; write -1 if it is unknown")
