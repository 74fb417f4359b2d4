"""Real servers on nodes of their own. `make test-services` runs these."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from services import kept_run
from support import ROOT, SHARED

import chaos
from chaos._engine.plan import UNWATCHED
from chaos._workflow import KIND
from chaos._workflow.session import run_once

pytestmark = pytest.mark.skipif(not os.environ.get("CHAOS_SIM_SERVICES"), reason="run by make test-services")
OURS = ROOT / "scenarios" / "real" / "services"
SYSTEMS = sorted((SHARED / "services").glob("*/scenario.toml"))


@pytest.mark.parametrize("path", sorted(OURS.glob("*.toml")), ids=lambda path: path.stem)
def test_a_bundled_incident_breaks_and_is_mended(path):
    assert chaos.run(path).verdict == "pass"


@pytest.mark.parametrize("seed", range(2))
def test_postgresql_survives_a_hundred_losses_of_power(seed):
    """Its syncs are made slow, so that the power also fails in the middle of a commit or of a recovery."""
    with tempfile.TemporaryDirectory() as name:
        os.chmod(folder := Path(name), 0o755)  # root runs the server as another user
        shutil.copy(OURS / "postgres.sh", folder)
        system = {
            "run": "bash postgres.sh client",
            "folder": name,
            "env": {"ROWS": 2000, "DATABASE": f"{name}/disk"},
            "services": {"db": {"run": "bash postgres.sh server", "ready": "pg_isready --host db"}},
        }
        power = {"site": "service", "effect": "power-loss", "repair": "1ms", "during": ["1s", "251s"]}
        faults = {
            "power": power | {"every": {"dist": "uniform", "min": "0.01s", "max": "4.5s"}},
            "slow": {"site": "file.sync", "effect": "delay", "by": "20ms", "paths": ["pg_wal", "pg_control"]},
        }
        outcome, kept = kept_run(folder, seed, system=system, faults=faults)
        rows = [line.split("|")[0] for line in (kept / "folder" / "rows.txt").read_text().splitlines()]
    assert (outcome.ending_detail, rows) == (None, [str(n + 1) for n in range(2000)])
    assert outcome.hits["power"] >= 100


def skip_unless_installed(path):
    names = [
        line.split("==")[0].split("[")[0] for line in (path.parent / "requirements.txt").read_text().split()
    ]
    probe = "import importlib.metadata as m, sys; list(map(m.version, sys.argv[1:]))"
    if subprocess.run(["python", "-c", probe, *names], capture_output=True, check=False).returncode:
        pytest.skip(f"needs {', '.join(names)}")


@pytest.mark.parametrize("path", SYSTEMS, ids=lambda path: path.parent.name)
def test_a_system_ends_as_it_expects(path):
    skip_unless_installed(path)
    assert chaos.run(path).verdict == "pass"


@pytest.mark.parametrize("path", SYSTEMS, ids=lambda path: path.parent.name)
def test_a_system_repeats(path):
    skip_unless_installed(path)
    for variant in chaos.load(path).variants:
        plan = variant.plan
        runs = [run_once(plan, 0, KIND.workload(plan, 0), UNWATCHED)[0] for _ in range(10)]
        assert len({run.digest for run in runs}) == 1, variant.name
