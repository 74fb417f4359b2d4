"""What the private layer of files costs."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from measure import in_turns
from support import ROOT, variant

from chaos._campaign.one_run import simulate
from chaos._runtime.supervisor.client import why_unavailable

pytestmark = pytest.mark.skipif(why_unavailable() is not None, reason=why_unavailable() or "")

WORKFLOWS = sorted((ROOT.parent / "shared" / "workflows").glob("*/scenario.toml"))
RELEASE = os.environ.get("CHAOS_SIM_RELEASE")  # the chaos-sim command of a release to compare with
LINE = "for n in 1 2 3 4 5; do sbatch --wait --wrap 'head -c 99 input >> out'; done"


@pytest.fixture(scope="module")
def folders(tmp_path_factory, pytestconfig):
    made = {name: tmp_path_factory.mktemp("folder") for name in ("empty", "many", "sparse")}
    for folder in made.values():
        (folder / "input").write_bytes(bytes(99))
    for number in range(1_000 if pytestconfig.getoption("--quick") else 100_000):
        (made["many"] / str(number)).touch()
    os.truncate(made["sparse"] / "input", 50 * 10**9)
    return made


@in_turns(9)
def test_the_size_of_the_folder(bench, folders):
    def timed(name):
        made = variant("workflow", system={"run": LINE, "folder": str(folders[name]), "outputs": ["out"]})
        runs = bench.time(
            name, lambda: [simulate(made, seed) for seed in range(bench.size(5, 1))], warm_up=True
        )
        assert [run.ending_detail for run in runs.answer] == [None] * len(runs.answer)
        return runs.seconds

    empty_s = timed("empty")
    for name, work in (("many", "a folder of 100,000 files"), ("sparse", "a sparse input of 50 GB")):
        bench.figure(
            work, "time against an empty folder", timed(name) / empty_s, floor=1.1, lower_is_better=True
        )


@in_turns(5)
@pytest.mark.parametrize("scenario", WORKFLOWS, ids=lambda path: path.parent.name)
def test_a_workflow_against_a_release(bench, scenario: Path):
    """Each tool's packages must be on PATH."""
    work = f"the workflow {scenario.parent.name}"
    if bench.quick or not RELEASE:
        return None
    ours, theirs = (
        bench.time(side, lambda program=program: subprocess.run([*program, "run", scenario], check=True))
        for side, program in (("chaos-sim", [sys.executable, "-m", "chaos"]), ("release", [RELEASE]))
    )
    detail = f"{ours.seconds:.2f} s against {theirs.seconds:.2f} s"
    ratio = ours.seconds / theirs.seconds
    return bench.figure(
        work, "time against the release", ratio, floor=1.15, lower_is_better=True, detail=detail
    )
