"""Finds the versions of the libraries that a program imports, which results record as `Outcome.origin`."""

import re
import sys
from functools import lru_cache


@lru_cache(maxsize=16)
def releases(modules: tuple[str, ...], search_path: tuple[str, ...]) -> list[str]:
    """The name and version of each installed distribution that provides one of the modules.

    To keep the list short, a distribution is left out if another in the list depends on it.
    """
    wanted = [name for name in modules if name not in sys.stdlib_module_names and name != "chaos"]
    if not wanted:
        return []
    from importlib import metadata

    found: dict[str, metadata.Distribution] = {}
    for distribution in metadata.distributions(path=list(search_path)):
        listing = distribution.read_text("top_level.txt") or distribution.read_text("RECORD") or ""
        # A top-level name is a whole line of top_level.txt, or begins a line of RECORD.
        if set(re.findall(r"(?m)^(\w+)(?:/__init__\.py,|\.py,|$)", listing)) & set(wanted):
            found.setdefault(distribution.name.lower(), distribution)
    needs = {re.split(r"[^\w.-]", line)[0].lower() for one in found.values() for line in one.requires or ()}
    return [f"{name} {found[name].version}" for name in sorted(set(found) - needs or found)]
