"""`Outcome`, the record of one finished run. It is all that checks and reports know of the run."""

from __future__ import annotations

import struct
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from chaos._core.kernel.clock import Ending
from chaos._core.kernel.kernel import Kernel
from chaos._core.records.condenser import Condenser
from chaos._core.records.ledger import Claim, ItemState, Ledger, Log
from chaos._engine.fault_templates import InjectionPoint
from chaos._engine.metrics import Metric, Metrics
from chaos._engine.plan import Plan
from chaos._errors import HarnessError
from chaos._numpy import NDArray, np
from chaos._units import format_duration
from chaos._workloads.table import Workload

if TYPE_CHECKING:
    from chaos._engine.activity import Activity, WrongLine

# A row of the log of hits or of the trace. `What` in _core/records/ledger.pxd gives each field's meaning.
_FIELDS_32 = ("what", "site", "item", "resource", "attempt", "detail", "text", "repeats")
ENTRY = [("time_ns", "i8"), ("number", "i8"), *((name, "i4") for name in _FIELDS_32)]
STATUSES = ("lost", "succeeded", "failed", "skipped")  # by Claim
# Speed: an enum's members are slow to look up.
FINISHED, _OUT_OF_EVENTS = int(Ending.FINISHED), int(Ending.OUT_OF_EVENTS)

COMMON_METRICS: Metrics = {
    "items": "items owed",
    "succeeded": Metric("items reported as done", better="higher"),
    "failed": Metric("items reported as failed", better="lower"),
    "skipped": "items skipped because something they depend on failed",
    "lost": "items that the run never accounted for",
    "attempts": "tries of the items' main work",
    "duplicates": Metric("times that an item took effect beyond its first", better="lower"),
    "events": "events simulated",
    "makespan_s": Metric("from the first submission to the end of the run", better="lower"),
    "goodput_per_s": Metric("items succeeded, per second of makespan", better="higher"),
    "failures_reported": "failures that the user was told of",
}


class Report(NamedTuple):
    """A failure that the user was told of, `times` times. Item and resource are -1 for none."""

    time_ns: int
    site: str | None
    item: int  # the item that really failed, whether or not the message says so
    resource: int
    cause: str
    # `Names` bits: which of site, item and resource the error message mentions, and SPARED_RESOURCE if the
    # resource was not to blame.
    names: int
    fatal: bool
    times: int


class Unfinished(NamedTuple):
    """An operation that was under way when the run ended."""

    site: str
    item: int
    resource: int
    since_ns: int
    state: str
    fault: int  # the index of the last fault to hit it, or -1


class Disorder(NamedTuple):
    """The items that first took effect after a later one of their partition."""

    items: int
    first: int
    overtaken_by: int  # the later item that overtook `first`


class Coded(NamedTuple):
    """A dictionary-encoded column, for few distinct values."""

    values: Sequence[str]
    codes: NDArray[Any]  # for each row, the index of its value


