"""Reads the user's own cluster: a slurm.conf, or what `scontrol show` prints of nodes and partitions."""

import difflib
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct, field

from chaos._errors import InputError
from chaos._hostlist import in_natural_order
from chaos._schedulers.hardware import Memory, Node, Partition
from chaos._schedulers.node_names import expanded
from chaos._schedulers.time_limits import parse_limit_ns
from chaos._text import read_text, shown
from chaos._units import SECOND_NS

MOST_NODES = 50_000
_LARGEST_BYTES = 64 * 2**20
_PAIR = re.compile(r"""\s*([A-Za-z][\w/:\[\]]*)\s*[-+]?=[ \t]*(?:"([^"]*)"|([^\s"]*))(?=\s|$)""")
_SHOWN_PAIR = re.compile(r"(?:^|\s)([A-Za-z][\w/:]*)=(\S*)")
_UNSET = ("", "(null)", "none", "unlimited", "infinite", "n/a")
# Keys of a node or a partition that we ignore. Those in _HARMLESS change no outcome for a single user. Those
# in _NOT_SIMULATED might, so the user is told that they were ignored.
_HARMLESS = """NodeAddr NodeHostname Port BcastAddr Reason Comment CpuBind Arch Topology Hidden AllocNodes
    AllowGroups DisableRootJobs ExclusiveUser ExclusiveTopo PriorityJobFactor TRESBillingWeights ReqResv
    PowerDownOnIdle ResumeTimeout SuspendTime SuspendTimeout RootOnly RestrictedCoresPerGPU"""
_NOT_SIMULATED = """CoreSpecCount CpuSpecList Parameters Alternate DenyAccounts DenyQos LLN MaxCPUsPerNode
    MaxCPUsPerSocket OverTimeLimit QOS SelectTypeParameters"""
# The cluster-wide keys that we skip with a note. There are hundreds of keys, so these are matched by a part
# of their name.
_MAY_MATTER = re.compile(
    "jobsubmit|clifilter|prolog$|epilog$|priorityweight|overtimelimit|enforcepartlimits|storageenforce"
    "|maxjobcount|waittime|preemptexempt|requeueexit|dependencyparameters|jobcontainer|suspendprogram"
)


class Site(NamedTuple):
    """The cluster that the file describes (a computing site, not a fault site).

    The first of `partitions` is the default one.
    """

    nodes: tuple[Node, ...]
    partitions: tuple[Partition, ...]
    settings: dict[str, Any]  # by the name of a key of [system], or else of a field of `Configuration`
    passed_over: tuple[str, ...]  # keys that can change an outcome, and are not simulated


class _Line(Struct):
    """One line's values, by key in lower case. Taking a value checks it."""

    place: str
    values: dict[str, tuple[str, str]]  # each with its key as written
    is_shown: bool = False  # it is scontrol's output, which has many keys that we ignore

    def take(self, keys: str, parse: Callable[[str], Any] = str, otherwise: Any = None) -> Any:
        """Removes and parses a value. `keys` holds its alternative names, separated by spaces."""
        found = [self.values.pop(key) for key in keys.lower().split() if key in self.values]
        if not found or found[0][1].lower() in _UNSET:
            return otherwise
        try:
            return parse(found[0][1])
        except ValueError as error:
            cause = f": {error}" if str(error) != found[0][1] else ""
            raise self.error(f"cannot read {found[0][0]}={shown(found[0][1])[1:-1]}{cause}") from None

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.place}: {cause}")


def read(path: Path) -> Site:
    """Reads the file. Raises InputError, with the number of the line."""
    reader = _Reader()
    for line in _lines(path, ()):
        reader.add(line)
    return reader.site(path)


def _lines(path: Path, including: tuple[Path, ...]) -> Iterator[_Line]:
    text = read_text(path, _LARGEST_BYTES)
    if re.search(r"\s(CPUTot|TotalNodes)=", text):
        yield from _shown_lines(path, text)
        return
    joined, first = "", 0
    for number, line in enumerate([*text.split("\n"), ""], 1):
        joined += re.sub(r"(?<!\\)#.*", "", line).replace("\\#", "#").rstrip()
        first = first or number
        if joined.endswith("\\"):
            joined = joined[:-1]
            continue
        place, whole, joined, first = f"{path}: line {first}", joined.strip(), "", 0
        if found := re.fullmatch(r"(?i)include\s+(.+)", whole):
            yield from _included(place, path, found[1], including)
        elif whole:
            yield _Line(place, _pairs(place, whole))


