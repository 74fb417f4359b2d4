"""The statistics that sweeps and `fit` share."""

import math

Z_95 = 1.959964  # the normal quantile for a two-sided 95% interval


def wilson_interval(count: int, total: int) -> tuple[float, float, float]:
    """The proportion and its 95% Wilson interval, which has a width even at 0% and 100%."""
    centre = (count + Z_95**2 / 2) / (total + Z_95**2)
    half = Z_95 * math.sqrt(count * (total - count) / total + Z_95**2 / 4) / (total + Z_95**2)
    return count / total, centre - half if count else 0.0, centre + half if count < total else 1.0
