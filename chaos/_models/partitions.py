"""A batch cluster's partitions, and the resources that each job of a workload requests from them."""

from __future__ import annotations

from typing import Any, NamedTuple

from chaos import _limits
from chaos._errors import unknown
from chaos._numpy import NDArray, np
from chaos._settings import (
    ANY_TABLE,
    POSITIVE_BYTES,
    POSITIVE_SPAN,
    TEXT,
    Form,
    Key,
    Reading,
    Setting,
    Table,
    count,
    table_schema,
)
from chaos._workloads import generate
from chaos._workloads.table import Workload

ANY_MEMORY = 2**60  # stands for unlimited memory, on a node for which none is given
GPUS, PRIORITY = count(0, 10_000), count(0, 2**31 - 1)
_HARDWARE = (
    Setting("nodes", count(1, _limits.RESOURCES), None, "how many it has"),
    Setting("node_size", count(1, _limits.RESOURCES), None, "processors in each; by default the system's"),
    Setting("gpus", GPUS, None, "in each; by default the system's"),
    Setting("memory", POSITIVE_BYTES, None, "in each; by default the system's"),
)
SETTINGS = (
    *_HARDWARE,
    Setting("shares", TEXT, None, "another partition, whose nodes this one uses in place of its own"),
    Setting("priority", PRIORITY, 0, "jobs of a higher partition go first, and may pre-empt"),
    Setting("wall_time", POSITIVE_SPAN, None, "a job is killed after running for this long"),
)


def _parse(value: Any, key: Key, reading: Reading) -> dict[str, Table]:
    given = ANY_TABLE.parse(value, key, reading)
    tables = {name: reading.table(SETTINGS, table, (*key, name)) for name, table in given.items()}
    owners = [name for name, table in tables.items() if table["shares"] is None]
    for name, table in tables.items():
        if table["shares"] is None:
            if table["nodes"] is None and not any(place[:3] == (*key, name) for place, _ in reading.problems):
                reading.complain((*key, name), "needs `nodes`, or `shares` with another partition's name")
        elif table["shares"] not in owners:
            reading.complain((*key, name, "shares"), unknown("partition with nodes", table["shares"], owners))
        elif own := [setting.name for setting in _HARDWARE if table[setting.name] is not None]:
            reading.complain(
                (*key, name, own[0]), f"is decided by {table['shares']}, whose nodes this shares"
            )
    return tables


PARTITIONS = Form(
    "table of partitions", _parse, {"type": "object", "additionalProperties": table_schema(SETTINGS)}
)


class Partition(NamedTuple):
    """One partition of the cluster, with every default filled in."""

    name: str
    nodes: range
    node_size: int
    gpus: int
    memory: int
    processors: int
    priority: int = 0
    wall_time_ns: int = 0


