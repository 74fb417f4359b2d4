"""Redacts the values of environment variables from our output, since they may be secrets.

Users' code inherits our environment, and may put a token on a command line or in a message that we quote.
Such a value is shown as `$NAME`, unless it is plainly harmless.
"""

import os
import re
from functools import lru_cache
from typing import Any, Protocol

_SECRET_NAME = re.compile(
    r"TOKEN|SECRET|PASS|PW(?!D$)|_PWD|KEY|CRED|AUTH|COOKIE|PRIVATE|(^|_)PIN$", re.IGNORECASE
)
_HARMLESS_NAME = re.compile(
    r"USER|USERNAME|LOGNAME|HOST|HOSTNAME|LANG|LANGUAGE|LC_\w+|TZ|TERM|COLORTERM|SHELL|EDITOR|VISUAL|PAGER"
    r"|CONDA_DEFAULT_ENV|XDG_SESSION_\w+|GITHUB_(JOB|WORKFLOW)|CI_JOB_(NAME|STAGE)|SLURM_JOB_(NAME|PARTITION)"
)
_NUMBER = re.compile(r"[-+]?\d+([.,:]\d+)*")
_REFERENCE = re.compile(r"\$\{secret:(\w+)\}")
# Values shorter than this are not hidden, since they would match by chance. The second limit is for variables
# whose names match _SECRET_NAME.
_SHORTEST, _SHORTEST_IF_NAMED = 6, 4
_TELLING = 12  # this many leading characters of a secret are hidden even if the rest was cut off


class Hide(Protocol):
    """Replaces each secret in a text by `form`, a template that is filled in with the variable's name."""

    def __call__(self, text: str, form: str = "${}") -> str: ...


def _shared_start(a: str, b: str) -> str:
    return os.path.commonprefix([a, b])  # noqa: RUF071 - these are not paths


def _is_path(text: str) -> bool:
    """Whether the text is a path. Its first folder must exist, since a base64 key may also begin with "/"."""
    return text.startswith("/") and os.path.isdir("/" + text.split("/")[1]) and "=" not in text


def _is_harmless(name: str, value: str) -> bool:
    if all(_is_path(part) for part in value.split(os.pathsep) if part not in ("", ".")):
        return True
    if _SECRET_NAME.search(name):
        return len(value) < _SHORTEST_IF_NAMED or value.lower() in ("true", "false", "none")
    if len(value) < _SHORTEST or _HARMLESS_NAME.fullmatch(name) or _NUMBER.fullmatch(value):
        return True
    return all(_is_path(part) or os.path.exists(part) for part in value.split(os.pathsep) if part)


@lru_cache(2)
def _hider(environment: tuple[tuple[str, str], ...], telling: int) -> Hide:
    names: dict[str, str] = {}
    # If several variables hold one value, it is shown under a name that suggests a secret.
    for name, value in sorted(environment, key=lambda pair: (not _SECRET_NAME.search(pair[0]), pair[0])):
        if not _is_harmless(name, value):
            # Quoting, and showing a line at a time, break a value up at these characters.
            pieces = [piece for piece in re.split(r"""[\s'"\\]+""", value) if len(piece) >= telling]
            for piece in (value.strip(), *pieces):
                names.setdefault(piece, name)
    values = sorted(filter(None, names), key=len, reverse=True)
    # A long value is found by its first characters. A short one must stand apart from letters and digits.
    starts = (
        re.escape(value[:telling]) if len(value) >= telling else rf"(?<![^\W_]){re.escape(value)}(?![^\W_])"
        for value in values
    )
    start = re.compile("|".join(starts) or "(?!)")  # "(?!)" matches nothing

    def hide(text: str, form: str = "${}") -> str:
        parts, done = [], 0
        while found := start.search(text, done):
            at = found.start()
            # Choose the secret with the longest match at this position. A tie goes to the shortest secret.
            length, value = max(
                ((len(_shared_start(one, text[at : at + len(one)])), one) for one in values),
                key=lambda pair: (pair[0], -len(pair[1])),
            )
            parts += [text[done:at], form.format(names[value])]
            done = at + length
        return "".join(parts) + text[done:]

    return hide


def hider(telling: int = _TELLING) -> Hide:
    """A `Hide` for the current environment. A value's first `telling` characters count as the value."""
    return _hider(tuple(os.environ.items()), telling)


def with_references(value: Any) -> Any:
    """Replaces each complete secret in a setting's value by `${secret:NAME}`. `resolved` undoes that."""
    if isinstance(value, dict):
        return {key: with_references(member) for key, member in value.items()}
    if isinstance(value, list):
        return list(map(with_references, value))
    if not isinstance(value, str) or _REFERENCE.search(value):
        return value
    hidden = hider()(value, "${{secret:{}}}")
    return hidden if resolved(hidden) == value else value


def resolved(text: str) -> str:
    """Expands each `${secret:NAME}` in the text. Raises ValueError if such a variable is not set."""
    try:
        return _REFERENCE.sub(lambda found: os.environ[found[1]], text)
    except KeyError as error:
        raise ValueError(f"needs the environment variable {error.args[0]}, which is not set") from None
