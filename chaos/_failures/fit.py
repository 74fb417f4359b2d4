"""`chaos-sim fit`: estimates node failure rates and repair times from job logs and outage logs."""

import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec
import numpy as np

import chaos
from chaos._errors import InputError
from chaos._failures import attempts, history, outages, statistics
from chaos._failures.history import History
from chaos._failures.statistics import Interval
from chaos._statistics import wilson_interval
from chaos._workloads import files
from chaos._workloads.clock_changes import zone_named

ENOUGH = 10  # the fewest failures to trust; below it, the rate's interval spans over a factor of four
_WORST = 5  # how many nodes are listed even if chance explains their failures
DAY_S = 86_400


class Estimate(msgspec.Struct, frozen=True):
    """A value with its 95% interval. A bound that does not exist is None."""

    value: float | None
    low: float | None
    high: float | None


class Ending(msgspec.Struct, frozen=True):
    """The attempts that ended in one state."""

    state: str
    attempts: int
    share: Estimate


class Node(msgspec.Struct, frozen=True):
    """One of the nodes that failed most."""

    name: str
    failures: float  # a failure with several suspects is shared among them
    expected: float  # at the machine's rate, for the time that this node was watched
    node_days: float
    failures_per_node_day: Estimate
    beyond_chance: bool  # p < 0.05, corrected for the number of nodes


class Clustering(msgspec.Struct, frozen=True):
    """Tests whether failures come in bursts, from the gaps between them in node-seconds of exposure."""

    clustered: bool
    unevenness: float  # the gaps' standard deviation over their mean
    by_chance: tuple[float, float]  # the 95% range of `unevenness` if failures are independent
    most_at_once: int


class Jobs(msgspec.Struct, frozen=True):
    """What the job logs show besides failures."""

    attempts: int
    requeued: int  # attempts that were not the last of their job
    endings: list[Ending]
    node_size: int
    typical_nodes: float  # the mean nodes of a job, weighted by its processor-hours


class Fit(msgspec.Struct, frozen=True, kw_only=True, tag_field="command", tag="fit"):
    """The result of `chaos-sim fit`."""

    schema: int = 1
    version: str = chaos.__version__
    job_logs: list[str]
    outage_logs: list[str]  # if there are any, the failures are taken from them
    nodes: int
    days: float
    node_days: float  # of exposure
    node_failures: int
    enough_failures: bool
    mtbf_s: float | None  # of one node; None without a failure
    mtbf_low_s: float
    mtbf_high_s: float | None
    failures_per_node_day: Estimate
    repairs: int  # how many repairs have a known length
    median_repair_s: Estimate | None
    mean_repair_s: Estimate | None
    worst_nodes: list[Node]
    clustering: Clustering | None  # None with too few failures to tell
    causes: dict[str, int]
    jobs: Jobs | None
    limits: list[str]  # what these logs cannot tell
    notes: list[str]  # how each file was read
    time_zone: str | None = None  # if it was given


def fit(
    paths: Sequence[Path],
    nodes: int | None = None,
    columns: Sequence[str] | None = None,
    time_zone: str | None = None,
) -> Fit:
    """Fits the logs. `nodes` is the machine's size, and `columns` are those of a job log without a header."""
    try:
        zone = None if time_zone is None else zone_named(time_zone)
    except ValueError as error:
        raise InputError(f"--time-zone: {error}") from None
    job_logs, others = {}, []
    for path in dict.fromkeys(paths):
        try:
            job_logs[path] = files.read_log(path, columns=columns)
        except files.NotAJobLog:
            others.append(path)
    ran = attempts.gather(list(job_logs.items()), zone) if job_logs else None
    outage_logs = {path: _as_outages(path, ran.zone if ran else zone) for path in others}
    named = {outage.node for log in outage_logs.values() for outage in log.outages}.union(
        ran.names if ran else ()
    )
    if nodes is not None and nodes < len(named):
        raise InputError(f"--nodes is {nodes:,}, but the files name {len(named):,} nodes")
    if outage_logs:
        seen = history.from_outages(
            list(outage_logs.values()), nodes or (len(named) if ran and ran.names else None)
        )
    else:
        assert ran is not None
        seen = attempts.history(ran, nodes)
    exposure_s = float(seen.watched.node_seconds().sum())
    if exposure_s <= 0:
        raise InputError("the files cover no time in which a node was up, so they give no rate")
    count, repairs_s = len(seen.failures), seen.repairs_s
    rate = statistics.rate(count, exposure_s)
    clustering = _clustering(seen) if count >= ENOUGH else None
    return Fit(
        job_logs=list(map(str, job_logs)),
        outage_logs=list(map(str, outage_logs)),
        nodes=seen.nodes,
        days=float(seen.watched.end_s.max() - seen.watched.start_s.min()) / DAY_S,
        node_days=exposure_s / DAY_S,
        node_failures=count,
        enough_failures=count >= ENOUGH,
        mtbf_s=exposure_s / count if count else None,
        mtbf_low_s=1 / rate.high,
        mtbf_high_s=1 / rate.low if count else None,
        failures_per_node_day=Estimate(*statistics.rate(count, exposure_s / DAY_S)),
        repairs=len(repairs_s),
        median_repair_s=_of_sample(statistics.resampled(repairs_s, np.median), seen)
        if len(repairs_s)
        else None,
        mean_repair_s=_of_sample(statistics.resampled(repairs_s, np.mean), seen) if len(repairs_s) else None,
        worst_nodes=_worst(seen, rate.value),
        clustering=clustering,
        causes=seen.causes,
        jobs=_jobs(ran, seen.nodes) if ran else None,
        limits=seen.limits,
        notes=[
            f"read {path.name} as {log.table.described_by(attempts.ROLES)}" for path, log in job_logs.items()
        ]
        + [f"read {path.name} as {log.read_as}" for path, log in outage_logs.items()]
        + list(
            dict.fromkeys(one.clock_note for one in (ran, *outage_logs.values()) if one and one.clock_note)
        ),
        time_zone=zone,
    )