def _included(place: str, path: Path, name: str, including: tuple[Path, ...]) -> Iterator[_Line]:
    """The lines of an Include.

    It is sought beside this file first, since people copy a site's files together.
    """
    beside = path.parent / Path(name).name
    try:
        other = beside if beside.is_file() else path.parent / name
        if not other.is_file():
            raise InputError(f"{place}: there is no file {shown(name)}; put a copy beside this one")
    except OSError as error:
        raise InputError(f"{place}: cannot look for {shown(name)}: {error.strerror}") from None
    if other.resolve() in (*including, path.resolve()):
        raise InputError(f"{place}: {shown(name)} includes itself")
    return _lines(other, (*including, path.resolve()))


def _pairs(place: str, text: str) -> dict[str, tuple[str, str]]:
    pairs, at = {}, 0
    while at < len(text):
        if not (found := _PAIR.match(text, at)):
            raise InputError(f"{place}: expected Key=Value, not {shown(text[at:].strip())}")
        pairs[found[1].lower()], at = (found[1], found[3] if found[2] is None else found[2]), found.end()
    return pairs


def _shown_lines(path: Path, text: str) -> Iterator[_Line]:
    """Parses scontrol's output.

    A node or a partition spans several lines; `show config` has `Key = Value`.
    """
    record: _Line | None = None
    for number, line in enumerate(text.split("\n"), 1):
        place, line = f"{path}: line {number}", line.strip()
        setting = re.fullmatch(r"([\w\[\]]+) +=(?: (.*))?", line)
        if setting or not line or re.match("NodeName=|PartitionName=", line):
            yield from [record] if record else ()
            record = _Line(place, {}, is_shown=True) if line else None
        if setting and record:
            record.values[setting[1].lower()] = setting[1], re.sub(" (sec|min)$", "", setting[2] or "")
        elif record and _SHOWN_PAIR.match(line):
            record.values = {
                key.lower(): (key, value) for key, value in _SHOWN_PAIR.findall(line)
            } | record.values
        elif line and not re.match(
            r"[#$]|.*\$ scontrol|Configuration data|Slurmctld\(|.* Configuration:$", line
        ):
            raise InputError(f"{place}: expected what `scontrol show` prints, not {shown(line)}")
    yield from [record] if record else ()


def _count(text: str, least: int = 0, most: int = 2**31 - 1) -> int:
    if not re.fullmatch("[0-9]{1,12}", text) or not least <= int(text) <= most:
        raise ValueError(f"expected a whole number from {least} to {most:,}")
    return int(text)


def _size(text: str) -> int:
    return _count(text, 1, 10_000)


def _seconds_ns(text: str) -> int:
    return _count(text, most=10**8) * SECOND_NS


def _yes(text: str) -> bool:
    if text.lower() not in ("yes", "no", "true", "false", "up", "down", "1", "0"):
        raise ValueError("expected YES or NO")
    return text.lower() in ("yes", "true", "up", "1")


def _name(text: str) -> str:
    if not re.fullmatch(r"\w[\w.@+-]{0,62}", text, re.ASCII):
        raise ValueError(f"{shown(text)} is no name")
    return text


def _names(text: str) -> list[str]:
    return [_name(name) for name in expanded(text)]


def _list(text: str) -> tuple[str, ...]:
    return () if text.upper() == "ALL" else tuple(filter(None, text.split(",")))


