"""The pytest plug-in, which collects each variant of a scenario file as a test.

The hooks that call into it are in pytest_chaos_sim.py, outside the package.
"""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from chaos._scenario.find import ON_REQUEST, bundled, bundled_folder, scenario_files

if TYPE_CHECKING:
    from chaos._api.arguments import AnyScenario
    from chaos._api.run import Result
    from chaos._scenario.scenario import Scenario

_LOOKS_LIKE_ONE = re.compile(rb"^\W*(schema\s*=\s*\d|\[system\]|system\.kind)", re.IGNORECASE | re.MULTILINE)


def collect(path: Path, parent: pytest.Collector, is_listed: bool) -> pytest.Collector | None:
    """A collector for this TOML file, or None if it is not a scenario that was asked for.

    `is_listed` says that the file is in one of the folders of pytest's setting `chaos_scenarios`.
    """
    if parent.session.isinitpath(path) or _is_wanted(path, parent.session, is_listed):
        is_outside = not path.is_relative_to(parent.config.rootpath)  # pytest would give it no name
        return ScenarioFile.from_parent(
            parent, path=path, nodeid=path.stem if is_outside and _is_bundled(path) else None
        )
    return None


def _is_bundled(path: Path) -> bool:
    return path.is_relative_to(bundled_folder())


def as_path(argument: str) -> str:
    """One of pytest's arguments, with a bundled scenario's name replaced by its file."""
    name, colons, variant = argument.partition("::")
    path = None if Path(name).exists() else bundled(everything=True).get(name)
    return f"{path}{colons}{variant}" if path else argument


@dataclass
class Runner:
    """The value of the fixture `chaos_run`. Calling it runs a scenario, and fails the test if that fails."""

    folder: Path  # of the test, where a relative path is looked for first
    seeds: int | None

    def __call__(
        self, scenario: "AnyScenario", set: Mapping[str, Any] | None = None, **options: Any
    ) -> "Result":
        from chaos._api.run import run
        from chaos._scenario.load import as_toml, load, overridden
        from chaos._scenario.scenario import Scenario

        __tracebackhide__ = True
        if isinstance(scenario, str | os.PathLike) and (self.folder / scenario).is_file():
            scenario = os.path.relpath(self.folder / scenario)
        loaded = (
            overridden(scenario, as_toml(set or {}).items())
            if isinstance(scenario, Scenario)
            else load(scenario, set)
        )
        options.setdefault("jobs", 1)
        options["seeds"] = self.seeds or options.get("seeds")
        result = run(loaded, **options)
        if not result:
            pytest.fail(result._failures(), pytrace=False)
        return result


def _is_wanted(path: Path, session: pytest.Session, is_listed: bool) -> bool:
    """Whether to collect the file. Outside the listed folders, it must also look like a scenario."""
    for folder in path.parents:
        if session.isinitpath(folder):
            break
        if (folder / ON_REQUEST).exists():
            return False
    if not (is_listed or _LOOKS_LIKE_ONE.search(path.read_bytes().replace(b"\0", b""))):  # drop UTF-16's NULs
        return False
    return path in scenario_files(path.parent)


class ScenarioFile(pytest.File):
    """A scenario file, which pytest collects as it would a module of tests."""

    def collect(self) -> Iterator[pytest.Item]:
        from chaos._errors import InputError
        from chaos._report.wording.text import harmless
        from chaos._scenario.load import load

        here = Path.cwd()
        elsewhere = self.path.stem if _is_bundled(self.path) else self.path
        try:
            scenario = load(self.path.relative_to(here) if self.path.is_relative_to(here) else elsewhere)
        except InputError as error:
            raise self.CollectError("\n".join(map(harmless, error.problems))) from None
        for variant in scenario.variants:
            yield VariantItem.from_parent(
                self, name=harmless(variant.name), scenario=scenario, variant=variant.name
            )


class VariantItem(pytest.Item):
    """One variant as a test, which passes if the variant does."""

    def __init__(self, *, scenario: "Scenario", variant: str, **more: Any) -> None:
        super().__init__(**more)
        self.scenario, self.variant = scenario, variant
        self.add_marker("chaos_sim")

    def runtest(self) -> None:
        from chaos._campaign.running.run import run_scenarios
        from chaos._report.wording.summary import failure_text

        if _is_bundled(self.path) and (reason := self.scenario.why_unavailable()):
            pytest.skip(reason)
        seeds = self.config.getoption("--chaos-seeds")
        # One process, since spreading tests over cores is xdist's job.
        results = run_scenarios(
            [self.scenario], variants=[self.variant], seeds=seeds and range(seeds), jobs=1
        )
        variant = results.scenarios[0].variants[0]
        if variant.verdict != "pass":
            prefix = "inconclusive: " if variant.verdict == "inconclusive" else ""
            pytest.fail(prefix + failure_text(variant), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"{self.path.stem}: {self.name}"
