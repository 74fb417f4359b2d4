"""`chaos.explain`: replays one run, and describes how its faults led to its verdict."""

import warnings
from collections.abc import Iterable
from pathlib import Path

from chaos._api.arguments import AnyScenario, as_scenario, as_seeds
from chaos._api.base import Shown, Writers
from chaos._explain.explanation import Explained, explained
from chaos._explain.trace import Trace
from chaos._output import whole_file
from chaos._report import files
from chaos._report.export import perfetto
from chaos._report.export.markdown import block
from chaos._report.terminal import explain as terminal


class Explanation(Shown):
    """The result of `chaos.explain`. `print` narrates the run. It is truthy only if the run passes.

    `survivor` names another variant that passes on the same seed and faults, if there is one.
    """

    def __init__(self, found: Explained, every_line: bool) -> None:
        self._variant, self._run = found.trace.variant, found.trace.run
        self._told = list(terminal.render(found, every_line))
        self.variant: str = self._variant.name
        self.seed: int = self._run.seed
        self.verdict: str = self._run.verdict
        self.evidence: dict[str, str] = self._run.evidence
        self.survivor: str | None = found.survivor.trace.variant.name if found.survivor else None

    def _lines(self) -> Iterable[str]:
        return self._told

    def _writers(self) -> Writers:
        return {
            ".txt": lambda path: files.write_text(path, f"{self}\n"),
            ".md": lambda path: files.write_text(path, block([str(self)]) + "\n"),
            ".json": self._write_trace,
        }

    def _write_trace(self, path: Path) -> None:
        with whole_file(path) as file:
            if not perfetto.write_trace(file, Trace(self._variant, self._run, in_full=True)):
                # The level points at the caller of `save`.
                warnings.warn(perfetto.CUT_SHORT, stacklevel=3)

    def __bool__(self) -> bool:
        return self.verdict == "pass"

    def __repr__(self) -> str:
        return f"<Explanation of {self.variant}, seed {self.seed}: {self.verdict}>"


def explain(
    scenario: AnyScenario,
    *,
    variant: str | None = None,
    seed: int | None = None,
    item: int | str | None = None,
    all: bool = False,
    jobs: int | None = None,
) -> Explanation:
    """Tells one run, or one item, from fault to verdict. The options are those of the command."""
    seeds = as_seeds(None if seed is None else [seed])
    seed = seeds[0] if seeds else None
    return Explanation(
        explained(as_scenario(scenario), variant, seed, None if item is None else str(item), jobs), all
    )
