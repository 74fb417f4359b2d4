"""Chooses the requests that faults at the site `http` hit. http_proxy.py applies their effects."""

from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from functools import partial
from typing import NamedTuple

from chaos._hosting.operation import Answer, Attempt, Operation
from chaos._runtime.services.http_proxy import Harm, Proxy
from chaos._runtime.services.network_faults import sides_covered
from chaos._runtime.services.node_faults import row_of
from chaos._runtime.services.sites import HTTP
from chaos._runtime.services.windows import Timed
from chaos._runtime.supervisor.nodes import Flow, Nodes
from chaos._schedulers.login_node import LoginNode
from chaos._units import format_duration

_MOST_KEPT, _MOST_NAMED = 20_000, 3  # requests that are recorded; and that a message lists


class Request(NamedTuple):
    """An HTTP request that a program has made."""

    now: int
    flow: Flow
    line: str  # such as "GET /item/3"


class _Success(Operation):
    """A successful request. As an operation, it opens the windows of faults that come `after` this site."""

    def duration_ns(self, attempt: Attempt) -> int:
        return 0

    def settle(self, answer: Answer) -> None:
        """Does nothing, since nothing waits for this operation."""


def _matches(line: str, patterns: Sequence[str] | None) -> bool:
    """Whether a pattern matches the request line.

    A pattern may leave out the method and the query string. With no patterns (None), every request matches.
    """
    forms = [form for text in (line, line.partition("?")[0]) for form in (text, text.partition(" ")[2])]
    return patterns is None or any(fnmatchcase(form, one.strip()) for form in forms for one in patterns)


class HttpFaults:
    """One run's HTTP faults. With `sees_all`, every connection is read, whether or not a fault aims at it."""

    def __init__(self, faults: Sequence[Timed], nodes: Nodes, host: LoginNode, *, sees_all: bool) -> None:
        self.requests: list[Request] = []
        self._faults, self._nodes, self._host = faults, nodes, host
        self._has_triggers = bool(host.k.sites[HTTP.name].triggers)
        self._sees_all = sees_all or self._has_triggers
        self._proxies: dict[int, Proxy] = {}
        self._first_flows: dict[Timed, Flow] = {}

    def on_flow(self, flow: Flow) -> None:
        # Side 0 is the client, so these faults cover the direction in which requests go.
        faults = [fault for fault in self._faults if flow.is_tcp and 0 in sides_covered(fault.values, flow)]
        for fault in faults:
            self._first_flows.setdefault(fault, flow)
        if faults or (self._sees_all and flow.is_tcp):
            judge = partial(self._judge, flow, faults)
            self._proxies[flow.id] = Proxy(flow, self._nodes, self._call_after, judge, self._succeeded)
            self._nodes.intercept(flow.id)

    def on_written(self, flow: int, side: int, data: bytes) -> None:
        if (proxy := self._proxies.get(flow)) and not proxy.is_done:
            proxy.on_written(side, data)
        else:  # data that was in flight when the proxy stopped intercepting
            # The end of the stream, which is empty data, counts as one byte.
            self._nodes.relay(flow, side, data, len(data) or 1, "stops" if data else "closes")
        if proxy and proxy.is_done:
            del self._proxies[flow]

    def let_go(self) -> None:
        for proxy in self._proxies.values():
            proxy.let_go()

    def _call_after(self, delay_ns: int, action: Callable[[], None]) -> None:
        self._host.call_at(self._host.k.now_ns + delay_ns, action)

    def _succeeded(self) -> None:
        if self._has_triggers:
            self._host.operate(_Success(HTTP.name))

    def _judge(self, flow: Flow, faults: Sequence[Timed], line: str) -> Harm:
        """Offers a request to the faults. Delays add up; of the other faults, only the first applies."""
        if len(self.requests) < _MOST_KEPT:
            self.requests.append(Request(self._host.k.now_ns, flow, line))
        harm = Harm()
        for fault in faults:
            values = fault.values
            if not _matches(line, values["requests"]) or (harm.fault and values["effect"] != "delay"):
                continue
            if (by_ns := fault.selects(row_of(self._host, flow.server))) is None:
                continue
            fault.note(line[:100], f", from {flow.client} to {flow.server}")
            if values["effect"] != "delay":
                harm = harm._replace(fault=values)
            elif values["after_effect"]:
                harm = harm._replace(after_ns=harm.after_ns + by_ns)
            else:
                harm = harm._replace(before_ns=harm.before_ns + by_ns)
        return harm

    def why_idle(self, fault: Timed) -> str:
        """Explains to the user why the fault hit no request."""
        if fault not in self._first_flows:
            return "there was no connection between those nodes"
        between = [one for one in self.requests if 0 in sides_covered(fault.values, one.flow)]
        if not between:
            return (
                f"the {self._first_flows[fault]} carried no plain HTTP/1.x, nor did any other there; "
                "TLS, HTTP/2 and other protocols take only the faults at network"
            )
        if not (matching := [one for one in between if _matches(one.line, fault.values["requests"])]):
            lines = list(dict.fromkeys(one.line[:60] for one in between))
            more = ", ..." * (len(lines) > _MOST_NAMED)
            return f"no request matched; there were {', '.join(lines[:_MOST_NAMED])}{more}"
        times = f"from {format_duration(matching[0].now)} to {format_duration(matching[-1].now)}"
        return f"it picked none of the {len(matching):,} requests that matched, which came {times}"
