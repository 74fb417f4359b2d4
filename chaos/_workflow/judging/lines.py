"""Compares a file with the two baselines' line by line, in bounded memory, and shows the first difference."""

import difflib
import hashlib
import heapq
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby, islice, zip_longest
from typing import NamedTuple

from chaos._secrets import hider
from chaos._workflow.judging import gaps
from chaos._workflow.judging.blobs import Blob, Store, chunks
from chaos._workflow.judging.noise import Likeness, Noise, common_length

_SORT_BYTES = 2**25  # of memory, for one sorted run
_MOST_UNSTEADY = 10_000  # sorts of line; with more than that, any line may be one
_WINDOW, _SHOWN_LINES, _SHOWN_COLUMNS = 30, 3, 100
# Faults change how long things take, which a second baseline cannot show.
_DURATION = re.compile(
    rb"(?i)(elapsed|took|duration|runtime|wall.?time|seconds)\w*\W*[\d.:hms]+"
    rb"|[\d.]+ ?(m?s|secs?|seconds|min|minutes)\b"
)
_Key = Callable[[bytes], bytes]


class Incomparable(Exception):
    """Nobody can tell whether an output is right. The message goes on from its name."""


class Miscount(NamedTuple):
    """A line that does not come as often as in the baseline."""

    line: str
    times: int
    expected: int


def unordered_digest(lines: Iterable[bytes]) -> int:
    """The same for the same lines in any order."""
    return sum(int.from_bytes(hashlib.blake2b(line, digest_size=12).digest()) for line in lines)


def have_same_lines(one: Blob, other: Blob) -> bool:
    return one.size == other.size and unordered_digest(one.lines()) == unordered_digest(other.lines())


def difference(run: Blob, first: Blob, second: Blob, noise: Noise, is_unordered: bool) -> str | None:
    """The first real difference, in words that go on from "differs from the baseline's"."""
    if not run.size:
        return ": it is empty"
    if not (is_text(first) and is_text(run)):
        return _of_bytes(run, first, second, noise)
    unsteady = None if is_unordered else _unsteady(first, second, noise)
    if unsteady is None or unsteady:  # the baselines' own order may differ
        in_order = _sorted_alike(run, first, second, noise)
        left = _unsteady(*in_order[1:], noise)
        if is_unordered or left == set():
            (run, first, second), unsteady, is_unordered = in_order, left, True
    if unsteady is None:
        raise Incomparable("has a different number of lines in each run without faults")
    try:
        number = _first_difference(run, first, second, noise, unsteady)
    except Incomparable:
        if is_unordered:
            run, first, second = (_sorted(one, partial(gaps.sort_key, noise)) for one in (run, first, second))
        if (number := gaps.first_gap(run, first, second, noise)) is None:
            raise
    if number is None:
        return None
    ours, one, other = (list(islice(blob.lines(), number, number + _WINDOW)) for blob in (run, first, second))
    place = "" if is_unordered else f" at line {number + 1:,}"
    if not is_unordered and ours and one and _is_only_reordered(run, first, second, noise):
        if one[0] != other[0]:  # it may be a list of events, or in order of job ids
            raise Incomparable("differs only in the order of lines that hold dates, ids or hosts")
        place += ", but only in the order of its lines (if any order will do, list it in system.once)"
    return f"{place}:{_diff(ours, one, other, noise)}"


def miscounts(run: Blob, first: Blob, second: Blob, noise: Noise) -> Iterator[Miscount]:
    """A line that the two baselines do not have equally often, as after a race, may come as in either."""
    keys = [bytes] if have_same_lines(first, second) else [bytes, *_keys(first, second, noise)]
    key = next((key for key in keys if _differ_only_in_counts(first, second, key)), None)
    if key is None:
        raise Incomparable("holds other lines in each run without faults")
    for (ours, *theirs), lines in _counted((run, first, second), key):
        if not min(theirs) <= ours <= max(theirs):
            yield Miscount(_shown(lines[ours < theirs[0]]), ours, theirs[0])


