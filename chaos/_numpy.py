"""NumPy, imported on first use: that is half of start-up, and a generated workload's run can do without."""

import importlib
from typing import TYPE_CHECKING, Any

__all__ = ["NDArray", "np"]

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray
else:

    class _OnFirstUse:
        """Stands for the module, and imports it when one of its names is first asked for."""

        def __getattr__(self, name: str) -> Any:
            setattr(self, name, value := getattr(importlib.import_module("numpy"), name))
            return value

    np = _OnFirstUse()
    NDArray = Any  # for annotations, which its users leave unevaluated
