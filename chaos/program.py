"""For a driver: a script that runs under `kind = "program"`, and declares sites, claims and metrics.

The program's process is given this module whether or not chaos-sim is installed there.
"""

from chaos._program.guest.driver import (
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
