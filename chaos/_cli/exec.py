"""`chaos-sim exec`: runs one command on virtual time with a simulated Slurm, without judging it."""

import os
import shlex
import signal
import time
from datetime import UTC, datetime
from pathlib import Path

import click

from chaos._cli import common
from chaos._errors import HarnessError, InputError
from chaos._report.wording.text import harmless
from chaos._scenario.document import parse_override, read_document
from chaos._scenario.find import locate
from chaos._scenario.load import from_document
from chaos._scenario.scenario import Variant
from chaos._scenario.variant import SCHEMA
from chaos._settings import Table

HARNESS_FAILED = 125  # as in env, timeout and docker run: lower codes are left to the wrapped command


class _Exec(click.Command):
    """A click command whose usage errors exit with HARNESS_FAILED, unlike the wrapped command's errors."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:
            error.show()
            ctx.exit(HARNESS_FAILED)


@click.command("exec", cls=_Exec, context_settings={"allow_interspersed_args": False})
@click.option(
    "--scenario", metavar="FILE", help="Take the cluster and the faults from this workflow scenario."
)
@click.option("--set", "overrides", multiple=True, metavar="KEY=VALUE", help="Override a dotted key.")
@click.option("--seed", type=common.SEED, metavar="N", help="Make random bytes and the starting time repeat.")
@common.keep_option
@click.argument("words", nargs=-1, required=True, metavar="-- COMMAND...")
def command(
    scenario: str | None,
    overrides: tuple[str, ...],
    seed: int | None,
    keep: Path | None,
    words: tuple[str, ...],
) -> int:
    """Run a command on virtual time, with a simulated Slurm.

    It runs here and now, with your own files, HOME, input and output, and nothing is judged. The jobs that it
    leaves run to their end. The exit code is the command's, or 125 if chaos-sim itself fails.
    """
    from chaos._workflow.execute import execute

    try:
        status = execute(_variant(scenario, overrides, words, seed is None).plan, seed, words, _say, keep)
    except (InputError, HarnessError) as error:
        _say("\n".join(f"error: {one}" for one in getattr(error, "problems", [error])))
        return HARNESS_FAILED
    except Exception:  # our own bug
        import traceback

        traceback.print_exc()
        return HARNESS_FAILED
    if status == -signal.SIGINT:  # a shell stops its script only if we die as the command did
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        os.kill(os.getpid(), signal.SIGINT)
    # A negative status is a signal, which a shell reports as 128 plus its number.
    return status if status >= 0 else 128 - status


def _variant(
    reference: str | None, overrides: tuple[str, ...], words: tuple[str, ...], starts_now: bool
) -> Variant:
    """Builds a workflow variant that runs `words`, from the scenario if one is named.

    With `starts_now`, virtual time starts at the real time, unless the scenario sets `system.start`.
    """
    path = locate(reference) if reference else Path("exec.toml")
    document: Table = read_document(path, reference) if reference else {"schema": SCHEMA}
    if document.pop("variants", None):
        _say(f"note: the variants of {reference} are not used; --set changes any key")
    system = document.setdefault("system", {})
    if isinstance(system, dict) and str(system.setdefault("kind", "workflow")).strip().lower() != "workflow":
        raise InputError(f'{reference}: system.kind: exec needs "workflow", not {system["kind"]!r}')
    if starts_now and isinstance(system, dict):  # start at the next second, after every file's mtime
        system.setdefault("start", datetime.fromtimestamp(int(time.time()) + 1, UTC).isoformat())
    own = {"system.kind": "workflow", "system.run": shlex.join(words), "system.outputs": [], "expect": []}
    changes = [*map(parse_override, overrides), *own.items()]
    return from_document(document, path, reference or "exec", changes).variants[0]


def _say(text: str) -> None:
    for line in text.split("\n"):
        click.echo(f"chaos-sim: {harmless(line)}", err=True)
