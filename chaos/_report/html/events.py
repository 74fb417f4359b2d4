"""The top panel of every picture: each fault's hits, each violation of a check, and the end of the run."""

import numpy as np
from numpy.typing import NDArray

from chaos._checks.base import some
from chaos._core.kernel.clock import Ending
from chaos._engine.plan import FaultPlan
from chaos._explain.losses import lost
from chaos._explain.moments import deadline_ns, metrics_out_of_bounds
from chaos._explain.steps import Row
from chaos._explain.trace import Rows
from chaos._report.html.figures import PALETTE, Figure, density, label, numbers, sparse
from chaos._report.html.frame import Frame, Panel
from chaos._report.wording.comparison import Comparison
from chaos._report.wording.text import listed

ROW = 28  # the height of a fault's or a violation's row, in pixels
END_ROW = 0.6  # the height of the row that says how the run ends, as a share of ROW
FEW_HITS = 4  # up to this many hits each get a marker, and a line across all the panels
_MOST_FAULTS = 6  # that get a row
_BINS = 120  # along the axis; the hits in one bin share a marker
# Hits are drawn as a heat map if they need more than _MOST_HITS markers, or if the median gap between markers
# is less than the share _CROWDED of the axis.
_MOST_HITS, _CROWDED = 30, 1 / 50
_ENDINGS = {Ending.ABORTED: "aborted", Ending.DEADLOCKED: "deadlock", Ending.SPINNING: "spinning"}
_NOUNS = {"preempt": "preemption", "fail": "failure", "power-loss": "power loss"}  # for effects


def events_panel(frame: Frame, broken: dict[int, list[str]]) -> Panel:
    """A panel with a row for each fault, for each moment at which checks broke, and for the end.

    `broken` has the names of the violated checks, by time.
    """
    rows, counts = frame.hit_rows, frame.trace.outcome.hits
    # A rate of 0 turns a fault off. Faults that never hit come last.
    faults = [(index, one) for index, one in enumerate(frame.trace.faults) if one.values["rate"]]
    faults.sort(key=lambda pair: not counts[pair[1].name])
    # Each row is 1 high, with its label at 0.25 and its marks at 0.75.
    marks, labels = [], []
    for row, (index, fault) in enumerate(faults[:_MOST_FAULTS]):
        own = rows[rows["detail"] == index]
        times_ns, window = own["time_ns"], fault.values["during"]
        start_ns = window[0] if isinstance(window, tuple) else times_ns[0] if len(times_ns) else 0
        words = _fault_words(frame, fault, own)
        words += f" (and {len(faults) - _MOST_FAULTS:,} more faults)" * (
            row + 1 == _MOST_FAULTS < len(faults)
        )
        labels.append(frame.text_at(start_ns, row + 0.25, words, PALETTE["fault"], -4))
        marks += [_hits(frame, fault, times_ns, row)] * bool(len(times_ns))
    for row, (time_ns, checks) in enumerate(broken.items(), len(labels)):
        later = " \N{RIGHTWARDS ARROW}" * (time_ns > frame.edge_ns)
        # For a check that is judged only at the end, the true moment is not known.
        is_time_known = time_ns < frame.trace.outcome.end_ns or {"completes", "truthful"}.intersection(checks)
        when = f"at {frame.when(time_ns) if is_time_known else 'the end'}{later}"
        words = f"<b>{label(_checks_words(frame, checks))} {when}</b>"
        labels.append(frame.text_at(time_ns, row + 0.25, words, PALETTE["broken"], -4))
        marker = {"symbol": "triangle-down", "size": 12, "color": PALETTE["failed"]}
        x = frame.x(min(time_ns, 0.99 * frame.edge_ns))
        marks.append(
            {
                "name": "violation",
                "mode": "markers",
                "x": [x],
                "y": [row + 0.75],
                "marker": marker,
                "hoverinfo": "skip",
            }
        )
    height = len(labels) + END_ROW
    labels.append(_ending(frame, height - END_ROW / 2))
    axis = {"range": [height, 0], "visible": False, "fixedrange": True}
    return Panel(round(ROW * height), axis, marks, labels=labels)


def _checks_words(frame: Frame, checks: list[str]) -> str:
    """Says that the checks fail. If only `bounds` fails, and for one metric, the words name the metric."""
    metrics = metrics_out_of_bounds(frame.trace) if checks == ["bounds"] else []
    if metrics and deadline_ns(frame.trace) is not None:
        return "deadline missed"
    if len(metrics) == 1:
        return f"{Comparison([]).label(metrics[0])} is out of bounds"
    names = listed([f'"{check}"' for check in checks])
    return f"check {names} fails" if len(checks) == 1 else f"checks {names} fail"


