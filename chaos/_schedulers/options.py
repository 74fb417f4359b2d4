"""Command-line options, as Slurm (GNU style) and HTCondor (single dashes) read them.

argparse will not do: it lacks optional values, and an unknown option must be a harness error.
"""

from collections.abc import Sequence

from chaos._schedulers.call import Call, Failed, NotSimulated


def refuse_option(call: Call, option: str) -> NotSimulated:
    return NotSimulated(
        f"{call.name}: the option {option} is not simulated; if ignoring it is harmless, add "
        f"'{call.name} {option}' to system.allow ('{call.name} {option}=' if a value follows it)"
    )


class GnuOptions:
    """`spec` has a word an option: `t,time=` takes a value, `exclusive?` may have one attached."""

    def __init__(self, spec: str) -> None:
        self._options: dict[str, tuple[str, str]] = {}
        for word in spec.split():
            kind = word[-1] if word[-1] in "=?" else ""
            names = word.removesuffix(kind).split(",")
            for name in names:
                self._options[f"-{name}" if len(name) == 1 else f"--{name}"] = (names[-1], kind)

    def parse(
        self, call: Call, words: Sequence[str], *, stop_at_operand: bool = False
    ) -> tuple[dict[str, str], list[str]]:
        """The options by their last name in the spec, and the operands."""
        known = {name.rstrip("="): ("", "=" if name[-1] == "=" else "?") for name in call.ignored}
        known |= self._options
        found: dict[str, str] = {}
        operands: list[str] = []
        rest = list(reversed(words))
        while rest and (word := rest.pop()) != "--":
            if word.startswith("-") and word != "-":
                name, value = (_long if word.startswith("--") else _short)(call, known, word, rest)
                found[name] = value
                continue
            operands.append(word)
            if stop_at_operand:
                break
        return found, operands + rest[::-1]


def _long(call: Call, known: dict[str, tuple[str, str]], word: str, rest: list[str]) -> tuple[str, str]:
    flag, equals, value = word.partition("=")
    matches = {known[flag]} if flag in known else {known[name] for name in known if name.startswith(flag)}
    if len(matches) != 1:
        raise refuse_option(call, flag)
    name, kind = matches.pop()
    if equals and not kind:
        raise Failed(f"{call.name}: option '{flag}' doesn't allow an argument")
    if kind == "=" and not equals:
        if not rest:
            raise Failed(f"{call.name}: option '{flag}' requires an argument")
        value = rest.pop()
    return name, value


def _short(call: Call, known: dict[str, tuple[str, str]], word: str, rest: list[str]) -> tuple[str, str]:
    flag, value = word[:2], word[2:]
    if flag not in known:
        raise refuse_option(call, flag)
    name, kind = known[flag]
    if not kind and value:
        rest.append(f"-{value}")
    elif kind == "=" and not value:
        if not rest:
            raise Failed(f"{call.name}: option requires an argument -- '{flag[1]}'")
        value = rest.pop()
    return name, value if kind else ""


def condor_options(call: Call, spec: str) -> tuple[list[tuple[str, list[str]]], list[str]]:
    """The options in order, each with its values, and the operands.

    In `spec`, a capital marks how much of a name must be typed (`CONstraint`), each `=` is a value,
    and `*` takes all words up to the next option. For `-af:FLAGS`, the flags are the first value.
    """
    words = spec.split() + [name.lstrip("-").upper() for name in call.ignored]
    options: list[tuple[str, list[str]]] = []
    operands: list[str] = []
    rest = list(reversed(call.args))
    while rest:
        word = rest.pop()
        if not word.startswith("-") or word == "-":
            operands.append(word)
            continue
        typed, _, flags = word.lstrip("-").partition(":")
        entry = next((entry for entry in words if _abbreviates(typed, entry.rstrip("=*"))), None)
        if entry is None:
            raise refuse_option(call, word)
        values = [flags] if entry.endswith("*") else []
        while entry.endswith("*") and rest and not rest[-1].startswith("-"):
            values.append(rest.pop())
        if len(rest) < entry.count("=") or values == [flags]:
            raise Failed(f"Error: {word} requires another argument")
        values += [rest.pop() for _ in range(entry.count("="))]
        options.append((entry.rstrip("=*").lower(), values))
    return options, operands


def _abbreviates(typed: str, name: str) -> bool:
    return name.lower().startswith(typed.lower()) and not any(map(str.isupper, name[len(typed) :]))
