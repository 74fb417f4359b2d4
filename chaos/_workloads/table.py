"""The arrays that every reader and generator gives."""

from collections.abc import Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray


class Workload(msgspec.Struct, frozen=True, kw_only=True):
    """Items in queue order: by submit time, then id. An item's index is its place in that order.

    Arrays are contiguous and one entry an item. A column that is None has the same plain value
    for every item, and takes no memory.
    """

    duration_ns: NDArray[np.int64]
    submit_ns: NDArray[np.int64] | None = None  # ascending, not negative; None: all at 0
    size: NDArray[np.int32] | None = None  # processors, at least 1; None: 1
    estimate_ns: NDArray[np.int64] | None = None  # at least the duration; None: the duration
    output_bytes: NDArray[np.int64] | None = None  # None: 0
    # The parents of item i are parents[parent_offsets[i]:parent_offsets[i + 1]], as indices,
    # without repeats or cycles. None: no item depends on another.
    parent_offsets: NDArray[np.int32] | None = None
    parents: NDArray[np.int32] | None = None
    ids: Sequence[int] | Sequence[str] | None = None  # unique, as the user knows them; None: the index
    processors: int | None = None  # the machine's size, if the file states it
    left_out: dict[str, int] = {}  # rows not kept, by reason, worded to follow "8 rows: "

    def __len__(self) -> int:
        return len(self.duration_ns)
