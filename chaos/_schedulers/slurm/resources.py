"""From a job's options to its request of the cluster: nodes, processors, memory, GPUs and features."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from chaos._schedulers.call import Call, Failed, whole_number
from chaos._schedulers.configuration import Partition
from chaos._schedulers.jobs import Request
from chaos._schedulers.node_names import expanded, find_nodes
from chaos._schedulers.slurm.notation import parse_memory_mb
from chaos._schedulers.slurm.refusal import Refused
from chaos._schedulers.slurm.times import parse_limit_ns

UNAVAILABLE = "Requested node configuration is not available"
_INVALID_GRES = "Invalid generic resource (gres) specification"
_COUNTS_OF_TASKS = {"gpus", "ntasks", "ntasks-per-node"}


class Shape(NamedTuple):
    """The nodes, tasks and processors that a job's options ask for, before the controller checks them."""

    tasks: int
    cpus_per_task: int
    cpus: int
    least_nodes: int
    most_nodes: int | None  # None if no number of nodes was asked for
    least_cpus: int  # on a node
    gpus: int  # on each node


def parse_node_count(text: str) -> tuple[int, int]:
    """The least and the most, from `2`, `2-4` or `1k`."""
    found = re.fullmatch(r"([0-9]{1,9})([kK]?)(?:-([0-9]{1,9})([kK]?))?", text)
    if not found:
        raise ValueError(text)
    least = int(found[1]) << 10 * bool(found[2])
    return least, int(found[3]) << 10 * bool(found[4]) if found[3] else least


