"""`chaos.explore`: searches for faults that break a scenario, and returns the findings as tables."""

from collections.abc import Iterable
from datetime import timedelta
from pathlib import Path

import msgspec

from chaos._api.arguments import AnyScenario, as_names, as_scenario, as_seeds
from chaos._api.base import Judged, Writers
from chaos._api.notebook import Rows
from chaos._campaign.executing.campaign import Place
from chaos._campaign.exploring.explore import SHRINK_RUNS, explore_scenario
from chaos._campaign.search_results import ExploreResults
from chaos._errors import HarnessError
from chaos._report import files
from chaos._report.terminal import explore as terminal
from chaos._scenario.load import as_toml
from chaos._signals import unwinding


class Exploration(Judged):
    """The result of `chaos.explore`. Each table is a list of rows, for `pandas.DataFrame`."""

    def __init__(self, results: ExploreResults) -> None:
        super().__init__(results)
        self._results = results

    @property
    def findings(self) -> Rows:
        """One row for each cause, the most severe first."""
        rows = map(msgspec.structs.asdict, self._results.findings)
        return Rows(
            row
            | {
                "seed": run.seed,
                "violated": run.violated,
                "evidence": run.evidence[run.violated[0]],
                "items": run.metrics["items"],
            }
            for row in rows
            if (run := row.pop("run"))
        )

    @property
    def coverage(self) -> Rows:
        """A row for each variant, site and effect: the runs in which it was tried, fired and failed."""
        variants = self._results.variants
        return Rows(
            {"variant": one.name} | msgspec.structs.asdict(entry)
            for one in variants
            for entry in one.coverage
        )

    @property
    def notes(self) -> list[str]:
        """Each variant's notes on parts of the search that were left out, and its first harness error."""
        variants = self._results.variants
        return [f"{one.name}: {note}" for one in variants for note in (*one.notes, one.first_error) if note]

    def _lines(self) -> Iterable[str]:
        return terminal.render(self._results)

    def _writers(self) -> Writers:
        return {**super()._writers(), ".csv": self._write_findings}

    def _write_findings(self, path: Path) -> None:
        """Writes the findings as flat rows: lists are joined, and nested tables are left out."""
        rows = [
            {
                key: "; ".join(one) if isinstance(one, list) else one
                for key, one in row.items()
                if not isinstance(one, dict)
            }
            for row in self.findings
        ]
        files.write_rows(path, rows)

    def __repr__(self) -> str:
        return f"<Exploration of {self._results.name}: {self.verdict}, {len(self._results.findings)} found>"


def explore(
    scenario: AnyScenario,
    *,
    runs: int | None = None,
    time: float | str | timedelta | None = None,
    shrink_runs: int = SHRINK_RUNS,
    sites: str | Iterable[str] = (),
    variants: str | Iterable[str] = (),
    seeds: int | Iterable[int] | None = None,
    search_seed: int = 0,
    out: Place | None = None,
    jobs: int | None = None,
    cluster: str | None = None,
    journal: Place | None = None,
) -> Exploration:
    """Adds faults to a scenario, and shrinks each distinct failure. The options are those of the command."""
    # `unwinding` lets the search clean up before a signal such as SIGTERM ends the process.
    results, problems = unwinding()(explore_scenario)(
        as_scenario(scenario),
        runs=runs,
        time=as_toml(time),
        shrink_runs=shrink_runs,
        sites=as_names(sites),
        variants=as_names(variants),
        seeds=as_seeds(seeds),
        search_seed=search_seed,
        out=out,
        jobs=jobs,
        cluster=cluster,
        journal=journal,
    )
    if problems:
        raise HarnessError(*problems)
    return Exploration(results)
