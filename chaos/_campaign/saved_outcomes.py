"""Caches the outcomes of real code during one command, so that its reports need not run the code again.

The cache is a folder of files, since runs are made in forked workers. It lacks the runs that were read from a
journal or made on a Dask cluster.
"""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from chaos._core.records.ledger import Ledger
from chaos._engine import kind_named
from chaos._engine.outcome import Outcome
from chaos._scenario.scenario import Variant

# The folder of each open `saving` block, the innermost last.
_folders: list[Path] = []
# The ledger's arrays that reports read. Each is the attribute `NAME_table`.
_TABLES = ("state", "retry", "more_retry", "time", "cause", "resource", "report")


@contextmanager
def saving() -> Iterator[None]:
    """Turns the cache on for the duration of the block."""
    with tempfile.TemporaryDirectory(prefix="chaos-sim-outcomes-") as folder:
        _folders.append(Path(folder))
        try:
            yield
        finally:
            _folders.pop()


def is_wanted(variant: Variant) -> bool:
    """Whether the cache is on and the variant runs real code, which alone has a working folder."""
    return bool(_folders) and kind_named(variant.plan.kind).folder_of(variant.plan) is not None


def save(variant: Variant, outcome: Outcome) -> None:
    """Saves the outcome of a run that was traced and has its items' times."""
    import pickle  # only here, to keep start-up short

    path = _path(variant, outcome.seed)
    with suppress(OSError):  # if saving fails, the report runs the code again
        (own := path.with_suffix(f".{os.getpid()}")).write_bytes(pickle.dumps(_picklable(outcome)))
        own.replace(path)


def load(variant: Variant, seed: int) -> Outcome | None:
    import pickle

    path = _path(variant, seed) if is_wanted(variant) else None
    return pickle.loads(path.read_bytes()) if path and path.exists() else None


def _path(variant: Variant, seed: int) -> Path:
    """The cache file, named by a hash of the seed and of the scenario sections that affect the outcome."""
    import hashlib  # it loads OpenSSL, which a model's run does not need

    system = kind_named(variant.plan.kind).portable(variant.plan, variant.table["system"])[0]
    sections = [system, *(variant.table.get(name) or None for name in ("workload", "faults", "policies"))]
    return _folders[-1] / hashlib.sha256(msgspec.json.encode([seed, sections], order="sorted")).hexdigest()


class _PlainLedger:
    """The parts of a compiled ledger that reports read. The ledger itself cannot be pickled."""

    def __init__(self, ledger: Ledger) -> None:
        self.items, self.open, self.kept, self.hits = ledger.items, ledger.open, ledger.kept, ledger.hits
        self.last_hit_ns = ledger.last_hit_ns
        self.texts = list(map(str, ledger.texts))
        for name in _TABLES:
            setattr(self, f"{name}_table", bytearray(getattr(ledger, f"{name}_table")))

    def intern(self, text: str) -> int:
        if text not in self.texts:
            self.texts.append(text)
        return self.texts.index(text)


def _picklable(outcome: Outcome) -> Outcome:
    """A copy of the outcome, with its ledger and callbacks replaced by plain data."""
    labels = list(map(outcome.resource_label, range(len(outcome.resource_states))))
    places = dict(enumerate(map(outcome.locate, range(outcome.ledger.kept))))
    return msgspec.structs.replace(
        outcome, ledger=_PlainLedger(outcome.ledger), resource_label=labels.__getitem__, locate=places.get
    )
