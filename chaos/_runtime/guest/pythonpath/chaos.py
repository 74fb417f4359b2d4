"""Stands in for the package `chaos`, and offers only `chaos.program`.

Run as a script, it calls `main` in the guest module that its first argument names.
"""

import importlib
import os
import sys
import types

# Importing the real `chaos` would need the compiled core. So `_chaos` is an empty package whose path is the
# real one's folder, through which the guest modules can be imported alone.
_files = sys.modules.setdefault("_chaos", types.ModuleType("_chaos"))
_files.__path__ = [os.path.normpath(os.path.join(__file__, "../../../.."))]

if __name__ == "__main__":
    importlib.import_module(f"_chaos._runtime.guest.{sys.argv[1]}").main(*sys.argv[2:])
else:
    __path__: "list[str]" = []  # makes this module a package, so that `import chaos.program` works
    program = sys.modules["chaos.program"] = importlib.import_module("_chaos._runtime.guest.driver")
