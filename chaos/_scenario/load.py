"""Loads a scenario: its variants, with every mistake in the file reported together."""

import os
import re
from collections.abc import Iterable, Mapping
from datetime import timedelta
from pathlib import Path
from typing import Any

from chaos import _limits
from chaos._errors import InputError, unknown
from chaos._scenario import document as documents
from chaos._scenario.faults import CLOCKS, idle_keys
from chaos._scenario.find import locate
from chaos._scenario.scenario import IN_MEMORY, Override, Scenario, Variant
from chaos._scenario.source import Source
from chaos._scenario.variant import SCHEMA, read_variant
from chaos._secrets import with_references
from chaos._settings import Key, Reading, Table, key_text, shown
from chaos._units import format_duration

# Overrides are saved in results. For these keys the shell may have expanded a secret into the value, so
# secrets are replaced by references first; see chaos/_secrets.py.
_MAY_HOLD_SECRETS = re.compile(r"(?i)\bsystem\.(services\.[^.]+\.)?(env|args|run|resume|accept)(\.|$)")


def load(path: str | os.PathLike[str] | Mapping[str, Any], set: Mapping[str, Any] | None = None) -> Scenario:
    """Reads a scenario file, a bundled scenario by name, or a dict that is laid out as a file is.

    `set` overrides dotted keys, as `--set` does. Raises InputError with all that is wrong. A scenario that
    names Python code runs it.
    """
    if not isinstance(set, Mapping | None):
        raise InputError(f"set: expected a dict of dotted keys and their values, not a {type(set).__name__}")
    overrides = list(as_toml(set or {}).items())
    if isinstance(path, Mapping):
        document = as_toml(path)
        documents.check_extent(document, IN_MEMORY)
        return from_document({"schema": SCHEMA} | document, Path("scenario.toml"), IN_MEMORY, overrides)
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"expected a path, a bundled scenario's name or a dict, not {type(path).__name__}")
    reference = os.fspath(path)
    found = locate(reference)
    return from_document(documents.read_document(found, reference), found, reference, overrides, is_file=True)


