"""Reads a scenario's TOML, overlays variants on it, and applies `--set`.

A "layer" is a table that takes part in this merge: the file's top level, or one variant.
"""

import copy
import re
import tomllib
from collections import Counter
from collections.abc import Callable, Container, Iterator, Mapping
from pathlib import Path
from typing import Any

from chaos import _limits
from chaos._errors import InputError
from chaos._settings import Key, Table
from chaos._text import read_text

FILE_KEYS = ("file", "format", "columns", "time_zone")
_KEY_PART = re.compile(r"""\s*(?:"([^"]*)"|'([^']*)'|([^.\[\]"'=]+?))\s*(?:\[(\d+)\])?(?:\.|$)""")
# tomllib takes quadratic time in the parts of a key, so a very long key is refused before parsing.
_ENDLESS_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){200}""")
_TOO_DEEP = f"is nested past the limit of {_limits.NESTING} levels"
_TOO_LONG = "holds a whole number past the limit of 64 bits"
_USERS_TABLES = ("settings", "env", "aliases", "jobs")  # tables whose keys are the user's own
# For a line that is not valid TOML: a pattern that it may match, and the advice to give then.
_HINTS = {
    r"^\{\\rtf": "this is rich text: save it as plain text",
    r"^\{": "this looks like JSON; `chaos-sim report` reads a saved result",
    "[\u201c\u201d\u201e\u2018\u2019]": 'use straight quotes (")',
    r"=\s*(\d+[, ']|\.)\d": "write numbers with a point and no commas, as in 0.5 or 10_000",
    r"=\s*[\d.]+\s*[a-zA-Z%]": 'a value with a unit needs quotes, as in "90s"',
    r"=\s*(True|False|TRUE|FALSE)\b": "write true and false in lower case",
    r"=\s*\"[^\"]*\\": "in a path, use / or single quotes",
    r"=\s*(?!true|false)[a-zA-Z]": "text needs quotes",
    r"^[\w-]+\s*:": "write key = value",
}


def read_document(path: Path, shown_as: str) -> Table:
    text = read_text(path, _limits.SCENARIO_BYTES)
    if _ENDLESS_KEY.search(text):
        raise InputError(f"{shown_as}: {_TOO_DEEP}")
    try:
        try:
            document = tomllib.loads(text)
        except tomllib.TOMLDecodeError:
            text = _unpasted(text)
            document = tomllib.loads(text)
    except RecursionError:
        raise InputError(f"{shown_as}: {_TOO_DEEP}") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{shown_as}: is not valid TOML: {error}{_hint(text, str(error))}") from None
    except ValueError:  # from int(), at thousands of digits
        raise InputError(f"{shown_as}: {_TOO_LONG}") from None
    check_extent(document, shown_as)
    return document


def _unpasted(text: str) -> str:
    """Removes debris from copy and paste: no-break spaces, code fences, and a title or prompt at the top.

    Line numbers are preserved, so that errors still point to the right place.
    """
    # Only the first 21 lines are split off to be searched for `schema`. The last of `lines` is all the rest.
    lines = re.sub(r"(?m)^```\w*$", "", text.replace("\N{NO-BREAK SPACE}", " ")).split("\n", 21)
    for place, line in enumerate(lines):
        if re.match(r"\s*schema\s*=", line, re.IGNORECASE):
            return "\n" * place + "\n".join(lines[place:])
        is_prompt = re.search(r"^[^=]*[$>%#] (cat|type) ", line)
        # A table's header, a top-level key even if its "=" is missing, or any other key.
        is_of_scenario = re.match(r"\s*(\[|(seeds|expect|show)\b)|[^#]*=", line, re.IGNORECASE)
        if is_of_scenario and not is_prompt:
            break
    return "\n".join(lines)


def check_extent(value: Any, shown_as: str, depth: int = 0) -> None:
    """Raises InputError if the value is nested too deeply, or holds an integer of more than 64 bits."""
    if depth > _limits.NESTING:
        raise InputError(f"{shown_as}: {_TOO_DEEP}")
    if isinstance(value, int) and not -(2**63) <= value < 2**64:
        raise InputError(f"{shown_as}: {_TOO_LONG}")
    for member in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        check_extent(member, shown_as, depth + 1)


def _hint(text: str, error: str) -> str:
    found = re.search(r"at line (\d+)", error)
    line = text.split("\n")[int(found[1]) - 1] if found else text.rstrip().rpartition("\n")[2]
    if not (line := line.strip(" \t")[:100]):
        return ""
    if hidden := next((one for one in line if not one.isprintable() and one != "\t"), None):
        return f": {line}; remove the invisible character U+{ord(hidden):04X}"
    if error.startswith("Cannot") and re.search(r"\w\.\w.*=\s*\[", line):
        return f': {line}; if build has policies too, a site such as "build.recovery" needs quotes'
    return f": {line}" + next(
        (f"; {hint}" for pattern, hint in _HINTS.items() if re.search(pattern, line)), ""
    )


def tidied(layer: Table) -> Table:
    """A normalized copy of a layer.

    Our own keys are put in lower case, and nested tables in [policies] are flattened to dotted site names.
    """
    layer = dict(_lowered(copy.deepcopy(layer), levels=1))
    for section in ("system", "workload", "checks"):
        if section in layer:
            layer[section] = _lowered(layer[section])
    if isinstance(layer.get("faults"), dict):
        layer["faults"] = {name: _lowered(fault) for name, fault in layer["faults"].items()}
    if isinstance(layer.get("policies"), dict):
        layer["policies"] = dict(_by_site(layer["policies"], ""))
    return layer


def _lowered(table: Any, levels: int = _limits.NESTING) -> Any:
    """Puts keys in lower case, down to `levels` levels.

    A key is left alone if it would collide with another, names the user's code ("file.py:Name"), or is inside
    a table that is passed to the user's code.
    """
    if not isinstance(table, dict) or not levels:
        return table
    lowered: Table = {}
    for name, value in table.items():
        stays = ":" in name or name.lower() in table or name.lower() in lowered
        is_users = ":" in name or name.lower() in _USERS_TABLES
        lowered[name if stays else name.lower()] = value if is_users else _lowered(value, levels - 1)
    return lowered


def _by_site(table: Table, prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in table.items():
        site = prefix + name.strip().lower()
        if not isinstance(value, dict):
            yield site, value
        elif value and "kind" not in map(str.lower, value):
            yield from _by_site(value, f"{site}.")
        else:
            yield site, [value] if value else []


def repeated_sites(layer: Table) -> list[str]:
    """The sites that have two policy lists, under different spellings, in a layer not yet tidied."""
    policies = _lowered(layer, levels=1).get("policies")
    sites = Counter(site for site, _ in _by_site(policies, "")) if isinstance(policies, dict) else Counter()
    return [site for site, lists in sites.items() if lists > 1]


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
    """Whether `new` names another distribution or graph shape, which has no use for the old keys."""
    return any(
        isinstance(new.get(tag), str) and new[tag].lower() != str(old.get(tag, new[tag])).lower()
        for tag in ("dist", "shape")
    )


def drop_generator(workload: Table, keep: Container[object]) -> None:
    """Removes the generator's keys, except `keep`, when a later layer names a file in its place."""
    for name in [name for name in workload if name not in (*FILE_KEYS, "jobs") and name not in keep]:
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
    value = document.pop("value")
    return value if isinstance(value, str | int | float | list | dict) and not document else text


