"""Makes all the runs that `explain` narrates."""

from typing import NamedTuple

from chaos._campaign.executing.campaign import Progress
from chaos._explain.trace import Trace
from chaos._explain.variants import Run, Survivor, item_index, other_variants, run_to_explain
from chaos._scenario.scenario import Scenario


class Explained(NamedTuple):
    """A traced run and, if it violates a check, the runs of the other variants on the same seed."""

    scenario: Scenario
    trace: Trace
    item: int | None  # the index of the item that was asked about
    survivor: Survivor | None
    others: list[Run]  # the other variants' runs, without the survivor's


def explained(
    scenario: Scenario,
    variant: str | None,
    seed: int | None,
    item: str | None,
    jobs: int | None,
    progress: Progress | None = None,
    in_full: bool = False,
) -> Explained:
    """Makes the traced runs. `in_full` keeps every attempt of every item in the trace."""
    (chosen, run), runs = run_to_explain(scenario, variant, seed, jobs, progress)
    index = None if item is None else item_index(chosen, run.seed, item)
    # An item of -1 traces all the items.
    trace = Trace(chosen, run, -1 if index is None or in_full else index, in_full=in_full)
    survivor, others = other_variants(scenario, trace, runs, item) if run.violated else (None, [])
    return Explained(scenario, trace, index, survivor, others)
