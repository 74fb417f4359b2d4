"""Reads a result that `--json` wrote."""

from pathlib import Path

import msgspec

from chaos import _limits
from chaos._campaign.results import EXIT_CODES, SCHEMA, Results
from chaos._campaign.search_results import ExploreResults, Stored, SweepResults
from chaos._errors import InputError
from chaos._text import read_text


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
        # Decoding a union needs the key `command`, which a result of `run` may lack.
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
