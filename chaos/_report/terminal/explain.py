"""What `explain` prints: a run from fault to verdict, then the same seed in a variant that survives."""

import re
import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import click

from chaos._campaign.results import RunResult
from chaos._explain.explanation import Explained
from chaos._explain.trace import Trace
from chaos._explain.variants import Survivor
from chaos._report.terminal import run as terminal
from chaos._report.terminal.layout import COLOURS, bold, dim, wrapped
from chaos._report.wording import quotations, story, stranded, transcript
from chaos._report.wording.comparison import Comparison
from chaos._report.wording.conditions import acting, setup
from chaos._report.wording.summary import piece
from chaos._report.wording.text import harmless
from chaos._scenario.policies import POLICIES
from chaos._scenario.scenario import Scenario, Variant

# The most steps to tell: of the explained run, of the survivor (a variant that holds on the same seed), and
# of one item.
_STEPS, _SURVIVOR_STEPS, _ITEM_STEPS = 7, 4, 24
_LINES, _SURVIVOR_LINES = 30, 12  # the most lines of a transcript to print
_VERBS = {"pass": "holds", "fail": "breaks", "inconclusive": "is inconclusive"}
# The width of the labels and times on the left, in characters.
_MARGIN = 9


def render(found: Explained, every_line: bool) -> Iterator[str]:
    scenario, trace, item, survivor, others = found
    options = StoryOptions(item, story.culprit(trace), every_line)
    yield from _heading(scenario, trace)
    yield from _tell(scenario, trace, options)
    if survivor:
        yield from _contrast(scenario, survivor, trace, options._replace(item=survivor.item))
    if others and item is None:
        yield ""
        yield from _others(scenario, others)


def _heading(scenario: Scenario, trace: Trace) -> Iterator[str]:
    yield terminal.heading(scenario.name, scenario.title)
    origin = f"a model of kind {trace.variant.plan.kind}" if trace.run.origin == "model" else trace.run.origin
    yield from map(
        dim, wrapped("; ".join(filter(None, [origin, f"seed {trace.run.seed}", scenario.source])), "  ")
    )


class StoryOptions(NamedTuple):
    """What `explain` tells: which item to follow, and in how much detail."""

    item: int | None = None  # the item's index, or -1 if this run lacks that item; None for the whole run
    focus: story.Subject | None = None  # among similar steps, the one about this item or resource is told
    every_line: bool = False


def _tell(scenario: Scenario, trace: Trace, options: StoryOptions) -> Iterator[str]:
    yield from _title(scenario, trace)
    for label, text in setup(trace):
        yield from _entry(label, text)
    yield ""
    yield from _story(trace, options)


def _contrast(scenario: Scenario, survivor: Survivor, other: Trace, options: StoryOptions) -> Iterator[str]:
    """Describes the surviving run by how it differs from `other`."""
    trace, _, changes, needed = survivor
    yield from _title(scenario, trace)
    unused_policies = POLICIES.keys() - acting(
        trace
    )  # policies that never act in the story get a description
    # `needed` has the changes without which the run breaks, or is None if they were not tried one by one.
    for place, change in enumerate(changes if needed is None else needed):
        doing = f", which {POLICIES[change.policy].doc}" if change.policy in unused_policies else ""
        yield from _entry("" if place else "changes" if needed is None else "mended by", change.text + doing)
    unneeded = [one.text for one in changes if needed and one not in needed and not one.is_of_checks]
    if unneeded:
        yield from _entry("also", f"not needed on this seed: {'; '.join(unneeded)}")
    yield ""
    yield from _story(trace, options, other.run)


def _others(scenario: Scenario, runs: Sequence[tuple[Variant, RunResult]]) -> Iterator[str]:
    yield bold("Other variants, on this seed")
    for variant, run in runs:
        yield from wrapped(f"{variant.name} {_outcome(run)}{_own_title(scenario, variant)}", "  ", "    ")


def _outcome(run: RunResult) -> str:
    if run.error is not None:
        return "could not be run"
    return f"{_VERBS[run.verdict]} {', '.join(run.violated)}".rstrip()


def _title(scenario: Scenario, trace: Trace) -> Iterator[str]:
    variant, run = trace.variant, trace.run
    verdict = click.style(_VERBS[run.verdict], fg=COLOURS[run.verdict], bold=True)
    yield ""
    yield f"{bold(harmless(variant.name))} {verdict}{harmless(_own_title(scenario, variant))}"


