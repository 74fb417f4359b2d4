"""What the report formats say of the results of `sweep` and `explore`."""

from collections.abc import Iterator, Mapping
from typing import Any

from chaos._campaign.search_results import BreakingPoint, Estimate, ExploreResults, Finding
from chaos._campaign.verdict import value_text
from chaos._checks.base import some
from chaos._report.wording import defects
from chaos._report.wording.comparison import percent
from chaos._report.wording.summary import piece
from chaos._report.wording.text import listed


def place_text(values: Mapping[str, Any]) -> str:
    """A point of a sweep, as "key = value, key = value"."""
    return ", ".join(f"{key} = {value_text(value)}" for key, value in values.items())


def share_text(estimate: Estimate | None, signed: bool = False) -> str:
    """Formats a share of seeds with its interval, which is not symmetric."""

    def formatted(value: float) -> str:
        share = f"{value:.0%}" if value in (0, 1) or 0.01 <= abs(value) <= 0.99 else percent(value)
        return "+" * (signed and value > 0) + share

    if estimate is None:
        return "-"
    if estimate.low is None or estimate.high is None or estimate.count < 2:
        return formatted(estimate.mean)
    return f"{formatted(estimate.mean)} ({formatted(estimate.low)} to {formatted(estimate.high)})"


def breaking_text(point: BreakingPoint) -> str:
    """A sentence on the value at which a variant starts to break, whether the search went up or down."""
    who = point.variant + (f", with {place_text(point.values)}," if point.values else "")
    holds_at, breaks_at = value_text(point.holds_at), value_text(point.breaks_at)
    if point.breaks_at is None:
        return f"{who} holds over the whole range, to {point.key} = {holds_at}"
    what = f"it breaks {listed(point.violated)}" if point.violated else "it is inconclusive"
    what = "the harness fails" if point.errored else what
    if point.holds_at is None:
        return f"{who} does not hold at the start: at {point.key} = {breaks_at} {what}"
    return f"{who} holds as far as {point.key} = {holds_at}; at {breaks_at} {what}"


def explore_tally(result: ExploreResults) -> str:
    beat = sum(bool(finding.beaten) for finding in result.findings)
    runs = some(sum(variant.runs for variant in result.variants), "run")
    if not result.findings:
        return f"nothing was found in {runs}"
    if result.findings[0].severity:  # only findings in real code have one
        return defects.tally(result)
    return (
        f"{some(len(result.findings), 'distinct failure')} in {runs}: {beat:,} in spite of a policy, "
        f"{len(result.findings) - beat:,} where none was set"
    )


def finding_evidence(finding: Finding) -> Iterator[str]:
    for check in finding.run.violated:
        yield from piece(finding.run, check)
    if finding.file or finding.replay:
        yield f"replay: {defects.replay(finding)}"
