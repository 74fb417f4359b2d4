"""The scenarios in scenarios/real, and the models beside them."""

import json
import subprocess
import sys
import tomllib

import pytest
from support import ROOT, cli, outcome

import chaos
from chaos._campaign.single import judge, simulate

REAL = ROOT / "scenarios" / "real"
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
    "pescador-anonymous-stream-error": {
        "as-reported": ("pescador 3.0.0", '"ValueError: low >= high" at 0s names no source'),
        "wrapper": ("pescador 3.0.0", None),
        "all-empty": ("pescador 3.0.0", "pescador/mux.py"),
    },
    "distributed-missing-spans": {
        "optimised": ("distributed 2026.11.0", "KeyError: 'startstops'"),
        "with-asserts": ("distributed 2026.11.0", None),
    },
}


def fault(site, effect, **more):
    return {"f": {"site": site, "effect": effect, **more}}


def runner(faults, tests, **policies):
    system, workload = {"max_jobs": 2, "build": "100ms"}, {"items": tests, "duration": "2m"}
    return {"kind": "runner", "system": system, "workload": workload, "faults": faults, "policies": policies}


def pool(faults, **more):
    system = {"pilots": 20, "max_pilots": 20, "rate": 1 / 8}
    return {"kind": "pool", "system": system, "workload": {"items": 1500}, "faults": faults, **more}


ISOLATE, FOUR_TRIES = [{"kind": "isolate"}], [{"kind": "retry", "attempts": 4}]
ERROR_RATIO = fault("ratio", "corrupt", value="error", during=["20m", "22m"])
UPSTREAM_FIX = {"ratio": [{"kind": "fallback", "value": 0.0}]}
HUNG_STATUS = fault("status", "hang", nth=[6])
# The same fault on the model, under the policies that the release has built in.
MODELS = {
    "reframe-mid-queue-build-failure": {
        "as-reported": runner(fault("build", "fail", nth=[3, 4]), 6, **{"build.direct": ISOLATE}),
        "one-failure": runner(fault("build", "fail", nth=[3]), 6, **{"build.direct": ISOLATE}),
        "later-release": runner(fault("build", "fail", nth=[3, 4]), 6, build=ISOLATE),
    },
    "reframe-current": {
        "sacct-fails-three-times": runner(fault("poll", "fail", nth=[5, 6, 7]), 4, poll=FOUR_TRIES),
        "sacct-fails-four-times": runner(fault("poll", "fail", nth=[5, 6, 7, 8]), 4, poll=FOUR_TRIES),
    },
    "tardis-error-ratio": {
        "as-reported": pool(ERROR_RATIO),
        "later-release": pool(ERROR_RATIO, policies=UPSTREAM_FIX),
        "at-a-price": pool(
            ERROR_RATIO, policies=UPSTREAM_FIX, checks={"bounds": {"drained_busy": {"max": 0}}}
        ),
    },
    "tardis-current": {
        # The model's status is one query. A master query that says nothing is one that cannot be read.
        "empty-master-query": pool(fault("status", "corrupt", nth=[6])),
        "empty-slot-query": pool(fault("status", "drop", silent=True, nth=[6])),
        "hung-status": pool(HUNG_STATUS),
        "hung-status-with-timeout": pool(
            HUNG_STATUS, policies={"status": [{"kind": "timeout", "after": "30s"}, *ISOLATE]}
        ),
    },
}


def test_every_variant_is_listed_here():
    found = {path.stem: list(tomllib.loads(path.read_text())["variants"]) for path in REAL.glob("*.toml")}
    assert found == {scenario: list(variants) for scenario, variants in EXPECTED.items()}


@pytest.mark.parametrize(("scenario", "name"), [(one, name) for one in EXPECTED for name in EXPECTED[one]])
def test_the_library_behaves_as_reported_and_the_model_agrees(scenario, name):
    variant = next(one for one in chaos.load(REAL / f"{scenario}.toml").variants if one.name == name)
    release, words = EXPECTED[scenario][name]
    real = judge(variant, simulate(variant, 0))
    assert real.origin.startswith(f"real code: {release} on Python")
    assert all(real.hits.values())
    if words is None:
        assert real.evidence == {}
    else:
        assert set(variant.expect) <= set(real.violated)
        assert words in "\n".join(real.evidence.values())
    if sections := MODELS.get(scenario, {}).get(name):
        model = outcome(**sections)
        assert all(model.hits.values())
        assert set(model.violated) - set(real.not_judged) == set(real.violated) - set(model.not_judged)


@pytest.mark.parametrize(
    ("scenario", "name"), [("tardis-current", "healthy"), ("reframe-mid-queue-build-failure", "as-reported")]
)
def test_a_seed_gives_the_same_events_twice(scenario, name):
    done = cli("run", REAL / f"{scenario}.toml", "--variant", name, "--set", "system.twice=true")
    assert done.returncode == 0, done.stdout


def test_explore_finds_and_shrinks_the_empty_master_query_by_itself(tmp_path):
    command = ["explore", REAL / "tardis-current.toml", "--variant", "healthy", "--out", tmp_path]
    done = cli(*command, "--sites", "command.condor_status", "--runs", 8, "--shrink-runs", 15, "--jobs", 1)
    assert done.returncode == 1, done.stdout + done.stderr
    (found,) = tmp_path.glob("*-drop-*.toml")
    replay = cli("run", found, "--json", "-")
    (run,) = json.loads(replay.stdout)["scenarios"][0]["variants"][0]["runs"]
    assert replay.returncode == 1
    assert "ValueError: min()" in run["evidence"]["completes"]
    assert list(run["hits"].values()) == [1]


def test_chaos_sim_is_installed_beside_the_current_releases_without_a_conflict(tmp_path):
    check = [sys.executable, "-m", "pip", "--python", CURRENT / "python", "check"]
    done = subprocess.run(check, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert subprocess.run([CURRENT / "chaos-sim", "run", "error-ratio"], cwd=tmp_path).returncode == 0
