"""The settings of the simulated cluster and its scheduler, which `program` and `workflow` share."""

import re
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from msgspec import Struct

from chaos import _limits
from chaos._engine.kind import with_defaults
from chaos._hostlist import in_natural_order
from chaos._models import cluster
from chaos._schedulers import slurm_conf
from chaos._schedulers.hardware import NOT_SET, Memory, Node, Partition
from chaos._schedulers.node_names import expanded, folded, usual_name
from chaos._settings import (
    ANY_TABLE,
    FILE,
    POSITIVE_BYTES,
    POSITIVE_SPAN,
    SHARE,
    SPAN,
    SWITCH,
    TEXT,
    Form,
    Key,
    Reading,
    Setting,
    Table,
    array,
    choice,
    count,
    plain,
    shown,
    table_schema,
)
from chaos._workloads.distributions import RANDOM_SPAN, Dist

MOST_CORES = 10_000  # in a simulated node
MEMORY_PER_CORE_MB = 4000
DEFAULT_PARTITION = "batch"


def _name(value: Any) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"\w[\w.@-]*", value):
        raise ValueError(f"expected a name of letters, digits and . @ _ -, not {shown(value)}")
    return value


_NAMES = array(plain("name", _name, TEXT.schema), 1)


def _by_name(what: str, form: Form, bare: Any) -> Form:
    """The form of a table with a value for each name. An array of names gives each the value `bare`."""

    def parse(value: Any, key: Key, reading: Reading) -> Table:
        table = (
            value if isinstance(value, dict) else dict.fromkeys(_NAMES.parse(value, key, reading) or (), bare)
        )
        return {_name(name): reading.value(form, one, (*key, name)) for name, one in table.items()}

    schema = {"anyOf": [_NAMES.schema, {**ANY_TABLE.schema, "additionalProperties": form.schema}]}
    return Form(f"names, or a table of {what}", parse, schema)


_PARTITION = (
    Setting("nodes", TEXT, "all", 'its nodes, such as "node[001-004]"'),
    Setting("max_time", POSITIVE_SPAN, None, "a job that asks for more never starts"),
    Setting("default_time", POSITIVE_SPAN, None, "the limit of a job that names none; by default max_time"),
    Setting("tier", count(0, 65_533), 1, "its jobs pre-empt those of a lower tier"),
    Setting("exclusive", SWITCH, False, "every job gets whole nodes (OverSubscribe=EXCLUSIVE)"),
)
_PARTITION_FORM = Form(
    "table", lambda value, key, reading: reading.table(_PARTITION, value, key), table_schema(_PARTITION)
)


