"""Grids, intervals, paired differences and the breaking point, against formulas."""

import csv
import io
import itertools
import json
import math
from collections import Counter

import numpy as np
import pandas
import pytest
from support import cli, scenario
from workflows import needs_supervisor

import chaos
from chaos._campaign.sweeping.estimates import mean_of, paired_share_of, share_of, t_quantile
from chaos._cli.sweep import split_values

FLAKY = """
system.kind = "batch"
workload = { items = 2000, duration = "1m" }
faults.flaky = { site = "job", effect = "fail", rate = 0.2 }
policies.job = [{ kind = "retry", attempts = 3 }, { kind = "isolate" }]
"""
# It takes ceil(100 / workers) rounds of 10 s, and the delay on top of each.
ROUNDS = """
system = { kind = "scheduler", workers = 20 }
workload = { items = 100, duration = "10s" }
faults.slow = { site = "task", effect = "delay", by = "1ms" }
checks.bounds.makespan_s.max = "101s"
"""
RATE, ATTEMPTS = "faults.flaky.rate", "policies.job.retry.attempts"


def saved(folder, text):
    (folder / "mine.toml").write_text("schema = 1\n" + text)
    return folder / "mine.toml"


def test_retry_loses_p_to_the_k():
    """Points that share seeds miss together, so each sweep here has seeds of its own."""
    made, rates, misses = scenario(FLAKY, {"workload.items": 500}), [0.2, 0.4, 0.6, 0.8], Counter()
    for number in range(90):
        tries, seeds = number % 3 + 1, range(10 * number, 10 * number + 10)
        for point in chaos.sweep(made, {RATE: rates, ATTEMPTS: [tries]}, seeds=seeds, jobs=1).points:
            misses[point[RATE]] += (
                not point["failed_low"] <= 500 * point[RATE] ** tries <= point["failed_high"]
            )
    # One in twenty should miss. Of 90, over 11 do so once in 600 times.
    assert all(misses[rate] <= 11 for rate in rates)
    assert misses.total() > 0


def test_the_pass_rate_is_the_chance_that_no_item_fails():
    made = scenario(FLAKY + "checks.bounds.failed.max = 0", {"workload.items": 50})
    (point,) = chaos.sweep(made, seeds=400, jobs=1).points
    assert point["pass_rate_low"] < (1 - 0.2**3) ** 50 < point["pass_rate_high"] < point["pass_rate"] + 0.05


def test_pairing_by_seed_cancels_the_noise():
    made = scenario("""
        system = { kind = "scheduler", workers = 1 }
        workload = { items = 20, duration = { dist = "exponential", mean = "1m" } }
        variants.plain = {}
        variants.slow.faults.slow = { site = "task", effect = "delay", by = "1s" }
    """)
    swept = chaos.sweep(made, {"workload.items": [20, 30]}, seeds=10, jobs=1)
    assert all(point["makespan_s_high"] - point["makespan_s_low"] > 100 for point in swept.points)
    assert len(swept.differences) == 2
    for row in swept.differences:
        assert (row["variant"], row["against"]) == ("slow", "plain")
        assert [row["makespan_s_low"], row["makespan_s_high"]] == pytest.approx([row["workload.items"]] * 2)


@pytest.mark.parametrize(("freedom", "tabled"), [(1, 12.706), (4, 2.776), (19, 2.093), (10**6, 1.960)])
def test_students_t(freedom, tabled):
    assert t_quantile(freedom) == pytest.approx(tabled, abs=0.001)


def test_the_interval_of_a_mean():
    estimate, half = mean_of([1, 2, 3, 4, 5]), 2.776 * math.sqrt(2.5 / 5)
    assert (estimate.low, estimate.mean, estimate.high) == pytest.approx((3 - half, 3, 3 + half), abs=0.001)
    assert mean_of([7]).low is None


@pytest.mark.parametrize(("passed", "count"), [(0, 20), (1, 29), (81, 263), (20, 20)])
def test_wilsons_interval_is_where_the_score_test_turns(passed, count):
    estimate, z2 = share_of([True] * passed + [False] * (count - passed)), 1.959964**2
    roots = np.roots([count + z2, -2 * passed - z2, passed**2 / count])
    assert [estimate.low, estimate.high] == pytest.approx(sorted(roots))


@pytest.mark.parametrize(("gain", "loss"), [(0.1, 0.1), (0.3, 0.05), (0.5, 0.2), (0.2, 0)])
def test_the_paired_interval_covers_the_true_difference(gain, loss):
    """Summed exactly over every outcome of 30 pairs."""
    covered = 0
    for gained, lost in itertools.product(range(31), repeat=2):
        if (same := 30 - gained - lost) >= 0:
            found = paired_share_of([(True, False)] * gained + [(False, True)] * lost + [(True, True)] * same)
            ways = math.comb(30, gained) * math.comb(30 - gained, lost)
            chance = ways * gain**gained * loss**lost * (1 - gain - loss) ** same
            covered += chance * (found.low <= gain - loss <= found.high)
    assert 0.92 < covered < 0.99


