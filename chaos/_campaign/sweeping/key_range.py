"""Ranges of values for a setting that `sweep` varies: numbers, percentages or durations."""

import itertools
import math
import re
from collections.abc import Iterator
from decimal import Decimal, InvalidOperation
from typing import Any

from chaos._errors import InputError
from chaos._settings import shown
from chaos._units import SECOND_NS, format_duration, parse_duration

_FEWEST_STEPS = 20  # the default step divides a range into at least this many
MOST_PLACES = 100_000  # the most points in a grid, since all are loaded before anything runs


class KeyRange:
    """The values of one scenario key, indexed by step: from `start` (step 0) to `end` (step `last`).

    The range may descend. Values are returned in the notation that they were given in, such as "5%" or "10m".
    """

    def __init__(
        self,
        key: str,
        start: Any,
        end: Any,
        step: Any = None,
        *,
        whole: bool = False,
        option: str | None = None,
    ) -> None:
        """Parses the range. With `whole`, the default step is 1. Error messages call the range `option`."""
        self.key, self._option = key, option or f"--breaking-point {key}"
        units, amounts = zip(*(self._read(one) for one in (start, end, step) if one is not None), strict=True)
        # A unit is "time", "%" or "" (a plain number). If they are mixed, the first of those wins, which is
        # also the longest string.
        self._unit = max(units, key=len)
        self._start, self._end = amounts[:2]
        span = abs(self._end - self._start)
        if not span or (step is not None and amounts[2] <= 0):
            raise InputError(f"{self._option}: the two ends must differ, and a step must be above 0")
        self._step = amounts[2] if step is not None else Decimal(1) if whole else self._round_step(span)
        self.last = math.ceil(span / self._step)

    def _read(self, value: Any) -> tuple[str, Decimal]:
        """Parses a value into its unit and amount. Durations become seconds, and percentages fractions."""
        text = str(value).strip()
        try:
            amount = Decimal(text.removesuffix("%"))
            # `adjusted()` is the decimal exponent, so this rejects extremely large and small numbers.
            if amount.is_finite() and abs(amount.adjusted()) < 20:
                return ("%", amount / 100) if text.endswith("%") else ("", amount)
        except InvalidOperation:
            pass
        try:
            return "time", Decimal(parse_duration(text)) / SECOND_NS
        except ValueError:
            expected = "expected a number, a percentage or a duration"
            raise InputError(f"{self._option}: {expected}, not {shown(value)}") from None

    def _round_step(self, span: Decimal) -> Decimal:
        """A power of ten, or a minute or an hour, that divides the span into at least `_FEWEST_STEPS`."""
        most = span / _FEWEST_STEPS
        if self._unit == "time" and most >= 60:
            return Decimal(3600 if most >= 3600 else 60)
        return Decimal(10) ** most.adjusted()

    def __getitem__(self, step: int) -> Any:
        amount = (
            self._end
            if step == self.last
            else self._start + (self._step * step).copy_sign(self._end - self._start)
        )
        return self._formatted(amount)

    def stepped(self) -> Iterator[Any]:
        """The values from the start, one step apart, as far as whole steps fit."""
        return map(self.__getitem__, range(int(abs(self._end - self._start) / self._step) + 1))

    def multiplied(self, factor: Decimal) -> Iterator[Any]:
        """The values from the lower end, each `factor` times the last, up to the upper end."""
        amount, most = sorted((self._start, self._end))
        if amount <= 0 or factor <= 1:
            raise InputError(f"{self._option}: a factor must be above 1, and both ends above 0")
        while amount <= most:
            yield self._formatted(amount)
            amount *= factor

    def _formatted(self, amount: Decimal) -> Any:
        if self._unit == "time":
            return format_duration(int(amount * SECOND_NS), exact=True)
        if self._unit == "%":
            return f"{(amount * 100).normalize():f}%"
        return int(amount) if amount == int(amount) else float(amount)


def values_between(option: str, start: Any, end: Any, step: str | None) -> list[Any]:
    """The values of a range. A step such as "x2" multiplies, and whole numbers need no step."""
    if factor := re.fullmatch(r"[x*](\d+(?:\.\d+)?)", step or ""):
        values = KeyRange("", start, end, option=option).multiplied(Decimal(factor[1]))
    elif step or (isinstance(start, int) and isinstance(end, int)):
        values = KeyRange("", start, end, step, whole=True, option=option).stepped()
    else:
        raise InputError(
            f"{option}: {start}..{end} needs a step, as in 0.1..0.5:0.1, 10m..1h:10m or 1m..1h:x2"
        )
    if len(listed := list(itertools.islice(values, MOST_PLACES + 1))) > MOST_PLACES:
        raise InputError(f"{option}: the range is past the limit of {MOST_PLACES:,} values")
    return listed
