"""The cells of a delimited or fixed-width table, column by column."""

import csv
import re
from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice, takewhile, zip_longest
from operator import itemgetter, not_
from typing import NamedTuple, NoReturn

from chaos import _limits
from chaos._errors import InputError
from chaos._workloads.assemble import shown, within
from chaos._workloads.header import SPACES, Layout
from chaos._workloads.lines import each_line, is_prompt

# A format's way with a row of too many or too few cells: the row as it was meant, or None.
Mend = Callable[[list[str]], list[str] | None]


class Column(NamedTuple):
    name: str
    cells: list[str]  # stripped
    lines: Sequence[int]

    def place(self, row: int) -> str:
        return f"line {self.lines[row]}"

    def error(self, row: int, cause: str) -> InputError:
        return InputError(f"{self.place(row)}: {shown(self.name)[1:-1]} is {shown(self.cells[row])}, {cause}")

    def only(self, rows: Sequence[int]) -> "Column":
        return Column(self.name, [self.cells[row] for row in rows], [self.lines[row] for row in rows])


def read(text: str, layout: Layout, wanted: Mapping[str, int], mend: Mend, advice: str) -> dict[str, Column]:
    """The columns at the `wanted` positions, without blank rows, comments, prompts and repeated headers."""
    last_line = text.count("\n") + 1  # a row here has no line end, so it may have been cut
    within(last_line - 1 - layout.line, _limits.ITEMS, "rows")
    width, padding, positions = len(layout.names), _padding(text, layout), list(wanted.values())
    pick = itemgetter(*positions, positions[0])  # one more, since a lone position gives no tuple
    plain_width = width if width > 1 and not padding else -1
    first_name = layout.names[0].lower()
    cells: list[str] = []
    lines = array("i")
    for number, row in _rows(text, layout):
        # The width and the first cell tell nearly every row from the rest, at little cost.
        if len(row) != plain_width or not row[0][:1].isalnum() or row[0].lower() == first_name:
            if _is_filler(row, layout):
                continue
            if len(row) < width + padding and number == last_line:
                raise cut_off(number, layout.delimiter.join(row))
            row = _fitted(row, width, padding, mend) or _refuse_misfit(number, row, layout, padding, advice)
        cells += pick(row)
        lines.append(number)
    columns = {
        name: Column(layout.names[position], list(map(str.strip, cells[index :: len(positions) + 1])), lines)
        for index, (name, position) in enumerate(wanted.items())
    }
    if lines and lines[-1] == last_line:
        _refuse_cut_cell(text, layout, [columns[name] for name in wanted if wanted[name] == width - 1])
    return columns


def _fitted(row: list[str], width: int, padding: int, mend: Mend) -> list[str] | None:
    end = len(row) - padding
    if "".join(row[end:]).strip():
        return None
    return row[:end] if end == width else mend(row[:end])


def _rows(text: str, layout: Layout) -> Iterator[tuple[int, list[str]]]:
    lines = islice(each_line(text), layout.line, None)
    if layout.spans:
        return _fixed_rows(lines, layout)
    if layout.quoted and '"' in text:
        return _quoted_rows(lines, layout)
    delimiter = None if layout.delimiter == SPACES else layout.delimiter
    return enumerate((line.split(delimiter) for line in lines), layout.line + 1)


def _fixed_rows(lines: Iterator[str], layout: Layout) -> Iterator[tuple[int, list[str]]]:
    gaps = [span.stop for span in layout.spans]
    for number, line in enumerate(lines, layout.line + 1):
        if is_prompt(line):
            continue
        if not line.isascii() and any(line[gap : gap + 1].strip() for gap in gaps):
            line = line.encode().decode("ascii", "replace")  # sacct pads by bytes, not by characters
        if any(line[gap : gap + 1].strip() for gap in gaps) or line[gaps[-1] :].strip():
            raise InputError(
                f"line {number} does not line up with the header's dashes: {shown(line.strip())}"
            )
        yield number, [line[span].strip() for span in layout.spans]


def _quoted_rows(lines: Iterator[str], layout: Layout) -> Iterator[tuple[int, list[str]]]:
    padded = re.compile(rf'"[ ]+(?={re.escape(layout.delimiter)}|$)')
    ended = (("" if line.startswith("#") else padded.sub('"', line)) + "\n" for line in lines)
    reader = csv.reader(ended, delimiter=layout.delimiter, skipinitialspace=True, strict=True)
    number = layout.line + 1
    # The limit on a cell is global, and too low for the parents of a wide join.
    limit = csv.field_size_limit(2**31 - 1)
    try:
        for row in reader:
            yield number, row
            number = layout.line + reader.line_num + 1
    except csv.Error as error:
        if "end of data" in str(error):
            raise InputError(
                f"line {number}: a quotation mark is never closed; is the file cut off?"
            ) from None
        raise InputError(
            f'line {number}: text follows a closing quotation mark; write "" for one inside'
        ) from None
    finally:
        csv.field_size_limit(limit)


def _is_filler(row: list[str], layout: Layout) -> bool:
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


def _padding(text: str, layout: Layout) -> int:
    """How many empty cells end every row, past the last name: `sacct --parsable` leaves one."""
    rows = [row for _, row in islice(_rows(text, layout), 20) if not _is_filler(row, layout)]
    if len(rows) > 1 and not text.endswith("\n"):
        rows.pop()
    backwards = (map(str.strip, reversed(row[len(layout.names) :])) for row in rows)
    return min((len(list(takewhile(not_, cells))) for cells in backwards), default=0)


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


def _refuse_cut_cell(text: str, layout: Layout, last_columns: list[Column]) -> None:
    """A last row without a line end is cut if it stops short of its width, or in the middle of a time."""
    line = text[text.rfind("\n") + 1 :]
    cut = bool(layout.spans) and len(line) < layout.spans[-1].stop
    for column in last_columns:
        *earlier, last = (re.sub("[0-9]", "0", cell) for cell in column.cells[-20:])
        whole = [shape for shape in earlier if ":" in shape and shape.startswith(last)]
        cut |= last not in earlier and 2 * len(whole) > len(earlier) and not last.endswith("0:00:00")
    if cut:
        raise cut_off(text.count("\n") + 1, line)
