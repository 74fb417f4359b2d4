"""`History`, the common form of the failures in job logs and outage logs, and how outage logs become one.

It records which nodes failed when, and each node's exposure: the time in which its failure would have been
logged.
"""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from chaos._errors import InputError
from chaos._failures.outages import OutageLog, merged, watched_since_s
from chaos._failures.statistics import Floats

Indices = NDArray[np.int64]


class Failure(NamedTuple):
    """One failure of one node."""

    time_s: float
    suspects: tuple[int, ...]  # the nodes that it may have been; none if the log does not name nodes


class Stretches(NamedTuple):
    """The periods of exposure, as parallel arrays. The periods of any one node do not overlap."""

    node: Indices  # -1 if the log does not name nodes
    start_s: Floats
    end_s: Floats
    width: Floats  # the number of nodes that the period covers: 1, unless `node` is -1

    def node_seconds(self) -> Floats:
        return (self.end_s - self.start_s) * self.width

    def exposure_until(self, times_s: Floats) -> Floats:
        """The node-seconds watched before each of these times."""
        moments = np.concatenate([self.start_s, self.end_s])
        order = np.argsort(moments, kind="stable")
        watched = np.cumsum(np.concatenate([self.width, -self.width])[order])
        totals = np.concatenate([[0], np.cumsum(watched[:-1] * np.diff(moments[order]))])
        return np.asarray(np.interp(times_s, moments[order], totals))


class History(NamedTuple):
    """The failures in a job log or an outage log, in a form common to both."""

    names: list[str]  # of the nodes that the log names
    nodes: int  # in the machine, as far as is known
    failures: list[Failure]  # by time
    watched: Stretches
    repairs_s: Floats  # of the failures whose node came back
    causes: dict[str, int]
    limits: list[str]  # what the log cannot tell, as sentences


def from_outages(logs: Sequence[OutageLog], nodes: int | None) -> History:
    """The history in outage logs. A node is exposed whenever it is up. `nodes` is the machine's size."""
    if len({log.is_calendar for log in logs}) > 1:
        raise InputError("some of the outage files have dates and some have plain times; fit them apart")
    rows = sorted((outage for log in logs for outage in log.outages), key=lambda outage: outage.start_s)
    if not rows:
        raise InputError("the outage file has no outage of a node, so it does not show how long it watched")
    outages = merged(rows)
    index = {name: place for place, name in enumerate(dict.fromkeys(outage.node for outage in outages))}
    limits = []
    if nodes is None:
        limits.append(
            f"An outage log does not name the nodes that never failed. The rate is for the {len(index):,} "
            "that it names, and so is too high if there are more: give the machine's size with --nodes."
        )
    nodes = max(nodes or 0, len(index))
    first_s, last_start_s = watched_since_s(rows) if logs[0].is_calendar else 0.0, rows[-1].start_s
    last_s = max([last_start_s, *(outage.end_s for outage in outages if outage.end_s < math.inf)])
    # The log may have stopped recording new failures long before its last repair ended. If the last end is
    # more than ten mean gaps between outages after the last start, take that start as the end of the log.
    if last_s - last_start_s > 10 * (last_start_s - first_s) / len(outages) > 0:
        last_s = last_start_s
    # The first stretch stands for all the nodes that the log does not name.
    stretches, up_since = [(-1, first_s, last_s, nodes - len(index))], dict.fromkeys(index, first_s)
    for outage in outages:
        stretches.append((index[outage.node], up_since[outage.node], max(outage.start_s, first_s), 1))
        up_since[outage.node] = min(outage.end_s, last_s)
    stretches += [(index[name], since_s, last_s, 1) for name, since_s in up_since.items()]
    node, start_s, end_s, width = np.array(stretches, dtype=np.float64).T

    begun = [outage for outage in outages if outage.start_s >= first_s]
    failed = [outage for outage in begun if not outage.is_planned]
    repairs_s = [outage.end_s - outage.start_s for outage in failed if outage.end_s < math.inf]
    for count, sentence in (
        (len(rows) - len(outages), "Rows that overlap or touch another outage of their node count with it"),
        (len(outages) - len(begun), "Outages from long before the others are not counted as failures"),
        (len(begun) - len(failed), "Maintenance and reboots are not counted as failures"),
        (
            sum(not outage.kills for outage in failed),
            "Drains are counted as failures, though they kill no job",
        ),
        (len(failed) - len(repairs_s), "Outages that had not ended are missing from the repair times"),
    ):
        limits += [f"{sentence} ({count:,} here)."] * (count > 0)
    left_out = sum((Counter(log.left_out) for log in logs), Counter[str]())
    limits += [f"Rows are left out that are {reason} ({count:,} here)." for reason, count in left_out.items()]
    limits.append("An outage log does not show whether a job was running on the node, or what it lost.")
    return History(
        list(index),
        nodes,
        [Failure(outage.start_s, (index[outage.node],)) for outage in failed],
        Stretches(node.astype(np.int64), start_s, end_s, width),
        np.array(repairs_s),
        dict(Counter(outage.cause for outage in failed if outage.cause).most_common()),
        limits,
    )
