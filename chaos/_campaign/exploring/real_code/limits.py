"""Limits on one run of real code during a search, so that no single run can use up the budget.

A run is limited in virtual time, in system calls without progress, and in real time. Its first limit on
virtual time is provisional. A run that reaches it is "cut short", and may be repeated "in full": under only
the scenario's own time limit, and with larger allowances of calls and real time.
"""

import math
from typing import NamedTuple

from chaos._campaign.exploring.real_code.injections import Injections
from chaos._campaign.exploring.real_code.probe import Probe
from chaos._units import SECOND_NS

_MINUTE_NS = 60 * SECOND_NS
# A run is cut short at _SLOWEST times the baseline's length, plus twice its outages, plus _SPARE_S. That is
# not a verdict: it only spares most runs the long wait that it takes to show a hang.
_SLOWEST, _SPARE_S = 3, 1800
# A run is stopped once it has made, without progress, twice the baseline's system calls plus this many.
# They take ten seconds or more, since only the calls that stop a thread are counted.
_SPARE_CALLS = 400_000
# Code that only computes makes no system calls, so a run is also abandoned after _REAL_TIMES times the
# baseline's real time, plus _REAL_SPARE_S.
_REAL_TIMES, _REAL_SPARE_S = 10, 30
# A run in full gets this many times the usual allowance of system calls and real time.
_IN_FULL = 2
# A run that was cut short is repeated only if the repeat can afford this many times its extra calls.
_MUCH_FURTHER = 3
_SHARE_OF_TIME = 1 / 4  # the fraction of --time that one run may take


class Limits(NamedTuple):
    """The limits on a run. `own_ns` is the scenario's time limit, and `budget_s` the search's real time."""

    baseline: Probe
    own_ns: int | None
    budget_s: float | None

    def time_ns(self, injections: Injections, in_full: bool) -> int | None:
        """The limit on virtual time, rounded up to minutes, or None if there is none.

        It is the scenario's own limit plus the injected outages, or, unless `in_full`, the provisional limit
        if that is lower.
        """
        outages_ns = sum(injection.length_s for injection in injections) * SECOND_NS
        limits_ns = [self.own_ns + outages_ns] if self.own_ns else []
        if not in_full:
            limits_ns.append(_SLOWEST * self.baseline.end_ns + 2 * outages_ns + _SPARE_S * SECOND_NS)
        return -(-min(limits_ns) // _MINUTE_NS) * _MINUTE_NS if limits_ns else None

    def is_full(self, injections: Injections) -> bool:
        """Whether the scenario's own limit comes first, so that even the first run is made in full."""
        return self.time_ns(injections, in_full=False) == self.time_ns(injections, in_full=True)

    def has_cut_short(self, injections: Injections, tried: Probe) -> bool:
        return not self.is_full(injections) and tried.end_ns >= (self.time_ns(injections, False) or math.inf)

    def can_go_much_further(self, cut: Probe) -> bool:
        """Whether repeating the short run `cut` in full would get far enough to be worth its cost."""
        return (cut.calls - self.baseline.calls) * _MUCH_FURTHER <= self.idle_calls(in_full=True)

    def idle_calls(self, in_full: bool) -> int:
        """The number of system calls that a run may make without progress."""
        return (2 * self.baseline.calls + _SPARE_CALLS) * (_IN_FULL if in_full else 1)

    def real_s(self, in_full: bool) -> float:
        """The real seconds that a run may take. --time never lowers this below twice the baseline's."""
        usual_s = (_REAL_TIMES * self.baseline.took_s + _REAL_SPARE_S) * (_IN_FULL if in_full else 1)
        return min(usual_s, max((self.budget_s or math.inf) * _SHARE_OF_TIME, 2 * self.baseline.took_s))
