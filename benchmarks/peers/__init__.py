"""The same workloads on SimPy, on a plain `heapq` loop, on cimba and in bare C.

A peer's module has a function for each model, with the same name in every module. It does all the set-up and
returns the simulation loop, which alone is timed. The loop returns its answer under the names of our
metrics. Times are in seconds. No peer has faults, a ledger or checks.
"""

from typing import NamedTuple

import numpy as np

from chaos._workloads.table import Workload


class Work(NamedTuple):
    """The very draws that chaos-sim runs on, so that the answers can be compared closely."""

    submit: np.ndarray
    duration: np.ndarray
    estimate: np.ndarray
    size: np.ndarray
    parent_counts: np.ndarray
    # The children of item i are children[child_offsets[i]:child_offsets[i + 1]].
    child_offsets: np.ndarray
    children: np.ndarray

    @classmethod
    def of(cls, workload: Workload) -> "Work":
        count = len(workload)

        def given(column, default):
            return default if column is None else np.asarray(column)

        duration_ns = np.asarray(workload.duration_ns)
        submit_ns = given(workload.submit_ns, np.zeros(count))
        parents = given(workload.parents, np.zeros(0, np.int32))
        parent_counts = np.diff(given(workload.parent_offsets, np.zeros(count + 1, np.int32)))
        return cls(
            submit=(submit_ns - submit_ns[0]) / 1e9,
            duration=duration_ns / 1e9,
            estimate=given(workload.estimate_ns, duration_ns) / 1e9,
            size=given(workload.size, np.ones(count, np.int32)),
            parent_counts=parent_counts,
            child_offsets=np.r_[0, np.bincount(parents, minlength=count).cumsum()],
            children=np.arange(count, dtype=np.int32).repeat(parent_counts)[parents.argsort(kind="stable")],
        )

    def gaps(self) -> np.ndarray:
        return np.diff(self.submit, prepend=0.0)

    def child_lists(self) -> list[list[int]]:
        children, offsets = self.children.tolist(), self.child_offsets.tolist()
        return [children[offsets[item] : offsets[item + 1]] for item in range(len(self.duration))]

    def roots(self) -> list[int]:
        return np.flatnonzero(self.parent_counts == 0).tolist()