def _date(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        from chaos._workloads.dates import date_and_time  # imported late, since it imports NumPy

        return date_and_time(text)


def _start(value: Any) -> datetime:
    try:
        start = _date(str(value).strip())
    except ValueError:
        raise ValueError(f'expected a date and time, such as "2026-03-29 01:30", not {value!r}') from None
    # The dates of real files are shifted back to before the start (see _core/supervisor/fs/dates.c), which
    # needs room after 1970. The upper bound keeps the wall clock, in nanoseconds, within 64 bits.
    if not 2000 <= start.year < 2100:
        raise ValueError("must be in the years 2000 to 2099")
    return start if start.tzinfo else start.replace(tzinfo=UTC)


_SETTINGS = (
    Setting(
        "start",
        plain("date and time", _start, TEXT.schema),
        "2025-01-01 09:00",
        "when the clock starts, in UTC unless it names an offset",
    ),
    Setting(
        "slurm_conf",
        FILE._replace(parse=lambda value, key, reading: slurm_conf.read(FILE.parse(value, key, reading))),
        None,
        "your own cluster: a slurm.conf, or what `scontrol show` prints of its nodes and partitions",
    ),
    Setting(
        "nodes",
        count(1, 10_000),
        16,
        "in the cluster; unless nodes, cores, memory, gpus, slurm_conf or strict is set, a job gets "
        "whatever it asks for",
    ),
    Setting("cores", count(1, MOST_CORES), 32, "in a node"),
    Setting(
        "memory",
        POSITIVE_BYTES,
        None,
        f"of a node; if set, jobs reserve it as they do cores. By default {MEMORY_PER_CORE_MB} MiB a core",
    ),
    Setting("gpus", count(0, 1000), 0, "in a node"),
    *with_defaults(
        cluster.SETTINGS, without=tuple({one.name for one in cluster.SETTINGS} - {"scheduling", "repair"})
    ),
    Setting(
        "partitions",
        _by_name("{ nodes, max_time, default_time, tier, exclusive }", _PARTITION_FORM, {}),
        None,
        f"the first is the default; without any, there is {DEFAULT_PARTITION} and any name is accepted",
    ),
    Setting("accounts", _NAMES, None, "the user's; the first is the default. If unset, any name is accepted"),
    Setting("qos", _NAMES, None, "qualities of service; the first is the default. If unset, any is accepted"),
    Setting(
        "features",
        _by_name("node lists", TEXT, "all"),
        None,
        "for --constraint; if unset, any constraint is met",
    ),
    Setting("licenses", _by_name("counts", count(1), 1), None, "for --licenses"),
    Setting(
        "strict",
        SWITCH,
        False,
        "refuse requests for memory, GPUs, licences, reservations and nodes that the cluster lacks. The "
        "default applies only once nodes, cores, memory or gpus is set; until then it is off, or on with "
        "slurm_conf",
    ),
    Setting("administrator", SWITCH, False, "whether the user may drain nodes and raise time limits"),
    Setting("submit_limit", count(1), None, "the most jobs that the user may have queued or running"),
    Setting("max_array_size", count(1, 4_000_001), 1001, "array indexes must be less (MaxArraySize)"),
    Setting("requeue", SWITCH, False, "whether jobs are by default requeued after losing a node"),
    Setting(
        "preempt", choice("requeue", "cancel"), "requeue", "what becomes of a pre-empted job (PreemptMode)"
    ),
    Setting("grace", SPAN, 0, "how long a pre-empted job may go on after its warning (GraceTime)"),
    Setting(
        "send_user_signal",
        SWITCH,
        False,
        "warn a pre-empted job with its own --signal, in place of SIGTERM to its steps",
    ),
    Setting("start_delay", RANDOM_SPAN, 0, "from a batch job's submission until the scheduler looks at it"),
    Setting("completing", SPAN, 0, "how long a killed job keeps its nodes after its processes have gone"),
    Setting("kill_wait", SPAN, "30s", "from SIGTERM to SIGKILL (KillWait)"),
    Setting("min_job_age", POSITIVE_SPAN, "5m", "how long the controller knows an ended job (MinJobAge)"),
    Setting("accounting_lag", SPAN, 0, "how far sacct is behind the controller"),
    Setting(
        "outage_stops_jobs",
        SWITCH,
        False,
        "whether jobs wait to start and to end while the controller is down",
    ),
    Setting("retirement", SPAN, "10m", "how long HTCondor's jobs may go on after a graceful drain"),
    Setting(
        "pilot_load",
        SHARE,
        None,
        "makes each HTCondor job a pilot, which joins the pool as a machine with this share of its CPUs busy",
    ),
)


def settings(*, like_slurm: bool) -> tuple[Setting, ...]:
    """The settings, with the defaults of a real Slurm or else of a simpler scheduler that acts at once."""
    if not like_slurm:
        return _SETTINGS
    return with_defaults(
        _SETTINGS,
        scheduling="easy",
        strict=True,
        requeue=True,
        start_delay="1s",
        completing="500ms",
        outage_stops_jobs=True,
    )


_HARDWARE = ("nodes", "cores", "memory", "gpus")


def complete(values: Table, reading: Reading) -> Table:
    """Checks the settings against each other, and adds derived values such as `strict` and `grants`.

    Each setting must already be valid by itself. A scenario's own keys override its `slurm_conf`. Here and in
    the commands, the hardware is "described" if the scenario sets `slurm_conf` or one of `_HARDWARE`.
    """
    given = {str(key[1]) for key in reading.given if key[0] == "system" and key[1:]}
    site: slurm_conf.Site | None = values["slurm_conf"]
    is_described = bool(site) or not given.isdisjoint(_HARDWARE)
    # Unless the scenario sets `strict`, it is on with a slurm_conf. With hardware keys alone the kind's
    # default holds, and with no hardware described it is off.
    is_strict = values["strict"] if "strict" in given else is_described and (values["strict"] or bool(site))
    values = values | {"strict": is_strict, "grants": not is_described and not is_strict}
    if values["grants"] and "max_array_size" not in given:
        values["max_array_size"] = 4_000_001  # the most that Slurm allows
    if site:
        for name in sorted(given.intersection((*_HARDWARE, "partitions", "features"))):
            reading.complain(
                ("system", name), "cannot go with slurm_conf, which describes that; edit a copy of it"
            )
        return values | {
            name: value for name, value in site.settings.items() if name in values.keys() - given
        }
    if values["nodes"] * values["cores"] > _limits.RESOURCES:
        reading.complain(("system", "nodes"), f"with their cores, is past the limit of {_limits.RESOURCES:,}")
    if values["memory"] and values["memory"] >> 20 < values["cores"]:
        reading.complain(("system", "memory"), 'is less than 1 MiB a core; write a unit, as in "128GiB"')
    lists = {("features", name): text for name, text in (values["features"] or {}).items()}
    lists |= {("partitions", name): table["nodes"] for name, table in (values["partitions"] or {}).items()}
    for key, text in lists.items():
        try:
            _listed(text, values["nodes"])
        except ValueError as error:
            reading.complain(("system", *key), str(error))
    return values


def node_names(values: Table) -> list[str]:
    site = values["slurm_conf"]
    return [node.name for node in site.nodes] if site else list(map(usual_name, range(values["nodes"])))


def note_on(values: Table) -> str | None:
    """A note for the user on what was read from their slurm_conf, and which keys were ignored."""
    if not (site := values["slurm_conf"]):
        return None
    left = f"; not simulated: {', '.join(site.passed_over)}" * bool(site.passed_over)
    return f"slurm_conf has {len(site.nodes):,} node(s) in {len(site.partitions):,} partition(s){left}"


def _find(text: str, numbers: Mapping[str, int]) -> list[int]:
    names = expanded(text)
    if strange := [name for name in names if name not in numbers]:
        raise ValueError(f"there is no node {strange[0]!r}; the nodes are {folded(numbers)[:200]}")
    return [numbers[name] for name in dict.fromkeys(names)]


def _listed(text: str, total: int) -> frozenset[int]:
    """The numbers of the nodes in a host list or "all", in a cluster of `total` nodes with default names."""
    if text.lower() == "all":
        return frozenset(range(total))
    if not (nodes := _find(text, {usual_name(node): node for node in range(total)})):
        raise ValueError('names no node; write "all", or a list such as "node[001-004]"')
    return frozenset(nodes)


def _described(values: Table) -> slurm_conf.Site:
    """The cluster that a scenario's own keys describe, whose nodes are alike except for their features."""
    total, cores = values["nodes"], values["cores"]
    memory_mb = values["memory"] >> 20 if values["memory"] else cores * MEMORY_PER_CORE_MB
    features = {name: _listed(text, total) for name, text in (values["features"] or {}).items()}
    gpus = (None,) * values["gpus"]
    nodes = tuple(
        Node(
            usual_name(node),
            cores,
            memory_mb,
            gpus,
            tuple(name for name in features if node in features[name]),
        )
        for node in range(total)
    )
    partitions = tuple(
        Partition(
            name,
            _listed(one["nodes"], total),
            one["max_time"],
            one["default_time"],
            one["tier"],
            one["exclusive"],
        )
        for name, one in (values["partitions"] or {}).items()
    )
    rest = {
        "shares_memory": bool(values["memory"]),
        "default_memory": Memory(memory_mb // cores if values["memory"] else 0),
        "preempts": len({one.tier for one in partitions}) > 1,
    }
    return slurm_conf.Site(nodes, partitions, rest, ())


class Configuration(Struct, frozen=True, kw_only=True, dict=True):
    """The settings above, in the form that the commands use. An empty value means that none was set."""

    epoch_s: int  # the Unix time at which the run begins
    nodes: tuple[Node, ...]
    grants: bool  # the scenario sets no hardware and is not strict, so a job gets whatever it asks for
    is_own: bool  # the cluster comes from the user's slurm_conf
    shares_memory: bool  # a node's memory is allocated to jobs, as its cores are
    preempts: bool
    partitions: Mapping[str, Partition]
    checks_partitions: bool  # partitions are declared, so a job that names another is refused
    accounts: tuple[str, ...]
    qos: tuple[str, ...]
    licenses: Mapping[str, int]
    is_strict: bool
    is_administered: bool  # the user is an administrator
    grace_ns: int  # the grace time of pre-emption, in a partition that sets none
    sends_user_signal: bool
    submit_limit: int | None
    max_array_size: int
    requeues: bool
    requeues_preempted: bool
    start_delay: Dist
    completing_ns: int
    kill_wait_ns: int
    min_job_age_ns: int
    accounting_lag_ns: int
    backfills: bool
    pilot_load: float | None  # this field and the next are for HTCondor
    retirement_ns: int
    # Only a slurm_conf changes the rest.
    name: str = "cluster"
    first_id: int = 1001
    mpi: str = "pmi2"  # srun's default for --mpi
    appends: bool = False  # output files are appended to by default
    kills_on_bad_exit: bool = False
    shares_cores: bool = True  # the threads of one core can go to different jobs
    # A job with no memory request or default gets its cores' share of a node's memory, and not all of it.
    divides_memory: bool = False
    default_memory: Memory = NOT_SET
    most_memory: Memory = NOT_SET
    cpus_per_gpu: int = 0

    @staticmethod
    def of(values: Table) -> "Configuration":
        """Builds the configuration from settings that the function `complete` has returned."""
        site: slurm_conf.Site = values["slurm_conf"] or _described(values)
        everything = Partition(DEFAULT_PARTITION, frozenset(range(len(site.nodes))))
        return Configuration(
            **{name: value for name, value in site.settings.items() if name not in values},
            epoch_s=int(values["start"].timestamp()),
            nodes=site.nodes,
            grants=values["grants"],
            is_own=bool(values["slurm_conf"]),
            partitions={one.name: one for one in site.partitions or [everything]},
            checks_partitions=bool(site.partitions),
            is_administered=values["administrator"],
            grace_ns=values["grace"],
            sends_user_signal=values["send_user_signal"],
            accounts=values["accounts"] or (),
            qos=values["qos"] or (),
            licenses=values["licenses"] or {},
            is_strict=values["strict"],
            submit_limit=values["submit_limit"],
            max_array_size=values["max_array_size"],
            requeues=values["requeue"],
            requeues_preempted=values["preempt"] == "requeue",
            start_delay=values["start_delay"],
            completing_ns=values["completing"],
            kill_wait_ns=values["kill_wait"],
            min_job_age_ns=values["min_job_age"],
            accounting_lag_ns=values["accounting_lag"],
            backfills=values["scheduling"] == "easy",
            pilot_load=values["pilot_load"],
            retirement_ns=values["retirement"],
        )

    @property
    def default_partition(self) -> Partition:
        return next(iter(self.partitions.values()))

    @cached_property
    def has_gpus(self) -> bool:
        return any(node.gpus for node in self.nodes)

    @cached_property
    def features(self) -> Mapping[str, frozenset[int]]:
        """For each feature, the nodes that have it."""
        found: dict[str, set[int]] = {}
        for number, node in enumerate(self.nodes):
            for name in node.features:
                found.setdefault(name, set()).add(number)
        return {name: frozenset(nodes) for name, nodes in found.items()}

    @cached_property
    def node_types(self) -> Mapping[Node, frozenset[int]]:
        """The node numbers of each node type, so that a request is tested once for each type, not each node.

        Nodes are of one type if they differ only in name or drain reason. A type is a `Node` with those
        blank.
        """
        found: dict[Node, list[int]] = {}
        for number, node in enumerate(self.nodes):
            found.setdefault(node._replace(name="", drained_for=""), []).append(number)
        return {node_type: frozenset(nodes) for node_type, nodes in found.items()}

    @cached_property
    def _numbers(self) -> Mapping[str, int]:
        return {node.name: number for number, node in enumerate(self.nodes)}

    def node(self, number: int) -> Node:
        """The node of that number.

        Higher numbers are made-up nodes, granted to a job larger than the cluster.
        """
        return (
            self.nodes[number]
            if number < len(self.nodes)
            else self.nodes[0]._replace(name=usual_name(number))
        )

    def node_list(self, nodes: Iterable[int]) -> str:
        return folded(sorted((self.node(node).name for node in nodes), key=in_natural_order))

    def find_nodes(self, text: str) -> list[int]:
        """The numbers of the nodes in a list such as `node[001-004]`.

        Raises ValueError for an unknown node.
        """
        return _find(text, self._numbers)

    def key_for(self, name: str) -> str:
        """The scenario key that a message should point to: `system.NAME`, or `system.slurm_conf` if set."""
        return "system.slurm_conf" if self.is_own else f"system.{name}"

    def partition(self, name: str) -> Partition | None:
        """The partition of that name, or None. If none is declared, every name stands for all the nodes."""
        if self.checks_partitions or not name:
            return self.partitions.get(name)
        return self.default_partition._replace(name=name)
