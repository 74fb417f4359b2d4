"""The scenarios in scenarios/real, and the models beside them."""

import json
import re
import subprocess
import sys
import tomllib

import pytest
from support import ROOT, cli
from validation.libraries import MODELS, REAL, pair, real_run

import chaos
from chaos._units import SECOND_NS, parse_duration

CURRENT = ROOT / "build" / "real" / "current" / "bin"

# For each variant: the release that must have run, and words from the reports that its evidence must hold.
EXPECTED = {
    "tardis-error-ratio": {
        "as-reported": ("cobald-tardis 0.5.0", "ValueError: could not convert string to float: 'error'"),
        "later-release": ("cobald-tardis 0.9.0", None),
        "at-a-price": ("cobald-tardis 0.9.0", "drained_busy"),
    },
    "tardis-current": {
        "healthy": ("cobald-tardis 0.9.0", None),
        "empty-master-query": ("cobald-tardis 0.9.0", "ValueError: min()"),
        "empty-slot-query": ("cobald-tardis 0.9.0", None),
        "failed-queue-query": ("cobald-tardis 0.9.0", "TardisError"),
        "hung-status": ("cobald-tardis 0.9.0", "in update_status"),
        "hung-status-with-timeout": ("cobald-tardis 0.9.0", None),
    },
    "reframe-mid-queue-build-failure": {
        "as-reported": ("reframe-hpc 2.21", "TaskExit"),
        "one-failure": ("reframe-hpc 2.21", None),
        "later-release": ("reframe-hpc 4.10.4", None),
    },
    "reframe-current": {
        "healthy": ("reframe-hpc 4.10.4", None),
        "sacct-fails-three-times": ("reframe-hpc 4.10.4", None),
        "sacct-fails-four-times": ("reframe-hpc 4.10.4", "SpawnedProcessError"),
        "failed-hooks": ("reframe-hpc 4.10.4", "spins"),
    },
    "reframe-preempted": {
        "as-reported": ("reframe-hpc 4.9.0", "reported as done, but never done"),
        "later-release": ("reframe-hpc 4.9.1", None),
    },
    "pescador-anonymous-stream-error": {
        "as-reported": ("pescador 3.0.0", '"ValueError: low >= high" at ... names no source'),
        "wrapper": ("pescador 3.0.0", None),
        "all-empty": ("pescador 3.0.0", "pescador/mux.py"),
    },
    "distributed-missing-spans": {
        "optimised": ("distributed 2026.11.0", "KeyError: 'startstops'"),
        "with-asserts": ("distributed 2026.11.0", None),
    },
}


def test_every_variant_is_listed_here():
    found = {path.stem: list(tomllib.loads(path.read_text())["variants"]) for path in REAL.glob("*.toml")}
    assert found == {scenario: list(variants) for scenario, variants in EXPECTED.items()}


@pytest.mark.parametrize(("scenario", "name"), [(one, name) for one in EXPECTED for name in EXPECTED[one]])
def test_the_library_behaves_as_reported_and_the_model_agrees(scenario, name):
    variant = chaos.load(REAL / f"{scenario}.toml").variant(name)
    release, words = EXPECTED[scenario][name]
    real = real_run(scenario, name)
    assert real.origin.startswith(f"real code: {release} on Python")
    assert all(real.hits.values())
    if words is None:
        assert real.evidence == {}
    else:
        assert set(variant.expect) <= set(real.violated)
        assert re.search(r"\S+".join(map(re.escape, words.split("..."))), "\n".join(real.evidence.values()))
    if name in MODELS.get(scenario, ()):
        both = pair(scenario, name, real)
        assert both.agrees, both


@pytest.mark.parametrize(
    ("scenario", "name"), [("tardis-current", "healthy"), ("reframe-mid-queue-build-failure", "as-reported")]
)
def test_a_seed_gives_the_same_events_twice(scenario, name):
    done = cli("run", REAL / f"{scenario}.toml", "--variant", name, "--set", "system.twice=true")
    assert done.returncode == 0, done.stdout


def test_explore_finds_and_shrinks_the_empty_master_query_by_itself(tmp_path):
    command = ["explore", REAL / "tardis-current.toml", "--variant", "healthy", "--out", tmp_path]
    done = cli(*command, "--sites", "command.condor_status", "--runs", 3, "--shrink-runs", 2, "--jobs", 1)
    assert done.returncode == 1, done.stdout + done.stderr
    (found,) = tmp_path.glob("*-drop-*.toml")
    replay = cli("run", found, "--json", "-")
    (run,) = json.loads(replay.stdout)["scenarios"][0]["variants"][0]["runs"]
    assert replay.returncode == 1
    assert "ValueError: min()" in run["evidence"]["completes"]
    (fault,) = tomllib.loads(found.read_text())["faults"].values()
    start_ns, end_ns = map(parse_duration, fault["during"])
    assert end_ns - start_ns == SECOND_NS


def test_chaos_sim_is_installed_beside_the_current_releases_without_a_conflict(tmp_path):
    check = [sys.executable, "-m", "pip", "--python", CURRENT / "python", "check"]
    done = subprocess.run(check, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert subprocess.run([CURRENT / "chaos-sim", "run", "error-ratio"], cwd=tmp_path).returncode == 0
