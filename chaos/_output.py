"""Writes output files atomically, so that a failure never leaves a partial file."""

import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from chaos._errors import HarnessError, InputError
from chaos._settings import mode_of


def check_writable(path: Path) -> None:
    """Checks that the path can be written, so that a bad path fails before the work starts."""
    try:
        if path.is_dir():
            raise InputError(f"{path}: is a folder; name a file")
        if not _is_special(path):
            tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from None


@contextmanager
def whole_file(path: Path) -> Iterator[TextIO]:
    """Opens a temporary file, which replaces `path` once it is complete and synced.

    A device or a pipe is written directly.
    """
    target = path if _is_special(path) else path.resolve()
    # The name is cut, so that the temporary name stays within the file system's limit on length.
    aside = target if _is_special(path) else target.with_name(f".{target.name[:100]}.{os.getpid()}.part")
    try:
        with aside.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            yield file
            file.flush()
            if aside != target:
                os.fsync(file.fileno())
                aside.replace(target)
    except OSError as error:
        raise HarnessError(f"{path}: could not be written: {error.strerror}") from None
    finally:
        if aside != target:
            with suppress(OSError):
                aside.unlink()


def _is_special(path: Path) -> bool:
    """Whether the path is a device or a pipe, which must be written to and not replaced."""
    return stat.S_IFMT(mode_of(path)) not in (0, stat.S_IFREG)
