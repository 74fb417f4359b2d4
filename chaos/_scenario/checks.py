"""Reads and validates a scenario's [checks] table."""

from collections.abc import Collection
from typing import Any

from chaos._checks import CHECKS, NEEDS_METRIC, ON_BY_DEFAULT
from chaos._checks.base import Check, UsersCheck
from chaos._errors import unknown
from chaos._settings import ANY_TABLE, SPAN, Form, Key, Reading, Setting, Table, count, number, shown

SETTINGS = {
    "blast-radius": (Setting("max", count(), 0, "untouched items and resources that may fare worse"),),
    "recovers": (
        Setting("within", SPAN, None, "the time allowed from the last fault to a success", required=True),
    ),
}
_NUMBER = number()
_SECONDS = Form(
    "seconds or duration",
    lambda value, key, reading: (
        SPAN.parse(value, key, reading) / 1e9
        if isinstance(value, str)
        else _NUMBER.parse(value, key, reading)
    ),
    {"type": ["number", "string"]},
)


def bound_settings(metric: str) -> tuple[Setting, ...]:
    """The keys of one metric's bounds. For a metric in seconds, they also accept durations such as "5m"."""
    form = _SECONDS if metric.endswith("_s") and not metric.endswith("_per_s") else _NUMBER
    return Setting("min", form, None, "the least allowed"), Setting("max", form, None, "the most allowed")


def read_checks(table: Table, metrics: Collection[str] | None, reading: Reading) -> dict[str, Check]:
    """The enabled checks, the built-in ones first. `metrics` is None if they are not known."""
    checks: dict[str, Check] = {}
    for name in dict.fromkeys([*CHECKS, *table]):
        key, problems_before = ("checks", name), len(reading.problems)
        # A check that the table does not mention gets its default: on if it is in ON_BY_DEFAULT, unless it
        # needs a metric that this kind lacks.
        value = table.get(name, name in ON_BY_DEFAULT and NEEDS_METRIC.get(name) in (None, *(metrics or ())))
        if name not in CHECKS and ":" not in name:
            reading.complain(key, unknown("check", name, CHECKS))
        elif not isinstance(value, bool | dict):
            reading.complain(key, f"expected true, false or a table, not {shown(value)}")
        elif value is False:
            continue
        # A name such as "file.py:MyCheck" refers to a check written in Python.
        elif ":" in name:
            _add_python_check(checks, name, {} if value is True else value, reading)
        else:
            given = {} if value is True else value
            arguments = (
                _bounds(given, metrics, reading)
                if name == "bounds"
                else reading.table(SETTINGS.get(name, ()), given, key)
            )
            checks[name] = CHECKS[name](**arguments) if len(reading.problems) == problems_before else Check()
    return checks


def _add_python_check(checks: dict[str, Check], reference: str, arguments: Table, reading: Reading) -> None:
    from chaos._code import constructor

    key, name = ("checks", reference), reference.rpartition(":")[2]
    try:
        if name in checks:
            raise ValueError(f"another check is already named {name}")
        checks[name] = UsersCheck(constructor(reference, Check, arguments, key, reading)())
    except ValueError as error:
        checks[name] = Check()
        reading.complain(key, str(error))


def metric_named(name: str, metrics: Collection[str] | None, key: Key, reading: Reading) -> str:
    if metrics is None or name in metrics:
        return name
    found = next((metric for metric in metrics if metric.lower() == name.lower()), None)
    if found is None:
        reading.complain(key, unknown("metric", name, metrics))
    return found or name


def _bounds(table: Table, metrics: Collection[str] | None, reading: Reading) -> dict[str, Any]:
    bounds = {}
    for name, limits in table.items():
        key, problems_before = ("checks", "bounds", name), len(reading.problems)
        metric = metric_named(name, metrics, key, reading)
        if metric in bounds:
            reading.complain(key, "is given twice, in different letter case")
        if limits is False or reading.value(ANY_TABLE, limits, key) is None:
            continue
        least, most = bounds[metric] = tuple(reading.table(bound_settings(metric), limits, key).values())
        if least is None and most is None and len(reading.problems) == problems_before:
            reading.complain(key, "needs `min`, `max` or both")
        elif least is not None and most is not None and least > most:
            reading.complain(key, "`min` is above `max`, so no run can pass")
    return bounds
