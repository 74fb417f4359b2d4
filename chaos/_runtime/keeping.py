"""`--keep`: saves all that a run wrote, before its private layer is removed."""

import os
import shutil
import stat
from pathlib import Path

from chaos._errors import HarnessError
from chaos._runtime.supervisor.layer import OWN_FOLDER, Layer

_MARK = ".chaos-sim"  # a marker file: only a folder that has it is ours to replace


def keep(layer: Layer, folder: Path, target: Path) -> None:
    """Copies the files that the run changed into `target`.

    Those in the scenario's `folder` go under `folder/`. The run's output, HOME and TMPDIR go at the top, and
    any others under `elsewhere/`.
    """
    try:
        if (target / _MARK).exists():
            shutil.rmtree(target)
        target.mkdir(parents=True)
        (target / _MARK).touch()
        for path in layer.changes():
            _save(layer, path, target / _place(path, folder))
    except OSError as error:
        why = "it is there already, and is not ours" if isinstance(error, FileExistsError) else error.strerror
        raise HarnessError(f"cannot keep the run's files in {error.filename or target}: {why}") from None


def _place(path: Path, folder: Path) -> Path:
    if path.is_relative_to(OWN_FOLDER):
        return path.relative_to(OWN_FOLDER)
    if path.is_relative_to(folder):
        return "folder" / path.relative_to(folder)
    return "elsewhere" / path.relative_to("/")


def _save(layer: Layer, path: Path, copy: Path) -> None:
    """Copies one file. A real file that was only touched or moved is symlinked, since it may be large."""
    status = layer.status(path, follow=False)
    if status is None:
        return
    copy.parent.mkdir(parents=True, exist_ok=True)
    if status.is_folder:
        copy.mkdir(exist_ok=True)
    elif status.target or (status.is_file and status.is_original):
        copy.symlink_to(status.target or status.backing)
    elif status.is_file:
        os.chmod(status.backing, stat.S_IRUSR)  # the run is over, and may have left it unreadable
        shutil.copyfile(status.backing, copy)
        copy.chmod(stat.S_IMODE(status.mode) & 0o777 | stat.S_IRUSR)
