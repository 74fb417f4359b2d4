"""Inside a PID namespace that the run makes, as `singularity exec --pid` does, ids differ from ours."""

import shlex
import subprocess

import pytest
from supervised import HOUR, bash, finish, python

NESTED = ["unshare", "--map-root-user", "--pid", "--fork"]


@pytest.fixture(autouse=True)
def namespaces_are_allowed():
    if subprocess.run([*NESTED, "true"], capture_output=True, check=False).returncode:
        pytest.skip("needs user and PID namespaces")


@pytest.mark.parametrize(
    ("line", "output", "hours"),
    [
        ("sleep 1000h & sleep 1h; kill $!; wait $!; echo $?", "143", 1),
        ("set -m; (sleep 1000h; :) & sleep 1h; kill -KILL -- -$!; wait $! 2>&-; echo $?", "137", 1),
        ("sleep 1h & kill -STOP $!; sleep 2h; kill -CONT $!; wait $!; echo $?", "0", 3),
        ("sleep 1000h & (sleep 1000h &); sleep 1h; echo the rest die with me", "me", 1),
    ],
    ids=["one", "group", "stop", "init ends"],
)
def test_signals_reach_their_process(tmp_path, namespaces, line, output, hours):
    run = finish(tmp_path, [*NESTED, *bash(line)], namespaces=namespaces)
    assert (run.output.split()[-1], run.now, run.status) == (output, hours * HOUR, 0)


def test_killing_its_first_process_ends_the_namespace(tmp_path, namespaces):
    inner = shlex.join([*NESTED, "--kill-child", *bash("sleep 1000h & sleep 1000h; :")])
    run = finish(tmp_path, bash(f"{{ {inner} & sleep 1h; kill -KILL $!; }} | cat"), namespaces=namespaces)
    assert (run.now, run.status) == (HOUR, 0)


def test_signals_reach_their_thread(tmp_path, namespaces):
    code = """
import signal, threading, time
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
waiter = threading.Thread(target=lambda: print(signal.sigwait([signal.SIGUSR1]).name))
waiter.start(), time.sleep(3600), signal.pthread_kill(waiter.ident, signal.SIGUSR1), waiter.join()
"""
    run = finish(tmp_path, [*NESTED, *python(code)], namespaces=namespaces)
    assert (run.output, run.now) == ("SIGUSR1\n", HOUR)
