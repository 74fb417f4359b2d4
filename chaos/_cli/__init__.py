"""The command line. Each subcommand is `command` in the module of its name, imported on first use."""

import gc
import importlib
import os
import sys
from typing import NoReturn

import click

import chaos
from chaos._errors import HarnessError, InputError, unknown
from chaos._signals import Signalled, unwinding

COMMANDS = (
    "run",
    "explain",
    "sweep",
    "explore",
    "exec",
    "fit",
    "report",
    "list",
    "describe",
    "new",
    "validate",
    "schema",
    "doctor",
)
BAD_INPUT, HARNESS_FAILED, INTERRUPTED = 2, 4, 130


class _Commands(click.Group):
    """Imports a command's module only when it is used, which keeps start-up short."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None if ctx.resilient_parsing else ctx.fail(unknown("command", cmd_name, COMMANDS))
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name}").command
        return command


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(chaos.__version__, prog_name="chaos-sim")
def cli() -> None:
    """When one thing goes wrong, does the run keep going, and does it tell the truth?

    Start with `chaos-sim run mid-queue-build-failure`, or with `chaos-sim new batch > mine.toml`.

    Exit codes: 0 pass; 1 a variant failed; 2 bad input, nothing was run; 3 inconclusive;
    4 the harness itself failed; 130 interrupted.

    \b
    For completion in bash (or zsh, with zsh_source):
      eval "$(_CHAOS_SIM_COMPLETE=bash_source chaos-sim)"
    """


def exit_code(arguments: list[str] | None = None) -> int:
    """Runs the command line and returns its exit code. A command returns a code, or None for 0."""
    try:
        code: int | None = cli.main(arguments, prog_name="chaos-sim", standalone_mode=False)
        return code or 0
    except click.ClickException as error:
        error.show()
        return BAD_INPUT
    except InputError as error:
        return _complain(error.problems, BAD_INPUT)
    except (KeyboardInterrupt, click.Abort) as error:
        if isinstance(signalled := error.__cause__ or error, Signalled):  # click wraps it in Abort
            raise signalled from None
        click.echo("interrupted", err=True)
        return INTERRUPTED
    except HarnessError as error:
        return _complain(str(error).split("\n"), HARNESS_FAILED)
    except MemoryError:
        return _complain(["out of memory"], HARNESS_FAILED)
    except Exception:  # our own bug: Python's exit code, 1, would say that a variant failed
        import traceback

        traceback.print_exc()
        return HARNESS_FAILED


def _complain(problems: "list[str] | tuple[str, ...]", code: int) -> int:
    from chaos._report.wording.text import harmless

    for problem in problems:
        click.echo(f"error: {harmless(problem)}", err=True)
    return code


def main() -> NoReturn:
    # Speed: OpenBLAS would start a thread for each core as NumPy is imported, and we do no linear algebra.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    # Speed: collect garbage seldom. At the default threshold, it takes a fifth of a small run's time.
    gc.set_threshold(100_000)
    with unwinding():
        code = exit_code()
    # Speed: this spares the interpreter a last collection as it exits.
    gc.freeze()
    sys.exit(code)
