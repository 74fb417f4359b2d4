"""Verdicts for the terminal: variants against checks, then the evidence."""

from collections import Counter
from collections.abc import Iterator, Sequence

import click

from chaos._campaign.results import Results, RunResult, ScenarioResult, VariantResult
from chaos._checks.base import some
from chaos._report.text import COLOURS, command, harmless, screen_width, table, width_of, wrapped
from chaos._units import format_metric

_IN_FULL_UP_TO = 5  # scenarios; with more, those that pass get a line for each variant


def render(results: Results, verbose: bool = False) -> Iterator[str]:
    in_full = verbose or len(results.scenarios) <= _IN_FULL_UP_TO
    for scenario in results.scenarios:
        yield from _in_full(scenario) if in_full or scenario.verdict != "pass" else _in_brief(scenario)
        yield ""
    yield _summary(results) + ("" if in_full else "; --verbose shows the evidence for all")


def _verdict(verdict: str) -> str:
    return click.style(verdict if verdict == "pass" else verdict.upper(), fg=COLOURS[verdict], bold=True)


def _heading(scenario: ScenarioResult) -> str:
    return click.style(harmless(scenario.name), bold=True) + (
        f": {harmless(scenario.title)}" if scenario.title else ""
    )


def _in_brief(scenario: ScenarioResult) -> Iterator[str]:
    yield _heading(scenario)
    rows = [
        [
            harmless(variant.name),
            _verdict(variant.verdict),
            harmless(f"breaks {', '.join(variant.expect)}, as expected" if variant.expect else "holds"),
        ]
        for variant in scenario.variants
    ]
    yield from table(rows, headers=0)
    yield from _notes(scenario)


def _in_full(scenario: ScenarioResult) -> Iterator[str]:
    yield _heading(scenario)
    origins = dict.fromkeys(
        run.origin for variant in scenario.variants for run in variant.runs if run.error is None
    )
    seeds = sorted({len(variant.runs) for variant in scenario.variants})
    counted = some(seeds[0], "seed") if len(seeds) == 1 else f"{seeds[0]:,} to {seeds[-1]:,} seeds"
    yield click.style(
        harmless("  " + "; ".join([*origins, counted, *filter(None, [scenario.source])])), dim=True
    )
    yield from _notes(scenario)
    yield ""
    yield from _check_table(scenario.variants)
    yield ""
    yield from _metric_table(scenario.variants)
    for variant in scenario.variants:
        if lines := list(evidence(variant)):
            yield ""
            yield (
                "  "
                + click.style(harmless(variant.name), bold=True)
                + (f": {harmless(variant.title)}" if variant.title else "")
            )
            for line in lines:
                is_prose = not line.startswith(("replay:", " "))
                yield from wrapped(line, "    ", "      ") if is_prose else ["    " + line]


def _notes(scenario: ScenarioResult) -> Iterator[str]:
    for note in dict.fromkeys(note for variant in scenario.variants for note in variant.notes):
        yield f"  note: {harmless(note)}"


def _check_table(variants: Sequence[VariantResult]) -> list[str]:
    checks = list(dict.fromkeys(check for variant in variants for check in variant.checks))
    rows = [
        [harmless(variant.name), _verdict(variant.verdict), *(_cell(variant, check) for check in checks)]
        for variant in variants
    ]
    lines = table([["variant", "verdict", *map(harmless, checks)], *rows])
    if max(map(width_of, lines)) > screen_width():  # break the names at their hyphens
        halves = [harmless(check).rpartition("-") for check in checks]
        heads = [
            ["", "", *(first + hyphen for first, hyphen, _ in halves)],
            ["variant", "verdict", *(last for *_, last in halves)],
        ]
        lines = table([*heads, *rows], headers=2)
    if any(variant.expect for variant in variants):
        lines.append(click.style("  n/m: violated on n of m seeds; *: as the variant expects", dim=True))
    elif any(run.violated for variant in variants for run in variant.runs):
        lines.append(click.style("  n/m: violated on n of m seeds", dim=True))
    return lines


def _cell(variant: VariantResult, check: str) -> str:
    judged = [run for run in variant.runs if run.error is None and check not in run.not_judged]
    if check not in variant.checks or not judged:
        return click.style("not judged" if check in variant.checks else "off", dim=True)
    violations = sum(check in run.violated for run in judged)
    if not violations:
        return click.style("ok", fg=COLOURS["fail" if check in variant.expect else "pass"])
    cell = f"{violations}/{len(judged)}" + ("*" if check in variant.expect else "")
    return click.style(cell, fg="yellow" if variant.expect else COLOURS["fail"])


def _metric_table(variants: Sequence[VariantResult]) -> list[str]:
    metrics = list(dict.fromkeys(metric for variant in variants for metric in variant.show))
    several = any(len(variant.runs) > 1 for variant in variants)
    rows = [["mean of the seeds" if several else "", *map(harmless, metrics)]]
    for variant in variants:
        columns = [
            [value for run in variant.runs if (value := run.metrics.get(metric)) is not None]
            for metric in metrics
        ]
        means = [
            format_metric(metric, sum(values) / len(values)) if values else "-"
            for metric, values in zip(metrics, columns, strict=True)
        ]
        rows.append([harmless(variant.name), *means])
    return table(rows, right=range(1, len(metrics) + 1))


def evidence(variant: VariantResult) -> Iterator[str]:
    """One piece for each violated check, with the command that replays it; errors; the verdict's reason."""
    if variant.reason:
        yield harmless(variant.reason)
    errors = [run for run in variant.runs if run.error is not None]
    if errors:
        yield f"the harness failed on {len(errors):,} of {some(len(variant.runs), 'seed')}:"
        yield from (f"  {harmless(line)}" for line in str(errors[0].error).split("\n"))
        yield _replay(variant, errors[0])
    untold = {check for run in variant.runs for check in run.violated}
    while untold:  # from as few runs as will do, so that the pieces tell one story
        run = max(variant.runs, key=lambda run: len(untold.intersection(run.violated)))
        for check in filter(untold.__contains__, run.violated):
            first, *rest = run.evidence[check].split("\n") if run.origin != "model" else [run.evidence[check]]
            yield harmless(f"{check}: {first}")
            yield from (f"  {harmless(line)}" for line in rest)
        untold -= set(run.violated)
        yield _replay(variant, run)


def _replay(variant: VariantResult, run: RunResult) -> str:
    return f"replay: {command('run', *variant.replay, '--seed', run.seed)}"


def _summary(results: Results) -> str:
    variants = [variant for scenario in results.scenarios for variant in scenario.variants]
    counts = Counter(variant.verdict for variant in variants)
    words = {"pass": "passed", "fail": "failed", "inconclusive": "inconclusive", "error": "ended in an error"}
    parts = [f"{counts[verdict]:,} {word}" for verdict, word in words.items() if counts[verdict]]
    runs = sum(len(variant.runs) for variant in variants)
    return f"{_verdict(results.verdict)}: of {some(len(variants), 'variant')}, {', '.join(parts)} ({some(runs, 'run')})"
