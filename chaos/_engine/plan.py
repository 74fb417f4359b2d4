"""`Plan`, the validated input of a run apart from its seed, and the declarations of sites and effects."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from chaos._core.records.ledger import Names
from chaos._core.records.policy import Policy
from chaos._engine.metrics import Metrics
from chaos._fingerprints import Input
from chaos._settings import Table
from chaos._workloads.table import Workload

Value = TypeVar("Value")
EFFECTS = ("fail", "crash", "delay", "hang", "drop", "corrupt", "stale", "truncate", "duplicate")
# Those beyond EFFECTS are only for real code.
ALL_EFFECTS = (
    *EFFECTS,
    "preempt",
    "out-of-memory",
    "warn",
    "power-loss",
    "shift",
)
LOST_POWER = "lost power"  # the cause of a crash by `power-loss`
PREEMPTED = "pre-empted"  # the cause of a failure by `preempt`, or by a cluster's eviction
LACKS_MEMORY = "ran out of memory"  # the cause of a failure by `out-of-memory`
# The effects that apply to any request, to one that returns or stores data, and to a resource.
REQUEST_EFFECTS = ("fail", "delay", "hang", "drop")
DATA_EFFECTS = ("corrupt", "stale", "truncate")
RESOURCE_EFFECTS = ("fail", "crash", "delay", "hang")


class SiteSpec(NamedTuple):
    """The declaration of a site: a place where a system's work can go wrong, and how it behaves there."""

    name: str
    doc: str
    effects: tuple[str, ...] = REQUEST_EFFECTS
    has_item: bool = True
    has_resource: bool = False
    # `Names` bits: which of site, item and resource the system's error messages here mention besides the
    # cause. The check `attributed` judges this.
    names: int = Names.NAMES_SITE | Names.NAMES_ITEM
    main: bool = False  # the items' main work, whose attempts and effects the ledger counts
    delivers: bool = False  # it delivers the item's result, which is incomplete until an operation here works
    runs_on: str | None = None  # the site of the resources that this one's work runs on
    # The site of the resources themselves, such as `node`. Its faults see each attempt as that starts.
    is_resource: bool = False
    # Its resources are chosen by a scheduler, which can heed announced maintenance.
    is_scheduled: bool = False
    by_resource: bool = False  # a failure here is the resource's, and a resource that is down cannot serve
    bound: bool = False  # an operation cannot move to another resource
    has_payload: bool = False  # the reply carries a value, which can be stale or fall back
    inspected: bool = False  # the system parses the reply, so a damaged one can make it fail
    # If a fault drops the reply, the operation ends unanswered. At other sites it stays open, as its caller
    # still waits. This has nothing to do with the key `one_way` of a network fault.
    one_way: bool = False
    propagates: bool = False  # a failure that no policy handles goes to the system, not to the end of the run
    # At a main site: finished work takes effect only later, as when a transaction commits.
    staged: bool = False
    # A name for what this site produces, such as "the final report". Reporting success without having
    # produced it violates the check `truthful`.
    product: str | None = None
    has_path: bool = False  # its operations are on files, which a fault's `paths` can select
    own_keys: tuple[str, ...] = ()  # the fault keys that only some sites take, such as `requests`
    lists_jobs: bool = False  # its answers describe jobs, which a fault's `jobs` can single out
    # If not None, the only policies allowed here, since handling failures is otherwise up to the user's code.
    policies: tuple[str, ...] | None = None


def resource_site(name: str, doc: str, is_scheduled: bool = True) -> SiteSpec:
    return SiteSpec(
        name, doc, RESOURCE_EFFECTS, has_resource=True, is_resource=True, is_scheduled=is_scheduled
    )


_CHECKPOINT_EFFECTS = ("fail", "delay", "hang", "corrupt", "truncate", "duplicate")
# Every kind has these sites wherever the checkpoint policy is used.
CHECKPOINT_SITES = (
    SiteSpec("checkpoint.save", "a checkpoint is written", _CHECKPOINT_EFFECTS, propagates=True),
    SiteSpec(
        "checkpoint.load", "a later attempt reads the newest one", _CHECKPOINT_EFFECTS[:-1], propagates=True
    ),
)


