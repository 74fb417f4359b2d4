"""What every format says of a result: the cells of variants against checks, means, and the evidence."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from chaos._campaign.results import Results, RunResult, VariantResult
from chaos._checks.base import some
from chaos._report.text import command, harmless
from chaos._units import format_metric


class Cell(NamedTuple):
    state: str  # held, broken, expected (broken, in a variant that has `expect`) or unjudged
    text: str


def cell(variant: VariantResult, check: str) -> Cell:
    judged = [run for run in variant.runs if run.error is None and check not in run.not_judged]
    if check not in checks_of([variant]):
        return Cell("unjudged", "off")
    if not judged:
        return Cell("unjudged", "not judged")
    violations = sum(check in run.violated for run in judged)
    if not violations:
        return Cell("broken" if check in variant.expect else "held", "ok")
    text = f"{violations}/{len(judged)}" + ("*" if check in variant.expect else "")
    return Cell("expected" if variant.expect else "broken", text)


def checks_of(variants: Iterable[VariantResult]) -> list[str]:
    lists = (one.checks or [check for run in one.runs for check in run.violated] for one in variants)
    return list(dict.fromkeys(check for checks in lists for check in checks))


def metrics_of(variants: Iterable[VariantResult]) -> list[str]:
    return list(dict.fromkeys(metric for variant in variants for metric in variant.show))


def notes_of(variants: Iterable[VariantResult]) -> list[str]:
    return list(dict.fromkeys(note for variant in variants for note in variant.notes))


def mean(variant: VariantResult, metric: str) -> float | None:
    values = [value for run in variant.runs if (value := run.metrics.get(metric)) is not None]
    return sum(values) / len(values) if values else None


def mean_text(variant: VariantResult, metric: str) -> str:
    value = mean(variant, metric)
    return "-" if value is None else format_metric(metric, value)


def provenance(variants: Sequence[VariantResult]) -> str:
    """Whether the runs were of a model or of real code, and on how many seeds."""
    origins = dict.fromkeys(run.origin for variant in variants for run in variant.runs if run.error is None)
    seeds = sorted({len(variant.runs) for variant in variants}) or [0]
    counted = some(seeds[0], "seed") if len(seeds) == 1 else f"{seeds[0]:,} to {seeds[-1]:,} seeds"
    return "; ".join([*origins, counted])


def tally(results: Results) -> str:
    variants = [variant for scenario in results.scenarios for variant in scenario.variants]
    counts = Counter(variant.verdict for variant in variants)
    words = {"pass": "passed", "fail": "failed", "inconclusive": "inconclusive", "error": "ended in an error"}
    parts = [f"{counts[verdict]:,} {word}" for verdict, word in words.items() if counts[verdict]]
    runs = sum(len(variant.runs) for variant in variants)
    return f"of {some(len(variants), 'variant')}, {', '.join(parts)} ({some(runs, 'run')})"


def evidence(variant: VariantResult) -> Iterator[str]:
    """One piece for each violated check, with the command that replays it; errors; the verdict's reason."""
    if variant.reason:
        yield harmless(variant.reason)
    errors = [run for run in variant.runs if run.error is not None]
    if errors:
        yield f"the harness failed on {len(errors):,} of {some(len(variant.runs), 'seed')}:"
        yield from (f"  {harmless(line)}" for line in str(errors[0].error).split("\n"))
        yield from _replay(variant, errors[0])
    untold = {check for run in variant.runs for check in run.violated}
    while untold:  # from as few runs as will do, so that the pieces tell one story
        run = max(variant.runs, key=lambda run: len(untold.intersection(run.violated)))
        for check in filter(untold.__contains__, run.violated):
            yield from piece(run, check)
        untold -= set(run.violated)
        yield from _replay(variant, run)


def piece(run: RunResult, check: str) -> list[str]:
    """Only real code's evidence has several lines, for a stack. Elsewhere a line break is a user's text."""
    text = run.evidence.get(check, "violated")
    first, *rest = [text] if run.origin == "model" else text.split("\n")
    return [harmless(f"{check}: {first}"), *(f"  {harmless(line)}" for line in rest)]


def _replay(variant: VariantResult, run: RunResult) -> Iterator[str]:
    if variant.replay:
        yield f"replay: {command('run', *variant.replay, '--seed', run.seed)}"


def failure_text(variant: VariantResult) -> str:
    """For a test runner: the evidence, and how to see more."""
    lines = list(evidence(variant))
    if variant.replay and (broken := next((run for run in variant.runs if run.violated), None)):
        lines.append(f"story: {command('explain', *variant.replay, '--seed', broken.seed)}")
    return "\n".join(lines)
