"""Faults at `job`, `node` and the daemons, met by a job whose script really runs."""

import pytest
from workflows import needs_supervisor, run_workflow

pytestmark = needs_supervisor

# The workload's five minutes pass, and then the script takes twenty.
SCRIPT = """
sbatch -QW -t 60 -N2 --wrap 'echo start >> $LOG; srun sleep 1200 && echo end >> $LOG'
sacct -XnPD -o state,elapsed | cut -d: -f1,2 >> $LOG
"""


def story(tmp_path, fault, script=SCRIPT, **settings):
    """What the script logged in the run that had the fault, and how often that fired."""
    log, home = tmp_path / "log", tmp_path / "home"
    home.mkdir()
    system = {"nodes": 2, "env": {"LOG": str(log)}, "writable": [str(log)], **settings}
    run, _ = run_workflow(
        home, f": > $LOG\n{script}", system=system, workload={"duration": "5m"}, faults={"f": fault}
    )
    return " ".join(log.read_text().split()), run.hits["f"]


@pytest.mark.parametrize(
    ("fault", "told"),
    [
        ({"effect": "fail"}, "FAILED|00:05"),
        ({"effect": "fail", "into": "10m"}, "start FAILED|00:10"),
        ({"effect": "fail", "after_effect": True}, "start end FAILED|00:25"),
        ({"effect": "delay", "by": "10m"}, "start end COMPLETED|00:35"),
        ({"effect": "hang"}, "TIMEOUT|01:00"),
        (
            {"effect": "preempt", "into": "10m", "attempts": [1]},
            "start start end PREEMPTED|00:10 COMPLETED|00:25",
        ),
        (
            {"effect": "preempt", "into": "2h", "attempts": [1]},
            "start end start end PREEMPTED|00:25 COMPLETED|00:25",
        ),
    ],
)
def test_a_fault_at_job(tmp_path, fault, told):
    assert story(tmp_path, {"site": "job", **fault}) == (told, 1)


@pytest.mark.parametrize(
    ("fault", "told"),
    [
        ({"effect": "crash"}, "start start end NODE_FAIL|00:10 COMPLETED|00:25"),
        ({"effect": "delay", "by": "7m", "every": "1s"}, "start end COMPLETED|00:32"),
    ],
)
def test_a_fault_that_meets_a_node_while_the_script_runs(tmp_path, fault, told):
    aim = {"site": "node", "resources": ["node002"], "during": ["10m30s", "10m31.5s"]}
    assert story(tmp_path, aim | fault) == (told, 1)


@pytest.mark.parametrize(("end", "told"), [("5s", "0 5 1"), ("1m", "1 9 0")])
def test_a_command_keeps_trying_the_controller_for_nine_seconds(tmp_path, end, told):
    script = "sbatch -Q --wrap true; echo $? $SECONDS >> $LOG; sleep 60; squeue -h | wc -l >> $LOG"
    assert story(tmp_path, {"site": "controller", "effect": "fail", "during": ["0s", end]}, script) == (
        told,
        1,
    )


@pytest.mark.parametrize(
    ("outage", "settings", "told", "hits"),
    [
        ({"during": ["20m", "40m30s"]}, {}, "start end COMPLETED|00:40", 1),
        ({"during": ["20m", "70m30s"]}, {}, "start end TIMEOUT|01:10", 1),
        ({"during": ["10m", "20m"]}, {}, "start end COMPLETED|00:25", 0),
        ({"during": ["20m", "70m"], "rate": 0.99}, {}, "start end COMPLETED|00:25", 0),
        ({"during": ["20m", "70m"]}, {"outage_stops_jobs": False}, "start end COMPLETED|00:25", 0),
    ],
)
def test_the_controller_learns_of_an_end_when_it_is_back(tmp_path, outage, settings, told, hits):
    assert story(tmp_path, {"site": "controller", "effect": "fail", **outage}, **settings) == (told, hits)


def test_no_job_starts_while_the_controller_is_down(tmp_path):
    script = "sbatch -QW -b now+60 --wrap true; echo $((SECONDS / 60)) >> $LOG"
    outage = {"site": "controller", "effect": "fail", "during": ["30s", "10m"]}
    assert story(tmp_path, outage, script) == ("15", 1)


def test_the_controller_can_act_and_lose_its_answer(tmp_path):
    fault = {"site": "controller", "effect": "fail", "after_effect": True, "nth": [1]}
    told, _ = story(tmp_path, fault, "sbatch --wrap true 2>> $LOG; squeue -ho %i >> $LOG")
    assert told.endswith("Socket timed out on send/recv operation 1001")
