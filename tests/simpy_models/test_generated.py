"""Generated models give the same history on the compiled classes as on SimPy's, event for event.

SimPy runs each model on its own classes. Ours run it in several mixtures with SimPy's, and with subclasses.
"""

import os
import random
import re
import types

import pytest
import simpy

import chaos.simpy

SEEDS = range(1000 if os.environ.get("CHAOS_SIM_FUZZ") == "long" else 20)
NAMES = [name for name in simpy.__all__ if "Environment" not in name]


def subclass(cls):
    """Overrides the methods that compiled code would bypass, and changes nothing."""

    def passing_on(name):
        return lambda self, *args, **keywords: getattr(super(made, self), name)(*args, **keywords)

    names = ["succeed", "_resume", "_check", "_do_put", "_trigger_get", "schedule", "step"]
    made = type(cls)(cls.__name__, (cls,), {name: passing_on(name) for name in names if hasattr(cls, name)})
    return made


def library(choose):
    """A stand-in for the module, in which each use of a name may give another class."""

    def maker(name):
        return lambda *args: choose(name)(*args)

    return types.SimpleNamespace(**{name: maker(name) for name in NAMES})


def mixture(seed):
    rng = random.Random(seed)
    choices = {name: [getattr(simpy, name), getattr(chaos.simpy, name)] for name in NAMES}
    for name, classes in choices.items():
        classes += [subclass(classes[1]), type(classes[1])(name, (classes[1],), {})]
    return library(lambda name: rng.choice(choices[name]))


def with_a_kernel():
    env = chaos.simpy.Environment()
    env.site("unused")
    return env


SIDES = {
    "the import": lambda seed: (chaos.simpy.Environment(), chaos.simpy),
    "only the environment": lambda seed: (chaos.simpy.Environment(), simpy),
    "all but the environment": lambda seed: (simpy.Environment(), chaos.simpy),
    "a mixture": lambda seed: (chaos.simpy.Environment(), mixture(seed)),
    "a mixture with a kernel": lambda seed: (with_a_kernel(), mixture(seed)),
    "a subclass of the environment": lambda seed: (subclass(chaos.simpy.Environment)(), chaos.simpy),
}


def told(thing):
    return re.sub(r" at 0x\w+|chaos\.", "", repr(thing))


class Model:
    """Processes that do random things with everything that SimPy has, and log all that they see."""

    def __init__(self, env, lib, seed):
        self.env, self.lib, self.rng, self.log = env, lib, random.Random(seed), []
        self.delays = self.rng.choice([[0, 1, 2, 3], [0.0, 0.1, 0.2, 0.3, 1], [0, 0, 0, 1.5]])
        self.desks = [lib.Resource(env, 2), lib.PriorityResource(env, 1), lib.PreemptiveResource(env, 2)]
        self.stores = [lib.Store(env, 2), lib.PriorityStore(env, 3), lib.FilterStore(env, 3), lib.Store(env)]
        self.tank, self.signals = lib.Container(env, 10, 4.5), [env.event()]
        self.processes = [self.start(self.actor(name)) for name in range(self.rng.choice([3, 12, 40]))]

    def either(self, *choices):
        return self.rng.choice(choices)

    def start(self, steps):
        return self.env.process(steps) if self.either(0, 1) else self.lib.Process(self.env, steps)

    def pause(self):
        asked = self.either(*self.delays), self.either(None, "tick")
        return self.env.timeout(*asked) if self.either(0, 1) else self.lib.Timeout(self.env, *asked)

    def child(self):
        yield self.pause()
        if self.either(0, 0, 1):
            raise KeyError("child")
        return self.either(None, 7, (1, 2))

    def something(self, depth=2):
        """An event, which now and then gets a callback or an attribute."""
        env, kind = self.env, self.rng.randrange(9 if depth else 6)
        if kind < 2:
            event = self.pause()
        elif kind == 2:
            event = self.either(*self.signals)
        elif kind == 3:
            event = self.start(self.child())
        elif kind == 4:
            store = self.either(*self.stores)
            wanted = [lambda item: item % 2] if store is self.stores[2] and self.either(0, 1) else []
            event = store.put(self.rng.randrange(9)) if self.either(0, 1) else store.get(*wanted)
        elif kind == 5:
            event = self.either(self.tank.put, self.tank.get)(self.either(1, 2.5, 6))
        elif kind == 6:
            one, other = self.something(depth - 1), self.something(depth - 1)
            event = one | other if self.either(0, 1) else one & self.either(other, other, one)
        else:
            parts = [self.something(depth - 1) for _ in range(self.rng.randrange(4))]
            event = self.either(self.lib.AllOf, self.lib.AnyOf, type(env).all_of, type(env).any_of)(
                env, parts
            )
        self.log.append(getattr(event, "label", None))
        if self.rng.random() < 0.1:
            event.label = self.rng.random()
        if self.rng.random() < 0.1 and event.callbacks is not None:
            self.log.append([callback.__name__ for callback in event.callbacks].count("note"))
            event.callbacks.append(self.note)
        return event

    def note(self, event):
        self.log.append((told(event), event.ok, event.processed, event.defused, told(self.env.now)))

    def act(self):
        kind = self.rng.randrange(10)
        if kind < 3:
            desk = self.either(*self.desks)
            rank = () if desk is self.desks[0] else (self.either(0, 1, 1.5), self.either(True, False))
            with desk.request(*rank) as request:
                yield request if self.either(0, 1) else request | self.pause()
                self.log.append((request.triggered, told(request.usage_since)))
                yield self.pause()
        elif kind == 3:
            self.either(*self.processes).interrupt(self.either(None, "stop"))
        elif kind == 4:
            self.signals.append(self.lib.Event(self.env))
            signal = self.either(*self.signals[-4:])
            signal.succeed(5) if self.either(0, 1, 1) else signal.fail(KeyError("signal"))
        else:
            event = self.something()
            self.log.append(told((yield event | self.pause() if self.either(0, 1, 1) else event)))
            if hasattr(event, "cancel"):
                event.cancel()

    def actor(self, name):
        for _ in range(15):
            try:
                yield from self.act()
            except (simpy.Interrupt, KeyError, RuntimeError) as error:
                self.log.append((told(error), told(error.__cause__)))
            self.log.append((name, told(self.env.active_process), self.state()))

    def state(self):
        queues = [(len(one.put_queue), len(one.get_queue)) for one in (*self.desks, *self.stores, self.tank)]
        held = [desk.count for desk in self.desks], [store.items for store in self.stores], self.tank.level
        return told((self.env.now, self.env.peek(), queues, held))

    def history(self):
        while self.env.peek() < float("inf"):
            try:
                way = self.rng.randrange(4)
                if way == 0:
                    self.env.step()
                else:
                    self.log.append(
                        self.env.run([None, self.env.now + 1, self.either(*self.processes)][way - 1])
                    )
            except (simpy.Interrupt, KeyError, RuntimeError, simpy.core.StopSimulation) as error:
                self.log.append(told(error))
            self.log.append(self.state())
        return self.log


@pytest.mark.parametrize("side", SIDES)
def test_history_is_simpys(side):
    lines = 0
    for seed in SEEDS:
        expected = Model(simpy.Environment(), simpy, seed).history()[:]
        assert Model(*SIDES[side](seed), seed).history() == expected, f"seed {seed}"
        lines += len(expected)
    assert lines > 300 * len(SEEDS)
