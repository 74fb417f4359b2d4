"""`Scenario` and `Variant`, the validated results of loading a scenario file."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from chaos._checks.base import Check
from chaos._engine import kind_named
from chaos._engine.plan import Plan
from chaos._errors import InputError, unknown
from chaos._settings import Key, Table

Override = tuple[str, object]  # a dotted key and its value
# The `reference` of a scenario that was given as a dict, and so cannot be named on a command line.
IN_MEMORY = "<dict>"


class Variant(msgspec.Struct, frozen=True, kw_only=True):
    """One version of a scenario, checked and ready to run on its seeds."""

    name: str
    title: str | None
    seeds: Sequence[int]
    expect: tuple[str, ...]
    show: tuple[str, ...]  # metrics for the terminal
    plan: Plan
    checks: dict[str, Check]  # the enabled checks
    # The variant as a scenario of its own: overlaid, overridden, and with every path absolute.
    # Its policies are keyed by dotted names. Copy it before changing it.
    table: Table
    files: dict[Key, Path]  # the files that the table names; `with_paths` rewrites them

    @property
    def runs_users_code(self) -> bool:
        """Whether the variant runs any of the user's code: as its system, as a policy or as a check."""
        policies = self.table.get("policies", {}).values()
        names = [
            *self.table.get("checks", ()),
            *(one.get("kind", "") for listed in policies for one in listed),
        ]
        return kind_named(self.plan.kind).runs_users_code or any(":" in name for name in names)


class Scenario(msgspec.Struct, frozen=True, kw_only=True):
    """A loaded scenario file, with its variants."""

    name: str
    title: str | None
    source: str | None
    variants: tuple[Variant, ...]
    path: Path  # of the file; relative paths start beside it
    reference: str  # what to type to run it: the path as it was given, or a bundled name
    document: Table  # as the file has it
    overrides: tuple[Override, ...] = ()
    reached: dict[str, set[str]] = {}  # for each override's key, the variants that it applied to
    is_file: bool = False  # whether the document was read from `path`

    def why_unavailable(self) -> str | None:
        """Why it cannot run on this machine, if it cannot."""
        kinds = dict.fromkeys(variant.plan.kind for variant in self.variants)
        return next(filter(None, (kind_named(kind).why_unavailable() for kind in kinds)), None)

    def variant(self, name: str) -> Variant:
        for variant in self.variants:
            if variant.name == name:
                return variant
        raise InputError(f"{self.reference}: {unknown('variant', name, [one.name for one in self.variants])}")

    def __repr__(self) -> str:
        return f"<Scenario {self.name}: {', '.join(variant.name for variant in self.variants)}>"
