"""Runs scenarios: every variant on every seed."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from chaos._campaign.results import Results, ScenarioResult, VariantResult, worst
from chaos._campaign.single import replay, run_once
from chaos._campaign.verdict import scenario_result, variant_result
from chaos._errors import InputError, unknown
from chaos._scenario.model import Scenario
from chaos._systems.plan import Watch

Progress = Callable[[float, int], None]  # runs done, with a fraction for the one under way; runs in all
ITEM_COLUMNS = ("variant", "seed", "item", "status", "start_s", "end_s", "attempts", "cause")


def selected(
    scenarios: Sequence[Scenario], variants: Sequence[str], seeds: Sequence[int] | None
) -> list[tuple[Scenario, list[Any]]]:
    """Each scenario with the variants to run, their seeds replaced by `seeds`."""
    names = list(dict.fromkeys(variant.name for scenario in scenarios for variant in scenario.variants))
    if absent := [name for name in variants if name not in names]:
        raise InputError(*(f"--variant: {unknown('variant', name, names)}" for name in absent))
    chosen = [
        (
            scenario,
            [
                variant if seeds is None else msgspec.structs.replace(variant, seeds=seeds)
                for variant in scenario.variants
                if not variants or variant.name in variants
            ],
        )
        for scenario in scenarios
    ]
    return [(scenario, kept) for scenario, kept in chosen if kept]


def run_scenarios(
    scenarios: Sequence[Scenario],
    *,
    variants: Sequence[str] = (),
    seeds: Sequence[int] | None = None,
    jobs: int | None = None,
    cluster: str | None = None,
    journal: Any = None,
    progress: Progress | None = None,
) -> Results:
    chosen = selected(scenarios, variants, seeds)
    total, done = sum(len(variant.seeds) for _, kept in chosen for variant in kept), 0
    watch = Watch(progress=progress and (lambda part, whole: progress(done + part / max(whole, 1), total)))
    results = []
    for scenario, kept in chosen:
        judged = []
        for variant in kept:
            runs = []
            for seed in variant.seeds:
                runs.append(run_once(variant, seed, watch))
                done += 1
                if progress:
                    progress(done, total)
            judged.append(variant_result(scenario, variant, runs))
        results.append(scenario_result(scenario, judged))
    return Results(verdict=worst(result.verdict for result in results), scenarios=results)


def item_columns(scenario: Scenario, result: ScenarioResult) -> Iterator[dict[str, NDArray[Any]]]:
    """The `ITEM_COLUMNS` of each run that was judged, one run at a time."""
    for variant in result.variants:
        for run in variant.runs:
            if run.error is None:
                items = replay(scenario.variant(variant.name), run).items
                rows = len(items["item"])
                yield {
                    "variant": np.full(rows, variant.name, object),
                    "seed": np.full(rows, run.seed),
                    **items,
                }


class Result:
    """What `chaos.run` returns."""

    def __init__(self, scenario: Scenario, result: ScenarioResult) -> None:
        self._scenario, self._result = scenario, result
        self._items: dict[str, NDArray[Any]] | None = None
        self.verdict: str = result.verdict
        self.variants: dict[str, VariantResult] = {variant.name: variant for variant in result.variants}

    @property
    def items(self) -> dict[str, NDArray[Any]]:
        """NumPy columns with a row for each item of each run. The first use replays the runs."""
        if self._items is None:
            runs = list(item_columns(self._scenario, self._result))
            self._items = {
                name: np.concatenate([run[name] for run in runs] or [np.empty(0)]) for name in ITEM_COLUMNS
            }
        return self._items

    def __repr__(self) -> str:
        return f"<Result of {self._result.name}: {self.verdict}>"


def run(
    scenario: Scenario, *, variants: Sequence[str] = (), seeds: int | Sequence[int] | None = None
) -> Result:
    """Runs and judges a scenario."""
    seeds = range(seeds) if isinstance(seeds, int) else seeds
    return Result(scenario, run_scenarios([scenario], variants=variants, seeds=seeds).scenarios[0])
