"""Explores real code: injects faults into the baseline's operations, and then into recoveries."""

import itertools
import math
import statistics
from collections import deque
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from chaos._campaign.executing.tasks import GIVEN_UP, Lost
from chaos._campaign.exploring.common.causes import Cause, beaten
from chaos._campaign.exploring.common.fault_keys import named
from chaos._campaign.exploring.common.search import NOT_RUN, Search
from chaos._campaign.exploring.real_code.diagnosis import diagnose
from chaos._campaign.exploring.real_code.failures import Failure, FailureGroup, add_to_groups
from chaos._campaign.exploring.real_code.injections import (
    Injection,
    Injections,
    describe,
    families,
    first_round,
    order_within,
    round_robin,
)
from chaos._campaign.exploring.real_code.probe import Probe, RealCase, probe
from chaos._campaign.exploring.real_code.simplify import Candidate, GroupShrinker
from chaos._campaign.search_results import Finding
from chaos._checks.base import some
from chaos._core.kernel.clock import Ending
from chaos._engine import kind_named
from chaos._engine.fault_templates import Aim, FaultTemplate, Priority
from chaos._units import SECOND_NS, format_duration

_AT_ONCE = 6  # runs between two looks at what is new; fixed, so that the result does not depend on --jobs
# A run is cut short at this many times the baseline's length, twice its outages, and some more. That is
# no verdict: it only spares most runs the long wait that it takes to show a hang.
_SLOWEST, _SPARE_S = 3, 1800
_FOR_A_HANG = 4  # times the usual real time, for a run that is then made in full
# A run is given up after this many times the baseline's real time, and some more.
_REAL_TIMES, _REAL_SPARE_S = 10, 30


