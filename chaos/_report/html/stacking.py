"""Stacks a picture's panels into one Plotly figure, and draws the faults and violations across them."""

from collections.abc import Sequence

import numpy as np

from chaos._explain.moments import violations
from chaos._report.html.events import END_ROW, FEW_HITS, ROW, events_panel
from chaos._report.html.figures import AXIS, PALETTE, Figure, faded, layout
from chaos._report.html.frame import Frame, Panel

# In pixels: the gap between panels, the height of a panel's title, and the left margin.
_GAP, _TITLE, _LEFT = 12, 16, 60


def stacked(frame: Frame, panels: Sequence[Panel]) -> Figure:
    """The figure of the panels, from top to bottom, below a panel of the faults and violations."""
    broken = violations(frame.trace)
    panels = [events_panel(frame, broken), *panels]
    heights = [one.height + _GAP + _TITLE * bool(one.title) for one in panels]
    total = sum(heights) - _GAP
    # The 62 pixels are the top and bottom margins, which are set below.
    figure = layout(total + 62, barmode="overlay", annotations=[], shapes=[])
    data: list[Figure] = []
    # How far down the faults and violations are drawn, as a share of the height from the bottom.
    lines_bottom = 1.0
    # Plotly's first y axis, named "y" and not "y1", goes to the caller's first panel, whose marks also
    # come first. The panel of events above it gets the second.
    for number, panel, bottom in zip(
        [2, 1, *range(3, len(panels) + 1)], panels, np.cumsum(heights) - _GAP, strict=True
    ):
        axis, low = f"y{number}".removesuffix("1" * (number == 1)), 1 - int(bottom) / total
        high = min(low + max(panel.height, 1) / total, 1)
        lines_bottom = lines_bottom if panel.is_baseline else low
        figure[f"yaxis{axis[1:]}"] = {**panel.axis, "domain": [min(low, high - 1e-6), high]}
        marks = [{**mark, "yaxis": axis} for mark in panel.marks]
        data = marks + data if number == 1 else data + marks
        figure["annotations"] += [{**one, "yref": axis} for one in panel.labels]
        if panel.title:
            title = frame.text_at(0, high, panel.title, "#374151")
            figure["annotations"].append(title | {"yref": "paper", "yanchor": "bottom"})
    figure["xaxis"] = {
        **AXIS,
        "title": {"text": f"simulated time, {frame.unit.name}", "standoff": 6},
        "range": [frame.x(-0.01 * frame.axis_ns), frame.x(frame.edge_ns)],
        "anchor": axis,
    }
    span = {"yref": "paper", "y0": lines_bottom, "y1": 1}
    for start_ns, end_ns in frame.windows():
        shade = {"fillcolor": PALETTE["window"], "opacity": 0.7, "line": {"width": 0}, "layer": "below"}
        figure["shapes"].append(
            {"type": "rect", "x0": frame.x(start_ns), "x1": frame.x(end_ns), **span, **shade}
        )
    # A vertical line starts at its marker, which is three quarters of the way down the marker's row.
    hits_ns = np.unique(frame.hit_rows["time_ns"][: FEW_HITS + 1])
    for x in map(frame.x, hits_ns.tolist() if sum(frame.trace.outcome.hits.values()) <= FEW_HITS else ()):
        line = {"color": faded(PALETTE["fault"], 0.35), "width": 1}
        top = 1 - 0.75 * ROW / total
        figure["shapes"].append(
            {"type": "line", "x0": x, "x1": x, **span, "y1": top, "line": line, "layer": "below"}
        )
    for row, time_ns in enumerate(broken):
        top = 1 - (panels[0].height - (len(broken) - row - 0.75 + END_ROW) * ROW) / total
        line = {"color": PALETTE["failed"], "width": 2, "dash": "dot"}
        x = frame.x(time_ns)
        figure["shapes"].append({"type": "line", "x0": x, "x1": x, **span, "y1": top, "line": line})
    figure["plot_bgcolor"] = "rgba(0,0,0,0)"
    figure["margin"] |= {"l": _LEFT, "t": 24, "b": 38}
    return {"data": data, "layout": figure}