def parse_override(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise InputError(f"--set {text}: expected KEY=VALUE, such as system.workers=8")
    return key.strip(), parse_value(value.strip())


def set_key(table: Table, parts: list[str], value: Any) -> Key:
    """Changes a tidied table, and returns the key that was set.

    A policy is reached by its index or its kind: `policies.job.0.attempts`, `policies.job.retry.attempts`.
    Raises LookupError if there is no such policy.
    """
    parts = [parts[0].lower(), *parts[1:]]
    if parts[0] == "policies" and len(parts) > 1:
        parts = _policy_key(parts, value)
        parts[1] = parts[1].lower()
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
            holder[step] = _merged(holder[step], value) if both else copy.deepcopy(value)
        elif not isinstance(old, dict | list):
            holder[step] = {}
        holder = holder[step]
    return tuple(key)


def _policy_key(parts: list[str], value: Any) -> list[str]:
    """Regroups the parts of a `--set` key under `policies`, so that a dotted site stays one key."""
    # The key ends either in a site, or in a policy and its setting. A table or an array is taken for the
    # site's policies, except for retry's `on`, the one setting that is an array.
    if isinstance(value, dict) or (isinstance(value, list) and parts[-1] != "on") or len(parts) < 4:
        return ["policies", ".".join(parts[1:])]
    return ["policies", ".".join(parts[1:-2]), *parts[-2:]]


def _step(holder: Table | list[Any], part: str) -> str | int:
    """The key or index in `holder` that `part` names, in any case. A policy may be named by its kind."""
    if isinstance(holder, dict):
        return (
            part if part in holder else next((name for name in holder if name.lower() == part.lower()), part)
        )
    for place, member in enumerate(holder):
        kind = member.get(_step(member, "kind")) if isinstance(member, dict) else None
        if part == str(place) or (isinstance(kind, str) and kind.lower() == part.lower()):
            return place
    raise LookupError(part)


def with_paths(table: Table, files: Mapping[Key, Path], spell: Callable[[Path], str]) -> Table:
    """A copy of the table in which the path under each key of `files` is replaced by `spell(path)`.

    Whatever follows a path is kept: the `:Name` of "file.py:Name", or an interpreter's flags.
    """
    table = copy.deepcopy(table)
    for key, path in files.items():
        holder: Any = table
        last = _step(holder, str(key[0]))
        for part in key[1:]:
            if not isinstance(holder[last], str):  # a lone value may stand for an array of one
                holder, last = holder[last], _step(holder[last], str(part))
        names_code = key[0] == "checks" and len(key) == 2
        if isinstance(holder, dict):
            holder.setdefault(last, "")  # a path that the scenario left to its default
        old = str(last) if names_code else holder[last]
        rest = re.search(r"\s+-.*" if key == ("system", "python") else r"(?<=\.py):\w+$", old)
        new = spell(path) + (rest[0] if rest else "")
        if names_code:
            holder[new] = holder.pop(last)
        else:
            holder[last] = new
    return table
