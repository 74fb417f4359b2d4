"""Writes the output files of --json, --html, --junit and the like. A path of None writes nothing.

Commands print the verdict and write the JSON first, so that a report which fails loses neither.
"""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from chaos._cli import common, progress
from chaos._errors import HarnessError
from chaos._report import files
from chaos._report.export.tables import json_text

if TYPE_CHECKING:
    from chaos._campaign.search_results import Stored


def in_turn(*writers: Callable[[], object], problems: Iterable[str] = ()) -> None:
    """Runs each writer even if an earlier one fails, then raises their errors along with `problems`."""
    problems = list(problems)
    for write in writers:
        try:
            write()
        except HarnessError as error:
            problems.append(str(error))
    if problems:
        raise HarnessError("\n".join(problems))


def write_json(result: "Stored", path: Path | None) -> None:
    write_text(path, lambda: json_text(result))


def write_text(path: Path | None, make: Callable[[], str]) -> None:
    """Writes an output that may be a file or standard output."""
    if common.is_stdout(path):
        common.echo([make().removesuffix("\n")])
    else:
        write(path, lambda place: files.write_text(place, make()))


def write_html(result: "Stored", path: Path | None, may_run_code: bool = True) -> None:
    write(path, lambda place: files.write_html(result, place, may_run_code))


def write_junit(result: "Stored", path: Path | None) -> None:
    write(path, partial(files.write_junit, result))


def write_markdown(result: "Stored", path: Path | None) -> None:
    write(path, partial(files.write_markdown, result))


def write(path: Path | None, writer: Callable[[Path], object]) -> None:
    if path is not None:
        with progress.shown(f"writing {path}"):
            writer(path)
