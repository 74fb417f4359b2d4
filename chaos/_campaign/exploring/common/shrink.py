"""A shrinker that knows nothing of scenarios: only ways to propose something simpler, and a predicate."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

Thing = TypeVar("Thing")
# A pass proposes simpler versions of its argument, the boldest first. Passes must not undo each other.
Pass = Callable[[Thing], Iterable[Thing]]


def shrink(start: Thing, passes: Sequence[Pass[Thing]], holds: Callable[[Thing], bool]) -> Iterator[Thing]:
    """Yields ever simpler things that the predicate holds for, until no pass has one to offer."""
    current, idle, turn = start, 0, 0
    while idle < len(passes):
        for candidate in passes[turn % len(passes)](current):
            if holds(candidate):
                current, idle = candidate, 0
                yield current
                break
        else:
            idle, turn = idle + 1, turn + 1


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
