"""The declaration of a metric: its meaning, and hints on how reports should display it."""

from collections.abc import Mapping
from typing import Literal

import msgspec


class Metric(msgspec.Struct, frozen=True, omit_defaults=True):
    """The declaration of one metric. In `Metrics`, a plain string stands for a `Metric` with only a meaning.

    A metric's name ends in its unit, if it has one: `_s`, `_per_s`, `_hours`, `_bytes` or `_share`.
    """

    meaning: str
    share: bool = False  # a fraction of 1, shown as a percentage whatever its name
    better: Literal["lower", "higher"] | None = None  # lets a sweep mark its best point
    compared: bool = False  # shown wherever variants differ in it, unless the scenario sets `show`
    part_of: str | None = None  # a whole, such as "processor-hours"; its parts are drawn as one stacked bar

    def __str__(self) -> str:
        return self.meaning


Metrics = Mapping[str, str | Metric]
