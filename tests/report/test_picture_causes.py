"""A picture links the fault to the harm, in words and on scales that cannot mislead."""

import pytest
from pictures import drawn, labels, marks, needs_supervisor, pictured, traced
from support import variant
from terminal import saved

from chaos._engine.activity import FileUse
from chaos._report.html.course import course
from chaos._report.html.flaws import _difference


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
        (19, 4, "1 byte too few"),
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
    assert "6h00m past the deadline" in labels(course(traced(made), 0, 500).figure)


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
