"""Intercepted commands, and those that are refused."""

import hashlib

import pytest
from supervised import HOUR, SECOND, bash, events, finish, python, start, supervisor

from chaos._runtime.supervisor.client import Borrow
from chaos._runtime.supervisor.events import Command, CommandKilled, CommandSignalled, Exited, Input, Reached


def say_ours(run, event):
    if isinstance(event, Command):
        run.reply(event.id, 0, f"our {event.name}\n".encode())


@pytest.fixture
def real(tmp_path):
    """A folder with programs that must never run."""
    (folder := tmp_path / "real").mkdir()
    for name in ("sbatch", "qsub"):
        (folder / name).write_text("#!/bin/sh\necho the real one\n")
        (folder / name).chmod(0o755)
        (folder / f"my-{name}").symlink_to(name)
    return folder


@pytest.mark.parametrize(
    "line",
    [
        "sbatch",
        "real/sbatch",
        "real/my-sbatch",
        "PATH=$PWD/real sbatch",
        "/opt/nowhere/bin/sbatch",
        "test -x /opt/nowhere/bin/sbatch && sbatch",
        "HOME=$PWD bash -lc sbatch",
        "env -i /bin/sh -c sbatch",
        '"$(command -v sbatch)"',
        "exec -a other sbatch",
        "echo x | xargs sbatch",
    ],
)
def test_a_command_is_ours_by_any_path(tmp_path, real, line):
    assert finish(tmp_path, bash(line), say_ours).output.endswith("our sbatch\n")


def test_files_with_a_commands_name_are_left_alone(tmp_path):
    line = "mkdir bin qsub; test -e $PWD/bin/sbatch || echo a > bin/sbatch; cat $PWD/bin/sbatch; ls -d qsub"
    assert finish(tmp_path, bash(line), refused=["qsub"]).output == "a\nqsub\n"


@pytest.mark.parametrize("name", ["qsub", "real/qsub", "real/my-qsub"])
def test_a_refused_command_never_runs(tmp_path, real, name):
    code = f"""
import os, shutil, subprocess
os.environ["PATH"] += ":{real}"
print(shutil.which("qsub"))
try: subprocess.run(["{name}"])
except FileNotFoundError: print("absent")"""
    run = finish(tmp_path, python(code), refused=["qsub"])
    assert run.output == "None\nabsent\n"
    assert [(event.kind, event.what) for event in run.others] == [("command", "qsub")]


def test_large_input_and_output_on_virtual_time(tmp_path):
    expected = "".join(f"{n}\n" for n in range(1, 200_001)).encode()
    line = "set -o pipefail; (seq 100000; sleep 60; seq 100001 200000) | sbatch | (sleep 120; md5sum)"
    with supervisor() as run:
        start(run, tmp_path, bash(line))
        command = run.run(None)
        run.read_input(command.id)
        assert run.run(None) == Input(60 * SECOND, command.id, expected)
        run.reply(command.id, 7, expected, b"warning\n")
        assert run.run(None) == Exited(120 * SECOND, "main", 7)
    assert (tmp_path / "main.out").read_text() == f"warning\n{hashlib.md5(expected).hexdigest()}  -\n"


def test_input_is_left_unless_it_is_asked_for(tmp_path):
    line = "seq 2 | while read n; do sbatch; done"
    assert finish(tmp_path, bash(line), say_ours).output == "our sbatch\n" * 2


def test_a_command_prints_and_stays_pending(tmp_path):
    with supervisor() as run:
        start(
            run,
            tmp_path,
            python("import subprocess, time; p = subprocess.Popen('sbatch'); time.sleep(5); p.wait()"),
        )
        command = run.run(None)
        run.write(command.id, b"submitted\n")
        assert run.run(HOUR) == Reached(HOUR)
        assert (tmp_path / "main.out").read_text() == "submitted\n"
        assert [wait.command for wait in run.waits()] == [None, command.id]
        run.reply(command.id, 0)
        assert run.run(None) == Exited(HOUR, "main", 0)


def test_signals_kill_a_command_as_they_would_a_real_one(tmp_path):
    with supervisor() as run:
        start(run, tmp_path, bash("trap '' HUP; sbatch & sleep 5; kill -HUP $!; sleep 5; kill $!; wait $!"))
        command = run.run(None)
        assert run.run(None) == CommandKilled(10 * SECOND, command.id, 15)
        run.reply(command.id, 0, b"too late")
        assert run.run(None) == Exited(10 * SECOND, "main", 143)


def test_a_command_can_catch_signals(tmp_path):
    with supervisor() as run:
        start(run, tmp_path, bash("srun & sleep 5; kill -USR1 $!; sleep 5; kill $!; wait $!"))
        command = run.run(None)
        run.catch(command.id, [10])
        assert run.run(None) == CommandSignalled(5 * SECOND, command.id, 10)
        assert run.run(None) == CommandKilled(10 * SECOND, command.id, 15)


def test_a_step_has_the_streams_of_its_command(tmp_path):
    with supervisor() as run:
        start(run, tmp_path, bash("echo abc | srun tr a-c x-z | rev"))
        command = run.run(None)
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), Borrow(command.id))
        start(run, tmp_path, command.argv[1:], "step", **streams)
        assert run.run(None) == Exited(0, "step", 0)
        run.reply(command.id, 0)
        list(events(run))
    assert (tmp_path / "main.out").read_text() == "zyx\n"
