"""Finds a gap among random results: `nan`, an empty field or the like, where the baselines have a number."""

import re

from chaos._workflow.judging.blobs import Blob
from chaos._workflow.judging.noise import Noise

_MASKED_DIGITS = re.compile(rb"<id>|<date>")  # random digits may read as either
_NUMBER = re.compile(rb"[-+]?\d+(?:\.\d*)?(?:[eE][-+]?\d+)?")
_VALUE = re.compile(rb"(?i)[-+]?\b(?:nan|inf|infinity|na|null|none)\b|0")


def first_gap(run: Blob, first: Blob, second: Blob, noise: Noise) -> int | None:
    """The index of its line. None also if the baselines differ in more than their numbers."""
    found = None
    for number, lines in enumerate(zip(run.lines(), first.lines(), second.lines(), strict=False)):
        if lines[0] == lines[1] == lines[2]:
            continue
        ours, one, other = (_shape(line, noise) for line in lines)
        if one != other:  # gaps may come by chance
            return None
        if found is None and ours.count(b"0") < one.count(b"0") and _frame(ours) == _frame(one):
            found = number
    return found


def sort_key(noise: Noise, line: bytes) -> bytes:
    """Gives a line the same place with a gap as without."""
    return _frame(shape := _shape(line, noise)) + shape


def _shape(line: bytes, noise: Noise) -> bytes:
    """With 0 for each number."""
    return _NUMBER.sub(b"0", _MASKED_DIGITS.sub(b"0", noise.masked(line)))


def _frame(shape: bytes) -> bytes:
    """What stands around the values."""
    return _VALUE.sub(b"", shape)
