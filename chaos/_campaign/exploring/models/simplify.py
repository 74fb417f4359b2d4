"""Shrinks a model's failing case to fewer and simpler faults, a smaller workload and fewer resources.

This module supplies the passes and the predicate for common/shrink.py. To "pin" a fault is to replace its
rate or timing with an explicit list of the items, visits or resources that it hit.
"""

import math
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from chaos import _limits
from chaos._campaign.exploring.common.case import Case, Trial, run_case, trial_of
from chaos._campaign.exploring.common.fault_keys import CHANCES, DETAILS, LISTS, MODIFIERS, span_text
from chaos._campaign.exploring.common.shrink import Pass, shorter, shrink, smaller
from chaos._engine import kind_named
from chaos._engine.kind import Kind
from chaos._engine.outcome import Outcome, entries
from chaos._engine.plan import Watch
from chaos._scenario.scenario import Variant
from chaos._settings import Table

# The longest list of hits in a pinned fault: while shrinking, and preferably in the final result.
_MOST_PINNED, _MOST_READABLE = 2000, 24


class Order(msgspec.Struct):
    """A failure to shrink, and what may be spent on it."""

    case: Case
    own: list[str]  # the faults that are the scenario's own
    runs: int  # to spend at most
    seconds: float | None


class Reduced(msgspec.Struct):
    """The smallest case found that fails in the same way."""

    case: Case
    trial: Trial
    runs: int
    complete: bool  # False if the budget ended first
    error: None = None


class _Seen(NamedTuple):
    """What the shrinker keeps of a run."""

    trial: Trial
    # The values of the settings that count resources, and a generated workload's `items`.
    sizes: dict[str, int]
    pins: dict[str, list[Table]]  # by fault: the alternative selectors that could pin it


class _BudgetSpent(Exception):
    """The budget of runs or time is used up."""


def reduce_case(variant: Variant, order: Order, watch: Watch) -> Reduced:
    reducer = _Reducer(variant, order, watch)
    trail, complete = [order.case], False
    with suppress(_BudgetSpent):
        for passes in reducer.stages():
            for simpler in shrink(trail[-1], passes, reducer.fails_alike):
                trail.append(simpler)
        complete = True
    # Report the last case whose lists of hits are short. A rate or a window reads better than a long list.
    best = next((case for case in reversed(trail) if _is_readable(case)), trail[-1])
    return Reduced(best, reducer.seen(best).trial, reducer.runs, complete)


def resource_counts(kind: Kind) -> list[str]:
    """The names of the settings that count resources, such as nodes or threads."""
    # No flag marks these settings, so they are recognised by their declared ranges. Either the maximum is the
    # limit on resources, or (as for a worker's threads) the minimum is above 0 and the maximum is below the
    # limit on attempts. The first alternative in a whole number's JSON Schema holds its range.
    ranges = {
        one.name: one.form.schema["anyOf"][0] for one in kind.settings if one.form.name == "whole number"
    }
    return [
        name
        for name, bounds in ranges.items()
        if bounds["maximum"] == _limits.RESOURCES
        or (bounds["minimum"] and bounds["maximum"] < _limits.ATTEMPTS)
    ]


def _is_readable(case: Case) -> bool:
    return all(len(_members(fault, key)) <= _MOST_READABLE for fault in case.faults.values() for key in LISTS)


def _members(fault: Table, key: str) -> list[Any]:
    value = fault.get(key, [])
    return value if isinstance(value, list) else [value]


def _without(table: Table, *keys: str) -> Table:
    return {key: value for key, value in table.items() if key not in keys}


def _with_fault(case: Case, name: str, fault: Table) -> Case:
    return replace(case, faults=case.faults | {name: fault})