def _fault_words(frame: Frame, fault: FaultPlan, hit_rows: Rows) -> str:
    """The fault's label: the time and place of a lone hit, or else its window and its hits."""
    site = frame.trace.variant.table["faults"][fault.name]["site"]
    count, window = frame.trace.outcome.hits[fault.name], fault.values["during"]
    effect = "silent " * fault.values["silent"] + _NOUNS.get(fault.values["effect"], fault.values["effect"])
    when, place = "", f"at {site}"
    if count == len(hit_rows) == 1:
        hit = Row._make(hit_rows[0].tolist())
        when, place = f" at {frame.when(hit.time_ns)}", _victim(frame, hit, site) or place
    elif isinstance(window, tuple) and window[1] <= frame.edge_ns:
        when = f", {frame.when(window[0])} to {frame.when(window[1])}"
    words = f"{effect} {place}" + (f", {some(count, 'hit')}" if count != 1 else _target(frame, fault))
    return f"fault <b>{label(fault.name[:24])}</b>{when}: {label(words)}"


def _victim(frame: Frame, hit: Row, site: str) -> str:
    """Words such as "of node 3" for the resource or item that was hit, or none if it has no name."""
    outcome, spec = frame.trace.outcome, frame.trace.sites[hit.site]
    if hit.resource >= 0 and spec.is_resource:
        name = outcome.resource_label(hit.resource)
        return f"of {site} {name[:20]}" * (name != site)
    if hit.item < 0 or site != outcome.item_noun:
        return ""
    # A job of real code is named by the scheduler's job id, as it is in the rest of the picture.
    alias = outcome.item_aliases.get(hit.item, "").removeprefix("id ")
    return f"of {site} {alias}" if alias else f"of {outcome.item_name(hit.item)[:30]}"


def _target(frame: Frame, fault: FaultPlan) -> str:
    """A suffix for the fault's label that names what it hit, or else its `paths`, if that is short."""
    found = frame.trace.outcome.first_targets.get(fault.name) or ", ".join(fault.values["paths"] or ())
    return f", {found}" if 0 < len(found) <= 30 else ""


def _hits(frame: Frame, fault: FaultPlan, times_ns: NDArray[np.int64], row: int) -> Figure:
    """The marks in that row for the fault's hits: a triangle for each, or a heat map if they are many."""
    name = {"name": label(f"fault {fault.name}")}
    firsts, counts = sparse(times_ns, frame.axis_ns, _BINS)
    gaps_ns = np.diff(np.sort(times_ns[firsts]))
    if len(firsts) > _MOST_HITS or (len(firsts) > FEW_HITS and np.median(gaps_ns) < _CROWDED * frame.axis_ns):
        binned = np.histogram(times_ns, _BINS, (0, frame.axis_ns))[0]
        return name | density(
            binned[None], [row + 0.55, row + 0.9], frame.x(frame.axis_ns / _BINS), PALETTE["fault"], "hits"
        )
    return {
        **name,
        "x": numbers(times_ns[firsts] / frame.unit.ns),
        "y": [row + 0.75] * len(firsts),
        "customdata": counts.tolist(),
        "mode": "markers",
        "marker": {"symbol": "triangle-down", "size": 9, "color": PALETTE["fault"]},
        "hovertemplate": "%{fullData.name}: %{customdata:,} here<extra></extra>",
    }


def _ending(frame: Frame, y: float) -> Figure:
    """The label that says how the run ends. Its right edge is at the time of the end."""
    outcome = frame.trace.outcome
    is_early = outcome.ending != Ending.FINISHED or outcome.ledger.open > 0
    is_hung = outcome.activity and outcome.ending not in (Ending.FINISHED, Ending.ABORTED)
    words = "hung, and stopped" if is_hung else _ENDINGS.get(Ending(outcome.ending), "ends")
    words += f" at {frame.when(outcome.end_ns)}"
    stranded = outcome.ledger.open - sum(len(loss.items) for loss in lost(frame.trace))
    words += f", {stranded:,} stranded" if stranded and not outcome.activity else ""
    words += " \N{RIGHTWARDS ARROW}" + "|" * (outcome.end_ns <= frame.edge_ns)
    colour = PALETTE["broken"] if is_early else "#374151"
    return frame.text_at(outcome.end_ns, y, words, colour, -1) | {"xanchor": "right"}
