"""Tables, wrapped text and colours for the terminal.

No library draws them, since its import would slow the start of every command.
"""

import re
import shutil
import textwrap
import unicodedata
from collections.abc import Iterable, Sequence

import click

from chaos._report.wording.text import harmless

# The colour of each verdict. Blue and red stay apart for colour-blind readers, and every coloured cell also
# says its state in words.
COLOURS = {
    "pass": "blue",
    "fail": "bright_red",
    "expected": "yellow",
    "inconclusive": "cyan",
    "error": "magenta",
}
_STYLE = re.compile("\x1b\\[[0-9;]*m")  # an ANSI escape code for a colour or a style


def width_of(text: str) -> int:
    """The text's width in a terminal's columns. Styles take none, and East Asian wide characters two."""
    plain = _STYLE.sub("", text)
    return sum(
        0 if unicodedata.combining(char) else 1 + (unicodedata.east_asian_width(char) in "WF")
        for char in plain
    )


def table(
    rows: Sequence[Sequence[str]], *, headers: int = 1, right: Iterable[int] = (), indent: str = "  "
) -> list[str]:
    """Lays out a table, whose first `headers` rows are dimmed. The columns in `right` align right.

    Cells may be styled. Their control characters must already be escaped, by `harmless`.
    """
    widths = [max(map(width_of, column)) for column in zip(*rows, strict=True)]
    to_right, lines = set(right), []
    for number, row in enumerate(rows):
        pads = [" " * (width - width_of(cell)) for cell, width in zip(row, widths, strict=True)]
        line = "  ".join(
            pad + cell if column in to_right else cell + pad
            for column, (cell, pad) in enumerate(zip(row, pads, strict=True))
        ).rstrip()
        lines.append(indent + (click.style(line, dim=True) if number < headers else line))
    return lines


def fitted(
    head: Sequence[str] | None, rows: Sequence[Sequence[str]], *, right: Iterable[int] = (), keys: int = 1
) -> list[str]:
    """A table no wider than the screen. Its cells must already be escaped by `harmless`.

    First the headings are broken between words. If that is not enough, the columns that do not fit go on in a
    table below, which repeats the first `keys` columns. A cell that is still too wide is wrapped.
    """
    to_right, room = set(right), screen_width()
    names = [harmless(name) for name in head or ()]
    columns = [list(column) for column in zip(*rows, strict=True)]
    widths = [max(map(width_of, column)) for column in columns]
    heads = [[name] for name in names] or [[] for _ in columns]
    if head and sum(max(width, width_of(name)) + 2 for width, name in zip(widths, names, strict=True)) > room:
        heads = [_broken(name, width) for name, width in zip(names, widths, strict=True)]
    widths = [max([width, *map(width_of, lines)]) + 2 for width, lines in zip(widths, heads, strict=True)]
    # If the key columns take more than half the screen, only the first is repeated.
    keys = keys if sum(widths[:keys]) <= room // 2 else min(keys, 1)
    groups = [list(range(keys))]
    for index in range(keys, len(columns)):
        if len(groups[-1]) > keys and sum(widths[each] for each in groups[-1]) + widths[index] > room:
            groups.append(list(range(keys)))
        groups[-1].append(index)
    lines: list[str] = []
    for group in groups:
        height = max(len(heads[index]) for index in group)
        cells = [[""] * (height - len(heads[index])) + heads[index] + columns[index] for index in group]
        aligned = [place for place, index in enumerate(group) if index in to_right]
        lines += [""] * bool(lines) + table(list(zip(*cells, strict=True)), headers=height, right=aligned)
    return [
        part
        for line in lines
        for part in ([line] if width_of(line) <= room else wrapped(click.unstyle(line), later="      "))
    ]


def _broken(heading: str, width: int) -> list[str]:
    """Splits a heading into lines about as wide as the column's cells. A dotted key breaks after its dots."""
    lines = textwrap.wrap(heading.replace(".", ". "), max(width, 10), break_long_words=False)
    return [line.replace(". ", ".") for line in lines]


def bold(text: str) -> str:
    return click.style(text, bold=True)


def dim(text: str) -> str:
    return click.style(text, dim=True)


def screen_width() -> int:
    return max(shutil.get_terminal_size((110, 24)).columns, 60)


def wrapped(text: str, indent: str = "", later: str | None = None) -> list[str]:
    """Escapes and wraps prose. Lines after the first start with `later`."""
    return textwrap.wrap(
        harmless(text),
        screen_width(),
        initial_indent=indent,
        subsequent_indent=indent if later is None else later,
        break_on_hyphens=False,
        break_long_words=False,
    )


def hanging(rows: Sequence[tuple[str, str]], indent: str = "  ") -> list[str]:
    """A list of definitions: each row is a term, and prose that is wrapped in a column beside it."""
    terms = [harmless(term) for term, _ in rows]
    width, lines = min(max(map(width_of, terms), default=0), 40), []
    for term, (_, prose) in zip(terms, rows, strict=True):
        head = indent + term + " " * max(width - width_of(term), 0) + "  "
        lines += wrapped(prose, head, indent + " " * (width + 2)) or [head.rstrip()]
    return lines
