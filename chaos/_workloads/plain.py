"""Plain CSV: a row an item, with a duration and, if wanted, id, submit, size, parents and estimate."""

import difflib
import re
from collections.abc import Container
from functools import cache
from itertools import repeat

import numpy as np

from chaos import _limits
from chaos._errors import InputError
from chaos._workloads import dates, sheet
from chaos._workloads.assemble import (
    Floats,
    Ints,
    assemble,
    keep,
    links,
    nanoseconds,
    numbered,
    shown,
    sizes,
    within,
)
from chaos._workloads.header import Layout, fold
from chaos._workloads.numbers import MISSING, Numbers, written_seconds
from chaos._workloads.sheet import Column
from chaos._workloads.table import Workload

# A column's own name comes first. The others count only in a file that lacks it.
_NAMES = {
    "id": "id jobid taskid itemid job task item name",
    "submit": "submit submittime submitted submittedat submission submissiontime arrival arrivaltime",
    "duration": "duration runtime elapsed elapsedtime",
    "size": "size processors procs cpus ncpus cores numcpus numcores numprocs nprocs",
    "parents": "parents parent parentids parentid dependson dependencies deps predecessors",
    "estimate": "estimate timelimit requestedtime",
}
_LOOKS_LIKE = {
    "submit": "(submi|arriv).*(time|date)",
    "size": "(cpus|cores|procs|processors)$",
    "parents": "parent|depend|predecessor|prerequisite",
}
_TIMES = ("submit", "duration", "estimate")
_UNITS = {
    name: seconds
    for names, seconds in (
        ("ns nanoseconds", 1e-9),
        ("us \N{MICRO SIGN}s microseconds", 1e-6),
        ("ms millis milliseconds", 1e-3),
        ("s sec secs seconds utc", 1),
        ("m min mins minutes", 60),
        ("h hr hrs hours", 3_600),
        ("d days", 86_400),
    )
    for name in names.split()
}
_MEANINGS = {
    name + unit: (column, rank, _UNITS.get(unit.removeprefix("in"), 1))
    for column, names in _NAMES.items()
    for unit in ([*_UNITS, *(f"in{unit}" for unit in _UNITS), ""] if column in _TIMES else [""])
    for rank, name in enumerate(names.split())
}
_SINCE_1970_S = 10**9  # no log is 31 years long, so a first submit beyond this is a Unix time
_SERIAL_DATES = (36_526, 54_789)  # the years 2000 to 2049, as a spreadsheet counts days
_TOTAL = re.compile(r"(?i)\n[^\w\n]*+(?:grand )?(?:totals?|sum)\b.*+\W*+\Z")
_PARENT = re.compile(r"""[^\s,;|\[\](){}'"]+""")
_ADVICE = "put quotation marks round a value that holds the delimiter, and separate parents by spaces"


def meaning(name: str) -> str | None:
    """Which of our columns a header's name stands for."""
    return _MEANINGS.get(fold(name), [None])[0]


def read(text: str, layout: Layout) -> Workload:
    wanted = _positions(layout)
    needed = max(position for name, position in wanted.items() if name not in ("parents", "estimate"))

    def padded(row: list[str]) -> list[str] | None:
        """People leave off the last commas of a row that has no parents."""
        missing = len(layout.names) - len(row)
        return row + [""] * missing if missing > 0 and len(row) > needed else None

    columns = sheet.read(text, layout, wanted, padded, _ADVICE)
    numbers = Numbers((columns[name] for name in (*_TIMES, "size") if name in columns), layout.delimiter)
    left_out: dict[str, int] = {}
    if _ends_in_total(text, columns, numbers):
        columns = {name: column.only(range(len(column.cells) - 1)) for name, column in columns.items()}
        left_out["the total of the rows above"] = 1
    place, rows = columns["duration"].place, len(columns["duration"].cells)
    seconds = {name: _seconds(name, columns[name], numbers) for name in _TIMES if name in columns}
    kept = keep({"no duration": np.isnan(seconds["duration"])}, left_out)
    ids = _ids(columns["id"]) if "id" in columns else list(map(str, range(rows)))
    edges = _edges(ids, columns["parents"]) if "parents" in columns else None
    if edges is not None and len(kept) < rows:
        edges = _among(kept, edges, ids, columns["duration"])

    def kept_place(item: int) -> str:
        return place(kept[item])

    ns = {
        name: nanoseconds(np.nan_to_num(values[kept], posinf=np.inf), name, kept_place)
        for name, values in seconds.items()
    }
    size = numbers.read(columns["size"], _not_a_size)[kept] if "size" in columns else None
    return assemble(
        kept_place,
        ids if len(kept) == rows else [ids[row] for row in kept.tolist()],
        ns["duration"],
        submit_ns=ns.get("submit"),
        size=None if size is None else sizes(np.where(np.isnan(size), 1, size), kept_place),
        estimate_ns=ns.get("estimate"),
        edges=edges,
        left_out=left_out,
    )


