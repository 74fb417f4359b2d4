"""Gives readers a file's text: its first lines, for detecting the format, and then all of it in chunks."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

from chaos import _limits
from chaos._errors import InputError
from chaos._text import read_pieces

Lines = Sequence[tuple[int, str]]  # each with its number
_TOP_LINES = 200
_LONGEST_HEADER = 2**14
# "$ ", "me@host:~$ ", "[me@host ~]$ ", "(base) me@host % ", "bash-5.1$ ", "PS C:\Users\me> "
_PROMPT = re.compile(
    r"(?:\(\S+\) )?(?:[$%>]|\[?[\w.-]+@[\w.-]+(?:[: ][^\s$#%>,;|]*)? ?[$#%>]|[a-z]*sh-[0-9.]+[$#]"
    r"|(?:PS )?[A-Z]:\\[^>]*>)(?: |$)"
)
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[a-zA-Z]")


class Source:
    """A file that is read only once, so that it may be a pipe. Only `whole` loads all of it into memory."""

    def __init__(self, path: Path) -> None:
        self._rest = read_pieces(path, _limits.TABLE_BYTES)
        self.start = "".join(islice(self._rest, 4))  # whole lines: a few megabytes, or all of a small file
        if not self.start or self.start.isspace():
            raise InputError("is empty")
        filled = (pair for pair in numbered(self.start) if pair[1].strip() and not is_prompt(pair[1]))
        # The first lines that could be a header or a row.
        self.top: Lines = [(number, line[:_LONGEST_HEADER]) for number, line in islice(filled, _TOP_LINES)]

    def pieces(self) -> Iterator[str]:
        return chain([self.start], self._rest)

    def whole(self) -> str:
        """All the text. It is kept, so the pieces can still be read afterwards."""
        pieces, size = [self.start], len(self.start)
        for piece in self._rest:
            pieces.append(piece)
            if (size := size + len(piece)) > _limits.WORKLOAD_BYTES:
                raise InputError(
                    f"is larger than the limit of {_limits.WORKLOAD_BYTES:,} bytes for its format"
                )
        self.start = "".join(pieces)
        return self.start


def numbered(text: str) -> Iterator[tuple[int, str]]:
    """Yields each line with its number, from 1. It is lazy, to avoid a second copy of a large text."""
    return enumerate((line[0] for line in re.finditer("(?m)^.*$", text)), 1)


def is_prompt(line: str) -> bool:
    """Whether the line is a shell's prompt, in colour or not, or a code fence copied from a chat."""
    return line.startswith("```") or bool(_PROMPT.match(_COLOUR.sub("", line[:300])))
