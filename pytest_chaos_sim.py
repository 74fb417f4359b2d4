"""The hooks of chaos-sim's pytest plug-in. chaos/_pytest_plugin.py collects and runs the scenarios.

pytest loads this in every project. It lies outside the package, and imports it only when a scenario is asked
for, since a project may have a `chaos` of its own, such as tests/chaos/.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("chaos-sim")
    group.addoption(
        "--chaos", action="store_true", help="collect chaos-sim scenarios, in files or bundled, as tests"
    )
    group.addoption("--chaos-seeds", type=int, metavar="N", help="run each scenario on seeds 0 to N - 1")
    parser.addini("chaos_scenarios", "folders whose chaos-sim scenarios are always collected", type="paths")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "chaos_sim: a variant of a chaos-sim scenario")
    if (seeds := config.getoption("--chaos-seeds")) is not None:
        from chaos._limits import RUNS

        if not 1 <= seeds <= RUNS:
            raise pytest.UsageError(f"--chaos-seeds must be from 1 to {RUNS:,}, not {seeds}")


@pytest.hookimpl(tryfirst=True)
def pytest_collection(session: pytest.Session) -> None:
    config = session.config
    if config.getoption("--chaos") or config.getoption("--chaos-seeds"):
        from chaos._pytest_plugin import as_path

        config.args[:] = map(as_path, config.args)


@pytest.fixture
def chaos_run(request: pytest.FixtureRequest) -> Callable[..., Any]:
    """`chaos_run(scenario, set=None, **options)` is `chaos.run`, but fails the test with the evidence."""
    from chaos._pytest_plugin import Runner

    return Runner(request.path.parent, request.config.getoption("--chaos-seeds"))


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.suffix.lower() != ".toml":
        return None
    config = parent.config
    is_listed = any(file_path.is_relative_to(folder) for folder in config.getini("chaos_scenarios"))
    if not (is_listed or config.getoption("--chaos") or config.getoption("--chaos-seeds")):
        return None
    from chaos._pytest_plugin import collect

    return collect(file_path, parent, is_listed)