class Outcome(msgspec.Struct, kw_only=True):
    """The result of simulating one seed, before any check has judged it."""

    seed: int
    digest: str
    ending: int  # an `Ending`
    end_ns: int
    metrics: dict[str, float]
    hits: dict[str, int]  # by fault, in the order of their indices
    visits: dict[str, int]  # by site, in the order of their indices
    tally: dict[int, tuple[int, int]]  # for each `ItemState` byte: how many items, and the first
    reports: list[Report]
    unfinished_count: int
    unfinished: list[Unfinished]  # a few: those hit by a fault first, then the oldest
    ledger: Ledger
    trace: Log | None
    condenser: Condenser | None = None
    item_noun: str = "item"
    resource_noun: str = "resource"
    item_ids: Sequence[int] | Sequence[str] | None = None
    item_aliases: Mapping[int | str, str] = {}  # by id: what else an item is known as
    item_details: Mapping[str, Sequence[object]] = {}  # further columns for `items`
    resource_label: Callable[[int], str] = str
    whereabouts: str | None = None  # where the first item that never began is: "held since 1h02m"
    locate: Callable[[int], str | None] = lambda item: None  # the same for any item that never began
    # For an item that was never claimed: why and when it vanished, or None if it is still waiting.
    lost_at: Callable[[int], tuple[str, int] | None] | None = None
    workload: Workload | None = None  # if the items are a workload's, in its order
    origin: str = "model"  # or, for real code, what it was and which version
    # Replaces the usual words for a bad ending; later lines may hold a stack.
    ending_detail: str | None = None
    unjudged: frozenset[str] = frozenset()  # checks that do not apply to this run
    # Checks that the kind has judged in its own way: the evidence of a violation, or None if one holds.
    judged: Mapping[str, str | None] = {}
    # By check in `judged`: the files that its evidence is about, each with the wrong line that it quotes.
    blamed_files: Mapping[str, Mapping[str, WrongLine | None]] = {}
    undecided: Mapping[str, str] = {}  # checks that apply and could not be judged: why, and what to do
    why_idle: dict[str, str] = {}  # by name of a fault that never fired: the reason, where it is known
    first_targets: Mapping[str, str] = {}  # by fault: the first process, connection or request that it hit
    no_verdict: str | None = None  # if no check at all can be judged: why, and what to do
    # The code submits jobs and exits, without waiting for them or reporting on them.
    is_detached: bool = False
    calls: int = 0  # system calls that the supervisor stopped: a repeatable measure of real code's cost
    is_too_costly: bool = False  # it was stopped by `Watch.most_idle_calls`
    replayed: int = 0  # process trees of jobs that were not run, but replayed from the baseline
    # Some tree was replayed in spite of a slight difference, as in its times. See _runtime/replay/player.py.
    is_approximate: bool = False
    # Processes whose start-up was not run, but restored from the memory that the baseline saved after it. See
    # _core/supervisor/dispatch/startups.c.
    skipped_startups: int = 0
    # Results that were reported as written, but are missing or incomplete. Each is a `SiteSpec.product`, such
    # as "the final report".
    missing_products: Sequence[str] = ()
    disorder: Disorder | None = None  # None where items have no order to keep
    # For `Kind.compare`. In a stream, the samples that each source delivered.
    shares: NDArray[Any] | None = None
    # For real code: its traceback, or else the end of what it printed, however the run ended.
    last_words: str = ""
    activity: Activity | None = None
    baseline_activity: Activity | None = None  # if the run has faults
    # The injection points that `explore` cannot find in the trace, such as each file that was used and the
    # fields of each command's answer. They are filled in only if the `Watch` asks for them.
    injection_points: Sequence[InjectionPoint] = ()

    def item_name(self, item: int) -> str:
        name = item if self.item_ids is None else self.item_ids[item]
        alias = self.item_aliases.get(name)
        return f"{self.item_noun} {name}" + (f" ({alias})" if alias else "")

    def resource_name(self, resource: int) -> str:
        return f"{self.resource_noun} {self.resource_label(resource)}"

    def count(self, test: Callable[[int], object]) -> tuple[int, int]:
        """How many items have a state that passes the test, and the first of them (or -1)."""
        total, earliest = 0, -1
        for state, (count, first) in self.tally.items():
            if test(state):
                total, earliest = total + count, min(earliest, first) if total else first
        return total, earliest

    @property
    def states(self) -> NDArray[np.uint8]:
        """An `ItemState` byte for each item that has a row. All have one, except in a long stream."""
        return np.frombuffer(self.ledger.state_table, np.uint8, self.ledger.kept)

    @property
    def resource_states(self) -> NDArray[np.uint8]:
        return np.frombuffer(self.ledger.resource_table, np.uint8)

    @property
    def times_ns(self) -> NDArray[np.int64]:
        """For each row, when its item began and when it was claimed. Needs `Watch.times`."""
        assert self.ledger.time_table is not None
        return np.frombuffer(self.ledger.time_table, np.int64, 2 * self.ledger.kept).reshape(-1, 2)

    @property
    def items(self) -> dict[str, NDArray[Any]]:
        """Columns: item, status, start_s, end_s, attempts, cause. A time that never came is NaN."""
        return {
            name: np.array(one.values, object if name == "cause" else str)[one.codes]
            if isinstance(one, Coded)
            else one
            for name, one in self.coded_items().items()
        }

    def coded_items(self) -> dict[str, NDArray[Any] | Coded]:
        ledger, states = self.ledger, self.states
        claims, started = states & ItemState.CLAIM_MASK, states & ItemState.IS_STARTED > 0
        causes = np.where(claims > Claim.DONE, np.frombuffer(ledger.cause_table, np.int32, len(states)), 0)
        retries = np.frombuffer(ledger.retry_table, np.uint8, len(states))
        return {
            "item": np.arange(len(states)) if self.item_ids is None else np.asarray(self.item_ids),
            "status": Coded(STATUSES, claims),
            "start_s": np.where(started, self.times_ns[:, 0] / 1e9, np.nan),
            "end_s": np.where(claims, self.times_ns[:, 1] / 1e9, np.nan),
            "attempts": np.frombuffer(ledger.more_retry_table, np.int32, len(states)) + retries + started,
            "cause": Coded(list(map(str, ledger.texts)), causes),
            **{name: np.array(column, dtype=object) for name, column in self.item_details.items()},
        }


