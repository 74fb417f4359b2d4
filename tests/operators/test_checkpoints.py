"""Checkpoints as operations, the shared link, and where every processor-hour went."""

import json
import random
from fractions import Fraction

import pytest
from support import judged_run, outcome, variant

from chaos._errors import InputError

RETRY = {"kind": "retry", "attempts": 1000}
SAVING = {"kind": "checkpoint", "every": "60m", "cost": "10m", "restore": "5m"}
HOURS = ("useful", "redone", "saving", "restoring", "down", "idle")


def crash_at(minute):
    return {"site": "node", "effect": "crash", "during": [f"{minute}m", f"{minute + 1}m"], "repair": "1m"}


def one_job(faults, saving=None, more=(), **policies):
    """Four hours of work. Without faults its saves run over minutes 60-70, 130-140 and 200-210."""
    return judged_run(
        "batch",
        system={"processors": 1},
        workload={"items": 1, "duration": "4h"},
        faults=faults,
        policies={"job": [SAVING | (saving or {}), *more, RETRY]}
        | {f"checkpoint.{site}": members for site, members in policies.items()},
    )


def minutes(run):
    return [round(run.metrics[f"{name}_hours"] * 60, 6) for name in HOURS]


def at_save(effect, **keys):
    return {"site": "checkpoint.save", "effect": effect, "nth": [2], **keys}


def test_every_minute_of_an_interrupted_job_is_accounted_for():
    run = one_job({"crash": crash_at(150)})
    assert minutes(run) == [240, 10, 30, 5, 1, 0]
    assert run.metrics["effective_time"] == pytest.approx(240 / 286)


def test_saving_too_often_costs_more_than_it_saves():
    often = one_job({"crash": crash_at(30)}, {"every": "5m", "cost": "2m"}).metrics
    assert often["wasted_processor_hours"] < 0.5 < often["saving_hours"]
    assert often["effective_time"] < 240 / 271  # which is what starting afresh gives


def test_a_failed_save_is_reported_and_the_one_before_serves():
    run = one_job({"crash": crash_at(150), "save": at_save("fail")})
    assert (run.violated, minutes(run), run.metrics["failures_reported"]) == ([], [240, 70, 40, 5, 1, 0], 1)


def test_a_failed_save_can_be_tried_again():
    assert minutes(one_job({"crash": crash_at(155), "save": at_save("fail")}, save=[RETRY])) == [
        240,
        5,
        40,
        5,
        1,
        0,
    ]


def test_a_slow_save_holds_the_job_up():
    assert minutes(one_job({"save": at_save("delay", by="25m")})) == [240, 0, 55, 0, 0, 0]


def test_a_save_that_hangs_hangs_the_job_unless_something_notices():
    faults = {"save": at_save("hang")}
    assert "completes" in one_job(faults).violated
    assert minutes(one_job(faults, save=[{"kind": "timeout", "after": "30m"}])) == [240, 0, 50, 0, 0, 0]
    assert minutes(one_job(faults, more=[{"kind": "watchdog", "after": "20m"}])) == [240, 60, 60, 5, 0, 0]


def test_a_cut_checkpoint_is_found_on_loading_and_the_one_before_is_loaded():
    run = one_job({"crash": crash_at(150), "save": at_save("truncate", silent=True)})
    assert (run.violated, minutes(run)) == ([], [240, 70, 40, 10, 1, 0])


def test_a_corrupt_checkpoint_spoils_the_result_unless_it_is_verified():
    faults = {"crash": crash_at(150), "save": at_save("corrupt", silent=True)}
    assert "truthful" in one_job(faults).violated
    assert one_job(faults, load=[{"kind": "verify", "cost": 0}]).violated == []


def test_a_failed_load_falls_back_as_far_as_the_beginning():
    run = one_job({"crash": crash_at(150), "load": {"site": "checkpoint.load", "effect": "fail"}})
    assert minutes(run) == [240, 130, 50, 10, 1, 0]


def test_a_crash_in_the_middle_of_a_save_leaves_it_half_written():
    faults = {"crash": crash_at(135)}
    assert minutes(one_job(faults)) == [240, 60, 35, 5, 1, 0]
    stranded = one_job(faults, {"fall_back": False})
    assert "completes" in stranded.violated
    assert "half-written" in str(stranded)
    assert minutes(one_job(faults, {"fall_back": False}, save=[{"kind": "atomic", "cost": 0}])) == [
        240,
        60,
        35,
        5,
        1,
        0,
    ]


