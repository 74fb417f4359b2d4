"""Decides the order in which the search of real code tries its fault injections."""

from collections import deque
from collections.abc import Iterator, Sequence

from chaos._campaign.exploring.real_code.injections import (
    Injection,
    Injections,
    families,
    first_round,
    first_tries,
    order_within,
    round_robin,
)
from chaos._campaign.exploring.real_code.probe import Probe
from chaos._engine.fault_templates import FaultTemplate, Priority


class Agenda:
    """The queue of injections to try, reordered by feedback from the runs.

    A family is a list of injections that differ only in their time. The attribute `first` holds the first
    round, which tries each family that is not of low priority. `later()` then alternates between the
    remaining injections and pairs of faults, in which the second strikes during recovery from the first.

    `templates` are pairs of a site and a fault template. `queries` are the read-only sites, such as `squeue`.
    """

    def __init__(
        self, templates: Sequence[tuple[str, FaultTemplate]], queries: set[str], baseline: Probe, seed: int
    ) -> None:
        self._templates, self._queries, self._baseline = templates, queries, baseline
        self._behaviour = set(baseline.behaviour)
        # One queue for each run that survived its fault and showed new behaviour. It holds the untried pairs
        # of that fault and a second one.
        self._recoveries: deque[deque[Injections]] = deque()
        # The templates that led to new behaviour, each with the site of its injection point.
        self._productive: list[tuple[FaultTemplate, str]] = []
        ordered = [order_within(one, seed) for one in families(templates, baseline.points, baseline.end_ns)]
        self.untried = [family[0] for family in ordered]  # the first of each family, until it has been run
        self._families = ordered
        self._issued: set[str] = set()  # the repr of each list of faults that has been handed out
        firsts = first_round([family[: first_tries(family)] for family in ordered])
        self.first: list[Injections] = list(filter(self._is_new, ((one,) for one in firsts)))
        self._queues = [family[first_tries(family) :] for family in ordered]

    def _is_new(self, injections: Injections) -> bool:
        """Whether these faults have not been handed out yet. Two templates can produce identical faults."""
        if (faults := repr([one.faults() for one in injections])) in self._issued:
            self.note_run(injections)
            return False
        self._issued.add(faults)
        return True

    def later(self) -> Iterator[Injections]:
        return filter(self._is_new, self._rounds())

    def _rounds(self) -> Iterator[Injections]:
        """Yields one injection from each family in turn, with a pair from `_recoveries` before each.

        In each round, untried families come first, and then those whose template has led to new behaviour.
        """
        while any(self._queues) or self._recoveries:
            waiting = [queue for queue in self._queues if queue]
            waiting.sort(key=lambda queue: (queue[0].template, queue[0].at.site) not in self._productive)
            waiting.sort(key=lambda queue: queue[0] not in self.untried)
            # The empty queue gives the recoveries a turn when no family has anything left.
            for queue in waiting or [[]]:
                if self._recoveries:
                    yield (followers := self._recoveries.popleft()).popleft()
                    self._recoveries.extend([followers] if followers else [])
                if queue:
                    yield (queue.pop(0),)

    def latest_like(self, injection: Injection) -> Injection:
        """The last of the baseline's injections that differ from this one only in their time."""
        family = next((one for one in self._families if injection in one), [injection])
        alike = (one for one in family if one.at.group == injection.at.group)
        return max([injection, *alike], key=lambda one: one.at.time_ns)

    def note_run(self, injections: Injections) -> None:
        self.untried = [injection for injection in self.untried if (injection,) != injections]

    def learn(self, injections: Injections, tried: Probe) -> None:
        """Takes coverage feedback from a run whose faults fired: new behaviour is explored further."""
        if self._behaviour.issuperset(tried.behaviour):
            return
        self._behaviour.update(tried.behaviour)
        self._productive.append((injections[-1].template, injections[-1].at.site))
        if len(injections) == 1 and not tried.symptom:
            self._queue_faults_in_recovery(injections[0], tried)

    def _queue_faults_in_recovery(self, first: Injection, survived: Probe) -> None:
        """Queues pairs of the `first` fault and a second one, aimed at the code's recovery from the first.

        The recovery is taken to be the operations of the `survived` run that follow the first fault and are
        not in the baseline. Each family of injections at those operations contributes its earliest.
        """
        usual = {(one.time_ns, one.site, one.path) for one in self._baseline.points}
        new = [
            one
            for one in survived.points
            if one.time_ns > first.at.time_ns and (one.time_ns, one.site, one.path) not in usual
        ]
        # The candidates for the second fault. Skip templates of low priority. If the first fault is an outage
        # or a delay, skip its site too.
        followers = [
            family[0]
            for family in families(self._templates, new, self._baseline.end_ns)
            if family[0].template.priority is not Priority.LATE
            and not (family[0].site == first.site and first.length_s)
        ]
        # Alternate between the sites, starting with those that are not queries.
        by_site: dict[str, list[Injection]] = {}
        for injection in sorted(followers, key=lambda one: (one.at.site in self._queries, one.at.time_ns)):
            by_site.setdefault(injection.at.site, []).append(injection)
        if followers:
            pairs: deque[Injections] = deque(
                (first, second) for second in round_robin(list(by_site.values()))
            )
            # A program that survives lost work has recovery code of its own, so test that first.
            lost_work = first.template.destroys_work
            self._recoveries.appendleft(pairs) if lost_work else self._recoveries.append(pairs)
