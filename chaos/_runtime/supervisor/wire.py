"""Encodes the messages to and from the supervisor. `_core/supervisor/client/` has the other half."""

import os
import re
import struct
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from types import SimpleNamespace

from chaos import _core

PROGRAMS = Path(_core.__file__).with_name("supervisor")  # the folder of the supervisor's executables
_PROTOCOL = re.sub(r"(?s)/\*.*?\*/", "", (PROGRAMS / "client" / "protocol.h").read_text("utf-8"))
# The real folders in which intercepted commands seem to be installed.
COMMAND_FOLDERS = frozenset(re.findall(r'COMMAND_FOLDERS ":(.*):"', _PROTOCOL)[0].split(":"))
SYNCED_AFTER_S = int(re.findall(r"SYNCED_AFTER_S (\d+)", _PROTOCOL)[0])


def numbers(enum: str) -> SimpleNamespace:
    """The members of an enum in protocol.h, without their prefix: STREAM_READ becomes `.READ`."""
    (members,) = re.findall(rf"{{([^}}]*)}} {enum};", _PROTOCOL)
    return SimpleNamespace(**{name: n for n, name in enumerate(re.findall(r"\b[A-Z]+_(\w+)", members))})


NEVER = 2**63 - 1  # the largest number in a message, which stands for no deadline or no limit
NUMBER = struct.Struct("q")
Field = int | str | bytes | Sequence[str]


def encode(fields: Iterable[Field]) -> list[bytes]:
    """A number is 64 bits. Text is its length, its bytes and a NUL. A list is its length and its members."""
    parts = []
    for field in fields:
        if isinstance(field, int):
            parts.append(NUMBER.pack(field if field < NEVER else NEVER))
        elif isinstance(field, str) and "\0" in field:
            raise ValueError(f"embedded null byte in {field!r}")
        elif isinstance(field, bytes | str):
            data = os.fsencode(field)
            parts += (NUMBER.pack(len(data)), data, b"\0")
        else:
            parts += encode([len(field), *field])
    return parts


class Reply:
    """A message from the supervisor, whose fields are taken in order. It is true while any are left."""

    def __init__(self, data: bytes) -> None:
        self._data, self._at = data, 0

    def __bool__(self) -> bool:
        return self._at < len(self._data)

    def number(self) -> int:
        self._at += NUMBER.size
        return int(NUMBER.unpack_from(self._data, self._at - NUMBER.size)[0])

    def data(self) -> bytes:
        size = self.number()
        self._at += size + 1
        return self._data[self._at - size - 1 : self._at - 1]

    def text(self) -> str:
        return os.fsdecode(self.data())

    def texts(self) -> Iterator[str]:
        """All the remaining fields."""
        while self:
            yield self.text()

    def words(self) -> list[str]:
        """A list in the form of /proc/PID/cmdline."""
        text = self.text()
        return text.removesuffix("\0").split("\0") if text else []


def signed(number: int) -> int:
    """The number's low 64 bits, as the signed number that a field can hold."""
    return (number + 2**63) % 2**64 - 2**63