@pytest.mark.parametrize(
    ("search", "holds_at", "breaks_at"),
    [
        (("system.workers", 64, 1), 10, 9),
        (("workload.items", 1, 1000), 200, 201),
        (("faults.slow.by", "1s", "1m"), "10s", "11s"),
        (("faults.slow.by", "1s", "1m", "100ms"), "10.2s", "10.3s"),
        (("system.workers", 64, 10), 10, None),
        (("system.workers", 9, 1), None, 9),
    ],
)
def test_the_breaking_point(search, holds_at, breaks_at):
    swept = chaos.sweep(scenario(ROUNDS), breaking_point=search, jobs=1)
    (found,) = swept.breaking_points
    assert (found["holds_at"], found["breaks_at"]) == (holds_at, breaks_at)
    assert found["violated"] == (["bounds"] if breaks_at else [])
    assert len(swept.points) <= 2 + math.log2(1024)


def test_a_breaking_point_at_each_place_in_the_grid():
    vary, search = {"workload.items": [50, 300]}, ("system.workers", 64, 1)
    found = chaos.sweep(scenario(ROUNDS), vary, breaking_point=search, jobs=1).breaking_points
    assert [(row["workload.items"], row["holds_at"]) for row in found] == [(50, 5), (300, 30)]


def test_the_breaking_rate_is_where_a_scan_first_fails():
    text = "seeds = 5\n" + FLAKY + "checks.bounds.failed.max = 10"
    scan = (chaos.run(scenario(text, {RATE: percent / 100}), jobs=1).verdict for percent in range(51))
    first = next(percent for percent, verdict in enumerate(scan) if verdict == "fail")
    (found,) = chaos.sweep(scenario(text), breaking_point=(RATE, "0%", "50%"), jobs=1).breaking_points
    assert (found["holds_at"], found["breaks_at"]) == (f"{first - 1}%", f"{first}%")


@needs_supervisor
def test_a_search_that_ends_at_an_inconclusive_point_says_so(tmp_path):
    text = """system = { kind = "workflow", run = "[ $N -lt 3 ] && touch out", outputs = ["out"], env.N = 1 }
faults.slow = { site = "file.open", effect = "delay", by = "1s" }"""
    done = cli("sweep", saved(tmp_path, text), "--breaking-point", "system.env.N=1..4")
    assert done.returncode == 3
    assert "holds as far as system.env.N = 2; at 3 it is inconclusive" in done.stdout


def test_the_command_says_where_it_breaks_and_how_to_replay_that(tmp_path):
    done = cli("sweep", saved(tmp_path, ROUNDS), "--breaking-point", "system.workers=64..1")
    assert done.returncode == 1
    assert "holds as far as system.workers = 10; at 9 it breaks bounds" in done.stdout
    replay = done.stdout.partition("replay: chaos-sim ")[2].splitlines()[0]
    assert cli(*replay.split()).returncode == 1


def test_the_csv_has_a_row_a_run(tmp_path):
    options = ["--vary", "system.workers=10,50", "--vary", "workload.duration=1s,2s", "--seeds", 2]
    done = cli("sweep", saved(tmp_path, ROUNDS), *options, "--csv", "-", "--json", tmp_path / "out.json")
    rows = list(csv.DictReader(io.StringIO(done.stdout)))
    assert done.returncode == 0
    assert list(rows[0])[:5] == ["variant", "seed", "verdict", "system.workers", "workload.duration"]
    assert [row["seed"] for row in rows] == ["0", "1"] * 4
    expected = [rounds * (each + 0.001) for rounds in (10, 2) for each in (1, 2) for _ in range(2)]
    assert [float(row["makespan_s"]) for row in rows] == pytest.approx(expected)
    assert len(json.loads((tmp_path / "out.json").read_text())["points"]) == 4


def test_each_table_goes_into_a_data_frame():
    made = scenario(ROUNDS + "variants.a = {}\nvariants.b.workload.items = 200")
    swept = chaos.sweep(made, {"system.workers": np.array([10, 20])}, seeds=2, jobs=1)
    means = pandas.DataFrame(swept.runs).groupby(["variant", "system.workers"]).makespan_s.mean()
    assert means.round().to_dict() == {("a", 10): 100, ("a", 20): 50, ("b", 10): 200, ("b", 20): 100}
    assert pandas.DataFrame(swept.points).pass_rate.tolist() == [1, 0, 1, 1]
    assert pandas.DataFrame(swept.differences).pass_rate.tolist() == [-1, 0]


def test_commas_inside_a_value_do_not_part_it():
    assert split_values("""[1, 2], {a = 1, b = 2},"x,y", 3""") == ["[1, 2]", "{a = 1, b = 2}", '"x,y"', "3"]


@pytest.mark.parametrize(
    ("vary", "search", "problems"),
    [
        ({"faults.flaky.rat": [0, 0.1, 0.2]}, None, ["did you mean 'rate'"]),
        ({RATE: [0, 7, 8]}, None, [f"{RATE}=7", f"{RATE}=8"]),
        ({RATE: []}, None, ["has no values"]),
        ({"seeds": [1, 2]}, None, ["use --seeds"]),
        ({}, (RATE, 0, 0), ["the two ends must differ"]),
        ({}, (RATE, "low", "high"), ["expected a number"]),
        ({RATE: [0]}, (RATE, 0, 1), ["also given to --vary"]),
    ],
)
def test_each_mistake_is_told_once(vary, search, problems):
    with pytest.raises(chaos.InputError) as caught:
        chaos.sweep(scenario(FLAKY), vary, breaking_point=search)
    for told, expected in zip(caught.value.problems, problems, strict=True):
        assert expected in told
