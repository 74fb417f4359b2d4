"""What `explore` costs on real workflows, beside a release. Their packages must be on PATH."""

import json
import os
import subprocess
import sys

import pytest
from measure import in_turns
from support import ROOT

SHARED = ROOT.parent / "shared"
RELEASE = os.environ.get("CHAOS_SIM_RELEASE")  # the chaos-sim command of a release to compare with
OURS = [sys.executable, "-m", "chaos"]
pytestmark = [
    pytest.mark.skipif(not (RELEASE and SHARED.is_dir()), reason="needs CHAOS_SIM_RELEASE"),
    pytest.mark.timeout(3600),  # a pair of searches takes up to a quarter of an hour on a quiet machine
]


def search(program, scenario, folder, *options):
    """The search's result. It runs in one process, so that there is one baseline."""
    result = folder / "result.json"
    line = [*program, "explore", scenario, "--jobs", "1", "--json", result, *map(str, options)]
    done = subprocess.run(line, capture_output=True, text=True, check=False)
    assert done.returncode in (0, 1), done.stdout + done.stderr  # it has passed, or found something
    return json.loads(result.read_text())


@pytest.mark.parametrize(
    ("name", "floor", "goal"),
    [("snakemake", 5, 10), ("submitit", 2, 4), ("parsl", 1.5, 3), ("dask-jobqueue", 1.5, 3)],
)
@in_turns(1)
def test_a_short_search_against_a_release(bench, tmp_path, name, floor, goal):
    scenario, runs = SHARED / "workflows" / name / "scenario.toml", bench.size(12, 1)
    ours = bench.time("chaos-sim", lambda: search(OURS, scenario, tmp_path, "--runs", runs))
    theirs = bench.time("release", lambda: search([RELEASE], scenario, tmp_path, "--runs", runs))
    found, known = len(ours.answer["findings"]), len(theirs.answer["findings"])
    assert found >= known > 0 or bench.quick
    detail = f"{ours.seconds:.1f} s and {found} findings, against {theirs.seconds:.1f} s and {known}"
    ratio = theirs.seconds / ours.seconds
    bench.figure(
        f"explore --runs 12 on {name}", "speed against the release", ratio, floor, goal, detail=detail
    )


@in_turns(1)
def test_a_long_search_against_a_release(bench, tmp_path):
    """The release would take an hour, so it makes a baseline and two runs, and that time is scaled."""
    scenario, runs = SHARED / "pipeline" / "plain.toml", bench.size(40, 2)
    ours = bench.time("chaos-sim", lambda: search(OURS, scenario, tmp_path, "--runs", runs))
    assert ours.answer["findings"] or bench.quick
    few = "--runs", 2, "--shrink-runs", 0
    theirs_s = bench.time("release", lambda: search([RELEASE], scenario, tmp_path, *few)).seconds / 3
    detail = (
        f"{ours.seconds / runs:.1f} s a run, with all else that the search does, against {theirs_s:.1f} s"
    )
    ratio = theirs_s * runs / ours.seconds
    bench.figure(
        "explore --runs 40 on the pipeline", "speed against the release", ratio, 8, 15, detail=detail
    )