def test_a_save_beside_the_work_counts_only_once_it_has_ended():
    beside = {"cost": "1m", "background": "20m"}
    assert minutes(one_job({}, beside)) == [240, 0, 3, 0, 0, 0]
    assert minutes(one_job({"crash": crash_at(141)}, beside))[1] == 60 + 19
    assert minutes(one_job({"crash": crash_at(143)}, beside))[1] == 21


def test_a_save_waits_for_the_one_before_it():
    assert minutes(one_job({}, {"cost": 0, "background": "90m"})) == [240, 0, 60, 0, 0, 0]


def test_the_sites_exist_only_where_the_policy_is_used():
    with pytest.raises(InputError, match="checkpoint policy"):
        variant("batch", faults={"save": at_save("fail")})
    assert variant("batch", faults={"save": at_save("fail", optional=True)}).plan.faults == ()


def random_cluster(draw):
    every = draw.choice([5, 10, 30]) * 60
    fault = draw.choice(
        [
            {"site": "node", "effect": "crash", "mtbf": "5h", "group": draw.choice([1, 2])},
            {"site": "node", "effect": "crash", "every": "20m"},
            {"site": "node", "effect": "hang", "mtbf": "9h"},
            {"site": "node", "effect": "delay", "by": "10m", "every": "30m"},
            {"site": "job", "effect": draw.choice(["fail", "crash", "hang", "drop"]), "rate": 0.3},
            {"site": "job", "effect": "fail", "after_effect": True, "rate": 0.3},
        ]
    )
    more = draw.sample([{"kind": "hedge", "after": "50m"}, {"kind": "deduplicate"}], draw.randint(0, 2))
    system = {"processors": 14, "node_size": draw.choice([1, 4]), "scheduling": "easy", "repair": "10m"}
    system |= draw.choice([{}, {"preempt": "requeue"}, {"requeue": True}, {"time_limit": "3h"}])
    saving = {"kind": "checkpoint", "every": every, "cost": "1m", "restore": "2m"}
    return {
        "system": system,
        "workload": {
            "items": 25,
            "arrival": "10m",
            "duration": draw.choice(["1h", {"dist": "exponential", "mean": "1h"}]),
            "size": {"dist": "uniform", "min": 1, "max": 6},
            "priority": {"dist": "uniform", "min": 0, "max": 2},
        },
        "faults": {"main": fault},
        "policies": {"job": [saving, *more, {"kind": "watchdog", "after": "7m"}, RETRY]},
    }


@pytest.mark.parametrize("seed", range(60))
def test_the_hours_add_up_and_saves_as_operations_cost_what_the_arithmetic_says(seed):
    sections = random_cluster(random.Random(seed))
    plain = outcome("batch", seed, **sections).metrics
    assert plain["succeeded"] == 25 or "time_limit" in sections["system"]
    hours = [plain[f"{name}_hours"] for name in HOURS]
    assert sum(hours) == pytest.approx(14 * plain["makespan_s"] / 3600)
    assert min(*hours, plain["wasted_processor_hours"]) >= 0
    assert sum(hours[:4]) == pytest.approx(plain["utilisation"] * sum(hours))
    assert 0 <= plain["effective_time"] <= 1
    sections["faults"]["never"] = {"site": "checkpoint", "effect": "fail", "nth": [10**9]}
    stepped = outcome("batch", seed, **sections).metrics
    assert [stepped[f"{name}_hours"] for name in HOURS] == pytest.approx(hours)


def test_a_run_that_is_cut_short_counts_the_jobs_that_are_running():
    system = {"processors": 4, "time_limit": "30m"}
    metrics = outcome("batch", system=system, workload={"items": 4, "duration": "1h"}).metrics
    assert (metrics["utilisation"], metrics["useful_hours"], metrics["idle_hours"]) == (1, 2, 0)


def test_work_whose_reply_was_lost_is_wasted_once():
    """The first attempt did all ten hours. The second does the last again, and is deduplicated."""
    metrics = outcome(
        "batch",
        system={"processors": 1},
        workload={"items": 1, "duration": "10h"},
        faults={"reply": {"site": "job", "effect": "fail", "after_effect": True, "attempts": [1]}},
        policies={
            "job": [
                {"kind": "deduplicate", "cost": 0},
                {"kind": "checkpoint", "every": "1h", "cost": 0},
                RETRY,
            ]
        },
    ).metrics
    assert metrics["wasted_processor_hours"] >= 0
    assert (metrics["useful_hours"], metrics["redone_hours"]) == (10, pytest.approx(1))


