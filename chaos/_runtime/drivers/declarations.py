"""Reads a driver without running it, to learn its sites and metrics before any fault is set on them."""

import ast
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from chaos import _imports
from chaos._engine.plan import SiteSpec
from chaos._hosting.sites import check_metric_name, site_specs
from chaos._settings import Reading

_DECLARATIONS = ("site", "metric")


class Declaration(NamedTuple):
    """A call of `site` or `metric`, with its arguments."""

    kind: str  # "site" or "metric"
    place: str  # its file and line, for messages
    args: tuple[Any, ...]
    options: dict[str, Any]


class Source(NamedTuple):
    """The declarations, imports and calls found by parsing a script and the local modules that it imports."""

    declarations: tuple[Declaration, ...] = ()
    imports: tuple[str, ...] = ()
    calls: frozenset[str] = frozenset()  # the names of chaos.program that it uses

    @property
    def makes_claims(self) -> bool:
        return bool(self.calls & {"owe", "done", "failed"})

    @property
    def metrics(self) -> list[str]:
        return [str(name) for one in self.declarations if one.kind == "metric" for name in one.args]

    def joined(self, other: "Source") -> "Source":
        return Source(
            self.declarations + other.declarations, self.imports + other.imports, self.calls | other.calls
        )


def read_declarations(script: Path) -> Source:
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
    return Source(tuple(declarations), tuple(imports), frozenset(calls))


def module_source(module: str, folder: Path) -> Source:
    """Like `read_declarations`, for `python -m module` in that folder. An installed module is not read."""
    beside = folder.joinpath(*module.split("."))
    own = next((path for path in (beside.with_suffix(".py"), beside / "__main__.py") if path.is_file()), None)
    return read_declarations(own) if own else Source(imports=(module.partition(".")[0],))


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


def declared_sites(source: Source, reading: Reading, reserved: Iterable[str]) -> list[SiteSpec]:
    """Checks the declarations and returns their sites. No site may begin with a `reserved` name."""
    sites: dict[str, SiteSpec] = {}
    for kind, place, args, options in source.declarations:
        try:
            if kind == "metric":
                check_metric_name(*args)
                continue
            for spec in site_specs(*args, **options):
                if spec.name.partition(".")[0] in reserved:
                    raise ValueError(f"the site {spec.name!r} belongs to the cluster; choose another name")
                if sites.setdefault(spec.name, spec) != spec:
                    raise ValueError(f"the site {spec.name!r} is declared twice, in different ways")
        except (TypeError, ValueError) as error:
            reading.complain(("system", "run"), f"{place}: {str(error).replace('site_specs', 'site')}")
    return list(sites.values())
