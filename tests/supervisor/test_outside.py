"""Where a run meets the rest of the machine: its caller, a terminal, and other runs."""

import fcntl
import os
import pty
import select
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from supervised import HOUR, bash, events, finish, start, supervisor

from chaos._runtime.supervisor.client import SupervisorError

CALLER = """
import signal, sys
sys.path.insert(0, {tests!r})
from supervised import *
from chaos._runtime.supervisor.client import Inherit
signal.signal(signal.SIGINT, lambda *_: None)
with supervisor(namespaces={namespaces}) as run:
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), Inherit())
    run.spawn("main", bash({line!r}), env=ENV, cwd=".", foreground=True, **streams)
    print("status", next(events(run)).status)
"""


def caller(line, namespaces=True):
    code = CALLER.format(tests=str(Path(__file__).parent.parent), namespaces=namespaces, line=line)
    return [sys.executable, "-c", code]


def read_until(fd, end):
    text = ""
    while end not in text:
        assert select.select([fd], [], [], 30)[0], text
        text += os.read(fd, 999).decode()
    return text


def test_input_from_a_pipe_is_waited_for_in_real_time():
    line = "echo ready; read -t 1000 word; sleep 36000; echo $word $((SECONDS / 1000)); cat"
    with subprocess.Popen(caller(line), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "ready\n"
        time.sleep(0.2)
        assert process.communicate("a\nb\n", timeout=30)[0] == "a 36\nb\nstatus 0\n"


@pytest.mark.parametrize("waiting", ["cat", "while :; do sleep 1; done", "awk 'BEGIN { while (1) {} }'"])
def test_a_terminal_and_ctrl_c(namespaces, waiting):
    ours, theirs = pty.openpty()
    line = f"trap 'exit 42' INT; read word < /dev/tty; test -t 0 && (echo got $word; {waiting})"
    command = ["setsid", "--ctty", *caller(line, namespaces)]
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        try:
            os.write(ours, b"abc\n")
            read_until(ours, "got abc")
            time.sleep(0.1)
            os.write(ours, b"\x03")
            read_until(ours, "status 42")
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)


def test_a_run_that_is_suspended_from_outside_waits_to_be_continued(namespaces):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(caller("echo ready; cat", namespaces), process_group=0, **pipes) as process:
        assert process.stdout.readline() == "ready\n"
        os.killpg(process.pid, signal.SIGTSTP)
        time.sleep(0.3)
        os.killpg(process.pid, signal.SIGCONT)
        assert process.communicate("a\n", timeout=30)[0] == "a\nstatus 0\n"


@pytest.mark.parametrize("doing", ["cat", "while :; do sleep 1; done", "while :; do :; done"])
def test_nothing_outlives_a_caller_that_is_killed(namespaces, doing):
    line = f"setsid sleep infinity & trap '' TERM HUP; sleep 1; echo ready; {doing}"
    with subprocess.Popen(caller(line, namespaces), stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"ready\n"
        process.kill()
        # Every process of the run holds this pipe, so its end shows that all have gone.
        assert select.select([process.stdout], [], [], 30)[0]
        assert process.stdout.read() == b""


def test_nothing_outlives_a_supervisor_that_is_killed(tmp_path, namespaces):
    os.mkfifo(tmp_path / "held")
    with (
        supervisor(namespaces=namespaces) as run,
        open(tmp_path / "held", opener=lambda path, _: os.open(path, os.O_NONBLOCK)) as held,
    ):
        start(run, tmp_path, bash("setsid sleep infinity > held & wait"))
        run.run(HOUR)
        assert not select.select([held], [], [], 0)[0]
        run._process.kill()
        assert select.select([held], [], [], 30)[0]
        with pytest.raises(SupervisorError, match="ended unexpectedly"):
            run.run(None)


def test_an_interrupted_run_can_be_closed(tmp_path):
    def interrupt(*_):
        raise KeyboardInterrupt

    before = signal.signal(signal.SIGALRM, interrupt)
    try:
        with pytest.raises(KeyboardInterrupt), supervisor() as run:
            start(run, tmp_path, bash("while :; do :; done"))
            signal.setitimer(signal.ITIMER_REAL, 0.1)
            run.run(None)
    finally:
        signal.signal(signal.SIGALRM, before)
    assert run._process.returncode == 0


def test_a_lock_that_is_held_outside_is_waited_for_in_real_time(tmp_path, namespaces):
    with open(tmp_path / "lock", "w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)

        def release_soon(run, command):
            threading.Timer(0.5, fcntl.flock, [held, fcntl.LOCK_UN]).start()
            run.reply(command.id, 0)

        run = finish(tmp_path, bash("sbatch; flock -w 1 lock echo mine"), release_soon, namespaces=namespaces)
    assert (run.output, run.now) == ("mine\n", 0)


def test_signals_stay_inside(tmp_path):
    with subprocess.Popen(["sleep", "60"]) as bystander:
        run = finish(tmp_path, bash(f"kill {bystander.pid}"), namespaces=False)
        assert (run.status, bystander.poll()) == (1, None)
        bystander.kill()


def test_signalling_its_own_group_spares_the_caller():
    result = subprocess.run(caller("kill 0", False), capture_output=True, start_new_session=True, check=False)
    assert (result.returncode, result.stdout) == (0, b"status -15\n")


def test_parallel_runs_have_their_own_shared_memory(tmp_path, namespaces):
    name = f"/dev/shm/test-{os.getpid()}"
    with supervisor(namespaces=namespaces) as one, supervisor(namespaces=namespaces) as two:
        for word, run in (("one", one), ("two", two)):
            start(run, tmp_path, bash(f"echo {word} >> {name}; sleep 7200; cat {name}"), word)
            run.run(HOUR)
        for word, run in (("one", one), ("two", two)):
            list(events(run))
            assert (tmp_path / f"{word}.out").read_text() == f"{word}\n"
    assert not os.path.exists(name)
