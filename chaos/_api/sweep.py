"""`chaos.sweep`: runs a scenario over a grid of values, and returns the results as tables."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec

from chaos._api.arguments import AnyScenario, as_names, as_scenario, as_seeds
from chaos._api.base import Judged, Writers
from chaos._api.notebook import Rows, preformatted
from chaos._campaign.executing.campaign import Place
from chaos._campaign.running.run import Row
from chaos._campaign.search_results import Estimate, SweepResults
from chaos._campaign.sweeping.sweep import Grid, sweep_grid, sweep_rows, value_columns
from chaos._report import files
from chaos._report.terminal import sweep as terminal
from chaos._report.wording import summary
from chaos._report.wording.best import best_points, in_order, sentences
from chaos._report.wording.campaigns import breaking_text
from chaos._report.wording.comparison import Comparison


def _estimate_cells(pass_rate: Estimate | None, metrics: Mapping[str, Estimate]) -> Row:
    return {
        name + suffix: value
        for name, one in {"pass_rate": pass_rate, **metrics}.items()
        if one is not None
        for suffix, value in (("", one.mean), ("_low", one.low), ("_high", one.high))
    }


class Sweep(Judged):
    """The result of `chaos.sweep`. Each table is a list of rows, for `pandas.DataFrame`."""

    def __init__(self, results: SweepResults) -> None:
        super().__init__(results)
        self._results = results
        self._columns = value_columns(results)

    @property
    def runs(self) -> Rows:
        """One row for each run, as in the CSV file."""
        return Rows(sweep_rows(self._results))

    @property
    def points(self) -> Rows:
        """A row for each variant at each grid point: the pass rate and metrics, with `_low` and `_high`."""
        return Rows(
            {"variant": one.variant.name, "verdict": one.variant.verdict, **self._columns(one.values)}
            | _estimate_cells(one.pass_rate, one.metrics)
            for one in self._results.points
        )

    @property
    def differences(self) -> Rows:
        """Like `points`, for each variant minus the first, paired by seed."""
        return Rows(
            {"variant": one.variant, "against": one.against, **self._columns(one.values)}
            | _estimate_cells(one.pass_rate, one.metrics)
            for one in self._results.differences
        )

    @property
    def breaking_points(self) -> Rows:
        """A row for each search: the searched key's values `holds_at` (passes) and `breaks_at` (fails)."""
        rows = map(msgspec.structs.asdict, self._results.breaking_points)
        return Rows(self._columns(row.pop("values")) | row | self._in_seconds(row) for row in rows)

    def _in_seconds(self, row: Row) -> Row:
        """The extra columns `holds_at_s` and `breaks_at_s`, if the searched key is a duration."""
        ends = {end: self._columns({row["key"]: row[end]}) for end in ("holds_at", "breaks_at")}
        return {
            f"{end}_s": cells[name] for end, cells in ends.items() if (name := f"{row['key']}_s") in cells
        }

    @property
    def best(self) -> Rows:
        """The rows of `points` that the command marks as the best choice, each with its `metric`."""
        rows = dict(zip(map(id, self._results.points), self.points, strict=True))
        bests = best_points(self._results, Comparison([one.variant for one in self._results.points]))
        return Rows({"metric": one.metric} | rows[id(one.point)] for one in in_order(bests))

    def _lines(self) -> Iterable[str]:
        return terminal.render(self._results)

    def _writers(self) -> Writers:
        return {**super()._writers(), ".csv": lambda path: files.write_rows(path, self.runs)}

    def _repr_html_(self) -> str:
        results = self._results
        comparison = Comparison([one.variant for one in results.points])
        table = Rows(
            {"variant": one.variant.name, **one.values, "verdict": summary.verdict(one.variant).words}
            | {
                comparison.label(name): comparison.text(name, one.metrics.get(name))
                for name in comparison.shown()
            }
            for one in results.points
        )
        found = [
            *map(breaking_text, results.breaking_points),
            *sentences(best_points(results, comparison), comparison),
        ]
        return table._repr_html_() + (preformatted("\n".join(found)) if found else "")

    def __repr__(self) -> str:
        return f"<Sweep of {self._results.name}: {self.verdict}, {len(self._results.points)} points>"


def sweep(
    scenario: AnyScenario,
    vary: Mapping[str, Iterable[Any]] | None = None,
    *,
    breaking_point: Sequence[Any] | None = None,
    variants: str | Iterable[str] = (),
    seeds: int | Iterable[int] | None = None,
    jobs: int | None = None,
    cluster: str | None = None,
    journal: Place | None = None,
    keep: Place | None = None,
) -> Sweep:
    """Runs a scenario at every combination of the values in `vary`, which is keyed by dotted keys.

    `breaking_point` is (key, start, end) or (key, start, end, step): that key is searched at each
    combination.
    """
    grid = Grid(as_scenario(scenario), vary or {}, breaking_point, as_names(variants), as_seeds(seeds))
    return Sweep(sweep_grid(grid, jobs=jobs, cluster=cluster, journal=journal, keep=keep))