def shape_of(call: Call, options: Mapping[str, str]) -> tuple[Shape, str]:
    """With the warning that the command prints, if any. The options' values have been checked."""
    cores, warning = call.queue.config.cores, ""
    per_node, per_task = int(options.get("ntasks-per-node", 0)), int(options.get("cpus-per-task", 1))
    first, last = parse_node_count(options["nodes"]) if "nodes" in options else (1, None)
    least = max(first, len(_listed_nodes(call, options)), 1)
    most = None if last is None else max(last, least)
    gpus = gpu_counts(call, options)
    if gpus["gpus-per-task"] and call.queue.config.is_strict and not {*options} & _COUNTS_OF_TASKS:
        raise Failed(
            f"{call.name}: error: Failed to validate job spec. --gpus-per-task or --tres-per-task used "
            f"without either --gpus or -n/--ntasks is not allowed.\n{call.name}: error: {_INVALID_GRES}"
        )
    tasks = int(options.get("ntasks", least * (per_node or 1)))
    if "ntasks-per-gpu" in options and "ntasks" not in options:
        tasks = max((gpus["gpus"] or least * gpus["gres"]) * int(options["ntasks-per-gpu"]), tasks)
    if tasks < least:
        warning = (
            f"{call.name}: warning: can't run {tasks} processes on {least} nodes, setting nnodes to {tasks}\n"
        )
        least = most = tasks
    if most is None:
        on_one = per_node or max(cores // per_task, 1)
        if gpus["gpus-per-task"] and call.queue.config.gpus:
            on_one = max(min(on_one, call.queue.config.gpus // gpus["gpus-per-task"]), 1)
        least = max(least, -(-tasks // on_one), -(-gpus["gpus"] // (call.queue.config.gpus or 2**62)))
    each = max(gpus["gres"], -(-max(gpus["gpus"], tasks * gpus["gpus-per-task"]) // least))
    cpus = first if "overcommit" in options else tasks * per_task
    cpus = max(cpus, least * each * int(options.get("cpus-per-gpu", 0)))
    least_cpus = max(int(options.get("mincpus", 1)), per_task * (per_node or 1))
    return Shape(
        tasks, per_task, cpus, least, most, 1 if "overcommit" in options else least_cpus, each
    ), warning


def _listed_nodes(call: Call, options: Mapping[str, str]) -> list[str]:
    text = options.get("nodelist", "")
    if "nodefile" in options or "/" in text:
        text = call.read(options.get("nodefile", text)) or ""
    try:
        return list(dict.fromkeys(expanded(",".join(text.split()))))
    except ValueError:
        return [text]


def gpu_counts(call: Call, options: Mapping[str, str]) -> dict[str, int]:
    """The count in each option that asks for GPUs. All GPUs are of whatever type is asked for."""
    config, counts = call.queue.config, dict.fromkeys(("gres", "gpus", "gpus-per-task"), 0)
    invalid = Failed(f"{call.name}: error: {_INVALID_GRES}")
    if config.is_strict and not config.gpus and {"mem-per-gpu", "cpus-per-gpu"} & set(options):
        raise invalid
    for name in (*counts, "gpus-per-node"):
        for text in options.get(name, "").split(","):
            if text.lower() in ("", "none"):
                continue
            kind, *rest = re.split("[:=]", text.removeprefix("gres/") if name == "gres" else f"gpu:{text}")
            count = whole_number(rest[-1]) if rest else None
            if config.is_strict and (kind != "gpu" or (count != 0 and not config.gpus)):
                raise invalid
            if kind == "gpu":
                counts[name if name in counts else "gres"] += 1 if count is None else count
    return counts


def licenses(call: Call, text: str) -> dict[str, int]:
    config, wanted = call.queue.config, {}
    for entry in filter(None, text.split(",")) if config.is_strict or config.licenses else ():
        name, _, count = entry.replace("*", ":").partition(":")
        wanted[name] = whole_number(count or "1") or 0
        if not 0 < wanted[name] <= config.licenses.get(name, 0):
            raise Refused("Invalid license specification")
    return wanted


def request(call: Call, options: Mapping[str, str], shape: Shape, *, is_held: bool) -> Request:
    """Of several partitions, the job goes to the first in which it could start now, or else ever.

    The controller does not look at the size of a held job. One that is too large then waits for ever.
    """
    queue, partitions = call.queue, _partitions(call, options)
    allowed = _allowed_nodes(call, options, shape)
    try:
        node_mb, cpu_mb = _memory(call, options, shape)
        cpus = queue.config.cores if "exclusive" in options else -(-shape.cpus // shape.least_nodes)
        limit_mb = node_mb or parse_memory_mb(options.get("mem", "0"))
        limit_mb = limit_mb or cpus * (cpu_mb or parse_memory_mb(options.get("mem-per-cpu", "0")))
        if shape.least_cpus > queue.config.cores:
            raise Refused(UNAVAILABLE, "CPU count per node can not be satisfied")
        if max(shape.cpus, shape.least_nodes, shape.gpus) >= 2**31:
            raise Refused(UNAVAILABLE)
        requests = [
            _in_partition(call, options, shape, one, allowed)._replace(
                memory_mb=node_mb, memory_per_cpu_mb=cpu_mb, memory_limit_mb=limit_mb
            )
            for one in partitions
        ]
        for is_now in (True, False)[len(requests) == 1 :]:
            if fitting := [one for one in requests if queue.cluster.fit(one, now=is_now)]:
                return fitting[0]
        raise Refused(UNAVAILABLE)
    except Refused:
        if is_held:
            reason = "BadConstraints"
            if shape.least_nodes > len(partitions[0].nodes):
                reason = (
                    "PartitionNodeLimit" if {"nodes", "ntasks-per-node"} & set(options) else "PartitionConfig"
                )
            return Request(partitions[0], misfit=reason)
        queue.take_id()  # the real controller has numbered the job by now
        raise


def _partitions(call: Call, options: Mapping[str, str]) -> list[Partition]:
    """Those asked for that allow the job its time; if none does, all of them."""
    config, partitions = call.queue.config, []
    for name in options.get("partition", config.default_partition.name).split(","):
        if (partition := config.partition(name)) is None:
            raise Refused(
                "Invalid partition name specified", f"invalid partition specified: {name or '(null)'}"
            )
        partitions.append(partition)
    limit_ns = parse_limit_ns(options.get("time-min", options.get("time", "0"))) or 0
    return [one for one in partitions if limit_ns <= (one.max_time_ns or limit_ns)] or partitions


def _in_partition(
    call: Call, options: Mapping[str, str], shape: Shape, partition: Partition, allowed: frozenset[int] | None
) -> Request:
    allowed = None if allowed is None else allowed & partition.nodes
    nodes = shape.least_nodes
    if shape.most_nodes and "use-min-nodes" not in options:
        room = len(partition.nodes if allowed is None else allowed)
        nodes = max(nodes, min(shape.most_nodes, room, shape.tasks if "ntasks" in options else room))
    cpus = shape.cpus if "ntasks" in options else shape.cpus // shape.least_nodes * nodes
    is_even = nodes * shape.least_cpus <= cpus or "mincpus" in options
    may_scatter = (
        shape.most_nodes is None and shape.least_cpus == 1 and not shape.gpus and "nodelist" not in options
    )
    gpus = shape.gpus if call.queue.config.gpus else 0
    return Request(
        partition,
        max(cpus, nodes * shape.least_cpus * is_even),
        0 if may_scatter else nodes,
        shape.least_cpus if is_even else min(shape.cpus_per_task, shape.least_cpus),
        gpus,
        is_exclusive=options.get("exclusive") in ("", "exclusive"),
        allowed=allowed,
    )


def _memory(call: Call, options: Mapping[str, str], shape: Shape) -> tuple[int, int]:
    """What the job takes of the cluster's memory, on each node and for each processor."""
    config = call.queue.config
    per_cpu = parse_memory_mb(options.get("mem-per-cpu", "0"))
    per_node = (
        parse_memory_mb(options.get("mem", "0"))
        + parse_memory_mb(options.get("mem-per-gpu", "0")) * shape.gpus
    )
    if max(per_node, per_cpu * shape.least_cpus) > config.memory_mb and (
        config.is_strict or config.shares_memory
    ):
        raise Refused(UNAVAILABLE, "Memory specification can not be satisfied")
    if not config.shares_memory:
        return 0, 0
    if per_node or "mem" in options:
        return per_node or config.memory_mb, 0
    return 0, per_cpu or config.memory_mb // config.cores


def _allowed_nodes(call: Call, options: Mapping[str, str], shape: Shape) -> frozenset[int] | None:
    config = call.queue.config
    try:
        listed = frozenset(find_nodes(",".join(_listed_nodes(call, options)), config.nodes))
        excluded = frozenset(find_nodes(options.get("exclude", ""), config.nodes))
        if listed & excluded:
            call.queue.take_id()
            raise ValueError
    except ValueError:
        if config.is_strict:
            raise Refused("Invalid node name specified") from None
        listed = excluded = frozenset()
    if 0 < len(listed) < shape.least_nodes and "nodes" in options:
        raise call.not_simulated("--nodelist of fewer nodes than --nodes,", options.get("nodelist", ""))
    featured = _with_features(call, options.get("constraint", ""))
    if not listed and not excluded and featured is None:
        return None
    allowed = (listed or frozenset(range(config.nodes))) - excluded
    return allowed if featured is None else allowed & featured


def _with_features(call: Call, constraint: str) -> frozenset[int] | None:
    features = call.queue.config.features
    if not features or not constraint:
        return None
    if re.search(r"[][()*]", constraint):
        raise call.not_simulated("constraint", constraint)
    nodes: frozenset[int] = frozenset()
    for operator, name in re.findall(r"([|&,])([^|&,]*)", f"|{constraint}"):
        if name not in features:
            raise Refused("Invalid feature specification")
        nodes = nodes | features[name] if operator == "|" else nodes & features[name]
    return nodes


def task_counts(
    places: Mapping[int, int], tasks: int, cpus_per_task: int, per_node: int = 0
) -> dict[int, int]:
    """How many tasks go on each node: one on each, and then as many as fit, in order."""
    counts = dict.fromkeys(list(places)[:tasks], 1)
    left = tasks - len(counts)
    for node in counts:
        more = min(left, max((per_node or places[node] // cpus_per_task) - 1, 0))
        counts[node], left = 1 + more, left - more
    return {
        node: count + (left + len(counts) - 1 - place) // len(counts)
        for place, (node, count) in enumerate(counts.items())
    }
