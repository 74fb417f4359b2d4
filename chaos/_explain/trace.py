"""A run replayed with tracing on: what stories, charts and the Perfetto export are made from."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from chaos._campaign.one_run import replay
from chaos._campaign.results import RunResult
from chaos._core.records.ledger import What
from chaos._engine import kind_named
from chaos._engine.outcome import entries
from chaos._engine.plan import FaultPlan, PolicyPlan, SiteSpec, Watch
from chaos._scenario.scenario import Variant

Rows = NDArray[np.void]
REMOTE, WATCHED = (
    1,
    2,
)  # `Role` in _core/records/operation.pxd: a job in the cluster, and its client's idea of it
FATES = ("succeeded", "failed", "damaged", "stopped", "unfinished")
SUCCEEDED, FAILED, DAMAGED, STOPPED, UNFINISHED = range(len(FATES))


class Spans(NamedTuple):
    """Every attempt, in the order in which they began. Those unfinished last to the end of the trace."""

    began: Rows
    end_ns: NDArray[np.int64]
    fate: NDArray[np.int8]
    cause: NDArray[np.int32]
    ended_on: NDArray[np.int32]  # of a job on several nodes: the one whose crash killed it, not its first

    def where(self, chosen: NDArray[np.bool_] | NDArray[np.intp]) -> "Spans":
        return Spans._make(column[chosen] for column in self)


class Trace:
    """A run's outcome, with a row for each thing that happened in it."""

    def __init__(self, variant: Variant, run: RunResult, item: int = -1) -> None:
        """Replays the run. With `item`, the rows of other items are left out."""
        self.variant, self.run, self.item = variant, run, item
        self.kind = kind_named(variant.plan.kind)
        self.outcome = replay(variant, run, Watch(trace=True, traced_item=item))
        log = self.outcome.trace
        assert log is not None
        self.rows: Rows = entries(log)
        # A trace has no use for this field, so it holds each row's place, which a selection then keeps.
        self.rows["repeats"] = np.arange(len(self.rows))
        self.is_whole = log.count == len(self.rows)
        self.end_ns = self.outcome.end_ns if self.is_whole else int(self.rows["time_ns"][-1])
        declared = {site.name: site for site in variant.plan.sites}
        self.sites = [declared.get(name) or SiteSpec(name, "", effects=()) for name in self.outcome.visits]
        self.faults: tuple[FaultPlan, ...] = variant.plan.faults

    def text(self, index: int) -> str:
        return str(self.outcome.ledger.texts[index]) if index >= 0 else ""

    def policies_at(self, site: int) -> list[PolicyPlan]:
        return [policy for policy in self.variant.plan.policies if self.sites[site].name in policy.sites]

    def rows_of(self, item: int) -> Rows:
        """An item's rows. If this trace may lack some, the run is replayed for that item alone."""
        has_them = item == self.item or (self.is_whole and min(item, self.item) < 0)
        rows = self.rows if has_them or item < 0 else Trace(self.variant, self.run, item).rows
        return np.extract(rows["item"] == item, rows)

    def spans(self) -> Spans:
        """Pairs each attempt's beginning with its end: the next row that has the same operation's id."""
        rows, what = self.rows, self.rows["what"]
        places = np.flatnonzero(
            np.isin(what, (What.BEGAN, What.REPLIED, What.ERRED, What.STOPPED))
            | (what == What.TOOK_EFFECT) & (rows["detail"] == 1)
        )
        places = places[np.argsort(rows["number"][places], kind="stable")]
        padded = np.append(places, [0, 0, 0])
        ids, items = np.append(rows["number"][places], [-1, -1, -1]), rows["item"]
        first = np.flatnonzero(what[places] == What.BEGAN)
        first = first[np.argsort(places[first])]

        def sort_at(at: NDArray[np.intp]) -> NDArray[np.int32]:
            same = (ids[at] == ids[first]) & (items[padded[at]] == items[padded[first]])
            return np.where(same, what[padded[at]], What.BEGAN)

        last = first + 1
        damaged = flawed = sort_at(last) == What.TOOK_EFFECT
        while flawed.any():  # more than once, for work that was duplicated
            last = last + flawed
            flawed = sort_at(last) == What.TOOK_EFFECT
        last += (sort_at(last) == What.REPLIED) & (sort_at(last + 1) == What.ERRED)  # a policy refused it
        ending = sort_at(last)
        fate = np.select(
            [ending == What.BEGAN, ending == What.ERRED, ending == What.STOPPED, damaged],
            [UNFINISHED, FAILED, STOPPED, DAMAGED],
            SUCCEEDED,
        ).astype(np.int8)
        began_on, ended_on = rows["resource"][places[first]], rows["resource"][padded[last]]
        return Spans(
            rows[places[first]],
            np.where(fate == UNFINISHED, self.end_ns, rows["time_ns"][padded[last]]),
            fate,
            np.where(fate == FAILED, rows["text"][padded[last]], 0),
            np.where((fate != UNFINISHED) & (began_on >= 0) & (ended_on >= 0), ended_on, began_on),
        )

    def outages(self) -> list[tuple[int, int, int, str]]:
        """Resource, start, end and reason, for each time that a resource was down."""
        changes = self.rows[np.isin(self.rows["what"], (What.WENT_DOWN, What.CAME_UP))]
        down: dict[int, tuple[int, str]] = {}
        found = []
        for time_ns, what, resource, text in changes[["time_ns", "what", "resource", "text"]].tolist():
            if what == What.WENT_DOWN:
                down.setdefault(resource, (time_ns, self.text(text)))
            elif resource in down:
                since_ns, why = down.pop(resource)
                found.append((resource, since_ns, time_ns, why))
        return found + [(resource, since_ns, self.end_ns, why) for resource, (since_ns, why) in down.items()]
