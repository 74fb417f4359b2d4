"""Failures as machines have them: each node's own clock, racks, maintenance, drains and recorded outages."""

import math
from itertools import pairwise

import pytest
from chaos._core.records.ledger import What
from support import SHARED, judged_run, needs_shared, outcome, variant

import chaos
from chaos._campaign.one_run import simulate
from chaos._cli.common import load_all
from chaos._engine import kind_named
from chaos._engine.outcome import entries
from chaos._engine.plan import Watch
from chaos._errors import InputError

HOUR = 3600
RETRY = {"kind": "retry", "attempts": 10**6}
CRASH = {"site": "node", "effect": "crash"}


def exactly(span):
    return {"dist": "uniform", "min": span, "max": span}


def idle_for(span):
    """A workload that leaves the machine alone for that long."""
    return {"items": 2, "duration": 0, "arrival": span}


def traced(kind, seed=0, **sections):
    return entries(simulate(variant(kind, **sections), seed, Watch(trace=True)).trace)


def times(trace, what, resource=None):
    """In hours."""
    rows = trace[trace["what"] == what]
    return [row["time_ns"] / 1e9 / HOUR for row in rows if resource in (None, row["resource"])]


def test_each_node_fails_at_its_own_rate_while_it_is_up():
    """A node is up for 10 h and down for 30 h in turn, so 200 nodes fail 5,000 times in 1,000 h."""
    metrics = outcome(
        "batch",
        system={"processors": 200, "repair": "1m"},
        workload=idle_for("1000h"),
        faults={"wear": CRASH | {"mtbf": "10h", "repair": "30h"}},
    ).metrics
    cycles = metrics["makespan_s"] / (40 * HOUR)
    assert metrics["node_crashes"] == pytest.approx(200 * (cycles + 0.28), rel=0.015)  # all begin up
    assert metrics["down_hours"] / (200 * 40 * cycles) == pytest.approx(0.75, abs=0.015)


def test_the_last_node_of_a_shrinking_pool_takes_only_its_own_failures():
    """Without repair, the share that is left after one mean life is 1/e."""
    metrics = outcome(
        "batch",
        system={"processors": 4000, "repair": "never"},
        workload=idle_for("10h"),
        faults={"wear": CRASH | {"mtbf": "10h"}},
    ).metrics
    lives = metrics["makespan_s"] / (10 * HOUR)
    assert 1 - metrics["node_crashes"] / 4000 == pytest.approx(math.exp(-lives), abs=0.03)


def test_the_clock_stops_while_another_fault_has_the_node_down():
    faults = {
        "wear": CRASH | {"mtbf": exactly("10h"), "repair": "1h"},
        "power": CRASH | {"during": ["2h", "3h"], "repair": "5h"},
    }
    trace = traced("batch", system={"processors": 1}, workload=idle_for("30h"), faults=faults)
    assert times(trace, What.WENT_DOWN)[:3] == [2, 15, 26]


def test_a_rack_fails_and_returns_together():
    fault = CRASH | {"mtbf": "20h", "group": 4, "repair": {"dist": "exponential", "mean": "1h"}}
    trace = traced("batch", system={"processors": 10}, workload=idle_for("200h"), faults={"rack": fault})
    lives = [(times(trace, What.WENT_DOWN, node), times(trace, What.CAME_UP, node)) for node in range(10)]
    assert [a == b for a, b in pairwise(lives)] == [True, True, True, False, True, True, True, False, True]


def test_a_tick_can_strike_a_rack():
    fault = CRASH | {"every": "7h", "group": 4}
    trace = traced("batch", system={"processors": 8}, workload=idle_for("10h"), faults={"rack": fault})
    assert times(trace, What.WENT_DOWN)[:4] == [7] * 4


def test_a_few_nodes_can_be_far_worse():
    faults = {"all": CRASH | {"mtbf": "1000h"}, "bad": CRASH | {"mtbf": "1h", "resources": [3]}}
    trace = traced("batch", system={"processors": 8, "repair": 0}, workload=idle_for("500h"), faults=faults)
    counts = [len(times(trace, What.WENT_DOWN, node)) for node in range(8)]
    assert counts.pop(3) == pytest.approx(times(trace, What.CLAIMED)[-1], rel=0.15)
    assert max(counts) < 6


