"""Passes a scenario's `system.settings` to a SimPy model's function, as keyword arguments.

Each value is validated against the type of its parameter. The first parameter is the environment.
"""

import inspect
from collections.abc import Callable
from typing import Any

from chaos._settings import SPAN, SWITCH, TEXT, Form, Key, Reading, Setting, Table, number, plain

_KEY = ("system", "settings")
_ANYTHING = plain("any value", lambda value: value, {})
_NUMBER = number()


def read_arguments(model: Callable[..., Any], given: Table, unit_ns: int, reading: Reading) -> Table:
    """The keyword arguments for the model. Those that are not given keep the function's own defaults."""
    try:
        signature = inspect.signature(model)
        signature.bind_partial(None)
    except (TypeError, ValueError):
        reading.complain(("system", "model"), "must be a function that takes the environment: def model(env)")
        return {}
    _, *parameters = signature.parameters.values()
    settings = [
        Setting(
            one.name, _form(one, unit_ns), None, "the model gives it no default", one.default is one.empty
        )
        for one in parameters
        if one.kind in (one.POSITIONAL_OR_KEYWORD, one.KEYWORD_ONLY)
    ]
    if any(one.kind == one.VAR_KEYWORD for one in parameters):
        named = {setting.name.lower() for setting in settings}
        settings += [Setting(name, _ANYTHING, None, "") for name in given if name.lower() not in named]
    return {name: value for name, value in reading.table(settings, given, _KEY).items() if value is not None}


def _form(parameter: inspect.Parameter, unit_ns: int) -> Form:
    """The form of a setting, from the parameter's annotation or else its default."""

    def amount(value: Any, key: Key, reading: Reading) -> Any:
        """Parses a number, or a duration such as "5m", which is converted to the model's unit of time."""
        if isinstance(value, str) and value.strip()[-1:].isalpha():
            return SPAN.parse(value, key, reading) / unit_ns
        parsed = _NUMBER.parse(value, key, reading)
        return parsed if isinstance(value, float) or parsed != int(parsed) else int(parsed)

    by_type = {"bool": SWITCH, "str": TEXT, "float": _NUMBER._replace(parse=amount)}
    # Without an annotation, an integer default allows floats too: `timeout=10` should accept 2.5.
    if parameter.annotation is parameter.empty:
        return {**by_type, "int": by_type["float"]}.get(type(parameter.default).__name__, _ANYTHING)
    name = str(getattr(parameter.annotation, "__name__", parameter.annotation)).removesuffix(" | None")
    return {**by_type, "int": number(whole=True)}.get(name, _ANYTHING)
