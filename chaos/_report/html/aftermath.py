"""The panels below a model's timeline: lost items, a long stall, and repeated effects."""

import textwrap

import numpy as np

from chaos._checks.base import some
from chaos._core.records.ledger import ItemState, What
from chaos._explain.losses import given_up, lost, lost_times_ns
from chaos._explain.moments import is_duplicated, repeated_effects
from chaos._explain.steps import Row, Step
from chaos._explain.trace import Rows, Trace
from chaos._report.html.figures import PALETTE, Figure, density, label, numbers, sparse
from chaos._report.html.frame import Frame, Panel, named
from chaos._report.wording.sentences import sentence

_STALL_SHARE = 0.1  # a stall lasts at least this share of the run
_LINE = 14  # the height of a line of text, in pixels
_COLUMNS = 50  # the most characters in a line of text
_BINS = 60  # along the time axis; events in one bin share a mark
_STALL_COLOUR = "#7a5c00"
_MOST_REASONS, _LONGEST_REASON = 3, 44  # for items that were lost or given up; a length is in characters
_FATE_COLOURS = {"lost": PALETTE["vanished"], "failed": PALETTE["broken"], "skipped": "#8a6500"}


def panels(frame: Frame) -> list[Panel]:
    return [panel for panel in (_losses(frame), _stall(frame), _repeats(frame)) if panel]


def _axis(rows: int) -> Figure:
    """A hidden y axis with that many rows of text, numbered from the top."""
    return {"range": [rows - 0.5, -0.5], "visible": False, "fixedrange": True}


def _losses(frame: Frame) -> Panel | None:
    """When items were lost, failed or were skipped: a label and a strip for each of the commonest reasons."""
    trace, marks, labels = frame.trace, [], []
    losses = [*lost(trace), *given_up(trace, _MOST_REASONS)]
    losses.sort(key=lambda loss: (loss.fate != "lost", -len(loss.items)))
    for place, loss in enumerate(losses[:_MOST_REASONS]):
        colour, row = _FATE_COLOURS[loss.fate], 2 * place
        count = some(len(loss.items), trace.outcome.item_noun)
        if not loss.is_exact:
            count = f"about {count}"
        elif trace.outcome.ledger.kept < trace.outcome.ledger.items:  # later items' causes are not kept
            count = f"at least {count}"
        reason = loss.reason[:_LONGEST_REASON] + "\N{HORIZONTAL ELLIPSIS}" * (
            len(loss.reason) > _LONGEST_REASON
        )
        words = f"<b>{label(count)} {loss.fate}</b>" + f": {label(reason)}" * bool(reason)
        labels.append(frame.text_at(loss.times_ns.min(), row, words, colour, -4))
        counts = np.histogram(loss.times_ns, _BINS, (0, frame.axis_ns))[0]
        strip = density(
            counts[None], [row + 0.6, row + 1.3], frame.x(frame.axis_ns / _BINS), colour, loss.fate
        )
        marks.append(strip | {"name": f"items {loss.fate}"})
    rows = 2 * len(marks)
    return Panel(_LINE * rows, _axis(rows), marks, labels=labels) if marks else None


def _longest_stall(trace: Trace) -> tuple[int, int] | None:
    """The start and end of the longest stall after the first fault hit, or None.

    In a stall, items are waiting, but no attempt at any item is running.
    """
    outcome, hits_ns = trace.outcome, trace.rows["time_ns"][trace.rows["what"] == What.HIT]
    if trace.summed or not trace.is_whole or not len(hits_ns):  # only a full trace has every attempt
        return None
    spans = trace.spans()
    spans = spans.where(np.array([site.main for site in trace.sites], bool)[spans.began["site"]])
    if not len(spans.end_ns):
        return None
    starts_ns = np.maximum.accumulate(spans.end_ns)
    ends_ns = np.append(spans.began["time_ns"][1:], outcome.end_ns)
    at = int(np.argmax((ends_ns - starts_ns) * (starts_ns >= hits_ns[0])))
    start_ns, end_ns = int(starts_ns[at]), int(ends_ns[at])
    if start_ns < hits_ns[0] or end_ns - start_ns <= _STALL_SHARE * outcome.end_ns:
        return None
    is_waiting = (outcome.states & ItemState.CLAIM_MASK == 0) | (outcome.times_ns[:, 1] >= end_ns)
    lost_ns = lost_times_ns(trace)
    is_waiting &= (lost_ns < 0) | (lost_ns > start_ns)
    if outcome.workload is None:  # an item is known to exist only once it has started
        is_waiting &= (outcome.states & ItemState.IS_STARTED > 0) & (outcome.times_ns[:, 0] <= start_ns)
    elif outcome.workload.submit_ns is not None:
        is_waiting &= np.asarray(outcome.workload.submit_ns)[: len(is_waiting)] <= (start_ns + end_ns) // 2
    return (start_ns, end_ns) if is_waiting.any() else None