def as_toml(value: Any, depth: int = 0) -> Any:
    """Turns Python's, NumPy's and pandas' values into those that TOML would give."""
    if depth > _limits.NESTING:
        raise InputError(f"a value is nested past the limit of {_limits.NESTING} levels")
    if str(getattr(value, "dtype", "")).startswith("timedelta") and hasattr(value, "item"):
        value = value.astype("timedelta64[us]")  # in nanoseconds, `tolist` would give bare numbers
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, timedelta):
        return "-" * (value.days < 0) + format_duration(
            abs(value) // timedelta(microseconds=1) * 1000, exact=True
        )
    if isinstance(value, Mapping):
        return {str(key): as_toml(one, depth + 1) for key, one in value.items()}
    if isinstance(value, list | tuple | range):
        return [as_toml(one, depth + 1) for one in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def overridden(scenario: Scenario, overrides: Iterable[Override]) -> Scenario:
    return from_document(
        scenario.document,
        scenario.path,
        scenario.reference,
        (*scenario.overrides, *overrides),
        scenario.is_file,
    )


def from_document(
    document: Table,
    path: Path,
    reference: str | None = None,
    overrides: Iterable[Override] = (),
    is_file: bool = False,
) -> Scenario:
    """Loads a scenario as if `document` had been read from `path`, which need not exist.

    If it `is_file`, mistakes are reported with their lines.
    """
    reference = reference or str(path)
    overrides = tuple(
        (key, with_references(value) if _MAY_HOLD_SECRETS.search(key) else value) for key, value in overrides
    )
    base = documents.tidied(document)
    if type(base.get("schema")) is int and base["schema"] != SCHEMA:
        raise InputError(f"{reference}: schema: this release reads format {SCHEMA}, not {base['schema']}")
    # Each override as its text, the parts of its key and its value. They are applied after a variant's
    # overlay.
    late = []
    for text, value in overrides:
        documents.check_extent(value, f"--set {text}")
        try:
            parts = documents.split_key(text)
        except ValueError as error:
            raise InputError(f"--set {text}: {error}") from None
        parts[0] = parts[0].lower()
        if parts[0] == "variants" and len(parts) < 3:
            raise InputError(f"--set {text}: name a key of one variant, as in variants.NAME.KEY")
        late.append((text, parts, value))
    written = base.pop("variants", {})
    layers = _layers(written, reference)
    loader = _Loader(path.absolute().parent, reference, late, base, layers)
    loader.check_spellings((), document)
    for name, layer in written.items():
        loader.check_spellings(("variants", name), layer)
    variants = [loader.variant(name, base, layer) for name, layer in layers.items()]
    loader.raise_problems(path if is_file else None)
    loaded = tuple(variant for variant in variants if variant is not None)
    if (runs := sum(len(variant.seeds) for variant in loaded)) > _limits.RUNS:
        raise InputError(f"{reference}: seeds: {runs:,} runs is past the limit of {_limits.RUNS:,}")
    title, source = (
        value if isinstance(value := base.get(key), str) else None for key in ("title", "source")
    )
    return Scenario(
        name=path.stem,
        title=title,
        source=source,
        variants=loaded,
        path=path.absolute(),
        reference=reference,
        document=document,
        overrides=overrides,
        reached=loader.reached,
        is_file=is_file,
    )


def _layers(variants: Any, reference: str) -> dict[str, Table]:
    if not isinstance(variants, dict):
        raise InputError(
            f"{reference}: variants: expected tables such as [variants.NAME], not {shown(variants)}"
        )
    if len(variants) > _limits.VARIANTS:
        raise InputError(
            f"{reference}: variants: {len(variants):,} is past the limit of {_limits.VARIANTS:,}"
        )
    if bad := [
        name
        for name, layer in variants.items()
        if not isinstance(layer, dict) or "variants" in map(str.lower, layer)
    ]:
        raise InputError(
            *(
                f"{reference}: {key_text(('variants', name))}: expected a table with no variants of its own"
                for name in bad
            )
        )
    return {name: documents.tidied(layer) for name, layer in variants.items()} or {"default": {}}


class _Loader:
    """Reads each variant, and reports each mistake once, at the place where it was made."""

    def __init__(
        self,
        folder: Path,
        reference: str,
        overrides: list[tuple[str, list[str], Any]],
        base: Table,
        layers: dict[str, Table],
    ) -> None:
        self.folder, self.reference, self.overrides, self.names = folder, reference, overrides, list(layers)
        # For each mistake's place and text, the variants that have it.
        self.problems: dict[tuple[str, str], list[str]] = {}
        self.fault_names = {name for layer in (base, *layers.values()) for name in _fault_names(layer)}
        self.reached: dict[str, set[str]] = {text: set() for text, _, _ in overrides}

    def check_spellings(self, key: Key, written: Table) -> None:
        for site in documents.repeated_sites(written):
            place = key_text((*key, "policies", site))
            self.problems[place, "is given twice, in different spellings"] = self.names

    def variant(self, name: str, base: Table, layer: Table) -> Variant | None:
        table, typed = self.apply_overrides(name, documents.overlay(base, layer))

        def was_typed(key: Key) -> bool:
            """Whether `--set` gave this key, or a table that holds it."""
            return any(_folded(key[: len(one)]) == one for one in typed)

        def holds_typed(key: Key) -> bool:
            """Whether `--set` gave a key within this one, which is not a whole section."""
            return len(key) > 1 and any(one[: len(key)] == _folded(key) for one in typed)

        def folder_of(key: Key) -> Path:
            """Where a relative path starts: the working directory if `--set` gave it, else the scenario's."""
            is_new = holds_typed(key) and not _holds(base, key) and not _holds(layer, key)
            return Path.cwd() if was_typed(key) or is_new else self.folder

        reading = Reading(folder_of)
        for fault in _fault_names(table, removed=True):
            if fault not in self.fault_names and fault not in _fault_names(base, removed=True):
                reading.complain(("faults", fault), unknown("fault", fault, sorted(self.fault_names)))

        def level(key: Key) -> int:
            """Which layer set the key last: 0 for the file's base, 1 for the variant and 2 for `--set`."""
            return 2 if was_typed(key) else int(_holds(layer, key))

        # Reject a key that the fault's effect ignores, unless a later layer changed the effect. That layer
        # inherits the old effect's keys, and has no way to remove them.
        for key, problem in idle_keys(table.get("faults")):
            if level(key) >= level((*key[:2], "effect")):
                reading.complain(key, problem)
        variant = read_variant(name, table, reading)
        for key, problem in reading.problems:
            place = key_text(("variants", name, *key) if _holds(layer, key) else key)
            if was_typed(key) or holds_typed(key):
                place = f"--set {key_text(key)}"
            self.problems.setdefault((place, problem), []).append(name)
        return variant

    def apply_overrides(self, name: str, table: Table) -> tuple[Table, list[Key]]:
        """Applies `--set` to the variant `name`.

        Returns its table, and the keys that were set, in lower case.
        """
        typed: list[Key] = []
        for text, parts, value in self.overrides:
            if parts[0] == "variants":
                if parts[1] != name:
                    continue
                parts = parts[2:]
            if self.lacks_fault(table, parts):
                continue
            try:
                typed += _leaves(documents.set_key(table, parts, value), value)
            except LookupError:
                continue  # this variant has no such policy; another may
            self.reached[text].add(name)
        if typed:
            table = documents.tidied(table)
        if ("workload", "file") in typed and isinstance(table["workload"], dict):
            documents.drop_generator(
                table["workload"], keep=[key[1] for key in typed if key[0] == "workload" and key[1:]]
            )
        for name, fault in table["faults"].items() if typed and isinstance(table.get("faults"), dict) else ():
            clocks = {key[2] for key in typed if key[:2] == ("faults", name) and key[2:]} & set(CLOCKS)
            for other in set(CLOCKS) - clocks if clocks and isinstance(fault, dict) else ():
                fault.pop(other, None)  # a timing key from `--set` replaces the file's
        return table, typed

    def lacks_fault(self, table: Table, parts: list[str]) -> bool:
        """Whether a `--set` key changes a fault that only other variants have. This variant then skips it."""
        if parts[0] != "faults" or len(parts) < 3:
            return False
        return parts[1] in self.fault_names and parts[1] not in _fault_names(table)

    def raise_problems(self, file: Path | None) -> None:
        lines = [
            f"{self.reference}: --set {text}: no variant has that to change"
            for text, names in sorted(self.reached.items())
            if not names
        ]
        source = Source(file) if file and self.problems else None
        for (place, problem), names in self.problems.items():
            line = source.line_of(place) if source and not place.startswith("--set") else None
            only_some = len(names) < len(self.names) and not place.startswith("variants.")
            lines.append(
                f"{self.reference}{f':{line}' if line else ''}: {place}: {problem}"
                + (f" (in {', '.join(names)})" if only_some else "")
            )
        if lines:
            raise InputError(*lines)


def _leaves(key: Key, value: Any) -> list[Key]:
    if not isinstance(value, dict) or not value:
        return [_folded(key)]
    return [leaf for name, member in value.items() for leaf in _leaves((*key, name), member)]


def _folded(key: Key) -> Key:
    return tuple(part.lower() if isinstance(part, str) else part for part in key)


def _fault_names(layer: Table, removed: bool = False) -> list[str]:
    faults = layer.get("faults")
    return (
        [name for name, fault in faults.items() if (fault is False) == removed]
        if isinstance(faults, dict)
        else []
    )


def _holds(layer: Any, key: Key) -> bool:
    """Whether the layer sets the key. An array counts as setting all that lies within it."""
    for part in key:
        if isinstance(layer, list):
            return True
        if not isinstance(layer, dict) or part not in layer:
            return False
        layer = layer[part]
    return True
