"""`chaos-sim fit`: failure rates from a machine's own logs."""

from pathlib import Path

import click

from chaos import _limits
from chaos._cli import common, progress, reports
from chaos._failures.fit import check_spares, fit
from chaos._report.export.fit_scenario import scenario_text
from chaos._report.export.tables import json_text
from chaos._report.terminal.fit import fit_lines
from chaos._report.wording import text


@click.command(
    "fit",
    epilog="\b\nA job log comes from:\n  sacct -a -D -X -P -S now-180days "
    "-o JobID,Submit,Start,End,Timelimit,NCPUS,State,NodeList",
)
@click.argument("paths", nargs=-1, required=True, metavar="FILE...", type=click.Path(path_type=Path))
@click.option(
    "--out",
    type=common.OUTPUT,
    metavar="SCENARIO",
    help="Write a scenario that compares requeueing, checkpoints and draining.",
)
@click.option(
    "--nodes",
    type=click.IntRange(1, _limits.RESOURCES),
    metavar="N",
    help="The machine's nodes.  [default: those that the files name]",
)
@click.option("--columns", metavar="NAMES", help="The columns of a job log without a header, with commas.")
@click.option(
    "--time-zone",
    metavar="ZONE",
    help="Of the logs' dates, such as Europe/Berlin.  [default: as they show, else this machine's]",
)
@common.json_option
def command(
    paths: tuple[Path, ...],
    out: Path | None,
    nodes: int | None,
    columns: str | None,
    time_zone: str | None,
    json_path: Path | None,
) -> None:
    """Estimate node failure rates from sacct output or an outage log."""
    for path in filter(None, (out, json_path)):
        check_spares(paths, path)  # refuses to overwrite one of the logs
    common.check_outputs([out, json_path])
    names = [name.strip() for name in columns.split(",")] if columns else None
    with progress.shown("reading the logs"):
        result = fit(paths, nodes, names, time_zone)
    lines = fit_lines(result)
    if out and not common.is_stdout(out):
        lines += [
            "",
            "Check the lines marked ASSUMED in the scenario, and then:",
            "  " + text.command("run", out),
        ]
    common.echo(lines, to_stderr=common.is_stdout(out) or common.is_stdout(json_path))
    reports.write_text(json_path, lambda: json_text(result))
    if out:
        reports.write_text(out, lambda: scenario_text(result, out.parent, names))
