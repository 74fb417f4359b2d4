"""Implements `sweep`: runs a scenario at every combination of some settings' values, and compares variants.

It can also bisect one more setting for the breaking point, the value at which a variant stops passing. A
"place" is one combination of values. A `Point` is the result of one variant at one place.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from chaos._campaign.executing.campaign import Campaign, Place, Progress
from chaos._campaign.results import RunResult, VariantResult, worst
from chaos._campaign.running.run import (
    Row,
    check_run_count,
    judged,
    run_rows,
    selected,
)
from chaos._campaign.search_results import BreakingPoint, Difference, Estimate, Point, SweepResults
from chaos._campaign.sweeping.estimates import mean_of, paired_share_of, share_of
from chaos._campaign.sweeping.key_range import MOST_PLACES, KeyRange
from chaos._campaign.verdict import value_text
from chaos._engine import kind_named
from chaos._errors import InputError
from chaos._scenario.load import as_toml, overridden
from chaos._scenario.scenario import Scenario, Variant
from chaos._units import SECOND_NS, parse_duration

Values = dict[str, Any]


class Grid:
    """The scenario, loaded at each combination of the values in `vary`.

    `search` is the breaking-point search, if any: (key, start, end) or (key, start, end, step). All
    combinations are loaded at once, with both ends of that range, so a bad value fails before any run.
    """

    def __init__(
        self,
        scenario: Scenario,
        vary: Mapping[str, Iterable[Any]],
        search: Sequence[Any] | None = None,
        variants: Sequence[str] = (),
        seeds: Sequence[int] | None = None,
    ) -> None:
        self.scenario, self._names, self._seeds = scenario, variants, seeds
        axes = {key: _axis(key, values) for key, values in vary.items()}
        if search is not None and (isinstance(search, str) or len(search) not in (3, 4)):
            raise InputError("breaking_point: expected (key, start, end) or (key, start, end, step)")
        self.keys = [*axes, *(search[:1] if search else ())]
        if "seeds" in self.keys:
            raise InputError("--vary seeds: every place in the grid runs on the same seeds; use --seeds")
        if search and search[0] in axes:
            raise InputError(f"--breaking-point {search[0]}: that key is also given to --vary")
        if (size := math.prod(map(len, axes.values()))) > MOST_PLACES:
            raise InputError(f"--vary: {size:,} combinations is past the limit of {MOST_PLACES:,}")
        check_run_count(size * sum(len(one.seeds) for _, one in self.at({})))
        self.places = [dict(zip(axes, row, strict=True)) for row in itertools.product(*axes.values())]
        self.key_range = self._range_of(*map(as_toml, search)) if search else None
        ends = (
            [{self.key_range.key: self.key_range[step]} for step in (0, self.key_range.last)]
            if self.key_range
            else [{}]
        )
        self.loaded = self._load([place | end for place in self.places for end in ends])

    def at(self, values: Values) -> list[tuple[Scenario, Variant]]:
        return [(scenario, variant) for _, scenario, variant in self._load([values])]

    def _load(self, places: list[Values]) -> list[tuple[Values, Scenario, Variant]]:
        loaded = []
        problems: dict[str, str] = {}  # a mistake that many values share is reported only for the first
        for values in places:
            try:
                scenario = overridden(self.scenario, values.items()) if values else self.scenario
                chosen = selected([scenario], self._names, self._seeds)[0][1]
                loaded += [(values, scenario, variant) for variant in chosen]
            except InputError as error:
                for problem in error.problems:
                    problems.setdefault(problem, _as_varied(problem, values))
        if problems:
            raise InputError(*problems.values())
        return loaded

    def _range_of(self, key: str, start: Any, end: Any, step: Any = None) -> KeyRange:
        """The range for the breaking-point search.

        Integer ends are ambiguous: `0..1` may be a count or a probability. So the scenario is loaded with a
        fractional value for the key, and if that is rejected, the range has only whole numbers.
        """
        whole = isinstance(start, int) and isinstance(end, int)
        if whole:
            try:
                self.at(self.places[0] | {key: min(start, end) + 0.5})
                # The loader cannot validate the `system.*` settings of users' code, so assume whole numbers
                # there.
                kind = kind_named(self.scenario.variants[0].plan.kind)
                whole = kind.runs_users_code and key.startswith("system.")
            except InputError:
                pass
        return KeyRange(key, start, end, step, whole=whole)


def _as_varied(problem: str, values: Values) -> str:
    """Rewords the loader's errors, which call every override a `--set`."""
    for key, value in values.items():
        problem = problem.replace(f"--set {key}:", f"{key}={value_text(value)}:")
    return problem.replace("--set ", "")


