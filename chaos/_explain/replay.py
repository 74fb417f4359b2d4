"""Replays a run from the scenario that a saved result holds."""

from pathlib import Path
from typing import Any

import msgspec

from chaos._campaign.results import RunResult
from chaos._engine import KINDS, kind_named
from chaos._errors import HarnessError, InputError
from chaos._explain.trace import Trace
from chaos._scenario.load import from_document
from chaos._settings import Table


class NoReplay(Exception):
    """A run cannot be replayed. The message says why."""


def replayed(name: str, table: Table, run: RunResult, may_run_code: bool) -> Trace:
    """Traces a run for a picture, from the scenario table that its result holds. Raises NoReplay."""
    if run.error is not None:
        raise NoReplay("the harness failed in this run")
    if not table:
        raise NoReplay("the result does not hold its scenario")
    if not may_run_code and names_code(table):
        raise NoReplay("a replay would run Python code that the result names; --run-code allows that")
    try:
        variant = from_document(table, Path("saved.toml"), "its scenario").variants[0]
        return Trace(msgspec.structs.replace(variant, name=name), run, for_picture=True)
    except InputError as error:
        raise NoReplay(f"it no longer loads: {error.problems[0]}") from None
    except HarnessError as error:
        raise NoReplay(str(error)) from None
    except MemoryError:
        raise NoReplay("there is not enough memory to trace it") from None
    except (Exception, SystemExit) as error:  # in the user's code
        raise NoReplay(f"the replay raised {type(error).__name__}: {error}") from None


def names_code(value: Any, under: str = "") -> bool:
    """Whether a scenario's table names users' code: a "file.py:name" kind or check, or a kind that runs code.

    It searches nested values, and ignores the case of letters. `under` is the key that holds `value`.
    """
    if isinstance(value, list):
        return any(names_code(member, under) for member in value)
    if isinstance(value, dict):
        return any((under == "checks" and ":" in key) or names_code(value[key], key.lower()) for key in value)
    if under != "kind" or not isinstance(value, str):
        return False
    name = value.strip().lower()
    return ":" in name or (name in KINDS and kind_named(name).runs_users_code)
