"""SimPy's own tests, guides and examples, on our classes."""

import hashlib
import os
import re
import subprocess
import sys
import tarfile
import tempfile
import xml.etree.ElementTree as ElementTree
from pathlib import Path

import pytest
from support import ROOT

RELEASE = "simpy-4.1.2"
SHA256 = "76ef36b71e0436ba94e55febc001c78879e493a323f045bbcfbb0b216e9b1fbc"
CACHE = ROOT / "build" / "downloads"
# The tests of real-time runs would fail on a busy machine, so their clock moves only when they sleep.
STEADY_CLOCK = """
import time

slept = [0.0]
time.monotonic = time.perf_counter = lambda: sum(slept)
time.sleep = lambda seconds: slept.append(seconds + 1e-6)
"""
ONLY_THE_ENVIRONMENT = """
import simpy, simpy.core, simpy.rt
import chaos.simpy

simpy.Environment = simpy.core.Environment = chaos.simpy.Environment
simpy.RealtimeEnvironment = simpy.rt.RealtimeEnvironment = chaos.simpy.RealtimeEnvironment
"""
EXAMPLES = """
import pathlib, runpy, pytest

@pytest.mark.parametrize("expected", sorted(pathlib.Path("docs").rglob("*.out")), ids=str)
def test_example(expected, capsys):
    runpy.run_path(expected.with_suffix(".py"), run_name="__main__")
    assert capsys.readouterr().out == expected.read_text()
"""


@pytest.fixture(scope="module")
def sdist():
    path = CACHE / f"{RELEASE}.tar.gz"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            download = ["download", "--no-deps", "--no-binary", "simpy", "--dest", folder, "simpy==4.1.2"]
            done = subprocess.run([sys.executable, "-m", "pip", *download], capture_output=True, text=True)
            if done.returncode:
                give_up = pytest.fail if os.environ.get("CI") else pytest.skip
                give_up(f"cannot download {RELEASE}: {done.stderr.strip().splitlines()[-1]}")
            Path(folder, path.name).replace(path)
    assert hashlib.sha256(path.read_bytes()).hexdigest() == SHA256
    return path


def swap_the_environment(folder):
    (folder / "conftest.py").write_text(STEADY_CLOCK + ONLY_THE_ENVIRONMENT)


def swap_the_imports(folder):
    (folder / "conftest.py").write_text(STEADY_CLOCK)
    (
        folder / "docs" / "conftest.py"
    ).unlink()  # it runs the examples, but only under older versions of pytest
    (folder / "docs" / "test_examples.py").write_text(EXAMPLES)
    for path in (*folder.glob("tests/*.py"), *folder.glob("docs/**/*.rst"), *folder.glob("docs/*/code/*.py")):
        text = re.sub(
            r"\bimport simpy[.\w]*$", "import chaos.simpy as simpy", path.read_text("utf-8"), flags=re.M
        )
        path.write_text(re.sub(r"\bfrom simpy\b", "from chaos.simpy", text), "utf-8")


@pytest.mark.parametrize(
    ("swap", "parts", "count"),
    [(swap_the_environment, ["tests"], 141), (swap_the_imports, ["tests", "docs"], 141 + 18)],
)
def test_simpys_own_suite(sdist, tmp_path, swap, parts, count):
    with tarfile.open(sdist) as archive:
        archive.extractall(tmp_path, filter="data")
    folder = tmp_path / RELEASE
    swap(folder)
    done = subprocess.run(
        [
            sys.executable,
            "-m",
            "pytest",
            "-p",
            "no:cacheprovider",
            "--junitxml=out.xml",
            "-qW",
            "ignore",
            *parts,
        ],
        cwd=folder,
        env={**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    )
    cases = ElementTree.parse(folder / "out.xml").findall(".//testcase")
    failed = {case.get("name") for case in cases if len(case)}
    # This one expects a traceback to show SimPy's own `step`, by file and source line.
    assert failed == {"test_exception_chaining"}, done.stdout[-3000:]
    assert len(cases) == count
