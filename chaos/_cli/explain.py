"""`chaos-sim explain`: chooses a run, tells it, and then tells a variant that survives it."""

import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path

import click

from chaos._campaign.one_run import run_once, simulate
from chaos._campaign.results import RunResult
from chaos._campaign.run import run_scenarios
from chaos._cli import common
from chaos._engine.outcome import Outcome
from chaos._errors import HarnessError, InputError
from chaos._output import whole_file
from chaos._report import explain, perfetto, story
from chaos._report.trace import Trace
from chaos._scenario.scenario import Scenario, Variant

Run = tuple[Variant, RunResult]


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
        variant, run = _chosen(scenario, name, seed, jobs)
        index = None if item is None else _existing(simulate(variant, run.seed), item)
        trace = Trace(variant, run, -1 if index is None or trace_path else index)
        lines = list(_told(scenario, trace, item, explain.Telling(index, story.culprit(trace), every_line)))
    common.echo(lines)
    if trace_path:
        with whole_file(trace_path) as file:
            is_whole = perfetto.write_trace(file, trace)
        if not is_whole:
            common.echo(["note: the run is too long for one trace, which holds its start"], to_stderr=True)


def _chosen(scenario: Scenario, name: str | None, seed: int | None, jobs: int | None) -> Run:
    """A violation that nobody expected comes first, then one that was, then a run in which a fault fired."""
    with common.progress_bar() as progress:
        results = run_scenarios(
            [scenario],
            variants=[] if name is None else [name],
            seeds=None if seed is None else [seed],
            jobs=jobs,
            progress=progress,
        )
    runs = [(scenario.variant(one.name), run) for one in results.scenarios[0].variants for run in one.runs]

    def interest(pair: Run) -> tuple[bool, ...]:
        variant, run = pair
        as_expected = set(variant.expect) <= set(run.violated)
        broke = bool(run.violated)
        return run.error is None, broke and not variant.expect, broke, as_expected, any(run.hits.values())

    variant, run = max(runs, key=interest)
    if run.error is not None:
        raise HarnessError(f"variant {variant.name}, seed {run.seed}: {run.error}")
    return variant, run


def _told(scenario: Scenario, trace: Trace, item: str | None, telling: explain.Telling) -> Iterator[str]:
    yield from explain.heading(scenario, trace)
    yield from explain.tell(scenario, trace, telling)
    if not trace.run.violated:
        return
    rest = [(one, run_once(one, trace.run.seed)) for one in scenario.variants if one is not trace.variant]
    faults = trace.faults
    holding = [
        one for one in rest if one[1].verdict == "pass" and all(map(one[0].plan.faults.__contains__, faults))
    ]
    if holding:
        variant, run = holding[-1]  # files tend to end on their best
        own_index = None if item is None else _index(simulate(variant, run.seed), item)
        survivor = Trace(variant, run, -1 if own_index is None else own_index)
        yield from explain.contrast(scenario, survivor, trace, telling._replace(item=own_index))
        rest = [pair for pair in rest if pair[0] is not variant]
    if rest and item is None:
        yield ""
        yield from explain.others(scenario, rest)


def _index(outcome: Outcome, item: str) -> int:
    """Of the item with this id, or -1. The id may follow its noun, as the evidence writes it."""
    for spelling in (item, item.strip().removeprefix(f"{outcome.item_noun} ")):
        if outcome.item_ids is not None:
            found = next((place for place, one in enumerate(outcome.item_ids) if str(one) == spelling), -1)
        else:
            found = int(spelling) if spelling.isdecimal() and len(spelling) < 19 else -1
        if 0 <= found < outcome.ledger.items:
            return found
    return -1


def _existing(outcome: Outcome, item: str) -> int:
    if (index := _index(outcome, item)) >= 0:
        return index
    count = outcome.ledger.items
    known = (
        f"they go from {outcome.item_name(0)} to {outcome.item_name(count - 1)}" if count else "it has none"
    )
    raise InputError(f"--item: this run has no {outcome.item_noun} {item!r}; {known}")
