"""`chaos-sim sweep`: runs a scenario over a grid of values, or up to its breaking point."""

import re
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

from chaos._campaign.results import EXIT_CODES
from chaos._campaign.sweeping.key_range import values_between
from chaos._campaign.sweeping.sweep import Grid, sweep_grid, sweep_rows
from chaos._cli import common, progress, reports
from chaos._errors import InputError
from chaos._report.export import tables
from chaos._report.terminal import sweep as report
from chaos._scenario.document import parse_value

# A whole quoted string, or else any one character.
_TOKEN = re.compile(r"""(?<!\w)(?:"(?:\\.|[^"\\])*"|'[^']*')|.""", re.DOTALL)
# START..END or START..END:STEP, such as 10m..1h:10m. The groups are those three parts.
_RANGE = re.compile(r"(-?\.?\d[\w.%]*?)\s*\.{2,3}\s*(-?\d[\w.%]*)(?:\s*:\s*(\S+))?")


@click.command("sweep", short_help="Compare variants over a grid, or find the breaking point.")
@common.reference_argument
@click.option(
    "--vary",
    multiple=True,
    metavar="KEY=A,B,C",
    help="A dotted key and its values, or a range: 1..8, 10m..1h:10m, 1..64:x2. Repeat it for a grid.",
)
@click.option(
    "--breaking-point",
    metavar="KEY=START..END",
    help="Search this key for the first value, from START, at which a check breaks.",
)
@click.option(
    "--step",
    metavar="SIZE",
    help="How finely to search.  [default: 1, or a round 1/20 to 1/200 of the range]",
)
@common.set_option
@common.variant_option
@common.seed_option
@common.seeds_option
@common.plain_option
@common.jobs_option
@common.cluster_option
@common.journal_option
@common.keep_option
@click.option(
    "--csv", "csv_path", type=common.OUTPUT, metavar="FILE", help="Write a row per run; - is standard output."
)
@common.json_option
@common.junit_option
@common.markdown_option
@common.html_option
def command(
    reference: str,
    vary: tuple[str, ...],
    breaking_point: str | None,
    step: str | None,
    overrides: tuple[str, ...],
    variants: tuple[str, ...],
    seed: tuple[int, ...],
    seeds: int | None,
    plain: bool,
    jobs: int | None,
    cluster: str | None,
    journal: Path | None,
    keep: Path | None,
    csv_path: Path | None,
    json_path: Path | None,
    junit_path: Path | None,
    markdown_path: Path | None,
    html_path: Path | None,
) -> int:
    """Compare variants over a grid of values, or find the breaking point.

    \b
    chaos-sim sweep mine.toml --vary faults.flaky.rate=0.01,0.05,0.1 --seeds 50
    chaos-sim sweep mine.toml --vary policies.job.checkpoint.every=10m..1h:10m
    chaos-sim sweep mine.toml --breaking-point faults.flaky.rate=0%..30%
    """
    piped = common.is_stdout(json_path) or common.is_stdout(csv_path)
    with redirect_stdout(sys.stderr if piped else sys.stdout), progress.shown("running") as count:
        scenario = common.load_one(reference, overrides, plain)
        grid = Grid(
            scenario, _axes(vary), _search(breaking_point, step), variants, common.chosen_seeds(seed, seeds)
        )
        common.check_outputs(
            [csv_path, json_path, junit_path, markdown_path, html_path, journal],
            [scenario, *(one for _, one, _ in grid.loaded)],
        )
        results = sweep_grid(grid, jobs=jobs, cluster=cluster, journal=journal, keep=keep, progress=count)
    common.echo(report.render(results), to_stderr=piped)
    reports.in_turn(
        lambda: reports.write_json(results, json_path),
        lambda: reports.write_text(csv_path, lambda: tables.csv_text(list(sweep_rows(results)))),
        lambda: reports.write_junit(results, junit_path),
        lambda: reports.write_markdown(results, markdown_path),
        lambda: reports.write_html(results, html_path),
    )
    return EXIT_CODES[results.verdict]


def _axes(texts: tuple[str, ...]) -> dict[str, list[Any]]:
    """Parses the --vary options into the values of each key."""
    axes = {}
    for text in texts:
        key, _, listed = map(str.strip, text.partition("="))
        values = split_values(listed)
        if not key or not all(values):
            raise InputError(f"--vary {text}: expected KEY=A,B,C, such as system.workers=4,8,16")
        if key in axes:
            raise InputError(f"--vary {key}: is given twice; list all its values at once")
        if len(set(values)) < len(values):
            raise InputError(
                f"--vary {text}: a value is repeated; commas part the values, so write 0.5 with a point"
            )
        axes[key] = [value for one in values for value in _values(key, one)]
    return axes


def _values(key: str, text: str) -> list[Any]:
    """Parses one value or a range. A range's ends must start like numbers, so ../jobs.csv is a value."""
    if not (found := _RANGE.fullmatch(text)):
        return [parse_value(text)]
    return values_between(f"--vary {key}", parse_value(found[1]), parse_value(found[2]), found[3])


def split_values(text: str) -> list[str]:
    """Splits the text at the commas that are outside quotes, arrays and tables."""
    values, depth = [""], 0
    for token in _TOKEN.findall(text.removesuffix(",")):
        depth += (token in "[{") - (token in "]}")
        if token == "," and depth == 0:
            values.append("")
        else:
            values[-1] += token
    return [value.strip() for value in values]


def _search(text: str | None, step: str | None) -> tuple[Any, ...] | None:
    """Parses --breaking-point and --step into (key, start, end, step). None if no search is asked for."""
    if text is None:
        if step is not None:
            raise InputError("--step goes with --breaking-point")
        return None
    if not (found := re.fullmatch(r"\s*([^=]+?)\s*=\s*(.+?)\s*\.\.+\s*(.+?)\s*", text)):
        raise InputError(
            f"--breaking-point {text}: expected KEY=START..END, such as faults.flaky.rate=0%..30%"
        )
    return found[1], parse_value(found[2]), parse_value(found[3]), step
