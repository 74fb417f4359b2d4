"""Faults and policies on a model's operations."""

import pytest

SHOP = """
def model(env, catch=False):
    pay = env.site("pay", main=True)
    charges = []
    env.metric("charges", lambda: len(charges))

    def buy(order):
        try:
            yield pay(order.duration, order, apply=lambda: charges.append(order.id))
        except Failure as failure:
            if not catch:
                raise
            env.failed(order, failure)
        else:
            env.done(order)

    for order in env.workload:
        env.process(buy(order))
"""
RETRY, ISOLATE = {"kind": "retry", "attempts": 3}, {"kind": "isolate"}


def fault(site="pay", effect="fail", **more):
    return {"x": {"site": site, "effect": effect, **more}}


def test_an_unhandled_failure_ends_the_run_and_strands_the_rest(run_model):
    run = run_model(SHOP, faults=fault(items=[7], message="declined", into=0))
    assert run.violated == ["completes", "nothing-lost"]
    assert run.evidence["completes"] == 'aborted at 0s: nothing handled "declined" at pay for item 7'
    assert run.metrics["lost"] == 100


@pytest.mark.parametrize(("catch", "policies"), [(False, [ISOLATE]), (True, []), (True, [ISOLATE])])
def test_a_policy_or_the_model_may_contain_it(run_model, catch, policies):
    run = run_model(
        SHOP, system={"settings": {"catch": catch}}, faults=fault(items=[7]), policies={"pay": policies}
    )
    assert run.violated == []
    assert [run.metrics[name] for name in ("succeeded", "failed", "failures_reported")] == [99, 1, 1]


def test_retries_follow_the_law(run_model):
    run = run_model(
        SHOP, workload={"items": 4000}, faults=fault(rate=0.5), policies={"pay": [RETRY, ISOLATE]}
    )
    assert run.metrics["failed"] == pytest.approx(4000 * 0.5**3, abs=4 * (4000 * 0.125 * 0.875) ** 0.5)


@pytest.mark.parametrize(("guard", "charges"), [([], 101), ([{"kind": "deduplicate"}], 100)])
def test_a_retry_after_a_lost_reply_charges_twice_unless_deduplicated(run_model, guard, charges):
    run = run_model(SHOP, faults=fault(nth=[1], after_effect=True), policies={"pay": [*guard, RETRY]})
    assert run.metrics["charges"] == charges
    assert run.violated == ([] if guard else ["no-duplicates"])


def test_a_hang_is_a_deadlock_that_names_the_operation(run_model):
    run = run_model(SHOP, faults=fault(effect="hang", items=[3]))
    assert "deadlock at 1s" in run.evidence["completes"]
    assert "pay for item 3, waiting for a reply since 0s, hit by x" in run.evidence["completes"]


def test_a_time_limit_and_a_unit(run_model):
    source = """
    def model(env, length=1.0):
        yield env.site("step")(length)
    """
    system = {"time_unit": "1m", "settings": {"length": "1h"}}
    assert (
        run_model(source, system=system, faults=fault("step", "delay", by=30)).metrics["makespan_s"] == 3630
    )
    assert (
        "time limit, 10m00s"
        in run_model(source, system={**system, "time_limit": "10m"}).evidence["completes"]
    )


QUEUE = """
def model(env):
    call, desk, ends = env.site("call", main=True), simpy.Resource(env, 1), []
    env.metric("last_end", lambda: ends[-1])
    lengths = iter([100, 2, 3])

    def work():
        with desk.request() as turn:
            yield turn
            yield env.timeout(next(lengths))
        return "result"

    def caller():
        assert (yield call(work, "a")) == "result"
        ends.append(env.now)
        env.done("a")

    env.process(caller())
"""


def test_a_timeout_interrupts_the_work_and_frees_what_it_held(run_model):
    run = run_model(QUEUE, policies={"call": [{"kind": "timeout", "after": 2}, RETRY]})
    # The second attempt ends on the stroke of its deadline, which is in time.
    assert (run.metrics["last_end"], run.metrics["attempts"], run.violated) == (4, 2, [])


def test_a_hedge_queues_for_the_models_own_capacity(run_model):
    policies = {"call": [{"kind": "hedge", "after": 5}]}
    assert run_model(QUEUE, policies=policies).metrics["last_end"] == 100
    run = run_model(QUEUE.replace("env, 1", "env, 2"), policies=policies)
    assert (run.metrics["last_end"], run.violated) == (7, [])


