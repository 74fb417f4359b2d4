"""Each picture's marks are where the run's events were, in runs simple enough to work out by hand."""

import re
import sys

import numpy as np
import pytest
from pictures import bars, drawn, labels, marks, needs_supervisor, pictured, shapes, traced
from support import variant
from terminal import SMALL, call, saved

import chaos
from chaos._explain.moments import violations
from chaos._report.html.course import course
from chaos._report.html.figures import PALETTE
from chaos._report.wording import quotations, story, summary


@needs_supervisor
def test_a_workflow_shows_the_outage_and_the_early_exit_beside_its_baseline(tmp_path):
    call("new", "workflow", "--into", tmp_path)
    called, (figure,) = drawn(tmp_path, tmp_path / "workflow.toml", "--variant", "careless")
    assert "with a simulated Slurm" in called.out
    assert shapes(figure, "rect") == [(5, 10)]  # minutes
    assert bars(figure, "y", "succeeded") == {"command": [(0, 5)], "job 1001 wrap": [(0, 20)]}
    assert bars(figure, "y3", "succeeded") == {"command": [(0, 20)], "job 1001 wrap": [(0, 20)]}
    assert [round(one["x"][0]) for one in marks(figure, "violation") + marks(figure, "total.txt")] == [
        5,
        20,
        20,
    ]
    assert {'checks "truthful" and "no-leaks" fail at 5m19s', "written after the exit"} <= set(labels(figure))


@needs_supervisor
def test_a_program_shows_its_crash_and_the_job_that_it_left(tmp_path):
    call("new", "program", "--into", tmp_path)
    _, (figure,) = drawn(tmp_path, tmp_path / "program.toml", "--variant", "impatient")
    assert bars(figure, "y", "failed") == {"command": [(0, 60)]}
    assert {"crashed", "RUNNING"} <= set(labels(figure))


SERVICE = """
schema = 1
faults.cut = { site = "network", effect = "hang", during = ["3.5s", "4s"] }
[system]
kind = "workflow"
run = "exec 3<>/dev/tcp/echo/7000; for n in $(seq 9); do echo $n >&3; read -u 3; sleep 1; done; echo ok > out"
outputs = ["out"]
time_limit = "10m"
services.echo = { run = "PYTHON -S echo.py", ready = 7000 }
"""
ECHO = """
import socket
server = socket.create_server(("", 7000))
peer = server.accept()[0]
while data := peer.recv(99):
    peer.send(data)
"""


@needs_supervisor
def test_a_hang_shows_its_last_messages_and_not_the_silence_after_them(tmp_path):
    saved(tmp_path, ECHO, "echo.py")
    called, (figure,) = drawn(tmp_path, saved(tmp_path, SERVICE.replace("PYTHON", sys.executable)))
    assert "Slurm" not in called.out and "jobs succeeded" not in called.out
    answers = {one["yaxis"]: [round(x) for x in one["x"]] for one in marks(figure, "echo to login")}
    assert answers == {"y": [0, 1, 2, 3], "y3": list(range(9))}
    (lost,) = (one for one in marks(figure, "login to echo") if one["marker"]["symbol"] == "x")
    assert round(lost["x"][0]) == 4
    assert 9 < figure["layout"]["xaxis"]["range"][1] < 20  # seconds
    assert {"never exits", "never written"} <= set(labels(figure))


@needs_supervisor
def test_many_jobs_share_a_lane_but_for_the_one_that_failed(tmp_path):
    scenario = """schema = 1
    system.kind = "workflow"
    system.run = "sbatch --wait -J a --array=0-19 --wrap true; echo > out"
    system.outputs = ["out"]
    workload.duration = "5m"
    faults.bad = { site = "job", effect = "fail", items = [17] }"""
    _, (figure,) = drawn(tmp_path, saved(tmp_path, scenario))
    assert list(bars(figure, "y", "failed")) == ["job 1001_17 a"]
    assert "13 other jobs" in bars(figure, "y", "succeeded")


def test_a_training_run_shows_what_was_saved_and_the_wait_for_a_node():
    """It has saved 3 hours when it loses both its node, at 3.5, and the spare. One is back at 5.5."""
    crash = {
        "site": "node",
        "effect": "crash",
        "resources": [0, 1],
        "during": ["210m", "211m"],
        "repair": "2h",
    }
    made = variant(
        "batch",
        system={"processors": 3},
        workload={"items": 1, "size": 2, "duration": "10h"},
        faults={"x": crash},
        policies={"job": [{"kind": "checkpoint", "every": "1h", "cost": 0, "restore": 0}, {"kind": "retry"}]},
    )
    figure = course(traced(made), 0, 500).figure
    (progress,) = marks(figure, "saved")
    assert (progress["x"], progress["y"]) == ([0, 3.5, 5.5, 12.5], [0, 0.3, 0.3, 1])
    assert {"time: useful 80%, lost 4%, too few nodes 16%", "2h30m later than the ideal"} <= set(
        labels(figure)
    )
    assert [one["x"] for one in figure["layout"]["annotations"] if "late" in one["text"]] == [12.5]
    peak = np.array(marks(figure, "nodes down, at most")[0]["y"])
    assert (set(peak), marks(figure, "spares")[0]["y"][0]) == ({0, 2}, 1)
    assert (peak == 2).mean() == pytest.approx(2 / 12.5, abs=0.015)


