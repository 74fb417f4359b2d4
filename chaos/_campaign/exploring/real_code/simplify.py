"""Shrinks a failure of real code, by dropping faults that it does not need and shortening its outage."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from chaos._campaign.exploring.common.shrink import shrink
from chaos._campaign.exploring.real_code.failures import Failure, FailureGroup, add_to_groups
from chaos._campaign.exploring.real_code.injections import Injections

LENGTHS_S = (1, 5, 10, 20, 30, 60, 120, 180, 300, 600, 1200, 1800)  # the lengths to shorten an outage to
# A run with at most this many system calls (about 0.5 s) is cheap enough to bisect an outage's length.
_CHEAP_CALLS = 12_000


class Candidate(NamedTuple):
    """The faults of one run."""

    injections: Injections
    with_own: bool  # whether the scenario's own faults are included


def is_cheap(failure: Failure) -> bool:
    """Whether its runs cost so little that the longest harmless outage is worth looking for."""
    return failure.probe.calls <= _CHEAP_CALLS


class GroupShrinker:
    """Improves a group's best failure in place, so that nothing is lost if `run` raises midway.

    `run` gives a candidate's failure, or None if the code behaves well.
    """

    def __init__(
        self, groups: list[FailureGroup], group: FailureGroup, run: Callable[[Candidate], Failure | None]
    ) -> None:
        self._groups, self._group, self._run, self._found = groups, group, run, group.best
        self._results: dict[str, Failure | None] = {}  # a run takes seconds, so none is made twice
        self._too_short_s = 0  # the longest outage that is known not to cause this failure
        self._harmless_s = 0  # the longest outage that is known to cause no failure at all
        self._is_cheap = is_cheap(self._found)

    def shrink(self, has_own_faults: bool) -> None:
        group, injections = self._group, self._found.injections
        # If the second fault fails without the first, the group's cause was wrong: regroup that failure.
        if injections[1:] and (alone := self._run(Candidate(injections[1:], has_own_faults))):
            self._groups.remove(group)
            add_to_groups(self._groups, alone, group.descriptions)
            return
        start = Candidate(injections, has_own_faults)
        for simpler in shrink(start, [self._without_own_faults, self._shorter], self._fails_alike):
            group.best = self._results[repr(simpler)] or group.best
        group.survives_s = self._harmless_s if injections[-1].length_s and self._is_cheap else None

    def _fails_alike(self, candidate: Candidate) -> bool:
        """Whether the candidate fails with a matching cause, and at least as severely as the original."""
        if (key := repr(candidate)) not in self._results:
            self._results[key] = self._run(candidate)
        if (failure := self._results[key]) is None:
            return False
        cause = self._group.cause
        is_alike = cause.explains(failure.cause) or failure.cause.explains(cause)
        return is_alike and failure.diagnosis.rank <= self._found.diagnosis.rank

    def _without_own_faults(self, candidate: Candidate) -> Iterator[Candidate]:
        if candidate == (self._found.injections, True):
            yield candidate._replace(with_own=False)

    def _shorter(self, candidate: Candidate) -> Iterator[Candidate]:
        """Bisects the outage's length, starting with the shortest, since most code survives no outage.

        If runs are costly, only the shortest is tried.
        """
        *earlier, last = candidate.injections
        choices = LENGTHS_S if self._is_cheap else LENGTHS_S[:1]
        while lengths := [length for length in choices if self._too_short_s < length < last.length_s]:
            length_s = lengths[len(lengths) // 2 if self._too_short_s else 0]
            yield (tried := candidate._replace(injections=(*earlier, last._replace(length_s=length_s))))
            self._too_short_s = length_s  # `shrink` resumes this generator only if it rejected `tried`
            if other := self._results[repr(tried)]:
                add_to_groups(self._groups, other, [])
            else:
                self._harmless_s = length_s
