"""Lists how a variant that passes (`holding`) differs from one that fails, each change with its undo."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from chaos._campaign.verdict import value_text
from chaos._scenario.scenario import Variant
from chaos._settings import Key, Table, key_text

_SECTIONS = ("system", "workload", "faults")
_ABSENT: Any = object()


class Change(NamedTuple):
    """One way in which the passing variant differs from the failing one."""

    text: str
    undo: Callable[[Table], None]  # edits the table of the passing variant
    policy: str | None = None  # the kind of a policy that is new
    is_of_checks: bool = False  # it changes how a run is judged, and not the run


def differences(broken: Variant, holding: Variant) -> list[Change]:
    before, after = (variant.table.get("policies", {}) for variant in (broken, holding))
    changes = [
        change
        for site in {**before, **after}
        for change in _of_policies(site, before.get(site, []), after.get(site, []))
    ]
    for section in _SECTIONS:
        changes += _of_values((section,), broken.table.get(section, {}), holding.table.get(section, {}))
    old, new = (variant.table.get("checks", {}) for variant in (broken, holding))
    if texts := [change.text for change in _of_values(("checks",), old, new)]:
        changes.append(
            Change(f"other checks: {', '.join(texts)}", _setter(("checks",), old), is_of_checks=True)
        )
    return changes


def _of_policies(site: str, before: list[Table], after: list[Table]) -> Iterator[Change]:
    """Yields the changes between two lists of a site's policies, matching the policies by kind."""
    old, new = ({kind_of(member): member for member in members} for members in (before, after))
    in_both = [kind for kind in new if kind in old]
    if len(old) < len(before) or len(new) < len(after) or in_both != [kind for kind in old if kind in new]:
        if before != after:  # a policy kind repeats, or the order differs: treat the list as one change
            words = (", then ".join(map(policy_text, members)) or "no policy" for members in (after, before))
            yield Change("at {}: {} (was {})".format(site, *words), _setter(("policies", site), before))
        return
    for kind in {**new, **old}:

        def undo(table: Table, kind: str = kind) -> None:
            """Gives this kind of policy its old state: replaces it, inserts it again or removes it."""
            members = table.setdefault("policies", {}).setdefault(site, [])
            place = next((at for at, one in enumerate(members) if kind_of(one) == kind), None)
            start = list(old).index(kind) if place is None else place
            members[start : start + (place is not None)] = [old[kind]] if kind in old else []

        if kind not in old:
            yield Change(f"at {site}: {policy_text(new[kind])}", undo, kind)
        elif kind not in new:
            yield Change(f"at {site}: no {kind}", undo)
        elif settings := [change.text for change in _of_values((), old[kind], new[kind])]:
            yield Change(f"at {site}: {kind}, with {', '.join(settings)}", undo)


def _of_values(key: Key, before: Any, after: Any) -> Iterator[Change]:
    """Tables are compared key by key, so that a change names the one entry of `env` that differs."""
    if before == after:
        return
    is_whole = len(key) == 2 and key[0] == "faults"  # a fault that is added or taken away is one change
    tables: list[Any] = [{} if one is _ABSENT and not is_whole else one for one in (before, after)]
    # A distribution, or a graph's shape, is compared as one value.
    if all(isinstance(one, dict) and not {"dist", "shape"} & set(one) for one in tables) and any(tables):
        for name in {**tables[0], **tables[1]}:
            yield from _of_values((*key, name), *(one.get(name, _ABSENT) for one in tables))
        return
    was = "" if before is _ABSENT else f" (was {value_text(before, bare=False)})"
    now = "is not set" if after is _ABSENT else f"= {value_text(after, bare=False)}"
    yield Change(f"{key_text(key)} {now}{was}", _setter(key, before))


def _setter(key: Key, value: Any) -> Callable[[Table], None]:
    def undo(table: Table) -> None:
        for part in key[:-1]:
            table = table.setdefault(str(part), {})
        if value is _ABSENT:
            del table[str(key[-1])]
        else:
            table[str(key[-1])] = value

    return undo


def _pairs(table: Mapping[str, Any]) -> str:
    return ", ".join(f"{key} = {value_text(value, bare=False)}" for key, value in table.items())


def policy_text(member: Table) -> str:
    settings = {key: value for key, value in member.items() if key.lower() != "kind"}
    return kind_of(member) + (f" ({_pairs(settings)})" if settings else "")


def kind_of(member: Table) -> str:
    """The kind of the policy in that table. For a user's "file.py:Class", it is the class's name."""
    return str(next(value for key, value in member.items() if key.lower() == "kind")).rpartition(":")[2]
