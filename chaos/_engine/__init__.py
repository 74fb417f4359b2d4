"""The interface between scenarios and kinds of system, and the registry of those kinds.

A kind declares its settings, sites and metrics, and simulates a `Plan` to produce an `Outcome`.
"""

import importlib
from functools import cache

from chaos._engine.kind import Kind

# The one place where a kind is registered: its name, and the module whose `KIND` it is.
KINDS = {
    "batch": "chaos._models.batch",
    "runner": "chaos._models.runner",
    "scheduler": "chaos._models.scheduler",
    "stream": "chaos._models.stream",
    "pool": "chaos._models.pool",
    "pipeline": "chaos._models.pipeline",
    "consumers": "chaos._models.consumers",
    "simpy": "chaos._simpy.kind",
    "program": "chaos._program",
    "workflow": "chaos._workflow",
}


@cache
def kind_named(name: str) -> Kind:
    """The kind of that name. Its module is imported on first use, to keep start-up fast."""
    kind: Kind = importlib.import_module(KINDS[name]).KIND
    return kind
