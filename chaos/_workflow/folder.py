"""A run's own folders: the fresh copy that it works in, its HOME and TMPDIR, and its outputs."""

import itertools
import os
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from chaos._errors import HarnessError
from chaos._schedulers.jobs import EPOCH_S
from chaos._signals import Keeper

_MOST_FILES, _MOST_BYTES = 200_000, 4 * 2**30
_AGE_S = 86_400  # of the newest input, when the run begins


def inputs(home: Path, patterns: Sequence[str] | None, but: Path | None = None) -> list[Path]:
    """What a run gets of `home`: files, links and folders, each folder before what it holds."""
    tops = [path for pattern in patterns for path in home.glob(pattern)] if patterns is not None else [home]
    found = list(itertools.islice((path for path in _walk(tops) if path not in (home, but)), _MOST_FILES + 1))
    if len(found) > _MOST_FILES or sum(path.lstat().st_size for path in found) > _MOST_BYTES:
        raise HarnessError(
            f"{home} holds over {_MOST_FILES:,} files or {_MOST_BYTES >> 30} GiB, which is too much to copy "
            "for each run; list what the run needs in system.files"
        )
    return list(dict.fromkeys(found))


class RunFiles:
    """How the judge reaches a run's files."""

    def locate(self, path: Path) -> Path | None:
        return path.resolve() if path.exists() else None

    def names(self, path: Path) -> list[str]:
        return os.listdir(path)

    def glob(self, folder: Path, pattern: str) -> list[Path]:
        return list(folder.glob(pattern))

    def is_changed(self, path: Path) -> bool:
        return path.lstat().st_mtime > EPOCH_S - _AGE_S


def _walk(paths: Iterable[Path]) -> Iterator[Path]:
    for path in sorted(paths):
        if path.name.startswith(Scratch.PREFIX):
            continue  # the scenario's folder holds TMPDIR, and so other runs
        yield path
        if path.is_dir() and not path.is_symlink() and not _is_environment(path):
            with suppress(PermissionError):
                yield from _walk(path.iterdir())


def _is_environment(path: Path) -> bool:
    """A virtual or conda environment is large, and works only where it was made. So it is linked to."""
    return os.path.exists(path / "pyvenv.cfg") or os.path.exists(path / "conda-meta")


class Scratch:
    """The folders of one run. Their names are the same for each run, unless another is using them."""

    PREFIX = "chaos-sim-run-"

    def __init__(self, root: Path) -> None:
        self.root = root
        self.work, self.home, self.tmp, self.spool = (
            root / name for name in ("work", "home", "tmp", "spool")
        )
        self.stdout, self.stderr = root / "stdout", root / "stderr"
        for folder in (self.work, self.home, self.tmp, self.spool):
            folder.mkdir()
        self.stdout.touch()
        self.stderr.touch()

    def copy_in(self, home: Path, paths: Sequence[Path]) -> None:
        """The copies can be written to. They are older than the run, and as old as each other as before."""
        times = {path: path.lstat().st_mtime_ns for path in paths}
        ages = {time: age for age, time in enumerate(sorted(set(times.values()), reverse=True))}
        for path in paths:
            try:
                self._copy(path, home)
            except OSError as error:
                raise HarnessError(
                    f"cannot copy {path} to the run's folder: {error.strerror}; "
                    "list what the run needs in system.files"
                ) from None
        for path in (*paths, home):
            with suppress(FileNotFoundError):
                time_s = EPOCH_S - _AGE_S - ages.get(times.get(path, 0), 0)
                os.utime(self.work / path.relative_to(home), (time_s, time_s), follow_symlinks=False)

    def _copy(self, path: Path, home: Path) -> None:
        target, mode = self.work / path.relative_to(home), path.lstat().st_mode
        target.parent.mkdir(parents=True, exist_ok=True)
        if stat.S_ISLNK(mode):  # one that leads into the folder must lead into the copy
            end = Path(os.path.normpath(path.parent / os.readlink(path)))
            is_inside = end.is_relative_to(home)
            target.symlink_to(os.path.relpath(end, path.parent) if is_inside else end)
        elif _is_environment(path):
            target.symlink_to(path)
        elif stat.S_ISDIR(mode):
            target.mkdir(exist_ok=True)
        elif stat.S_ISREG(mode):
            shutil.copyfile(path, target)
            target.chmod(stat.S_IMODE(mode) | stat.S_IWUSR)

    def portable(self, text: str) -> str:
        """Without the name of this run's folder, which another run may not share."""
        return text.replace(f"{self.work}/", "").replace(str(self.work), ".").replace(str(self.root), "..")


@contextmanager
def scratch() -> Iterator[Scratch]:
    """Removed at the end, even if this process is killed outright."""
    parent = Path(tempfile.gettempdir()).resolve()
    for number in itertools.count():
        root = parent / f"{Scratch.PREFIX}{number:04}"
        with suppress(FileExistsError):
            root.mkdir(0o700)
            break
    try:
        keeper = Keeper(None, root)
        try:
            yield Scratch(root)
        finally:
            keeper.dismiss()
    finally:
        _remove(root)


def _remove(root: Path) -> None:
    for folder, names, _ in os.walk(root):  # a run may leave folders that even their owner cannot change
        for path in (Path(folder, name) for name in names):
            with suppress(OSError):
                if not path.is_symlink():
                    path.chmod(0o700)
    shutil.rmtree(root, ignore_errors=True)
