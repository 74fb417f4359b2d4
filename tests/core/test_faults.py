import numpy as np
import pytest
from support import judged_run, outcome

from chaos._engine.outcome import entries

FORGIVING = {"job": [{"kind": "retry", "attempts": 3}, {"kind": "isolate"}]}


def hits(items=20, processors=4, **fault):
    """Jobs of one minute, four at a time."""
    faults = {"it": {"site": "job", "effect": "fail", **fault}}
    run = outcome(
        "batch",
        system={"processors": processors, "repair": 0},
        workload={"items": items, "duration": 60},
        faults=faults,
        policies=FORGIVING,
    )
    return entries(run.ledger.hits)


def pairs(found):
    return sorted(zip(found["item"].tolist(), found["attempt"].tolist(), strict=True))


def test_without_a_selector_every_attempt_is_hit():
    assert pairs(hits()) == [(item, attempt) for item in range(20) for attempt in (1, 2, 3)]


def test_items_are_hit_on_every_attempt_unless_attempts_narrows_them():
    assert pairs(hits(items=20, attempts=[1], **{"rate": 1})) == [(item, 1) for item in range(20)]
    faults = {"it": {"site": "job", "effect": "fail", "items": [2, 5]}}
    assert pairs(entries(outcome("batch", faults=faults, policies=FORGIVING).ledger.hits)) == [
        (item, attempt) for item in (2, 5) for attempt in (1, 2, 3)
    ]
    faults["it"]["attempts"] = [1, 3]
    assert pairs(entries(outcome("batch", faults=faults, policies=FORGIVING).ledger.hits)) == [(2, 1), (5, 1)]


def test_resources():
    assert set(hits(resources=[1, 3])["resource"]) == {1, 3}


def test_nth_counts_crossings_from_one():
    assert pairs(hits(nth=[1, 7])) == [(0, 1), (6, 1)]


