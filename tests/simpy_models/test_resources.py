"""Processes that are resources, and crash."""

import itertools

import pytest

from chaos._scenario.policies import POLICIES

WORKERS = """
def model(env, on_crash="die"):
    job, queue = env.site("job", main=True, on="worker"), simpy.Store(env)
    queue.items += env.workload

    def worker():
        while True:
            item = None
            try:
                item = yield queue.get()
                yield job(item.duration, item)
                env.done(item)
            except Isolated:
                pass
            except simpy.Interrupt:
                if item is not None and on_crash != "die":
                    queue.put(item)
                if on_crash != "carry on":
                    raise

    for name in ("left", "right"):
        env.resource("worker", name, worker)
"""
SERVERS = """
def model(env):
    job = env.site("job", main=True, on="worker")

    def client(item):
        yield env.timeout(item.id // 2)
        yield job(item.duration, item, resource=("left", "right")[item.id % 2])
        env.done(item)

    for item in env.workload:
        env.process(client(item))
"""
CRASH = {"x": {"site": "worker", "effect": "crash", "resources": ["left"], "every": 2.5, "during": [0, 3]}}
TEN = {"items": 10}
RESTART = {"kind": "restart", "after": 1}


@pytest.mark.parametrize(
    ("on_crash", "policies", "lost", "makespan_s"),
    [
        ("die", [], 1, 7),  # the left one has done 2 and loses its third; the right one does the other 7
        ("requeue", [], 0, 8),
        ("die", [RESTART], 1, 5.5),  # from 3.5 s the left one does 2 more
        ("requeue", [RESTART], 0, 6),
        ("carry on", [], 0, 5.5),
        ("carry on", [RESTART], 0, 6),  # its next operation waits for the restart
        ("requeue", [{"kind": "quarantine"}, RESTART], 0, 8),
    ],
)
def test_a_crash_interrupts_the_process(run_model, on_crash, policies, lost, makespan_s):
    run = run_model(
        WORKERS,
        system={"settings": {"on_crash": on_crash}},
        workload=TEN,
        faults=CRASH,
        policies={"worker": policies},
        checks={"blast-radius": {"max": 0}},
    )
    assert (run.metrics["lost"], run.metrics["makespan_s"], run.hits) == (lost, makespan_s, {"x": 1})
    assert run.violated == (["nothing-lost"] if lost else [])


def test_others_work_on_a_dead_resource_fails_and_names_it(run_model):
    assert run_model(SERVERS, workload=TEN, faults=CRASH).evidence["completes"] == (
        'aborted at 2.5s: nothing handled "worker crashed" at job for item 4 on worker left'
    )
    run = run_model(SERVERS, workload=TEN, faults=CRASH, policies={"job": [{"kind": "isolate"}]})
    assert run.metrics["failed"] == 3  # items 4, 6 and 8


@pytest.mark.parametrize("policies", [{"job": [RESTART]}, {"job": [{"kind": "retry"}], "worker": [RESTART]}])
def test_or_waits_for_its_restart(run_model, policies):
    run = run_model(SERVERS, workload=TEN, faults=CRASH, policies=policies)
    assert (run.metrics["succeeded"], run.metrics["attempts"], run.violated) == (10, 11, [])


NEEDS = {
    "timeout": {"after": 0.7},
    "watchdog": {"after": 0.7},
    "hedge": {"after": 0.2},
    "checkpoint": {"every": 0.3},
    "fallback": {"value": 1},
}
HITS = [
    {"site": site, "effect": effect, **more}
    for site, effects in (("job", "fail crash hang drop truncate duplicate"), ("worker", "fail crash hang"))
    for effect in effects.split()
    for more in ({}, {"after_effect": True}, {"silent": True})
    if not (more and effect == "duplicate") and not ("silent" in more and effect == "hang")
] + [{"site": "worker", "effect": "crash", "every": 0.9, "during": [0, 6]}]


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("source", [WORKERS, SERVERS], ids=["workers", "servers"])
def test_every_fault_and_policy_ends_in_a_verdict(run_model, source, policy):
    source = source.replace('on="worker"', 'on="worker", payload=True').replace('"die"):', '"requeue"):')
    as_function = source.replace("job(item.duration", "job(lambda: env.timeout(1)")
    own, ends_every_failure = {"kind": policy, **NEEDS.get(policy, {})}, policy in ("isolate", "fallback")
    hosts = itertools.cycle([[], [RESTART], [{"kind": "quarantine", "failures": 2}, RESTART]])
    for seed, (hit, at_host) in enumerate(
        zip(HITS, itertools.islice(hosts, len(policy), None), strict=False)
    ):
        run = run_model(
            source if (seed + len(source + policy)) % 2 else as_function,
            seed,
            workload={"items": 16},
            faults={"x": {**hit, "rate": 0.4}},
            policies={
                "job": [own, {"kind": "retry"}, {"kind": "isolate"}][: 1 if ends_every_failure else 3],
                "worker": at_host,
            },
        )
        assert sum(run.metrics[name] for name in ("succeeded", "failed", "lost")) == 16
