"""Parses columns of dates and times, in ISO 8601 or in the formats of spreadsheets and locales.

dateutil does the parsing. This module raises an error wherever dateutil would guess: a missing year, an
unclear order of day and month, or an ambiguous time zone.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime, timedelta
from functools import cache

import numpy as np

from chaos._workloads.column import Column, Floats
from chaos._workloads.numbers import MISSING, to_whole_hours

_MONTHS = "january february march april may june july august september october november december"
# As in "sep", "sept" and "september".
_MONTH_NAMES = {name[:length] for name in _MONTHS.split() for length in (3, 4, 9)}
_DAY_AND_MONTH = re.compile(
    r"(?:[^\W\d_]+\W+)?([0-9]{1,2})([-/.]) ?([0-9]{1,2})\2 ?(?:[0-9]{4}|[0-9]{2})(?![0-9])"
)
# ISO 8601's basic format, such as 20240131 or 202401310900.
_BASIC = re.compile(
    r"(?:19[7-9]|20[0-9])[0-9](?:0[1-9]|1[0-2])(?:0[1-9]|[12][0-9]|3[01])(?:[0-9]{4}|[0-9]{6})?"
)
_EPOCH = re.compile(r"\0{9,10}(?:\.(\0{1,8}))?")  # the shape of a Unix time
# The Unix epoch, without and with a time zone, since naive and aware times cannot be subtracted.
_ORIGINS = {False: datetime(1970, 1, 1), True: datetime(1970, 1, 1, tzinfo=UTC)}
_MICROSECOND = timedelta(microseconds=1)
_FIX = "write dates as 2024-01-31T09:00:00"


def are_dates(column: Column, may_be_digits: bool = True) -> bool:
    """Whether the column seems to hold dates, judging by its first value. They need not be valid.

    With `may_be_digits`, plain numbers count too, if all of them look like 20240131.
    """
    filled = column.only(column.shaped(lambda shape: shape.lower() not in MISSING))
    first = filled.cell(0) if len(filled) else ""
    if may_be_digits and _BASIC.fullmatch(first):
        return all(map(_BASIC.fullmatch, filled.labels().names))
    return bool(
        re.match(r"[0-9]{1,4}([-/.]) ?[0-9]{1,2}\1 ?[0-9]|[0-9]{8}T", first)
        or _MONTH_NAMES.intersection(re.findall("[a-z]+", first.lower()))
    )


def are_local(column: Column) -> bool:
    """Whether the cells are dates without a time zone, and so in local wall-clock time."""
    filled = column.shaped(lambda shape: shape.lower() not in MISSING and ":" in shape)
    if not filled.any():
        return False
    try:
        return date_and_time(column.cell(int(filled.argmax())), lambda: True).tzinfo is None
    except ValueError:
        return False


def microseconds(columns: Sequence[Column], others: Iterable[Column] = ()) -> list[Floats]:
    """Parses each of `columns` into microseconds since 1970, with NaN for missing cells.

    `others` are more date columns of the file, used only to find out whether the day or the month comes
    first.
    """
    day_first = cache(lambda: _day_first([*columns, *others]))
    zoned: dict[bool, str] = {}

    def check_zone(has_zone: bool, cell: str) -> None:
        zoned.setdefault(has_zone, cell)
        if len(zoned) > 1:
            raise ValueError(
                f"but other times are like {zoned[not has_zone]!r}: give a time zone with all or none"
            )

    def convert(cell: str) -> float:
        if cell.lower() in MISSING:
            return np.nan
        moment = date_and_time(cell, day_first)
        check_zone(has_zone := moment.tzinfo is not None, cell)
        return (moment - _ORIGINS[has_zone]) / _MICROSECOND

    def read(column: Column) -> Floats:
        values: Floats = column.numbers * column.by_shape(_microseconds_a_digit, float)
        if not (dated := np.isnan(values)).all():
            try:
                check_zone(True, column.cell(row := int(dated.argmin())))
            except ValueError as error:
                raise column.error(row, str(error)) from None
        rest = column if dated.all() else column.only(dated)
        hours, beyond_s = to_whole_hours(rest)
        values[dated] = hours.converted(convert, rest) + np.rint(beyond_s * 1e6)
        return values

    return list(map(read, columns))


def _microseconds_a_digit(shape: str) -> float:
    """For the shape of a Unix time, the microseconds that its last digit stands for. Otherwise NaN."""
    epoch = _EPOCH.fullmatch(shape)
    return 10.0 ** (6 - len(epoch[1] or "")) if epoch else np.nan


def _day_first(columns: Sequence[Column]) -> bool | None:
    """Whether the day comes first, as 31/01/2024 or any date with dots shows. None if that is unclear."""
    cells = (cell for column in columns for cell in to_whole_hours(column)[0].labels().names)
    shown = {
        int(date[1]) > 12 or date[2] == "."
        for date in filter(None, map(_DAY_AND_MONTH.match, cells))
        if max(int(date[1]), int(date[3])) > 12 or date[2] == "."
    }
    return shown.pop() if len(shown) == 1 else None


def date_and_time(cell: str, day_first: Callable[[], bool | None] = lambda: None) -> datetime:
    """Parses one cell. Raises ValueError if it is invalid or ambiguous."""
    if cell[4:5] == "-" or cell[8:9] == "T":  # fast path, which also spares the import
        try:
            return datetime.fromisoformat(cell)
        except ValueError:
            pass
    from dateutil import parser

    numeric = _DAY_AND_MONTH.match(cell)
    if numeric and int(numeric[1]) != int(numeric[3]) and day_first() is None:
        raise ValueError(f"and the file's dates do not show whether day or month comes first: {_FIX}")
    text = re.sub(r"(?i)\s*(?:utc|gmt)\s*(?=[-+])", " ", cell[:100])  # dateutil takes UTC+2 for -02:00
    try:
        # dateutil fills missing parts from the default, so parsing with two defaults shows if any is missing.
        one: datetime
        one, other = (
            parser.parse(text, default=default, dayfirst=bool(numeric and day_first()), tzinfos=_zone)
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
        )
        one.utcoffset()
    except _NamedZone as error:
        raise ValueError(
            f"whose time zone, {error}, could be several: write its offset, such as +01:00"
        ) from None
    except (ValueError, ArithmeticError):
        raise ValueError(f"which is on no calendar or clock: {_FIX}") from None
    if one != other:
        raise ValueError(f"not a date with a year: {_FIX}")
    return one


class _NamedZone(Exception):
    """A zone such as CST, whose name alone does not give its offset."""


def _zone(name: str | None, offset_s: int | None) -> int | None:
    if name and offset_s is None:
        raise _NamedZone(name)
    return offset_s
