"""A picture links the fault to the harm, in words and on scales that cannot mislead."""

import pytest
from pictures import drawn, labels, marks, needs_supervisor, pictured, traced
from support import variant
from terminal import saved

from chaos._engine.activity import FileUse
from chaos._explain import losses
from chaos._report.html.course import course
from chaos._report.html.figures import PALETTE
from chaos._report.html.flaws import _difference
from chaos._report.wording import story


@needs_supervisor
def test_a_file_that_a_rerun_wrote_again_has_a_lane_and_is_linked_to_the_output(tmp_path):
    job = "echo 1 >> part; echo 1 >> unread; echo 1 > same; sleep 1200; echo 2 >> part"
    run = f"sbatch --wait --wrap '{job}'; cat part same > out; sleep 1; cat unread"
    fault = {"site": "job", "effect": "preempt", "into": "10m", "attempts": [1]}
    figure, _ = pictured(tmp_path, run, fault, ["out"])
    assert list(filter(None, figure["layout"]["yaxis"]["ticktext"]))[-3:] == ["node001", "part", "out"]
    assert {
        "written before and after a rerun: 1 line too many",
        "wrong: 1 line too many, after reading part",
    } <= set(labels(figure))
    assert [len(one["x"]) for one in marks(figure, "part")] == [3, 2]  # the run's writes, and the baseline's


@pytest.mark.parametrize(
    ("size", "lines", "words"),
    [
        (30, 6, "2 lines too many"),
        (19, 4, "other contents"),
        (19, None, "1 byte too few"),
        (25, None, "5 bytes too many"),
        (20, 4, "other contents"),
        (0, 0, "empty"),
        (None, None, ""),
    ],
)
def test_a_wrong_file_is_measured_against_the_baselines(size, lines, words):
    assert _difference(FileUse(True, size=size, lines=lines), FileUse(True, size=20, lines=4)) == words


@pytest.fixture(scope="module")
def crashed():
    """The consumer dies with three records done and none committed. The group waits out its session."""
    made = variant(
        "consumers",
        system={"consumers": 1, "partitions": 1, "replace": "10s"},
        workload={"items": 100, "duration": "1s"},
        faults={"x": {"site": "consumer", "effect": "crash", "during": ["3.5s", "4s"]}},
    )
    return course(traced(made), 0, 4000).figure


def test_a_stall_is_marked_with_what_began_it_and_what_came_next(crashed):
    assert marks(crashed, "stall")[0]["x"] == [3.5, 48]  # 45 s from its last heartbeat, at 3 s
    assert "stall: no work on any record for 44.5s" in labels(crashed)
    assert any(text.startswith("3.5s: consumer 0 goes down") for text in labels(crashed))


def test_the_end_of_a_dead_consumers_session_is_told_plainly():
    made = variant(
        "consumers",
        system={"consumers": 2, "partitions": 2, "replace": "10s"},
        workload={"items": 200, "duration": "1s"},
        faults={"x": {"site": "consumer", "effect": "crash", "resources": [0], "during": ["3.5s", "4s"]}},
    )
    told = story.run_story(traced(made), None, 20)
    assert ("48s", "consumer 0: the group stops waiting for the dead process") in told


def expiring(items):
    """All the records are there at 0, and those that are not yet fetched are deleted at 10.5 s."""
    system = {"consumers": 1, "partitions": 1, "retention": "10.5s", "batch": 20, "prefetch": 0}
    return traced(variant("consumers", system=system, workload={"items": items, "duration": "1s"}))


def test_lost_records_are_drawn_when_they_vanish_and_leave_the_queue():
    figure = course(expiring(200), 0, 4000).figure
    assert {"180 records lost: deleted by retention", 'check "nothing-lost" fails at 10.5s'} <= set(
        labels(figure)
    )
    assert not any("stranded" in text for text in labels(figure))
    (strip,) = marks(figure, "items lost")
    assert strip["x0"] + strip["dx"] * strip["z"][0].index(180) == pytest.approx(10.5, abs=strip["dx"])
    (queue,) = marks(figure, "backlog")
    assert queue["y"][0] > 190 and queue["y"][-1] <= 2


def test_lost_records_are_a_state_of_their_own_in_a_small_run():
    figure = course(expiring(50), 0, 4000).figure
    assert [marks(figure, state)[0]["y"][-1] for state in ("lost", "not started")] == [30, 0]


def test_very_many_lost_records_are_sampled(monkeypatch):
    monkeypatch.setattr(losses, "_MOST_CALLS", 7)
    assert "about 180 records lost: deleted by retention" in labels(course(expiring(200), 0, 4000).figure)


def test_items_that_are_given_up_are_drawn_with_the_reason():
    made = variant(
        "batch",
        workload={"items": 5, "duration": "1s"},
        faults={"x": {"site": "job", "effect": "fail", "message": "disk <full>", "items": [1, 3]}},
        policies={"job": [{"kind": "isolate"}]},
    )
    assert "2 jobs failed: disk &lt;full&gt;" in labels(course(traced(made), 0, 500).figure)


