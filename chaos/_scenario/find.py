"""Finds scenario files: by path, by searching a folder, or by name among those that ship with chaos-sim."""

import importlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from chaos._errors import InputError, unknown

# A marker file. Searches skip a folder that holds it, unless the folder is named explicitly. Its text gives
# the reason, such as that the scenarios there need other software.
ON_REQUEST = "ON_REQUEST.txt"
_OTHER_TOML = {"pyproject.toml", "ruff.toml", "Cargo.toml", "pixi.toml", "uv.toml", "tox.toml"}


def bundled_folder() -> Path:
    return Path(importlib.import_module("chaos._bundled").__path__[0])


def bundled(everything: bool = False) -> dict[str, Path]:
    """The bundled scenarios by name. Those that need other software are included only with `everything`."""
    return {path.stem: path for path in scenario_files(bundled_folder(), everything)}


def scenario_files(folder: Path, everything: bool = False) -> Iterator[Path]:
    entries = sorted(entry for entry in folder.iterdir() if not entry.name.startswith((".", "__")))
    for entry in entries:
        if entry.suffix.lower() == ".toml" and entry.name not in _OTHER_TOML and not entry.is_dir():
            yield entry
    for entry in entries:
        is_environment = entry.is_symlink() or (entry / "pyvenv.cfg").exists()
        if entry.is_dir() and not is_environment and (everything or not (entry / ON_REQUEST).exists()):
            yield from scenario_files(entry, everything)


def locate(reference: str) -> Path:
    if os.path.exists(reference) and not os.path.isdir(reference):
        return Path(reference)
    names = bundled(everything=True)
    if reference in names:
        return names[reference]
    if os.path.isdir(reference):
        only, *others = expand([reference])
        if others:
            raise InputError(f"{reference}: this folder holds {len(others) + 1} scenario files; name one")
        return Path(only)
    if reference.endswith(".toml") or os.sep in reference:
        raise InputError(f"{reference}: there is no such file")
    raise InputError(
        f"{reference}: is no file or folder, and an {unknown('bundled scenario', reference, names)}"
    )


def expand(references: Iterable[str]) -> list[str]:
    """Replaces each folder by the files in it. With no references, it gives the bundled scenarios."""
    found: list[str] = []
    for reference in references:
        if not os.path.isdir(reference):
            found.append(reference)
            continue
        try:
            inside = [str(path) for path in scenario_files(Path(reference))]
        except OSError as error:
            raise InputError(f"{error.filename}: cannot be read: {error.strerror}") from None
        if not inside and reference not in bundled():
            raise InputError(f"{reference}: there is no scenario file (*.toml) in this folder")
        found += inside or [reference]
    return list(dict.fromkeys(found)) or list(bundled())
