"""Parsers for command-line options, in Slurm's style (GNU getopt_long) and HTCondor's (single dashes).

argparse is not used, since it cannot mimic optional values, error messages and exit codes of the real
commands.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from chaos._schedulers.call import Call, Failed, NotSimulated


def refuse_option(command: str, option: str) -> NotSimulated:
    return NotSimulated(f"{command}: the option {option} is not simulated, so any answer would be a guess")


class HelpRequested(Exception):
    """The command is asked for its `version`, `help` or `usage`, and does nothing else."""


class Options(dict[str, str]):
    """The last value of each option that was given. A switch has an empty one."""

    def __init__(self) -> None:
        super().__init__()
        self.given: list[tuple[str, str]] = []  # in order, with repeats

    def add(self, name: str, value: str) -> None:
        self[name] = value
        self.given.append((name, value))

    def listed(self, name: str) -> list[str]:
        """The members of the option's comma-separated value."""
        return [member.strip() for member in self.get(name, "").split(",") if member.strip()]


class _Option(NamedTuple):
    """One option of a command, as `GnuOptions` declares it."""

    name: str
    takes: str  # "=": a required value; "?": an optional value, which must be attached; "": no value
    is_simulated: bool = True


class GnuOptions:
    """A parser for all the options that a real command has, each declared by one word in `spec`.

    `t,time=` has two names and takes a value; it is known by its last name. `exclusive?` may have a value
    attached. `!bb=` is real, but not simulated. A repeat replaces the value, except for the options in
    `adding`, whose lists add up. A long name may be abbreviated, as long as it stays unambiguous.

    A mistake in the options exits with `code`. With `hints`, its message also points to --help.
    """

    def __init__(self, spec: str, *, adding: Collection[str] = (), code: int = 1, hints: bool = True) -> None:
        self._adding, self._code, self._hints = adding, code, hints
        self._options: dict[str, _Option] = {}
        for word in spec.split():
            names = word.strip("!=?").split(",")
            option = _Option(names[-1], word[-1] if word[-1] in "=?" else "", word[0] != "!")
            self._options |= {f"-{name}" if len(name) == 1 else f"--{name}": option for name in names}

    def parse(
        self,
        command: str,
        words: Sequence[str],
        ignored: Sequence[str] = (),
        *,
        stop_at_operand: bool = False,
    ) -> tuple[Options, list[str]]:
        """Splits `words` into options and operands.

        `ignored` lists options that are not simulated, but that the scenario says to accept and ignore. Each
        ends in "=" if it takes a value.
        """
        known = self._options
        for flag in ignored:
            if (real := known.get(flag.rstrip("="))) is None or not real.is_simulated:
                known = known | {flag.rstrip("="): _Option("", "=" if flag[-1] == "=" else "?")}
        found = Options()
        operands: list[str] = []
        rest = list(reversed(words))
        while rest and (word := rest.pop()) != "--":
            if word.startswith("-") and word != "-":
                name, value = (self._long if word.startswith("--") else self._short)(
                    command, known, word, rest
                )
                if name in ("version", "help", "usage"):
                    raise HelpRequested(name)
                found.add(name, f"{found[name]},{value}" if name in found and name in self._adding else value)
                continue
            operands.append(word)
            if stop_at_operand:
                break
        return found, operands + rest[::-1]

    def of(self, call: Call, *, stop_at_operand: bool = False) -> tuple[Options, list[str]]:
        return self.parse(call.name, call.args, call.ignored, stop_at_operand=stop_at_operand)

    def simulated(self) -> Iterator[str]:
        return (
            flag + one.takes.replace("?", "[=]") for flag, one in self._options.items() if one.is_simulated
        )

    def _long(self, command: str, known: dict[str, _Option], word: str, rest: list[str]) -> tuple[str, str]:
        typed, equals, value = word.partition("=")
        flags = [typed] if typed in known else [flag for flag in known if flag.startswith(typed)]
        if not flags:
            raise self._mistake(command, f"unrecognized option '{word}'")
        if len({known[flag] for flag in flags}) > 1:
            choices = " ".join(f"'{flag}'" for flag in flags)
            raise self._mistake(command, f"option '{word}' is ambiguous; possibilities: {choices}")
        option = known[flags[0]]
        if not option.is_simulated:
            raise refuse_option(command, flags[0])
        if equals and not option.takes:
            raise self._mistake(command, f"option '{flags[0]}' doesn't allow an argument")
        if option.takes == "=" and not equals:
            if not rest:
                raise self._mistake(command, f"option '{flags[0]}' requires an argument")
            value = rest.pop()
        return option.name, value

    def _short(self, command: str, known: dict[str, _Option], word: str, rest: list[str]) -> tuple[str, str]:
        flag, value = word[:2], word[2:]
        if flag not in known:
            raise self._mistake(command, f"invalid option -- '{flag[1]}'")
        option = known[flag]
        if not option.is_simulated:
            raise refuse_option(command, flag)
        if not option.takes and value:
            rest.append(f"-{value}")
        elif option.takes == "=" and not value:
            if not rest:
                raise self._mistake(command, f"option requires an argument -- '{flag[1]}'")
            value = rest.pop()
        return option.name, value if option.takes else ""

    def _mistake(self, command: str, text: str) -> Failed:
        hint = f'\nTry "{command} --help" for more information' if self._hints else ""
        return Failed(f"{command}: {text}{hint}", self._code)


def condor_options(
    name: str, args: Sequence[str], spec: str, ignored: Sequence[str] = ()
) -> tuple[list[tuple[str, list[str]]], list[str]]:
    """The options in order, each with its values, and the operands.

    In `spec`, a capital marks how much of a name must be typed (`CONstraint`), each `=` is a value,
    and `*` takes all words up to the next option. For `-af:FLAGS`, the flags are the first value.
    """
    words = spec.split() + [option.lstrip("-").upper() for option in ignored]
    options: list[tuple[str, list[str]]] = []
    operands: list[str] = []
    rest = list(reversed(args))
    while rest:
        word = rest.pop()
        if not word.startswith("-") or word == "-":
            operands.append(word)
            continue
        typed, _, flags = word.lstrip("-").partition(":")
        entry = next((entry for entry in words if _abbreviates(typed, entry.rstrip("=*"))), None)
        if entry is None:
            raise refuse_option(name, word)
        values = [flags] if entry.endswith("*") else []
        while entry.endswith("*") and rest and not rest[-1].startswith("-"):
            values.append(rest.pop())
        if len(rest) < entry.count("=") or values == [flags]:
            raise Failed(f"Error: {word} requires another argument")
        values += [rest.pop() for _ in range(entry.count("="))]
        options.append((entry.rstrip("=*").lower(), values))
    return options, operands


def _abbreviates(typed: str, name: str) -> bool:
    """Whether `typed` is a prefix of `name` that covers all the capital letters in `name`."""
    return name.lower().startswith(typed.lower()) and not any(map(str.isupper, name[len(typed) :]))
