"""The faults that `explore` tries on services, on the network between nodes, and on HTTP."""

from chaos._engine.fault_templates import BETWEEN_EFFECTS, Aim, FaultTemplate, InjectionPoint, Priority
from chaos._settings import Table

_EARLY, _LATE = Priority.EARLY, Priority.LATE
_CRASH, _POWER = ({"effect": effect, "repair": "5s"} for effect in ("crash", "power-loss"))
_FAIL, _DROP, _HANG = ({"effect": effect} for effect in ("fail", "drop", "hang"))


def _node(at: InjectionPoint) -> Table:
    return {"resources": [at.node]}


def _link(at: InjectionPoint) -> Table:
    return {"from": [at.node], "to": [at.peer]}


def _request(at: InjectionPoint) -> Table:
    return _link(at) | {"one_way": True, "requests": [at.request]}


# Base templates, which the table below completes. `FaultTemplate` explains the fields.
_ON_NODE = FaultTemplate("", Aim.KILL, {}, victims=_node, on_login=False, in_job=False)
_AT_EFFECT = _ON_NODE._replace(points_at=(BETWEEN_EFFECTS,))
# A one-minute outage, tried first a third of the way through the run.
_A_WHILE = FaultTemplate("", Aim.OUTAGE, {}, ("service",), length_s=60, ends_within_run=True, first_at=1 / 3)
_CUT_OFF = _A_WHILE._replace(fault=_DROP, on_login=False)
_ON_LINK = FaultTemplate("", Aim.KILL, {}, victims=_link, only_if=lambda at: at.is_from_client)
_ON_REQUEST = FaultTemplate("", Aim.ONCE, {}, victims=_request, tries=2)
_CLOCK = _A_WHILE._replace(victims=_node)

SERVICE_TEMPLATES = {
    "service": (
        _ON_NODE._replace(
            description="{node} is killed, and restarted",
            fault=_CRASH,
            tries=2,
            is_chancy=True,
            priority=_EARLY,
        ),
        # This pause is meant to outlast leases and timeouts, so a client may rightly give up.
        _ON_NODE._replace(
            description="{node} is paused",
            aim=Aim.OUTAGE,
            fault=_HANG,
            length_s=180,
            destroys_work=True,
            first_at=0.1,
            priority=_EARLY,
        ),
        _A_WHILE._replace(
            description="{node} is paused", fault=_HANG, victims=_node, on_login=False, priority=_EARLY
        ),
        _AT_EFFECT._replace(description="{node} is killed{where}, and restarted", fault=_CRASH, tries=2),
        _AT_EFFECT._replace(
            description="{node} loses power{where}, and restarts", fault=_POWER, tries=4, is_chancy=True
        ),
        _ON_NODE._replace(description="{node} loses power, and restarts", fault=_POWER),
    ),
    "network": (
        _CUT_OFF._replace(
            description="{node} is cut off from the other services",
            victims=lambda at: {"from": [at.node], "to": at.peer.split()},
            only_if=lambda at: bool(at.peer),
            priority=_EARLY,
        ),
        _CUT_OFF._replace(description="{node} is cut off", victims=lambda at: {"from": [at.node]}),
        _ON_LINK._replace(
            description="the connections from {node} to {peer} go silent", fault=_HANG, priority=_EARLY
        ),
        _ON_LINK._replace(description="the connections from {node} to {peer} are reset", fault=_FAIL),
        _ON_LINK._replace(
            description="what {node} sends to {peer} is lost in a reset",
            fault=_FAIL,
            holding={},
            only_if=lambda at: not at.request,  # the faults at `http` cover requests
            tries=2,
            priority=_EARLY,
        ),
    ),
    "http": (
        _ON_REQUEST._replace(
            description="{request} gets an error page with status 500",
            fault=_FAIL | {"status": 500, "message": "Internal Server Error"},
            priority=_EARLY,
        ),
        _ON_REQUEST._replace(
            description="{request} takes effect, and its answer is lost",
            fault=_DROP | {"after_effect": True},
            seen_as="lost reply",
            priority=_EARLY,
        ),
        _ON_REQUEST._replace(
            description="the answer to {request} stops halfway",
            fault={"effect": "truncate"},
            only_if=lambda at: at.request.startswith("GET"),
            priority=_EARLY,
        ),
        _ON_REQUEST._replace(
            description="{request} takes effect, and is never answered",
            fault=_HANG | {"after_effect": True},
            tries=1,
        ),
        _ON_REQUEST._replace(
            description="{request} is turned away with status 429",
            aim=Aim.OUTAGE,
            fault=_FAIL | {"status": 429, "headers": {"Retry-After": "5"}, "message": "Too Many Requests"},
            length_s=5,
            tries=1,
        ),
        _ON_REQUEST._replace(
            description="{request} takes effect, and a gateway answers with status 504",
            fault=_FAIL | {"status": 504, "after_effect": True, "message": "Gateway Timeout"},
            only_if=lambda at: not at.request.startswith(("GET", "HEAD")),
            tries=1,
        ),
        _ON_REQUEST._replace(
            description="{request} gets status 503",
            aim=Aim.OUTAGE,
            fault=_FAIL | {"status": 503},
            length_s=60,
            destroys_work=True,
            priority=_LATE,
        ),
    ),
    "process": (
        FaultTemplate(
            "one process of `{where}` on {node} is killed",
            Aim.KILL,
            {"effect": "crash"},
            victims=lambda at: _node(at) | {"programs": [at.request]},
            destroys_work=True,
            tries=2,
            is_chancy=True,
            priority=_EARLY,
        ),
    ),
    "clock": (
        _CLOCK._replace(
            description="the clock of {node} is an hour ahead", fault={"effect": "shift", "by": "1h"}
        ),
        _CLOCK._replace(
            description="the clock of {node} is an hour behind",
            fault={"effect": "shift", "by": "-1h"},
            priority=_LATE,
        ),
    ),
}
