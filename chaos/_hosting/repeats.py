"""Implements `system.twice`, which checks determinism by running one seed twice and comparing the events."""

from itertools import zip_longest

from chaos._errors import HarnessError


def require_alike(first: list[str], second: list[str]) -> None:
    """Compares two runs, given a line for each event of each, and raises at the first difference."""
    for number, (one, other) in enumerate(zip_longest(first, second, fillvalue="nothing"), 1):
        if one != other:
            raise HarnessError(
                f"two runs of one seed differ at event {number:,}; look for threads, sets of objects, "
                f"process ids or state kept in files\n  first:  {one}\n  second: {other}"
            )
