"""Parses time limits in the formats of Slurm's --time option and of slurm.conf."""

import re

from chaos._units import SECOND_NS

MINUTE_NS = 60 * SECOND_NS


def parse_limit_ns(text: str) -> int | None:
    """Parses minutes, M:S, H:M:S, D-H, D-H:M or D-H:M:S, and rounds up to a whole minute.

    Returns None for no limit, which is written as 0, -1, "infinite" or "unlimited".
    """
    if text.lower() in ("infinite", "unlimited", "-1"):
        return None
    found = re.fullmatch(r"(?:([0-9]{0,4})-)?([0-9]{1,6}(?::[0-9]{1,6}){0,2})", text)
    if not found:
        raise ValueError(text)
    numbers = [int(number) for number in found[2].split(":")]
    units_s = (3600, 60, 1) if found[1] is not None or len(numbers) == 3 else (60, 1)
    seconds = 86_400 * int(found[1] or 0) + sum(map(int.__mul__, numbers, units_s))
    return -(-seconds // 60) * MINUTE_NS or None
