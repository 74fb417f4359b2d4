"""The compiled classes can be subclassed, patched, inspected and copied as SimPy's can.

A test that takes `lib` runs on SimPy too, which shows that it asks for SimPy's behaviour.
"""

import abc
import contextlib
import copy
import gc
import heapq
import importlib
import inspect
import pickle
import pkgutil
import sys
import weakref
from unittest import mock

import pytest
import simpy

import chaos.simpy


@pytest.fixture(params=[simpy, chaos.simpy], ids=["simpy", "ours"])
def lib(request):
    return request.param


def visit(env, desk, stay=1):
    with desk.request() as turn:
        yield turn
        yield env.timeout(stay)


def run_visits(env, desk, count=3):
    for _ in range(count):
        env.process(visit(env, desk))
    env.run()


@pytest.mark.parametrize(
    "name", ["simpy", *(one.name for one in pkgutil.walk_packages(simpy.__path__, "simpy."))]
)
def test_every_public_name_is_offered(name):
    theirs, ours = importlib.import_module(name), importlib.import_module(f"chaos.{name}")
    assert eval(name, {"simpy": chaos.simpy}) is ours
    defined = [key for key, value in vars(theirs).items() if getattr(value, "__module__", None) == name]
    for key in {*getattr(theirs, "__all__", ()), *defined} - {"T"}:
        if not key.startswith("_"):
            mine, original = getattr(ours, key), getattr(theirs, key)
            assert mine is original or (inspect.isclass(mine) and original in mine.__mro__)


def test_isinstance_holds_both_ways_and_no_further():
    for made_by, asked in ((simpy, chaos.simpy), (chaos.simpy, simpy)):
        env = made_by.Environment()
        desk = made_by.PriorityResource(env)
        assert isinstance(env.timeout(1), asked.Timeout) and isinstance(desk.request(), asked.Event)
        assert isinstance(desk, asked.Resource) and issubclass(made_by.AllOf, asked.events.Condition)
        assert not isinstance(env.event(), asked.Timeout) and not isinstance(desk, asked.Store)
        assert not isinstance(env.event(), (asked.resources.base.Put, contextlib.AbstractContextManager))
        assert not isinstance(env.event(), type(asked.Event)("Mine", (asked.Event,), {}))


def test_a_subclass_may_be_abstract_and_have_slots(lib):
    class Job(lib.Process, abc.ABC):
        __slots__ = ("size",)
        made = 0

        def __init__(self, env):
            self.size, Job.made = 2, Job.made + 1
            super().__init__(env, self.steps())

        def steps(self):
            return (yield self.env.timeout(self.size, "done"))

    env = lib.Environment()
    assert [env.run(Job(env)) for _ in range(1100)] == ["done"] * 1100
    assert env.now == 2200


def test_a_subclass_may_turn_a_field_into_a_property_or_a_default(lib):
    class Quiet(lib.Event):
        _defused = True

    class Shrinking(lib.Resource):
        capacity = property(lambda self: 2 if self._env.now < 1 else 1)

    env = lib.Environment()
    Quiet(env).fail(KeyError())
    run_visits(env, Shrinking(env, 5), count=4)
    assert env.now == 3


def test_events_that_are_kept_watched_or_marked_are_never_used_again(lib):
    env = lib.Environment()
    kept, watched = env.timeout(1, "kept"), weakref.ref(env.timeout(1))
    env.timeout(1).mark = True
    env.run()
    fresh = [env.timeout(1) for _ in range(100)]
    assert (kept.value, kept.processed, watched()) == ("kept", True, None)
    assert not any(hasattr(event, "mark") or event is kept for event in fresh)


def test_an_environment_that_is_dropped_is_freed(lib):
    env = lib.Environment()
    env.process(visit(env, lib.Resource(env), stay=5))
    env.run(until=1)
    watched = weakref.ref(env)
    del env
    gc.collect()
    assert watched() is None


def test_an_environment_may_start_over(lib):
    env = lib.Environment()
    env.timeout(9)
    env.run(until=5)
    env.__init__(1)
    env.timeout(1)
    assert (env.run(), env.now) == (None, 2)


def calls_when_patched(lib, classes, choose, name):
    """How often a method is called, if it is wrapped after the model has warmed up."""
    env = lib.Environment()
    desk, calls = classes.Resource(env), []
    run_visits(env, desk)
    target = choose(env, desk)
    original = getattr(target, name)

    def wrapper(*args, **keywords):
        calls.append(env.now)
        return original(*args, **keywords)

    with mock.patch.object(target, name, wrapper):
        run_visits(env, desk)
    run_visits(env, desk)
    return calls


