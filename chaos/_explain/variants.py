"""Chooses the run to explain, and runs the other variants on its seed to find one that survives."""

from typing import NamedTuple

from chaos._campaign.executing.campaign import Progress
from chaos._campaign.one_run import run_once, simulate
from chaos._campaign.results import RunResult
from chaos._campaign.running.run import run_scenarios
from chaos._engine.outcome import Outcome
from chaos._errors import HarnessError, InputError
from chaos._explain import ablation
from chaos._explain.differences import Change, differences
from chaos._explain.trace import Trace
from chaos._scenario.scenario import Scenario, Variant

Run = tuple[Variant, RunResult]


class Survivor(NamedTuple):
    """A variant that passes under the faults which broke another, on the same seed."""

    trace: Trace
    item: int | None  # the index, in this run, of the item that was asked about
    changes: list[Change]  # from the broken variant
    needed: list[Change] | None  # the changes that it needs to pass; None if they were too many to try


def run_to_explain(
    scenario: Scenario, name: str | None, seed: int | None, jobs: int | None, progress: Progress | None
) -> tuple[Run, list[Run]]:
    """Returns the run to explain, and all the runs that were made to find it.

    An unexpected violation is preferred, then an expected one, then a run in which a fault fired.
    """
    variants, seeds = [] if name is None else [name], None if seed is None else [seed]
    results = run_scenarios([scenario], variants=variants, seeds=seeds, jobs=jobs, progress=progress)
    runs = [(scenario.variant(one.name), run) for one in results.scenarios[0].variants for run in one.runs]

    def interest(pair: Run) -> tuple[bool, ...]:
        variant, run = pair
        as_expected = set(variant.expect) <= set(run.violated)
        broke = bool(run.violated)
        return run.error is None, broke and not variant.expect, broke, as_expected, any(run.hits.values())

    variant, run = max(runs, key=interest)
    if run.error is not None:
        raise HarnessError(f"variant {variant.name}, seed {run.seed}: {run.error}")
    return (variant, run), runs


def other_variants(
    scenario: Scenario, broken: Trace, made: list[Run], item: str | None
) -> tuple[Survivor | None, list[Run]]:
    """Runs the other variants on the broken run's seed. Returns a survivor, if any, and the remaining runs.

    The last survivor is chosen, since scenarios tend to list their best variant last. Runs in `made` are
    reused.
    """
    seed = broken.run.seed
    known = {variant.name: run for variant, run in made if run.seed == seed}
    runs = [
        (one, known.get(one.name) or run_once(one, seed))
        for one in scenario.variants
        if one is not broken.variant
    ]
    for variant, run in reversed(runs):
        if run.verdict == "pass" and all(fault in variant.plan.faults for fault in broken.faults):
            index = None if item is None else _index(simulate(variant, seed), item)
            changes = differences(broken.variant, variant)
            trace = Trace(variant, run, -1 if index is None else index)
            survivor = Survivor(trace, index, changes, ablation.needed(variant, changes, seed))
            return survivor, [pair for pair in runs if pair[0] is not variant]
    return None, runs


def _index(outcome: Outcome, item: str) -> int:
    """The index of the item with this id, or -1. The id may follow its noun, as in "job 3"."""
    for spelling in (item, item.strip().removeprefix(f"{outcome.item_noun} ")):
        if outcome.item_ids is not None:
            found = next((place for place, one in enumerate(outcome.item_ids) if str(one) == spelling), -1)
        else:
            # Without ids, the id is the index. The length check keeps a huge number from `int`.
            found = int(spelling) if spelling.isdecimal() and len(spelling) < 19 else -1
        if 0 <= found < outcome.ledger.items:
            return found
    return -1


def item_index(variant: Variant, seed: int, item: str) -> int:
    """The index of the item with this id. Raises InputError if the run has none."""
    outcome = simulate(variant, seed)
    if (index := _index(outcome, item)) >= 0:
        return index
    count = outcome.ledger.items
    known = (
        f"they go from {outcome.item_name(0)} to {outcome.item_name(count - 1)}" if count else "it has none"
    )
    raise InputError(f"--item: this run has no {outcome.item_noun} {item!r}; {known}")
