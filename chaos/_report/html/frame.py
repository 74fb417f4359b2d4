"""The parts of a run's picture: its panels, their shared time axis, and its legend."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

from chaos._explain.moments import hits
from chaos._explain.trace import Trace
from chaos._report.html.figures import AXIS, PALETTE, PLAIN_NUMBERS, Figure, unit_for
from chaos._units import format_duration

Key = list[tuple[str, str, str]]  # a legend: each entry's symbol, colour and meaning


class Panel(NamedTuple):
    """One chart of a picture."""

    height: int  # in pixels
    axis: Figure  # the layout of its y axis
    marks: list[Figure]  # Plotly's traces: bars, curves, markers and heat maps
    title: str = ""  # in Plotly's markup
    labels: Sequence[Figure] = ()  # Plotly's annotations
    is_baseline: bool = False  # no fault or violation is drawn across a baseline's panel


class Picture(NamedTuple):
    """A run's finished chart, with its caption and legend."""

    figure: Figure
    caption: str  # says what the chart leaves out or approximates
    key: Key


def scale(**more: object) -> Figure:
    """The layout of a y axis that starts at zero."""
    return {
        **AXIS,
        **PLAIN_NUMBERS,
        "fixedrange": True,
        "rangemode": "tozero",
        "automargin": True,
        "nticks": 5,
        **more,
    }


def named(colour: str, name: str) -> str:
    """A curve's name in its colour, for a panel's title."""
    return f'<span style="color:{colour}"><b>{name}</b></span>'


class Frame:
    """The time axis that a picture's panels share. Anything after its end is marked at its edge."""

    def __init__(self, trace: Trace, axis_ns: float, room: float = 1.03) -> None:
        """The data spans `axis_ns`. The axis ends at `edge_ns`, `room` times that, so that labels fit."""
        self.trace, self.axis_ns, self.edge_ns = trace, max(axis_ns, 1), room * max(axis_ns, 1)
        self.unit = unit_for(self.axis_ns)
        self.hit_rows = hits(trace)

    def x(self, time_ns: float) -> float:
        """A time as a coordinate on the axis, rounded to keep the page small."""
        return float(f"{time_ns / self.unit.ns:.7g}")

    def when(self, time_ns: float) -> str:
        """Formats a time in the unit of the axis: "82s", and not "1m22s", if the axis is in seconds."""
        # From the length of the axis's unit to that of the next larger unit.
        larger_ns = {1e6: 1e9, 1e9: 6e10, 6e10: 36e11, 36e11: 864e11}.get(self.unit.ns)
        if larger_ns is None or time_ns < larger_ns or time_ns > self.edge_ns:
            return format_duration(time_ns)
        suffix = "ms" if self.unit.ns < 1e9 else self.unit.name[0]
        return f"{round(time_ns / self.unit.ns, 1):g}{suffix}"

    def text_at(self, time_ns: float, y: float, text: str, colour: str, shift: int = 0) -> Figure:
        """An opaque label at that time, moved right by `shift` pixels. page.js keeps it inside the chart."""
        return {
            "x": self.x(min(time_ns, 0.99 * self.edge_ns)),
            "y": y,
            "text": text,
            "xanchor": "left",
            "xshift": shift,
            "showarrow": False,
            "font": {"color": colour},
            "bgcolor": "white",
            "borderpad": 0,
        }

    def curve(self, name: str, values: NDArray[Any], width_ns: float, colour: str, **line: object) -> Figure:
        """A curve with a value for each bin of that width, from time 0. NaN leaves a gap."""
        return {
            "name": name,
            "mode": "lines",
            "x0": self.x(width_ns / 2),
            "dx": self.x(width_ns),
            "y": [None if value != value else float(f"{value:.4g}") for value in values.tolist()],
            "line": {"color": colour, "width": 1.8, **line},
            "hovertemplate": "%{fullData.name}: %{y:,}<extra></extra>",
        }

    def windows(self) -> Iterator[tuple[float, float]]:
        """The start and end of each fixed time window (`during`) of the faults that are turned on."""
        windows = (fault.values["during"] for fault in self.trace.faults if fault.values["rate"])
        for window in dict.fromkeys(one for one in windows if isinstance(one, tuple)):
            if window[0] < self.axis_ns:
                yield window[0], min(window[1], self.edge_ns)

    def key(self) -> Key:
        """The legend's entry for the shading of faults' windows, if there is any shading."""
        return [("\N{BLACK SQUARE}", PALETTE["window"], "a fault's window")] * any(
            True for _ in self.windows()
        )


def key_of(marks: Sequence[Figure], meanings: dict[str, str]) -> Key:
    """The legend's entries for the colours that the marks use.

    `meanings` has the words for each name in `PALETTE`. A mark states its colour in Plotly's free field
    `meta`.
    """
    used = {mark.get("meta") for mark in marks}
    return [
        ("\N{BLACK SQUARE}", PALETTE[name], words)
        for name, words in meanings.items()
        if PALETTE[name] in used
    ]
