"""Which code a run really imported, so that a journal can tell when any of it has changed."""

import hashlib
import os
import re
import sys
import sysconfig
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from chaos import _imports
from chaos._campaign.executing.tasks import Work
from chaos._engine.plan import Watch
from chaos._scenario.scenario import Variant

_INSTALLED = re.compile(r".*/(?:site|dist)-packages/[^/]+")
_SEARCH_PATH = "$PYTHONPATH"  # stands in for a module: another value may find other files


class Import(NamedTuple):
    """A file of code as it was when a run used it. An installed package counts as one file."""

    module: str  # empty if it was imported by another process
    path: str
    fingerprint: str


class Traced(NamedTuple):
    """A task's answer, and the code that it rests on."""

    answer: Any
    imports: frozenset[Import]


def traced(work: Work, variant: Variant, argument: Any, watch: Watch) -> Traced:
    """Does the work, wherever it is called."""
    files: list[str] = []
    answer = work(variant, argument, watch._replace(imported=files.append))
    elsewhere = {Import("", path, fingerprint(path)) for path in set(map(_unit, files))}
    return Traced(answer, loaded() | {one for one in elsewhere if one.fingerprint})


def loaded() -> frozenset[Import]:
    """What this process has imported, besides the standard library and chaos-sim itself."""
    return _loaded(len(sys.modules), os.environ.get("PYTHONPATH", ""))


@cache
def _loaded(module_count: int, search_path: str) -> frozenset[Import]:
    """The count is there for the cache: the modules are looked through again only when there are more."""
    found = (_as_loaded(name, file) for name in list(sys.modules) if (file := _file_of(name)))
    return frozenset({Import(_SEARCH_PATH, "", search_path), *(one for one in found if one.fingerprint)})


def _file_of(name: str) -> str | None:
    """A file that a scenario names is left out, since the journal knows it by its content."""
    if name.partition(".")[0] in ("chaos", "__main__", "__mp_main__") or name.startswith("_chaos_user_"):
        return None
    try:  # not by getattr, which would make a lazy module load
        file = object.__getattribute__(sys.modules[name], "__dict__")["__file__"]
    except (AttributeError, KeyError):
        return None
    if not isinstance(file, str):
        return None
    is_standard = file.startswith(sysconfig.get_path("stdlib") + os.sep) and not _INSTALLED.match(file)
    return None if is_standard else _unit(file)


@cache
def _as_loaded(name: str, path: str) -> Import:
    """Kept for good, since a module stays as it was loaded, whatever becomes of its file."""
    top = name.partition(".")[0]
    if name != top and _INSTALLED.match(path) and _file_of(top) == path:
        return _as_loaded(top, path)
    return Import(name, path, fingerprint(path))


def _unit(file: str) -> str:
    installed = _INSTALLED.match(file)
    return installed[0] if installed else os.path.abspath(file)


def fingerprint(path: str) -> str:
    """Of a file's content, or of the sizes and times of a package's modules. Empty if it cannot be read."""
    try:
        if os.path.isdir(path):
            return _package_fingerprint(path, os.stat(path).st_mtime_ns)
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:32]
    except OSError:
        return ""


@cache
def _package_fingerprint(path: str, changed_ns: int) -> str:
    files = sorted(file for file in _imports.files_in(Path(path)) if file.suffix in (".py", ".so"))
    facts = [(file.name, status.st_size, status.st_mtime_ns) for file in files if (status := file.stat())]
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:32]


def have_changed(imports: Iterable[Import]) -> bool:
    """Whether any file differs, or its module is now found in another file that does."""
    _package_fingerprint.cache_clear()
    return any(
        one.fingerprint
        != (
            os.environ.get("PYTHONPATH", "")
            if one.module == _SEARCH_PATH
            else fingerprint((one.module and _file_of(one.module)) or one.path)
        )
        for one in imports
    )
