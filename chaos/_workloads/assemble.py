"""The last stage of every file reader: validates the parsed columns, and sorts them into a `Workload`."""

from collections.abc import Callable, Mapping, Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from chaos import _limits
from chaos._errors import InputError
from chaos._units import SECOND_NS
from chaos._workloads.column import Column, Floats, Indices, Ints, Mask, shown
from chaos._workloads.ids import in_order, refuse_repeat
from chaos._workloads.job_log import JobLog
from chaos._workloads.table import Workload

Place = Callable[[int], str]  # where a row stands in its file, such as "line 7"
# Durations are clipped to their estimates. Warn if that removes more than this share of all run time: real
# jobs overrun by only seconds, so the estimates are probably in the wrong unit.
_MUCH_CUT_OFF = 0.25


def within(count: int, limit: int, what: str) -> None:
    """Raises InputError if the file has more than `limit` of something. `what` is its plural noun."""
    if count > limit:
        raise InputError(f"has {count:,} {what}, past the limit of {limit:,}")


def refuse(bad: Mask, place: Place, cause: Callable[[int], str]) -> None:
    """Raises an error for the first bad row, if there is one."""
    if bad.any():
        row, others = int(bad.argmax()), int(bad.sum()) - 1
        raise InputError(
            f"{place(row)}: {cause(row)}" + (f" (and {others:,} more like it)" if others else "")
        )


def keep(reasons: Mapping[str, Mask], left_out: dict[str, int]) -> Indices:
    """The rows to which no reason applies. Each other row is counted in `left_out` under its first reason."""
    kept = np.ones(len(next(iter(reasons.values()))), bool)
    for reason, applies in reasons.items():
        if count := int((kept & applies).sum()):
            left_out[reason] = left_out.get(reason, 0) + count
            kept &= ~applies
    if not kept.any():
        counts = "; ".join(f"{count:,}: {reason}" for reason, count in left_out.items())
        raise InputError("has no items to run" + (f" (rows left out: {counts})" if counts else ""))
    return np.flatnonzero(kept).astype(np.int32)


def nanoseconds(seconds: Floats, what: str, place: Place) -> Ints:
    refuse(~(seconds >= 0), place, lambda row: f"{what} must be 0 or more, not {seconds[row]:g}")
    refuse(
        seconds > _limits.TIME_NS / SECOND_NS,
        place,
        lambda row: f"{what} of {seconds[row]:g} s is past the limit of 100 years of simulated time",
    )
    # Convert the whole seconds separately: a float holds nanoseconds exactly for only 104 days.
    ns = seconds.astype(np.int64)
    fraction = seconds - ns
    fraction *= SECOND_NS  # in place, as below: these arrays may be very large
    ns *= SECOND_NS
    np.add(ns, np.rint(fraction, out=fraction), out=ns, dtype=np.int64, casting="unsafe")
    return ns


def sizes(counts: Floats, place: Place) -> NDArray[np.int32]:
    refuse(
        ~((counts >= 1) & (counts <= _limits.RESOURCES) & (counts == np.floor(counts))),
        place,
        lambda row: f"size must be a whole number from 1 to {_limits.RESOURCES:,}, not {counts[row]:g}",
    )
    return counts.astype(np.int32)


def rows_by_id(ids: Column) -> dict[str, int]:
    rows = {name: row for row, name in enumerate(ids.cells())}
    if len(rows) < len(ids):
        refuse_repeat(ids)
    return rows


def links(rows: dict[str, int], relatives: Mapping[int, Sequence[str]], what: str, place: Place) -> Ints:
    """Resolves the ids in a dependency column to row numbers.

    `rows` maps each id to its row, and `relatives` maps a row to the ids that it lists as parents or
    children. The result has shape (2, n): the listing rows, and the listed rows.
    """
    counts = np.fromiter(map(len, relatives.values()), np.int64, len(relatives))
    within(int(counts.sum()), _limits.EDGES, "dependencies")
    try:
        found = np.fromiter(map(rows.__getitem__, chain.from_iterable(relatives.values())), np.int64)
    except KeyError as error:
        name = error.args[0]
        row = next(row for row, named in relatives.items() if name in named)
        near = next((known for known in rows if known.casefold() == name.casefold()), None)
        hint = f"did you mean {shown(near)}?" if near else "no item has that id; is the file whole?"
        raise InputError(
            f"{place(row)}: unknown {what} {shown(name)} of {shown(list(rows)[row])}: {hint}"
        ) from None
    return np.stack([np.repeat(np.fromiter(relatives, np.int64), counts), found])


