"""Priorities, pre-emption, GPUs, memory, partitions and wall times."""

import random

import pytest
from operators.slow_cluster import Job, SlowCluster
from support import SHARED, judged_run, needs_shared, outcome, variant

from chaos._campaign.one_run import simulate
from chaos._engine.plan import Watch
from chaos._errors import InputError

GB = 10**9
ISOLATE = {"job": [{"kind": "isolate"}]}
HEADER = "JobID|Submit|Elapsed|Timelimit|NCPUS|State|Partition|Priority|AllocTRES"


def clock(seconds):
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"


def job(duration, size=1, submit=0, estimate=None, gpus=0, memory=0, priority=0, partition="main"):
    return Job(submit, duration, estimate or duration, size, gpus, memory, priority, partition)


def logged(folder, jobs, states=()):
    rows = [
        f"{number + 1}|2025-01-01T{clock(one.submit)}|{clock(one.duration)}|{clock(one.estimate)}|{one.size}|"
        f"{dict(states).get(number, 'COMPLETED')}|{one.partition}|{one.priority}|"
        f"cpu={one.size},gres/gpu={one.gpus},mem={one.memory >> 30}G"
        for number, one in enumerate(jobs)
    ]
    path = folder / f"jobs-{len(list(folder.iterdir()))}.txt"
    path.write_text("\n".join([HEADER, *rows]) + "\n")
    return {"file": str(path)}


MACHINES = {
    "one partition": (
        {"processors": 16, "node_size": 4, "gpus": 2, "memory": "8GiB"},
        {"main": ([0, 1, 2, 3], None)},
    ),
    "three partitions": (
        {
            "node_size": 4,
            "memory": "8GiB",
            "partitions": {
                "main": {"nodes": 2, "gpus": 2, "priority": 2},
                "plain": {"nodes": 2, "gpus": 2, "priority": 1},
                "spot": {"shares": "main"},
            },
        },
        {"main": ([0, 1], 2), "plain": ([2, 3], 1), "spot": ([0, 1], 0)},
    ),
}


@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize("scheduling", ["fcfs", "easy"])
@pytest.mark.parametrize(("preempt", "grace"), [("off", 0), ("requeue", 0), ("requeue", 120), ("cancel", 60)])
def test_every_job_fares_as_in_the_slow_model(tmp_path, machine, scheduling, preempt, grace):
    settings, partitions = MACHINES[machine]
    preemptions = 0
    for seed in range(8):
        draw, jobs, submit = random.Random(seed), [], 0
        for _ in range(60):  # in whole minutes, so that there are many ties
            duration, size = 60 * draw.randint(1, 12), draw.choice([1, 1, 2, 3, 4, 5, 8])
            gpus, memory = draw.choice([0, 0, 1, 2, 4][: 4 + (size > 1)]), draw.choice([0, 0, 1, 3, 8]) << 30
            estimate, place = duration + 60 * draw.choice([0, 1, 10]), draw.choice(list(partitions))
            jobs.append(Job(submit, duration, estimate, size, gpus, memory, draw.randrange(4), place))
            submit += 60 * draw.choice([0, 0, 1, 3])
        slow = SlowCluster([(4, 2, 8 << 30)] * 4, partitions, scheduling == "easy", preempt, grace)
        preemptions += preemptions_in_both(tmp_path, settings, slow, jobs)
    assert (preemptions > 5) == (preempt != "off")


