"""The base class of the searches: it runs the baselines, enforces the budget, and counts coverage."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from msgspec.structs import replace

from chaos._campaign.executing.campaign import Campaign
from chaos._campaign.executing.tasks import GIVEN_UP, Deadlines, Lost
from chaos._campaign.exploring.common.case import Case, Trial
from chaos._campaign.exploring.common.fault_keys import effect_of
from chaos._campaign.search_results import Coverage, Explored, Finding
from chaos._campaign.verdict import value_text
from chaos._checks.base import some
from chaos._engine.plan import SiteSpec, Watch, covers
from chaos._scenario.scenario import Variant

_SEARCH_SHARE = 2 / 3  # the share of a time budget that is for searching; the rest is for shrinking
NOT_RUN = Lost("the search ended before this run did")
Answer = TypeVar("Answer")
SomeCase = TypeVar("SomeCase", bound=Case)
SomeTrial = TypeVar("SomeTrial", bound=Trial)


class Budget(NamedTuple):
    """What one variant's search may spend."""

    runs: int
    seconds: float | None
    shrink_runs: int  # for each cause


class Search(Generic[SomeCase, SomeTrial]):
    """Explores one variant. A subclass says which faults to try, and how to tell causes apart."""

    def __init__(
        self, campaign: Campaign, variant: Variant, sites: Sequence[SiteSpec], budget: Budget
    ) -> None:
        self._campaign, self.variant, self._sites, self._budget = campaign, variant, sites, budget
        self._coverage = {pair: Coverage(site=pair[0], effect=pair[1]) for pair in self._pairs()}
        # The scenario's own faults, as opposed to those that the search adds.
        self._own = {name: fault for name, fault in variant.table.get("faults", {}).items() if fault}
        self.report = Explored(
            name=variant.name,
            runs=0,
            notes=list(variant.plan.notes),
            policies={site.name: variant.plan.policy_kinds_at(site.name) for site in sites},
            coverage=list(self._coverage.values()),
        )
        self.fails_by_itself = False  # the variant violates a check unexpectedly with no fault added
        self.has_gaps = False  # some run had no verdict, so the search cannot pass
        self.interruption: KeyboardInterrupt | None = None  # once set, no run begins
        # On the monotonic clock: the deadlines of the current stage (searching or shrinking) and of the
        # whole.
        self._until = self._end = math.inf
        self._run_s = 0.0  # a typical run's real seconds; no run starts with less time left
        self._given_up = 0  # the number of runs that exceeded their limit on real time

    def _pairs(self) -> Iterator[tuple[str, str]]:
        """Each site and effect that may be tried."""
        return ((site.name, effect) for site in self._sites for effect in site.effects)

    def _try(self, cases: list[SomeCase]) -> list[tuple[SomeCase, SomeTrial]]:
        """Runs the cases, and pairs each with its trial. Omits those that timed out or had an error."""
        raise NotImplementedError

    def _search(self, seed: int) -> None:
        raise NotImplementedError

    def _shrink(self) -> None:
        """Shrinks the failures. After an interruption it is called again, and must then start no run."""
        raise NotImplementedError

    def findings(self) -> Iterator[Finding]:
        """One finding for each cause. Their names need not be unique."""
        raise NotImplementedError

    def run(self, seed: int) -> None:
        began, seconds = time.monotonic(), self._budget.seconds or math.inf
        self._until, self._end = began + seconds * _SEARCH_SHARE, began + seconds
        if not self._coverage:
            self.report.notes.append("it has no site at which a fault could strike")
            return
        try:
            self._search(seed)
            self._until = self._end
            self._shrink()
        except KeyboardInterrupt as interruption:
            self.interruption = interruption
            self._shrink()
        if self._given_up:
            self.report.notes.append(f"{some(self._given_up, 'run')} took too much real time to be judged")
        if self.interruption:
            self.report.notes.append("the search was interrupted; this is what it had found")
        elif (
            not self.report.runs
            and not self.report.errors
            and not self._given_up
            and "completes" not in self.report.already_violated
        ):
            self.report.notes.append("no fault was tried: its share of --runs or --time was too small")

    def _may_go_on(self) -> bool:
        return not self.interruption and time.monotonic() < self._begin_by

    @property
    def _begin_by(self) -> float:
        return min(self._until, self._end - self._run_s)

    def _ask(
        self,
        work: Callable[[Variant, Any, Watch], Answer],
        answer_type: type[Answer],
        orders: Sequence[Any],
        each_s: float = math.inf,
        is_searching: bool = False,
    ) -> list[Answer | Lost]:
        """Runs `work` on each of the arguments in `orders`, each for at most `each_s` real seconds.

        There is always one answer for each: `NOT_RUN` if time ran out or the user interrupted. Only runs with
        `is_searching` count towards the progress display, since only their total is known in advance.
        """
        self._campaign.is_counting = is_searching
        # Remember the previous batch's list of answers. If the campaign still holds that same list after
        # Ctrl-C, this batch never began.
        answers: Sequence[Answer | Lost | None] = self._campaign.answers
        try:
            deadlines = Deadlines(self._begin_by, self._end, each_s)
            answers = (
                []
                if self.interruption
                else self._campaign.do(work, answer_type, [(self.variant, orders)], deadlines)
            )
        except KeyboardInterrupt as interruption:
            self.interruption = interruption
            answers = [] if answers is self._campaign.answers else self._campaign.answers
        return [answer or NOT_RUN for answer in answers] + [NOT_RUN] * (len(orders) - len(answers))

    def _answered(self, cases: list[SomeCase], answers: list[Answer | Lost]) -> list[tuple[SomeCase, Answer]]:
        """Pairs the cases with their answers. Those with a harness error are counted, and left out."""
        tried = []
        for case, answer in zip(cases, answers, strict=True):
            if isinstance(answer, Lost):
                self._note_error(case, answer)
            else:
                tried.append((case, answer))
        return tried

    def _note_error(self, case: Case, lost: Lost) -> None:
        if lost.error == GIVEN_UP:
            self._given_up += 1
        elif lost != NOT_RUN:
            self.report.errors += 1
            under = f"faults = {value_text(case.faults)}" if case.faults else "no faults"
            self.report.first_error = self.report.first_error or f"seed {case.seed}, {under}\n{lost.error}"

    def _baselines(self, cases: list[SomeCase]) -> list[tuple[SomeCase, SomeTrial]]:
        """Runs the cases with no fault added, and switches off the checks that fail even then.

        Returns an empty list if the variant cannot be explored.
        """
        tried, notes = self._try([replace(case, faults=self._own) for case in cases]), self.report.notes
        if unsure := next((trial.run for _, trial in tried if trial.run.verdict == "inconclusive"), None):
            notes.append(
                f"with no fault added it cannot be judged: {str(unsure.inconclusive).splitlines()[0]}"
            )
            return []
        if violated := _violated(tried):
            self.fails_by_itself = not self.variant.expect
            how = "as it expects" if self.variant.expect else "and `run` fails on it"
            notes.append(f"with no fault added it already violates {', '.join(violated)}, {how}")
        if violated and self._own:
            notes[-1] += f"; so it is explored without its own faults ({', '.join(self._own)})"
            self._own = {}
            violated = _violated(tried := self._try(cases))
        self.report.already_violated = violated
        if "completes" in violated:
            notes.append("it does not complete even with no faults at all, so there is nothing to explore")
        elif violated:
            notes.append(f"not judged, since violated with no faults at all: {', '.join(violated)}")
        if self.report.errors or "completes" in violated or not tried:
            return []
        self.report.origin = tried[0][1].run.origin
        return [(replace(case, off=violated), trial) for case, trial in tried]

    def _cover(self, case: Case, trial: Trial) -> None:
        """Counts the run, and adds its faults to the `tried` and `fired` counts of the coverage table."""
        added = {name: fault for name, fault in case.faults.items() if name not in self._own}
        fired = {(site, effect_of(added[name])) for name, site in trial.struck if name in added}
        self.report.runs += 1
        for (site, effect), entry in self._coverage.items():
            entry.tried += any(
                fault["effect"] == effect and covers(fault["site"], site) for fault in added.values()
            )
            entry.fired += (site, effect) in fired


def _violated(tried: Sequence[tuple[Case, Trial]]) -> list[str]:
    return list(dict.fromkeys(check for _, trial in tried for check in trial.run.violated))
