"""`chaos-sim new`: prints or writes a starter (a commented template), or a copy of a bundled scenario."""

from pathlib import Path

import click

from chaos._cli import common, completion
from chaos._errors import InputError, unknown
from chaos._output import whole_file
from chaos._report.export import starter
from chaos._report.wording import text
from chaos._scenario.find import bundled


@click.command(
    "new", epilog=f"The starters are {', '.join(starter.NAMES)}. `chaos-sim list` has the bundled scenarios."
)
@click.argument(
    "name", metavar="KIND | NAME", shell_complete=completion.names(lambda: starter.NAMES, with_files=False)
)
@click.option(
    "--into",
    "folder",
    type=click.Path(path_type=Path),
    metavar="FOLDER",
    help="Write the scenario there, with all its files.",
)
@click.option(
    "--code", is_flag=True, help="For the kinds that run your code: print the code that the starter names."
)
def command(name: str, folder: Path | None, code: bool) -> None:
    """Print a commented starter, or a bundled scenario, to start from.

    The files that a bundled scenario needs are written to the current folder. No file is overwritten.
    """
    name, scenarios = name.lower(), bundled(everything=True)
    if name not in (*starter.NAMES, *scenarios):
        raise InputError(unknown("kind or bundled scenario", name, [*starter.NAMES, *scenarios]))
    is_starter = name in starter.NAMES
    scenario, files = starter.starter(name) if is_starter else starter.copy_of(scenarios[name])
    if code and len(files) != 1:
        raise InputError(
            f"--code: a {name} scenario needs " + ("several files; use --into" if files else "no code")
        )
    if folder is not None:
        _write(folder, {f"{name}.toml": scenario, **files})
        common.echo([f"Run it with: {text.command('run', folder / f'{name}.toml')}"])
        return
    if not (code or is_starter):
        _write(Path(), files)
    common.echo([(next(iter(files.values())) if code else scenario).rstrip()])
    if is_starter and files and not code:
        common.echo(
            [f"note: `chaos-sim new {name} --code` prints the code that this scenario names"], to_stderr=True
        )


def _write(folder: Path, files: dict[str, str]) -> None:
    """Writes all the files or none. A file that already exists must have the same content."""
    texts = {folder / name: content for name, content in files.items()}
    try:
        new = {path: content for path, content in texts.items() if not path.exists()}
        if taken := [path for path in texts if path not in new and path.read_bytes() != texts[path].encode()]:
            raise InputError(
                *(f"{path}: exists, and differs; use --into with another folder" for path in taken)
            )
        for path in new:
            path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{error.filename}: cannot be written: {error.strerror}") from None
    for path, content in new.items():
        with whole_file(path) as file:
            file.write(content)
        common.echo([text.harmless(f"wrote {path}")], to_stderr=True)
