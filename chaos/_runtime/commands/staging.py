"""Lets a user's function, which runs in the simulator's process, use the run's private files.

A scenario may implement a command as a Python function. The run's own processes see their files through a
private layer over the real file system, but the simulator's process does not. So each file that the function
opens is copied from the layer to a temporary folder ("staged"), and its changes are copied back.
"""

import os
import shutil
import stat
import tempfile
from collections.abc import Generator, Iterator
from contextlib import suppress
from pathlib import Path, PosixPath
from typing import Self

from chaos._runtime.supervisor.layer import Layer

_SMALL_BYTES = 2**20  # when a folder is staged, its files up to this size are copied with it


class Staging:
    """A temporary folder to which the run's files are copied on first use, for one call of a function."""

    def __init__(self, layer: Layer) -> None:
        self._layer = layer
        self._root: Path | None = None  # the temporary folder, which stands for "/"; made on first use
        self._staged: set[Path] = set()  # the paths, as the run sees them, that are already staged

    def path(self, start: Path) -> Path:
        """A `Path` for the function to use in place of `start`, an absolute path as the run sees it.

        It prints as `start`. Opening it, or any path that is derived from it, opens a staged copy.
        """
        stage, layer, write_back = self._stage, self._layer, self.write_back

        class RunPath(PosixPath):
            def __fspath__(self) -> str:
                return str(stage(self._absolute()))

            def _absolute(self) -> Path:
                return Path(os.path.normpath(start / str(self)))

            # The next four methods list folders through the layer. pathlib's versions would miss large files,
            # which are not staged until they are opened. From Python 3.13 on, they would also list
            # `str(self)`, the real folder, and not its staged copy.
            def glob(self, pattern: str) -> Generator[Self, None, None]:
                write_back()  # so that the function's own new files are listed too
                top = self._absolute()
                return (self / found.relative_to(top) for found in layer.glob(top, pattern))

            def rglob(self, pattern: str) -> Generator[Self, None, None]:
                return self.glob(f"**/{pattern}")

            def iterdir(self) -> Generator[Self, None, None]:
                os.scandir(self).close()  # raises the usual error if this is no folder
                return self.glob("*")

            def walk(self, top_down: bool = True) -> Iterator[tuple[Self, list[str], list[str]]]:
                names = [path.name for path in self.glob("*")]
                statuses = {name: layer.status(self._absolute() / name, follow=False) for name in names}
                folders = [name for name, status in statuses.items() if status and status.is_folder]
                listing = self, folders, [name for name in names if name not in folders]
                if top_down:
                    yield listing
                for name in folders:
                    yield from (self / name).walk(top_down)
                if not top_down:
                    yield listing

        return RunPath(start)

    def _stage(self, path: Path) -> Path:
        """Copies one of the run's paths into the temporary folder, and returns the copy's path.

        A folder gets its small files and empty subfolders, so that it can be listed.
        """
        self._root = self._root or Path(tempfile.mkdtemp(prefix="chaos-sim-command-"))
        if path not in self._staged:
            self._staged.add(path)
            self._copy(path.parent)
            self._copy(path)
            for name in self._layer.names(path):
                self._copy(path / name, _SMALL_BYTES)
        return self._root / path.relative_to("/")

    def _copy(self, path: Path, most_bytes: float = float("inf")) -> None:
        """Stages a folder, without its contents, or a file of up to `most_bytes`. An earlier copy is kept."""
        assert self._root is not None
        status, copy = self._layer.status(path), self._root / path.relative_to("/")
        if status is None or copy.exists():
            return
        (copy if status.is_folder else copy.parent).mkdir(parents=True, exist_ok=True)
        if status.is_file and status.size <= most_bytes:
            with suppress(PermissionError):
                shutil.copy(status.backing, copy)
                os.utime(copy, (0, 0))  # `write_back` treats an mtime other than 0 as a change

    def write_back(self) -> None:
        """Puts the files and folders that the function made or changed into the layer."""
        for copy in sorted(self._root.rglob("*")) if self._root else ():
            path, info = "/" / copy.relative_to(self._root or ""), copy.lstat()
            if stat.S_ISDIR(info.st_mode) and self._layer.status(path) is None:
                self._layer.make_folder(path)
            elif stat.S_ISREG(info.st_mode) and info.st_mtime:
                self._layer.write(path, copy.read_bytes(), mode=stat.S_IMODE(info.st_mode))
                os.utime(copy, (0, 0))

    def close(self) -> None:
        if self._root:
            shutil.rmtree(self._root, ignore_errors=True)
