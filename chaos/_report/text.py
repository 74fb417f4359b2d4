"""Plain text for the terminal: users' text made harmless, tables, and commands to paste."""

import re
import shlex
import shutil
import textwrap
import unicodedata
from collections.abc import Iterable, Sequence

import click

# Blue against orange, and never colour alone: every cell also says its state in words.
COLOURS = {"pass": "blue", "fail": "bright_red", "inconclusive": "yellow", "error": "magenta"}
_STYLE = re.compile("\x1b\\[[0-9;]*m")


def harmless(text: object) -> str:
    """Control characters, which could move the cursor or fake a line, are shown as escapes."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(text))


def command(*arguments: object) -> str:
    """A line that a POSIX shell reads back as these arguments."""
    return " ".join(["chaos-sim", *(_quoted(str(argument)) for argument in arguments)])


def _quoted(argument: str) -> str:
    if argument.isprintable():
        return shlex.quote(argument)
    data = argument.encode("utf-8", "surrogateescape")
    return (
        "$'"
        + "".join(chr(byte) if 32 <= byte < 127 and byte not in b"'\\" else f"\\x{byte:02x}" for byte in data)
        + "'"
    )


def width_of(text: str) -> int:
    plain = _STYLE.sub("", text)
    return sum(
        0 if unicodedata.combining(char) else 1 + (unicodedata.east_asian_width(char) in "WF")
        for char in plain
    )


def table(
    rows: Sequence[Sequence[str]], *, headers: int = 1, right: Iterable[int] = (), indent: str = "  "
) -> list[str]:
    """The cells, which may be styled, must be harmless already. `right` lists columns to align right."""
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


def bold(text: str) -> str:
    return click.style(text, bold=True)


def dim(text: str) -> str:
    return click.style(text, dim=True)


def screen_width() -> int:
    return max(shutil.get_terminal_size((110, 24)).columns, 60)


def wrapped(text: str, indent: str = "", later: str | None = None) -> list[str]:
    """Prose, made harmless. Lines after the first start with `later`."""
    return textwrap.wrap(
        harmless(text),
        screen_width(),
        initial_indent=indent,
        subsequent_indent=indent if later is None else later,
        break_on_hyphens=False,
        break_long_words=False,
    )


def hanging(rows: Sequence[tuple[str, str]], indent: str = "  ") -> list[str]:
    """Each term, with its prose wrapped beside it."""
    terms = [harmless(term) for term, _ in rows]
    width, lines = min(max(map(width_of, terms), default=0), 40), []
    for term, (_, prose) in zip(terms, rows, strict=True):
        head = indent + term + " " * max(width - width_of(term), 0) + "  "
        lines += wrapped(prose, head, indent + " " * (width + 2)) or [head.rstrip()]
    return lines


def listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