def _positions(layout: Layout) -> dict[str, int]:
    where = f"line {layout.line}" if layout.in_file else "`columns`"
    wanted: dict[str, int] = {}
    known = ((_MEANINGS.get(fold(name)), position) for position, name in enumerate(layout.names))
    ranks: dict[str, int] = {}
    for rank, position, column in sorted(
        (found[1], position, found[0]) for found, position in known if found
    ):
        if ranks.setdefault(column, rank) == rank and wanted.setdefault(column, position) != position:
            both = f"{shown(layout.names[wanted[column]])} and {shown(layout.names[position])}"
            raise InputError(f"{where}: two columns give the {column}, {both}: remove or rename one")
    for name in layout.names:
        if not meaning(name) and (meant := _resembled(name, [each for each in _NAMES if each not in wanted])):
            raise InputError(
                f"{where}: unknown column {shown(name)}; did you mean {meant!r}? "
                f"If not, remove it or give it a name less like that"
            )
    if "duration" not in wanted:
        names = ", ".join(map(shown, layout.names[:12]))
        raise InputError(f"{where}: no column is named duration; there are {names}")
    return wanted


def _resembled(name: str, absent: list[str]) -> str | None:
    """Other columns are passed over, unless one seems meant as a column that is missing."""
    stem = fold(re.split(r"[(\[]", name)[0])[:40]
    alike = [column for column in absent if column in _LOOKS_LIKE and re.search(_LOOKS_LIKE[column], stem)]
    return next(iter(alike or difflib.get_close_matches(stem, absent, cutoff=0.82)), None)


def _ends_in_total(text: str, columns: dict[str, Column], numbers: Numbers) -> bool:
    """A spreadsheet's last row, told from a task named "total" by its sum."""
    if len(columns["duration"].cells) < 2 or not _TOTAL.search(text[-2000:]):
        return False
    if "parents" in columns and columns["parents"].cells[-1]:
        return False
    durations = numbers.read(columns["duration"], written_seconds)
    return bool(np.isclose(np.nansum(durations[:-1]), durations[-1], rtol=1e-3))


def _seconds(name: str, column: Column, numbers: Numbers) -> Floats:
    unit = _MEANINGS[fold(column.name)][2]
    if name == "estimate":
        return np.maximum(numbers.read(column, written_seconds, unit), 0)  # -1 is a missing one, as in SWF
    if name == "duration":
        return numbers.read(column, written_seconds, unit)
    if dates.is_date(next((cell for cell in column.cells if cell.lower() not in MISSING), "")):
        times, per_second = dates.microseconds([column])[0], 1e6
    else:
        times, per_second = numbers.read(column, written_seconds, unit), 1
        _refuse_serial_dates(column, times)
        if not np.isfinite(times).any() or not _SINCE_1970_S <= np.nanmin(times) < 10 * _SINCE_1970_S:
            return times
    if np.isnan(times).any():
        raise column.error(int(np.isnan(times).argmax()), "but the other rows have a calendar time: give one")
    since_first: Floats = (times - times.min()) / per_second
    return since_first


def _refuse_serial_dates(column: Column, times: Floats) -> None:
    first, last = _SERIAL_DATES
    has_unit = fold(column.name) not in _NAMES["submit"].split()
    if not has_unit and ((first <= times) & (times < last)).all() and (times % 1).any():
        raise column.error(
            0, "which could be seconds or a spreadsheet's date: name the column submit_s or submit_days"
        )


def _not_a_size(cell: str) -> float:
    raise ValueError("not a number of processors")


def _ids(column: Column) -> list[str]:
    if not all(column.cells):
        raise column.error(column.cells.index(""), "but every row needs an id")
    if all(re.fullmatch(r"[0-9]+\.0", cell) for cell in column.cells):  # integers that passed through floats
        return [cell[:-2] for cell in column.cells]
    return column.cells


def _edges(ids: list[str], column: Column) -> Ints:
    rows = numbered(ids, column.place)
    # Most cells are empty or hold one id, and need no splitting.
    sole = np.fromiter(map(rows.get, column.cells, repeat(-1)), np.int64, len(ids))
    split = cache(lambda cell: _parents(cell, rows))
    several = {
        row: split(column.cells[row]) for row in np.flatnonzero(sole < 0).tolist() if column.cells[row]
    }
    children = np.flatnonzero(sole >= 0)
    edges = np.hstack([[children, sole[children]], links(rows, several, "parent", column.place)])
    within(edges.shape[1], _limits.EDGES, "dependencies")
    return edges


def _parents(cell: str, known: Container[str]) -> tuple[str, ...]:
    """The ids in "1 2", "1;2" or "[1, 2]". They may hold spaces if something else separates them."""
    if cell.lower() in MISSING:
        return ()
    names = _PARENT.findall(cell)
    if all(map(known.__contains__, names)):
        return tuple(names)
    phrases = [phrase.strip(" '\"") for phrase in re.split(r"[,;|]", cell.strip("[]"))]
    if any(" " in phrase and phrase in known for phrase in phrases):
        return tuple(filter(None, phrases))
    # pandas writes 3 as 3.0 in a column that has gaps.
    return tuple(name if name in known else name.removesuffix(".0") for name in names)


def _among(kept: Ints, edges: Ints, ids: list[str], duration: Column) -> Ints:
    """The edges of the rows that are kept, renumbered."""
    item = np.full(len(ids), -1)
    item[kept] = np.arange(len(kept))
    edges = edges[:, item[edges[0]] >= 0]
    for child, parent in edges.T[item[edges[1]] < 0][:1]:
        raise duration.error(parent, f"but {shown(ids[child])} depends on this row: give it a duration")
    return item[edges]
