"""Estimates from counts and samples, each with a 95% interval."""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
_RESAMPLES = 1000


class Interval(NamedTuple):
    """An estimate with its 95% confidence interval."""

    value: float
    low: float
    high: float


def chance_of_at_least(count: int, expected: float) -> float:
    """P(X >= count) for a Poisson variable X with the mean `expected`."""
    if count <= 0 or expected <= 0:
        return float(count <= 0)
    # Terms further than this from the mean add nothing that a float can hold.
    reach = 12 * math.sqrt(expected) + 40
    first = max(count, int(expected - reach))
    counts = np.arange(first + 1, max(first, expected) + reach)
    first_log = first * math.log(expected) - expected - math.lgamma(first + 1)
    logs = first_log + np.cumsum(np.log(expected / counts))
    return min(math.exp(first_log) + float(np.exp(logs).sum()), 1.0)


def rate(count: int, exposure: float) -> Interval:
    """Events for each unit of exposure, with Garwood's exact interval."""
    low, high = _poisson_interval(count)
    return Interval(count / exposure, low / exposure, high / exposure)


@cache
def _poisson_interval(count: int) -> tuple[float, float]:
    """The exact 95% confidence interval for the mean of a Poisson variable that was observed as `count`."""
    # The search needs a mean that is certainly above the interval.
    most = count + 10 * math.sqrt(count) + 10
    low = _solve(lambda mean: chance_of_at_least(count, mean) - 0.025, most) if count else 0.0
    high = _solve(lambda mean: chance_of_at_least(count + 1, mean) - 0.975, most)
    return low, high


def _solve(rising: Callable[[float], float], high: float) -> float:
    """Where a rising function crosses 0, between 0 and `high`, by bisection."""
    low = 0.0
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (middle, high) if rising(middle) < 0 else (low, middle)
    return high


def resampled(sample: Floats, statistic: Callable[..., Floats]) -> Interval:
    """A statistic of the sample, with a percentile bootstrap interval.

    The seed is fixed, for repeatability.
    """
    random, size = np.random.default_rng(0), min(len(sample), 5000)
    value = float(statistic(sample))
    low, high = np.quantile(statistic(random.choice(sample, (_RESAMPLES, size)), axis=1), [0.025, 0.975])
    narrowing = math.sqrt(size / len(sample))  # corrects for resampling only part of a large sample
    return Interval(value, value + float(low - value) * narrowing, value + float(high - value) * narrowing)


def unevenness(moments: Floats) -> Interval:
    """The coefficient of variation of the gaps between events: 1 for a Poisson process, more for bursts.

    The interval is not a confidence interval: it is the simulated 95% range for a Poisson process with as
    many events.
    """
    gaps = np.diff(np.sort(moments))
    size = min(len(gaps), 2000)
    by_chance = np.random.default_rng(0).exponential(size=(_RESAMPLES, size))
    low, high = np.quantile(by_chance.std(axis=1) / by_chance.mean(axis=1), [0.025, 0.975])
    narrowing = math.sqrt(size / len(gaps))
    # If all events coincide, the ratio is 0/0. Use sqrt(n), which exceeds any value that n gaps can give.
    value = float(gaps.std() / gaps.mean()) if gaps.any() else math.sqrt(len(gaps))
    return Interval(value, 1 + float(low - 1) * narrowing, 1 + float(high - 1) * narrowing)
