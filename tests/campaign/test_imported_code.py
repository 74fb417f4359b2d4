"""A journal reuses a run only while all the code that it imported is unchanged."""

import os

import pytest
from support import cli

MODEL = """
def model(env):
    {}
    yield env.timeout(1)
    assert helper.IS_SOUND
"""
MODULE = 'system = { kind = "simpy", model = "by_name:model" }'
FILE = 'system = { kind = "simpy", model = "by_file.py:model" }'
PROGRAM = 'system = { kind = "program", run = "main.py" }'


@pytest.fixture
def project(tmp_path):
    """No reading of the source could find `helper`, and it is not beside the scenario."""
    (tmp_path / "src").mkdir()
    late = "helper = __import__('hel' + 'per')"
    (tmp_path / "src/by_name.py").write_text(MODEL.format(late))
    (tmp_path / "by_file.py").write_text(MODEL.format(late))
    (tmp_path / "main.py").write_text(f"{late}\nassert helper.IS_SOUND\n")
    return tmp_path


def journalled(project, is_sound, jobs=1, search_path="src", place="src"):
    """The exit code, and whether anything was run."""
    before = (project / "j").read_bytes() if (project / "j").exists() else b""
    helper, text = project / place / "helper.py", f"IS_SOUND = {is_sound}\n"
    # Real code can see a file's date, so only for a model is the same text written again no change.
    if not (helper.exists() and helper.read_text() == text and PROGRAM in (project / "a.toml").read_text()):
        helper.write_text(text)
    env = os.environ | {"PYTHONPATH": str(project / search_path), "PYTHONDONTWRITEBYTECODE": "1"}
    done = cli("run", "a.toml", "--journal", "j", "--jobs", jobs, cwd=project, env=env)
    return done.returncode, (project / "j").read_bytes() != before


@pytest.mark.parametrize(("system", "jobs"), [(MODULE, 1), (FILE, 2), (PROGRAM, 2)])
def test_a_change_in_a_module_that_only_the_run_imports_voids_the_journal(project, system, jobs):
    (project / "a.toml").write_text(f"schema = 1\n{system}\n")
    assert journalled(project, True, jobs) == (0, True)
    assert journalled(project, True, jobs) == (0, False)
    assert journalled(project, False, jobs)[0] != 0


def test_so_does_a_search_path_that_finds_another_file_and_the_new_runs_are_kept(project):
    (project / "a.toml").write_text(f"schema = 1\n{PROGRAM}\n")
    (project / "other").mkdir()
    assert journalled(project, True) == (0, True)
    assert journalled(project, False, search_path="other", place="other") == (1, True)
    assert journalled(project, False, search_path="other", place="other") == (1, False)
