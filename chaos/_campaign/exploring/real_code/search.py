"""Searches for faults that break real code: a workflow or a program, as opposed to a model.

The search runs the baseline, and injects a fault at one of its recorded operations in each later run. If the
code recovers in a new way, a second fault is injected during that recovery. Failures are grouped by cause and
shrunk.

Two short cuts keep most runs cheap. A run is "cut short" when it reaches a provisional limit on virtual time;
running it "in full" lifts that limit (see limits.py). A run is "approximate" if it replayed a job from the
baseline's recording although the job's time or id differed (see _runtime/replay/player.py), and "exact"
otherwise. `_confirm` repeats a run without the short cuts before it becomes a finding.
"""

import itertools
import statistics
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from chaos._campaign.executing.tasks import GIVEN_UP, Lost
from chaos._campaign.exploring.common.causes import Cause, beaten
from chaos._campaign.exploring.common.fault_keys import named
from chaos._campaign.exploring.common.search import NOT_RUN, Search
from chaos._campaign.exploring.real_code.agenda import Agenda
from chaos._campaign.exploring.real_code.diagnosis import diagnose
from chaos._campaign.exploring.real_code.failures import Failure, FailureGroup, add_to_groups
from chaos._campaign.exploring.real_code.injections import Injection, Injections, describe
from chaos._campaign.exploring.real_code.limits import Limits
from chaos._campaign.exploring.real_code.probe import Probe, RealCase, probe
from chaos._campaign.exploring.real_code.simplify import LENGTHS_S, Candidate, GroupShrinker, is_cheap
from chaos._campaign.search_results import Finding
from chaos._checks.base import some
from chaos._core.kernel.clock import Ending
from chaos._engine import kind_named
from chaos._engine.fault_templates import FaultTemplate, Priority
from chaos._units import format_duration

# The runs in a batch. The agenda learns from one batch before it chooses the next. The size is fixed, so that
# the result does not depend on --jobs.
_AT_ONCE = 6


