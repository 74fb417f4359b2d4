"""Checks: pure functions from a run's outcome to evidence of a violation. They know no system."""

from chaos._checks.accounts import NoDuplicates, NoLeaks, NothingLost, Truthful
from chaos._checks.attributed import Attributed
from chaos._checks.base import Check as Check
from chaos._checks.completes import Completes
from chaos._checks.ordered import Ordered
from chaos._checks.service import BlastRadius, Bounds, Recovers

CHECKS: dict[str, type[Check]] = {
    "completes": Completes,
    "nothing-lost": NothingLost,
    "truthful": Truthful,
    "no-duplicates": NoDuplicates,
    "no-leaks": NoLeaks,
    "attributed": Attributed,
    "ordered": Ordered,
    "blast-radius": BlastRadius,
    "recovers": Recovers,
    "bounds": Bounds,
}
ON_BY_DEFAULT = tuple(name for name in CHECKS if name not in ("blast-radius", "recovers", "bounds"))
NEEDS_METRIC = {"ordered": "out_of_order"}  # these checks are on by default only for kinds with the metric
