"""Follows a script's imports to the modules in its own folder, without running any of them."""

import ast
from collections.abc import Callable, Iterator
from pathlib import Path


def parse(file: Path) -> ast.Module:
    """The file's syntax tree. It is empty if parsing fails, since the file may be for a later Python."""
    try:
        return ast.parse(file.read_bytes(), str(file))
    except (OSError, SyntaxError, ValueError, RecursionError):
        return ast.Module([], [])


def names_in(tree: ast.Module) -> Iterator[str]:
    """Yields each dotted name in the tree's imports that may be a module. Relative names keep their dots."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = "." * node.level + (node.module or "")
            yield package
            joint = "." if node.module else ""
            yield from (f"{package}{joint}{alias.name}" for alias in node.names if alias.name != "*")


def module_files(folder: Path, name: str) -> list[Path]:
    """The files that importing the name runs: each package's `__init__.py`, and the module."""
    parts = name.split(".")
    places = [folder.joinpath(*parts[: depth + 1]) for depth in range(len(parts)) if parts[depth]]
    files = (file for place in places for file in (place.with_suffix(".py"), place / "__init__.py"))
    return [file for file in files if file.is_file()]


def top_level_files(folder: Path, name: str) -> list[Path]:
    """The source files of the top-level module or package that a dotted name belongs to, in `folder`."""
    top = name.partition(".")[0]
    files = [*files_in(folder / f"{top}.py"), *files_in(folder / top)] if top not in ("", "chaos") else []
    return [file for file in files if file.suffix == ".py"]


def files_in(path: Path) -> list[Path]:
    """The file itself, or all files below a folder except hidden and compiled ones."""
    if not path.is_dir():
        return [path] if path.is_file() else []
    return [
        file
        for file in path.rglob("*")
        if file.is_file()
        and not any(part.startswith((".", "__pycache__")) for part in file.relative_to(path).parts)
    ]


def reachable(
    script: Path, folder: Path, find: Callable[[Path, str], list[Path]] = module_files
) -> dict[Path, ast.Module]:
    """The script and each file of the folder that it imports, directly or not, with their syntax trees."""
    trees, files = {}, [script]
    for file in files:
        trees[file] = parse(file)
        for name in names_in(trees[file]):
            level = len(name) - len(name.lstrip("."))
            if not level:
                found = find(folder, name)
            elif folder in file.parents[level:]:  # a relative import that stays below `folder`
                found = module_files(file.parents[level - 1], name[level:])
            else:
                continue
            files += [path for path in found if path not in files]
    return trees
