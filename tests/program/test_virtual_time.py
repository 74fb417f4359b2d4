"""Time, asyncio and subprocess, as the program sees them. Each program asserts for itself."""

import glob
import json
import os
import shutil
import subprocess
import sys

import pytest
from programs import fault, passes, run_program
from support import SHARED, cli, needs_shared

from chaos._errors import HarnessError

CLOCKS = """
    import datetime, logging, pickle, queue, signal, sqlite3, threading
    from datetime import date
    began = time.monotonic()
    time.sleep(86400)
    assert round(time.monotonic() - began) == 86400
    assert round(time.time()) == time.time_ns() // 10**9 == 1735722000 + 86400
    assert time.strftime("%F %T") == "2025-01-02 09:00:00" == str(datetime.datetime.now())[:19]
    assert date.today() == date(2025, 1, 2) == datetime.datetime.now(datetime.timezone.utc).date()
    assert type(datetime.datetime.now()).__module__ == "datetime"
    sqlite3.connect(":memory:").execute("select ?", [datetime.datetime.now()])
    assert logging.Formatter("%(asctime)s").format(logging.makeLogRecord({})).startswith("2025-01-02 09")
    assert pickle.loads(pickle.dumps(time.sleep)) is time.sleep
    assert time.time() < time.time()
    assert not threading.Event().wait(600)
    try:
        queue.Queue().get(timeout=600)
    except queue.Empty:
        signal.signal(signal.SIGALRM, lambda *_: sys.exit(0))
        signal.alarm(600)
    time.sleep(5000)
"""
ASYNCIO = """
    import asyncio
    from asyncio.subprocess import PIPE
    async def main():
        await asyncio.gather(asyncio.sleep(3600), asyncio.sleep(7200))
        assert await asyncio.get_running_loop().run_in_executor(None, sum, range(10**5)) == 4999950000
        sbatch = await asyncio.create_subprocess_exec("sbatch", "--parsable", stdin=PIPE, stdout=PIPE)
        assert await sbatch.communicate(b"#!/bin/sh\\n") == (b"1001\\n", None) and sbatch.returncode == 0
        stuck = await asyncio.create_subprocess_shell("exec sinfo", stdout=PIPE)
        try:
            await asyncio.wait_for(stuck.communicate(), 1800)
        except asyncio.TimeoutError:
            stuck.kill()
        assert await stuck.wait() == -9
    asyncio.run(main())
"""
SUBPROCESS = """
    import shutil, signal
    from subprocess import PIPE, Popen
    assert shutil.which("sbatch")
    assert os.system("sbatch --wrap x > id") == 0 and open("id").read() == "Submitted batch job 1001\\n"
    assert os.popen("squeue -ho %T").read() == "RUNNING\\n"
    assert subprocess.getstatusoutput("squeue -j 5")[0] == 1
    first = Popen(["echo", "#!/bin/sh"], stdout=PIPE)
    second = Popen(["sbatch", "--parsable", "--wait"], stdin=first.stdout, stdout=PIPE)
    first.stdout.close()
    assert second.poll() is None
    assert list(second.stdout) == [b"1002\\n"] and second.wait() == 0
    try:
        subprocess.run(["sinfo"], timeout=60)
    except subprocess.TimeoutExpired:
        stuck = Popen("sinfo", start_new_session=True)
    os.killpg(stuck.pid, signal.SIGTERM)
    assert os.WTERMSIG(os.waitpid(stuck.pid, 0)[1]) == signal.SIGTERM
"""
HUNG_SINFO = {"stuck": fault("command.sinfo", "hang")}


def other_pythons():
    """The oldest and the newest that work here; neither has chaos-sim or NumPy."""
    found = {}
    for minor in range(8, 20):
        pyenv = glob.glob(os.path.expanduser(f"~/.pyenv/versions/3.{minor}.*/bin/python"))
        if python := (pyenv[0] if pyenv else shutil.which(f"python3.{minor}")):
            found[minor] = python
    ends = {min(found), max(found)} - {sys.version_info.minor} if found else set()
    return [pytest.param(found[minor], id=f"3.{minor}") for minor in sorted(ends)]


@pytest.fixture(params=[pytest.param(sys.executable, id="this"), *other_pythons()])
def python(request):
    if subprocess.run([request.param, "-V"], capture_output=True).returncode:
        pytest.skip(f"{request.param} does not start")
    return {"python": request.param}


def test_clocks(tmp_path, python):
    assert passes(tmp_path, CLOCKS, system=python).metrics["makespan_s"] == pytest.approx(
        86400 + 1800, abs=0.01
    )


def test_asyncio(tmp_path, python):
    run = passes(tmp_path, ASYNCIO, system=python, faults=HUNG_SINFO)
    assert run.metrics["makespan_s"] == pytest.approx(7200 + 0.1 + 1800, abs=0.01)


def test_subprocess(tmp_path, python):
    run = passes(tmp_path, SUBPROCESS, system=python, faults=HUNG_SINFO)
    assert run.metrics["makespan_s"] == pytest.approx(0.4 + 600 + 60, abs=0.01)


