"""Reads users' text files, whatever their encoding or compression, and quotes values in messages."""

import codecs
import io
import os
import re
import stat
from collections import deque
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from chaos import _limits
from chaos._errors import InputError

_CHUNK_BYTES = 2**20
_ENCODINGS = "utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 utf-32-le utf-32-be cp1252"
# For each format that is refused: a pattern for its first bytes, and the words that follow "is" in the error.
_NOT_TEXT = (
    (rb"PK\x03\x04", "a zip archive or a spreadsheet: unpack it, or save it as CSV"),
    (rb"\xd0\xcf\x11\xe0", "an Office document: save it as CSV or plain text"),
    (rb"BZh[1-9]1AY&SY", "packed with bzip2: unpack it, or pack it with gzip"),
    (rb"PAR1\x15", "a Parquet file: save it as CSV"),
    (rb"SQLite format 3\0", "an SQLite database: save its table as CSV"),
    (rb"\xfd7zXZ", "packed with xz: unpack it, or pack it with gzip"),
    (rb"\x28\xb5\x2f\xfd", "packed with zstd: unpack it, or pack it with gzip"),
    (rb"\x1f\x8b", "packed with gzip twice: unpack it once"),
    (rb"(?s).{257}ustar[ \0]", "a tar archive: unpack it and name one of its files"),
)


def shown(value: object) -> str:
    """Formats a scenario's value for an error message: roughly as written, in at most 60 characters."""
    if isinstance(value, dict | list):
        return "a table" if isinstance(value, dict) else "an array"
    if isinstance(value, bool):
        return str(value).lower()
    text = repr(value) if isinstance(value, str) else str(value)
    return text if len(text) <= 60 else text[:57] + "..."


def read_text(path: Path, limit_bytes: int) -> str:
    """The file's text: unpacked, decoded, without a byte-order mark, and with LF for each line end."""
    try:
        return "".join(read_pieces(path, limit_bytes, will_be_kept=True))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def read_pieces(path: Path, limit_bytes: int, will_be_kept: bool = False) -> Iterator[str]:
    """Like `read_text`, but yields chunks of whole lines, of about 1 MiB. Errors do not name the file.

    Set `will_be_kept` if the caller keeps all chunks in memory. The unpacked size is then checked against the
    limit before the first chunk is yielded.
    """
    try:
        with open(path, "rb") as file:
            if will_be_kept and file.seekable():  # a small gzip file may unpack to more than the limit
                deque(_unpacked(file, limit_bytes), maxlen=0)
                file.seek(0)
            yield from _whole_lines(_decoded(_refusing_other_formats(_unpacked(file, limit_bytes))))
        return
    except FileNotFoundError:
        cause = "no such file"
    except OSError as error:
        cause = "is a folder, not a file" if os.path.isdir(path) else f"cannot be read: {error.strerror}"
    except ValueError as error:
        cause = str(error)
    raise InputError(cause)


def _unpacked(file: io.BufferedReader, limit_bytes: int) -> Iterator[bytes]:
    status = os.fstat(file.fileno())
    if status.st_size > limit_bytes:
        raise _too_large(limit_bytes)
    if stat.S_ISCHR(status.st_mode) and not file.isatty():
        raise ValueError("is a device, not a file")
    if not file.peek(2).startswith(b"\x1f\x8b"):
        yield from _blocks(file, limit_bytes)
        return
    import gzip
    import zlib

    try:
        yield from _blocks(gzip.GzipFile(fileobj=file), limit_bytes, " when unpacked")
    except EOFError:
        raise ValueError("is cut off: its gzip data ends early; copy or download it again") from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"its gzip data is damaged ({error}); copy or download it again") from None


def _blocks(file: io.BufferedIOBase, limit_bytes: int, when: str = "") -> Iterator[bytes]:
    size = 0
    while block := file.read(_CHUNK_BYTES):
        if (size := size + len(block)) > limit_bytes:
            raise _too_large(limit_bytes, when)
        yield block


def _too_large(limit_bytes: int, when: str = "") -> ValueError:
    return ValueError(f"is larger than the limit of {limit_bytes:,} bytes{when}")


def _decoded(blocks: Iterator[bytes]) -> Iterator[str]:
    """Decodes the blocks. chardet takes 0.1 s to load, so it is used only once a block is not ASCII."""
    for block in blocks:
        if not block.isascii() or b"\0" in block:
            break
        yield block.decode("ascii")
    else:
        return
    import chardet

    head = block + next(blocks, b"")
    encoding = chardet.detect(head, include_encodings=_ENCODINGS.split(), max_bytes=len(head))["encoding"]
    decoder = codecs.getincrementaldecoder(encoding or "utf-8")("replace")
    yield from map(decoder.decode, chain([head], blocks))
    if decoder.getstate()[0]:
        raise ValueError("is cut off in the middle of a character")


def _refusing_other_formats(blocks: Iterator[bytes]) -> Iterator[bytes]:
    first = next(blocks, b"")
    for magic, what in _NOT_TEXT:
        if re.match(magic, first):
            raise ValueError(f"is {what}")
    return chain([first], blocks)


def _whole_lines(texts: Iterator[str]) -> Iterator[str]:
    """Regroups the text into normalised pieces, of which only the last may lack a line end."""
    held: list[str] = []
    lines = 0
    for text in chain(texts, [None]):
        if text is None:
            piece = _tidy("".join(held).removesuffix("\x1a"))  # old Windows tools end with Ctrl-Z
        # Cut after the last line end. A CR at the very end does not count, since an LF may follow it.
        elif end := text.rfind("\n") + 1 or text.rstrip("\r").rfind("\r") + 1:
            piece, held = _tidy("".join([*held, text[:end]])), [text[end:]]
        elif "\0" in text:
            piece = "".join([*held, text])
        else:
            held.append(text)
            if len(held) * _CHUNK_BYTES > _limits.WORKLOAD_BYTES:
                raise _too_large(_limits.WORKLOAD_BYTES, " in one line")
            continue
        if "\0" in piece:
            line = lines + piece.count("\n", 0, piece.index("\0")) + 1
            raise ValueError(f"is not a text file, or is damaged: line {line} holds a zero byte")
        lines += piece.count("\n")
        if piece:
            yield piece


def _tidy(text: str) -> str:
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    return text.lstrip("\ufeff").replace("\n\ufeff", "\n")  # files joined by `cat` each keep their mark
