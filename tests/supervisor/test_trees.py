"""Starting, running, signalling and describing trees."""

import errno
import os
import signal
import sys

import pytest
from supervised import ENV, EPOCH, HOUR, SECOND, bash, events, finish, python, start, supervisor

from chaos._runtime.supervisor.client import File, this_host
from chaos._runtime.supervisor.events import Emptied, Exited, Idle, OutOfBudget, Reached, Refused


def test_the_clock_stops_where_it_is_told_to(tmp_path):
    with supervisor() as run:
        start(run, tmp_path, bash("sleep 100; date +%s; sleep 100"))
        assert run.run(99 * SECOND) == Reached(99 * SECOND)
        assert (tmp_path / "main.out").read_text() == ""
        assert run.run(100 * SECOND) == Reached(100 * SECOND)
        assert (tmp_path / "main.out").read_text() == f"{EPOCH // SECOND + 100}\n"
        assert list(events(run)) == [Exited(200 * SECOND, "main", 0), Emptied(200 * SECOND, "main")]
        assert run.run(HOUR) == Reached(HOUR)
        assert run.run(0) == Reached(HOUR)


def test_a_daemon_stays_in_its_tree(tmp_path, namespaces):
    with supervisor(namespaces=namespaces) as run:
        start(run, tmp_path, bash("(setsid sleep 1000 &); exit 3"))
        start(run, tmp_path, bash("(setsid sleep 50 &)"), "other")
        assert {run.run(None) for _ in "ab"} == {Exited(0, "main", 3), Exited(0, "other", 0)}
        assert run.run(None) == Emptied(50 * SECOND, "other")
        run.kill("main")
        assert list(events(run)) == [Emptied(50 * SECOND, "main")]


def test_a_signal_goes_to_the_first_process_or_to_all(tmp_path):
    with supervisor() as run:
        start(run, tmp_path, bash("trap 'echo trapped $SECONDS' USR1; sleep 900 & wait; wait $!; sleep 900"))
        run.run(10 * SECOND)
        run.signal("main", signal.SIGUSR1)
        run.run(20 * SECOND)
        assert (tmp_path / "main.out").read_text() == "trapped 10\n"
        run.signal("main", signal.SIGTERM, everyone=True)
        assert list(events(run)) == [Exited(20 * SECOND, "main", -15), Emptied(20 * SECOND, "main")]
        run.kill("main")


def test_a_tree_can_be_suspended(tmp_path):
    with supervisor() as run:
        start(run, tmp_path, bash("sleep 10; sleep 10; true"))
        run.run(5 * SECOND)
        run.signal("main", signal.SIGSTOP, everyone=True)
        run.run(HOUR)
        assert {wait.waits_for for wait in run.waits()} == {"SIGCONT: it is stopped"}
        run.signal("main", signal.SIGCONT, everyone=True)
        assert run.run(None) == Exited(HOUR + 10 * SECOND, "main", 0)


def test_a_tree_killed_before_it_has_run(tmp_path):
    with supervisor() as run:
        start(run, tmp_path, ["true"])
        run.kill("main")
        assert list(events(run)) == [Exited(0, "main", -9), Emptied(0, "main")]


def test_streams(tmp_path):
    for name in ("in", "out", "err"):
        (tmp_path / name).write_text(f"old {name}\n")
    with supervisor() as run:
        streams = {"stdin": File("in"), "stdout": File("out"), "stderr": File("err", append=True)}
        start(run, tmp_path, bash("cat; echo new >&2; ls /proc/$$/fd; true"), **streams)
        list(events(run))
    assert (tmp_path / "out").read_text() == "old in\n0\n1\n2\n"
    assert (tmp_path / "err").read_text() == "old err\nnew\n"


def test_what_cannot_be_started(tmp_path):
    with supervisor() as run:
        with pytest.raises(FileNotFoundError, match="no/folder"):
            start(run, tmp_path / "no/folder", ["true"])
        with pytest.raises(FileNotFoundError, match="no/file"):
            start(run, tmp_path, ["true"], stderr=File("no/file"))
        with pytest.raises(ValueError, match="null byte"):
            start(run, tmp_path, ["true", "\0"])
        assert run.run(None) == Idle(0)
    missing = finish(tmp_path, ["no-such-program"])
    assert (missing.status, missing.output) == (127, f"no-such-program: {os.strerror(errno.ENOENT)}\n")
    assert finish(tmp_path, [str(tmp_path)]).status == 126


