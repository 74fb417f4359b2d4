"""The other schedulers' and tools' logs, and what a log says besides a workload."""

import json

import numpy as np
import pytest
from workloads.samples import CSV, NEXTFLOW, PBS, SACCT, fields, read, refusal, seconds

from chaos._workloads import files
from chaos._workloads.roles import Role

NINE = 1_706_691_600  # 2024-01-31T09:00:00Z


def saved(folder, text):
    (folder / "log").write_text(text, "utf-8")
    return folder / "log"


def slurm_json(is_new):
    """The jobs of SACCT, as Slurm 22.05 or 24.11 lays them out."""

    def number(value, infinite=False):
        return {"set": value is not None, "infinite": infinite, "number": value or 0} if is_new else value

    def job(job_id, array, submit_s, elapsed_s, limit_min, cpus, state):
        return {
            "job_id": job_id,
            "array": {"job_id": 102 if array else 0, "task_id": number(array if array != "11-20" else None)}
            | {"task": array if array == "11-20" else ""},
            "state": {"current": [state] if is_new else state, "reason": "None"},
            "time": {"submission": NINE + submit_s, "elapsed": elapsed_s, "limit": number(limit_min)},
            "required": {"CPUs": cpus},
            "tres": {"allocated": [{"type": "cpu", "name": "" if is_new else None, "count": cpus}]},
            "steps": [{"time": {"elapsed": 5}}],
        }

    jobs = [
        job(101, None, 0, 3600, 120, 8, "COMPLETED"),
        job(105, 10, 1800, 86_420, 1440, 1, "TIMEOUT"),
        job(104, 9, 1800, 90, None, 1, "CANCELLED"),
        job(102, "11-20", 1800, 0, 1440, 1, "PENDING"),
        job(103, None, 82_800, 600, None, 4, "RUNNING"),
    ]
    return json.dumps({"meta": {}, "jobs": jobs}, indent=1) + "\n"


@pytest.mark.parametrize("is_new", [False, True])
@pytest.mark.parametrize("above", ["", "$ sacct --json\n"])
def test_json_reads_as_the_text_does(tmp_path, is_new, above):
    expected = fields(read(tmp_path, SACCT))
    del expected["left_out"]["a step of a job, not a job"]
    assert fields(read(tmp_path, above + slurm_json(is_new))) == expected


def test_json_that_is_wrong(tmp_path):
    assert "cut off" in refusal(tmp_path, slurm_json(True)[:-40])
    assert "jobs[0]: time.elapsed is 'soon'" in refusal(tmp_path, slurm_json(True).replace("3600", '"soon"'))
    assert "squeue --json" in refusal(tmp_path, '{"jobs": [{"job_id": 1, "job_state": "RUNNING"}]}')


def test_pbs(tmp_path):
    workload = read(tmp_path, PBS)
    assert (workload.ids, workload.size.tolist()) == (["7", "8_2"], [4, 20])
    assert (seconds(workload.submit_ns), seconds(workload.duration_ns)) == ([0, 60], [3600, 90])
    assert seconds(workload.estimate_ns) == [360_000, 90]
    log = workload.log
    assert (log.state().names, log.elapsed_s()[0]) == (["REQUEUED", "COMPLETED", "FAILED"], 1740)
    assert (log.memory_bytes()[1], log.node_list().names[1]) == (2**31, "n1,n2")
    assert "cut off" in refusal(tmp_path, PBS[:-4])


def test_nextflow(tmp_path):
    workload = read(tmp_path, NEXTFLOW)
    assert (workload.ids, seconds(workload.duration_ns)) == ([2, 3], [3723, 0.45])
    assert (seconds(workload.submit_ns), workload.size.tolist()) == ([0, 0.75], [4, 2])
    assert workload.left_out == {"cached from an earlier run": 1, "no duration": 1}


def test_nextflow_raw_is_in_milliseconds(tmp_path):
    workload = read(tmp_path, f"hash\tsubmit\trealtime\na\t{NINE}000\t1500\nb\t{NINE + 2}000\t20\n")
    assert (seconds(workload.submit_ns), seconds(workload.duration_ns)) == ([0, 2], [1.5, 0.02])


