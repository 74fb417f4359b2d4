"""Runs one case of real code, and extracts what the search needs: injection points, coverage and ending."""

import itertools
import time
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from chaos._campaign.exploring.common.case import Case, Trial, trial_of
from chaos._campaign.one_run import simulate, variant_of
from chaos._core.records.ledger import Claim, ItemState, What
from chaos._engine.fault_templates import BETWEEN_EFFECTS, InjectionPoint, masked
from chaos._engine.outcome import Outcome, entries
from chaos._engine.plan import Plan, Watch
from chaos._scenario.scenario import Variant
from chaos._settings import Table

# Caps on the injection points that are kept: the points in a group of similar ones, the points in a group
# that lies between two side effects (the pseudo-site `BETWEEN_EFFECTS`), and the number of groups.
_MOST_POINTS, _MOST_BETWEEN_EFFECTS, _MOST_GROUPS = 24, 5, 500


class RealCase(Case, frozen=True, kw_only=True):
    """A case for real code. It may add a policy, such as the restart of a command that it kills."""

    policies: dict[str, list[Table]] = {}  # by site
    may_approximate: bool = False  # passed to the run's `Watch`
    most_idle_calls: int | None = None  # passed to the run's `Watch`

    def table(self, variant: Variant) -> Table:
        table = super().table(variant)
        return table | {"policies": table.get("policies", {}) | self.policies} if self.policies else table


class Probe(Trial, kw_only=True):
    """A trial of real code, with its injection points and the details needed to diagnose a failure."""

    ending: int  # an `Ending`
    last_words: str  # the code's traceback, or else the end of its output
    only_underclaims: bool  # if it broke `truthful`, then only by reporting done work as failed
    is_detached: bool = False  # the code submits jobs and exits, without reporting how they end
    points: list[InjectionPoint]
    behaviour: list[str]  # coverage features, as in a fuzzer: a run with a new one is explored further
    took_s: float
    # These three are as in `Outcome`.
    calls: int = 0
    is_too_costly: bool = False
    is_approximate: bool = False
    # Normally 0. If the run was cut short (see limits.py) and was too costly to finish, this is the latest
    # virtual time at which the code was seen still running, in this run or a longer one of the same case.
    followed_ns: int = 0


def probe(variant: Variant, case: RealCase, watch: Watch) -> Probe:
    began, changed = time.monotonic(), variant_of(case.table(variant))
    watch = watch._replace(may_approximate=case.may_approximate, most_idle_calls=case.most_idle_calls)
    outcome = simulate(changed, case.seed, watch._replace(trace=True, injection_points=True))
    operations = list(_operations(outcome, changed.plan))
    trial = trial_of(changed, outcome)
    return Probe(
        **msgspec.structs.asdict(trial),
        ending=int(outcome.ending),
        last_words=outcome.last_words,
        only_underclaims="truthful" not in outcome.judged and not outcome.count(_is_overclaimed)[0],
        is_detached=outcome.is_detached or "truthful" in trial.run.not_judged,
        points=_thinned([*_site_points(outcome, operations), *_kind_points(outcome)]),
        behaviour=sorted(set(_behaviour(outcome, operations))),
        took_s=time.monotonic() - began,
        calls=outcome.calls,
        is_too_costly=outcome.is_too_costly,
        is_approximate=outcome.is_approximate,
    )


def _is_overclaimed(state: int) -> bool:
    """Whether an item was claimed as done without taking effect, or with a flawed result, or too early."""
    is_whole = state & ItemState.EFFECT_MASK and not state & (ItemState.IS_FLAWED | ItemState.WAS_EARLY)
    return state & ItemState.CLAIM_MASK == Claim.DONE and not is_whole


class _Operation(NamedTuple):
    """The start of an attempt, at any site other than the `file.*` sites.

    A query is a read-only request, such as `squeue`: its site has a payload, and is not the items' main work.
    `phase` counts the starts, replies and errors so far at all sites that are not queries. So consecutive
    polls share a phase if nothing else happens between them.
    """

    point: InjectionPoint
    phase: int
    is_query: bool


def _operations(outcome: Outcome, plan: Plan) -> Iterator[_Operation]:
    assert outcome.trace is not None
    sites, counts, phase = list(outcome.visits), Counter[str](), 0
    queries = {site.name for site in plan.sites if site.has_payload and not site.main}
    for time_ns, what, index in entries(outcome.trace)[["time_ns", "what", "site"]].tolist():
        if what in (What.BEGAN, What.REPLIED, What.ERRED) and not (site := sites[index]).startswith("file."):
            phase += site not in queries
            if what == What.BEGAN:
                counts[site] += 1
                yield _Operation(InjectionPoint(time_ns, site, nth=counts[site]), phase, site in queries)


def _site_points(outcome: Outcome, operations: list[_Operation]) -> Iterator[InjectionPoint]:
    """Injection points from the trace: one for each site, phase and reply, so identical polls count once.

    The kind of system also lists points, in `outcome.injection_points`. Those with `values` (ways to alter a
    command's reply) are merged into the points here. Those without replace all of their site's points from
    the trace, and `_kind_points` yields them.
    """
    values = {(point.time_ns, point.site): point.values for point in outcome.injection_points}
    listed, seen = {point.site for point in outcome.injection_points if not point.values}, set()
    for point, phase, _ in operations:
        known = values.get((point.time_ns, point.site), ())
        if point.site not in listed and (sort := (point.site, phase, known)) not in seen:
            seen.add(sort)
            yield point._replace(values=known)


def _kind_points(outcome: Outcome) -> Iterator[InjectionPoint]:
    """The points from `outcome.injection_points`. Of similar accesses to a file, only the first and last."""
    uses: dict[tuple[str, str, bool], list[InjectionPoint]] = {}
    for point in outcome.injection_points:
        if point.site.startswith("file."):
            uses.setdefault(
                (point.site, f"{point.family} {masked(point.path or '')}", point.in_job), []
            ).append(point)
        # `_site_points` handles the points with `values`. A point after the run's end is kept only if it is
        # in a job, which may outlast the run.
        elif not point.values and (point.job or point.time_ns <= outcome.end_ns):
            yield point
    for alike in uses.values():
        yield from dict.fromkeys((alike[0], alike[-1]))


def _thinned(points: list[InjectionPoint]) -> list[InjectionPoint]:
    """The points in order of time. Where too many are similar, an even sample of them."""
    groups: dict[tuple[str, str, str], list[InjectionPoint]] = {}
    for point in sorted(points, key=lambda one: one.time_ns):
        groups.setdefault((point.site, point.family, point.group), []).append(point)
    kept = [
        own[place]
        for own in sorted(groups.values(), key=lambda own: own[0].rank)[:_MOST_GROUPS]
        for most in [_MOST_POINTS if own[0].site != BETWEEN_EFFECTS else _MOST_BETWEEN_EFFECTS]
        for place in sorted({step * (len(own) - 1) // (most - 1) for step in range(most)})
    ]
    return sorted(kept, key=lambda one: one.time_ns)


def _behaviour(outcome: Outcome, operations: list[_Operation]) -> Iterator[str]:
    """The run's features: which site followed which, counts of operations, files used and lines printed."""
    sites = [operation.point.site for operation in operations]
    yield from (f"{first} then {second}" for first, second in itertools.pairwise(sites))
    changes = Counter(operation.point.site for operation in operations if not operation.is_query)
    yield from (f"{site} {count} times" for site, count in changes.items())
    yield from (f"{point.site} {masked(point.path)}" for point in outcome.injection_points if point.path)
    yield from (f"says {masked(line)[:60]}" for line in outcome.last_words.splitlines())
