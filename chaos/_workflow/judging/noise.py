"""Recognises noise: text that varies between any two runs, such as dates, job ids and host names.

Two baselines with different seeds, clocks, job ids and nodes show where an output has noise. The patterns
here only classify the words in those places. So a date that both baselines share is data, and is compared
like any other word. A made-up word is a randomly generated one, such as a UUID or a name from `mktemp`.
"""

import enum
import os
import re
import string
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property

_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)(?:[a-z]{0,4}(?:y|ber|ch|il|e|st))?"
_WEEKDAY = r"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)(?:[a-z]{0,3}day)?"
_TIME = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AP]M)?Z?"
_DATE = "|".join(
    (
        r"20\d\d([-/_.]?)[01]\d\1[0-3]\d(?:[T_ .-]?[0-2]\d(?:[:_.h-]?[0-5]\d){1,2}(?:[.,]\d+)?)?Z?",
        r"\d\d?[-/.]\d\d?[-/.]20\d\d|\d\d/\d\d/\d\d",
        rf"(?:{_WEEKDAY},? +)?(?:{_MONTH} +\d\d?|\d\d?[ /-]{_MONTH})"
        rf"(?:,?[ /-]20\d\d)?(?:[ :]{_TIME})?(?: UTC)?(?: 20\d\d)?",
        rf"\d\d?{_MONTH}(?:20)?\d\d|20\d\d[-_]?{_MONTH}[-_]?\d\d",
        _TIME,
        r"[0-2]\dh[0-5]\d(?:m(?:[0-5]\ds?)?)?",
        r"[12]\d{9}(?:\d{3}){0,3}(?:\.\d+)?",  # a Unix time, in s, ms, us or ns
        _WEEKDAY,
        _MONTH,
    )
)
_MADE_UP = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|tmp\.[A-Za-z0-9]{10}|tmp[a-z0-9_]{8}"
_DIGITS = re.compile(rb"\d+")
_IS_USUAL_HOST = re.compile(rb"node\d{3,}").fullmatch
_FOLDED = r"\[\d+(?:[,-]\d+)+\]"  # the numbers of a list of hosts, as in node[001-004,007]
_FIRST_OF_FOLDED = re.compile(rb"\[(\d+).*")
_IS_YEAR = re.compile(rb"20\d\d").fullmatch
# A checksum in hex. The lookahead excludes a UUID without dashes.
_IS_HASH = re.compile(rb"(?![0-9a-f]{12}4[0-9a-f]{3}[89ab][0-9a-f]{15}$)[0-9a-f]{32,}").fullmatch
_NAMES_A_FILE = re.compile(rb" +[^ -]").match  # a file name after a hash, as in a list of checksums
_STARS = re.compile(rb"[_-]*\*[*_-]*")  # a run of masked words, with the dashes that join them
_FIELD_END = re.compile(rb"[\s,;|]")
# Matches the text before a number that is an identifier: a label, or the start of a name such as "out.4711".
_NAMES_A_NUMBER = re.compile(
    rb"(?i)(?:(?:id|token|nonce|session|run|process|port|tmp|temp|time|stamp)[\"' :=#]+|[a-z]\d*[._-])$"
).search
_ALPHANUMERIC = (string.ascii_letters + string.digits).encode()
# Added to the second baseline's job ids; it changes each digit, but not the length.
ID_SHIFT = 6_347
PID_SHIFT = 7  # added to the second baseline's process ids
_MOST_WORDS = 500_000  # if a baseline has more distinct words, `masker` falls back on `masked`
_LONGEST_MADE_UP = 64


class Likeness(enum.IntEnum):
    """How a line compares with the baseline's. For a line of several words, the greatest value counts."""

    SAME = 0  # apart from dates, ids, hosts and temporary names
    UNKNOWN = 1  # it differs where the baselines also differ, but not in known noise: a random result, say
    DIFFERENT = 2


def _tokenizer(hosts: Iterable[str]) -> Callable[[bytes], list[bytes]]:
    """Splits a line into words and what stands between them. A whole date, UUID or host is one word."""
    stems = {"node", *(host.rstrip(string.digits) for host in hosts)} - {""}
    host = rf"(?:{'|'.join(map(re.escape, sorted(stems, key=len, reverse=True)))})(?:{_FOLDED}|\d*)"
    pattern = rf"(?s)(?:{_DATE}|{_MADE_UP}|{host})(?![A-Za-z0-9])|[A-Za-z0-9]+|[ \t]+|."
    find = re.compile(os.fsencode(pattern)).finditer
    return lambda line: [found[0] for found in find(line)]