@pytest.mark.parametrize("grace", [0, 120])
def test_a_machine_with_many_jobs_and_nodes_fares_as_in_the_slow_model(tmp_path, grace):
    """The searches skip blocks of jobs, and copy only some nodes, which they never do on four."""
    draw, jobs = random.Random(grace), []
    for number in range(260):
        size, gpus = draw.choice([1, 1, 1, 2, 3, 7, 10, 13]), draw.choice([0, 0, 1, 1, 2, 4])
        duration = 60 * draw.randint(1, 12)
        jobs.append(job(duration, size, 60 * (number // 20), gpus=gpus, priority=draw.randrange(4)))
    slow = SlowCluster([(8, 4, 8 << 30)] * 24, {"main": (range(24), None)}, True, "requeue", grace)
    assert preemptions_in_both(tmp_path, {"nodes": 24, "node_size": 8, "gpus": 4}, slow, jobs) > 5


def preemptions_in_both(folder, machine, slow, jobs):
    """Each job must fare alike in ours and in the slow model."""
    rules = {"scheduling": "easy" if slow.backfill else "fcfs", "preempt": slow.preempt, "grace": slow.grace}
    system = machine | rules | {"priorities": True}
    run = outcome("batch", system=system, workload=logged(folder, jobs), policies=ISOLATE)
    slow.run(jobs)
    items = run.items
    ours = zip(
        items["start_s"], items["end_s"], items["attempts"], items["status"] == "succeeded", strict=True
    )
    assert list(ours) == [(one.starts[0], one.end, len(one.starts), one.ended_well) for one in jobs]
    assert run.metrics["preemptions"] == slow.preemptions
    return slow.preemptions


@needs_shared
def test_the_ranked_queue_gives_the_kth_figures_when_all_ranks_are_equal():
    workload = {"file": str(SHARED / "data" / "swf" / "KTH-SP2-1996-2.swf.gz")}
    for more in ({"priorities": True, "node_size": 4}, {"node_size": 8}):
        metrics = judged_run("batch", system={"scheduling": "easy", **more}, workload=workload).metrics
        assert metrics["mean_wait_s"] == pytest.approx(6834.59, abs=0.005)


def test_what_a_log_says_is_not_heeded_unless_asked_for(tmp_path):
    jobs = [job(60, gpus=8, memory=2**40, partition="other"), job(60, gpus=8), job(60, priority=9)]
    run = outcome("batch", system={"processors": 2}, workload=logged(tmp_path, jobs))
    assert list(run.items["start_s"]) == [0, 0, 60]


def test_a_victim_that_ends_within_its_grace_is_not_preempted(tmp_path):
    workload = logged(tmp_path, [job(600), job(60, submit=300, priority=1)])
    for grace, ends, preemptions in ((300, [600, 660], 0), (299, [1259, 659], 1)):
        run = outcome(
            "batch", system={"processors": 1, "preempt": "requeue", "grace": grace}, workload=workload
        )
        assert (list(run.items["end_s"]), run.metrics["preemptions"]) == (ends, preemptions)


def test_saving_can_push_a_job_past_its_wall_time(tmp_path):
    sections = {"system": {"enforce_wall_time": True}, "workload": logged(tmp_path, [job(3600)])}
    assert outcome("batch", **sections).metrics["succeeded"] == 1
    saving = [{"kind": "checkpoint", "every": "10m", "cost": "1m"}, {"kind": "isolate"}]
    run = outcome("batch", **sections, policies={"job": saving})
    assert (run.items["cause"][0], run.items["end_s"][0], run.metrics["timeouts"]) == (
        "reached its time limit",
        3600,
        1,
    )


def test_a_partitions_wall_time_ends_a_job_that_hangs():
    run = outcome(
        "batch",
        system={"partitions": {"short": {"nodes": 1, "wall_time": "2h"}}},
        workload={"items": 1, "duration": "1h"},
        faults={"hang": {"site": "job", "effect": "hang", "attempts": [1]}},
        policies={"job": [{"kind": "retry"}]},
    )
    assert (run.metrics["succeeded"], run.metrics["makespan_s"]) == (1, 3 * 3600)


def test_the_cluster_requeues_without_any_policy():
    run = judged_run(
        "batch",
        system={"processors": 2, "requeue": True},
        workload={"items": 1, "duration": "1h"},
        faults={"crash": {"site": "node", "effect": "crash", "resources": [0], "during": ["20m", "21m"]}},
    )
    assert (run.violated, run.metrics["makespan_s"], run.metrics["attempts"]) == ([], 80 * 60, 2)


def test_jobs_that_could_never_run_are_left_out_with_their_reasons(tmp_path):
    jobs = [
        job(60),
        job(60, partition="gone"),
        job(60, size=9),
        job(60, gpus=5),
        job(60, gpus=1, partition="cpu"),
    ]
    partitions = {"main": {"nodes": 2, "node_size": 4, "gpus": 2}, "cpu": {"nodes": 4}}
    plan = variant("batch", system={"partitions": partitions}, workload=logged(tmp_path, jobs)).plan
    assert len(plan.workload) == 1
    for reason in ("does not declare", "larger than their partition", "has none", "more GPUs or memory"):
        assert reason in " ".join(plan.notes)


def test_a_job_that_ended_in_node_fail_is_no_success(tmp_path):
    workload = logged(tmp_path, [job(3600), job(7200)], {1: "NODE_FAIL"})
    run = judged_run("batch", workload=workload)
    assert (run.violated, run.metrics["succeeded"], run.metrics["failed"]) == ([], 1, 1)
    assert (run.metrics["useful_hours"], run.metrics["redone_hours"]) == (1, 2)
    plan = variant("batch", system={"logged_failures": "leave-out"}, workload=workload).plan
    assert len(plan.workload) == 1
    assert "NODE_FAIL" in " ".join(plan.notes)


@pytest.mark.parametrize("demand", [{"gpus": 32}, {"memory": "400GB"}])
def test_a_job_gets_all_the_nodes_that_its_gpus_or_memory_take(demand):
    system = {"nodes": 8, "node_size": 16, "gpus": 8, "memory": "100GB"}
    run = outcome("batch", system=system, workload={"items": 3, "duration": 60, **demand})
    assert list(run.items["start_s"]) == [0, 0, 60]
    assert run.metrics["useful_hours"] == pytest.approx(3 * 4 / 60)  # a processor on each of four nodes


@pytest.mark.parametrize(
    ("workload", "words"),
    [
        ({"gpus": 17}, "workload.gpus: 17 is more than the 16 GPUs of partition a"),
        ({"gpus": 1, "partition": ["a", "b"]}, "1 is more than the 0 GPUs of partition b"),
        ({"size": 5}, "5 is more than the 4 processors of partition a"),
        ({"memory": "3GB"}, "more than the 2,000,000,000 bytes"),
        ({"gpus": {"dist": "uniform", "min": 1, "max": 32}}, "50% of the jobs would ask for more"),
        ({"size": {"dist": "pareto", "min": 2, "shape": 1}}, "31% of the jobs"),  # 2 / 6.5
    ],
)
def test_a_generated_job_that_cannot_get_what_it_asks_for_is_refused(workload, words):
    partitions = {"a": {"nodes": 2, "node_size": 2, "gpus": 8, "memory": "1GB"}, "b": {"nodes": 2}}
    with pytest.raises(InputError, match=words):
        variant("batch", system={"partitions": partitions}, workload=workload)


@pytest.mark.parametrize(
    "size",
    [
        {"dist": "exponential", "mean": 12},
        {"dist": "lognormal", "median": 5},
        {"dist": "weibull", "scale": 25, "shape": 1.7},
        {"dist": "pareto", "min": 5, "shape": 2},
    ],
)
def test_the_far_tail_of_a_random_size_ends_at_the_machine(size):
    workload = {"items": 100_000, "size": size}
    drawn = outcome("batch", system={"processors": 10_000}, workload=workload).workload.size
    (note,) = variant("batch", system={"processors": 64}, workload=workload).plan.notes
    assert float(note.split("which ")[1].split("%")[0]) == pytest.approx(100 * (drawn > 64).mean(), rel=0.15)


@pytest.mark.parametrize("kind", ["batch", "runner"])
def test_the_machine_may_be_given_in_nodes(kind):
    sizes = ({"nodes": 3}, {"processors": 12}, {"nodes": 3, "processors": 12})
    assert len({outcome(kind, system={"node_size": 4, **size}).digest for size in sizes}) == 1
    with pytest.raises(InputError, match="they have 12 processors, not 8"):
        variant(kind, system={"nodes": 3, "node_size": 4, "processors": 8})


@pytest.mark.parametrize(
    ("sections", "words"),
    [
        ({"system": {"partitions": {"a": {}}}}, "needs `nodes`"),
        ({"system": {"partitions": {"a": {"nodes": 1}, "b": {"shares": "c"}}}}, "partition with nodes"),
        ({"system": {"partitions": {"a": {"nodes": 1}, "b": {"shares": "a", "gpus": 1}}}}, "is decided by a"),
        ({"system": {"processors": 5, "partitions": {"a": {"nodes": 1}}}}, "the partitions have 1"),
        ({"workload": {"partition": "a"}}, "partition"),
    ],
)
def test_mistakes_are_named(sections, words):
    with pytest.raises(InputError, match=words):
        variant("batch", **sections)


@pytest.mark.parametrize("seed", range(60))
def test_a_quiet_run_ends_just_as_the_traced_one_that_goes_the_long_way(seed):
    dice = random.Random(seed)
    processors = dice.choice([1, 3, 8, 100, 500])
    spans = [
        0,
        1,
        2,
        {"dist": "exponential", "mean": 1},
    ]  # whole seconds make events fall on the same instants
    workload = {
        "items": dice.choice([1, 50, 3000]),
        "arrival": dice.choice([*spans, {"dist": "exponential", "mean": 1 / processors}]),
        "duration": dice.choice([*spans, 7]),
        "size": dice.choice([1, processors, {"dist": "uniform", "min": 1, "max": processors}]),
    }
    limit = {"time_limit": 100} if seed % 5 == 0 else {}
    made = variant(
        "batch",
        system={"processors": processors, "node_size": dice.choice([1, 4]), **limit},
        workload=workload,
    )
    quiet, traced = (simulate(made, seed, Watch(times=True, trace=trace)) for trace in (False, True))
    for name in ("digest", "metrics", "visits", "tally", "ending", "end_ns"):
        assert getattr(quiet, name) == getattr(traced, name)
    assert (quiet.times_ns == traced.times_ns).all()