SYSTEMS = {
    "batch": ("node", "job", {"processors": 1}),
    "runner": ("node", "job", {"processors": 1, "build": 0, "submit": 0, "poll_every": "1s"}),
    "scheduler": ("worker", "task", {"workers": 1, "threads": 1}),
    "pipeline": (
        "node",
        "step",
        {"min_nodes": 1, "max_nodes": 1, "provision": 0, "transfer_overhead": 0, "bandwidth": "1PB"},
    ),
}


@pytest.mark.parametrize("kind", SYSTEMS)
def test_the_same_job_fares_the_same_on_every_system(kind, tmp_path):
    resource, work, system = SYSTEMS[kind]
    (tmp_path / "outages.csv").write_text("node,start_hours,end_hours\nn1,3,5\n")
    saving = {"kind": "checkpoint", "every": "1h", "cost": 0}
    for keys, hours in (
        ({"mtbf": exactly("210m"), "repair": "2h"}, 3.5 + 2 + 1),
        ({"outages": str(tmp_path / "outages.csv")}, 5 + 1),
        ({"during": ["3h", "5h"], "announced": True}, 5 + 4),
    ):
        metrics = outcome(
            kind,
            system=system,
            workload={"items": 1, "duration": "4h"},
            faults={"down": {"site": resource, "effect": "crash", **keys}},
            policies={work: [saving, RETRY]},
        ).metrics
        assert metrics["makespan_s"] == pytest.approx(hours * HOUR, abs=5), keys
        assert metrics["attempts"] == (1 if "announced" in keys else 2)


def test_short_jobs_fill_the_time_before_announced_maintenance(tmp_path):
    (tmp_path / "jobs.csv").write_text("id,duration\n1,7200\n2,3600\n3,60\n")
    run = outcome(
        "batch",
        system={"processors": 1, "scheduling": "easy"},
        workload={"file": str(tmp_path / "jobs.csv")},
        faults={"service": CRASH | {"during": ["1h", "4h"], "announced": True}},
    )
    assert list(run.items["start_s"]) == [4 * HOUR, 0, 6 * HOUR]
    assert (run.metrics["down_hours"], run.metrics["redone_hours"]) == (3, 0)


def test_a_drain_ends_and_the_node_starts_with_a_clean_record():
    run = outcome(
        "batch",
        system={"processors": 1},
        workload={"items": 1, "duration": "1h"},
        faults={"bad": {"site": "job", "effect": "fail", "attempts": [1, 2, 3]}},
        policies={"job": [{"kind": "quarantine", "failures": 2, "lasts": "5h"}, RETRY]},
    )
    assert (run.metrics["makespan_s"], run.metrics["down_hours"]) == ((4 + 5) * HOUR, 5)


@pytest.mark.parametrize("kind", SYSTEMS)
def test_a_watchdog_notices_a_job_that_hangs_midway(kind):
    """It hangs at 2h30, is noticed ten minutes later, and resumes from its save at 2h."""
    _, work, system = SYSTEMS[kind]
    sections = {
        "system": system,
        "workload": {"items": 1, "duration": "4h"},
        "faults": {"hang": {"site": work, "effect": "hang", "into": "150m", "attempts": [1]}},
    }
    saving = {"kind": "checkpoint", "every": "1h", "cost": 0}
    assert "completes" in judged_run(kind, **sections, policies={work: [saving, RETRY]}).violated
    run = judged_run(kind, **sections, policies={work: [saving, {"kind": "watchdog", "after": "10m"}, RETRY]})
    assert run.violated == []
    assert run.metrics["makespan_s"] == pytest.approx((160 + 120) * 60, abs=5)


def test_a_node_that_hangs_on_its_own_clock_hangs_the_job_on_it():
    run = outcome(
        "batch",
        system={"processors": 1},
        workload={"items": 1, "duration": "4h"},
        faults={"hang": {"site": "node", "effect": "hang", "mtbf": exactly("210m")}},
        policies={
            "job": [
                {"kind": "checkpoint", "every": "1h", "cost": 0},
                {"kind": "watchdog", "after": "5m"},
                RETRY,
            ]
        },
    )
    assert run.metrics["makespan_s"] == (215 + 60) * 60


def test_a_job_that_can_never_run_again_is_told_as_that():
    run = judged_run(
        "batch",
        system={"processors": 8, "node_size": 2, "repair": "never"},
        workload={"items": 1, "duration": "4h", "size": 8},
        faults={"down": CRASH | {"resources": [1], "during": ["1h", "2h"]}},
        policies={"job": [RETRY]},
    )
    assert "job 0 can never run again: it needs 8 processors, and only 6 are left" in str(run)


