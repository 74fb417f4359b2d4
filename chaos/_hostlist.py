"""Expands and sorts Slurm host lists, such as `gpu[01-04,09],login1`."""

import math
import re
from itertools import product

from chaos._text import shown

_ENTRY = re.compile(r"(?:[^,\s\[\]]|\[[^\[\]]*\])+")
_RANGE = re.compile(r"\s*([0-9]{1,18})(?:-([0-9]{1,18}))?\s*")


def expand(text: str, most: int) -> list[str]:
    """The names, in order. Raises ValueError if the text is malformed or has more than `most`."""
    if _ENTRY.sub("", text).replace(",", "").strip():
        raise ValueError(f"{shown(text)} is not a list of nodes: its brackets do not match")
    names: list[str] = []
    for entry in _ENTRY.findall(text):
        parts = re.split(r"[\[\]]", entry)  # plain text and the insides of brackets, in turn
        choices = [_numbers(part, text, most) if place % 2 else [part] for place, part in enumerate(parts)]
        if len(names) + math.prod(map(len, choices)) > most:
            raise ValueError(f"{shown(text)} names more than {most:,} nodes")
        names += map("".join, product(*choices))
    return names


def in_natural_order(name: str) -> list[tuple[int, str]]:
    """A sort key that puts n2 before n10."""
    parts = re.split(r"([0-9]+)", name)
    return [(len(part.lstrip("0")) if place % 2 else 0, part) for place, part in enumerate(parts)]


def _numbers(ranges: str, text: str, most: int) -> list[str]:
    numbers: list[str] = []
    for one in ranges.split(","):
        found = _RANGE.fullmatch(one)
        if not found or int(found[2] or found[1]) < int(found[1]):
            raise ValueError(f"{shown(text)} is not a list of nodes: {shown(one)} is not a range")
        first, last = int(found[1]), int(found[2] or found[1])
        if len(numbers) + last - first >= most:
            raise ValueError(f"{shown(text)} names more than {most:,} nodes")
        numbers += [str(number).zfill(len(found[1])) for number in range(first, last + 1)]
    return numbers
