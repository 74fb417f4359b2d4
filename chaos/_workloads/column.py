"""A compact, vectorized form of one column of text cells.

The tokenizer splits each cell into a number, made of its digits, and a shape, which is its text with "\\0" in
place of those digits. So "1:30" has the number 130 and the shape "\\0:\\0\\0". A column has few distinct
shapes, so a test on shapes is fast. `_core/base/tokenizer.pyx` has the details.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from chaos._core.base import tokenizer
from chaos._errors import InputError

Ints = NDArray[np.int64]
Indices = NDArray[np.int32]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Rows = NDArray[Any] | slice  # indices, a mask or a range


def shown(text: object) -> str:
    """A user's value for a message: quoted, escaped and short."""
    quoted = repr(text)
    return quoted if len(quoted) <= 70 else f"{quoted[:66]}...{quoted[-1]}"


class Labels(NamedTuple):
    """Text with few distinct values: row i has names[codes[i]]."""

    names: list[str]
    codes: NDArray[np.int32]

    def where(self, test: Callable[[str], object]) -> Mask:
        return np.array([bool(test(name)) for name in self.names], bool)[self.codes]

    def renamed(self, rename: Callable[[str], str]) -> "Labels":
        """A copy with the names mapped by `rename`. Names that become equal are merged."""
        names: dict[str, int] = {}
        codes = [names.setdefault(rename(name), len(names)) for name in self.names]
        return Labels(list(names), np.array(codes, np.int32)[self.codes])


@dataclass(frozen=True, eq=False)
class Column:
    """A column's cells, stripped of spaces. The arrays have an entry for each row, in the narrowest type."""

    name: str  # as the file spells it
    shapes: list[str]  # distinct; some may belong to no row
    codes: NDArray[Any]  # indices into `shapes`
    numbers: NDArray[Any]
    lines: NDArray[Any]
    places: str = "line {}"  # how a message names an entry of `lines`

    @classmethod
    def of(cls, name: str, cells: Iterable[str], lines: NDArray[Any], places: str = "line {}") -> "Column":
        found = tokenizer.Cells()
        for cell in cells:
            found.add(cell)
        codes, numbers = found.hand_over()
        return cls(
            name,
            found.shapes(),
            np.frombuffer(codes, np.int32),
            np.frombuffer(numbers, np.int64),
            lines,
            places,
        )

    @classmethod
    def of_integers(cls, name: str, numbers: NDArray[Any], lines: NDArray[Any]) -> "Column":
        """A column of these numbers, which must be from 0 to 10^18 - 1."""
        codes = np.searchsorted(10 ** np.arange(1, 18), numbers, side="right").astype(np.uint8)
        return cls(name, ["\0" * digits for digits in range(1, 19)], codes, numbers, lines)

    def __len__(self) -> int:
        return len(self.codes)

    def only(self, rows: Rows) -> "Column":
        return replace(self, codes=self.codes[rows], numbers=self.numbers[rows], lines=self.lines[rows])

    def cells(self) -> list[str]:
        return tokenizer.spelled(self.shapes, *self._widened())

    def cell(self, row: int) -> str:
        return self.only(slice(row, row + 1 or None)).cells()[0]

    def place(self, row: int) -> str:
        return self.places.format(self.lines[row])

    def error(self, row: int, cause: str) -> InputError:
        return InputError(f"{self.place(row)}: {shown(self.name)[1:-1]} is {shown(self.cell(row))}, {cause}")

    def refuse(self, bad: Mask, cause: str) -> None:
        if bad.any():
            raise self.error(int(bad.argmax()), cause)

    def by_shape(self, value: Callable[[str], object], dtype: type = np.int64) -> NDArray[Any]:
        """Calls `value` once for each distinct shape, and returns an array with each row's result."""
        values: NDArray[Any] = np.array([value(shape) for shape in self.shapes], dtype)[self.codes]
        return values

    def shaped(self, test: Callable[[str], object]) -> Mask:
        """A mask of the rows whose shape passes `test`."""
        return self.by_shape(lambda shape: bool(test(shape)), bool)

    def labels(self) -> Labels:
        """The distinct cells, in order of first appearance."""
        codes, firsts = (np.frombuffer(table, np.int32) for table in tokenizer.distinct(*self._widened()))
        return Labels(self.only(firsts).cells(), codes)

    def converted(self, convert: Callable[[str], float], original: "Column | None" = None) -> Floats:
        """Converts each cell to a float, calling `convert` only once for each distinct text.

        A ValueError becomes an InputError that quotes the cell. If this column was derived from `original`,
        the message quotes the cell of `original`.
        """
        names, codes = self.labels()
        values = np.empty(len(names))
        for code, name in enumerate(names):
            try:
                values[code] = convert(name)
            except ValueError as error:
                raise (original or self).error(int((codes == code).argmax()), str(error)) from None
        return values[codes]

    def _widened(self) -> tuple[NDArray[np.int32], Ints]:
        return np.ascontiguousarray(self.codes, np.int32), np.ascontiguousarray(self.numbers, np.int64)
