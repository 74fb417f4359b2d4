"""Replays a run with tracing on. `explain`, the charts and the Perfetto export all read this trace."""

from collections.abc import Callable
from functools import wraps
from typing import NamedTuple, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from chaos._campaign.one_run import replay
from chaos._campaign.results import RunResult
from chaos._core.records.ledger import What
from chaos._core.records.spans import pair
from chaos._engine import kind_named
from chaos._engine.outcome import entries
from chaos._engine.plan import FaultPlan, PolicyPlan, SiteSpec, Watch
from chaos._explain.summed import Summed
from chaos._scenario.scenario import Variant

Rows = NDArray[np.void]
_Found = TypeVar("_Found")
# After this many rows, a trace only sums the attempts that go well.
WHOLE_ROWS = 100_000
# Values of `Role` in _core/records/operation.pxd: a job in the cluster, and its client's view of that job.
REMOTE, WATCHED = 1, 2
FATES = ("succeeded", "failed", "damaged", "stopped", "unfinished")
SUCCEEDED, FAILED, DAMAGED, STOPPED, UNFINISHED = range(len(FATES))


class Spans(NamedTuple):
    """Columns with a row for each attempt, in the trace's order. An unfinished one ends with the trace."""

    began: Rows
    end_ns: NDArray[np.int64]
    fate: NDArray[np.int8]
    cause: NDArray[np.int32]  # of a failure, as an index into the ledger's texts; otherwise 0
    ended_on: NDArray[np.int32]  # for a job on several nodes: the node whose crash killed it

    def where(self, chosen: NDArray[np.bool_] | NDArray[np.intp] | slice) -> "Spans":
        return Spans._make(column[chosen] for column in self)


class Trace:
    """A run's outcome, with a row for each thing that happened in it."""

    def __init__(
        self,
        variant: Variant,
        run: RunResult,
        item: int = -1,
        in_full: bool = False,
        for_picture: bool = False,
    ) -> None:
        """Replays the run. With `item`, the rows of other items are left out.

        Otherwise, unless it is wanted `in_full`, a long run's attempts that go well are only in `summed`.
        """
        self.variant, self.run, self.item = variant, run, item
        self.kind = kind_named(variant.plan.kind)
        whole_rows = None if in_full or item >= 0 else WHOLE_ROWS
        watch = Watch(trace=True, traced_item=item, whole_rows=whole_rows, measures_files=for_picture)
        self.outcome = replay(variant, run, watch)
        condenser = self.outcome.condenser
        self.summed = Summed(condenser) if condenser is not None and condenser.dropped else None
        log = self.outcome.trace
        assert log is not None
        self.rows: Rows = entries(log)
        # `repeats` is unused in a trace, so it is reused for each row's index, which survives filtering.
        self.rows["repeats"] = np.arange(len(self.rows))
        self.is_whole = log.count == len(self.rows)  # false if the log reached its limit and dropped rows
        self.end_ns = self.outcome.end_ns if self.is_whole else int(self.rows["time_ns"].max())
        declared = {site.name: site for site in variant.plan.sites}
        self.sites = [declared.get(name) or SiteSpec(name, "", effects=()) for name in self.outcome.visits]
        self.faults: tuple[FaultPlan, ...] = variant.plan.faults

    def text(self, index: int) -> str:
        return str(self.outcome.ledger.texts[index]) if index >= 0 else ""

    def policies_at(self, site: int) -> list[PolicyPlan]:
        return [policy for policy in self.variant.plan.policies if self.sites[site].name in policy.sites]

    def rows_of(self, item: int) -> Rows:
        """An item's rows. If this trace may lack some, the run is replayed for that item alone."""
        # It has them if it traced this very item, or if it has every row of a trace that did not single out
        # another item. Rows without an item (-1) are in every trace.
        has_them = item == self.item or (self.is_whole and not self.summed and min(item, self.item) < 0)
        rows = self.rows if has_them or item < 0 else Trace(self.variant, self.run, item).rows
        return np.extract(rows["item"] == item, rows)

    def spans(self) -> Spans:
        """Pairs each attempt's beginning with its end: the next row that has the same operation's id."""
        assert self.outcome.trace is not None
        first, last, damaged = np.frombuffer(pair(self.outcome.trace), np.int32).reshape(-1, 3).T
        began, ended = self.rows.take(first), self.rows.take(last)
        fate_by_ending = np.full(len(What), SUCCEEDED, np.int8)
        fate_by_ending[[What.BEGAN, What.ERRED, What.STOPPED]] = UNFINISHED, FAILED, STOPPED
        fate = fate_by_ending[ended["what"]]
        fate[(fate == SUCCEEDED) & (damaged > 0)] = DAMAGED
        began_on, ended_on = began["resource"], ended["resource"]
        return Spans(
            began,
            np.where(fate == UNFINISHED, self.end_ns, ended["time_ns"]),
            fate,
            np.where(fate == FAILED, ended["text"], 0),
            np.where((began_on >= 0) & (ended_on >= 0), ended_on, began_on),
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


def once_per_trace(find: Callable[[Trace], _Found]) -> Callable[[Trace], _Found]:
    """Keeps a function's answer for as long as the trace lives. Callers must not change that answer."""
    answers: WeakKeyDictionary[Trace, _Found] = WeakKeyDictionary()

    @wraps(find)
    def answer(trace: Trace) -> _Found:
        if trace not in answers:
            answers[trace] = find(trace)
        return answers[trace]

    return answer
