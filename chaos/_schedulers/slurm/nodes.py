"""The current state of nodes and partitions, in the form that sinfo and scontrol show."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from chaos._hostlist import in_natural_order
from chaos._schedulers import hardware
from chaos._schedulers.hardware import Partition
from chaos._schedulers.queue import Queue
from chaos._schedulers.slurm import notation


class Node(NamedTuple):
    """One node, as it is now."""

    number: int
    name: str
    has: hardware.Node  # its hardware
    state: str  # down* (crashed), down, draining, drained, completing, mixed, allocated or idle
    cpus_taken: int
    gpus_taken: int
    memory_taken_mb: int
    partitions: list[str]
    reason: str = ""  # why it is out of use
    reason_by: str = ""  # who gave the reason
    reason_ns: int = 0  # when the reason was given

    @property
    def is_down(self) -> bool:
        return self.state == "down*"

    @property
    def features(self) -> str:
        return ",".join(self.has.features)

    @property
    def gres(self) -> str:
        entries = [f"gpu:{kind}:{n}" if kind else f"gpu:{n}" for kind, n in Counter(self.has.gpus).items()]
        return ",".join([*entries, *(f"{name}:{count}" for name, count in self.has.other_resources)])

    @property
    def gres_used(self) -> str:
        return f"gpu:{self.gpus_taken}" * bool(self.has.gpus)

    @property
    def cpus_idle(self) -> int:
        return 0 if self.reason else self.has.cores - self.cpus_taken

    @property
    def flags(self) -> list[str]:
        """Its state as scontrol gives it."""
        more = {
            "down*": ["DOWN", "NOT_RESPONDING"],
            "completing": ["IDLE", "COMPLETING"],
            "drained": ["IDLE", "DRAIN"],
            "draining": ["MIXED" if self.cpus_taken < self.has.cores else "ALLOCATED", "DRAIN"],
        }
        return more.get(self.state, [self.state.upper()])


def all_nodes(queue: Queue) -> list[Node]:
    """All nodes, in the order of their names."""
    config = queue.config
    gpus, memory_mb, completing = Counter[int](), Counter[int](), set[int]()
    for job in queue.active.values():
        for node, cpus in job.holding.held.items() if job.holding else ():
            gpus[node] += len(job.holding.gpus.get(node, ())) if job.holding and config.has_gpus else 0
            memory_mb[node] += job.request.memory_mb + cpus * job.request.memory_per_cpu_mb
            completing |= {node} if job.is_completing else set()

    def one(number: int, has: hardware.Node) -> Node:
        taken = min(has.cores - queue.occupancy.free[number], has.cores)
        state = "idle" if not taken else "mixed" if taken < has.cores else "allocated"
        state, why = "completing" if number in completing else state, ("", "", 0)
        if number in queue.drained:
            set_to, reason, since_ns = queue.drained[number]
            state = "down" if set_to == "DOWN" else "draining" if taken else "drained"
            why = reason, queue.user, since_ns
        if queue.cluster.is_down(number):
            state, why = "down*", ("Not responding", "slurm", queue.now_ns)
        names = [name for name, partition in config.partitions.items() if number in partition.nodes]
        return Node(number, has.name, has, state, taken, gpus[number], memory_mb[number], names, *why)

    found = [one(*pair) for pair in enumerate(config.nodes)]
    return sorted(found, key=lambda node: in_natural_order(node.name)) if config.is_own else found


def partitions(queue: Queue, names: list[str]) -> list[Partition]:
    """All partitions, or those of `names` that exist.

    If the scenario declares no partitions, any name exists. On a strict cluster, though, a name exists only
    once a job has been submitted to it.
    """
    config = queue.config
    if not names:
        return list(config.partitions.values())
    used = {job.request.partition.name for job in queue.jobs} | set(config.partitions)
    names = [*(name for name in config.partitions if name in names and config.is_own), *names]
    found = (config.partition(name) for name in dict.fromkeys(names) if name in used or not config.is_strict)
    return list(filter(None, found))


def tres(queue: Queue, numbers: Iterable[int], *, counts_nodes: bool = True) -> str:
    """The trackable resources (TRES) that these nodes have in all."""
    chosen = [queue.config.nodes[number] for number in numbers]
    cpus, memory = sum(node.cores for node in chosen), notation.memory(sum(node.memory_mb for node in chosen))
    amounts = {"cpu": cpus, "mem": memory, "node": len(chosen) * counts_nodes, "billing": cpus}
    amounts["gres/gpu"] = sum(len(node.gpus) for node in chosen)
    return ",".join(f"{name}={amount}" for name, amount in amounts.items() if amount)


def tracked(queue: Queue) -> list[str]:
    """The kinds of resources that accounting keeps track of, in the order of their ids."""
    usual = ["cpu", "mem", "energy", "node", "billing", "fs/disk", "vmem", "pages"]
    return usual + ["gres/gpu"] * queue.config.has_gpus


def preempt_mode(queue: Queue, partition: Partition | None = None) -> str:
    config, own = queue.config, partition and partition.requeues_preempted
    requeues = config.requeues_preempted if own is None else own
    return "OFF" if not config.preempts else "REQUEUE" if requeues else "CANCEL"