def _stall(frame: Frame) -> Panel | None:
    """A bar for the longest stall, labelled with the last event before it and the first event during it."""
    trace, rows = frame.trace, frame.trace.rows
    if not (stall := _longest_stall(trace)):
        return None
    start_ns, end_ns = stall
    first_hit = int((rows["what"] == What.HIT).argmax())
    events = rows[first_hit:][np.isin(rows["what"][first_hit:], (What.NOTED, What.WENT_DOWN, What.CAME_UP))]
    before = events[events["time_ns"] <= start_ns]
    within = events[(events["time_ns"] > start_ns) & (events["time_ns"] <= end_ns)]
    lines = [
        line
        for row in map(Row._make, [*before[-1:].tolist(), *within[:1].tolist()])
        for line in textwrap.wrap(
            f"{frame.when(row.time_ns)}: {sentence(trace, Step([row]), False)}", _COLUMNS, max_lines=2
        )
    ]
    bar = {
        "name": "stall",
        "mode": "lines",
        "x": [frame.x(start_ns), frame.x(end_ns)],
        "y": [0, 0],
        "line": {"color": _STALL_COLOUR, "width": 7},
        "hoverinfo": "skip",
    }
    labels = []
    if lines:
        words = frame.text_at(start_ns, 0.5, "<br>".join(map(label, lines)), _STALL_COLOUR)
        labels.append(words | {"yanchor": "top", "align": "left"})
    title = f"{named(_STALL_COLOUR, 'stall')}: no work on any {label(trace.outcome.item_noun)}"
    title += f" for {frame.when(end_ns - start_ns)}"
    return Panel(_LINE * (len(lines) + 1) + 4, _axis(len(lines) + 1), [bar], title, labels)


def _repeats(frame: Frame) -> Panel | None:
    """When the duplicated items first took effect, and when they did so again."""
    trace, rows = frame.trace, frame.trace.rows
    if not len(again := repeated_effects(trace)):
        return None
    effects = rows[(rows["what"] == What.TOOK_EFFECT) & np.isin(rows["site"], np.unique(again["site"]))]
    effects = effects[np.isin(effects["item"], again["item"])]
    firsts = effects[np.sort(np.unique(effects["item"], return_index=True)[1])]
    colour = PALETTE["damaged"]

    def dots(name: str, own: Rows, symbol: str) -> Figure:
        times_ns = own["time_ns"][sparse(own["time_ns"], frame.axis_ns, _BINS)[0]]
        return {
            "name": name,
            "mode": "markers",
            "x": numbers(times_ns / frame.unit.ns),
            "y": [0] * len(times_ns),
            "marker": {"symbol": symbol, "size": 9, "color": colour},
            "hoverinfo": "name",
        }

    marks = [dots("first effect", firsts, "circle-open"), dots("repeated effect", again, "circle")]
    # A fault is named if it alone struck between the last first effect and the first repeated one. The field
    # `repeats` has nothing to do with these repeats: `Trace` keeps each row's index in it.
    between = rows[firsts["repeats"][-1] : again["repeats"][0]]
    faults = np.unique(between["detail"][between["what"] == What.HIT]).tolist()
    first, second = "\N{WHITE CIRCLE} first", "\N{BLACK CIRCLE} again"
    if len(faults) == 1:
        first += f" before fault <b>{label(trace.faults[faults[0]].name[:24])}</b>"
        second += " after it"
    count = some(trace.outcome.count(is_duplicated)[0], trace.outcome.item_noun)
    words = frame.text_at(firsts["time_ns"][0], 1, f"{first}, {second}", "#374151", -6)
    return Panel(
        2 * _LINE + 4, _axis(2), marks, named(colour, label(f"{count} done more than once")), [words]
    )
