"""The files that a variant's runs read: those it names, and what its Python files need beside them."""

import ast
import itertools
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from chaos._scenario.scenario import Variant
from chaos._settings import Key, Table

_FOLDER = ("system", "folder")
_SMALL_BYTES = 2**20


def portable(variant: Variant) -> tuple[Table, dict[Key, Path]]:
    """Its table and files, for loading it again in any folder."""
    table, files = variant.table, variant.files
    if variant.plan.kind == "program":
        system = {key: value for key, value in table["system"].items() if key != "log"}
        if (target := variant.plan.settings["run"]).is_module:
            system["folder"], files = str(target.folder), files | {_FOLDER: target.folder}
        table = table | {"system": system}
    return table, files


def movable(files: dict[Key, Path]) -> dict[Key, Path]:
    """All but an interpreter, which is of no use away from its installation."""
    return {key: path for key, path in files.items() if key[:2] != ("system", "python")}


def normal(path: Path) -> Path:
    """Without `..`, and still under its own name if it is a link."""
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name


def sources(variants: Iterable[Variant]) -> list[Path]:
    """The named files, and the modules that they import from their own folders, directly or not."""
    found: set[Path] = set()
    for path, folder in {pair for variant in variants for pair in _named(variant)}:
        unread, seen = [path], {path}
        while unread:
            modules = set(_imported(unread.pop(), folder)) - seen
            unread += modules
            seen |= modules
        found |= seen
    return sorted(found)


def _named(variant: Variant) -> Iterator[tuple[Path, Path]]:
    """Each with the folder that its imports are found in."""
    for key, path in movable(portable(variant)[1]).items():
        path = normal(path)
        if key == _FOLDER:
            yield from ((file, path) for file in _module(path, variant.plan.settings["run"].name))
        else:
            yield from ((file, path.parent) for file in _files_in(path))


def data_files(variant: Variant) -> set[Path]:
    """What users' code may open: files in or below its folder that it spells out, and a program's `files`."""
    scripts = [path for path in sources([variant]) if path.suffix == ".py"]
    nodes = (node for script in scripts for node in _nodes(script) if isinstance(node, ast.Constant))
    texts = {node.value for node in nodes if isinstance(node.value, str)} | set(
        _texts(variant.table["system"])
    )
    found = set()
    for folder, text in itertools.product({script.parent for script in scripts}, texts):
        with suppress(OSError, ValueError):  # most are no path at all
            if (folder / text).is_file() and folder in normal(folder / text).parents:
                found.add(normal(folder / text))
    if variant.plan.kind == "program":
        folder, patterns = normal(variant.plan.settings["run"].folder), variant.plan.settings["files"]
        if patterns is None:
            readable = (path for path in folder.iterdir() if path.is_file() and os.access(path, os.R_OK))
            return found | {
                path for path in readable if path.stat().st_size <= _SMALL_BYTES and path.name[0] != "."
            }
        found |= {file for pattern in patterns for path in folder.glob(pattern) for file in _files_in(path)}
    return found


def _files_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path] if path.is_file() else []
    return [
        file
        for file in path.rglob("*")
        if file.is_file()
        and not any(part.startswith((".", "__pycache__")) for part in file.relative_to(path).parts)
    ]


def _nodes(script: Path) -> Iterable[ast.AST]:
    try:
        return ast.walk(ast.parse(script.read_bytes()))
    except (SyntaxError, ValueError, OSError):  # it may be meant for another interpreter
        return ()


def _imported(script: Path, folder: Path) -> Iterator[Path]:
    for node in _nodes(script) if script.suffix == ".py" else ():
        names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        names += [node.module] if isinstance(node, ast.ImportFrom) and node.module else []
        yield from (file for name in names for file in _module(folder, name))


def _module(folder: Path, name: str) -> list[Path]:
    """A package is taken whole, so relative imports need no following."""
    top = name.partition(".")[0]
    files = [] if top == "chaos" else [*_files_in(folder / f"{top}.py"), *_files_in(folder / top)]
    return [file for file in files if file.suffix == ".py"]


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _texts(member)
