"""Finds the line of a scenario file on which a key is set, for error messages.

tomllib reports no positions, so the file is parsed again, one statement at a time.
"""

import itertools
import re
import tomllib
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from chaos import _limits
from chaos._text import read_text

Parts = tuple[str, ...]
_MOST_TRIES = 200  # how many candidate last lines are tried for one multi-line statement


class Source:
    """The first line of each key and table in a file that is valid TOML."""

    def __init__(self, path: Path) -> None:
        self._lines: dict[Parts, int] = {}
        table: Parts = ()
        repeats: Counter[Parts] = Counter()
        text = read_text(path, _limits.SCENARIO_BYTES) if path.is_file() else ""  # a pipe is empty by now
        for number, lines, parsed in _statements(text.replace("\N{NO-BREAK SPACE}", " ").split("\n")):
            keys = list(_keys(parsed, ()))
            if (opening := lines[0].lstrip()).startswith("["):
                table = keys[-1]
                if opening.startswith("[["):
                    repeats[table] += 1
                    table = (*table, str(repeats[table] - 1))
                keys = [table[:length] for length in range(1, len(table) + 1)]
            else:
                keys = [table + key for key in keys]
            # If an array has one inline table on each line, point to the line of the element, not of the
            # array.
            members = [number + at for at, line in enumerate(lines) if line.lstrip().startswith("{")]
            for key in keys:
                index = next((int(part) for part in key[len(table) :] if part.isdecimal()), len(members))
                self._lines.setdefault(key, members[index] if index < len(members) else number)

    def line_of(self, key: str) -> int | None:
        """The line that sets a dotted key.

        If the file lacks the key, the line of its nearest enclosing table.
        """
        parts = _parts(key)
        return next(filter(None, (self._lines.get(parts[:end]) for end in range(len(parts), 0, -1))), None)


def _parts(key: str) -> Parts:
    """The key's parts without case or quotes, since a site may be spelt "a.b" or a.b."""
    return tuple(re.findall(r"[\w-]+", key.lower()))


def _keys(value: Any, above: Parts) -> Iterator[Parts]:
    is_of_tables = isinstance(value, list) and any(isinstance(one, dict) and one for one in value)
    for name, member in (
        value.items() if isinstance(value, dict) else enumerate(value if is_of_tables else ())
    ):
        parts = _parts(str(name)) or ("",)
        yield from (above + parts[:length] for length in range(1, len(parts) + 1))
        yield from _keys(member, above + parts)


def _statements(lines: list[str]) -> Iterator[tuple[int, list[str], dict[str, Any]]]:
    """Each header or assignment: the number of its first line, its lines, and what they say."""
    start = 0
    while start < len(lines):
        # A statement of several lines can end only on a line that closes an array or a string.
        closing = (
            end for end in range(start + 2, len(lines) + 1) if re.search(r"""]|\"{3}|'{3}""", lines[end - 1])
        )
        may_go_on = re.search(r"""=.*(\[|\"{3}|'{3})""", lines[start])
        ends = itertools.chain([start + 1], closing if may_go_on else ())
        parsed, length = {}, 1
        for end in itertools.islice(ends, _MOST_TRIES):
            with suppress(ValueError):
                parsed, length = tomllib.loads("\n".join(lines[start:end]) + "\n"), end - start
                break
        if parsed:
            yield start + 1, lines[start : start + length], parsed
        start += length
