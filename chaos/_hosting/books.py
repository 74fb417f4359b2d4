"""The bookkeeping for a system that is the user's own code: a SimPy model, or a real program's driver.

Such code says `site`, `owe`, `done`, `failed`, `metric` and `random`, and knows its items and resources
by name. `Books` turns that into the ledger's rows, claims and reports.
"""

import itertools
import math
import numbers
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import msgspec

from chaos._core.bridge import Bridge
from chaos._core.draws import stream_key
from chaos._core.faults import Fault
from chaos._core.kernel import Kernel
from chaos._core.ledger import Claim, ItemState, Ledger, Names
from chaos._engine.assemble import assemble
from chaos._engine.outcome import COMMON_METRICS
from chaos._engine.plan import REQUEST_EFFECTS, FaultPlan, Plan, SiteSpec, Watch, resource_site
from chaos._hosting.vocabulary import Failure, Isolated, Item, Name, Stream

Measure = float | Callable[[], float] | None
_NAME = re.compile(r"[\w-]+(\.[\w-]+)*")
_SITE, _ITEM, _RESOURCE = int(Names.NAMES_SITE), int(Names.NAMES_ITEM), int(Names.NAMES_RESOURCE)


def site_specs(
    name: str, *, main: bool = False, payload: bool = False, on: str | None = None
) -> tuple[SiteSpec, ...]:
    """What `site(...)` declares: that site, after the site of its resources if it has one."""
    for one in (name,) if on is None else (name, on):
        if not isinstance(one, str) or not _NAME.fullmatch(one):
            raise ValueError(f"a site's name is words joined by dots, such as 'db.write', not {one!r}")
    effects = (
        *REQUEST_EFFECTS,
        *(("crash",) if on else ()),
        *(("corrupt", "truncate") if main or payload else ()),
        *(("stale",) if payload else ()),
        *(("duplicate",) if main else ()),
    )
    spec = SiteSpec(
        name,
        "the items' main work" if main else "a step that can fail",
        effects,
        has_resource=on is not None,
        names=_SITE | _ITEM | _RESOURCE,  # as a `Failure` does
        main=bool(main),
        runs_on=on,
        bound=True,
        has_payload=bool(payload),
        climbs=True,
    )
    return (resource_site(on, "a resource that work runs on"), spec) if on else (spec,)


def check_metric_name(name: object) -> None:
    if not isinstance(name, str) or not re.fullmatch(r"[\w-]+", name):
        raise ValueError(f"a metric's name is one word, such as 'mean_wait_s', not {name!r}")
    if name in COMMON_METRICS:
        raise ValueError(f"every run has a metric named {name!r} already; choose another name")


def kernel_for(plan: Plan, seed: int, watch: Watch) -> Kernel:
    """With an empty ledger. A fault that lists items or resources has none until `Books` meets them."""

    def emptied(fault: FaultPlan) -> FaultPlan:
        lists = {part: () for part in ("items", "resources") if fault.values[part] is not None}
        return msgspec.structs.replace(fault, values=fault.values | lists)

    plan = msgspec.structs.replace(plan, faults=tuple(map(emptied, plan.faults)))
    return assemble(plan, seed, Ledger(0, 0), watch)


def name_of(thing: object) -> Name:
    if type(thing) is int or type(thing) is str:
        return thing
    if isinstance(thing, Item):
        return thing.id
    if isinstance(thing, numbers.Integral):
        return int(thing)
    if isinstance(thing, str):
        return str(thing)
    raise TypeError(f"an item or a resource is named by text or a whole number, not by {thing!r}")


class _Roll:
    """Names in the order in which they were met, which is that of their rows in the ledger."""

    def __init__(self, grow: Callable[[int], object], enlist: Callable[[Fault, int], None]) -> None:
        self.names: list[Any] = []
        self.rows: dict[Name, int] = {}
        self.wanted_by: defaultdict[str, list[Fault]] = defaultdict(list)
        self._grow, self._enlist = grow, enlist

    def row(self, thing: object) -> int:
        """-1 for None. A new name gets a row."""
        if thing is None:
            return -1
        name = name_of(thing)
        if (row := self.rows.get(name)) is None:
            row = self.rows[name] = len(self.names)
            self.names.append(name)
            self._grow(1)
            for fault in self.wanted_by.get(str(name), ()) if self.wanted_by else ():
                self._enlist(fault, row)
        return row

    def name(self, row: int) -> Name | None:
        return None if row < 0 else self.names[row]


