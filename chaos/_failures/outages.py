"""Reads a file of node outages: a table of node, start and end, or the output of `sacctmgr show event`."""

import math
import re
from bisect import bisect_right
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from chaos import _hostlist, _limits
from chaos._errors import InputError
from chaos._text import shown
from chaos._workloads import dates, files
from chaos._workloads.clock_changes import steadied
from chaos._workloads.roles import Role

_ROLES = {
    "node": Role("node nodename nodeid host hostname machine server nodes nodelist", required=True),
    "start": Role("start timestart starttime begin downat from", timed=True, required=True),
    "end": Role("end timeend endtime finish upat until to", timed=True, required=True),
    "state": Role("state"),
    "cause": Role("cause reason"),
}
_IS_SUMMARY = re.compile(r"(?i)(grand )?totals?:?|sum:?|average:?|mean:?")
# Patterns for a node's state in Slurm, which may end in a mark: $ for maintenance, @ and ^ for a reboot, and
# ~ and % for saving power.
_KILLS = re.compile(r"(?i)(?<![a-z_])down")
_DRAINS = re.compile(r"(?i)drain|drng|fail")
_IS_PLANNED = re.compile(r"(?i)maint|boot|[$@^]")
_IS_ASKED_FOR = re.compile(r"(?i)reboot (asap|issued|requested)")  # the reasons that `scontrol reboot` gives
_LONG_GAP = 5  # times the mean gap; by chance, only about 1 in 150 gaps between outages is so long
_IS_SAVING_POWER = re.compile(r"(?i)power|future|[~%]")


class Outage(NamedTuple):
    """One stretch of time in which a node took no work."""

    node: str
    start_s: float
    end_s: float  # infinite if it had not ended
    kills: bool  # whether it kills running jobs; a drained node finishes them
    is_planned: bool
    cause: str
    place: str  # in the file


class OutageLog(NamedTuple):
    """The rows of one file, by start. Those of one node may overlap."""

    outages: list[Outage]
    is_calendar: bool  # times are Unix seconds; otherwise they count from the start of the record
    left_out: dict[str, int]  # rows, by reason
    read_as: str  # which of the file's columns became what
    clock_note: str | None = None


def read(
    path: Path, zone: str | None = None, origin_s: float | None = None, option: str = "workload.time_zone"
) -> OutageLog:
    """Reads an outage file. Raises InputError, naming the file and the line.

    `zone`, `origin_s` and `option` control the correction for daylight saving; see `steadied`.
    """
    with files.naming(path):
        table = files.read_table(path, _ROLES, "a table of outages")
        (starts, ends), is_calendar = table.times("start", "end")
        note = None
        if dates.are_local(table["start"]):
            (starts, ends), _, note = steadied([starts, ends], None, zone, origin_s, option)
        blank = [""] * len(table)
        states, causes = (table[role].cells() if role in table else blank for role in ("state", "cause"))
        nodes, outages, left_out = table["node"], [], Counter[str]()
        for row, (text, state) in enumerate(zip(nodes.cells(), states, strict=True)):
            start_s, end_s = float(starts[row]), float(ends[row])
            if not text.strip() and "state" in table:
                left_out["an event of the whole cluster"] += 1
                continue
            if _IS_SUMMARY.fullmatch(text.strip()):
                left_out["a total or an average, not an outage"] += 1
                continue
            if _IS_SAVING_POWER.search(state) and not _KILLS.search(state) and not _DRAINS.search(state):
                left_out["a node that was powered down or not yet installed"] += 1
                continue
            if math.isnan(start_s) or start_s < 0:
                raise table["start"].error(row, "an outage needs a start, at time 0 or later")
            if end_s < start_s:
                raise table["end"].error(row, "the outage ends before it starts")
            kills = bool(_KILLS.search(state)) or not (_DRAINS.search(state) or _IS_PLANNED.search(state))
            is_planned = bool(_IS_PLANNED.search(state) or _IS_ASKED_FOR.search(causes[row]))
            rest = (kills, is_planned, causes[row].strip(), nodes.place(row))
            try:
                names = _names(text)
            except ValueError as error:
                raise nodes.error(row, str(error)) from None
            outages += [
                Outage(name, start_s, math.inf if math.isnan(end_s) else end_s, *rest) for name in names
            ]
            if len(outages) > _limits.OUTAGES:
                raise nodes.error(row, f"this is past the limit of {_limits.OUTAGES:,} outages")
    outages.sort(key=lambda outage: outage.start_s)
    return OutageLog(outages, is_calendar, dict(left_out), table.described_by(_ROLES), note)


