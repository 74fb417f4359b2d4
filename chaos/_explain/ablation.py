"""Ablation: finds which differences between a failing variant and a passing one (`holding`) make it pass.

Each difference is undone in turn, and stays undone if the seed still passes.
"""

import copy
from collections.abc import Sequence
from pathlib import Path

from chaos._campaign.one_run import run_once
from chaos._errors import InputError
from chaos._explain.differences import Change
from chaos._scenario.load import from_document
from chaos._scenario.scenario import Variant
from chaos._settings import Table

_MOST_EXPERIMENTS = 16  # each difference costs one run


def needed(holding: Variant, changes: Sequence[Change], seed: int) -> list[Change] | None:
    """A minimal set of the changes with which the seed still passes. None if they are too many to try."""
    if len(changes) > _MOST_EXPERIMENTS:
        return None
    table, kept = holding.table, list(changes)
    for change in reversed(changes):  # so that, of two changes that would each suffice, the earlier stays
        if len(kept) > 1:  # with no change left, it would be the broken variant
            change.undo(without := copy.deepcopy(table))
            if _holds(without, seed):
                table = without
                kept.remove(change)
    return kept


def _holds(table: Table, seed: int) -> bool:
    try:
        variant = from_document(table | {"expect": []}, Path("experiment.toml")).variants[0]
    except InputError:  # the scenario is invalid without this change, since another depends on it
        return False
    return run_once(variant, seed).verdict == "pass"
