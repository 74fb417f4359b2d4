"""Format-specific rules for comparing outputs whose contents come in another order.

The order of a JSON object's keys never matters. Even in a file whose lines may come in any order, a table's
header must stay first, and the lines of a record (as in FASTA) must stay together.
"""

import json
import re
import string
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from chaos._workflow.judging.blobs import Blob, Store, chunks

_MOST_JSON_BYTES = 2**22  # the largest JSON file to parse, since that is done in memory
_JSON_START = re.compile(r'[\[\s]*\{\s*"')  # the start of an object, which may be in an array
_SAMPLE_ROWS = 100
_HEADING = re.compile(rb"[>@]|\{\s*$")  # begins a record of FASTA, FASTQ or indented JSON
_ROW_KEY = re.compile(rb'^(INSERT INTO "[^"]+" VALUES\()\d+,')
_DIGIT = re.compile(rb"\d")


def json_members(blob: Blob) -> Blob | None:
    """A line for each member of a JSON object or array, with all keys sorted. None if it is neither."""
    if blob.size > _MOST_JSON_BYTES or not blob.head(64).lstrip().startswith((b"{", b"[")):
        return None
    try:
        value = json.loads(blob.head(blob.size), object_pairs_hook=_with_distinct_keys)
    except (ValueError, RecursionError):
        return None
    members = [{key: value[key]} for key in sorted(value)] if isinstance(value, dict) else value
    return Store().add([b"".join(f"{json.dumps(one, sort_keys=True)}\n".encode() for one in members)])


def may_be_same_large_json(run: Blob, first: Blob, second: Blob) -> bool:
    """Whether the blobs are JSON that is too large to parse, with the same characters apart from spacing.

    If the baselines' characters differ too, as by a date, only punctuation counts.
    """
    if max(run.size, first.size) <= _MOST_JSON_BYTES or not all(map(_is_one_json_value, (run, first))):
        return False
    ours, one, other = map(_characters, (run, first, second))
    return ours == one if one == other else all(ours[mark] == one[mark] for mark in b'{}[]:,"')


def _is_one_json_value(blob: Blob) -> bool:
    """Whether the blob is one JSON value, and not JSON Lines, as far as its beginning shows."""
    head = blob.head(_MOST_JSON_BYTES).decode("latin-1").lstrip()
    try:
        end = json.JSONDecoder().raw_decode(head)[1]
    except (ValueError, RecursionError):
        end = len(head)
    return bool(_JSON_START.match(head)) and not head[end:].strip()


def _characters(blob: Blob) -> Counter[int]:
    counts: Counter[int] = Counter()
    for chunk in chunks(blob.open()):
        counts.update(chunk.translate(None, string.whitespace.encode()))
    return counts


def _with_distinct_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        raise ValueError("a key comes twice")
    return members


def without_row_keys(dump: Blob) -> Blob | None:
    """An SQL dump without each row's leading integer key. None if the blob is not a dump."""
    if not dump.head(32).startswith(b"BEGIN TRANSACTION;"):
        return None
    return Store().add(_ROW_KEY.sub(rb"\1", line) for line in dump.lines())


def has_moved_header(run: Blob, baseline: Blob) -> bool:
    """Whether the baseline is a table with a header over numeric rows, and the run's first line differs."""
    header, *rows = list(islice(baseline.lines(), _SAMPLE_ROWS)) or [b""]
    is_table = any(
        mark in header and all(row.count(mark) >= header.count(mark) for row in rows) for mark in b",;\t"
    )
    has_header = is_table and not _DIGIT.search(header) and all(map(_DIGIT.search, rows))
    return has_header and next(run.lines(), b"") != header


def has_mixed_records(run: Blob, baseline: Blob, mask: Callable[[bytes], bytes] = bytes) -> bool:
    """Whether the run has the baseline's lines, but shuffled between its multi-line records."""
    # Consecutive heading lines, as in SAM, are a header of the whole file and begin no record.
    if [bool(_HEADING.match(line)) for line in islice(baseline.lines(), 2)] != [True, False]:
        return False
    ours, theirs = (sum(hash(mask(line)) for line in blob.lines()) for blob in (run, baseline))
    if ours != theirs or sum(1 for line in baseline.lines() if _HEADING.match(line)) < 2:
        return False
    return sum(_records(run, mask)) != sum(_records(baseline, mask))


def _records(blob: Blob, mask: Callable[[bytes], bytes]) -> Iterator[int]:
    """Yields a hash of each multi-line record."""
    record = 0
    for line in blob.lines():
        if _HEADING.match(line):
            yield record
            record = 0
        record = hash((record, mask(line)))
    yield record
