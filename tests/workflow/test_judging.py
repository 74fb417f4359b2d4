"""The checks against the baseline: for each, a workflow that breaks it and one that does not."""

import pytest
from programs import fault
from workflows import needs_supervisor, run_workflow

from chaos._errors import HarnessError

pytestmark = needs_supervisor
SUBMIT = "sbatch --parsable --time=60 --wrap 'sleep 600; echo 42 > total.txt'"
WAIT = 'until queued=$(squeue -h --me) && [ -z "$queued" ]; do sleep 30; done'
# Wakes often, as a program that polls does, without the cost of starting processes.
POLL = "exec 9<> <(:); poll() { for _ in {1..500}; do read -t 30 -u 9; done; true; }"
OWES = {"outputs": ["total.txt"]}
OUTAGE = {"outage": fault("controller", "fail", during=[100, 300])}


def test_a_careful_script_holds_through_an_outage(tmp_path):
    run, _ = run_workflow(tmp_path, f"{SUBMIT}\n{WAIT}", system=OWES, faults=OUTAGE)
    assert (run.evidence, run.not_judged) == ({}, ["attributed"])
    assert run.hits["outage"] and 600 < run.metrics["makespan_s"] < 640


def test_an_early_exit_is_untrue_and_leaks_but_loses_nothing(tmp_path):
    script = f'{SUBMIT}\nwhile [ -n "$(squeue -h --me)" ]; do sleep 30; done'
    run, _ = run_workflow(tmp_path, script, system=OWES, faults=OUTAGE)
    assert run.violated == ["truthful", "no-leaks"]
    assert "total.txt is missing" in run.evidence["truthful"]
    assert "Unable to contact slurm controller" in run.evidence["truthful"]
    assert "job 1001" in run.evidence["no-leaks"]


def test_a_tool_that_submits_and_exits_by_design_claims_nothing_of_its_jobs(tmp_path):
    run, _ = run_workflow(tmp_path, SUBMIT, system=OWES)
    assert (run.violated, run.not_judged) == ([], ["attributed"])
    run, _ = run_workflow(tmp_path, SUBMIT, system=OWES, faults={"f": fault("job", "fail")})
    assert run.violated == ["nothing-lost"]


def test_a_failure_that_is_told_is_truthful(tmp_path):
    script = "sbatch --wait --wrap 'echo 42 > total.txt' || { echo the job failed >&2; exit 3; }"
    run, _ = run_workflow(tmp_path, script, system=OWES, faults={"f": fault("job", "fail")})
    assert run.violated == ["completes", "nothing-lost"]
    assert "exited with 3" in run.evidence["completes"] and "| the job failed" in run.evidence["completes"]


@pytest.mark.parametrize("name", ["same", "$(cat /proc/sys/kernel/random/uuid)", "run-$(date +%s)"])
def test_a_submission_that_is_repeated_is_a_duplicate_whatever_it_is_called(tmp_path, name):
    script = f"until {SUBMIT} -J {name}; do sleep 5; done\n{WAIT}"
    lost_reply = {"f": fault("command.sbatch", "fail", after_effect=True, nth=[1])}
    run, _ = run_workflow(tmp_path, script, system=OWES, faults=lost_reply)
    assert run.violated == ["no-duplicates"]
    assert "job 1001" in run.evidence["no-duplicates"] and "job 1002" in run.evidence["no-duplicates"]


def test_a_failed_job_that_is_submitted_again_is_no_duplicate(tmp_path):
    script = 'for n in 1 2; do until sbatch --wait --wrap "echo $n >> total.txt"; do :; done; done'
    run, _ = run_workflow(tmp_path, script, system=OWES, faults={"f": fault("job", "fail", nth=[1])})
    assert (run.violated, run.metrics["jobs"]) == ([], 3)


def test_accept_takes_the_place_of_comparing_bytes(tmp_path):
    script = "sinfo; sbatch --wait --wrap 'echo 2025 $SLURM_JOB_NAME > total.txt' -J try$SECONDS"
    late = {"f": fault("command.sinfo", "delay", by=100)}
    assert run_workflow(tmp_path, script, system=OWES, faults=late)[0].violated == ["truthful"]
    for line, violated in (
        ("grep -q 2025 total.txt", []),
        ("cmp total.txt $BASELINE/total.txt", ["truthful"]),
    ):
        assert (
            run_workflow(tmp_path, script, system=OWES | {"accept": line}, faults=late)[0].violated
            == violated
        )
    with pytest.raises(HarnessError, match="accept could not be run"):
        run_workflow(tmp_path, script, system={"accept": "./absent"})


