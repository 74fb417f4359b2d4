"""The exceptions for chaos-sim's own errors, as opposed to failures of the system that it simulates."""

from collections.abc import Iterable

# An error lists all allowed names if there are at most _MOST_LISTED, and else the _NEAREST most similar.
_MOST_LISTED, _NEAREST = 10, 4


class InputError(ValueError):
    """Bad input. Each of `problems` names a place (file, and key or line) and a cause."""

    def __init__(self, *problems: str) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(self.problems)


class HarnessError(RuntimeError):
    """A run could not be judged. The message says all that the user needs; no traceback is shown."""


def unknown(what: str, name: object, allowed: Iterable[str]) -> str:
    """The error message for a name that is not allowed, with the closest match and the allowed names."""
    import difflib

    names = list(allowed)
    lowered = {known.lower(): known for known in names}

    def nearest(count: int, cutoff: float) -> list[str]:
        return [lowered[one] for one in difflib.get_close_matches(str(name).lower(), lowered, count, cutoff)]

    # difflib scores likeness from 0 to 1. A name that scores below 0.55 is not suggested.
    text = f"unknown {what} {name!r};" + "".join(f" did you mean {one!r}?" for one in nearest(1, 0.55))
    if len(names) <= _MOST_LISTED:
        return f"{text} allowed: {', '.join(names) or 'none'}"
    return f"{text} the nearest of {len(names):,}: {', '.join(nearest(_NEAREST, 0))}"
