"""The check that every reported error says where it happened and why."""

from chaos._checks.base import Baseline, Check, quoted, subject
from chaos._core.records.ledger import Names
from chaos._engine.outcome import Outcome, Report
from chaos._units import format_duration


class Attributed(Check):
    """each reported failure names the item or resource really hit, the site and a cause"""

    def judge(self, run: Outcome, baseline: Baseline) -> str | None:
        if not run.reports:
            return None
        vague = [(report, gaps) for report in run.reports if (gaps := _gaps(run, report))]
        if not vague:
            return None
        first, gaps = vague[0]
        others = sum(report.times for report, _ in vague) - 1
        truth = f"{first.site or 'a failure'}{subject(run, first.item, first.resource)}"
        return (
            f"{quoted(first.cause)} at {format_duration(first.time_ns)} names no {' or '.join(gaps)}; "
            f"it was {truth}" + (f" (and {others:,} more)" if others else "")
        )


def _gaps(run: Outcome, report: Report) -> list[str]:
    """The details missing from a reported error: the item or resource, the site, or the cause.

    Naming either the item or the resource is enough, but the resource counts only if it caused the failure.
    """
    gaps = []
    named_item = report.item >= 0 and report.names & Names.NAMES_ITEM
    blames_resource = report.resource >= 0 and not report.names & Names.SPARED_RESOURCE
    named_resource = blames_resource and report.names & Names.NAMES_RESOURCE
    if max(report.item, report.resource) >= 0 and not (named_item or named_resource):
        gaps.append(run.resource_noun if blames_resource else run.item_noun)
    if not report.names & Names.NAMES_SITE:
        gaps.append("site")
    if not report.cause.strip():
        gaps.append("cause")
    return gaps
