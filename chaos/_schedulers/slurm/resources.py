"""Checks a job's options against the cluster, and turns them into a `Request`, or rejects the job."""

import re
from collections.abc import Callable, Iterator, Mapping

from chaos._schedulers.call import Call, whole_number
from chaos._schedulers.hardware import Node, Partition
from chaos._schedulers.jobs import Request
from chaos._schedulers.slurm import gpus
from chaos._schedulers.slurm.notation import parse_memory_mb
from chaos._schedulers.slurm.refusal import Refused
from chaos._schedulers.slurm.shapes import MEMORY_OPTIONS, Shape, listed_nodes, shape_of, task_counts
from chaos._schedulers.slurm.times import parse_limit_ns

UNAVAILABLE = "Requested node configuration is not available"
_MOST_GRANTED_NODES = 50_000


def licenses(call: Call, text: str) -> dict[str, int]:
    config, wanted = call.queue.config, {}
    for entry in filter(None, text.split(",")) if config.is_strict or config.licenses else ():
        name, _, count = entry.replace("*", ":").partition(":")
        wanted[name] = whole_number(count or "1") or 0
        if not 0 < wanted[name] <= config.licenses.get(name, 0):
            note = f"system.licenses has {config.licenses.get(name, 'none')} of {name}"
            raise Refused("Invalid license specification", note=note)
    return wanted


def request(call: Call, options: Mapping[str, str], *, is_held: bool) -> tuple[Request, Shape]:
    """The job's `Request` and `Shape`. Raises `Refused` if the controller would reject the job.

    If several partitions are named, the job goes to the first in which it could start now, or failing that,
    the first in which it fits at all. A held job that is too large is accepted, as in Slurm, and then pends
    for ever.
    """
    queue, partitions = call.queue, _partitions(call, options)
    shapes = [shape_of(call, options, one)[0] for one in partitions]
    choices, requests, refusals = _choices_of_nodes(call, options, shapes[0]), [], []
    for allowed in choices:
        for partition, shape in zip(partitions, shapes, strict=True):
            try:
                requests.append((_in_partition(call, options, shape, partition, allowed), shape))
            except Refused as refusal:
                refusals.append(refusal)
    requests.sort(key=lambda pair: bool(pair[0].misfit))
    if requests[1:]:
        return next((pair for pair in requests if queue.cluster.fit(pair[0], now=True)), requests[0])
    if requests:
        return requests[0]
    if is_held:
        reason = "BadConstraints"
        if shapes[0].least_nodes > len(partitions[0].nodes):
            reason = (
                "PartitionNodeLimit" if {"nodes", "ntasks-per-node"} & set(options) else "PartitionConfig"
            )
        return Request(partitions[0], misfit=reason), shapes[0]
    queue.take_id()  # in real Slurm, this refusal uses up a job id
    raise refusals[-1]


def _partitions(call: Call, options: Mapping[str, str]) -> list[Partition]:
    """The requested partitions that allow the job's time limit; if none does, all of them."""
    config, partitions = call.queue.config, []
    for name in options.get("partition", config.default_partition.name).split(","):
        if (partition := config.partition(name)) is None:
            raise Refused(
                "Invalid partition name specified",
                f"invalid partition specified: {name or '(null)'}",
                note=f"{config.key_for('partitions')} has only {', '.join(config.partitions)}",
            )
        partitions.append(partition)
    if not (partitions := [one for one in partitions if one.state in ("UP", "DOWN")]):
        note = "system.slurm_conf has the partition closed"
        raise Refused("Required partition not available (inactive or drain)", note=note)
    limit_ns = parse_limit_ns(options.get("time-min", options.get("time", "0"))) or 0
    return [one for one in partitions if limit_ns <= (one.max_time_ns or limit_ns)] or partitions


