"""Faults at commands and in the cluster, and what the checks make of a program that knows nothing of them."""

import pytest
from programs import fault, passes, run_program
from support import variant

from chaos._errors import InputError

ASK_TWICE = """
    out("sbatch --wrap x")
    for _ in range(2):
        began = time.time()
        done = sh("sacct -XnP -j 1001 -o JobID,State")
        print(repr((done.returncode, done.stdout, done.stderr, round(time.time() - began, 1))))
        time.sleep(3600)
"""


@pytest.mark.parametrize(
    ("effect", "more", "seen"),
    [
        ("fail", {}, (1, "", "sacct: error: Problem talking to the database: Connection refused\n", 0.1)),
        ("fail", {"message": "busy"}, (1, "", "busy\n", 0.1)),
        ("delay", {"by": "1m"}, (0, "1001|COMPLETED\n", "", 60.1)),
        ("drop", {}, (0, "", "", 0.1)),
        ("truncate", {"keep": 0.6}, (0, "1001|COMP", "", 0.1)),
        ("stale", {}, (0, "1001|RUNNING\n", "", 0.1)),
        ("corrupt", {"value": "ODD"}, (0, "1001|ODD\n", "", 0.1)),
        ("corrupt", {"value": 7, "field": "jobid"}, (0, "7|COMPLETED\n", "", 0.1)),
    ],
)
def test_each_effect_on_a_query(tmp_path, effect, more, seen):
    _, printed = run_program(
        tmp_path, ASK_TWICE, faults={"f": fault("command.sacct", effect, nth=[2], **more)}
    )
    assert printed.splitlines() == [repr((0, "1001|RUNNING\n", "", 0.1)), repr(seen)]


def test_a_policy_acts_as_a_wrapper_would_and_can_submit_twice(tmp_path):
    run, printed = run_program(
        tmp_path,
        "print(out('sbatch --parsable --wrap x'))",
        faults={"lost-reply": fault("command.sbatch", "hang", after_effect=True, nth=[1])},
        policies={"command.sbatch": [{"kind": "timeout", "after": "1m"}, {"kind": "retry"}]},
    )
    assert (printed, run.metrics["jobs"], run.violated) == ("1002\n", 2, ["no-leaks"])


def test_jobs_fail_time_out_and_die_with_their_node(tmp_path):
    source = """
        for options in ("", "", "-t 5", ""):
            out(f"sbatch {options} --wrap x")
        time.sleep(1200)
        print(out("sacct -XnP -o State,NodeList"), out("sinfo -h -t down -o %N"))
    """
    faults = {
        "bad": fault("job", "fail", items=[1]),
        "dies": fault("node", "crash", resources=[3], during=[60, 61]),
    }
    run, printed = run_program(tmp_path, source, system={"cores": 1}, faults=faults)
    states = ["COMPLETED|node001", "FAILED|node002", "TIMEOUT|node003", "NODE_FAIL|node004", "node004"]
    assert printed.split() == states
    assert (run.metrics["succeeded"], run.metrics["failed"]) == (1, 3)


@pytest.mark.parametrize(("scheduling", "state"), [("fcfs", "PENDING"), ("easy", "RUNNING")])
def test_the_compiled_cluster_schedules(tmp_path, scheduling, state):
    source = """
        for options in ("-n1 -t 60", "-n2 -t 60", "-n1 -t 30"):
            out(f"sbatch {options} --wrap x")
        print(out("squeue -h -j 1003 -o %T && scancel --me"))
    """
    run, printed = run_program(tmp_path, source, system={"nodes": 1, "cores": 2, "scheduling": scheduling})
    assert (printed.strip(), run.violated) == (state, [])


@pytest.mark.parametrize(
    ("source", "evidence"),
    [
        (
            "time.sleep(60); int('x')",
            ["crashed at 1m00s: ValueError: invalid literal", "main.py:6 in <module>"],
        ),
        ("sys.exit('gave up')", ["exited with 1", "| gave up"]),
        ("os.abort()", ["killed by signal 6"]),
        ("def poll():\n    while True: time.sleep(3600)\npoll()", ["still going", "main.py:7 in poll"]),
        ("def spin():\n    while True: time.sleep(0)\nspin()", ["spins", "main.py:7 in spin"]),
        ("sum(range(10**15))", ["spins", "main.py:6"]),
        ("out('sinfo')", ["waits for ever; command.sinfo has been stuck since 0s", "in out"]),
        (
            "import asyncio\nasync def f(): await asyncio.Event().wait()\nasyncio.run(f())",
            ["for ever", "in f"],
        ),
    ],
)
def test_a_crash_an_exit_code_or_a_hang_violates_completes(tmp_path, source, evidence):
    run, _ = run_program(
        tmp_path, source, system={"watchdog": 0.3}, faults={"f": fault("command.sinfo", "hang")}
    )
    assert run.violated == ["completes"]
    assert all(part in run.evidence["completes"] for part in evidence), run.evidence


def test_a_time_limit_is_a_hang_and_a_daemons_stop_is_not(tmp_path):
    source = "out('sbatch --wrap x')\nwhile True: time.sleep(1)"
    assert run_program(tmp_path, source, system={"time_limit": 90})[0].violated == ["completes", "no-leaks"]
    assert "no-leaks" in passes(tmp_path, source, system={"stop_at": 90}).not_judged


def test_waiting_for_a_long_or_late_job_is_no_hang(tmp_path):
    source = "out('sbatch --wrap x')\nwhile out('squeue -h'): time.sleep(86400)"
    late = {"f": fault("job", "delay", by="10d")}
    assert (
        passes(tmp_path, source, workload={"duration": "9.5d"}, faults=late).metrics["makespan_s"] // 86400
        == 20
    )


def test_held_jobs_leak_too_and_cleaning_up_at_exit_counts(tmp_path):
    assert run_program(tmp_path, "out('sbatch --hold --wrap x')")[0].violated == ["no-leaks"]
    passes(tmp_path, "import atexit; atexit.register(out, 'scancel 1001'); out('sbatch --wrap x')")


def test_what_cannot_be_judged_is_not_passed(tmp_path):
    run = passes(tmp_path, "import numpy; out('sbatch --wait --wrap x')")
    assert run.not_judged == ["nothing-lost", "truthful", "no-duplicates", "attributed"]
    assert run.origin.startswith(f"real code: numpy {pytest.importorskip('numpy').__version__} on Python 3.")


@pytest.mark.parametrize(
    ("setting", "problem"),
    [
        ({"run": "absent.py"}, "there is no file"),
        ({"run": "a.py --fast"}, "arguments go in system.args"),
        ({"python": "no/python"}, "there is no file"),
        ({"python": "-I"}, "hash seed"),
        ({"commands": ["slrum"]}, "did you mean 'slurm'"),
        ({"files": ["../x"]}, "inside the program's folder"),
        ({"network": ["http://x"]}, "host:port"),
        ({"aliases": {"a": "b"}}, "not in system.commands"),
    ],
)
def test_bad_settings(setting, problem):
    with pytest.raises(InputError, match=problem):
        variant("program", system={"run": __file__, **setting})


@pytest.mark.parametrize(("field", "hits"), [("state", 1), ("jobid", 2), ("sate", 0)])
def test_corrupting_a_field_that_is_not_there_is_no_hit(tmp_path, field, hits):
    source = 'sh("sbatch --wait --wrap x; sacct -XnP -o jobid,state; sacct -XnP -o jobid")'
    faults = {"odd": fault("command.sacct", "corrupt", value="ODD", field=field)}
    assert passes(tmp_path, source, faults=faults).hits == {"odd": hits}
