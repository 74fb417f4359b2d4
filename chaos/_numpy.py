"""Imports NumPy lazily.

Importing it takes half of our start-up time, and generated workloads do without it.
"""

import importlib
from typing import TYPE_CHECKING, Any

__all__ = ["NDArray", "np"]

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray
else:

    class _OnFirstUse:
        """A proxy for the module, which imports it on the first access to an attribute."""

        def __getattr__(self, name: str) -> Any:
            setattr(self, name, value := getattr(importlib.import_module("numpy"), name))
            return value

    np = _OnFirstUse()
    NDArray = Any  # only for annotations, which importing modules leave unevaluated
