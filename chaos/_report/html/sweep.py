"""The page of a sweep: the best point or the breaking point, the verdicts, curves, and heat maps."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from chaos._campaign.search_results import Estimate, Point, SweepResults
from chaos._campaign.verdict import value_text
from chaos._report.html.figures import AXIS, PLAIN_NUMBERS, SERIES, SYMBOLS, Figure, label, layout, unit_for
from chaos._report.html.sweep_axis import SweepAxis
from chaos._report.wording import best, summary
from chaos._report.wording.campaigns import place_text, share_text
from chaos._report.wording.comparison import Comparison

_MOST_CURVES = 10  # on one chart; with more, each variant gets a chart of its own
_MOST_CHARTS = 6  # for each metric
_MOST_METRICS = 7  # that get charts
_MOST_STACKS = 30  # with more points than this, no stacked bars are drawn
_MOST_ROWS, _MOST_POINTS = 300, 3000  # the most series, and the most points, on the page
_WIDEST_LINEAR = 10  # above this ratio of its highest mean to its lowest, a chart may get a log axis
_HOLDING = ""  # a pseudo-metric: the share of seeds on which every check holds
_DASHES = ("solid", "dash", "dot", "dashdot", "longdash")


class Series(NamedTuple):
    """The points of one variant that differ only in the key on the x axis."""

    variant: str
    others: dict[str, Any]  # the values of the other keys
    points: dict[str, Point]  # by their value on the x axis, as text, from left to right


class HeatCell(NamedTuple):
    """One point in a heat map."""

    point: Point
    text: str
    depth: float  # of its colour, from 0 to 1; darker is better, or higher if neither way is better
    is_best: bool


def view(result: SweepResults) -> dict[str, Any]:
    """The variables for templates/sweep.html."""
    return _Page(result).view()


class _Page:
    """Lays the points out along one key, with a series for each variant and each value of the other keys."""

    def __init__(self, result: SweepResults) -> None:
        self.result, self.key = result, _x_key(result)
        points = result.points[:_MOST_POINTS]
        self.comparison = Comparison([point.variant for point in result.points])
        self.bests = best.best_points(result, self.comparison)
        self.x_axis = SweepAxis([point.values.get(self.key, "") for point in points])
        self.names = list(dict.fromkeys(point.variant.name for point in points))
        series: dict[tuple[str, str], Series] = {}
        for point in sorted(points, key=lambda point: self.names.index(point.variant.name)):
            others = {key: value for key, value in point.values.items() if key != self.key}
            new = Series(point.variant.name, others, {})
            series.setdefault((new.variant, place_text(others)), new).points[self.x_of(point)] = point
        self.series = list(series.values())[:_MOST_ROWS]
        for one in self.series:  # sort each dictionary in place
            for text in sorted(one.points, key=self.x_axis.positions.__getitem__):
                one.points[text] = one.points.pop(text)

    def x_of(self, point: Point) -> str:
        return value_text(point.values.get(self.key, ""))

    def view(self) -> dict[str, Any]:
        result, comparison = self.result, self.comparison
        shown = comparison.shown()
        varying = [name for name in shown if comparison.differs(name)][:_MOST_METRICS]
        with_best = {one.metric for one in self.bests}
        varying.sort(key=lambda name: name not in with_best)  # metrics that have a best point go first
        any_broken = any(map(summary.broken_checks, comparison.variants))
        has_seeds = any(len(variant.runs) > 1 for variant in comparison.variants)
        charted = [*[_HOLDING] * (any_broken and has_seeds), *varying]
        first_broken: dict[str, Point] = {}
        for point in result.points:
            if point.variant.verdict != "pass":
                first_broken.setdefault(point.variant.name, point)
        stacked = [point for one in self.series for point in one.points.values()]
        stacked = stacked if len(stacked) <= _MOST_STACKS else []
        return {
            "key": self.key,
            "columns": sorted(self.x_axis.positions, key=self.x_axis.positions.__getitem__),
            "series": [(self.name_of(one), one) for one in self.series],
            "comparison": comparison,
            "shown": shown,
            "constant": [name for name in shown if not comparison.differs(name) and result.points],
            "findings": list(best.sentences(self.bests, comparison)),
            "has_seeds": has_seeds,
            "has_best": bool(self.bests),
            "charts": [chart for metric in charted for chart in self.charts(metric)],
            "heat_maps": [one for metric in varying for one in self.heat_maps(metric)],
            "stacked": Comparison([point.variant for point in stacked]),
            "stacked_names": [self.point_name(point) for point in stacked],
            "left_out": len(result.points) - sum(len(one.points) for one in self.series),
            "first_broken": list(first_broken.values()),
            "most_rows": _MOST_ROWS,
            "checks": summary.checks_of(comparison.variants),
        }

    def name_of(self, series: Series, with_variant: bool = True) -> str:
        others = place_text({key.rpartition(".")[2]: value for key, value in series.others.items()})
        return (
            ", ".join(filter(None, [series.variant * (with_variant and len(self.names) > 1), others]))
            or series.variant
        )

    def point_name(self, point: Point) -> str:
        values = place_text({key.rpartition(".")[2]: value for key, value in point.values.items()})
        return f"{point.variant.name}, {values}" if len(self.names) > 1 else values

    def is_best(self, metric: str, point: Point) -> bool:
        return any(one.metric == metric and one.point is point for one in self.bests)

    def title(self, metric: str) -> str:
        if metric == _HOLDING:
            return "seeds on which every check holds"
        better = self.comparison.declared(metric).better
        return self.comparison.label(metric) + (f" ({better} is better)" if better else "")

    def heat_maps(self, metric: str) -> list[tuple[str, str, list[tuple[str, dict[str, HeatCell]]]]]:
        """A heat map for each variant, all on one colour scale, if the sweep has two keys.

        Each is a title, the key that is not on the x axis, and a row of cells for each value of that key.
        """
        if len(self.result.keys) != 2 or self.result.breaking_points or len(self.series) == len(self.names):
            return []
        (other,) = (key for key in self.result.keys if key != self.key)
        means = [one.metrics[metric].mean for one in self.result.points if metric in one.metrics]
        least, span = min(means, default=0), max(means, default=0) - min(means, default=0)

        def cell(point: Point) -> HeatCell:
            found = point.metrics.get(metric)
            depth = round((found.mean - least) / span, 2) if found and span else 0
            depth = 1 - depth if found and self.comparison.declared(metric).better == "lower" else depth
            return HeatCell(point, self.comparison.centre(metric, found), depth, self.is_best(metric, point))

        return [
            (
                self.title(metric) + f": {name}" * (len(self.names) > 1),
                other,
                [
                    (
                        value_text(one.others.get(other, "")),
                        {x: cell(point) for x, point in one.points.items()},
                    )
                    for one in self.series
                    if one.variant == name
                ],
            )
            for name in self.names[:_MOST_CHARTS]
        ]

    def charts(self, metric: str) -> list[tuple[str, Figure]]:
        """All the curves on one chart; or, if they are too many, a chart for each variant."""
        if len(self.series) <= _MOST_CURVES or len(self.series) == len(self.names):
            return [(self.title(metric), self.chart(metric, self.series))]
        return [
            (
                f"{self.title(metric)}: {name}",
                self.chart(metric, [one for one in self.series if one.variant == name]),
            )
            for name in self.names[:_MOST_CHARTS]
        ]

    def chart(self, metric: str, series: Sequence[Series]) -> Figure:
        scale, y_axis = 1.0, {**AXIS, **PLAIN_NUMBERS, "automargin": True}
        means = [
            found.mean
            for one in series
            for point in one.points.values()
            if (found := _estimate(point, metric))
        ]
        if not any(one.metric == metric for one in self.bests):  # a zero-based axis would hide a best point
            y_axis["rangemode"] = "tozero"
        elif self.comparison.declared(metric).better == "lower" and 0 < _WIDEST_LINEAR * min(
            means, default=0
        ) < max(means):
            # On a linear axis, a few bad points would flatten all the good ones.
            y_axis |= {"type": "log", "minorloglabels": "complete"}
        if metric == _HOLDING:
            y_axis |= {"tickformat": ".0%", "range": [-0.04, 1.04]}
        elif self.comparison.is_share(metric):
            scale, y_axis["ticksuffix"] = 100, "%"
        elif self.comparison.is_time(metric):
            unit = unit_for(1e9 * max(means, default=0))
            scale, y_axis["title"] = 1e9 / unit.ns, {"text": unit.name}
        variants = list(dict.fromkeys(one.variant for one in series))
        others = list(dict.fromkeys(place_text(one.others) for one in series))
        data, lines = [], []
        for one in series:
            # Colour shows the variant, and dashes the other keys. With one variant, colour shows the other
            # keys.
            other = others.index(place_text(one.others))
            place, dash = (self.names.index(one.variant), other) if len(variants) > 1 else (other, 0)
            line = {"color": SERIES[place % len(SERIES)], "width": 2, "dash": _DASHES[dash % len(_DASHES)]}
            data += self.curve(
                one, self.name_of(one, len(variants) > 1), metric, scale, line, SYMBOLS[place % len(SYMBOLS)]
            )
            lines += [
                {
                    "type": "line",
                    "x0": x,
                    "x1": x,
                    "yref": "paper",
                    "y0": 0,
                    "y1": 1,
                    "line": line | {"dash": "dash"},
                }
                for found in self.result.breaking_points
                if (found.variant, found.values) == (one.variant, one.others) and found.breaks_at is not None
                for x in [self.x_axis.of(found.breaks_at)]
            ]
        legend = {"orientation": "h", "x": 0, "y": -0.28, "yanchor": "top"}  # clear of the toolbar
        axes = {
            "xaxis": self.x_axis.layout() | {"title": {"text": label(self.key), "standoff": 6}},
            "yaxis": y_axis,
        }
        # The legend adds a row for every two curves, up to six rows.
        height = 290 + 19 * min((len(series) + 1) // 2, 6) * (len(self.series) > 1)
        return {
            "data": data,
            "layout": layout(height, **axes, shapes=lines, showlegend=len(self.series) > 1, legend=legend),
        }

    def curve(
        self, series: Series, name: str, metric: str, scale: float, line: Figure, symbol: str
    ) -> list[Figure]:
        """The curve, and a star if the best point is on it. A point that breaks has a hollow marker."""
        drawn = [
            (x, point, found) for x, point in series.points.items() if (found := _estimate(point, metric))
        ]

        def reach(bound: float | None, mean: float) -> float:
            """The length of a whisker, from the mean to one end of its interval."""
            return 0 if bound is None else abs(bound - mean) * scale

        def words(point: Point, found: Estimate) -> str:
            value = self.comparison.text(metric, found) if metric else share_text(found)
            return label(f"{name}, at {self.x_of(point)}: {value}; {summary.verdict(point.variant).words}")

        curve = {
            "name": label(name),
            "mode": "lines+markers" if self.x_axis.is_ordered else "markers",
            "x": [self.x_axis.positions[x] for x, _, _ in drawn],
            "y": [found.mean * scale for _, _, found in drawn],
            "error_y": {
                "array": [reach(found.high, found.mean) for _, _, found in drawn],
                "arrayminus": [reach(found.low, found.mean) for _, _, found in drawn],
                "color": line["color"] + "80",
                "thickness": 1.2,
                "width": 3,
            },
            "line": line,
            "cliponaxis": False,
            "marker": {
                "symbol": [
                    symbol + "-open" * bool(summary.broken_checks(one.variant)) for _, one, _ in drawn
                ],
                "size": 8,
            },
            "hovertext": [words(point, found) for _, point, found in drawn],
            "hoverinfo": "text",
        }
        stars = [
            {
                "name": "best",
                "mode": "markers",
                "x": [self.x_axis.positions[x]],
                "y": [found.mean * scale],
                "marker": {
                    "symbol": "star",
                    "size": 17,
                    "color": "#f0c05a",
                    "line": {"color": line["color"], "width": 1.5},
                },
                "cliponaxis": False,
                "showlegend": False,
                "hoverinfo": "skip",
            }
            for x, point, found in drawn
            if self.is_best(metric, point)
        ]
        return [curve, *stars] if drawn else []


def _x_key(result: SweepResults) -> str:
    """The key for the x axis: the one searched for a breaking point, or else the one with the most values."""
    if result.breaking_points:
        return result.breaking_points[0].key
    return max(
        reversed(result.keys),
        key=lambda key: len({value_text(point.values.get(key)) for point in result.points}),
        default="",
    )


def _estimate(point: Point, metric: str) -> Estimate | None:
    """The metric's mean and interval at the point. For `_HOLDING`, the share of seeds that hold."""
    return point.metrics.get(metric) if metric else point.pass_rate
