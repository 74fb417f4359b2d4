"""Compares a file with the two baselines' line by line, in bounded memory, and shows the first difference.

`run` is the judged run's file, and `first` and `second` are the baselines'. A line is "unsteady" if the two
baselines differ in it by more than noise (see noise.py), so that a difference there proves nothing.
"""

import difflib
import hashlib
import heapq
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby, islice, zip_longest
from typing import NamedTuple

from chaos._engine.activity import WrongLine
from chaos._secrets import hider
from chaos._workflow.judging import gaps
from chaos._workflow.judging.blobs import Blob, Store, chunks
from chaos._workflow.judging.noise import Likeness, Noise, common_length

_SORT_BYTES = 2**25  # the memory for one chunk of the external sort
_MOST_UNSTEADY = 10_000  # with more sorts of unsteady line than this, every line counts as unsteady
# For showing a difference: how many lines are compared from there on, how many of each side's are shown, and
# how much of each line.
_WINDOW, _SHOWN_LINES, _SHOWN_COLUMNS = 30, 3, 100
# Text such as "took 3.2s". Faults change durations even where both baselines agree, so a difference in one
# is only a doubt.
_DURATION = re.compile(
    rb"(?i)(elapsed|took|duration|runtime|wall.?time|seconds)\w*\W*[\d.:hms]+"
    rb"|[\d.]+ ?(m?s|secs?|seconds|min|minutes)\b"
)
_Key = Callable[[bytes], bytes]


class Incomparable(Exception):
    """An output cannot be judged right or wrong. The message is a phrase that follows the output's name."""


class Difference(NamedTuple):
    """How a file differs."""

    words: str  # a phrase that follows "differs from the baseline's"
    line: WrongLine | None = None


class Miscount(NamedTuple):
    """A line that occurs more or less often than in the baseline."""

    line: str
    times: int
    expected: int


def unordered_digest(lines: Iterable[bytes]) -> int:
    """A hash of the lines that does not depend on their order."""
    return sum(int.from_bytes(hashlib.blake2b(line, digest_size=12).digest()) for line in lines)


def have_same_lines(one: Blob, other: Blob) -> bool:
    return one.size == other.size and unordered_digest(one.lines()) == unordered_digest(other.lines())


def difference(run: Blob, first: Blob, second: Blob, noise: Noise, is_unordered: bool) -> Difference | None:
    """The first real difference, or None."""
    if not run.size:
        return Difference(": it is empty")
    if not (is_text(first) and is_text(run)):
        return _of_bytes(run, first, second, noise)
    unsteady = None if is_unordered else _unsteady(first, second, noise)
    if unsteady is None or unsteady:  # the baselines' own order may differ
        in_order = _sorted_alike(run, first, second, noise)
        left = _unsteady(*in_order[1:], noise)
        # Compare in sorted order if order does not matter, or if sorting makes the two baselines agree.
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
    gone, new = _first_change(ours, one, other, noise)
    shown = "".join(f"\n  {sign} {line}" for sign, lines in (("-", gone), ("+", new)) for line in lines)
    if is_unordered:
        return Difference(f":{shown}")
    place = f" at line {number + 1:,}"
    if ours and one and _is_only_reordered(run, first, second, noise):
        if one[0] != other[0]:  # the lines may be events in order of time, or of job id
            raise Incomparable("differs only in the order of lines that hold dates, ids or hosts")
        place += ", but only in the order of its lines (if any order will do, list it in system.once)"
    elif len(gone) == 1 and new:
        return Difference(f"{place}:{shown}", WrongLine(number + 1, gone[0], new[0]))
    return Difference(f"{place}:{shown}")


def miscounts(run: Blob, first: Blob, second: Blob, noise: Noise) -> Iterator[Miscount]:
    """Yields the lines whose count in the run lies outside the range of the two baselines' counts."""
    keys = [bytes] if have_same_lines(first, second) else [bytes, *_keys(first, second, noise)]
    key = next((key for key in keys if _differ_only_in_counts(first, second, key)), None)
    if key is None:
        raise Incomparable("holds other lines in each run without faults")
    for (ours, *theirs), lines in _counted((run, first, second), key):
        if not min(theirs) <= ours <= max(theirs):
            # Show the baseline's form of a line that the run has too seldom, and else the run's.
            yield Miscount(_shown(lines[ours < theirs[0]]), ours, theirs[0])


def _differ_only_in_counts(first: Blob, second: Blob, key: _Key) -> bool:
    """Whether the baselines have the same lines under `key`. Unmasked lines may differ in their counts."""
    if unordered_digest(map(key, first.lines())) == unordered_digest(map(key, second.lines())):
        return True
    return key is bytes and all(all(counts) for counts, _ in _counted((first, second), key))


def _counted(blobs: Sequence[Blob], key: _Key) -> Iterator[tuple[list[int], list[bytes]]]:
    """For each line that any blob has: how often each blob has it, and in what form."""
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
    """Functions that mask the noise in a single line, the more exact one first."""
    masker = noise.masker(first.lines(), second.lines())
    return [masker, lambda line: noise.masked(masker(line))]