NESTED = """
def model(env):
    outer, inner = env.site("outer", main=True), env.site("inner")

    def work(item):
        yield inner(1, item)
        if item == 2:
            raise Failure("out of stock")

    def one(item):
        yield outer(lambda: work(item), item)
        env.done(item)

    for item in range(3):
        env.process(one(item))
"""


def test_a_failure_inside_the_work_fails_the_attempt(run_model):
    run = run_model(NESTED, faults=fault("inner", nth=[1]), policies={"outer": [RETRY, ISOLATE]})
    assert [run.metrics[name] for name in ("succeeded", "failed", "attempts")] == [2, 1, 2 + 1 + 3]


def test_an_item_isolated_inside_is_not_retried_outside(run_model):
    run = run_model(
        NESTED, faults=fault("inner", items=[0]), policies={"inner": [ISOLATE], "outer": [RETRY, ISOLATE]}
    )
    assert [run.metrics[name] for name in ("failed", "attempts", "failures_reported")] == [2, 1 + 1 + 3, 2]
    assert run.violated == []


@pytest.mark.parametrize(
    ("hit", "policy", "third"),
    [
        ({"effect": "corrupt", "value": "error"}, None, "error"),
        ({"effect": "stale"}, None, "2222"),
        ({"effect": "truncate", "keep": 0.5}, None, "33"),
        ({"effect": "drop", "silent": True}, None, None),
        ({"effect": "fail"}, {"kind": "fallback", "value": 0}, 0),
        ({"effect": "fail"}, {"kind": "fallback"}, "2222"),
        ({"effect": "corrupt"}, {"kind": "verify"}, "3333"),
    ],
)
def test_a_payload_arrives_as_it_was_damaged(run_model, hit, policy, third):
    run = run_model(
        f"""
        def model(env):
            read, seen = env.site("read", payload=True), []
            env.metric("as_expected", lambda: seen == ["1111", "2222", {third!r}, "4444"])
            for digit in "1234":
                seen.append((yield read(lambda: digit * 4)))
        """,
        faults=fault("read", nth=[3], **hit),
        policies={"read": [policy, *[RETRY] * (policy["kind"] == "verify")] if policy else []},
    )
    assert run.metrics["as_expected"] == 1


def test_faults_find_items_by_name_in_whatever_order_they_are_owed(run_model):
    source = """
    def model(env):
        step = env.site("step")
        for item in ("b", 1, 0, "a"):
            yield step(1, item)
    """
    for wanted, second in (("a", 4), (0, 3), ("1", 2)):
        run = run_model(source, faults=fault("step", items=[wanted]))
        assert run.evidence["completes"].startswith(f"aborted at {second}s")


def test_streams_depend_on_seed_and_key_alone(run_model):
    source = """
    import random, numpy
    def model(env, others=0):
        for _ in range(others):
            env.random("other").random()
        env.metric("first", env.random("wait", 7).random())
        env.metric("second", env.random("wait", 7).random())
        env.metric("ordinary", random.random() + numpy.random.random())
        dice = env.random("dice")
        env.metric("mean", sum(dice.randint(1, 6) + dice.gauss(0, 1) for _ in range(4000)) / 4000)
    """
    one = run_model(source).metrics
    assert one == run_model(source, system={"settings": {"others": 5}}).metrics
    other = run_model(source, seed=1).metrics
    assert len({one["first"], one["second"], other["first"], one["ordinary"], other["ordinary"]}) == 5
    assert one["mean"] == pytest.approx(3.5, abs=4 * ((35 / 12 + 1) / 4000) ** 0.5)


def test_a_workload_file_gives_ids_times_and_parents(run_model, tmp_path):
    (tmp_path / "work.csv").write_text("id,submit,duration,parents\nfetch,0,120,\nparse,60,30,fetch\n")
    run = run_model(
        """
        def model(env):
            seen = [(item.id, item.arrival, item.duration, item.parents) for item in env.workload]
            env.metric("as_expected", seen == [("fetch", 0, 2, ()), ("parse", 1, 0.5, ("fetch",))])
        """,
        system={"time_unit": "1m"},
        workload={"file": str(tmp_path / "work.csv")},
    )
    assert (run.metrics["as_expected"], run.metrics["items"]) == (1, 2)
