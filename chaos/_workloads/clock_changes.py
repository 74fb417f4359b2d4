"""Removes daylight-saving changes from a log's local times.

Such a log does not name its time zone, but it often shows it: a job that ran across a change ends an hour
later or earlier than its elapsed time says, and no time falls in the hour that the clocks skip.
"""

import math
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from dateutil import tz
from numpy.typing import NDArray

from chaos._workloads.column import Floats, Mask

_DAY_S, _MONTH_S = 86_400, 30 * 86_400
LOCAL = ""  # the zone of this machine
# A zone for each common daylight-saving rule. If a log fits several, they give the same result.
_USUAL_ZONES = (
    "Europe/Berlin America/New_York Europe/London Europe/Helsinki Australia/Sydney Pacific/Auckland "
    "Asia/Jerusalem America/Santiago"
)
_CANDIDATES = (LOCAL, *_USUAL_ZONES.split())
_LAST_S = 2**32  # the year 2106; later times are mistakes, and not worth a search for changes
_ORDERLY = 10  # the fewest rows in ascending order that show that a column is sorted
_CONVINCING = math.log(10_000)  # the log odds against "no change" at which a zone is accepted


class Change(NamedTuple):
    """One change of the clocks. It skips or repeats `abs(shift_s)` of local time, from `first_s` on."""

    first_s: float
    shift_s: float  # positive if they go forward

    def covers(self, times_s: Floats) -> Mask:
        return (self.first_s <= times_s) & (times_s < self.first_s + abs(self.shift_s))


class Steadied(NamedTuple):
    """Times with daylight-saving changes removed, so that their differences are true durations."""

    times_s: list[Floats]
    zone: str | None = None  # None if it is not known
    note: str | None = None  # tells the user of the correction, or of a doubt


def zone_named(name: str) -> str:
    """Checks a time zone's name. Raises ValueError if there is no such zone."""
    if not re.fullmatch(r"[A-Za-z][-+\w/]*", name := name.strip()) or tz.gettz(name) is None:
        raise ValueError(f"unknown time zone {name!r}; write it as in Europe/Berlin, or UTC")
    return name


def may_have_changed(times_s: Floats, zone: str | None) -> bool:
    """A quick test of whether `zone`, or any candidate zone if None, changes its clocks within these times.

    If none does, the caller need not parse the log's other time columns.
    """
    span = _span([times_s])
    return any(_changes(one, *span) for one in (_CANDIDATES if zone is None else [zone]))


def steadied(
    times_s: Sequence[Floats],
    elapsed_s: Floats | None = None,
    zone: str | None = None,
    origin_s: float | None = None,
    option: str = "workload.time_zone",
) -> Steadied:
    """Removes daylight-saving changes from columns of local times.

    `times_s` are the columns in chronological order, such as submit, start and end. `elapsed_s` is the stated
    duration between the last two. If `zone` is None, it is inferred from the times, or else this machine's is
    used. The results keep the UTC offset in force at `origin_s`, by default the earliest time. `option` is
    the setting that a message tells the user to set.
    """
    span = _span([*times_s, np.array([np.nan if origin_s is None else origin_s])])
    zone, why = _find_zone(times_s, elapsed_s, span, option) if zone is None else (zone, "in the given zone")
    if zone is None or not (changes := _changes(zone, *span)):
        return Steadied(list(times_s), zone, why if zone is None and why else None)
    dates = ", ".join(map(_date, changes[:4])) + ", ..." * (len(changes) > 4)
    return Steadied(
        _without(changes, times_s, elapsed_s, span[0] if origin_s is None else origin_s),
        zone,
        f"the clocks changed on {dates} ({why}), and that is allowed for",
    )


def _span(times_s: Sequence[Floats]) -> tuple[float, float]:
    first_s = min(np.fmin.reduce(column, initial=_LAST_S) for column in times_s)
    last_s = max(np.fmax.reduce(column, initial=0) for column in times_s)
    return max(float(first_s), 0), min(float(last_s), _LAST_S)