def _sorted_alike(run: Blob, first: Blob, second: Blob, noise: Noise) -> tuple[Blob, Blob, Blob]:
    """Sorts the three blobs by their lines without noise, so that matching lines line up."""
    key: _Key = bytes
    if not have_same_lines(first, second):
        exact = _keys(first, second, noise)[0]
        key = lambda line: noise.masked(masked := exact(line)) + masked  # noqa: E731
    return _sorted(run, key), _sorted(first, key), _sorted(second, key)


def _sorted(blob: Blob, key: _Key) -> Blob:
    """An external merge sort. A last line without a line end is marked, since it may have been truncated."""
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
        if (size := size + len(line) + 64) > _SORT_BYTES:  # 64: Python's overhead for each line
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
    """The line with 0 in place of each number. Lines that differ only in numbers are of one "sort"."""
    return re.sub(rb"[\d.-]+", b"0", line)


def _unsteady(first: Blob, second: Blob, noise: Noise) -> set[int] | None:
    """The "unsteady" sorts of line: those in which the two baselines differ by more than noise.

    None if the baselines differ in their number of lines.
    """
    found: set[int] = set()
    for one, other in () if first.digest == second.digest else zip_longest(first.lines(), second.lines()):
        if one is None or other is None:
            return None
        if len(found) < _MOST_UNSTEADY and noise.likeness(other, one, other):
            found.add(hash(_sort_of(one)))
    return found


def _first_difference(run: Blob, first: Blob, second: Blob, noise: Noise, unsteady: set[int]) -> int | None:
    """The index of the first line that really differs, or None.

    A difference in an `unsteady` sort of line is only a doubt, since the baselines may agree there by chance.
    """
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


def _of_bytes(run: Blob, first: Blob, second: Blob, noise: Noise) -> Difference | None:
    """Compares binary files, in which only dates and names written as text can be recognised as noise."""
    if (unsteady := _unsteady(first, second, noise)) == set():
        if _first_difference(run, first, second, noise, unsteady) is None:
            return None
    else:
        # The baselines differ, so only plain damage counts: a file that is much shorter than both (by 1% if
        # their sizes agree, else by half), or one of the same size that differs where they agree.
        is_short = run.size < min(first.size, second.size) * (0.99 if first.size == second.size else 0.5)
        is_as_long = run.size == first.size == second.size
        if not (is_short or (is_as_long and _differs_far_from_noise(run, first, second))):
            raise Incomparable("is binary, and differs between runs without faults too")
    if run.size != first.size:
        return Difference(f": it has {run.size:,} bytes, and not {first.size:,}")
    place = 0
    for ours, theirs in zip(chunks(run.open()), chunks(first.open()), strict=True):
        if ours != theirs:
            place += common_length(ours, theirs)
            break
        place += len(ours)
    return Difference(f" from byte {place:,} on")


def _differs_far_from_noise(run: Blob, first: Blob, second: Blob) -> bool:
    """Whether the run differs in a 64-byte block, though the baselines agree in it and in both neighbours."""
    files = [blob.open() for blob in (run, first, second)]
    # `steady` counts the blocks in a row in which the baselines agree. The file's start counts as one.
    steady, is_suspect = 1, False
    while (blocks := [file.read(64) for file in files])[0]:
        steady = steady + 1 if blocks[1] == blocks[2] else 0
        if is_suspect and steady:
            return True
        is_suspect = steady > 1 and blocks[0] != blocks[1]
    return is_suspect


def _first_change(
    run: list[bytes], first: list[bytes], second: list[bytes], noise: Noise
) -> tuple[list[str], list[str]]:
    """The baseline's lines that are gone, and the run's that are in their place, as they are to be shown."""
    pairs = list(zip(first, second, strict=True))
    alike = [
        next((one for one, other in pairs if not noise.likeness(line, one, other)), line) for line in run
    ]
    changes = difflib.SequenceMatcher(None, first, alike, autojunk=False).get_opcodes()
    _, start, end, our_start, our_end = next((one for one in changes if one[0] != "equal"), changes[0])
    gone, new = first[start:end], run[our_start:our_end]
    column = common_length(gone[0], new[0]) if gone and new else 0
    usual, actual = (
        [_shown(line, column) for line in lines[:_SHOWN_LINES]] + ["..."] * (len(lines) > _SHOWN_LINES)
        for lines in (gone, new)
    )
    if new and not new[-1].endswith(b"\n") and (not gone or gone[-1].endswith(b"\n")):
        actual[-1] += " (no line end)"
    return usual, actual


def _shown(line: bytes, column: int = 0) -> str:
    """The part of a line around that column."""
    text = hider()(line.rstrip(b"\n").decode("utf-8", "replace"))
    start = max(min(column, len(text)) - _SHOWN_COLUMNS // 2, 0)
    return (
        "..." * (start > 0)
        + text[start : start + _SHOWN_COLUMNS]
        + "..." * (len(text) > start + _SHOWN_COLUMNS)
    )
