"""A generic, greedy shrinker: it simplifies a failing example for as long as a predicate still holds."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

Thing = TypeVar("Thing")
# A pass proposes simpler versions of its argument, the simplest first. Passes must not undo each other.
Pass = Callable[[Thing], Iterable[Thing]]


def shrink(start: Thing, passes: Sequence[Pass[Thing]], holds: Callable[[Thing], bool]) -> Iterator[Thing]:
    """Yields ever simpler versions of `start` for which `holds` is true.

    Each pass is repeated until it makes no progress, and then the next takes over, in a cycle. Shrinking ends
    when every pass in a row has made no progress.
    """
    current, stalled_passes, turn = start, 0, 0
    while stalled_passes < len(passes):
        for candidate in passes[turn % len(passes)](current):
            if holds(candidate):
                current, stalled_passes = candidate, 0
                yield current
                break
        else:
            stalled_passes, turn = stalled_passes + 1, turn + 1


def smaller(number: int, least: int = 1) -> Iterator[int]:
    """Smaller numbers to try: up from `least` in growing steps, and then ever nearer to `number`."""
    tried = least - 1
    while (next_up := max(tried + 1, tried * 3 // 2)) < number:
        yield (tried := next_up)
    while number - tried > 1:
        yield (tried := (tried + number) // 2)


def shorter(members: Sequence[Thing]) -> Iterator[list[Thing]]:
    """Shorter lists to try: the first member, the last, and then the list with ever shorter parts cut out."""
    if len(members) > 1:
        yield from ([members[0]], [members[-1]])
    stretch = len(members) // 2
    while stretch:
        for start in reversed(range(0, len(members), stretch)):
            yield [*members[:start], *members[start + stretch :]]
        stretch //= 2
