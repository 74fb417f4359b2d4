"""Parses and evaluates HTCondor's ClassAd expressions, for -constraint and for output columns.

An "ad" is the table of attributes of a job or a machine. Python's None stands for the value `undefined`.
"""

import enum
import functools
import math
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any

from chaos._schedulers.call import NotSimulated


class Error(enum.Enum):
    """The ClassAd value `error`."""

    ERROR = "error"


ERROR = Error.ERROR
Value = bool | int | float | str | Error | None
Ad = Mapping[str, Value]  # names are matched in any letter case
Expression = Callable[[Ad], Value]  # takes an ad whose names are in lower case

# The groups are a number, a quoted string, a name and an operator.
_TOKEN = re.compile(
    r"""\s*(?:((?:[0-9]{1,18}\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,3})?)|("(?:[^"\\]|\\.)*")|([A-Za-z_][\w.]*)"""
    r"""|(=\?=|=!=|[=!<>]=|&&|\|\||\?:|[-+*/%<>!?:(),]))""",
    re.ASCII,
)
_MOST_TOKENS = 10_000
_DEEPEST = 50
# Binary operators, loosest first.
_LEVELS = ("?:", "||", "&&", "== != =?= =!= is isnt", "< <= > >=", "+ -", "* / %")
_CONSTANTS: dict[str, Value] = {"true": True, "false": False, "undefined": None, "error": ERROR}
_COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def lowered(ad: Ad) -> Ad:
    return {name.lower(): value for name, value in ad.items()}


def show(value: Value, *, quoted: bool = False) -> str:
    if isinstance(value, str):
        return '"' + re.sub(r'(["\\])', r"\\\1", value) + '"' if quoted else value
    if isinstance(value, float):
        return f"{value:.1f}" if value.is_integer() and abs(value) < 1e15 else f"{value:.16g}"
    return "undefined" if value is None else "error" if value is ERROR else str(value).lower()


def truth(value: Value) -> bool | Error | None:
    return ERROR if isinstance(value, str) else value if value is None or value is ERROR else bool(value)


@functools.lru_cache(maxsize=1024)
def parse(text: str) -> Expression:
    """Compiles a ClassAd expression. Raises ValueError if the text is malformed."""
    tokens, position = [], 0
    while found := _TOKEN.match(text, position):
        tokens.append(found[0].strip())
        position = found.end()
    if text[position:].lstrip()[:1] in tuple("{[&|^~'"):
        raise NotSimulated(f"ClassAd lists, records and bit operations are not simulated: {text}")
    if text[position:].strip() or len(tokens) > _MOST_TOKENS:
        raise ValueError(text)
    parser = _Parser(tokens)
    expression = parser.conditional(0)
    parser.expect("")
    return expression


class _Parser:
    """A recursive-descent parser that turns an expression into a function of an ad."""

    def __init__(self, tokens: list[str]) -> None:
        self._rest = ["", *reversed(tokens)]  # the next token is last; "" marks the end

    def _take(self, *wanted: str) -> str | None:
        return self._rest.pop().lower() if self._rest and self._rest[-1].lower() in wanted else None

    def expect(self, token: str) -> None:
        if self._take(token) is None:
            raise ValueError(f"expected {token!r}")

    def conditional(self, depth: int) -> Expression:
        test = self._binary(0, depth)
        if not self._take("?"):
            return test
        then = self.conditional(depth + 1)
        self.expect(":")
        otherwise = self.conditional(depth + 1)
        return lambda ad: _choose(test(ad), then(ad), otherwise(ad))

    def _binary(self, level: int, depth: int) -> Expression:
        if level == len(_LEVELS):
            return self._unary(depth)
        first, more = self._binary(level + 1, depth), []
        while symbol := self._take(*_LEVELS[level].split()):
            more.append((symbol, self._binary(level + 1, depth)))
        if not more:
            return first
        return lambda ad: functools.reduce(
            lambda left, term: _apply(term[0], left, term[1](ad)), more, first(ad)
        )

    def _unary(self, depth: int) -> Expression:
        if depth > _DEEPEST:
            raise ValueError("nested too deeply")
        if symbol := self._take("!", "-", "+"):
            operand = self._unary(depth + 1)
            return lambda ad: (
                _choose(operand(ad), False, True) if symbol == "!" else _apply(symbol, 0, operand(ad))
            )
        if self._take("("):
            inner = self.conditional(depth + 1)
            self.expect(")")
            return inner
        token = self._rest.pop()
        if not (token[:1].isalpha() or token[:1] == "_") or token.lower() in _CONSTANTS:
            value = _literal(token)
            return lambda ad: value
        if self._take("("):
            return self._call(token, depth)
        name = token.lower().removeprefix("my.").removeprefix("target.")
        return lambda ad: ad.get(name)

    def _call(self, name: str, depth: int) -> Expression:
        if name.lower() not in _FUNCTIONS:
            raise NotSimulated(
                f"the ClassAd function {name}() is not simulated; these are: {', '.join(_FUNCTIONS)}"
            )
        arguments: list[Expression] = []
        while not self._take(")"):
            if arguments:
                self.expect(",")
            arguments.append(self.conditional(depth + 1))
        if name.lower() == "time":
            return lambda ad: ad.get("currenttime")
        return lambda ad: _invoke(name.lower(), [argument(ad) for argument in arguments])


