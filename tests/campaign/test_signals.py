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

# It says that it is under way by a file named after its process, and then never ends.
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
MODEL = 'system = { kind = "simpy", model = "model.py:model" }'
PROGRAM = 'system = { kind = "program", run = "main.py", watchdog = "1h" }'
COMMAND = ["-m", "chaos", "run", "a.toml", "--jobs"]
FROM_PYTHON = ["-c", "import chaos, sys; chaos.run('a.toml', jobs=int(sys.argv[1]))"]


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout
    return state.strip()[:1] not in ("", "Z")


def running(script):
    """The processes that have this script among their arguments."""
    listing = subprocess.run(["ps", "-eww", "-o", "pid=,args="], capture_output=True, text=True).stdout
    return [line.split()[0] for line in listing.splitlines() if str(script) in line]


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
    (tmp_path / "main.py").write_text("while True: pass")
    under_way, scratch = tmp_path / "under-way", tmp_path / "scratch"
    under_way.mkdir(), scratch.mkdir()

    def started():
        return os.listdir(under_way) + running(tmp_path / "main.py")

    with subprocess.Popen(
        [sys.executable, *how, str(jobs)],
        cwd=tmp_path,
        env=os.environ | {"UNDER_WAY": str(under_way), "TMPDIR": str(scratch)},
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
    ) as process:
        try:
            eventually(lambda: len(started()) == jobs)
        finally:
            process.send_signal(number)
    assert process.returncode == -number
    assert number == signal.SIGKILL or not os.listdir(scratch)
    eventually(lambda: not any(map(is_alive, started())) and not os.listdir(scratch))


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
