"""sinfo, which lists partitions and nodes. Nodes that agree in the displayed fields share one line."""

from collections.abc import Callable
from operator import attrgetter
from typing import NamedTuple

from chaos._schedulers import hardware
from chaos._schedulers.call import Call, Failed, Reply
from chaos._schedulers.hardware import Partition
from chaos._schedulers.node_names import expanded
from chaos._schedulers.options import GnuOptions, Options
from chaos._schedulers.slurm import as_json, columns, daemons, nodes, notation, times
from chaos._schedulers.slurm.columns import Layout
from chaos._schedulers.slurm.nodes import Node

OPTIONS = GnuOptions(
    """!autocomplete= a,all d,dead e,exact federation F,future help helpformat helpFormat helpstate hide
    !i,iterate= local l,long M,cluster,clusters= n,nodes= noconvert h,noheader N,Node o,format= O,Format=
    p,partition= r,responding R,list-reasons s,summarize S,sort= t,states= T,reservation usage !v,verbose
    V,version json? !yaml?"""
)
# Each node state, with its abbreviation.
_SHORT = {
    "down*": "down*",
    "down": "down",
    "draining": "drng",
    "drained": "drain",
    "completing": "comp",
    "mixed": "mix",
    "allocated": "alloc",
    "idle": "idle",
}  # in the order in which the states are listed
# The state names that --states accepts, as Slurm's error message lists them.
_STATES = (
    "unknown,down,idle,allocated,?,mixed,future,drain,drained,draining,no_respond,reserved,planned,blocked,cloud,"
    "completing,powering_down,powered_down,power_down,powering_up,fail,maint,reboot,reboot^"
)
# The values of --states that select node states other than the one of the same name.
_MATCHES = {
    "allocated": ("allocated", "mixed", "completing"),
    "down": ("down*", "down"),
    "no_respond": ("down*",),
    "drain": ("draining", "drained"),
}


class Line(NamedTuple):
    """One line of output: a partition and some of its nodes. `nodes` is empty if filters removed all."""

    call: Call
    partition: Partition
    nodes: list[Node]

    def first(self, get: Callable[[Node], object], otherwise: str = "n/a") -> object:
        return get(self.nodes[0]) if self.nodes else otherwise

    def counts(self) -> tuple[int, int, int, int]:
        """The numbers of nodes: allocated, idle, other, and in all."""
        idle = sum(node.state == "idle" for node in self.nodes)
        other = sum(node.state in ("down*", "down", "drained") for node in self.nodes)
        return len(self.nodes) - idle - other, idle, other, len(self.nodes)

    def cpu_counts(self) -> tuple[int, int, int, int]:
        taken = sum(node.cpus_taken for node in self.nodes if not node.is_down)
        idle, total = sum(node.cpus_idle for node in self.nodes), sum(node.has.cores for node in self.nodes)
        return taken, idle, total - taken - idle, total

    def least(self, get: Callable[[hardware.Node], int]) -> str:
        """The least value among the nodes, with a plus if some have more."""
        values = {get(node.has) for node in self.nodes}
        return f"{min(values, default=0)}{'+' * (len(values) > 1)}"


def _limit(ns: int | None, otherwise: str) -> str:
    return otherwise if ns is None else times.span(ns, short=True)


def _partition(line: Line) -> str:
    return line.partition.name + "*" * (line.partition.name == line.call.queue.config.default_partition.name)


def _if_out(get: Callable[[Node], str], otherwise: str) -> Callable[[Line], object]:
    """A field that has a value only for nodes that are out of use."""
    return lambda line: get(line.nodes[0]) if line.nodes and line.nodes[0].reason else otherwise


def _geometry(line: Line) -> str:
    parts = map(attrgetter, ("socket_count", "cores_per_socket", "threads"))
    return ":".join(map(line.least, parts))


