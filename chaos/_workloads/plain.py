"""Plain CSV: one row per item, with a duration and optionally id, submit, size, parents and estimate."""

import difflib
import re
from collections.abc import Container, Iterator, Mapping
from functools import cache
from itertools import repeat

import numpy as np

from chaos import _limits
from chaos._errors import InputError
from chaos._workloads import rows, totals
from chaos._workloads.assemble import assemble, keep, links, nanoseconds, rows_by_id, sizes, within
from chaos._workloads.column import Column, Floats, Indices, Ints, Mask, shown
from chaos._workloads.header import Layout, fold
from chaos._workloads.ids import without_point_zero
from chaos._workloads.job_log import JobLog
from chaos._workloads.numbers import MISSING
from chaos._workloads.roles import Choice, Role, Roles, Table, choose, listed, role_of
from chaos._workloads.source import Source
from chaos._workloads.table import Workload

_GPUS = "gpus num_gpu num_gpus gpu_num gpu_count ngpus n_gpu gpu_request"
ROLES = {
    "id": Role("id job_id task_id item_id job task item name"),
    "submit": Role(
        "submit submit_time submitted submitted_at submitted_time "
        "submission submission_time arrival arrival_time time_submit",
        timed=True,
    ),
    "duration": Role("duration runtime elapsed elapsed_time", timed=True),
    "size": Role(f"size processors procs cpus ncpus cores num_cpus num_cores num_procs nprocs {_GPUS}"),
    "parents": Role(
        "parents parent parent_ids parent_id depends_on dependencies deps predecessors "
        "upstream requires after needs"
    ),
    "estimate": Role("estimate time_limit requested_time", timed=True),
    "start": Role("start start_time started started_at time_start", timed=True, extra=True),
    "end": Role(
        "end end_time ended ended_at time_end finish finish_time finished finished_at", timed=True, extra=True
    ),
    "state": Role("state status", extra=True),
    "nodes": Role("nodes num_nodes node_num nnodes", extra=True),
    "partition": Role("partition", extra=True),
    "priority": Role("priority", extra=True),
    "gpus": Role(_GPUS, extra=True),
    "memory": Role("memory mem", sized=True, extra=True),
}
# For each role, a pattern for the unknown column names that seem meant for it.
_LOOKS_LIKE = {
    "submit": "(submi|arriv).*(time|date)",
    "size": "(cpus|cores|procs|processors|gpus)$",
    "parents": "parent|depend|predecessor|prerequisite|upstream|blockedby|waitsfor",
}
# If no column has one of these roles, warn of an unused column whose name matches the looser pattern here.
# The second text tells the user the consequence of the missing role.
_MAY_BE = {
    "submit": (".*(submi|arriv|creat|queued|start)", "has no submit times, so all items arrive at once"),
    "size": (
        "(?!.*(time|hour|sec|util|usage|type|list|name)).*(cpu|core|procs|processors|gpu|nodes|thread|slots)",
        "has no sizes, so each item takes one processor",
    ),
}
# The roles whose cells may hold a label such as "Total".
_LABELLED = ("id", "submit", "duration", "size", "estimate", "start", "end")
_PARENT = re.compile(r"""[^\s,;|\[\](){}'"]+""")
_ADVICE = "put quotation marks round a value that holds the delimiter, and separate parents by spaces"


def read(source: Source, layout: Layout, named: Mapping[str, str], zone: str | None) -> Workload:
    wanted, units = choose(layout, ROLES, named)
    _refuse_doubts(layout, wanted, named)
    core = {role: at for role, at in wanted.items() if not ROLES[role].extra}
    if "duration" not in core:
        core |= {role: wanted[role] for role in ("start", "end")}
    needed = max(at for role, at in core.items() if role not in ("parents", "estimate"))

    def padded(row: list[str]) -> list[str] | None:
        """Pads a short row, since people leave off the last commas of a row that has no parents."""
        missing = len(layout.names) - len(row)
        return row + [""] * missing if missing > 0 and len(row) > needed else None

    table, left_out, doubts = without_totals("CSV", ROLES, source, layout, Choice(wanted, units), padded)
    return workload(table, left_out, [*doubts, *_unused(table, named)], zone)


