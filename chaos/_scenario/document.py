"""The TOML of a scenario: reading it, overlaying variants, and applying `--set`."""

import copy
import re
import tomllib
from collections.abc import Callable, Container, Iterator, Mapping
from pathlib import Path
from typing import Any

from chaos import _limits
from chaos._errors import InputError
from chaos._settings import Key, Table
from chaos._text import read_text

FILE_KEYS = ("file", "format", "columns")
_KEY_PART = re.compile(r"""\s*(?:"([^"]*)"|'([^']*)'|([^.\[\]"'=]+?))\s*(?:\[(\d+)\])?(?:\.|$)""")


def read_document(path: Path, shown_as: str) -> Table:
    text = read_text(path, _limits.SCENARIO_BYTES)
    # A title or a shell prompt pasted above the first key; the blank lines keep the line numbers.
    if pasted := re.match(
        r"(?:[^=\[\n]*\n|[^\n]*[$>%] (?:cat|type) [^\n]*\n){1,20}?(?=\s*schema\s*=)", text, re.IGNORECASE
    ):
        kept = [
            line if re.match(r"\s*(seeds|expect|show|title|source)\b", line) else ""
            for line in pasted[0].split("\n")
        ]
        text = "\n".join(kept) + text[pasted.end() :]
    try:
        document = tomllib.loads(text.replace("\N{NO-BREAK SPACE}", " "))
    except RecursionError:
        raise InputError(f"{shown_as}: is nested past the limit of {_limits.NESTING} levels") from None
    except ValueError as error:
        raise InputError(f"{shown_as}: is not valid TOML: {error}{_hint(text, str(error))}") from None
    check_depth(document, shown_as)
    return document


def check_depth(value: Any, shown_as: str, depth: int = 0) -> None:
    if depth > _limits.NESTING:
        raise InputError(f"{shown_as}: is nested past the limit of {_limits.NESTING} levels")
    for member in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        check_depth(member, shown_as, depth + 1)


def _hint(text: str, error: str) -> str:
    found = re.search(r"at line (\d+)", error)
    line = text.split("\n")[int(found[1]) - 1].strip() if found else ""
    hints = {
        "[\u201c\u201d\u2018\u2019]": 'use straight quotes (")',
        r"=\s*\d+,\d": "write numbers with a point and no commas, as in 0.5 or 10_000",
        r"=\s*[\d.]+\s*[a-zA-Z%]": 'a value with a unit needs quotes, as in "90s"',
        r"=\s*(True|False|TRUE|FALSE)\b": "write true and false in lower case",
        r"=\s*\"[^\"]*\\": "in a path, use / or single quotes",
        r"=\s*[a-zA-Z]": "text needs quotes",
        r"^[\w-]+\s*:": "write key = value",
    }
    hint = next((f"; {hint}" for pattern, hint in hints.items() if re.search(pattern, line)), "")
    return f": {line[:100]}{hint}" if line else ""


def tidied(layer: Table) -> Table:
    """A copy in which the format's own keys are in lower case, and each policy list has one dotted key."""
    layer = _lowered(copy.deepcopy(layer))
    for section in ("system", "workload", "checks"):
        if isinstance(layer.get(section), dict):
            layer[section] = _lowered(layer[section])
    if isinstance(layer.get("faults"), dict):
        layer["faults"] = {
            name: _lowered(fault) if isinstance(fault, dict) else fault
            for name, fault in layer["faults"].items()
        }
    if isinstance(layer.get("policies"), dict):
        layer["policies"] = dict(_by_site(layer["policies"], ""))
    return layer


def _lowered(table: Table) -> Table:
    """Keys that would collide, and those that name code, stay as they are."""
    lowered: Table = {}
    for name, value in table.items():
        lowered[name if ":" in name or name.lower() in table or name.lower() in lowered else name.lower()] = (
            value
        )
    return lowered


