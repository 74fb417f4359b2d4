"""`JobLog`, the common form of all schedulers' logs: one row for each attempt of a job, in file order.

The readers of sacct's text, sacct's JSON and PBS's accounting each produce a table with the columns of
`ROLES`, with values in Slurm's notation. `JobLog` parses a column only when it is asked for. replay.py turns
a `JobLog` into a workload.
"""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from chaos._errors import InputError
from chaos._workloads import clock_changes, dates
from chaos._workloads.column import Column, Floats, Labels, Mask
from chaos._workloads.numbers import MISSING, clock_seconds
from chaos._workloads.roles import Role, Table

# The columns of a job log. The names are sacct's, some as fixed width truncates them, and then those of plain
# CSV.
ROLES = {
    "id": Role("jobid jobidraw"),
    "submit": Role("submit submit_time submitted submitted_at eligible start", timed=True),
    "duration": Role("elapsedraw elapsed", timed=True),
    "size": Role("ncpus alloccpus alloctres cpus cores processors"),
    "requested": Role("reqcpus reqtres"),
    "estimate": Role("timelimitraw timelimitr timelimit", timed=True),
    "state": Role("state"),
    "cluster": Role("cluster"),
    "start": Role("start", extra=True),
    "end": Role("end", extra=True),
    "nodes": Role("nnodes allocnodes reqnodes", extra=True),
    "node_list": Role("nodelist", extra=True),
    "failed_node": Role("failednode", extra=True),
    "partition": Role("partition", extra=True),
    "priority": Role("priority", extra=True),
    "gpus": Role("alloctres reqtres allocgres reqgres", extra=True),
    "memory": Role("reqtres alloctres reqmem", sized=True, extra=True),
}
_ENDED = (
    "COMPLETED CD CANCELLED CA FAILED F TIMEOUT TO NODE_FAIL NF OUT_OF_MEMORY OOM PREEMPTED PR BOOT_FAIL BF"
)
_ENDED += " DEADLINE DL COMPLETING CG REQUEUED RQ SPECIAL_EXIT SE"
# Job states, as pairs of full name and abbreviation. Each key is the reason why jobs in those states are left
# out of a replay; those under "" are kept.
_BY_REASON = {
    "": _ENDED.split(),
    "never started": "PENDING PD REVOKED RV REQUEUE_HOLD RH".split(),  # noqa: SIM905
    "still running": "RUNNING R SUSPENDED S RESIZING RS CONFIGURING CF STOPPED ST".split(),  # noqa: SIM905
}
REASONS = {state: reason for reason, words in _BY_REASON.items() for state in words[::2]}
# Maps each full name or abbreviation of a state to the full name.
SPELLINGS = {"CANCELED": "CANCELLED"} | {
    word: words[at - at % 2] for words in _BY_REASON.values() for at, word in enumerate(words)
}
_FINAL = ("COMPLETED", "CANCELLED", "FAILED", "TIMEOUT", "OUT_OF_MEMORY", "DEADLINE")
_NO_LIMIT = ("unlimited", "partition_limit", "invalid", "infinite")
_CUT = "cut short by sacct: use --parsable2, or widen the column, as in --format=Elapsed%20"


