"""Computes the load on resources and sites from a condensed trace, which has only sums for good attempts."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from chaos._core.records.condenser import Condenser, Sums

Floats = NDArray[np.floating[Any]]


class Summed:
    """The summed attempts of a trace, in time bins of about a thousandth of the run.

    Times are nanoseconds. Within a bin, the load is taken as even.

    _core/records/condenser.pyx explains the sums, and `Sums` there gives the order of their columns.
    """

    def __init__(self, condenser: Condenser) -> None:
        self.attempts: int = condenser.attempts
        self.resources = np.flatnonzero(np.frombuffer(condenser.used, np.uint8))
        self._groups = self.resources >> condenser.resource_shift
        self._edges_ns = np.arange(Sums.BINS + 1) * 2.0**condenser.time_shift
        sums = (
            np.frombuffer(condenser.sums) if condenser.sums.rows else np.zeros(Sums.BINS * Sums.COLUMNS * 2)
        )
        counts, times_ns = sums.reshape(Sums.BINS, Sums.COLUMNS, 2).transpose(2, 1, 0)
        self._claims = np.append(0, counts[Sums.CLAIMS].cumsum())
        self._busy_ns = np.zeros((Sums.CLAIMS, Sums.BINS + 1))  # by column, cumulative up to each bin edge
        self._busy_ns[:, 1:] = counts[: Sums.CLAIMS].cumsum(axis=1) * self._edges_ns[1:]
        self._busy_ns[:, 1:] -= times_ns[: Sums.CLAIMS].cumsum(axis=1)

    def sites(self, with_resources: bool) -> NDArray[np.intp]:
        """The sites that have summed attempts.

        Without `with_resources`, only attempts that ran on no resource count.
        """
        return np.flatnonzero(self._of_sites(with_resources)[:, -1] > 0)

    def at_sites(self, sites: NDArray[np.intp], edges_ns: Floats, with_resources: bool) -> Floats:
        """For each site, the mean number of attempts under way between each two edges."""
        return self._means(self._of_sites(with_resources)[sites], edges_ns)

    def on_lanes(self, lanes: NDArray[np.intp], count: int, edges_ns: Floats) -> Floats:
        """Like `at_sites`, for the `count` lanes (rows) of a chart. `lanes` maps `resources` to lanes."""
        # The sums are kept for groups of resources, so each resource gets an equal share of its group's.
        shares = np.zeros((count, Sums.FIRST_SITE))
        np.add.at(shares, (lanes, self._groups), 1 / np.bincount(self._groups)[self._groups])
        return self._means(shares @ self._busy_ns[: Sums.FIRST_SITE], edges_ns)

    def done_by(self, times_ns: NDArray[np.int64], end_ns: int) -> NDArray[np.intp]:
        """For each time, how many items had been claimed as done, counting only the summed claims."""
        edges_ns = np.minimum(self._edges_ns, end_ns)
        return np.asarray(np.rint(np.interp(times_ns, edges_ns, self._claims)), np.intp)

    def _of_sites(self, with_resources: bool) -> Floats:
        # Each site has two columns: for attempts without a resource, and with one.
        return self._busy_ns[Sums.FIRST_SITE :: 2] + with_resources * self._busy_ns[Sums.FIRST_SITE + 1 :: 2]

    def _means(self, busy_ns: Floats, edges_ns: Floats) -> Floats:
        until_ns = np.array([np.interp(edges_ns, self._edges_ns, row) for row in busy_ns])
        return np.diff(until_ns.reshape(-1, len(edges_ns))) / np.diff(edges_ns)
