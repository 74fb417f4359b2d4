"""`chaos-sim new`: a commented scenario to start from."""

import click

from chaos._cli import common
from chaos._engine import KINDS, kind_named
from chaos._errors import InputError, unknown
from chaos._report.export.starter import starter, starter_code


@click.command("new", epilog=f"The kinds are {', '.join(KINDS)}.")
@click.argument("name", metavar="KIND")
@click.option(
    "--code", is_flag=True, help="For the kinds that run your code: print the code that the starter names."
)
def command(name: str, code: bool) -> None:
    """Print a commented scenario to start from."""
    if name.lower() not in KINDS:
        raise InputError(unknown("kind", name, KINDS))
    kind = kind_named(name.lower())
    text = starter_code(kind) if code else starter(kind)
    if text is None:
        raise InputError(f"--code: a {kind.name} scenario needs no code")
    common.echo([text])
    if not code and starter_code(kind):
        note = f"note: `chaos-sim new {kind.name} --code` prints the code that this scenario names"
        common.echo([note], to_stderr=True)
