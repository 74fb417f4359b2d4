"""Duplicates are known by what jobs did to files, and leaks by the baseline's jobs."""

import pytest
from programs import fault
from workflows import needs_supervisor, run_workflow

pytestmark = needs_supervisor
LOST_REPLY = {"f": fault("command.sbatch", "fail", after_effect=True, nth=[1])}
FIRST_FAILS = {"f": fault("job", "fail", items=[0])}
SLOW = {"f": fault("job", "delay", by="1h", items=[0])}
WAIT = 'while [ "$(squeue -h)" ]; do sleep 100; done'
WORK = "sleep 60; echo 42 > total"


@pytest.mark.parametrize(
    ("job", "is_duplicate"),
    [
        ("echo 42 > total", True),
        ("echo charged $(date) >> bill", True),
        ("sleep 60; echo 42 > result.$SLURM_JOB_ID", True),
        ("d=$(mktemp -d -p .); echo 42 > $d/total; gzip $d/total; mv $d/total.gz .; rmdir $d", True),
        ("srun sh -c 'echo 42 > total'", True),
        ("cat state; echo 42 > total; echo $(($(cat count) + 1)) > count", True),
        ("[ -e cache ] || echo x > cache; sleep 60; seq 42 > total; echo > left.$RANDOM", True),
        ("echo receipt $RANDOM >> bill", True),
        ("touch sent.$SLURM_JOB_ID", True),
        ("mkdir -p out; touch out/done; echo 42 > out/total", True),
        ("grep -q paid bill && echo was paid >> log || { echo paid >> bill; echo pays >> log; }", False),
        ("[ -e done ] && echo found done >> log || { echo charged >> log; touch done; }", False),
        ("echo 42 > total; wc -l log; echo ran >> log", True),
        ("echo nothing but words", False),
        (f"[ -e total ] && exit; {WORK}", False),
        (f"echo begins >> log; [ -e total ] && exit; {WORK}", False),
        (f"[ -e total ] && echo found >> log || {{ {WORK}; }}; echo ok > status", False),
        ("[ -e part ] || { sleep 60; seq 99 > part; }; wc -l < part > total", False),
        (f"echo $HOSTNAME > who.$SLURM_JOB_ID; mkdir lock || exit 0; {WORK}", False),
    ],
)
def test_a_job_that_is_submitted_twice(tmp_path, job, is_duplicate):
    (tmp_path / "job.sh").write_text(f"#!/bin/bash\n{job}\n")
    script = f"sbatch job.sh || {{ sleep 100; sbatch -J again job.sh; }}\n{WAIT}"
    system = {"outputs": ["total"]} if "left" in job else {}
    run, _ = run_workflow(tmp_path, script, system=system, faults=LOST_REPLY)
    assert run.violated == ["no-duplicates"] * is_duplicate and not run.inconclusive


@pytest.mark.parametrize(
    "write",
    [
        "seq $1 $2 >> rows",
        "echo $(($2 - $1 + 1)) >> counts",
        "echo $(($2 - $1 + 1)) > count.$SLURM_JOB_ID",
        "seq $1 $2 > rows.$1",
        "(echo n; seq $1 $2) > rows.$SLURM_JOB_ID",
    ],
)
def test_a_failed_chunk_that_is_redone_in_halves_is_no_duplicate(tmp_path, write):
    (tmp_path / "job.sh").write_text(
        f"#!/bin/bash\n{write}; echo chunk $1 is done >> log; echo $1 > latest\n"
    )
    script = "do_() { sbatch --wait job.sh $@; }; do_ 1 4 || { do_ 1 2; do_ 3 4; }; do_ 5 8"
    assert run_workflow(tmp_path, script, faults=FIRST_FAILS)[0].verdict == "pass"


def test_a_chain_that_goes_by_its_markers_is_no_duplicate(tmp_path):
    (tmp_path / "link.sh").write_text(
        "#!/bin/bash\necho a link >> log\n"
        "for n in 1 2 3 4; do [ -e done.$n ] || [ $SECONDS -ge 200 ] || { sleep 100; touch done.$n; }; done\n"
    )
    slow = {"f": fault("file.write", "delay", by=150, paths=["log"], nth=[1])}
    run, _ = run_workflow(tmp_path, "until [ -e done.4 ]; do sbatch -W link.sh; done", faults=slow)
    assert (run.verdict, run.metrics["jobs"]) == ("pass", 3)


def test_a_later_stage_that_runs_twice_is_a_duplicate(tmp_path):
    script = f"""
        sbatch --wait --wrap 'echo one >> log; seq 3 > part.1'
        until sbatch --wrap 'echo two >> log; sort -r part.1 > part.2'; do sleep 9; done; {WAIT}
    """
    run, _ = run_workflow(tmp_path, script, faults={"f": LOST_REPLY["f"] | {"nth": [2]}})
    assert "job 1002 (wrap), job 1003 (wrap)" in run.evidence["no-duplicates"]


