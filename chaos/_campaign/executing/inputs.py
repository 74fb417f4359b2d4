"""Finds the files that a variant's runs need, for the journal to hash and for a Dask cluster to receive."""

import ast
import itertools
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from chaos import _imports
from chaos._engine import kind_named
from chaos._scenario.scenario import Variant
from chaos._settings import Key, Table


def portable(variant: Variant) -> tuple[Table, dict[Key, Path]]:
    """The variant's table and files, in a form that can be loaded in any folder."""
    system, files = kind_named(variant.plan.kind).portable(variant.plan, variant.table["system"])
    return variant.table | {"system": system}, variant.files | files


def movable(files: dict[Key, Path]) -> dict[Key, Path]:
    """The files that can be sent to another machine: all but the interpreter named by `system.python`."""
    return {key: path for key, path in files.items() if key[:2] != ("system", "python")}


def normal(path: Path) -> Path:
    """The absolute path without `..`. If the file itself is a symbolic link, it is not resolved."""
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name


def sources(variants: Iterable[Variant]) -> list[Path]:
    """The files that the variants name, and the local modules that those import.

    If one module of a local package is imported, all of the package's files are included.
    """
    found: set[Path] = set()
    for path, folder in {pair for variant in variants for pair in _named(variant)}:
        found.update(
            _imports.reachable(path, folder, _imports.top_level_files) if path.suffix == ".py" else [path]
        )
    return sorted(found)


def _named(variant: Variant) -> Iterator[tuple[Path, Path]]:
    """Each file that the variant names, with the folder that its imports are found in."""
    kind = kind_named(variant.plan.kind)
    for path in map(normal, movable(portable(variant)[1]).values()):
        code = kind.code_in(variant.plan, path) if path.is_dir() else None
        if code is None:
            yield from ((file, path.parent) for file in _imports.files_in(path))
        else:
            yield from ((file, path) for file in code)


def data_files(variant: Variant) -> set[Path]:
    """The data files that users' code may open.

    Each string literal in the code, and each string in the `[system]` table, is tried as the path of a file
    in or below a script's folder. The kind of system may list further files.
    """
    scripts = [path for path in sources([variant]) if path.suffix == ".py"]
    nodes = (node for script in scripts for node in ast.walk(_imports.parse(script)))
    texts = {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}
    texts.update(_texts(variant.table["system"]))
    found = set()
    for folder, text in itertools.product({script.parent for script in scripts}, texts):
        with suppress(OSError, ValueError):  # most strings are not paths
            if (folder / text).is_file() and folder in normal(folder / text).parents:
                found.add(normal(folder / text))
    added = kind_named(variant.plan.kind).data_files(variant.plan)
    return found | {file for path in added for file in _imports.files_in(path)}


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _texts(member)
