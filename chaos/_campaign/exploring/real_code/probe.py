"""One run of real code, and what a search learns from it: when it did what, and how it ended."""

import itertools
import re
import time
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from chaos._campaign.exploring.common.case import Case, Trial, trial_of
from chaos._campaign.one_run import simulate, variant_of
from chaos._core.records.ledger import Claim, ItemState, What
from chaos._engine.fault_templates import InjectionPoint
from chaos._engine.outcome import Outcome, entries
from chaos._engine.plan import Plan, Watch
from chaos._scenario.scenario import Variant
from chaos._settings import Table

_MOST_POINTS = 24  # for each site


class RealCase(Case, frozen=True, kw_only=True):
    """A case may need a policy too, such as the restart of a command that it kills."""

    policies: dict[str, list[Table]] = {}  # by site

    def table(self, variant: Variant) -> Table:
        table = super().table(variant)
        return table | {"policies": table.get("policies", {}) | self.policies} if self.policies else table


class Probe(Trial, kw_only=True):
    """A trial, with its injection points and with what tells its failure from others."""

    ending: int
    last_words: str
    only_underclaims: bool  # if it broke `truthful`, then only by reporting done work as failed
    is_detached: bool = False  # it only submits its jobs, so it claims nothing of how they end
    points: list[InjectionPoint]
    behaviour: list[str]  # features, as for a fuzzer's coverage: a run with a new one is explored further
    took_s: float


def probe(variant: Variant, case: RealCase, watch: Watch) -> Probe:
    began, changed = time.monotonic(), variant_of(case.table(variant))
    outcome = simulate(changed, case.seed, watch._replace(trace=True, injection_points=True))
    operations = list(_operations(outcome, changed.plan))
    trial = trial_of(changed, outcome)
    return Probe(
        **msgspec.structs.asdict(trial),
        ending=int(outcome.ending),
        last_words=outcome.last_words,
        only_underclaims="truthful" not in outcome.judged and not outcome.count(_is_overclaimed)[0],
        is_detached=outcome.is_detached or "truthful" in trial.run.not_judged,
        points=_thinned([*_site_points(outcome, operations), *_file_points(outcome)]),
        behaviour=sorted(set(_behaviour(outcome, operations))),
        took_s=time.monotonic() - began,
    )


def _is_overclaimed(state: int) -> bool:
    is_whole = state & ItemState.EFFECT_MASK and not state & (ItemState.IS_FLAWED | ItemState.WAS_EARLY)
    return state & ItemState.CLAIM_MASK == Claim.DONE and not is_whole


def masked(text: str) -> str:
    """With # in place of numbers, ids and temporary names, so that like lines or paths compare equal."""
    return re.sub(r"[\w=-]{24,}|\btmp\w{6,}|[0-9a-f]*\d[0-9a-f]*", "#", text)


class _Operation(NamedTuple):
    """An attempt's beginning. A phase ends whenever anything but a query begins or ends."""

    point: InjectionPoint
    phase: int
    is_query: bool


def _operations(outcome: Outcome, plan: Plan) -> Iterator[_Operation]:
    assert outcome.trace is not None
    sites, counts, phase = list(outcome.visits), Counter[str](), 0
    queries = {site.name for site in plan.sites if site.has_payload and not site.main}
    files = {point.site for point in outcome.injection_points if point.path is not None}
    for time_ns, what, index in entries(outcome.trace)[["time_ns", "what", "site"]].tolist():
        if what in (What.BEGAN, What.REPLIED, What.ERRED) and (site := sites[index]) not in files:
            phase += site not in queries
            if what == What.BEGAN:
                counts[site] += 1
                yield _Operation(InjectionPoint(time_ns, site, nth=counts[site]), phase, site in queries)


def _site_points(outcome: Outcome, operations: list[_Operation]) -> Iterator[InjectionPoint]:
    """A thousand polls while nothing changes are one injection point."""
    values = {(point.time_ns, point.site): point.values for point in outcome.injection_points}
    seen = set()
    for point, phase, _ in operations:
        known = values.get((point.time_ns, point.site), ())
        if (sort := (point.site, phase, known)) not in seen:
            seen.add(sort)
            yield point._replace(values=known)


def _file_points(outcome: Outcome) -> Iterator[InjectionPoint]:
    """The first and the last use of each sort of file."""
    uses: dict[tuple[str, str, bool], list[InjectionPoint]] = {}
    for point in outcome.injection_points:
        if point.path is not None:
            uses.setdefault((point.site, masked(point.path), point.in_job), []).append(point)
    for alike in uses.values():
        yield from dict.fromkeys((alike[0], alike[-1]))


def _thinned(points: list[InjectionPoint]) -> list[InjectionPoint]:
    """The points in order of time. Where a site has too many, an even sample of them."""
    by_site: dict[str, list[InjectionPoint]] = {}
    for point in sorted(points, key=lambda one: one.time_ns):
        by_site.setdefault(point.site, []).append(point)
    kept = [
        own[place]
        for own in by_site.values()
        for place in sorted({step * (len(own) - 1) // (_MOST_POINTS - 1) for step in range(_MOST_POINTS)})
    ]
    return sorted(kept, key=lambda one: one.time_ns)


def _behaviour(outcome: Outcome, operations: list[_Operation]) -> Iterator[str]:
    sites = [operation.point.site for operation in operations]
    yield from (f"{first} then {second}" for first, second in itertools.pairwise(sites))
    changes = Counter(operation.point.site for operation in operations if not operation.is_query)
    yield from (f"{site} {count} times" for site, count in changes.items())
    yield from (f"{point.site} {masked(point.path)}" for point in outcome.injection_points if point.path)
    yield from (f"says {masked(line)[:60]}" for line in outcome.last_words.splitlines())
