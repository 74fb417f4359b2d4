"""`make` finds a Python that is new enough, or says what to install."""

import shutil
import subprocess
import sys

import pytest
from support import ROOT


@pytest.fixture
def make(tmp_path):
    """Runs make up to the creation of the environment, where `python3` is too old and pip does nothing."""
    (tools := tmp_path / "bin").mkdir()
    for name in ("sh", "find", "rm", "touch", "cc", "mkdir", "ln", "false"):
        (tools / name).symlink_to(shutil.which(name))
    (tools / "python3").symlink_to(shutil.which("false"))

    def run(*arguments):
        line = [shutil.which("make"), "-f", ROOT / "Makefile", ".venv/.tools", *arguments]
        return subprocess.run(line, cwd=tmp_path, env={"PATH": str(tools)}, capture_output=True, text=True)

    return run


def add_new_python(tmp_path):
    script = tmp_path / "bin/python3.12"
    script.write_text(
        f'#!/bin/sh\n[ "$1" = -c ] && exec {sys.executable} "$@"\n'
        f'mkdir -p "$3/bin"; ln -s "$0" "$3/bin/python"; ln -s {shutil.which("true")} "$3/bin/pip"\n'
    )
    script.chmod(0o755)
    return script


def test_without_a_new_python_it_says_what_to_install(make, tmp_path):
    done = make()
    assert done.returncode and "dnf install python3.12-devel" in done.stderr
    assert not (tmp_path / ".venv").exists()


@pytest.mark.parametrize("is_ours", [True, False])
def test_an_unfit_environment_is_made_again_only_if_make_made_it(make, tmp_path, is_ours):
    new, python = add_new_python(tmp_path), tmp_path / ".venv/bin/python"
    python.parent.mkdir(parents=True)
    python.symlink_to(old := tmp_path / "bin/python3")
    if is_ours:
        (tmp_path / ".venv/.tools").touch()
    done = make()
    assert (python.readlink(), "Remove it" in done.stderr) == ((new, False) if is_ours else (old, True))