def without_totals(
    format: str,
    roles: Roles,
    source: Source,
    layout: Layout,
    choice: Choice,
    mend: rows.Mend = lambda row: None,
) -> tuple[Table, dict[str, int], list[str]]:
    """Reads the table, and drops summary rows such as "Total" (see totals.py).

    Returns the table, the number of dropped rows by reason, and warnings about rows that only look like
    totals.
    """
    # A total's label stands in the first column, in one of `_LABELLED`, or just before the duration.
    at = choice.positions.get("duration", 0)
    labels = {f"label {place}": place for place in (0, at - 1) if 0 <= place < at}
    columns = rows.read(source, layout, choice.positions | labels, rows.Dialect(mend, _ADVICE))
    texts = [*map(columns.pop, labels), *(columns[role] for role in _LABELLED if role in columns)]
    table = Table(format, roles, columns, layout.names, choice.units, layout.delimiter)
    if "duration" in table:
        rounding_s = choice.units.get("duration", 1) / 2
        sums, doubtful = totals.find(texts, lambda: table.seconds("duration"), rounding_s)
    else:  # no sum can be checked, so a total shows only by its lack of a start or an end
        lacking = [table[role].shaped(lambda shape: "\0" not in shape) for role in ("start", "end")]
        sums = np.any(lacking, axis=0) & np.any([one.shaped(totals.label) for one in texts], axis=0)
        doubtful = np.zeros_like(sums)
    for found in (sums, doubtful):
        found[found] = ~_in_the_graph(table, found)
    doubts = [
        f"{texts[0].place(row)} is read as an item: it says total, but is not the others' sum"
        for row in np.flatnonzero(doubtful)[:1]
    ]
    return (
        (table.only(~sums), {totals.REASON: int(sums.sum())}, doubts) if sums.any() else (table, {}, doubts)
    )


def _in_the_graph(table: Table, asked: Mask) -> Mask:
    """For each of the `asked` rows, whether it has or is a parent. If so, it is an item and not a total."""
    if "parents" not in table or not asked.any():
        return np.zeros(asked.sum(), bool)
    cells = table["parents"].labels().names
    parents = {*cells, *(name for cell in cells for name in _PARENT.findall(cell))} - {""}
    is_child = table["parents"].only(asked).shaped(lambda shape: shape.lower() not in MISSING)
    return is_child | (
        table["id"].only(asked).labels().where(parents.__contains__) if "id" in table else False
    )


def workload(
    table: Table,
    left_out: dict[str, int],
    doubts: list[str],
    zone: str | None,
    unwanted: Mapping[str, Mask] = {},
) -> Workload:
    """The workload of any table with these roles. `unwanted` has the format's reasons to leave rows out."""
    sources = {role: column.name for role, column in table.columns.items() if not table.roles[role].extra}
    if "duration" in table:
        duration_s = table.seconds("duration")
    else:
        start_s, end_s = table.times("start", "end", from_first=True)[0]
        duration_s, sources["duration"] = end_s - start_s, f"{table['end'].name} minus {table['start'].name}"
    log = JobLog(table, is_slurms=False)
    shifts = log.clock_shifts(zone)
    duration_s = duration_s + shifts.duration_s
    size = table.numbers.read(table["size"], _not_a_size) if "size" in table else np.ones(len(table))
    reasons = {**unwanted, "no duration": np.isnan(duration_s), "no positive size": size <= 0}
    kept, ids = keep(reasons, left_out), _ids(table)
    edges = _edges(ids, table["parents"]) if "parents" in table else None
    if edges is not None and len(kept) < len(table):
        edges = _among(kept, edges, ids, table, reasons["no duration"])
    ids = ids.only(kept)

    def in_ns(seconds: Floats, what: str) -> Ints:
        return nanoseconds(np.nan_to_num(seconds, posinf=np.inf), what, ids.place)

    return assemble(
        ids,
        in_ns(duration_s[kept], "duration"),
        submit_ns=in_ns(_submit_s(table, kept, shifts.submit_s), "submit") if "submit" in table else None,
        size=sizes(np.nan_to_num(size[kept], nan=1), ids.place),
        # An estimate of -1 is a missing one, as in SWF.
        estimate_ns=in_ns(np.fmax(table.seconds("estimate")[kept], 0), "estimate")
        if "estimate" in table
        else None,
        edges=edges,
        left_out=left_out,
        read_as=table.described(sources),
        doubts=[*doubts, *shifts.notes],
        log=log,
        time_zone=shifts.zone,
        rows=kept,
    )


