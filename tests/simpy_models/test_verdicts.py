"""Each check catches a broken model, and a mistake in a model is told as one."""

import pytest
from support import cli

from chaos._campaign.one_run import run_once
from chaos._errors import HarnessError, InputError

ONE_STEP = """
def model(env):
    step, desk = env.site("step", main=True), simpy.Resource(env, 2)

    def handle(item):
        request = desk.request()
        yield request
        try:
            yield step(1, item)
        except Failure as failure:
            {handler}
        else:
            env.done(item)
        desk.release(request)

    for item in env.workload:
        env.process(handle(item))
"""
HIT = {"site": "step", "effect": "fail", "items": [3], "attempts": [1], "message": "no space"}


@pytest.mark.parametrize(
    ("handler", "hit", "check", "evidence"),
    [
        ("env.failed(item, failure)", {}, None, None),
        ("env.failed(item, f'gave up: {failure}')", {}, None, None),
        ("pass", {}, "nothing-lost", "1 of 100 items began but never ended; first: item 3"),
        ("env.done(item)", {}, "truthful", "reported as done, but never done; first: item 3"),
        ("env.failed(item, failure)", {"after_effect": True}, "truthful", "really done, but not reported so"),
        ("raise", {"silent": True}, "truthful", "reported as done, but never done"),
        ("raise", {"effect": "truncate", "silent": True}, "truthful", "with a damaged or missing result"),
        ("yield step(1, item); env.done(item)", {"after_effect": True}, "no-duplicates", "first: item 3"),
        ("return env.failed(item, failure)", {}, "no-leaks", "Resource slots held by handle 1"),
        ("env.failed(item, 'oops')", {}, "attributed", '"oops" at 2s names no site; it was step for item 3'),
        ("env.failed(item, failure)", {"message": ""}, "attributed", "names no cause"),
    ],
)
def test_each_check_catches_its_bug(run_model, handler, hit, check, evidence):
    run = run_model(ONE_STEP.format(handler=handler), faults={"x": HIT | hit})
    assert (run.violated, run.not_judged) == ([check] if check else [], [])
    assert check is None or evidence in run.evidence[check]


def test_a_check_with_nothing_to_judge_says_so(run_model):
    run = run_model("def model(env): env.timeout(1)")
    assert run.not_judged == ["nothing-lost", "truthful", "no-duplicates", "no-leaks", "attributed"]
    run = run_model("def model(env): env.owe('a'); env.done('a'); env.done('a')")
    assert (run.violated, run.not_judged) == (["no-duplicates"], ["truthful", "no-leaks"])


@pytest.mark.parametrize("until", [None, 100])
def test_processes_that_wait_for_each_others_slots_are_a_deadlock(run_model, until):
    run = run_model(f"""
    def model(env):
        forks = [simpy.Resource(env), simpy.Resource(env)]
        def diner(first, second):
            yield first.request()
            yield second.request()
        env.process(diner(*forks))
        env.process(diner(*reversed(forks)))
        env.run(until={until})
    """)
    assert (
        "stuck: 2 of diner (model_0.py, line 8), waiting for a slot of a Resource"
        in run.evidence["completes"]
    )


def test_an_until_event_that_never_comes_is_a_deadlock(run_model):
    assert (
        "waiting for its `until` event"
        in run_model("def model(env): env.run(env.event())").evidence["completes"]
    )


def test_a_slot_in_use_when_the_model_stops_its_clock_is_no_leak(run_model):
    run = run_model("""
    def model(env):
        def user(desk):
            with desk.request() as turn:
                yield turn
                yield env.timeout(10)
        env.process(user(simpy.Resource(env)))
        env.run(until=5)
    """)
    assert (run.violated, "no-leaks" in run.not_judged, run.metrics["makespan_s"]) == ([], False, 5)


@pytest.mark.parametrize(
    ("start", "gap", "evidence"),
    [
        ("env.owe(1)", 1, "1 item left"),
        ("env.owe(1); env.done(1)", 1, "until="),
        ("pass", 0, "nothing is owed"),
    ],
)
def test_a_model_that_goes_on_for_ever_spins(run_model, start, gap, evidence):
    run = run_model(f"""
    def model(env):
        {start}
        while True:
            try:
                yield env.timeout({gap})
            except Exception:
                pass
    """)
    assert run.evidence["completes"].startswith("spinning")
    assert evidence in run.evidence["completes"]