def _one_of(*words: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if (word := text.upper().partition(":")[0]) not in words:
            raise ValueError(f"expected one of {', '.join(words)}")
        return word

    return parse


def parse_generic_resources(text: str) -> list[tuple[str, str, int]]:
    """The name, type and count of each in `gpu:a100:2(S:0),tmp:1G`."""
    found = []
    for entry in filter(None, re.sub(r"\([^)]*\)", "", text).split(",")):
        name, *rest = (part for part in re.split("[:=]", entry.removeprefix("gres/")) if part != "no_consume")
        amount = re.fullmatch(r"(?i)([0-9]{1,15})(?:([kmgtp])b?)?", rest[-1]) if rest else None
        if len(kinds := rest[:-1] if amount else rest) > 1 or not name:
            raise ValueError("expected NAME[:TYPE][:COUNT]")
        count = int(amount[1]) << 10 * " kmgtp".index((amount[2] or " ").lower()) if amount else 1
        found.append((name, "".join(kinds), count))
    return found


def _resources(text: str) -> tuple[tuple[str, ...], tuple[tuple[str, int], ...]]:
    """A node's GPUs, and its other generic resources."""
    found = parse_generic_resources(text)
    if sum(count for name, _, count in found if name == "gpu") > 1000:
        raise ValueError("a node has at most 1,000 GPUs")
    gpus = tuple(kind for name, kind, count in found if name == "gpu" for _ in range(count))
    return gpus, tuple((name, count) for name, _, count in found if name != "gpu")


def _licenses(text: str) -> dict[str, int]:
    entries = (entry.replace("*", ":").partition(":") for entry in re.split("[,;]", text) if entry)
    return {name: _count(count or "1") for name, _, count in entries}


def _memory(line: _Line, prefix: str) -> Memory:
    return Memory(*(line.take(f"{prefix}MemPer{part}", _count, 0) for part in ("CPU", "Node", "GPU")))


def _has(word: str) -> Callable[[str], bool]:
    return lambda text: word in text.lower()


# By key of slurm.conf, the setting that it gives and how to read it.
_SETTINGS: dict[str, tuple[str, Callable[[str], Any]]] = {
    "ClusterName": ("name", _name),
    # The bound is just below Slurm's MaxJobId.
    "FirstJobId": ("first_id", lambda text: _count(text, 1, 67_000_000)),
    "KillWait": ("kill_wait", _seconds_ns),
    # A MinJobAge of 0 means that jobs are never forgotten.
    "MinJobAge": ("min_job_age", lambda text: _seconds_ns(text) or 10**8 * SECOND_NS),
    "MaxArraySize": ("max_array_size", lambda text: _count(text, 0, 4_000_001)),
    "JobRequeue": ("requeue", _yes),
    "JobFileAppend": ("appends", _yes),
    "KillOnBadExit": ("kills_on_bad_exit", _yes),
    "Licenses": ("licenses", _licenses),
    "MpiDefault": ("mpi", str.lower),
    "PreemptParameters": ("send_user_signal", _has("send_user_signal")),
    "SchedulerType": ("scheduling", lambda text: "fcfs" if "builtin" in text else "easy"),
    **{key: (key, str.lower) for key in ("SelectType", "SelectTypeParameters", "PreemptType", "PreemptMode")},
}
_LINES = ("NodeName", "PartitionName", "NodeSet", "DownNodes")
_MEMORY_KEYS = [f"{start}MemPer{part}" for start in ("Def", "Max") for part in ("CPU", "Node", "GPU")]


class _Reader(Struct):
    """Takes the lines in turn. Partitions are made last, since they may come before their nodes."""

    nodes: dict[str, Node] = field(default_factory=dict)
    absent: set[str] = field(default_factory=set)  # the names of nodes with State=FUTURE, which are left out
    later: list[_Line] = field(default_factory=list)  # the lines of partitions, node sets and down nodes
    settings: dict[str, Any] = field(default_factory=dict)
    common: _Line = field(default_factory=lambda: _Line("", {}))  # cluster-wide defaults for partitions
    # By the key that heads a line, such as "nodename": the values of its DEFAULT lines so far.
    defaults: dict[str, dict[str, tuple[str, str]]] = field(default_factory=dict)
    passed_over: dict[str, None] = field(default_factory=dict)
    is_shown: bool = False  # the input is scontrol's output, which may lack the cluster's settings

    def add(self, line: _Line) -> None:
        heads = [key for key in map(str.lower, _LINES) if key in line.values]
        if not heads:
            return self._add_settings(line)
        self.is_shown |= line.is_shown
        usual = self.defaults.setdefault(heads[0], {})
        if line.values[heads[0]][1].upper() == "DEFAULT":
            usual |= line.values
            self._check_defaults(heads[0], _Line(line.place, dict(line.values)))
            return
        line.values = usual | line.values
        self._add_nodes(line) if heads[0] == "nodename" else self.later.append(line)

    def _check_defaults(self, head: str, line: _Line) -> None:
        """Parses a line of defaults once by itself, so that a mistake is reported on that line."""
        if head == "nodename":
            _Reader()._add_nodes(line)
        elif head == "partitionname":
            line.values.pop("nodes", None)
            self._partition(line, {}, {})

    def _add_settings(self, line: _Line) -> None:
        for key, (name, parse) in _SETTINGS.items():
            if key.lower() in line.values and (value := line.take(key, parse)) is not None:
                self.settings[name] = value
        for key in (*_MEMORY_KEYS, "DefCpuPerGPU"):
            if (amount := line.take(key, _count)) is not None:
                self.common.values[key.lower()] = key, str(amount)
        known = {key.lower(): key for key in (*_SETTINGS, *_LINES, *_MEMORY_KEYS)}
        for key, (written, value) in line.values.items():
            # An unknown key is allowed, unless it is so like a known one (a similarity of 0.87 or more) that
            # it must be a misspelling.
            if not line.is_shown and (alike := difflib.get_close_matches(key, known, 1, 0.87)):
                raise line.error(f"unknown key {written}; did you mean {known[alike[0]]}?")
            if key in ("cpus", "realmemory", "sockets", "nodes", "maxtime", "gres", "state", "default"):
                raise line.error(f"{written} belongs on a line that has NodeName or PartitionName")
            if _MAY_MATTER.search(key) and value.lower() not in (*_UNSET, "0", "no"):
                self.passed_over[written] = None

    def _finish(self, line: _Line) -> None:
        """Checks the keys left on a line after parsing: notes unsimulated ones, and rejects unknown ones."""
        for key, (written, value) in line.values.items():
            if key in _NOT_SIMULATED.lower().split():
                if value.lower() not in (*_UNSET, "0", "no"):
                    self.passed_over[written] = None
            elif not line.is_shown and key not in _HARMLESS.lower().split():
                raise line.error(f"unknown key {written}")

    def _add_nodes(self, line: _Line) -> None:
        names = line.take("NodeName", _names)
        if not names:
            raise line.error("NodeName names no node")
        boards, on_board = line.take("Boards", _size, 1), line.take("SocketsPerBoard", _size, 0)
        sockets = line.take("Sockets", _size, 0) or boards * on_board
        per_socket, threads = (line.take(key, _size, 1) for key in ("CoresPerSocket", "ThreadsPerCore"))
        in_all = (sockets or boards) * per_socket * threads
        cores = line.take("CPUEfctv CPUTot CPUs Procs", _size, in_all)
        memory_mb = line.take("RealMemory", _count, 1) - line.take("MemSpecLimit", _count, 0)
        if cores > 10_000 or memory_mb < 1:
            raise line.error("a node has at most 10,000 CPUs, and at least 1 MiB of memory for jobs")
        # If CPUs equals the number of physical cores, hardware threads are not scheduled.
        threads = 1 if sockets and cores == sockets * per_socket else threads
        gpus, others = line.take("Gres", _resources, ((), ()))
        state = line.take("State", str.upper, "")
        node = Node(
            "",
            cores,
            memory_mb,
            gpus,
            line.take("AvailableFeatures Features Feature", _list, ()),
            sockets or max(cores // per_socket // threads, 1),
            threads,
            line.take("TmpDisk", _count, 0),
            line.take("Weight", lambda text: _count(text, most=2**32), 1),
            others,
            # The reason for which the node starts drained. POWERED_DOWN and the like do not count.
            "as configured" if re.search(r"(?<!_)DOWN|DRAIN|FAIL", state) else "",
        )
        self._finish(line)
        if len(self.nodes) + len(names) > MOST_NODES:
            raise line.error(f"there are more than {MOST_NODES:,} nodes")
        for name in names:
            if name in self.nodes:
                raise line.error(f"{name} is described twice")
            self.absent.add(name) if "FUTURE" in state else self.nodes.update(
                {name: node._replace(name=name)}
            )

    def site(self, path: Path) -> Site:
        order = sorted(self.nodes, key=lambda name: (self.nodes[name].weight, in_natural_order(name)))
        numbers = {name: number for number, name in enumerate(order)}
        sets: dict[str, frozenset[int]] = {"ALL": frozenset(numbers.values())}
        partitions: dict[str, Partition] = {}
        for line in sorted(self.later, key=lambda line: "partitionname" in line.values):
            if "partitionname" not in line.values:
                self._add_set(line, numbers, sets)
                continue
            is_default, partition = line.take("Default", _yes), self._partition(line, numbers, sets)
            if partition.name in partitions:
                raise line.error(f"the partition {partition.name} is described twice")
            own = {partition.name: partition}
            partitions = own | partitions if is_default else partitions | own
        if not order or not partitions:
            lacking = "PartitionName" if order else "NodeName"
            raise InputError(
                f"{path}: no line has {lacking}; `scontrol show node; scontrol show partition` prints all"
            )
        nodes = tuple(self.nodes[name] for name in order)
        settings = self._settled(partitions)
        return Site(nodes, tuple(partitions.values()), settings, tuple(self.passed_over))

    def _members(self, text: str, numbers: dict[str, int], sets: dict[str, frozenset[int]]) -> frozenset[int]:
        members: set[int] = set()
        for name in expanded(text.strip()):
            name = "ALL" if name.upper() == "ALL" else name
            if name not in numbers and name not in sets and name not in self.absent:
                raise ValueError(f"there is no node {name}")
            members |= {numbers[name]} if name in numbers else sets.get(name, set())
        return frozenset(members)

    def _add_set(self, line: _Line, numbers: dict[str, int], sets: dict[str, frozenset[int]]) -> None:
        """Handles a line with NodeSet or DownNodes."""
        members = line.take("DownNodes Nodes", lambda text: self._members(text, numbers, sets), frozenset())
        feature, reason = line.take("Feature"), line.take("Reason", str, "as configured")
        if name := line.take("NodeSet", _name):
            sets[name] = members | {
                numbers[one.name] for one in self.nodes.values() if feature in one.features
            }
        elif line.take("State", str.upper) != "UNKNOWN":
            for name in (name for name, number in numbers.items() if number in members):
                self.nodes[name] = self.nodes[name]._replace(drained_for=reason)
        self._finish(line)

    def _partition(self, line: _Line, numbers: dict[str, int], sets: dict[str, frozenset[int]]) -> Partition:
        if not (name := line.take("PartitionName", _name)):
            raise line.error("PartitionName has no name")
        line.values |= _pairs(line.place, line.take("JobDefaults", str, "").replace(",", " "))
        line.take("Default", _yes)
        sharing = line.take("OverSubscribe Shared", _one_of("NO", "YES", "FORCE", "EXCLUSIVE"))
        mode = line.take("PreemptMode", str.lower, "")
        self.passed_over |= dict.fromkeys(["OverSubscribe=FORCE"] * (sharing == "FORCE"))
        partition = Partition(
            name,
            line.take("Nodes", lambda text: self._members(text, numbers, sets), frozenset()),
            line.take("MaxTime", parse_limit_ns),
            line.take("DefaultTime", parse_limit_ns),
            line.take("PriorityTier Priority", lambda text: _count(text, most=65_533), 1),
            sharing == "EXCLUSIVE",
            line.take("GraceTime", _seconds_ns, 0),
            True if "requeue" in mode else False if "cancel" in mode else None,
            line.take("State", _one_of("UP", "DOWN", "DRAIN", "INACTIVE"), "UP"),
            line.take("MinNodes", _count, 0),
            line.take("MaxNodes", _count),
            _memory(line, "Def"),
            _memory(line, "Max"),
            line.take("DefCpuPerGPU", _size, 0),
            line.take("AllowAccounts", _list, ()),
            line.take("AllowQos", _list, ()),
        )
        self.settings.setdefault("modes", {})[name] = mode
        self._finish(line)
        return partition

    def _settled(self, partitions: dict[str, Partition]) -> dict[str, Any]:
        """The final cluster-wide settings, including those derived from several keys, such as pre-emption.

        With SelectType=select/linear, it also makes every partition exclusive, in place.
        """
        settings, modes = self.settings, self.settings.pop("modes")
        # scontrol's output may lack the cluster-wide settings. Then assume that memory is allocated, as at
        # most sites, and that pre-emption goes by partition tier.
        is_guess = self.is_shown and "SelectTypeParameters" not in settings
        parameters = settings.pop("SelectTypeParameters", "cr_core_memory")
        if "linear" in settings.pop("SelectType", ""):
            partitions |= {name: one._replace(is_exclusive=True) for name, one in partitions.items()}
        mode, way = (
            settings.pop("PreemptMode", "off"),
            settings.pop("PreemptType", "partition_prio" * is_guess),
        )
        # Pairs of a tier and a PreemptMode. `lower` has the modes below the top tier, whose jobs can be
        # victims.
        by_tier = {(one.tier, modes[name] or mode) for name, one in partitions.items()}
        lower = {one for tier, one in by_tier if tier < max(by_tier)[0]}
        preempts = "partition_prio" in way and any(re.search("requeue|cancel", one) for one in lower)
        if "qos" in way or ("partition_prio" in way and any("suspend" in one for one in lower)):
            self.passed_over["pre-emption by QOS or by suspending"] = None
        if preempts and "off" in lower:
            self.passed_over["a partition's PreemptMode=OFF"] = None
        if settings.get("mpi", "pmi2") not in ("pmi2", "none"):
            self.passed_over[f"MpiDefault={settings.pop('mpi')}, for which srun serves pmi2"] = None
        elif not self.is_shown:
            settings.setdefault("mpi", "none")
        return settings | {
            **({"preempt": "cancel" if "cancel" in mode else "requeue"} if mode != "off" else {}),
            "preempts": preempts,
            "shares_memory": "memory" in parameters,
            "shares_cores": "cpu" in parameters,
            "divides_memory": is_guess,
            "default_memory": _memory(self.common, "Def"),
            "most_memory": _memory(self.common, "Max"),
            "cpus_per_gpu": self.common.take("DefCpuPerGPU", _count, 0),
        }
