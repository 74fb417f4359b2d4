"""A restored process goes on as if it had started up, and one in a new state does start up."""

import math
import mmap
import os
import re

import pytest
from supervised import PLAIN_PYTHON
from support import variant
from workflows import needs_supervisor

from chaos._campaign.one_run import judge, simulate
from chaos._engine.plan import Watch
from chaos._runtime.replay import recorder
from chaos._runtime.supervisor.client import this_host, why_unavailable
from chaos._workflow import KIND
from chaos._workflow.replaying import run_and_replay

pytestmark = [
    needs_supervisor,
    pytest.mark.skipif(
        bool(why_unavailable())
        or not (this_host().namespaces and this_host().fixed_addresses and os.uname().machine == "x86_64"),
        reason="images need namespaces, fixed addresses and x86-64",
    ),
]

PYTHON = f"{PLAIN_PYTHON} -IS main.py"
# Many calls, and enough readings of the clock to be paused a few times.
START_UP = """
import os, signal, sys, time
for n in range(1200):
    os.path.exists(f"/usr/{n % 2}"), [time.time() for _ in range(6)]
"""
HARMLESS = {"site": "command.squeue", "effect": "warn", "message": "a notice"}


@pytest.fixture
def compare(tmp_path, monkeypatch):
    """Holds a run with images alike to a plain one, call by call, and counts its skipped start-ups."""
    (tmp_path / "work").mkdir()
    (tmp_path / "work/data").write_text("original")
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("CHAOS_SIM_CALL_LOG", str(tmp_path / "calls"))
    monkeypatch.setattr(recorder, "FEWEST_CALLS", math.inf)  # a job runs, and is not replayed
    KIND.begin_campaign()

    def compare(program, line=f"{PYTHON} > out; squeue", fault=HARMLESS):
        (tmp_path / "work/main.py").write_text(program)
        runs = []
        for plain in (False, True):
            system = {"run": f"{line}\ntrue", "plain": plain}
            made, kept = variant("workflow", system=system, faults={"f": fault}), tmp_path / f"{plain}"
            outcome = simulate(made, 0, Watch(keep=kept, injection_points=True))
            outputs = {path.name: path.read_text() for path in kept.glob("folder/out*")}
            calls = (tmp_path / "calls").read_text().splitlines()
            runs.append((outcome.skipped_startups, judge(made, outcome), outputs, calls))
        assert runs[0][1:] == runs[1][1:]
        assert runs[1][0] == 0 and runs[0][1].hits["f"] and all(runs[0][2].values()) and runs[0][2]
        return runs[0][0]

    return compare


def test_a_restored_process_has_all_its_state(compare):
    program = f"""{START_UP}
import json, mmap, threading
def deep(n): return json.loads("[" * n + "]" * n)
deep(900)
signal.signal(signal.SIGUSR1, lambda *_: print("caught"))
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
zeroed, grown = (mmap.mmap(-1, 8192, mmap.MAP_PRIVATE) for _ in range(2))
zeroed[:1] = grown[:1] = b"x"
known = os.urandom(4), time.time(), time.process_time(), open("data").read(), hash("a"), id(json)
print("the start-up has ended", flush=True)
os.kill(os.getpid(), signal.SIGUSR1)
zeroed.madvise(mmap.MADV_DONTNEED), grown.resize(2**20)
(thread := threading.Thread(target=print, args=("a thread",))).start(), thread.join()
os.fork() or os._exit(7)
print(known, os.urandom(4), time.time(), time.process_time(), os.wait(), zeroed[0], grown[0], grown[-1])
print(signal.pthread_sigmask(signal.SIG_BLOCK, []), len(deep(950)), id(bytearray(10**5)))
"""
    assert compare(program) == 1


# As START_UP, but it opens files, where a later start-up can begin.
MORE_IMPORTS = "for n in range(600): open('data').close()"


@pytest.mark.parametrize(
    "midway",
    [
        "open('scratch', 'w').close()",
        "os.system('true')",
        "import socket; socket.socket().close()",
    ],
)
def test_a_start_up_goes_on_after_an_outward_call(compare, midway):
    assert compare(f"{START_UP}\n{midway}\n{MORE_IMPORTS}\nprint(os.urandom(4), time.time())") == 2


def test_a_later_start_up_restores_each_change_to_memory(compare, tmp_path):
    program = f"""{START_UP}
import mmap
kept, changed, dropped, grown, closed = (mmap.mmap(-1, 8192, mmap.MAP_PRIVATE) for _ in range(5))
open("scratch", "w").close()
with open("data") as file: copy = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
kept[:1] = changed[:1] = dropped[:1] = grown[:1] = closed[:1] = copy[:1] = b"x"
heap = [bytes(50_000) for _ in range(100)]
open("scratch", "w").close()
{MORE_IMPORTS}
changed[:1] = b"y"
dropped.madvise(mmap.MADV_DONTNEED), copy.madvise(mmap.MADV_DONTNEED), grown.resize(2**20), closed.close()
del heap
new = mmap.mmap(-1, 8192, mmap.MAP_PRIVATE)
open("scratch", "w").close()
print(kept[:1], changed[:1], dropped[:1], grown[:1], new[:1], copy[:1], any(bytes(50_000)))
"""
    assert compare(program) == 2
    assert (tmp_path / "False/folder/out").read_text() == "b'x' b'y' b'\\x00' b'x' b'\\x00' b'o' False\n"


@pytest.mark.parametrize(("told", "skipped"), [("same", 2), ("${#said}", 1)])
def test_a_later_start_up_is_skipped_only_if_the_process_was_told_the_same(compare, told, skipped):
    program = f"{START_UP}\ntold = os.read(0, 99)\n{MORE_IMPORTS}\nprint(told)"
    line = f"said=$(squeue 2>&1 >/dev/null); echo {told} | {PYTHON} > out"
    assert compare(program, line) == skipped


