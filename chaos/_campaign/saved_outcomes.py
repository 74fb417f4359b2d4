"""Keeps the outcomes of real code while a command lasts, so that its reports need not run the code again.

They are files, since runs are made in forked workers. One that came from a journal or a cluster is not there.
"""

import hashlib
import os
import pickle
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import msgspec

from chaos._campaign.executing.inputs import portable
from chaos._engine import kind_named
from chaos._engine.outcome import Outcome
from chaos._scenario.scenario import Variant

_folders: list[Path] = []
_TABLES = ("state", "retry", "more_retry", "time", "cause", "resource", "report")


@contextmanager
def saving() -> Iterator[None]:
    with tempfile.TemporaryDirectory(prefix="chaos-sim-outcomes-") as folder:
        _folders.append(Path(folder))
        try:
            yield
        finally:
            _folders.pop()


def is_wanted(variant: Variant) -> bool:
    return bool(_folders) and kind_named(variant.plan.kind).keeps_transcript


def save(variant: Variant, outcome: Outcome) -> None:
    """Of a run that was traced, with its items' times."""
    path = _path(variant, outcome.seed)
    with suppress(OSError):  # the report then runs it again
        (own := path.with_suffix(f".{os.getpid()}")).write_bytes(pickle.dumps(_without_the_core(outcome)))
        own.replace(path)


def load(variant: Variant, seed: int) -> Outcome | None:
    path = _path(variant, seed) if is_wanted(variant) else None
    return pickle.loads(path.read_bytes()) if path and path.exists() else None


def _path(variant: Variant, seed: int) -> Path:
    table = portable(variant)[0]
    sections = [table.get(name) or None for name in ("system", "workload", "faults", "policies")]
    return _folders[-1] / hashlib.sha256(msgspec.json.encode([seed, sections], order="sorted")).hexdigest()


def _without_the_core(outcome: Outcome) -> Outcome:
    """With plain copies in place of the compiled objects, which cannot be pickled."""

    def copy(log: Any) -> Any:
        return SimpleNamespace(table=bytearray(log.table), count=log.count)

    ledger = outcome.ledger
    tables = {f"{name}_table": bytearray(getattr(ledger, f"{name}_table")) for name in _TABLES}
    plain: Any = SimpleNamespace(
        **tables,
        **{name: getattr(ledger, name) for name in ("items", "open", "kept")},
        texts=list(map(str, ledger.texts)),
        hits=copy(ledger.hits),
    )
    labels = list(map(outcome.resource_label, range(len(outcome.resource_states))))
    return msgspec.structs.replace(
        outcome,
        ledger=plain,
        trace=copy(outcome.trace),
        resource_label=labels.__getitem__,
        locate=dict[int, str]().get,
        workload=None,
    )