def _in_partition(
    call: Call, options: Mapping[str, str], shape: Shape, partition: Partition, allowed: frozenset[int] | None
) -> Request:
    config = call.queue.config
    if max(shape.cpus, shape.gpus_in_all) >= 2**31 or shape.least_nodes > _MOST_GRANTED_NODES:
        raise Refused(UNAVAILABLE)
    allowed = _suitable(
        call, options, shape, partition.nodes if allowed is None else allowed & partition.nodes
    )
    node_types = [
        node_type for node_type, nodes in config.node_types.items() if not nodes.isdisjoint(allowed)
    ]
    nodes = shape.least_nodes
    if shape.most_nodes and "use-min-nodes" not in options:
        room = min(len(allowed), partition.most_nodes or len(allowed))
        nodes = max(nodes, min(shape.most_nodes, room, shape.tasks if "ntasks" in options else room))
    cpus = shape.cpus if "ntasks" in options else shape.cpus * nodes // shape.least_nodes
    least = shape.least_cpus
    # `least` is the minimum of CPUs on each node. Unless --mincpus or a memory limit set it, lower it if it
    # would add up to more than the job's total.
    if nodes * least > cpus and "mincpus" not in options and not _is_raised_for_memory(options, shape):
        least = min(shape.cpus_per_task, least)
    if shape.is_even:
        least = max(least, cpus // nodes // shape.cpus_per_task * shape.cpus_per_task)
    cpus, least = _in_whole_cores(call, options, node_types, max(cpus, nodes * least), least)
    # A job with no node count and no per-node requirement takes free processors wherever they are.
    may_scatter = shape.most_nodes is None and shape.least_cpus == 1 and not (shape.gpus or shape.is_even)
    is_exclusive = partition.is_exclusive or options.get("exclusive") in ("", "exclusive")
    found = Request(
        partition,
        cpus,
        0 if may_scatter and "nodelist" not in options else nodes,
        least,
        shape.gpus,
        shape.gpus_in_all * nodes // shape.least_nodes if "gpus" not in options else shape.gpus_in_all,
        is_exclusive=is_exclusive,
        allowed=allowed,
        misfit=_misfit(call, options, shape, partition),
    )
    found = _with_memory(call, options, shape, node_types, found, -(-cpus // nodes))
    if call.queue.cluster.fit(found, now=False):
        return found
    if config.grants:
        return _granted(found, shape, nodes, node_types[0].cores)
    key = config.key_for("nodes" if nodes > len(allowed) else "cores")
    note = f"a job asked for {cpus:,} cores on {nodes:,} node(s), and {len(allowed):,} suit it; see {key}"
    raise Refused(UNAVAILABLE, note=note)


def _is_raised_for_memory(options: Mapping[str, str], shape: Shape) -> bool:
    """Whether a limit on memory per CPU has raised the job's number of CPUs."""
    return shape.least_cpus > shape.cpus_per_task * int(options.get("ntasks-per-node", 1))


def _in_whole_cores(
    call: Call, options: Mapping[str, str], node_types: list[Node], cpus: int, least: int
) -> tuple[int, int]:
    """Rounds CPU counts up to whole cores. A job gets all of a core's threads, even if it uses only one."""
    threads = 1 if call.queue.config.shares_cores else min(node_type.threads for node_type in node_types)
    uses_one = options.get("hint") in ("nomultithread", "memory_bound", "compute_bound") or "1" in (
        options.get("threads-per-core"),
        options.get("ntasks-per-core") if "cpus-per-task" not in options else "",
    )
    used = 1 if uses_one else threads
    return -(-cpus // used) * threads, -(-least // used) * threads


def _with_memory(
    call: Call, options: Mapping[str, str], shape: Shape, node_types: list[Node], found: Request, cpus: int
) -> Request:
    """Adds the memory that the job takes, and the most that it may use. `cpus` is its count on one node."""
    config, smallest = call.queue.config, min(node_types, key=lambda node_type: node_type.memory_mb)
    per_cpu, per_node = shape.memory.per_cpu, shape.memory.per_node + shape.memory.per_gpu * shape.gpus
    if config.divides_memory and not (any(shape.memory) or set(MEMORY_OPTIONS) & set(options)):
        per_cpu = max(min(node_type.memory_mb // node_type.cores for node_type in node_types), 1)
    cpus = max(cpus, smallest.cores * found.is_exclusive)
    limit_mb = per_node or per_cpu * cpus or smallest.memory_mb * (not config.grants)
    if not config.shares_memory:
        return found._replace(memory_limit_mb=limit_mb)
    return found._replace(
        memory_mb=0 if per_cpu else limit_mb, memory_per_cpu_mb=per_cpu, memory_limit_mb=limit_mb
    )


def _granted(found: Request, shape: Shape, nodes: int, cores: int) -> Request:
    """Adapts a request that exceeds the cluster, for a scenario that describes no hardware.

    The job holds as much as the cluster has, but is told that it got all it asked for. See `Request.granted`.
    """
    tasks = max(found.cpus // shape.cpus_per_task, nodes)
    counts = task_counts(dict.fromkeys(range(nodes), found.cpus), tasks, shape.cpus_per_task).values()
    least = max(found.least_cpus, cores * found.is_exclusive)
    granted = [max(count * shape.cpus_per_task, least) for count in counts]
    held = [min(cpus, cores) for cpus in granted[: len(found.usable_nodes)]]
    return found._replace(cpus=sum(held), nodes=len(held), least_cpus=min(held), granted=granted)


def _misfit(call: Call, options: Mapping[str, str], shape: Shape, partition: Partition) -> str:
    """Slurm's reason code if the job breaks a limit of the partition and so pends for ever; otherwise ""."""
    most_mb = partition.most_memory.per_node or call.queue.config.most_memory.per_node
    broken = {
        "PartitionNodeLimit": shape.least_nodes > (partition.most_nodes or shape.least_nodes)
        or (shape.most_nodes or shape.least_nodes) < partition.least_nodes,
        "MaxMemPerLimit": 0 < most_mb < shape.memory.per_node,
        **{
            reason: bool(names and options.get(option))
            and options[option].lower() not in map(str.lower, names)
            for reason, option, names in (
                ("AccountNotAllowed", "account", partition.accounts),
                ("QOSNotAllowed", "qos", partition.qos),
            )
        },
    }
    return next((reason for reason, is_broken in broken.items() if is_broken), "")


def _suitable(
    call: Call, options: Mapping[str, str], shape: Shape, allowed: frozenset[int]
) -> frozenset[int]:
    """The allowed nodes that have what the job needs on each node."""
    config = call.queue.config
    node_types = {
        node_type: nodes & allowed
        for node_type, nodes in config.node_types.items()
        if not nodes.isdisjoint(allowed)
    }
    if not node_types:
        raise Refused(UNAVAILABLE, note="no node of the job's partition is among those that it allows")
    for test, detail, what, key in () if config.grants else _needs(call, options, shape):
        if not (
            node_types := {node_type: nodes for node_type, nodes in node_types.items() if test(node_type)}
        ):
            detail = detail and f"{detail} can not be satisfied"
            raise Refused(
                UNAVAILABLE, detail, note=f"no node for a job has {what}; see {config.key_for(key)}"
            )
    if gpus.asked(call, options).kinds and config.is_own:
        node_types = {
            node_type: nodes for node_type, nodes in node_types.items() if len(set(node_type.gpus)) == 1
        }
        if not node_types:
            raise call.not_simulated("choice among several types of GPU on a node, for", options["job-name"])
    return frozenset().union(*node_types.values())


def _needs(
    call: Call, options: Mapping[str, str], shape: Shape
) -> Iterator[tuple[Callable[[Node], bool], str, str, str]]:
    """Yields the job's requirements of a node.

    Each is a predicate on a node, the subject of Slurm's error message, a description for our note to the
    user, and the scenario key that the note points to.
    """
    config, wanted, memory = call.queue.config, gpus.asked(call, options), shape.memory
    memory_mb = max(memory.per_node + memory.per_gpu * shape.gpus, memory.per_cpu * shape.least_cpus)
    yield (
        lambda node: node.cores >= shape.least_cpus,
        "CPU count per node",
        f"{shape.least_cpus} cores",
        "cores",
    )
    if config.is_strict or config.shares_memory:
        yield lambda node: node.memory_mb >= memory_mb, "Memory specification", f"{memory_mb:,} MiB", "memory"

    def has_gpus(node: Node) -> bool:
        return (
            sum(one is None or not wanted.kinds or one.lower() in wanted.kinds for one in node.gpus)
            >= shape.gpus
        )

    if config.has_gpus:
        yield has_gpus, "", f"{shape.gpus} GPUs {' or '.join(sorted(wanted.kinds))}".strip(), "gpus"
    if not config.is_own:
        return
    disk_mb = parse_memory_mb(options.get("tmp", "0"))
    yield lambda node: (node.disk_mb or 0) >= disk_mb, "Temporary disk specification", "that much disk", ""
    yield (
        lambda node: all(dict(node.other_resources).get(name, 0) >= count for name, count in wanted.others),
        "",
        options.get("gres", ""),
        "",
    )
    counts = [*options.get("extra-node-info", "").split(":"), "", ""]
    names = ("sockets-per-node", "cores-per-socket", "threads-per-core")
    least = [whole_number(options.get(name, count)) or 1 for name, count in zip(names, counts, strict=False)]
    yield (
        lambda node: all(map(int.__ge__, (node.socket_count, node.cores_per_socket, node.threads), least)),
        "Socket, core and/or thread specification",
        "those sockets, cores and threads",
        "",
    )


def _choices_of_nodes(call: Call, options: Mapping[str, str], shape: Shape) -> list[frozenset[int] | None]:
    """The sets from which the job could take its nodes, best first. None is all."""
    config = call.queue.config
    try:
        listed = frozenset(config.find_nodes(",".join(listed_nodes(call, options))))
        unwanted = listed_nodes(call, {"nodelist": options.get("exclude", "")})
        excluded = frozenset(config.find_nodes(",".join(unwanted)))
        if listed & excluded:
            call.queue.take_id()
            raise ValueError("a node is both asked for and excluded")
    except ValueError as error:
        if config.is_strict:
            raise Refused(
                "Invalid node name specified", note=f"{error}; see {config.key_for('nodes')}"
            ) from None
        listed = frozenset()
        excluded = _known(call, options.get("exclude", ""))
    if 0 < len(listed) < shape.least_nodes and "nodes" in options:
        raise call.not_simulated("--nodelist of fewer nodes than --nodes,", options.get("nodelist", ""))
    featured = _with_features(call, options.get("constraint", ""))
    if options.get("prefer"):
        featured = [*_with_features(call, options["prefer"]), *featured]
    if not listed and not excluded:
        return featured
    allowed = (listed or frozenset(range(len(config.nodes)))) - excluded
    return [allowed if nodes is None else allowed & nodes for nodes in featured]


def _known(call: Call, text: str) -> frozenset[int]:
    """The numbers of the nodes in a host list, ignoring names that this cluster lacks."""
    names = set(listed_nodes(call, {"nodelist": text}))
    return frozenset(number for number, node in enumerate(call.queue.config.nodes) if node.name in names)


def _with_features(call: Call, constraint: str) -> list[frozenset[int] | None]:
    """The node sets that meet a constraint: several, if all nodes must share one of several features."""
    config = call.queue.config
    if not constraint or not (config.features or config.is_own):
        return [None]
    if either := re.fullmatch(r"\[([^][()*&,]*)\]", constraint):
        return [nodes for name in either[1].split("|") for nodes in _with_features(call, name)]
    if re.search(r"[][()*]", constraint):
        raise call.not_simulated("constraint", constraint)
    nodes: frozenset[int] = frozenset()
    for operator, name in re.findall(r"([|&,])([^|&,]*)", f"|{constraint}"):
        if name not in config.features:
            raise Refused(
                "Invalid feature specification", note=f"{config.key_for('features')} has no {name!r}"
            )
        nodes = nodes | config.features[name] if operator == "|" else nodes & config.features[name]
    return [nodes]
