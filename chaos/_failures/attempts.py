"""Extracts node failures from job logs, for `chaos-sim fit`.

A failure rate is failures divided by exposure: the node-time in which a failure would have been logged. In a
job log, that is the time in which some job ran on the node.
"""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from chaos import _hostlist, _limits
from chaos._errors import InputError
from chaos._failures.history import Failure, History, Indices, Stretches
from chaos._failures.statistics import Floats
from chaos._workloads import files
from chaos._workloads.clock_changes import steadied
from chaos._workloads.job_log import JobLog

# Jobs that shared a node and ended within this many seconds of each other died of one failure.
_SAME_FAILURE_S = 300
_NO_NODES = ("", "none assigned", "none", "(null)")
# What `_columns` takes from a job log.
ROLES = ("id", "start", "end", "duration", "state", "size", "requested", "nodes", "node_list", "failed_node")


class Attempts(NamedTuple):
    """The attempts that ran, from one or more job logs."""

    start_s: Floats
    end_s: Floats
    state: NDArray[np.str_]
    processors: Floats
    width: Floats  # in nodes
    failed_node: Indices  # the node that ended it, where the log says; else -1
    names: list[str]  # of all nodes
    # Parallel arrays with an (attempt, node) pair for each node of each attempt, sorted by attempt.
    attempt: Indices
    node: Indices
    repeats: int  # attempts that were not the last of their job
    zone: str | None  # of the logs' local times, if it is known
    clock_note: str | None

    def suspects(self, attempt: int) -> set[int]:
        """The nodes that may have killed the attempt: the one that the log names, else all of its nodes."""
        if self.failed_node[attempt] >= 0:
            return {int(self.failed_node[attempt])}
        first, end = np.searchsorted(self.attempt, [attempt, attempt + 1])
        return set(self.node[first:end].tolist())


def gather(logs: Sequence[tuple[Path, JobLog]], zone: str | None = None) -> Attempts:
    """Merges the logs. An attempt that appears in several is kept once, with its latest end time."""
    names: dict[str, int] = {}
    node_lists: list[list[int]] = []
    parts = []
    for path, log in logs:
        with files.naming(path):
            parts.append(_columns(log, names, node_lists))
    columns = map(np.concatenate, zip(*parts, strict=True))
    row, ids, start_s, end_s, elapsed_s, state, processors, width, node_list, failed_node, is_last = columns
    note = None
    if all(log.has_local_times() for _, log in logs):
        (start_s, end_s), zone, note = steadied([start_s, end_s], elapsed_s, zone, option="--time-zone")
    start_s = np.where(np.isnan(start_s), end_s - elapsed_s, start_s)
    end_s = np.where(np.isnan(end_s) | (end_s < start_s) & (elapsed_s >= 0), start_s + elapsed_s, end_s)
    end_s = np.where(np.isnan(end_s), np.nanmax([start_s, end_s]), end_s)  # still running
    for wrong in np.flatnonzero(end_s < start_s)[:1]:
        path, log = logs[np.searchsorted(np.cumsum([len(part[0]) for part in parts]), wrong, "right")]
        raise InputError(f"{path}: {log.place(row[wrong])}: the job ends before it starts")
    order = np.lexsort((-end_s, start_s, ids))
    is_new = np.ones(len(order), bool)
    is_new[1:] = (ids[order][1:] != ids[order][:-1]) | (np.diff(start_s[order]) != 0)
    kept = np.sort(order[is_new])
    sizes = np.array([len(nodes) for nodes in node_lists], np.int64)
    counts = sizes[node_list[kept]]
    if counts.sum() > _limits.EDGES:
        raise InputError(f"the jobs name more than {_limits.EDGES:,} nodes in all; fit a shorter period")
    flat = np.array([node for nodes in node_lists for node in nodes], np.int64)
    # `flat` holds all distinct node lists end to end. For each attempt, `shift` converts an index into the
    # (attempt, node) pairs to an index into `flat`.
    shift = (np.cumsum(sizes) - sizes)[node_list[kept]] - (np.cumsum(counts) - counts)
    return Attempts(
        start_s[kept],
        end_s[kept],
        state[kept],
        np.nan_to_num(processors[kept], nan=1).clip(1),
        np.where(counts > 0, counts, np.nan_to_num(width[kept], nan=1).clip(1)),
        failed_node[kept],
        list(names),
        np.repeat(np.arange(len(kept)), counts),
        flat[np.repeat(shift, counts) + np.arange(counts.sum())],
        int((~is_last[kept]).sum()),
        zone,
        note,
    )


