"""Parses HTTP/1.x messages from a stream of bytes, and builds the responses that faults inject."""

import re
from collections import deque
from collections.abc import Iterable
from http import HTTPStatus
from itertools import islice

import h11

_LONGEST_HEAD = 2**20
_FEED = 2**16  # bytes fed at a time; few, since the parser copies its remaining input at each event
_MOST_PIECES = 64  # `starts_request` joins at most this many pieces of input, so that it stays cheap
# A whole request line, and any prefix of one.
_FIRST_LINE = re.compile(rb"[\r\n]*[A-Z-]+ [!-~\x80-\xff]+ HTTP/1\.[01]\r?\n")
_START_OF_FIRST_LINE = re.compile(rb"[\r\n]*([A-Z-]+( [!-~\x80-\xff]*( [HTP/1.0\r]*)?)?)?")
_FRAMING = (b"content-length", b"transfer-encoding", b"connection")

Head = h11.Request | h11.Response | h11.InformationalResponse
Headers = Iterable[tuple[bytes, bytes]]


class NotHttp(Exception):
    """The bytes are of another protocol, or break the rules of this one."""


class Reader:
    """Parses one direction of a connection. It gives each parser event with the exact bytes that made it."""

    def __init__(self) -> None:
        self.is_closed = False  # the program has closed its end for writing
        self._waiting: deque[bytes] = deque()
        self._fed = b""  # bytes given to the parser, and not yet part of an event
        self._parser: h11.Connection | None = None

    def add(self, data: bytes) -> None:
        self.is_closed |= not data
        self._waiting += (data[at : at + _FEED] for at in range(0, len(data), _FEED))

    def __bool__(self) -> bool:
        return bool(self._fed or self._waiting)

    def rest(self) -> bytes:
        """Takes all that has not been parsed."""
        rest = b"".join((self._fed, *self._waiting))
        self._fed, self._parser = b"", None
        self._waiting.clear()
        return rest

    def starts_request(self) -> bool | None:
        """Whether the bytes begin an HTTP request, or None if more are needed to tell."""
        start = b"".join((self._fed, *islice(self._waiting, _MOST_PIECES)))[:_FEED]
        return True if _FIRST_LINE.match(start) else None if _START_OF_FIRST_LINE.fullmatch(start) else False

    def begin(self, request: h11.Request | None = None) -> None:
        """Prepares for the next message: a request if `request` is None, and otherwise the answer to it."""
        self._parser = h11.Connection(h11.CLIENT if request else h11.SERVER, _LONGEST_HEAD)
        if request:
            # h11 parses a response only after it has sent a request, so give it a stand-in. Only the method
            # and an Upgrade header affect how the response is read.
            upgrade = [header for header in request.headers if header[0] == b"upgrade"]
            self._parser.send(
                h11.Request(method=request.method, target="/", headers=[(b"host", b"x"), *upgrade])
            )
            self._parser.send(h11.EndOfMessage())
        self._waiting.extendleft([self._fed] * bool(self._fed))
        self._fed = b""

    def next(self) -> tuple[h11.Event, bytes] | None:
        """The next event and its bytes, or None if more input is needed. Raises NotHttp."""
        assert self._parser
        try:
            while not isinstance(event := self._parser.next_event(), h11.Event):
                if not (self._waiting or self.is_closed):
                    return None
                data = self._waiting.popleft() if self._waiting else b""
                self._fed += data
                self._parser.receive_data(data)
        except h11.RemoteProtocolError as error:
            raise NotHttp from error
        if isinstance(event, h11.ConnectionClosed):
            raise NotHttp
        used = len(self._fed) - len(self._parser.trailing_data[0])
        raw, self._fed = self._fed[:used], self._fed[used:]
        return event, raw


def has_header(head: Head, name: bytes, word: bytes) -> bool:
    return any(key == name and word in value.lower() for key, value in head.headers)


def is_last(head: Head) -> bool:
    """Whether the connection is to be closed after this exchange."""
    is_old = head.http_version == b"1.0" and not has_header(head, b"connection", b"keep-alive")
    return is_old or has_header(head, b"connection", b"close")


def answer(request: h11.Request, status: int, headers: Headers, body: bytes, *, closes: bool) -> bytes:
    """The bytes of a whole response. We set its Content-Length and Connection headers ourselves."""
    reason = next((one.phrase for one in HTTPStatus if one == status), "Error")
    body = b"" if status in (204, 304) else body
    lines = [
        f"HTTP/1.1 {status} {reason}".encode(),
        *(name + b": " + value for name, value in headers if name.lower() not in _FRAMING),
        b"Content-Length: %d" % len(body),
        b"Connection: close" if closes else b"Connection: keep-alive",
    ]
    return b"\r\n".join((*lines, b"", b"" if request.method == b"HEAD" else body))
