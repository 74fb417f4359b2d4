"""Records in the ledger what users' code owes, what it claims of each item, and its metrics.

Such code knows its items and resources by name. `LedgerAdapter` turns that into the ledger's rows and claims.
"""

import itertools
import math
import numbers
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import msgspec

from chaos._core.base.draws import stream_key
from chaos._core.hosting.entries import Entries, Register
from chaos._core.kernel.bridge import Bridge
from chaos._core.kernel.kernel import Kernel
from chaos._core.records.faults import Fault
from chaos._core.records.ledger import Claim, Ledger, Names
from chaos._engine.assemble import assemble
from chaos._engine.plan import FaultPlan, Plan, SiteSpec, Watch
from chaos._hosting.failure import Failure, Isolated
from chaos._hosting.vocabulary import Item, Name, Stream

Measure = float | Callable[[], float] | None
_SITE, _ITEM, _RESOURCE = int(Names.NAMES_SITE), int(Names.NAMES_ITEM), int(Names.NAMES_RESOURCE)


def kernel_for(plan: Plan, seed: int, watch: Watch) -> Kernel:
    """A kernel with an empty ledger, for users' code.

    Items and resources are not known in advance, so each fault's lists of them start empty. `LedgerAdapter`
    fills them in as the code mentions each name.
    """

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


class LedgerAdapter(Entries):
    """One run's ledger, as users' code sees it. The compiled base has `owe`, `done` and the name tables."""

    sites: dict[str, SiteSpec]
    _last_failures: dict[int, Failure]

    def __init__(self, system: Bridge, sites: Sequence[SiteSpec] = (), faults: Sequence[FaultPlan] = ()):
        k = system.k
        items = Register(name_of, k.ledger.owe, Fault.add_item)
        resources = Register(
            name_of, k.add_resources, lambda fault, row: fault.meet_resource(str(names[row]), row)
        )
        names = resources.names
        super().__init__(k, items, resources)
        self.system, k.item_ids = system, items.names
        for fault_plan, fault in zip(faults, k.faults, strict=True):
            for part, register in (("items", self.items), ("resources", self.resources)):
                for name in fault_plan.values[part] or ():
                    register.wanted_by.setdefault(str(name), []).append(fault)
            for name in {name for _, _, name, _ in fault_plan.replay if isinstance(name, str)}:
                self.resources.wanted_by.setdefault(name, []).append(fault)
        self.sites.update({site.name: site for site in sites})
        self.has_main = any(site.main for site in sites)
        self.measures: dict[str, Measure] = {}
        self._counters: defaultdict[int, Iterator[int]] = defaultdict(itertools.count)

    def failed(self, item: object, cause: object = "") -> None:
        """Claims that the item failed. `cause` is the `Failure` that was caught, or the code's own words."""
        row = self._owed(item)
        real = self._last_failures.pop(row, None)
        text = cause.cause if isinstance(cause, Failure) else str(cause)
        if isinstance(cause, Failure) and cause.site is not None:
            if not isinstance(cause, Isolated):  # a policy has already reported an `Isolated`
                self.report(cause)
        elif real is not None:
            self.report(real, said=text, names=_ITEM)
        else:
            self.report(Failure(text, item=name_of(item)))
        self.system.claim(row, Claim.FAILED, text)

    def report(self, real: Failure, said: str | None = None, names: int = 0, fatal: bool = False) -> None:
        """Records that the user was told of the failure `real`, for the check `attributed`.

        That check asks whether the message names the failure's site, item and resource. `said` is the message
        that the user's code wrote, which is searched for those names; None means that it passed on the
        `Failure`, which has them all. `names` has `Names` bits to count as named regardless. A `fatal` report
        ends the run.
        """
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
        """The random stream of this key. Asking again for the same key continues the same stream."""
        stream = stream_key(self.k.seed, "\0".join(["model", *(str(name_of(part)) for part in key)]))
        return Stream(stream, self._counters[stream])

    def note_failure(self, site: str, row: int, resource: int, cause: str, is_reported: bool) -> Failure:
        """Records an operation's final failure, and returns the exception to raise in its caller.

        `row` is the item's row in the ledger, or -1. `is_reported` says that a policy, such as `isolate`, has
        handled and reported the failure.
        """
        kind = Isolated if is_reported else Failure
        failure = kind(cause, site, self.items.name(row), self.resources.name(resource))
        if row >= 0 and is_reported:
            self.system.claim(row, Claim.FAILED, cause)
        elif row >= 0:
            self._last_failures[row] = kind(*failure.args)  # a copy, which holds on to no traceback
        return failure

    def metrics(self) -> dict[str, float]:
        """The metrics at the end of the run. One with no data, such as the mean of nothing, is NaN."""
        return {name: _measured(name, measure) for name, measure in self.measures.items()}

    def outcome_fields(self) -> dict[str, Any]:
        """The further fields to pass to `outcome_of`."""
        names = self.resources.names
        # These checks have nothing to go by: `truthful` without a main site, and `attributed` without any
        # site, item or report.
        unjudged = {"truthful"} if not self.has_main else set()
        if not (self.sites or self.items.names or self.k.ledger.report_table.rows):
            unjudged.add("attributed")
        return {
            "item_ids": self.items.names,
            "resource_label": lambda row: str(names[row]),
            "unjudged": frozenset(unjudged),
        }


def _measured(name: str, measure: Measure) -> float:
    from statistics import StatisticsError

    try:
        value = measure() if callable(measure) else measure
    except (ZeroDivisionError, StatisticsError):
        value = None
    if value is not None and not isinstance(value, numbers.Real):
        raise TypeError(f"metric {name} must be a number, not {value!r}")
    return math.nan if value is None else int(value) if isinstance(value, numbers.Integral) else float(value)
