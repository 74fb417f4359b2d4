"""A sweep, for the terminal: the grid, the paired differences, and the breaking points."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import click

from chaos._campaign.search_results import BreakingPoint, Estimate, Point, SweepResults
from chaos._campaign.verdict import value_text
from chaos._checks.base import some
from chaos._report.summary import evidence
from chaos._report.terminal import heading as heading
from chaos._report.terminal import verdict_word as verdict_word
from chaos._report.text import COLOURS, bold, command, dim, harmless, table, wrapped
from chaos._units import format_metric

_MOST_ROWS = 200


def render(results: SweepResults) -> Iterator[str]:
    variants = [point.variant for point in results.points]
    origins = dict.fromkeys(run.origin for one in variants for run in one.runs if run.error is None)
    seeds = max(len(one.runs) for one in variants)
    spread = "means with 95% intervals" if seeds > 1 else "--seeds 20 or more gives intervals"
    yield heading(results.name, results.title)
    yield dim(harmless("  " + "; ".join([*origins, some(seeds, "seed"), spread])))
    for note in dict.fromkeys(note for one in variants for note in one.notes):
        yield from wrapped(f"note: {note}", "  ", "    ")
    yield ""
    yield from _grid(results)
    if results.differences and not results.breaking_points:
        yield ""
        yield from _differences(results)
    for found in results.breaking_points:
        yield ""
        yield from _breaking_point(found, results.points)
    yield from _troubles(results.points)
    counts = Counter(one.verdict for one in variants)
    words = {"pass": "passed", "fail": "failed", "inconclusive": "inconclusive", "error": "ended in an error"}
    parts = ", ".join(f"{counts[verdict]:,} {word}" for verdict, word in words.items() if counts[verdict])
    runs = some(sum(len(one.runs) for one in variants), "run")
    yield f"\n{verdict_word(results.verdict)}: of {some(len(variants), 'point')}, {parts} ({runs})"


def _table(head: list[str], rows: list[list[str]], numbers: range) -> Iterator[str]:
    yield from table([list(map(harmless, head)), *rows[:_MOST_ROWS]], right=numbers)
    if len(rows) > _MOST_ROWS:
        yield dim(f"  and {len(rows) - _MOST_ROWS:,} more rows, which --csv and --json hold")


def _grid(results: SweepResults) -> Iterator[str]:
    points, keys = results.points, results.keys
    names = list(dict.fromkeys(point.variant.name for point in points))
    if results.breaking_points:  # each variant was probed at values of its own
        points = sorted(points, key=lambda point: names.index(point.variant.name))
    named = ["variant"] if names != ["default"] else []
    rows = [
        [
            *_values(point.values),
            *(harmless(point.variant.name) for _ in named),
            _share(point.pass_rate),
            *(_mean(name, point.metrics.get(name)) for name in results.show),
            _violations(point),
        ]
        for point in points
    ]
    first = len(keys) + len(named) + 1
    head = [*keys, *named, "runs that hold", *results.show, "violated"]
    yield from _table(head, rows, range(first, first + len(results.show)))


def _differences(results: SweepResults) -> Iterator[str]:
    yield f"  minus {bold(harmless(results.differences[0].against))}, seed by seed" + dim(
        "; *: the interval leaves out 0"
    )
    rows = [
        [
            *_values(one.values),
            harmless(one.variant),
            _share_change(one.pass_rate),
            *(_change(name, one.metrics.get(name)) for name in results.show),
        ]
        for one in results.differences
    ]
    head = [*results.keys, "variant", "runs that hold", *results.show]
    yield from _table(head, rows, range(len(head) - len(results.show), len(head)))


def _values(values: Mapping[str, Any]) -> list[str]:
    return [harmless(value_text(value)) for value in values.values()]


def _place(point: Point | BreakingPoint) -> str:
    name = point.variant if isinstance(point.variant, str) else point.variant.name
    return ", ".join([name, *(f"{key}={value_text(value)}" for key, value in point.values.items())])


def _share(share: Estimate | None) -> str:
    if share is None:
        return "-"
    percent = (
        min(max(share.mean, 0.01), 0.99) if 0 < share.mean < 1 else share.mean
    )  # one in 1,000 is not none
    text = click.style(f"{percent:4.0%}", fg=COLOURS["pass" if share.mean == 1 else "fail"])
    return f"{text} {dim(f'({share.low:.0%} to {share.high:.0%})')}" if share.count > 1 else text


def _share_change(change: Estimate) -> str:
    return f"{change.mean:+5.0%} {dim(f'({change.low:+.0%} to {change.high:+.0%})')}{_star(change)}"


def _mean(name: str, mean: Estimate | None) -> str:
    if mean is None:
        return "-"
    half = 0 if mean.high is None else mean.high - mean.mean
    return format_metric(name, mean.mean) + (
        dim(f" ±{format_metric(name, float(f'{half:.2g}'))}") if half else ""
    )


def _change(name: str, change: Estimate | None) -> str:
    return "-" if change is None else ("+" if change.mean > 0 else "") + _mean(name, change) + _star(change)


def _star(change: Estimate) -> str:
    return (
        "*"
        if change.low is not None and change.high is not None and not change.low <= 0 <= change.high
        else " "
    )


def _violations(point: Point) -> str:
    variant = point.variant
    checks = [name for name in variant.checks if any(name in run.violated for run in variant.runs)]
    text = ", ".join(checks[:2]) + (f" and {len(checks) - 2} more" if len(checks) > 2 else "")
    remark = {"pass": "as expected" if checks else "", "fail": "not as expected" if variant.expect else ""}
    return harmless("; ".join(filter(None, [text, remark.get(variant.verdict, variant.verdict)])))


def _breaking_point(found: BreakingPoint, points: Sequence[Point]) -> Iterator[str]:
    holds, breaks = (f"{found.key}={value_text(value)}" for value in (found.holds_at, found.breaks_at))
    what = (
        "the harness fails"
        if found.errored
        else f"{', '.join(found.violated)} break{'s' * (len(found.violated) == 1)}"
    )
    if found.breaks_at is None:
        sentence = f"holds all the way to {holds}"
    elif found.holds_at is None:
        sentence = f"{what} from the start, at {breaks}"
    else:
        sentence = f"holds up to {holds}; at {value_text(found.breaks_at)} {what}"
    yield f"  {bold(harmless(_place(found)))}: {harmless(sentence)}"
    there = found.values | {found.key: found.breaks_at}
    for point in points:
        if (point.variant.name, point.values) == (found.variant, there) and not found.errored:
            run = next(run for run in point.variant.runs if run.violated)
            yield from wrapped(
                f"{run.violated[0]}: {run.evidence[run.violated[0]].splitlines()[0]}", "    ", "      "
            )
            yield f"    replay: {command('run', *point.variant.replay, '--seed', run.seed)}"


def _troubles(points: Sequence[Point]) -> Iterator[str]:
    """The first point that ended in an error, and the first that showed nothing."""
    for verdict in ("error", "inconclusive"):
        for point in [point for point in points if point.variant.verdict == verdict][:1]:
            yield f"\n  {bold(harmless(_place(point)))}"
            yield from (f"    {line}" for line in evidence(point.variant))