class ClockShifts(NamedTuple):
    """Daylight-saving corrections, to add to submit times and to durations taken as end - start."""

    submit_s: Floats | float = 0.0
    duration_s: Floats | float = 0.0
    zone: str | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class JobLog:
    """A job log. Each method gives an entry for each row; what the log lacks is NaN, or "" for text."""

    table: Table
    left_out: dict[str, int] = field(default_factory=dict)  # rows of the file that are not in the table
    is_slurms: bool = True  # times are in Slurm's notation; False for plain CSV and Nextflow

    def __len__(self) -> int:
        return len(self.table)

    def has(self, role: str) -> bool:
        return role in self.table

    @property
    def ids(self) -> Column:
        return self.table["id"]

    def place(self, row: int) -> str:
        return next(iter(self.table.columns.values())).place(row)

    def last(self) -> Mask:
        """A mask of each job's latest row. It does not depend on the rows being in chronological order."""
        keys = [self.ids.codes, self.ids.numbers, *([self._labels("cluster").codes] * self.has("cluster"))]
        order, ends = np.lexsort(keys), np.zeros(len(self), bool)  # `ends` marks each job's last row
        ends[-1:] = True
        for key in keys:
            ends[:-1] |= np.diff(key[order]) != 0
        if self.has("submit") and (repeated := ~ends | np.roll(~ends, 1)).any():
            # A requeued job has a new submit time. Among the rows of one attempt, the one with a final state
            # is last.
            rows, recency = (
                order[repeated],
                [self.state().where(_FINAL.__contains__), *self.microseconds("submit")],
            )
            order[repeated] = rows[np.lexsort([key[rows] for key in (*recency, *keys)])]
        last = np.empty(len(self), bool)
        last[order] = ends
        return last

    def microseconds(self, *roles: str) -> list[Floats]:
        """The columns "submit", "start" or "end", in microseconds since 1970."""
        present = [role for role in roles if self.has(role)]
        if self.is_slurms:
            others = [self.table[role] for role in ("submit", "start", "end") if self.has(role)]
            found = dates.microseconds([self.table[role] for role in present], others)
        else:
            found = [seconds * 1e6 for seconds in self.table.times(*present)[0]]
        return [found[present.index(role)] if role in present else self._unknown() for role in roles]

    def times(self) -> tuple[Floats, Floats, Floats]:
        """When each attempt was submitted, started and ended, in seconds since 1970."""
        submit_us, start_us, end_us = self.microseconds("submit", "start", "end")
        return submit_us / 1e6, start_us / 1e6, end_us / 1e6

    def has_local_times(self) -> bool:
        return any(dates.are_local(self.table[role]) for role in ("submit", "start", "end") if self.has(role))

    def clock_shifts(self, zone: str | None, submit_us: Floats | None = None) -> ClockShifts:
        """The corrections for daylight saving. Passing `submit_us` saves reading that column again."""
        needed = ["submit"] * self.has("submit") + ["start", "end"] * (not self.has("duration"))
        times_s = {}
        for role in filter(lambda role: dates.are_local(self.table[role]), needed):
            known_us = submit_us if role == "submit" else None
            times_s[role] = (self.microseconds(role)[0] if known_us is None else known_us) / 1e6
        if not times_s or (
            list(times_s) == ["submit"] and not clock_changes.may_have_changed(times_s["submit"], zone)
        ):
            return ClockShifts(zone=zone)
        elapsed_s = None
        if (
            self.has("duration")
            and self.has("start")
            and self.has("end")
            and dates.are_local(self.table["end"])
        ):
            with suppress(InputError):  # these columns are only hints
                start_us, end_us = self.microseconds("start", "end")
                times_s["start"], times_s["end"], elapsed_s = start_us / 1e6, end_us / 1e6, self.elapsed_s()
        steady_s, zone, note = clock_changes.steadied(list(times_s.values()), elapsed_s, zone)
        shifts_s = {
            role: np.nan_to_num(np.rint(after_s - times_s[role]))
            for role, after_s in zip(times_s, steady_s, strict=True)
            if role in needed and after_s is not times_s[role]
        }
        duration_s = shifts_s.get("end", 0.0) - shifts_s.get("start", 0.0)
        return ClockShifts(shifts_s.get("submit", 0.0), duration_s, zone, (note,) if note else ())

    def elapsed_s(self) -> Floats:
        if self.has("duration"):
            return self._spans("duration", bare_s=1)
        start_us, end_us = self.microseconds("start", "end")
        return (end_us - start_us) / 1e6

    def limit_s(self) -> Floats:
        """The time limits in seconds. A bare number is minutes, as everywhere in Slurm."""
        limit_s = self._spans("estimate", bare_s=60) if self.has("estimate") else self._unknown()
        return np.where(limit_s > 0, limit_s, np.nan)

    def processors(self) -> Floats:
        """The processors allocated, else those requested. Nodes are counted only if the log has neither."""
        sources = self.size_roles()
        size = self._counts(sources[0], "cpu") if sources else self._unknown()
        if sources[1:] and (absent := ~(size > 0)).any():
            size[absent] = self._counts(sources[1], "cpu")[absent]
        return size

    def size_roles(self) -> list[str]:
        return list(filter(self.has, ("size", "requested"))) or list(filter(self.has, ["nodes"]))

    def nodes(self) -> Floats:
        if not self.has("nodes") and self.has("gpus") and self.table["gpus"].name.lower().endswith("tres"):
            return self._counts("gpus", "node")
        return self._counts("nodes", "node")

    def gpus(self) -> Floats:
        return self._counts("gpus", "gres/gpu")

    def priority(self) -> Floats:
        return self._counts("priority", "priority")

    def memory_bytes(self) -> Floats:
        """The whole job's memory. Before 21.08, Slurm gave it for a node (4Gn) or for a processor (4Gc)."""
        if not self.has("memory"):
            return self._unknown()
        column, unit = self.table["memory"], self.table.units.get("memory", 2**20)
        amounts = column.converted(lambda cell: bytes_in(cell, unit))
        for suffix, counts in (("n", self.nodes), ("c", self.processors)):
            if (rows := column.shaped(re.compile(rf"[\0.]+[KMGTP]?{suffix}").fullmatch)).any():
                amounts[rows] *= np.fmax(counts()[rows], 1)
        return amounts

    def state(self) -> Labels:
        """Slurm's full names, such as CANCELLED for "CANCELLED by 7", CA and "CANCELLED+"."""
        return self._labels("state").renamed(_state)

    def node_list(self) -> Labels:
        """The list of nodes as the log has it, such as "n[1-4]"."""
        return self._labels("node_list").renamed(lambda nodes: "" if nodes == "None assigned" else nodes)

    def failed_node(self) -> Labels:
        return self._labels("failed_node")

    def partition(self) -> Labels:
        return self._labels("partition")

    def _unknown(self) -> Floats:
        return np.full(len(self), np.nan)

    def _labels(self, role: str) -> Labels:
        return self.table[role].labels() if self.has(role) else Labels([""], np.zeros(len(self), np.int32))

    def _counts(self, role: str, resource: str) -> Floats:
        if not self.has(role):
            return self._unknown()
        return self.table.numbers.read(self.table[role], lambda cell: _count(cell, resource))

    def _spans(self, role: str, bare_s: int) -> Floats:
        """The role's time spans in seconds. `bare_s` is the unit of a bare number, if the name gives none."""
        column = self.table[role]
        if not self.is_slurms:
            return self.table.seconds(role)
        if role not in self.table.units:
            decimals = column.only(column.shaped(re.compile(r"\0+[.,](?!\0{3}$)[\0-9]+").fullmatch))
            is_fraction = decimals.labels().where(re.compile("[.,]0*[1-9]").search)
            decimals.refuse(is_fraction, "which sacct never prints; a spreadsheet may have made it days")
        return self.table.numbers.read(column, _span_seconds, self.table.units.get(role, bare_s))


