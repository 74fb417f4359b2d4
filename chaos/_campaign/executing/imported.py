"""The code that a run imported and the files that it read, so that a journal can tell when they change."""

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
from chaos._fingerprints import Input
from chaos._scenario.scenario import Variant

_INSTALLED = re.compile(r".*/(?:site|dist)-packages/[^/]+")
# Special values of `Import.module`, for dependencies that are not modules. PYTHONPATH is one, since another
# search path may find other files.
_SEARCH_PATH = "$PYTHONPATH"

_FILE, _LISTING = "$FILE", "$LISTING"  # a file that real code read, and a folder that it listed


class Import(NamedTuple):
    """One dependency of a run, with its fingerprint at the time. An installed package counts as one file."""

    module: str  # in a journal of format 2, empty if another process imported it
    path: str
    # A hash that changes when the file does. For `_SEARCH_PATH`, it is the value of PYTHONPATH itself.
    fingerprint: str


class Traced(NamedTuple):
    """A task's answer, with the code and files that it depends on."""

    answer: Any
    imports: frozenset[Import]


def traced(work: Work, variant: Variant, argument: Any, watch: Watch) -> Traced:
    """Does the work in this process, and records what it imported and read."""
    inputs: set[Input] = set()
    answer = work(variant, argument, watch._replace(read=inputs.update))
    read = {Import(_LISTING if one.is_listed else _FILE, one.path, one.fingerprint) for one in inputs}
    return Traced(answer, loaded() | read)


def loaded() -> frozenset[Import]:
    """The modules that this process has imported, except the standard library and chaos-sim itself."""
    return _loaded(len(sys.modules), os.environ.get("PYTHONPATH", ""))


@cache
def _loaded(module_count: int, search_path: str) -> frozenset[Import]:
    """`module_count` is only a cache key: the modules are scanned again when their number changes."""
    found = (_as_loaded(name, file) for name in list(sys.modules) if (file := _file_of(name)))
    return frozenset({Import(_SEARCH_PATH, "", search_path), *(one for one in found if one.fingerprint)})


def _file_of(name: str) -> str | None:
    """The module's file, or None. Files that a scenario names are left out: the journal hashes those."""
    # A file that a scenario names is loaded as a module whose name begins with `_chaos_user_`.
    if name.partition(".")[0] in ("chaos", "__main__", "__mp_main__") or name.startswith("_chaos_user_"):
        return None
    try:  # not by getattr, which would make a lazy module load
        file = object.__getattribute__(sys.modules[name], "__dict__")["__file__"]
    except (AttributeError, KeyError):
        return None
    if not isinstance(file, str):
        return None
    is_standard = file.startswith(sysconfig.get_path("stdlib") + os.sep) and not _INSTALLED.match(file)
    return None if is_standard else _tracked_path(file)


@cache
def _as_loaded(name: str, path: str) -> Import:
    """The module's `Import`. It is cached, since a loaded module ignores later changes to its file."""
    top = name.partition(".")[0]
    # A submodule of an installed package is recorded as the package.
    if name != top and _INSTALLED.match(path) and _file_of(top) == path:
        return _as_loaded(top, path)
    return Import(name, path, fingerprint(path))


def _tracked_path(file: str) -> str:
    """The path to fingerprint: the installed package that contains the file, or else the file itself."""
    installed = _INSTALLED.match(file)
    return installed[0] if installed else os.path.abspath(file)


def fingerprint(path: str) -> str:
    """A hash of a file's content, or of the sizes and times of a package's modules. Empty if unreadable."""
    try:
        if os.path.isdir(path):
            return _package_fingerprint(path, os.stat(path).st_mtime_ns)
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:32]
    except OSError:
        return ""


@cache
def _package_fingerprint(path: str, changed_ns: int) -> str:
    """Hashes the names, sizes and mtimes of a package's modules. `changed_ns` is only a cache key."""
    files = sorted(file for file in _imports.files_in(Path(path)) if file.suffix in (".py", ".so"))
    facts = [(file.name, status.st_size, status.st_mtime_ns) for file in files if (status := file.stat())]
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:32]


def have_changed(imports: Iterable[Import]) -> bool:
    """Whether any file has changed, or its module now resolves to a file with other content."""
    _package_fingerprint.cache_clear()
    return any(map(has_changed, imports))


def has_changed(one: Import) -> bool:
    if one.module in (_FILE, _LISTING):
        return Input(one.path, one.module == _LISTING, one.fingerprint).has_changed()
    if one.module == _SEARCH_PATH:
        return one.fingerprint != os.environ.get("PYTHONPATH", "")
    return one.fingerprint != fingerprint((one.module and _file_of(one.module)) or one.path)
