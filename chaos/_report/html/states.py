"""Counts a run's items by state over time, and draws the counts as a stacked chart."""

import numpy as np
from numpy.typing import NDArray

from chaos._core.records.ledger import Claim, ItemState, What
from chaos._explain.losses import lost_times_ns
from chaos._explain.trace import Trace
from chaos._report.html.figures import PALETTE, faded, label
from chaos._report.html.frame import Frame, Panel, scale

# The legend's words for each colour of `PALETTE`, in this panel and in the timeline.
MEANINGS = {
    "succeeded": "succeeded",
    "failed": "failed",
    "skipped": "skipped or called off",
    "damaged": "damaged or misreported",
    "vanished": "lost",
    "running": "under way",
    "waiting": "not started",
    "other": "other steps",
    "lost": "down",
}


def states_panel(frame: Frame, budget: int) -> Panel:
    """A stacked chart of the items in each state, sampled at 40 to 400 times, as `budget` allows."""
    trace, unit, points = frame.trace, frame.unit, min(max(budget // 10, 40), 400)
    times_ns = np.linspace(0, trace.outcome.end_ns, points).astype(np.int64)
    times_ns[-1] = trace.outcome.end_ns
    times = {"x0": 0, "dx": trace.outcome.end_ns / (points - 1) / unit.ns}
    words = {"running": "under way", "waiting": "not started", "damaged": "misreported", "vanished": "lost"}
    marks = [
        {
            **times,
            "y": counts.tolist(),
            "name": words.get(state, state),
            "stackgroup": "states",
            "mode": "lines",
            "line": {"width": 0, "color": PALETTE[state]},
            "fillcolor": faded(PALETTE[state], 0.6 if state == "waiting" else 1),
            "meta": PALETTE[state],
            "hovertemplate": "%{y:,} %{fullData.name}<extra></extra>",
        }
        for state, counts in state_counts(trace, times_ns).items()
        if counts.any()
    ]
    axis = scale(**({"dtick": 1} if trace.outcome.ledger.items < 6 else {}))
    return Panel(150, axis, marks, label(f"{trace.outcome.item_noun}s, by state"))


def state_counts(trace: Trace, times_ns: NDArray[np.int64]) -> dict[str, NDArray[np.intp]]:
    """How many items are in each state at each time. The states are named as in `PALETTE`.

    An item ends when it is lost, or at its last claim, in which the system reports it as done, failed or
    skipped. It is "damaged" if that claim is false, and "vanished" if it is lost.
    """
    outcome, ledger = trace.outcome, trace.outcome.ledger

    def count_up_to(events_ns: NDArray[np.int64]) -> NDArray[np.intp]:
        return np.searchsorted(np.sort(events_ns), times_ns, side="right")

    states = outcome.states
    starts_ns, ends_ns = outcome.times_ns.T
    claims, started = states & ItemState.CLAIM_MASK, states & ItemState.IS_STARTED > 0
    # An item is whole if it took effect, is not flawed, and was not reported as done too early.
    is_whole = (states & ItemState.EFFECT_MASK > 0) & (
        states & (ItemState.IS_FLAWED | ItemState.WAS_EARLY) == 0
    )
    misreported = (claims > 0) & ((claims == Claim.DONE) != is_whole) & ("truthful" in trace.run.violated)
    later = trace.rows[:0]  # the claims for a long stream's items, which have no row in the ledger
    if ledger.kept < ledger.items:
        later = trace.rows[(trace.rows["what"] == What.CLAIMED) & (trace.rows["item"] >= ledger.kept)]
    counts = {
        state: count_up_to(ends_ns[(claims == claim) & ~misreported])
        + count_up_to(later["time_ns"][later["detail"] == claim])
        for state, claim in (("succeeded", Claim.DONE), ("failed", Claim.FAILED), ("skipped", Claim.SKIPPED))
    }
    if trace.summed and ledger.kept < ledger.items:
        # A long trace omits most successes, and only counts them in `summed`. That count covers items with
        # and without a row in the ledger, so it replaces the count above.
        done = trace.rows[(trace.rows["what"] == What.CLAIMED) & (trace.rows["detail"] == Claim.DONE)]
        counts["succeeded"] = count_up_to(done["time_ns"]) + trace.summed.done_by(times_ns, outcome.end_ns)
        counts["succeeded"] -= count_up_to(ends_ns[misreported & (claims == Claim.DONE)])
    counts["damaged"] = count_up_to(ends_ns[misreported])
    lost_ns = lost_times_ns(trace)
    is_lost = lost_ns >= 0
    counts["vanished"] = count_up_to(lost_ns[is_lost])
    stops_ns = np.maximum(starts_ns, np.where(is_lost, lost_ns, ends_ns))
    counts["running"] = count_up_to(starts_ns[started]) - count_up_to(
        stops_ns[started & ((claims > 0) | is_lost)]
    )
    counts["waiting"] = np.maximum(ledger.items - np.sum(list(counts.values()), axis=0), 0)
    return counts
