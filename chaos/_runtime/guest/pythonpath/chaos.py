"""Stands in for the package `chaos`, and offers only `chaos.program`. Run as a script, it is the launcher."""

import importlib
import os
import sys
import types

# The real package needs the compiled core. This empty one, under another name, only makes its files
# importable.
_files = sys.modules.setdefault("_chaos", types.ModuleType("_chaos"))
_files.__path__ = [os.path.normpath(os.path.join(__file__, "../../../.."))]

if __name__ == "__main__":
    importlib.import_module("_chaos._runtime.guest.launcher").main(*sys.argv[1:])
else:
    __path__: "list[str]" = []
    program = sys.modules["chaos.program"] = importlib.import_module("_chaos._runtime.guest.driver")