class RealCodeSearch(Search[RealCase, Probe]):
    """Tries each fault template once. Then other injection points alternate with faults during a recovery."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._groups: list[FailureGroup] = []
        self._behaviour: set[str] = set()
        self._recoveries: deque[deque[Injections]] = deque()  # for each run that survived in a new way
        self._productive: list[
            tuple[FaultTemplate, str]
        ] = []  # templates that led to something new, and where
        self._fates: dict[str, set[str]] = {}  # by description: "survived", "stopped" and "failed"
        self._untried: list[Injection] = []  # the first of each family, until it has been run
        self._too_slow: list[Injections] = []  # whose runs were given up
        self._unsettled: list[Cause] = []  # of the runs that were cut short, and had no verdict in full
        self._inconclusive: list[tuple[Injections, str]] = []  # and why
        self._took_s: list[float] = []  # by each run
        self._real_limit_s = math.inf

    def _templates(self) -> list[tuple[str, FaultTemplate]]:
        kind = kind_named(self.variant.plan.kind)
        pairs = ((site, template) for site in self._sites for template in kind.fault_templates(site) or ())
        return [(site.name, template) for site, template in pairs if template.fault["effect"] in site.effects]

    def _pairs(self) -> Iterator[tuple[str, str]]:
        return ((site, template.fault["effect"]) for site, template in self._templates())

    def _try(self, cases: list[RealCase]) -> list[tuple[RealCase, Probe]]:
        return self._answered(cases, self._ask(probe, Probe, cases, self._real_limit_s))

    def _limit_ns(self, injections: Injections, in_full: bool) -> int | None:
        """A run's time limit, in whole minutes. The scenario's own limit is extended by the outages."""
        own_ns, outages_ns = (
            self.variant.plan.time_limit_ns,
            sum(injection.length_s for injection in injections) * SECOND_NS,
        )
        limits_ns = [own_ns + outages_ns] if own_ns else []
        if not in_full:
            limits_ns.append(_SLOWEST * self._baseline.end_ns + 2 * outages_ns + _SPARE_S * SECOND_NS)
        return -(-min(limits_ns) // (60 * SECOND_NS)) * 60 * SECOND_NS if limits_ns else None

    def _case(self, injections: Injections, with_own: bool = True, in_full: bool = False) -> RealCase:
        plan, limit_ns = self.variant.plan, self._limit_ns(injections, in_full)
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
        )

    def _is_cut_short(self, injections: Injections, tried: Probe) -> bool:
        limit_ns = self._limit_ns(injections, in_full=False)
        return limit_ns != self._limit_ns(injections, in_full=True) and tried.end_ns >= (limit_ns or math.inf)

    def _in_full(self, injections: Injections, with_own: bool = True) -> tuple[RealCase, Probe] | None:
        """The run again, until it ends or hangs as it would under `run`. None if real time ran out."""
        case = self._case(injections, with_own, in_full=True)
        answers = self._ask(probe, Probe, [case], _FOR_A_HANG * self._real_limit_s)
        return next(iter(self._answered([case], answers)), None)

    def _search(self, seed: int) -> None:
        baselines = self._baselines([RealCase(seed=self.variant.seeds[0], faults={})])
        if not baselines:
            return
        self._start, self._baseline = baselines[0]
        self._behaviour.update(self._baseline.behaviour)
        self._timed(self._baseline)
        self._real_limit_s = _REAL_TIMES * self._run_s + _REAL_SPARE_S
        queues = [order_within(family, seed) for family in families(self._templates(), self._baseline.points)]
        self._untried = [queue[0] for queue in queues]
        firsts = [queue.pop(0) for queue in queues if queue[0].template.priority is not Priority.LATE]
        repeats = [
            queue.pop(0)
            for queue in queues
            for injection in queue[:1]
            for _ in queue[: injection.template.tries - 1]
        ]
        batch: list[Injections] = [(injection,) for injection in first_round(firsts) + repeats]
        later, left = self._later(queues), self._budget.runs
        while self._has_time() and (batch := (batch or list(itertools.islice(later, _AT_ONCE)))[:left]):
            cases = [self._case(injections) for injections in batch]
            self._campaign.to_come = max(self._campaign.to_come - len(batch), 0)
            answers = self._ask(probe, Probe, cases, self._real_limit_s)
            for injections, case, answer in zip(batch, cases, answers, strict=True):
                left -= answer is not NOT_RUN
                if answer == Lost(GIVEN_UP):
                    self._too_slow.append(injections)
                for _, tried in self._answered([case], [answer]):
                    self._untried = [injection for injection in self._untried if (injection,) != injections]
                    self._timed(tried)
                    self._cover(case, tried)
                    if settled := self._settled(injections, case, tried):
                        self._learn(injections, *settled)
            batch = [
                injections for injections, answer in zip(batch, answers, strict=True) if answer is NOT_RUN
            ]
        self._campaign.to_come = max(self._campaign.to_come - left, 0)
        self.report.runs += self.report.errors
        if not queues:
            self.report.notes.append("a run with no fault added reaches none of these sites")

    def _settled(self, injections: Injections, case: RealCase, tried: Probe) -> tuple[RealCase, Probe] | None:
        """None if the run has no verdict. One that was cut short is made in full, once for each cause."""
        if self._is_cut_short(injections, tried):
            seeming = self._judged(injections, case, tried)
            if seeming and any(known.explains(seeming.cause) for known in self._unsettled):
                return None
            for group in self._groups:
                if (
                    seeming
                    and group.best.diagnosis.severity == "hang"
                    and group.cause.explains(seeming.cause)
                ):
                    group.descriptions.append(injections[-1].description)
                    self._count_failure(injections[-1])
                    return None
            full = self._in_full(injections)
            if full is None or full[1].run.verdict == "inconclusive":
                self._unsettled += [seeming.cause] if seeming else []
            if full is None:
                self._too_slow.append(injections)
                return None
            case, tried = full
            if tried.run.verdict == "pass":
                self.report.notes.append(f"it is very slow to recover when {injections[-1].description}")
        if tried.run.verdict == "inconclusive":
            self._inconclusive.append((injections, str(tried.run.inconclusive)))
            return None
        return case, tried

    def _count_failure(self, injection: Injection) -> None:
        self.report.failed += 1
        self._coverage[injection.site, injection.effect].failed += 1

    def _timed(self, run: Probe) -> None:
        self._took_s.append(run.took_s)
        self._run_s = statistics.median_low(self._took_s)

    def _has_time(self) -> bool:
        """The search takes the time that was kept for shrinking, if there is nothing to shrink.

        While some template has not had its first run, it takes all of that but one run for each cause.
        """
        is_first_round = any(injection.template.priority is not Priority.LATE for injection in self._untried)
        if not self._may_go_on() and (is_first_round or not self._groups):
            self._until = max(self._until, self._end - (len(self._groups) + 1) * self._run_s)
        return self._may_go_on()

    def _later(self, queues: list[list[Injection]]) -> Iterator[Injections]:
        """In each round every family has a turn: first the untried, then those that led to something new."""
        while any(queues) or self._recoveries:
            waiting = [queue for queue in queues if queue]
            waiting.sort(key=lambda queue: (queue[0].template, queue[0].at.site) not in self._productive)
            waiting.sort(key=lambda queue: queue[0] not in self._untried)
            for queue in waiting or [[]]:
                if self._recoveries:
                    yield (seconds := self._recoveries.popleft()).popleft()
                    self._recoveries.extend([seconds] if seconds else [])
                if queue:
                    yield (queue.pop(0),)

    def _learn(self, injections: Injections, case: RealCase, tried: Probe) -> None:
        if not any(name not in self._own for name, _ in tried.struck):
            return
        last, is_new = injections[-1], not self._behaviour.issuperset(tried.behaviour)
        self._behaviour.update(tried.behaviour)
        if is_new:
            self._productive.append((last.template, last.at.site))
        failure = self._judged(injections, case, tried)
        if len(injections) == 1 and (failure or not tried.symptom or tried.ending != Ending.FINISHED):
            fate = "failed" if failure else "stopped" if tried.symptom else "survived"
            self._fates.setdefault(last.description, set()).add(fate)
        if failure:
            self._count_failure(last)
            add_to_groups(self._groups, failure, [last.description])
        elif is_new and len(injections) == 1 and not tried.symptom:
            self._queue_faults_in_recovery(last, tried)

    def _judged(self, injections: Injections, case: RealCase, tried: Probe) -> Failure | None:
        """None if the code did no wrong. When a fault destroys work, stopping with an error is right."""
        if not tried.symptom:
            return None
        found = diagnose(tried, self._baseline, any(injection.template.policies for injection in injections))
        is_excused = found.is_plain_stop or (
            tried.run.violated == ["nothing-lost"] and self._baseline.is_detached
        )
        if is_excused and any(injection.template.destroys_work for injection in injections):
            return None
        return Failure(injections, case, tried, found)

    def _queue_faults_in_recovery(self, first: Injection, survived: Probe) -> None:
        """Queues a second fault at each site's first operation that the baseline lacks, queries last."""
        usual = {(one.time_ns, one.site, one.path) for one in self._baseline.points}
        new = [
            one
            for one in survived.points
            if one.time_ns > first.at.time_ns and (one.time_ns, one.site, one.path) not in usual
        ]
        queries = {site.name for site in self.variant.plan.sites if site.has_payload}
        seconds = [
            family[0]
            for family in families(self._templates(), new)
            if family[0].template.priority is not Priority.LATE
            and not (family[0].site == first.site and first.length_s)
        ]
        by_site: dict[str, list[Injection]] = {}
        for injection in sorted(
            seconds, key=lambda injection: (injection.at.site in queries, injection.at.time_ns)
        ):
            by_site.setdefault(injection.at.site, []).append(injection)
        if seconds:
            pairs: deque[Injections] = deque(
                (first, second) for second in round_robin(list(by_site.values()))
            )
            # Work that is done again shows a recovery that is the program's own.
            redoes = first.template.destroys_work
            self._recoveries.appendleft(pairs) if redoes else self._recoveries.append(pairs)

    def _shrink(self) -> None:
        """Shrinks each group of failures, the gravest first, since time may run out."""
        while self._may_go_on() and self._budget.shrink_runs:
            waiting = [group for group in self._groups if not group.is_shrunk]
            if not waiting:
                break
            self._shrink_one(min(waiting, key=lambda group: group.best.order))
        self._summarise()

    def _summarise(self) -> None:
        """Fills in the report's notes, and what the code survived."""
        if cut := sum(not group.is_shrunk for group in self._groups):
            self.report.notes.append(
                f"{some(cut, 'finding')} may shrink further, with more --shrink-runs or --time"
            )
        if self._too_slow:
            description = describe(self._too_slow[0])
            self.report.notes.append(
                f"real time ran out in the run in which {description}. It may hang there, "
                "which a short system.time_limit would show sooner"
            )
        if self._inconclusive:
            injections, why = self._inconclusive[0]
            self.report.notes.append(
                f"{some(len(self._inconclusive), 'run')} could not be judged, such as that in which "
                f"{injections[-1].description}: {why.splitlines()[0]}"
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
            """Raises TimeoutError if there is no answer to be had."""
            if self.report.shrinking_runs >= most_runs:
                raise TimeoutError
            self.report.shrinking_runs += 1
            tried = next(iter(self._try([self._case(*candidate)])), None)
            if tried and self._is_cut_short(candidate.injections, tried[1]):
                tried = self._in_full(*candidate)
            if not tried or tried[1].run.verdict == "inconclusive":
                raise TimeoutError
            return self._judged(candidate.injections, *tried)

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
            if last.template.aim is Aim.OUTAGE and last.site != last.at.site:
                description += f", from a call of {last.at.site.removeprefix('command.')}"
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
                place=found.place,
                last_words=found.words,
                survives_s=group.survives_s,
                also_when=others,
            )


def _is_alike(description: str, injection: Injection) -> bool:
    return description.startswith(injection._replace(length_s=0).description)
