"""A cluster's nodes, and the partitions into which they are grouped."""

from typing import NamedTuple


class Node(NamedTuple):
    """One machine. As in Slurm, each thread of a core counts among its `cores`."""

    name: str
    cores: int
    memory_mb: int
    gpus: tuple[str | None, ...] = ()  # each GPU's type: "" if it has none, None if it matches any
    features: tuple[str, ...] = ()
    sockets: int = 0  # 0: one for each core
    threads: int = 1  # for each core
    disk_mb: int | None = None  # None: any amount
    weight: int = 1  # Slurm's Weight: nodes with a lower one are allocated first
    # The name and count of each generic resource (GRES) besides GPUs. Jobs can require them, but never use
    # them up.
    other_resources: tuple[tuple[str, int], ...] = ()
    drained_for: str = ""  # the reason, if it is drained when the run begins

    @property
    def socket_count(self) -> int:
        return self.sockets or self.cores

    @property
    def cores_per_socket(self) -> int:
        return max(self.cores // self.socket_count // self.threads, 1)


class Memory(NamedTuple):
    """A default or a limit for memory, in MiB. A field that is 0 is not set."""

    per_cpu: int = 0
    per_node: int = 0
    per_gpu: int = 0


NOT_SET = Memory()


class Partition(NamedTuple):
    """A named queue, the nodes that its jobs may use, and its rules."""

    name: str
    nodes: frozenset[int]
    max_time_ns: int | None = None
    default_time_ns: int | None = None
    tier: int = 1  # Slurm's PriorityTier: jobs of a higher tier may pre-empt those of a lower one
    is_exclusive: bool = False  # it hands out whole nodes
    grace_ns: int = 0  # from when a job is chosen for pre-emption until it is stopped
    requeues_preempted: bool | None = None  # None: the cluster-wide setting applies
    state: str = "UP"
    least_nodes: int = 0
    most_nodes: int | None = None
    default_memory: Memory = NOT_SET
    most_memory: Memory = NOT_SET
    cpus_per_gpu: int = 0  # Slurm's DefCpuPerGPU: a job's default CPUs for each GPU; 0 if not set
    accounts: tuple[str, ...] = ()  # the only ones that may use it, if any are named
    qos: tuple[str, ...] = ()  # the only qualities of service that may use it, if any are named
