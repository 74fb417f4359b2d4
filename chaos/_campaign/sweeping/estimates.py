"""Means over seeds, with 95% confidence intervals."""

import math
from bisect import bisect
from collections.abc import Sequence
from functools import cache
from itertools import accumulate

from chaos._campaign.search_results import Estimate
from chaos._statistics import Z_95, wilson_interval


@cache
def t_quantile(freedom: int) -> float:
    """The 97.5% quantile of Student's t, by numerical integration.

    With t = sqrt(freedom) tan(a), the density of the angle a is proportional to cos(a) ** (freedom - 1).
    """
    # The midpoint rule, in 4000 steps. Beyond the angle 12 / sqrt(freedom), the density is negligible.
    step = min(math.pi / 2, 12 / math.sqrt(freedom)) / 4000
    mass = list(
        accumulate((math.cos((index + 0.5) * step) ** (freedom - 1) for index in range(4000)), initial=0)
    )
    # The distribution is symmetric and only its positive half was integrated, so 95% of that half gives the
    # 97.5% quantile. The angle is interpolated linearly within the step that reaches it.
    wanted = 0.95 * mass[-1]
    above = bisect(mass, wanted)
    angle = (above - (mass[above] - wanted) / (mass[above] - mass[above - 1])) * step
    return math.sqrt(freedom) * math.tan(angle)


def mean_of(values: Sequence[float]) -> Estimate:
    """The mean, with Student's t interval."""
    count = len(values)
    mean = values[0] + math.fsum((value - values[0]) / count for value in values)  # exact if all are equal
    if count < 2:
        return Estimate(mean, None, None, count)
    half = (
        t_quantile(count - 1)
        * math.hypot(*(value - mean for value in values))
        / math.sqrt(count * (count - 1))
    )
    return Estimate(mean, mean - half, mean + half, count)


def share_of(outcomes: Sequence[bool]) -> Estimate:
    """The proportion of true outcomes, with Wilson's interval."""
    return Estimate(*wilson_interval(sum(outcomes), len(outcomes)), len(outcomes))


def paired_share_of(pairs: Sequence[tuple[bool, bool]]) -> Estimate:
    """The difference of two paired proportions (first minus second), with Agresti and Min's interval.

    That method adds 0.5 to each cell of the 2x2 table of outcomes: 2 pairs in all, of which 1 is discordant.
    """
    gained, lost = pairs.count((True, False)), pairs.count((False, True))
    mean, count = (gained - lost) / len(pairs), len(pairs) + 2
    centre = (gained - lost) / count
    half = Z_95 * math.sqrt(gained + lost + 1 - count * centre**2) / count
    return Estimate(mean, max(min(centre - half, mean), -1.0), min(max(centre + half, mean), 1.0), len(pairs))
