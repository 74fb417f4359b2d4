"""`chaos-sim explain`: chooses a run, tells it, and then tells a variant that survives it."""

import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path

import click

from chaos._cli import common
from chaos._explain.trace import Trace
from chaos._explain.variants import Run, item_index, other_variants, run_to_explain
from chaos._output import whole_file
from chaos._report.export import perfetto
from chaos._report.terminal import explain
from chaos._report.wording import story
from chaos._scenario.scenario import Scenario


@click.command("explain")
@click.argument("reference", metavar="FILE | NAME")
@common.set_option
@click.option("--variant", "name", metavar="NAME", help="This variant.  [default: one that breaks]")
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
    with redirect_stdout(sys.stderr):  # what the user's code prints, on each replay, is no part of the story
        scenario = common.load_one(reference, overrides)
        common.check_outputs([trace_path], [scenario])
        with common.progress_bar() as progress:
            (variant, run), runs = run_to_explain(scenario, name, seed, jobs, progress)
        index = None if item is None else item_index(variant, run.seed, item)
        trace = Trace(variant, run, -1 if index is None or trace_path else index, in_full=bool(trace_path))
        lines = list(
            _told(scenario, trace, runs, item, explain.Telling(index, story.culprit(trace), every_line))
        )
    common.echo(lines)
    if trace_path:
        with whole_file(trace_path) as file:
            is_whole = perfetto.write_trace(file, trace)
        if not is_whole:
            common.echo(["note: the run is too long for one trace, which holds its start"], to_stderr=True)


def _told(
    scenario: Scenario, trace: Trace, runs: list[Run], item: str | None, telling: explain.Telling
) -> Iterator[str]:
    yield from explain.heading(scenario, trace)
    yield from explain.tell(scenario, trace, telling)
    if not trace.run.violated:
        return
    survivor, rest = other_variants(scenario, trace, runs, item)
    if survivor:
        yield from explain.contrast(scenario, survivor, trace, telling._replace(item=survivor.item))
    if rest and item is None:
        yield ""
        yield from explain.others(scenario, rest)
