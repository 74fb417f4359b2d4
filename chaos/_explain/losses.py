"""Finds when and why a model lost items, or gave them up as failed or skipped."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from chaos._core.records.ledger import Claim, ItemState
from chaos._explain.trace import Trace, once_per_trace

# A call of `Outcome.lost_at` may scan all the items. The calls are limited so that they scan about
# `_SCAN_BUDGET` items in all, but their number stays between the other two limits.
_SCAN_BUDGET, _FEWEST_CALLS, _MOST_CALLS = 200_000_000, 100, 20_000


class Loss(NamedTuple):
    """The items that were lost, failed or were skipped for one reason."""

    fate: str  # "lost", "failed" or "skipped"
    reason: str
    items: NDArray[np.intp]
    times_ns: NDArray[np.int64]  # for each item
    is_exact: bool = True  # false if it is estimated from a sample


@once_per_trace
def lost(trace: Trace) -> list[Loss]:
    """The items that the system never accounted for, and that vanished at a known time."""
    outcome = trace.outcome
    if outcome.lost_at is None:
        return []
    unclaimed = np.flatnonzero(outcome.states & ItemState.CLAIM_MASK == Claim.UNCLAIMED)
    calls = min(max(_SCAN_BUDGET // outcome.ledger.items, _FEWEST_CALLS), _MOST_CALLS)
    # If there are more items than calls, the first of every `stride` items stands for them all.
    stride = max(-(-len(unclaimed) // calls), 1)
    answers = [outcome.lost_at(item) or ("", -1) for item in unclaimed[::stride].tolist()]
    answer_of_item = np.arange(len(unclaimed)) // stride
    times_ns = np.array([time_ns for _, time_ns in answers], np.int64)[answer_of_item]
    found = []
    for reason in dict.fromkeys(reason for reason, _ in answers if reason):
        chosen = np.array([answer[0] == reason for answer in answers])[answer_of_item]
        found.append(Loss("lost", reason, unclaimed[chosen], times_ns[chosen], stride == 1))
    return found


def lost_times_ns(trace: Trace) -> NDArray[np.int64]:
    """For each item that has a row in the ledger, when it was lost, or -1."""
    times_ns = np.full(trace.outcome.ledger.kept, -1, np.int64)
    for loss in lost(trace):
        times_ns[loss.items] = loss.times_ns
    return times_ns


def given_up(trace: Trace, most: int) -> list[Loss]:
    """The items that the system reported as failed or skipped, for the `most` commonest causes of each."""
    outcome, found = trace.outcome, []
    claims = outcome.states & ItemState.CLAIM_MASK
    causes = np.frombuffer(outcome.ledger.cause_table, np.int32, len(claims))
    for fate, claim in (("failed", Claim.FAILED), ("skipped", Claim.SKIPPED)):
        distinct, counts = np.unique(causes[claims == claim], return_counts=True)
        for cause in distinct[np.argsort(-counts, kind="stable")[:most]].tolist():
            items = np.flatnonzero((claims == claim) & (causes == cause))
            found.append(Loss(fate, trace.text(cause), items, outcome.times_ns[items, 1]))
    return found
