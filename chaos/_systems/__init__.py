"""The kinds of system. Each declares its settings, sites and metrics, and turns a plan into a record."""

import importlib

from chaos._systems.kind import Kind

KINDS = ("batch", "runner", "scheduler", "stream", "pool", "pipeline", "simpy", "program")


def kind_named(name: str) -> Kind:
    """Each kind is the `KIND` of the module of its name, imported only when it is used."""
    kind: Kind = importlib.import_module(f"{__name__}.{name}").KIND
    return kind
