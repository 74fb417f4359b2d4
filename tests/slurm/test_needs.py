"""Durations and memory for each job, running out of memory, faults at steps, and where the hours go."""

import json
import re

import pytest
from programs import fault
from workflows import needs_supervisor, run_workflow

import chaos
from chaos._errors import InputError

pytestmark = needs_supervisor
_ELAPSED = "; sacct -nPX -o jobname,elapsed"


def lines_of(folder, script, **sections):
    return run_workflow(folder, script, **sections)[1].splitlines()


def test_a_job_lasts_as_the_first_pattern_on_its_name_or_comment_says(tmp_path):
    jobs = {"Align*": {"duration": "3h"}, "*ign*": {"duration": "7m"}, "qc[1]": {"duration": "2m"}}
    script = """for name in Align1 align1 'qc[1]' other; do sbatch -QW -J "$name" --wrap true; done
        sbatch -QW -J 0b5f --comment Align2 --wrap true"""
    assert lines_of(tmp_path, script + _ELAPSED, workload={"duration": "1m", "jobs": jobs}) == [
        "Align1|03:00:00",
        "align1|00:07:00",
        "qc[1]|00:02:00",
        "other|00:01:00",
        "0b5f|03:00:00",
    ]


def test_a_mistake_in_a_pattern_s_table_names_its_place(tmp_path):
    with pytest.raises(InputError, match=r"workload.jobs.a.memroy: .*did you mean 'memory'"):
        run_workflow(tmp_path, "true", workload={"jobs": {"a": {"memroy": "1GB"}}})


def _json_job(number, name, comment, elapsed_s, peak):
    step = {"tres": {"requested": {"max": [{"type": "mem", "count": peak}]}}}
    times = {"submission": 1_700_000_000, "elapsed": elapsed_s}
    return {"job_id": number, "name": name, "comment": {"job": comment}, "time": times, "steps": [step]} | {
        "state": {"current": ["COMPLETED"]},
        "required": {"CPUs": 1},
    }


_EARLIER_RUNS = {
    "sacct": """JobID|JobName|Comment|Elapsed|State|MaxRSS
7|x1|qc|00:00:09|FAILED|
7.batch|batch||00:00:09|FAILED|9G
8|x2|qc|00:03:00|COMPLETED|
8.batch|batch||00:03:00|COMPLETED|100M
8.0|python||00:03:00|COMPLETED|300M
9|ALIGN (a)||03:00:00|COMPLETED|
9.batch|batch||03:00:00|COMPLETED|2G
""",
    "json": json.dumps(
        {"jobs": [_json_job(8, "x2", "qc", 180, 300 << 20), _json_job(9, "ALIGN (a)", "", 10_800, 2 << 30)]}
    ),
    "nextflow": "task_id\thash\tname\tstatus\trealtime\tpeak_rss\n"
    "1\tab/1\tALIGN (a)\tCOMPLETED\t3h\t2 GB\n2\tcd/2\tqc\tCOMPLETED\t3m\t300 MB\n",
    "csv": "id,duration,peak_rss\nqc,3m,300M\nALIGN (a),3h,2G\n",
}


@pytest.mark.parametrize("format_", _EARLIER_RUNS)
def test_a_job_takes_the_duration_and_memory_that_its_name_had_in_an_earlier_run(tmp_path, format_):
    (tmp_path / "earlier").write_text(_EARLIER_RUNS[format_])
    script = """sbatch -QW -J y9 --comment qc --wrap true; sbatch -QW -J 'nf-ALIGN_(a)' --wrap true
        sacct -nP -o elapsed,maxrss"""
    run, printed = run_workflow(tmp_path, script, workload={"file": str(tmp_path / "earlier")})
    assert printed.split() == ["00:03:00|", "00:03:00|300M", "03:00:00|", "03:00:00|2G"]
    assert "in order" not in run.origin


def test_a_task_with_another_input_takes_after_its_process_and_a_stranger_is_pointed_out(tmp_path):
    (tmp_path / "trace.txt").write_text(_EARLIER_RUNS["nextflow"])
    script = "sbatch -QW -J 'nf-ALIGN_(z)' --wrap true; sbatch -QW -J new --wrap true" + _ELAPSED
    run, printed = run_workflow(tmp_path, script, workload={"file": str(tmp_path / "trace.txt")})
    assert printed.split()[0] == "nf-ALIGN_(z)|03:00:00"
    assert "jobs that workload.file does not name took its durations in order" in run.origin


