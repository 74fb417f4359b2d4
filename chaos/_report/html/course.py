"""The chart of one run: fault hits, work by state, and the timeline, on one time axis."""

import numpy as np
from numpy.typing import NDArray

from chaos._core.kernel.clock import Ending
from chaos._core.records.ledger import Claim, ItemState, What
from chaos._explain.trace import Trace
from chaos._report.html.figures import (
    AXIS,
    PALETTE,
    PLAIN_NUMBERS,
    Figure,
    Unit,
    label,
    layout,
    numbers,
    unit_for,
)
from chaos._report.html.timeline import Timeline
from chaos._units import format_duration

_ENDINGS = {Ending.ABORTED: "aborted", Ending.DEADLOCKED: "deadlock", Ending.SPINNING: "spinning"}
_STATE_HEIGHT, _GAP, _FAULT_ROW, _LEFT = 170, 20, 14, 92  # pixels
_MOST_FAULT_ROWS = 8


def course(trace: Trace, axis_ns: float, budget: int) -> tuple[Figure, str]:
    """The figure, of about `budget` marks, and a caption that says what it leaves out."""
    axis_ns = max(axis_ns, trace.outcome.end_ns, 1)
    unit = unit_for(axis_ns)
    timeline = Timeline(trace, unit, budget)
    faults = _fault_marks(trace, unit, budget // 8)
    heights = [timeline.height, _STATE_HEIGHT, _FAULT_ROW * min(len(faults), _MOST_FAULT_ROWS)]
    tops = np.cumsum(np.add(heights, [0, _GAP, 6]))
    domains = [
        [float((top - height) / tops[-1]), float(top / tops[-1])]
        for top, height in zip(tops, heights, strict=True)
    ]
    end = trace.outcome.end_ns / unit.ns
    axes = {
        "xaxis": {
            **AXIS,
            "title": {"text": f"simulated time, {unit.name}"},
            "range": [0, axis_ns * 1.03 / unit.ns],
            "anchor": "y3",
        },
        "yaxis": {
            **AXIS,
            "domain": domains[1],
            "fixedrange": True,
            **PLAIN_NUMBERS,
            **({"dtick": 1} if trace.outcome.ledger.items < 6 else {}),
            "title": {"text": label(f"{trace.outcome.item_noun}s")},
        },
        "yaxis2": {
            "domain": domains[2] if faults else [0.99, 1],
            "tickvals": [(len(faults) - 1) / 2],
            "ticktext": ["faults"],
            "range": [len(faults) - 0.5, -0.5],
            "fixedrange": True,
            "showgrid": False,
            "zeroline": False,
        },
        "yaxis3": {**timeline.axis(), "domain": domains[0]},
    }
    figure: Figure = {
        "data": [*_states(trace, unit, min(max(budget // 10, 40), 400)), *faults, *timeline.marks()],
        "layout": layout(int(tops[-1]) + 72, barmode="overlay", **axes, **_end_mark(trace, end)),
    }
    figure["layout"]["margin"]["l"] = _LEFT
    return figure, timeline.caption()


def _end_mark(trace: Trace, end: float) -> Figure:
    outcome = trace.outcome
    is_early = outcome.ending != Ending.FINISHED or outcome.ledger.open > 0
    words = _ENDINGS.get(Ending(outcome.ending), "ends") + f" at {format_duration(outcome.end_ns)}"
    words += f", {outcome.ledger.open:,} stranded" if outcome.ledger.open else ""
    line = {"color": PALETTE["failed"], "width": 2, "dash": "dot"}
    top_left = {
        "xref": "paper",
        "x": 0,
        "xshift": -_LEFT,
        "xanchor": "left",
        "yref": "paper",
        "y": 1,
        "yshift": 24,
    }
    font = {"color": "#a84700" if is_early else "#374151", "size": 12}
    return {
        "shapes": [{"type": "line", "x0": end, "x1": end, "yref": "paper", "y0": 0, "y1": 1, "line": line}]
        * is_early,
        "annotations": [{"text": f"<b>{words}</b>", "font": font, "showarrow": False, **top_left}],
    }


def _states(trace: Trace, unit: Unit, points: int) -> list[Figure]:
    times_ns = np.linspace(0, trace.outcome.end_ns, points).astype(np.int64)
    times_ns[-1] = trace.outcome.end_ns
    times = {"x0": 0, "dx": trace.outcome.end_ns / (points - 1) / unit.ns}
    words = {"running": "under way", "waiting": "not started", "damaged": "misreported"}
    return [
        {
            **times,
            "y": counts.tolist(),
            "name": words.get(state, state),
            "stackgroup": "states",
            "mode": "lines",
            "line": {"width": 0, "color": PALETTE[state]},
            "fillcolor": PALETTE[state],
            "hovertemplate": "%{y:,} %{fullData.name}<extra></extra>",
        }
        for state, counts in state_counts(trace, times_ns).items()
        if counts.any()
    ]


def state_counts(trace: Trace, times_ns: NDArray[np.int64]) -> dict[str, NDArray[np.intp]]:
    """How many items are in each state at each time. An item has ended once its last claim is made."""
    outcome, ledger = trace.outcome, trace.outcome.ledger

    def by_then(events_ns: NDArray[np.int64]) -> NDArray[np.intp]:
        return np.searchsorted(np.sort(events_ns), times_ns, side="right")

    states = outcome.states
    starts_ns, ends_ns = outcome.times_ns.T
    claims, started = states & ItemState.CLAIM_MASK, states & ItemState.IS_STARTED > 0
    is_whole = (states & ItemState.EFFECT_MASK > 0) & (
        states & (ItemState.IS_FLAWED | ItemState.WAS_EARLY) == 0
    )
    misreported = (claims > 0) & ((claims == Claim.DONE) != is_whole) & ("truthful" in trace.run.violated)
    later = trace.rows[:0]  # the claims for a long stream's items, which have no row in the ledger
    if ledger.kept < ledger.items:
        later = trace.rows[(trace.rows["what"] == What.CLAIMED) & (trace.rows["item"] >= ledger.kept)]
    counts = {
        state: by_then(ends_ns[(claims == claim) & ~misreported])
        + by_then(later["time_ns"][later["detail"] == claim])
        for state, claim in (("succeeded", Claim.DONE), ("failed", Claim.FAILED), ("skipped", Claim.SKIPPED))
    }
    if trace.summed and ledger.kept < ledger.items:
        # Those sums hold every success that has no row in the trace, whether or not it has one in the ledger.
        done = trace.rows[(trace.rows["what"] == What.CLAIMED) & (trace.rows["detail"] == Claim.DONE)]
        counts["succeeded"] = by_then(done["time_ns"]) + trace.summed.done_by(times_ns, outcome.end_ns)
        counts["succeeded"] -= by_then(ends_ns[misreported & (claims == Claim.DONE)])
    counts["damaged"] = by_then(ends_ns[misreported])
    counts["running"] = by_then(starts_ns[started]) - by_then(
        np.maximum(starts_ns, ends_ns)[started & (claims > 0)]
    )
    counts["waiting"] = np.maximum(ledger.items - np.sum(list(counts.values()), axis=0), 0)
    return counts


def _fault_marks(trace: Trace, unit: Unit, most: int) -> list[Figure]:
    """A row for each fault that fired. Hits that would overlap share a mark."""
    hits, marks = trace.rows[trace.rows["what"] == What.HIT], []
    fired = np.unique(hits["detail"]).tolist()
    for place, index in enumerate(fired):
        times_ns = hits["time_ns"][hits["detail"] == index]
        bins = (times_ns / max(trace.outcome.end_ns, 1) * max(most // len(fired), 10)).astype(np.int64)
        _, firsts, counts = np.unique(bins, return_index=True, return_counts=True)
        marks.append(
            {
                "x": numbers(times_ns[firsts] / unit.ns),
                "y": [place] * len(firsts),
                "customdata": counts.tolist(),
                "name": label(f"fault {trace.faults[index].name}"),
                "yaxis": "y2",
                "mode": "markers",
                "cliponaxis": False,
                "marker": {"symbol": "triangle-down", "size": 9, "color": PALETTE["fault"]},
                "hovertemplate": "%{fullData.name}: %{customdata:,} here<extra></extra>",
            }
        )
    return marks
