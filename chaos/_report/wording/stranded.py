"""Why work never ran: what an item was waiting for when the run ended."""

from collections.abc import Iterator

import numpy as np

from chaos._checks.base import some
from chaos._core.kernel.clock import Ending
from chaos._core.records.ledger import Claim, ItemState, ResourceState
from chaos._engine.outcome import Outcome
from chaos._explain.trace import Trace
from chaos._report.wording.text import listed
from chaos._units import format_duration

_MOST_NAMED = 3  # the most resources that a sentence names
_ENDED_FIRST = {Ending.ABORTED: "the run was aborted first", Ending.OUT_OF_TIME: "the time limit came first"}


def first_never_run(outcome: Outcome) -> int:
    """The index of the first item that was lost without ever starting, or -1."""
    return outcome.count(
        lambda state: state & (ItemState.CLAIM_MASK | ItemState.IS_STARTED) == Claim.UNCLAIMED
    )[1]


def why_never_run(trace: Trace, item: int) -> str:
    """A sentence on what an item that never began was waiting for."""
    outcome = trace.outcome
    reasons = [place] if (place := outcome.locate(item)) else []
    blocker = _blocker(outcome, item)
    if blocker != item:
        has_begun = outcome.states[blocker] & ItemState.IS_STARTED
        fate = "began and never ended" if has_begun else f"never ran either ({outcome.locate(blocker)})"
        reasons = [f"it depends on {outcome.item_name(blocker)}, which {fate}"]
    if ended := _ENDED_FIRST.get(Ending(outcome.ending)):
        reasons.append(ended)
    if outcome.ending != Ending.ABORTED and not (blocker != item and has_begun):
        reasons += _what_is_missing(trace)
    return f"{outcome.item_name(item)} is never run" + (f": {'; '.join(reasons)}" if reasons else "")


def _blocker(outcome: Outcome, item: int) -> int:
    """The unfinished ancestor that blocks the item, or the item itself if all its parents have ended."""
    workload = outcome.workload
    if workload is None or workload.parents is None or workload.parent_offsets is None:
        return item
    offsets, parents, states = workload.parent_offsets, workload.parents, outcome.states
    while True:
        own = parents[offsets[item] : offsets[item + 1]]
        parent = next((int(one) for one in own if not states[one] & ItemState.CLAIM_MASK), None)
        if parent is None:
            return item
        item = parent


def _what_is_missing(trace: Trace) -> Iterator[str]:
    """The resources that are out of use at the end, and the work that still holds others."""
    outcome, states = trace.outcome, trace.outcome.resource_states
    gone = np.flatnonzero(states & (ResourceState.IS_QUARANTINED | ResourceState.IS_CRASHED)).tolist()
    if gone:
        why = ["quarantined" if states[one] & ResourceState.IS_QUARANTINED else "crashed" for one in gone]
        named = [f"{outcome.resource_name(one)} ({why[at]})" for at, one in enumerate(gone[:_MOST_NAMED])]
        named += [f"{len(gone) - _MOST_NAMED:,} more"] * (len(gone) > _MOST_NAMED)
        total = some(trace.kind.resource_count(trace.variant.plan) or len(states), outcome.resource_noun)
        yield f"{len(gone):,} of {total} {'is' if len(gone) == 1 else 'are'} out of use: {listed(named)}"
    if holders := [one for one in outcome.unfinished if min(one.item, one.resource) >= 0]:
        first = holders[0]
        held = f"{outcome.resource_name(first.resource)} since {format_duration(first.since_ns)}"
        yield f"{outcome.item_name(first.item)} has held {held}"
