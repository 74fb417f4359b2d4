"""Writes a result's files. Reports come after the verdict and the JSON, so that they can lose neither."""

import sys
from collections.abc import Callable, Iterable
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

from chaos._cli import common
from chaos._errors import HarnessError
from chaos._output import whole_file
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
    if common.is_stdout(path):
        common.echo([json_text(result).rstrip()])
    elif path:
        with whole_file(path) as file:
            file.write(json_text(result))


def write_html(result: "Stored", path: Path | None, may_run_code: bool = True) -> None:
    """Writes the HTML report, for whose charts a run of each variant is replayed."""

    def draw() -> str:
        from chaos._report.html import page

        with redirect_stdout(sys.stderr):  # standard output may be carrying the JSON
            return page(result, may_run_code)

    _write(path, draw)


def write_junit(result: "Stored", path: Path | None) -> None:
    def draw() -> str:
        from chaos._report.export.junit import junit_text

        return junit_text(result)

    _write(path, draw)


def write_markdown(result: "Stored", path: Path | None) -> None:
    def draw() -> str:
        from chaos._report.export.markdown import markdown_text

        return markdown_text(result)

    _write(path, draw)


def _write(path: Path | None, draw: Callable[[], str]) -> None:
    if path is None:
        return
    try:
        text = draw()
    except Exception as error:
        raise HarnessError(
            f"{path}: the report could not be made, but the verdict stands: {type(error).__name__}: {error}"
        ) from error
    with whole_file(path) as file:
        file.write(text)
