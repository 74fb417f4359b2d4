"""A summary for a CI job's page, in the Markdown of GitHub and GitLab."""

import re
from collections.abc import Iterable, Iterator, Sequence

from chaos._campaign.results import Results, ScenarioResult, VariantResult
from chaos._campaign.search_results import ExploreResults, Finding, Stored, SweepResults
from chaos._campaign.verdict import value_text
from chaos._report.wording import best, campaigns, defects, summary
from chaos._report.wording.comparison import Comparison, estimate
from chaos._report.wording.text import harmless

_MOST_POINTS = 200  # of a sweep, since a CI job's summary is limited to about a megabyte


def markdown_text(result: Stored) -> str:
    if isinstance(result, Results):
        blocks = _run(result)
    else:
        blocks = _sweep(result) if isinstance(result, SweepResults) else _explore(result)
    return "\n\n".join(blocks) + "\n"


def code(text: object) -> str:
    """The text as a code span, the only place where it is safe from markup, links, mentions and emoji."""
    shown = harmless(text) or " "
    fence = "`" * (_longest_fence(shown) + 1)
    pad = " " if "`" in (shown[0], shown[-1]) else ""
    return fence + pad + shown + pad + fence


def _plain(text: str) -> str:
    """Ordinary words as they are, and any other text as a code span."""
    return text if re.fullmatch(r"[A-Za-z][A-Za-z0-9 ,;'-]*", text) else code(text)


def _longest_fence(text: str) -> int:
    """The length of the longest run of backticks in the text. A fence around it must be longer."""
    return max(map(len, re.findall("`+", text)), default=0)


def block(lines: Iterable[str]) -> str:
    """The lines as a fenced code block. Their control characters must already be escaped."""
    text = "\n".join(lines)
    fence = "`" * max(_longest_fence(text) + 1, 3)
    return f"{fence}text\n{text}\n{fence}"


def _table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [head, ["---"] * len(head), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def _verdict(verdict: str) -> str:
    return verdict if verdict == "pass" else f"**{verdict.upper()}**"


def _in_words(variant: VariantResult) -> str:
    words = summary.verdict(variant).words
    return words if variant.verdict == "pass" else f"**{words}**"


def _heading(name: str, title: str | None) -> str:
    return f"### {_plain(name)}" + (f": {_plain(title)}" if title else "")


def _run(results: Results) -> Iterator[str]:
    yield f"## chaos-sim: {_verdict(results.verdict)}"
    yield (
        summary.tally([one for scenario in results.scenarios for one in scenario.variants]).capitalize() + "."
    )
    for scenario in sorted(results.scenarios, key=lambda scenario: scenario.verdict == "pass"):
        yield from _scenario(scenario)


def _scenario(scenario: ScenarioResult) -> Iterator[str]:
    variants = scenario.variants
    comparison = Comparison(variants)
    shown = comparison.shown()
    yield _heading(scenario.name, scenario.title)
    yield _plain(summary.provenance(variants))
    yield from (f"Note: {code(note)}" for note in summary.notes_of(variants))
    yield _table(
        ["variant", "verdict", *(_plain(comparison.label(name)) for name in shown)],
        (
            [
                _plain(one.name),
                _in_words(one),
                *(comparison.text(name, estimate(one, name)) for name in shown),
            ]
            for one in variants
        ),
    )
    for variant in variants:
        if variant.verdict != "pass":
            yield f"{_plain(variant.name)}:"
            yield block([summary.failure_text(variant)])


def _sweep(result: SweepResults) -> Iterator[str]:
    yield f"## chaos-sim sweep: {_verdict(result.verdict)}"
    variants = [point.variant for point in result.points]
    comparison = Comparison(variants)
    shown = comparison.shown()
    yield f"{summary.tally(variants, 'point').capitalize()}. Means come with their 95% intervals."
    yield _heading(result.name, result.title)
    if result.breaking_points:
        yield block(harmless(campaigns.breaking_text(point)) for point in result.breaking_points)
    if bests := best.best_points(result, comparison):
        yield block(map(harmless, best.sentences(bests, comparison)))
    yield _table(
        ["variant", *map(code, result.keys), "verdict", *(_plain(comparison.label(name)) for name in shown)],
        (
            [
                _plain(point.variant.name),
                *(code(value_text(point.values.get(key, ""))) for key in result.keys),
                _in_words(point.variant),
                *(comparison.text(name, point.metrics.get(name)) for name in shown),
            ]
            for point in result.points[:_MOST_POINTS]
        ),
    )
    if len(result.points) > _MOST_POINTS:
        yield f"The other {len(result.points) - _MOST_POINTS:,} points are in the JSON and the CSV."


def _defect(finding: Finding, names_variant: bool) -> Iterator[str]:
    """A finding in real code, complete enough to paste into a bug report."""
    yield f"#### {_plain(defects.headline(finding))}"
    facts = [("variant", finding.variant)] * names_variant + [
        ("ran", finding.run.origin),
        *defects.facts(finding),
    ]
    yield "\n".join(f"- {label}: {code(text)}" for label, text in facts)
    if words := defects.words(finding):
        yield block(map(harmless, words))
    yield "To reproduce it:"
    yield block([defects.replay(finding, with_file=False)])


def _explore(result: ExploreResults) -> Iterator[str]:
    yield f"## chaos-sim explore: {_verdict(result.verdict)}"
    yield campaigns.explore_tally(result).capitalize() + "."
    yield _heading(result.name, result.title)
    for finding in result.findings:
        if finding.severity:
            yield from _defect(finding, len(result.variants) > 1)
        elif finding.beaten:
            policies = code(", ".join(finding.beaten))
            yield f"{code(finding.cause)} in {_plain(finding.variant)}, in spite of {policies}:"
            yield block(campaigns.finding_evidence(finding))
    if unprotected := [finding for finding in result.findings if not (finding.beaten or finding.severity)]:
        yield _table(
            ["variant", "where no policy was set", "runs", "file"],
            (
                [_plain(one.variant), code(one.cause), f"{one.count:,}", code(one.file or "-")]
                for one in unprotected
            ),
        )
    for variant in result.variants:
        yield from (f"Note: {code(note)}" for note in variant.notes)
        for label, stories in defects.held(variant):
            yield f"{label.capitalize()}: {'; '.join(map(_plain, stories))}."
        if variant.errors:
            yield f"The harness failed on {variant.errors:,} of the runs of {_plain(variant.name)}:"
            yield block(map(harmless, str(variant.first_error).split("\n")))
