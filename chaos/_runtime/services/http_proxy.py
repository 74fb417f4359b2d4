"""A proxy in the middle of one connection, which applies the faults to its requests.

Traffic that no fault hits is forwarded byte for byte. Pipelined requests reach the server one at a time.
The proxy is a coroutine made of generators. Those that return a bool say whether more requests can follow.
"""

from collections.abc import Callable, Generator
from typing import NamedTuple

import h11

from chaos._runtime.services.http_messages import NotHttp, Reader, answer, has_header, is_last
from chaos._runtime.supervisor.nodes import Flow, Nodes, Then
from chaos._settings import Table
from chaos._units import SECOND_NS

_CLIENT, _SERVER = 0, 1
# How long to wait for the rest of a first line, before deciding that the protocol is not HTTP.
_FIRST_LINE_TIMEOUT_NS = SECOND_NS // 1000
Steps = Generator[None, None, None]  # it yields whenever it must wait


class Harm(NamedTuple):
    """The combined effect of the faults on one request."""

    before_ns: int = 0  # its delay on the way to the server
    after_ns: int = 0  # the delay of its answer
    fault: Table | None = None  # the first fault that is not a delay


class Proxy:
    """Proxies one connection.

    It calls `judge(line)` for each request, and `on_success` for a status < 400.
    """

    def __init__(
        self,
        flow: Flow,
        nodes: Nodes,
        call_after: Callable[[int, Callable[[], None]], object],
        judge: Callable[[str], Harm],
        on_success: Callable[[], None],
    ) -> None:
        self._flow, self._nodes, self._call_after = flow, nodes, call_after
        self._judge, self._on_success = judge, on_success
        self._is_asleep = False
        self.is_done = False  # once set, the supervisor carries the rest by itself
        self._readers = Reader(), Reader()
        self._steps = self._serve()

    def on_written(self, side: int, data: bytes) -> None:
        self._readers[side].add(data)
        self._advance()

    def _advance(self) -> None:
        try:
            if not self.is_done:
                next(self._steps)
        except (StopIteration, NotHttp):
            self.let_go()

    def let_go(self) -> None:
        """Stops proxying: forwards the buffered bytes, and lets later traffic pass untouched."""
        if self.is_done:
            return
        self.is_done = True
        for side, reader in enumerate(self._readers):
            self._pass(side, reader.rest(), "stops")
            if reader.is_closed:
                # The end of the stream counts as one byte.
                self._nodes.relay(self._flow.id, side, taken=1, then="closes")

    def _pass(self, side: int, raw: bytes, then: Then = "goes on") -> None:
        self._nodes.relay(self._flow.id, side, raw, len(raw), then)

    def _swallow(self, side: int, raw: bytes) -> None:
        """Takes the bytes from that side's send buffer without forwarding them."""
        self._nodes.relay(self._flow.id, side, taken=len(raw))

    def _answer(self, data: bytes, *, closes: bool) -> None:
        self._nodes.relay(self._flow.id, _SERVER, data, then="closes" if closes else "goes on")

    def _sleep(self, delay_ns: int) -> Steps:
        def wake() -> None:
            self._is_asleep = False
            self._advance()

        self._is_asleep = delay_ns > 0
        if self._is_asleep:
            self._call_after(delay_ns, wake)
        while self._is_asleep:
            yield

    def _next(self, side: int) -> Generator[None, None, tuple[h11.Event, bytes]]:
        while (found := self._readers[side].next()) is None:
            yield
        return found

    def _serve(self) -> Steps:
        client, server = self._readers
        while True:
            while not (client or server or client.is_closed or server.is_closed):
                yield
            if client and client.starts_request() is None:
                yield from self._sleep(_FIRST_LINE_TIMEOUT_NS)
            # It is not HTTP, or is over, if the server speaks or closes first, or no request begins.
            if server or server.is_closed or not client.starts_request():
                return
            client.begin()
            request, raw = yield from self._next(_CLIENT)
            assert isinstance(request, h11.Request)
            harm = self._judge(f"{request.method.decode()} {request.target.decode('latin-1')}")
            yield from self._sleep(harm.before_ns)
            fault = harm.fault
            if fault and fault["effect"] in ("fail", "drop", "hang") and not fault["after_effect"]:
                goes_on = yield from self._turn_away(request, raw, fault)
            else:
                goes_on = yield from self._exchange(request, raw, harm)
            if not goes_on:
                return

    def _ignore_the_rest(self) -> Generator[None, None, bool]:
        """Discards all traffic until the client closes, and then closes the connection."""
        while True:
            for side, reader in enumerate(self._readers):
                self._swallow(side, reader.rest())
            if self._readers[_CLIENT].is_closed:
                self._answer(b"", closes=True)
                return False
            yield

    def _fail(self, request: h11.Request, fault: Table, closes: bool) -> Generator[None, None, bool]:
        """Finishes a request that meets `fail`, `drop` or `hang`.

        Returns whether more requests can follow.
        """
        if fault["effect"] == "fail" or fault["silent"]:
            headers = [(name.encode(), value.encode()) for name, value in (fault["headers"] or {}).items()]
            status, body = fault["status"] or (200 if fault["silent"] else 503), fault["message"] or ""
            self._answer(answer(request, status, headers, body.encode(), closes=closes), closes=closes)
            if not closes:
                return True
        elif fault["effect"] == "drop":
            self._answer(b"", closes=True)
        return (yield from self._ignore_the_rest())

    def _turn_away(self, request: h11.Request, raw: bytes, fault: Table) -> Generator[None, None, bool]:
        """Fails a request before the server sees it.

        The request's body is read first, unless the client waits for "100 Continue" before it sends that.
        """
        self._swallow(_CLIENT, raw)
        asks_first = has_header(request, b"expect", b"100-continue")
        event: h11.Event = request
        while not (asks_first or isinstance(event, h11.EndOfMessage)):
            event, raw = yield from self._next(_CLIENT)
            self._swallow(_CLIENT, raw)
        return (yield from self._fail(request, fault, asks_first or is_last(request)))

    def _upload(self, raw: bytes, copy: list[bytes] | None) -> Steps:
        """Forwards the request, whose head is `raw`. Under a `duplicate` fault, `copy` gets its bytes."""
        event = None
        while True:
            self._pass(_CLIENT, raw)
            if copy is not None:
                copy.append(raw)
            if isinstance(event, h11.EndOfMessage):
                break
            event, raw = yield from self._next(_CLIENT)

    def _exchange(self, request: h11.Request, raw: bytes, harm: Harm) -> Generator[None, None, bool]:
        """Relays a request and its answer side by side, since the server may answer early."""
        client = self._readers[_CLIENT]
        copy: list[bytes] | None = [] if harm.fault and harm.fault["effect"] == "duplicate" else None
        upload, download = self._upload(raw, copy), self._download(request, harm, copy)
        is_uploaded = has_told_of_close = False
        self._readers[_SERVER].begin(request)
        while True:
            is_uploaded = is_uploaded or next(upload, True) is True
            if is_uploaded and client.is_closed and not client and not has_told_of_close:
                has_told_of_close = True
                self._nodes.relay(self._flow.id, _CLIENT, then="closes")
            try:
                next(download)
            except StopIteration as end:
                if end.value:
                    yield from upload
                return bool(end.value)
            yield

    def _download(
        self, request: h11.Request, harm: Harm, copy: list[bytes] | None
    ) -> Generator[None, None, bool]:
        """Forwards the response, or applies `harm` to it. A `copy` is sent to the server a second time."""
        head, raw = yield from self._next(_SERVER)
        while isinstance(head, h11.InformationalResponse):
            self._pass(_SERVER, raw)
            if head.status_code == 101:  # a switch of protocol, such as to WebSocket
                return False
            head, raw = yield from self._next(_SERVER)
        assert isinstance(head, h11.Response)
        if head.status_code < 400:
            self._on_success()
        if copy is not None:
            self._nodes.repeat(self._flow.id, b"".join(copy))
        yield from self._sleep(harm.after_ns)
        if harm.fault is None or copy is not None or request.method == b"CONNECT":
            self._pass(_SERVER, raw)
            event: h11.Event = head
            while request.method != b"CONNECT" and not isinstance(event, h11.EndOfMessage):
                event, raw = yield from self._next(_SERVER)
                self._pass(_SERVER, raw)
            return request.method != b"CONNECT"
        self._swallow(_SERVER, raw)
        if harm.fault["effect"] in ("drop", "hang") and not harm.fault["silent"]:
            return (yield from self._fail(request, harm.fault, True))
        return (yield from self._damage(request, head, raw, harm.fault))

    def _damage(
        self, request: h11.Request, head: h11.Response, raw_head: bytes, fault: Table
    ) -> Generator[None, None, bool]:
        """Reads the answer's whole body, and gives the client a damaged one."""
        raws, body = [], []
        event: h11.Event = head
        while not isinstance(event, h11.EndOfMessage):
            event, raw = yield from self._next(_SERVER)
            self._swallow(_SERVER, raw)
            raws.append(raw)
            body += [bytes(event.data)] if isinstance(event, h11.Data) else []
        closes = is_last(request) or is_last(head) or self._readers[_SERVER].is_closed
        if fault["effect"] in ("fail", "drop"):
            return (yield from self._fail(request, fault, closes))
        headers = head.headers.raw_items()
        if fault["effect"] == "corrupt":
            headers = [pair for pair in headers if pair[0].lower() != b"content-encoding"]
            data = answer(request, head.status_code, headers, str(fault["value"]).encode(), closes=closes)
        elif fault["silent"]:  # the stated length matches the cut body, as from a faulty proxy
            data = answer(request, head.status_code, headers, _cut(body, fault["keep"]), closes=closes)
        else:
            data, closes = raw_head + _cut(raws, fault["keep"]), True
        self._answer(data, closes=closes)
        return not closes or (yield from self._ignore_the_rest())


def _cut(parts: list[bytes], share: float) -> bytes:
    whole = b"".join(parts)
    return whole[: int(len(whole) * share)]
