"""Threads, child processes and C code live on the same virtual time as the main thread."""

import pytest
from programs import fault, passes, run_program

POLLER = """
import threading
seen, stop = threading.Event(), threading.Event()
def poll():
    while not stop.wait(30):
        if not out("squeue -h"):
            seen.set()
thread = threading.Thread(target=poll, daemon=True)
thread.start()
"""


@pytest.mark.parametrize(
    ("source", "length_s"),
    [
        # The job ends at 600.1 s, and a poll takes 30.1 s.
        (POLLER + "out('sbatch --wrap x'); seen.wait()", 20 * 30.1),
        (POLLER + "time.sleep(3600); stop.set(); thread.join()", 3600),
        ("import threading; threading.Thread(target=time.sleep, args=[300]).start()", 300),
        ("import threading; threading.Thread(target=time.sleep, args=[900], daemon=True).start()", 0),
        ("import threading; lock = threading.Lock(); lock.acquire(); lock.acquire(timeout=70)", 70),
        ("import ctypes.util; ctypes.CDLL(ctypes.util.find_library('c')).sleep(500)", 500),
        ("subprocess.run([sys.executable, '-c', 'import time; time.sleep(80)'], check=True)", 80),
        ("out('for n in $(seq 3); do sleep ${n}m & done; wait')", 180),
    ],
)
def test_every_wait_is_virtual(tmp_path, source, length_s):
    assert passes(tmp_path, source).metrics["makespan_s"] == pytest.approx(length_s, abs=0.01)


def test_a_timer_thread_ends_the_wait_for_a_hung_command(tmp_path):
    source = """
        import threading
        stuck = subprocess.Popen("sinfo")
        threading.Timer(300, stuck.kill).start()
        assert stuck.wait() == -9
    """
    run = passes(tmp_path, source, faults={"stuck": fault("command.sinfo", "hang")})
    assert run.metrics["makespan_s"] == pytest.approx(300, abs=0.01)


def test_a_deadlock_shows_every_threads_stack(tmp_path):
    source = """
        import threading
        def worker(): threading.Event().wait()
        thread = threading.Thread(target=worker)
        thread.start()
        thread.join()
    """
    evidence = run_program(tmp_path, source)[0].evidence["completes"]
    assert evidence.splitlines() == [
        "hung at 0s: the program waits for ever",
        "  main.py:11 in <module>",
        "another thread:",
        "  main.py:8 in worker",
    ]


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_pools_workers_submit_jobs_and_make_claims(tmp_path, method):
    source = f"""
        import multiprocessing
        from chaos import program
        def work(name):
            out(f"sbatch --wait -J {{name}} --wrap x")
            program.done(name)
        if __name__ == "__main__":
            program.owe(*"abcd")
            with multiprocessing.get_context("{method}").Pool(2) as pool:
                pool.map(work, "abcd", chunksize=1)
    """
    run = passes(tmp_path, source)
    assert (run.metrics["succeeded"], round(run.metrics["makespan_s"] / 60)) == (4, 20)


def test_threads_operate_side_by_side(tmp_path):
    source = """
        from concurrent.futures import ThreadPoolExecutor
        from chaos import program
        step = program.site("step")
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(lambda n: step(lambda: time.sleep(60) or n), range(8))) == list(range(8))
    """
    assert passes(tmp_path, source).metrics["makespan_s"] == pytest.approx(120, abs=0.01)
