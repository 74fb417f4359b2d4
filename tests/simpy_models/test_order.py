"""An unmodified model sees the same times, in the same order, as on SimPy's own environment."""

import math
import random
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
import simpy

import chaos.simpy

DELAYS = {
    "whole": (0, lambda rng: rng.randrange(4)),
    "seconds": (0, lambda rng: rng.expovariate(1)),
    "tenths": (0, lambda rng: rng.randrange(4) / 10),  # 0.1 + 0.2 is later than 0.3, by less than 1 ns
    "picoseconds": (0, lambda rng: rng.random() * 1e-12),
    "aeons": (0, lambda rng: rng.random() * 1e17),
    "every scale": (0, lambda rng: 10 ** rng.uniform(-15, 15) * rng.randrange(2)),
    "huge whole": (10**400, lambda rng: rng.randrange(3)),
    "from the epoch": (1.7e9, lambda rng: rng.random() * 1e-5),
    "negative": (-50, lambda rng: rng.randrange(5)),
    "fractions": (0, lambda rng: Fraction(rng.randrange(5), 3)),
    "decimals": (Decimal(1), lambda rng: Decimal(rng.randrange(5)) / 10),
    "numpy": (0, lambda rng: np.float64(rng.randrange(5) / 10)),
    "for ever": (0, lambda rng: rng.choice([1, 2.5, 3, 4, math.inf])),
}


def history(environment, start, delay, seed, drive):
    env, rng, log = environment(start), random.Random(seed), []
    desk, store = simpy.PreemptiveResource(env, 2), simpy.Store(env, 3)

    def act(name):
        kind = rng.randrange(6)
        if kind == 0:
            with desk.request(rng.randrange(3)) as request:
                yield request
                yield env.timeout(delay(rng))
        elif kind == 1:
            yield (store.put(name) if rng.random() < 0.5 else store.get()) | env.timeout(delay(rng))
        elif kind == 2:
            event = env.event()
            event._ok, event._value = True, None
            env.schedule(event, rng.randrange(-20, 20), delay(rng))
            yield event
        elif kind == 3 and (other := rng.choice(processes)).is_alive and other is not env.active_process:
            other.interrupt()
        else:
            yield env.timeout(delay(rng)) & env.timeout(delay(rng))

    def actor(name):
        for _ in range(12):
            try:
                yield from act(name)
            except simpy.Interrupt:
                log.append("interrupted")
            log.append((name, repr(env.now), repr(env.peek())))

    processes = [env.process(actor(name)) for name in range(60)]  # more than the queue's front holds
    drive(env, processes, log)
    return log, repr(env.now)


def in_one_run(env, processes, log):
    env.run()


def in_stretches(env, processes, log):
    for process in processes:
        env.run(process)
        log.append((repr(env.now), repr(env.peek()), [entry[:2] for entry in sorted(env._queue)]))


@pytest.mark.parametrize("drive", [in_one_run, in_stretches])
@pytest.mark.parametrize("times", DELAYS)
def test_history_is_simpys(times, drive):
    for seed in range(2):
        ours = history(chaos.simpy.Environment, *DELAYS[times], seed, drive)
        assert ours == history(simpy.Environment, *DELAYS[times], seed, drive)
        assert len(ours[0]) >= 60 * 12


def test_it_is_a_simpy_environment_whose_step_can_be_patched():
    env, seen = chaos.simpy.Environment(), []
    step = env.step
    env.step = lambda: (seen.append(env.peek()), step())
    env.timeout(3)
    env.run(until=5)
    assert isinstance(env, simpy.Environment)
    assert seen == [3, 5]


@pytest.mark.parametrize("gap", [1e-15, 1, 1e12])
def test_in_a_scenario_too_and_a_long_run_is_no_spin(run_model, gap):
    run = run_model(
        """
        def model(env, gap):
            env.metric("end", lambda: env.now)
            for _ in range(210_000 if gap < 1 else 100):
                yield env.timeout(gap)
        """,
        system={"settings": {"gap": gap}},
    )
    expected = 0
    for _ in range(210_000 if gap < 1 else 100):
        expected += gap
    assert (run.metrics["end"], run.violated) == (expected, [])


def test_an_untroubled_operation_ends_exactly_when_a_timeout_would():
    env, rng = chaos.simpy.Environment(), random.Random(1)
    step = env.site("step")

    def walk():
        for _ in range(300):
            delay = 10 ** rng.uniform(-12, 5)
            expected = env.now + delay
            assert (yield step(delay, value=delay)) == delay
            assert env.now == expected

    env.run(env.process(walk()))
