"""Groups a trace's rows into steps: one attempt with everything that happened to it, or a single event.

A step is one sentence of the story that `explain` tells. It has nothing to do with Slurm's job steps.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from chaos._core.records.ledger import Claim, What
from chaos._explain.trace import REMOTE, Rows, Trace

MOST_ROWS = 100_000  # the most rows to read one by one; a livelocked run has millions, all alike
_FEW_ROWS = 2000  # with fewer rows, reading them all is faster than removing duplicates
_ODD = np.uint64(0x9E3779B97F4A7C15)  # a multiplier that mixes bits
_OF_AN_OPERATION = (What.TOOK_EFFECT, What.REPLIED, What.ERRED, What.STOPPED)
_WITHOUT_TEXT = (What.BEGAN, What.HIT)  # their `text` holds a number
ROUTINE_ACTIONS = ("alarm", "inquire")  # policies' actions that are no sign of trouble


class Row(NamedTuple):
    """One entry of a trace. `What` in _core/records/ledger.pxd says what the fields mean for each sort."""

    time_ns: int
    number: int
    what: int
    site: int
    item: int
    resource: int
    attempt: int
    detail: int
    text: int
    place: int  # its index in the trace


@dataclass(eq=False, slots=True)
class Step:
    """The rows that make one sentence of a story: an attempt with its faults and replies, or one event."""

    rows: list[Row] = field(default_factory=list)
    next: "Step | None" = None  # the operation's next attempt
    times: int = 1  # how many similar steps it stands for

    @property
    def first(self) -> Row:
        return self.rows[0]

    @property
    def is_attempt(self) -> bool:
        return self.first.what in (What.BEGAN, What.ERRED)

    def having(self, *sorts: int) -> list[Row]:
        return [row for row in self.rows if row.what in sorts]

    def likeness(self) -> Hashable:
        """Equal for steps that differ only in time, item, resource and attempt."""
        rows = (row for row in self.rows if (row.what, row.detail) != (What.CLAIMED, Claim.DONE))
        return tuple(
            dict.fromkeys(
                (row.what, row.site, row.detail, row.what not in _WITHOUT_TEXT and row.text) for row in rows
            )
        )


def _is_trouble(trace: Trace, rows: Rows) -> NDArray[np.bool_]:
    what, detail = rows["what"], rows["detail"]
    routine = [trace.outcome.ledger.intern(name) for name in ROUTINE_ACTIONS]
    trouble: NDArray[np.bool_] = (
        np.isin(what, (What.HIT, What.ERRED, What.STOPPED, What.REPORTED))
        | (what == What.ACTED) & ~np.isin(rows["text"], routine)
        # A `detail` of 1 means that the result is flawed.
        | (what == What.TOOK_EFFECT) & (detail == 1)
        | (what == What.CLAIMED) & (detail == Claim.FAILED)
    )
    return trouble


def troubled_steps(trace: Trace, apart: int | None = None) -> tuple[list[Step], bool]:
    """The steps of each item or resource for which anything went wrong, and whether that list is complete.

    If `apart` is given, items with the same history are merged in a long trace: one is kept, and `Step.times`
    says how many it represents. `apart` is the index of an item that is never merged, or -1 for none.
    """
    rows, what = trace.rows, trace.rows["what"]
    # One number for each subject: an item is itself, resource r is -2 - r, and neither is -1.
    subjects = np.where(rows["item"] >= 0, rows["item"], -2 - rows["resource"])
    trouble = _is_trouble(trace, rows)
    chosen = np.isin(subjects, np.unique(subjects[trouble])) & (what != What.NOTED) | (what == What.WENT_DOWN)
    places = np.flatnonzero(chosen & ((what != What.CLAIMED) | (rows["detail"] != Claim.SKIPPED)))
    alike: dict[int, int] = {}
    if apart is not None and len(places) > _FEW_ROWS:
        places, alike = _one_item_of_each_course(rows, places, apart)
    steps, is_all = _steps_within_limit(trace, places, int(trouble.argmax()))
    for step in steps:
        step.times = alike.get(step.first.item, 1)
    return steps, is_all


def _one_item_of_each_course(
    rows: Rows, places: NDArray[np.intp], apart: int
) -> tuple[NDArray[np.intp], dict[int, int]]:
    """Keeps one item for each distinct course (sequence of rows), and counts those that each stands for."""
    # Each row is hashed by its traits, and by whether it came at the same instant as the item's row just
    # before it. A course's hash is the sum of its rows' hashes, each mixed with the row's rank in the course.
    own = rows.take(places)
    items, what = own["item"], own["what"]
    at_once = np.append(False, own["time_ns"][1:] == own["time_ns"][:-1])
    traits = what, own["site"], own["detail"], own["attempt"], own["text"] * ~np.isin(what, _WITHOUT_TEXT)
    hashes = (at_once & (items == np.roll(items, 1))).astype(np.uint64)
    for trait in traits:
        hashes = (hashes ^ trait.astype(np.uint64)) * _ODD
    # Some rows get a unique hash, so that their items are kept: those of `apart`, those without an item, and
    # the row just before one without an item in the same instant, since the two may be of one step.
    is_own_sort = (items < 0) | (items == apart) | np.roll(at_once & (items < 0), -1)
    hashes[is_own_sort] = np.flatnonzero(is_own_sort)
    order = np.argsort(items, kind="stable")
    names, starts, counts = np.unique(items[order], return_index=True, return_counts=True)
    ranks = (np.arange(len(order)) - np.repeat(starts, counts)).astype(np.uint64)
    hashes = (hashes[order] + ranks) * _ODD
    courses = np.add.reduceat((hashes ^ hashes >> np.uint64(29)) * _ODD, starts)
    # Keep the first item to reach each row of a course, since a story tells the first step of each sort.
    hashes[order] = np.repeat(courses, counts) + ranks
    kept = np.unique(items[np.unique(hashes, return_index=True)[1]])
    is_kept = np.isin(names, kept)
    sorts, times = np.unique(courses[~is_kept], return_counts=True)
    standing_for = dict(zip(courses[is_kept].tolist(), kept.tolist(), strict=True))
    alike = {
        standing_for[course]: 1 + more for course, more in zip(sorts.tolist(), times.tolist(), strict=True)
    }
    return places[np.isin(items, kept)], alike


def _steps_within_limit(
    trace: Trace, places: NDArray[np.intp], first_trouble: int
) -> tuple[list[Step], bool]:
    rows = trace.rows
    if len(places) <= MOST_ROWS:
        return steps_of(trace, rows[places]), trace.is_whole
    # Keep the onset of the trouble, from a little before it, and the end of the run: four fifths and one
    # fifth of the limit. Attempts that straddle a cut are dropped.
    onset = max(int(np.searchsorted(places, first_trouble)) - MOST_ROWS // 10, 0)
    tail = max(len(places) - MOST_ROWS // 5, onset + MOST_ROWS * 4 // 5)
    parts = places[onset : onset + MOST_ROWS * 4 // 5], places[tail:]
    return [step for part in parts for step in steps_of(trace, rows[part]) if _is_entire(step)], False


def _is_entire(step: Step) -> bool:
    """Whether the step has both its beginning and its end, as far as its rows show."""
    if step.first.what == What.BEGAN:
        return step.rows[-1].what not in (What.BEGAN, What.HIT, What.TOOK_EFFECT)
    return step.first.attempt == 0 or bool(step.having(What.REPORTED))


def steps_of(trace: Trace, rows: Rows) -> list[Step]:
    """The steps that these rows make, in the order in which they ended."""
    reader = _Reader(trace)
    reader.read(map(Row._make, rows.tolist()))
    return sorted(reader.steps, key=lambda step: step.rows[-1].place)


class _Reader:
    """Sorts rows into steps: by the operation's id, or else with the latest step about the same subject."""

    def __init__(self, trace: Trace) -> None:
        self.is_resource = [site.is_resource for site in trace.sites]
        self.steps: list[Step] = []
        self.by_id: dict[int, Step] = {}
        self.latest: dict[tuple[int, int], Step] = {}  # by site and subject
        self.previous = Step()

    def read(self, rows: Iterable[Row]) -> None:
        for row in rows:
            step = self.owner(row)
            if step is None:
                step = Step()
                self.steps.append(step)
            step.rows.append(row)
            self.previous = step
            if row.what == What.BEGAN or row.what in _OF_AN_OPERATION:
                self.file(row, step)

    def owner(self, row: Row) -> Step | None:
        """The step that the row belongs to, or None if it begins a new one."""
        last = self.previous.rows[-1] if self.previous.rows else None
        at_once = last is not None and last.time_ns == row.time_ns
        about_it = last is not None and at_once and last.item == row.item
        if row.what in _OF_AN_OPERATION:
            step = self.by_id.get(row.number)
            is_open = step is not None and step.first.item == row.item and step.first.site == row.site
            return step if step and is_open and not step.having(What.ERRED, What.STOPPED) else None
        if row.what == What.HIT:
            # A hit's `text` is its operation's id plus 1, or 0 if it has none.
            return self.by_id.get(row.text - 1)
        if row.what == What.WENT_DOWN:
            is_cause = (
                last and at_once and last.resource == row.resource and last.what in (What.HIT, What.ACTED)
            )
            return self.previous if is_cause else None
        if row.what == What.CLAIMED:
            return self.previous if about_it and self.previous.is_attempt else None
        if row.what in (What.ACTED, What.REPORTED) and row.site >= 0:
            if self.is_resource[row.site]:
                return self.previous if at_once else None
            return self.latest.get(_subject(row))
        return None

    def file(self, row: Row, step: Step) -> None:
        """Indexes the step by operation id and by subject, and links it to the previous attempt's step."""
        if step.first is row:
            before = self.by_id.get(row.number)
            if before and before.first.item == row.item and before.first.site == row.site:
                before.next = step if row.attempt > before.first.attempt else None
            self.by_id[row.number] = step
        # No policy acts on a remote job.
        if not (step.first.what == What.BEGAN and step.first.detail == REMOTE):
            self.latest[_subject(row)] = step


def _subject(row: Row) -> tuple[int, int]:
    """The row's site, and its item. Without an item, -2 - resource, which no item's index can equal."""
    return row.site, row.item if row.item >= 0 else -2 - row.resource
