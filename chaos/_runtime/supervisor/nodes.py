"""The client's interface to the supervisor's nodes and network. node_requests.c serves it."""

from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

from chaos._runtime.supervisor.wire import NEVER, Reply, numbers

TrafficKind = Literal["connect", "data", "reset", "lost"]
Then = Literal["goes on", "closes", "stops"]  # see `Nodes.relay`
# The node of processes that work for the simulator. No service can have this name, and no fault strikes it.
OWN_NODE = "chaos-sim.internal"
BOTH_WAYS = (0, 1)  # both sides of a `Flow`
_Request, _Change, _Relay = numbers("RequestKind"), numbers("FlowChange"), numbers("RelayEnd")
_TRAFFIC_KINDS: list[TrafficKind] = ["connect", "data", "reset", "lost"]
_THEN = {"goes on": _Relay.GOES_ON, "closes": _Relay.CLOSES, "stops": _Relay.STOPS}


class Flow(NamedTuple):
    """A TCP connection, or the datagrams between two ports. The client is side 0, and the server side 1."""

    id: int
    client: str  # the node that began it
    server: str
    port: int  # the server's
    is_tcp: bool
    heard_ns: int = 0  # when a packet last got through
    is_cut: bool = False  # packets are being lost, or one end has gone without the other's knowing

    def __str__(self) -> str:
        return (
            f"{'connection' if self.is_tcp else 'datagrams'} from {self.client} to {self.server}:{self.port}"
        )


def take_flow(reply: Reply) -> Flow:
    """Reads a flow from the next fields of the reply."""
    return Flow(reply.number(), reply.text(), reply.text(), reply.number(), bool(reply.number()))


class Traffic(NamedTuple):
    """What one side of a flow sent at one instant."""

    now: int
    kind: TrafficKind
    flow: int
    sender: str
    receiver: str
    port: int  # the server's
    size: int


class Nodes:
    """The supervisor's nodes, by name. Each gets an address when it is added, or when a tree starts on it."""

    def __init__(self, send: Callable[..., None], ask: Callable[..., tuple[int, Reply]]) -> None:
        self._send, self._ask = send, ask
        self._known: set[str] = set()

    def add(
        self,
        names: Iterable[str],
        *,
        are_services: bool = False,
        share_files: bool = False,
        sees_hidden_files: bool = False,
    ) -> None:
        """Adds nodes.

        With `are_services`, each gets a loopback interface of its own. With `share_files`, they act as
        clients of a network file system: closing a file syncs it, so that a loss of power cannot undo it.
        With `sees_hidden_files`, they see a new file at once, even while a fault hides it from other nodes.
        """
        for name in names:
            if name not in self._known:
                self._known.add(name)
                self._send(_Request.NODE, name, are_services, share_files, sees_hidden_files)

    def set_power(self, node: str, is_on: bool) -> list[str]:
        """Switches a node on or off, and returns the names of the files that lose unsynced changes.

        A node that is switched off also loses its connections. The caller must then kill its process trees.
        """
        return list(dict.fromkeys(self._ask(_Request.POWER, node, is_on)[1].texts()))

    def pause(self, node: str, change: Literal[1, -1]) -> None:
        """Begins (1) or ends (-1) a pause of the node's processes. It still acknowledges TCP packets."""
        self._send(_Request.PAUSE_NODE, node, change)

    def pause_process(self, pid: int, change: Literal[1, -1]) -> None:
        self._send(_Request.PAUSE_PROCESS, pid, change)

    def kill_process(self, pid: int) -> None:
        self._send(_Request.KILL_PROCESS, pid)

    def shift_clock(self, node: str, by_ns: int) -> None:
        self._send(_Request.SHIFT_CLOCK, node, by_ns)

    def heal(self) -> None:
        """Ends every pause, clock shift and network fault. New flows no longer cause a `FlowOpened`."""
        self._send(_Request.HEAL)

    def flows(self) -> list[Flow]:
        """The open flows that `OWN_NODE` did not begin, oldest first."""
        reply, flows = self._ask(_Request.FLOWS)[1], []
        while reply:
            flows.append(take_flow(reply)._replace(heard_ns=reply.number(), is_cut=bool(reply.number())))
        return [flow for flow in flows if flow.client != OWN_NODE]

    def traffic(self) -> list[Traffic]:
        """The traffic in order, as far as the supervisor keeps it. It is empty without `records_traffic`."""
        reply, rows = self._ask(_Request.TRAFFIC)[1], []
        while reply:
            now, kind, flow = reply.number(), _TRAFFIC_KINDS[reply.number()], reply.number()
            rows.append(Traffic(now, kind, flow, reply.text(), reply.text(), reply.number(), reply.number()))
        return [row for row in rows if OWN_NODE not in (row.sender, row.receiver)]

    def start(self, flow: int) -> None:
        """Lets a new flow go ahead, in answer to its `FlowOpened`. Apply any faults to the flow first."""
        self._change(flow, _Change.START)

    def lose(self, flow: int, sides: Iterable[int], until_ns: int = NEVER) -> None:
        """Drops all that these sides send, until that time."""
        self._change(flow, _Change.LOSE, sides, until_ns)

    def delay(self, flow: int, sides: Iterable[int], by_ns: int, until_ns: int = NEVER) -> None:
        self._change(flow, _Change.DELAY, sides, until_ns, by_ns)

    def refuse(self, flow: int, until_ns: int = NEVER) -> None:
        """Resets a connection at both ends, or refuses a new one. Datagrams come back as unreachable."""
        self._change(flow, _Change.REFUSE, BOTH_WAYS, until_ns)

    def intercept(self, flow: int) -> None:
        """Diverts what the programs write to a new connection into `Written` events."""
        self._change(flow, _Change.RELAY)

    def relay(self, flow: int, side: int, data: bytes = b"", taken: int = 0, then: Then = "goes on") -> None:
        """Sends data on behalf of that side, and frees `taken` bytes of its send buffer.

        On an intercepted flow, the bytes of a `Written` event stay in the writer's send buffer until they are
        `taken`; the end of the stream counts as one byte. `then` says what follows the data: the interception
        "goes on", the stream "closes", or the interception "stops" and the program's bytes pass directly.
        """
        self._send(_Request.RELAY, flow, side, taken, _THEN[then], data)

    def repeat(self, flow: int, data: bytes) -> None:
        """Sends data to the flow's server on a new connection from its client. Nobody reads the answer."""
        self._send(_Request.RELAY, flow, 0, 0, _Relay.COPIES, data)

    def _change(
        self, flow: int, change: int, sides: Iterable[int] = BOTH_WAYS, until_ns: int = 0, by_ns: int = 0
    ) -> None:
        self._send(_Request.CHANGE_FLOW, flow, change, sum(1 << side for side in sides), until_ns, by_ns)