def test_nextflow_without_realtime(tmp_path):
    text = "task_id\thash\tnative_id\tduration\n1\ta\t7\t3m\n"
    assert "includes the wait" in refusal(tmp_path, text)
    assert seconds(read(tmp_path, text, columns={"duration": "duration"}).duration_ns) == [180]


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ('"JOB_FINISH" "10.1" 1735722180 501 "a;b;job name"\n', "LSF"),
        ("all.q:n1:users:me:fit:12:sge:0:1706691600:1706691660:1706691700" + ":0" * 34 + "\n", "Grid Engine"),
        ("ClusterId = 12\nQDate = 1706691600\n", "HTCondor"),
        ("JobId=12 UserId=me(1000) Name=fit JobState=COMPLETED\n", "job completion log"),
        ("  JOBID PARTITION NAME USER ST TIME NODES\n 12 main fit me R 1:00 1\n", "squeue"),
    ],
)
def test_formats_that_are_named_and_not_read(tmp_path, text, name):
    assert name in (cause := refusal(tmp_path, text)) and "does not read" in cause


def test_a_log_has_every_attempt(tmp_path):
    text = """\
JobID|Start|End|State|NodeList|AllocTRES|Priority
1|2024-01-31T09:00:00|2024-01-31T10:00:00|NODE_FAIL|n[1-2]|cpu=8,gres/gpu:a=2,gres/gpu=2,mem=1.5G,node=2|9
1.batch|2024-01-31T09:00:00|2024-01-31T10:00:00|CANCELLED|n1|cpu=4|
2|None|Unknown|PD|None assigned||3
1|2024-01-31T10:00:00|2024-01-31T10:30:00|CANCELLED by 7|n3|cpu=8,mem=100M,node=1|9
"""
    log = files.read_log(saved(tmp_path, text))
    assert (log.ids.cells(), log.last().tolist(), log.place(2)) == (
        ["1", "2", "1"],
        [False, True, True],
        "line 5",
    )
    assert (log.state().names, log.node_list().names) == (
        ["NODE_FAIL", "PENDING", "CANCELLED"],
        ["n[1-2]", "", "n3"],
    )
    found = [log.times()[1] - NINE, log.elapsed_s(), log.nodes(), log.gpus(), log.memory_bytes() / 2**20]
    nan = np.nan
    np.testing.assert_equal(
        found, [[0, nan, 3600], [3600, nan, 1800], [2, nan, 1], [2, nan, 0], [1536, nan, 100]]
    )
    with pytest.raises(files.NotAJobLog):
        files.read_log(saved(tmp_path, CSV))


def test_memory_for_a_node_or_a_processor(tmp_path):
    log = files.read_log(
        saved(tmp_path, "JobID|Elapsed|NCPUS|NNodes|ReqMem\n1|5|8|2|3Gn\n2|5|8|2|3Gc\n3|5|8|2|3G\n")
    )
    assert (log.memory_bytes() / 2**30).tolist() == [6, 24, 3]


def test_items_know_their_rows_in_the_log(tmp_path):
    workload = files.fitting(
        read(tmp_path, "id,submit,duration,size,priority\na,9,1,1,1\nb,5,1,8,2\nc,0,1,1,3\n"), 4
    )
    assert (workload.ids, workload.log.priority()[workload.rows].tolist()) == (["c", "a"], [3, 1])


def test_any_table(tmp_path):
    roles = {"node": Role("node host", required=True), "start": Role("start", timed=True)}
    table = files.read_table(
        saved(tmp_path, "Outages\n\nHost;Start (days);why\nn1;1,5;fan\nn2;;fan\n"), roles
    )
    (start_s,), is_calendar = table.times("start")
    assert (table["node"].cells(), table["node"].place(1), is_calendar) == (["n1", "n2"], "line 5", False)
    np.testing.assert_equal(start_s, [129_600, np.nan])