def during(curve, start, end):
    values = (y for at, y in enumerate(curve["y"]) if start <= curve["x0"] + at * curve["dx"] <= end)
    return np.mean([y for y in values if y is not None])


def test_a_retry_storm_shows_twice_the_load_and_no_goodput():
    """280 queries a second are each tried twice, for 1 s. A breaker sends next to none in the outage."""
    scenario = chaos.load("retry-storm", {"workload.items": 7000, "checks.recovers.within": "5s"})
    trace = traced(scenario.variant("as-reported"))
    figure = course(trace, 0, 4000).figure
    assert "fault outage, 3s to 13s: delay at database, 10 hits" in labels(figure)
    assert any(text.startswith("final goodput per s is out of bounds at the end") for text in labels(figure))
    names = "load", "goodput", "in flight", "time to failure"
    assert [during(marks(figure, name)[0], 15, 23) for name in names] == pytest.approx(
        [560, 0, 560, 2], rel=0.06
    )
    assert during(marks(figure, "goodput")[0], 0, 3) == pytest.approx(280, rel=0.1)
    assert [
        round(time_ns / 1e9) for time_ns, checks in violations(trace).items() if "recovers" in checks
    ] == [17]
    (load,) = marks(course(traced(scenario.variant("resilient")), 0, 4000).figure, "load")
    assert during(load, 6, 12) < 10


def test_many_faults_are_a_density_that_counts_them_all():
    fault = {"site": "job", "effect": "fail", "rate": 0.3}
    made = variant(
        "batch", workload={"items": 3000}, faults={"x": fault}, policies={"job": [{"kind": "isolate"}]}
    )
    figure = course(trace := traced(made), 0, 4000).figure
    assert not any(one.get("mode") == "markers" for one in figure["data"])
    counts = [
        np.sum(one["z"]) for one in figure["data"] if re.search("hits|wrong", one.get("hovertemplate", ""))
    ]
    assert counts == [trace.run.hits["x"]] * 2


@pytest.mark.parametrize(
    ("fault", "check"),
    [({"effect": "fail", "silent": True}, "truthful"), ({"effect": "duplicate"}, "no-duplicates")],
)
def test_a_violation_is_marked_where_it_happens_and_not_at_the_end(fault, check):
    jobs = {"system": {"processors": 1}, "workload": {"items": 9, "duration": "10s"}}
    trace = traced(variant("batch", faults={"x": {"site": "job", "items": [2], **fault}}, **jobs))
    assert check in violations(trace)[30 * 10**9]


def test_output_is_quoted_once():
    lines = [
        "a: x",
        "  | one",
        "  | two",
        "  note: n",
        "b: y",
        "  | one",
        "  | two",
        "  note: n",
        "c: z",
        "  | three",
    ]
    assert list(quotations.once(lines, set(), "")) == [*lines[:5], *lines[8:]]


def test_a_note_is_given_once_whatever_its_figures(tmp_path):
    faults = {
        f"faults.{name}": {"site": "node", "effect": "crash", "mtbf": "9d"} for name in ("rack1", "rack2")
    }
    scenario = chaos.load(saved(tmp_path, SMALL + "system.processors = 3"), faults)
    notes = summary.notes_of(chaos.run(scenario).variants.values())
    assert [note.split()[1] for note in notes] == ["rack1", "rack2"]
    assert all(note.endswith("(in bare; the figures vary)") for note in notes)


