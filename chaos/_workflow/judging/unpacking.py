"""Looks inside compressed files, archives and SQLite databases, whose own bytes hold dates and layout."""

import bz2
import gzip
import lzma
import re
import sqlite3
import sys
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

from chaos._workflow.judging.blobs import Blob, Store, chunks

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_Members = Iterator[tuple[str, Iterable[bytes]]]
# zipfile raises RuntimeError for a password or a method that it lacks.
_DAMAGE = (
    *(OSError, EOFError, ValueError, RuntimeError, zlib.error, lzma.LZMAError, zstd.ZstdError),
    *(tarfile.TarError, zipfile.BadZipFile, sqlite3.Error),
)


class Unpacked(NamedTuple):
    """What a packed file holds. A compressed file has one member, with an empty name."""

    format: str
    members: dict[str, Blob]
    damage: str | None = None


def _decompressed(opener: Callable[..., Any], blob: Blob) -> _Members:
    with opener(blob.open()) as file:
        yield "", chunks(file)


def _tar_members(blob: Blob) -> _Members:
    with tarfile.open(fileobj=blob.open(), mode="r:") as archive:
        for member in archive:
            if member.issym():
                yield member.name, [f"a link to {member.linkname}\n".encode(errors="surrogateescape")]
            elif file := archive.extractfile(member):
                yield member.name, chunks(file)


def _zip_members(blob: Blob) -> _Members:
    with zipfile.ZipFile(blob.open()) as archive:
        for member in archive.infolist():
            if not member.is_dir():
                yield member.filename, chunks(archive.open(member))


def _statements(blob: Blob) -> _Members:
    with tempfile.NamedTemporaryFile() as copy:
        copy.writelines(chunks(blob.open()))
        copy.flush()
        with closing(sqlite3.connect(f"file:{copy.name}?immutable=1", uri=True)) as database:
            yield "", (f"{statement}\n".encode() for statement in database.iterdump())


_FORMATS: dict[str, tuple[bytes, Callable[[Blob], _Members]]] = {
    "gzip": (rb"\x1f\x8b\x08", partial(_decompressed, gzip.open)),
    "bzip2": (rb"BZh[1-9](1AY&SY|\x17rE8P)", partial(_decompressed, bz2.open)),
    "xz": (rb"\xfd7zXZ\x00", partial(_decompressed, lzma.open)),
    "zstd": (rb"\x28\xb5\x2f\xfd", partial(_decompressed, zstd.open)),
    "zip": (rb"PK(\x03\x04|\x05\x06)", _zip_members),
    "tar": (rb"(?s).{257}ustar( +)?\x00", _tar_members),
    "SQLite": (rb"SQLite format 3\x00", _statements),
}


def unpack(blob: Blob, store: Store) -> Unpacked | None:
    """One level of it. None if its first bytes show none of the formats, whatever it is called."""
    head = blob.head(512)
    for name, (magic, read) in _FORMATS.items():
        if re.match(magic, head):
            members: dict[str, Blob] = {}
            try:
                for member, pieces in read(blob):
                    while member in members:  # an archive can be given one name twice
                        member += " (again)"
                    members[member] = store.add(pieces)
            except _DAMAGE as error:
                return Unpacked(name, {}, str(error).partition("\n")[0])
            return Unpacked(name, members)
    return None


def joined(blobs: Iterable[Blob], store: Store) -> Blob:
    """All the lines of these files, packed or not, as one text."""

    def leaves(blob: Blob) -> Iterator[Blob]:
        if (unpacked := unpack(blob, store)) and not unpacked.damage:
            for name in sorted(unpacked.members):
                yield from leaves(unpacked.members[name])
        else:
            yield blob

    def pieces(plain: list[Blob]) -> Iterator[bytes]:
        for blob in plain:
            piece = b"\n"
            for piece in chunks(blob.open()):
                yield piece
            yield b"" if piece.endswith(b"\n") else b"\n"

    return store.add(pieces([leaf for blob in blobs for leaf in leaves(blob)]))