_FIELDS = columns.fields(
    {
        "AllocMem ALLOCMEM": lambda line: line.first(lambda node: node.memory_taken_mb, "0"),
        "AllocNodes ALLOCNODES S": "all",
        "Available AVAIL a": lambda line: line.partition.state.lower().replace("inactive", "inact"),
        "Cluster CLUSTER V": "N/A",
        "Comment COMMENT": "(null)",
        "Cores CORES Y": lambda line: line.least(lambda node: node.cores_per_socket),
        "CPUs CPUS c": lambda line: line.least(lambda node: node.cores),
        "CPUsLoad CPU_LOAD O": lambda line: line.first(lambda node: f"{node.cpus_taken:.2f}"),
        "CPUsState CPUS(A/I/O/T) C": lambda line: "/".join(map(str, line.cpu_counts())),
        "DefaultTime DEFAULTTIME L": lambda line: _limit(line.partition.default_time_ns, "n/a"),
        "Disk TMP_DISK d": lambda line: line.least(lambda node: node.disk_mb or 0),
        "Extra EXTRA": "(null)",
        "Features AVAIL_FEATURES f": lambda line: line.first(lambda node: node.features, "") or "(null)",
        "features_act ACTIVE_FEATURES b": lambda line: line.first(lambda node: node.features, "") or "(null)",
        "FreeMem FREE_MEM e": lambda line: line.first(lambda node: node.has.memory_mb - node.memory_taken_mb),
        "Gres GRES G": lambda line: line.first(lambda node: node.gres, "") or "(null)",
        "GresUsed GRES_USED": lambda line: line.first(lambda node: node.gres_used, "") or "(null)",
        "Groups GROUPS g": "all",
        "MaxCPUsPerNode MAX_CPUS_PER_NODE B": "UNLIMITED",
        "Memory MEMORY m": lambda line: line.least(lambda node: node.memory_mb),
        "NodeAddr NODE_ADDR o": lambda line: line.first(lambda node: node.name),
        "NodeAI NODES(A/I) A": lambda line: "/".join(map(str, line.counts()[:2])),
        "NodeAIOT NODES(A/I/O/T) F": lambda line: "/".join(map(str, line.counts())),
        "NodeHost HOSTNAMES n": lambda line: line.first(lambda node: node.name),
        "NodeList NODELIST N": lambda line: line.call.queue.config.node_list(
            node.number for node in line.nodes
        ),
        "Nodes NODES D": lambda line: len(line.nodes),
        "OverSubscribe OVERSUBSCRIBE h": lambda line: "EXCLUSIVE" if line.partition.is_exclusive else "NO",
        "Partition PARTITION P": _partition,
        "PartitionName PARTITION R": lambda line: line.partition.name,
        "Port PORT": "6818",
        "PreemptMode PREEMPT_MODE M": lambda line: nodes.preempt_mode(line.call.queue, line.partition),
        "PriorityJobFactor PRIO_JOB_FACTOR I": "1",
        "PriorityTier PRIO_TIER p": lambda line: line.partition.tier,
        "Reason REASON E": _if_out(lambda node: node.reason, "none"),
        "Reservation RESERVATION i": "",
        "Root ROOT r": "no",
        "Size JOB_SIZE s": lambda line: (
            f"{line.partition.least_nodes or 1}-{line.partition.most_nodes or 'infinite'}"
        ),
        "Sockets SOCKETS X": lambda line: line.least(lambda node: node.socket_count),
        "SocketCoreThread S:C:T z": _geometry,
        "StateCompact STATE t": lambda line: line.first(lambda node: _SHORT[node.state]),
        "StateComplete STATECOMPLETE": lambda line: line.first(lambda node: "+".join(node.flags).lower()),
        "StateLong STATE T": lambda line: line.first(lambda node: node.state),
        "Threads THREADS Z": lambda line: line.least(lambda node: node.threads),
        "Time TIMELIMIT l": lambda line: _limit(line.partition.max_time_ns, "infinite"),
        "TimeStamp TIMESTAMP H": lambda line: _if_out(
            lambda node: times.moment(line.call, node.reason_ns), "Unknown"
        )(line),
        "User USER u": _if_out(lambda node: node.reason_by, "Unknown"),
        # A crashed node's reason is given by the user "slurm", whose id on Debian is 64030.
        "UserLong USER U": _if_out(
            lambda node: f"{node.reason_by}({64030 if node.is_down else notation.UID})", "Unknown"
        ),
        "Version VERSION v": notation.VERSION,
        "Weight WEIGHT w": lambda line: line.least(lambda node: node.weight),
    }
)
_ALL = (  # what the format `%all` stands for
    "|".join(f"%{letter}" for letter in "abcdefghilmnoprstuvwz")
    + "|%"
    + " |%".join("ABCDEFGHILMNOPRSTUVXYZ")
    + " "
)
# Nodes go on separate lines if they differ in a shown field of the four lists below; for the last list,
# only with --exact.
_OF_PARTITION = ("Partition", "PartitionName", "Time", "DefaultTime", "PriorityTier")
_STATE_FIELDS = ("StateCompact", "StateLong", "StateComplete")
_SHOWN_APART = ("Features", "features_act", "Gres", "GresUsed", "Reason", "Weight")
_APART_IF_EXACT = ("CPUs", "Memory", "Disk", "Sockets", "Cores", "Threads", "SocketCoreThread")


