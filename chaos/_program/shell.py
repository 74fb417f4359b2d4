"""As much of `sh` as programs use around their commands: lists, pipes, redirections and variables.

A line is run exactly or refused. `sh` may be dash or bash, so where those two differ, it is refused too.
A line runs as a generator. It yields each thing that takes time, and is sent the result.
"""

import copy
import os
import re
from collections.abc import Callable, Generator
from pathlib import Path
from typing import NamedTuple

from chaos._program.shell_syntax import SHELLS_OWN, Simple, TooHard, Word, parse
from chaos._program.shell_words import Expander, assignment_in
from chaos._schedulers.call import NotSimulated

_DEEPEST = 10
_UNIT_S = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400}
_LONGEST_SLEEP_S = 100 * 365 * 86_400
_STREAMS = {"/dev/stdout": "1", "/dev/stderr": "2"}


class Launch(NamedTuple):
    """A command to run."""

    argv: list[str]
    stdin: str
    cwd: Path
    env: dict[str, str]
    is_merged: bool = False  # its output and its errors go to one place, so their order shows


class Result(NamedTuple):
    """How a command or a line ended."""

    code: int = 0
    out: str = ""
    err: str = ""


Steps = Generator[Launch | int, Result, Result]  # an int asks for that many nanoseconds of sleep
_Sink = list[str] | Path | None  # where a stream goes: text that we keep, a file, or nowhere


def run(launch: Launch, real: frozenset[str] = frozenset(), depth: int = 0) -> Steps:
    """Runs shell lines and the simplest commands here. A shell among the `real` gets what is too hard."""
    path, *args = launch.argv or [""]
    folder, name = os.path.split(path)
    if name in ("sh", "bash") and (line := _line_among(args)) is not None and depth < _DEEPEST:
        try:
            commands = parse(line, name == "bash")
        except TooHard as hard:
            if name not in real:
                raise hard.error(line, could_be_real=True) from None
        else:
            shell = _Shell(launch, name, real, lambda inner: run(inner, real, depth + 1))
            try:
                return (yield from shell.run(commands))
            except TooHard as hard:
                raise hard.error(line, could_be_real=False) from None
    if folder not in ("", "/bin", "/usr/bin"):  # a program of the user's own, whatever its name
        return (yield launch)
    if name in ("true", ":", "false"):
        return Result(int(name == "false"))
    if name == "echo" and not _has_echo_options(args):
        return Result(out=" ".join(args[1:]) if args[:1] == ["-n"] else " ".join(args) + "\n")
    if name == "sleep":
        return (yield from _sleep(args))
    return (yield launch)


def _line_among(args: list[str]) -> str | None:
    """The line that a shell with these arguments runs. A login shell's profile is not read."""
    args = args[1:] if args[:1] in (["-l"], ["--login"]) else args
    return args[1] if args[1:] and args[0] in ("-c", "-lc", "-cl") and args[1][:1] not in ("-", "+") else None


def _has_echo_options(args: list[str]) -> bool:
    """Any but a single -n."""
    first = args[1:2] if args[:1] == ["-n"] else args[:1]
    return any(re.fullmatch("-[neE]+", word) for word in first)


def _sleep(args: list[str]) -> Steps:
    spans = [
        re.fullmatch(r"(\+?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|inf(?:inity)?)([smhd]?)", one) for one in args
    ]
    if any(word.startswith(("--", "0x")) for word in args):
        raise NotSimulated(f"sleep {' '.join(args)} is not simulated")
    if not spans or not all(spans):
        return Result(1, err="sleep: invalid time interval\n")
    seconds = sum(float(span[1]) * _UNIT_S[span[2]] for span in spans if span)
    return (yield round(min(seconds, _LONGEST_SLEEP_S) * 1e9))


class _Input:
    """What commands can read. We cannot see how much a command takes, so only one may be offered it."""

    def __init__(self, text: str) -> None:
        self.text, self._reader = text, ""

    def give_to(self, name: str) -> None:
        if self.text and self._reader:
            raise TooHard(f"both {self._reader} and {name}, which could share one input")
        self._reader = name