def _own_title(scenario: Scenario, variant: Variant) -> str:
    return f": {variant.title}" if variant.title and variant.title != scenario.title else ""


def _entry(label: str, text: str) -> list[str]:
    """The lines of a wrapped text, with its label or time in the left margin."""
    if text.startswith(transcript.OUTPUT):  # the program's own output is not highlighted
        first, *rest = wrapped(text, " " * (_MARGIN + 3), " " * (_MARGIN + 3) + transcript.OUTPUT)
        return [dim(f" {label:>{_MARGIN}}{first[_MARGIN + 1 :]}"), *map(dim, rest)]
    lines = wrapped(text, " " * (_MARGIN + 3))
    # Colours are added after wrapping, since their escape codes would count towards a line's length.
    lines = [re.sub(r"\b(?:fault|policy(?! is)) [^\s;]+|THE RUN ENDS", _coloured, line) for line in lines]
    return [dim(f" {label:>{_MARGIN}}") + lines[0][_MARGIN + 1 :], *lines[1:]] if lines else []


def _coloured(found: re.Match[str]) -> str:
    return click.style(found[0], fg=COLOURS["pass" if found[0].startswith("policy") else "fail"])


def _story(trace: Trace, options: StoryOptions, beside: RunResult | None = None) -> Iterator[str]:
    """The events, and then the verdict.

    `beside` is the run that this one is contrasted with, if any. The story is then shorter.
    """
    in_full = beside is None
    item, focus, every_line = options
    if item is None and trace.kind.keeps_transcript:
        lines = transcript.lines(trace, None if every_line else _LINES if in_full else _SURVIVOR_LINES)
    elif item is None:
        most = sys.maxsize if every_line else _STEPS if in_full else _SURVIVOR_STEPS
        lines = story.run_story(trace, focus, most, in_full)
    elif item < 0:
        lines = [story.Line("", "this run never comes to that item")]
    else:
        # Beside another run, an item gets half as many steps.
        lines = story.item_story(trace, item, sys.maxsize if every_line else _ITEM_STEPS // (2 - in_full))
        lines += _fate(trace, item)
    for line in (*lines, story.ending(trace.outcome)):
        yield from _entry(*line)
    if item is None and (first := stranded.first_never_run(trace.outcome)) >= 0:
        yield from _entry("", stranded.why_never_run(trace, first))
    yield ""
    yield from _judgement(trace, beside, {line.text for line in lines})


def _fate(trace: Trace, item: int) -> Iterator[story.Line]:
    """The last lines for an item that was never accounted for: what ended the run, and where the item was."""
    rows = trace.rows_of(item)
    if not story.is_accounted_for(rows):
        yield from story.fatal_step(trace, but_for=item)
        if story.has_begun(trace, rows):
            yield story.Line("", f"{trace.outcome.item_name(item)} is never accounted for")
        else:
            yield story.Line("", stranded.why_never_run(trace, item))


def _judgement(trace: Trace, beside: RunResult | None, printed: set[str]) -> Iterator[str]:
    """The checks' verdicts, and the metrics that differ from those of `beside`.

    `printed` has the lines that the story has printed, which the evidence does not quote again.
    """
    run = trace.run
    for place, check in enumerate(run.violated):
        first, *rest = piece(run, check)
        yield from _entry("" if place else "broken", first)
        yield from (" " * (_MARGIN + 3) + line for line in quotations.once(rest, printed, ""))
    if run.inconclusive:
        yield from _entry("unknown", run.inconclusive.partition("\n")[0])
    if held := [check for check in trace.variant.checks if check not in (*run.violated, *run.not_judged)]:
        yield from _entry("holds", ", ".join(held))
    counted = ("items", "succeeded", "failed", "skipped", "lost")  # the story's last line has these
    units = Comparison([], trace.variant.plan.metrics)

    def formatted(run: RunResult, name: str) -> str:
        value = run.metrics.get(name)
        return "not measured" if value is None else units.value(name, value)

    pairs = [
        f"{units.label(name)} {formatted(run, name)} (was {formatted(beside, name)})"
        for name in trace.variant.show or ["makespan_s"]
        if beside and name not in counted and formatted(run, name) != formatted(beside, name)
    ]
    yield from _entry("metrics", ", ".join(pairs))
