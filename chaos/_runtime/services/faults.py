"""Sets up a run's network, HTTP, process, clock and service faults, and passes its events on to them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from chaos._engine.activity import Instant
from chaos._engine.plan import LOST_POWER, FaultPlan
from chaos._runtime.processes.main_command import MAIN, strike_delay_ns
from chaos._runtime.processes.trees import LOGIN, Trees
from chaos._runtime.services.network_faults import NetworkFault
from chaos._runtime.services.node_faults import ClockFault, ProcessFault, pause_services
from chaos._runtime.services.sites import CLOCK, HTTP, NETWORK, PROCESS, SERVICE
from chaos._runtime.services.windows import Timed
from chaos._runtime.supervisor import client as sv
from chaos._runtime.supervisor import events
from chaos._schedulers.login_node import LoginNode

if TYPE_CHECKING:
    from chaos._runtime.services.http_faults import HttpFaults, Request

_MOST_NAMED = 3  # files that the note about a loss of power lists by name
# Python's bytecode files, which that note leaves out. They are written under names such as "a.pyc.1234".
_BYTECODE = ("__pycache__", ".pyc")


def aims_at(faults: Sequence[FaultPlan], *sites: str) -> bool:
    """Whether any fault with a rate above 0 is set on one of the sites, or is triggered by one."""
    return any(
        {*sites} & {*fault.sites, *fault.trigger_sites} for fault in faults if fault.values["rate"] > 0
    )


class NodeFaults:
    """One run's faults at nodes.

    The kernel handles crashes; this adds the other effects, such as power loss.
    """

    def __init__(
        self, supervisor: sv.Supervisor, host: LoginNode, trees: Trees, faults: Sequence[FaultPlan]
    ) -> None:
        self._supervisor, self._host, self._trees, self._plans = supervisor, host, trees, faults
        self._faults: list[Timed] = []
        self._timed: list[Timed] = []  # those that fire by a timer
        self._network: list[NetworkFault] = []
        self._http: HttpFaults | None = None
        # For each fault, a function that says why it has not fired.
        self._idle_reasons: dict[Timed, Callable[[], str]] = {}
        self._without_power: dict[int, str] = {}  # the node, by its resource's row in the kernel
        self.losses: dict[str, list[Instant]] = {}  # by node: what each loss of power undid

    @property
    def requests(self) -> "list[Request]":
        """The HTTP requests that were read."""
        return self._http.requests if self._http else []

    def start(self, services: Sequence[str], length_ns: int, *, reads_http: bool) -> None:
        """Schedules the faults. `length_ns` is the length of a run without faults.

        With `reads_http`, all HTTP requests are recorded, even if no fault aims at them.
        """
        supervisor, host, at_http = self._supervisor, self._host, []
        for index, plan in enumerate(self._plans):
            if not (plan.sites and plan.values["rate"]):
                continue
            site, fault = plan.sites[0], Timed(host, index, plan)
            self._faults.append(fault)
            delay_ns = strike_delay_ns(plan, host.k.seed, length_ns) or 0
            if site == HTTP.name:
                at_http.append(fault)
                continue
            if site == NETWORK.name:
                self._network.append(network := NetworkFault(fault, supervisor.nodes, host))
                self._idle_reasons[fault] = network.why_idle
                fault.schedule(network.strike)
            elif site == PROCESS.name:
                process = ProcessFault(fault, supervisor, host, self._trees)
                self._idle_reasons[fault] = process.why_idle
                fault.schedule(process.strike, delay_ns)
            elif site == CLOCK.name:
                clock = ClockFault(fault, supervisor, host, self._trees.add_node)
                fault.schedule(partial(clock.strike, [LOGIN, *services, *host.node_names]))
            elif site == SERVICE.name and plan.values["effect"] == "hang":
                fault.schedule(partial(pause_services, fault, supervisor, host, services), delay_ns)
            else:
                continue
            self._timed.append(fault)
        if reads_http or aims_at(self._plans, HTTP.name):
            from chaos._runtime.services.http_faults import HttpFaults  # its parser is slow to import

            self._http = HttpFaults(at_http, supervisor.nodes, host, sees_all=reads_http)
            self._idle_reasons |= {fault: partial(self._http.why_idle, fault) for fault in at_http}

    def follow(self) -> None:
        """Updates the timed faults. Call it after each step of the kernel."""
        for fault in self._timed:
            fault.follow()

    def on_flow(self, event: events.FlowOpened) -> None:
        for fault in self._network:
            fault.on_flow(event.flow)
        if self._http:
            self._http.on_flow(event.flow)
        self._supervisor.nodes.start(event.flow.id)

    def on_written(self, event: events.Written) -> None:
        assert self._http
        self._http.on_written(event.flow, event.side, event.data)

    def went_down(self, row: int, cause: str) -> None:
        if cause == LOST_POWER:
            name = str(self._host.entries.resources.name(row))
            node = self._without_power[row] = LOGIN if name == MAIN.name else name
            self._trees.add_node(node)
            unsynced = self._supervisor.nodes.set_power(node, False)
            if names := [path for path in unsynced if not any(part in path for part in _BYTECODE)]:
                more = f" and {len(names) - _MOST_NAMED:,} more" * (len(names) > _MOST_NAMED)
                words = f"loses unsynced changes to {', '.join(names[:_MOST_NAMED])}{more}"
                self.losses.setdefault(node, []).append(
                    Instant(self._host.k.now_ns, words, True, tuple(names))
                )
                self._host.k.note(-1, -1, f"node {node} {words}")

    def came_up(self, row: int) -> None:
        if node := self._without_power.pop(row, None):
            self._supervisor.nodes.set_power(node, True)

    def end(self) -> None:
        """Ends all faults, so that none hits a later step such as `accept`. Crashed services stay down."""
        self._network.clear()
        self._supervisor.nodes.heal()
        if self._http:
            self._http.let_go()
        if LOGIN in self._without_power.values():
            self._supervisor.nodes.set_power(LOGIN, True)

    def first_targets(self) -> dict[str, str]:
        return {fault.plan.name: fault.first_target for fault in self._faults if fault.first_target}

    def why_idle(self) -> dict[str, str]:
        """For each fault that has not fired, the reason, if that is known."""
        return {fault.plan.name: why() for fault, why in self._idle_reasons.items() if not fault.hits}
