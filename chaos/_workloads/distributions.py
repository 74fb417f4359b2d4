"""Parses settings that may be random: either a constant, or a table such as `{ dist = "uniform", ... }`."""

import math
from typing import Any, NamedTuple

from chaos import _limits
from chaos._core.base.draws import Shape
from chaos._settings import BYTES, SPAN, Form, Key, Reading, Setting, Table, count, number, tagged


class Dist(NamedTuple):
    """A distribution, in the form that the core takes. `Shape` gives the meaning of a and b."""

    shape: int
    a: float
    b: float = 0.0

    @property
    def mean(self) -> float:
        if self.shape == Shape.LOGNORMAL:
            return self.a * math.exp(self.b**2 / 2)
        if self.shape == Shape.WEIBULL:
            return self.a * math.gamma(1 + 1 / self.b)
        if self.shape == Shape.PARETO:
            return self.a / (1 - 1 / self.b) if self.b > 1 else math.inf
        return (self.a + self.b) / 2 if self.shape == Shape.UNIFORM else self.a

    def share_above(self, value: float) -> float:
        """The share of the draws that are above the value, which must be positive."""
        if self.shape == Shape.UNIFORM and self.a < self.b:
            return min(max((self.b - value) / (self.b - self.a), 0), 1)
        # Degenerate distributions always draw `a`: a constant, a uniform of zero width, one with a scale of
        # 0, and a lognormal with sigma (`b`) of 0.
        if self.shape in (Shape.CONSTANT, Shape.UNIFORM) or not self.a or self[::2] == (Shape.LOGNORMAL, 0):
            return float(self.a > value)
        beyond = math.log(value / self.a)
        if self.shape == Shape.LOGNORMAL:
            return math.erfc(beyond / self.b / math.sqrt(2)) / 2
        if self.shape == Shape.PARETO:
            return math.exp(-self.b * max(beyond, 0))
        # The cap of 10 avoids an overflow; the share is 0 by then.
        return math.exp(-math.exp(min(beyond * (self.b if self.shape == Shape.WEIBULL else 1), 10)))


def _one_of(values: Table, name: str, other: str) -> None:
    if (values["mean"] is None) == (values[other] is None):
        raise ValueError(f"a {name} distribution needs either `mean` or `{other}`")


def _lognormal(values: Table) -> Dist:
    _one_of(values, "lognormal", "median")
    sigma = values["sigma"]
    median = values["median"] if values["mean"] is None else values["mean"] * math.exp(-(sigma**2) / 2)
    return Dist(Shape.LOGNORMAL, median, sigma)


def _uniform(values: Table, whole: bool) -> Dist:
    if values["min"] > values["max"]:
        raise ValueError("`min` is above `max`")
    margin = 0.4999999 if whole else 0  # so that after rounding, the two ends are as likely as the rest
    return Dist(Shape.UNIFORM, values["min"] - margin, values["max"] + margin)


def _weibull(values: Table) -> Dist:
    _one_of(values, "Weibull", "scale")
    shape = values["shape"]
    scale = values["scale"] if values["mean"] is None else values["mean"] / math.gamma(1 + 1 / shape)
    return Dist(Shape.WEIBULL, scale, shape)


def _pareto(values: Table) -> Dist:
    shape = values["shape"]
    _one_of(values, "Pareto", "min")
    if values["min"] is None and shape <= 1:
        raise ValueError("a Pareto distribution has a mean only if its `shape` is above 1")
    return Dist(
        Shape.PARETO, values["min"] if values["mean"] is None else values["mean"] * (1 - 1 / shape), shape
    )


def random_amount(amount: Form, *, whole: bool = False) -> Form:
    """The form of a setting that takes either one value of the form `amount`, or a distribution of them.

    `whole` says that draws will be rounded to integers.
    """
    mean = Setting("mean", amount, None, "the mean")
    shape = Setting("shape", number(0.05, 100), None, "the smaller, the heavier the tail", required=True)
    least = Setting("min", amount, None, "the least value")
    table = tagged(
        "dist",
        "distribution",
        {
            "exponential": [mean._replace(required=True)],
            "lognormal": [
                mean,
                Setting("median", amount, None, "the median"),
                Setting("sigma", number(0, 10), 1, "the standard deviation of the logarithm"),
            ],
            "uniform": [
                least._replace(required=True),
                Setting("max", amount, None, "the greatest value", True),
            ],
            "weibull": [mean, Setting("scale", amount, None, "the scale"), shape],
            "pareto": [mean, least, shape],
        },
    )

    def parse(value: Any, key: Key, reading: Reading) -> Dist | None:
        if not isinstance(value, dict):
            return Dist(Shape.CONSTANT, amount.parse(value, key, reading))
        if (parsed := table.parse(value, key, reading)) is None:
            return None
        name, values = parsed
        if name == "exponential":
            return Dist(Shape.EXPONENTIAL, values["mean"])
        if name == "uniform":
            return _uniform(values, whole)
        return {"lognormal": _lognormal, "weibull": _weibull, "pareto": _pareto}[name](values)

    return Form(f"{amount.name} or distribution", parse, {"anyOf": [amount.schema, table.schema]})


RANDOM_SPAN = random_amount(SPAN)
RANDOM_BYTES = random_amount(BYTES)
RANDOM_SIZE = random_amount(count(1, _limits.RESOURCES), whole=True)
