"""SimPy's own tests, with its Environment replaced by ours."""

import hashlib
import os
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
PLUGIN = """
import importlib
import simpy, simpy.core, simpy.rt
import chaos.simpy

simpy.Environment = simpy.core.Environment = chaos.simpy.Environment
simpy.RealtimeEnvironment = importlib.reload(simpy.rt).RealtimeEnvironment
assert issubclass(simpy.RealtimeEnvironment, chaos.simpy.Environment)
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
                pytest.skip(f"cannot download {RELEASE}: {done.stderr.strip().splitlines()[-1]}")
            Path(folder, path.name).replace(path)
    assert hashlib.sha256(path.read_bytes()).hexdigest() == SHA256
    return path


def test_simpys_own_suite(sdist, tmp_path):
    with tarfile.open(sdist) as archive:
        archive.extractall(tmp_path, filter="data")
    folder = tmp_path / RELEASE
    (folder / "replace_environment.py").write_text(PLUGIN)
    options = ["-p", "replace_environment", "-p", "no:cacheprovider", "--junitxml=out.xml", "-q"]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *options, "tests"],
        cwd=folder,
        env={**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONPATH": str(folder)},
        capture_output=True,
        text=True,
    )
    cases = ElementTree.parse(folder / "out.xml").findall(".//testcase")
    failed = {case.get("name") for case in cases if len(case)}
    assert len(cases) == 141
    # This one expects a traceback to show SimPy's own `step`, by file and source line.
    assert failed == {"test_exception_chaining"}, done.stdout
