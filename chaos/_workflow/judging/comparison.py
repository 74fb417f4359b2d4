"""Compares a run's files with the baseline's: pairs them by name, and each pair by content."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress

from msgspec import Struct, field

from chaos._engine.activity import WrongLine
from chaos._workflow.judging import layouts, lines
from chaos._workflow.judging.blobs import Blob, Store
from chaos._workflow.judging.lines import Difference, Incomparable
from chaos._workflow.judging.noise import Noise
from chaos._workflow.judging.unpacking import joined, unpack

Files = Mapping[str, Blob]
_Names = list[str]
_TOGETHER = "(with any files of like names)"


class Differences(Struct):
    """The result of a comparison. `wrong` and `doubts` hold sentences that begin with a file's name."""

    missing: _Names = field(default_factory=list)
    extra: _Names = field(default_factory=list)
    wrong: list[str] = field(default_factory=list)  # only the first wrong file is compared in full
    # The first wrong file's name, and then those of later files that `is_plainly_same` rejects.
    wrong_files: _Names = field(default_factory=list)
    wrong_lines: dict[str, WrongLine] = field(default_factory=dict)  # those that `wrong` quotes, by file
    doubts: list[str] = field(default_factory=list)  # differences that can be judged neither right nor wrong


def is_plainly_same(ours: Blob, theirs: Blob, is_unordered: bool) -> bool:
    """Fast check for equal contents, apart from packing and, if `is_unordered`, the order of lines.

    It needs no second baseline, and so makes no allowance for noise (see noise.py).
    """
    if ours.digest == theirs.digest:
        return True
    store = Store()
    if (one := unpack(ours, store)) and (other := unpack(theirs, store)):
        return (
            not (one.damage or other.damage)
            and (one.format, one.members.keys()) == (other.format, other.members.keys())
            and all(
                is_plainly_same(one.members[name], other.members[name], is_unordered) for name in one.members
            )
        )
    return (
        is_unordered
        and lines.have_same_lines(ours, theirs)
        and not (layouts.has_moved_header(ours, theirs) or layouts.has_mixed_records(ours, theirs))
    )


