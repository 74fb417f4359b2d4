"""The building blocks for declaring and parsing a scenario's keys.

Each key is declared once, as a `Setting` with a `Form` (its type). Validation, the commands `describe` and
`new`, and the JSON Schema all derive from those declarations.
"""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from chaos import _units
from chaos._errors import InputError, unknown
from chaos._text import shown as shown

Key = tuple[str | int, ...]  # the path to a value in a scenario: names of keys, and indices in arrays
Table = dict[str, Any]


def key_text(key: Key) -> str:
    """A key's path as TOML would spell it, with array indices in brackets."""
    text = ""
    for part in key:
        if isinstance(part, int):
            text += f"[{part}]"
        else:
            text += "." + (part if re.fullmatch(r"[\w.-]+", part) else f'"{part}"')
    return text.removeprefix(".")


class Reading:
    """The state of parsing one scenario table.

    It collects all mistakes, so that they are reported together.
    """

    def __init__(self, folder_of: Callable[[Key], Path] = lambda key: Path.cwd()) -> None:
        self.folder_of = folder_of  # where a relative path under this key starts from
        self.problems: list[tuple[Key, str]] = []
        self.files: dict[Key, Path] = {}  # every file that the table names
        self.written: dict[Key, Path] = {}  # the relative paths at which it lets a run write
        self.given: set[Key] = set()  # the keys that were written, and not left to their defaults

    def complain(self, key: Key, problem: str) -> None:
        self.problems.append((key, problem))

    def value(self, form: "Form", value: Any, key: Key) -> Any:
        """The parsed value, or None after recording an error."""
        try:
            return form.parse(value, key, self)
        except InputError as error:
            self.problems += [(key, problem) for problem in error.problems]
        except ValueError as error:
            self.complain(key, str(error))
        except OSError as error:
            self.complain(key, f"cannot look at {shown(value)}: {error.strerror}")
        return None

    def table(self, settings: Sequence["Setting"], table: Any, key: Key, also: Iterable[str] = ()) -> Table:
        """Every setting's value. The keys in `also` are allowed, and left to the caller."""
        if not isinstance(table, dict):
            self.complain(key, f"expected a table, not {shown(table)}")
            table = {}
        names = {name.lower(): name for name in (*also, *(setting.name for setting in settings))}
        given: Table = {}
        for name, value in table.items():
            if name.lower() not in names:
                self.complain((*key, name), unknown("key", name, names.values()))
            elif names[name.lower()] in given:
                self.complain((*key, name), "is given twice, in different letter case")
            else:
                given[names[name.lower()]] = value
        self.given.update((*key, name) for name in given)
        values: Table = {}
        for setting in settings:
            value = given.get(setting.name, setting.default)
            if value is None and setting.required:
                self.complain((*key, setting.name), f"is required: {setting.doc}")
            values[setting.name] = (
                value if value is None else self.value(setting.form, value, (*key, setting.name))
            )
        return values


class Form(NamedTuple):
    """The type of a setting's value: its name, parser and schema. `parse` raises ValueError."""

    name: str
    parse: Callable[[Any, Key, Reading], Any]
    schema: Mapping[str, Any]


class Setting(NamedTuple):
    """One key of a table in a scenario: what it takes, its default and its meaning."""

    name: str
    form: Form
    default: Any  # as it would be written in a file; None: not set
    doc: str
    required: bool = False


def plain(name: str, parse: Callable[[Any], Any], schema: Mapping[str, Any]) -> Form:
    """A form whose parser takes only the value, without the key or the `Reading`."""
    return Form(name, lambda value, key, reading: parse(value), schema)


def _of_type(name: str, types: tuple[type, ...], json_type: str | list[str]) -> Form:
    def parse(value: Any) -> Any:
        if not isinstance(value, types):
            raise ValueError(f"expected {name}, not {shown(value)}")
        return value

    return plain(name, parse, {"type": json_type})


TEXT = _of_type("text", (str,), "string")
SWITCH = _of_type("true or false", (bool,), "boolean")
SCALAR = _of_type("text or a number", (str, int, float), ["string", "number", "boolean"])
ANY_TABLE = _of_type("a table", (dict,), "object")
SPAN = plain("duration", _units.parse_duration, {"type": ["number", "string"], "minimum": 0})
BYTES = plain("size", _units.parse_bytes, {"type": ["number", "string"], "minimum": 0})


def _positive(form: Form) -> Form:
    def parse(value: Any, key: Key, reading: Reading) -> Any:
        if (amount := form.parse(value, key, reading)) == 0:
            raise ValueError("must be more than 0")
        return amount

    return form._replace(parse=parse)


POSITIVE_SPAN, POSITIVE_BYTES = _positive(SPAN), _positive(BYTES)


def _as_number(value: Any, what: str) -> float:
    """Parses a number, also as people type it in quotes: "20%", "0,2", "100"."""
    if isinstance(value, str) and len(value) <= 100:
        if re.fullmatch(r"[-+]?[1-9][0-9]*(,[0-9]{3}( ?%)?|\.000)", value.strip()):
            raise ValueError(f"the mark in {shown(value)} could be for decimals or thousands: leave it out")
        if re.fullmatch(r"[-+]?[0-9]+", value.strip()):
            return int(value)  # a float would round a long seed
        text = value.strip().replace(",", ".")
        if re.fullmatch(r"[-+]?[0-9]*\.?[0-9]+([eE][-+]?[0-9]{1,3})? ?%?", text):
            value = float(text.rstrip("% ")) / (100 if text.endswith("%") else 1)
    if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) < 1e300:
        raise ValueError(f"expected {what}, not {shown(value)}")
    return value