@pytest.mark.parametrize("call", ["broken()", "yield step(broken)", "yield step(apply=broken)"])
def test_the_models_own_exception_is_a_harness_error_with_its_traceback(load_model, call):
    made = load_model(
        f"""
        def broken():
            return {{}}["missing"]
        def model(env):
            step = env.site("step")
            yield env.timeout(1)
            {call}
        """,
        policies={"step": [{"kind": "isolate"}]},
    )
    error = run_once(made, 0).error
    assert error.count("Traceback") == 1
    assert 'line 5, in broken\n    return {}["missing"]' in error
    assert error.endswith("KeyError: 'missing'")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("env.site('late')", "site 'late' was not declared in time"),
        ("env.metric('late', 1)", "metric 'late' was not declared in time"),
        ("env.site('step', main=True)", "declared before, in another way"),
        ("env.done('typo')", "item 'typo' was never owed"),
        ("env.owe(object())", "named by text or a whole number"),
        ("step(env.timeout(1))", "work may be tried again"),
        ("step(-1)", "must be 0 or more"),
        ("step(1, resource='a')", "has no resources"),
        ("env.metric('size', 'big')", "must be a number"),
    ],
)
def test_misuse_is_named(run_model, line, message):
    with pytest.raises(HarnessError, match=message):
        run_model(
            f"def model(env):\n step = env.site('step')\n env.metric('size')\n yield env.timeout(1)\n {line}"
        )


def test_typos_in_the_scenario_are_refused_when_it_loads(load_model):
    source = """
    def model(env, pumps: int = 2, patience=10, label="x"):
        env.site("pump")
        env.metric("wait_s")
        env.run(until=10)
        raise AssertionError("time must not start while the scenario loads")
    """
    with pytest.raises(InputError) as refusal:
        load_model(
            source,
            faults={"a": {"site": "pmup", "effect": "fail"}, "b": {"site": "pump", "effect": "crash"}},
            checks={"bounds": {"wait": {"max": 1}}},
        )
    for part in ("did you mean 'pump'", "crash means nothing at pump", "did you mean 'wait_s'"):
        assert part in str(refusal.value)
    with pytest.raises(InputError) as refusal:
        load_model(source, system={"settings": {"pump": 1, "pumps": 1.5, "patience": "long", "label": 3}})
    for part in ("did you mean 'pumps'", "whole number", "not a duration", "expected text"):
        assert part in str(refusal.value)
    with pytest.raises(InputError, match="must be a function that takes the environment"):
        load_model("def model(): pass")
    with pytest.raises(InputError, match=r"system\.settings\.size: is required"):
        load_model("def model(env, size): pass")


def test_a_model_that_makes_its_own_environment_does_not_pass(run_model):
    with pytest.raises(HarnessError, match="did nothing with the environment"):
        run_model("def model(env): simpy.Environment().run(until=10)")


def test_a_metric_of_nothing_is_not_measured(run_model):
    run = run_model(
        "def model(env): env.metric('mean_s', lambda: 0 / 0)", checks={"bounds": {"mean_s": {"max": 1}}}
    )
    assert run.evidence == {"bounds": "mean_s was not measured"}


def test_from_the_command_line_prints_stay_out_of_the_json_and_errors_exit_4(tmp_path):
    (tmp_path / "a.toml").write_text('schema = 1\n[system]\nkind = "simpy"\nmodel = "a.py:model"\n')
    (tmp_path / "a.py").write_text(
        "def model(env, bad=False):\n    print('hello')\n    assert not bad\n    env.timeout(1)\n"
    )
    done = cli("run", tmp_path / "a.toml", "--json", "-")
    assert (done.returncode, done.stdout[0], "hello" in done.stdout) == (0, "{", False)
    done = cli("run", tmp_path / "a.toml", "--set", "system.settings.bad=true")
    assert done.returncode == 4
    assert "line 3, in model" in done.stderr