class RealCodeSearch(Search[RealCase, Probe]):
    """Explores one variant of real code. It may replay jobs approximately, but reports only exact runs."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._groups: list[FailureGroup] = []
        self._agenda: Agenda | None = None
        # For each injection's description, how its runs ended: "survived" (no check was violated), "stopped"
        # (with an acceptable error) or "failed".
        self._fates: dict[str, set[str]] = {}
        self._too_slow: list[Injections] = []  # the injections whose runs cost too much to finish
        # The causes of runs that were cut short, and had no verdict when run in full.
        self._unconfirmed_causes: list[Cause] = []
        # The injections whose runs had no verdict, and why.
        self._inconclusive: list[tuple[Injections, str]] = []
        self._took_s: list[float] = []  # the real time of each run
        # The number of approximate runs that were not repeated exactly.
        self._approximate = 0

    def _templates(self) -> list[tuple[str, FaultTemplate]]:
        """The fault templates that suit this variant, each with the name of its site."""
        plan = self.variant.plan
        kind = kind_named(plan.kind)
        can_resume = plan.settings.get("resume") or plan.policy_kinds_at("main")
        # The client of a service is seldom meant to be started again, as a workflow often is.
        is_client = bool(plan.settings.get("services"))
        return [
            (site.name, template)
            for site in self._sites
            for template in kind.fault_templates(site) or ()
            if template.fault["effect"] in site.effects
            # A template with `policies` kills the command and restarts it. If the scenario does not say how
            # to resume, skip such templates for a service's client, and always skip those that need resuming.
            and (can_resume or not (template.needs_resuming or (template.policies and is_client)))
        ]

    def _pairs(self) -> Iterator[tuple[str, str]]:
        return ((site, template.fault["effect"]) for site, template in self._templates())

    def _try(self, cases: list[RealCase]) -> list[tuple[RealCase, Probe]]:
        return self._answered(cases, self._ask(probe, Probe, cases))

    def _case(self, injections: Injections, with_own: bool = True, in_full: bool = False) -> RealCase:
        """Builds the case that applies the injections. `with_own` keeps the scenario's own faults too."""
        plan, limit_ns = self.variant.plan, self._limits.time_ns(injections, in_full)
        return replace(
            self._start,
            faults=(self._own if with_own else {})
            | named([fault for injection in injections for fault in injection.faults()], self._own),
            system={"time_limit": format_duration(limit_ns, exact=True)} if limit_ns else {},
            policies={
                injection.site: list(injection.template.policies)
                for injection in injections
                if injection.template.policies and not plan.policy_kinds_at(injection.site)
            },
            most_idle_calls=self._limits.idle_calls(in_full or self._limits.is_full(injections)),
        )

    def _run_candidate(
        self, candidate: Candidate, in_full: bool = False, may_approximate: bool = False
    ) -> tuple[RealCase, Probe] | None:
        """Makes one run. Returns None if real time ran out or the harness failed."""
        case = replace(self._case(*candidate, in_full), may_approximate=may_approximate)
        answers = self._ask(probe, Probe, [case], self._limits.real_s(in_full))
        return next(iter(self._answered([case], answers)), None)

    def _search(self, seed: int) -> None:
        baselines = self._baselines([RealCase(seed=self.variant.seeds[0], faults={})])
        if not baselines:
            return
        self._start, self._baseline = baselines[0]
        self._record_duration(self._baseline)
        plan = self.variant.plan
        self._limits = Limits(self._baseline, plan.time_limit_ns, self._budget.seconds)
        # A site whose reply carries a value, such as `squeue`, is assumed to be a read-only query.
        queries = {site.name for site in plan.sites if site.has_payload}
        agenda = self._agenda = Agenda(self._templates(), queries, self._baseline, seed)
        if not agenda.untried:
            self.report.notes.append("a run with no fault added reaches none of these sites")
        batch, later, left = agenda.first, agenda.later(), self._budget.runs
        # `batch` is at first the agenda's first round, and later any runs that a deadline kept from starting.
        # When it is empty, the next runs come from `later`. `left` is the remaining budget of runs.
        while self._has_time() and (batch := (batch or list(itertools.islice(later, _AT_ONCE)))[:left]):
            cases = [
                replace(self._case(one), may_approximate=not one[0].template.is_seldom_survived)
                for one in batch
            ]
            answers = self._ask(probe, Probe, cases, self._limits.real_s(in_full=False), is_searching=True)
            for injections, case, answer in zip(batch, cases, answers, strict=True):
                left -= answer is not NOT_RUN
                if answer == Lost(GIVEN_UP):
                    self._too_slow.append(injections)
                for _, tried in self._answered([case], [answer]):
                    agenda.note_run(injections)
                    self._record_duration(tried)
                    self._cover(case, tried)
                    if confirmed := self._confirm(injections, case, tried):
                        self._learn(agenda, injections, *confirmed)
            batch = [
                injections for injections, answer in zip(batch, answers, strict=True) if answer is NOT_RUN
            ]
        self.report.runs += self.report.errors

    def _confirm(self, injections: Injections, case: RealCase, tried: Probe) -> tuple[RealCase, Probe] | None:
        """Returns the run to learn from: `tried`, or a repeat of it. None if there is no verdict.

        A run that was cut short is repeated in full, and an approximate run that failed is repeated exactly.
        No repeat is needed if a known group with the same cause already has an example that is as good.
        """
        suspected = self._failure_of(injections, case, tried)
        is_cut_short = self._limits.has_cut_short(injections, tried)
        group = suspected and next((one for one in self._groups if one.cause.explains(suspected.cause)), None)
        again: tuple[RealCase, Probe] | None = case, tried
        if suspected and group and group.best.order <= suspected.order:
            return again
        if (
            is_cut_short
            and suspected
            and any(known.explains(suspected.cause) for known in self._unconfirmed_causes)
        ):
            return None
        if suspected and self._is_confirmed_by_like_fault(suspected, is_cut_short):
            return again
        if is_cut_short:
            again = self._in_full(Candidate(injections, True), (case, tried))
            if suspected and not (again and again[1].run.verdict != "inconclusive"):
                self._unconfirmed_causes.append(suspected.cause)
            if again and again[1].run.verdict == "pass":
                self.report.notes.append(f"it is very slow to recover when {injections[-1].description}")
        elif tried.is_approximate and suspected:
            again = self._to_its_end(Candidate(injections, True))
        if again is None or again[1].is_too_costly:
            self._too_slow.append(injections)
        elif again[1].run.verdict == "inconclusive":
            self._inconclusive.append((injections, str(again[1].run.inconclusive)))
        else:
            return again
        return None

    def _cheaper_like(self, suspected: Failure, is_cut_short: bool) -> Injection:
        """The like fault that is cheapest for confirming the failure of a single fault. It may be the same.

        For a run that was cut short it is the shortest outage, which shrinking would have to run in full too.
        For an approximate run it is the latest, since all the jobs before a fault are replayed exactly.
        """
        (injection,), tried = suspected.injections, suspected.probe
        if not is_cut_short:
            return self._agenda.latest_like(injection) if self._agenda and tried.is_approximate else injection
        if self._budget.shrink_runs and self._limits.can_go_much_further(tried):
            return injection._replace(length_s=min(injection.length_s, LENGTHS_S[0]))
        return injection

    def _is_confirmed_by_like_fault(self, suspected: Failure, is_cut_short: bool) -> bool:
        """Tries to confirm a failure by an exact and complete run with a like fault.

        If that fails with the same cause, and at least as severely, it is added to the groups.
        """
        first, *others = suspected.injections
        if others or (like := self._cheaper_like(suspected, is_cut_short)) == first:
            return False
        tried = self._run_candidate(Candidate((like,), True), in_full=is_cut_short)
        if not tried or tried[1].run.verdict == "inconclusive":
            return False
        if not is_cut_short and self._limits.has_cut_short((like,), tried[1]):
            return False
        failure = self._failure_of((like,), *tried)
        if not (failure and failure.cause.explains(suspected.cause) and failure.order <= suspected.order):
            return False
        add_to_groups(self._groups, failure, [])
        return True

    def _to_its_end(
        self, candidate: Candidate, may_approximate: bool = False
    ) -> tuple[RealCase, Probe] | None:
        """Runs the candidate, and repeats the run in full if it was cut short."""
        tried = self._run_candidate(candidate, may_approximate=may_approximate)
        if tried and self._limits.has_cut_short(candidate.injections, tried[1]):
            return self._in_full(candidate, tried)
        return tried

    def _in_full(self, candidate: Candidate, cut: tuple[RealCase, Probe]) -> tuple[RealCase, Probe] | None:
        """Repeats `cut`, a run that was cut short, until it ends or hangs.

        If that costs too many system calls, returns an exact version of the short run, with `followed_ns` set
        to the latest virtual time at which the code was seen still running.
        """
        is_worth_it = self._limits.can_go_much_further(cut[1])
        full = self._run_candidate(candidate, in_full=True) if is_worth_it else cut
        if full and (not is_worth_it or (full[1].is_too_costly and full[1].end_ns > cut[1].end_ns)):
            short = self._run_candidate(candidate) if cut[1].is_approximate else cut
            return short and (short[0], replace(short[1], followed_ns=full[1].end_ns))
        return full

    def _record_duration(self, run: Probe) -> None:
        self._took_s.append(run.took_s)
        self._run_s = statistics.median_low(self._took_s)

    def _has_time(self) -> bool:
        """Whether there is time for more searching. It may first extend the search stage's deadline.

        The search borrows the time reserved for shrinking while there is nothing to shrink, or while the
        first round of injections is unfinished. It leaves time for one run for each group, and one more.
        """
        is_first_round = any(injection.template.priority is not Priority.LATE for injection in self._untried)
        if not self._may_go_on() and (is_first_round or not self._groups):
            self._until = max(self._until, self._end - (len(self._groups) + 1) * self._run_s)
        return self._may_go_on()

    @property
    def _untried(self) -> list[Injection]:
        return self._agenda.untried if self._agenda else []

    def _learn(self, agenda: Agenda, injections: Injections, case: RealCase, tried: Probe) -> None:
        """Records a run in the agenda, the report and the failure groups, if an added fault fired."""
        struck = {name for name, _ in tried.struck if name not in self._own}
        if not struck:
            return
        agenda.learn(injections, tried)
        last, failure = injections[-1], self._failure_of(injections, case, tried)
        # A fate is recorded only for a single injection of which every fault fired.
        is_single_and_fired = len(injections) == 1 and struck >= case.faults.keys() - self._own.keys()
        # A run that finished with an excused violation neither survived nor stopped, so it has no fate.
        if is_single_and_fired and (failure or not tried.symptom or tried.ending != Ending.FINISHED):
            fate = "failed" if failure else "stopped" if tried.symptom else "survived"
            self._fates.setdefault(last.full_description, set()).add(fate)
        self._approximate += tried.is_approximate
        if failure:
            self.report.failed += 1
            self._coverage[last.site, last.effect].failed += 1
            add_to_groups(self._groups, failure, [last.description])

    def _failure_of(self, injections: Injections, case: RealCase, tried: Probe) -> Failure | None:
        """The run's failure, or None if the code behaved well.

        After a fault that destroys work, stopping with a deliberate error counts as behaving well.
        """
        if not tried.symptom:
            return None
        found = diagnose(tried, self._baseline, any(injection.template.policies for injection in injections))
        # Code that only submits its jobs cannot be blamed for the work that they lose.
        is_excused = found.is_plain_stop or (
            tried.run.violated == ["nothing-lost"] and self._baseline.is_detached
        )
        # A service may rightly stop on a disk fault, and then stays down, so a client that hangs waiting for
        # it is excused. A point with a `family` at a file site is a service's use of its disk.
        is_excused |= found.severity == "hang" and any(
            one.at.family and one.site.startswith("file.") for one in injections
        )
        if is_excused and any(injection.template.destroys_work for injection in injections):
            return None
        return Failure(injections, case, tried, found)

    def _shrink(self) -> None:
        """Shrinks each group of failures, the most severe first, since time may run out."""
        while self._may_go_on() and self._budget.shrink_runs:
            waiting = [group for group in self._groups if not group.is_shrunk]
            if not waiting:
                break
            self._shrink_one(min(waiting, key=lambda group: group.best.order))
        self._summarise()

    def _summarise(self) -> None:
        """Fills in the report's notes, and what the code survived."""
        if cut := sum(group.has_used_its_runs or not group.is_shrunk for group in self._groups):
            self.report.notes.append(
                f"{some(cut, 'finding')} may shrink further, with more --shrink-runs or --time"
            )
        if self._too_slow:
            description = describe(self._too_slow[0])
            self.report.notes.append(
                f"{some(len(self._too_slow), 'run')} cost too much to be judged, such as that in which "
                f"{description}. It may hang there, which a short system.time_limit would show"
            )
        if self._inconclusive:
            injections, why = self._inconclusive[0]
            self.report.notes.append(
                f"{some(len(self._inconclusive), 'run')} could not be judged, such as that in which "
                f"{injections[-1].description}: {why.splitlines()[0]}"
            )
        if self._approximate:
            self.report.notes.append(
                f"{some(self._approximate, 'run')} replayed jobs at other times or with other ids. "
                "No finding rests on those; --plain runs every job"
            )
        self.has_gaps = bool(self._inconclusive or self._too_slow)
        if self._untried and self.report.runs:
            by_priority = sorted(self._untried, key=lambda one: one.template.priority)
            others = list(dict.fromkeys(one.description for one in by_priority))
            self.report.notes.append(
                f"more --runs or --time would try {some(len(others), 'other fault')}, such as: {others[0]}"
            )
        given_up = [group.best for group in self._groups if group.best.diagnosis.severity == "gave-up"]
        self.report.notes += sorted({failure.injections[-1].template.advice for failure in given_up} - {""})
        self.report.survived = [
            description for description, fates in self._fates.items() if fates == {"survived"}
        ]
        self.report.stopped = [
            description
            for description, fates in self._fates.items()
            if "stopped" in fates and "failed" not in fates
        ]

    def _shrink_one(self, group: FailureGroup) -> None:
        most_runs = self.report.shrinking_runs + self._budget.shrink_runs

        def run(candidate: Candidate) -> Failure | None:
            """Runs a candidate. Raises TimeoutError if the budget is spent or the run has no verdict."""
            if self.report.shrinking_runs >= most_runs:
                group.has_used_its_runs = True
                raise TimeoutError
            self.report.shrinking_runs += 1
            tried = self._to_its_end(candidate, may_approximate=not is_cheap(group.best))
            if tried and tried[1].is_approximate and self._failure_of(candidate.injections, *tried):
                tried = self._to_its_end(candidate)
            if not tried or tried[1].run.verdict == "inconclusive":
                raise TimeoutError
            return self._failure_of(candidate.injections, *tried)

        try:
            GroupShrinker(self._groups, group, run).shrink(has_own_faults=bool(self._own))
        except TimeoutError:
            if not self._may_go_on():
                return
        group.is_shrunk = True

    def findings(self) -> Iterator[Finding]:
        for group in sorted(self._groups, key=lambda group: group.best.order):
            injections, case, tried, found = group.best
            description, last = describe(injections), injections[-1]
            words = [word for injection in injections for word in (injection.site, injection.effect)]
            others = [one for one in dict.fromkeys(group.descriptions) if not _is_alike(one, last)]
            yield Finding(
                name=" ".join([*words, found.severity]),
                variant=self.variant.name,
                cause=f"it {found.symptom} when {description}",
                symptom=found.symptom,
                blows=[injection.description for injection in injections],
                sites=sorted({injection.site for injection in injections}),
                effects=sorted({injection.effect for injection in injections}),
                beaten=beaten(self.variant.plan, case, tried),
                count=max(len(group.descriptions), 1),
                faults=case.faults,
                run=tried.run,
                scenario=case.table(self.variant),
                severity=found.severity,
                is_common=group.best.is_common,
                place=found.place,
                last_words=found.words,
                survives_s=group.survives_s,
                also_when=others,
            )


def _is_alike(description: str, injection: Injection) -> bool:
    """Whether the description is of the same fault as the injection, apart from its duration."""
    return description.startswith(injection.subject)
