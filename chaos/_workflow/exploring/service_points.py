"""Finds the injection points of a run's services: at their nodes, links, HTTP requests and workers."""

import bisect
import glob
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase

from chaos._engine.fault_templates import InjectionPoint, masked
from chaos._runtime.processes.trees import LOGIN
from chaos._runtime.supervisor.client import Wait
from chaos._runtime.supervisor.nodes import Traffic
from chaos._runtime.world import World

# How long after a side effect or a message a point lies. It is short enough that the fault comes before the
# script's end is noticed, and before most other events.
SOON_NS = 400_000
_TIMES = 12  # how many points each node gets, evenly spread over the run


class ServicePoints:
    """The injection points of the services in one finished run.

    `services` maps each node to the name of its service. Similar nodes, links or requests form a family, and
    `explore` tries every fault template on each family.
    """

    def __init__(self, world: World, services: Mapping[str, str], writes: set[tuple[int, str]]) -> None:
        """`writes` has pairs of a time in nanoseconds and the node that changed a file then."""
        self._world, self._writes = world, writes
        self._families = {LOGIN: LOGIN, **services}
        self._began_ns, self._end_ns = world.command_began_ns, world.kernel.now_ns
        self._requests = world.node_faults.requests
        self._sends = [
            one
            for one in world.supervisor.nodes.traffic()
            if one.kind == "data" and one.sender != one.receiver and one.now >= self._began_ns
        ]

    def all(self) -> Iterator[InjectionPoint]:
        yield from self._of_nodes()
        yield from self._of_links()
        yield from self._of_requests()
        yield from self._of_workers()

    def _family(self, *nodes: str) -> str:
        return " to ".join(self._families.get(node, "a job") for node in nodes)

    def _of_nodes(self) -> Iterator[InjectionPoint]:
        """Points just after a node has sent or received something, when it most likely has work in hand."""
        times: dict[str, list[int]] = defaultdict(list)
        peers: dict[str, set[str]] = defaultdict(set)
        for send in self._sends:
            for node, peer in ((send.sender, send.receiver), (send.receiver, send.sender)):
                times[node].append(send.now)
                peers[node].add(peer)
        step_ns = (self._end_ns - self._began_ns) // (_TIMES + 1)
        for node in self._families if len(self._families) > 1 else ():
            # The nodes from which a partition would separate this one. The login node is left out, so that
            # clients there still reach this node while the other services think it dead.
            others = " ".join(sorted(peers[node] - {LOGIN})) if LOGIN in peers[node] else ""
            for due_ns in (self._began_ns + step_ns * number for number in range(1, _TIMES + 1)):
                # Move the point back to just after the node's last traffic, if it had any since the previous
                # point.
                place = bisect.bisect(times[node], due_ns)
                last_ns = times[node][place - 1] if place else -step_ns
                time_ns = last_ns + SOON_NS if last_ns > due_ns - step_ns else due_ns
                yield InjectionPoint(time_ns, "service", family=self._family(node), node=node, peer=others)

    def _of_links(self) -> Iterator[InjectionPoint]:
        """Points just before each send.

        A send that follows a change to a file likely acknowledges that change.
        """
        http = {request.flow.id for request in self._requests}
        # The first traffic of each connection, whose sender is the client.
        firsts = {one.flow: one for one in reversed(self._world.supervisor.nodes.traffic())}
        for send in self._sends:
            yield InjectionPoint(
                max(send.now - 1_000, 0),  # a microsecond earlier
                "network",
                family=self._family(send.sender, send.receiver),
                group=_sort_of(send),
                rank=(send.now, send.sender) not in self._writes,  # 0, which is tried first, after a change
                node=send.sender,
                peer=send.receiver,
                request="http" * (send.flow in http),
                is_from_client=firsts[send.flow].sender == send.sender,
                # See `InjectionPoint.held_at`: this data was sent at the instant that the connection opened.
                held_at="network" * (firsts[send.flow].now == send.now),
            )

    def _of_requests(self) -> Iterator[InjectionPoint]:
        """A point at each HTTP request, numbered among those on its link that match the same pattern."""
        earlier: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)  # for each link, by pattern
        patterns = dict.fromkeys(_pattern_of(request.line) for request in self._requests)
        for now, flow, line in self._requests:
            counts, pattern = earlier[flow.client, flow.server], _pattern_of(line)
            plain = line.partition("?")[0]  # the method and the path, without the query
            counts.update(one for one in patterns if fnmatchcase(plain, one))
            if now >= self._began_ns:
                yield InjectionPoint(
                    now,
                    "http",
                    nth=counts[pattern],
                    where=f" ({plain}, number {counts[pattern]} of those from {flow.client})",
                    family=f"{pattern} from {self._family(flow.client, flow.server)}",
                    group=masked(plain),
                    node=flow.client,
                    peer=flow.server,
                    request=pattern,
                )

    def _of_workers(self) -> Iterator[InjectionPoint]:
        """A point for each sort of worker process, in each of the samples of the run's processes."""
        for time_ns, waits in self._world.process_samples:
            for tree, line in _workers(waits) if time_ns >= self._began_ns else ():
                # Workers are told apart by the start of their command line.
                node, start = self._world.trees.node_of(tree), line[:40]
                family, pattern = f"{masked(start)} on {self._family(node)}", f"{glob.escape(start)}*"
                yield InjectionPoint(
                    time_ns, "process", where=start, family=family, node=node, request=pattern
                )


def _sort_of(send: Traffic) -> str:
    """A key for the message's type: its port and size class, since one type has similar sizes.

    The size is squared so that each class spans a factor of about 1.4, and not of 2.
    """
    return f"{send.port} {(send.size**2).bit_length()}"


def _pattern_of(line: str) -> str:
    """A glob for similar requests: the method and the path's first segment, unless that holds an id."""
    method, _, path = line.partition("?")[0].partition(" ")
    first, slash, _ = path.removeprefix("/").partition("/")
    return f"{method} /*" if masked(first) != first else f"{method} /{glob.escape(first)}{'/*' * bool(slash)}"


def _workers(waits: Sequence[Wait]) -> list[tuple[str, str]]:
    """The trees and command lines of pools' worker processes, whose death a parent should notice.

    A worker has no children and is not a simulated command. It shares its command line with another process
    of its tree, as after a fork, or was started by Python's `multiprocessing` (`spawn_main`).
    """
    lines = Counter((one.tree, " ".join(one.argv)) for one in waits)
    leaves = dict.fromkeys(
        (one.tree, " ".join(one.argv)) for one in waits if not (one.has_children or one.command)
    )
    return [
        (tree, line)
        for tree, line in leaves
        if (lines[tree, line] > 1 or "spawn_main" in line) and not line.startswith("sleep")
    ]
