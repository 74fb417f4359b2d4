"""The best point of a sweep: for each variant, the values that give a metric its best mean."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from chaos._campaign.search_results import Point, SweepResults
from chaos._campaign.sweeping.estimates import mean_of
from chaos._campaign.verdict import value_text
from chaos._report.wording.campaigns import place_text
from chaos._report.wording.comparison import Comparison
from chaos._report.wording.summary import verdict

_COUNTS_OF_WORK = ("succeeded", "failed")  # the metrics that count items
_MOST_RIVALS = 3  # the most runners-up that a sentence names


class Best(NamedTuple):
    """One variant's best point for one metric."""

    metric: str
    point: Point
    rivals: list[Point]  # the points that are not significantly worse


def best_points(result: SweepResults, comparison: Comparison) -> list[Best]:
    """The best point for each variant and each shown metric that declares whether more or less is better.

    Only points that hold compete. There is no best point unless some other point is clearly worse.
    """
    holding: dict[tuple[str, str], list[Point]] = {}
    for point in result.points if not result.breaking_points else ():
        if verdict(point.variant).tone == "pass":
            holding.setdefault((point.variant.name, place_text(_split(point)[0])), []).append(point)
    found = []
    for metric in comparison.shown():
        if better := comparison.declared(metric).better:
            for points in holding.values():
                # A run can be quick or cheap because it gave up some of its work. So only the points at which
                # the most items succeed compete on the other metrics.
                fair = (
                    points if metric in _COUNTS_OF_WORK else _leaders(points, "succeeded", "higher") or points
                )
                if 0 < len(leaders := _leaders(fair, metric, better)) < len(fair):
                    found.append(Best(metric, leaders[0], leaders[1:]))
    return found


def _split(point: Point) -> tuple[dict[str, Any], dict[str, Any]]:
    """Splits a point's values into the conditions that it faces and the settings that a user can choose.

    Keys under `faults` and `workload` are conditions. A best point is sought for each combination of them,
    so there is none if only conditions are varied.
    """
    given = {
        key: value for key, value in point.values.items() if key.lower().startswith(("faults.", "workload."))
    }
    chosen = {key: value for key, value in point.values.items() if key not in given}
    return given, chosen


def _leaders(points: Sequence[Point], metric: str, better: str) -> list[Point]:
    """The point with the best mean, and then those that are not clearly worse.

    A point is clearly worse if the 95% interval of its differences from the best, paired by seed, excludes 0.
    """
    sign = 1 if better == "lower" else -1
    ranked = sorted(
        (one for one in points if metric in one.metrics), key=lambda one: sign * one.metrics[metric].mean
    )
    top = _by_seed(ranked[0], metric) if ranked else {}

    def is_clearly_worse(point: Point) -> bool:
        gaps = [sign * (value - top[seed]) for seed, value in _by_seed(point, metric).items() if seed in top]
        gap = mean_of(gaps or [0])
        return (gap.mean if gap.low is None else gap.low) > 0

    return [point for point in ranked if not is_clearly_worse(point)]


def _by_seed(point: Point, metric: str) -> dict[int, float]:
    return {run.seed: value for run in point.variant.runs if (value := run.metrics.get(metric)) is not None}


def in_order(bests: Sequence[Best]) -> list[Best]:
    """Sorts best points in the order of the shown metrics, but with counts of items last.

    The cost comes first, since only the cost weighs time saved against its price, such as spare nodes.
    """
    return sorted(bests, key=lambda best: (best.metric != "cost", best.metric in _COUNTS_OF_WORK))


def sentences(bests: Sequence[Best], comparison: Comparison) -> Iterator[str]:
    """A sentence for each best point of one metric: the metric that `in_order` puts first."""
    lead = in_order(bests)[0].metric if bests else None
    for metric, point, rivals in (best for best in bests if best.metric == lead):
        extreme = "lowest" if comparison.declared(metric).better == "lower" else "highest"
        whose = "" if point.variant.name == "default" else f" of {point.variant.name}"
        given, chosen = _split(point)
        whose += f", given {place_text(given)}" if given else ""
        text = (
            f"{extreme} {comparison.label(metric)}{whose}: {comparison.text(metric, point.metrics[metric])}"
        )
        text += f", at {place_text(chosen)}"
        if len(rivals) > _MOST_RIVALS:
            text += f"; {len(rivals):,} other points are not clearly worse"
        elif rivals:
            text += f"; not clearly worse: {' or '.join(_values(rival) for rival in rivals)}"
        yield text + ("; one seed cannot tell this from chance" if point.metrics[metric].count == 1 else "")


def _values(point: Point) -> str:
    values = list(map(value_text, _split(point)[1].values()))
    return f"({', '.join(values)})" if len(values) > 1 else values[0]
