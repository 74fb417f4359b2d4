"""Columns of numbers and durations, in the spellings of people, spreadsheets and Slurm."""

import re
from collections.abc import Callable, Iterable

import numpy as np

from chaos._units import SECOND_NS, parse_duration
from chaos._workloads.assemble import Floats
from chaos._workloads.sheet import Column

MISSING = frozenset(["", "-", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "unknown"])
_EITHER = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")  # 1,234 and 1.234 each have two readings
_SPELLINGS = {
    point: re.compile(
        rf"[-+]?(?:[0-9]*|[1-9][0-9]{{0,2}}(?:[{group}' \xa0\u202f\u2009\u2019][0-9]{{3}})+)"
        rf"(?:[{point}][0-9]*)?(?<=[0-9{point}])(?:[eE][-+]?[0-9]+)?"
    )
    for point, group in (".,", ",.")
}
_CLOCK = re.compile(
    r"(?:([0-9]{1,9})(?:-| days?,? ))?(?:([0-9]{1,9}):)?([0-9]{1,9}):([0-5][0-9](?:[.,][0-9]+)?)",
    re.IGNORECASE,
)


class Numbers:
    """Reads the numeric columns of one table, which share a decimal mark."""

    def __init__(self, columns: Iterable[Column], delimiter: str) -> None:
        self._columns = list(columns)
        # Semicolons come from places where a point groups thousands.
        self._trusts_points = delimiter != ";" and not any(
            "," in "".join(each.cells) for each in self._columns
        )
        self._marks: set[str] | None = None

    def read(self, column: Column, other: Callable[[str], float], unit: float = 1) -> Floats:
        """Numbers times `unit`, NaN where one is missing. `other` reads the rest, or raises ValueError."""
        joined = "".join(column.cells)
        if "_" not in joined and (self._trusts_points or "." not in joined):
            try:
                values = np.fromiter(map(float, column.cells), np.float64, len(column.cells))
                if not (np.abs(values) > 1e100).any():
                    return values * unit
            except ValueError:
                pass
        read: dict[str, float] = {}
        for cell in dict.fromkeys(column.cells):
            try:
                number = self._number(cell.replace("\N{MINUS SIGN}", "-"))
                read[cell] = other(cell) if number is None else number * unit
            except ValueError as error:
                raise column.error(column.cells.index(cell), str(error)) from None
        return np.fromiter(map(read.__getitem__, column.cells), np.float64, len(column.cells))

    def _number(self, cell: str) -> float | None:
        if ":" in cell:
            return None
        if cell.lower() in MISSING:
            return np.nan
        marks = [mark for mark, spelling in _SPELLINGS.items() if spelling.fullmatch(cell)]
        if not marks or not re.match(r"[-+]?[.,]?[0-9]", cell):
            return None
        mark = self._decimal_mark(cell) if _EITHER.fullmatch(cell) else marks[0]
        return float(re.sub(rf"[^-+0-9eE{mark}]", "", cell).replace(",", "."))

    def _decimal_mark(self, cell: str) -> str:
        """The mark that the table's other numbers show, as 2,5 and 1.234.567 show a decimal comma."""
        if self._trusts_points:
            return "."
        if self._marks is None:
            cells = {cell for column in self._columns for cell in column.cells if "." in cell or "," in cell}
            fitting = ([mark for mark, form in _SPELLINGS.items() if form.fullmatch(cell)] for cell in cells)
            self._marks = {marks[0] for marks in fitting if len(marks) == 1}
        if len(self._marks) != 1:
            whole, decimal = cell[:-4] + cell[-3:], cell + "0"
            raise ValueError(
                f"whose {cell[-4]!r} could mark thousands or decimals: write {whole} or {decimal}"
            )
        return next(iter(self._marks))


def clock_seconds(cell: str) -> float | None:
    """Seconds in D-HH:MM:SS, HH:MM:SS or MM:SS.mmm; None for anything else."""
    clock = _CLOCK.fullmatch(cell)
    if not clock or (clock[1] and not clock[2]) or (clock[2] and int(clock[3]) > 59):
        return None
    days, hours, minutes, seconds = clock.groups("0")
    return ((int(days) * 24 + int(hours)) * 60 + int(minutes)) * 60 + float(seconds.replace(",", "."))


def written_seconds(cell: str) -> float:
    """Seconds in a duration that a person wrote: "1h30m" or "1:30:00"."""
    if re.fullmatch(r"[0-9]+:[0-9]{2}", cell):
        raise ValueError(f"which could be hours or minutes: write {cell}:00 or 0:{cell}")
    if (seconds := clock_seconds(cell)) is not None:
        return seconds
    try:
        return parse_duration(re.sub("(?i)^pt(?=[0-9])", "", cell)) / SECOND_NS  # ISO 8601 has "PT1H30M"
    except ValueError as error:
        if "is not a duration" in str(error):
            raise ValueError('not a duration: write seconds, "1h30m" or "1:30:00"') from None
        raise ValueError(f"and {error}") from None
