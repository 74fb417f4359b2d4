"""`chaos.fit`: estimates a cluster's failure rates from its logs, and makes a scenario from them."""

import os
import tomllib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from chaos import _limits
from chaos._api.base import Shown, Writers
from chaos._campaign.executing.campaign import Place
from chaos._errors import InputError
from chaos._failures import fit as fitting
from chaos._report import files
from chaos._report.export.fit_scenario import scenario_text
from chaos._report.export.tables import json_text
from chaos._report.terminal.fit import fit_lines
from chaos._scenario.load import load
from chaos._scenario.scenario import Scenario


class Fitted(Shown):
    """The result of `chaos.fit`. Each key of `chaos-sim fit --json`, such as `mtbf_s`, is an attribute."""

    def __init__(self, found: fitting.Fit, columns: Sequence[str] | None) -> None:
        self._found, self._columns = found, columns

    def __getattr__(self, name: str) -> Any:
        return (
            getattr(self._found, name)
            if name in fitting.Fit.__struct_fields__
            else object.__getattribute__(self, name)
        )

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *fitting.Fit.__struct_fields__]

    @property
    def scenario(self) -> Scenario:
        """The scenario that `--out` writes, ready to run."""
        return load(tomllib.loads(scenario_text(self._found, Path.cwd(), self._columns)))

    def _lines(self) -> Iterable[str]:
        return fit_lines(self._found)

    def _writers(self) -> Writers:
        return {
            ".json": lambda path: self._write(path, json_text(self._found)),
            ".toml": lambda path: self._write(path, scenario_text(self._found, path.parent, self._columns)),
        }

    def _write(self, path: Path, text: str) -> None:
        # Refuse to overwrite one of the logs.
        fitting.check_spares(map(Path, [*self._found.job_logs, *self._found.outage_logs]), path)
        files.write_text(path, text)

    def __repr__(self) -> str:
        return f"<Fit of {self._found.node_failures:,} failures on {self._found.nodes:,} nodes>"


def fit(
    paths: Place | Iterable[Place],
    *,
    nodes: int | None = None,
    columns: str | Iterable[str] | None = None,
    time_zone: str | None = None,
) -> Fitted:
    """Estimates node failure rates from sacct's output or outage logs. The options are the command's."""
    logs = [Path(path).absolute() for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    if not logs:
        raise InputError("paths: name at least one log")
    if nodes is not None and not (isinstance(nodes, int) and 1 <= nodes <= _limits.RESOURCES):
        raise InputError(f"nodes: expected a whole number from 1 to {_limits.RESOURCES:,}, not {nodes!r}")
    names = (
        [name.strip() for name in (columns.split(",") if isinstance(columns, str) else columns)]
        if columns
        else None
    )
    return Fitted(fitting.fit(logs, nodes, names, time_zone), names)
