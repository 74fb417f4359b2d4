"""Converts the Python API's flexible arguments (a scenario, names, seeds) to the campaigns' types."""

import operator
from collections.abc import Iterable, Mapping, Sequence, Sized
from typing import Any, TypeAlias

from chaos._campaign.executing.campaign import Place
from chaos._campaign.running.run import check_run_count
from chaos._errors import InputError
from chaos._scenario.load import load
from chaos._scenario.scenario import Scenario
from chaos._settings import shown

AnyScenario: TypeAlias = Scenario | Place | Mapping[str, Any]


def as_scenario(scenario: AnyScenario) -> Scenario:
    return scenario if isinstance(scenario, Scenario) else load(scenario)


def as_names(names: str | Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def as_seeds(seeds: int | Iterable[int] | None) -> Sequence[int] | None:
    """Converts the `seeds` argument, which is a count or the seeds themselves."""
    if seeds is None:
        return None
    try:
        listed = seeds if isinstance(seeds, Iterable) else range(seeds)
        check_run_count(len(listed) if isinstance(listed, Sized) else 0)
        chosen = tuple(dict.fromkeys(map(operator.index, listed)))
    except (TypeError, OverflowError):
        chosen = ()
    if not chosen or min(chosen) < 0 or max(chosen) >= 2**63:
        raise InputError(f"seeds: expected a count from 1, or whole numbers from 0, not {shown(seeds)}")
    return chosen