def partitions_of(settings: Table) -> list[Partition]:
    """The cluster's partitions. If none is declared, there is a single, nameless one with all the nodes.

    Nodes are numbered in the order in which their partitions are declared.
    """

    def hardware(table: Table) -> tuple[int, int, int]:
        size, gpus, memory = (
            settings[name] if table[name] is None else table[name] for name in ("node_size", "gpus", "memory")
        )
        return size, gpus or 0, memory or ANY_MEMORY

    if not (tables := settings["partitions"]):
        nodes = range(-(-settings["processors"] // settings["node_size"]))
        return [Partition("", nodes, *hardware(settings), settings["processors"])]
    owners, first = {}, 0
    for name, table in tables.items():
        if table["shares"] is None:
            size, gpus, memory = hardware(table)
            nodes = range(first, first := first + table["nodes"])
            owners[name] = Partition(name, nodes, size, gpus, memory, size * len(nodes))
    return [
        owners[name if table["shares"] is None else table["shares"]]._replace(
            name=name, priority=table["priority"], wall_time_ns=table["wall_time"] or 0
        )
        for name, table in tables.items()
    ]


def with_own_nodes(partitions: list[Partition]) -> list[Partition]:
    """One partition for each distinct set of nodes, so that shared nodes are counted once. In node order."""
    return sorted({one.nodes: one for one in partitions}.values(), key=lambda one: one.nodes.start)


def shapes(partitions: list[Partition]) -> list[tuple[int, int, int, int]]:
    """The cluster's hardware for the core's allocator, as groups of identical nodes.

    Each tuple is (nodes, processors each, GPUs each, bytes of memory each). If the processors do not fill a
    whole number of nodes, the last node is smaller.
    """
    found = []
    for one in with_own_nodes(partitions):
        whole, rest = divmod(one.processors, one.node_size)
        found += [(whole, one.node_size, one.gpus, one.memory)] + [(1, rest, one.gpus, one.memory)] * (
            rest > 0
        )
    return found


class Demands:
    """The resources that the jobs ask for. Each array has an entry for each job.

    Values come from a log's columns, or from `recipe`, the [workload] settings for generated jobs. A missing
    value is 0. So are all requests for GPUs, or for memory, if the scenario gives no node any.
    """

    def __init__(self, settings: Table, workload: Workload, recipe: Table, seed: int) -> None:
        self.settings, self.workload, self.recipe, self.seed = settings, workload, recipe, seed
        self.partitions = partitions_of(settings)
        self.partition = self._partition_numbers()  # -1 for one that is not declared
        self.size = (
            np.ones(len(workload), np.int64) if workload.size is None else workload.size.astype(np.int64)
        )
        self.heeds_gpus = any(one.gpus for one in self.partitions)
        self.heeds_memory = any(one.memory != ANY_MEMORY for one in self.partitions)
        none = np.zeros(len(workload), np.int64)
        self.gpus = self._asked("gpus", "gpus") if self.heeds_gpus else none
        self.memory = self._asked("memory", "memory_bytes") if self.heeds_memory else none
        self.memory = np.where(self.of_partition("memory") == ANY_MEMORY, 0, self.memory)
        # A generated workload, the only sort without `read_as`, is clipped. A file's jobs are left to
        # `misfits`.
        if workload.log is None and not workload.read_as:
            self._cut_to_fit()
        # As in Slurm, a job has a processor on each of the nodes that its GPUs and memory take.
        self.size = np.maximum(self.size, np.minimum(self._nodes_for_the_rest(), self.node_counts()))

    def of_partition(self, field: str) -> NDArray[np.int64]:
        return np.array([getattr(one, field) for one in self.partitions], np.int64)[self.partition]

    def _partition_numbers(self) -> NDArray[np.int32]:
        """Each job's partition number. A job that names no partition goes to the first."""
        numbers, log = {one.name: place for place, one in enumerate(self.partitions)}, self.workload.log
        if self.settings["partitions"] and log is not None:
            labels = log.partition()
            # A job that was submitted to several partitions, and never started, lists them all.
            named = [numbers.get(name.split(",")[0], -1) if name else 0 for name in labels.names]
            return np.array(named, np.int32)[labels.codes[self.workload.rows]]
        turns = [numbers[name] for name in self.recipe.get("partition") or ()] or [0]
        return np.array(turns, np.int32)[np.arange(len(self.workload)) % len(turns)]

    def _asked(self, setting: str | None, column: str, scale: float = 1) -> NDArray[np.int64]:
        """Each job's demand: from the log's method `column`, times `scale`, or else drawn from `setting`."""
        if self.workload.log is not None:
            logged = getattr(self.workload.log, column)()[self.workload.rows] * scale
            # TIME_NS serves as the cap of every column, time or not, since it keeps the value within int64.
            return np.asarray(np.nan_to_num(logged, posinf=0).clip(0, _limits.TIME_NS).round(), np.int64)
        if setting is None or self.recipe.get(setting) is None:
            return np.zeros(len(self.workload), np.int64)
        return np.asarray(generate.column(self.recipe, self.seed, setting))

    def node_counts(self) -> NDArray[np.int64]:
        return np.array([len(one.nodes) for one in self.partitions], np.int64)[self.partition]

    def _cut_to_fit(self) -> None:
        """Clips the demands to each job's partition, since a generated demand may be too large."""
        self.size = np.minimum(self.size, self.of_partition("processors"))
        self.gpus = np.minimum(self.gpus, self.node_counts() * self.of_partition("gpus"))
        most = np.minimum(self.node_counts() * self.of_partition("memory").astype(float), ANY_MEMORY)
        self.memory = np.minimum(self.memory, most.astype(np.int64))

    def _nodes_for_the_rest(self) -> NDArray[np.int64]:
        """The fewest nodes that provide each job's GPUs and memory."""
        for_gpus = -(-self.gpus // self.of_partition("gpus").clip(1))
        return np.asarray(np.maximum(for_gpus, -(-self.memory // self.of_partition("memory"))))

    def nodes(self) -> NDArray[np.int64]:
        """The number of nodes for each job: the fewest that hold it, or its logged number if that is more.

        It is 0 for a job that needs neither GPUs nor memory, whose processors may be on any number of nodes.
        """
        needed = np.maximum.reduce(
            [
                -(-self.size // self.of_partition("node_size")),
                self._nodes_for_the_rest(),
                np.minimum(self._asked(None, "nodes"), np.minimum(self.size, self.node_counts())),
            ]
        )
        return np.where((self.gpus > 0) | (self.memory > 0), needed, 0)

    def misfits(self) -> dict[str, NDArray[np.bool_]]:
        """Masks of the jobs that could never run, by reason. Each reason is a key of `Workload.left_out`."""
        return {
            "in a partition that the scenario does not declare": self.partition < 0,
            "larger than their partition": self.size > self.of_partition("processors"),
            "asking for GPUs in a partition that has none": (self.gpus > 0)
            & (self.of_partition("gpus") == 0),
            "asking for more GPUs or memory than their nodes can have": (
                self.nodes() > np.minimum(self.size, self.node_counts())
            ),
        }

    def wall_times_ns(self) -> NDArray[np.int64]:
        """The wall time that each job's owner asked for."""
        if self.workload.log is None and self.workload.estimate_ns is not None:
            return np.asarray(self.workload.estimate_ns)
        return self._asked("wall_time", "limit_s", 1e9)

    def details(self) -> dict[str, NDArray[Any]]:
        """The columns that the core's `Requests` takes."""
        settings, nodes = self.settings, self.nodes()
        asked_ns = self.wall_times_ns() if settings["enforce_wall_time"] else np.zeros_like(self.size)
        most_ns = self.of_partition("wall_time_ns")
        # The lower of the two limits. 0 means none, so if either is 0, their sum is the other.
        limit_ns = np.where(
            np.minimum(asked_ns, most_ns) > 0, np.minimum(asked_ns, most_ns), asked_ns + most_ns
        )
        by_partition = len({one.priority for one in self.partitions}) > 1
        heeds_priority = settings["priorities"] or (settings["preempt"] != "off" and not by_partition)
        priority = self._asked("priority", "priority") if heeds_priority else np.zeros_like(self.size)
        tier = self.of_partition("priority") if by_partition else priority
        owners = [one.nodes for one in with_own_nodes(self.partitions)]
        # The core's set 0 has all the nodes. If there are several sets, they are numbered from 1.
        node_sets = [owners.index(one.nodes) + (len(owners) > 1) for one in self.partitions]
        return {
            "limit_ns": limit_ns,
            "nodes": nodes.astype(np.int32),
            "gpus": (-(-self.gpus // nodes.clip(1))).astype(np.int32),
            "memory": -(-self.memory // nodes.clip(1)),
            "partition": self.partition,
            "node_set": np.array(node_sets, np.int32)[self.partition],
            "tier": np.unique(tier, return_inverse=True)[1].astype(
                np.int32
            ),  # ranks, since Slurm's own priorities need all 32 bits
            "priority": priority.clip(0, 2**32),
        }