def test_a_damaged_copy_that_is_made_again_is_no_duplicate(tmp_path):
    script = "seq 99 > in; until cmp in out; do sbatch --wait --wrap 'cp in out'; done"
    cut = {"f": fault("file.write", "truncate", silent=True, paths=["out"], nth=[1])}
    assert run_workflow(tmp_path, script, system={"outputs": ["out"]}, faults=cut)[0].verdict == "pass"


@pytest.mark.parametrize(
    ("job", "violated"), [("date > status", []), ("echo $(($(cat paid) + 1)) > paid", ["no-duplicates"])]
)
def test_a_poll_may_run_more_often_unless_it_adds_up(tmp_path, job, violated):
    script = f"""
        sbatch --wrap 'sleep 2000; echo 42 > total'
        until [ -e total ]; do sbatch --wait --wrap '{job}'; sleep 900; done
    """
    assert run_workflow(tmp_path, script, faults=SLOW)[0].violated == violated


def test_a_monitor_that_submits_itself_may_run_more_often(tmp_path):
    (tmp_path / "look.sh").write_text(
        "#!/bin/bash\necho ok > seen; sleep 900; [ -e total ] || sbatch look.sh\n"
    )
    script = f"sbatch --wrap 'sleep 2000; echo 42 > total'; sbatch look.sh; {WAIT}"
    assert run_workflow(tmp_path, script, faults=SLOW)[0].verdict == "pass"


@pytest.mark.parametrize(
    ("script", "faults", "words"),
    [
        ('id=$(sbatch --parsable -W --wrap true) || id=9; sbatch --wrap "echo $id"', FIRST_FAILS, None),
        (
            "for n in 1 2 3 4; do sbatch --wrap \"echo $n\"; sleep 5; done; sbatch --wrap 'sleep 9'",
            SLOW,
            None,
        ),
        ("sbatch -W --wrap true; sbatch --hold --wrap true", SLOW, None),
        ("sbatch --wrap 'sleep 9' || sbatch --wrap 'sleep 9'", LOST_REPLY, "job 1002 (wrap) is left behind"),
        (
            "sbatch -J work --wrap 'sleep 9'; squeue; sleep 60\n"
            '[ "$(squeue -h)" ] || sbatch -J tidy --wrap true',
            SLOW,
            "job 1001 (work) is left behind",
        ),
        ("sbatch --wrap 'sleep 600'; sleep 700; sbatch --wrap true", SLOW, "job 1001 (wrap) is left behind"),
        ("sbatch --wrap true; sbatch -d afternotok:1001 --wrap true", SLOW, "can never start"),
        ("sbatch --wrap 'sleep 9'", {"f": fault("job", "hang")}, "still in the queue"),
    ],
)
def test_jobs_left_behind_are_set_beside_the_baselines(tmp_path, script, faults, words):
    run, _ = run_workflow(tmp_path, script, faults=faults)
    assert words in run.evidence["no-leaks"] if words else run.verdict == "pass"


POLL = "exec 9<> <(:); until [ -e total ]; do read -t 20 -u 9; done; true"


def test_a_job_that_sleeps_for_days_is_no_hang(tmp_path):
    run, _ = run_workflow(tmp_path, f"sbatch --wrap 'sleep 3d; touch total'; {POLL}")
    assert run.verdict == "pass" and run.metrics["makespan_s"] > 3 * 86_400


def test_a_baseline_whose_job_may_still_be_at_work_is_inconclusive(tmp_path):
    run, _ = run_workflow(
        tmp_path,
        f"sbatch --wrap 'while sleep 5h; do :; done'; {POLL}",
        faults={"f": fault("command.sinfo", "fail")},
    )
    assert run.verdict == "inconclusive" and "give the job a --time" in run.inconclusive


def test_real_time_that_runs_out_is_no_verdict(tmp_path):
    run, _ = run_workflow(tmp_path, POLL.replace("20", "0.001"), system={"watchdog": "0.2s"})
    assert (run.verdict, run.violated) == ("inconclusive", [])
    assert "of virtual time when 0.2s of real time ran out" in run.inconclusive


def test_the_last_words_are_quoted_once(tmp_path):
    script = "sbatch --wait --wrap 'echo 42 > total' || echo ignored >&2; exit ${CODE:-0}"
    for ending in ("0", "$(test -e total; echo $?)"):
        system = {"outputs": ["total"]}
        run, _ = run_workflow(
            tmp_path, script.replace("${CODE:-0}", ending), system=system, faults=FIRST_FAILS
        )
        assert len(run.violated) == 2 and "".join(run.evidence.values()).count("| ignored") == 1


def test_files_in_a_job_s_local_folder_do_not_hide_a_duplicate(tmp_path):
    job = "echo part > $SLURM_TMPDIR/part; cat $SLURM_TMPDIR/part >> ledger"
    script = f"sbatch -W --wrap '{job}' || sbatch -W --wrap '{job}'"
    faults = {"f": fault("job", "fail", items=[0], after_effect=True)}
    assert run_workflow(tmp_path, script, faults=faults)[0].violated == ["no-duplicates"]
