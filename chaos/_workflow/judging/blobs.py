"""Stores the contents of a run's files on disk, so that they can be compared after the run is cleaned up."""

import hashlib
import io
import os
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import IO, Any, NamedTuple

from chaos._errors import HarnessError

_CHUNK_BYTES = 2**20


class Blob(NamedTuple):
    """The contents of one file. Blobs with the same digest hold the same bytes."""

    store: "Store"
    start: int  # its offset in the store's file
    size: int
    digest: str

    def open(self) -> io.BufferedReader:
        return io.BufferedReader(_Window(self), 2**16)

    def head(self, size: int) -> bytes:
        return os.pread(self.store.descriptor, min(size, self.size), self.start)

    def lines(self) -> Iterator[bytes]:
        """Yields the lines with their line ends. A very long line comes in pieces."""
        return iter(partial(self.open().readline, _CHUNK_BYTES), b"")


class Store:
    """Holds blobs in one temporary file.

    The file is unlinked, so nothing is left behind however this process ends. `known` has blobs of other
    stores, which `add_file` reuses.
    """

    def __init__(self, known: Iterable[Blob] = ()) -> None:
        self.size = 0
        self._known = {blob.digest: blob for blob in known}

    @cached_property
    def descriptor(self) -> int:
        with tempfile.TemporaryFile() as file:
            descriptor = os.dup(file.fileno())
        weakref.finalize(self, os.close, descriptor)
        return descriptor

    def add_file(self, path: Path) -> Blob:
        """Stores a file's contents, unless they are already `known`, as most are from the baseline."""
        with path.open("rb") as file:
            if self._known and (blob := self._known.get(hashlib.file_digest(file, "sha256").hexdigest())):
                return blob
            file.seek(0)
            return self.add(chunks(file))

    def add(self, pieces: Iterable[bytes]) -> Blob:
        start, digest = self.size, hashlib.sha256()
        for piece in pieces:
            digest.update(piece)
            self._append(piece)
        return Blob(self, start, self.size - start, digest.hexdigest())

    def _append(self, data: bytes) -> None:
        try:
            while data:
                written = os.pwrite(self.descriptor, data, self.size)
                self.size, data = self.size + written, data[written:]
        except OSError as error:
            raise HarnessError(
                f"cannot keep the outputs in {tempfile.gettempdir()} to compare them: {error.strerror}; "
                "set TMPDIR to a place with more room"
            ) from None


def chunks(file: IO[bytes] | io.BufferedIOBase) -> Iterator[bytes]:
    return iter(partial(file.read, _CHUNK_BYTES), b"")


class _Window(io.RawIOBase):
    """A reader of one blob with its own offset, since forked workers share the store's file offset."""

    def __init__(self, blob: Blob) -> None:
        self._blob, self._position = blob, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max((0, self._position, self._blob.size)[whence] + offset, 0)
        return self._position

    def readinto(self, buffer: Any) -> int:
        room = memoryview(buffer)[: max(self._blob.size - self._position, 0)]
        count = os.preadv(self._blob.store.descriptor, [room], self._blob.start + self._position)
        self._position += count
        return count
