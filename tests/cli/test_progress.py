"""A long step shows that it is under way, whether or not it can tell how far it has got."""

import os
import pty
import subprocess
import sys

import pytest
from terminal import SMALL, saved

from chaos._cli import progress


@pytest.mark.parametrize("on_terminal", [False, True])
def test_progress_shows_only_in_a_long_run(monkeypatch, capsys, on_terminal):
    now = [0.0]
    monkeypatch.setattr(progress.time, "monotonic", lambda: now[0])
    monkeypatch.setattr(sys.stderr, "isatty", lambda: on_terminal)
    monkeypatch.setenv("TERM", "xterm")
    with progress.shown("running") as count:
        count(1, 4)
        assert capsys.readouterr().err == ""
        now[0] = 11
        count(2, 4)
    shown = capsys.readouterr().err
    assert "running, 11s: " in shown and "50%, 2 of 4 runs" in shown
    assert shown.endswith("\r\x1b[K") == ("\x1b" in shown) == on_terminal


SLOW_CHECK = """
import time, chaos
class Slow(chaos.Check):
    def judge(self, run, baseline):
        time.sleep(1.4)
"""


def test_one_run_that_reports_nothing_still_shows_the_time(tmp_path):
    saved(tmp_path, SLOW_CHECK, "slow.py")
    path = saved(tmp_path, SMALL + 'checks."slow.py:Slow" = true\n')
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "chaos", "run", path, "--variant", "retried"]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=theirs, env=os.environ | {"TERM": "xterm"})
    os.close(theirs)
    shown = os.read(ours, 4096)
    os.close(ours)
    assert done.returncode == 0
    assert b"running, " in shown and shown.endswith(b"\r\x1b[K")
