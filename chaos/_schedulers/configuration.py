"""The settings of the simulated cluster and its scheduler, which `program` and `workflow` share."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

from chaos import _limits
from chaos._engine.kind import with_defaults
from chaos._models import cluster
from chaos._schedulers.node_names import find_nodes
from chaos._settings import (
    ANY_TABLE,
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

MEMORY_PER_CORE_MB = 4000
DEFAULT_PARTITION = "batch"


def _name(value: Any) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"\w[\w.@-]*", value):
        raise ValueError(f"expected a name of letters, digits and . @ _ -, not {shown(value)}")
    return value


_NAMES = array(plain("name", _name, TEXT.schema), 1)


def _by_name(what: str, form: Form, bare: Any) -> Form:
    """A table with a value for each name. An array of names stands for one with `bare` for each."""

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
)
_PARTITION_FORM = Form(
    "table", lambda value, key, reading: reading.table(_PARTITION, value, key), table_schema(_PARTITION)
)


def _date(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        from chaos._workloads.dates import date_and_time  # which imports NumPy

        return date_and_time(text)


def _start(value: Any) -> datetime:
    try:
        start = _date(str(value).strip())
    except ValueError:
        raise ValueError(f'expected a date and time, such as "2026-03-29 01:30", not {value!r}') from None
    if not 2000 <= start.year < 2100:  # real files must seem older, and the clock must fit 64 bits
        raise ValueError("must be in the years 2000 to 2099")
    return start if start.tzinfo else start.replace(tzinfo=UTC)


_SETTINGS = (
    Setting(
        "start",
        plain("date and time", _start, TEXT.schema),
        "2025-01-01 09:00",
        "when the clock starts, in UTC unless it names an offset",
    ),
    Setting("nodes", count(1, 10_000), 16, "in the cluster"),
    Setting("cores", count(1, 10_000), 32, "in a node"),
    Setting(
        "memory",
        POSITIVE_BYTES,
        None,
        f"of a node, to share out; by default {MEMORY_PER_CORE_MB} MiB a core, not shared out",
    ),
    Setting("gpus", count(0, 1000), 0, "in a node"),
    *with_defaults(
        cluster.SETTINGS, without=tuple({one.name for one in cluster.SETTINGS} - {"scheduling", "repair"})
    ),
    Setting(
        "partitions",
        _by_name("{ nodes, max_time, default_time, tier }", _PARTITION_FORM, {}),
        None,
        f"the first is the default; without any, there is {DEFAULT_PARTITION} and any name is accepted",
    ),
    Setting("accounts", _NAMES, None, "the user's, the first by default; without any, any is accepted"),
    Setting("qos", _NAMES, None, "qualities of service, the first by default; without any, any is accepted"),
    Setting(
        "features", _by_name("node lists", TEXT, "all"), None, "for --constraint; without any, any is met"
    ),
    Setting("licenses", _by_name("counts", count(1), 1), None, "for --licenses"),
    Setting(
        "strict", SWITCH, False, "refuse memory, GPUs, licences, reservations and nodes that are not there"
    ),
    Setting("submit_limit", count(1), None, "the most jobs that the user may have queued or running"),
    Setting("max_array_size", count(1, 4_000_001), 1001, "array indexes must be less (MaxArraySize)"),
    Setting("requeue", SWITCH, False, "whether a job that does not say is requeued if it loses its nodes"),
    Setting(
        "preempt", choice("requeue", "cancel"), "requeue", "what becomes of a pre-empted job (PreemptMode)"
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
        "pilot_load", SHARE, None, "makes HTCondor jobs pilots: each joins the pool, with this share busy"
    ),
)


def settings(*, like_slurm: bool) -> tuple[Setting, ...]:
    """With the defaults of a real Slurm, or else those of a simpler one that acts at once."""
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


def check(values: Table, reading: Reading) -> None:
    """Complains of settings that do not go together. Each must be valid by itself."""
    if values["nodes"] * values["cores"] > _limits.RESOURCES:
        reading.complain(("system", "nodes"), f"with their cores, is past the limit of {_limits.RESOURCES:,}")
    if values["memory"] and values["memory"] >> 20 < values["cores"]:
        reading.complain(("system", "memory"), 'is less than 1 MiB a core; write a unit, as in "128GiB"')
    lists = {("features", name): text for name, text in (values["features"] or {}).items()}
    lists |= {("partitions", name): table["nodes"] for name, table in (values["partitions"] or {}).items()}
    for key, text in lists.items():
        try:
            _nodes(text, values["nodes"])
        except ValueError as error:
            reading.complain(("system", *key), str(error))


def _nodes(text: str, total: int) -> frozenset[int]:
    nodes = frozenset(range(total) if text.lower() == "all" else find_nodes(text, total))
    if not nodes:
        raise ValueError('names no node; write "all", or a list such as "node[001-004]"')
    return nodes


class Partition(NamedTuple):
    """A named queue, and the nodes that its jobs may use."""

    name: str
    nodes: frozenset[int]
    max_time_ns: int | None = None
    default_time_ns: int | None = None
    tier: int = 1


@dataclass(frozen=True, kw_only=True)
class Configuration:
    """The settings above, in the form that the commands use. What is empty was not declared."""

    epoch_s: int  # the Unix time at which the run begins
    nodes: int
    cores: int
    memory_mb: int
    shares_memory: bool
    gpus: int
    partitions: Mapping[str, Partition]
    checks_partitions: bool
    accounts: tuple[str, ...]
    qos: tuple[str, ...]
    features: Mapping[str, frozenset[int]]
    licenses: Mapping[str, int]
    is_strict: bool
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
    pilot_load: float | None  # these two are HTCondor's
    retirement_ns: int

    @staticmethod
    def of(values: Table) -> "Configuration":
        total = values["nodes"]
        partitions = {
            name: Partition(
                name, _nodes(one["nodes"], total), one["max_time"], one["default_time"], one["tier"]
            )
            for name, one in (values["partitions"] or {}).items()
        }
        return Configuration(
            epoch_s=int(values["start"].timestamp()),
            nodes=total,
            cores=values["cores"],
            memory_mb=values["memory"] >> 20 if values["memory"] else values["cores"] * MEMORY_PER_CORE_MB,
            shares_memory=bool(values["memory"]),
            gpus=values["gpus"],
            partitions=partitions
            or {DEFAULT_PARTITION: Partition(DEFAULT_PARTITION, frozenset(range(total)))},
            checks_partitions=bool(partitions),
            accounts=values["accounts"] or (),
            qos=values["qos"] or (),
            features={name: _nodes(text, total) for name, text in (values["features"] or {}).items()},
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

    @property
    def has_tiers(self) -> bool:
        return len({partition.tier for partition in self.partitions.values()}) > 1

    def partition(self, name: str) -> Partition | None:
        """Until some are declared, every name stands for all the nodes."""
        if self.checks_partitions or not name:
            return self.partitions.get(name)
        return self.default_partition._replace(name=name)
