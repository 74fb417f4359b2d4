"""The page of a sweep: the verdicts over the grid, then curves against the last key."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from chaos._campaign.results import VariantResult
from chaos._campaign.search_results import BreakingPoint, Estimate, Point, SweepResults
from chaos._campaign.verdict import value_text
from chaos._report.campaigns import estimate_text, place_text
from chaos._report.html.figures import AXIS, SERIES, SYMBOLS, Figure, label, layout, unit_for
from chaos._report.summary import Cell
from chaos._settings import Reading, number
from chaos._units import parse_bytes, parse_duration

_MOST_FACETS, _MOST_METRICS, _MOST_ROWS, _MOST_POINTS = 12, 7, 300, 3000


class Facet(NamedTuple):
    """The points that share the values of every key but the one on the x axis."""

    title: str
    rows: list[tuple[str, dict[str, Point]]]  # a value of that key, and each variant's point there
    figures: list[tuple[str, Figure]]


def view(result: SweepResults) -> dict[str, Any]:
    key = _x_key(result)
    names = list(dict.fromkeys(point.variant.name for point in result.points))
    groups: dict[str, list[Point]] = {}
    for point in result.points[:_MOST_POINTS]:
        groups.setdefault(_without(point.values, key), []).append(point)
    facets = [
        _facet(result, title, points, key, names) for title, points in list(groups.items())[:_MOST_FACETS]
    ]
    first_broken: dict[str, Point] = {}
    for point in result.points:
        if point.variant.verdict != "pass":
            first_broken.setdefault(point.variant.name, point)
    return {
        "key": key,
        "names": names,
        "facets": facets,
        "left_out": len(result.points) - sum(len(groups[facet.title]) for facet in facets),
        "first_broken": list(first_broken.values()),
        "point_cell": _cell,
        "violated": _violated,
        "most_rows": _MOST_ROWS,
        "checks": list(dict.fromkeys(check for point in result.points for check in point.variant.checks)),
    }


def _violated(variant: VariantResult) -> list[str]:
    return list(dict.fromkeys(check for run in variant.runs for check in run.violated))


def _cell(variant: VariantResult) -> Cell:
    if variant.verdict in ("error", "inconclusive"):
        return Cell("unjudged", variant.verdict)
    if broken := sum(bool(run.violated) for run in variant.runs):
        return Cell("expected" if variant.verdict == "pass" else "broken", f"{broken}/{len(variant.runs)}")
    return Cell("held", "ok") if variant.verdict == "pass" else Cell("broken", "holds, but should break")


def _x_key(result: SweepResults) -> str:
    """The key that was searched, or else the one with the most values."""
    if result.breaking_points:
        return result.breaking_points[0].key
    return max(
        reversed(result.keys),
        key=lambda key: len({value_text(point.values.get(key)) for point in result.points}),
        default="",
    )


def _without(values: dict[str, Any], key: str) -> str:
    return place_text({name: value for name, value in values.items() if name != key})


def _facet(result: SweepResults, title: str, points: list[Point], key: str, names: list[str]) -> Facet:
    places = _Places([point.values.get(key, "") for point in points])
    rows: dict[str, dict[str, Point]] = {}
    for point in sorted(points, key=lambda point: places.of(point.values.get(key, ""))):
        rows.setdefault(value_text(point.values.get(key, "")), {})[point.variant.name] = point
    breaks = [one for one in result.breaking_points if _without(one.values, key) == title]
    figures = [
        (metric or "seeds on which every check holds", _curves(metric, rows, key, names, places, breaks))
        for metric in ["", *result.show[:_MOST_METRICS]]
    ]
    return Facet(title, list(rows.items()), figures)


class _Places:
    """Where values go on the x axis: by size if all are numbers, durations or sizes, and else in turn."""

    def __init__(self, values: Sequence[Any]) -> None:
        texts = {value_text(value): value for value in values}
        self.by_text = {text: float(place) for place, text in enumerate(texts)}
        self.is_ordered = False
        readers: tuple[Callable[[Any], float], ...] = (
            lambda value: number().parse(value, (), Reading()),
            parse_duration,
            parse_bytes,
        )
        for read in readers:
            try:
                self.by_text = {text: float(read(value)) for text, value in texts.items()}
            except ValueError:
                continue
            self.is_ordered = True
            break

    def of(self, value: Any) -> float:
        return self.by_text.get(value_text(value), 0.0)

    def axis(self) -> Figure:
        """The ticks are the values as they were typed, as many as have room."""
        ticks = sorted((place, text) for text, place in self.by_text.items())
        is_log = self.is_ordered and ticks[0][0] > 0 and ticks[-1][0] >= 50 * ticks[0][0]
        scale = math.log if is_log else float
        kept, room = ticks[:1], (scale(ticks[-1][0]) - scale(ticks[0][0])) / 11
        for tick in ticks[1:]:
            if scale(tick[0]) - scale(kept[-1][0]) >= room:
                kept.append(tick)
        return {
            **AXIS,
            "type": "log" if is_log else "linear",
            "tickvals": [place for place, _ in kept],
            "ticktext": [label(text[:24]) for _, text in kept],
            "automargin": True,
        }


def _estimate(point: Point, metric: str) -> Estimate | None:
    return point.metrics.get(metric) if metric else point.pass_rate


def _curves(
    metric: str,
    rows: dict[str, dict[str, Point]],
    key: str,
    names: list[str],
    places: _Places,
    breaks: list[BreakingPoint],
) -> Figure:
    """The metric "" is the pass rate."""
    series = {
        name: [
            (text, found)
            for text, row in rows.items()
            if name in row and (found := _estimate(row[name], metric))
        ]
        for name in names
    }
    scale, y_axis = 1.0, {**AXIS, "rangemode": "tozero"}
    if not metric:
        y_axis |= {"tickformat": ".0%", "range": [-0.04, 1.04]}
    elif metric.endswith("_s") and not metric.endswith("_per_s"):
        unit = unit_for(1e9 * max((found.mean for one in series.values() for _, found in one), default=0))
        scale, y_axis["title"] = 1e9 / unit.ns, {"text": unit.name}
    data = [
        _curve(name, place, metric, series[name], places, scale)
        for place, name in enumerate(names)
        if series[name]
    ]
    lines = [
        {
            "type": "line",
            **dict.fromkeys(("x0", "x1"), places.of(one.breaks_at)),
            **{"yref": "paper", "y0": 0, "y1": 1},
            "line": {"color": SERIES[names.index(one.variant) % len(SERIES)], "dash": "dash", "width": 1.5},
        }
        for one in breaks
        if one.breaks_at is not None and one.variant in names
    ]
    legend = {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom"}
    x_axis = places.axis() | {"title": {"text": label(key)}}
    return {
        "data": data,
        "layout": layout(280, xaxis=x_axis, yaxis=y_axis, shapes=lines, showlegend=True, legend=legend),
    }


def _curve(
    name: str, place: int, metric: str, series: list[tuple[str, Estimate]], places: _Places, scale: float
) -> Figure:
    colour = SERIES[place % len(SERIES)]

    def reach(bound: float | None, mean: float) -> float:
        return 0 if bound is None else abs(bound - mean) * scale

    return {
        "name": label(name),
        "mode": "lines+markers" if places.is_ordered else "markers",
        "x": [places.by_text[text] for text, _ in series],
        "y": [found.mean * scale for _, found in series],
        "error_y": {
            "array": [reach(found.high, found.mean) for _, found in series],
            "arrayminus": [reach(found.low, found.mean) for _, found in series],
            "color": colour + "80",
            "thickness": 1.2,
            "width": 3,
        },
        "line": {"color": colour, "width": 2},
        "cliponaxis": False,
        "marker": {"symbol": SYMBOLS[place % len(SYMBOLS)], "size": 7},
        "hovertext": [label(f"{name}, at {text}: {estimate_text(metric, found)}") for text, found in series],
        "hoverinfo": "text",
    }
