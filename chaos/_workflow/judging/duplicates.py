"""The check `no-duplicates`: finds a side effect that jobs made more often than in the baseline.

Only attempts that succeeded count, since work that failed has to be done again. Work that is only split
differently, as into two smaller jobs or a longer chain of jobs that resubmit themselves, is no duplicate: it
writes no more bytes in all, or writes different contents. effects.py defines the terms used here.
"""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence

from chaos._workflow.judging.effects import Effects, Success
from chaos._workflow.judging.noise import differ_by_chance

# Writing this share of an effect's bytes again is a repeat. It is below 1, since dates and ids vary in size.
_NEARLY_ALL = 0.9
# A job with less than this share of the baseline job's time or bytes is taken to have skipped finished work.
_MOST = 0.75


def duplicate(run: Effects, baseline: Effects) -> tuple[str, str] | None:
    """The evidence of a duplicated effect and the file that it is in, or None."""
    polls = _polls(baseline)
    # The run's attempts and the baseline's, without those that only poll or continue earlier work.
    fresh, usual = (
        [one for one in own.successes if not (_routine(one) in polls or _carries_on(one, own, baseline))]
        for own in (run, baseline)
    )
    ours, theirs = _by_name(run.successes), _by_name(baseline.successes)
    # The files to which the run's jobs wrote at least one job's worth of bytes more than the baseline's.
    surplus = {
        name
        for name in ours.keys() & theirs.keys()
        if _is_surplus(*([one.effects[name].size for one in own[name]] for own in (ours, theirs)))
    }

    # First case: a job repeated all the effects of another.
    known, allowed = set(map(_contents, baseline.successes)), _repeats(usual, _contents)
    for contents, alike in _repeats(fresh, _contents).items():
        names = sorted(alike[0].effects)
        expected = max(len(allowed[contents]), 1)
        if names and contents in known and surplus.issuperset(names) and len(alike) > expected:
            return _evidence(alike, expected, baseline.products)

    # Second case: a job wrote an output, or another job's input, a second time, whatever else it did.
    for name, writers in _by_name(fresh).items():
        if name in surplus and name in baseline.products and len(theirs[name]) == 1:
            whole = [one for one in writers if _does_as_much(one, theirs[name][0], name)]
            if len(whole) > 1:
                return _evidence(whole, 1, {name})

    # Third case: a script wrote the same again except for a number or a random name, such as a receipt's.
    sizes = [defaultdict[Hashable, list[int]](list) for _ in range(2)]
    for by_work, own in zip(sizes, (run, baseline), strict=True):
        for one in own.successes:
            by_work[one.work].append(_size(one))
    allowed = _repeats(usual, _work)
    for work, alike in _repeats(fresh, _work).items():
        if (models := allowed[work]) and models[0].effects and _is_surplus(sizes[0][work], sizes[1][work]):
            again, before = ([one for one in own if _resembles(one, models[0])] for own in (alike, models))
            if len(again) > len(before):
                return _evidence(again, len(before), baseline.products)
    return None


def _by_name(attempts: Iterable[Success]) -> dict[str, list[Success]]:
    writers = defaultdict(list)
    for attempt in attempts:
        for name in attempt.effects:
            writers[name].append(attempt)
    return writers


def _contents(attempt: Success) -> Hashable:
    return frozenset((name, effect.content) for name, effect in attempt.effects.items())


def _work(attempt: Success) -> Hashable:
    return attempt.work


def _routine(attempt: Success) -> Hashable:
    return attempt.work, _contents(attempt)


def _polls(baseline: Effects) -> set[Hashable]:
    """The baseline's polling jobs: those that run repeatedly, each time only to replace a status file."""
    counts = Counter(
        _routine(one)
        for one in baseline.successes
        if not one.resumed_from
        and baseline.products.isdisjoint(one.effects)
        and all(effect.content is None for effect in one.effects.values())
    )
    return {routine for routine, count in counts.items() if count > 1}


def _size(attempt: Success) -> int:
    return sum(effect.size for effect in attempt.effects.values())


def _resembles(attempt: Success, model: Success) -> bool:
    """Whether two attempts wrote the same files and first lines, apart from random names and numbers."""
    return len(attempt.effects) == len(model.effects) and all(
        differ_by_chance(os.fsencode(ours), os.fsencode(theirs), in_numbers_too=False)
        and differ_by_chance(
            attempt.effects[ours].first_line, model.effects[theirs].first_line, in_numbers_too=True
        )
        for ours, theirs in zip(sorted(attempt.effects), sorted(model.effects), strict=True)
    )


def _repeats(
    attempts: Iterable[Success], key: Callable[[Success], Hashable]
) -> dict[Hashable, list[Success]]:
    """Groups the attempts by key. A repeat that creates a marker file did new work, and is left out."""
    groups: dict[Hashable, list[Success]] = defaultdict(list)
    for attempt in attempts:
        if not (groups[key(attempt)] and attempt.leaves_mark):
            groups[key(attempt)].append(attempt)
    return groups


def _is_surplus(sizes: Sequence[int], usual: Sequence[int]) -> bool:
    """Whether the run wrote more than the baseline by as much as one job writes."""
    return sum(sizes) - sum(usual) >= _NEARLY_ALL * min(usual)


def _carries_on(attempt: Success, run: Effects, baseline: Effects) -> bool:
    """Whether the attempt continues earlier work, as a link of a chain does.

    Reading what an earlier attempt wrote is not enough: so does a job that wrongly adds to a counter again.
    The attempt must have submitted its own script again, or have read a file that passes for a checkpoint.
    A file passes for one if its final contents are as in the baseline or are unknown, or if it is also read
    by a job that writes other files.
    """
    return attempt.is_resubmitted or any(
        None in (states := (run.states.get(name), baseline.states.get(name)))
        or states[0] == states[1]
        or run.readers[name] != {frozenset(attempt.effects)}
        for name in attempt.resumed_from
    )


def _does_as_much(attempt: Success, usual: Success, name: str) -> bool:
    """Whether the attempt redid the work of the baseline's attempt `usual` on the file `name` in full."""
    return (
        attempt.effects[name].content == usual.effects[name].content
        and attempt.effects[name].size >= _NEARLY_ALL * usual.effects[name].size
        and attempt.length_ns >= _MOST * usual.length_ns
        and _size(attempt) >= _MOST * _size(usual)
    )


def _evidence(attempts: Sequence[Success], expected: int, products: Collection[str]) -> tuple[str, str]:
    effects = attempts[-1].effects
    path = effects[min(effects, key=lambda name: (name not in products, name))].path
    jobs = ", ".join(attempt.name for attempt in attempts[-4:])
    return f"{len(attempts):,} jobs wrote the same to {path}, and {expected:,} in the baseline: {jobs}", path