def _by_site(table: Table, prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in table.items():
        if isinstance(value, dict) and "kind" not in map(str.lower, value):
            yield from _by_site(value, f"{prefix}{name}.")
        else:
            yield prefix + name, [value] if isinstance(value, dict) else value


def overlay(base: Table, layer: Table) -> Table:
    """Tables merge by key; arrays and values replace. Neither argument is changed."""
    merged = _merged(base, layer)
    workload = layer.get("workload")
    if isinstance(workload, dict) and "file" in workload:
        drop_generator(merged["workload"], keep=workload)
    return merged


def _merged(base: Table, layer: Table) -> Table:
    merged = copy.deepcopy(base)
    for name, value in layer.items():
        old = merged.get(name)
        merges = isinstance(old, dict) and isinstance(value, dict) and not _changes_form(old, value)
        merged[name] = _merged(merged[name], value) if merges else copy.deepcopy(value)
    return merged


def _changes_form(old: Table, new: Table) -> bool:
    """Another distribution or graph shape has no use for the keys of the one it replaces."""
    return any(
        isinstance(new.get(tag), str) and new[tag] != old.get(tag, new[tag]) for tag in ("dist", "shape")
    )


def drop_generator(workload: Table, keep: Container[object]) -> None:
    """A file named by a later layer takes the place of a generated workload."""
    for name in [name for name in workload if name not in FILE_KEYS and name not in keep]:
        del workload[name]


def split_key(text: str) -> list[str]:
    """The parts of a dotted key. `a[0]` is `a.0`."""
    parts, position = [], 0
    while position < len(text):
        if not (part := _KEY_PART.match(text, position)):
            raise ValueError("is not a dotted key, such as system.workers")
        parts += [next(group for group in part.groups() if group is not None), *filter(None, [part[4]])]
        position = part.end()
    if not 0 < len(parts) <= _limits.NESTING:
        raise ValueError("is not a dotted key, such as system.workers")
    return parts


def parse_value(text: str) -> Any:
    """A TOML value, or else the text itself."""
    try:
        document = tomllib.loads(f"value = {text}")
    except (ValueError, RecursionError):
        return text
    return document["value"] if isinstance(document["value"], str | int | float | list | dict) else text


def parse_override(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise InputError(f"--set {text}: expected KEY=VALUE, such as system.workers=8")
    return key.strip(), parse_value(value.strip())


def set_key(table: Table, parts: list[str], value: Any) -> Key:
    """Changes a tidied table, and returns the key that was set.

    A policy is reached by its place or its kind: `policies.job.0.attempts`, `policies.job.retry.attempts`.
    Raises LookupError if there is no such policy.
    """
    parts = [parts[0].lower(), *parts[1:]]
    if parts[0] == "policies" and len(parts) > 1:
        parts = _policy_key(parts, value)
        lists = table.get("policies")
        if len(parts) > 2 and not (isinstance(lists, dict) and isinstance(lists.get(parts[1]), list)):
            raise LookupError(parts[1])
    holder: Any = table
    key: list[str | int] = []
    for depth, part in enumerate(parts):
        step = _step(holder, part)
        key.append(step)
        old = holder.get(step) if isinstance(holder, dict) else holder[step]
        if depth == len(parts) - 1:
            both = (
                isinstance(old, dict) and isinstance(value, dict) and value and not _changes_form(old, value)
            )
            holder[step] = _merged(old, value) if both else copy.deepcopy(value)
        elif not isinstance(old, dict | list):
            holder[step] = {}
        holder = holder[step]
    return tuple(key)


def _policy_key(parts: list[str], value: Any) -> list[str]:
    """The site's own dots must not split it."""
    if isinstance(value, dict) or (isinstance(value, list) and parts[-1] != "on") or len(parts) < 4:
        return ["policies", ".".join(parts[1:])]
    return ["policies", ".".join(parts[1:-2]), *parts[-2:]]


def _step(holder: Table | list[Any], part: str) -> str | int:
    if isinstance(holder, dict):
        return (
            part if part in holder else next((name for name in holder if name.lower() == part.lower()), part)
        )
    for place, member in enumerate(holder):
        if part == str(place) or (isinstance(member, dict) and member.get("kind") == part):
            return place
    raise LookupError(part)


def with_paths(table: Table, files: Mapping[Key, Path], spell: Callable[[Path], str]) -> Table:
    """A copy in which each of the files is named as `spell` says. A `:Name` after a path is kept."""
    table = copy.deepcopy(table)
    for key, path in files.items():
        holder: Any = table
        for part in key[:-1]:
            holder = holder[_step(holder, str(part))]
        if isinstance(holder, str):  # a lone value, standing for an array of one
            continue
        last = _step(holder, str(key[-1]))
        names_code = key[0] == "checks" and len(key) == 2
        old = str(last) if names_code else holder[last]
        new = spell(path) + (old[old.rindex(":") :] if re.search(r"\.py:\w+$", old) else "")
        if names_code:
            holder[new] = holder.pop(last)
        else:
            holder[last] = new
    return table
