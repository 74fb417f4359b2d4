"""A run whose outcome hangs on threads is a harness error. One in which they do not matter is judged."""

import pytest
from programs import passes, run_program

from chaos._errors import HarnessError

POLLER = """
import threading
seen, stop = threading.Event(), threading.Event()
def poll():
    while not stop.wait({every}):
        if not out("squeue -h"):
            seen.set()
thread = threading.Thread(target=poll, daemon=True)
thread.start()
"""


@pytest.mark.parametrize(
    ("every", "then", "system"),
    [
        (30, "out('sbatch --wrap x'); seen.wait()", {"watchdog": "1s"}),
        (0.2, "out('sbatch --wrap x'); thread.join()", {"watchdog": "1s"}),
        (30, "time.sleep(10**6)", {"stop_at": "1h"}),
        (30, "out('sinfo'); time.sleep(10**6)", {"stop_at": "1h"}),
        (30, "time.sleep(3600); stop.set(); thread.join()", {}),
        (30, "while not seen.is_set(): time.sleep(3600)", {}),
    ],
)
def test_no_verdict_rests_on_a_thread_that_sleeps(tmp_path, every, then, system):
    with pytest.raises(HarnessError, match='threads are not virtual in a program; use kind = "workflow"'):
        run_program(tmp_path, POLLER.format(every=every) + then, system=system)


def test_a_heartbeat_beside_the_work_does_not_matter(tmp_path):
    source = """
        import threading
        threading.Thread(target=time.sleep, args=[30], daemon=True).start()
        out("sbatch --wait --wrap x")
    """
    passes(tmp_path, source)


def test_an_asyncio_loop_in_a_thread_does_not_stop_the_main_one(tmp_path):
    source = """
        import asyncio, threading
        async def poll():
            while True:
                await asyncio.get_running_loop().run_in_executor(None, time.sleep, 0.001)
        threading.Thread(target=lambda: asyncio.run(poll()), daemon=True).start()
        for _ in range(50):
            out("sinfo")
    """
    passes(tmp_path, source)