class Books:
    """One run's. The kernel is from `kernel_for`, and nothing else may add items or resources to it."""

    def __init__(self, system: Bridge, sites: Sequence[SiteSpec] = (), faults: Sequence[FaultPlan] = ()):
        self.system, self.k = system, system.k
        self.items = _Roll(self.k.ledger.owe, Fault.add_item)
        self.resources = _Roll(self.k.ledger.add_resources, Fault.add_resource)
        for fault_plan, fault in zip(faults, self.k.faults, strict=True):
            for part, roll in (("items", self.items), ("resources", self.resources)):
                for name in fault_plan.values[part] or ():
                    roll.wanted_by[str(name)].append(fault)
        self.sites = {site.name: site for site in sites}
        self.has_main = any(site.main for site in sites)
        self.measures: dict[str, Measure] = {}
        self._serials: Counter[tuple[str, int]] = Counter()
        self._counters: defaultdict[int, Iterator[int]] = defaultdict(itertools.count)
        self._last_values: dict[tuple[str, int], Any] = {}
        self._last_failures: dict[int, Failure] = {}  # by item, until it is accounted for

    def owe(self, *items: object) -> None:
        for item in items:
            self.items.row(name_of(item))

    def done(self, item: object) -> None:
        row = self._owed(item)
        if not self.has_main:
            self.system.take_effect(row)  # there are no facts, but saying it twice is still a duplicate
        self._last_failures.pop(row, None)
        self.system.claim(row, Claim.DONE)

    def failed(self, item: object, cause: object = "") -> None:
        """`cause` is what the user is told: the `Failure` that was caught, or the code's own words."""
        row = self._owed(item)
        real = self._last_failures.pop(row, None)
        text = cause.cause if isinstance(cause, Failure) else str(cause)
        if isinstance(cause, Failure) and cause.site is not None:
            if not isinstance(cause, Isolated):  # which its policy has reported
                self.report(cause)
        elif real is not None:
            self.report(real, said=text, names=_ITEM)
        else:
            self.report(Failure(text, item=name_of(item)))
        self.system.claim(row, Claim.FAILED, text)

    def report(self, real: Failure, said: str | None = None, names: int = 0, fatal: bool = False) -> None:
        """Tells the user of a failure: as it is, or in the words `said`, which name what they mention."""
        for bit, name in ((_SITE, real.site), (_ITEM, real.item), (_RESOURCE, real.resource)):
            if said is None or name is None or re.search(rf"(?<!\w){re.escape(str(name))}(?!\w)", said):
                names |= bit
        self.k.report(
            self.k.sites[real.site].index if real.site in self.k.sites else -1,
            -1 if real.item is None else self.items.rows.get(real.item, -1),
            -1 if real.resource is None else self.resources.rows.get(real.resource, -1),
            self.k.ledger.intern(real.cause if said is None else said),
            names,
            fatal,
        )

    def random(self, *key: object) -> Stream:
        """Asking again for the same key carries on with the same stream."""
        stream = stream_key(self.k.seed, "\0".join(["model", *(str(name_of(part)) for part in key)]))
        return Stream(stream, self._counters[stream])

    def open(self, site: str, item: object = None) -> int:
        """A new operation's id. Its item is owed from now on, if it was not yet."""
        row, serial = self.items.row(item), 0
        if row < 0 or not self.sites[site].main:  # there, the ledger counts the item's attempts
            serial = self._serials[site, row] = self._serials[site, row] % 2**30 + 1
        if row >= 0 and not self.has_main and not self.system.state(row) & ItemState.IS_STARTED:
            self.system.begin(row)
        return self.system.open(self.k.sites[site], row, serial)

    def settle(self, site: str, op_id: int, fate: str, value: Any = None) -> Any:
        """In `on_settle`: what the caller gets in place of the work's true `value`. Raises its Failure."""
        row, resource, _, cause, _ = self.system.look(op_id)
        if fate in ("succeeded", "substituted"):
            return self._as_received(op_id, (site, row), value) if self.sites[site].has_payload else value
        kind = Failure if fate == "unhandled" else Isolated
        failure = kind(cause, site, self.items.name(row), self.resources.name(resource))
        if row >= 0 and kind is Isolated:
            self.system.claim(row, Claim.FAILED, cause)
        elif row >= 0:
            self._last_failures[row] = kind(*failure.args)  # a copy, which holds on to no traceback
        raise failure

    def _as_received(self, op_id: int, subject: tuple[str, int], value: Any) -> Any:
        damage, replacement, kept, _ = self.system.payload(op_id)
        if damage == "outdated":
            value = self._last_values.get(subject, value)
        elif damage == "cut":
            value = _cut(value, kept)
        elif damage is not None:
            value = replacement
        self._last_values[subject] = value
        return value

    def _owed(self, item: object) -> int:
        if (row := self.items.rows.get(name_of(item))) is None:
            raise ValueError(f"item {name_of(item)!r} was never owed: call owe() when it comes into being")
        return row

    def metrics(self) -> dict[str, float]:
        """At the end of the run. One with nothing to measure, as the mean of nothing, is not a number."""
        return {name: _measured(name, measure) for name, measure in self.measures.items()}

    def outcome_fields(self) -> dict[str, Any]:
        """For `outcome_of`."""
        names = self.resources.names
        unjudged = {"truthful"} if not self.has_main else set()
        if not (self.sites or self.items.names or self.k.ledger.report_table.rows):
            unjudged.add("attributed")
        return {
            "item_ids": self.items.names,
            "resource_label": lambda row: str(names[row]),
            "unjudged": frozenset(unjudged),
        }


def _cut(value: Any, kept: float) -> Any:
    if isinstance(value, Mapping):
        return dict(itertools.islice(value.items(), int(len(value) * kept)))
    try:
        return value[: int(len(value) * kept)]
    except TypeError:
        return None  # part of a number, or of an object, is nothing


def _measured(name: str, measure: Measure) -> float:
    from statistics import StatisticsError

    try:
        value = measure() if callable(measure) else measure
    except (ZeroDivisionError, StatisticsError):
        value = None
    if value is not None and not isinstance(value, numbers.Real):
        raise TypeError(f"metric {name} must be a number, not {value!r}")
    return math.nan if value is None else int(value) if isinstance(value, numbers.Integral) else float(value)
