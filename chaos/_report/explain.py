"""What `explain` prints: a run from fault to verdict, then the same seed in a variant that survives."""

import re
from collections.abc import Iterator, Sequence

import click

from chaos._campaign.results import RunResult
from chaos._report import story
from chaos._report.conditions import changes, setup
from chaos._report.summary import piece
from chaos._report.text import COLOURS, bold, dim, harmless, wrapped
from chaos._report.trace import Trace
from chaos._scenario.scenario import Scenario, Variant
from chaos._units import format_metric

_STEPS, _SURVIVOR_STEPS, _ITEM_STEPS = 7, 4, 24
_MARGIN = 9


def heading(scenario: Scenario, trace: Trace) -> Iterator[str]:
    yield bold(harmless(scenario.name)) + (f": {harmless(scenario.title)}" if scenario.title else "")
    origin = f"a model of kind {trace.variant.plan.kind}" if trace.run.origin == "model" else trace.run.origin
    yield from map(
        dim, wrapped("; ".join(filter(None, [origin, f"seed {trace.run.seed}", scenario.source])), "  ")
    )


def tell(scenario: Scenario, trace: Trace, item: int | None, focus: story.Subject | None) -> Iterator[str]:
    yield from _title(scenario, trace)
    for label, text in setup(trace):
        yield from _entry(label, text)
    yield ""
    yield from _events(trace, item, focus, _STEPS, in_full=True)
    yield ""
    yield from _judgement(trace)


def contrast(
    scenario: Scenario, trace: Trace, other: Trace, item: int | None, focus: story.Subject | None
) -> Iterator[str]:
    """Tells a run by how it differs from `other`."""
    yield from _title(scenario, trace)
    for place, change in enumerate(changes(other.variant, trace)):
        yield from _entry("" if place else "changes", change)
    yield ""
    yield from _events(trace, item, focus, _SURVIVOR_STEPS, in_full=False)
    yield ""
    yield from _judgement(trace, other.run)


def others(scenario: Scenario, runs: Sequence[tuple[Variant, RunResult]]) -> Iterator[str]:
    yield bold("Other variants, on this seed")
    for variant, run in runs:
        yield from wrapped(f"{variant.name} {_outcome(run)}{_own_title(scenario, variant)}", "  ", "    ")


def _outcome(run: RunResult) -> str:
    if run.error is not None:
        return "could not be run"
    return f"breaks {', '.join(run.violated)}" if run.violated else "holds"


def _title(scenario: Scenario, trace: Trace) -> Iterator[str]:
    variant, run = trace.variant, trace.run
    verdict = click.style("breaks" if run.violated else "holds", fg=COLOURS[run.verdict], bold=True)
    yield ""
    yield f"{bold(harmless(variant.name))} {verdict}{harmless(_own_title(scenario, variant))}"


def _own_title(scenario: Scenario, variant: Variant) -> str:
    return f": {variant.title}" if variant.title and variant.title != scenario.title else ""


def _entry(label: str, text: str) -> list[str]:
    lines = wrapped(text, " " * (_MARGIN + 3))
    # Styles come after wrapping, which would count their bytes.
    lines = [re.sub(r"\b(?:fault|policy(?! is)) [^\s;]+|THE RUN ENDS", _stressed, line) for line in lines]
    return [dim(f" {label:>{_MARGIN}}") + lines[0][_MARGIN + 1 :], *lines[1:]] if lines else []


def _stressed(found: re.Match[str]) -> str:
    return click.style(found[0], fg=COLOURS["pass" if found[0].startswith("policy") else "fail"])


def _events(
    trace: Trace, item: int | None, focus: story.Subject | None, most: int, in_full: bool
) -> Iterator[str]:
    if item is None:
        lines = story.run_story(trace, focus, most, in_full)
    elif item < 0:
        lines = [story.Line("", "this run never comes to that item")]
    else:
        lines = story.item_story(trace, item, _ITEM_STEPS if in_full else _ITEM_STEPS // 2)
        lines += _fate(trace, item)
    for line in (*lines, story.ending(trace.outcome)):
        yield from _entry(*line)


def _fate(trace: Trace, item: int) -> Iterator[story.Line]:
    """For an item that the run never accounted for: what ended the run before it could."""
    rows = trace.rows_of(item)
    if not story.is_accounted_for(rows):
        yield from story.fatal_step(trace, but_for=item)
        began = "never accounted for" if story.has_begun(trace, rows) else "never run"
        yield story.Line("", f"{trace.outcome.item_name(item)} is {began}")


def _judgement(trace: Trace, beside: RunResult | None = None) -> Iterator[str]:
    run = trace.run
    for place, check in enumerate(run.violated):
        first, *rest = piece(run, check)
        yield from _entry("" if place else "broken", first)
        yield from (" " * (_MARGIN + 3) + line for line in rest)
    if held := [check for check in trace.variant.checks if check not in (*run.violated, *run.not_judged)]:
        yield from _entry("holds", ", ".join(held))
    counted = ("items", "succeeded", "failed", "skipped", "lost")
    pairs = [
        f"{name} {_metric(run, name)} (was {_metric(beside, name)})"
        for name in trace.variant.show or ["makespan_s"]
        if beside and name not in counted and _metric(run, name) != _metric(beside, name)
    ]
    yield from _entry("metrics", ", ".join(pairs))


def _metric(run: RunResult, name: str) -> str:
    value = run.metrics.get(name)
    return "not measured" if value is None else format_metric(name, value)
