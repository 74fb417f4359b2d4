"""`chaos.run`: runs a scenario's variants, and returns the verdict with tables of the runs and items."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from chaos._api.arguments import AnyScenario, as_names, as_scenario, as_seeds
from chaos._api.base import Judged, Writers
from chaos._api.notebook import Rows, preformatted
from chaos._campaign.executing.campaign import Place
from chaos._campaign.results import Results, VariantResult
from chaos._campaign.running.run import ITEM_COLUMNS, item_header, replays, run_rows, run_scenarios
from chaos._numpy import NDArray, np
from chaos._report import files
from chaos._report.terminal import run as terminal
from chaos._report.wording import summary
from chaos._report.wording.comparison import Comparison, estimate
from chaos._report.wording.text import harmless
from chaos._scenario.scenario import Scenario


class Result(Judged):
    """The result of `chaos.run`."""

    def __init__(self, scenario: Scenario, results: Results) -> None:
        super().__init__(results)
        self._scenario, self._results, self._result = scenario, results, results.scenarios[0]
        self._items: dict[str, NDArray[Any]] | None = None
        self.variants: dict[str, VariantResult] = {one.name: one for one in self._result.variants}

    @property
    def runs(self) -> Rows:
        """One row for each run, for `pandas.DataFrame`."""
        return Rows(row for variant in self._result.variants for row in run_rows(variant))

    @property
    def items(self) -> dict[str, NDArray[Any]]:
        """NumPy columns with a row for each item of each run. The first use replays the runs."""
        if self._items is None:
            header = item_header([self._scenario])
            # The columns after ITEM_COLUMNS are blank unless the run's own `items` have them.
            # `ledger.kept` is the number of items that have a row.
            runs = [
                {
                    **{
                        name: np.full(outcome.ledger.kept, "", object) for name in header[len(ITEM_COLUMNS) :]
                    },
                    "variant": np.full(outcome.ledger.kept, name, object),
                    "seed": np.full(outcome.ledger.kept, outcome.seed),
                }
                | outcome.items
                for name, outcome in replays(self._scenario, self._result)
            ]
            self._items = {
                name: np.concatenate([run[name] for run in runs] or [np.empty(0)]) for name in header
            }
        return self._items

    def _lines(self) -> Iterable[str]:
        return terminal.render(self._results)

    def _writers(self) -> Writers:
        return {**super()._writers(), ".csv": lambda path: files.write_rows(path, self.runs)}

    def _repr_html_(self) -> str:
        comparison = Comparison(self._result.variants)
        table = Rows(
            {"variant": one.name, "verdict": summary.verdict(one).words}
            | {
                comparison.label(name): comparison.text(name, estimate(one, name))
                for name in comparison.shown()
            }
            for one in self._result.variants
        )
        return table._repr_html_() + (preformatted(text) if (text := self._failures()) else "")

    def _failures(self) -> str:
        """The evidence against each variant that does not pass."""
        return "\n\n".join(
            f"{harmless(one.name)}: {summary.verdict(one).words}\n{summary.failure_text(one)}"
            for one in self._result.variants
            if one.verdict != "pass"
        )

    def __repr__(self) -> str:
        """Includes the first piece of evidence, since pytest shows this text for a failed `assert`."""
        failed = [one for one in self._result.variants if one.verdict != "pass"]
        why = "".join(f"; {one.name}: {summary.first_evidence(one)}" for one in failed[:1])
        return f"<Result of {self._result.name}: {self.verdict}{why}>"


def run(
    scenario: AnyScenario,
    *,
    variants: str | Iterable[str] = (),
    seeds: int | Iterable[int] | None = None,
    jobs: int | None = None,
    cluster: str | None = None,
    journal: Place | None = None,
    keep: Place | None = None,
) -> Result:
    """Runs and judges a scenario, or whatever `load` takes. The options are the command's."""
    scenario = as_scenario(scenario)
    results = run_scenarios(
        [scenario],
        variants=as_names(variants),
        seeds=as_seeds(seeds),
        jobs=jobs,
        cluster=cluster,
        journal=journal,
        keep=keep,
        may_be_drawn=True,  # by `save`
    )
    return Result(scenario, results)