def _find_zone(
    times_s: Sequence[Floats], elapsed_s: Floats | None, span: tuple[float, float], option: str
) -> tuple[str | None, str]:
    """Infers the log's time zone. Returns it with a phrase that says why, or None with a warning or ""."""
    changes = {zone: found for zone in _CANDIDATES if (found := _changes(zone, *span))}
    if not changes:
        return None, ""
    # The margin of a month at each end leaves room for `_skips` to look at other days.
    origin_s = span[0] // _DAY_S * _DAY_S - _MONTH_S
    has_times = np.zeros(int(span[1] - origin_s + 2 * _MONTH_S) // 60, bool)  # by minute
    for column in times_s:
        stated = column[(span[0] <= column) & (column <= span[1])]
        has_times[((stated - origin_s) / 60).astype(np.int64)] = True

    @cache
    def evidence(change: Change) -> float:
        """The logarithm of the odds that the log's clocks made this change."""
        if change.shift_s < 0:
            odds = _CONVINCING * _goes_back(change, times_s)
        else:
            odds = _skips(has_times, int(change.first_s - origin_s) // 60, int(change.shift_s) // 60)
        return odds if elapsed_s is None else odds + _is_off_by(change, *times_s[-2:], elapsed_s=elapsed_s)

    odds = {zone: sum(map(evidence, found)) for zone, found in changes.items()}
    best = max(odds, key=odds.__getitem__)
    if odds[best] >= _CONVINCING:
        return best, "as the log shows"
    if odds.get(LOCAL, -math.inf) > -math.inf:
        return LOCAL, f"in this machine's time zone; set {option} if the log's is another"
    doubt = (
        f"times are taken as they stand. If the log's clocks changed, as in {best} on "
        f"{_date(changes[best][0])}, set {option}"
    )
    return None, doubt * (odds[best] > -math.inf)


def _skips(has_times: Mask, first: int, minutes: int) -> float:
    """The log odds that the clocks skipped the `minutes` minutes from index `first` of `has_times`.

    Any timestamp in that period rules the skip out. If there is none, the odds grow with how busy the
    neighbouring hours are, or the same hour on other days.
    """

    def busy(offset: int) -> int:
        return int(has_times[first + offset : first + offset + minutes].sum())

    # `usual` is how many minutes of that hour have a timestamp on other days.
    usual = float(np.median([busy(days * 24 * 60) for days in (-14, -7, -1, 1, 7, 14)]))
    return -math.inf if busy(0) else max(usual, min(busy(-minutes), busy(minutes))) / 2


def _goes_back(change: Change, times_s: Sequence[Floats]) -> bool:
    """Whether the log shows time running backwards in the repeated hour, within a row or between rows."""
    for earlier, later in pairwise(times_s):
        rows = np.flatnonzero(later < earlier)
        if (change.covers(earlier[rows]) & change.covers(later[rows])).any():
            return True
    return bool(len(_rows_in_second_pass(change, times_s[0])))


def _rows_in_second_pass(change: Change, column: Floats) -> NDArray[np.intp]:
    """The rows whose times fall in the second pass of the hour that repeats when clocks go back.

    They can be identified only if the column is in order for a day on either side, apart from one backward
    step in that hour. Otherwise the result is empty.
    """
    near = np.flatnonzero(abs(column - change.first_s) < _DAY_S)
    back = np.flatnonzero(np.diff(column[near]) < 0)
    if len(near) < _ORDERLY or len(back) != 1 or not change.covers(column[near[back[0] : back[0] + 2]]).all():
        return near[:0]
    return near[back[0] + 1 :][change.covers(column[near[back[0] + 1 :]])]


def _is_off_by(change: Change, start_s: Floats, end_s: Floats, *, elapsed_s: Floats) -> float:
    """The log odds of the change, from the jobs that ran across it.

    A job shows the change if its end minus its start exceeds its elapsed time by the shift, give or take a
    second. If more jobs show no shift than show it, the change is ruled out.
    """
    across = np.flatnonzero((start_s < change.first_s) & (end_s >= change.first_s + abs(change.shift_s)))
    lasted_s = end_s[across] - start_s[across]
    surplus_s = (lasted_s - elapsed_s[across])[lasted_s < 3 * _MONTH_S]  # longer jobs may see two changes
    shifted, level = (int((abs(surplus_s - shift_s) < 2).sum()) for shift_s in (change.shift_s, 0))
    return -math.inf if level > shifted else _CONVINCING * shifted


def _without(
    changes: Sequence[Change], times_s: Sequence[Floats], elapsed_s: Floats | None, origin_s: float
) -> list[Floats]:
    """The times with the changes taken out, on the clock that is in force at `origin_s`."""
    steady = [column.copy() for column in times_s]
    for change in changes:
        after_s = change.first_s + abs(change.shift_s)
        is_after = [column >= after_s for column in times_s]
        if change.shift_s < 0:
            _place_repeated(change, times_s, elapsed_s, is_after)
        for column, moved in zip(steady, is_after, strict=True):
            column -= change.shift_s * (moved.astype(float) - (origin_s >= after_s))
    return steady


def _place_repeated(
    change: Change,
    times_s: Sequence[Floats],
    elapsed_s: Floats | None,
    is_after: list[Mask],
) -> None:
    """Marks the times that fall in the second pass of the repeated hour. By default they are in the first."""
    repeated = [change.covers(column) for column in times_s]
    is_after[0][_rows_in_second_pass(change, times_s[0])] = True
    if elapsed_s is not None:
        is_level = abs(times_s[-1] - times_s[-2] - elapsed_s) < 2
        is_after[-2] |= repeated[-2] & is_after[-1] & is_level
        is_after[-1] |= repeated[-1] & (abs(times_s[-1] - times_s[-2] - elapsed_s - change.shift_s) < 2)
    for at in range(1, len(times_s)):
        is_after[at] |= repeated[at] & (is_after[at - 1] | (times_s[at] < times_s[at - 1]))


def _changes(zone: str, first_s: float, last_s: float) -> list[Change]:
    """Those of the zone's changes that lie between two local times."""
    rules = tz.gettz(zone) if zone != LOCAL else tz.tzlocal()

    def offset_s(moment_s: int) -> float:
        offset = datetime.fromtimestamp(moment_s, rules or UTC).utcoffset()
        return offset.total_seconds() if offset else 0

    found = []
    for early_s in range(int(max(first_s - _DAY_S, _DAY_S)), int(last_s) + _DAY_S, _MONTH_S):
        late_s, before_s = early_s + _MONTH_S, offset_s(early_s)
        if shift_s := offset_s(late_s) - before_s:
            while late_s - early_s > 1:
                middle_s = (early_s + late_s) // 2
                early_s, late_s = (
                    (middle_s, late_s) if offset_s(middle_s) == before_s else (early_s, middle_s)
                )
            found.append(Change(late_s + before_s + min(shift_s, 0), shift_s))
    return [change for change in found if first_s - abs(change.shift_s) < change.first_s <= last_s]


def _date(change: Change) -> str:
    return f"{datetime.fromtimestamp(change.first_s, UTC):%F}"