def _differ_only_in_counts(first: Blob, second: Blob, key: _Key) -> bool:
    if unordered_digest(map(key, first.lines())) == unordered_digest(map(key, second.lines())):
        return True
    return key is bytes and all(all(counts) for counts, _ in _counted((first, second), key))


def _counted(blobs: Sequence[Blob], key: _Key) -> Iterator[tuple[list[int], list[bytes]]]:
    """For each line that any of them has: how often each has it, and in what form."""
    merged = heapq.merge(*(_keyed(_sorted(blob, key), key, place) for place, blob in enumerate(blobs)))
    for _, alike in groupby(merged, lambda entry: entry[0]):
        counts, lines = [0] * len(blobs), [b""] * len(blobs)
        for _, place, line in alike:
            counts[place], lines[place] = counts[place] + 1, line
        yield counts, lines


def is_text(blob: Blob) -> bool:
    return b"\0" not in blob.head(8192)


def _keyed(blob: Blob, key: _Key, place: int) -> Iterator[tuple[bytes, int, bytes]]:
    return ((key(line), place, line) for line in blob.lines())


def _keys(first: Blob, second: Blob, noise: Noise) -> list[_Key]:
    """Ways to set noise aside in a line by itself, the more exact one first."""
    masker = noise.masker(first.lines(), second.lines())
    return [masker, lambda line: noise.masked(masker(line))]


def _sorted_alike(run: Blob, first: Blob, second: Blob, noise: Noise) -> tuple[Blob, Blob, Blob]:
    """In an order that noise has no part in, so that like lines come to the same place."""
    key: _Key = bytes
    if not have_same_lines(first, second):
        exact = _keys(first, second, noise)[0]
        key = lambda line: noise.masked(masked := exact(line)) + masked  # noqa: E731
    return _sorted(run, key), _sorted(first, key), _sorted(second, key)


def _sorted(blob: Blob, key: _Key) -> Blob:
    """An external merge sort. A last line with no end is marked, since it may have been cut."""
    store, runs, lines = Store(), [], blob.lines()
    while batch := [line if line.endswith(b"\n") else line + b" (no line end)\n" for line in _batch(lines)]:
        runs.append(store.add([b"".join(sorted(batch, key=key))]))
    if len(runs) == 1:
        return runs[0]
    merged = heapq.merge(*(one.open() for one in runs), key=key)
    return store.add(iter(lambda: b"".join(_batch(merged)), b""))


def _batch(lines: Iterator[bytes]) -> Iterator[bytes]:
    size = 0
    for line in lines:
        yield line
        if (size := size + len(line) + 64) > _SORT_BYTES:  # Python's own bytes for each
            return


def _is_only_reordered(run: Blob, first: Blob, second: Blob, noise: Noise) -> bool:
    if first.digest == second.digest:
        return have_same_lines(run, first)
    if sum(1 for _ in run.lines()) != sum(1 for _ in first.lines()):  # Speed: masking is slow
        return False
    key: _Key = noise.masked
    if all(key(ours) == key(one) for ours, one in zip(run.lines(), first.lines(), strict=True)):
        key = noise.masker(first.lines(), second.lines())  # what differs may be data that looks like noise
    return len({unordered_digest(map(key, blob.lines())) for blob in (run, first)}) == 1


def _sort_of(line: bytes) -> bytes:
    return re.sub(rb"[\d.-]+", b"0", line)


def _unsteady(first: Blob, second: Blob, noise: Noise) -> set[int] | None:
    """The sorts of line in which the baselines differ by more than noise. None if their lengths differ."""
    found: set[int] = set()
    for one, other in () if first.digest == second.digest else zip_longest(first.lines(), second.lines()):
        if one is None or other is None:
            return None
        if len(found) < _MOST_UNSTEADY and noise.likeness(other, one, other):
            found.add(hash(_sort_of(one)))
    return found


