"""`chaos-sim list`: the bundled scenarios."""

from collections.abc import Iterator
from pathlib import Path

import click

from chaos._cli import common
from chaos._report.terminal.layout import bold, hanging, wrapped
from chaos._scenario.document import read_document
from chaos._scenario.find import ON_REQUEST, bundled


@click.command("list")
@click.option("--names", is_flag=True, help="Only the names, one a line.")
def command(names: bool) -> None:
    """List the bundled scenarios."""
    scenarios = bundled(everything=True)
    common.echo(scenarios if names else _listing(scenarios))


def _listing(scenarios: dict[str, Path]) -> Iterator[str]:
    """A listing of the scenarios. They are read but not loaded, since their programs may not be installed."""
    folders: dict[Path, list[tuple[str, str]]] = {}
    for name, path in scenarios.items():
        document = read_document(path, name)
        kind = document.get("system", {}).get("kind", "")
        folders.setdefault(path.parent, []).append((name, f"{document.get('title', '')} ({kind})"))
    for place, (folder, rows) in enumerate(folders.items()):
        if place:  # the first folder has no heading
            yield bold(folder.name)
        # This file marks a folder whose scenarios run only when they are named. Its text is shown as a note.
        if (folder / ON_REQUEST).exists():
            yield from wrapped(" ".join((folder / ON_REQUEST).read_text("utf-8").split()), "  ")
        yield from hanging(rows)
        yield ""
    yield "`chaos-sim run NAME` runs one, `explain NAME` tells its story, `describe NAME` shows its set-up."
