"""The checks that compare what the system reported with what the kernel knows to have happened."""

from collections.abc import Callable

from chaos._checks.base import Baseline, Check, ItemCheck, some
from chaos._core.records.ledger import Claim, ItemState
from chaos._engine.outcome import Outcome

# Plain integers: arithmetic on enum members would cost more than the checks themselves.
_CLAIM, _EFFECTS, _ONCE = int(ItemState.CLAIM_MASK), int(ItemState.EFFECT_MASK), int(ItemState.ONE_EFFECT)
_FLAWED, _STARTED, _DONE = int(ItemState.IS_FLAWED), int(ItemState.IS_STARTED), int(Claim.DONE)
_EARLY = int(ItemState.WAS_EARLY)
# Each way in which a claim can be false, with a test for it on an item's `ItemState` byte. A claim above
# _DONE is FAILED or SKIPPED. The _EFFECTS bits count how often the item's work took effect.
_LIES: dict[str, Callable[[int], object]] = {
    "reported as done, with a damaged or missing result": lambda state: (
        state & _CLAIM == _DONE and state & _FLAWED
    ),
    "reported as done, but never done": lambda state: state & (_CLAIM | _EFFECTS | _FLAWED) == _DONE,
    "reported as done too early": lambda state: state & _EARLY,
    "really done, but not reported so": lambda state: (
        state & _CLAIM > _DONE and state & _EFFECTS and not state & _FLAWED
    ),
}
# The violating state bytes are precomputed, so that a passing run costs only one set operation.
_UNTRUTHFUL = frozenset(state for test in _LIES.values() for state in range(256) if test(state))
_REPEATED = frozenset(state for state in range(256) if state & _EFFECTS > _ONCE)


def _of_all(count: int, run: Outcome) -> str:
    return f"{count:,} of {some(run.ledger.items, run.item_noun)}"


class NothingLost(ItemCheck):
    """every item is accounted for: succeeded, failed or skipped"""

    def judge(self, run: Outcome, baseline: Baseline) -> str | None:
        if not run.metrics["lost"]:
            return None
        unstarted, first = run.count(lambda state: not state & (_CLAIM | _STARTED))
        begun, first_begun = run.count(lambda state: state & (_CLAIM | _STARTED) == _STARTED)
        if not unstarted:
            name = run.item_name(first_begun)
            return f"{_of_all(begun, run)} began but never ended; first: {name}"
        more = f", and {begun:,} more began but never ended" if begun else ""
        where = f", {run.whereabouts}" if run.whereabouts else ""
        return f"{_of_all(unstarted, run)} never ran{more}; first: {run.item_name(first)}{where}"


class Truthful(ItemCheck):
    """what is reported as done was really done, whole; what really succeeded is not reported as failed"""

    def judge(self, run: Outcome, baseline: Baseline) -> str | None:
        for lie, test in () if _UNTRUTHFUL.isdisjoint(run.tally) else _LIES.items():
            count, first = run.count(test)
            if count:
                return f"{_of_all(count, run)} {lie}; first: {run.item_name(first)}"
        missing = run.missing_products
        return f"{missing[0]} was reported as written, but never was" if missing else None


class NoDuplicates(ItemCheck):
    """no item took effect twice"""

    def judge(self, run: Outcome, baseline: Baseline) -> str | None:
        if _REPEATED.isdisjoint(run.tally):
            return None
        count, first = run.count(_REPEATED.__contains__)
        return f"{_of_all(count, run)} took effect more than once; first: {run.item_name(first)}"


class NoLeaks(Check):
    """no job, slot or node is left held, and no cap is exceeded"""

    def applies(self, run: Outcome) -> bool:
        return bool(run.ledger.gauges)

    def judge(self, run: Outcome, baseline: Baseline) -> str | None:
        found, left = [], []
        for gauge in run.ledger.gauges:
            # A gauge counts something held, such as slots. A negative cap means that it has no limit.
            if 0 <= gauge.cap < gauge.peak:
                found.append(f"{gauge.name} reached {gauge.peak:,}, over the cap of {gauge.cap:,}")
            if gauge.level:
                left.append(f"{gauge.name} {gauge.level:,}")
        if left:
            found.append(f"left at the end: {', '.join(left)}")
        return "; ".join(found) or None
