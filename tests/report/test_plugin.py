import subprocess
import sys

import pytest
from terminal import SMALL, saved


@pytest.fixture
def project(tmp_path):
    saved(tmp_path, "[pytest]\n", "pytest.ini")
    saved(tmp_path, "[tool]\nname = 1\n", "config.toml")
    for folder in ("chaos_tests", "chaos_tests/real"):
        (tmp_path / folder).mkdir()
        saved(tmp_path / folder)
    saved(tmp_path / "chaos_tests" / "real", "needs a library", "ON_REQUEST.txt")
    return tmp_path


def run_pytest(folder, *arguments):
    others = [
        word for name in ("benchmark", "hypothesispytest", "cacheprovider") for word in ("-p", f"no:{name}")
    ]
    command = [sys.executable, "-m", "pytest", "-q", "-rA", *others, *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120).stdout


def test_it_is_idle_until_asked(project):
    test = "import sys\ndef test_it(): print(sorted(m for m in sys.modules if m[:5] in ('chaos', 'numpy')))"
    saved(project, test, "test_other.py")
    shown = run_pytest(project)
    assert "1 passed in" in shown
    assert "\n[]\n" in shown


def test_a_project_may_have_a_chaos_of_its_own(tmp_path):
    (own := tmp_path / "tests" / "chaos").mkdir(parents=True)
    saved(own, "", "__init__.py")
    saved(own, "def test_it(): pass", "test_outage.py")
    assert "1 passed in" in run_pytest(tmp_path)


def test_a_test_for_each_variant_under_xdist(project):
    shown = run_pytest(project, "--chaos", "-n", "1")
    assert "1 failed, 1 passed in" in shown
    assert "PASSED chaos_tests/small.toml::retried" in shown
    assert 'completes: aborted at 20s: nothing handled "disk full"' in shown
    assert "replay: chaos-sim run chaos_tests/small.toml --variant bare --seed 0" in shown


def test_listed_folders_keywords_seeds_and_mistakes(project):
    saved(project, "[pytest]\nchaos_scenarios = chaos_tests\n", "pytest.ini")
    saved(project / "chaos_tests", SMALL.replace("[3]", "[99]"), "idle.toml")
    saved(project / "chaos_tests", SMALL.replace("processors", "procesors"), "wrong.toml")
    shown = run_pytest(project, "-k", "retried", "--continue-on-collection-errors")
    assert "1 failed, 1 passed, 2 deselected, 1 error in" in shown
    assert "inconclusive: fault bad never fired" in shown
    assert "did you mean 'processors'" in shown


def test_the_seed_count(project):
    check = "import chaos\nclass Early(chaos.Check):\n"
    check += "    def judge(self, run, _): return 'late' if run.seed > 3 else None"
    saved(project, check, "early.py")
    saved(project, SMALL + 'checks."early.py:Early" = true')
    assert "--variant retried --seed 4" in run_pytest(project, "small.toml::retried", "--chaos-seeds", "5")


def test_bundled_scenarios_by_name_and_the_fixture(project):
    tests = """
def test_holds(chaos_run):
    assert chaos_run("small.toml", {"workload.items": 5}, variants="retried").runs[0]["succeeded"] == 5

def test_breaks(chaos_run):
    chaos_run("small.toml")
"""
    saved(project / "chaos_tests", tests, "test_own.py")
    shown = run_pytest(project, "--chaos", "lost-message::resilient", "chaos_tests/test_own.py")
    assert "1 failed, 2 passed in" in shown
    assert "PASSED lost-message::resilient" in shown
    assert 'bare: broke\ncompletes: aborted at 20s: nothing handled "disk full"' in shown
    assert "replay: chaos-sim run chaos_tests/small.toml --variant bare --seed 0" in shown