_SHOW_ALL = """sbatch -QW -o log --mem=1G --wrap 'echo ran'; echo "sbatch $?"; cat log
    sacct -nP -o jobid,state,exitcode; squeue -ht all -o '%T %t %R'
    scontrol show job 1001 | grep -oE '(JobState|Reason|ExitCode)=\\S+'
    sacct -nX -s OOM -S now-1day -E now -o state; squeue --json -t all | grep -c OUT_OF_MEMORY"""


@pytest.mark.parametrize(
    "cause",
    [
        {"workload": {"duration": "1h", "jobs": {"*": {"memory": "1025MiB"}}}},
        {"faults": {"oom": fault("job", "out-of-memory", items=["wr*"])}},
    ],
    ids=["need", "fault"],
)
def test_a_job_that_runs_out_of_memory_shows_alike_in_every_command(tmp_path, cause):
    assert [line.strip() for line in lines_of(tmp_path, _SHOW_ALL, **cause)] == [
        "sbatch 1",
        "slurmstepd-node001: error: Detected 1 oom_kill event in StepId=1001.batch. "
        "Some of the step tasks have been OOM Killed.",
        "1001|OUT_OF_MEMORY|0:125",
        "1001.batch|OUT_OF_MEMORY|0:125",
        "OUT_OF_MEMORY OOM (OutOfMemory)",
        "JobState=OUT_OF_MEMORY",
        "Reason=OutOfMemory",
        "ExitCode=0:125",
        "OUT_OF_ME+",
        "1",
    ]


@pytest.mark.parametrize(
    ("asked", "end"),
    [
        ("--mem=1G", "COMPLETED|1G"),
        ("--mem=1023", "OUT_OF_MEMORY|1023M"),
        ("--mem-per-cpu=256 -c4", "COMPLETED|1G"),
        ("--mem-per-cpu=256 -c3", "OUT_OF_MEMORY|768M"),
        ("", "COMPLETED|1G"),
    ],
)
def test_a_job_needs_no_more_than_it_asks_for(tmp_path, asked, end):
    script = f"sbatch -QW {asked} --wrap true; srun -Q {asked} true 2>/dev/null; sacct -nP -o state,maxrss"
    found = lines_of(tmp_path, script, workload={"jobs": {"*": {"memory": "1GiB"}}})
    assert found == [end.partition("|")[0] + "|", end] * 2


_TWO_STEPS = """sbatch -QW -J two -o log --wrap 'for i in 0 1; do
    srun sh -c "sleep 60; echo did"; echo "srun $?"; done'
    cat log; sacct -nP -j 1001.0,1001.1 -o state,exitcode,elapsedraw"""
_OOM = [
    "slurmstepd-node001: error: Detected 1 oom_kill event in StepId=1001.0. "
    "Some of the step tasks have been OOM Killed.",
    "srun: error: node001: task 0: Out Of Memory",
    "srun 1",
]
_FAILED = ["srun: error: node001: task 0: Exited with exit code 1", "srun 1"]


@pytest.mark.parametrize(
    ("effect", "keys", "printed", "row"),
    [
        ("out-of-memory", {}, _OOM, "OUT_OF_MEMORY|0:125|0"),
        ("out-of-memory", {"into": "20s"}, _OOM, "OUT_OF_MEMORY|0:125|20"),
        ("out-of-memory", {"into": "1h"}, ["did", *_OOM], "OUT_OF_MEMORY|0:125|60"),
        ("fail", {"message": "no input"}, ["no input", *_FAILED], "FAILED|1:0|0"),
        ("fail", {"after_effect": True}, ["did", *_FAILED], "FAILED|1:0|60"),
        ("fail", {"silent": True}, ["srun 0"], "COMPLETED|0:0|0"),
        ("delay", {"by": "30s"}, ["did", "srun 0"], "COMPLETED|0:0|90"),
        ("delay", {"by": "30s", "after_effect": True}, ["did", "srun 0"], "COMPLETED|0:0|90"),
    ],
)
def test_a_fault_at_step_hits_one_srun_and_its_job_goes_on(tmp_path, effect, keys, printed, row):
    faults = {"first": fault("step", effect, items=["tw?"], attempts=[1], nth=[1], **keys)}
    assert lines_of(tmp_path, _TWO_STEPS, faults=faults) == [
        *printed,
        "did",
        "srun 0",
        row,
        "COMPLETED|0:0|60",
    ]


@pytest.mark.parametrize("keys", [{}, {"into": "10s"}, {"after_effect": True}])
def test_a_hung_step_lasts_until_its_job_s_limit(tmp_path, keys):
    script = "sbatch -QW -t 5 -o /dev/null --wrap 'srun sleep 60'; sacct -nPX -o state,elapsed"
    assert lines_of(tmp_path, script, faults={"f": fault("step", "hang", **keys)}) == ["TIMEOUT|00:05:00"]


