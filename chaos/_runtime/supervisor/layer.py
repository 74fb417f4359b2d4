"""The run's files, as its processes see them: the real ones under a private layer that takes all changes.

The layer lives in the supervisor (`_core/supervisor/fs/`), so a `Layer` works only until its `Supervisor` is
closed. The simulator must not open a run's path itself: it would find the real file, and not the run's.
"""

import errno
import os
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal, NamedTuple, cast

from chaos._fingerprints import Look, Use
from chaos._runtime.supervisor.wire import Field, Reply, numbers
from chaos._schedulers.files import Status

# The run's own folder. It exists only in the run's private layer, so parallel runs can all use this path.
OWN_FOLDER = Path("/tmp/chaos-sim-run")
HOME, TMPDIR, SPOOL = (OWN_FOLDER / name for name in ("home", "tmp", "spool"))
STDOUT, STDERR = OWN_FOLDER / "stdout", OWN_FOLDER / "stderr"

Effect = Literal["read", "create", "write", "append", "truncate", "rename", "link", "remove", "sync"]
_Request = numbers("RequestKind")
_EFFECTS = cast(list[Effect], [name.lower() for name in vars(numbers("FileEffect"))])
_INPUT_KINDS = cast(list[Use], [name.lower() for name in vars(numbers("InputKind"))])


class FileEvent(NamedTuple):
    """One thing that was done with a file. Consecutive reads or writes at one instant are merged."""

    now: int
    tree: str  # empty for what the simulated scheduler does
    op: Effect
    path: str  # absolute and without links, as it was then
    file: int  # an id that stays the same through renames and links
    offset: int  # for "truncate", the new size
    size: (
        int  # in bytes; for a read, known only if the supervisor stopped at it (see `Files.log` in client.py)
    )
    source: str  # the old path, for "rename" and "link"
    name: str  # its path within the run's folder, if it is there or behind a link there; otherwise empty
    calls: int = 1  # how many calls were merged


class Layer:
    """Access to the run's files, by absolute path.

    `ask` sends a request to the supervisor, and `tree_name` names a tree by its id.
    """

    def __init__(self, ask: Callable[..., tuple[int, Reply]], tree_name: Callable[[int], str]) -> None:
        self._ask, self._tree_name = ask, tree_name

    def _call(self, request: int, path: Path, *fields: Field) -> Reply:
        if "\0" in (text := os.fspath(path)):
            raise FileNotFoundError(errno.ENOENT, "embedded null byte", text)
        error, reply = self._ask(request, text, *fields)
        if error:
            raise OSError(error, os.strerror(error), text)
        return reply

    def status(self, path: Path, *, follow: bool = True) -> Status | None:
        """The status of the path, or None if the run would find nothing there."""
        try:
            reply = self._call(_Request.DESCRIBE_FILE, path, follow)
        except OSError:
            return None
        path, backing = Path(reply.text()), Path(reply.text())
        mode, size, is_changed, is_original = (reply.number() for _ in range(4))
        return Status(path, backing, mode, size, bool(is_changed), bool(is_original), reply.text())

    def locate(self, path: Path) -> Path | None:
        """Where the file's bytes are on disk, for reading. To list a folder, use `names` instead."""
        return status.backing if (status := self.status(path)) else None

    def is_changed(self, path: Path) -> bool:
        return bool((status := self.status(path)) and status.is_changed)

    def names(self, folder: Path) -> list[str]:
        """The sorted names in a folder. Empty if it cannot be listed."""
        with suppress(OSError):
            return list(self._call(_Request.LIST_FOLDER, folder).texts())
        return []

    def glob(self, folder: Path, pattern: str) -> list[Path]:
        """Like `Path.glob`, in which `*` also matches a name that starts with a dot."""
        return list(dict.fromkeys(self._matches(folder, Path(pattern).parts)))

    def _matches(self, path: Path, parts: tuple[str, ...]) -> Iterator[Path]:
        if not parts:
            yield from [path] if self.status(path) else []
        elif parts[0] == "**":
            yield from self._matches(path, parts[1:])
            for name in self.names(path):
                if (inner := self.status(path / name, follow=False)) and inner.is_folder:
                    yield from self._matches(path / name, parts)
        else:
            is_plain = not set(parts[0]) & set("*?[")
            for name in [parts[0]] if is_plain else self.names(path):
                if is_plain or fnmatchcase(name, parts[0]):
                    yield from self._matches(path / name, parts[1:])

    def write(self, path: Path, data: bytes = b"", *, append: bool = False, mode: int = 0o666) -> None:
        """Writes to a file, and makes it if it is missing. Raises OSError."""
        self._call(_Request.WRITE_FILE, path, os.O_APPEND if append else os.O_TRUNC, mode, data)

    def make_folder(self, path: Path) -> None:
        """Makes a folder. Raises OSError."""
        self._call(_Request.MAKE_FOLDER, path)

    def remove_all(self, path: Path) -> None:
        """Removes a folder with all that it holds, whatever the permissions.

        No real file is touched. Raises OSError.
        """
        self._call(_Request.REMOVE_ALL, path)

    def record(self, *, whole: bool = False, since_ns: int = 0) -> list[FileEvent]:
        """All that was done with files from that time on, in order.

        Unless `whole`, it leaves out reads of unchanged files outside the run's folder, such as libraries.
        """
        _, reply = self._ask(_Request.RECORD, whole, since_ns)
        events = []
        while reply:
            now, tree, op = reply.number(), reply.number(), _EFFECTS[reply.number()]
            path, file, offset, size = reply.text(), reply.number(), reply.number(), reply.number()
            who = self._tree_name(tree) if tree >= 0 else ""
            events.append(
                FileEvent(now, who, op, path, file, offset, size, reply.text(), reply.text(), reply.number())
            )
        return events

    def inputs(self) -> list[Look]:
        """The real paths that the run has looked up or listed, each with how it was used.

        Nothing else on the real disk can have affected the run.
        """
        _, reply = self._ask(_Request.INPUTS)
        paths, uses, statuses = reply.words(), reply.data(), struct.iter_unpack("4q", reply.data())
        return list(zip((_INPUT_KINDS[use] for use in uses), paths, statuses, strict=True))

    def changes(self) -> list[Path]:
        """What the run has made, changed or moved in the layer, and is still there, parents first."""
        return sorted(map(Path, self._ask(_Request.CHANGES)[1].texts()))
