"""A node's facts in Slurm's words, worked out once for sinfo and scontrol."""

from collections import Counter
from typing import NamedTuple

from chaos._schedulers.configuration import Partition
from chaos._schedulers.node_names import node_name
from chaos._schedulers.queue import Queue
from chaos._schedulers.slurm import notation


class Node(NamedTuple):
    """One node, as it is now."""

    number: int
    name: str
    state: str  # down*, completing, mixed, allocated or idle
    cpus_taken: int
    gpus_taken: int
    memory_taken_mb: int
    features: str
    partitions: list[str]

    @property
    def is_down(self) -> bool:
        return self.state == "down*"

    @property
    def flags(self) -> list[str]:
        """Its state as scontrol gives it."""
        more = {"down*": ["DOWN", "NOT_RESPONDING"], "completing": ["IDLE", "COMPLETING"]}
        return more.get(self.state, [self.state.upper()])


def all_nodes(queue: Queue) -> list[Node]:
    config = queue.config
    gpus, memory_mb, completing = Counter[int](), Counter[int](), set[int]()
    for job in queue.active.values():
        for node, cpus in job.holding.places.items() if job.holding else ():
            gpus[node] += job.request.gpus
            memory_mb[node] += job.request.memory_mb + cpus * job.request.memory_per_cpu_mb
            completing |= {node} if job.is_completing else set()

    def state(node: int, taken: int) -> str:
        if queue.cluster.is_down(node) or node in completing:
            return "down*" if queue.cluster.is_down(node) else "completing"
        return "idle" if not taken else "mixed" if taken < config.cores else "allocated"

    return [
        Node(
            node,
            node_name(node),
            state(node, taken := min(config.cores - free, config.cores)),
            taken,
            gpus[node],
            memory_mb[node],
            ",".join(name for name, nodes in config.features.items() if node in nodes),
            [name for name, partition in config.partitions.items() if node in partition.nodes],
        )
        for node, free in enumerate(queue.free)
    ]


def partitions(queue: Queue, names: list[str]) -> list[Partition]:
    """All, or those of the names that exist. An undeclared one exists once a job has been accepted in it."""
    config = queue.config
    if not names:
        return list(config.partitions.values())
    used = {job.request.partition.name for job in queue.jobs} | set(config.partitions)
    found = (config.partition(name) for name in dict.fromkeys(names) if name in used or not config.is_strict)
    return list(filter(None, found))


def gres(queue: Queue) -> str:
    return f"gpu:{queue.config.gpus}" if queue.config.gpus else ""


def tres(queue: Queue, count: int | None = None) -> str:
    """What a node has, or a partition with that many."""
    config, times = queue.config, count or 1
    cpus = config.cores * times
    amounts = {"cpu": cpus, "mem": notation.memory(config.memory_mb * times), "node": count, "billing": cpus}
    amounts["gres/gpu"] = config.gpus * times
    return ",".join(f"{name}={amount}" for name, amount in amounts.items() if amount)


def tracked(queue: Queue) -> list[str]:
    """The kinds of resources that accounting keeps track of, in the order of their ids."""
    return ["cpu", "mem", "energy", "node", "billing", "fs/disk", "vmem", "pages"] + ["gres/gpu"] * bool(
        queue.config.gpus
    )


def preempt_mode(queue: Queue) -> str:
    return "OFF" if not queue.config.has_tiers else "REQUEUE" if queue.config.requeues_preempted else "CANCEL"
