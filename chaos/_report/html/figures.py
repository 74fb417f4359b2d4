"""What the charts share. A figure is Plotly's JSON, written directly: its Python classes are slow to load."""

import html
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from chaos._report.wording.text import harmless

Figure = dict[str, Any]  # a whole figure, or any part of one: a trace, an axis or an annotation

# From Okabe and Ito's colours, which stay apart under each kind of colour blindness.
PALETTE = {
    "succeeded": "#0072b2",
    "other": "#8fa3bf",
    "running": "#9fd3f2",
    "failed": "#d55e00",
    "skipped": "#f0c05a",
    "damaged": "#cc79a7",
    "waiting": "#dfe3e8",
    "lost": "#6b7280",
    "vanished": "#8b1a1a",
    "fault": "#111827",
    "window": "#fbe7c0",
    "broken": "#a84700",
}
# The colours of a sweep's curves. Orange means failure elsewhere, so it is used last.
SERIES = ("#0072b2", "#111827", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#d55e00")
SYMBOLS = ("circle", "square", "diamond", "triangle-up", "x", "pentagon")
AXIS = {"gridcolor": "#eef0f3", "linecolor": "#c5cad3", "showline": True, "zeroline": False}
PLAIN_NUMBERS = {"exponentformat": "none", "separatethousands": True}  # Plotly would write 0.0005 as 500µ


class Unit(NamedTuple):
    """A unit for an axis of time."""

    name: str
    ns: float


def unit_for(longest_ns: float) -> Unit:
    """The largest unit of time that fits at least three times into the span."""
    units = (Unit("days", 864e11), Unit("hours", 36e11), Unit("minutes", 6e10), Unit("seconds", 1e9))
    return next((unit for unit in units if longest_ns >= 3 * unit.ns), Unit("milliseconds", 1e6))


def label(text: object) -> str:
    """Escapes a user's text for Plotly, which reads tags and placeholders in its labels."""
    return html.escape(harmless(text)[:200], quote=False).replace("%{", "%&#123;")


def numbers(values: ArrayLike) -> list[float]:
    """Rounds to seven digits, which is finer than any screen and keeps the page small."""
    return [float(f"{value:.7g}") for value in np.asarray(values, float).tolist()]


def sparse(
    times_ns: NDArray[np.int64], axis_ns: float, bins: int
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Merges marks that would overlap. Returns the index of the first in each bin, and the bin's count."""
    _, firsts, counts = np.unique(
        (times_ns / axis_ns * bins).astype(np.int64), return_index=True, return_counts=True
    )
    return firsts, counts


def density(counts: NDArray[Any], edges: ArrayLike, width: float, colour: str, words: str) -> Figure:
    """A heat map of event counts, in which a single event is still visible.

    Each row of `counts` lies between two `edges` on the y axis, and each column is `width` wide.
    """
    return {
        "type": "heatmap",
        "meta": colour,
        "x0": width / 2,
        "dx": width,
        "y": numbers(edges),
        "z": counts.tolist(),
        "zmin": 0,
        "zmax": (most := max(int(counts.max()), 2)),
        # Just below a count of 1, the opacity has already risen to 0.3.
        "colorscale": [[0, faded(colour, 0)], [0.99 / most, faded(colour, 0.3)], [1, faded(colour, 1)]],
        "showscale": False,
        "hovertemplate": f"%{{z:,}} {words}<extra></extra>",
    }


def faded(colour: str, opacity: float) -> str:
    """A colour of the form "#rrggbb" with that opacity."""
    return f"rgba({', '.join(map(str, bytes.fromhex(colour[1:])))}, {opacity})"


def tick(name: str) -> str:
    """A row's name, escaped, and cut short to fit the left margin."""
    return label(name if len(name) <= 20 else name[:19] + "\N{HORIZONTAL ELLIPSIS}")


def layout(height: int, **more: Any) -> Figure:
    """A figure's layout, `height` pixels high. `more` adds to its keys, or replaces them."""
    return {
        "height": height,
        "margin": {"l": 60, "r": 14, "t": 28, "b": 44},
        "font": {"family": "system-ui, sans-serif", "size": 11, "color": "#374151"},
        "hovermode": "closest",
        "hoverlabel": {"align": "left", "namelength": -1},
        "showlegend": False,
        **more,
    }
