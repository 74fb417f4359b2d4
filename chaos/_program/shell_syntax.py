"""Takes a shell line apart. It accepts only what shell.py runs exactly as the real shell would."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from chaos._schedulers.call import NotSimulated

_TOKEN = re.compile(
    r"""(?:[ \t]|\\\n)*(?:\#[^\n]*|(&&|\|\||[|;\n]|(?:2>&1|1?>&2)(?![^\s|&;<>])|[12&]?>>?|<<-?|<)"""
    r"""|((?:[^ \t\n'"\\|&;<>()`]|\\.|'[^']*'|"(?:[^"\\`]|\\.)*")+))""",
    re.DOTALL,
)
_QUOTING = re.compile(r"""'([^']*)'|"((?:[^"\\]|\\.)*)"|\\(.)|([^'"\\]+)""", re.DOTALL)
_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
ASSIGNMENT = re.compile(rf"({_NAME})=")
# No program has these names, so allowing one could not help.
SHELLS_OWN = {"if", "for", "while", "until", "case", "select", "function", "time", "{", "!", "[[", "coproc"}
SHELLS_OWN |= {"set", "source", ".", "exec", "eval", "unset", "trap", "ulimit", "umask", "command", "type"}
SHELLS_OWN |= {"read", "wait", "shift", "return", "local", "declare", "readonly", "alias", "pushd", "popd"}
# Variables that a shell gives values of its own, and those that change what it does.
_SPECIAL = re.compile(
    r"_|BASH\w*|E?UID|GROUPS|(HOST|OS|MACH)TYPE|HOSTNAME|IFS|LINENO|OPTIND|PIPESTATUS|PPID|PS\d|S?RANDOM"
    r"|SECONDS|EPOCH\w+|SHELLOPTS|SHLVL|CDPATH|GLOBIGNORE"
)
_BRACES = re.compile(r"\{.*(,|\.\.).*\}", re.DOTALL)


class Piece(NamedTuple):
    """Part of a word: plain text, or the name of a variable."""

    text: str
    is_quoted: bool
    is_variable: bool = False


Word = list[Piece]


@dataclass
class Simple:
    """One command, with its redirections. That of a here-document is "<<", and its word is the body."""

    after: str  # the operator before it
    words: list[Word] = field(default_factory=list)
    redirections: list[tuple[str, Word]] = field(default_factory=list)

    @property
    def is_empty(self) -> bool:
        return not (self.words or self.redirections)


class TooHard(Exception):
    """Names what a line holds that is not simulated."""

    def error(self, line: str, could_be_real: bool) -> NotSimulated:
        real = ", or to run it for real add 'sh' to system.allow" if could_be_real else ""
        return NotSimulated(
            f'the shell line {line!r} holds {self}, which is not simulated; use kind = "workflow"{real}'
        )


def parse(line: str, is_bash: bool) -> list[Simple]:
    """Raises TooHard."""
    position, commands, pending = 0, [Simple(";")], ""
    documents: list[tuple[str, str, Word]] = []  # that begin after this line: operator, delimiter and body
    while found := _TOKEN.match(line, position):
        position, symbol, text, current = found.end(), found[1], found[2], commands[-1]
        if text and text.isdecimal() and line[position : position + 1] in ("<", ">"):
            raise TooHard(f"a redirection of descriptor {text}")
        if (pending and not text) or (symbol in ("&>", "&>>") and not is_bash):
            raise TooHard(repr(pending or symbol))
        if text == "\\\n":
            continue
        if text and pending.startswith("<<"):
            documents.append((pending, text, []))
            current.redirections.append(("<<", documents[-1][2]))
        elif text and pending:
            current.redirections.append((pending, _word(text)))
        elif text:
            if text in SHELLS_OWN and not current.words:
                raise TooHard(repr(text))
            current.words.append(_word(text))
        elif symbol == "\n":
            position = _read_documents(line, position, documents)
            commands += [] if current.is_empty else [Simple(";")]
        elif symbol in ("&&", "||", "|", ";"):
            if current.is_empty:
                raise TooHard(f"{symbol!r} with no command before it")
            commands.append(Simple(symbol))
        elif symbol and ">&" in symbol:
            current.redirections.append((symbol, []))
        pending = symbol if symbol and symbol[-1] in "<>-" else ""
    if rest := pending or line[position:].strip(" \t")[:1] or (documents and "<<"):
        raise TooHard(repr(rest))
    if commands[-1].is_empty and commands[-1].after != ";":
        raise TooHard(f"{commands[-1].after!r} with no command after it")
    return [command for command in commands if not command.is_empty]


def _read_documents(line: str, position: int, documents: list[tuple[str, str, Word]]) -> int:
    """Fills in the bodies, and returns where the commands go on."""
    while documents:
        operator, delimiter, body = documents.pop(0)
        plain, tabs = re.sub(r"""['"\\]""", "", delimiter), r"\t*" if operator == "<<-" else ""
        end = re.compile(rf"^{tabs}{re.escape(plain)}$\n?", re.MULTILINE).search(line, position)
        if end is None:
            raise TooHard(f"a here-document with no {plain!r} at its end")
        text, position = line[position : end.start()], end.end()
        if plain == delimiter and (text.endswith("\\\n") or (tabs and "\\\n" in text)):
            raise TooHard("a here-document whose lines are joined")
        text = re.sub(f"(?m)^{tabs}", "", text)
        body += [Piece(text, True)] if plain != delimiter else _with_variables(text, True, "$`\\")
    return position


def _word(text: str) -> Word:
    word: Word = []
    for found in _QUOTING.finditer(text):
        single, double, escaped, bare = found.groups()
        if bare is not None:
            following = text[found.end() : found.end() + 2]
            if (bare.endswith("$") and following) or ("$" in bare and following == "\\\n"):
                raise TooHard(repr(text))
            word += _with_variables(bare, False, "")
        elif double is not None:
            word += [Piece("", True), *_with_variables(double, True, '$`"\\')]
        elif escaped != "\n":
            word.append(Piece(single if escaped is None else escaped, True))
    bare = "".join("x" if piece.is_quoted or piece.is_variable else piece.text for piece in word)
    assignment = ASSIGNMENT.match(bare)
    if _BRACES.search(bare) or re.match("~[^/]", bare) or (assignment and _SPECIAL.fullmatch(assignment[1])):
        raise TooHard(repr(text))
    if assignment and re.search(":~|^~[^/]", bare[assignment.end() :]):
        raise TooHard(repr(text))
    return word


def _with_variables(text: str, is_quoted: bool, escapable: str) -> Word:
    """Splits text into its variables and what lies between them."""
    pattern = rf"\\(.)|\$(?:({_NAME}|\?)|\{{({_NAME})\}})|(\$[\w({{\[@*#!$\\-]|`)|([^\\$`]+|.)"
    word: Word = []
    for found in re.finditer(pattern, text, re.DOTALL):
        name = found[2] or found[3]
        if found[4] or (name and (_SPECIAL.fullmatch(name) or text.startswith("\\\n", found.end()))):
            raise TooHard(repr(found[0]))
        if name:
            word.append(Piece(name, is_quoted, is_variable=True))
        elif found[1] != "\n":
            word.append(Piece(found[1] if found[1] and found[1] in escapable else found[0], is_quoted))
    return word
