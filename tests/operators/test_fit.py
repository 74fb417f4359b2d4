"""`chaos-sim fit`, on logs whose truth is known."""

import json
import random
from datetime import UTC, datetime

import numpy as np
import pytest
from support import SHARED, cli, needs_shared, variant

import chaos
from chaos import _hostlist
from chaos._errors import InputError
from chaos._failures import statistics
from chaos._failures.fit import fit

DAY = 86_400
HEADER = "JobID|Submit|Start|End|NCPUS|State|NodeList"


def date(seconds):
    return datetime.fromtimestamp(1_735_689_600 + round(seconds), UTC).strftime("%Y-%m-%dT%H:%M:%S")


def write_log(path, rows):
    """Each row is a job's id, start, end, state and nodes."""
    lines = [
        f"{job}|{date(start)}|{date(start)}|{date(end)}|4|{state}|{nodes}"
        for job, start, end, state, nodes in rows
    ]
    path.write_text("\n".join([HEADER, *lines]) + "\n")
    return path


def generated(seed, mtbf_days, nodes=10, days=60, bad=None):
    """Two jobs at a time on each node. A failure kills both, and they start again 6 h later."""
    draw, rows = random.Random(seed), []
    for node in range(nodes):
        now, job = 0.0, node * 10**6
        while now < days * DAY:
            work, life = (
                draw.uniform(1, 5) * DAY,
                draw.expovariate(1 / (mtbf_days * DAY)) / (10 if node == bad else 1),
            )
            state = "NODE_FAIL" if life < work else "COMPLETED"
            rows += [(job + twin, now, now + min(work, life), state, f"n{node:02}") for twin in (1, 2)]
            now, job = (
                (now + life + DAY / 4, job) if life < work else (now + work + draw.uniform(0, DAY), job + 2)
            )
    return rows


def test_the_interval_covers_a_known_rate_about_95_times_in_100(tmp_path):
    fits = [
        fit([write_log(tmp_path / "log.txt", generated(seed, 60, nodes=8, days=50))]) for seed in range(100)
    ]
    assert 90 <= sum(one.mtbf_low_s <= 60 * DAY <= (one.mtbf_high_s or np.inf) for one in fits) <= 99
    pooled_days = sum(one.node_days for one in fits) / sum(one.node_failures for one in fits)
    assert pooled_days == pytest.approx(60, rel=0.12)


def test_the_interval_is_garwoods():
    """From the table of chi-squared."""
    assert statistics.rate(10, 1)[1:] == pytest.approx((4.795, 18.390), abs=1e-3)
    assert statistics.rate(0, 1)[1:] == pytest.approx((0, 3.689), abs=1e-3)
    assert statistics.rate(10**6, 1)[1:] == pytest.approx((10**6 - 1959, 10**6 + 1962), abs=2)


def test_a_bad_node_stands_out_and_no_other_does(tmp_path):
    found = fit([write_log(tmp_path / "log.txt", generated(1, 40, nodes=30, days=120, bad=7))])
    assert [node.name for node in found.worst_nodes if node.beyond_chance] == ["n07"]
    assert found.median_repair_s.value == pytest.approx(DAY / 4, abs=1)
    assert not found.clustering.clustered
    assert (found.jobs.node_size, found.nodes) == (8, 30)


def test_jobs_that_one_node_killed_are_one_failure_of_the_node_they_shared(tmp_path):
    rows = [
        (1, 0, DAY, "NODE_FAIL", "n[1-2]"),
        (2, 0, DAY + 3, "NODE_FAIL", "n[2-3]"),
        (3, 0, DAY, "NODE_FAIL", "n4"),
    ]
    found = fit([write_log(tmp_path / "log.txt", rows)])
    assert (found.node_failures, round(found.node_days, 3)) == (2, 4)
    assert sorted((node.name, node.failures) for node in found.worst_nodes) == [("n2", 1), ("n4", 1)]


def test_logs_that_overlap_count_each_attempt_once(tmp_path):
    rows = generated(2, 20)
    halves = [write_log(tmp_path / "a.txt", rows[:300]), write_log(tmp_path / "b.txt", rows[200:])]
    whole, joined = fit([write_log(tmp_path / "all.txt", rows)]), fit(halves)
    assert (joined.node_failures, joined.mtbf_s) == (whole.node_failures, pytest.approx(whole.mtbf_s))


def test_a_requeued_attempt_counts_and_two_failures_are_too_few(tmp_path):
    hours = [(1, 0, 3, "NODE_FAIL", "n1"), (1, 4, 14, "COMPLETED", "n2"), (2, 0, 9, "NODE_FAIL", "n3")]
    rows = [(job, start * 3600, end * 3600, *rest) for job, start, end, *rest in hours]
    done = cli("fit", write_log(tmp_path / "log.txt", rows), "--json", "-")
    found = json.loads(done.stdout)
    assert (done.returncode, found["node_failures"], found["mtbf_s"]) == (0, 2, 11 * 3600)
    assert "too few failures" in done.stderr


@needs_shared
def test_a_real_outage_log_gives_its_published_figures():
    found = fit([SHARED / "data" / "outages" / "infinitehbd.csv"], nodes=400)
    assert found.node_failures == 582
    assert found.node_days == pytest.approx(400 * 349 - 3231.3, rel=0.001)
    assert (found.median_repair_s.value / DAY, found.mean_repair_s.value / DAY) == pytest.approx(
        (0.85, 5.6), rel=0.02
    )
    assert (found.clustering.clustered, found.clustering.most_at_once) == (True, 8)
    assert max(node.failures for node in found.worst_nodes) == 14


