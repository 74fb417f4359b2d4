"""As a user who is not root. Only root can become one, with groups of the test's choosing."""

import multiprocessing
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from supervised import bash, finish

from chaos._runtime.supervisor import client as supervisor
from chaos._runtime.supervisor.events import Refused

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to become another user")
USER, OTHER_GROUP = 54321, 54322


@pytest.fixture
def folder(monkeypatch):
    """The user's own. It has a copy of our programs, since the checkout may be closed to others."""
    with tempfile.TemporaryDirectory() as name:
        for program in supervisor.PROGRAMS.glob("chaos-*"):
            shutil.copy(program, name)
        monkeypatch.setattr(supervisor, "PROGRAMS", Path(name))
        os.chown(name, USER, USER)
        yield Path(name)


def become_user(groups):
    os.setgroups(groups)
    os.setgid(USER)
    os.setuid(USER)


def as_user(groups, folder, line):
    with multiprocessing.get_context("fork").Pool(1, become_user, [groups]) as pool:
        return pool.apply(finish, [folder, bash(f"PATH=/usr/bin:/bin; {line}")])


def test_a_user_keeps_their_other_groups(folder):
    run = as_user([USER, OTHER_GROUP], folder, f"id -G; touch f; chgrp {OTHER_GROUP} f; stat -c %g f")
    assert run.output == f"{USER} {OTHER_GROUP}\n{OTHER_GROUP}\n"


@pytest.mark.parametrize("groups", [[USER], [USER, OTHER_GROUP]])
def test_a_program_that_cannot_be_read_is_named(folder, groups):
    shutil.copy("/bin/true", folder / "secret")
    (folder / "secret").chmod(0o711)
    run = as_user(groups, folder, "./secret now; sleep 1h")
    (refused,) = [event for event in run.others if isinstance(event, Refused)]
    assert (refused.what, refused.program) == ("a program that you may run but not read", "./secret now")
    assert run.now == 3600 * 10**9
