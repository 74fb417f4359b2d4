"""Parses columns of numbers and durations, as people, spreadsheets in any locale, and Slurm write them."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from chaos._units import SECOND_NS, parse_duration
from chaos._workloads.column import Column, Floats

MISSING = frozenset(["", "-", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "unknown"])
_EITHER = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")  # 1,234 and 1.234 each have two readings
# For each decimal mark, the pattern of a number that uses it. The other mark may group thousands.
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
_PLAIN = re.compile(r"(-?)\0+(?:\.(\0+))?")  # the shape of 12, -1 and 2.50
_AFTER_HOURS = re.compile(r"\0:\0\0(:\0\0(?:[.,](\0{1,9}))?)?(?![\0:])")  # the shape of the end of 9:30:15.5
_AT_ONCE = 2**14  # the rows that `to_whole_hours` handles in one step


class Numbers:
    """Reads the numeric columns of one table, which share a decimal mark."""

    def __init__(self, columns: Iterable[Column], delimiter: str) -> None:
        self._columns = list(columns)
        # Whether "." is certainly the decimal mark. It may not be if any cell has a comma, or if the
        # delimiter is a semicolon, which is usual in locales where a point groups thousands.
        self._trusts_points = delimiter != ";" and not any(
            "," in "".join(one.shapes) for one in self._columns
        )
        self._marks: set[str] | None = None

    def read(self, column: Column, other: Callable[[str], float], unit: float = 1) -> Floats:
        """The numbers times `unit`, NaN where missing.

        `other` parses any other cell, or raises ValueError.
        """

        def convert(cell: str) -> float:
            number = self._number(cell.replace("\N{MINUS SIGN}", "-"))
            return other(cell) if number is None else number * unit

        values = _plain_values(column, self._trusts_points) * unit
        if (odd := np.isnan(values)).any():
            rest = column if odd.all() else column.only(odd)
            hours, beyond_s = to_whole_hours(rest, needs_seconds=True)
            values[odd] = hours.converted(convert, rest) + beyond_s
        return values

    def _number(self, cell: str) -> float | None:
        if ":" in cell:
            return None
        if cell.lower() in MISSING:
            return np.nan
        if self._trusts_points and cell.isascii() and cell.replace(".", "", 1).isdigit():
            return float(cell)
        marks = [mark for mark, spelling in _SPELLINGS.items() if spelling.fullmatch(cell)]
        if not marks or not re.match(r"[-+]?[.,]?[0-9]", cell):
            return None
        mark = self._decimal_mark(cell) if _EITHER.fullmatch(cell) else marks[0]
        return float(re.sub(rf"[^-+0-9eE{mark}]", "", cell).replace(",", "."))

    def _decimal_mark(self, cell: str) -> str:
        """The decimal mark for an ambiguous cell such as 1,234, inferred from the table's other numbers.

        For example, 2,5 or 1.234.567 elsewhere shows that it is a comma.
        """
        if self._trusts_points:
            return "."
        if self._marks is None:
            marked = (one.only(one.shaped(re.compile("[.,]").search)) for one in self._columns)
            cells = {cell for column in marked for cell in column.labels().names}
            fitting = ([mark for mark, form in _SPELLINGS.items() if form.fullmatch(cell)] for cell in cells)
            self._marks = {marks[0] for marks in fitting if len(marks) == 1}
        if len(self._marks) != 1:
            whole, decimal = cell[:-4] + cell[-3:], cell + "0"
            raise ValueError(
                f"whose {cell[-4]!r} could mark thousands or decimals: write {whole} or {decimal}"
            )
        return next(iter(self._marks))


def _plain_values(column: Column, trusts_points: bool) -> Floats:
    """Fast path: a number such as 12, -1 or 2.50 is its digits over a power of ten. Other cells give NaN."""

    def divisor(shape: str) -> float:
        plain = _PLAIN.fullmatch(shape)
        is_short = len(shape) <= 16  # more digits would be rounded twice
        if not plain or (plain[2] and not (trusts_points and is_short)):
            return np.nan
        return (-1.0 if plain[1] else 1.0) * 10.0 ** len(plain[2] or "")

    values: Floats = column.numbers / column.by_shape(divisor, float)
    return values


def to_whole_hours(column: Column, needs_seconds: bool = False) -> tuple[Column, Floats]:
    """Zeroes each time's minutes and seconds. Returns the new column and the seconds removed per cell.

    This is for speed: millions of times fall in only thousands of hours, and each hour is then parsed once.
    With `needs_seconds`, only cells whose time has seconds, as in H:MM:SS, are changed.
    """
    numbers, taken_s = column.numbers.astype(np.int64), np.zeros(len(column))
    groups: dict[tuple[int, int, int], list[int]] = {}  # shapes that have these digits in the same places
    for code, shape in enumerate(column.shapes):
        found = None if re.search("[0-9]", shape) else _AFTER_HOURS.search(shape)
        if found and (found[1] or not needs_seconds):
            fraction, later = len(found[2] or ""), shape.count("\0", found.end())
            groups.setdefault((10**later, 10**fraction, 100 if found[1] else 1), []).append(code)
    # A cell's number is all its digits in a row. `below` drops those after the time, such as a zone's. Of the
    # rest, `digits` are the minutes, and then any seconds and their fraction.
    for (below, per_second, per_minute), codes in groups.items():
        member = np.zeros(len(column.shapes), bool)
        member[codes] = True
        for start in range(0, len(column), _AT_ONCE):  # small steps stay in the processor's cache
            part = slice(start, start + _AT_ONCE)
            above, unit = numbers[part] // below, per_minute * per_second
            digits = above - above // (100 * unit) * (100 * unit)
            minutes = digits // unit
            fractions = digits - minutes * unit
            # Invalid minutes or seconds are left in place, to be rejected later.
            rows = member[column.codes[part]] & (minutes < 60) & (fractions < 60 * per_second)
            numbers[part] -= digits * below * rows
            taken_s[part] += (minutes * 60 + fractions / per_second) * rows
    return replace(column, numbers=numbers), taken_s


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