def provision_site(noun: str) -> SiteSpec:
    return SiteSpec(
        "provision",
        f"the provider is asked for a {noun}",
        (*REQUEST_EFFECTS, "duplicate"),
        has_item=False,
        has_resource=True,
        names=Names.NAMES_SITE | Names.NAMES_RESOURCE,
        by_resource=True,
        bound=True,
    )


def covers(pattern: str, site: str) -> bool:
    return site == pattern or site.startswith(pattern + ".")


class FaultPlan(msgspec.Struct, frozen=True):
    """One fault of a scenario, checked and tied to its sites."""

    name: str
    sites: tuple[str, ...]  # the sites that it covers and at which its effect applies
    trigger_sites: tuple[str, ...]  # a success at one of these opens its window, as `during.after` asks
    values: Table  # every key of the fault's table
    # Its `outages` in order of start: (start_ns, end_ns, the resource or its name, whether it kills work).
    replay: tuple[tuple[int, int, int | str, bool], ...] = ()
    # The `announced` windows: (start_ns, end_ns, the resource or -1 for all).
    closures: tuple[tuple[int, int, int], ...] = ()


class PolicyPlan(msgspec.Struct, frozen=True):
    """One policy of a scenario. `make` gives each run an instance of its own."""

    kind: str
    sites: tuple[str, ...]  # one instance serves all of these, so they share its budget
    make: Callable[[], Policy]


class Plan(msgspec.Struct, frozen=True, kw_only=True, dict=True):
    """One variant of a scenario in the form that a kind simulates."""

    kind: str
    settings: Table
    time_limit_ns: int | None = None
    patience: int | None = None  # events allowed without progress; see _core/kernel/livelock.pyx
    sites: tuple[SiteSpec, ...]
    metrics: Metrics
    recipe: Table  # the [workload] settings, from which a workload is generated for each seed
    workload: Workload | None = None  # read from a file, in place of the recipe
    faults: tuple[FaultPlan, ...] = ()
    policies: tuple[PolicyPlan, ...] = ()  # at each site, in the order in which they are consulted
    notes: tuple[str, ...] = ()  # what the user should know, such as rows left out

    def without_faults(self) -> "Plan":
        return msgspec.structs.replace(self, faults=())

    def policy_kinds_at(self, site: str) -> list[str]:
        return [policy.kind for policy in self.policies if site in policy.sites]


def per_plan(work_out: Callable[[Plan], Value]) -> Callable[[Plan], Value]:
    """A decorator that caches a function's result on the plan, for all its seeds.

    Do not mutate the result.
    """
    name = f"{work_out.__module__}.{work_out.__qualname__}"

    @wraps(work_out)
    def kept(plan: Plan) -> Value:
        known: dict[str, Value] = plan.__dict__
        if name not in known:
            known[name] = work_out(plan)
        return known[name]

    return kept


class Watch(NamedTuple):
    """Options for observing a run. Only the last two affect what the run does."""

    times: bool = False  # keep when each item began and ended
    trace: bool = False
    traced_item: int = -1  # keep only this item's part of the trace, and what concerns no item
    whole_rows: int | None = None  # after this many trace rows, successful attempts are only summarized
    injection_points: bool = False  # fill in `Outcome.injection_points`
    progress: Callable[[int, int], None] | None = None  # called often with the items accounted for and owed
    # Called with the files on this machine that real code has used, for the journal.
    read: Callable[[frozenset[Input]], None] | None = None
    keep: Path | None = None  # a folder in which to save what real code has written
    measures_files: bool = False  # an HTML report may follow, so fill in `Activity.file_uses`
    is_last: bool = False  # no run follows, so nothing is recorded for one to reuse
    # These two do change the run. Only `explore` sets them.
    most_idle_calls: int | None = None  # stop real code, unjudged, after this many calls with no progress
    may_approximate: bool = False  # a job may be replayed at another time, with another id

    @property
    def may_be_drawn(self) -> bool:
        """Whether the run may be shown in a chart. A search also traces its runs, but never draws them."""
        return self.trace and not self.injection_points


UNWATCHED = Watch()
