"""A text's lines, and which of them a terminal left there."""

import re
from collections.abc import Iterator
from itertools import chain, islice

_CHUNK = 2**20
_HEAD_LINES = 200
_LONGEST_HEADER = 2**14
# "$ ", "me@host:~$ ", "[me@host ~]$ ", "(base) me@host % ", "bash-5.1$ ", "PS C:\Users\me> "
_PROMPT = re.compile(
    r"(?:\(\S+\) )?(?:[$%>]|\[?[\w.-]+@[\w.-]+(?:[: ][^\s$#%>,;|]*)? ?[$#%>]|[a-z]*sh-[0-9.]+[$#]"
    r"|(?:PS )?[A-Z]:\\[^>]*>)(?: |$)"
)
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[a-zA-Z]")


def each_line(text: str, start: int = 0) -> Iterator[str]:
    """Splits a piece at a time, so that a large file is not held twice."""

    def pieces(start: int) -> Iterator[list[str]]:
        while (end := text.find("\n", start + _CHUNK)) >= 0:
            yield text[start:end].split("\n")
            start = end + 1
        yield text[start:].split("\n")

    return chain.from_iterable(pieces(start))


def head(text: str) -> list[tuple[int, str]]:
    """The first lines that could be a header or a row, with their numbers."""
    lines = enumerate(each_line(text), 1)
    filled = ((number, line) for number, line in lines if line.strip() and not is_prompt(line))
    return [(number, line[:_LONGEST_HEADER]) for number, line in islice(filled, _HEAD_LINES)]


def is_prompt(line: str) -> bool:
    """A shell's prompt, in colour or not, or the fence that comes along with text copied from a chat."""
    return line.startswith("```") or bool(_PROMPT.match(_COLOUR.sub("", line[:300])))
