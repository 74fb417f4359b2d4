"""`Workload`, the table of items that every file reader and generator produces."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import msgspec

from chaos._numpy import NDArray, np

if TYPE_CHECKING:
    from chaos._workloads.job_log import JobLog

FORMATS = ("swf", "sacct", "pbs", "nextflow", "wfformat", "csv")  # of the files that can be read
Column: TypeAlias = "NDArray[Any] | memoryview"  # generated ones are views of the core's tables

# Maps a `job_key` to the duration in ns and the peak memory in bytes (0 if unknown) of each job of that name
# in a real run's log. See earlier_jobs.py.
EarlierJobs = Mapping[str, list[tuple[int, int]]]


def job_key(name: str) -> str:
    """A key that is the same for a Nextflow task, `ALIGN (a)`, and for its job, `nf-ALIGN_(a)`."""
    return re.sub(r"[\s/:@*?]", "_", name.strip().removeprefix("nf-"))


class Workload(msgspec.Struct, frozen=True, kw_only=True):
    """Items in queue order: by submit time, then id. An item's index is its place in that order.

    Columns are contiguous, with one entry an item: int64 for times and bytes, and otherwise int32.
    One that is None has the same default value for every item, and takes no memory.
    """

    duration_ns: Column
    submit_ns: Column | None = None  # ascending, not negative; None: all at 0
    size: NDArray[np.int32] | None = None  # processors, at least 1; None: 1
    estimate_ns: Column | None = None  # at least the duration; None: the duration
    output_bytes: Column | None = None  # None: 0
    # The parents of item i are parents[parent_offsets[i]:parent_offsets[i + 1]], as indices,
    # without repeats or cycles. None: no item depends on another.
    parent_offsets: Column | None = None
    parents: Column | None = None
    ids: Sequence[int] | Sequence[str] | None = None  # unique, as the user knows them; None: the index
    processors: int | None = None  # the machine's size, if the file states it
    left_out: dict[str, int] = {}  # counts of dropped rows, by a reason that can follow "8 rows: "
    read_as: str = ""  # the file's format, and which of its columns became what
    doubts: list[str] = []  # warnings that the file may have been misread
    log: JobLog | None = None  # what else the file says of its jobs, such as their partitions
    rows: NDArray[np.int32] | None = None  # each item's row in the log
    earlier_jobs: EarlierJobs = {}  # read only for kinds whose jobs have names
    time_zone: str | None = None  # of the file's local times, if it is known

    def __len__(self) -> int:
        return len(self.duration_ns)
