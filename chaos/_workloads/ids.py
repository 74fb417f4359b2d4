"""Sorts items' ids in natural order, rejects duplicates, and stores the ids compactly."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn, overload

import numpy as np
from numpy.typing import NDArray

from chaos._errors import InputError
from chaos._workloads.column import Column, Ints, Rows, shown

_JOB_AND_PART = re.compile(r"(\0{1,9})(?:([+_])(\0{1,8}))?")  # 123, 123+1 and 123_45, as Slurm writes ids
_AT_ONCE = 2**16  # how many ids become Python objects at a time during iteration


class Ids(Sequence[Any]):
    """A compact list of integer or text ids. An id becomes a Python object only when it is accessed."""

    def __init__(self, column: Column, are_integers: bool) -> None:
        self._column, self._are_integers = column, are_integers

    def only(self, rows: Rows) -> "Ids":
        return Ids(self._column.only(rows), self._are_integers)

    def __len__(self) -> int:
        return len(self._column)

    @overload
    def __getitem__(self, index: int) -> Any: ...
    @overload
    def __getitem__(self, index: slice) -> list[Any]: ...
    def __getitem__(self, index: int | slice) -> Any:
        if not isinstance(index, slice):
            row = range(len(self))[index]
            return self[row : row + 1][0]
        return (
            self._column.numbers[index].tolist() if self._are_integers else self._column.only(index).cells()
        )

    def __iter__(self) -> Iterator[Any]:
        for start in range(0, len(self), _AT_ONCE):
            yield from self[start : start + _AT_ONCE]

    def __array__(self, dtype: Any = None, copy: object = None) -> NDArray[Any]:
        return np.array(self[:], dtype)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and self[:] == list(other)

    def __repr__(self) -> str:
        return repr(self[:])


def without_point_zero(column: Column) -> Column:
    """Strips ".0" from a column of ids such as 12.0, which tools like pandas write for integers."""
    if column.shaped(re.compile(r"\0+\.\0").fullmatch).all() and not (column.numbers % 10).any():
        return Column.of_integers(column.name, column.numbers // 10, column.lines)
    return column


def in_order(column: Column) -> tuple[Ids, Ints]:
    """Returns the ids, and the permutation that sorts them naturally: 7_9 before 7_10. Rejects duplicates."""
    are_integers = _are_integers(column)
    keys = column.numbers if are_integers else _slurm_keys(column)
    if keys is not None:
        order = np.argsort(keys, kind="stable")
        if np.diff(keys[order]).all():
            return Ids(column, are_integers), order
    cells = column.cells()
    if len(set(cells)) < len(cells):
        refuse_repeat(column, are_integers)
    parts = re.split(r"([0-9]+)", "\0".join(cells))  # one pass over all; no id holds this character
    # Runs of digits are padded to one width, so that they sort by value.
    parts[1::2] = [digits.zfill(12) for digits in parts[1::2]]
    texts = "".join(parts).split("\0")
    return Ids(column, are_integers), np.array(sorted(range(len(texts)), key=texts.__getitem__), np.int64)


def _are_integers(column: Column) -> bool:
    """Whether all cells are digits alone, without a leading zero."""
    if not column.shaped(re.compile("\0+").fullmatch).all():
        return False
    least = column.by_shape(lambda shape: 10 ** (len(shape) - 1) if 1 < len(shape) <= 18 else 0)
    return bool((column.numbers >= least).all())


def _slurm_keys(column: Column) -> Ints | None:
    """Fast path: if all ids are shaped as Slurm's, integers that sort as they do."""
    if not column.shaped(_JOB_AND_PART.fullmatch).all():
        return None
    # A key is made of the job's number, then its mark (0 for none, 1 for + and 2 for _), and then eight
    # digits for the part. `scales` splits a cell's digits into the job's and the part's.
    marks = column.by_shape(lambda shape: ("+" in shape) + 2 * ("_" in shape), np.uint8)
    scales = column.by_shape(
        lambda shape: 10 ** len(found[3] or "") if (found := _JOB_AND_PART.fullmatch(shape)) else 1, np.int32
    )
    keys: Ints = column.numbers.astype(np.int64) // scales * 3 + marks
    keys *= 10**8
    keys += column.numbers % scales
    return keys


def refuse_repeat(column: Column, are_integers: bool = False) -> NoReturn:
    cells = column.cells()
    repeated = next(name for name, count in Counter(cells).items() if count > 1)
    first = cells.index(repeated)
    second = cells.index(repeated, first + 1)
    name = repeated if are_integers else shown(repeated)
    raise InputError(f"{column.place(second)}: repeated id {name}, first used at {column.place(first)}")
