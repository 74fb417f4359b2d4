"""A lenient JSON decoder: it skips shell prompts around the object, and ignores the case of keys."""

import json
import re
from typing import Any

from chaos._errors import InputError
from chaos._workloads.column import shown
from chaos._workloads.source import is_prompt

_OPENING = re.compile(r"^[^\S\n]*+\{", re.MULTILINE)


def decode(text: str, expected: str) -> dict[str, Any]:
    """The one object in the text, with keys in lower case. `expected` says what the file should have been."""
    opening = _OPENING.search(text)
    if not opening or re.match(r"\s*\[\s*[\[{]", text):
        raise InputError(f"is not {expected}")
    decoder = json.JSONDecoder(object_pairs_hook=_fold_keys, parse_int=_integer, strict=False)
    try:
        document, end = decoder.raw_decode(text, opening.end() - 1)
    except json.JSONDecodeError as error:
        if error.msg.startswith("Unterminated") or re.fullmatch(r"[^\n,}\]]*\s*", text[error.pos :]):
            raise InputError(f"line {error.lineno}: the file is cut off: its JSON ends early") from None
        near = shown(text[error.pos : error.pos + 30].partition("\n")[0])
        raise InputError(
            f"line {error.lineno}, column {error.colno}: not valid JSON at {near}: {error.msg}"
        ) from None
    except RecursionError:
        raise InputError("its JSON is nested too deeply") from None
    for number, line in enumerate(text[end:].split("\n"), text.count("\n", 0, end) + 1):
        if line.strip() and not is_prompt(line):
            raise InputError(f"line {number}: {shown(line)} follows the JSON object; a file holds only one")
    return dict(document)


def _integer(digits: str) -> int | float:
    return int(digits) if len(digits) < 30 else float(digits)  # int() refuses very long ones


def _fold_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Lower-cases an object's keys.

    A key that occurs twice with different values gets the value Ellipsis, which readers reject if they need
    that key.
    """
    folded = {key.lower(): value for key, value in pairs}
    if len(folded) < len(pairs):
        for key, value in pairs:
            if folded[key.lower()] != value:
                folded[key.lower()] = ...
    return folded