def test_above_hits_what_is_beyond_a_rate_limit():
    """One job starts each minute, and two in any five minutes get through."""
    found = hits(items=12, processors=1, effect="delay", by=0, above={"count": 2, "per": "5m"})
    assert sorted(found["time_ns"] // (60 * 10**9)) == [2, 3, 4, 7, 8, 9]


def test_during_includes_its_start_and_not_its_end():
    assert set(hits(during=["1m", "3m"])["time_ns"]) == {60 * 10**9, 120 * 10**9}


def test_every_spaces_the_hits():
    assert set(np.diff(hits(items=100, every="5m")["time_ns"])) == {300 * 10**9}


def test_a_rate_per_item_or_resource_picks_the_same_ones_every_time():
    per_item = hits(items=5000, rate=0.2, per="item")
    assert len(set(per_item["item"])) == pytest.approx(1000, abs=4 * (5000 * 0.16) ** 0.5)
    assert set(np.bincount(per_item["item"])) == {0, 3}
    per_node = hits(items=5000, processors=1000, rate=0.2, per="resource")
    assert len(set(per_node["resource"])) == pytest.approx(200, abs=4 * (1000 * 0.16) ** 0.5)


def test_crashes_by_the_clock_come_at_their_rate_and_spread_over_the_nodes():
    found = hits(items=40_000, site="node", effect="crash", every={"dist": "exponential", "mean": "10m"})
    assert np.diff(found["time_ns"]).mean() / 1e9 == pytest.approx(600, rel=0.12)
    assert np.bincount(found["resource"]) == pytest.approx([len(found) / 4] * 4, rel=0.25)


def test_a_node_crashes_as_its_window_opens_and_is_repaired():
    run = outcome(
        "batch",
        system={"processors": 4, "node_size": 2, "repair": "1h"},
        workload={"items": 4, "duration": "2h"},
        faults={"down": {"site": "node", "effect": "crash", "resources": [1], "during": ["10m", "11m"]}},
        policies=FORGIVING,
    )
    assert run.items["attempts"].tolist() == [1, 1, 2, 2]
    assert run.items["end_s"].tolist() == [7200, 7200, 600 + 3600 + 7200, 600 + 3600 + 7200]


def test_a_crash_of_any_of_its_nodes_kills_a_wide_job():
    faults = {"down": {"site": "node", "effect": "crash", "resources": [2], "attempts": [1]}}
    run = outcome(
        "batch",
        system={"processors": 4},
        workload={"items": 1, "size": 4},
        faults=faults,
        policies={"job": [{"kind": "isolate"}]},
    )
    assert (run.reports[0].resource, run.reports[0].cause) == (2, "node crashed")


def test_a_window_that_an_event_opens():
    run = outcome(
        "pipeline",
        system={"max_nodes": 1, "provision": "5m", "transfer_overhead": 0},
        workload={"items": 10, "duration": "1m", "output": 0, "graph": {"shape": "chain"}},
        faults={
            "cold": {
                "site": "step",
                "effect": "delay",
                "by": 0,
                "during": {"after": "provision", "lasts": "150s"},
            }
        },
    )
    assert (entries(run.ledger.hits)["time_ns"] / 1e9).tolist() == [300, 360, 420]


def test_removing_one_fault_leaves_the_victims_of_another_unchanged():
    def victims(faults):
        run = outcome("batch", workload={"items": 3000}, faults=faults, policies=FORGIVING)
        found = entries(run.ledger.hits)
        return set(found["item"][(found["detail"] == list(run.hits).index("kept")) & (found["attempt"] == 1)])

    kept = {"kept": {"site": "job", "effect": "fail", "rate": 0.05, "into": 0}}  # before any other can
    others = {
        "another": {"site": "job", "effect": "fail", "rate": 0.3},
        "nodes": {"site": "node", "effect": "crash", "every": "5m"},
    }
    assert victims(kept) == victims(others | kept) and len(victims(kept)) > 100


@pytest.mark.parametrize(
    ("fault", "violated"),
    [
        ({"effect": "fail"}, []),
        ({"effect": "crash"}, []),
        ({"effect": "delay", "by": 9}, []),
        ({"effect": "fail", "silent": True}, ["truthful"]),
        ({"effect": "crash", "silent": True}, ["truthful"]),
        ({"effect": "fail", "after_effect": True}, ["no-duplicates"]),
        ({"effect": "hang"}, ["completes", "nothing-lost", "no-leaks"]),
        ({"effect": "drop"}, ["completes", "nothing-lost"]),
        ({"effect": "drop", "silent": True}, ["truthful"]),
        ({"effect": "corrupt"}, ["truthful"]),
        ({"effect": "stale"}, ["truthful"]),
        ({"effect": "truncate"}, ["truthful"]),
        ({"effect": "truncate", "message": "unexpected end"}, []),
        ({"effect": "duplicate"}, ["no-duplicates"]),
    ],
    ids=str,
)
def test_what_each_effect_gets_past_a_retry(fault, violated):
    run = judged_run(
        "batch",
        workload={"items": 5},
        faults={"it": {"site": "job", "nth": [2], **fault}},
        policies=FORGIVING,
    )
    assert (run.hits, run.violated) == ({"it": 1}, violated)


def test_a_stale_poll_hides_the_end_of_a_job_until_the_window_closes():
    run = judged_run(
        "runner",
        workload={"items": 1, "duration": "1m"},
        faults={"old": {"site": "poll", "effect": "stale", "during": ["30s", "10m"]}},
    )
    assert 600 <= run.metrics["makespan_s"] < 610 and not run.violated


@pytest.mark.parametrize("rates", [[0.01], [0.0009], [0.01, 0.0009, 0.0005]])
def test_among_many_faults_each_has_the_victims_that_it_has_alone(rates):
    def victims(names):
        faults = {
            f"f{n:02}": {
                "site": "job",
                "effect": "delay",
                "by": 1,
                "rate": rates[n % len(rates)],
                "per": ("attempt", "item")[n % 2],
            }
            for n in names
        }
        rows = entries(outcome("batch", workload={"items": 40_000}, faults=faults).ledger.hits)
        return {
            n: rows[rows["detail"] == place][["item", "number"]].tolist() for place, n in enumerate(names)
        }

    together = victims(range(70))
    assert all(together.values())
    assert together == {n: victims([n])[n] for n in range(70)}


def test_a_rare_fault_hits_independently_at_its_rate_and_a_lower_rate_only_spares_some():
    def victims(rate):
        faults = {"it": {"site": "job", "effect": "delay", "by": 1, "rate": rate}}
        return entries(outcome("batch", workload={"items": 4_000_000}, faults=faults).ledger.hits)["item"]

    items, rate = np.sort(victims(0.0009)), 0.0009
    assert len(items) == pytest.approx(4_000_000 * rate, abs=4 * 60)
    near = len(items) * (1 - (1 - rate) ** 32)
    assert (np.diff(items) <= 32).sum() == pytest.approx(near, abs=4 * near**0.5)
    assert np.bincount(items % 64).min() > 25
    fewer = victims(rate / 3)
    assert len(fewer) == pytest.approx(4_000_000 * rate / 3, abs=4 * 35) and set(fewer) < set(items)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("other", [{"effect": "hang"}, {"effect": "drop"}, {"effect": "delay", "by": "1h"}])
def test_a_crash_takes_its_node_down_whatever_becomes_of_the_reply(other, order):
    first = {"site": "job", "attempts": [1]}
    crash = first | {"effect": "crash", "into": "10s", "repair": "100s"}
    faults = dict([("crash", crash), ("other", first | other | {"after_effect": True})][::order])
    run = judged_run(
        "batch",
        system={"processors": 1},
        workload={"items": 1, "duration": "60s"},
        faults=faults,
        policies={"job": [{"kind": "timeout", "after": "70s"}, {"kind": "retry", "backoff": 0}]},
    )
    assert run.metrics["makespan_s"] == 10 + 100 + 60
