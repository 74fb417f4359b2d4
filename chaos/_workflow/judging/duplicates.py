"""The check `no-duplicates`: finds an effect that jobs made more often than in the baseline.

Only attempts that succeeded count, since work that failed has to be done again. Work that is only shared
out otherwise, as in halves or in more links of a chain, writes no more bytes, or else writes other things.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence

from chaos._workflow.judging.effects import Effects, Success

_NEARLY_ALL = 0.9  # of an effect's bytes; a date or an id in it may change its length
_MOST = 0.75  # of another attempt's time and bytes; a job that takes less has found some of its work done


def duplicate(run: Effects, baseline: Effects) -> str | None:
    """The evidence, or None."""
    ours, theirs = _by_name(run.successes), _by_name(baseline.successes)
    surplus = {name for name in ours if name in theirs and _is_surplus(name, ours[name], theirs[name])}
    fresh = [attempt for attempt in run.successes if not _carries_on(attempt, run, baseline)]

    # An attempt did again all that another had done.
    for key in (_by_contents, _by_work):
        known = set(map(key, baseline.successes))
        usual = _repeats((one for one in baseline.successes if not _carries_on(one, baseline, baseline)), key)
        for sort, alike in _repeats(fresh, key).items():
            names = sorted(alike[0].effects)
            if (
                names
                and sort in known
                and surplus.issuperset(names)
                and len(alike) > max(len(usual[sort]), 1)
            ):
                name = next((name for name in names if name in baseline.products), names[0])
                return _evidence(name, alike, len(ours[name]), len(theirs[name]))

    # Or it made a product again, whatever else it did.
    for name, writers in _by_name(fresh).items():
        if name in surplus and name in baseline.products and len(theirs[name]) == 1:
            whole = [attempt for attempt in writers if _does_as_much(attempt, theirs[name][0], name)]
            if len(whole) > 1:
                return _evidence(name, whole, len(whole), 1)
    return None


def _by_name(attempts: Iterable[Success]) -> dict[str, list[Success]]:
    writers = defaultdict(list)
    for attempt in attempts:
        for name in attempt.effects:
            writers[name].append(attempt)
    return writers


def _by_contents(attempt: Success) -> Hashable:
    return frozenset((name, effect.content) for name, effect in attempt.effects.items())


def _by_work(attempt: Success) -> Hashable:
    """The same script may write other numbers each time, such as that of a receipt."""
    return frozenset((name, effect.words) for name, effect in attempt.effects.items()), attempt.work


def _repeats(
    attempts: Iterable[Success], key: Callable[[Success], Hashable]
) -> dict[Hashable, list[Success]]:
    """Those with the same key. One that leaves a mark that the first did not has done something new."""
    groups: dict[Hashable, list[Success]] = defaultdict(list)
    for attempt in attempts:
        if not (groups[key(attempt)] and attempt.leaves_mark):
            groups[key(attempt)].append(attempt)
    return groups


def _is_surplus(name: str, ours: Sequence[Success], theirs: Sequence[Success]) -> bool:
    usual = [attempt.effects[name].size for attempt in theirs]
    more = sum(attempt.effects[name].size for attempt in ours) - sum(usual)
    return more >= _NEARLY_ALL * min(usual)


def _carries_on(attempt: Success, run: Effects, baseline: Effects) -> bool:
    """Whether it is a link of a chain.

    A job that adds to a counter again also reads what its forerunner wrote. But a checkpoint ends as in the
    baseline, or else a job that does something else takes it over.
    """
    return attempt.is_resubmitted or any(
        None in (states := (run.states.get(name), baseline.states.get(name)))
        or states[0] == states[1]
        or run.readers[name] != {frozenset(attempt.effects)}
        for name in attempt.resumed_from
    )


def _does_as_much(attempt: Success, usual: Success, name: str) -> bool:
    sizes = [sum(effect.size for effect in one.effects.values()) for one in (attempt, usual)]
    return (
        attempt.effects[name].content == usual.effects[name].content
        and attempt.effects[name].size >= _NEARLY_ALL * usual.effects[name].size
        and attempt.length_ns >= _MOST * usual.length_ns
        and sizes[0] >= _MOST * sizes[1]
    )


def _evidence(name: str, attempts: Sequence[Success], times: int, expected: int) -> str:
    path, jobs = attempts[-1].effects[name].path, ", ".join(attempt.name for attempt in attempts[-4:])
    return f"{path} was written by {times:,} jobs that succeeded, and by {expected:,} in the baseline: {jobs}"