def _refuse_doubts(layout: Layout, wanted: Mapping[str, int], named: Mapping[str, str]) -> None:
    """Raises InputError if an unknown column seems meant as a missing one, or if there is no duration."""
    absent = [
        key for key, role in ROLES.items() if not (role.extra or key in wanted or key in map(fold, named))
    ]
    for at, name in enumerate(layout.names):
        stem = fold(re.split(r"[(\[]", name)[0])[:40]
        alike = [key for key in absent if key in _LOOKS_LIKE and re.search(_LOOKS_LIKE[key], stem)]
        # The cutoff is a similarity from 0 to 1, high enough to match only misspellings.
        alike += difflib.get_close_matches(stem, absent, cutoff=0.82)
        if alike and at not in wanted.values() and not role_of(name, ROLES):
            raise InputError(
                f"{layout.place}: unknown column {shown(name)}; did you mean {alike[0]!r}? If so, set "
                f'columns = {{ {alike[0]} = "{name[:40]}" }}; if not, columns = {{ {alike[0]} = "" }}'
            )
    if "duration" not in wanted and not ("start" in wanted and "end" in wanted):
        likely = [name for name in layout.names if re.search("(?i)dur|run|elapsed|sec|latency|wall", name)]
        raise InputError(
            f"{layout.place}: no column is named duration; there are {listed(layout.names)}. "
            f'Say which it is, as in columns = {{ duration = "{likely[-1][:40] if likely else "NAME"}" }}, '
            "or name a start and an end"
        )


def _unused(table: Table, named: Mapping[str, str]) -> Iterator[str]:
    """Yields a warning for each unused column that may hold something which the table lacks."""
    used = [column.name for role, column in table.columns.items() if not ROLES[role].extra]
    for role, (pattern, consequence) in _MAY_BE.items():
        found = [name[:40] for name in table.names if name not in used and re.match(pattern, fold(name))]
        if found and role not in table and role not in map(fold, named):
            yield (
                f"as read, the file {consequence}; to use {found[0]}, "
                f'set columns = {{ {role} = "{found[0]}" }}'
            )


def _submit_s(table: Table, kept: Indices, shift_s: Floats | float) -> Floats:
    """The submit times of the `kept` rows, in seconds. Calendar times are counted from the earliest.

    All rows are parsed, since a dropped one may show whether the day or the month comes first.
    """
    (times,), is_calendar = table.times("submit", from_first=True)
    if not is_calendar:
        return times[kept]
    table["submit"].only(kept).refuse(
        np.isnan(times[kept]), "but the other rows have a calendar time: give one"
    )
    times = times + shift_s
    return times[kept] - times[kept].min()  # type: ignore[no-any-return]


def _not_a_size(cell: str) -> float:
    raise ValueError("not a number of processors")


def _ids(table: Table) -> Column:
    if "id" not in table:
        return Column.of_integers("id", np.arange(len(table)), next(iter(table.columns.values())).lines)
    ids = table["id"]
    ids.refuse(ids.shaped(lambda shape: not shape), "but every row needs an id")
    return without_point_zero(ids)


def _edges(ids: Column, column: Column) -> Ints:
    rows, cells = rows_by_id(ids), column.cells()
    # Fast path: most cells are empty or hold one id, and need no splitting.
    sole = np.fromiter(map(rows.get, cells, repeat(-1)), np.int64, len(ids))
    split = cache(lambda cell: _parents(cell, rows))
    several = {row: split(cells[row]) for row in np.flatnonzero(sole < 0).tolist() if cells[row]}
    children = np.flatnonzero(sole >= 0)
    edges = np.hstack([[children, sole[children]], links(rows, several, "parent", column.place)])
    within(edges.shape[1], _limits.EDGES, "dependencies")
    return edges


def _parents(cell: str, known: Container[str]) -> tuple[str, ...]:
    """The ids in "1 2", "1;2" or "[1, 2]". They may hold spaces if something else separates them."""
    if cell.lower() in MISSING:
        return ()
    names = _PARENT.findall(cell)
    if all(map(known.__contains__, names)):
        return tuple(names)
    phrases = [phrase.strip(" '\"") for phrase in re.split(r"[,;|]", cell.strip("[]"))]
    if any(" " in phrase and phrase in known for phrase in phrases):
        return tuple(filter(None, phrases))
    # pandas writes 3 as 3.0 in a column that has gaps.
    return tuple(name if name in known else name.removesuffix(".0") for name in names)


def _among(kept: Indices, edges: Ints, ids: Column, table: Table, lacks_duration: Mask) -> Ints:
    """The edges of the rows that are kept, renumbered."""
    item = np.full(len(ids), -1)
    item[kept] = np.arange(len(kept))
    edges = edges[:, item[edges[0]] >= 0]
    for child, parent in edges.T[item[edges[1]] < 0][:1]:
        role = "duration" if lacks_duration[parent] else "size"
        column = table[role if role in table else "end"]
        raise column.error(parent, f"but {shown(ids.cell(child))} depends on this row: give it a {role}")
    return item[edges]