@needs_shared
def test_a_real_history_replays_to_its_published_downtime():
    metrics = outcome(
        "batch",
        system={"processors": 400},
        workload={"items": 1, "duration": "350d"},
        faults={"history": CRASH | {"outages": str(SHARED / "data" / "outages" / "infinitehbd.csv")}},
        policies={"job": [{"kind": "checkpoint", "every": "1h", "cost": 0}, RETRY]},
    ).metrics
    assert metrics["down_hours"] / 24 == pytest.approx(3231.3, abs=0.05)
    assert metrics["node_crashes"] == 582


def test_a_total_under_the_table_is_no_outage(tmp_path):
    (tmp_path / "outages.csv").write_text("node,start_hours,end_hours\nn1,1,2\nn2,3,5\nTotal,4,7\n")
    plan = variant("batch", faults={"x": CRASH | {"outages": str(tmp_path / "outages.csv")}}).plan
    assert len(plan.faults[0].replay) == 2
    assert "left out 1 row: a total" in plan.notes[0]


EVENTS = """\
Cluster|NodeName|TimeStart|TimeEnd|State|Reason|User
site||2025-03-01T00:00:00|Unknown||Cluster Registered TRES|
site|n1|2025-03-01T00:00:00|2025-03-01T03:00:00|DOWN*|Not responding|slurm(64030)
site|n2|2025-03-01T01:00:00|2025-03-01T06:00:00|DRAIN|bad fan|root(0)
site|n3|2025-03-01T02:00:00|Unknown|DOWN|dead|root(0)
"""


def test_slurms_events_replay_and_a_drain_kills_no_job(tmp_path):
    (tmp_path / "events.txt").write_text(EVENTS)
    run = outcome(
        "batch",
        system={"processors": 3},
        workload={"items": 3, "duration": "4h"},
        faults={"history": CRASH | {"outages": str(tmp_path / "events.txt")}},
        policies={"job": [RETRY]},
    )
    assert sorted(run.items["end_s"] / HOUR) == [4, 7, 10]
    assert run.metrics["down_hours"] == 3 + 2 + 8


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ("a,1,2\nb,5,4\n", "line 3.*ends before it starts"),
        ("a,1,2\nb,1,2\na,3,4\nc,5,6\n", "line 5.*one node too many: the file names 3, and the system has 2"),
        ("a,1,2\n,1,2\n", "line 3.*needs a node"),
        ("a,soon,2\n", "line 2"),
        ("n[1-,1,2\n", "line 2.*brackets"),
    ],
)
def test_a_bad_outage_file_is_refused_with_its_line(tmp_path, rows, words):
    (tmp_path / "outages.csv").write_text("node,start_hours,end_hours\n" + rows)
    with pytest.raises(InputError, match=words):
        variant(
            "batch",
            system={"processors": 2},
            faults={"x": CRASH | {"outages": str(tmp_path / "outages.csv")}},
        )


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (CRASH | {"mtbf": "1h", "every": "1h"}, "cannot go with"),
        (CRASH | {"mtbf": 0}, "longer than 0"),
        (CRASH | {"group": 2}, "needs `mtbf` or `every`"),
        (CRASH | {"announced": True}, "needs a window"),
        ({"site": "job", "effect": "crash", "mtbf": "1h"}, "node"),
    ],
)
def test_keys_that_contradict_each_other_are_refused(fault, words):
    with pytest.raises(InputError, match=words):
        variant("batch", faults={"x": fault})


MODEL = """
def model(env):
    work = env.site("work", main=True, on="server")
    env.resource("server", "a")

    def job(item):
        yield work(item.duration, item, resource="a")
        env.done(item)

    for item in env.workload:
        env.process(job(item))
"""


def test_a_simpy_models_resources_wear_and_replay_outages_by_name(tmp_path):
    (tmp_path / "model.py").write_text(MODEL)
    (tmp_path / "outages.csv").write_text("node,start_hours,end_hours\nb,1,2\na,3,5\n")
    saving, retry = {"kind": "checkpoint", "every": "1h", "cost": 0}, RETRY | {"backoff": "2h", "factor": 1}
    for keys, hours in (
        ({"mtbf": exactly("210m"), "repair": "1h"}, 3.5 + 2 + 1),
        ({"outages": str(tmp_path / "outages.csv")}, 3 + 2 + 1),
    ):
        run = judged_run(
            "simpy",
            system={"model": f"{tmp_path / 'model.py'}:model"},
            workload={"items": 1, "duration": "4h"},
            faults={
                "down": {"site": "server", "effect": "crash", **keys},
                "slow": {"site": "checkpoint.load", "effect": "delay", "by": "1m"},
            },
            policies={"work": [saving, retry]},
        )
        assert (run.violated, run.hits) == ([], {"down": 1, "slow": 1})
        assert run.metrics["makespan_s"] == hours * HOUR + 60


