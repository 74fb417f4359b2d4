"""Writes JSON and CSV files, and formats long tables quickly from their columns."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterable, Sequence
from typing import Any, TextIO, TypeAlias

import msgspec

from chaos._engine.outcome import Coded
from chaos._numpy import NDArray, np

# One part of every row, as `format_rows` in _core/base/row_text.pyx explains: constant bytes, an array of
# numbers, or texts with each row's index into them.
Field: TypeAlias = "bytes | NDArray[Any] | tuple[list[bytes], NDArray[Any]]"
_NEEDS_QUOTES = re.compile('[",\r\n]')
_ROWS_AT_ONCE = 4096  # few enough for their text to stay in the processor's cache


def json_text(result: msgspec.Struct) -> str:
    try:
        encoded = msgspec.json.encode(result)
    except UnicodeEncodeError:  # a name from a command line that is not UTF-8
        import json

        encoded = json.dumps(msgspec.to_builtins(result)).encode()
        return encoded.decode() + "\n"
    return msgspec.json.format(encoded, indent=1).decode() + "\n"


def cell(value: Any) -> Any:
    """The value for a CSV cell. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    if isinstance(value, str):
        value = value.replace("\0", "\\x00")
        return f"'{value}" if value.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r")) else value
    return "" if value is None or value != value else value  # only NaN differs from itself


def write_csv(file: TextIO, header: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    writer = csv.writer(file)
    writer.writerow(map(cell, header))
    writer.writerows(map(cell, row) for row in rows)


def csv_text(rows: Sequence[dict[str, Any]]) -> str:
    """The rows as CSV. They may differ in their columns, and columns of long text come last."""
    header = list(dict.fromkeys(name for row in rows for name in row))
    header.sort(key=lambda name: name in ("violated", "digest", "error"))
    write_csv(text := io.StringIO(), header, (map(row.get, header) for row in rows))
    return text.getvalue()


def write_columns(file: TextIO, columns: Sequence[Any]) -> None:
    """Adds rows to a CSV file. A column is an array, a `Coded` one, or one value for every row."""

    def texts(values: Iterable[Any]) -> list[bytes]:
        quoted = (_quoted(str(cell(value))) for value in values)
        return [text.encode("utf-8", "backslashreplace") for text in quoted]

    fields: list[Field] = []
    for column in columns:
        if isinstance(column, Coded):
            fields.append((texts(column.values), column.codes.astype(np.int64)))
        elif not isinstance(column, np.ndarray):
            fields += texts([column])
        elif column.dtype.kind in "if":
            fields.append(np.ascontiguousarray(column, f"{column.dtype.kind}8"))
        else:
            fields.append((texts(column.tolist()), np.arange(len(column))))
        fields.append(b",")
    count = next(len(column) for column in columns if isinstance(column, np.ndarray))
    write_rows(file, [*fields[:-1], b"\r\n"], count)


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def write_rows(file: TextIO, fields: list[Field], count: int) -> None:
    """Writes `count` rows, each the concatenation of its fields, as `format_rows` does."""
    from chaos._core.base.row_text import format_rows

    file.flush()
    for start in range(0, count, _ROWS_AT_ONCE):
        rows = slice(start, min(start + _ROWS_AT_ONCE, count))
        file.buffer.write(format_rows(only_rows(fields, rows), rows.stop - start))


def only_rows(fields: list[Field], rows: slice | NDArray[np.int64]) -> list[Field]:
    """The fields cut down to those rows. Constant bytes, and the texts that rows index, stay whole."""
    return [
        one if isinstance(one, bytes) else (one[0], one[1][rows]) if isinstance(one, tuple) else one[rows]
        for one in fields
    ]
