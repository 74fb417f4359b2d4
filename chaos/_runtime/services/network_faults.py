"""The faults at `network`. They select flows: TCP connections, or the datagrams between two ports."""

import random
from functools import partial

from chaos._core.base.draws import stream_key
from chaos._runtime.services.node_faults import row_of
from chaos._runtime.services.windows import Timed
from chaos._runtime.supervisor.nodes import BOTH_WAYS, Flow, Nodes
from chaos._schedulers.login_node import LoginNode
from chaos._settings import Table
from chaos._units import format_duration


def sides_covered(values: Table, flow: Flow) -> tuple[int, ...]:
    """The sides of the flow (0 is the client, 1 the server) whose outgoing packets the fault covers.

    A side matches if it sends from a node in `from` to one in `to`. Without `one_way`, one match covers both.
    """
    ends = flow.client, flow.server
    forward = tuple(
        side
        for side in BOTH_WAYS
        if ends[side] in (values["from"] or ends) and ends[1 - side] in (values["to"] or ends)
    )
    return forward if values["one_way"] or not forward else BOTH_WAYS


class NetworkFault:
    """One fault at `network`. It is offered the flows that are open when it is due, and each new flow."""

    def __init__(self, fault: Timed, nodes: Nodes, host: LoginNode) -> None:
        self._fault, self._nodes, self._host = fault, nodes, host
        self._effect = fault.values["effect"]
        self._random = random.Random(stream_key(host.k.seed, f"network.{fault.plan.name}"))
        self._first_ns: int | None = None  # when a flow between its nodes first opened
        self._met = 0  # how many flows it was offered while its window was open
        # A `hang` with a window and no `nth` hits only the connections that are open when the window opens.
        self._takes_new = (
            self._effect != "hang" or fault.values["during"] is None or bool(fault.values["nth"])
        )

    def _sides(self, flow: Flow) -> tuple[int, ...]:
        """The sides whose packets the fault hits. `fail` applies only if it covers the client's side."""
        sides = sides_covered(self._fault.values, flow) if flow.client != flow.server else ()
        return sides if self._effect != "fail" or 0 in sides else ()

    def strike(self) -> None:
        """Offers the fault the open flows, unless it has `nth` or `above`, which count only new ones."""
        if self._fault.values["nth"] or self._fault.values["above"]:
            return
        flows = [flow for flow in self._nodes.flows() if self._sides(flow)]
        if self._fault.values["every"]:
            self._random.shuffle(flows)
        for flow in flows:
            self._offer(flow)

    def on_flow(self, flow: Flow) -> None:
        if not self._sides(flow):
            return
        if self._first_ns is None:
            self._first_ns = self._host.k.now_ns
        if self._takes_new:
            self._offer(flow)

    def _offer(self, flow: Flow) -> None:
        fault = self._fault
        self._met += fault.is_open
        if (by_ns := fault.selects(row_of(self._host, flow.server))) is None:
            return
        fault.note(f"the {flow}")
        apply = partial(self._apply, flow, by_ns, fault.until_ns)
        if fault.values["into"]:
            self._host.call_at(self._host.k.now_ns + fault.values["into"], apply)
        else:
            apply()

    def _apply(self, flow: Flow, by_ns: int, until_ns: int) -> None:
        if self._effect == "fail":
            self._nodes.refuse(flow.id, until_ns)
        elif self._effect == "delay":
            self._nodes.delay(flow.id, self._sides(flow), by_ns, until_ns)
        elif self._effect == "drop":
            self._nodes.lose(flow.id, self._sides(flow), until_ns)
        else:  # `hang`: the packets are lost for good
            self._nodes.lose(flow.id, self._sides(flow))

    def why_idle(self) -> str:
        """Explains to the user why the fault hit no flow."""
        if self._met:
            return f"its selectors picked none of the {self._met:,} connections between those nodes"
        if self._first_ns is None:
            return "there was no connection between those nodes, and a node's own traffic crosses no network"
        when = "as its window opened" if not self._takes_new else "in its window"
        first, last = format_duration(self._first_ns), format_duration(self._host.k.now_ns)
        return (
            f"no connection between those nodes was open {when}; "
            f"the first came at {first}, and the run ended at {last}"
        )
