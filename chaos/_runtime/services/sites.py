"""Declares the sites `service`, `network`, `http`, `process` and `clock`, and validates their faults."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from chaos._engine.plan import FaultPlan, SiteSpec
from chaos._errors import unknown
from chaos._runtime.processes.main_command import MAIN
from chaos._runtime.processes.trees import LOGIN
from chaos._settings import Reading, Table

_ENDS = ("from", "to", "one_way")
SERVICE = SiteSpec(
    "service",
    "a service's node; hang pauses it",
    ("crash", "hang", "power-loss"),
    has_item=False,
    has_resource=True,
    is_resource=True,
    policies=("restart",),
)
NETWORK = SiteSpec(
    "network",
    "a connection between two nodes: drop cuts it off, fail resets it, and hang silences it for good",
    ("fail", "delay", "hang", "drop"),
    has_item=False,
    own_keys=_ENDS,
    policies=(),
)
HTTP = SiteSpec(
    "http",
    "a request of plain HTTP/1.x",
    ("fail", "delay", "hang", "drop", "corrupt", "truncate", "duplicate"),
    has_item=False,
    propagates=True,
    own_keys=(*_ENDS, "requests", "status", "headers"),
    policies=(),
)
PROCESS = SiteSpec(
    "process",
    "one process that has no children is killed, or paused",
    ("crash", "hang"),
    has_item=False,
    has_resource=True,
    own_keys=("programs",),
    policies=(),
)
CLOCK = SiteSpec("clock", "a node's wall clock", ("shift",), has_item=False, has_resource=True, policies=())
SITES = (SERVICE, NETWORK, HTTP, PROCESS, CLOCK)
_NAMES = {site.name for site in SITES}


class Service(NamedTuple):
    """One entry of [system.services]."""

    run: str
    nodes: tuple[str, ...]
    ready: int | str | None  # a port that it listens on once ready, or a bash command that then succeeds
    after: tuple[str, ...]  # the services that must be ready before it starts
    env: Mapping[str, str]


def with_nodes_named(
    faults: Sequence[FaultPlan], services: Mapping[str, Service], cluster: Iterable[str], reading: Reading
) -> tuple[FaultPlan, ...]:
    """Checks the faults at these sites, and puts a service's nodes in place of its name."""
    if not (services or any(_NAMES.intersection(fault.sites) for fault in faults)):
        return tuple(faults)
    # Both map a name that a fault may use to its nodes: `groups` for all names, and `own` for the services'.
    groups = {name: [name] for name in (LOGIN, *cluster)}
    own = {name: list(service.nodes) for name, service in services.items()}
    for name, service in services.items():
        for node in dict.fromkeys((name, *service.nodes)):
            if node in groups or node.lower() in ("localhost", MAIN.name):
                reading.complain(("system", "services", name), f"there is a node {node} already")
            groups[node] = own[node] = own.get(node, [node])
    return tuple(
        _checked(fault, own if SERVICE.name in fault.sites else groups, reading)
        if _NAMES.intersection(fault.sites)
        else fault
        for fault in faults
    )


def _checked(fault: FaultPlan, groups: Mapping[str, list[str]], reading: Reading) -> FaultPlan:
    (site,), values = fault.sites, dict(fault.values)
    if not groups:
        reading.complain(("faults", fault.name, "site"), "there is no service: see system.services")
        return fault
    for key in ("from", "to", "resources"):
        names = [str(name).strip() for name in values[key] or ()]
        for name in names:
            if name not in groups:
                reading.complain(("faults", fault.name, key), unknown("node", name, groups))
        if values[key] is not None:
            values[key] = tuple(dict.fromkeys(node for name in names for node in groups.get(name, ())))
    for key, problem in _contradictions(site, values):
        reading.complain(("faults", fault.name, key), problem)
    if values["resources"]:  # in the kernel, the login node has the main command's name
        values["resources"] = tuple(MAIN.name if name == LOGIN else name for name in values["resources"])
    return replace(fault, values=values)


def _contradictions(site: str, values: Table) -> Iterator[tuple[str, str]]:
    """Yields each key of a fault that makes no sense at this site, with the error message."""
    effect = values["effect"]
    # The keys that have no effect at this site.
    unused = ["sticky"] if site == SERVICE.name and effect != "hang" else ["sticky", "attempts"]
    unused += ["into"] if site in (HTTP.name, CLOCK.name) else ["silent", "after_effect"]
    unused += (
        ["every", "mtbf", "group"] if site == CLOCK.name or (site, effect) == ("service", "hang") else []
    )
    unused += ["repair"] if site == PROCESS.name else []
    for key in unused:
        # A group of 1 is the same as none.
        if values[key] not in (None, False) and (key, values[key]) != ("group", 1):
            yield key, f"means nothing with {effect} at {site}"
    if values["one_way"] and not (values["from"] or values["to"]):
        yield "one_way", "needs `from` or `to`, to say which way"
    if (
        site == NETWORK.name
        and values["from"]
        and len(values["from"]) == 1
        and values["from"] == values["to"]
    ):
        yield "to", "is the same node as `from`, and a node's traffic with itself crosses no network"
    for pattern in values["requests"] or ():
        if " " not in pattern.strip() and not pattern.strip().startswith(("/", "*")):
            yield "requests", f'expected a method and a path, such as "GET /item/*", not {pattern!r}'
