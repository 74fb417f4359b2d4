"""Explores one variant of real code: aims mishaps at the moments of a calm run, and then at recoveries."""

import itertools
import math
import statistics
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from chaos._campaign.executing.tasks import GIVEN_UP, Lost
from chaos._campaign.exploring.causes import beaten
from chaos._campaign.exploring.fault_keys import named
from chaos._campaign.exploring.real_code.blows import Blow, by_promise, exact_text, families, in_turn, opening
from chaos._campaign.exploring.real_code.diagnosis import diagnose
from chaos._campaign.exploring.real_code.failures import Blows, Cause, Failure, Signature, file_under
from chaos._campaign.exploring.real_code.probe import Probe, RealCase, probe
from chaos._campaign.exploring.search import NOT_RUN, Search
from chaos._campaign.search_results import Finding
from chaos._checks.base import some
from chaos._core.kernel.clock import Ending
from chaos._engine import kind_named
from chaos._engine.mishaps import Aim, Mishap, Turn
from chaos._units import SECOND_NS

_AT_ONCE = 6  # runs between two looks at what is new; fixed, so that the result does not depend on --jobs
_LENGTHS_S = (1, 5, 10, 20, 30, 60, 120, 180, 300, 600, 1200, 1800)  # that an outage is shortened to
# A run is cut short at this many times the baseline's length, twice its outages, and some more. That is
# no verdict: it only spares most runs the long wait that it takes to show a hang.
_SLOWEST, _SPARE_S = 3, 1800
_FOR_A_HANG = 4  # times the usual real time, for a run that is then made in full
# A run is given up after this many times the calm one's real time, and some more.
_REAL_TIMES, _REAL_SPARE_S = 10, 30


