"""Works out a job's numbers of nodes, tasks, CPUs and GPUs from its options and its partition's defaults."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from chaos._schedulers.call import Call, Failed
from chaos._schedulers.hardware import Memory, Node, Partition
from chaos._schedulers.node_names import expanded
from chaos._schedulers.slurm import gpus
from chaos._schedulers.slurm.notation import parse_memory_mb

MEMORY_OPTIONS = ("mem-per-cpu", "mem", "mem-per-gpu")  # in the order of the fields of `Memory`
_COUNTS_OF_TASKS = {"gpus", "ntasks", "ntasks-per-node"}  # options from which the number of tasks follows
_USUAL_SOCKETS = 2  # for a node whose hardware is not described


class Shape(NamedTuple):
    """What a job's options ask for, before the controller checks it."""

    tasks: int
    cpus_per_task: int
    cpus: int
    least_nodes: int
    most_nodes: int | None  # None if no number of nodes was asked for
    least_cpus: int  # on a node
    gpus: int  # on each node
    gpus_in_all: int
    memory: Memory  # at most one of its amounts is set
    is_even: bool  # a per-node resource, such as GPUs, forces the tasks to be spread evenly over nodes
    has_tasks: bool  # the number of tasks was asked for, or follows from other numbers


def parse_node_count(text: str) -> tuple[int, int]:
    """The least and the most, from `2`, `2-4` or `1k`."""
    found = re.fullmatch(r"([0-9]{1,9})([kK]?)(?:-([0-9]{1,9})([kK]?))?", text)
    if not found:
        raise ValueError(text)
    least = int(found[1]) << 10 * bool(found[2])
    return least, int(found[3]) << 10 * bool(found[4]) if found[3] else least


def listed_nodes(call: Call, options: Mapping[str, str]) -> list[str]:
    text = options.get("nodelist", "")
    if "nodefile" in options or "/" in text:
        text = call.read(options.get("nodefile", text)) or ""
    try:
        return list(dict.fromkeys(expanded(",".join(text.split()))))
    except ValueError:
        return [text]


