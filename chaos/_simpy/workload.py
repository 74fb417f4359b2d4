"""Converts a scenario's workload into the `Item` objects that a SimPy model gets from `env.workload`."""

import itertools
from typing import Any

from chaos._hosting.vocabulary import Item
from chaos._settings import Reading
from chaos._workloads import generate
from chaos._workloads.table import Workload


def default_workload() -> Workload:
    """The workload for a model that runs as a plain script, without a scenario: all defaults."""
    return generate.generate(Reading().table(generate.SETTINGS, {}, ()), 0)


def items_of(table: Workload, unit_ns: int) -> list[Item]:
    """The workload's items, with times in the model's unit."""
    ids: Any = range(len(table)) if table.ids is None else table.ids
    parents: Any = itertools.repeat(())
    if table.parent_offsets is not None and table.parents is not None:
        flat = [ids[parent] for parent in table.parents.tolist()]
        parents = (tuple(flat[start:end]) for start, end in itertools.pairwise(table.parent_offsets.tolist()))
    submit_ns = itertools.repeat(0) if table.submit_ns is None else table.submit_ns.tolist()
    arrivals = (ns / unit_ns for ns in submit_ns)
    sizes = itertools.repeat(1) if table.size is None else table.size.tolist()
    outputs = itertools.repeat(0) if table.output_bytes is None else table.output_bytes.tolist()
    durations = (ns / unit_ns for ns in table.duration_ns.tolist())
    return list(map(Item, ids, arrivals, durations, sizes, outputs, parents))
