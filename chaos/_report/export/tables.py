"""JSON and CSV files."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TextIO

import msgspec


def json_text(result: msgspec.Struct) -> str:
    try:
        encoded = msgspec.json.encode(result)
    except UnicodeEncodeError:  # a name from a command line that is not UTF-8
        import json

        encoded = json.dumps(msgspec.to_builtins(result)).encode()
        return encoded.decode() + "\n"
    return msgspec.json.format(encoded, indent=1).decode() + "\n"


def cell(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula, so that gets a leading apostrophe."""
    if isinstance(value, str):
        value = value.replace("\0", "\\x00")
        return f"'{value}" if value.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r")) else value
    return "" if value is None or value != value else value


def write_csv(file: TextIO, header: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    writer = csv.writer(file)
    writer.writerow(map(cell, header))
    writer.writerows(map(cell, row) for row in rows)


def column_rows(columns: Mapping[str, Any], at_once: int = 50_000) -> Iterable[Iterable[Any]]:
    """The rows of NumPy columns, converted a stretch at a time."""
    for start in range(0, len(next(iter(columns.values()))), at_once):
        yield from zip(
            *(column[start : start + at_once].tolist() for column in columns.values()), strict=True
        )