def test_threads_can_run_commands_and_their_own_waits_end(tmp_path):
    source = """
        import queue
        from concurrent.futures import ThreadPoolExecutor
        def work(_):
            try:
                queue.Queue().get(timeout=0.01)
            except queue.Empty:
                return out("sbatch --parsable --wait --wrap x")
        with ThreadPoolExecutor(3) as pool:
            assert sorted(pool.map(work, range(3))) == ["1001", "1002", "1003"]
    """
    passes(tmp_path, source)


def test_the_seed_fixes_hashes_and_every_source_of_chance(tmp_path):
    source = """
        import random, secrets, tempfile, uuid
        print(hash("a"), random.random(), random.Random().random(), secrets.token_hex())
        print(uuid.uuid4(), uuid.uuid1(), os.path.basename(tempfile.mkdtemp()))
    """
    first, again, other = (run_program(tmp_path, source, seed)[1].split() for seed in (1, 1, 2))
    assert first == again
    assert len(first) == 7
    assert all(one != two for one, two in zip(first, other, strict=True))


def test_twice_shows_the_first_event_that_differs(tmp_path):
    passes(tmp_path, 'out(f"sbatch -W -D {os.getcwd()} --wrap x")', system={"twice": True})
    with pytest.raises(HarnessError, match=r"(?s)differ at event 1.*first:.*squeue -n \d+.*second:.*squeue"):
        source = """time.sleep(5); out(f"squeue -n {open('/proc/self/schedstat').read().split()[0]}")"""
        run_program(tmp_path, source, system={"twice": True})


def test_a_module_runs_with_its_arguments_flags_and_a_copy_of_its_files(tmp_path):
    (tmp_path / "tool").mkdir()
    (tmp_path / "tool" / "__main__.py").write_text(
        "import os, sys\nassert False\nprint(sys.argv[1:], os.environ['A'], open('state').read())\n"
        "open('state', 'w').write('changed')"
    )
    (tmp_path / "state").write_text("kept")
    (tmp_path / "s.toml").write_text(
        'schema = 1\n[system]\nkind = "program"\nrun = "tool"\nargs = ["-n", 3]\npython = "-O"\n'
        'env = { A = 1 }\nlog = "out.log"'
    )
    assert cli("run", tmp_path / "s.toml").returncode == 0
    assert (tmp_path / "out.log").read_text() == "['-n', '3'] 1 kept\n"
    assert (tmp_path / "state").read_text() == "kept"


@needs_shared
def test_the_sacct_outage_example_passes_with_a_stable_digest():
    def runs(*options):
        done = cli("run", SHARED / "examples/program/sacct-outage.toml", "--json", "-", *options)
        assert done.returncode == 0, done.stderr
        return [variant["runs"][0] for variant in json.loads(done.stdout)["scenarios"][0]["variants"]]

    naive, patient = runs("--jobs", 1)
    assert (naive["violated"], patient["violated"]) == (["completes", "no-leaks"], [])
    assert [run["digest"] for run in runs("--jobs", 2)] == [naive["digest"], patient["digest"]]


def test_a_program_is_told_its_user_as_on_a_login_node(tmp_path, monkeypatch):
    monkeypatch.delenv("USER", raising=False)
    source = """
    job = out("sbatch --parsable --wrap x")
    assert out("squeue -u $USER -h -o %i,%u") == job + "," + os.environ["USER"]
    out("scancel -u $USER")
    """
    passes(tmp_path, source)


def test_an_interval_timer_ends_the_wait_for_a_hung_command(tmp_path, python):
    source = """
        import select, signal
        assert select.select([], [], [], 600) == ([], [], [])
        rings = []
        def ring(*_):
            rings.append(round(time.time()) - 1735722000)
            if len(rings) == 3:
                signal.setitimer(signal.ITIMER_REAL, 0)
                raise TimeoutError
        signal.signal(signal.SIGALRM, ring)
        assert signal.setitimer(signal.ITIMER_REAL, 30, 100) == (0, 0)
        assert signal.getitimer(signal.ITIMER_REAL) == (30, 100)
        try:
            sh("sinfo")
        except TimeoutError:
            time.sleep(1000)
        assert rings == [630, 730, 830]
    """
    passes(tmp_path, source, system=python, faults=HUNG_SINFO)


def test_input_may_come_late(tmp_path):
    source = """
        both = [subprocess.Popen(["sbatch", "--wait"], stdin=subprocess.PIPE, text=True) for _ in range(2)]
        for sbatch in both:
            sbatch.communicate("#!/bin/sh")
    """
    assert passes(tmp_path, source).metrics["succeeded"] == 2


def test_pwd_is_the_scratch_folder(tmp_path):
    passes(tmp_path, 'assert os.environ["PWD"] == os.getcwd() == out("echo $PWD")')


def test_pools_of_forked_processes_end(tmp_path, python):
    source = """
        import multiprocessing
        from concurrent.futures import ProcessPoolExecutor
        fork = multiprocessing.get_context("fork")
        with fork.Pool(2) as pool:
            assert pool.map(abs, [-1, -2]) == [1, 2]
        with ProcessPoolExecutor(2, fork) as executor:
            assert list(executor.map(abs, [-1, -2])) == [1, 2]
        ours, theirs = fork.Pipe()
        assert not ours.poll(0.05)
        sinfo = subprocess.Popen("sinfo")
        assert os.wait() == (sinfo.pid, 0)
    """
    passes(tmp_path, source, system=python)