def _axis(key: str, values: Iterable[Any]) -> list[Any]:
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        raise InputError(f"--vary {key}: expected a list of values")
    listed = {value_text(value): value for value in map(as_toml, itertools.islice(values, MOST_PLACES + 1))}
    if not listed:
        raise InputError(f"--vary {key}: has no values")
    return list(listed.values())


def sweep_grid(
    grid: Grid,
    *,
    jobs: int | None = None,
    cluster: str | None = None,
    journal: Place | None = None,
    keep: Place | None = None,
    progress: Progress | None = None,
) -> SweepResults:
    scenario, reads = grid.scenario, [variant for *_, variant in grid.loaded]
    with Campaign(
        "sweep",
        scenario.variants,
        jobs=jobs,
        cluster=cluster,
        journal=journal,
        keep=keep,
        progress=progress,
        also_reads=reads,
    ) as campaign:
        points, found = (
            _search(campaign, grid, grid.key_range)
            if grid.key_range
            else (_points(campaign, grid.loaded), [])
        )
    return SweepResults(
        verdict=worst(point.variant.verdict for point in points),
        name=scenario.name,
        title=scenario.title,
        source=scenario.source,
        keys=grid.keys,
        show=list(dict.fromkeys(metric for point in points for metric in point.variant.show)),
        points=points,
        differences=list(_differences(points)),
        breaking_points=found,
    )


def _points(campaign: Campaign, loaded: Sequence[tuple[Values, Scenario, Variant]]) -> list[Point]:
    labels = [
        [one.name, *(f"{key}={cell}" for key, cell in _cells(values).items())] for values, _, one in loaded
    ]
    results = judged(campaign, [(scenario, variant) for _, scenario, variant in loaded], labels)
    return [_point(values, result) for (values, *_), result in zip(loaded, results, strict=True)]


def _point(values: Values, variant: VariantResult) -> Point:
    runs = [run for run in variant.runs if run.error is None]
    passes = [not run.violated for run in runs if run.verdict != "inconclusive"]
    pass_rate = share_of(passes) if passes else None
    return Point(
        values=values, variant=variant, pass_rate=pass_rate, metrics=_means(run.metrics for run in runs)
    )


def _means(rows: Iterable[Mapping[str, float | None]]) -> dict[str, Estimate]:
    columns: dict[str, list[float]] = {}
    for row in rows:
        for name, value in row.items():
            if value is not None:
                columns.setdefault(name, []).append(value)
    return {name: mean_of(values) for name, values in columns.items()}


def _differences(points: Sequence[Point]) -> Iterator[Difference]:
    """Compares each variant with the first, seed by seed. They share random draws, so most noise cancels."""
    against = points[0].variant.name
    firsts = {value_text(point.values): point.variant for point in points if point.variant.name == against}
    for point in points:
        if point.variant.name == against or (first := firsts.get(value_text(point.values))) is None:
            continue
        theirs = {run.seed: run for run in first.runs if run.verdict in ("pass", "fail")}
        if pairs := [
            (run, theirs[run.seed])
            for run in point.variant.runs
            if run.verdict in ("pass", "fail") and run.seed in theirs
        ]:
            yield Difference(
                values=point.values,
                variant=point.variant.name,
                against=against,
                pass_rate=paired_share_of([(not one.violated, not other.violated) for one, other in pairs]),
                metrics=_means(_minus(*pair) for pair in pairs),
            )


