"""The registry of checks. A check inspects a run's `Outcome`, and returns evidence of a violation or None.

No check depends on the kind of system.
"""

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
# Each of these checks is on by default only if the kind has the metric given here.
NEEDS_METRIC = {"ordered": "out_of_order"}
