"""A sweep, for the terminal: the grid, the paired differences, and the breaking points."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from chaos._campaign.search_results import BreakingPoint, Estimate, Point, SweepResults
from chaos._campaign.verdict import value_text
from chaos._report.terminal import run as terminal
from chaos._report.terminal.layout import bold, dim, fitted, wrapped
from chaos._report.wording import best, summary
from chaos._report.wording.campaigns import breaking_text, place_text, share_text
from chaos._report.wording.comparison import Comparison
from chaos._report.wording.text import command, harmless

_MOST_ROWS = 200
_LONGEST_KEY = 20  # in characters; a longer key is shortened in a column's heading


def render(results: SweepResults) -> Iterator[str]:
    variants = [point.variant for point in results.points]
    comparison = Comparison(variants)
    has_intervals = any(len(one.runs) > 1 for one in variants)
    spread = "means ± their 95% intervals" if has_intervals else "--seeds 20 or more gives intervals"
    bests = best.best_points(results, comparison)
    yield terminal.heading(results.name, results.title)
    yield from map(dim, wrapped(f"{summary.provenance(variants)}; {spread}", "  "))
    yield from terminal.notes(variants, set())
    for key, heading in zip(results.keys, _headings(results.keys), strict=True):
        yield from map(dim, wrapped(f"{heading} is {key}", "  ") if heading != key else [])
    yield ""
    yield from _grid(results, comparison, bests)
    if bests:
        yield dim("  <: the best choice for this metric, among the points that hold")
        yield ""
        for sentence in best.sentences(bests, comparison):
            yield from wrapped(sentence, "  ", "    ")
    if results.differences and not results.breaking_points:
        yield ""
        yield from _differences(results, comparison)
    for found in results.breaking_points:
        yield ""
        yield from _breaking_point(found, results.points)
    yield from _errors_and_inconclusive(results.points)
    yield f"\n{terminal.verdict_word(results.verdict)}: {summary.tally(variants, 'point')}"


def _headings(keys: Sequence[str]) -> list[str]:
    """Column headings. A long key is shortened to its last word, unless another key ends in the same."""
    words = [key.rpartition(".")[2] for key in keys]
    return [
        word if len(key) > _LONGEST_KEY and words.count(word) == 1 else key
        for key, word in zip(keys, words, strict=True)
    ]


def _table(head: list[str], rows: list[list[str]], numbers: range, keys: int) -> Iterator[str]:
    """A table of at most `_MOST_ROWS` rows, in which the columns `numbers` align right.

    If the table is split to fit the screen, each part repeats the first `keys` columns.
    """
    yield from fitted(head, rows[:_MOST_ROWS], right=numbers, keys=keys)
    if len(rows) > _MOST_ROWS:
        yield dim(f"  and {len(rows) - _MOST_ROWS:,} more rows, which --csv and --json hold")


def _grid(results: SweepResults, comparison: Comparison, bests: Sequence[best.Best]) -> Iterator[str]:
    """The table of points, grouped by variant so that a column reads as a curve."""
    names = list(dict.fromkeys(point.variant.name for point in results.points))
    points = sorted(results.points, key=lambda point: names.index(point.variant.name))
    keys, shown = ["variant"] * (names != ["default"]) + _headings(results.keys), comparison.shown()
    columns = [[terminal.verdict_cell(point.variant) for point in points]]
    for name in shown:
        cells = terminal.estimate_cells(comparison, name, [point.metrics.get(name) for point in points])
        if marked := {id(one.point) for one in bests if one.metric == name}:
            cells = [
                cell + (bold(" <") if id(one) in marked else "  ")
                for cell, one in zip(cells, points, strict=True)
            ]
        columns.append(cells)
    head = [*keys, "verdict", *map(comparison.label, shown)]
    if any(point.pass_rate and 0 < point.pass_rate.mean < 1 for point in points):
        head, columns = [*head, "seeds that hold"], [*columns, [share_text(one.pass_rate) for one in points]]
    if any(violations := [_violations(point) for point in points]):
        head, columns = [*head, "checks broken"], [*columns, violations]
    rows = [
        [*[harmless(point.variant.name)] * (names != ["default"]), *_values(point.values), *cells]
        for point, *cells in zip(points, *columns, strict=True)
    ]
    yield from _table(head, rows, range(len(keys) + 1, len(keys) + 1 + len(shown)), len(keys))


def _differences(results: SweepResults, comparison: Comparison) -> Iterator[str]:
    """A table of how each variant differs from the reference variant, with runs paired by seed."""
    differences = results.differences
    names = list(dict.fromkeys(one.variant for one in differences))
    shown = [
        name for name in comparison.shown() if any(_is_change(one.metrics.get(name)) for one in differences)
    ]
    with_rates = any(one.pass_rate.mean for one in differences)
    against = f"  minus {bold(harmless(differences[0].against))}, seed by seed"
    if not shown and not with_rates:
        yield f"{against}: no difference"
        return
    yield against + dim("; *: the interval leaves out 0")
    rows = [
        [
            harmless(one.variant),
            *_values(one.values),
            *[share_text(one.pass_rate, signed=True) + _star(one.pass_rate)] * with_rates,
            *(
                comparison.change(name, one.metrics.get(name)) + _star(one.metrics.get(name))
                for name in shown
            ),
        ]
        for one in sorted(differences, key=lambda one: names.index(one.variant))
    ]
    keys = ["variant", *_headings(results.keys)]
    head = [*keys, *["seeds that hold"] * with_rates, *map(comparison.label, shown)]
    yield from _table(head, rows, range(len(keys), len(head)), len(keys))


def _is_change(change: Estimate | None) -> bool:
    """Whether a difference between variants is anything but exactly 0."""
    return bool(change and (change.mean or change.high))


def _values(values: Mapping[str, Any]) -> list[str]:
    return [harmless(value_text(value)) for value in values.values()]


def _place(point: Point) -> str:
    return ", ".join(filter(None, [point.variant.name, place_text(point.values)]))


def _star(change: Estimate | None) -> str:
    """A star if the difference's interval excludes 0, and else a space."""
    is_clear = (
        change and change.low is not None and change.high is not None and not change.low <= 0 <= change.high
    )
    return "*" if is_clear else " "


def _violations(point: Point) -> str:
    checks = summary.broken_checks(point.variant)
    return harmless(", ".join(checks[:2]) + (f" and {len(checks) - 2} more" if len(checks) > 2 else ""))


def _breaking_point(found: BreakingPoint, points: Sequence[Point]) -> Iterator[str]:
    yield from wrapped(breaking_text(found), "  ", "    ")
    breaking_values = found.values | {found.key: found.breaks_at}
    for point in points:
        if (point.variant.name, point.values) == (found.variant, breaking_values) and found.violated:
            run = next(run for run in point.variant.runs if run.violated)
            yield from wrapped(
                f"{run.violated[0]}: {run.evidence[run.violated[0]].splitlines()[0]}", "    ", "      "
            )
            if point.variant.replay:
                yield f"    replay: {command('run', *point.variant.replay, '--seed', run.seed)}"


def _errors_and_inconclusive(points: Sequence[Point]) -> Iterator[str]:
    """The evidence of the first point that ended in an error, and of the first that was inconclusive."""
    for verdict in ("error", "inconclusive"):
        for point in [point for point in points if point.variant.verdict == verdict][:1]:
            yield f"\n  {bold(harmless(_place(point)))}"
            yield from (f"    {line}" for line in summary.evidence(point.variant))
