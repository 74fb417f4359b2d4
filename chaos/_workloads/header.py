"""Finds a table's header line and delimiter, skipping any titles, comments or commands above it."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import islice, pairwise
from typing import NamedTuple

from chaos._errors import InputError
from chaos._workloads.source import Lines, is_prompt, numbered

SPACES = " "  # as a delimiter: any run of white space
_USUAL = ("|", "\t", ";", ",")
_COMMAND = re.compile(r"\bsacct\s+-")
_DASHES = re.compile(r" *-+( +-+)* *")
# `aligned` gives up on a file with a line of more characters than this.
_WIDEST = 4096
# A table for `bytes.translate` that turns a space into "0", and any other byte into "1".
_INK = bytes(ord("0" if byte == ord(" ") else "1") for byte in range(256))
_SYMBOLS = re.compile(r"[^\w\s\"'.\-/()\[\]]+")


class Layout(NamedTuple):
    """How a table is laid out in its file."""

    names: list[str]  # as the user wrote them
    line: int  # the rows start below this line, which in fixed width is that of the dashes
    delimiter: str
    quoted: bool = False
    spans: tuple[slice, ...] = ()  # of fixed-width columns, which have no delimiter
    in_file: bool = True  # whether the names come from a header, not from `columns`

    @property
    def place(self) -> str:
        return f"line {self.line - bool(self.spans)}" if self.in_file else "`columns`"


@lru_cache(maxsize=4096)
def fold(name: str) -> str:
    """Normalises a column's name: without case, spaces, punctuation, or sacct's "%20" for a width."""
    return re.sub(r"%-?[0-9]+$|[\W_]", "", name.strip().lower())


def find(lines: Lines, known: Callable[[str], object]) -> Layout | None:
    """Picks the header line and delimiter that give the most column names for which `known` is true.

    A tie goes to the one that splits the next line into as many cells.
    """
    best, best_score = None, (False, 0, False)
    for (number, line), (below, following) in pairwise([*lines, (0, "")]):
        for layout in _readings(number, line, below if _DASHES.fullmatch(following) else None, following):
            names = len({fold(name) for name in layout.names if known(name)})
            fits = len(split(following, layout.delimiter, layout.quoted)) == len(layout.names)
            # A title such as "Job durations" has known words too, and so has the row of a job named "task".
            title = layout.delimiter == SPACES and not fits and (names < 3 or "\t" in line)
            # Reject a data row, which shows by cells that start with a digit. One such cell is enough if the
            # best header so far fits its next line. Otherwise it takes at least two, and at least as many as
            # the line has known names.
            row = sum(name[:1].isdigit() for name in layout.names) >= (1 if best_score[2] else max(names, 2))
            score = (not line.startswith("#"), names, fits)  # a comment is the header only if nothing else is
            if names and not title and not row and score > best_score:
                best, best_score = layout, score
    if best:
        _refuse_rows_above(lines, best)
    return best


def unknown(lines: Lines) -> Layout | None:
    """Finds a header with no known name: a line of words above a row of as many cells, some numeric."""
    for (number, line), (_, following) in pairwise(lines):
        for layout in _readings(number, line, None, ""):
            cells = split(following, layout.delimiter, layout.quoted)
            if layout.delimiter in _USUAL and len(cells) == len(layout.names):
                if any(name[:1].isdigit() for name in layout.names):
                    return None
                if any(cell[:1].isdigit() for cell in cells):
                    return layout
    return None


def _readings(number: int, line: str, dashes_at: int | None, dashes: str) -> Iterator[Layout]:
    """Yields each way to split the line as a header. `dashes_at` is the number of a rule below it, if any."""
    if _COMMAND.search(line):
        return
    if dashes_at:
        spans = tuple(slice(*run.span()) for run in re.finditer("-+", dashes))
        yield Layout([line[span].strip() for span in spans], dashes_at, "", spans=spans)
    for delimiter in _delimiters(line):
        quoted = _is_quoted(line, delimiter)
        yield Layout(split(line, delimiter, quoted), number, delimiter, quoted)


def given(lines: Lines, names: Sequence[str]) -> Layout:
    """The layout of a file without a header, whose columns the user has named."""
    rows = [(number, line) for number, line in lines if not _COMMAND.search(line) and line[0] != "#"]
    sample = [line for _, line in rows[:20]]
    best, best_fitting = None, 0
    for delimiter in dict.fromkeys(each for line in sample for each in _delimiters(line)):
        quoted = _is_quoted(sample[-1], delimiter)
        widths = (split(line, delimiter, quoted) for line in sample)
        fitting = sum(len(cells) == len(names) or cells[len(names) :] == [""] for cells in widths)
        bars = (mark for mark in "|\t" if mark not in delimiter)
        if any(all(line.count(mark) > len(names) for line in sample) for mark in bars):
            continue  # `columns` is too short for these rows, and this delimiter fits only by chance
        if fitting > best_fitting:
            best, best_fitting = Layout(list(names), 0, delimiter, quoted, in_file=False), fitting
    if not rows:
        raise InputError("has no items to run")
    if best is None or (len(names) == 1 and any(mark in sample[-1] for mark in "|;\t")):
        number, line = rows[len(sample) - 1]
        width = len(split(line, "|" if "|" in line else _delimiters(line)[0], quoted=True))
        raise InputError(f"line {number} has {width} fields, but `columns` names {len(names)}: name them all")
    # A title is a line of words with no delimiter. Anything else is a row, to be read or refused.
    for number, line in rows:
        cells = len(split(line, best.delimiter, best.quoted))
        unlike = cells != len(names) if best.delimiter == SPACES else cells == 1 < len(names)
        worded = unlike and re.match(r"\W*[^\W\d_]{2}", line)
        if not worded:
            return best._replace(line=number - 1)
    return best


def aligned(text: str, layout: Layout) -> Layout:
    """Detects fixed-width columns without a rule of dashes, from positions that are blank in every row.

    Returns `layout` unchanged if that does not give one column for each name.
    """
    filled = width = 0  # bit n of `filled` is set if any row has a character other than a space at position n
    for _, line in islice(numbered(text), layout.line, None):
        if not is_prompt(line):
            bits = line[:_WIDEST].encode("ascii", "replace").translate(_INK)
            filled |= int(bits[::-1] or b"0", 2)
            width = max(width, len(line))
    runs = list(re.finditer("1+", f"{filled:b}"[::-1]))
    if len(runs) != len(layout.names) or width > _WIDEST or "\t" in text:
        return layout
    return layout._replace(delimiter="", spans=tuple(slice(*run.span()) for run in runs))


def split(line: str, delimiter: str, quoted: bool) -> list[str]:
    if delimiter in ("", SPACES):
        return line.split()
    if quoted and len(delimiter) == 1:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    else:
        cells = line.split(delimiter)
    return [cell.strip() for cell in cells]


def _delimiters(line: str) -> list[str]:
    """Candidate delimiters, likeliest first.

    `sacct --delimiter` takes any text, so common symbols count too.
    """
    runs = Counter(_SYMBOLS.findall(line))
    usual = sorted((mark for mark in _USUAL if mark in line), key=line.count, reverse=True)
    others = [run for run, _ in runs.most_common(4) if run != ":" or not re.search(r"[0-9]:[0-9]", line)]
    # Try a delimiter of several symbols, such as "#|#", first if it occurs exactly as often as the commonest
    # usual one, which is then probably just a part of it.
    around = [
        run for run in others if len(set(run)) > 1 and usual and line.count(usual[0]) == line.count(run)
    ]
    found = dict.fromkeys([*around, *usual, *others])
    # A line of a few words without any mark may be the header of a CSV file with one column.
    return [*found, *[","] * (not found and len(line.split()) < 4), SPACES]


def _is_quoted(line: str, delimiter: str) -> bool:
    """Whether cells are quoted, as by spreadsheets. sacct never quotes, but a name may begin with a quote."""
    return delimiter in ",;\t" or (len(delimiter) == 1 and line.lstrip().startswith('"'))


def _refuse_rows_above(lines: Lines, layout: Layout) -> None:
    for number, line in lines:
        if number >= layout.line:
            return
        cells = split(line, layout.delimiter, layout.quoted)
        numeric = sum(cell[:1].isdigit() for cell in cells)
        if len(cells) == len(layout.names) and numeric >= 2 and not _COMMAND.search(line) and line[0] != "#":
            raise InputError(
                f"line {number} looks like a row, but the header comes after it: move the header up"
            )