def test_a_hang_is_described(tmp_path):
    stuck = "import threading as t; e = t.Event(); [t.Thread(target=e.wait).start() for _ in 'ab']; input()"
    with supervisor() as run:
        start(run, tmp_path, ["bash", "-c", 'sleep 5000 | "$@"', "bash", *python(stuck)])
        run.run(HOUR)
        assert [(wait.argv[-1], wait.waits_for, wait.until) for wait in run.waits()] == [
            (stuck, "a child process to end", None),
            ("5000", "the end of a sleep", 5000 * SECOND),
            (stuck, "input from a pipe; a lock or another thread (2 threads)", None),
        ]
        assert run.run(None) == Idle(5000 * SECOND)


def test_nodes_have_names_that_resolve(tmp_path, namespaces):
    code = "import socket as s; print(s.gethostname(), *map(s.gethostbyname, [s.gethostname(), 'other']))"
    with supervisor(namespaces=namespaces) as run:
        run.nodes.add(["other"])
        start(run, tmp_path, python(code), node="node7")
        list(events(run))
    assert (tmp_path / "main.out").read_text() == "node7 127.1.0.2 127.1.0.1\n"


def test_the_gauges_of_proc_go_by_virtual_time(tmp_path, namespaces):
    line = "sleep 50; sleep 500 & sleep 70; cut -d' ' -f3,22 /proc/$!/stat; grep btime /proc/stat; "
    line += "cat /proc/{uptime,sys/kernel/hostname,sys/kernel/random/uuid,stat,meminfo,vmstat,net/dev}"
    first, again = (finish(tmp_path, bash(line), namespaces=namespaces).output for _ in "ab")
    up = 1000  # seconds that the machine has been up when the run begins
    assert first.startswith(f"S {(up + 50) * 100}\nbtime {EPOCH // SECOND - up}\n{up + 120}.00 0.00\nlogin\n")
    assert first == again


RACY = """
import os, random, socket, subprocess, threading, time, uuid
def work(n):
    time.sleep(1)
    os.write(1, b"%d " % n)
threads = [threading.Thread(target=work, args=[n]) for n in range(8)]
[thread.start() for thread in threads], [thread.join() for thread in threads]
print(random.random(), uuid.uuid4(), hash("a"), open("/dev/urandom", "rb").read(8), time.time())
print(socket.create_server(("127.0.0.1", 0)).getsockname(), subprocess.getoutput("mktemp -u"))
"""


def test_addresses_repeat_exactly_if_the_host_says_so(tmp_path):
    addresses = {finish(tmp_path, python("print(id([]), id(print))")).output for _ in range(3)}
    assert len(addresses) == (1 if this_host().fixed_addresses else 3)


READINGS = """
import ctypes, time
def microseconds():
    now = (ctypes.c_long * 2)()
    ctypes.CDLL(None).gettimeofday(now, None)
    return now[0] * 10**9 + now[1] * 1000
time.sleep(0.9995)  # so that the readings cross a second
for clock in (time.time_ns, time.monotonic_ns, microseconds):
    readings = [clock() for _ in range(2000)]
    print(*{later - earlier for earlier, later in zip(readings, readings[1:])})
end = time.monotonic() + 0.01
while time.monotonic() < end: pass
print(time.time_ns(), flush=True)
"""


def test_readings_of_the_clock_can_take_a_microsecond_each(tmp_path):
    run = finish(tmp_path, python(READINGS), readings_take_time=True)
    *steps, last = run.output.splitlines()
    assert steps == ["1000"] * 3
    assert 0 <= EPOCH + run.now - int(last) < 10_000  # the run's clock has followed