def _minus(one: RunResult, other: RunResult) -> dict[str, float]:
    both = ((name, value, other.metrics.get(name)) for name, value in one.metrics.items())
    return {name: ours - theirs for name, ours, theirs in both if ours is not None and theirs is not None}


class _Bisection:
    """Finds where one variant starts to break along one key, assuming that it stays broken further on."""

    def __init__(self, place: Values, variant: str, key_range: KeyRange) -> None:
        self.place, self.variant, self.key_range = place, variant, key_range
        self.points: dict[int, Point] = {}
        # The last step of `key_range` known to pass on every seed, and the first known not to. Both start
        # just outside the range.
        self.holds, self.breaks = -1, key_range.last + 1
        self.errored = False

    def next_step(self) -> int | None:
        """The step to run next: each end of the range, and then midpoints. None when the search is over."""
        if self.breaks - self.holds == 1 or self.errored:
            return None
        ends = [step for step in (0, self.key_range.last) if step not in self.points]
        return ends[0] if ends else (self.holds + self.breaks) // 2

    def learn(self, step: int, point: Point) -> None:
        self.points[step] = point
        outcomes = {run.verdict for run in point.variant.runs}
        self.holds, self.breaks = (step, self.breaks) if outcomes == {"pass"} else (self.holds, step)
        self.errored = "error" in outcomes and "fail" not in outcomes

    def result(self) -> BreakingPoint:
        runs = self.points[self.breaks].variant.runs if self.breaks in self.points else []
        return BreakingPoint(
            variant=self.variant,
            key=self.key_range.key,
            values=self.place,
            holds_at=self.key_range[self.holds] if self.holds >= 0 else None,
            breaks_at=self.key_range[self.breaks] if runs else None,
            violated=list(dict.fromkeys(check for run in runs for check in run.violated)),
            errored=self.errored,
        )


def _search(campaign: Campaign, grid: Grid, key_range: KeyRange) -> tuple[list[Point], list[BreakingPoint]]:
    """Bisects for each variant and grid point. All bisections step together, to keep the workers busy."""
    names = [variant.name for _, variant in grid.at({})]
    searches = [_Bisection(place, name, key_range) for place in grid.places for name in names]
    while steps := [(search, step) for search in searches if (step := search.next_step()) is not None]:
        loaded = []
        for search, step in steps:
            values = search.place | {key_range.key: key_range[step]}
            loaded.append((values, *grid.at(values)[names.index(search.variant)]))
        for (search, step), point in zip(steps, _points(campaign, loaded), strict=True):
            search.learn(step, point)
    # Order the points by place, then by step, then by variant. `at` is an index into `searches`.
    order = sorted(
        (at // len(names), step, at) for at, search in enumerate(searches) for step in search.points
    )
    return [searches[at].points[step] for _, step, at in order], [search.result() for search in searches]


def _cells(values: Values) -> Row:
    return {
        key: value_text(one) if isinstance(one, dict | list | bool) else one for key, one in values.items()
    }


def seconds(value: Any) -> float | None:
    try:
        return parse_duration(value) / SECOND_NS
    except ValueError:
        return None


def value_columns(results: SweepResults) -> Callable[[Values], Row]:
    """Returns a function that turns a point's varied values into table columns.

    Each value appears as it was typed. A duration also gets a column `KEY_s`, in seconds.
    """
    timed = {
        key
        for point in results.points
        for key, value in point.values.items()
        if isinstance(value, str) and value[-1:].isalpha() and seconds(value) is not None
    }
    return lambda values: (
        _cells(values) | {f"{key}_s": seconds(values[key]) for key in values if key in timed}
    )


def sweep_rows(results: SweepResults) -> Iterator[Row]:
    columns = value_columns(results)
    return (row for point in results.points for row in run_rows(point.variant, columns(point.values)))
