"""Files whose columns have other tools' names, or none."""

import pytest
from workloads.samples import S

import chaos
from chaos._workloads import files

REQUESTS = "gmt_create,outcome,exec_time_seconds,tenant\n"
REQUESTS += "2024-01-01 00:00:00,ok,30,a\n2024-01-01 00:01:40,ok,50,b\n"
SACCT_COLUMNS = "JobID,a,Submit,Start,End,Elapsed,State,NCPUS"
SACCT = (
    "7|x|2024-01-01T00:00:00|2024-01-01T00:00:00|2024-01-01T00:00:30|00:00:30|COMPLETED|2\n"
    "8|y|2024-01-01T00:01:40|2024-01-01T00:01:40|2024-01-01T00:02:30|00:00:50|COMPLETED|4\n"
)


def read(folder, text, columns):
    (folder / "jobs.txt").write_text(text)
    return files.read(folder / "jobs.txt", columns=columns)


@pytest.mark.parametrize(
    ("text", "columns", "sizes"),
    [
        ("job_id,num_gpu,submit_time,duration\n1,2,0,30\n2,4,100,50\n", None, [2, 4]),
        (REQUESTS, {"duration": "exec_time_seconds", "submit": "gmt_create"}, None),
        (SACCT, SACCT_COLUMNS, [2, 4]),
    ],
)
def test_the_same_two_jobs_in_many_forms(tmp_path, text, columns, sizes):
    workload = read(tmp_path, text, columns)
    assert (workload.submit_ns.tolist(), workload.duration_ns.tolist()) == ([0, 100 * S], [30 * S, 50 * S])
    assert (None if workload.size is None else workload.size.tolist()) == sizes


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (REQUESTS, 'outcome, exec_time_seconds, tenant.*duration = "exec_time'),
        (
            "JobName|Partition|AllocCPUS|State|ExitCode\nx|batch|2|COMPLETED|0:0\n",
            "no JobID column, and no Elapsed",
        ),
        (SACCT, "looks like sacct output.*all 8"),
    ],
)
def test_the_error_names_the_true_cause(tmp_path, text, cause):
    with pytest.raises(chaos.InputError, match=cause):
        read(tmp_path, text, None)