def sinfo(call: Call) -> Reply:
    options, _ = OPTIONS.of(call)
    if "helpstate" in options:
        return Reply([f"{state}\n" for state in _STATES.split(",")])
    if listing := columns.help_on(options, _FIELDS):
        return listing
    for variable, name in (("SINFO_PARTITION", "partition"), ("SINFO_SORT", "sort")):
        if variable in call.env:
            options.setdefault(name, call.env[variable])
    daemons.check_cluster(call, options)
    chosen = _chosen_nodes(call, options)
    daemons.ask_controller(call, "slurm_load_partitions: ")
    if "reservation" in options:
        return Reply(["No reservations in the system\n"])
    partitions = nodes.partitions(call.queue, options.listed("partition"))
    layout = Layout.of(call, options, _FIELDS, _default_format(options, partitions), _ALL)
    one_each = "Node" in options or layout.shows("NodeHost", "NodeAddr")
    apart = _SHOWN_APART + _APART_IF_EXACT * ("exact" in options)
    lines = _lines(call, layout, partitions, chosen, one_each, apart)
    if "json" in options:
        return as_json.node_sets(call, [(line.partition, line.nodes) for line in lines if line.nodes])
    if "sort" in options or "Node" in options:
        columns.sort_rows(lines, options.get("sort", "N"), {}, _FIELDS)
    return layout.table(
        call, options, [line for line in lines if line.nodes or "list-reasons" not in options]
    )


def _default_format(options: Options, partitions: list[Partition]) -> str:
    width = max([9, *(len(partition.name) + 1 for partition in partitions)])
    if "list-reasons" in options:
        return "%20E %12U %19H %6t %N" if "long" in options else "%20E %9u %19H %N"
    if "summarize" in options:
        return f"%{width}P %.5a %.10l %.16F %N"
    if "Node" in options:
        return f"%9N %.6D %.{width}P " + (
            "%.11T %4c %.8z %.6m %.8d %.6w %.8f %20E" if "long" in options else "%6t"
        )
    return f"%{width}P %.5a %.10l " + (
        "%.10s %.4r %.8h %.10g %.6D %.11T %.11i %N" if "long" in options else "%.6D %.6t %N"
    )


def _chosen_nodes(call: Call, options: Options) -> list[Node]:
    chosen = nodes.all_nodes(call.queue)
    if "nodes" in options:
        try:
            names = set(expanded(options["nodes"]))
        except ValueError:
            raise Failed(f"sinfo: error: '{options['nodes']}' invalid entry for --nodes") from None
        chosen = [node for node in chosen if node.name in names]
    states: set[str] = set()
    for typed in options.listed("states"):
        named = [
            state for state in _STATES.split(",") if state.startswith(typed.lower()) or typed.lower() == "all"
        ]
        if not named:
            raise Failed(f'sinfo: error: Bad state string: "{typed}"\nsinfo: error: valid states: {_STATES}')
        states |= {match for state in named for match in _MATCHES.get(state, (state,))}
    if "dead" in options or "list-reasons" in options:
        chosen = [node for node in chosen if node.is_down or (node.reason and "dead" not in options)]
    return [
        node
        for node in chosen
        if node.state in (states or _SHORT) and not (node.is_down and "responding" in options)
    ]


def _lines(
    call: Call,
    layout: Layout,
    partitions: list[Partition],
    chosen: list[Node],
    one_each: bool,
    apart: tuple[str, ...],
) -> list[Line]:
    """Groups the chosen nodes into lines.

    With `one_each`, every node gets its own line. Nodes that differ in a displayed field named in `apart` go
    on separate lines.
    """
    by_state, by_partition = layout.shows(*_STATE_FIELDS), one_each or layout.shows(*_OF_PARTITION)
    shown = [column.field for column in layout.columns if column.field.name in apart]
    if by_state and not one_each:
        chosen = sorted(chosen, key=lambda node: list(_SHORT).index(node.state))
    lines: dict[tuple[object, ...], Line] = {}
    seen: set[object] = set()
    for partition in partitions:
        where = by_partition and partition.name
        members = [
            node for node in chosen if node.number in partition.nodes and (where, node.number) not in seen
        ]
        if not members and by_partition and not one_each and not any(key[0] == where for key in lines):
            lines[where,] = Line(call, partition, [])
        for node in members:
            seen.add((where, node.number))
            alike = (
                one_each and node.number,
                by_state and node.state,
                *(one.get(Line(call, partition, [node])) for one in shown),
            )
            lines.setdefault((where, *alike), Line(call, partition, [])).nodes.append(node)
    return list(lines.values())
