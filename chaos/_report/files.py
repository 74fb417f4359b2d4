"""Writes a result's files. Each format's code is imported only when it is wanted."""

import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

from chaos._errors import HarnessError
from chaos._output import whole_file
from chaos._report.export import tables

if TYPE_CHECKING:
    from chaos._campaign.search_results import Stored


def write_text(path: Path, text: str) -> None:
    with whole_file(path) as file:
        file.write(text)


def write_json(result: "Stored", path: Path) -> None:
    write_text(path, tables.json_text(result))


def write_rows(path: Path, rows: Sequence[dict[str, Any]]) -> None:
    write_text(path, tables.csv_text(rows))


def write_html(result: "Stored", path: Path, may_run_code: bool = True) -> None:
    """Writes the HTML report. A run of each variant is replayed for its charts."""

    def draw() -> str:
        from chaos._report.html import page

        with redirect_stdout(sys.stderr):  # standard output may be carrying the JSON
            return page(result, may_run_code)

    _write(path, draw)


def write_junit(result: "Stored", path: Path) -> None:
    from chaos._report.export.junit import junit_text

    _write(path, lambda: junit_text(result))


def write_markdown(result: "Stored", path: Path) -> None:
    from chaos._report.export.markdown import markdown_text

    _write(path, lambda: markdown_text(result))


def _write(path: Path, draw: Callable[[], str]) -> None:
    """Writes the text that `draw` makes. If `draw` raises, an earlier file of that name is left as it is."""
    try:
        text = draw()
    except Exception as error:
        raise HarnessError(
            f"{path}: the report could not be made, but the verdict stands: {type(error).__name__}: {error}"
        ) from error
    write_text(path, text)
