"""Columns of calendar times, in ISO 8601 or as spreadsheets and locales spell them."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

import numpy as np

from chaos._workloads.assemble import Floats
from chaos._workloads.numbers import MISSING
from chaos._workloads.sheet import Column

_MONTHS = "january february march april may june july august september october november december"
_MONTH = {name[:length]: month for month, name in enumerate(_MONTHS.split(), 1) for length in (3, 4, 9)}
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\b")
_TIME = re.compile(
    r"(?:t|\b)([0-9]{1,2}):([0-9]{2})(?::([0-9]{2})(?:[.,]([0-9]+))?)?\s*(?:([ap])\.?m\b\.?)?"
    r"\s*(z\b|utc|gmt)?\s*(?:([-+])([0-9]{1,2}):?([0-9]{2})?\b)?"
)
_NUMERIC = re.compile(r"([0-9]{1,2})([-/.]) ?([0-9]{1,2})\2 ?(?:[0-9]{4}|[0-9]{2})(?![0-9])")
_EPOCH = re.compile(r"[0-9]{9,10}(?:\.[0-9]+)?")
_ORIGINS = {False: datetime(1970, 1, 1), True: datetime(1970, 1, 1, tzinfo=UTC)}
_MICROSECOND = timedelta(microseconds=1)
_FIX = "write dates as 2024-01-31T09:00:00"


def is_date(cell: str) -> bool:
    """Whether the cell is meant as a calendar time, sound or not."""
    return bool(
        re.match(r"[0-9]{1,4}([-/.]) ?[0-9]{1,2}\1 ?[0-9]|[0-9]{8}T", cell)
        or any(word in _MONTH for word in re.findall("[a-z]+", cell.lower()))
    )


def microseconds(columns: Sequence[Column]) -> list[Floats]:
    """Each time since 1970, or NaN. One column may settle the order of day and month for all."""
    cells = dict.fromkeys(cell for column in columns for cell in column.cells)
    day_first = _day_first(list(cells))
    read: dict[str, float] = {}
    zoned: dict[bool, str] = {}
    for cell in cells:
        try:
            moment = _moment(cell, day_first)
            if moment is None:
                read[cell] = np.nan
                continue
            has_zone = moment.tzinfo is not None
            zoned.setdefault(has_zone, cell)
            if len(zoned) > 1:
                raise ValueError(
                    f"but another time is {zoned[not has_zone]!r}: give a time zone with all or none"
                )
            read[cell] = (moment - _ORIGINS[has_zone]) / _MICROSECOND
        except ValueError as error:
            column = next(column for column in columns if cell in column.cells)
            raise column.error(column.cells.index(cell), str(error)) from None
    return [np.fromiter(map(read.__getitem__, each.cells), np.float64, len(each.cells)) for each in columns]


def _day_first(cells: list[str]) -> bool | None:
    """What dates such as 31/01/2024 show. Points always follow the day; if nothing shows, None."""
    shown = {
        int(date[1]) > 12 or date[2] == "."
        for date in filter(None, map(_NUMERIC.match, cells))
        if max(int(date[1]), int(date[3])) > 12 or date[2] == "."
    }
    return shown.pop() if len(shown) == 1 else None


def _moment(cell: str, day_first: bool | None) -> datetime | None:
    if cell[4:5] == "-" or cell[8:9] == "T":
        try:
            return datetime.fromisoformat(cell)
        except ValueError:
            pass
    if cell.lower() in MISSING:
        return None
    if _EPOCH.fullmatch(cell):
        return _ORIGINS[True] + timedelta(seconds=float(cell))
    text = _WEEKDAY.sub("", cell[:100].lower())
    time = _TIME.search(text)
    date = _date(text.replace(time[0], " ") if time else text, day_first)
    try:
        return _at(datetime(*date), time) if time else datetime(*date)
    except (ValueError, OverflowError):
        raise ValueError(f"which is on no calendar or clock: {_FIX}") from None


def _date(text: str, day_first: bool | None) -> tuple[int, int, int]:
    parts = re.findall(r"[0-9]+|[^\W\d_]+|[+:]", re.sub(r"(?<=[0-9])(?:st|nd|rd|th)\b|\bat\b", "", text))
    months = [_MONTH[part] for part in parts if part in _MONTH]
    numbers = [part for part in parts if re.fullmatch("[0-9]{1,2}|[0-9]{4}", part)]
    if len(parts) != 3 or len(numbers) + len(months) != 3 or len(months) > 1:
        raise ValueError(f"not a date with a year: {_FIX}")
    if len(numbers[0]) == 4:
        year, month, day = int(numbers[0]), months[0] if months else int(numbers[1]), int(numbers[-1])
        return year, month, day
    day, month, year = int(numbers[0]), months[0] if months else int(numbers[1]), int(numbers[-1])
    if not months and day != month:
        if day_first is None:
            raise ValueError(f"and the file's dates do not show whether day or month comes first: {_FIX}")
        if not day_first:
            day, month = month, day
    return year if year >= 100 else year + (2000 if year < 69 else 1900), month, day


def _at(date: datetime, time: re.Match[str]) -> datetime:
    hours, minutes, seconds, fraction, half, utc, sign, zone_hours, zone_minutes = time.groups("")
    hour = int(hours)
    if half and hour <= 12:
        hour = hour % 12 + 12 * (half == "p")
    moment = date.replace(
        hour=hour, minute=int(minutes), second=int(seconds or 0), microsecond=int(fraction.ljust(6, "0")[:6])
    )
    if not utc and not sign:
        return moment
    offset = timedelta(hours=int(zone_hours or 0), minutes=int(zone_minutes or 0))
    return moment.replace(tzinfo=UTC) - (-offset if sign == "-" else offset)