def number(least: float = -math.inf, most: float = math.inf, *, whole: bool = False) -> Form:
    name = "whole number" if whole else "number"

    def parse(value: Any) -> float:
        amount = _as_number(value, f"a {name}")
        if whole and amount != int(amount):
            raise ValueError(f"expected a whole number, not {shown(value)}")
        if amount < least:
            raise ValueError(f"must be at least {least:,}, not {shown(value)}")
        # A number whose limit is 1 is a share, which people may have meant as a percentage.
        if amount > most == 1:
            raise ValueError(f'must be at most 1, not {shown(value)}; a percentage is written as "5%"')
        if amount > most:
            raise ValueError(f"{shown(value)} is past the limit of {most:,}")
        return int(amount) if whole else float(amount)

    bounds = {word: bound for word, bound in (("minimum", least), ("maximum", most)) if math.isfinite(bound)}
    numeric = {"type": "integer" if whole else "number", **bounds}
    return plain(name, parse, {"anyOf": [numeric, {"type": "string", "pattern": r"^[-+0-9.,eE %]+$"}]})


def count(least: int = 0, most: int = 2**62) -> Form:
    return number(least, most, whole=True)


SHARE = number(0, 1)._replace(name="share, 0 to 1")


def choice(*options: str, what: str = "value") -> Form:
    def parse(value: Any) -> str:
        if isinstance(value, str):
            for option in options:
                if option.lower() == value.strip().lower():
                    return option
        raise ValueError(unknown(what, value, options))

    return plain(" | ".join(options), parse, {"enum": list(options)})


def array(form: Form, least: int = 0) -> Form:
    def parse(value: Any, key: Key, reading: Reading) -> tuple[Any, ...] | None:
        members = value if isinstance(value, list) else [value]  # a lone value stands for an array of one
        if len(members) < least:
            raise ValueError(f"needs at least {least} in the array")
        problems_before = len(reading.problems)
        parsed = tuple(reading.value(form, member, (*key, place)) for place, member in enumerate(members))
        return parsed if len(reading.problems) == problems_before else None

    return Form(
        f"array of {form.name}", parse, {"anyOf": [{"type": "array", "items": form.schema}, form.schema]}
    )


def or_word(form: Form, word: str) -> Form:
    """The form, or a word such as "never", which reads as None."""

    def parse(value: Any, key: Key, reading: Reading) -> Any:
        return None if isinstance(value, str) and value.lower() == word else form.parse(value, key, reading)

    return Form(f'{form.name}, or "{word}"', parse, {"anyOf": [form.schema, {"const": word}]})


def table_schema(settings: Iterable[Setting], **more: Mapping[str, Any]) -> Table:
    """The JSON Schema of a table. No key is required, since a variant may give any part of a table."""
    properties = {
        setting.name: {**setting.form.schema, "description": setting.doc}
        | ({} if setting.default is None else {"default": setting.default})
        for setting in settings
    }
    return {"type": "object", "properties": {**more, **properties}, "additionalProperties": False}


def tagged(tag: str, what: str, options: Mapping[str, Sequence[Setting]]) -> Form:
    """The form of a tagged union: a table whose key `tag` selects which other keys are allowed.

    It parses to a pair of the tag's value and the other settings.
    """
    tags = choice(*options, what=what)

    def parse(value: Any, key: Key, reading: Reading) -> tuple[str, Table] | None:
        table = ANY_TABLE.parse(value, key, reading)
        given = next((table[name] for name in table if name.lower() == tag), None)
        if given is None:
            raise ValueError(f"needs `{tag}`, one of: {', '.join(options)}")
        problems_before = len(reading.problems)
        option = reading.value(tags, given, (*key, tag))
        values = reading.table(options[option], table, key, also=[tag]) if option else {}
        return (option, values) if len(reading.problems) == problems_before else None

    schemas = [table_schema(settings, **{tag: {"const": name}}) for name, settings in options.items()]
    return Form(what, parse, {"anyOf": schemas})


def mode_of(path: Path) -> int:
    """The path's `st_mode`, or 0 if it does not exist.

    Other errors, such as a lack of permission, are raised. `Path.exists` hides them from Python 3.14 on.
    """
    try:
        return path.stat().st_mode
    except (FileNotFoundError, NotADirectoryError):
        return 0


def existing_file(text: str, key: Key, reading: Reading) -> Path:
    try:
        path = (reading.folder_of(key) / Path(text).expanduser()).absolute()
        found = mode_of(path)
    except (OSError, RuntimeError) as error:
        raise ValueError(f"cannot open {text!r}: {error}") from None
    if not found:
        raise ValueError(f"there is no file {path}")
    reading.files[key] = path
    return path


FILE = Form(
    "file",
    lambda value, key, reading: existing_file(TEXT.parse(value, key, reading), key, reading),
    TEXT.schema,
)
