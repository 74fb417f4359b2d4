"""Chooses what the picture of real code has room for: how much time, and which jobs, nodes and files."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from chaos._checks.base import some
from chaos._core.kernel.clock import Ending
from chaos._core.records.ledger import What
from chaos._engine.activity import Activity, Lane, Period
from chaos._explain.trace import Trace

_MOST_JOBS, _MOST_NODES, _MOST_FILES = 14, 8, 4  # that get a lane (a row of the picture)
_MOST_PERIODS = 30  # on a node's lane; if there are more, those that overlap are joined


def axis_ns(trace: Trace, run: Activity, baseline: Activity | None) -> float:
    """The length of the time axis. A long hang is cut off, so that the events before it stay legible."""
    baseline_ns = baseline.end_ns if baseline else 0
    if trace.outcome.ending not in (Ending.FINISHED, Ending.ABORTED):
        periods = (one for lane in (run.command, *run.jobs, *run.nodes) for one in lane.periods)
        hits_ns = trace.rows["time_ns"][trace.rows["what"] == What.HIT][:1].tolist()
        last_ns = max(baseline_ns, *hits_ns, *(one.end_ns or one.start_ns for one in periods), 0)
        # If nothing changed in the last two thirds of the run, the axis ends a little after the last change.
        if 0 < 3 * last_ns < run.end_ns:
            return 1.3 * last_ns
    return max(run.end_ns, baseline_ns)


def outages_of(trace: Trace) -> dict[str, list[Period]]:
    """The periods in which each resource was down, by its name. The command's resource is `main`."""
    found = defaultdict(list)
    for resource, start_ns, end_ns, why in trace.outages():
        if end_ns > start_ns and why:
            found[trace.outcome.resource_label(resource)].append(Period(start_ns, end_ns, "down", why))
    return found


def files_of(run: Activity, baseline: Activity | None, flawed: Collection[str]) -> list[str]:
    """The names of the files to draw: those that led to a wrong output, and then the outputs.

    `flawed` names the files that are wrong. Outputs come first if they are wrong, missing or extra, and next
    if they were written differently from the baseline's.
    """
    changes, baseline_changes = (
        {
            lane.name: [one.words for one in lane.instants]
            for lane in one.files
            if lane.name not in one.file_uses or one.file_uses[lane.name].is_output
        }
        for one in (run, baseline or run)
    )
    outputs = sorted(
        baseline_changes | changes,
        key=lambda name: (
            name not in flawed and name in changes and name in baseline_changes,
            changes.get(name) == baseline_changes.get(name),
        ),
    )
    return [name for name in flawed if name not in outputs] + outputs[:_MOST_FILES]


def _succeeded_at_once(lane: Lane) -> bool:
    """Whether the job succeeded at its first attempt."""
    return [one.state for one in lane.periods] == ["waiting", "succeeded"]


def jobs_of(run: Activity) -> list[Lane]:
    """The jobs' lanes. If there are too many, half of `_MOST_JOBS` keep a lane, and the rest share one.

    Jobs that had trouble are the first to keep theirs, and then those that outlast the command.
    """
    jobs = run.jobs
    if len(jobs) <= _MOST_JOBS:
        return jobs
    exit_ns = (run.command.periods[-1].end_ns if run.command.periods else None) or run.end_ns
    order = sorted(
        range(len(jobs)),
        key=lambda at: (_succeeded_at_once(jobs[at]), (jobs[at].periods[-1].end_ns or exit_ns) <= exit_ns),
    )
    rest = _merged([one for at in order[_MOST_JOBS // 2 :] for one in jobs[at].periods], run.end_ns)
    return [
        *(jobs[at] for at in sorted(order[: _MOST_JOBS // 2])),
        Lane(some(len(jobs) - _MOST_JOBS // 2, "other job"), rest, []),
    ]


def nodes_of(run: Activity, outages: dict[str, list[Period]]) -> list[Lane]:
    """The nodes' lanes, which show only whether a node is busy or down.

    If there are too many nodes, those that went down are kept first, and then those with messages.
    """
    busy = {lane.name: [one._replace(state="running") for one in lane.periods] for lane in run.nodes}
    losses = {lane.name: lane.instants for lane in run.nodes}
    with_messages = {name for one in run.messages for name in (one.sender, one.receiver)}
    names = list(busy | outages)
    kept = sorted(names, key=lambda name: (name not in outages, name not in with_messages))[:_MOST_NODES]
    return [
        Lane(
            name,
            _merged(periods, run.end_ns) if len(periods) > _MOST_PERIODS else periods,
            losses.get(name, []),
        )
        for name in names
        if name in kept
        for periods in [busy.get(name, []) + outages.get(name, [])]
    ]


def _merged(periods: Sequence[Period], end_ns: int) -> list[Period]:
    """Joins overlapping periods that have the same state."""
    merged: list[Period] = []
    for one in sorted(periods, key=lambda one: (one.state, one.start_ns)):
        until_ns = end_ns if one.end_ns is None else one.end_ns
        if merged and merged[-1].state == one.state and one.start_ns <= (last_ns := merged[-1].end_ns or 0):
            merged[-1] = merged[-1]._replace(end_ns=max(last_ns, until_ns))
        else:
            merged.append(Period(one.start_ns, until_ns, one.state))
    return merged
