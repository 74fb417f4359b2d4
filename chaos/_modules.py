"""Runs a user's Python file as a module.

It imports only the standard library, since `_runtime/guest/` uses it.
"""

import importlib.util
import sys
from pathlib import Path
from types import ModuleType

_loaded: dict[tuple[Path, bytes], ModuleType] = {}


def run_source(path: Path, source: bytes) -> ModuleType:
    """The module of the file at `path`, whose contents are `source`. The same contents are run only once."""
    version = (path.resolve(), source)
    if version not in _loaded:
        spec = importlib.util.spec_from_file_location(f"_chaos_user_{len(_loaded)}_{path.stem}", path)
        assert spec is not None
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))  # as for a script, its neighbours can be imported
        exec(compile(source, path, "exec"), vars(module))
        _loaded[version] = module
    return _loaded[version]


def described(error: BaseException, path: Path | None) -> str:
    """The error's type and message, with the last line that it passed in the file at `path`."""
    import traceback  # it is slow to import, and a run's process seldom needs it

    lines = [
        frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)
    ]
    return f"{type(error).__name__}: {error}" + (f" (line {lines[-1]})" if lines else "")