@pytest.mark.parametrize(
    ("kind", "site", "work"), [("pool", "pilot", "job"), ("consumers", "consumer", "process")]
)
def test_the_other_systems_resources_have_clocks_too(kind, site, work):
    trace = traced(
        kind,
        system={"time_limit": "3h"},
        workload={"items": 200, "duration": "10m", "arrival": "1m"},
        faults={
            "wear": {
                "site": site,
                "effect": "crash",
                "resources": [0],
                "mtbf": exactly("6m"),
                "repair": "15m",
            }
        },
        policies={work: [RETRY]},
    )
    hits = times(trace, What.HIT)
    ups = [0, *times(trace, What.CAME_UP, 0)]
    assert len(hits) > 2
    assert [hit - max(up for up in ups if up < hit) for hit in hits] == pytest.approx([0.1] * len(hits))


def test_a_typed_clock_takes_the_place_of_the_files():
    (fault,) = chaos.load("trace-replay", {"faults.node-failure.every": "1d"}).variant("retries").plan.faults
    assert (fault.values["mtbf"], fault.values["every"].a) == (None, 86_400e9)


def test_trace_replay_says_what_it_assumed_of_this_machine():
    notes = (
        chaos.load("trace-replay", {"system.processors": 1540, "system.node_size": 10}).variants[1].plan.notes
    )
    assert (
        "each of 154 nodes of 10 processors fails after 154d00h on average, which is one every 1d00h"
        in notes[0]
    )


def test_bundled_scenarios_that_this_machine_cannot_run_are_left_out_with_a_note(monkeypatch, capsys):
    monkeypatch.setattr(type(kind_named("workflow")), "why_unavailable", lambda kind: "ptrace is refused")
    names = {scenario.name for scenario in load_all([])}
    assert ("training-run" in names, "spot-nodes" in names) == (True, False)
    assert "spot-nodes is left out: ptrace is refused" in capsys.readouterr().err
    assert [scenario.name for scenario in load_all(["spot-nodes"])] == ["spot-nodes"]


def stops(folder, *rows):
    (folder / "stops.csv").write_text(
        "node,start_s,end_s\n" + "".join(f"w{n},{at},{at + 10}\n" for n, at in rows)
    )
    return {"site": "worker", "effect": "crash", "outages": str(folder / "stops.csv")}


def test_no_task_is_blamed_for_an_announced_stop(tmp_path):
    wall = stops(tmp_path, *((worker, 60 + 70 * turn) for turn in range(4) for worker in range(1, 5)))
    sections = {"system": {"workers": 4, "queue_depth": 500}, "workload": {"items": 2000, "duration": "1s"}}
    assert "completes" in judged_run("scheduler", faults={"wall": wall}, **sections).violated
    run = judged_run("scheduler", faults={"wall": wall | {"announced": True}}, **sections)
    assert run.violated == []
    counts = [run.metrics[name] for name in ("makespan_s", "attempts", "workers_retired", "worker_deaths")]
    assert counts == [500 + 4 * 10, 2000, 16, 0]


@pytest.mark.parametrize(
    ("rows", "announced", "recomputed"),
    [
        ([(1, 25)], False, 2),
        ([(1, 25)], True, 0),
        ([(1, 25), (2, 45)], True, 0),
        ([(1, 25), (2, 25)], True, 2),
    ],
    ids=["a crash", "one retires", "its heir retires too", "none is left to inherit"],
)
def test_a_retiring_worker_hands_its_results_over(tmp_path, rows, announced, recomputed):
    run = judged_run(
        "scheduler",
        system={"workers": 2},
        workload={"items": 8, "duration": 10, "graph": {"shape": "chain"}},
        faults={"wall": stops(tmp_path, *rows) | {"announced": announced}},
    )
    assert (run.violated, run.metrics["recomputed"]) == ([], recomputed)