class _Reducer:
    """Shrinks one case. It caches the runs, and has the passes that need a run's result or the variant."""

    def __init__(self, variant: Variant, order: Order, watch: Watch) -> None:
        self._variant, self._order, self._watch = variant, order, watch
        self._deadline = time.monotonic() + (order.seconds or math.inf)
        self._known: dict[str, _Seen | None] = {}
        self._counts = resource_counts(kind_named(variant.plan.kind))
        self.runs = 0
        self._known[repr(order.case)] = self._run(order.case)
        self._symptom = self.seen(order.case).trial.symptom

    def _run(self, case: Case) -> _Seen:
        self.runs += 1
        changed, outcome = run_case(self._variant, case, self._watch)
        plan = changed.plan
        sizes = {key: value for key in self._counts if isinstance(value := plan.settings.get(key), int)}
        sizes |= {"items": plan.recipe["items"]} if plan.workload is None and "items" in plan.recipe else {}
        trial = trial_of(changed, outcome)
        return _Seen(trial, sizes, _pins(outcome) if trial.symptom else {})

    def _run_cached(self, case: Case) -> _Seen | None:
        if (key := repr(case)) not in self._known:
            if self.runs >= self._order.runs or time.monotonic() > self._deadline:
                raise _BudgetSpent
            try:
                self._known[key] = self._run(case)
            except (Exception, SystemExit):  # the case does not load, or the user's code rejects it
                self._known[key] = None
        return self._known[key]

    def seen(self, case: Case) -> _Seen:
        """What is known of a case that has already run."""
        found = self._known[repr(case)]
        assert found is not None
        return found

    def fails_alike(self, case: Case) -> bool:
        """Whether the case has the original symptom, and passes without the added faults.

        The second test is needed because a smaller system may fail even with no fault added.
        """
        found = self._run_cached(case)
        if found is None or found.trial.symptom != self._symptom:
            return False
        own = {name: fault for name, fault in case.faults.items() if name in self._order.own}
        baseline = self._run_cached(replace(case, faults=own))
        return baseline is not None and baseline.trial.symptom is None

    def stages(self) -> list[list[Pass[Case]]]:
        """The passes, in two stages.

        Faults are pinned only in the second. A fault with no selectors still fires when the system is made
        smaller, whereas a pinned one may name an item that no longer exists.
        """
        plainer: list[Pass[Case]] = [_fewer_faults, _fewer_keys]
        smaller: list[Pass[Case]] = [
            self._generated,
            self._narrower,
            self._fewer_items,
            self._fewer_resources,
        ]
        return [
            [*plainer, _without_selectors, *smaller],
            [self._pinned, _fewer_hits, _earlier_hits, *smaller, *plainer],
        ]

    def _pinned(self, case: Case) -> Iterator[Case]:
        """Proposes each way to pin each fault that is not pinned yet."""
        for name, fault in case.faults.items():
            if fault.keys() & {"rate", "every"} or not fault.keys() & {"items", "resources", "nth"}:
                pins = self.seen(case).pins.get(name, [])
                # Try a list of resources last, unless the fault already selects by resource.
                if fault.get("per") != "resource":
                    pins = sorted(pins, key=lambda pin: "resources" in pin)
                yield from (_with_fault(case, name, _without(fault, *CHANCES, *LISTS) | pin) for pin in pins)

    def _generated(self, case: Case) -> Iterator[Case]:
        """Tries a few generated items in place of a workload file, so that the scenario needs no file."""
        workload = self._variant.plan.workload
        if workload is None or case.workload:
            return
        plain: Table = {"duration": span_text(float(np.median(np.asarray(workload.duration_ns))))}
        if workload.output_bytes is not None:
            plain["output"] = int(np.median(np.asarray(workload.output_bytes)))
        graphs: list[Table] = (
            [{}]
            if workload.parents is None
            else [{}, {"graph": {"shape": "layers", "width": 2, "parents": 2}}]
        )
        for items in sorted({min(size, len(workload)) for size in (4, 32, 256)}):
            yield from (replace(case, workload={"items": items} | plain | graph) for graph in graphs)

    def _narrower(self, case: Case) -> Iterator[Case]:
        """Proposes smaller widths for the workload's generated dependency graph."""
        graph = case.table(self._variant).get("workload", {}).get("graph", {})
        for width in smaller(graph["width"]) if isinstance(graph.get("width"), int) else ():
            yield replace(case, workload=case.workload | {"graph": graph | {"width": width}})

    def _fewer_items(self, case: Case) -> Iterator[Case]:
        return self._fewer(case, "workload", "items")

    def _fewer_resources(self, case: Case) -> Iterator[Case]:
        return (one for key in self._counts for one in self._fewer(case, "system", key))

    def _fewer(self, case: Case, section: str, key: str) -> Iterator[Case]:
        """Proposes smaller values for one count in the scenario's `section`."""
        now, changes = self.seen(case), getattr(case, section)
        is_written = key in changes or key in self._variant.table.get(section, ())
        for size in smaller(now.sizes.get(key, 0)):
            candidate = replace(case, **{section: changes | {key: size}})
            if (
                not is_written
                and (seen := self._run_cached(candidate))
                and seen.trial.run.digest == now.trial.run.digest
            ):
                return  # the run is unchanged, so do not add this key to the scenario
            yield candidate


