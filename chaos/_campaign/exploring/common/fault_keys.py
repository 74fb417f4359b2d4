"""Helpers for the fault tables that a search builds: their keys in groups, their names and durations.

The groups of optional keys are derived from the declarations in _scenario/faults.py.
"""

import itertools
from collections.abc import Container, Iterator, Sequence

from chaos import _limits
from chaos._scenario.faults import ONLY_FOR, SETTINGS
from chaos._settings import SWITCH, Table
from chaos._units import format_duration

_OPTIONAL = [setting for setting in SETTINGS if not setting.required]
# Boolean keys, such as `silent`.
MODIFIERS = tuple(setting.name for setting in _OPTIONAL if setting.form is SWITCH)
# The keys that list a fault's targets, such as `items` and `nth`.
LISTS = tuple(setting.name for setting in _OPTIONAL if setting.form.name.startswith("array"))
# The other keys that apply only to some effects, such as `message`.
DETAILS = tuple(name for name in ONLY_FOR if name not in MODIFIERS + LISTS)
CHANCES = tuple(  # the keys that say when or how often it fires
    setting.name for setting in _OPTIONAL if setting.name not in (*MODIFIERS, *LISTS, *DETAILS)
)


def effect_of(fault: Table) -> str:
    return str(fault["effect"]).strip().lower()


def span_text(span_ns: float) -> str:
    """The duration as rounded text for a scenario file, clamped between 1 microsecond and 100 years."""
    return format_duration(min(max(span_ns, 1000), _limits.TIME_NS))


def named(faults: Sequence[Table], taken: Container[str]) -> dict[str, Table]:
    """The faults, each under a new name made of its site and effect."""
    table: dict[str, Table] = {}
    for fault in faults:
        stem = f"{fault['site'].replace('.', '-')}-{fault['effect']}"
        table[next(name for name in numbered(stem) if name not in taken and name not in table)] = fault
    return table


def numbered(stem: str) -> Iterator[str]:
    return (f"{stem}-{number}" if number > 1 else stem for number in itertools.count(1))
