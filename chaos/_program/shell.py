"""As much of `sh` as programs use around their commands: lists, pipes, redirections and variables.

A line runs as a generator. It yields each thing that takes time, and is sent the result.
"""

import glob
import os
import re
from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import NamedTuple

from chaos._schedulers.call import NotSimulated
from chaos._units import parse_duration

_TOKEN = re.compile(
    r"""(?:[ \t]|\\\n)*(?:\#[^\n]*|(&&|\|\||[|;\n]|2>&1|1?>&2|[12&]?>>?|<)"""
    r"""|((?:[^\s'"\\|&;<>()`]|\\.|'[^']*'|"(?:[^"\\`]|\\.)*")+))""",
    re.DOTALL,
)
_PIECE = re.compile(r"""'([^']*)'|"((?:[^"\\]|\\.)*)"|\\(.)|([^'"\\]+)""", re.DOTALL)
_VARIABLE = re.compile(r"\\([$\"`\\])|\$(?:([A-Za-z_]\w*|\?)|\{(\w+)\}|([({]))")
_HERE_DOCUMENT = re.compile(
    r"""<<-?[ \t]*(['"]?)(\w+)\1([^\n]*)\n(.*?)^\t*\2$\n?""", re.DOTALL | re.MULTILINE
)
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_KEYWORDS = {"if", "for", "while", "until", "case", "function", "{", "!", "[["}
# No program has these names, so allowing one could not help.
_KEYWORDS |= {"set", "source", ".", "exec", "eval", "unset", "trap", "ulimit", "umask", "command"}
_DEEPEST = 10


class Launch(NamedTuple):
    argv: list[str]
    stdin: str
    cwd: Path
    env: dict[str, str]


class Result(NamedTuple):
    code: int = 0
    out: str = ""
    err: str = ""


Steps = Generator[Launch | int, Result, Result]  # an int asks for that many nanoseconds of sleep


@dataclass
class _Simple:
    after: str  # the operator before it
    words: list[str] = field(default_factory=list)
    redirections: list[tuple[str, str]] = field(default_factory=list)


def run(launch: Launch, real_shells: frozenset[str] = frozenset(), depth: int = 0) -> Steps:
    """Runs shell lines and a shell's own commands here. `real_shells` get the lines that are too hard."""
    name, *args = launch.argv or [""]
    name = PurePath(name).name
    if name in ("sh", "bash") and args[1:] and args[0] in ("-c", "-lc") and depth < _DEEPEST:
        try:
            commands = _parse(args[1])
        except NotSimulated:
            if name not in real_shells:
                raise
        else:
            return (yield from _Shell(launch, lambda inner: run(inner, real_shells, depth + 1)).run(commands))
    if name in ("true", ":", "false"):
        return Result(int(name == "false"))
    if name == "echo" and args[:1] != ["-e"]:
        return Result(out=" ".join(args[1:]) if args[:1] == ["-n"] else " ".join(args) + "\n")
    if name == "sleep":
        try:
            return (yield sum(map(parse_duration, args or [""])))
        except ValueError:
            return Result(1, err="sleep: invalid time interval\n")
    return (yield launch)


def _too_hard(what: str, line: str) -> NotSimulated:
    return NotSimulated(
        f"the shell line {line!r} holds {what}, which is not simulated; "
        "to run it for real, add 'sh' to system.allow"
    )


def _parse(line: str) -> list[_Simple]:
    text, position, commands = _HERE_DOCUMENT.sub(_as_word, line), 0, [_Simple(";")]
    pending = ""
    while found := _TOKEN.match(text, position):
        position, symbol, word, current = found.end(), found[1], found[2], commands[-1]
        if word and re.search(
            r"\$[(\d@*#!]|\$\{(?![A-Za-z_]\w*\})",
            re.sub(r"""'[^']*'|\\.|("(?:[^"\\]|\\.)*")""", r"\1", word).replace("\\$", ""),
        ):
            raise _too_hard(repr(word), line)
        if pending and not word:
            break
        if word and pending:
            current.redirections.append((pending, word))
            pending = ""
        elif word:
            if word in _KEYWORDS and not current.words:
                raise _too_hard(repr(word), line)
            current.words.append(word)
        elif symbol in ("&&", "||", "|", ";") or (symbol == "\n" and current.words):
            commands.append(_Simple(symbol))
        elif symbol and symbol != "\n":
            current.redirections += [(symbol, "")] * (">&" in symbol)
            pending = "" if ">&" in symbol else symbol
    if pending or text[position:].strip():
        raise _too_hard(repr(pending or text[position:].strip()[0]), line)
    return [command for command in commands if command.words or command.redirections]