@needs_supervisor
def test_a_preemption_is_shown_when_it_strikes_with_all_that_it_spoils(tmp_path):
    job = "[ -e a ] || { echo 1 > a; sleep 1200; echo 2 >> a; }; cp a b"
    fault = {"site": "job", "effect": "preempt", "into": "10m", "attempts": [1]}
    figure, told = pictured(tmp_path, f"sbatch --wait --array 7 --wrap '{job}'", fault, ["a", "b"])
    assert marks(figure, "fault it")[0]["x"] == [pytest.approx(10, abs=0.1)]
    assert {"wrong: 1 line too few", "wrong: 1 line too few, after reading a"} <= set(labels(figure))
    assert "fault it at 10m01s: preemption of job 1001_7" in labels(figure)
    assert [one["marker"]["color"] == PALETTE["failed"] for one in marks(figure, "b")] == [True, False]
    (note,) = (one for one in figure["layout"]["annotations"] if one["text"].startswith("PREEMPTED"))
    assert note["text"].startswith("PREEMPTED, then a rerun succeeds in")
    assert note["x"] == pytest.approx(10, abs=0.1)  # at the end of the attempt that it struck
    assert [line.time for line in told if "fault it" in line.text] == ["10m01s"]
    assert [line.text for line in told if "starts on" in line.text] == [
        "job 1001_7 (wrap): starts on node001"
    ] * 2


@needs_supervisor
def test_a_loss_of_power_names_the_file_that_it_harms(tmp_path):
    fault = {"site": "main", "effect": "power-loss", "into": "9s"}
    figure, told = pictured(tmp_path, "echo 1 > safe; sync; echo 1 > out; sleep 20", fault, ["out"])
    assert "loses data in out" in labels(figure)
    (loss,), (violation,) = marks(figure, "login's disk"), marks(figure, "violation")
    assert figure["layout"]["yaxis"]["ticktext"][loss["y"][0]] == "login's disk"
    assert len({loss["marker"]["symbol"], violation["marker"]["symbol"], "x"}) == 3
    assert ("9s", "node login loses unsynced changes to out") in told


@needs_supervisor
def test_a_file_is_not_blamed_for_having_its_name_in_the_evidence(tmp_path):
    fault = {"site": "file.write", "effect": "truncate", "silent": True, "paths": ["data"]}
    figure, _ = pictured(tmp_path, "echo 1 > a; echo 12345678 > data", fault, ["a", "data"])
    names = figure["layout"]["yaxis"]["ticktext"]
    assert [
        names[one["y"]] for one in figure["layout"]["annotations"] if one["text"].startswith("wrong")
    ] == ["data"]


@pytest.mark.parametrize("kind", ["batch", "scheduler"])
def test_a_deadline_is_marked_where_it_passes(kind):
    made = variant(
        kind, workload={"items": 1, "duration": "10h"}, checks={"bounds": {"makespan_s": {"max": "4h"}}}
    )
    figure = course(traced(made), 0, 500).figure
    assert marks(figure, "violation")[0]["x"] == [4]
    assert "deadline missed at 4h00m" in labels(figure)


def test_a_deadline_counts_from_the_first_submission(tmp_path):
    jobs = saved(tmp_path, "id,submit,duration\na,100,50\nb,110,50\n", "jobs.csv")
    made = variant("batch", workload={"file": str(jobs)}, checks={"bounds": {"makespan_s": {"max": 20}}})
    trace = traced(made)
    start_ns = trace.outcome.end_ns - 60 * 10**9
    assert violations(trace) == {start_ns + 20 * 10**9: ["bounds"]}


def test_records_that_are_read_again_are_drawn_and_told():
    """The consumer dies with three records done and none committed, so its replacement repeats those."""
    made = variant(
        "consumers",
        system={"consumers": 1, "partitions": 1, "static_membership": True, "replace": "10s"},
        workload={"items": 9, "duration": "1s"},
        faults={"x": {"site": "consumer", "effect": "crash", "during": ["3.5s", "4s"]}},
    )
    figure, _, key = course(trace := traced(made), 0, 500)
    assert marks(figure, "again")[0]["x"] == [14.5, 15.5, 16.5]
    assert "takes effect again" in [words for _, _, words in key]
    assert {"fault x at 3.5s: crash of consumer 0", 'check "no-duplicates" fails at 14.5s'} <= set(
        labels(figure)
    )
    told = story.run_story(trace, story.culprit(trace), 7)
    assert ("14.5s", "record 0 on consumer 0 takes effect again [2 more like this]") in told
    assert [line.time for line in story.item_story(trace, 0, 9)] == ["1s", "14.5s"]


@pytest.mark.parametrize(("effect", "is_warned"), [('"fail"', True), ('"delay", by = "1h"', False)])
def test_only_a_variant_that_leaves_work_undone_is_said_to_stop_early(tmp_path, effect, is_warned):
    scenario = f"""schema = 1
    system.kind = "batch"
    workload = {{ items = 3, duration = "1s" }}
    checks.bounds.makespan_s.max = "1m"
    variants.bad.faults.x = {{ site = "job", effect = {effect} }}
    variants.good = {{}}"""
    called, _ = drawn(tmp_path, saved(tmp_path, scenario))
    assert called.code == 1
    assert ("may stop early" in (tmp_path / "r.html").read_text("utf-8")) == is_warned
