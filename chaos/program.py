"""The API for a driver: a user's script that declares its own fault sites, items and metrics.

A driver runs in a scenario of kind `program` or `workflow`. chaos-sim makes this module importable in its
process, even if chaos-sim is not installed for that interpreter.
"""

from chaos._runtime.guest.driver import (
    Failure,
    Isolated,
    done,
    failed,
    metric,
    owe,
    random,
    settings,
    site,
)

__all__ = ["Failure", "Isolated", "done", "failed", "metric", "owe", "random", "settings", "site"]
