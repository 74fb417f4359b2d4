"""The result of `run`, for the terminal: the variants side by side, then the evidence."""

from collections.abc import Iterator, Sequence

import click

from chaos._campaign.results import Results, ScenarioResult, VariantResult
from chaos._campaign.search_results import Estimate
from chaos._report.terminal.layout import COLOURS, bold, dim, fitted, wrapped
from chaos._report.wording import quotations, summary
from chaos._report.wording.comparison import Comparison, estimate, tenths
from chaos._report.wording.text import harmless

_IN_FULL_UP_TO = 5  # scenarios; with more, those that pass get a line for each variant


def render(results: Results, verbose: bool = False) -> Iterator[str]:
    in_full = verbose or len(results.scenarios) <= _IN_FULL_UP_TO
    printed: set[str] = set()
    for scenario in results.scenarios:
        yield heading(scenario.name, scenario.title)
        yield from (
            _in_full(scenario, printed)
            if in_full or scenario.verdict != "pass"
            else _in_brief(scenario, printed)
        )
        yield ""
    variants = [variant for scenario in results.scenarios for variant in scenario.variants]
    more = "" if in_full else "; --verbose shows the evidence for all"
    yield f"{verdict_word(results.verdict)}: {summary.tally(variants)}{more}"


def verdict_word(verdict: str) -> str:
    return click.style(verdict if verdict == "pass" else verdict.upper(), fg=COLOURS[verdict], bold=True)


def heading(name: str, title: str | None) -> str:
    return bold(harmless(name)) + (f": {harmless(title)}" if title else "")


def verdict_cell(variant: VariantResult) -> str:
    verdict = summary.verdict(variant)
    return click.style(verdict.words, fg=COLOURS[verdict.tone], bold=True)


def notes(variants: Sequence[VariantResult], printed: set[str]) -> Iterator[str]:
    """The variants' notes, except those that are already in `printed`. Adds the new ones to `printed`."""
    for note in quotations.once((f"note: {note}" for note in summary.notes_of(variants)), printed):
        yield from wrapped(note, "  ", "    ")


def estimate_cells(comparison: Comparison, name: str, found: Sequence[Estimate | None]) -> list[str]:
    """A column in which the means line up, whatever the widths of their intervals."""
    margins = [comparison.margin(name, each) for each in found]
    width = max(map(len, margins), default=0)
    return [
        comparison.centre(name, each) + (dim(f" {margin:{width}}") if width else "")
        for each, margin in zip(found, margins, strict=True)
    ]


def _in_brief(scenario: ScenarioResult, printed: set[str]) -> Iterator[str]:
    rows = [
        [harmless(one.name), verdict_cell(one) + harmless(f": {', '.join(one.expect)}" if one.expect else "")]
        for one in scenario.variants
    ]
    yield from fitted(None, rows)
    yield from notes(scenario.variants, printed)


def _in_full(scenario: ScenarioResult, printed: set[str]) -> Iterator[str]:
    variants, comparison = scenario.variants, Comparison(scenario.variants)
    yield from map(
        dim, wrapped("; ".join(filter(None, [summary.provenance(variants), scenario.source])), "  ")
    )
    yield from notes(variants, printed)
    yield ""
    yield from _side_by_side(comparison)
    for whole, parts in comparison.wholes().items():
        yield ""
        yield from _parts(comparison, whole, parts)
    # Notes are given once in the whole report, but a program's output is quoted once in each scenario.
    quoted = {text for text in printed if text.startswith("note: ")}
    for variant in variants:
        yield from _evidence(variant, quoted)
    yield ""
    yield from map(dim, wrapped(summary.checks_text(variants), "  "))


def _side_by_side(comparison: Comparison) -> Iterator[str]:
    variants, names = comparison.variants, comparison.shown()
    columns = [estimate_cells(comparison, name, [estimate(one, name) for one in variants]) for name in names]
    rows = [
        [harmless(variant.name), verdict_cell(variant), *cells]
        for variant, *cells in zip(variants, *columns, strict=True)
    ]
    head = ["variant", "verdict", *map(comparison.label, names)]
    yield from fitted(head, rows, right=range(2, len(head)))
    if any("±" in cell for column in columns for cell in column):
        yield dim("  means of the seeds, ± their 95% intervals")
    ends_early = any("completes" in summary.broken_checks(variant) for variant in variants)
    if ends_early and len(variants) > 1 and any(name in ("cost", "makespan_s") for name in names):
        yield dim("  a variant that does not complete may stop early, and so seem quick or cheap")


def _parts(comparison: Comparison, whole: str, parts: Sequence[str]) -> list[str]:
    """A table of how a total, such as "core-hours", divides into its parts in each variant."""
    rows = [[harmless(one.name), *map(tenths, comparison.shares(one, parts))] for one in comparison.variants]
    return fitted([whole, *map(comparison.part_label, parts)], rows, right=range(1, len(parts) + 1))


def _evidence(variant: VariantResult, printed: set[str]) -> Iterator[str]:
    if lines := [
        *filter(None, [summary.violations_text(variant)]),
        *quotations.once(summary.evidence(variant), printed),
    ]:
        yield ""
        yield "  " + heading(variant.name, variant.title)
    for line in lines:
        is_prose = not line.startswith(("replay:", " "))
        yield from wrapped(line, "    ", "      ") if is_prose else ["    " + line]
