"""Splits a table's lines into columns.

The compiled tokenizer handles regular lines. This module handles the irregular ones, such as comments, rows
of the wrong length and cells that span lines.
"""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, takewhile, zip_longest
from operator import not_
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from chaos import _limits
from chaos._core.base.tokenizer import Splitter
from chaos._errors import InputError
from chaos._workloads import header
from chaos._workloads.assemble import within
from chaos._workloads.column import Column, Labels, shown
from chaos._workloads.header import SPACES, Layout
from chaos._workloads.source import Source, is_prompt

# A handler for a line that the tokenizer cannot split. It gets the line's number, its text with the line end,
# and the following lines. It returns the row's cells, or None to skip the line.
OddLine = Callable[[int, str, Iterator[str]], Sequence[str] | None]
Mend = Callable[[list[str]], list[str] | None]  # repairs a row, or returns None if its meaning is unclear


class Dialect(NamedTuple):
    """How a format deals with rows that do not fit its header."""

    mend: Mend = lambda row: None
    advice: str = "put quotation marks round a value that holds the delimiter"  # for a row that is too long
    is_cut: Callable[[list[str]], bool] = lambda row: False  # whether an unended last row was truncated
    # For cells that hold line breaks: whether a row may have stopped inside such a cell, and whether a line
    # begins a new row.
    may_go_on: Callable[[list[str]], bool] = lambda row: False
    begins_row: Callable[[list[str]], bool] = lambda row: True
    ends_last_cell: Callable[[list[str]], bool] = lambda row: False  # the line continues the row above


class _ColumnBuilder:
    """Accumulates the tokenizer's output, chunk by chunk, into the final columns."""

    def __init__(self, layout: Layout, wanted: Mapping[str, int], padding: int = 0) -> None:
        self.names, self.wanted, self.positions = layout.names, wanted, sorted(set(wanted.values()))
        self.splitter = Splitter(
            self.positions,
            len(layout.names),
            padding,
            layout.delimiter,
            layout.quoted,
            layout.spans,
            layout.names[0],
        )
        self.lines: list[NDArray[Any]] = []
        self.parts: list[tuple[list[NDArray[Any]], list[NDArray[Any]]]] = [([], []) for _ in self.positions]
        self.count = 0

    def gather(self) -> None:
        self.lines.append(_narrowed(self.splitter.hand_over_lines(), np.int64))
        self.count += len(self.lines[-1])
        within(self.count, _limits.ITEMS, "rows")
        for cells, (codes, numbers) in zip(self.splitter.columns, self.parts, strict=True):
            new_codes, new_numbers = cells.hand_over()
            codes.append(_narrowed(new_codes, np.int32))
            numbers.append(_narrowed(new_numbers, np.int64))

    def finished(self, places: str = "line {}") -> dict[str, Column]:
        self.gather()
        lines, columns = np.concatenate(self.lines), {}
        for position, cells in zip(self.positions, self.splitter.columns, strict=True):
            codes, numbers = map(np.concatenate, self.parts.pop(0))
            shapes = cells.shapes()
            if any(shape != shape.strip() for shape in shapes):  # the tokenizer knows only ASCII's spaces
                shapes, codes = Labels(shapes, codes).renamed(str.strip)
            columns[position] = Column(self.names[position], shapes, codes, numbers, lines, places)
        return {role: columns[position] for role, position in self.wanted.items()}


def _narrowed(data: bytes, dtype: type) -> NDArray[Any]:
    """The data in the narrowest type that holds it: most columns need one or two bytes a cell."""
    values: NDArray[Any] = np.frombuffer(data, dtype)
    most = int(values.max(initial=0))
    return values.astype(np.min_scalar_type(most)) if most < 2**32 else values


def from_records(
    names: Mapping[str, str], records: Iterable[tuple[int, Sequence[str]]], places: str = "line {}"
) -> dict[str, Column]:
    """Builds columns from records of a format that is not a table, such as JSON.

    `names` maps each role to its column's name. A record is its position in the file and its cells, in the
    order of `names`. `places` formats a position for messages.
    """
    builder = _ColumnBuilder(
        Layout(list(names.values()), 0, ","), {role: at for at, role in enumerate(names)}
    )
    for count, (place, cells) in enumerate(records, 1):
        builder.splitter.add(cells, place)
        if not count % 2**16:
            builder.gather()
    return builder.finished(places)


def tokenized(
    source: Source, layout: Layout, wanted: Mapping[str, int], odd_line: OddLine, padding: int = 0
) -> dict[str, Column]:
    """The columns at the `wanted` positions, from the lines below the header."""
    builder, pieces = _ColumnBuilder(layout, wanted, padding), source.pieces()
    splitter = builder.splitter

    def next_line() -> str:
        while not (line := splitter.next_line()) and (piece := next(pieces, "")):
            builder.gather()
            splitter.feed(piece.encode())
        return line

    for _ in range(layout.line):
        next_line()
    for line in (following := iter(next_line, "")):
        number = splitter.line
        if (row := odd_line(number, line, following)) is not None:
            splitter.add(row, number)
        splitter.take_plain_lines()
    return builder.finished()