def _state(cell: str) -> str:
    word = cell.upper().partition(" ")[0]
    if word.endswith("+"):  # cut by the column's width
        fitting = {state for known, state in SPELLINGS.items() if known.startswith(word[:-1])}
        return min(fitting) if len({REASONS[state] for state in fitting}) == 1 else word
    return SPELLINGS.get(word, word)


def _count(cell: str, resource: str) -> float:
    """The amount in "1.50K", in "cpu=8,gres/gpu=2" or in "gpu:a100:2". Slurm's K is 1,024."""
    if cell.endswith("+"):
        raise ValueError(_CUT)
    cell = cell.lower()
    if "=" in cell:  # prefer the total; otherwise take the amounts of each type
        amounts = re.findall(rf"(?:^|,){resource}=([^,]*)", cell) or re.findall(
            rf"{resource}:[^,=]*=([^,]*)", cell
        )
    elif resource == "gres/gpu" and cell[:1].isalpha():
        amounts = re.findall(r"gpu(?::[^:,]*)?:([0-9]+)", cell)
    else:
        amounts = [cell]
    counts = [re.fullmatch(r"([0-9]{1,12}(?:[.,][0-9]+)?)([km]?)", amount) for amount in amounts]
    if not all(counts):
        raise ValueError("not a number of processors" if resource == "cpu" else "not a count")
    scale = {"": 1, "k": 1024, "m": 1024**2}
    return float(
        sum(round(float(count[1].replace(",", ".")) * scale[count[2]]) for count in filter(None, counts))
    )


def bytes_in(cell: str, bare: float) -> float:
    """The bytes in "4G" or in "cpu=8,mem=4G", or NaN. `bare` is the unit of a bare number, in bytes."""
    if cell.endswith("+"):
        raise ValueError(_CUT)
    text = "".join(re.findall(r"(?:^|,)mem=([^,]*)", cell.lower())[:1]) if "=" in cell else cell.lower()
    if text in MISSING or text.endswith("?"):
        return np.nan
    if not (amount := re.fullmatch(r"([0-9]{1,18}(?:\.[0-9]+)?) ?([kmgtp]?)(i?b)?[nc]?", text)):
        raise ValueError("not an amount of memory such as 4G or 4000M")
    return float(amount[1]) * (1024.0 ** " kmgtp".index(amount[2] or " ") if amount[2] or amount[3] else bare)


def _span_seconds(cell: str) -> float:
    word = cell.lower()
    if word in _NO_LIMIT or (
        word[1:].endswith("+") and any(each.startswith(word[:-1]) for each in _NO_LIMIT)
    ):
        return np.nan
    if days := re.fullmatch(r"([0-9]{3,9})-([0-9]{2})(?::([0-9]{2}))?[:0]*\+", cell):
        # Fixed width has cut only the last digits, which are too little to matter.
        return (int(days[1]) * 24 + int(days[2])) * 3600 + int(days[3] or 0) * 60
    if cell.endswith("+"):
        raise ValueError(_CUT)
    seconds = clock_seconds(cell)
    if seconds is None or re.fullmatch("[0-9]:[0-9]{2}", cell):  # a spreadsheet's 1:30 may be hours
        raise ValueError("not a time span such as 1-02:03:04, 02:03:04 or 03:04.500")
    return seconds
