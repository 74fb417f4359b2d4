"""Implements `run`: runs every variant on every seed, and turns the results into rows for tables."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any
from urllib.parse import quote

import msgspec

from chaos import _limits
from chaos._campaign.executing.campaign import Campaign, Place, Progress
from chaos._campaign.executing.tasks import Lost
from chaos._campaign.one_run import replay, run_and_keep, run_once
from chaos._campaign.results import Results, RunResult, ScenarioResult, VariantResult, worst
from chaos._campaign.verdict import scenario_result, variant_result
from chaos._engine import kind_named
from chaos._engine.outcome import Outcome
from chaos._errors import InputError, unknown
from chaos._scenario.scenario import Scenario, Variant

Row = dict[str, Any]
ITEM_COLUMNS = ("variant", "seed", "item", "status", "start_s", "end_s", "attempts", "cause")


def selected(
    scenarios: Sequence[Scenario], variants: Sequence[str], seeds: Sequence[int] | None
) -> list[tuple[Scenario, list[Variant]]]:
    """Applies `--variant` and `--seeds`: returns each scenario with those of its variants that will run."""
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
    if unused_overrides := [
        f"{scenario.reference}: --set {key}: changes none of the variants that are run, "
        f"only {', '.join(sorted(reached))}"
        for scenario, kept in chosen
        for key, reached in scenario.reached.items()
        if kept and not any(variant.name in reached for variant in kept)
    ]:
        raise InputError(*unused_overrides)
    return [(scenario, kept) for scenario, kept in chosen if kept]


def judged(
    campaign: Campaign, pairs: Sequence[tuple[Scenario, Variant]], labels: Sequence[Sequence[str]]
) -> list[VariantResult]:
    """Runs each variant on each of its seeds, and returns the variants' results.

    `labels` has an entry for each pair: the components of the path to its folder under `--keep`.
    """
    if campaign.keep is None:
        answers = iter(campaign.do(run_once, RunResult, [(variant, variant.seeds) for _, variant in pairs]))
    else:
        folders = [campaign.keep.joinpath(*map(_folder_name, names)) for names in labels]
        orders = [
            (variant, [(seed, str(folder / f"seed-{seed}")) for seed in variant.seeds])
            for (_, variant), folder in zip(pairs, folders, strict=True)
        ]
        answers = iter(campaign.do(run_and_keep, RunResult, orders))

    def next_run(seed: int) -> RunResult:
        answer = next(answers)
        return RunResult(seed=seed, error=answer.error) if isinstance(answer, Lost) else answer

    return [
        variant_result(scenario, variant, list(map(next_run, variant.seeds))) for scenario, variant in pairs
    ]


def _folder_name(label: str) -> str:
    # A leading dot is escaped too, so that no name is hidden or means a parent folder.
    return quote(label, safe="=,+ ").replace(".", "%2E", label.startswith("."))


def check_run_count(runs: int) -> None:
    if runs > _limits.RUNS:
        raise InputError(f"{runs:,} runs is past the limit of {_limits.RUNS:,} in one campaign")


def run_scenarios(
    scenarios: Sequence[Scenario],
    *,
    variants: Sequence[str] = (),
    seeds: Sequence[int] | None = None,
    jobs: int | None = None,
    cluster: str | None = None,
    journal: Place | None = None,
    keep: Place | None = None,
    progress: Progress | None = None,
    may_be_drawn: bool = False,
) -> Results:
    chosen = selected(scenarios, variants, seeds)
    pairs = [(scenario, variant) for scenario, kept in chosen for variant in kept]
    check_run_count(total := sum(len(variant.seeds) for _, variant in pairs))
    subject = [variant for scenario in scenarios for variant in scenario.variants]
    if total == 1 and jobs is None:
        # A single run stays in this process, where a debugger can reach it.
        jobs = 1
    with Campaign(
        "run",
        subject,
        jobs=jobs,
        cluster=cluster,
        journal=journal,
        keep=keep,
        progress=progress,
        is_one_run=total == 1,
        may_be_drawn=may_be_drawn,
    ) as campaign:
        labels = [[scenario.name] * (len(chosen) > 1) + [variant.name] for scenario, variant in pairs]
        each = iter(judged(campaign, pairs, labels))
    results = [scenario_result(scenario, [next(each) for _ in kept]) for scenario, kept in chosen]
    return Results(verdict=worst(result.verdict for result in results), scenarios=results)


def run_rows(variant: VariantResult, values: Row | None = None) -> Iterator[Row]:
    """A row for each run: variant, seed, verdict, each of `values`, each metric, violated, digest, error."""
    for run in variant.runs:
        first = {"variant": variant.name, "seed": run.seed, "verdict": run.verdict, **(values or {})}
        last = {"violated": " ".join(run.violated), "digest": run.digest, "error": run.error}
        # A model's metric may have the name of another column, and then gets a prefix.
        metrics = {
            f"metrics.{name}" if name in first or name in last else name: value
            for name, value in run.metrics.items()
        }
        yield first | metrics | last


def item_header(scenarios: Iterable[Scenario]) -> list[str]:
    """The column names for `--items`: the common ones, then any that the scenarios' kinds add."""
    kinds = (kind_named(variant.plan.kind) for scenario in scenarios for variant in scenario.variants)
    return [*ITEM_COLUMNS, *dict.fromkeys(name for kind in kinds for name in kind.item_columns)]


def replays(scenario: Scenario, result: ScenarioResult) -> Iterator[tuple[str, Outcome]]:
    """Reruns each run that had no harness error, to get the detail on items that a result lacks.

    Yields the variant's name and the outcome, which includes each item's start and end times.
    """
    for variant in result.variants:
        for run in variant.runs:
            if run.error is None:
                yield variant.name, replay(scenario.variant(variant.name), run)
