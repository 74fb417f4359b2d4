"""Run as a script: `python boot.py READ_FD WRITE_FD`. Loads this folder as a package and starts it."""

import importlib
import os
import sys
import types

if __name__ == "__main__":
    folder = os.path.dirname(__file__)
    # Our modules' plain names must not shadow the program's.
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != os.path.realpath(folder)]
    # Empty stand-ins for the packages above, whose own code needs the compiled core.
    for name in ("_chaos._program", "_chaos"):
        folder = os.path.dirname(folder)
        sys.modules[name] = types.ModuleType(name)
        sys.modules[name].__path__ = [folder]
    importlib.import_module("_chaos._program.guest.main").main(int(sys.argv[1]), int(sys.argv[2]))