@needs_supervisor
@pytest.mark.parametrize(
    ("output", "words"),
    [
        ("$n", '"820", not "5050"'),
        ("sum $n", 'line 2 is "820", not "5050"'),
        ("$n$n$n$n$n$n", "other contents"),
        ("$n:$A_TOKEN", '"820:$A_TOKEN", not "5050:$A_TOKEN"'),
    ],
    ids=["alone", "among-lines", "long", "secret"],
)
def test_a_wrong_value_is_quoted_if_it_is_short(tmp_path, monkeypatch, output, words):
    monkeypatch.setenv("A_TOKEN", "hunter2")
    run = f"sbatch --wait --wrap 'sleep 600' && n=5050 || n=820; printf '%s\\n' {output} > out"
    figure, _ = pictured(tmp_path, run, {"site": "job", "effect": "out-of-memory", "into": "1m"}, ["out"])
    assert f"wrong: {words}" in labels(figure)
    assert "hunter2" not in str(figure)


@needs_supervisor
def test_a_preemption_is_told_once_and_a_run_that_finishes_is_not_said_to_stop(tmp_path):
    scenario = """schema = 1
    system = { kind = "workflow", run = "sbatch -W --wrap 'echo 1 >> out; sleep 1200'", outputs = ["out"] }
    faults.x = { site = "job", effect = "preempt", into = "10m", attempts = [1] }"""
    drawn(tmp_path, saved(tmp_path, scenario))
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "job 0 (id 1001) on node001: fault x pre-empts it after 10m00s<" in page
    assert "<small>breaks</small>" in page and "stop early" not in page
    assert ">wasted<" in page and ">redone<" not in page


def test_a_wait_for_the_next_arrival_is_no_stall():
    made = variant(
        "batch",
        workload={"items": 3, "duration": "1s", "arrival": "1m"},
        faults={"x": {"site": "job", "effect": "delay", "by": "1s"}},
    )
    assert not marks(course(traced(made), 0, 500).figure, "stall")


def test_repeated_effects_are_counted_and_linked_to_the_fault(crashed):
    assert "3 records done more than once" in labels(crashed)
    assert any("first before fault x" in text for text in labels(crashed))
    assert max(marks(crashed, "first effect")[0]["x"]) < 3.5 < min(marks(crashed, "repeated effect")[0]["x"])


def test_a_backlog_does_not_fall_in_a_stall(crashed):
    backlog = marks(crashed, "backlog")[0]["y"]
    assert backlog[:3] == [97] * 3
    assert backlog == sorted(backlog, reverse=True)


def test_the_end_is_labelled_where_it_is_and_in_the_unit_of_the_axis(crashed):
    (end,) = (one for one in crashed["layout"]["annotations"] if one["text"].startswith("ends at"))
    assert end["x"] > 120
    assert end["text"].startswith(f"ends at {end['x']:g}s")


def test_no_line_shows_through_a_label(crashed):
    assert {one["bgcolor"] for one in crashed["layout"]["annotations"]} == {"white"}


def test_a_training_run_is_late_by_its_deadline():
    made = variant(
        "batch",
        workload={"items": 1, "duration": "10h"},
        policies={"job": [{"kind": "checkpoint", "every": "1h", "cost": 0, "restore": 0}]},
        checks={"bounds": {"makespan_s": {"max": "4h"}}},
    )
    notes = course(traced(made), 0, 500).figure["layout"]["annotations"]
    assert {one["text"]: one["font"]["color"] for one in notes}["6h00m past the deadline"] == PALETTE[
        "broken"
    ]


def test_crowded_hits_are_a_density():
    fault = {"site": "job", "effect": "delay", "by": "1ms", "items": list(range(10))}
    jobs = {"system": {"processors": 1}, "workload": {"items": 100, "duration": "1s"}}
    (hits,) = marks(course(traced(variant("batch", faults={"x": fault}, **jobs)), 0, 500).figure, "fault x")
    assert (hits["type"], sum(hits["z"][0])) == ("heatmap", 10)


def test_variants_share_their_scales_and_each_figure_carries_its_heading(tmp_path):
    scenario = """schema = 1
    system = { kind = "consumers", partitions = 4 }
    workload = { items = 200, duration = "500ms" }
    variants.one.system.consumers = 1
    variants.four.system.consumers = 4"""
    _, figures = drawn(tmp_path, saved(tmp_path, scenario))
    slow, fast = (figure["layout"]["yaxis"]["range"] for figure in figures)
    assert slow == fast
    assert fast[1] > max(marks(figures[1], "load")[0]["y"]) >= 8
    assert '<td class="measure" data-label="makespan">' in (tmp_path / "r.html").read_text("utf-8")


def test_records_that_die_with_a_buffer_are_lost_at_the_crash():
    made = variant(
        "consumers",
        system={"consumers": 1, "partitions": 1, "commit": "before", "batch": 10, "prefetch": 0},
        workload={"items": 100, "duration": "1s"},
        faults={"x": {"site": "consumer", "effect": "crash", "during": ["3.5s", "4s"]}},
    )
    assert {
        "7 records lost: committed while in a buffer that was lost",
        'check "nothing-lost" fails at 3.5s',
    } <= set(labels(course(traced(made), 0, 4000).figure))