def _as_word(found: re.Match[str]) -> str:
    """A here-document becomes a redirection from a word, marked by a leading NUL."""
    body = found[4]
    quoted = "'" + body.replace("'", "'\\''") + "'" if found[1] else '"' + body.replace('"', '\\"') + '"'
    return f"< '\0'{quoted}{found[3]}\n"


class _Shell:
    def __init__(self, launch: Launch, run_command: Callable[[Launch], Steps]) -> None:
        self._cwd, self._env, self._stdin = launch.cwd, dict(launch.env), launch.stdin
        self._env["PWD"] = os.path.normpath(self._cwd)
        self._run_command = run_command
        self._code = 0

    def run(self, commands: list[_Simple]) -> Steps:
        out, err, piped, skipping = "", "", "", False
        for command, following in zip(commands, [*commands[1:], _Simple(";")], strict=False):
            if command.after != "|":
                skipping = command.after == ("&&" if self._code else "||")
            if skipping:
                continue
            result = yield from self._run_simple(command, piped if command.after == "|" else self._stdin)
            self._code, piped, err = result.code, result.out, err + result.err
            out += "" if following.after == "|" else piped
            if command.words[:1] == ["exit"]:
                break
        return Result(self._code, out, err)

    def _run_simple(self, command: _Simple, stdin: str) -> Steps:
        words, env = list(command.words), dict(self._env)
        exports = words[:1] == ["export"] and words.pop(0)
        while words and (exports or _ASSIGNMENT.match(words[0])):
            name, equals, value = self._expand(words.pop(0), split=False)[0].partition("=")
            env |= {name: value} if equals else {}
        argv = [part for word in words for part in self._expand(word)]
        targets = [(symbol, self._expand(word, split=False)[0]) for symbol, word in command.redirections]
        try:
            for symbol, target in targets:
                if symbol == "<":
                    stdin = target[1:] if target[:1] == "\0" else self._read(target)
            if argv[:1] in ([], ["cd"], ["exit"]):
                result = self._run_own(argv, env)
            else:
                result = yield from self._run_command(Launch(argv, stdin, self._cwd, env))
            return self._redirect(result, targets)
        except (OSError, ValueError) as error:
            return Result(2, err=f"sh: {error}\n")

    def _run_own(self, argv: list[str], env: dict[str, str]) -> Result:
        if not argv:
            self._env = env
        elif argv[0] == "exit":
            return Result(int(argv[1]) % 256 if argv[1:] else self._code)
        elif (folder := self._cwd / (argv[1] if argv[1:] else env.get("HOME", ""))).is_dir():
            self._cwd, self._env["PWD"] = folder, os.path.normpath(folder)
        else:
            return Result(2, err=f"sh: cd: can't cd to {folder}\n")
        return Result()

    def _read(self, name: str) -> str:
        return "" if name == os.devnull else (self._cwd / name).read_text("utf-8", "surrogateescape")

    def _redirect(self, result: Result, targets: list[tuple[str, str]]) -> Result:
        sinks: dict[str, str | Path] = {"1": "out", "2": "err"}
        for symbol, target in targets:
            if ">&" in symbol:
                sinks["2" if symbol[-1] == "1" else "1"] = sinks[symbol[-1]]
            elif symbol != "<":
                (self._cwd / target).open("a" if ">>" in symbol else "w").close()
                sinks |= dict.fromkeys({"&": "12", "2": "2"}.get(symbol[0], "1"), self._cwd / target)
        kept = {"out": "", "err": ""}
        for sink, text in ((sinks["1"], result.out), (sinks["2"], result.err)):
            if isinstance(sink, str):
                kept[sink] += text
            else:
                with sink.open("a", encoding="utf-8", errors="surrogateescape") as file:
                    file.write(text)
        return Result(result.code, kept["out"], kept["err"])

    def _expand(self, word: str, *, split: bool = True) -> list[str]:
        parts, quoted = [""], False
        for found in _PIECE.finditer(re.sub(r"^~(?=/|$)", "${HOME}", word)):
            if found[4] is None:
                parts[-1] += (
                    self._substitute(found[2]) if found[2] else found[1] or (found[3] or "").strip("\n")
                )
                quoted = True
            else:
                first, *more = (
                    re.split(r"\s+", self._substitute(found[4])) if split else [self._substitute(found[4])]
                )
                parts[-1:] = [parts[-1] + first, *more]
        if quoted or not split:
            return parts
        return [name for part in parts if part for name in self._matches(part) or [part]]

    def _matches(self, pattern: str) -> list[str]:
        return (
            sorted(glob.glob(pattern, root_dir=self._cwd))
            if glob.has_magic(pattern) and "\0" not in pattern
            else []
        )

    def _substitute(self, text: str) -> str:
        def value(found: re.Match[str]) -> str:
            name = found[2] or found[3]
            return found[1] or (
                str(self._code) if name == "?" else self._env.get(name, "") if name else found[0]
            )

        return _VARIABLE.sub(value, text)