def _columns(log: JobLog, names: dict[str, int], node_lists: list[list[int]]) -> tuple[NDArray[Any], ...]:
    """The columns of the rows that ran. Node lists are appended to `node_lists`, and given by index."""
    if not log.has("state"):
        raise InputError("has no State column, so it does not show which jobs a node failure ended")
    if not (log.has("start") or log.has("end")):
        raise InputError("has no Start or End column, so it does not show when its jobs ran")
    _, start_s, end_s = log.times()
    elapsed_s = log.elapsed_s() if log.has("duration") else np.full(len(log), np.nan)
    states, lists = log.state(), log.node_list()
    state = np.array(states.names)[states.codes]
    ran = ~(np.isnan(start_s) & np.isnan(end_s - elapsed_s)) & (state != "PENDING")
    if not ran.any():
        raise InputError("has no job that started")
    first_list = len(node_lists)
    for code, text in enumerate(lists.names):
        try:
            if text.endswith("+"):
                raise ValueError("the list of nodes is cut short; run sacct with -P")
            nodes = [] if text.lower() in _NO_NODES else _hostlist.expand(text, _limits.RESOURCES)
        except ValueError as error:
            raise InputError(f"{log.place(int(np.argmax(lists.codes == code)))}: {error}") from None
        node_lists.append([names.setdefault(name, len(names)) for name in dict.fromkeys(nodes)])
    ids, failed = np.array(log.ids.cells()), log.failed_node()
    failed_node = np.array([names.get(name, -1) for name in failed.names])[failed.codes]
    columns = (
        np.arange(len(log)),
        ids,
        start_s,
        end_s,
        elapsed_s,
        state,
        log.processors(),
        log.nodes(),
        lists.codes + first_list,
        failed_node,
    )
    return tuple(column[ran] for column in (*columns, log.last()))


def endings(attempts: Attempts) -> dict[str, int]:
    return dict(Counter(attempts.state.tolist()).most_common())


def history(attempts: Attempts, nodes: int | None) -> History:
    failures, watched = _failures(attempts), _watched(attempts)
    unsure = sum(len(failure.suspects) != 1 for failure in failures)
    requeued = int(((attempts.state == "REQUEUED") & (attempts.failed_node < 0)).sum())
    limits = [
        "A job log shows only the failures that Slurm noticed, on nodes that were running a job. A job "
        "that a bad GPU, link or disk brought down is FAILED or TIMEOUT like any other, so the true rate "
        "is higher.",
        "It does not show when a node was mended. Repairs are timed to its next job, so are upper bounds.",
    ]
    if not attempts.repeats:
        limits.append("No job appears twice. Without -D, sacct hides requeued attempts, and their failures.")
    if requeued:
        limits.append(
            f"It does not say why an attempt was REQUEUED, so those are not counted ({requeued:,} here)."
        )
    if not attempts.names:
        limits.append(
            "Without NodeList, jobs that shared a node cannot be told from jobs that did not, so the "
            "exposure may be too high. Jobs that ended in the same second count as one failure."
        )
    elif unsure:
        limits.append(
            f"It does not say which node of a job failed, so they share the blame ({unsure:,} here). "
            "Newer releases of sacct have a column FailedNode, which does."
        )
    if not nodes:
        nodes = len(attempts.names) or int(_peaks(attempts.start_s, attempts.end_s, attempts.width)[0])
    return History(attempts.names, nodes, failures, watched, _repairs(attempts, failures), {}, limits)