def check_spares(logs: Iterable[Path], output: Path) -> None:
    """Raises InputError if writing the output would destroy a log."""
    if output.resolve() in {one.resolve() for one in logs}:
        raise InputError(f"{output}: is one of the logs, and would be overwritten")


def _as_outages(path: Path, zone: str | None) -> outages.OutageLog:
    try:
        return outages.read(path, zone, option="--time-zone")
    except InputError as error:
        if re.search(r": line \d", str(error)):
            raise
        raise InputError(
            *error.problems,
            f"{path}: fit reads a table of outages, or sacct's output with its header or with --columns",
        ) from None


def _of_sample(interval: Interval, seen: History) -> Estimate:
    """The estimate, without an interval if there are too few repairs for the bootstrap to be trusted."""
    return Estimate(*interval) if len(seen.repairs_s) >= ENOUGH else Estimate(interval.value, None, None)


def _worst(seen: History, rate_per_s: float) -> list[Node]:
    """The nodes that failed most, ordered with the most statistically significant first."""
    is_named = seen.watched.node >= 0
    watched_s = np.bincount(
        seen.watched.node[is_named], seen.watched.node_seconds()[is_named], len(seen.names)
    )
    blame = np.zeros(len(seen.names))
    for failure in seen.failures:
        blame[list(failure.suspects)] += 1 / max(len(failure.suspects), 1)
    # The 1e-9 keeps shares that add up to a whole failure from being rounded down.
    watched_s, counts = watched_s.clip(1), np.floor(blame + 1e-9).astype(int).tolist()
    chances = {
        node: statistics.chance_of_at_least(counts[node], rate_per_s * watched_s[node])
        for node in np.flatnonzero(blame).tolist()
        if counts[node]
    }
    # A node stands out at p < 0.05, Bonferroni-corrected for the number of nodes, and with at least three
    # failures.
    stands_out = {node for node, chance in chances.items() if chance < 0.05 / seen.nodes and counts[node] > 2}
    ranked = sorted(chances, key=lambda node: (node not in stands_out, counts[node] < 2, chances[node]))
    return [
        Node(
            seen.names[node],
            float(blame[node]),
            float(rate_per_s * watched_s[node]),
            float(watched_s[node] / DAY_S),
            Estimate(*statistics.rate(round(blame[node]), float(watched_s[node] / DAY_S))),
            node in stands_out,
        )
        for node in ranked[: max(_WORST, len(stands_out))]
    ]


def _clustering(seen: History) -> Clustering:
    """Measures burstiness. Gaps are in exposure, so that a busy week with more failures is not a burst."""
    times_s = np.array([failure.time_s for failure in seen.failures])
    value, low, high = statistics.unevenness(seen.watched.exposure_until(times_s))
    return Clustering(value > high, value, (low, high), int(np.unique(times_s, return_counts=True)[1].max()))


def _jobs(ran: attempts.Attempts, nodes: int) -> Jobs:
    total, weights = len(ran.state), (ran.end_s - ran.start_s) * ran.processors
    return Jobs(
        total,
        ran.repeats,
        [
            Ending(state, count, Estimate(*wilson_interval(count, total)))
            for state, count in attempts.endings(ran).items()
        ],
        attempts.node_size(ran, nodes),
        float(np.average(ran.width, weights=weights)) if math.fsum(weights) else 1.0,
    )
