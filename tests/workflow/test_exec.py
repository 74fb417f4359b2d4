"""`chaos-sim exec`."""

import os
import pty
import signal
import subprocess
import sys

import pytest
from support import cli
from workflows import needs_supervisor

pytestmark = needs_supervisor
EXEC = [sys.executable, "-m", "chaos", "exec", "--"]


def test_it_works_in_place_with_the_users_own_streams(tmp_path):
    line = 'tr a-z A-Z; echo "$HOME" >&2; sbatch --wrap "sleep 1h; echo late > left" > /dev/null; exit 3'
    done = cli("exec", "--", "bash", "-c", line, input="piped\n", cwd=tmp_path)
    assert (done.returncode, done.stdout, done.stderr) == (3, "PIPED\n", f"{os.environ['HOME']}\n")
    assert (tmp_path / "left").read_text() == "late\n"


def test_a_scenario_gives_the_faults_and_needs_no_run(tmp_path):
    (tmp_path / "s.toml").write_text('schema = 1\nfaults.f = { site = "controller", effect = "fail" }')
    assert cli("exec", "--scenario", "s.toml", "sinfo", cwd=tmp_path).returncode == 1
    assert (
        cli("exec", "--scenario", "s.toml", "--set", "faults.f.rate=0", "sinfo", cwd=tmp_path).returncode == 0
    )


def test_the_seed_fixes_chance(tmp_path):
    first, again, other = (
        cli("exec", "--seed", seed, "--", "od", "-N8", "/dev/urandom", cwd=tmp_path).stdout
        for seed in (1, 1, 2)
    )
    assert first == again != other


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["--", "no-such-program"], 127, "no-such-program"),
        (["--", "bash", "-c", "kill -TERM $$"], 128 + 15, ""),
        (["--bogus", "true"], 125, "--bogus"),
        (["--set", "system.nodes=0", "true"], 125, "system.nodes"),
        (["--set", "system.time_limit=1h", "sleep", "2h"], 125, "time limit"),
        (["--set", 'faults.f={site="command",effect="hang"}', "sinfo"], 125, "nothing more can happen"),
    ],
)
def test_exit_codes(tmp_path, arguments, code, words):
    done = cli("exec", *arguments, cwd=tmp_path, stdin=subprocess.DEVNULL)
    assert done.returncode == code and words in done.stderr


def test_a_closed_pipe_ends_the_command(tmp_path):
    done = subprocess.run(
        ["bash", "-c", '"$@" | head -n 1', "-", *EXEC, "yes"], capture_output=True, cwd=tmp_path, timeout=60
    )
    assert (done.stdout, done.stderr) == (b"y\n", b"")


def read_until(terminal, text):
    seen = b""
    while text not in seen:
        seen += os.read(terminal, 1000)
    return seen


def test_a_terminal_gives_input_and_ctrl_c(tmp_path):
    line = 'trap "echo caught; exit 5" INT; [ -t 0 ] && read -p "name? " name; echo "hello $name"; read'
    terminal, theirs = pty.openpty()
    command = ["setsid", "--ctty", "--wait", *EXEC, "bash", "-c", line]
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, cwd=tmp_path) as process:
        os.close(theirs)
        read_until(terminal, b"name? ")
        os.write(terminal, b"you\n")
        read_until(terminal, b"hello you")
        os.write(terminal, b"\x03")
        read_until(terminal, b"caught")
        assert process.wait(30) == 5
    os.close(terminal)


def test_an_interrupt_sent_to_us_reaches_the_command(tmp_path):
    command = [*EXEC, "bash", "-c", "echo ready; exec cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=tmp_path) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == -signal.SIGINT