def _first_difference(run: Blob, first: Blob, second: Blob, noise: Noise, unsteady: set[int]) -> int | None:
    """Its index. In a sort of line that is `unsteady`, the baselines may also agree by chance."""
    doubt = None
    for number, (line, one, other) in enumerate(zip_longest(run.lines(), first.lines(), second.lines())):
        if line == one:
            continue
        if line is None or one is None:
            return number
        if not (likeness := noise.likeness(line, one, other)):
            continue
        if likeness is Likeness.UNKNOWN or len(unsteady) >= _MOST_UNSTEADY or hash(_sort_of(one)) in unsteady:
            doubt = doubt or f"differs between runs without faults too, in lines such as `{_shown(one)}`"
        elif not noise.likeness(*(_DURATION.sub(b"0", text) for text in (line, one, other))):
            doubt = doubt or f"differs only in what may be a time that the run took, as in `{_shown(line)}`"
        else:
            return number
    if doubt:
        raise Incomparable(doubt)
    return None


def _of_bytes(run: Blob, first: Blob, second: Blob, noise: Noise) -> str | None:
    """Only dates and names that are written out can be recognised in a binary file."""
    if (unsteady := _unsteady(first, second, noise)) == set():
        if _first_difference(run, first, second, noise, unsteady) is None:
            return None
    else:
        is_short = run.size < min(first.size, second.size) * (0.99 if first.size == second.size else 0.5)
        is_as_long = run.size == first.size == second.size
        if not (is_short or (is_as_long and _differs_far_from_noise(run, first, second))):
            raise Incomparable("is binary, and differs between runs without faults too")
    if run.size != first.size:
        return f": it has {run.size:,} bytes, and not {first.size:,}"
    place = 0
    for ours, theirs in zip(chunks(run.open()), chunks(first.open()), strict=True):
        if ours != theirs:
            place += common_length(ours, theirs)
            break
        place += len(ours)
    return f" from byte {place:,} on"


def _differs_far_from_noise(run: Blob, first: Blob, second: Blob) -> bool:
    """Whether it differs in a block in which the baselines agree, as they do in those on either side."""
    files = [blob.open() for blob in (run, first, second)]
    steady, is_suspect = 1, False
    while (blocks := [file.read(64) for file in files])[0]:
        steady = steady + 1 if blocks[1] == blocks[2] else 0
        if is_suspect and steady:
            return True
        is_suspect = steady > 1 and blocks[0] != blocks[1]
    return is_suspect


def _diff(run: list[bytes], first: list[bytes], second: list[bytes], noise: Noise) -> str:
    """The first change, with - for the baseline's lines and + for the run's."""
    pairs = list(zip(first, second, strict=True))
    alike = [
        next((one for one, other in pairs if not noise.likeness(line, one, other)), line) for line in run
    ]
    changes = difflib.SequenceMatcher(None, first, alike, autojunk=False).get_opcodes()
    _, start, end, our_start, our_end = next((one for one in changes if one[0] != "equal"), changes[0])
    gone, new = first[start:end], run[our_start:our_end]
    column = common_length(gone[0], new[0]) if gone and new else 0
    shown = []
    for sign, lines in (("-", gone), ("+", new)):
        shown += [f"{sign} {_shown(line, column)}" for line in lines[:_SHOWN_LINES]]
        shown += [f"{sign} ..."] * (len(lines) > _SHOWN_LINES)
    if new and not new[-1].endswith(b"\n") and (not gone or gone[-1].endswith(b"\n")):
        shown[-1] += " (no line end)"
    return "".join(f"\n  {line}" for line in shown)


def _shown(line: bytes, column: int = 0) -> str:
    """The part of a line around that column."""
    text = hider()(line.rstrip(b"\n").decode("utf-8", "replace"))
    start = max(min(column, len(text)) - _SHOWN_COLUMNS // 2, 0)
    return (
        "..." * (start > 0)
        + text[start : start + _SHOWN_COLUMNS]
        + "..." * (len(text) > start + _SHOWN_COLUMNS)
    )
