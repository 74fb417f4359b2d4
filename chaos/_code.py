"""Loads users' Python, which a scenario names as `file.py:Name` or `module:Name`. Loading runs it."""

import copy
import importlib
from collections.abc import Callable
from typing import Any

from chaos._errors import unknown
from chaos._modules import described, run_source
from chaos._settings import TEXT, Form, Key, Reading, Table, existing_file


def load(reference: str, key: Key, reading: Reading) -> Any:
    """Returns the object that the reference names. Raises ValueError with the cause."""
    where, _, name = reference.rpartition(":")
    if not where or not name.isidentifier():
        raise ValueError(f'expected "file.py:name" or "module:name", not {reference!r}')
    path = existing_file(where, key, reading) if where.endswith(".py") else None
    try:
        module = run_source(path, path.read_bytes()) if path else importlib.import_module(where)
    except (Exception, SystemExit) as error:
        raise ValueError(f"cannot load {where}: {described(error, path)}") from None
    if not hasattr(module, name):
        public = [known for known, value in vars(module).items() if callable(value) and known[0] != "_"]
        raise ValueError(f"in {where}: {unknown('name', name, public)}")
    return getattr(module, name)


def constructor(
    reference: str, base: type, arguments: Table, key: Key, reading: Reading
) -> Callable[[], Any]:
    """Loads a user's subclass of `base`, and returns a function that instantiates it with `arguments`.

    One instance is made at once, so that bad arguments are reported while the scenario loads.
    """
    found = load(reference, key, reading)
    if not (isinstance(found, type) and issubclass(found, base)):
        raise ValueError(f"{reference} is not a subclass of chaos.{base.__name__}")
    hooks = [name for name in vars(base) if name.startswith("on_") or name == "judge"]
    if all(getattr(found, name) is getattr(base, name) for name in hooks):
        raise ValueError(f"{found.__name__} would do nothing: it must define {' or '.join(hooks)}")
    try:
        if arguments and not any("__init__" in vars(one) for one in found.__mro__[:-1]):
            raise TypeError(f"it takes no settings, but is given {', '.join(arguments)}")
        found(**copy.deepcopy(arguments))
    except Exception as error:
        raise ValueError(
            f"cannot make a {found.__name__}: {described(error, reading.files.get(key))}"
        ) from None
    return lambda: found(**copy.deepcopy(arguments))


CODE = Form(
    '"file.py:name" or "module:name"',
    lambda value, key, reading: load(TEXT.parse(value, key, reading), key, reading),
    {"type": "string", "pattern": ":"},
)
