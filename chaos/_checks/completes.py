"""The check that a run finishes normally. Its evidence describes the abort, deadlock, livelock or timeout."""

from chaos._checks.base import Baseline, Check, quoted, some, subject
from chaos._core.kernel.clock import Ending
from chaos._engine.outcome import FINISHED, Outcome
from chaos._units import format_duration


class Completes(Check):
    """the run ends by itself: no abort, no deadlock, no spinning without progress"""

    def judge(self, run: Outcome, baseline: Baseline) -> str | None:
        if run.ending == FINISHED:
            return None
        if run.ending_detail:
            return run.ending_detail
        end = format_duration(run.end_ns)
        if run.ending == Ending.ABORTED:
            fatal = next(report for report in run.reports if report.fatal)
            place = f" at {fatal.site}" if fatal.site else ""
            whose = subject(run, fatal.item, fatal.resource)
            return f"aborted at {end}: nothing handled {quoted(fatal.cause)}{place}{whose}"
        if run.ending == Ending.DEADLOCKED:
            return f"deadlock at {end}: nothing more can happen; {_stuck(run)}"
        if run.ending == Ending.SPINNING:
            return (
                f"spinning: nothing finished after {format_duration(run.ledger.last_claim_ns)}; {_stuck(run)}"
            )
        return f"still going at the time limit, {end}; {_stuck(run)}"


def _stuck(run: Outcome) -> str:
    """Describes the first unfinished operation, or else says how many items are left."""
    if not run.unfinished:
        return f"{some(run.ledger.open, run.item_noun)} left, with no operation under way"
    first = run.unfinished[0]
    fault = f", hit by {list(run.hits)[first.fault]}" if first.fault >= 0 else ""
    others = f" (and {run.unfinished_count - 1:,} more)" if run.unfinished_count > 1 else ""
    since, whose = format_duration(first.since_ns), subject(run, first.item, first.resource)
    return f"stuck: {first.site}{whose}, {first.state} since {since}{fault}{others}"