def _names(text: str) -> list[str]:
    if not text.strip():
        raise ValueError("an outage needs a node")
    if text.rstrip().endswith("+"):
        raise ValueError("the name is cut short; run sacctmgr with -P")
    return _hostlist.expand(text, _limits.RESOURCES) if re.search(r"[\[\],]", text) else [text.strip()]


def watched_since_s(outages: list[Outage]) -> float:
    """Estimates the start of the period that a dated log covers. `outages` must be sorted by start.

    The earliest start will not do, because a query for a period also returns outages that were still open
    when it began, however old. So go back from the first end of an outage, through earlier starts, until
    there is an unusually long gap.
    """
    starts_s = sorted({outage.start_s for outage in outages})
    first_end_s = min(outage.end_s for outage in outages)
    later = starts_s[bisect_right(starts_s, first_end_s) :]
    # Fewer than three later outages are too few to give a mean gap.
    if len(later) < 3:
        return starts_s[0]
    since_s, longest_s = first_end_s, _LONG_GAP * (later[-1] - first_end_s) / len(later)
    for start_s in reversed(starts_s[: -len(later)]):
        if since_s - start_s > longest_s:
            break
        since_s = start_s
    return since_s


def merged(outages: list[Outage]) -> list[Outage]:
    """Merges a node's outages that overlap or touch. They must be sorted by start."""
    joined: list[Outage] = []
    latest: dict[str, int] = {}
    for outage in outages:
        place = latest.get(outage.node)
        if place is not None and outage.start_s <= (last := joined[place]).end_s:
            joined[place] = last._replace(
                end_s=max(last.end_s, outage.end_s), kills=last.kills or outage.kills
            )
        else:
            latest[outage.node] = len(joined)
            joined.append(outage)
    return joined


def numbered(outages: list[Outage], count: int, noun: str) -> tuple[dict[str, int], str]:
    """Maps each named node to one of `count` resources, and describes the mapping in words."""
    first_seen: dict[str, Outage] = {}
    for outage in outages:
        first_seen.setdefault(outage.node, outage)
    if len(first_seen) > count:
        extra = list(first_seen.values())[count]
        raise InputError(
            f"{extra.place}: {shown(extra.node)} is one node too many: the file names {len(first_seen):,}, "
            f"and the system has {count:,}"
        )
    names = sorted(first_seen, key=_hostlist.in_natural_order)
    parts = [found for name in names if (found := re.fullmatch(r"(.*?)([0-9]{1,9})", name))]
    numbers = [int(part[2]) for part in parts]
    if len(set(numbers)) == len(names) and len({part[1] for part in parts}) == 1:
        # Bare numbers are taken to count from 0, like a fault's `resources`, and names such as n1 from 1. If
        # the numbers do not fit that way, the other is tried.
        for first in (1, 0) if parts[0][1] else (0, 1):
            if first <= min(numbers) and max(numbers) < first + count:
                indices = {name: number - first for name, number in zip(names, numbers, strict=True)}
                return indices, f"{shown(names[0])} is {noun} {indices[names[0]]}"
    spread = {name: rank * count // len(names) for rank, name in enumerate(names)}
    return spread, f"its {len(names):,} names are spread evenly over the {count:,} {noun}s"