def test_a_price_gives_the_cost_of_the_machine_and_of_the_hours_that_were_lost():
    metrics = outcome(
        "batch",
        system={"processors": 1, "price": 6},
        workload={"items": 1, "duration": "4h"},
        faults={"crash": crash_at(150)},
        policies={"job": [SAVING, RETRY]},
    ).metrics
    assert metrics["lost_cost"] == pytest.approx(46 / 60 * 6)
    assert metrics["cost"] == pytest.approx(metrics["makespan_s"] / 3600 * 6)


def test_the_cost_counts_the_nodes_that_stand_idle_while_a_job_waits_for_a_repair():
    def cost(processors):
        system = {"processors": processors, "price": 1, "repair": "10h"}
        fault = {"site": "node", "effect": "crash", "resources": [0], "during": ["1h", "61m"]}
        workload = {"items": 1, "size": 8, "duration": "2h"}
        run = outcome(
            "batch", system=system, workload=workload, faults={"x": fault}, policies={"job": [RETRY]}
        )
        return run.metrics["cost"]

    assert (cost(8), cost(9)) == pytest.approx((8 * (1 + 10 + 2), 9 * (1 + 2)))


def steps(folder, pairs):
    """A workload of steps, each with a duration and an output, in WfFormat."""
    tasks = [
        {
            "name": f"s{number:02}",
            "runtimeInSeconds": time,
            "parents": [],
            "files": [{"link": "output", "name": f"f{number}", "sizeInBytes": size}],
        }
        for number, (time, size) in enumerate(pairs)
    ]
    (folder / "steps.json").write_text(json.dumps({"schemaVersion": "1.4", "workflow": {"tasks": tasks}}))
    return {"file": str(folder / "steps.json")}


def processor_sharing(arrivals, shared, cap):
    """When each (time, bytes) ends, in exact fractions."""
    now, left, ends, coming = Fraction(0), {}, {}, sorted(enumerate(arrivals), key=lambda pair: pair[1])
    while coming or left:
        rate = min(Fraction(shared, len(left) or 1), cap)
        step = min([size / rate for size in left.values()] + [time - now for _, (time, _) in coming[:1]])
        now, left = now + step, {flow: size - rate * step for flow, size in left.items()}
        ends |= {flow: now for flow, size in left.items() if size == 0}
        left = {flow: size for flow, size in left.items() if size}
        while coming and coming[0][1][0] == now:
            flow, (_, size) = coming.pop(0)
            left[flow] = Fraction(size)
    return [float(ends[flow]) for flow in range(len(arrivals))]


@pytest.mark.parametrize("seed", range(10))
def test_transfers_share_the_link_as_processor_sharing_says(tmp_path, seed):
    draw = random.Random(seed)
    flows = [(draw.randint(1, 20), draw.choice([100, 200, draw.randint(1, 900)])) for _ in range(30)]
    system = {"min_nodes": 30, "max_nodes": 30, "transfer_overhead": 0, "transfer_lanes": 30}
    run = outcome(
        "pipeline",
        system=system | {"bandwidth": 100, "shared_bandwidth": 350},
        workload=steps(tmp_path, flows),
    )
    assert list(run.items["end_s"]) == pytest.approx(processor_sharing(flows, 350, 100), abs=1e-6)


def test_the_inputs_of_a_fan_out_share_the_link():
    """Four of five children are on other workers, and each fetches 100 bytes at a quarter of 50 a second."""
    system = {"workers": 5, "threads": 1, "queue_depth": 0, "bandwidth": 100, "shared_bandwidth": 50}
    workload = {"items": 6, "duration": 1, "output": 100, "graph": {"shape": "fan-out"}}
    assert outcome("scheduler", system=system, workload=workload).metrics["makespan_s"] == 1 + 8 + 1


def test_saves_slow_one_another():
    metrics = outcome(
        "batch",
        system={"processors": 3, "shared_bandwidth": "1GB"},
        workload={"items": 3, "duration": "2h"},
        policies={"job": [{"kind": "checkpoint", "every": "1h", "cost": 0, "size": "100GB"}]},
    ).metrics
    assert metrics["makespan_s"] == 7200 + 300


def test_a_save_and_a_transfer_slow_one_another(tmp_path):
    """Both begin at 10 s with 100 bytes, on a link of 10 a second."""
    run = outcome(
        "pipeline",
        system={"min_nodes": 2, "transfer_overhead": 0, "shared_bandwidth": 10},
        workload=steps(tmp_path, [(10, 100), (15, 0)]),
        policies={"step": [{"kind": "checkpoint", "every": 10, "cost": 0, "size": 100}]},
    )
    assert list(run.items["end_s"]) == [30, 35]
