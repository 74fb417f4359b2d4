"""The magic bytes and the reader of each compressed, archive or database format that the judge unpacks."""

import bz2
import gzip
import lzma
import sqlite3
import sys
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial
from typing import Any

from chaos._workflow.judging.blobs import Blob, chunks

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_Members = Iterator[tuple[str, Iterable[bytes]]]
# The exceptions that mean an unreadable file. zipfile raises RuntimeError for an encrypted member, or an
# unsupported compression method.
DAMAGE = (
    *(OSError, EOFError, ValueError, RuntimeError, zlib.error, lzma.LZMAError, zstd.ZstdError),
    *(tarfile.TarError, zipfile.BadZipFile, sqlite3.Error),
)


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
    """Yields an SQLite database as one member: its SQL dump."""
    with tempfile.NamedTemporaryFile() as copy:
        copy.writelines(chunks(blob.open()))
        copy.flush()
        with closing(sqlite3.connect(f"file:{copy.name}?immutable=1", uri=True)) as database:
            yield "", (f"{statement}\n".encode() for statement in database.iterdump())


# By name: a pattern for the format's first bytes, and the function that reads its members.
FORMATS: dict[str, tuple[bytes, Callable[[Blob], _Members]]] = {
    "gzip": (rb"\x1f\x8b\x08", partial(_decompressed, gzip.open)),
    "bzip2": (rb"BZh[1-9](1AY&SY|\x17rE8P)", partial(_decompressed, bz2.open)),
    "xz": (rb"\xfd7zXZ\x00", partial(_decompressed, lzma.open)),
    "zstd": (rb"\x28\xb5\x2f\xfd", partial(_decompressed, zstd.open)),
    "zip": (rb"PK(\x03\x04|\x05\x06)", _zip_members),
    "tar": (rb"(?s).{257}ustar( +)?\x00", _tar_members),
    "SQLite": (rb"SQLite format 3\x00", _statements),
}