@pytest.mark.parametrize("hosts", ["a/0*4+b/0*2", "a/0-2,7+b/0-1", "a/3+a/2+a/1+a/0+b/1+b/0"])
def test_pbs_counts_the_processors_that_a_job_was_given(tmp_path, hosts):
    values = f"ctime=1706691600 exec_host={hosts} Resource_List.nodect=2 resources_used.walltime=01:00:00"
    assert read(tmp_path, f"01/31/2024 10:40:00;E;7.head;{values}\n").size.tolist() == [6]


def test_nextflow_with_few_fields(tmp_path):
    assert seconds(read(tmp_path, "name\tduration\trealtime\t%cpu\na\t9000\t1500\t99\n").duration_ns) == [1.5]


def test_a_total_below_a_nextflow_trace(tmp_path):
    text = "task_id,hash,realtime\n1,ab/01,1000\n2,ab/02,2500\nTotal,,3500\n"
    assert seconds(read(tmp_path, text).duration_ns) == [1, 2.5]


@pytest.mark.parametrize("unset", [None, {"set": False, "infinite": False, "number": 0}])
def test_a_job_that_is_its_own_array_without_tasks_is_a_plain_job(tmp_path, unset):
    document = json.loads(slurm_json(is_new=unset is not None))
    document["jobs"][0]["array"] = {"job_id": 101, "task_id": unset, "task": ""}
    assert "101" in list(read(tmp_path, json.dumps(document)).ids)


def pbs_end(job, more, kind="E"):
    times = "ctime=1741942800 start=1741942800 end=1741946400 resources_used.walltime=01:00:00"
    return f"03/14/2025 10:00:00;{kind};{job}.srv;{more} {times}\n"


def test_pbs_records_of_suspending_and_resuming_lose_no_job(tmp_path):
    events = "03/14/2025 09:10:00;z;1.srv;resources_used.walltime=00:10:00\n03/14/2025 09:20:00;r;1.srv;\n"
    workload = read(tmp_path, events + pbs_end(1, "", kind="e") + pbs_end(1, "") + pbs_end(2, ""))
    assert (list(workload.ids), seconds(workload.duration_ns)) == ([1, 2], [3600, 3600])


@pytest.mark.parametrize(
    "more",
    [
        "exec_host=n02/0-27 Resource_List.nodect=1:ppn=28",
        "Resource_List.nodect=2:ppn=14",
        "exec_host=n02/0*28 Resource_List.ncpus=all",
    ],
)
def test_an_odd_count_hides_no_good_one(tmp_path, more):
    assert list(read(tmp_path, pbs_end(1, more)).size) == [28]


def test_pbs_says_when_a_node_was_lost(tmp_path):
    text = (
        pbs_end(1, "Exit_status=-14", kind="R") + pbs_end(1, "Exit_status=0") + pbs_end(2, "Exit_status=-20")
    )
    states = files.read_log(saved(tmp_path, text)).state()
    assert [states.names[code] for code in states.codes] == ["NODE_FAIL", "COMPLETED", "NODE_FAIL"]


SCRIPT = "srun bash -c for i in 1 2\ndo echo $i | wc\n\ndone"


@pytest.mark.parametrize(
    "text",
    [
        f"JobID|Elapsed|SubmitLine|NCPUS\n21|10:00|sbatch|4\n21.0|09:00|{SCRIPT}|4\n22|20:00|{SCRIPT}|2\n",
        f"JobID|Elapsed|NCPUS|SubmitLine\n21|10:00|4|{SCRIPT}\n22|20:00|2|{SCRIPT}\n",
        "JobID|Comment|Elapsed|NCPUS|\n21|one\ntwo|10:00|4|\n22||20:00|2|\n",
    ],
)
def test_free_text_may_hold_line_breaks(tmp_path, text):
    workload = read(tmp_path, text)
    assert (seconds(workload.duration_ns), list(workload.size)) == ([600, 1200], [4, 2])


def test_a_row_that_is_cut_short_does_not_swallow_the_next(tmp_path):
    text = "JobID|Elapsed|SubmitLine|NCPUS\n20|10:00|sbatch|4\n21|10:00|sbat\n22|20:00|sbatch|2\n"
    assert "line 3" in refusal(tmp_path, text)
