"""Run as a script: `python boot.py READ_FD WRITE_FD`. Loads this folder as a package and starts it."""

import importlib.util
import os
import sys

if __name__ == "__main__":
    folder = os.path.dirname(__file__)
    # Our modules' plain names must not shadow the program's.
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != os.path.realpath(folder)]
    spec = importlib.util.spec_from_file_location("_chaos_guest", os.path.join(folder, "__init__.py"))
    assert spec is not None
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    importlib.import_module("_chaos_guest.main").main(int(sys.argv[1]), int(sys.argv[2]))
