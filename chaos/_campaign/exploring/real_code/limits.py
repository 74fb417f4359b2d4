"""How long a search lets one run of real code go on, so that no single run can use up its budget."""

import math
from typing import NamedTuple

from chaos._campaign.exploring.real_code.injections import Injections
from chaos._campaign.exploring.real_code.probe import Probe
from chaos._units import SECOND_NS

_MINUTE_NS = 60 * SECOND_NS
# A run is cut short at this many times the baseline's length, twice its outages, and some more. That is
# no verdict: it only spares most runs the long wait that it takes to show a hang.
_SLOWEST, _SPARE_S = 3, 1800
# It is stopped once it has made twice the baseline's calls, and these, with no progress: some ten seconds.
_SPARE_CALLS = 400_000
# Code that computes makes no calls. It is given up after this many times the baseline's real time, and more.
_REAL_TIMES, _REAL_SPARE_S = 10, 30
_IN_FULL = 2  # times as many calls and as much real time, for a run that is made in full
_MUCH_FURTHER = 3  # times as far as it was cut short, that a run must be able to go to be made in full
_SHARE_OF_TIME = 1 / 4  # of --time, that one run may take


class Limits(NamedTuple):
    """`own_ns` is the scenario's time limit, and `budget_s` the search's real time."""

    baseline: Probe
    own_ns: int | None
    budget_s: float | None

    def time_ns(self, injections: Injections, in_full: bool) -> int | None:
        """In whole minutes. The scenario's own limit is extended by the outages."""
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
        """Whether a run in full has the calls to follow one that was `cut` short for far longer."""
        return (cut.calls - self.baseline.calls) * _MUCH_FURTHER <= self.idle_calls(in_full=True)

    def idle_calls(self, in_full: bool) -> int:
        return (2 * self.baseline.calls + _SPARE_CALLS) * (_IN_FULL if in_full else 1)

    def real_s(self, in_full: bool) -> float:
        usual_s = (_REAL_TIMES * self.baseline.took_s + _REAL_SPARE_S) * (_IN_FULL if in_full else 1)
        return min(usual_s, max((self.budget_s or math.inf) * _SHARE_OF_TIME, 2 * self.baseline.took_s))
