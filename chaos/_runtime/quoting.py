"""Quotes the last lines that a program has printed, for a check's evidence.

The argument `portable` is `World.portable`, which hides secrets and makes the run's paths relative.
"""

import os
from collections.abc import Callable, Iterable
from pathlib import Path

from chaos._runtime.supervisor.layer import Layer

TAIL_BYTES = 16_000
LONGEST_LINE = 300


def lines_of(data: bytes, portable: Callable[[str], str]) -> list[str]:
    return [line.rstrip() for line in portable(data.decode("utf-8", "replace")).splitlines() if line.strip()]


def last_lines(descriptor: int, portable: Callable[[str], str]) -> list[str]:
    start = max(os.fstat(descriptor).st_size - TAIL_BYTES, 0)
    return lines_of(os.pread(descriptor, TAIL_BYTES, start), portable)


def quoted(lines: Iterable[str]) -> str:
    return "".join(f"\n  | {line[:LONGEST_LINE]}" for line in lines)


def quoted_file(layer: Layer, portable: Callable[[str], str], path: Path, count: int = 6) -> str:
    """The end of one of the run's files. It is empty if there is none."""
    status = layer.status(path)
    if not (status and status.is_file and os.access(status.backing, os.R_OK)):
        return ""
    with status.backing.open("rb") as file:
        return quoted(last_lines(file.fileno(), portable)[-count:])
