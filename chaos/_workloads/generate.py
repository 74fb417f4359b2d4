"""Generates random workloads from a `recipe`, which is the scenario's parsed [workload] table.

Each item has its own draws, so a shorter workload is a prefix of a longer one.
"""

from __future__ import annotations

from typing import Any

from chaos import _limits
from chaos._core.base import draws
from chaos._numpy import NDArray, np
from chaos._settings import Setting, Table, count, tagged
from chaos._workloads.distributions import RANDOM_BYTES, RANDOM_SIZE, RANDOM_SPAN, Dist
from chaos._workloads.table import Column, Workload

_ZERO, _ONE = Dist(draws.Shape.CONSTANT, 0), Dist(draws.Shape.CONSTANT, 1)
_NO_GRAPH: tuple[str, Table] = ("none", {})
GRAPH = tagged(
    "shape",
    "graph shape",
    {
        "none": [],
        "chain": [],
        "fan-out": [],
        "fan-in": [],
        "layers": [
            Setting("width", count(1, _limits.ITEMS), 10, "items in a layer"),
            Setting("parents", count(1, _limits.ITEMS), 1, "of each item, drawn from the layer before"),
        ],
    },
)
SETTINGS = (
    Setting("items", count(1, _limits.ITEMS), 100, "how many; their ids are 0 to items - 1"),
    Setting("duration", RANDOM_SPAN, "1s", "of an item's main work"),
    Setting("arrival", RANDOM_SPAN, 0, "the gap between items; 0 submits all at once"),
    Setting("size", RANDOM_SIZE, 1, "processors that an item needs"),
    Setting("output", RANDOM_BYTES, 0, "the size of an item's result"),
    Setting(
        "graph", GRAPH, {"shape": "none"}, "what depends on what: none, chain, fan-out, fan-in or layers"
    ),
)


def edge_count(recipe: Table) -> int:
    shape, graph = recipe["graph"]
    if shape == "layers":
        return int(max(recipe["items"] - graph["width"], 0) * min(graph["parents"], graph["width"]))
    return 0 if shape == "none" else int(recipe["items"] - 1)


def column(recipe: Table, seed: int, name: str) -> Column:
    """Draws the setting `name` for every item, as int64. Arrival gaps are summed into submit times."""
    table = draws.column(recipe[name], draws.stream_key(seed, name), recipe["items"], name == "arrival")
    return memoryview(table).cast("q")


def generate(recipe: Table, seed: int, largest_size: int = _limits.RESOURCES) -> Workload:
    """Generates a workload. A random size is clipped to `largest_size`, so that every item can run."""
    # Some kinds' recipes lack some of the settings, hence `get` below.
    offsets = parents = None
    if recipe.get("graph", _NO_GRAPH) != _NO_GRAPH and edge_count(recipe):
        shape, graph = recipe["graph"]
        offsets, parents = _edges(shape, graph, recipe["items"], seed)
    return Workload(
        duration_ns=column(recipe, seed, "duration"),
        submit_ns=None if recipe.get("arrival", _ZERO) == _ZERO else column(recipe, seed, "arrival"),
        size=None if recipe.get("size", _ONE) == _ONE else _sizes(recipe, seed, largest_size),
        output_bytes=None if recipe.get("output", _ZERO) == _ZERO else column(recipe, seed, "output"),
        parent_offsets=offsets,
        parents=parents,
    )


def _sizes(recipe: Table, seed: int, largest: int) -> NDArray[np.int32]:
    return np.asarray(column(recipe, seed, "size")).clip(1, largest).astype(np.int32)


def _edges(shape: str, graph: dict[str, Any], items: int, seed: int) -> tuple[Column, Column]:
    if shape == "layers":
        each = min(graph["parents"], graph["width"])
        offset_table, parent_table = draws.layers(
            draws.stream_key(seed, "graph"), items, graph["width"], each
        )
        return memoryview(offset_table).cast("i"), memoryview(parent_table).cast("i")
    offsets = np.zeros(items + 1, np.int32)
    if shape == "fan-in":  # the last item needs all the others
        offsets[-1] = items - 1
    else:
        offsets[1:] = np.arange(items)
    parents = np.zeros(items - 1, np.int32) if shape == "fan-out" else np.arange(items - 1, dtype=np.int32)
    return offsets, parents
