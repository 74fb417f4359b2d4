"""The scenario's folder: what a run sees of it, and what must be sent to a machine that lacks it."""

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from chaos._errors import HarnessError
from chaos._fingerprints import LAYER_PREFIX
from chaos._runtime.supervisor.wire import PROGRAMS

_MOST_FILES, _MOST_BYTES = 200_000, 4 * 2**30


def visible(folder: Path, patterns: Sequence[str] | None) -> list[str] | None:
    """The paths that `system.files` names, relative to the folder, plus installed software.

    None means all.
    """
    if patterns is None:
        return None
    chosen = {path for pattern in patterns for path in folder.glob(pattern)}
    # Environments in the folder stay visible. So do chaos-sim and the PATH, if they lie in it.
    chosen |= {marker.parent for name in ("pyvenv.cfg", "conda-meta") for marker in folder.glob(f"*/{name}")}
    software = (PROGRAMS.parent, Path(__file__).parents[1], *map(Path, os.get_exec_path()))
    chosen |= {path.parent if _is_environment(path.parent) else path for path in software}
    inside = {path for path in chosen if folder in path.parents}
    # A path is left out if a folder above it is listed.
    return sorted(str(path.relative_to(folder)) for path in inside if inside.isdisjoint(path.parents))


def files_to_send(folder: Path, patterns: Sequence[str] | None) -> list[Path]:
    tops = (
        [path for pattern in patterns for path in folder.glob(pattern)] if patterns is not None else [folder]
    )
    found = list(itertools.islice(_files_in(tops, frozenset()), _MOST_FILES + 1))
    if len(found) > _MOST_FILES or sum(path.stat().st_size for path in found) > _MOST_BYTES:
        raise HarnessError(
            f"{folder} holds over {_MOST_FILES:,} files or {_MOST_BYTES >> 30} GiB, which is too much "
            "to send to workers that lack it; list what a run needs in system.files"
        )
    return found


def _files_in(paths: Iterable[Path], above: frozenset[Path]) -> Iterator[Path]:
    """Yields the files below the paths. It follows links, unless they lead back to a folder above.

    `above` has the enclosing folders, and is empty in the first call. So a virtual or conda environment is
    skipped unless the caller names it.
    """
    for path in sorted(paths):
        if path.is_file():
            yield path
        elif path.is_dir() and not path.name.startswith(LAYER_PREFIX) and path.resolve() not in above:
            with suppress(PermissionError):
                if not above or not _is_environment(path):
                    yield from _files_in(path.iterdir(), above | {path.resolve(), *path.resolve().parents})


def _is_environment(path: Path) -> bool:
    """Whether it is a virtual or conda environment, which is large and works only where it was made."""
    return os.path.exists(path / "pyvenv.cfg") or os.path.exists(path / "conda-meta")
