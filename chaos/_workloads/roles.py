"""Matches a file's column names to roles, such as "duration", and holds the matched columns in a `Table`."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from chaos._errors import InputError, unknown
from chaos._workloads import dates
from chaos._workloads.column import Column, Floats, Rows, shown
from chaos._workloads.header import Layout, fold
from chaos._workloads.numbers import Numbers, written_seconds

_SECONDS = {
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
_BYTES = {"bytes": 1} | {
    prefix + suffix: 1024**power for power, prefix in enumerate("kmgt", 1) for suffix in ("b", "ib")
}
_SINCE_1970_S = 10**9  # no log is 31 years long, so times beyond this are Unix times
_SERIAL_DATES = (36_526, 54_789)  # the years 2000 to 2049, as a spreadsheet counts days
_MOST_NAMES = 12  # in a message


class Role(NamedTuple):
    """A field that a reader needs, such as the duration, with the column names that can supply it."""

    names: str  # separated by spaces, best first; case and punctuation do not matter
    required: bool = False
    timed: bool = False  # a name may end in a unit of time, as duration_ms does
    sized: bool = False  # a name may end in a unit of bytes
    extra: bool = False  # optional: parsed only if some setting or command needs it

    @property
    def units(self) -> Mapping[str, float]:
        return _SECONDS if self.timed else _BYTES if self.sized else {}


Roles = Mapping[str, Role]


@cache
def _spellings(role: Role) -> dict[str, tuple[int, float | None]]:
    """Each folded name, with its rank and the unit that it states."""
    endings = {"": None, **role.units, **{f"in{name}": unit for name, unit in role.units.items()}}
    ranked = list(enumerate(role.names.split()))
    return {
        fold(name) + end: (rank, unit) for rank, name in reversed(ranked) for end, unit in endings.items()
    }


def role_of(name: str, roles: Roles) -> str | None:
    """The role that a column of this name could play, leaving out the roles marked `extra`."""
    return next(
        (key for key, role in roles.items() if not role.extra and fold(name) in _spellings(role)), None
    )


class Choice(NamedTuple):
    """The columns that were chosen from a header."""

    positions: dict[str, int]  # by role
    units: dict[str, float]  # of bare numbers, for the roles whose names state one


def choose(layout: Layout, roles: Roles, named: Mapping[str, str] = {}, repeats: bool = False) -> Choice:
    """Chooses a column of the header for each role.

    `named` maps roles to the columns that the user chose. Two equally good columns for one role are an error,
    unless `repeats` is set.
    """
    folded = [fold(name) for name in layout.names]
    choice, settled = _named(layout, roles, named)
    taken = set(choice.positions.values())
    for key, role in roles.items():
        spellings = _spellings(role)
        found = sorted(
            (spellings[name][0], at)
            for at, name in enumerate(folded)
            if name in spellings and (role.extra or at not in taken)
        )
        if key in settled or not found:
            continue
        (rank, position), *worse = found
        if worse and worse[0][0] == rank and not (repeats or role.extra):
            both = f"{shown(layout.names[position])} and {shown(layout.names[worse[0][1]])}"
            raise InputError(f"{layout.place}: two columns give the {key}, {both}: remove or rename one")
        choice.positions[key] = position
        if unit := spellings[folded[position]][1]:
            choice.units[key] = unit
    for key, role in roles.items():
        if role.required and key not in choice.positions:
            raise InputError(f"{layout.place}: no column is named {key}; there are {listed(layout.names)}")
    return choice._replace(positions={key: choice.positions[key] for key in roles if key in choice.positions})


def _named(layout: Layout, roles: Roles, named: Mapping[str, str]) -> tuple[Choice, set[str]]:
    """Applies the user's `columns = { duration_ms = "latency" }`.

    Returns the chosen columns, and all roles that the user mentioned, including those turned off with "".
    """
    choice, settled = Choice({}, {}), set()
    for word, name in named.items():
        for key, role in roles.items():
            if spelling := _spellings(role._replace(names=key)).get(fold(word)):
                break
        else:
            raise InputError(f"`columns`: {unknown('role', word, roles)}")
        settled.add(key)
        if not name:
            continue
        found = [at for at, each in enumerate(layout.names) if each == name] or [
            at for at, each in enumerate(layout.names) if fold(each) == fold(name)
        ]
        if not found:
            raise InputError(f"`columns`: {unknown('column', name, layout.names)}")
        choice.positions[key] = found[0]
        last_word = re.findall(r"[A-Z]?[^\W_A-Z]+|[A-Z]+|^$", layout.names[found[0]])[-1:]
        if unit := spelling[1] or role.units.get("".join(last_word).lower()):
            choice.units[key] = unit
    return choice, settled


def listed(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(name[:40] or '""' for name in names[:_MOST_NAMES]) + more


@dataclass(frozen=True, eq=False)
class Table:
    """A file's columns by role, with the ways to read numbers and times from them."""

    format: str  # for people: "sacct output"
    roles: Roles
    columns: dict[str, Column]
    names: list[str] = field(default_factory=list)  # of all the columns in the file
    units: Mapping[str, float] = field(default_factory=dict)
    delimiter: str = ","

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def __contains__(self, role: str) -> bool:
        return role in self.columns

    def __getitem__(self, role: str) -> Column:
        return self.columns[role]

    def only(self, rows: Rows) -> "Table":
        lines = next(iter(self.columns.values())).lines[rows]  # all columns share this array
        columns = {
            role: replace(one, codes=one.codes[rows], numbers=one.numbers[rows], lines=lines)
            for role, one in self.columns.items()
        }
        return replace(self, columns=columns)

    def described_by(self, roles: Iterable[str]) -> str:
        """Describes how the file was read, mentioning only these roles."""
        used = {role: self[role] for role in roles if role in self}
        return replace(self, columns=used).described({role: one.name for role, one in used.items()})

    def described(self, sources: Mapping[str, str]) -> str:
        """How the file was read: its format, where each thing came from, and what became of the rest."""
        used = {
            word for source in sources.values() for word in [source, *re.split(" minus |, else ", source)]
        }
        extras = [
            one.name for key, one in self.columns.items() if self.roles[key].extra and one.name not in used
        ]
        rest = [name for name in self.names if name and name not in used and name not in extras]
        parts = [
            ", ".join(
                thing if thing == source else f"{thing} from {source}" for thing, source in sources.items()
            )
        ]
        parts += [f"used only if a setting asks: {listed(list(dict.fromkeys(extras)))}"] * bool(extras)
        parts += [f"passed over: {listed(rest)}"] * bool(rest)
        return f"{self.format}: {'; '.join(parts)}"

    @cached_property
    def numbers(self) -> Numbers:
        """The table's number parser. Its decimal mark is judged from all the columns that hold amounts."""
        amounts = (
            one for key, one in self.columns.items() if key in ("size", "requested") or self.roles[key].timed
        )
        return Numbers((one for one in amounts if "tres" not in fold(one.name)), self.delimiter)

    def seconds(self, role: str, other: Callable[[str], float] = written_seconds) -> Floats:
        """The role's durations in seconds; NaN where there is none."""
        return self.numbers.read(self[role], other, self.units.get(role, 1))

    def times(self, *roles: str, from_first: bool = False) -> tuple[list[Floats], bool]:
        """Parses time columns into seconds, with NaN for gaps. Also returns whether they are calendar times.

        Calendar times count from 1970, or with `from_first` from the earliest one, which avoids rounding
        their fractions. For numeric Unix times, the unit (s, ms, us or ns) is inferred from the magnitude.
        """
        if is_calendar := any(dates.are_dates(self[role], role not in self.units) for role in roles):
            times, per_second = dates.microseconds([self[role] for role in roles]), 1e6
        else:
            times = [self._bare_times(role) for role in roles]
            usual = _typical_time(times)
            finer = () if any(role in self.units for role in roles) else (1e3, 1e6, 1e9)
            unix = [unit for unit in (1.0, *finer) if _SINCE_1970_S <= usual / unit < 10 * _SINCE_1970_S]
            is_calendar, per_second = bool(unix), max(unix, default=1.0)
        if is_calendar and _typical_time(times) >= _SINCE_1970_S * per_second:
            for each in times:
                each[each <= 0] = np.nan  # databases write 0 or -1 for a time that has not come
        first = min(np.fmin.reduce(each, initial=np.inf) for each in times) if times else 0
        return [
            (each - (first if from_first and is_calendar else 0)) / per_second for each in times
        ], is_calendar

    def _bare_times(self, role: str) -> Floats:
        times, (first, last) = self.seconds(role), _SERIAL_DATES
        if role not in self.units and ((first <= times) & (times < last)).all() and (times % 1).any():
            cause = f"which could be seconds or a spreadsheet's date: name the column {role}_s or {role}_days"
            raise self[role].error(0, cause)
        return times


def _typical_time(times: list[Floats]) -> float:
    """A typical value: the lower median of the first 1,000 times in each column, or 0 if there are none."""
    stated = sorted(time for each in times for time in each[~np.isnan(each)][:1000].tolist())
    return float(stated[(len(stated) - 1) // 2]) if stated else 0.0
