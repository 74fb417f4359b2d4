"""The x axis of a sweep's charts: where each value of the swept key goes, and which values get ticks."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from chaos._campaign.verdict import value_text
from chaos._report.html.figures import AXIS, Figure, label
from chaos._settings import Reading, number
from chaos._units import parse_bytes, parse_duration


class SweepAxis:
    """Positions on the x axis: by size if all values are numbers, durations or sizes, and else in order."""

    def __init__(self, values: Sequence[Any]) -> None:
        texts = {value_text(value): value for value in values}
        self.positions = {text: float(place) for place, text in enumerate(texts)}
        self.is_ordered = False
        readers: tuple[Callable[[Any], float], ...] = (
            lambda value: number().parse(value, (), Reading()),
            parse_duration,
            parse_bytes,
        )
        for read in readers:
            try:
                self.positions = {text: float(read(value)) for text, value in texts.items()}
            except ValueError:
                continue
            self.is_ordered = True
            break

    def of(self, value: Any) -> float:
        return self.positions.get(value_text(value), 0.0)

    def layout(self) -> Figure:
        """The x axis. Its ticks are the values as they were typed, as many as fit."""
        ticks = sorted((place, text) for text, place in self.positions.items())
        is_log = (
            self.is_ordered and ticks[0][0] > 0 and ticks[-1][0] >= 10 * ticks[0][0] and _grows_apart(ticks)
        )
        scale = math.log if is_log else float
        # Ticks are at least an eleventh of the axis apart, so that their labels do not overlap.
        kept, room = ticks[:1], (scale(ticks[-1][0]) - scale(ticks[0][0])) / 11
        for tick in ticks[1:]:
            if scale(tick[0]) - scale(kept[-1][0]) >= room:
                kept.append(tick)
        kept[-1] = ticks[-1]
        return {
            **AXIS,
            "type": "log" if is_log else "linear",
            "tickvals": [place for place, _ in kept],
            "ticktext": [label(text[:24]) for _, text in kept],
            "automargin": True,
        }


def _grows_apart(ticks: Sequence[tuple[float, str]]) -> bool:
    """Whether the values grow apart, as 1, 3, 10 and 30 do, and so suit a logarithmic axis.

    Evenly spaced values would have their median at about half the largest.
    """
    return ticks[len(ticks) // 2][0] < 0.4 * ticks[-1][0]
