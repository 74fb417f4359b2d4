"""A model that waits for ever is a deadlock, one that gets nowhere spins, and one on its way is neither."""

import pytest

from chaos._campaign.one_run import run_once

TWO_WAIT = """
def model(env):
    signal, other, tank = env.event(), env.event(), simpy.Container(env, 5)
    box, full = simpy.Store(env), simpy.Store(env, 1)
    full.put(0)
    {owe}

    def first():
        yield {wait}

    def second():
        yield env.timeout(2)
        yield waiter

    waiter = {start}(first())
    env.process(second())
"""


@pytest.mark.parametrize(
    ("wait", "awaited"),
    [
        ("signal", "an event that nothing triggers"),
        ("box.get()", "something from a Store"),
        ("full.put(1)", "room in a Store"),
        ("tank.get(1)", "something from a Container"),
        ("signal | box.get()", "an event that nothing triggers or something from a Store"),
        ("env.timeout(1) & tank.get(1)", "something from a Container"),
    ],
)
@pytest.mark.parametrize("start", ["env.process", "(lambda steps: simpy.Process(env, steps))"])
def test_processes_that_wait_for_ever_with_work_owed_are_a_deadlock(run_model, wait, awaited, start):
    run = run_model(TWO_WAIT.format(owe="env.owe(0, 1)", wait=wait, start=start))
    evidence = run.evidence["completes"]
    assert evidence.startswith("deadlock at 2s: nothing more can happen, with 2 items left; stuck: ")
    assert f"first (model_0.py, line 11), waiting for {awaited}" in evidence
    assert "second (model_0.py, line 15), waiting for the end of first" in evidence


@pytest.mark.parametrize("owe", ["pass", "env.owe(0); env.done(0)"])
def test_with_nothing_owed_they_are_idle(run_model, owe):
    assert run_model(TWO_WAIT.format(owe=owe, wait="box.get()", start="env.process")).violated == []


def test_work_that_is_dropped_with_nobody_waiting_is_lost_but_no_deadlock(run_model):
    assert run_model("def model(env):\n env.owe(0)\n yield env.timeout(1)").violated == ["nothing-lost"]


def test_a_process_that_nothing_refers_to_is_still_named(run_model):
    run = run_model("""
    import gc
    def model(env):
        def forgotten():
            env.owe(0)
            yield env.event()
        env.process(forgotten())
        yield env.timeout(1)
        gc.collect()
    """)
    assert "forgotten (model_0.py, line 8)" in run.evidence["completes"]


MONITORED = """
import itertools, random
def model(env):
    poll, samples, work, left = env.site("poll"), [], [1] * 72, 72

    def job():
        nonlocal left
        env.owe("job")
        {job}
        env.done("job")

    def monitor(process):
        while process.is_alive:
            samples.append(env.now)
            yield {poll}(1)

    env.process(monitor(env.process(job())))
"""
THREE_DAYS = 259_200  # seconds, and so more polls than the 200,000 events that make a spin


@pytest.mark.parametrize(
    ("job", "poll"),
    [
        ("yield env.timeout(259_200)", "env.timeout"),
        ("yield env.timeout(259_200)", "poll"),
        ("yield env.timeout(259_200) | env.event()", "env.timeout"),
        ("yield simpy.Timeout(env, 259_200)", "env.timeout"),
        ("for _ in range(72): yield env.timeout(3600)", "env.timeout"),
        ("for _ in enumerate(work): yield env.timeout(3600)", "env.timeout"),
        ("yield from (env.timeout(1) for _ in range(259_200))", "env.timeout"),
        ("while env.now < 259_200: yield env.timeout(1)", "env.timeout"),
        ("while work: yield env.timeout(3600 * work.pop())", "env.timeout"),
        ("while left > 0 and work: left -= 1; yield env.timeout(3600)", "env.timeout"),
        (
            "for n in itertools.count(1):\n         yield env.timeout(3600)\n         if n == 72: break",
            "poll",
        ),
    ],
)
def test_a_model_that_is_on_its_way_never_spins(run_model, job, poll):
    run = run_model(MONITORED.format(job=job, poll=poll))
    assert run.violated == []
    assert THREE_DAYS <= run.metrics["makespan_s"] <= THREE_DAYS + 1


@pytest.mark.parametrize(
    "job",
    [
        "for _ in range(300_000): yield env.timeout(0)",
        # While a timer is expected too.
        "late = env.process(env.timeout(100_000) for _ in 'a'); yield env.timeout(90_000)\n"
        "        for _ in range(300_000): yield env.timeout(0)",
        # An inner loop that begins anew.
        "for left in (150_000, 150_000):\n         while left: left -= 1; yield env.timeout(1)",
    ],
)
def test_nor_does_a_loop_that_takes_no_time_or_is_nested(run_model, job):
    assert run_model(MONITORED.format(job=job, poll="env.timeout")).violated == []


@pytest.mark.parametrize(
    "job",
    [
        "yield env.event()",
        "yield env.timeout(float('inf'))",
        "yield env.timeout(1) | env.timeout(1e9); yield env.event()",  # nobody waits for that timer any more
        "while left > 0: yield env.timeout(7)",
        "while len(samples) > 0 or left: yield env.timeout(7)",  # a distance that grows
        "while (luck := random.random()) < 2 and luck < 2: yield env.timeout(7)",  # one that wanders
        "while True:\n         for _ in range(1000): yield env.timeout(1)",
        # A timer that cannot come, since the clock stands still.
        "env.process(env.timeout(1e9) for _ in 'a')\n        while True: yield env.timeout(0)",
    ],
)
def test_a_real_spin_is_caught_quickly(run_model, job):
    run = run_model(MONITORED.format(job=job, poll="env.timeout"))
    assert run.evidence["completes"].startswith("spinning")
    assert run.metrics["events"] < 500_000


@pytest.mark.parametrize("job", ["yield env.timeout(1e9)", "while env.now < 1e9: yield env.timeout(1)"])
def test_running_out_of_patience_is_the_harnesss_error(load_model, job):
    run = run_once(load_model(MONITORED.format(job=job, poll="env.timeout"), system={"patience": 400_000}), 0)
    assert run.violated == []
    assert "system.patience" in run.error
