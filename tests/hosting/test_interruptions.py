"""Work whose caller is interrupted has no effect."""

import pytest
from programs import run_program
from support import judged_run

MODEL = """
import simpy
def bystander(event):
    yield event
def model(env, wait="", afterwards=""):
    work, effects = env.site("work", main=True), []
    env.metric("effects", lambda: len(effects))
    def ask():
        return work(10, "a", apply=lambda: effects.append(env.now))
    def job():
        event, _ = ask(), env  # so that eval sees it
        try:
            yield eval(wait)
        except simpy.Interrupt:
            for step in afterwards.split(";"):
                yield eval(step)
        env.done("a")
    process = env.process(job())
    yield env.timeout(3)
    process.interrupt()
"""


@pytest.mark.parametrize(
    ("wait", "afterwards", "effects", "makespan_s"),
    [
        ("event", "ask()", 1, 13),
        ("event & env.timeout(1)", "ask()", 1, 13),
        ("event", "event", 1, 10),  # waited for again at once, so it carries on
        ("event", "env.timeout(2);event", 1, 15),  # waited for again later, so it starts over
        ("env.process(bystander(event)) and event", "ask()", 2, 13),  # somebody still waits for the first
    ],
)
def test_in_a_model(tmp_path, wait, afterwards, effects, makespan_s):
    (tmp_path / "m.py").write_text(MODEL)
    settings = {"wait": wait, "afterwards": afterwards}
    run = judged_run("simpy", system={"model": f"{tmp_path}/m.py:model", "settings": settings})
    assert (run.metrics["effects"], run.metrics["makespan_s"]) == (effects, makespan_s)
    assert run.violated == (["no-duplicates"] if effects > 1 else [])


def test_a_drivers_timeout_reaches_through_an_inner_operation_and_a_command(tmp_path):
    source = """
        from chaos import program
        outer, inner = program.site("outer"), program.site("inner")
        began = time.time()
        try:
            outer(lambda: inner(lambda: sh("sbatch --wait --wrap x")))
        except program.Failure as failure:
            print(failure, round(time.time() - began))
    """
    _, printed = run_program(tmp_path, source, policies={"outer": [{"kind": "timeout", "after": 30}]})
    assert printed == "timed out (at outer) 30\n"


def test_a_crashed_process_takes_along_the_work_that_it_was_not_waiting_for(tmp_path):
    (tmp_path / "m.py").write_text(
        "def model(env):\n"
        "    upload, effects = env.site('upload'), []\n"
        "    env.metric('effects', lambda: len(effects))\n"
        "    def worker():\n"
        "        upload(10, apply=lambda: effects.append(env.now))\n"
        "        yield env.timeout(20)\n"
        "    env.resource('box', 'x', worker)\n"
    )
    for crash_s, effects in ((4, 0), (14, 1)):
        faults = {"f": {"site": "box", "effect": "crash", "during": [crash_s, crash_s + 1]}}
        run = judged_run("simpy", system={"model": f"{tmp_path}/m.py:model"}, faults=faults)
        assert (run.metrics["effects"], run.hits) == (effects, {"f": 1})
