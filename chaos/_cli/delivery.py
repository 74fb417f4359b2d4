"""The files that `sweep` and `explore` write."""

from collections.abc import Callable, Iterable
from pathlib import Path

from chaos._campaign.search_results import Stored
from chaos._cli import reports


def deliver(
    results: Stored,
    json_path: Path | None,
    html_path: Path | None,
    write_more: Callable[[], None] | None = None,
    problems: Iterable[str] = (),
) -> None:
    """Writes the files, with the slow HTML last. Raises HarnessError with every failure, and `problems`."""
    reports.in_turn(
        lambda: reports.write_json(results, json_path),
        *filter(None, [write_more]),
        lambda: reports.write_html(results, html_path),
        problems=problems,
    )