class RealCodeSearch(Search[RealCase, Probe]):
    """Each mishap is tried once. Then other moments take turns with second blows during a recovery."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._causes: list[Cause] = []
        self._behaviour: set[str] = set()
        self._recoveries: deque[deque[Blows]] = deque()  # for each run that survived in a new way
        self._fruitful: list[tuple[Mishap, str]] = []  # mishaps that led to something new, and where
        self._fates: dict[str, set[str]] = {}  # by mishap: "survived", "stopped" and "failed"
        self._untried: list[Blow] = []  # the first of each family, until it has been run
        self._too_slow: list[Blows] = []  # whose runs were given up
        self._unsettled: list[Signature] = []  # of the runs that were cut short, and had no verdict in full
        self._inconclusive: list[tuple[Blows, str]] = []  # and why
        self._took_s: list[float] = []  # by each run
        self._patience_s = math.inf

    def _mishaps(self) -> list[tuple[str, Mishap]]:
        kind = kind_named(self.variant.plan.kind)
        pairs = ((site, mishap) for site in self._sites for mishap in kind.mishaps(site) or ())
        return [(site.name, mishap) for site, mishap in pairs if mishap.fault["effect"] in site.effects]

    def _pairs(self) -> Iterator[tuple[str, str]]:
        return ((site, mishap.fault["effect"]) for site, mishap in self._mishaps())

    def _try(self, cases: list[RealCase]) -> list[tuple[RealCase, Probe]]:
        return self._answered(cases, self._ask(probe, Probe, cases, self._patience_s))

    def _limit_ns(self, blows: Blows, in_full: bool) -> int | None:
        """In whole minutes. The scenario's own limit is stretched by the outages."""
        own_ns, outages_ns = self.variant.plan.time_limit_ns, sum(blow.length_s for blow in blows) * SECOND_NS
        limits_ns = [own_ns + outages_ns] if own_ns else []
        if not in_full:
            limits_ns.append(_SLOWEST * self._calm.end_ns + 2 * outages_ns + _SPARE_S * SECOND_NS)
        return -(-min(limits_ns) // (60 * SECOND_NS)) * 60 * SECOND_NS if limits_ns else None

    def _case(self, blows: Blows, with_own: bool = True, in_full: bool = False) -> RealCase:
        plan, limit_ns = self.variant.plan, self._limit_ns(blows, in_full)
        return replace(
            self._start,
            faults=(self._own if with_own else {})
            | named([fault for blow in blows for fault in blow.faults()], self._own),
            system={"time_limit": exact_text(limit_ns)} if limit_ns else {},
            policies={
                blow.site: list(blow.mishap.policies)
                for blow in blows
                if blow.mishap.policies and not plan.policy_kinds_at(blow.site)
            },
        )

    def _is_cut_short(self, blows: Blows, tried: Probe) -> bool:
        limit_ns = self._limit_ns(blows, in_full=False)
        return limit_ns != self._limit_ns(blows, in_full=True) and tried.end_ns >= (limit_ns or math.inf)

    def _in_full(self, blows: Blows, with_own: bool = True) -> tuple[RealCase, Probe] | None:
        """The run again, until it ends or hangs as it would under `run`. None if real time ran out."""
        case = self._case(blows, with_own, in_full=True)
        answers = self._ask(probe, Probe, [case], _FOR_A_HANG * self._patience_s)
        return next(iter(self._answered([case], answers)), None)

    def _search(self, seed: int) -> None:
        calm = self._calm_start([RealCase(seed=self.variant.seeds[0], faults={})])
        if not calm:
            return
        self._start, self._calm = calm[0]
        self._behaviour.update(self._calm.behaviour)
        self._timed(self._calm)
        self._patience_s = _REAL_TIMES * self._run_s + _REAL_SPARE_S
        queues = [by_promise(family, seed) for family in families(self._mishaps(), self._calm.landmarks)]
        self._untried = [queue[0] for queue in queues]
        firsts = [queue.pop(0) for queue in queues if queue[0].mishap.turn is not Turn.LATE]
        repeats = [
            queue.pop(0) for queue in queues for blow in queue[:1] for _ in queue[: blow.mishap.tries - 1]
        ]
        batch: list[Blows] = [(blow,) for blow in opening(firsts) + repeats]
        later, left = self._later(queues), self._budget.runs
        while self._has_time() and (batch := (batch or list(itertools.islice(later, _AT_ONCE)))[:left]):
            cases = [self._case(blows) for blows in batch]
            self._campaign.to_come = max(self._campaign.to_come - len(batch), 0)
            answers = self._ask(probe, Probe, cases, self._patience_s)
            for blows, case, answer in zip(batch, cases, answers, strict=True):
                left -= answer is not NOT_RUN
                if answer == Lost(GIVEN_UP):
                    self._too_slow.append(blows)
                for _, tried in self._answered([case], [answer]):
                    self._untried = [blow for blow in self._untried if (blow,) != blows]
                    self._timed(tried)
                    self._cover(case, tried)
                    if settled := self._settled(blows, case, tried):
                        self._learn(blows, *settled)
            batch = [blows for blows, answer in zip(batch, answers, strict=True) if answer is NOT_RUN]
        self._campaign.to_come = max(self._campaign.to_come - left, 0)
        self.report.runs += self.report.errors
        if not queues:
            self.report.notes.append("a run with no fault added reaches none of these sites")

    def _settled(self, blows: Blows, case: RealCase, tried: Probe) -> tuple[RealCase, Probe] | None:
        """None if the run has no verdict. One that was cut short is made in full, once for each cause."""
        if self._is_cut_short(blows, tried):
            seeming = self._judged(blows, case, tried)
            if seeming and any(sign.explains(seeming.signature) for sign in self._unsettled):
                return None
            for cause in self._causes:
                if (
                    seeming
                    and cause.best.diagnosis.severity == "hang"
                    and cause.signature.explains(seeming.signature)
                ):
                    cause.also.append(blows[-1].story)
                    self._count_failure(blows[-1])
                    return None
            full = self._in_full(blows)
            if full is None or full[1].run.verdict == "inconclusive":
                self._unsettled += [seeming.signature] if seeming else []
            if full is None:
                self._too_slow.append(blows)
                return None
            case, tried = full
            if tried.run.verdict == "pass":
                self.report.notes.append(f"it is very slow to recover when {blows[-1].story}")
        if tried.run.verdict == "inconclusive":
            self._inconclusive.append((blows, str(tried.run.inconclusive)))
            return None
        return case, tried

    def _count_failure(self, blow: Blow) -> None:
        self.report.failed += 1
        self._coverage[blow.site, blow.mishap.fault["effect"]].failed += 1

    def _timed(self, run: Probe) -> None:
        self._took_s.append(run.took_s)
        self._run_s = statistics.median_low(self._took_s)

    def _has_time(self) -> bool:
        """The search takes the time that was kept for shrinking, if there is nothing to shrink.

        While some mishap has not had its first run, it takes all but one run for each cause.
        """
        is_opening = any(blow.mishap.turn is not Turn.LATE for blow in self._untried)
        if not self._may_go_on() and (is_opening or not self._causes):
            self._until = max(self._until, self._end - (len(self._causes) + 1) * self._run_s)
        return self._may_go_on()

    def _later(self, queues: list[list[Blow]]) -> Iterator[Blows]:
        """In each round every family has a turn: first the untried, then those that led to something new."""
        while any(queues) or self._recoveries:
            waiting = [queue for queue in queues if queue]
            waiting.sort(key=lambda queue: (queue[0].mishap, queue[0].at.site) not in self._fruitful)
            waiting.sort(key=lambda queue: queue[0] not in self._untried)
            for queue in waiting or [[]]:
                if self._recoveries:
                    yield (seconds := self._recoveries.popleft()).popleft()
                    self._recoveries.extend([seconds] if seconds else [])
                if queue:
                    yield (queue.pop(0),)

    def _learn(self, blows: Blows, case: RealCase, tried: Probe) -> None:
        if not any(name not in self._own for name, _ in tried.struck):
            return
        last, is_new = blows[-1], not self._behaviour.issuperset(tried.behaviour)
        self._behaviour.update(tried.behaviour)
        if is_new:
            self._fruitful.append((last.mishap, last.at.site))
        failure = self._judged(blows, case, tried)
        if len(blows) == 1 and (failure or not tried.symptom or tried.ending != Ending.FINISHED):
            fate = "failed" if failure else "stopped" if tried.symptom else "survived"
            self._fates.setdefault(last.story, set()).add(fate)
        if failure:
            self._count_failure(last)
            file_under(self._causes, failure, [last.story])
        elif is_new and len(blows) == 1 and not tried.symptom:
            self._aim_at_recovery(last, tried)

    def _judged(self, blows: Blows, case: RealCase, tried: Probe) -> Failure | None:
        """None if the run did no wrong. To stop and say so is right when work has been destroyed."""
        if not tried.symptom:
            return None
        found = diagnose(tried, self._calm, any(blow.mishap.policies for blow in blows))
        is_excused = found.is_plain_stop or (
            tried.run.violated == ["nothing-lost"] and self._calm.is_detached
        )
        if is_excused and any(blow.mishap.destroys_work for blow in blows):
            return None
        return Failure(blows, case, tried, found)

    def _aim_at_recovery(self, first: Blow, survived: Probe) -> None:
        """At the first thing that it did at each site that the calm run does not do. Changes come first."""
        usual = {(one.time_ns, one.site, one.path) for one in self._calm.landmarks}
        new = [
            one
            for one in survived.landmarks
            if one.time_ns > first.at.time_ns and (one.time_ns, one.site, one.path) not in usual
        ]
        queries = {site.name for site in self.variant.plan.sites if site.has_payload}
        seconds = [
            family[0]
            for family in families(self._mishaps(), new)
            if family[0].mishap.turn is not Turn.LATE
            and not (family[0].site == first.site and first.length_s)
        ]
        by_site: dict[str, list[Blow]] = {}
        for blow in sorted(seconds, key=lambda blow: (blow.at.site in queries, blow.at.time_ns)):
            by_site.setdefault(blow.at.site, []).append(blow)
        if seconds:
            pairs: deque[Blows] = deque((first, second) for second in in_turn(list(by_site.values())))
            # Work that is done again shows a recovery that is the program's own.
            redoes = first.mishap.destroys_work
            self._recoveries.appendleft(pairs) if redoes else self._recoveries.append(pairs)

    def _shrink(self) -> None:
        """The gravest first, since time may run out."""
        while self._may_go_on() and self._budget.shrink_runs:
            waiting = [cause for cause in self._causes if not cause.is_shrunk]
            if not waiting:
                break
            self._shrink_one(min(waiting, key=lambda cause: cause.best.order))
        if cut := sum(not cause.is_shrunk for cause in self._causes):
            self.report.notes.append(
                f"{some(cut, 'finding')} may shrink further, with more --shrink-runs or --time"
            )
        if self._too_slow:
            story = ", and then ".join(blow.story for blow in self._too_slow[0])
            self.report.notes.append(
                f"real time ran out in the run in which {story}. It may hang there, "
                "which a short system.time_limit would show sooner"
            )
        if self._inconclusive:
            blows, why = self._inconclusive[0]
            self.report.notes.append(
                f"{some(len(self._inconclusive), 'run')} could not be judged, such as that in which "
                f"{blows[-1].story}: {why.splitlines()[0]}"
            )
        self.has_gaps = bool(self._inconclusive or self._too_slow)
        if self._untried and self.report.runs:
            stories = list(
                dict.fromkeys(blow.story for blow in sorted(self._untried, key=lambda one: one.mishap.turn))
            )
            self.report.notes.append(
                f"more --runs or --time would try {some(len(stories), 'other fault')}, such as: {stories[0]}"
            )
        given_up = [cause.best for cause in self._causes if cause.best.diagnosis.severity == "gave-up"]
        self.report.notes += sorted({failure.blows[-1].mishap.advice for failure in given_up} - {""})
        self.report.survived = [story for story, fates in self._fates.items() if fates == {"survived"}]
        self.report.stopped = [
            story for story, fates in self._fates.items() if "stopped" in fates and "failed" not in fates
        ]

    def _shrink_one(self, cause: Cause) -> None:
        most_runs, with_own = self.report.shrinking_runs + self._budget.shrink_runs, True

        def outcome(blows: Blows) -> Failure | None:
            """Raises TimeoutError if there is no answer to be had."""
            if self.report.shrinking_runs >= most_runs:
                raise TimeoutError
            self.report.shrinking_runs += 1
            run = next(iter(self._try([self._case(blows, with_own)])), None)
            if run and self._is_cut_short(blows, run[1]):
                run = self._in_full(blows, with_own)
            if not run or run[1].run.verdict == "inconclusive":
                raise TimeoutError
            return self._judged(blows, *run)

        def is_the_same(failure: Failure) -> bool:
            is_alike = cause.signature.explains(failure.signature) or failure.signature.explains(
                cause.signature
            )
            return is_alike and failure.diagnosis.rank <= found.diagnosis.rank

        found = cause.best
        try:
            if found.blows[1:] and (alone := outcome(found.blows[1:])):
                self._causes.remove(cause)
                file_under(self._causes, alone, cause.also)
                return
            if self._own:  # the variant's own faults may play no part
                with_own = False
                if (bare := outcome(found.blows)) and is_the_same(bare):
                    cause.best = bare
                else:
                    with_own = True
            *earlier, last = found.blows
            lengths: Sequence[int] = [length for length in _LENGTHS_S if length < last.length_s]
            harmless_s = 0
            while lengths:  # a bisection, which begins at the shortest since most code survives none
                place = len(lengths) // 2 if harmless_s else 0
                shorter = outcome((*earlier, last._replace(length_s=lengths[place])))
                if shorter and is_the_same(shorter):
                    cause.best, lengths = shorter, lengths[:place]
                elif shorter:  # it fails in another way, so this one needs a longer outage
                    file_under(self._causes, shorter, [])
                    harmless_s, lengths = harmless_s or -1, lengths[place + 1 :]
                else:
                    harmless_s, lengths = lengths[place], lengths[place + 1 :]
            cause.survives_s = max(harmless_s, 0) if last.length_s else None
        except TimeoutError:
            if not self._may_go_on():
                return
        cause.is_shrunk = True

    def findings(self) -> Iterator[Finding]:
        for cause in sorted(self._causes, key=lambda cause: cause.best.order):
            blows, case, tried, found = cause.best
            story, last = ", and then ".join(blow.story for blow in blows), blows[-1]
            if last.mishap.aim is Aim.OUTAGE and last.site != last.at.site:
                story += f", from a call of {last.at.site.removeprefix('command.')}"
            words = [word for blow in blows for word in (blow.site, blow.mishap.fault["effect"])]
            others = [one for one in dict.fromkeys(cause.also) if not _is_alike(one, last)]
            yield Finding(
                name=" ".join([*words, found.severity]),
                variant=self.variant.name,
                cause=f"it {found.symptom} when {story}",
                symptom=found.symptom,
                blows=[blow.story for blow in blows],
                sites=sorted({blow.site for blow in blows}),
                effects=sorted({blow.mishap.fault["effect"] for blow in blows}),
                beaten=beaten(self.variant.plan, case, tried),
                count=max(len(cause.also), 1),
                faults=case.faults,
                run=tried.run,
                scenario=case.table(self.variant),
                severity=found.severity,
                place=found.place,
                last_words=found.words,
                survives_s=cause.survives_s,
                also_when=others,
            )


def _is_alike(story: str, blow: Blow) -> bool:
    return story.startswith(blow._replace(length_s=0).story)
