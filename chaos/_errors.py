"""The two ways in which chaos-sim itself can fail, as opposed to the system it simulates."""

from collections.abc import Iterable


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
    """The wording for any name that is not on a list: the nearest match, and the list."""
    import difflib

    names = list(allowed)
    lowered = {known.lower(): known for known in names}
    near = difflib.get_close_matches(str(name).lower(), lowered, n=1, cutoff=0.55)
    hint = f" did you mean {lowered[near[0]]!r}?" if near else ""
    listed = ", ".join(names[:40]) + (", ..." if len(names) > 40 else "")
    return f"unknown {what} {name!r};{hint} allowed: {listed or 'none'}"