def assemble(
    ids: Column,
    duration_ns: Ints,
    *,
    read_as: str,
    doubts: Sequence[str] = (),
    submit_ns: Ints | None = None,
    size: NDArray[np.int32] | None = None,
    estimate_ns: Ints | None = None,
    output_bytes: Ints | None = None,
    edges: Ints | None = None,
    processors: int | None = None,
    left_out: dict[str, int] | None = None,
    log: JobLog | None = None,
    rows: Indices | None = None,
    time_zone: str | None = None,
) -> Workload:
    """Builds the workload. `edges` has two rows, children and parents. An estimate of 0 is a missing one."""
    if not len(ids):
        raise InputError("has no items to run")
    within(len(ids), _limits.ITEMS, "items")
    listed, order = in_order(ids)
    if submit_ns is not None:
        order = order[np.argsort(submit_ns[order], kind="stable")]
    ordered_ids = listed.only(order)
    if estimate_ns is not None:
        estimate_ns, stated = (
            np.where(estimate_ns > 0, estimate_ns, duration_ns),
            duration_ns.sum(dtype=float),
        )
        duration_ns = np.minimum(duration_ns, estimate_ns)
        if (lost := 1 - duration_ns.sum(dtype=float) / stated if stated else 0) > _MUCH_CUT_OFF:
            doubts = [
                *doubts,
                f"{lost:.0%} of the run time is cut off, as an item ends at its estimate; "
                'if the estimates are in minutes, say so, as in columns = { estimate_minutes = "NAME" }',
            ]
    offsets = parents = None
    if edges is not None and edges.size:
        rank = np.empty_like(order)
        rank[order] = np.arange(len(order))
        offsets, parents = _parent_lists(rank[edges], len(order))
        if cycle := _cycle(offsets, parents):
            names = [shown(ordered_ids[item]) for item in cycle[:8]]
            names += [f"({len(cycle) - 8:,} more)", names[0]] if len(cycle) > 8 else [names[0]]
            raise InputError(f"{ids.place(int(order[cycle[0]]))}: dependency cycle: {' needs '.join(names)}")
    return Workload(
        duration_ns=duration_ns[order],
        submit_ns=None if submit_ns is None or not submit_ns.any() else submit_ns[order],
        size=None if size is None or (size == 1).all() else size[order],
        estimate_ns=None if estimate_ns is None or (estimate_ns == duration_ns).all() else estimate_ns[order],
        output_bytes=None if output_bytes is None or not output_bytes.any() else output_bytes[order],
        parent_offsets=offsets,
        parents=parents,
        ids=ordered_ids,
        processors=processors,
        left_out=left_out or {},
        read_as=read_as,
        doubts=list(doubts),
        log=log,
        time_zone=time_zone,
        rows=None if rows is None else rows[order],
    )


def _parent_lists(edges: Ints, items: int) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Converts (child, parent) edges to `Workload.parent_offsets` and `parents`, dropping duplicates."""
    keys = np.sort(edges[0] * items + edges[1])
    children, parents = np.divmod(keys[np.diff(keys, prepend=-1) > 0], items)
    offsets = np.zeros(items + 1, np.int32)
    offsets[1:] = np.cumsum(np.bincount(children, minlength=items))
    return offsets, parents.astype(np.int32)


def _cycle(offsets: NDArray[np.int32], parents: NDArray[np.int32]) -> list[int]:
    """The items of one dependency cycle, each followed by its parent; or [] if the graph has no cycle."""
    items = len(offsets) - 1
    if (parents < np.repeat(np.arange(items), np.diff(offsets))).all():
        return []  # every parent comes earlier, as in most files
    # Depth first, on a stack of our own: a chain may be millions long.
    new, on_path, cleared = range(3)
    state = bytearray(items)
    edge, end, parent_at = offsets[:-1].tolist(), offsets[1:].tolist(), parents.data
    for root in range(items):
        path = [root]
        while path:
            item = path[-1]
            if edge[item] == end[item]:
                state[path.pop()] = cleared
                continue
            state[item] = on_path
            parent = parent_at[edge[item]]
            edge[item] += 1
            if state[parent] == on_path:
                return path[path.index(parent) :]
            if state[parent] == new:
                path.append(parent)
    return []
