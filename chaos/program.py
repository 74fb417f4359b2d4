"""For a driver: a script in a `program` or a `workflow` that declares sites, claims and metrics.

The script's process is given this module whether or not chaos-sim is installed there.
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
