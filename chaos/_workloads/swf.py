"""The Standard Workload Format of the Parallel Workloads Archive: 18 numbers a job."""

import re
from collections.abc import Iterator
from itertools import islice

import numpy as np

from chaos import _limits
from chaos._errors import InputError
from chaos._workloads.assemble import Floats, assemble, keep, nanoseconds, refuse, shown, sizes, within
from chaos._workloads.lines import each_line, is_prompt
from chaos._workloads.table import Workload

_FIELDS = 18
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


def read(text: str) -> Workload:
    start = _first_job(text)
    within(text.count("\n", start), _limits.ITEMS, "rows")
    columns = _columns(text, start)

    def line(row: int) -> str:
        return f"line {next(islice(_rows(text, start), row, None))[0]}"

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

    def place(item: int) -> str:
        return line(kept[item])

    return assemble(
        place,
        number[kept].astype(np.int64),
        nanoseconds(runtime[kept], "the runtime", place),
        submit_ns=nanoseconds(submit[kept], "the submit time", place),
        size=sizes(size[kept], place),
        estimate_ns=nanoseconds(np.maximum(estimate[kept], 0), "the requested time", place),
        processors=_machine(text[:start], "MaxProcs") or _machine(text[:start], "MaxNodes"),
        left_out=left_out,
    )


def _first_job(text: str) -> int:
    """Where the first job begins, sound or not. What stands above it is header, title or prompt."""
    start = 0
    for line in each_line(text):
        numeric = [bool(_NUMBER.fullmatch(field)) for field in re.split("[;#]", line[:1000])[0].split()]
        if numeric[:3] == [True] * 3 or 2 * sum(numeric) >= _FIELDS:
            return start
        start += len(line) + 1
    raise InputError(f"has no SWF jobs: each is a line of {_FIELDS} numbers with spaces between")


def _machine(header: str, key: str) -> int | None:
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


def _columns(text: str, start: int) -> list[Floats]:
    """The fields that we use. NumPy parses a clean file; any other is read, or refused, line by line."""
    record = np.dtype([(str(field), "f8" if field in _USED else "S2") for field in range(_FIELDS)])
    try:
        table = np.loadtxt(each_line(text, start), record, comments=";", ndmin=1)
        if table[-1][-1] != b"-":
            return [table[str(field)] for field in _USED]
    except ValueError:
        pass
    return list(np.fromiter(_values(text, start), np.float64).reshape(-1, len(_USED)).T)


def _rows(text: str, start: int) -> Iterator[tuple[int, list[str]]]:
    for number, line in enumerate(each_line(text, start), text.count("\n", 0, start) + 1):
        fields = line.partition(";")[0].split()
        if fields and (fields[0].isdigit() or not (fields[0].startswith("#") or is_prompt(line))):
            yield number, fields


def _values(text: str, start: int) -> Iterator[float]:
    rows = _rows(text, start)
    width = 0
    for number, fields in rows:
        # Some tools add fields of their own to every row, but twice the fields are two rows run together.
        width = width or (len(fields) if _FIELDS <= len(fields) < 2 * _FIELDS - 1 else _FIELDS)
        if len(fields) != width or fields[-1] == "-":
            cut = len(fields) <= width and next(rows, None) is None
            cause = "the file is cut off in its last row" if cut else f"the row has {len(fields)} fields"
            raise InputError(f"line {number}: {cause}; a job has {width} fields: {shown(' '.join(fields))}")
        for field, name in _USED.items():
            try:
                yield float(fields[field])
            except ValueError:
                yield _respelled(fields[field], f"line {number}: the {name}")


def _respelled(field: str, what: str) -> float:
    if re.fullmatch(r"[1-9][0-9]{0,2},[0-9]{3}", field):
        raise InputError(
            f"{what} is {field!r}, whose comma could mark decimals or thousands: use a point, or none"
        )
    try:
        return float(field.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        raise InputError(f"{what} is {shown(field)}, not a number; write -1 if it is unknown") from None