class _Shell:
    """One shell's folder and variables."""

    def __init__(
        self, launch: Launch, name: str, real: frozenset[str], run_command: Callable[[Launch], Steps]
    ) -> None:
        self._launch, self._name, self._run_command = launch, name, run_command
        self._readers = real | {"sh", "bash", "sbatch", "condor_submit"}
        self._cwd = Path(os.path.normpath(launch.cwd))
        self._variables = launch.env | {"PWD": str(self._cwd), "?": "0"}
        self._exported = {*launch.env, "PWD"}
        self._has_exited = False
        self._own_error = 1 if name == "bash" else 2  # the exit code when the shell cannot do a thing

    def run(self, commands: list[Simple]) -> Steps:
        out: list[str] = []
        err = out if self._launch.is_merged else []
        stdin, piped, skipping = _Input(self._launch.stdin), list[str](), False
        for command, following in zip(commands, [*commands[1:], Simple(";")], strict=False):
            if command.after != "|":
                skipping = command.after == ("||" if self._variables["?"] == "0" else "&&")
            if skipping:
                continue
            source, piped = _Input("".join(piped)) if command.after == "|" else stdin, []
            shell = self._subshell() if "|" in (command.after, following.after) else self
            code = yield from shell._run_simple(
                command, source, piped if following.after == "|" else out, err
            )
            if following.after != "|":
                self._variables["?"] = str(code)
            if self._has_exited:
                break
        return Result(int(self._variables["?"]), "".join(out), "" if err is out else "".join(err))

    def _subshell(self) -> "_Shell":
        """Each command of a pipeline has its own, so what it changes does not last."""
        shell = copy.copy(self)
        shell._variables, shell._exported = dict(self._variables), set(self._exported)
        return shell

    def _expander(self, more: dict[str, str] | None = None) -> Expander:
        return Expander(self._variables | (more or {}), self._cwd, self._name == "bash")

    def _run_simple(
        self, command: Simple, stdin: _Input, out: _Sink, err: _Sink
    ) -> Generator[Launch | int, Result, int]:
        words, assigned = list(command.words), dict[str, str]()
        while words and (assignment := assignment_in(words[0])):
            assigned[assignment[0]] = self._expander(assigned).text(assignment[1])
            del words[0]
        argv = self._arguments(words)
        name = argv[0] if argv else ""
        is_special = name in ("export", "exit", ":")  # dash keeps their variables, and exits if they fail
        if name in SHELLS_OWN or (assigned and (is_special or name == "cd")):
            raise TooHard(repr(name))
        sinks = {"1": out, "2": err}
        try:
            stdin = self._redirect(command, sinks) or stdin
        except (OSError, ValueError) as error:
            if is_special or not argv:
                raise TooHard("a redirection that fails") from None
            result = Result(self._own_error, err=f"{self._name}: {error}\n")
        else:
            if not argv or name in ("cd", "exit", "export"):
                self._variables |= assigned
                result = self._run_own(name, argv[1:])
            else:
                result = yield from self._run_other(argv, assigned, stdin, sinks["1"] is sinks["2"])
        return self._write(result, sinks)

    def _arguments(self, words: list[Word]) -> list[str]:
        expander, argv = self._expander(), list[str]()
        for word in words:
            if argv[:1] == ["export"] and (assignment := assignment_in(word)):
                argv.append(f"{assignment[0]}={expander.text(assignment[1])}")
            else:
                argv += expander.fields(word)
        return argv

    def _run_other(self, argv: list[str], assigned: dict[str, str], stdin: _Input, is_merged: bool) -> Steps:
        if argv[0] == "echo" and self._name == "sh":
            if _has_echo_options(argv[1:]) or any(re.search(r"\\[\\abcefnrtv0-7]", word) for word in argv):
                raise TooHard("an echo that dash and bash print differently")
        elif os.path.basename(argv[0]) in self._readers:
            stdin.give_to(argv[0])
        env = {name: value for name, value in self._variables.items() if name in self._exported} | assigned
        result = yield from self._run_command(Launch(argv, stdin.text, self._cwd, env, is_merged))
        return result if result.code >= 0 else result._replace(code=128 - result.code)

    def _run_own(self, name: str, args: list[str]) -> Result:
        if name == "export" and args and all(word.partition("=")[0].isidentifier() for word in args):
            for variable, equals, value in (word.partition("=") for word in args):
                self._exported.add(variable)
                self._variables |= {variable: value} if equals else {}
        elif name == "exit" and re.fullmatch("[0-9]{1,9}", " ".join(args or "0")):
            self._has_exited = True
            return Result(int(args[0] if args else self._variables["?"]) % 256)
        elif name == "cd" and not args[1:] and "CDPATH" not in self._variables:
            return self._change_folder(args[0] if args else self._variables.get("HOME", "-"))
        elif name:
            raise TooHard(repr(" ".join((name, *args))))
        return Result()

    def _change_folder(self, name: str) -> Result:
        folder = Path(os.path.normpath(self._cwd / name))
        if name.startswith(("-", "//")) or os.path.isdir(folder) != os.path.isdir(self._cwd / name):
            raise TooHard(repr(f"cd {name}"))
        if not (os.path.isdir(folder) and os.access(folder, os.X_OK)):
            return Result(self._own_error, err=f"{self._name}: cd: can't cd to {name}\n")
        self._variables |= {"OLDPWD": str(self._cwd), "PWD": str(folder)}
        self._cwd = folder
        return Result()

    def _redirect(self, command: Simple, sinks: dict[str, _Sink]) -> _Input | None:
        """Opens the files before the command runs, as a shell does. Returns its input, if that is changed."""
        expander, source, opened = self._expander(), None, set[Path]()
        for symbol, word in command.redirections:
            target = expander.text(word)
            path = self._cwd / target
            if symbol == "<<":
                source = _Input(target)
            elif ">&" in symbol:
                sinks["2" if symbol[-1] == "1" else "1"] = sinks[symbol[-1]]
            elif expander.fields(word) != [target]:
                raise TooHard(f"the redirection to {target!r}")
            elif symbol != "<":
                sink = self._open(path, symbol.endswith(">>"), sinks, opened)
                sinks |= dict.fromkeys({"&": "12", "2": "2"}.get(symbol[0], "1"), sink)
            elif target != os.devnull and os.path.exists(path) and not path.is_file():
                raise TooHard(f"the redirection from {target!r}")
            else:
                opened.add(path)
                source = _Input(path.read_bytes().decode("utf-8", "surrogateescape"))
        return source

    def _open(self, path: Path, appends: bool, sinks: dict[str, _Sink], opened: set[Path]) -> _Sink:
        if str(path) == os.devnull:
            return None
        if str(path) in _STREAMS and not isinstance(sinks[_STREAMS[str(path)]], Path):
            return sinks[_STREAMS[str(path)]]
        is_device = os.path.exists(path) and not (path.is_file() or path.is_dir())
        if is_device or (path in opened and not appends) or str(path).startswith(("/dev/std", "/dev/fd/")):
            raise TooHard(f"the redirection to {path.name!r}")
        opened.add(path)
        path.open("a" if appends else "w").close()
        return path

    def _write(self, result: Result, sinks: dict[str, _Sink]) -> int:
        for sink, text in ((sinks["1"], result.out), (sinks["2"], result.err)):
            if isinstance(sink, list):
                sink.append(text)
            elif sink is not None and text:
                try:
                    with sink.open("ab") as file:
                        file.write(text.encode("utf-8", "surrogateescape"))
                except OSError as error:
                    raise TooHard(f"a write to {sink.name!r} that fails ({error.strerror})") from None
        return result.code