def _pins(outcome: Outcome) -> dict[str, list[Table]]:
    """For each fault, selectors that list its hits: by item, by visit and by resource, where they can."""
    hits, pins = entries(outcome.ledger.hits), {}
    for index, name in enumerate(outcome.hits):
        # A hit's `detail` is the index of its fault. Its item or resource is negative if it has none.
        own = hits[hits["detail"] == index][:_MOST_PINNED]
        items, resources = (list(dict.fromkeys(own[part].tolist())) for part in ("item", "resource"))
        found: list[Table] = []
        if items and min(items) >= 0:
            ids = outcome.item_ids
            found.append(
                {"items": sorted(items) if ids is None else [np.array(ids[item]).item() for item in items]}
            )
        if len(own):
            found.append({"nth": sorted({max(number, 1) for number in own["number"].tolist()})})
        if resources and min(resources) >= 0:
            labels = [outcome.resource_label(resource) for resource in sorted(resources)]
            if outcome.item_ids is None or all(map(str.isdecimal, labels)):
                found.append({"resources": sorted(resources)})
            else:  # a user's model, which gives its resources names
                found.append({"resources": labels})
        pins[name] = found
    return pins


def _fewer_faults(case: Case) -> Iterator[Case]:
    for names in shorter(list(case.faults)):
        yield replace(case, faults={name: case.faults[name] for name in names})


def _fewer_keys(case: Case) -> Iterator[Case]:
    for name, fault in case.faults.items():
        for key in (*MODIFIERS, *DETAILS, *CHANCES):
            # A delay needs `by`; a later pass drops `rate` and `every`.
            if key in fault and key not in (
                "by",
                "rate",
                "every",
            ):
                yield _with_fault(case, name, _without(fault, key))


def _without_selectors(case: Case) -> Iterator[Case]:
    for name, fault in case.faults.items():
        if (plain := _without(fault, *CHANCES, *LISTS)) != fault:
            yield _with_fault(case, name, plain)


def _fewer_hits(case: Case) -> Iterator[Case]:
    for name, fault in case.faults.items():
        for key in LISTS:
            yield from (
                _with_fault(case, name, fault | {key: fewer}) for fewer in shorter(_members(fault, key))
            )


def _earlier_hits(case: Case) -> Iterator[Case]:
    """Moves hits earlier, so that later items can be dropped: for all faults together, then for each."""
    for key, least in (("items", 0), ("nth", 1), ("resources", 0)):
        lists = {name: _members(fault, key) for name, fault in case.faults.items()}
        lists = {name: one for name, one in lists.items() if one and all(isinstance(n, int) for n in one)}
        for names in ([list(lists)] if len(lists) > 1 else []) + [[name] for name in lists]:
            first = min(min(lists[name]) for name in names)
            for new in smaller(first, least):
                moved = {
                    name: case.faults[name] | {key: [n - first + new for n in lists[name]]} for name in names
                }
                yield replace(case, faults=case.faults | moved)
