"""`chaos-sim explain`: chooses a run and narrates it, and then a variant that survives the same seed."""

import sys
from contextlib import redirect_stdout
from pathlib import Path

import click

from chaos._cli import common, completion, progress
from chaos._explain.explanation import explained
from chaos._output import whole_file
from chaos._report.export import perfetto
from chaos._report.terminal import explain


@click.command("explain")
@common.reference_argument
@common.set_option
@click.option(
    "--variant",
    "name",
    metavar="NAME",
    shell_complete=completion.variants,
    help="This variant.  [default: one that breaks]",
)
@click.option("--seed", type=common.SEED, metavar="N", help="This seed.  [default: one that breaks]")
@click.option("--item", metavar="ID", help="Tell this item's story.")
@click.option(
    "--perfetto",
    "trace_path",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Write the run as a JSON trace for Perfetto.",
)
@click.option("--all", "every_line", is_flag=True, help="Leave nothing out of a long story.")
@common.jobs_option
def command(
    reference: str,
    overrides: tuple[str, ...],
    name: str | None,
    seed: int | None,
    item: str | None,
    trace_path: Path | None,
    every_line: bool,
    jobs: int | None,
) -> None:
    """Tell one run, or one item, from fault to verdict.

    If the run breaks, the same seed is then told for a variant that survives the same faults.
    """
    # What the user's code prints on each replay is not part of the story.
    with redirect_stdout(sys.stderr), progress.shown("explaining") as count:
        scenario = common.load_one(reference, overrides)
        common.check_outputs([trace_path], [scenario])
        found = explained(scenario, name, seed, item, jobs, count, in_full=bool(trace_path))
        lines = list(explain.render(found, every_line))
    common.echo(lines)
    if trace_path:
        with progress.shown(f"writing {trace_path}"), whole_file(trace_path) as file:
            is_whole = perfetto.write_trace(file, found.trace)
        if not is_whole:
            common.echo([f"note: {perfetto.CUT_SHORT}"], to_stderr=True)