def read(source: Source, layout: Layout, wanted: Mapping[str, int], dialect: Dialect) -> dict[str, Column]:
    """A table's columns, without blank rows, comments, prompts and repeated headers."""
    width, padding = len(layout.names), _padding(source, layout)
    unended: list[tuple[int, str]] = []  # a last row without a line end, which may have been cut

    def odd_line(number: int, line: str, following: Iterator[str]) -> list[str] | None:
        row = _split(number, line, following, layout)
        if _is_filler(row, layout) or dialect.ends_last_cell(row):
            return None
        fits = len(row) == width + padding
        while not fits and dialect.may_go_on(row[: len(row) - padding * (len(row) > width)]):
            if not (more := next(following, "")):
                break
            rest = _split(number, more, following, layout)
            if len(rest) >= width and dialect.begins_row(rest):
                _refuse_misfit(number, row, layout, padding, dialect.advice)
            row, line = [*row[:-1], f"{row[-1]} {rest[0]}", *rest[1:]], line + more
        if not line.endswith("\n"):
            unended.append((number, line))
            too_short = len(line) < layout.spans[-1].stop if layout.spans else len(row) < width + padding
            if too_short or dialect.is_cut(row):
                raise cut_off(number, line)
        end = len(row) - padding
        fitted = (
            None if "".join(row[end:]).strip() else row[:end] if end == width else dialect.mend(row[:end])
        )
        return fitted or _refuse_misfit(number, row, layout, padding, dialect.advice)

    columns = tokenized(source, layout, wanted, odd_line, padding)
    if unended and any(_ends_within_a_time(columns[role]) for role in wanted if wanted[role] == width - 1):
        raise cut_off(*unended[0])
    return columns


def _split(number: int, line: str, following: Iterator[str], layout: Layout) -> list[str]:
    if layout.spans:
        return [] if is_prompt(line) else _fixed_cells(number, line.removesuffix("\n"), layout.spans)
    if layout.quoted and '"' in line and not line.startswith("#"):
        return _quoted_cells(number, chain([line], following), layout.delimiter)
    return line.removesuffix("\n").split(None if layout.delimiter == SPACES else layout.delimiter)


def _fixed_cells(number: int, line: str, spans: Sequence[slice]) -> list[str]:
    gaps = [span.stop for span in spans]
    if not line.isascii() and any(line[gap : gap + 1].strip() for gap in gaps):
        line = line.encode().decode("ascii", "replace")  # sacct pads by bytes, not by characters
    if any(line[gap : gap + 1].strip() for gap in gaps) or line[gaps[-1] :].strip():
        raise InputError(f"line {number} does not line up with the header's dashes: {shown(line.strip())}")
    return [line[span].strip() for span in spans]


def _quoted_cells(number: int, lines: Iterator[str], delimiter: str) -> list[str]:
    """One row, which may go on over several lines."""
    padded = re.compile(rf'"[ ]+(?={re.escape(delimiter)}|$)')
    reader = csv.reader(
        (padded.sub('"', line) for line in lines), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    limit = csv.field_size_limit(2**31 - 1)  # it is global, and too low for the parents of a wide join
    try:
        return next(reader)
    except csv.Error as error:
        cause = 'text follows a closing quotation mark; write "" for one inside'
        if "end of data" in str(error):
            cause = "a quotation mark is never closed; is the file cut off?"
        raise InputError(f"line {number}: {cause}") from None
    finally:
        csv.field_size_limit(limit)


def _is_filler(row: list[str], layout: Layout) -> bool:
    """Whether the row holds no data: it is blank, a rule, a comment, a shell prompt or a repeated header."""
    line = (layout.delimiter or " ").join(row).strip()
    if not "".join(row).strip().strip("-=+: \t"):
        return True
    if len(row) != len(layout.names) or len(row) == 1:
        if line.startswith("#") or is_prompt(line):
            return True
    elif line.startswith("#") and not line[1:2].isalnum():  # "#7" may be an id
        return True
    return all(
        cell.strip().lower() == name.lower() for cell, name in zip_longest(row, layout.names, fillvalue="")
    )


def _padding(source: Source, layout: Layout) -> int:
    """How many empty cells end every row, past the last name: `sacct --parsable` leaves one."""
    lines = [line for number, line in source.top if number > layout.line and not layout.spans]
    rows = [header.split(line, layout.delimiter, layout.quoted) for line in lines[:20]]
    rows = [row for row in rows if not _is_filler(row, layout)]
    # The last row may have been cut off.
    if len(rows) > 1 and not source.start.endswith("\n"):
        rows.pop()
    return min((len(list(takewhile(not_, reversed(row[len(layout.names) :])))) for row in rows), default=0)


def cut_off(number: int, line: str) -> InputError:
    return InputError(
        f"line {number}: the file is cut off in its last row, {shown(line.strip())}; "
        "if the row is whole, end it with a line break"
    )


def _refuse_misfit(number: int, row: list[str], layout: Layout, padding: int, advice: str) -> NoReturn:
    width = len(layout.names) + padding
    others = "the first rows have" if padding else "the header has" if layout.in_file else "`columns` names"
    found = f"line {number}: {shown(layout.delimiter.join(row))} has"
    if len(row) == width:
        raise InputError(f"{found} a value past the last column; {advice}")
    fix = advice if len(row) > width else "is the row cut off, or not a row at all?"
    raise InputError(f"{found} {len(row)} field{'s' * (len(row) != 1)}, but {others} {width}; {fix}")


def _ends_within_a_time(column: Column) -> bool:
    """Whether the last cell looks like a truncated form of the times above it."""
    *earlier, last = (column.shapes[code] for code in column.codes[-20:])
    whole = [shape for shape in earlier if ":" in shape and shape.startswith(last)]
    return last not in earlier and 2 * len(whole) > len(earlier) and not last.endswith("\0:\0\0:\0\0")