def test_an_image_is_taken_before_an_event_loop_is_made(compare):
    assert compare(f"{START_UP}\nimport select\nloop = select.epoll()\nprint(loop.poll(1))") == 1


def test_processes_that_start_together_keep_their_order(compare):
    program = f"{START_UP}\nopen('out', 'a').write(sys.argv[1])"
    assert compare(program, f"for n in 1 2 3 4; do {PYTHON} $n & done; wait; squeue") == 4


@pytest.mark.parametrize(
    ("before", "learns", "skipped"),
    [
        ("touch other", "1", 1),
        ("unexported=1", "1", 1),
        ("echo modified > data", "open('data').read()", 0),
        ("touch flag", "os.path.exists('flag')", 0),
        ("touch extra", "os.listdir()", 0),
        ("touch -d 2001-01-01 data", "os.stat('data').st_mtime", 0),
        ("export MODE=1", "os.environ.get('MODE')", 0),
        ("set -- b", "sys.argv", 0),
        ("umask 77", "os.umask(0)", 0),
        ("ulimit -n 99", "os.sysconf('SC_OPEN_MAX')", 0),
        ("trap '' HUP", "signal.getsignal(signal.SIGHUP)", 0),
        ("exec < data", "os.lseek(0, 0, os.SEEK_END)", 0),
    ],
)
def test_a_process_that_would_learn_something_else_starts_up(compare, before, learns, skipped):
    """Both branches take the same time and the same process ids."""
    spare = "/bin/true" if before.startswith("touch") else ":"
    line = f'[ "$(squeue 2>&1 >/dev/null)" ] && {{ {before}; }} || {spare}; {PYTHON} "$@" > out'
    assert compare(f"{START_UP}\nprint({learns})", line) == skipped


@pytest.mark.parametrize(
    "keeps", ["open('data')", "__import__('mmap').mmap(-1, 9)", "os.chdir('/')", "os.setpgid(0, 0)"]
)
def test_no_image_is_taken_past_what_it_cannot_hold(compare, keeps):
    assert compare(f"import os\nkept = {keeps}\n{START_UP}\nprint(kept, os.getcwd(), os.getpgrp())") == 0


def test_a_fault_at_a_file_reaches_the_start_up(compare):
    program = f"{START_UP}\ntry: print(open('data').read())\nexcept OSError as error: print(error)"
    assert compare(program, fault={"site": "file.read", "effect": "fail", "paths": ["data"]}) == 0


def test_a_fault_at_reads_spares_a_start_up_that_reads_no_file_of_the_folder(compare):
    fault = {"site": "file.read", "effect": "fail", "paths": ["data"]}
    line = f'{PLAIN_PYTHON} -ISc "$(cat main.py)" > out; cat data'
    assert compare(f"{START_UP}\nprint(os.listdir(), os.stat('data').st_size)", line, fault) == 1


@pytest.mark.parametrize(("during", "skipped"), [(["0s", "2m"], 0), (["1m", "2m"], 1)])
def test_a_fault_at_opens_spares_a_start_up_outside_its_window(compare, during, skipped):
    fault = {"site": "file.open", "effect": "fail", "paths": ["late"], "during": during}
    assert compare(f"{START_UP}\nprint(1)", f"{PYTHON} > out; sleep 90; touch late", fault) == skipped


@pytest.mark.parametrize("learns", ["os.path.exists('d/new')", "os.listdir('d')"])
@pytest.mark.parametrize(("wait", "skipped"), [("9s", 0), ("2m", 1)])
def test_a_start_up_is_skipped_unless_it_would_miss_a_new_file(compare, learns, wait, skipped):
    os.mkdir("d")
    line = (
        f"touch out d/new; sleep {wait}; sbatch --wait -o /dev/null --wrap '{PYTHON} > ~/said'; cp ~/said out"
    )
    fault = {"site": "file.appear", "effect": "delay", "by": "1m", "paths": ["new"]}
    assert compare(f"{START_UP}\nprint({learns})", line, fault) == skipped


@pytest.mark.parametrize("deed", ["open('flag', 'w')", "os.kill(int(sys.argv[1]), signal.SIGUSR1)"])
def test_a_change_in_the_midst_of_a_start_up_is_seen(compare, tmp_path, deed):
    """The other process acts at the first pause, and only in the run with the fault."""
    (tmp_path / "work/other.py").write_text(
        f"import os, signal, sys, time\ntime.sleep(1e-6)\nif sys.argv[2]: {deed}"
    )
    program = f"""import signal
got = []
signal.signal(signal.SIGUSR1, lambda *_: got.append(time.time()))
{START_UP}
print(os.path.exists('flag'), got)"""
    line = f'said=$(squeue 2>&1 >/dev/null); {PYTHON} > out & {PLAIN_PYTHON} -IS other.py $! "$said"; wait'
    assert compare(program, line) == 0


def test_a_run_is_made_again_if_an_image_can_be_restored_only_in_part(compare, monkeypatch):
    """The image is edited to map a C library that does not exist. Zeros precede the path in its record."""

    def with_a_damaged_image(*arguments):
        with mmap.mmap(arguments[-1].startups.descriptor, 0) as images:
            for found in re.finditer(rb"\0{8}/[\w/-]+/libc[.-][\w.]+\0", images[:]):
                images[found.end() - 2] = ord("?")
        return run_and_replay(*arguments)

    monkeypatch.setattr("chaos._workflow.run_and_replay", with_a_damaged_image)
    assert compare(f"{START_UP}\nprint(time.time())") == 0