def _literal(token: str) -> Value:
    if token.startswith('"'):
        return re.sub(r'\\(["\\])', r"\1", token[1:-1])
    if token.lower() in _CONSTANTS:
        return _CONSTANTS[token.lower()]
    return int(token) if token.isdecimal() else float(token)


def _choose(test: Value, then: Value, otherwise: Value) -> Value:
    decided = truth(test)
    return (then if decided else otherwise) if isinstance(decided, bool) else decided


def _apply(symbol: str, left: Any, right: Any) -> Value:
    if symbol == "?:":
        return right if left is None else left  # type: ignore[no-any-return]
    if symbol in ("=?=", "is", "=!=", "isnt"):
        return bool(type(left) is type(right) and left == right) == (symbol in ("=?=", "is"))
    if symbol in ("&&", "||"):
        # Three-valued logic. The result is the first operand that is `error` or that short-circuits (true for
        # ||, false for &&). Failing that, it is `undefined` if either operand is.
        decisive, sides = symbol == "||", (truth(left), truth(right))
        return next(
            (side for side in sides if side in (decisive, ERROR)), None if None in sides else not decisive
        )
    if ERROR in (left, right) or None in (left, right):
        return ERROR if ERROR in (left, right) else None
    if isinstance(left, str) and isinstance(right, str) and symbol in _COMPARISONS:
        left, right = left.lower(), right.lower()
    elif isinstance(left, str) or isinstance(right, str):
        return ERROR
    return (
        bool(_COMPARISONS[symbol](left, right)) if symbol in _COMPARISONS else _calculate(symbol, left, right)
    )


def _calculate(symbol: str, left: float, right: float) -> Value:
    try:
        if symbol in "+-*":
            result = left + right if symbol == "+" else left - right if symbol == "-" else left * right
        else:
            result = left / right if symbol == "/" else math.fmod(left, right)
        if isinstance(left, float) or isinstance(right, float):
            return result
        return (int(result) + 2**63) % 2**64 - 2**63  # wrap as a signed 64-bit integer does
    except (ArithmeticError, ValueError):
        return ERROR


_FUNCTIONS: dict[str, Callable[..., Value]] = {
    "ifthenelse": _choose,
    "isundefined": lambda value: value is None,
    "iserror": lambda value: value is ERROR,
    "real": float,
    "int": lambda value: int(float(value)),
    "floor": lambda value: math.floor(float(value)),
    "ceiling": lambda value: math.ceil(float(value)),
    "round": lambda value: round(float(value)),
    "string": show,
    "strcat": lambda *values: "".join(map(show, values)),
    "tolower": lambda value: show(value).lower(),
    "toupper": lambda value: show(value).upper(),
    "stringlistmember": lambda value, text: value in re.split("[ ,]+", text),
    "regexp": lambda pattern, text, flags="": bool(re.search(pattern, text, re.I * ("i" in flags.lower()))),
    "time": lambda: None,  # never called: `_Parser._call` reads the time from the ad
}


def _invoke(name: str, values: list[Value]) -> Value:
    if name not in ("ifthenelse", "isundefined", "iserror") and (ERROR in values or None in values):
        return ERROR if ERROR in values else None
    try:
        return _FUNCTIONS[name](*values)
    except (ArithmeticError, TypeError, ValueError, AttributeError, re.error):
        return ERROR
