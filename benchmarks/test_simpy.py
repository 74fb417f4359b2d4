"""SimPy models: on our compiled classes against SimPy's own, and under faults against the first release."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import ordinary_models
import pytest
import simpy
from measure import Timing, in_turns
from support import ROOT

import chaos.simpy

RELEASE = "608c65b"
SIZES = {"queueing": 10_000, "timers": 100_000, "assembly": 5000, "triage": 5000}


@pytest.mark.parametrize("name", SIZES)
@in_turns(11)
def test_ordinary_model(bench, name):
    model, size = getattr(ordinary_models, name), bench.size(SIZES[name], quick=1000)

    def timed(side, classes, environment):
        return bench.time(side, lambda: model(classes, environment.Environment(), size), items=size)

    peer = timed("SimPy", simpy, simpy)
    imported, swapped = (
        timed("the import", chaos.simpy, chaos.simpy),
        timed("the environment", simpy, chaos.simpy),
    )
    assert imported.answer == swapped.answer == peer.answer
    bench.faster(f"SimPy model {name}, with our import", imported, peer, floor=4, goal=8)
    bench.faster(f"SimPy model {name}, with only our environment", swapped, peer, floor=2, goal=3)


@pytest.fixture(scope="module")
def release(pytestconfig):
    """Where the release is installed, from git's history. None if it cannot be, or there is no time."""
    installed = ROOT / "build" / f"release-{RELEASE}-{sys.implementation.cache_tag}"
    if not installed.exists() and not pytestconfig.getoption("quick"):
        installed.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=installed.parent) as folder:
            archive = Path(folder, "source.tar")
            if subprocess.run(
                ["git", "archive", "--prefix=source/", "-o", archive, RELEASE], cwd=ROOT
            ).returncode:
                return None
            install = [
                "install",
                "--quiet",
                "--no-deps",
                "--no-build-isolation",
                "--target",
                f"{folder}/installed",
            ]
            subprocess.run([sys.executable, "-m", "pip", *install, archive], check=True)
            Path(folder, "installed").rename(installed)
    return installed if installed.exists() else None


def run_under_faults(side, orders, folder=None):
    """In a process of its own, which times the run alone. `folder` holds another chaos-sim to use."""
    command = [sys.executable, Path(__file__).with_name("model_under_faults.py"), str(orders)]
    env = os.environ | ({"PYTHONPATH": str(folder)} if folder else {})
    told = json.loads(subprocess.check_output(command, env=env))
    assert Path(told["from"]).parent == (folder / "chaos" if folder else Path(chaos.__file__).parent)
    assert (told["violated"], told["metrics"]["succeeded"]) == ([], orders)
    return Timing(side, told["seconds"], orders, [told["metrics"][key] for key in ("attempts", "makespan_s")])


@in_turns(7)
def test_model_under_faults(bench, release):
    work, peer, orders = (
        "SimPy model with sites, faults and retry",
        f"release {RELEASE}",
        bench.size(20_000, quick=500),
    )
    ours = run_under_faults("chaos-sim", orders)
    if release is None:
        return bench.absent(work, peer, "a full run builds it from git's history")
    before = run_under_faults(peer, orders, release)
    assert ours.answer == before.answer
    bench.faster(work, ours, before, floor=3, goal=6)