def test_a_seed_decides_everything(tmp_path, namespaces):
    first, again, other = (finish(tmp_path, python(RACY), seed=n, namespaces=namespaces) for n in (1, 1, 2))
    assert (first.status, first.stats.interventions) == (0, 0)
    assert (first.output, first.stats.digest) == (again.output, again.stats.digest)
    assert first.stats.digest != other.stats.digest
    assert first.output.split()[:8] != other.output.split()[:8]
    assert first.output.split()[8] != other.output.split()[8]


@pytest.mark.parametrize("budget", [{"max_calls": 7}, {"max_real_s": 0.002}])
def test_a_budget_changes_nothing(tmp_path, budget):
    # Real time is looked at only now and then, so the program must compute for a while on any machine.
    command = python(RACY + "for _ in range(20): sum(range(2_000_000)), time.sleep(1)")
    whole = finish(tmp_path, command)
    with supervisor() as run:
        start(run, tmp_path, command)
        cuts = 0
        while isinstance(run.run(None, **budget), OutOfBudget):
            cuts += 1
    assert cuts > 3
    assert ((tmp_path / "main.out").read_text(), run.stats().digest) == (whole.output, whole.stats.digest)


def test_random_bytes_belong_to_the_tree(tmp_path):
    def draws(*trees):
        found = []
        with supervisor() as run:
            for tree in trees:
                start(run, tmp_path, ["od", "-N8", "/dev/urandom"], tree)
                list(events(run))
                found.append((tmp_path / f"{tree}.out").read_text())
        return found

    a, b, b_restarted = draws("a", "b", "b")
    assert len({a, b, b_restarted}) == 3
    assert draws("b") == [b]


@pytest.mark.parametrize(
    "loop",
    [
        "while time.time() < start + 5: pass",
        "while child.poll() is None: pass",
        "while not os.path.exists('done'): pass",
        "while not select.select([child.stdout], [], [], 0)[0]: pass",
    ],
)
def test_polling_without_a_sleep_lets_time_pass(tmp_path, loop):
    code = "import os, select, subprocess, time; start = time.time()\n"
    code += "child = subprocess.Popen('sleep 5; touch done', shell=True, stdout=subprocess.PIPE)\n"
    run = finish(tmp_path, python(code + loop))
    assert (run.status, run.stats.interventions) == (0, 0)
    assert 5 * SECOND <= run.now <= 5.02 * SECOND


def test_spinning_without_calls_is_an_intervention(tmp_path):
    code = "import threading as t; done = []; t.Timer(0.05, done.append, [1]).start()\nwhile not done: pass"
    run = finish(tmp_path, python(code), cpu_slice_s=0.1)
    assert run.status == 0
    assert run.stats.interventions >= 1


def test_burning_cpu_is_bounded(tmp_path):
    with supervisor() as run:
        start(run, tmp_path, ["awk", "BEGIN { while (1) {} }"])
        assert run.run(None, max_real_s=0.1) == OutOfBudget(0, "real time")
        assert [wait.waits_for for wait in run.waits()] == ["nothing: it is running"]


def test_a_debugger_is_refused_by_name(tmp_path):
    code = "import ctypes; print(ctypes.CDLL(None).ptrace(0, 0, 0, 0))"
    run = finish(tmp_path, python(code))
    assert run.others == [Refused(0, "main", "call", "ptrace", " ".join(python(code)))]
    assert run.output == "-1\n"


def test_pools_of_processes(tmp_path, namespaces):
    (tmp_path / "pool.py").write_text(
        "import multiprocessing as m, time\n"
        "if __name__ == '__main__':\n"
        "    with m.get_context('spawn').Pool(2) as pool:\n"
        "        pool.map(time.sleep, [3600] * 4, 1)\n"
    )
    run = finish(tmp_path, [sys.executable, "-S", "pool.py"], namespaces=namespaces)
    assert (run.status, run.output, run.now // SECOND) == (0, "", 7200)


def test_the_environment_is_passed_as_it_is(tmp_path):
    env = ENV | {"ODD": "a=b\n\udcff", "EMPTY": ""}
    with supervisor() as run:
        start(run, tmp_path, ["sbatch", "", "\udcff", ""], env=env)
        command = run.run(None)
    assert (command.argv, command.env, command.cwd) == (["sbatch", "", "\udcff", ""], env, str(tmp_path))
