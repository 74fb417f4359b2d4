"""Saved results: reading one, and replaying the runs in it."""

from pathlib import Path
from typing import Any

import msgspec

from chaos import _limits
from chaos._campaign.results import EXIT_CODES, SCHEMA, Results, RunResult
from chaos._campaign.search_results import ExploreResults, Stored, SweepResults
from chaos._engine import KINDS, kind_named
from chaos._errors import HarnessError, InputError
from chaos._report.trace import Trace
from chaos._scenario.load import from_document
from chaos._settings import Table
from chaos._text import read_text


class NoReplay(Exception):
    """Says why a run cannot be had again."""


class _Header(msgspec.Struct):
    """The keys that say how to read the rest of a saved result."""

    schema: int
    command: str = "run"


def read_result(path: Path) -> Stored:
    text = read_text(path, _limits.WORKLOAD_BYTES)
    try:
        header = msgspec.json.decode(text, type=_Header)
        if header.command == "fit":
            raise InputError(f"{path}: is the result of `fit`; reports are made of run, sweep and explore")
        if not 1 <= header.schema <= SCHEMA:
            raise InputError(f"{path}: schema: this release reads formats 1 to {SCHEMA}, not {header.schema}")
        result: Stored = msgspec.json.decode(text, type=Results if header.command == "run" else Stored)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InputError(f"{path}: is not a result that `--json` wrote: {error}") from None
    if odd := [verdict for verdict in _verdicts(result) if verdict not in EXIT_CODES]:
        raise InputError(f"{path}: is not a result that `--json` wrote: {odd[0]!r} is no verdict")
    return result


def _verdicts(result: Stored) -> list[str]:
    if isinstance(result, ExploreResults):
        return [result.verdict]
    if isinstance(result, SweepResults):
        return [result.verdict, *(point.variant.verdict for point in result.points)]
    variants = [variant.verdict for scenario in result.scenarios for variant in scenario.variants]
    return [result.verdict, *(scenario.verdict for scenario in result.scenarios), *variants]


def replayed(name: str, table: Table, run: RunResult, may_run_code: bool) -> Trace:
    """From the scenario as the result holds it. Raises NoReplay."""
    if run.error is not None:
        raise NoReplay("the harness failed in this run")
    if not table:
        raise NoReplay("the result does not hold its scenario")
    if not may_run_code and names_code(table):
        raise NoReplay("a replay would run Python code that the result names; --run-code allows that")
    try:
        variant = from_document(table, Path("saved.toml"), "its scenario").variants[0]
        return Trace(msgspec.structs.replace(variant, name=name), run)
    except InputError as error:
        raise NoReplay(f"it no longer loads: {error.problems[0]}") from None
    except HarnessError as error:
        raise NoReplay(str(error)) from None
    except MemoryError:
        raise NoReplay("there is not enough memory to trace it") from None
    except (Exception, SystemExit) as error:  # in the user's code
        raise NoReplay(f"the replay raised {type(error).__name__}: {error}") from None


def names_code(value: Any, under: str = "") -> bool:
    """Whether loading this scenario could run anything. It looks at any depth, and in any letter case."""
    if isinstance(value, list):
        return any(names_code(member, under) for member in value)
    if isinstance(value, dict):
        return any((under == "checks" and ":" in key) or names_code(value[key], key.lower()) for key in value)
    if under != "kind" or not isinstance(value, str):
        return False
    name = value.strip().lower()
    return ":" in name or (name in KINDS and kind_named(name).runs_users_code)