class Comparison:
    """Compares a run's files, or an archive's members, with those of its `first` and `second` baseline.

    The second baseline has another seed, clock, job ids and nodes, and so shows which differences are noise.
    Without `reads_contents`, only missing and extra files are looked for.
    """

    def __init__(
        self,
        run: Files,
        first: Files,
        second: Files,
        noise: Noise,
        is_unordered: Callable[[str], bool],
        reads_contents: bool = True,
    ) -> None:
        self._sides, self._noise, self._is_unordered = (run, first, second), noise, is_unordered
        self._reads_contents = reads_contents
        self._found = Differences()

    def differences(self) -> Differences:
        for key, (ours, first, second) in self._groups().items():
            try:
                self._compare_group(key, ours, first, second)
            except Incomparable as doubt:
                self._found.doubts.append(f"{(ours or first)[0]} {doubt}")
        return self._found

    def _groups(self) -> dict[bytes, tuple[_Names, _Names, _Names]]:
        """Groups the names on each side that are equal apart from noise."""
        first, second = (list(map(os.fsencode, files)) for files in self._sides[1:])
        key: Callable[[bytes], bytes] = bytes
        if set(first) != set(second):
            key = exact = self._noise.masker(first, second)
            if Counter(map(exact, first)) != Counter(map(exact, second)):
                key = lambda name: self._noise.masked(exact(name))  # noqa: E731
        groups: dict[bytes, tuple[_Names, _Names, _Names]] = defaultdict(lambda: ([], [], []))
        # The first baseline goes first, so that the groups are in the order of its names.
        for side in (1, 0, 2):
            for name in sorted(self._sides[side]):
                groups[key(os.fsencode(name))][side].append(name)
        return groups

    def _compare_group(self, key: bytes, ours: _Names, first: _Names, second: _Names) -> None:
        """Compares the files whose names are all `key` once their noise is masked."""
        if not (ours or first):  # only the second baseline has it
            return
        if ours and first and second and self._compare_together(key, ours, first, second):
            return
        if len(first) != len(second):
            counts = f"{len(first):,} and {len(second):,}"
            raise Incomparable(
                f"cannot be paired: two runs without faults have {counts} files of such a name"
            )
        if len(first) > 1 or (first and len(ours) > 1):
            ours, first, second = self._paired(ours, first, second)
        self._found.missing += first[len(ours) :]
        self._found.extra += ours[len(first) :]
        for names in zip(ours, first, second, strict=False):
            if not self._reads_contents:
                break
            mine, usual, other = (files[name] for files, name in zip(self._sides, names, strict=True))
            is_unordered = self._is_unordered(names[0]) or self._is_unordered(names[1])
            if not self._found.wrong:
                self._compare(names[0], is_unordered, mine, usual, other)
                if self._found.wrong:
                    self._found.wrong_files.append(names[0])
            elif usual.digest == other.digest and not is_plainly_same(mine, usual, is_unordered):
                self._found.wrong_files.append(names[0])

    def _compare_together(self, key: bytes, *names: _Names) -> bool:
        """Compares a group of files as one text, and returns whether that settles it.

        Where each job, host or day has a file of its own, the same rows may be divided differently. If this
        does not settle it, the files are to be compared in pairs.
        """
        counts = set(map(len, names))
        # Rows may be divided differently only if the sides' numbers of files differ, or the files are named
        # after hosts or dates.
        if counts == {1} or not (len(counts) > 1 or b"<host>" in key or b"<date>" in key):
            return False
        store = Store()
        blobs = [[files[name] for name in own] for files, own in zip(self._sides, names, strict=True)]
        # Joining the files would hide that the run has more or fewer empty ones than the baseline.
        if sum(not blob.size for blob in blobs[0]) != sum(not blob.size for blob in blobs[1]):
            return False
        run, first, second = (joined(own, store) for own in blobs)
        if not run.size:
            return False
        varies_anyway = self._are_shared_out_differently(*blobs[1:])
        is_unordered = varies_anyway or len(counts) > 1 or b"<host>" in key
        try:
            how = lines.difference(run, first, second, self._noise, is_unordered)
        except Incomparable as doubt:
            if is_unordered:
                raise Incomparable(f"{_TOGETHER} {doubt}") from None
            return False
        if how and varies_anyway and self._reads_contents:
            if not self._found.wrong:
                self._found.wrong_files.append(names[0][0])
            self._found.wrong.append(f"{names[0][0]} {_TOGETHER} differs from the baseline's{how.words}")
        return varies_anyway or not how

    def _are_shared_out_differently(self, *sides: list[Blob]) -> bool:
        """Whether the sides split their rows among files differently, beyond a reordering of the files."""
        store = Store()
        texts = [[joined([blob], store) for blob in side] for side in sides]
        lengths = {tuple(sum(1 for _ in text.lines()) for text in side) for side in texts}
        marks = (
            tuple(sorted(lines.unordered_digest(map(self._noise.masked, text.lines())) for text in side))
            for side in texts
        )
        return len(lengths) > 1 and len(set(marks)) > 1

    def _paired(self, *names: _Names) -> tuple[_Names, _Names, _Names]:
        """Reorders names that differ only in noise, so that files with matching contents line up."""
        store = Store()
        texts = [
            {name: joined([files[name]], store) for name in own}
            for files, own in zip(self._sides, names, strict=True)
        ]
        masker = self._noise.masker(
            *((line for blob in own.values() for line in blob.lines()) for own in texts[1:])
        )
        marks = [
            {name: lines.unordered_digest(map(masker, blob.lines())) for name, blob in own.items()}
            for own in texts
        ]
        first, ours = _matched(marks[1], marks[0])
        partners = dict(zip(*_matched(marks[1], marks[2]), strict=True))
        return ours, first, [partners[name] for name in first]

    def _compare(self, name: str, is_unordered: bool, run: Blob, first: Blob, second: Blob) -> None:
        if run.digest == first.digest:
            return
        store = Store()
        if not (theirs := unpack(first, store)) or theirs.damage:
            if how := self._difference(is_unordered, run, first, second):
                self._found.wrong.append(f"{name} differs from the baseline's{how.words}")
                if how.line:
                    self._found.wrong_lines[name] = how.line
            return
        ours, others = unpack(run, store), unpack(second, store)
        if not ours or ours.format != theirs.format or ours.damage:
            why = ours.damage if ours else "it is empty" * (not run.size)
            self._found.wrong.append(f"{name} cannot be read as {theirs.format}{f': {why}' * bool(why)}")
            return
        members = [_named_inside(name, one.members if one else {}) for one in (ours, theirs, others)]
        found = Comparison(
            members[0], members[1], members[2], self._noise, lambda _: is_unordered
        ).differences()
        self._found.wrong += [
            *(f"{member} is missing" for member in found.missing),
            *(f"{member} is not in the baseline's" for member in found.extra),
            *found.wrong,
        ]
        self._found.wrong_lines |= found.wrong_lines
        self._found.doubts += found.doubts

    def _difference(self, is_unordered: bool, *blobs: Blob) -> Difference | None:
        """How the blobs' lines differ, allowing for formats in which order does or does not matter."""

        def are_alike_as(restated: Callable[[Blob], Blob | None]) -> bool:
            with suppress(Incomparable):
                if (one := restated(blobs[1])) and (other := restated(blobs[2])) and (ours := restated(run)):
                    return lines.difference(ours, one, other, self._noise, is_unordered) is None
            return False

        run, first, second = blobs
        if are_alike_as(layouts.json_members):
            return None
        if how := lines.difference(run, first, second, self._noise, is_unordered):
            if is_unordered and are_alike_as(layouts.without_row_keys):
                raise Incomparable("differs only in the keys of its rows, which may just count them as added")
            if layouts.may_be_same_large_json(run, first, second):
                raise Incomparable(
                    "may differ only in spacing or the order of keys, and is too large to parse"
                )
            return how
        if is_unordered and layouts.has_mixed_records(run, first, self._noise.masked):
            return Difference(": it has the same lines, but those of different records are mixed")
        if (
            is_unordered
            and layouts.has_moved_header(run, first)
            and not layouts.has_moved_header(second, first)
        ):
            raise Incomparable("has the baseline's lines, but what seems to be its header is not the first")
        return None


def _named_inside(name: str, members: Files) -> Files:
    return {
        f"{name}/{member.removeprefix('./')}" if member else name: blob for member, blob in members.items()
    }


def _matched(one: dict[str, int], other: dict[str, int]) -> tuple[_Names, _Names]:
    """The names on each side: first those paired by an equal hash, and then the rest."""
    waiting = defaultdict(list)
    for name, mark in reversed(other.items()):
        waiting[mark].append(name)
    pairs = {name: waiting[mark].pop() for name, mark in one.items() if waiting[mark]}
    taken = set(pairs.values())
    return (
        [*pairs, *(name for name in one if name not in pairs)],
        [*pairs.values(), *(name for name in other if name not in taken)],
    )
