"""Explores one variant: finds a calm starting point, tries faults, and traces each failure to a cause."""

import itertools
import math
import time
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from chaos._campaign.executing.campaign import Campaign
from chaos._campaign.executing.tasks import Deadlines, Lost
from chaos._campaign.exploring.case import RUNAWAY, Case, Trial, try_case
from chaos._campaign.exploring.causes import Cause, cause_of, effect_of
from chaos._campaign.exploring.proposals import Proposals, named, span_text
from chaos._campaign.exploring.simplify import Order, Reduced, reduce_case
from chaos._campaign.search_results import Coverage, Explored
from chaos._campaign.verdict import value_text
from chaos._checks.base import some
from chaos._engine.plan import SiteSpec, covers
from chaos._scenario.scenario import Variant
from chaos._units import SECOND_NS

_MOST_SEEDS = 10  # of the scenario's own; each costs a run with no fault added
_AT_ONCE = 2000  # runs that are proposed together
# A runaway has this many times the events of a calm run, and some more.
_BUSIEST, _SPARE_EVENTS = 200, 2_000_000
_SLOWEST = (1000, 100, 10)  # times a calm run's length: the longest limit that it can reach is set
_SEARCH_SHARE = 2 / 3  # of a budget of time; the rest is for shrinking


class Budget(NamedTuple):
    runs: int
    seconds: float | None
    shrink_runs: int  # for each cause


class _Failure(NamedTuple):
    cause: Cause  # all that struck, needed or not
    case: Case
    trial: Trial


