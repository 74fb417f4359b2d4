"""Finds the times in a traced run at which checks were violated and faults took effect."""

import numpy as np

from chaos._checks.service import Bounds, Recovers
from chaos._core.records.ledger import Claim, ItemState, What
from chaos._explain.losses import lost
from chaos._explain.steps import Row, Step, troubled_steps
from chaos._explain.trace import REMOTE, Rows, Trace, once_per_trace


def violations(trace: Trace) -> dict[int, list[str]]:
    """The violated checks, by time. A violation that only the end of the run can show gets that time."""
    found: dict[int, list[str]] = {}
    for check in trace.run.violated:
        time_ns = _at_the_exit(trace, check) or _in_the_ledger(trace, check) or trace.outcome.end_ns
        found.setdefault(min(time_ns, trace.outcome.end_ns), []).append(check)
    return dict(sorted(found.items()))


@once_per_trace
def steps_in_trouble(trace: Trace) -> list[Step]:
    """The trace's `troubled_steps`, read once for its picture and its transcript."""
    return troubled_steps(trace)[0]


def hits(trace: Trace) -> Rows:
    """The rows of the faults' hits. For real code, each row's time is moved to that of `felt_at`."""
    rows: Rows = trace.rows[trace.rows["what"] == What.HIT]
    if trace.kind.keeps_transcript:
        for step in steps_in_trouble(trace):
            for hit in step.having(What.HIT):
                # `Trace` keeps each row's index in `repeats`.
                rows["time_ns"][rows["repeats"] == hit.place] = felt_at(step, hit).time_ns
    return rows


def felt_at(step: Step, hit: Row) -> Row:
    """The row at which a hit becomes visible: the job's failure if it hit a job that fails, else the hit."""
    is_job = step.first.what == What.BEGAN and step.first.detail == REMOTE
    return ends[0] if is_job and (ends := step.having(What.ERRED)) else hit


def _at_the_exit(trace: Trace, check: str) -> int | None:
    """When real code's main command ended, for a check that its exit violates; otherwise None.

    The run itself may end later, since the command's jobs can outlive it.
    """
    periods = trace.outcome.activity.command.periods if trace.outcome.activity else []
    is_of_command = check == "completes" or (
        check in ("truthful", "no-leaks") and check in trace.outcome.judged
    )
    return periods[-1].end_ns if periods and is_of_command else None


def _in_the_ledger(trace: Trace, check: str) -> int | None:
    """When the check was violated, according to the ledger and the trace; None if they cannot tell."""
    outcome, rows = trace.outcome, trace.rows
    if check in outcome.judged:  # the kind judged this check itself, without the ledger
        return None
    if isinstance(judge := trace.variant.checks.get(check), Recovers):
        return outcome.ledger.last_hit_ns + judge.within_ns
    if check == "bounds":
        return deadline_ns(trace)
    if check == "nothing-lost":
        return min((int(loss.times_ns.min()) for loss in lost(trace)), default=None)
    if check == "attributed" and outcome.reports:
        # The earliest of the error reports that name the fewest of site, item and resource.
        return min(outcome.reports, key=lambda report: (report.names.bit_count(), report.time_ns)).time_ns
    if check == "ordered" and outcome.disorder:
        return _nth(rows, outcome.disorder.first, What.TOOK_EFFECT, 0)
    if check == "truthful":
        return _nth(rows, outcome.count(is_misreported)[1], What.CLAIMED, -1)
    if check == "no-duplicates":
        if len(repeats := repeated_effects(trace)):
            return int(repeats["time_ns"][0])
        return _nth(rows, outcome.count(is_duplicated)[1], What.TOOK_EFFECT, -1)
    return None


def deadline_ns(trace: Trace) -> int | None:
    """When the makespan passed its maximum in `bounds`, or None if it did not."""
    judge, outcome = trace.variant.checks.get("bounds"), trace.outcome
    most_s = judge.bounds.get("makespan_s", (None, None))[1] if isinstance(judge, Bounds) else None
    if most_s is None or outcome.metrics["makespan_s"] <= most_s:
        return None
    submit_ns = None if outcome.workload is None else outcome.workload.submit_ns
    return round(most_s * 1e9) + (0 if submit_ns is None else int(np.min(submit_ns)))


def repeated_effects(trace: Trace) -> Rows:
    """The rows at which an item took effect again, if the ledger shows a violation of `no-duplicates`.

    A condensed trace may lack some of them.
    """
    rows, outcome = trace.rows, trace.outcome
    if "no-duplicates" not in trace.run.violated or "no-duplicates" in outcome.judged:
        return rows[:0]
    sites = [index for index, site in enumerate(trace.sites) if site.main or site.delivers]
    # An effect's `detail` is 1 if it is flawed, and the ledger does not count those.
    is_whole = (rows["what"] == What.TOOK_EFFECT) & (rows["detail"] == 0) & np.isin(rows["site"], sites)
    duplicated = np.flatnonzero(outcome.states & ItemState.EFFECT_MASK > ItemState.ONE_EFFECT)
    effects = rows[is_whole & np.isin(rows["item"], duplicated)]
    firsts = np.unique(effects[["item", "site"]], return_index=True)[1]
    return np.delete(effects, firsts)


def metrics_out_of_bounds(trace: Trace) -> list[str]:
    """The metrics for which `bounds` is broken at the time that `violations` gives."""
    judge = trace.variant.checks.get("bounds")
    names = list(judge.breaches(trace.outcome)) if isinstance(judge, Bounds) else []
    return ["makespan_s"] if deadline_ns(trace) is not None else names


def is_misreported(state: int) -> bool:
    """Whether an item's claim contradicts the facts: done without an intact result, or the reverse."""
    claim = state & ItemState.CLAIM_MASK
    return bool(claim) and (claim == Claim.DONE) != bool(
        state & ItemState.EFFECT_MASK and not state & ItemState.IS_FLAWED
    )


def is_duplicated(state: int) -> bool:
    return state & ItemState.EFFECT_MASK > ItemState.ONE_EFFECT


def _nth(rows: Rows, item: int, what: int, place: int) -> int | None:
    """The time of the item's first (`place` 0) or last (-1) row of that sort, or None."""
    times_ns = rows["time_ns"][(rows["item"] == item) & (rows["what"] == what)]
    return int(times_ns[place]) if item >= 0 and len(times_ns) else None