def test_a_pattern_owes_each_file_of_the_baseline(tmp_path):
    script = "mkdir out; sbatch --wait --array=0-2 --wrap 'echo x > out/$SLURM_ARRAY_TASK_ID.txt'; true"
    for pattern in ("out/*.txt", "out"):
        run, _ = run_workflow(
            tmp_path, script, system={"outputs": [pattern]}, faults={"f": fault("job", "fail", nth=[2])}
        )
        assert run.violated == ["nothing-lost", "truthful"]
        assert run.evidence["nothing-lost"].startswith("out/1.txt is missing")


def test_an_endless_poll_hangs_after_two_days_and_says_who_waits(tmp_path):
    script = f"{POLL}\n{SUBMIT}\nsleep 9d & until [ -e total.txt ]; do poll; done"
    run, _ = run_workflow(tmp_path, script, faults={"f": fault("job", "fail")})
    assert "`bash main.sh` waits for" in run.evidence["completes"]
    assert "`sleep 9d` waits for" in run.evidence["completes"]
    assert 2 * 86_400 <= run.metrics["makespan_s"] < 2 * 86_400 + 60


def test_endless_resubmission_hangs(tmp_path):
    script = f"{POLL}\nuntil sbatch --array=1-30 --wrap 'touch done'; poll; [ -e done ]; do :; done"
    assert run_workflow(tmp_path, script, faults={"f": fault("job", "fail")})[0].violated[0] == "completes"


@pytest.mark.parametrize(
    ("script", "faults"),
    [
        ("sinfo || { sleep 30d; sinfo; }", fault("controller", "fail", nth=[1])),
        ("sbatch --wrap 'touch done'; until [ -e done ]; do poll; done", fault("job", "delay", by="3h")),
        ("until sinfo; do poll; done", fault("controller", "fail", during=[0, "3h"])),
    ],
    ids=["back-off", "delay", "outage"],
)
def test_a_long_wait_that_ends_is_no_hang(tmp_path, script, faults):
    run, _ = run_workflow(tmp_path, f"{POLL}\n{script}", faults={"f": faults})
    assert run.violated == [] and run.hits["f"]


def test_a_wait_for_nothing_is_a_deadlock(tmp_path):
    run, _ = run_workflow(tmp_path, "sleep 5; squeue", faults={"f": fault("command.squeue", "hang")})
    assert run.evidence["completes"].startswith("hung at 5")


def test_a_run_without_faults_hangs_by_the_same_rule(tmp_path):
    endless = "exec 9<> <(:); while :; do read -t 60 -u 9; done"
    assert "system.time_limit allows more" in run_workflow(tmp_path, endless)[0].evidence["completes"]
    assert run_workflow(tmp_path, endless, system={"time_limit": "1h"})[0].violated == ["completes"]
    run, _ = run_workflow(tmp_path, endless, system={"stop_at": "1h"})
    assert (run.violated, run.metrics["makespan_s"]) == ([], 3600)


def test_a_daemon_that_is_down_when_the_run_is_stopped_has_not_completed(tmp_path):
    crash = {"f": fault("main", "crash", during=[300, 301])}
    for after, violated in (("2h", ["completes"]), ("1m", [])):
        policies = {"main": [{"kind": "restart", "after": after}]}
        run, _ = run_workflow(
            tmp_path, "sleep 1d", system={"stop_at": "30m"}, faults=crash, policies=policies
        )
        assert run.violated == violated


def test_an_output_behind_a_link_is_compared(tmp_path):
    script = "mkdir run1; ln -s run1 latest; ln -s . run1/again; echo 1 > run1/a.txt; true"
    run, _ = run_workflow(
        tmp_path,
        script,
        system={"outputs": ["latest"]},
        faults={"f": fault("file.write", "fail", paths=["run1/**/*.txt"])},
    )
    assert "latest/a.txt differs from the baseline's: it is empty" in run.evidence["truthful"]


def test_a_quick_job_that_is_left_by_design_is_no_leak_and_no_lie(tmp_path):
    script = "mkdir results; sbatch --wrap 'echo 1 > results/a.txt'"
    run, _ = run_workflow(
        tmp_path, script, system={"outputs": ["results"]}, faults={"f": fault("job", "delay", by=60)}
    )
    assert (run.violated, run.not_judged) == ([], ["attributed"])


def test_one_script_with_other_arguments_is_other_work(tmp_path):
    (tmp_path / "job.sh").write_text("#!/bin/sh\n# one two three four five six seven eight nine ten eleven\n")
    script = "until sbatch --wait job.sh make; do sbatch --wait job.sh clean; done"
    run, _ = run_workflow(tmp_path, script, faults={"f": fault("job", "fail", nth=[1])})
    assert (run.violated, run.metrics["jobs"]) == ([], 3)


def test_a_job_that_the_time_limit_cuts_off_is_named(tmp_path):
    run, _ = run_workflow(tmp_path, SUBMIT, system=OWES | {"time_limit": "5m"})
    assert "stopped at 5m00s, before job 1001 (wrap) had ended" in run.evidence["nothing-lost"]
