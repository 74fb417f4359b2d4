"""The [system.services] table."""

import graphlib
import os
import re
from collections.abc import Mapping
from typing import Any

from chaos._errors import unknown
from chaos._runtime.common_settings import LINE, WORDS_BY_NAME
from chaos._runtime.processes.trees import LOGIN
from chaos._runtime.services.sites import Service
from chaos._settings import ANY_TABLE, TEXT, Form, Key, Reading, Setting, array, count, table_schema

_MOST_NODES = 10_000
_PORT = count(1, 65_535)
_HOST_NAME = re.compile(r"[a-z]([a-z0-9_-]{0,50}[a-z0-9])?")


def environment_for(services: Mapping[str, Service]) -> dict[str, str]:
    """The environment variables to set in a run that has services.

    They override two things inherited from the user's shell: its HOSTNAME, and its use of any HTTP proxy for
    the simulated nodes.
    """
    nodes = [node for service in services.values() for node in service.nodes]
    if not nodes:
        return {}
    if not any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in os.environ):
        return {"HOSTNAME": LOGIN}
    direct = ",".join(filter(None, (os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), LOGIN, *nodes)))
    return {"HOSTNAME": LOGIN, "no_proxy": direct, "NO_PROXY": direct}


def _ready(value: Any, key: Key, reading: Reading) -> int | str:
    is_line = isinstance(value, str) and not value.strip().isdecimal()
    ready: int | str = (LINE if is_line else _PORT).parse(value, key, reading)
    return ready


SERVICE_SETTINGS = (
    Setting("run", LINE, None, "starts it, in the scenario's folder; $HOSTNAME is its node", required=True),
    Setting(
        "ready",
        Form("port, or line for bash", _ready, {"type": ["integer", "string"]}),
        None,
        "a port that it listens on, or a line that exits 0; by default it is ready at once",
    ),
    Setting("count", count(1, _MOST_NODES), None, "so many nodes, NAME1 onwards; by default one, NAME"),
    Setting("after", array(TEXT), [], "it starts when these services are ready"),
    Setting("env", WORDS_BY_NAME, {}, "environment variables, besides those of system.env"),
)


def _services(value: Any, key: Key, reading: Reading) -> dict[str, Service] | None:
    problems_before, services = len(reading.problems), {}
    for name, table in ANY_TABLE.parse(value, key, reading).items():
        if table is False:  # `false` removes the service, as it does a fault
            continue
        if not _HOST_NAME.fullmatch(name.lower()):
            reading.complain((*key, name), "must be a host name: a letter, then letters, digits and hyphens")
        values = reading.table(SERVICE_SETTINGS, table, (*key, name))
        nodes = [f"{name}{n + 1}" for n in range(values["count"])] if values["count"] else [name]
        services[name] = Service(values["run"], tuple(nodes), values["ready"], values["after"], values["env"])
    if len(reading.problems) == problems_before:
        _check_order(services, key, reading)
    return services if len(reading.problems) == problems_before else None


def _check_order(services: Mapping[str, Service], key: Key, reading: Reading) -> None:
    for name, service in services.items():
        for other in service.after:
            if other not in services:
                reading.complain((*key, name, "after"), unknown("service", other, services))
    try:
        graphlib.TopologicalSorter({name: one.after for name, one in services.items()}).prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1][::-1]
        reading.complain((*key, cycle[0], "after"), f"none of these can start: {' is after '.join(cycle)}")


SERVICES = Setting(
    "services",
    Form(
        "table of services",
        _services,
        {
            "type": "object",
            "additionalProperties": {"anyOf": [table_schema(SERVICE_SETTINGS), {"const": False}]},
        },
    ),
    {},
    "servers and workers, each on a node of its own: NAME = { run, ready, count, after, env }",
)
