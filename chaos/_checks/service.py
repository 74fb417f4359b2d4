"""The optional checks of service quality: blast radius, time to recover, and bounds on metrics."""

from chaos._checks.base import Baseline, Check, ItemCheck, some
from chaos._core.kernel.clock import Ending
from chaos._core.records.ledger import Claim, ItemState, ResourceState
from chaos._engine.outcome import STATUSES, Outcome
from chaos._numpy import np
from chaos._units import format_duration, format_metric

_CLAIM, _TOUCHED, _FLAWED = int(ItemState.CLAIM_MASK), int(ItemState.IS_TOUCHED), int(ItemState.IS_FLAWED)
_DONE, _HIT, _HARMED = int(Claim.DONE), int(ResourceState.WAS_HIT), int(ResourceState.WAS_HARMED)


def _is_collateral(state: int) -> bool:
    """Whether no fault touched the item, and yet it is not claimed as done with a whole result."""
    return not state & _TOUCHED and state & (_CLAIM | _FLAWED) != _DONE


def _failed_without_fault(state: int) -> bool:
    return state & (_TOUCHED | _CLAIM) == Claim.FAILED


class BlastRadius(ItemCheck):
    """at most `max` items or resources that no fault touched fare worse than in a run without faults"""

    def __init__(self, max: int) -> None:
        self.most = max

    def judge(self, run: Outcome, baseline: Baseline) -> str | None:
        suffering, first = run.count(_is_collateral)
        harmed = np.flatnonzero(run.resource_states & (_HIT | _HARMED) == _HARMED)
        if suffering + len(harmed) <= self.most:
            return None  # within the limit, so the baseline need not be run
        clean = baseline()
        if clean.count(_is_collateral)[0]:
            suffering, first = _worse_items(run, clean, suffering)
        harmed = np.setdiff1d(harmed, np.flatnonzero(clean.resource_states & _HARMED))
        if suffering + len(harmed) <= self.most:
            return None
        counts = [
            some(n, noun) for n, noun in ((suffering, run.item_noun), (len(harmed), run.resource_noun)) if n
        ]
        example = (
            f"{run.item_name(first)}, {_status(run, first)}"
            if suffering
            else run.resource_name(int(harmed[0]))
        )
        many = " and ".join(counts)
        return f"{many} that no fault touched fared worse (at most {self.most:,} may); first: {example}"


def _status(run: Outcome, item: int) -> str:
    state = next((state for state, (_, first) in run.tally.items() if first == item), None)
    claim = (int(run.states[item]) if state is None else state) & _CLAIM
    return "with a damaged result" if claim == _DONE else STATUSES[claim]


def _worse_items(run: Outcome, clean: Outcome, suffering: int) -> tuple[int, int]:
    """The number of untouched items that fare worse than in the baseline (`clean`), and the first of them.

    `suffering` counts all untouched items that did badly in `run`. A long stream keeps ledger rows only for
    its first items, so the rest are compared by their totals.
    """
    states, clean_states = run.states, clean.states
    # Each run numbers its items in its own order.
    if run.item_ids is not None and run.item_ids != clean.item_ids:
        by_id = dict(zip(clean.item_ids or (), clean_states, strict=False))
        clean_states = np.array([by_id.get(one, 0) for one in run.item_ids], np.uint8)
    shared = min(len(states), len(clean_states))
    bad = (states & _TOUCHED == 0) & (states & (_CLAIM | _FLAWED) != _DONE)
    well = clean_states & (_CLAIM | _FLAWED) == _DONE
    worse = np.flatnonzero(bad[:shared] & well[:shared])
    unrowed = 0
    if run.ledger.kept < run.ledger.items:
        unrowed = suffering - int(bad.sum()) - (clean.count(_is_collateral)[0] - int((~well).sum()))
    return len(worse) + max(unrowed, 0), int(worse[0]) if len(worse) else run.count(_is_collateral)[1]


class Recovers(Check):
    """progress is back `within` a time of the last fault"""

    def __init__(self, within: int) -> None:
        self.within_ns = within

    def applies(self, run: Outcome) -> bool:
        return run.ledger.items > 0 and run.ledger.last_hit_ns >= 0 and not self._had_nothing_left(run)

    def _had_nothing_left(self, run: Outcome) -> bool:
        """Whether the run finished so soon after the last fault that recovery cannot be judged.

        That is so if nothing succeeded after the fault, and the last item was settled before the fault or
        within `within_ns` of it. In the second case, a failed item that no fault touched still counts against
        the run.
        """
        ledger = run.ledger
        if ledger.recovered_ns >= 0 or run.ending != Ending.FINISHED or ledger.open:
            return False
        gap_ns = ledger.last_claim_ns - min(ledger.last_hit_ns, run.end_ns)
        return gap_ns < 0 or (gap_ns <= self.within_ns and not run.count(_failed_without_fault)[0])

    def judge(self, run: Outcome, baseline: Baseline) -> str | None:
        ledger = run.ledger
        last_hit_ns, back_ns = min(ledger.last_hit_ns, run.end_ns), ledger.recovered_ns
        if back_ns >= 0 and back_ns - last_hit_ns <= self.within_ns:
            return None
        last, allowed = format_duration(last_hit_ns), format_duration(self.within_ns)
        if ledger.recovered_ns < 0:
            end = format_duration(run.end_ns)
            return f"no {run.item_noun} succeeded from the last fault, at {last}, to the end, at {end}"
        gap = format_duration(back_ns - last_hit_ns)
        return f"the last fault was at {last}, and the first success came {gap} later; allowed: {allowed}"


class Bounds(Check):
    """each named metric is within `min` and `max`"""

    def __init__(self, **bounds: tuple[float | None, float | None]) -> None:
        self.bounds = bounds

    def applies(self, run: Outcome) -> bool:
        return bool(self.bounds)

    def judge(self, run: Outcome, baseline: Baseline) -> str | None:
        return "; ".join(self.breaches(run).values()) or None

    def breaches(self, run: Outcome) -> dict[str, str]:
        """The evidence for each metric that is not within its bounds."""
        found = {}
        for metric, (least, most) in self.bounds.items():
            value = run.metrics.get(metric)
            if value is None or value != value:
                found[metric] = f"{metric} was not measured"
            elif least is not None and value < least:
                found[metric] = _beyond(metric, value, "below the minimum", least)
            elif most is not None and value > most:
                found[metric] = _beyond(metric, value, "above the maximum", most)
        return found


def _beyond(metric: str, value: float, side: str, bound: float) -> str:
    shown = format_metric(metric, value), format_metric(metric, bound)
    if shown[0] == shown[1]:
        shown = repr(value), repr(bound)
    return f"{metric} is {shown[0]}, {side} of {shown[1]}"
