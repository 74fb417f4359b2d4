"""Helpers that the subcommands share: click options, loading scenarios, checking outputs and printing."""

import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

import click

from chaos import _limits
from chaos._cli import completion
from chaos._errors import HarnessError, InputError
from chaos._output import check_writable
from chaos._scenario.document import parse_override
from chaos._scenario.find import expand
from chaos._scenario.load import load, overridden
from chaos._scenario.scenario import Scenario

OUTPUT = click.Path(path_type=Path, allow_dash=True)
SEED = click.IntRange(0, 2**63 - 1)

references_argument = click.argument(
    "references", nargs=-1, metavar="[FILE | FOLDER | NAME]...", shell_complete=completion.names()
)
reference_argument = click.argument("reference", metavar="FILE | NAME", shell_complete=completion.names())
set_option = click.option(
    "--set", "overrides", multiple=True, metavar="KEY=VALUE", help="Override a dotted key in every variant."
)
variant_option = click.option(
    "--variant",
    "variants",
    multiple=True,
    metavar="NAME",
    shell_complete=completion.variants,
    help="Only this variant.",
)
seed_option = click.option("--seed", multiple=True, type=SEED, metavar="N", help="Only this seed.")
seeds_option = click.option(
    "--seeds",
    type=click.IntRange(1, _limits.RUNS),
    metavar="N",
    help="Seeds 0 to N - 1; with --seed, N from there.",
)
jobs_option = click.option(
    "--jobs", type=click.IntRange(1, 4096), metavar="N", help="Processes to use.  [default: all cores]"
)
plain_option = click.option("--plain", is_flag=True, help="Run every job; replay none from the baseline.")
cluster_option = click.option("--cluster", metavar="ADDRESS", help="Run on this Dask scheduler.")
journal_option = click.option(
    "--journal",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Keep finished runs here, and resume from them.",
)
keep_option = click.option(
    "--keep",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Save the files and logs that real code writes.",
)
json_option = click.option(
    "--json", "json_path", type=OUTPUT, metavar="FILE", help="Write the result; - is standard output."
)
html_option = click.option(
    "--html",
    "html_path",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Write a report for the browser.",
)
junit_option = click.option(
    "--junit", "junit_path", type=click.Path(path_type=Path), metavar="FILE", help="Write JUnit XML for CI."
)
markdown_option = click.option(
    "--markdown",
    "markdown_path",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Write a summary for a CI job's page.",
)


def chosen_seeds(seed: Sequence[int], seeds: int | None) -> Sequence[int] | None:
    if seeds is None:
        return tuple(dict.fromkeys(seed)) or None
    if len(seed) > 1:
        raise InputError("--seeds counts from one --seed, not from several")
    first = seed[0] if seed else 0
    return range(first, min(first + seeds, 2**63))


def load_one(reference: str, overrides: Sequence[str] = (), plain: bool = False) -> Scenario:
    """Loads one scenario. `plain` is the option `--plain`, which affects only workflows."""
    scenario = load(reference, dict(map(parse_override, overrides)))
    is_wanted = plain and all("plain" in variant.plan.settings for variant in scenario.variants)
    return overridden(scenario, [("system.plain", True)]) if is_wanted else scenario


def load_all(references: Sequence[str], overrides: Sequence[str] = (), plain: bool = False) -> list[Scenario]:
    """Loads the scenarios, and reports all their mistakes together. Nothing runs unless every file loads."""
    scenarios: list[Scenario] = []
    problems: list[str] = []
    for reference in expand(references):
        try:
            scenarios.append(load_one(reference, overrides, plain))
        except InputError as error:
            problems += error.problems
    if problems:
        raise InputError(*dict.fromkeys(problems))
    if references:
        return scenarios
    # The bundled scenarios were not asked for by name, so one that this machine cannot run is only skipped.
    reasons = [scenario.why_unavailable() for scenario in scenarios]
    for scenario, reason in zip(scenarios, reasons, strict=True):
        if reason:
            echo([f"note: {scenario.name} is left out: {reason}"], to_stderr=True)
    return [scenario for scenario, reason in zip(scenarios, reasons, strict=True) if not reason]


def prepare_reports(*paths: Path | None) -> None:
    """Call it before the runs, with the paths of the reports that need a run's details.

    If any path is given, the outcomes of real code are saved until the command ends, for the reports to use.
    """
    if any(paths):
        from chaos._campaign import saved_outcomes

        click.get_current_context().with_resource(saved_outcomes.saving())


def is_stdout(path: Path | None) -> bool:
    return path is not None and str(path) == "-"


def check_outputs(paths: Iterable[Path | None], scenarios: Sequence[Scenario] = ()) -> None:
    """Checks before any work that each output can be written, and overwrites no input or other output."""
    inputs = {scenario.path.resolve() for scenario in scenarios}
    inputs |= {
        path.resolve()
        for scenario in scenarios
        for variant in scenario.variants
        for path in variant.files.values()
    }
    seen = set()
    for path in filter(None, paths):
        place = path if is_stdout(path) else path.resolve()
        if place in inputs:
            raise InputError(f"{path}: is an input of this run, and would be overwritten")
        if place in seen and not place.is_char_device():
            raise InputError(f"{path}: is named for two outputs")
        seen.add(place)
        if not is_stdout(path):
            check_writable(path)


def echo(lines: Iterable[str], to_stderr: bool = False) -> None:
    """Prints lines, in colour only on a terminal. A broken pipe, as after `| head`, is not an error."""
    plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    try:
        click.echo("\n".join(lines), err=to_stderr, color=False if plain else None)
    except OSError as error:
        # Point the stream at /dev/null, so that Python's flush at exit does not fail too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), (sys.stderr if to_stderr else sys.stdout).fileno())
        if not isinstance(error, BrokenPipeError):
            raise HarnessError(f"the output could not be written: {error.strerror}") from None
