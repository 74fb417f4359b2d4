"""Parses and formats durations, such as "1h30m", and data sizes, such as "100MB"."""

import math
import re
from decimal import Decimal

from chaos import _limits
from chaos._text import shown

SECOND_NS = 10**9
_UNIT_NS = {
    name: ns
    for names, ns in (
        ("ns", 1),
        ("us \N{MICRO SIGN}s \N{GREEK SMALL LETTER MU}s", 10**3),
        ("ms", 10**6),
        ("s sec secs second seconds", SECOND_NS),
        ("m min mins minute minutes", 60 * SECOND_NS),
        ("h hr hrs hour hours", 3_600 * SECOND_NS),
        ("d day days", 86_400 * SECOND_NS),
        ("w week weeks", 7 * 86_400 * SECOND_NS),
    )
    for name in names.split()
}
_UNIT_BYTES = {"b": 1} | {
    f"{prefix}{suffix}": base**power
    for power, prefix in enumerate("kmgtp", 1)
    for suffix, base in (("b", 1000), ("ib", 1024))
}
_NUMBER = r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:e[-+]?[0-9]{1,3})?"
_TERM = re.compile(rf"\s*({_NUMBER})\s*([^\W\d_]*)\s*")
_LONGEST_TEXT = 100


def parse_duration(value: object) -> int:
    """Nanoseconds in a number of seconds or a text such as "1h30m". Raises ValueError with the cause."""
    ns = _quantity(value, _UNIT_NS, SECOND_NS, 'a duration: write seconds, or "250ms", "90m", "1h30m", "2d"')
    if ns > _limits.TIME_NS:
        raise ValueError(f"{shown(value)} is past the limit of 100 years of simulated time")
    if ns and not round(ns):
        raise ValueError(f"{shown(value)} is less than 1 ns, the clock's step")
    return round(ns)


def parse_bytes(value: object) -> int:
    """Bytes in a number or a text such as "100MB". Raises ValueError with the cause."""
    size = _quantity(value, _UNIT_BYTES, 1, 'a size: write bytes, or "100MB", "2GiB"')
    if size > 2**60:
        raise ValueError(f"{shown(value)} is past the limit of 1 EiB")
    return round(size)


def _quantity(value: object, units: dict[str, int], bare: int, expected: str) -> Decimal:
    """The sum of a value's terms, such as "1h" and "30m". `bare` is the unit of a number that names none."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        if not 0 <= value < math.inf:
            raise ValueError(f"{shown(value)} must be finite and not negative")
        return Decimal(str(value)) * bare
    if not isinstance(value, str) or not value.strip() or len(value) > _LONGEST_TEXT:
        raise ValueError(f"{shown(value)} is not {expected}")
    text = value.strip().lower()
    if re.search(r"[0-9],[0-9]{3}(?![0-9])", text) and not text.startswith("0,"):
        raise ValueError(
            f"the comma in {shown(value)} could mark decimals or thousands: use a point, or none"
        )
    text = re.sub(r"(?<=[0-9]),(?=[0-9])", ".", text)
    total, position, previous = Decimal(0), 0, math.inf
    while position < len(text):
        term = _TERM.match(text, position)
        # Units must be in descending order, and only a lone number may lack a unit: "1h30" is ambiguous.
        unit = term and (units.get(term[2]) or (bare if term[0] == text and not term[2] else None))
        if not term or not unit or unit >= previous:
            raise ValueError(f"{shown(value)} is not {expected}")
        total += Decimal(term[1]) * unit
        position, previous = term.end(), unit
    return total


def format_duration(ns: float, *, exact: bool = False) -> str:
    """Text that `parse_duration` reads. Unless `exact`, it keeps the two largest units: "1.5s", "1h02m"."""
    if exact:
        rest, parts = round(ns), []
        for name in ("d", "h", "m"):
            count, rest = divmod(rest, _UNIT_NS[name])
            parts += [f"{count}{name}"] if count else []
        if rest:
            name = next(one for one in ("s", "ms", "us", "ns") if parts or rest >= _UNIT_NS[one])
            parts.append(f"{Decimal(rest) / _UNIT_NS[name]:f}{name}")
        return "".join(parts) or "0s"
    # These thresholds are where three significant digits would round up to the next unit.
    if ns < 59.95 * SECOND_NS:
        for name in ("s", "ms", "us", "ns"):
            if ns >= 0.9995 * _UNIT_NS[name]:
                return f"{ns / _UNIT_NS[name]:.3g}{name}"
        return "0s"
    minutes, seconds = divmod(round(ns / SECOND_NS), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days:
        return f"{days}d{hours:02}h"
    return f"{hours}h{minutes:02}m" if hours else f"{minutes}m{seconds:02}s"


def format_metric(name: str, value: float) -> str:
    """Formats a metric's value for display. One whose name ends in `_s`, but not `_per_s`, is a duration."""
    if not math.isfinite(value):
        return str(value)
    if name.endswith("_s") and not name.endswith("_per_s"):
        return ("-" if value < 0 else "") + format_duration(abs(value) * SECOND_NS)
    return f"{value:,.0f}" if abs(value) >= 1000 or value == int(value) else f"{value:.4g}"
