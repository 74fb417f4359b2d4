"""Explores one variant of a model: tries the proposed faults, and traces each failure to a cause."""

import itertools
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec.structs import replace

from chaos._campaign.executing.tasks import Lost
from chaos._campaign.exploring.common.case import RUNAWAY, Case, Trial, try_case
from chaos._campaign.exploring.common.causes import Cause, beaten, cause_of
from chaos._campaign.exploring.common.fault_keys import named, span_text
from chaos._campaign.exploring.common.search import Search
from chaos._campaign.exploring.models.proposals import Proposals
from chaos._campaign.exploring.models.simplify import Order, Reduced, reduce_case
from chaos._campaign.search_results import Finding
from chaos._checks.base import some
from chaos._units import SECOND_NS

_MOST_SEEDS = 10  # how many of the scenario's seeds are used; each costs a baseline run
_AT_ONCE = 2000  # the runs in one batch
# A run is abandoned as a "runaway" after _BUSIEST times the baseline's events, plus _SPARE_EVENTS.
_BUSIEST, _SPARE_EVENTS = 200, 2_000_000
_SLOWEST = (1000, 100, 10)  # time limits to try on a runaway, in multiples of the baseline's length


class _Failure(NamedTuple):
    """A run that broke a check, as it was found."""

    cause: Cause  # with every fault that fired, needed or not
    case: Case
    trial: Trial


class ModelSearch(Search[Case, Trial]):
    """Runs many cheap cases, shrinks the failures, and groups them by the faults that each still needs."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._time_limits: list[str] = []
        self._failures: list[_Failure] = []  # those not yet assigned to a cause
        self._causes: dict[Cause, Reduced] = {}
        self._counts: Counter[Cause] = Counter()

    def _try(self, cases: list[Case], is_searching: bool = False) -> list[tuple[Case, Trial]]:
        answers = self._ask(try_case, Trial, cases, is_searching=is_searching)
        # Repeat each runaway under ever shorter limits on virtual time. Once it reaches a limit, it is an
        # ordinary failure, which `chaos-sim run` can reproduce.
        for limit in self._time_limits:
            endless = [place for place, answer in enumerate(answers) if answer.error == RUNAWAY]
            for place in endless:
                cases[place] = replace(cases[place], system={"time_limit": limit})
            again = self._ask(try_case, Trial, [cases[place] for place in endless])
            for place, answer in zip(endless, again, strict=True):
                answers[place] = answer
        return self._answered(cases, answers)

    def _search(self, seed: int) -> None:
        baselines = self._baselines([Case(seed=one, faults={}) for one in self.variant.seeds[:_MOST_SEEDS]])
        if not baselines:
            return
        events = max(int(trial.run.metrics["events"] or 0) for _, trial in baselines)
        length_ns = max(trial.end_ns or SECOND_NS for _, trial in baselines)
        self._time_limits = [span_text(times * length_ns) for times in _SLOWEST]
        starts = [replace(case, most_events=_SPARE_EVENTS + _BUSIEST * events) for case, _ in baselines]
        proposals = Proposals(self._sites, self.variant.plan.sites, baselines[0][1], seed)
        cases = (
            replace(start, faults=self._own | named(faults, self._own))
            for start, faults in zip(itertools.cycle(starts), itertools.islice(proposals, self._budget.runs))
        )
        while self._may_go_on() and (batch := list(itertools.islice(cases, _AT_ONCE))):
            for case, trial in self._try(batch, is_searching=True):
                self._cover(case, trial)
                if trial.symptom:
                    self.report.failed += 1
                    self._failures.append(_Failure(cause_of(case, trial, self._own), case, trial))
        self.report.runs += self.report.errors

    def _shrink(self) -> None:
        """Shrinks the simplest failures first, since their causes explain most of the others."""
        self._failures.sort(key=lambda failure: len(failure.cause.marks))
        while self._failures:
            picked = _one_for_each_cause(self._failures)
            for failure, reduced in zip(picked, self._reduce(picked), strict=True):
                cause = cause_of(reduced.case, reduced.trial, self._own)
                self._causes.setdefault(cause, reduced)
                self._count(failure, cause)
            self._failures = [
                one
                for one in self._failures
                if not any(one is other for other in picked) and not self._explain(one)
            ]
        if cut := sum(not reduced.complete for reduced in self._causes.values()):
            self.report.notes.append(
                f"{some(cut, 'failure')} may shrink further, with more --shrink-runs or --time"
            )

    def _reduce(self, failures: list[_Failure]) -> list[Reduced]:
        """Shrinks each failure. Without a budget, or after an error, a failure is returned unchanged."""
        as_found = [Reduced(one.case, one.trial, 0, complete=False) for one in failures]
        if not self._budget.shrink_runs or not self._may_go_on():
            return as_found
        each_s = (self._until - time.monotonic()) / (len(failures) + 1) if self._budget.seconds else None
        orders = [Order(one.case, list(self._own), self._budget.shrink_runs, each_s) for one in failures]
        for place, answer in enumerate(self._ask(reduce_case, Reduced, orders)):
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
        """Counts the failure under a known cause that explains it. Returns False if there is none."""
        cause = next((cause for cause in self._causes if cause.explains(failure.cause)), None)
        if cause is not None:
            self._count(failure, cause)
        return cause is not None

    def _count(self, failure: _Failure, cause: Cause) -> None:
        self._counts[cause] += 1
        for site, effect, modifier in cause.marks:
            if not modifier and (entry := self._coverage.get((site, effect))):
                # If this fault fired at this site only in the shrunk case, the coverage table has not counted
                # it yet. Count it now, so that failed <= fired <= tried.
                if (site, effect, modifier) not in failure.cause.marks:
                    entry.tried, entry.fired = max(entry.tried, entry.fired + 1), entry.fired + 1
                entry.failed += 1

    def findings(self) -> Iterator[Finding]:
        for cause, reduced in self._causes.items():
            against = beaten(self.variant.plan, reduced.case, reduced.trial)
            words = [
                *(word for pair in cause.faults_by_site() for word in pair),
                reduced.trial.run.violated[0],
            ]
            yield Finding(
                name=" ".join(words).replace("the scenario's", "own"),
                variant=self.variant.name,
                cause=str(cause),
                symptom=cause.symptom_text(),
                blows=[what for _, what in cause.faults_by_site()],
                sites=sorted({site for site, *_ in cause.marks}),
                effects=sorted({effect for _, effect, _ in cause.marks}),
                beaten=against,
                count=self._counts[cause],
                faults=reduced.case.faults,
                run=reduced.trial.run,
                scenario=reduced.case.table(self.variant),
            )


def _one_for_each_cause(failures: list[_Failure]) -> list[_Failure]:
    """Picks failures that probably have distinct causes, from a list sorted by number of marks.

    For each symptom, only the failures with the fewest marks are considered. One that shares a mark with a
    failure already picked is skipped, since it may have the same cause.
    """
    picked = []
    fewest: dict[str, int] = {}
    taken: set[object] = set()
    for failure in failures:
        symptom, marks = failure.cause
        pairs = {(symptom, mark) for mark in marks}
        if len(marks) == fewest.setdefault(symptom, len(marks)) and not pairs & taken:
            picked.append(failure)
            taken |= pairs
    return picked
