"""Short ways to write a scenario in a test, run it, and call the command line."""

import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from chaos._campaign.one_run import judge, simulate
from chaos._engine import KINDS, kind_named
from chaos._engine.plan import Watch
from chaos._scenario.load import from_document

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
MODELS = [name for name in KINDS if not kind_named(name).runs_users_code]
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="needs the data in ../shared")


def scenario(text, overrides=None, folder=None):
    """From TOML, without the `schema` line. Relative paths start in `folder`."""
    document = tomllib.loads("schema = 1\n" + text)
    return from_document(
        document, (folder or Path.cwd()) / "test.toml", "test.toml", (overrides or {}).items()
    )


def variant(kind, **sections):
    """From tables: variant("batch", workload={"items": 3}, faults={"x": {...}})."""
    document = {"schema": 1, **sections, "system": {"kind": kind, **sections.get("system", {})}}
    return from_document(document, Path.cwd() / "test.toml").variants[0]


def judged_run(kind, seed=0, **sections):
    """The judged run. A harness error is raised, not returned."""
    made = variant(kind, **sections)
    return judge(made, simulate(made, seed))


def outcome(kind, seed=0, **sections):
    return simulate(variant(kind, **sections), seed, Watch(times=True))


def cli(*arguments, **options):
    command = [sys.executable, "-m", "chaos", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=False, **options)
