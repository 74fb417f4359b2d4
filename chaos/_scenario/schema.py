"""Generates the JSON Schema of scenario files, from the same `Setting` declarations that validate them."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from chaos import _limits
from chaos._checks import CHECKS
from chaos._engine import KINDS, kind_named
from chaos._engine.kind import Kind
from chaos._engine.outcome import COMMON_METRICS
from chaos._scenario import checks, faults
from chaos._scenario.policies import BUILT_IN, POLICIES
from chaos._scenario.sites import site_names
from chaos._scenario.variant import RUN_SETTINGS, SCHEMA, TOP_SETTINGS
from chaos._scenario.workload import workload_settings
from chaos._settings import Table, table_schema

_OFF = {"const": False}
_SHARED_FROM = 400  # a repeated subschema with at least this many characters becomes a $ref


def scenario_schema() -> Table:
    """The schema, in JSON Schema draft 7, which editors support best.

    The allowed keys depend on `system.kind`. A variant is checked against its own kind if it names one, and
    otherwise against the file's.
    """
    kinds = [kind_named(name) for name in KINDS]
    own_kind = {"allOf": [{"if": _has_kind(kind.name), "then": _ref(kind.name)} for kind in kinds]}
    inherited = [
        {
            "if": _has_kind(kind.name),
            "then": _each_variant({"if": _has_kind(), "else": _ref(kind.name)}),
        }
        for kind in kinds
    ]
    variants = {"type": "object", "description": "each overlays the file: tables merge, all else replaces"}
    top = _top(variants=variants | {"additionalProperties": {"allOf": [_top(), _ref("own-kind")]}})
    definitions = {
        "own-kind": own_kind,
        "policies": _policy_list(),
        "policies-by-site": {
            "type": "object",
            "additionalProperties": {"anyOf": [_ref("policies"), _ref("policies-by-site")]},
        },
        "fault": {"anyOf": [table_schema(faults.SETTINGS), _OFF]},
        **{kind.name: _sections(kind) for kind in kinds},
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "chaos-sim scenario",
        **top,
        "required": ["schema"],
        "allOf": [_ref("own-kind"), *inherited],
        "definitions": _with_shared_forms(definitions),
    }


def _ref(name: str) -> Table:
    return {"$ref": f"#/definitions/{name}"}


def _has_kind(name: str | None = None) -> Table:
    system = {"required": ["kind"], "properties": {"kind": {"const": name} if name else {}}}
    return {"required": ["system"], "properties": {"system": system}}


def _each_variant(schema: Table) -> Table:
    return {"properties": {"variants": {"additionalProperties": schema}}}


def _top(**more: Table) -> Table:
    top = table_schema(TOP_SETTINGS, **more)
    top["properties"]["schema"] = {"const": SCHEMA, "description": "the format's version"}
    top["properties"]["system"]["properties"] = {"kind": {"enum": list(KINDS)}}
    return top


def _policy_list() -> Table:
    built_in = [
        schema | {"required": ["kind"], "description": policy.doc}
        for schema, policy in zip(BUILT_IN.schema["anyOf"], POLICIES.values(), strict=True)
    ]
    in_python = {
        "type": "object",
        "required": ["kind"],
        "properties": {"kind": {"type": "string", "pattern": ":"}},
    }
    policy = {"anyOf": [*built_in, in_python]}
    return {"anyOf": [{"type": "array", "items": policy, "maxItems": _limits.POLICIES}, policy]}


def _sections(kind: Kind) -> Table:
    """The schema of one kind's sections. If users' code declares sites and metrics, any name is allowed."""
    is_open = type(kind).declare is not Kind.declare
    names = site_names(kind.sites)
    known = {"enum": names}  # an editor can suggest these, even where other names are allowed
    any_name = {"anyOf": [known, {"type": "string"}]} if names else {}
    site = {"properties": {"site": any_name if is_open else known}}
    return {
        "properties": {
            "system": table_schema((*kind.settings, *RUN_SETTINGS), kind={"description": kind.summary}),
            "workload": table_schema(workload_settings(kind)),
            "faults": {"additionalProperties": {"allOf": [_ref("fault"), site]}},
            "policies": {"anyOf": [_by_site(names), _ref("policies-by-site")]}
            if is_open
            else _by_site(names),
            "checks": _checks({**COMMON_METRICS, **kind.metrics}, is_open),
        }
    }


def _by_site(names: Sequence[str]) -> Table:
    """The schema of [policies], where a dotted site is one key if quoted, and nested tables if not."""
    properties = {}
    for name in names:
        below = [other.removeprefix(f"{name}.") for other in names if other.startswith(f"{name}.")]
        properties[name] = {"anyOf": [_ref("policies"), _by_site(below)]} if below else _ref("policies")
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _checks(metrics: dict[str, object], is_open: bool) -> Table:
    def bound(metric: str) -> Table:
        return {"anyOf": [table_schema(checks.bound_settings(metric)), _OFF]}

    tables = {name: table_schema(checks.SETTINGS.get(name, ())) for name in CHECKS}
    tables["bounds"] = {
        "type": "object",
        "properties": {metric: bound(metric) | {"description": str(doc)} for metric, doc in metrics.items()},
        # An unknown metric may be a time, so it gets the form of a name that ends in `_s`.
        "additionalProperties": is_open and bound("any_s"),
    }
    return {
        "properties": {
            name: {"anyOf": [{"type": "boolean"}, table], "description": CHECKS[name].__doc__ or name}
            for name, table in tables.items()
        },
        "patternProperties": {":": {"type": ["boolean", "object"]}},
        "additionalProperties": False,
    }


def _with_shared_forms(definitions: Table) -> Table:
    """Replaces each long form that is repeated, such as a distribution, by a reference to one copy."""
    counts = Counter(json.dumps(options) for options in _alternatives(definitions))
    repeated = {text for text, count in counts.items() if count > 1 and len(text) >= _SHARED_FROM}
    names: dict[str, str] = {}
    shared: Table = {}

    def rewritten(node: Any) -> Any:
        if isinstance(node, list):
            return list(map(rewritten, node))
        if not isinstance(node, dict):
            return node
        if (text := json.dumps(node.get("anyOf"))) not in repeated:
            return {key: rewritten(value) for key, value in node.items()}
        if text not in names:
            names[text] = f"form-{len(names) + 1}"
            shared[names[text]] = {"anyOf": rewritten(node["anyOf"])}
        return node | {"anyOf": [_ref(names[text])]}

    return {name: rewritten(schema) for name, schema in definitions.items()} | shared


def _alternatives(node: Any) -> Iterator[Any]:
    if isinstance(node, dict) and "anyOf" in node:
        yield node["anyOf"]
    for member in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from _alternatives(member)