def _failures(attempts: Attempts) -> list[Failure]:
    """The node failures. Jobs that one node killed together are one failure, of a node that they all had."""
    failures: list[Failure] = []
    killed = np.flatnonzero((attempts.state == "NODE_FAIL") | (attempts.failed_node >= 0))
    for attempt in killed[np.argsort(attempts.end_s[killed], kind="stable")]:
        start_s, end_s, nodes = (
            attempts.start_s[attempt],
            float(attempts.end_s[attempt]),
            attempts.suspects(attempt),
        )
        for place in range(len(failures) - 1, -1, -1):
            earlier = failures[place]
            if end_s - earlier.time_s > (_SAME_FAILURE_S if nodes else 0):
                failures.append(Failure(end_s, tuple(sorted(nodes))))
                break
            shared = nodes.intersection(earlier.suspects)
            # Merge with the earlier failure if they share a suspect node, or no nodes are named, and this job
            # was running at that time.
            if (shared or not nodes) and (start_s < earlier.time_s or end_s == earlier.time_s):
                failures[place] = earlier._replace(suspects=tuple(sorted(shared)))
                break
        else:
            failures.append(Failure(end_s, tuple(sorted(nodes))))
    return failures


def _watched(attempts: Attempts) -> Stretches:
    """Each node's exposure. Time in which several jobs share a node counts once."""
    origin_s = attempts.start_s.min()
    # Shift each node's times into a range of its own, so that one running maximum of end times works for all
    # nodes at once.
    offset_s = attempts.node * (attempts.end_s.max() - origin_s + 1) - origin_s
    order = np.lexsort((attempts.start_s[attempts.attempt], attempts.node))
    attempt, offset_s = attempts.attempt[order], offset_s[order]
    covered_s = np.concatenate([[-np.inf], np.maximum.accumulate(attempts.end_s[attempt] + offset_s)[:-1]])
    start_s = np.maximum(attempts.start_s[attempt], covered_s[: len(order)] - offset_s)
    unnamed = np.setdiff1d(np.arange(len(attempts.start_s)), attempts.attempt)
    unnamed = unnamed[:0] if attempts.names else unnamed  # if the log names nodes, these got none
    return Stretches(
        np.concatenate([attempts.node[order], np.full(len(unnamed), -1)]),
        np.concatenate([start_s, attempts.start_s[unnamed]]),
        np.concatenate([np.maximum(attempts.end_s[attempt], start_s), attempts.end_s[unnamed]]),
        np.concatenate([np.ones(len(order)), attempts.width[unnamed]]),
    )


def _repairs(attempts: Attempts, failures: list[Failure]) -> Floats:
    """Repair times: from each failure until all its suspected nodes have started another job."""
    order = np.lexsort((attempts.start_s[attempts.attempt], attempts.node))
    starts_s = attempts.start_s[attempts.attempt[order]]
    bounds = np.searchsorted(attempts.node[order], np.arange(len(attempts.names) + 1))
    repairs_s = []
    for failure in failures:
        own = [starts_s[bounds[node] : bounds[node + 1]] for node in failure.suspects]
        if own and all(times_s[-1] >= failure.time_s for times_s in own):
            back_s = max(times_s[np.searchsorted(times_s, failure.time_s)] for times_s in own)
            repairs_s.append(back_s - failure.time_s)
    return np.array(repairs_s, np.float64)


def node_size(attempts: Attempts, nodes: int) -> int:
    """The processors of an average node: the most that each was seen to have in use at once."""
    least = _peaks(attempts.start_s, attempts.end_s, attempts.processors)[0]
    least = max(least, attempts.processors.max()) / nodes
    if not attempts.names:
        return int(np.ceil(least))
    each, pairs = attempts.processors / attempts.width, attempts.attempt
    peaks = _peaks(attempts.start_s[pairs], attempts.end_s[pairs], each[pairs], attempts.node)
    return int(np.ceil(max(least, peaks.mean()) - 1e-6))


def _peaks(start_s: Floats, end_s: Floats, amount: Floats, group: Indices | None = None) -> Floats:
    """For each group, the largest total of the amounts in use at one time."""
    groups = np.tile(np.zeros(len(amount), np.int64) if group is None else group, 2)
    changes = np.concatenate([-amount, amount])
    order = np.lexsort((changes, np.concatenate([end_s, start_s]), groups))
    peaks = np.ones(groups.max() + 1)
    np.maximum.at(peaks, groups[order], np.cumsum(changes[order]))  # each group's changes add up to 0
    return peaks