@pytest.mark.parametrize("classes", [simpy, chaos.simpy], ids=["its resource", "our resource"])
@pytest.mark.parametrize(
    "place",
    [
        *(f"env.{name}" for name in ("step", "schedule", "timeout", "process")),
        *(
            f"desk.{name}"
            for name in ("request", "release", "_do_put", "_do_get", "_trigger_put", "_trigger_get")
        ),
        *("type(env).step", "type(env).schedule", "type(desk)._do_put", "type(desk)._trigger_get"),
        *("lib.Event.succeed", "lib.Event.__init__", "lib.Timeout.__init__", "lib.Process._resume"),
        *("simpy.Event.succeed", "simpy.Timeout.__init__", "simpy.Process._resume", "simpy.Resource._do_put"),
    ],
)
def test_a_patch_sees_every_call(place, classes):
    target, name = place.rsplit(".", 1)

    def calls(lib, classes):
        def choose(env, desk):
            return eval(target, {"env": env, "desk": desk, "lib": lib, "simpy": simpy})

        return calls_when_patched(lib, classes, choose, name)

    expected = calls(simpy, simpy)
    assert len(expected) >= 3
    assert calls(chaos.simpy, classes) == expected


def test_callbacks_may_be_read_and_edited(lib):
    env, woken = lib.Environment(), []
    signal = env.event()

    def sleeper(name):
        yield signal
        woken.append(name)

    sleepers = [env.process(sleeper(name)) for name in "abc"]
    env.run()
    assert [callback.__self__ for callback in signal.callbacks] == sleepers
    signal.callbacks.remove(sleepers[1]._resume)
    signal.callbacks.reverse()
    signal.succeed()
    env.run()
    assert (woken, signal.callbacks) == (["c", "a"], None)


def test_the_queue_may_be_read_and_edited(lib):
    env = lib.Environment()
    first, _, last = env.timeout(1), env.timeout(2.5), env.timeout(3)
    assert env._queue[0] == (1, 1, 0, first)
    env._queue.remove((3, 1, 2, last))
    heapq.heappush(env._queue, (2, 1, next(env._eid), last))
    assert (env.run(last), env.now, env.run(), env.now) == (None, 2, None, 2.5)


def test_a_waiting_request_may_be_given_another_key(lib):
    env = lib.Environment()
    desk = lib.PriorityResource(env)
    _, first, second = desk.request(0), desk.request(1), desk.request(2)
    second.key = (0, 0, False)
    third = desk.request(1)
    assert desk.queue == [second, first, third]


@pytest.mark.parametrize("classes", [simpy, chaos.simpy], ids=["its store", "our store"])
def test_a_model_without_processes_can_be_copied(lib, classes):
    if lib is simpy and sys.version_info >= (3, 14):
        pytest.skip("SimPy's environment holds an itertools.count, which can no longer be copied")
    env = lib.Environment(10)
    store = classes.Store(env, 1)
    stored = [store.put(item) for item in "ab"]
    both = env.timeout(2, "late") & stored[1]
    both.note = ["mine"]
    twin_env, twin_store, twin = copy.deepcopy((env, store, both))
    assert twin_env.run(twin_store.get()) == "a"
    assert (list(twin_env.run(twin).values()), twin_env.now, twin.note) == (["late", None], 12, ["mine"])
    assert (env.now, store.items, both.triggered) == (10, ["a"], False)
    assert copy.copy(both).callbacks is both.callbacks


@pytest.mark.parametrize("protocol", [0, pickle.HIGHEST_PROTOCOL])
def test_a_model_without_processes_can_be_pickled(protocol):
    env = chaos.simpy.Environment()
    tank = chaos.simpy.Container(env, 5, 1)
    either = tank.get(3) | env.timeout(9)
    env, tank, either = pickle.loads(pickle.dumps((env, tank, either), protocol))
    tank.put(4)
    assert (len(env.run(either).events), env.now, tank.level) == (1, 0, 2)


def test_an_environment_with_sites_says_why_it_cannot_be_copied():
    env = chaos.simpy.Environment()
    env.site("step")
    with pytest.raises(TypeError, match="once it has sites"):
        copy.deepcopy(env)


def test_a_site_may_be_declared_after_time_has_passed():
    env = chaos.simpy.Environment(5)
    env.run(until=7.5)
    assert (env.run(env.site("step")(0.25, value="x")), env.now) == ("x", 7.75)


def test_ordinary_classes_take_the_compiled_path():
    """Otherwise all these tests would pass on SimPy's own code."""
    env = chaos.simpy.Environment()
    desks = [simpy.Resource(env), chaos.simpy.PreemptiveResource(env)]
    run_visits(env, desks[0])
    entered = set()
    for desk in desks:
        sys.setprofile(lambda frame, what, _: entered.add(frame.f_code.co_filename))
        try:
            run_visits(env, desk)
        finally:
            sys.setprofile(None)
    assert [path for path in entered if path.startswith(simpy.__path__[0])] == []
