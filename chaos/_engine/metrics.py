"""What a kind says about a metric, so that a report can show it well without knowing the kind."""

from collections.abc import Mapping
from typing import Literal

import msgspec


class Metric(msgspec.Struct, frozen=True, omit_defaults=True):
    """A metric's declaration. A kind with nothing more to say gives the meaning alone, as a string.

    The name ends in the unit where there is one: `_s`, `_per_s`, `_hours`, `_bytes` or `_share`.
    """

    meaning: str
    share: bool = False  # a fraction of 1, shown as a percentage whatever its name
    better: Literal["lower", "higher"] | None = None  # lets a sweep mark its best point
    compared: bool = False  # shown wherever variants differ in it, unless the scenario sets `show`
    part_of: str | None = None  # a whole, such as "processor-hours"; its parts are drawn as one stacked bar

    def __str__(self) -> str:
        return self.meaning


Metrics = Mapping[str, str | Metric]
