"""What every picture of a run shares: panels on one axis of time, under the faults and the violations."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from chaos._checks.base import some
from chaos._core.kernel.clock import Ending
from chaos._engine.plan import FaultPlan
from chaos._explain.losses import lost
from chaos._explain.moments import deadline_ns, hits, metrics_out_of_bounds, violations
from chaos._explain.steps import Row
from chaos._explain.trace import Rows, Trace
from chaos._report.html.figures import (
    AXIS,
    PALETTE,
    PLAIN_NUMBERS,
    Figure,
    density,
    faded,
    label,
    layout,
    numbers,
    sparse,
    unit_for,
)
from chaos._report.wording.comparison import Comparison
from chaos._report.wording.text import listed
from chaos._units import format_duration

_ENDINGS = {Ending.ABORTED: "aborted", Ending.DEADLOCKED: "deadlock", Ending.SPINNING: "spinning"}
# In pixels: a row of the top panel, the gap between panels, a panel's title, and the left margin.
_ROW, _GAP, _TITLE, _LEFT = 28, 12, 16, 60
_END_ROW = 0.6  # the height of the row that says how the run ends, as a share of _ROW
_MOST_FAULTS, _MOST_HITS, _BINS = 6, 30, 120  # more hits than _MOST_HITS are drawn as a density
_CROWDED = 1 / 50  # hits that are typically closer than this share of the axis are a density too
_NOUNS = {"preempt": "preemption", "fail": "failure", "power-loss": "power loss"}  # for effects
_FEW_HITS = 4  # up to this many hits are each drawn across all the panels

Key = list[tuple[str, str, str]]  # a symbol, its colour and its meaning


class Panel(NamedTuple):
    """One chart of a picture."""

    height: int  # in pixels
    axis: Figure
    marks: list[Figure]
    title: str = ""  # in Plotly's markup
    labels: Sequence[Figure] = ()
    is_baseline: bool = False  # no fault or violation is drawn across a baseline's panel


class Picture(NamedTuple):
    """A run's finished chart, with its caption and legend."""

    figure: Figure
    caption: str  # what it leaves out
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
        """Sets up the axis. `room` stretches it, for labels on the right."""
        self.trace, self.axis_ns, self.edge_ns = trace, max(axis_ns, 1), room * max(axis_ns, 1)
        self.unit = unit_for(self.axis_ns)
        self._hit_rows = hits(trace)

    def x(self, time_ns: float) -> float:
        """A time as a coordinate on the axis, rounded to keep the page small."""
        return float(f"{time_ns / self.unit.ns:.7g}")

    def when(self, time_ns: float) -> str:
        """A time in no larger unit than the axis has: 82s, and not 1m22s, if that is in seconds."""
        larger_ns = {1e6: 1e9, 1e9: 6e10, 6e10: 36e11, 36e11: 864e11}.get(self.unit.ns)
        if larger_ns is None or time_ns < larger_ns or time_ns > self.edge_ns:
            return format_duration(time_ns)
        suffix = "ms" if self.unit.ns < 1e9 else self.unit.name[0]
        return f"{round(time_ns / self.unit.ns, 1):g}{suffix}"

    def text_at(self, time_ns: float, y: float, text: str, colour: str, shift: int = 0) -> Figure:
        """An opaque label that starts at that time. page.js moves it left if it would not fit."""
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

    def figure(self, panels: Sequence[Panel]) -> Figure:
        """Stacks the panels under one for the faults and violations, and draws their lines across them."""
        broken = violations(self.trace)
        panels = [self._events(broken), *panels]
        spaces = [one.height + _GAP + _TITLE * bool(one.title) for one in panels]
        total = sum(spaces) - _GAP
        # The 62 pixels are the top and bottom margins, which are set below.
        figure = layout(total + 62, barmode="overlay", annotations=[], shapes=[])
        data: list[Figure] = []
        # How far down the faults and violations are drawn, as a share of the height from the bottom.
        floor = 1.0
        # Plotly's first y axis, named "y" and not "y1", goes to the caller's first panel, whose marks also
        # come first. The panel of events above it gets the second.
        for number, panel, bottom in zip(
            [2, 1, *range(3, len(panels) + 1)], panels, np.cumsum(spaces) - _GAP, strict=True
        ):
            axis, low = f"y{number}".removesuffix("1" * (number == 1)), 1 - int(bottom) / total
            high = min(low + max(panel.height, 1) / total, 1)
            floor = floor if panel.is_baseline else low
            figure[f"yaxis{axis[1:]}"] = {**panel.axis, "domain": [min(low, high - 1e-6), high]}
            marks = [{**mark, "yaxis": axis} for mark in panel.marks]
            data = marks + data if number == 1 else data + marks
            figure["annotations"] += [{**one, "yref": axis} for one in panel.labels]
            if panel.title:
                title = self.text_at(0, high, panel.title, "#374151")
                figure["annotations"].append(title | {"yref": "paper", "yanchor": "bottom"})
        figure["xaxis"] = {
            **AXIS,
            "title": {"text": f"simulated time, {self.unit.name}", "standoff": 6},
            "range": [self.x(-0.01 * self.axis_ns), self.x(self.edge_ns)],
            "anchor": axis,
        }
        span = {"yref": "paper", "y0": floor, "y1": 1}
        for start_ns, end_ns in self._windows():
            shade = {"fillcolor": PALETTE["window"], "opacity": 0.7, "line": {"width": 0}, "layer": "below"}
            figure["shapes"].append(
                {"type": "rect", "x0": self.x(start_ns), "x1": self.x(end_ns), **span, **shade}
            )
        hits_ns = np.unique(self._hit_rows["time_ns"][: _FEW_HITS + 1])
        for x in map(self.x, hits_ns.tolist() if sum(self.trace.outcome.hits.values()) <= _FEW_HITS else ()):
            line = {"color": faded(PALETTE["fault"], 0.35), "width": 1}
            top = 1 - 0.75 * _ROW / total
            figure["shapes"].append(
                {"type": "line", "x0": x, "x1": x, **span, "y1": top, "line": line, "layer": "below"}
            )
        for row, time_ns in enumerate(broken):
            top = 1 - (panels[0].height - (len(broken) - row - 0.75 + _END_ROW) * _ROW) / total
            line = {"color": PALETTE["failed"], "width": 2, "dash": "dot"}
            x = self.x(time_ns)
            figure["shapes"].append({"type": "line", "x0": x, "x1": x, **span, "y1": top, "line": line})
        figure["plot_bgcolor"] = "rgba(0,0,0,0)"
        figure["margin"] |= {"l": _LEFT, "t": 24, "b": 38}
        return {"data": data, "layout": figure}

    def _ending(self, y: float) -> Figure:
        """The label that says how the run ends. It stops at that moment."""
        outcome = self.trace.outcome
        is_early = outcome.ending != Ending.FINISHED or outcome.ledger.open > 0
        is_hung = outcome.activity and outcome.ending not in (Ending.FINISHED, Ending.ABORTED)
        words = "hung, and stopped" if is_hung else _ENDINGS.get(Ending(outcome.ending), "ends")
        words += f" at {self.when(outcome.end_ns)}"
        stranded = outcome.ledger.open - sum(len(loss.items) for loss in lost(self.trace))
        words += f", {stranded:,} stranded" if stranded and not outcome.activity else ""
        words += " \N{RIGHTWARDS ARROW}" + "|" * (outcome.end_ns <= self.edge_ns)
        colour = PALETTE["broken"] if is_early else "#374151"
        return self.text_at(outcome.end_ns, y, words, colour, -1) | {"xanchor": "right"}

    def _windows(self) -> Iterator[tuple[float, float]]:
        windows = (fault.values["during"] for fault in self.trace.faults if fault.values["rate"])
        for window in dict.fromkeys(one for one in windows if isinstance(one, tuple)):
            if window[0] < self.axis_ns:
                yield window[0], min(window[1], self.edge_ns)

    def _events(self, broken: dict[int, list[str]]) -> Panel:
        """A panel with a row for each fault, for each moment at which checks broke, and for the end."""
        rows, counts = self._hit_rows, self.trace.outcome.hits
        faults = [(index, one) for index, one in enumerate(self.trace.faults) if one.values["rate"]]
        faults.sort(key=lambda pair: not counts[pair[1].name])
        # Each row is 1 high, with its label at 0.25 and its marks at 0.75.
        marks, labels = [], []
        for row, (index, fault) in enumerate(faults[:_MOST_FAULTS]):
            own = rows[rows["detail"] == index]
            times_ns, window = own["time_ns"], fault.values["during"]
            start_ns = window[0] if isinstance(window, tuple) else times_ns[0] if len(times_ns) else 0
            words = self._fault_words(fault, own)
            words += f" (and {len(faults) - _MOST_FAULTS:,} more faults)" * (
                row + 1 == _MOST_FAULTS < len(faults)
            )
            labels.append(self.text_at(start_ns, row + 0.25, words, PALETTE["fault"], -4))
            marks += [self._hits(fault, times_ns, row)] * bool(len(times_ns))
        for row, (time_ns, checks) in enumerate(broken.items(), len(labels)):
            later = " \N{RIGHTWARDS ARROW}" * (time_ns > self.edge_ns)
            # For a check that is judged only at the end, the true moment is not known.
            is_sudden = time_ns < self.trace.outcome.end_ns or {"completes", "truthful"}.intersection(checks)
            when = f"at {self.when(time_ns) if is_sudden else 'the end'}{later}"
            words = f"<b>{label(self._checks_words(checks))} {when}</b>"
            labels.append(self.text_at(time_ns, row + 0.25, words, PALETTE["broken"], -4))
            marker = {"symbol": "triangle-down", "size": 12, "color": PALETTE["failed"]}
            x = self.x(min(time_ns, 0.99 * self.edge_ns))
            marks.append(
                {
                    "name": "violation",
                    "mode": "markers",
                    "x": [x],
                    "y": [row + 0.75],
                    "marker": marker,
                    "hoverinfo": "skip",
                }
            )
        height = len(labels) + _END_ROW
        labels.append(self._ending(height - _END_ROW / 2))
        axis = {"range": [height, 0], "visible": False, "fixedrange": True}
        return Panel(round(_ROW * height), axis, marks, labels=labels)

    def _checks_words(self, checks: list[str]) -> str:
        """Says that the checks fail. If there is only `bounds`, and for one metric, it names that."""
        metrics = metrics_out_of_bounds(self.trace) if checks == ["bounds"] else []
        if metrics and deadline_ns(self.trace) is not None:
            return "deadline missed"
        if len(metrics) == 1:
            return f"{Comparison([]).label(metrics[0])} is out of bounds"
        names = listed([f'"{check}"' for check in checks])
        return f"check {names} fails" if len(checks) == 1 else f"checks {names} fail"

    def _fault_words(self, fault: FaultPlan, hit_rows: Rows) -> str:
        """The fault's label: the time and place of a lone hit, or else its window and its hits."""
        site = self.trace.variant.table["faults"][fault.name]["site"]
        count, window = self.trace.outcome.hits[fault.name], fault.values["during"]
        effect = "silent " * fault.values["silent"] + _NOUNS.get(
            fault.values["effect"], fault.values["effect"]
        )
        when, place = "", f"at {site}"
        if count == len(hit_rows) == 1:
            hit = Row._make(hit_rows[0].tolist())
            when, place = f" at {self.when(hit.time_ns)}", self._victim(hit, site) or place
        elif isinstance(window, tuple) and window[1] <= self.edge_ns:
            when = f", {self.when(window[0])} to {self.when(window[1])}"
        words = f"{effect} {place}" + (f", {some(count, 'hit')}" if count != 1 else self._target(fault))
        return f"fault <b>{label(fault.name[:24])}</b>{when}: {label(words)}"

    def _victim(self, hit: Row, site: str) -> str:
        """Words such as "of node 3" for the resource or item that was hit, or none if it has no name."""
        outcome, spec = self.trace.outcome, self.trace.sites[hit.site]
        if hit.resource >= 0 and spec.is_resource:
            name = outcome.resource_label(hit.resource)
            return f"of {site} {name[:20]}" * (name != site)
        if hit.item < 0 or site != outcome.item_noun:
            return ""
        # A job of real code goes by the id that the scheduler gave it, as its lane does.
        alias = outcome.item_aliases.get(hit.item, "").removeprefix("id ")
        return f"of {site} {alias}" if alias else f"of {outcome.item_name(hit.item)[:30]}"

    def _target(self, fault: FaultPlan) -> str:
        """A suffix for the fault's label that says what it hit, if that is known and short."""
        notes = self.trace.outcome.ledger.texts if self.trace.kind.keeps_transcript else ()
        opening = f"fault {fault.name} hits "
        found = next((text.removeprefix(opening) for text in map(str, notes) if text.startswith(opening)), "")
        found = found.partition(", from ")[0] or ", ".join(fault.values["paths"] or ())
        return f", {found}" if 0 < len(found) <= 30 else ""

    def _hits(self, fault: FaultPlan, times_ns: NDArray[np.int64], row: int) -> Figure:
        name = {"name": label(f"fault {fault.name}")}
        firsts, counts = sparse(times_ns, self.axis_ns, _BINS)
        gaps_ns = np.diff(np.sort(times_ns[firsts]))
        if len(firsts) > _MOST_HITS or (
            len(firsts) > _FEW_HITS and np.median(gaps_ns) < _CROWDED * self.axis_ns
        ):
            binned = np.histogram(times_ns, _BINS, (0, self.axis_ns))[0]
            return name | density(
                binned[None], [row + 0.55, row + 0.9], self.x(self.axis_ns / _BINS), PALETTE["fault"], "hits"
            )
        return {
            **name,
            "x": numbers(times_ns[firsts] / self.unit.ns),
            "y": [row + 0.75] * len(firsts),
            "customdata": counts.tolist(),
            "mode": "markers",
            "marker": {"symbol": "triangle-down", "size": 9, "color": PALETTE["fault"]},
            "hovertemplate": "%{fullData.name}: %{customdata:,} here<extra></extra>",
        }

    def key(self) -> Key:
        return [("\N{BLACK SQUARE}", PALETTE["window"], "a fault's window")] * any(
            True for _ in self._windows()
        )


def key_of(marks: Sequence[Figure], meanings: dict[str, str]) -> Key:
    """The meanings of those colours of the palette that the marks give as their `meta`."""
    used = {mark.get("meta") for mark in marks}
    return [
        ("\N{BLACK SQUARE}", PALETTE[name], words)
        for name, words in meanings.items()
        if PALETTE[name] in used
    ]
