"""Users' text: the one place that opens a file, however it was saved, and quoting a value in a message."""

import codecs
import io
import os
import re
import stat
from pathlib import Path

from chaos._errors import InputError

_CHUNK_BYTES = 2**20
_TRUSTED_BYTES = 2**27  # a gzip file that unpacks to more is measured before it is kept
_MARKS = (  # UTF-32 first: its little-endian mark begins with that of UTF-16
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_NOT_TEXT = (
    (rb"PK\x03\x04", "a zip archive or a spreadsheet: unpack it, or save it as CSV"),
    (rb"\xd0\xcf\x11\xe0", "an Office document: save it as CSV or plain text"),
    (rb"BZh[1-9]1AY&SY", "packed with bzip2: unpack it, or pack it with gzip"),
    (rb"\xfd7zXZ", "packed with xz: unpack it, or pack it with gzip"),
    (rb"\x28\xb5\x2f\xfd", "packed with zstd: unpack it, or pack it with gzip"),
    (rb"\x1f\x8b", "packed with gzip twice: unpack it once"),
    (rb"(?s).{257}ustar[ \0]", "a tar archive: unpack it and name one of its files"),
)


def shown(value: object) -> str:
    """A value from a scenario, short and much as it was written."""
    if isinstance(value, dict | list):
        return "a table" if isinstance(value, dict) else "an array"
    if isinstance(value, bool):
        return str(value).lower()
    text = repr(value) if isinstance(value, str) else str(value)
    return text if len(text) <= 60 else text[:57] + "..."


def read_text(path: Path, limit_bytes: int) -> str:
    """The file's text: unpacked, decoded, without a byte-order mark, and with LF for each line end."""
    try:
        data = _read_bytes(path, limit_bytes)
        if data.startswith(b"\x1f\x8b"):
            data = _gunzip(data, limit_bytes)
        return _tidy(_decode(data))
    except FileNotFoundError:
        cause = "no such file"
    except OSError as error:
        cause = "is a folder, not a file" if os.path.isdir(path) else f"cannot be read: {error.strerror}"
    except MemoryError:
        cause = "there is not enough memory to read it"
    except ValueError as error:
        cause = str(error)
    raise InputError(f"{path}: {cause}")


def _read_bytes(path: Path, limit_bytes: int) -> bytes:
    with open(path, "rb") as file:
        status = os.fstat(file.fileno())
        if status.st_size > limit_bytes:
            raise _too_large(limit_bytes)
        if stat.S_ISREG(status.st_mode):
            return file.read()
        if stat.S_ISCHR(status.st_mode) and not file.isatty():
            raise ValueError("is a device, not a file")
        data = _at_most(file, limit_bytes)  # a pipe does not know its size
    if data is None:
        raise _too_large(limit_bytes)
    return data


def _gunzip(packed: bytes, limit_bytes: int) -> bytes:
    import gzip
    import zlib

    try:
        with gzip.GzipFile(fileobj=io.BytesIO(packed)) as file:
            data = _at_most(file, min(limit_bytes, _TRUSTED_BYTES))
            if data is not None:
                return data
            while file.tell() <= limit_bytes:
                if not file.read(_CHUNK_BYTES):
                    file.seek(0)
                    return file.read()
    except EOFError:
        raise ValueError("is cut off: its gzip data ends early; copy or download it again") from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"its gzip data is damaged ({error}); copy or download it again") from None
    raise _too_large(limit_bytes, " when unpacked")


def _at_most(file: io.BufferedIOBase, limit_bytes: int) -> bytes | None:
    kept = io.BytesIO()
    while chunk := file.read(_CHUNK_BYTES):
        kept.write(chunk)
        if kept.tell() > limit_bytes:
            return None
    return kept.getvalue()


def _too_large(limit_bytes: int, when: str = "") -> ValueError:
    return ValueError(f"is larger than the limit of {limit_bytes:,} bytes{when}")


def _decode(data: bytes) -> str:
    for magic, what in _NOT_TEXT:
        if re.match(magic, data):
            raise ValueError(f"is {what}")
    encoding = _encoding(data[:4096])
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        if encoding != "utf-8":
            cut = error.end >= len(data)
            cause = "is cut off in the middle of a character" if cut else f"is not valid {encoding.upper()}"
            raise ValueError(f"{cause}, at byte {error.start:,}") from None
    # Whatever is not UTF-8 is taken as Windows-1252, byte by byte, so a file pasted from both reads well.
    windows = {0xDC00 + byte: bytes([byte]).decode("cp1252", "replace") for byte in range(128, 256)}
    return data.decode("utf-8", "surrogateescape").translate(windows)


def _encoding(head: bytes) -> str:
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    # Without a mark, mostly ASCII text shows its encoding by which bytes of every four are zero.
    shape = "".join("0" if 2 * head[i::4].count(0) > len(head[i::4]) else "x" for i in range(4))
    return {"x000": "utf-32-le", "000x": "utf-32-be", "x0x0": "utf-16-le", "0x0x": "utf-16-be"}.get(
        shape, "utf-8"
    )


def _tidy(text: str) -> str:
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    # Files joined by `cat` keep a mark at the start of each, and old Windows tools end with Ctrl-Z.
    text = text.lstrip("\ufeff").replace("\n\ufeff", "\n").removesuffix("\x1a")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise ValueError(f"is not a text file, or is damaged: line {line} holds a zero byte")
    return text
