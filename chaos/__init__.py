"""Simulate schedulers, batch systems, streams and pipelines under faults, and judge their policies."""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "1.0.0"
__all__ = ["Check", "InputError", "Policy", "explain", "explore", "fit", "load", "run", "sweep"]

# Each name is imported on first use, so that `import chaos` is cheap: pytest imports it in every run.
_HOMES = {
    "Check": "_checks.base",
    "InputError": "_errors",
    "Policy": "_core.records.policy",
    "explain": "_api.explain",
    "explore": "_api.explore",
    "fit": "_api.fit",
    "load": "_scenario.load",
    "run": "_api.run",
    "sweep": "_api.sweep",
}

if TYPE_CHECKING:
    from chaos._api.explain import explain
    from chaos._api.explore import explore
    from chaos._api.fit import fit
    from chaos._api.run import run
    from chaos._api.sweep import sweep
    from chaos._checks.base import Check
    from chaos._core.records.policy import Policy
    from chaos._errors import InputError
    from chaos._scenario.load import load
else:

    def __getattr__(name: str) -> Any:
        if name in ("program", "simpy"):
            return importlib.import_module(f"{__name__}.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
