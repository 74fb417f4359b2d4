"""Finds missing values ("gaps") in an output whose numbers are random, and so cannot be compared.

A gap is `nan`, an empty field or the like, where both baselines have a number.
"""

import re

from chaos._workflow.judging.blobs import Blob
from chaos._workflow.judging.noise import Noise

_MASKED_DIGITS = re.compile(rb"<id>|<date>")  # `Noise` may mistake a random number for either
_NUMBER = re.compile(rb"[-+]?\d+(?:\.\d*)?(?:[eE][-+]?\d+)?")
# A word for a missing value, or the 0 that `_shape` puts in place of a number.
_VALUE = re.compile(rb"(?i)[-+]?\b(?:nan|inf|infinity|na|null|none)\b|0")


def first_gap(run: Blob, first: Blob, second: Blob, noise: Noise) -> int | None:
    """The index of the first line with a gap.

    None if there is none, or if the two baselines differ in more than their numbers.
    """
    found = None
    for number, lines in enumerate(zip(run.lines(), first.lines(), second.lines(), strict=False)):
        if lines[0] == lines[1] == lines[2]:
            continue
        ours, one, other = (_shape(line, noise) for line in lines)
        if one != other:  # the text itself is random, so a gap proves nothing
            return None
        if found is None and ours.count(b"0") < one.count(b"0") and _frame(ours) == _frame(one):
            found = number
    return found


def sort_key(noise: Noise, line: bytes) -> bytes:
    """A key that sorts a line to the same place with a gap as without."""
    return _frame(shape := _shape(line, noise)) + shape


def _shape(line: bytes, noise: Noise) -> bytes:
    """The line with its noise masked, and 0 in place of each number."""
    return _NUMBER.sub(b"0", _MASKED_DIGITS.sub(b"0", noise.masked(line)))


def _frame(shape: bytes) -> bytes:
    """The shape without its values, which leaves the text around them."""
    return _VALUE.sub(b"", shape)