def shape_of(call: Call, options: Mapping[str, str], partition: Partition | None = None) -> tuple[Shape, str]:
    """The job's shape, and the warning that the command prints, if any. The options are already checked."""
    config, warning = call.queue.config, ""
    partition = (
        partition or config.partition(options.get("partition", "").split(",")[0]) or config.default_partition
    )
    node_types = [
        node_type for node_type, nodes in config.node_types.items() if not nodes.isdisjoint(partition.nodes)
    ]
    per_node, per_task = int(options.get("ntasks-per-node", 0)), int(options.get("cpus-per-task", 1))
    first, last = parse_node_count(options["nodes"]) if "nodes" in options else (1, None)
    least = max(first, len(listed_nodes(call, options)), 1)
    most = None if last is None else max(last, least)
    # `sharing` is the number of tasks that share one GPU, or 0. Below, -(-a // b) divides and rounds up.
    wanted, sharing = gpus.asked(call, options), int(options.get("ntasks-per-gpu", 0))
    if wanted.per_task and config.is_strict and not {*options} & _COUNTS_OF_TASKS:
        raise Failed(
            f"{call.name}: error: Failed to validate job spec. --gpus-per-task or --tres-per-task used "
            f"without either --gpus or -n/--ntasks is not allowed.\n{call.name}: error: {gpus.INVALID}"
        )
    implied = (wanted.in_all or least * wanted.per_node) * sharing
    implied = implied or (wanted.in_all // wanted.per_task if wanted.per_task else 0)
    tasks = int(options.get("ntasks", max(least * (per_node or 1), implied)))
    in_all = max(wanted.in_all, tasks * wanted.per_task)
    in_all = -(-tasks // sharing) if sharing and not wanted.has_gpus else in_all
    if tasks < least:
        warning = (
            f"{call.name}: warning: can't run {tasks} processes on {least} nodes, setting nnodes to {tasks}\n"
        )
        least = most = tasks
    memory = _memory(call, options, partition, bool(in_all or wanted.per_node))
    most_mb = partition.most_memory.per_cpu or config.most_memory.per_cpu
    # As in Slurm, a job that exceeds MaxMemPerCPU gets more CPUs, each with less memory.
    if most_mb and (times := -(-memory.per_cpu // most_mb)) > 1:
        per_task, memory = per_task * times, Memory(-(-memory.per_cpu // times))
    on_sockets = _tasks_on_sockets(call, options, node_types)
    # No number of nodes was asked for, so take the fewest that hold the tasks and the GPUs. If nodes have no
    # GPUs, the division by 2**62 asks for at most one node.
    if most is None:
        most_gpus = max((len(node_type.gpus) for node_type in node_types), default=0)
        on_one = per_node or max(max((node_type.cores for node_type in node_types), default=1) // per_task, 1)
        if wanted.per_task and most_gpus:
            on_one = max(min(on_one, most_gpus // wanted.per_task), 1)
        least = max(least, -(-tasks // min(on_one, on_sockets or on_one)), -(-in_all // (most_gpus or 2**62)))
    each = max(wanted.per_node, -(-in_all // least))
    if wanted.per_task:
        each = max(each, -(-tasks // least) * wanted.per_task)
    in_all = max(in_all, least * wanted.per_node, least * bool(each))
    usual_per_gpu = (partition.cpus_per_gpu or config.cpus_per_gpu) * ("cpus-per-task" not in options)
    per_gpu = int(options.get("cpus-per-gpu", usual_per_gpu))
    cpus = max(first if "overcommit" in options else tasks * per_task, in_all * per_gpu)
    least_cpus = max(int(options.get("mincpus", 1)), per_task * (per_node or 1))
    least_cpus = max(least_cpus, -(-memory.per_node // most_mb) if most_mb else 0)
    return Shape(
        tasks,
        per_task,
        cpus,
        least,
        most,
        1 if "overcommit" in options else least_cpus,
        each,
        in_all,
        memory,
        # `is_even`: tasks are tied to GPUs, or --ntasks-per-socket keeps a node from taking all spare tasks.
        bool(wanted.per_task or sharing or (each and per_gpu) or 0 < on_sockets <= tasks - least),
        bool({"ntasks", "ntasks-per-node"} & set(options) or implied),
    ), warning


def _tasks_on_sockets(call: Call, options: Mapping[str, str], node_types: list[Node]) -> int:
    """The most tasks on a node that --ntasks-per-socket allows, or 0."""
    sockets = max((node_type.socket_count for node_type in node_types), default=1)
    sockets = int(options.get("sockets-per-node", _USUAL_SOCKETS)) if call.queue.config.grants else sockets
    return int(options.get("ntasks-per-socket", 0)) * sockets


def _memory(call: Call, options: Mapping[str, str], partition: Partition, has_gpus: bool) -> Memory:
    """What the job asks for, else the default of its partition or of the cluster."""
    config = call.queue.config
    if set(MEMORY_OPTIONS) & set(options):
        return Memory(*(parse_memory_mb(options.get(name, "0")) for name in MEMORY_OPTIONS))
    defaults = (partition.default_memory, config.default_memory) if config.shares_memory else ()
    if per_gpu := has_gpus and next((one.per_gpu for one in defaults if one.per_gpu), 0):
        return Memory(per_gpu=per_gpu)
    return next(
        (Memory(one.per_cpu, one.per_node * (not one.per_cpu)) for one in defaults if any(one[:2])), Memory()
    )


def task_counts(
    places: Mapping[int, int], tasks: int, cpus_per_task: int, per_node: int = 0, *, packs: bool = False
) -> dict[int, int]:
    """The number of tasks on each node. `places` has the CPUs of each node.

    Every node gets one task, and the rest are dealt round-robin to nodes with spare CPUs, or to all nodes
    once none has any. With `packs`, each node is filled before the next.
    """
    counts = dict.fromkeys(list(places)[:tasks], 1)
    room = {node: max(per_node or places[node] // cpus_per_task, 1) for node in counts}
    left = tasks - len(counts)
    while left > 0:
        roomy = [node for node in counts if counts[node] < room[node]]
        takers = roomy[:1] if packs and roomy else roomy or list(counts)
        # Deal as many whole rounds at once as fit. With less than a round left, the first nodes get one each.
        turns = min([left // len(takers), *(room[node] - counts[node] for node in takers if roomy)])
        for node in takers if turns else takers[:left]:
            counts[node] += turns or 1
            left -= turns or 1
    return counts
