"""Expands a shell's words: the home folder, variables, splitting at blanks, and patterns of files."""

import glob
import re
from collections.abc import Mapping
from pathlib import Path

from chaos._program.shell_syntax import ASSIGNMENT, Piece, TooHard, Word

_Field = list[tuple[str, bool]]  # stretches of text, and whether each is quoted


class Expander:
    """`variables` includes "?"."""

    def __init__(self, variables: Mapping[str, str], cwd: Path, is_bash: bool) -> None:
        self._variables, self._cwd, self._is_bash = variables, cwd, is_bash

    def text(self, word: Word) -> str:
        """As one piece of text, which is how an assignment's value is taken."""
        return "".join(map(self._value, self._with_home(word)))

    def fields(self, word: Word) -> list[str]:
        """As the arguments of a command."""
        if (parts := assignment_in(word)) and _starts_at_home(parts[1]):
            raise TooHard("'~' after '=' in an argument")  # shells differ
        fields: list[_Field] = [[]]
        for piece in self._with_home(word):
            value = self._value(piece)
            first, *more = re.split("[ \t\n]+", value) if not piece.is_quoted else [value]
            fields[-1] += [(first, piece.is_quoted)] if first or piece.is_quoted else []
            fields += [[(text, False)] if text else [] for text in more]
        return [name for field in fields if field for name in self._matches(field)]

    def _value(self, piece: Piece) -> str:
        if (
            piece.is_variable
            and piece.text in ("PATH", "SHELL", "TERM")
            and piece.text not in self._variables
        ):
            raise TooHard(f"${piece.text}, whose value the shell would make up")
        return self._variables.get(piece.text, "") if piece.is_variable else piece.text

    def _with_home(self, word: Word) -> Word:
        if not _starts_at_home(word):
            return word
        if not self._variables.get("HOME"):
            raise TooHard("'~', with no HOME")
        return [Piece(self._variables["HOME"], True), word[0]._replace(text=word[0].text[1:]), *word[1:]]

    def _matches(self, field: _Field) -> list[str]:
        plain = "".join(text for text, _ in field)
        bare = "".join("\0" * bool(text) if is_quoted else text for text, is_quoted in field)
        if not re.search(r"[*?]|\[.*\]", bare, re.DOTALL):
            return [plain]
        pattern = "".join(glob.escape(text) if is_quoted else text for text, is_quoted in field)
        if re.search(r"\\|\[\^|\[:|\[[^]]*\0.*\]", bare) or re.search(r"(^|/)\.\.?[*?\[]|//", pattern):
            raise TooHard(f"the pattern {plain!r}")  # shells differ
        names = sorted(glob.glob(pattern, root_dir=self._cwd))
        if self._collates() and names != sorted(names, key=lambda name: re.sub(r"[\W_]", "", name).lower()):
            raise TooHard(f"the pattern {plain!r}, whose order depends on the locale")
        return names or [plain]

    def _collates(self) -> bool:
        locale = next(filter(None, map(self._variables.get, ("LC_ALL", "LC_COLLATE", "LANG"))), "C")
        return self._is_bash and locale.partition(".")[0] not in ("C", "POSIX")


def assignment_in(word: Word) -> tuple[str, Word] | None:
    """The name and the value, if the word has that form."""
    found = word and not (word[0].is_quoted or word[0].is_variable) and ASSIGNMENT.match(word[0].text)
    if not found:
        return None
    rest = word[0].text[found.end() :]
    return found[1], [*([Piece(rest, False)] if rest else []), *word[1:]]


def _starts_at_home(word: Word) -> bool:
    return bool(word) and not word[0].is_quoted and word[0].text.startswith("~")
