"""The interface through which simulated commands read and write the run's files.

A run sees the file system through a private copy-on-write layer. A plain `open` would bypass that layer and
reach the real file.
"""

import stat
from pathlib import Path
from typing import Protocol

from msgspec import Struct


class Status(Struct, frozen=True):
    """The result of a `stat` on a path, as the run sees it."""

    path: Path  # with symbolic links resolved
    backing: Path  # where its bytes are on disk, to be read and never written
    mode: int
    size: int
    is_changed: bool = False  # the run has made it, or changed its contents, its dates or its path
    is_original: bool = True  # its contents are still those of a real file
    target: str = ""  # where a symbolic link points, if the link itself was examined

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.mode)

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)


class Files(Protocol):
    """The run's files, by absolute path. The methods that change something raise OSError."""

    def status(self, path: Path) -> Status | None:
        """The status of the path, or None if the run would find nothing there."""

    def write(self, path: Path, data: bytes = b"", *, append: bool = False, mode: int = 0o666) -> None:
        """Writes to a file, and makes it if it is missing."""


def is_file(files: Files, path: Path) -> bool:
    return bool((status := files.status(path)) and status.is_file)


def is_folder(files: Files, path: Path) -> bool:
    return bool((status := files.status(path)) and status.is_folder)
