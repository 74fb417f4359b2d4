"""The [workload] table."""

from functools import lru_cache
from pathlib import Path

from chaos import _limits
from chaos._checks.base import some
from chaos._engine.kind import Kind
from chaos._errors import InputError
from chaos._scenario.document import FILE_KEYS
from chaos._settings import FILE, TEXT, Reading, Setting, Table, array, choice
from chaos._workloads import generate
from chaos._workloads.table import Workload

FILE_SETTINGS = (
    Setting(
        "file", FILE, None, "an SWF log, sacct output, WfFormat or CSV, in place of a generated workload"
    ),
    Setting(
        "format", choice("swf", "sacct", "wfformat", "csv"), None, "by default, recognised from the content"
    ),
    Setting("columns", array(TEXT, 1), None, "the columns of a file that has no header"),
)


def workload_settings(kind: Kind) -> tuple[Setting, ...]:
    return kind.workload_settings + (FILE_SETTINGS if kind.reads_files else ())


def read_workload(table: Table, kind: Kind, reading: Reading) -> tuple[Table, Workload | None]:
    """The generator's settings, and what the file holds if one is named."""
    known = len(reading.problems)
    recipe = reading.table(workload_settings(kind), table, ("workload",))
    path, file_format, columns = (recipe.pop(name, None) for name in FILE_KEYS)
    for name in table if kind.reads_files else ():
        if "file" in table and name in recipe:
            reading.complain(
                ("workload", name), "is for a generated workload, and this one is read from a file"
            )
        elif "file" not in table and name in FILE_KEYS:
            reading.complain(("workload", name), "goes with `file`, which is not set")
    if len(reading.problems) > known:
        return recipe, None
    if path is None:
        if "graph" in recipe and (edges := generate.edge_count(recipe)) > _limits.EDGES:
            reading.complain(
                ("workload", "graph"), f"{edges:,} dependencies is past the limit of {_limits.EDGES:,}"
            )
        return recipe, None
    if columns:
        columns = tuple(name.strip() for entry in columns for name in entry.split(","))
    try:
        return recipe, _read(path, path.stat().st_mtime_ns, path.stat().st_size, file_format, columns)
    except InputError as error:
        reading.problems += [(("workload", "file"), problem) for problem in error.problems]
        return recipe, None


@lru_cache(maxsize=4)
def _read(
    path: Path, changed_ns: int, size: int, file_format: str | None, columns: tuple[str, ...] | None
) -> Workload:
    """Variants and the points of a sweep share one reading of a file, for as long as it is unchanged."""
    from chaos._workloads.files import read

    return read(path, file_format, columns)


def left_out_note(workload: Workload) -> str:
    reasons = "; ".join(f"{some(count, 'row')}: {reason}" for reason, count in workload.left_out.items())
    left_out = sum(workload.left_out.values())
    return f"kept {len(workload):,} of the workload's {len(workload) + left_out:,} rows; left out {reasons}"
