"""The faults that pause a service, shift a node's clock, or kill or pause one process."""

import random
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import partial

from chaos._core.base.draws import stream_key
from chaos._runtime.processes.main_command import MAIN
from chaos._runtime.processes.trees import LOGIN, Trees
from chaos._runtime.services.windows import Timed
from chaos._runtime.supervisor import client as sv
from chaos._schedulers.login_node import LoginNode
from chaos._units import SECOND_NS, format_duration

_FIRST_PAUSE_NS = SECOND_NS // 100  # the wait before looking for a process again; it doubles each time
# The search for a process ends once the wait between two looks has grown to this.
_LOOKS_FOR_NS = 3_600 * SECOND_NS
_MOST_NAMED = 3  # command lines that a message lists


def row_of(host: LoginNode, node: str) -> int:
    """The node's row among the kernel's resources."""
    return host.entries.resources.row(MAIN.name if node == LOGIN else node)


def _named(fault: Timed, nodes: Sequence[str]) -> Iterator[str]:
    """The nodes that the fault's `resources` select. There, the login node is called "main"."""
    wanted = fault.values["resources"]
    return (node for node in nodes if wanted is None or (MAIN.name if node == LOGIN else node) in wanted)


def pause_services(fault: Timed, supervisor: sv.Supervisor, host: LoginNode, nodes: Sequence[str]) -> None:
    """Pauses each node that the fault selects (1), and resumes it (-1) when the fault's window closes."""
    for node in _named(fault, nodes):
        if fault.selects(row_of(host, node)) is not None:
            supervisor.nodes.pause(node, 1)
            fault.at_end(partial(supervisor.nodes.pause, node, -1))


class ClockFault:
    """One fault that shifts nodes' clocks. Windows that overlap shift a clock only once."""

    def __init__(self, fault: Timed, supervisor: sv.Supervisor, host: LoginNode, add: Callable[[str], None]):
        self._fault, self._nodes, self._host, self._add = fault, supervisor.nodes, host, add
        self._by_ns = int(fault.values["by"].a)  # `by` is a fixed distribution, and `a` is its value
        self._shifted: list[str] = []

    def strike(self, nodes: Sequence[str]) -> None:
        for node in () if self._shifted else _named(self._fault, nodes):
            if self._fault.selects(row_of(self._host, node)) is not None:
                self._add(node)
                self._nodes.shift_clock(node, self._by_ns)
                self._shifted.append(node)
        self._fault.at_end(self._end)

    def _end(self) -> None:
        while self._shifted and not self._fault.is_open:
            self._nodes.shift_clock(self._shifted.pop(), -self._by_ns)


class ProcessFault:
    """One fault that kills or pauses a process.

    If no process matches, it looks again with exponential back-off, while its window is open.
    """

    def __init__(self, fault: Timed, supervisor: sv.Supervisor, host: LoginNode, trees: Trees) -> None:
        self._fault, self._supervisor, self._host, self._trees = fault, supervisor, host, trees
        self._random = random.Random(stream_key(host.k.seed, f"process.{fault.plan.name}"))
        # The command lines that `programs` did not match, as an ordered set.
        self._passed_over: dict[str, None] = {}

    def strike(self, pause_ns: int = _FIRST_PAUSE_NS) -> None:
        fault, host, nodes = self._fault, self._host, self._supervisor.nodes
        if not fault.is_open:
            return
        if not (victims := list(self._victims())):
            if pause_ns < _LOOKS_FOR_NS and host.k.now_ns + pause_ns < fault.until_ns:
                host.call_at(host.k.now_ns + pause_ns, partial(self.strike, 2 * pause_ns))
            return
        victim = self._random.choice(victims)
        node = self._trees.node_of(victim.tree)
        if fault.selects(row_of(host, node)) is None:
            return
        fault.note(f"`{' '.join(victim.argv)[:70]}` in {victim.tree}")
        if fault.values["effect"] == "crash":
            nodes.kill_process(victim.pid)
        else:
            nodes.pause_process(victim.pid, 1)
            fault.at_end(partial(nodes.pause_process, victim.pid, -1))

    def _victims(self) -> Iterator[sv.Wait]:
        """Yields the processes on the fault's nodes that match its `programs`.

        Those that have children, and the stubs of intercepted commands, are left out.
        """
        patterns = self._fault.values["programs"] or ("*",)
        for one in self._supervisor.waits():
            if (
                one.has_children
                or one.command
                or not any(_named(self._fault, [self._trees.node_of(one.tree)]))
            ):
                continue
            if not one.argv or one.argv[0].endswith("chaos-supervisor"):  # it has not yet exec'd its program
                continue
            line = " ".join(one.argv).strip()
            names = (
                line,
                line.removeprefix(one.argv[0].rpartition("/")[0] + "/"),
                one.argv[0].rpartition("/")[2],
            )
            if any(fnmatchcase(name, pattern) for name in names for pattern in patterns):
                yield one
            else:
                self._passed_over[f"`{line[:60]}`"] = None

    def why_idle(self) -> str:
        if self._passed_over:
            others = ", ".join([*self._passed_over][:_MOST_NAMED])
            return f"no process without children matched; there were {others}"
        return f"no process was running there when it was due, by {format_duration(self._host.k.now_ns)}"