class Search:
    def __init__(
        self, campaign: Campaign, variant: Variant, sites: Sequence[SiteSpec], budget: Budget
    ) -> None:
        self._campaign, self.variant, self._sites, self._budget = campaign, variant, sites, budget
        self._coverage = {
            (site.name, effect): Coverage(site=site.name, effect=effect)
            for site in sites
            for effect in site.effects
        }
        self._own = {name: fault for name, fault in variant.table.get("faults", {}).items() if fault}
        self.report = Explored(
            name=variant.name,
            runs=0,
            notes=list(variant.plan.notes),
            policies={site.name: variant.plan.policy_kinds_at(site.name) for site in sites},
            coverage=list(self._coverage.values()),
        )
        self._time_limits: list[str] = []
        self.fails_by_itself = False  # and does not expect to
        self.causes: dict[Cause, Reduced] = {}
        self.counts: Counter[Cause] = Counter()

    def run(self, seed: int) -> None:
        began, seconds = time.monotonic(), self._budget.seconds or math.inf
        if not self._coverage:
            self.report.notes.append("it has no site at which a fault could strike")
        elif start := self._calm_start():
            failures = self._search(*start, seed, until=began + seconds * _SEARCH_SHARE)
            self._trace(failures, until=began + seconds)

    def _try(self, cases: list[Case], until: float = math.inf) -> list[tuple[Case, Trial]]:
        """Those in which the harness fails are counted, and left out."""
        answers = self._campaign.do(try_case, Trial, [(self.variant, cases)], Deadlines(until))
        for limit in self._time_limits:  # under one, a runaway becomes a failure that `run` can show
            endless = [place for place, answer in enumerate(answers) if answer.error == RUNAWAY]
            for place in endless:
                cases[place] = replace(cases[place], system={"time_limit": limit})
            again = self._campaign.do(try_case, Trial, [(self.variant, [cases[place] for place in endless])])
            for place, answer in zip(endless, again, strict=True):
                answers[place] = answer
        tried = []
        for case, answer in zip(cases, answers, strict=False):
            if isinstance(answer, Lost):
                self._note_error(case, answer)
            else:
                tried.append((case, answer))
        return tried

    def _note_error(self, case: Case, lost: Lost) -> None:
        self.report.errors += 1
        under = f"faults = {value_text(case.faults)}" if case.faults else "no faults"
        self.report.first_error = self.report.first_error or f"seed {case.seed}, {under}\n{lost.error}"

    def _calm_start(self) -> tuple[list[Case], Trial] | None:
        """Cases that violate nothing, so that a violation can be put down to what is added."""
        cases = [Case(seed=seed, faults=self._own) for seed in self.variant.seeds[:_MOST_SEEDS]]
        tried, notes = self._try(cases), self.report.notes
        if violated := _violated(tried):
            self.fails_by_itself = not self.variant.expect
            how = "as it expects" if self.variant.expect else "and `run` fails on it"
            notes.append(f"with no fault added it already violates {', '.join(violated)}, {how}")
        if violated and self._own:
            notes[-1] += f"; so it is explored without its own faults ({', '.join(self._own)})"
            self._own = {}
            cases = [replace(case, faults={}) for case in cases]
            violated = _violated(tried := self._try(cases))
        self.report.already_violated = violated
        if "completes" in violated:
            notes.append("it does not complete even with no faults at all, so there is nothing to explore")
        elif violated:
            notes.append(f"not judged, since violated with no faults at all: {', '.join(violated)}")
        if self.report.errors or "completes" in violated:
            return None
        self.report.origin = tried[0][1].run.origin
        events = max(int(trial.run.metrics["events"] or 0) for _, trial in tried)
        length_ns = max(trial.end_ns or SECOND_NS for _, trial in tried)
        self._time_limits = [span_text(times * length_ns) for times in _SLOWEST]
        most_events = _SPARE_EVENTS + _BUSIEST * events
        return [replace(case, off=violated, most_events=most_events) for case in cases], tried[0][1]

    def _search(self, starts: list[Case], calm: Trial, seed: int, until: float) -> list[_Failure]:
        proposals = Proposals(self._sites, self.variant.plan.sites, calm, seed)
        cases = (
            replace(start, faults=self._own | named(faults, self._own))
            for start, faults in zip(itertools.cycle(starts), itertools.islice(proposals, self._budget.runs))
        )
        failures = []
        while time.monotonic() < until and (batch := list(itertools.islice(cases, _AT_ONCE))):
            self._campaign.to_come = max(self._campaign.to_come - len(batch), 0)
            for case, trial in self._try(batch, until):
                self._cover(case, trial)
                if trial.symptom:
                    failures.append(_Failure(cause_of(case, trial, self._own), case, trial))
        self.report.runs += self.report.errors
        self.report.failed = len(failures)
        if not self.report.runs:
            self.report.notes.append("no fault was tried: its share of --runs or --time was too small")
        return failures

    def _cover(self, case: Case, trial: Trial) -> None:
        added = {name: fault for name, fault in case.faults.items() if name not in self._own}
        fired = {(site, effect_of(added[name])) for name, site in trial.struck if name in added}
        self.report.runs += 1
        for (site, effect), entry in self._coverage.items():
            entry.tried += any(
                fault["effect"] == effect and covers(fault["site"], site) for fault in added.values()
            )
            entry.fired += (site, effect) in fired

    def _trace(self, failures: list[_Failure], until: float) -> None:
        """Shrinks the simplest failures first. What they turn out to need explains most of the others."""
        failures = sorted(failures, key=lambda failure: len(failure.cause.marks))
        while failures:
            picked = _unalike(failures)
            for failure, reduced in zip(picked, self._reduce(picked, until), strict=True):
                cause = cause_of(reduced.case, reduced.trial, self._own)
                self.causes.setdefault(cause, reduced)
                self._count(failure, cause)
            failures = [
                one
                for one in failures
                if not any(one is other for other in picked) and not self._explain(one)
            ]
        if cut := sum(not reduced.complete for reduced in self.causes.values()):
            self.report.notes.append(
                f"{some(cut, 'failure')} may shrink further, with more --shrink-runs or --time"
            )

    def _reduce(self, failures: list[_Failure], until: float) -> list[Reduced]:
        as_found = [Reduced(one.case, one.trial, 0, complete=False) for one in failures]
        left_s = until - time.monotonic()
        if not self._budget.shrink_runs or left_s <= 0:
            return as_found
        each_s = left_s / len(failures) if self._budget.seconds else None
        orders = [Order(one.case, list(self._own), self._budget.shrink_runs, each_s) for one in failures]
        for place, answer in enumerate(self._campaign.do(reduce_case, Reduced, [(self.variant, orders)])):
            if isinstance(answer, Lost):
                self._note_error(failures[place].case, answer)
            elif answer.trial.symptom != failures[place].trial.symptom:
                self._note_error(
                    failures[place].case,
                    Lost("a replay differs: the code uses something that the seed does not fix"),
                )
            else:
                as_found[place] = answer
                self.report.shrinking_runs += answer.runs
        return as_found

    def _explain(self, failure: _Failure) -> bool:
        cause = next((cause for cause in self.causes if cause.explains(failure.cause)), None)
        if cause is not None:
            self._count(failure, cause)
        return cause is not None

    def _count(self, failure: _Failure, cause: Cause) -> None:
        self.counts[cause] += 1
        for site, effect, manner in cause.marks & failure.cause.marks:
            if not manner:
                self._coverage[site, effect].failed += 1


def _violated(tried: list[tuple[Case, Trial]]) -> list[str]:
    return list(dict.fromkeys(check for _, trial in tried for check in trial.run.violated))


def _unalike(failures: list[_Failure]) -> list[_Failure]:
    """Of each symptom's simplest failures, those that have no blow in common, and so no cause."""
    picked = []
    fewest: dict[str, int] = {}
    taken: set[object] = set()
    for failure in failures:
        symptom, marks = failure.cause
        blows = {(symptom, mark) for mark in marks}
        if len(marks) == fewest.setdefault(symptom, len(marks)) and not blows & taken:
            picked.append(failure)
            taken |= blows
    return picked
