"""Narrates a run of real code in order: its commands, jobs and output, with the faults among them.

The lines come from the trace's notes (its NOTED rows), and from the steps in which a fault or a policy acted.
"""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np

from chaos._checks.base import some
from chaos._core.records.ledger import What
from chaos._explain.moments import felt_at, steps_in_trouble
from chaos._explain.steps import MOST_ROWS, Row
from chaos._explain.trace import Trace
from chaos._report.wording.sentences import sentence
from chaos._report.wording.story import Line
from chaos._units import format_duration

OUTPUT = "| "  # begins a note that is a line of the program's own output
_LONGEST = 200  # characters; a longer line loses its middle
_RECENT = 12  # a line that occurs again within this many lines is a repeat


class _Entry(NamedTuple):
    """A note or a step, in words."""

    place: int  # its index in the trace
    time_ns: int
    text: str
    # The index of the fault that fires here, or -1 for a note. A step in which only a policy acts gets the
    # first unused index, so that it is treated as one more fault.
    fault: int = -1


def lines(trace: Trace, most: int | None) -> list[Line]:
    """All lines, or about `most` of them: the start, what follows each fault's first hit, and the end."""
    entries = _entries(trace)
    if most is None:
        return [Line(format_duration(one.time_ns), one.text) for one in entries]
    entries = _without_repeats(list(map(_shortened, entries)))
    shown, last = [], -1
    for index in _indices_to_show(entries, most):
        if index > last + 1:
            shown.append(Line("", f"({some(index - last - 1, 'line')} left out)"))
        entry, last = entries[index], index
        shown.append(Line(format_duration(entry.time_ns), entry.text))
    return shown


def _entries(trace: Trace) -> list[_Entry]:
    notes = trace.rows[np.flatnonzero(trace.rows["what"] == What.NOTED)[-MOST_ROWS:]]
    entries = [_Entry(row.place, row.time_ns, trace.text(row.text)) for row in map(Row._make, notes.tolist())]
    for step in steps_in_trouble(trace):
        # A step is placed where its fault fired, so that the consequences come after it.
        for row in (step.having(What.HIT) or step.having(What.ACTED))[:1]:
            fault = row.detail if row.what == What.HIT else len(trace.faults)
            at = felt_at(step, row)
            entries.append(_Entry(at.place, at.time_ns, sentence(trace, step, follow=False), fault))
    return sorted(entries)


def _shortened(entry: _Entry) -> _Entry:
    """The entry without the padding of a command's columns, and without the middle of a long line."""
    text = entry.text if entry.text.startswith(OUTPUT) else re.sub(" +", " ", entry.text)
    if len(text) > _LONGEST and entry.fault < 0:
        text = f"{text[: _LONGEST // 2]} ... {text[-_LONGEST // 2 :]}"
    return entry._replace(text=text)


def _without_repeats(entries: list[_Entry]) -> list[_Entry]:
    """Replaces recently repeated lines by a count, since a program that polls repeats itself."""
    kept: list[_Entry] = []
    repeats: Counter[int] = Counter()  # by index in `kept`
    places: dict[str, int] = {}  # for each text without its dates and times, its latest index in `kept`
    for entry in entries:
        undated = re.sub(r"[0-9]{1,4}([:-][0-9]+)+([.,][0-9]+)?", "", entry.text)  # without dates and times
        if len(kept) - places.get(undated, -_RECENT - 1) <= _RECENT:
            repeats[places[undated]] += 1
        else:
            if entry.fault >= 0:  # after a new fault, show each note again, even if it is a repeat
                places = {text: at for text, at in places.items() if kept[at].fault >= 0}
            places[undated] = len(kept)
            kept.append(entry)
    return [
        one._replace(text=f"{one.text} [{repeats[at]:,} more like this]") if at in repeats else one
        for at, one in enumerate(kept)
    ]


def _indices_to_show(entries: list[_Entry], most: int) -> list[int]:
    """The indices of the entries to tell: the first, those around faults' first hits, and the last ones.

    At most four faults are followed, each from two lines before its first hit. The hits share about half of
    `most`. The end gets what is left, and at least three lines.
    """
    if len(entries) <= most + 2:
        return list(range(len(entries)))
    # Going backwards leaves each fault with the index of its first hit.
    first_hits = list(
        {one.fault: at for at, one in reversed(list(enumerate(entries))) if one.fault >= 0}.values()
    )
    after = max(most // 2 // max(len(first_hits), 1) - 2, 2)
    chosen = {
        0,
        *(at for hit in first_hits[-4:] for at in range(max(hit - 2, 0), min(hit + after + 1, len(entries)))),
    }
    for at in reversed(range(len(entries))):
        if len(chosen) >= most and at < len(entries) - 3:
            break
        chosen.add(at)
    return sorted(chosen)