def entries(log: Log) -> NDArray[np.void]:
    """A log's stored rows, as a structured array. Rows may have been dropped; `log.count` includes those."""
    return np.frombuffer(log.table, np.dtype(ENTRY))


def outcome_of(
    kernel: Kernel, plan: Plan, metrics: dict[str, float], first_submit_ns: int = 0, **more: Any
) -> Outcome:
    """Closes the run. `metrics` are the system's own, and `more` sets further fields of the outcome."""
    kernel.end()
    ending, ledger = kernel.ending, kernel.ledger
    if ending == _OUT_OF_EVENTS:
        raise HarnessError(
            f"no verdict: the harness stopped the run at {format_duration(kernel.now_ns)}, after "
            f"{kernel.events_since_progress:,} events in which nothing finished. Something was still to "
            "come, so the run may be sound. system.patience allows more events; system.time_limit ends it "
            "with a verdict"
        )
    tally = ledger.tally()
    makespan_s = metrics.get("makespan_s", max(kernel.now_ns - first_submit_ns, 0) / 1e9)
    common = ledger.counts(tally)
    common["events"], common["makespan_s"] = kernel.events, makespan_s
    common["goodput_per_s"] = common["succeeded"] / makespan_s if makespan_s else 0.0
    common["failures_reported"] = 0
    outcome = Outcome(
        seed=kernel.seed,
        digest=kernel.digest.to_bytes(8).hex(),
        ending=ending,
        end_ns=kernel.now_ns,
        metrics=common,
        hits={},
        visits={},
        tally=tally,
        reports=[],
        unfinished_count=0,
        unfinished=[],
        ledger=ledger,
        trace=kernel.trace,
        condenser=kernel.condenser,
    )
    for name, value in more.items():
        setattr(outcome, name, value)
    # Speed: fields that most runs lack are filled in only when needed.
    for name, site in kernel.sites.items():
        outcome.visits[name] = site.visits
    for spec in plan.sites:
        if spec.product and kernel.sites[spec.name].false_successes:
            outcome.missing_products = (*outcome.missing_products, spec.product)
    if plan.faults:
        outcome.hits = {one.name: fault.hits for one, fault in zip(plan.faults, kernel.faults, strict=True)}
    if ledger.report_table.rows:
        outcome.reports = _reports(kernel)
        common["failures_reported"] = sum(report.times for report in outcome.reports)
    if ending != FINISHED:
        outcome.unfinished_count, oldest = kernel.unfinished(3)
        outcome.unfinished = [Unfinished(*fields) for fields in oldest]
    common |= metrics
    return outcome


def _reports(kernel: Kernel) -> list[Report]:
    sites, texts = list(kernel.sites), kernel.ledger.texts
    # Each row has the layout of `ENTRY`.
    rows = struct.iter_unpack("2q8i", kernel.ledger.report_table)
    return [
        Report(
            time_ns,
            sites[site] if site >= 0 else None,
            item,
            resource,
            texts[text],
            names,
            bool(fatal),
            times,
        )
        for time_ns, fatal, _, site, item, resource, _, names, text, times in rows
    ]