def test_the_attempts_of_a_step_are_those_of_its_job(tmp_path):
    script = """sbatch -QW -o log --open-mode=a --wrap 'srun true 2>/dev/null; echo $?
        [ "$SLURM_RESTART_COUNT" ] || { scontrol requeue $SLURM_JOB_ID; sleep 9; }'; grep -v CANCELLED log"""
    assert lines_of(tmp_path, script, faults={"f": fault("step", "fail", attempts=[2])})[::-1][0] == "1"
    assert (tmp_path / "log.txt").read_text().startswith("0\n")


def test_the_message_of_a_job_that_fails_is_in_its_log(tmp_path):
    faults = {"f": fault("job", "fail", message="Segmentation fault")}
    assert lines_of(tmp_path, "sbatch -QW -o log --wrap true; cat log", faults=faults) == [
        "Segmentation fault"
    ]


def test_a_warning_comes_first_and_on_standard_error_and_beside_other_faults(tmp_path):
    faults = {
        "a": fault("command.sbatch", "warn", message="sbatch: a notice"),
        "b": fault("command.sbatch", "delay", by="1m"),
    }
    script = "sbatch --parsable --wrap true 2>&1; sbatch --parsable --wrap true 2>/dev/null; echo $? $SECONDS"
    assert lines_of(tmp_path, script, faults=faults) == ["sbatch: a notice", "1001", "1002", "0 120"]


def test_the_hours_are_useful_or_redone_and_have_a_price(tmp_path):
    script = "sbatch -QW -J a -c 8 --wrap true; sbatch -QW -J b -c 2 --wrap true"
    faults = {
        "lost": fault("job", "preempt", items=["a"], attempts=[1], into="30m"),
        "slow": fault("job", "delay", items=["b"], by="3h"),
    }
    run, _ = run_workflow(tmp_path, script, system={"price": 0.5}, workload={"duration": "2h"}, faults=faults)
    hours = [run.metrics[name] for name in ("useful_hours", "redone_hours", "cost", "lost_cost")]
    assert hours == pytest.approx([8 * 2 + 2 * 2, 8 * 0.5 + 2 * 3, 0.5 * 30, 0.5 * 10], abs=0.01)


def test_a_start_delay_that_is_a_distribution_varies_by_job_and_by_seed(tmp_path):
    script = "for i in 1 2 3 4 5 6; do sbatch -Q --wrap true; done; sleep 99; sacct -nPX -o planned"
    system = {"start_delay": {"dist": "uniform", "min": "10s", "max": "50s"}}
    waits = [
        [int(wait) for wait in re.findall(r"(\d\d)\n", run_workflow(tmp_path, script, seed, system)[1])]
        for seed in (0, 0, 1)
    ]
    assert waits[0] == waits[1] != waits[2]
    assert len(set(waits[0])) > 3
    assert all(10 <= wait <= 50 for wait in waits[0] + waits[2])


def test_a_key_that_its_effect_does_not_use_is_an_error_unless_it_is_inherited(tmp_path):
    text = """schema = 1
        system = { kind = "workflow", run = "true" }
        faults.f = { site = "command.sbatch", effect = "%s", message = "busy" }
        variants.slow.faults.f = { effect = "delay", by = "1m" }
        variants.plain = {}"""
    (tmp_path / "s.toml").write_text(text % "fail")
    assert chaos.load(tmp_path / "s.toml").variant("slow").plan.faults[0].values["effect"] == "delay"
    (tmp_path / "s.toml").write_text(text % "hang")
    with pytest.raises(
        InputError, match=r"faults.f.message: means nothing with hang; it goes with fail, .*warn"
    ):
        chaos.load(tmp_path / "s.toml")


def test_items_have_each_job_s_id_name_and_size(tmp_path):
    line = "sbatch -QW -J a --comment c -c 8 --wrap true; sbatch -QW -J b -a 3-4 --wrap true"
    (tmp_path / "s.toml").write_text(f'schema = 1\nsystem = {{ kind = "workflow", run = "{line}" }}')
    items = chaos.run(tmp_path / "s.toml", jobs=1).items
    assert list(zip(*(items[name] for name in ("job_id", "name", "comment", "size")), strict=True)) == [
        ("1001", "a", "c", 8),
        ("1002_3", "b", "", 1),
        ("1002_4", "b", "", 1),
    ]