def test_without_a_failure_there_is_a_bound_and_no_rate(tmp_path):
    found = fit([write_log(tmp_path / "log.txt", [(1, 0, 10 * DAY, "COMPLETED", "n1")])])
    assert (found.mtbf_s, found.mtbf_low_s / DAY) == (None, pytest.approx(10 / 3.689, rel=1e-3))


def test_the_scenario_reproduces_the_rate_that_was_fitted(tmp_path):
    log = write_log(tmp_path / 'our "jobs".txt', generated(3, 20, nodes=20, days=90, bad=2))
    done = cli("fit", log, "--out", tmp_path / "ours.toml", "--json", "-")
    found, results = json.loads(done.stdout), chaos.run(tmp_path / "ours.toml", jobs=1)
    means = {
        one.name: {name: np.mean([run.metrics[name] for run in one.runs]) for name in one.runs[0].metrics}
        for one in results.variants.values()
    }
    assert means["no-failures"]["redone_hours"] == 0 < means["no-requeue"]["failed"]
    assert means["checkpoints"]["redone_hours"] < means["requeue"]["redone_hours"] / 4
    assert means["drain"]["down_hours"] > means["requeue"]["down_hours"]
    node_days = means["requeue"]["makespan_s"] * 20 / DAY
    assert means["requeue"]["node_crashes"] / node_days == pytest.approx(DAY / found["mtbf_s"], rel=0.25)


def test_an_outage_log_gives_a_scenario_that_replays_it(tmp_path):
    rows = "".join(f"n{day % 7},{day},{day + 0.5}\n" for day in range(1, 30))
    (tmp_path / "outages.csv").write_text("node,start_days,end_days\n" + rows)
    assert cli("fit", "outages.csv", "--nodes", 50, "--out", "ours.toml", cwd=tmp_path).returncode == 0
    assert cli("run", "ours.toml", "--seeds", 1, "--jobs", 1, cwd=tmp_path).returncode == 0


def test_bad_input_is_refused_and_nothing_is_overwritten(tmp_path):
    log = write_log(tmp_path / "log.txt", [(1, 0, DAY, "COMPLETED", "n[1-3]")])
    text = log.read_text()
    assert (cli("fit", log, "--out", log).returncode, log.read_text()) == (2, text)
    with pytest.raises(InputError, match="the files name 3 nodes"):
        fit([log], nodes=2)
    with pytest.raises(InputError, match=r"line 2.*not a range"):
        fit([write_log(log, [(1, 0, DAY, "COMPLETED", "n[3-1]")])])


def test_lists_of_nodes():
    assert _hostlist.expand("a[08-10,2],b,r[1-2]n[1-2]x", 99) == [
        *("a08", "a09", "a10", "a2", "b"),
        *("r1n1x", "r1n2x", "r2n1x", "r2n2x"),
    ]
    with pytest.raises(ValueError, match="more than 99"):
        _hostlist.expand("n[1-999999999999]", 99)


def test_it_says_how_each_file_was_read(tmp_path):
    path = tmp_path / "down.csv"
    path.write_text("host,from_days,until_days,ticket\nn1,1,2,T1\nn2,5,6,T2\n")
    assert fit([path]).notes == [
        "read down.csv as a table of outages: node from host, start from from_days, end from until_days; "
        "passed over: ticket"
    ]


def events(path, more):
    """What sacctmgr shows of 100 nodes, with a failure every three days, and more rows."""
    rows = [
        (1 + number, number * 3 * DAY, number * 3 * DAY + 3600, "DOWN*", "Not responding")
        for number in range(61)
    ]
    lines = [
        f"c|n{node:03}|{date(start)}|{'Unknown' if end is None else date(end)}|{state}|{why}|root(0)"
        for node, start, end, state, why in rows + more
    ]
    path.write_text("\n".join(["Cluster|NodeName|TimeStart|TimeEnd|State|Reason|User", *lines]) + "\n")
    return path


@pytest.mark.parametrize(
    "more",
    [
        [(100, -700 * DAY, None, "DRAIN", "dead board")],
        [(100, -700 * DAY, 60, "DRAIN", "dead board"), (99, -300 * DAY, 9 * DAY, "DOWN", "disk")],
        [
            (node, 91 * DAY + node, 91 * DAY + 600, "BOOT^", "kernel : reboot issued")
            for node in range(1, 101)
        ],
        [(node, 91 * DAY + node, 91 * DAY + 600, "DRAIN", "Reboot ASAP") for node in range(1, 101)],
    ],
)
def test_old_outages_and_planned_reboots_leave_the_rate_alone(tmp_path, more):
    found = fit([events(tmp_path / "events", more)], nodes=100)
    assert (found.node_failures, found.mtbf_s / DAY) == (61, pytest.approx(100 * 180 / 61, rel=0.015))


def test_a_replay_does_not_begin_with_an_old_outage(tmp_path):
    path = events(tmp_path / "events", [(100, -700 * DAY, None, "DRAIN", "dead board")])
    fault = {"site": "node", "effect": "crash", "outages": str(path)}
    replay = variant("batch", system={"nodes": 100}, faults={"x": fault}).plan.faults[0].replay
    assert [outage[0] / 1e9 / DAY for outage in replay[:3]] == [0, 0, 3]
