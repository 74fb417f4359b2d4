"""Reads a scenario's [workload] table, which either sets up the generator or names a file."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec

from chaos import _limits
from chaos._checks.base import some
from chaos._engine.kind import Kind
from chaos._errors import InputError
from chaos._scenario.document import FILE_KEYS
from chaos._settings import FILE, TEXT, Form, Key, Reading, Setting, Table, array, choice
from chaos._workloads import generate
from chaos._workloads.table import FORMATS, Workload

_NAMES = array(TEXT, 1)


def _columns(value: Any, key: Key, reading: Reading) -> Any:
    if isinstance(value, dict):
        return {role: reading.value(TEXT, name, (*key, role)) for role, name in value.items()}
    return _NAMES.parse(value, key, reading)


def _zone(value: Any, key: Key, reading: Reading) -> str:
    from chaos._workloads.clock_changes import zone_named

    return zone_named(TEXT.parse(value, key, reading))


FILE_SETTINGS = (
    Setting(
        "file", FILE, None, "a scheduler's log, a workflow's trace or CSV, in place of a generated workload"
    ),
    Setting("format", choice(*FORMATS), None, "by default, recognised from the content"),
    Setting(
        "columns",
        Form(
            "array of names, or table",
            _columns,
            {"anyOf": [_NAMES.schema, {"type": "object", "additionalProperties": TEXT.schema}]},
        ),
        None,
        'the columns of a file that has no header; or which has which role, as in { duration = "wall" }',
    ),
    Setting(
        "time_zone",
        TEXT._replace(parse=_zone),
        None,
        "of the file's dates, such as \"Europe/Berlin\"; by default as they show, else this machine's",
    ),
)


def workload_settings(kind: Kind) -> tuple[Setting, ...]:
    return kind.workload_settings + (FILE_SETTINGS if kind.reads_files else ())


def read_workload(table: Table, kind: Kind, reading: Reading) -> tuple[Table, Workload | None]:
    """Returns the generator's settings (the "recipe"), and the workload from `file` if one is named."""
    problems_before = len(reading.problems)
    recipe = reading.table(workload_settings(kind), table, ("workload",))
    path, file_format, columns, zone = (recipe.pop(name, None) for name in FILE_KEYS)
    # `jobs` gives the needs of a workflow's jobs by name, and so can go with a file.
    for name in table if kind.reads_files else ():
        if "file" in table and name in recipe and name != "jobs":
            reading.complain(
                ("workload", name), "is for a generated workload, and this one is read from a file"
            )
        elif "file" not in table and name in FILE_KEYS:
            reading.complain(("workload", name), "goes with `file`, which is not set")
    if len(reading.problems) > problems_before:
        return recipe, None
    if path is None:
        if "graph" in recipe and (edges := generate.edge_count(recipe)) > _limits.EDGES:
            reading.complain(
                ("workload", "graph"), f"{edges:,} dependencies is past the limit of {_limits.EDGES:,}"
            )
        return recipe, None
    roles = tuple(columns.items()) if isinstance(columns, dict) else ()
    names = None if isinstance(columns, dict) else columns
    try:
        status = path.stat()
        return recipe, _read(
            path, status.st_mtime_ns, status.st_size, file_format, names, roles, zone, "jobs" in recipe
        )
    except InputError as error:
        reading.problems += [(("workload", "file"), problem) for problem in error.problems]
        return recipe, None


@lru_cache(maxsize=4)
def _read(
    path: Path,
    changed_ns: int,
    size: int,
    file_format: str | None,
    names: tuple[str, ...] | None,
    roles: tuple[tuple[str, str], ...],
    zone: str | None,
    by_name: bool,
) -> Workload:
    """Reads a workload file, with caching. `changed_ns` and `size` serve only to invalidate the cache.

    `names` and `roles` are the two forms of `columns`. With `by_name`, jobs are also indexed by their names.
    """
    from chaos._workloads import earlier_jobs
    from chaos._workloads.files import read

    workload = read(path, file_format, dict(roles) or names, zone)
    earlier = earlier_jobs.read(path, file_format, dict(roles) or names, workload) if by_name else {}
    read_as = f"read {path.name} as {workload.read_as}" + "; jobs are looked up in it by name" * bool(earlier)
    return msgspec.structs.replace(workload, read_as=read_as, earlier_jobs=earlier)


def workload_notes(workload: Workload) -> Iterator[str]:
    """How the file was read, and which of its rows were left out."""
    yield workload.read_as
    yield from workload.doubts
    if left_out := sum(workload.left_out.values()):
        reasons = "; ".join(f"{some(count, 'row')}: {reason}" for reason, count in workload.left_out.items())
        kept = len(workload)
        yield f"kept {kept:,} of the workload's {kept + left_out:,} rows; left out {reasons}"
