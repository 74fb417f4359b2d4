"""Other people's files, against the values published beside them."""

import re
from graphlib import TopologicalSorter
from pathlib import Path

import pytest
from workloads.samples import S, check, fields, parents_by_id

from chaos._workloads import files

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"
pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason="needs the workload files in ../shared/data")


def read(pattern, **options):
    (path,) = DATA.glob(pattern)
    workload = files.read(path, **options)
    check(workload)
    return workload


@pytest.mark.parametrize(
    ("log", "processors", "kept", "rows"),
    [("KTH", 100, 28_481, 28_489), ("HPC2N", 240, 3_145, 3_170), ("NASA", 128, 18_066, 18_239)],
)
def test_swf(log, processors, kept, rows):
    workload = files.fitting(read(f"swf/{log}*"), processors)
    assert (workload.processors, len(workload)) == (processors, kept)
    assert sum(workload.left_out.values()) == rows - kept


@pytest.mark.parametrize(
    ("name", "tasks", "edges", "total_s", "critical_s"),
    [
        ("srasearch*1.2", 22, 30, 6996.779, 1005.858),
        ("srasearch*1.5", 22, 30, 6996.779, 1005.858),
        ("1000genome*", 52, 76, 2771.295, 204.686),
        ("blast*", 43, 120, 382.913, 10.413),
        ("montage*", 58, 114, 221.726, 21.385),
        ("bacass*", 11, 14, 3961.870, 2150.000),
    ],
)
def test_wfformat(name, tasks, edges, total_s, critical_s):
    workload = read(f"wfformat/{name}.json")
    graph, end_s = parents_by_id(workload), {}
    for task in TopologicalSorter(graph).static_order():
        start_s = max((end_s[parent] for parent in graph[task]), default=0)
        end_s[task] = start_s + workload.duration_ns[workload.ids.index(task)] / S
    assert (len(workload), len(workload.parents)) == (tasks, edges)
    assert workload.duration_ns.sum() / S == pytest.approx(total_s, abs=5e-4)
    assert max(end_s.values()) == pytest.approx(critical_s, abs=5e-4)


def test_two_versions_of_one_run_agree():
    assert fields(read("wfformat/srasearch*1.2.json")) == fields(read("wfformat/srasearch*1.5.json"))


def headerless(name):
    columns = re.search(rf"^\| {name} .* (\S+) \|$", (DATA / "README.md").read_text("utf-8"), re.MULTILINE)[1]
    workload = read(f"sacct/{name}*", columns=columns.split(","))
    steps = workload.left_out.get("a step of a job, not a job", 0)
    return workload, len(workload) + sum(workload.left_out.values()) - steps


def test_sacct_with_a_header():
    workload = read("sacct/slurm2sql*")
    assert workload.duration_ns.tolist() == [(3 * 3600 + 33 * 60 + 25) * S, 17 * S]
    assert workload.left_out == {"a step of a job, not a job": 3}


def test_sacct_without_a_header():
    workload, job_rows = headerless("sonar-2025")
    assert (job_rows, workload.left_out["still running"], workload.left_out["never started"]) == (122, 32, 31)
    assert len(workload) + workload.left_out["no positive runtime"] == 49 + 5 + 3 + 2


def test_sacct_odd_rows():
    workload, job_rows = headerless("xdmod-edge-cases")
    assert (job_rows, workload.ids) == (14, ["4103947", "4103947_100", "4107166", "4107219"])


def test_sacct_custom_delimiter():
    workload, job_rows = headerless("jobinfo-custom-delimiter")
    assert (job_rows, workload.left_out["a job that has a later row"]) == (37, 37 - 20)
