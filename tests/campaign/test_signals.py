"""No signal leaves a process behind, and none that can be caught leaves a file."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from chaos._output import whole_file
from chaos._signals import OutOfTime, time_box

# Each says that it is under way by a file named after its process, and then never ends.
STUBBORN_MODEL = """
import os, pathlib, time
def model(env):
    yield env.timeout(1)
    pathlib.Path(os.environ["UNDER_WAY"], str(os.getpid())).touch()
    while True:
        try:
            time.sleep(0.05)
        except BaseException:
            pass
"""
BLOCKED_PROGRAM = """
import os, pathlib
pathlib.Path(os.environ["UNDER_WAY"], str(os.getpid())).touch()
os.read(os.pipe()[0], 1)
"""
MODEL = 'system = { kind = "simpy", model = "model.py:model" }'
PROGRAM = 'system = { kind = "program", run = "main.py" }'
COMMAND = ["-m", "chaos", "run", "a.toml", "--jobs"]
FROM_PYTHON = ["-c", "import chaos, sys; chaos.run('a.toml', jobs=int(sys.argv[1]))"]


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout
    return state.strip()[:1] not in ("", "Z")


def eventually(holds):
    deadline = time.monotonic() + 40
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize(
    ("system", "how", "jobs", "number"),
    [
        (MODEL, COMMAND, 2, signal.SIGKILL),
        (MODEL, COMMAND, 2, signal.SIGTERM),
        (PROGRAM, COMMAND, 1, signal.SIGHUP),
        (PROGRAM, COMMAND, 1, signal.SIGKILL),
        (PROGRAM, COMMAND, 2, signal.SIGTERM),
        (PROGRAM, FROM_PYTHON, 1, signal.SIGTERM),
    ],
)
def test_nothing_is_left(tmp_path, system, how, jobs, number):
    (tmp_path / "a.toml").write_text(f"schema = 1\nseeds = 4\n{system}\n")
    (tmp_path / "model.py").write_text(STUBBORN_MODEL)
    (tmp_path / "main.py").write_text(BLOCKED_PROGRAM)
    under_way, scratch = tmp_path / "under-way", tmp_path / "scratch"
    under_way.mkdir(), scratch.mkdir()
    with subprocess.Popen(
        [sys.executable, *how, str(jobs)],
        cwd=tmp_path,
        env=os.environ | {"UNDER_WAY": str(under_way), "TMPDIR": str(scratch)},
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
    ) as process:
        try:
            eventually(lambda: len(os.listdir(under_way)) == jobs)
        finally:
            process.send_signal(number)
    assert process.returncode == -number
    assert number == signal.SIGKILL or not os.listdir(scratch)
    eventually(lambda: not any(map(is_alive, os.listdir(under_way))) and not os.listdir(scratch))


def test_a_signal_during_a_write_leaves_no_part_of_the_file(tmp_path):
    source = f"""
import os, pathlib
from chaos._signals import unwinding
from {whole_file.__module__} import whole_file
with unwinding(), whole_file(pathlib.Path("out.json")) as file:
    os.kill(os.getpid(), {signal.SIGTERM.value})
"""
    assert subprocess.run([sys.executable, "-c", source], cwd=tmp_path).returncode == -signal.SIGTERM
    assert list(Path(tmp_path).iterdir()) == []


def test_a_time_box_ends_a_wait_and_gives_the_handler_back():
    before = signal.getsignal(signal.SIGALRM)
    with pytest.raises(OutOfTime), time_box(0.01):
        time.sleep(30)
    assert signal.getsignal(signal.SIGALRM) is before
