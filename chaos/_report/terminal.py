"""Verdicts for the terminal: variants against checks, then the evidence."""

from collections.abc import Iterator, Sequence
from itertools import accumulate

import click

from chaos._campaign.results import Results, ScenarioResult, VariantResult
from chaos._report.summary import (
    cell,
    checks_of,
    evidence,
    mean_text,
    metrics_of,
    notes_of,
    provenance,
    tally,
)
from chaos._report.text import COLOURS, dim, harmless, screen_width, table, width_of, wrapped

_IN_FULL_UP_TO = 5  # scenarios; with more, those that pass get a line for each variant
_CELL_COLOURS = {"held": COLOURS["pass"], "broken": COLOURS["fail"], "expected": "yellow"}


def render(results: Results, verbose: bool = False) -> Iterator[str]:
    in_full = verbose or len(results.scenarios) <= _IN_FULL_UP_TO
    for scenario in results.scenarios:
        yield from _in_full(scenario) if in_full or scenario.verdict != "pass" else _in_brief(scenario)
        yield ""
    yield f"{_verdict(results.verdict)}: {tally(results)}" + (
        "" if in_full else "; --verbose shows the evidence for all"
    )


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
    yield dim(harmless("  " + "; ".join(filter(None, [provenance(scenario.variants), scenario.source]))))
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
    for note in notes_of(scenario.variants):
        yield f"  note: {harmless(note)}"


def _check_table(variants: Sequence[VariantResult]) -> list[str]:
    checks = checks_of(variants)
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
        lines = _fitted([*heads, *rows], headers=2)
    if any(variant.expect for variant in variants):
        lines.append(click.style("  n/m: violated on n of m seeds; *: as the variant expects", dim=True))
    elif any(run.violated for variant in variants for run in variant.runs):
        lines.append(click.style("  n/m: violated on n of m seeds", dim=True))
    return lines


def _cell(variant: VariantResult, check: str) -> str:
    state, text = cell(variant, check)
    return click.style(text, fg=_CELL_COLOURS[state]) if state in _CELL_COLOURS else dim(text)


def _metric_table(variants: Sequence[VariantResult]) -> list[str]:
    metrics = metrics_of(variants)
    several = any(len(variant.runs) > 1 for variant in variants)
    rows = [["mean of the seeds" if several else "", *map(harmless, metrics)]]
    rows += [[harmless(one.name), *(mean_text(one, metric) for metric in metrics)] for one in variants]
    return _fitted(rows, numbers=True)


def _fitted(rows: list[list[str]], headers: int = 1, numbers: bool = False) -> list[str]:
    """Columns that would pass the screen's edge go on in a table below, which repeats the first column."""
    first, *widths = (2 + max(map(width_of, column)) for column in zip(*rows, strict=True))
    room = screen_width() - first
    fit = max(sum(edge <= room for edge in accumulate(widths)), 1)
    shown = table(
        [row[: fit + 1] for row in rows], headers=headers, right=range(1, fit + 1) if numbers else ()
    )
    shown = [line for line in shown if click.unstyle(line).strip()]  # no name here has a first half
    if fit >= len(widths):
        return shown
    return [*shown, "", *_fitted([[row[0], *row[fit + 1 :]] for row in rows], headers, numbers)]