_tokens = _tokenizer(())


def common_length(one: bytes, other: bytes) -> int:
    """The length of the common prefix."""
    unlike = (place for place, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(unlike, min(len(one), len(other)))


class Noise:
    """Recognises noise in the runs that have these job ids, and these hosts besides `node001` onwards."""

    def __init__(self, job_ids: Iterable[int] = (), hosts: Collection[str] = ()) -> None:
        self._job_ids = {b"%d" % number for number in job_ids}
        self._hosts = {os.fsencode(host) for host in hosts}
        self._tokens = _tokenizer(hosts)

    # Speed: these two patterns are slow to compile, so that is left to their first use.

    @cached_property
    def _is_date(self) -> Callable[[bytes], object]:
        return re.compile(_DATE.encode()).fullmatch

    @cached_property
    def _is_made_up(self) -> Callable[[bytes], object]:
        return re.compile(_MADE_UP.encode()).fullmatch

    def likeness(self, line: bytes, first: bytes, second: bytes) -> Likeness:
        """How a run's line compares with the lines that the two baselines have in its place."""
        if line == first:
            return Likeness.SAME
        ours, one, other = map(self._tokens, (line, first, second))
        if b"[" in line + first + second and any(map(self._is_folded, ours + one + other)):
            ours, one, other = map(self._with_lists_as_one, (ours, one, other))
        if len(ours) == len(one) == len(other):
            places = (place for place, token in enumerate(one) if ours[place] != token)
            found = (self._of_token(ours[place], other[place], one, place) for place in places)
            return max(found, default=Likeness.SAME)
        if self.masked(line) == self.masked(first) == self.masked(second) and first != second:
            return Likeness.SAME
        return self._of_middles(*map(self.masked, (line, first, second)))

    def _with_lists_as_one(self, tokens: list[bytes]) -> list[bytes]:
        """Merges hosts that commas join, since Slurm writes two nodes as `cn[01-02]` or as `cn01,gpu01`."""
        kept: list[bytes] = []
        for token in tokens:
            goes_on = kept[1:] and kept[-1] == b"," and self._is_host(kept[-2]) and self._is_host(token)
            kept.pop() if goes_on else kept.append(token)
        return kept

    def _of_token(self, ours: bytes, other: bytes, baseline: list[bytes], place: int) -> Likeness:
        """Compares the word at `place` in the first `baseline`'s line with `ours`, the run's word there.

        `other` is the second baseline's word. If the baselines differ there in no known sort of noise, the
        few tokens before and after it may still show that it is an id or a checksum.
        """
        one = baseline[place]
        if self._is_host(one) and self._is_host(ours):  # the baselines may have shared a node by chance
            return Likeness.SAME
        if one == other:
            return Likeness.DIFFERENT
        if (mask := self._mask(one)) == self._mask(other):
            return Likeness.SAME if self._mask(ours) == mask else Likeness.DIFFERENT
        before, after = (
            b"".join(baseline[max(place - 5, 0) : place]),
            b"".join(baseline[place + 1 : place + 3]),
        )
        if one.isdigit() and other.isdigit() and ours.isdigit():
            # Linux's process ids have at most 7 digits.
            is_pid = len(other) < 8 and len(one) < 8 and int(other) - int(one) == PID_SHIFT
            is_known = bool(is_pid or _NAMES_A_NUMBER(before) or (_IS_YEAR(one) and _IS_YEAR(other)))
        elif _IS_HASH(one):  # it may be the hash of a result that holds a date
            is_known = bool(len(ours) == len(one) and (_NAMES_A_NUMBER(before) or _NAMES_A_FILE(after)))
        else:
            is_known = _are_made_up(one, other) and len(ours) == len(one)
        return Likeness.SAME if is_known else Likeness.UNKNOWN

    @staticmethod
    def _of_middles(line: bytes, first: bytes, second: bytes) -> Likeness:
        """Compares what lies between the common prefix and suffix, for lines with unequal token counts."""
        if first == second:
            return Likeness.DIFFERENT
        start = first[: common_length(first, second)].rstrip(_ALPHANUMERIC)
        shared = common_length(first[len(start) :][::-1], second[len(start) :][::-1])
        end = first[len(first) - shared :].lstrip(_ALPHANUMERIC)
        if not (line.startswith(start) and line.endswith(end)):
            return Likeness.DIFFERENT
        ours, one, other = (text[len(start) : len(text) - len(end)] for text in (line, first, second))
        is_name = len(ours) == len(one) and not _FIELD_END.search(ours + one) and _are_made_up(one, other)
        return Likeness.SAME if is_name else Likeness.UNKNOWN

    def masked(self, line: bytes) -> bytes:
        """The line with a placeholder for all that looks like a date, job id, host or temporary name."""
        return b"".join(map(self._mask, self._tokens(line)))

    def is_in(self, name: str) -> bool:
        """Whether the name holds noise, for which `masked` puts a placeholder such as <date>."""
        return b"<" in self.masked(os.fsencode(name))

    def masker(self, first: Iterable[bytes], second: Iterable[bytes]) -> Callable[[bytes], bytes]:
        """Given the baselines' lines, a function that masks just the words that they do not both have.

        Unlike `likeness`, it needs no lines to be paired. A word counts with its column, so that a row's
        number is not taken for the job id beside it.
        """
        vocabularies: list[set[int]] = [set(), set()]
        for vocabulary, lines in zip(vocabularies, (first, second), strict=True):
            for line in lines:
                vocabulary.update(map(hash, self._in_columns(line)))
                if len(vocabulary) > _MOST_WORDS:
                    return self.masked
        shared = vocabularies[0] & vocabularies[1]

        def mask(column: int, token: bytes) -> bytes:
            if not token[:1].isalnum() or self._is_host(token):
                return self._mask(token)
            if hash((column, token)) in shared:
                return token
            return known if (known := self._mask(token)) != token else b"*"

        return lambda line: _STARS.sub(b"*", b"".join(mask(*one) for one in self._in_columns(line)))

    def displaced(self, pattern: str) -> list[str]:
        """Adapts an output's glob that spells out a date, job id or host to the second baseline.

        Returns two forms: one with shifted job ids and `*` for dates and hosts, and one with `*` for all
        digits too.
        """

        def moved(token: bytes) -> bytes:
            if token.isdigit() and (shifted := b"%d" % (int(token) + ID_SHIFT)) in self._job_ids:
                return shifted
            return b"*" if self._mask(token) in (b"<date>", b"<host>") else token

        near = b"".join(map(moved, self._tokens(os.fsencode(pattern))))
        return [os.fsdecode(near), os.fsdecode(_DIGITS.sub(b"*", near))]

    def _in_columns(self, line: bytes) -> Iterator[tuple[int, bytes]]:
        column = 0
        for token in self._tokens(line.lstrip(b" ")):
            column += bool(_FIELD_END.match(token))
            yield column, token

    def _is_host(self, token: bytes) -> bool:
        """Whether the token is a host's name, or a folded list of hosts."""
        name = _FIRST_OF_FOLDED.sub(rb"\1", token) if token.endswith(b"]") else token
        return name in self._hosts or bool(_IS_USUAL_HOST(name))

    def _is_folded(self, token: bytes) -> bool:
        return token.endswith(b"]") and self._is_host(token)

    def _mask(self, token: bytes) -> bytes:
        if not token[:1].isalnum():
            return b" " if token[:1] == b" " else token
        if self._is_host(token):
            return b"<host>"
        if self._is_date(token):
            return b"<date>"
        if self._is_made_up(token):
            return b"<name>"
        return _DIGITS.sub(self._mask_number, token)

    def _mask_number(self, digits: re.Match[bytes]) -> bytes:
        if digits[0].lstrip(b"0") in self._job_ids:
            return b"<id>"
        return b"<date>" if self._is_date(digits[0]) else digits[0]


def differ_by_chance(one: bytes, other: bytes, in_numbers_too: bool) -> bool:
    """Whether two masked texts are the same except for made-up words."""
    ours, theirs = _tokens(one), _tokens(other)
    return len(ours) == len(theirs) and all(
        a == b or _are_made_up(a, b) or (in_numbers_too and a.isdigit() and b.isdigit())
        for a, b in zip(ours, theirs, strict=True)
    )


def _are_made_up(one: bytes, other: bytes) -> bool:
    """Whether the two words could be results of one `mktemp`, or two hashes. Words and numbers cannot."""
    if len(one) != len(other) or len(one) > _LONGEST_MADE_UP:
        return False
    pairs = [pair for pair in zip(one, other, strict=True) if pair[0] != pair[1]]
    varying = bytes(byte for pair in pairs for byte in pair)
    # At least three positions must differ. Those after the first must hold at least two of: digits,
    # lower-case letters and upper-case letters.
    sorts = sum(bool(re.search(sort, varying[2:])) for sort in (rb"\d", rb"[a-z]", rb"[A-Z]"))
    return len(pairs) >= 3 and sorts > 1
