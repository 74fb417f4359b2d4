"""Which of the differences between a broken variant and one that holds are the ones that mend it.

It is found by experiment: each difference is taken back in turn, and stays out if the seed still holds.
"""

import copy
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from chaos._campaign.one_run import run_once
from chaos._campaign.verdict import value_text
from chaos._errors import InputError
from chaos._report.conditions import kind_of, policy_text
from chaos._scenario.load import from_document
from chaos._scenario.scenario import Variant
from chaos._settings import Key, Table, key_text

_MOST_EXPERIMENTS = 16
_SECTIONS = ("system", "workload", "faults")
_ABSENT: Any = object()


class Change(NamedTuple):
    """One way in which the variant that holds differs from the broken one."""

    text: str
    undo: Callable[[Table], None]  # edits the table of the variant that holds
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


def needed(holding: Variant, changes: Sequence[Change], seed: int) -> list[Change] | None:
    """Some of the changes, of which none can be spared on this seed. None if they are too many to try."""
    if len(changes) > _MOST_EXPERIMENTS:
        return None
    table, kept = holding.table, list(changes)
    for change in reversed(changes):  # so that, of two that would each do, the earlier stays
        if len(kept) > 1:  # without any, it is the broken variant
            change.undo(without := copy.deepcopy(table))
            if _holds(without, seed):
                table = without
                kept.remove(change)
    return kept


def _holds(table: Table, seed: int) -> bool:
    try:
        variant = from_document(table | {"expect": []}, Path("experiment.toml")).variants[0]
    except InputError:  # another change depends on this one
        return False
    return run_once(variant, seed).verdict == "pass"


def _of_policies(site: str, before: list[Table], after: list[Table]) -> Iterator[Change]:
    old, new = ({kind_of(member): member for member in members} for members in (before, after))
    in_both = [kind for kind in new if kind in old]
    if len(old) < len(before) or len(new) < len(after) or in_both != [kind for kind in old if kind in new]:
        if before != after:  # a kind comes twice, or the order differs: the list is one change
            words = (", then ".join(map(policy_text, members)) or "no policy" for members in (after, before))
            yield Change("at {}: {} (was {})".format(site, *words), _setter(("policies", site), before))
        return
    for kind in {**new, **old}:

        def undo(table: Table, kind: str = kind) -> None:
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
