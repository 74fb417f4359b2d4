"""What can be learnt of a program without running it: what it declares, and which libraries it imports."""

import ast
import re
import sys
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from chaos import _imports

_DECLARATIONS = ("site", "metric")


class Declaration(NamedTuple):
    """A call of `site` or `metric`, with its arguments."""

    kind: str
    place: str
    args: tuple[Any, ...]
    options: dict[str, Any]


class Findings(NamedTuple):
    """All that reading a program's source has shown."""

    declarations: tuple[Declaration, ...] = ()
    imports: tuple[str, ...] = ()
    calls: frozenset[str] = frozenset()  # the names of chaos.program that it uses


def read_declarations(script: Path) -> Findings:
    """Reads the script, and the modules beside it that it imports. Raises ValueError with the cause."""
    declarations: list[Declaration] = []
    imports: dict[str, None] = {}
    calls: set[str] = set()
    try:
        script.open("rb").close()
    except OSError as error:
        raise ValueError(f"cannot read {script}: {error.strerror}") from None
    for file, tree in _imports.reachable(script, script.parent).items():
        imports |= dict.fromkeys(name.partition(".")[0] for name in _imports.names_in(tree) if name[0] != ".")
        for name, node in _uses(tree):
            calls.add(name)
            if name in _DECLARATIONS and isinstance(node, ast.Call):
                declarations.append(_declaration(name, node, file))
    return Findings(tuple(declarations), tuple(imports), frozenset(calls))


def _uses(tree: ast.Module) -> Iterator[tuple[str, ast.AST]]:
    """Each mention of a name in chaos.program, and each call of one, however it was imported."""
    full_names: dict[str, str] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            full_names |= {
                alias.asname or "chaos": alias.name if alias.asname else "chaos"
                for alias in node.names
                if alias.name.startswith("chaos")
            }
        elif isinstance(node, ast.ImportFrom) and node.module in ("chaos", "chaos.program"):
            full_names |= {alias.asname or alias.name: f"{node.module}.{alias.name}" for alias in node.names}
    for node in ast.walk(tree) if full_names else ():
        named = node.func if isinstance(node, ast.Call) else node
        if isinstance(named, ast.Name | ast.Attribute):
            first, dot, rest = ast.unparse(named).partition(".")
            if found := re.fullmatch(r"chaos\.program\.(\w+)", full_names.get(first, "") + dot + rest):
                yield found[1], node


def _declaration(kind: str, call: ast.Call, file: Path) -> Declaration:
    place = f"{file.name}, line {call.lineno}"
    try:
        args = tuple(map(ast.literal_eval, call.args if kind == "site" else call.args[:1]))
        options = {str(word.arg): ast.literal_eval(word.value) for word in call.keywords if kind == "site"}
    except ValueError:
        raise ValueError(
            f"{place}: {kind}() is read before the program runs, so it must be given literals"
        ) from None
    return Declaration(kind, place, args, options)


@lru_cache(maxsize=16)
def releases(modules: tuple[str, ...], search_path: tuple[str, ...]) -> list[str]:
    """The name and version of each distribution that provides one of the modules, unless another needs it."""
    wanted = [name for name in modules if name not in sys.stdlib_module_names and name != "chaos"]
    if not wanted:
        return []
    from importlib import metadata

    found: dict[str, metadata.Distribution] = {}
    for distribution in metadata.distributions(path=list(search_path)):
        listing = distribution.read_text("top_level.txt") or distribution.read_text("RECORD") or ""
        if set(re.findall(r"(?m)^(\w+)(?:/__init__\.py,|\.py,|$)", listing)) & set(wanted):
            found.setdefault(distribution.name.lower(), distribution)
    needs = {re.split(r"[^\w.-]", line)[0].lower() for one in found.values() for line in one.requires or ()}
    return [f"{name} {found[name].version}" for name in sorted(set(found) - needs or found)]
