"""Small workload files of our own, and what must hold of anything that is read."""

import json
from graphlib import TopologicalSorter

import msgspec
import numpy as np
import pytest

from chaos import _limits
from chaos._errors import InputError
from chaos._workloads import files

S = 10**9

SWF = """\
; Version: 2.2
; Computer: a small café cluster
; MaxNodes: 4
; MaxProcs: 8
 1   0 5 100.5  2 -1 -1  4 200 -1 1 1 1 -1 -1 -1 -1 -1
 7  10 5   300  2 -1 -1 -1 250 -1 0 1 1 -1 -1 -1 -1 -1
 3  10 5    20 16 -1 -1 16  -1 -1 1 1 1 -1 -1 -1 -1 -1
 8  15 5     0  1 -1 -1  1  60 -1 5 1 1 -1 -1 -1 -1 -1
 9  20 5    30 -1 -1 -1 -1  60 -1 1 1 1 -1 -1 -1 -1 -1
"""

CSV = """\
id,submit,duration,size,parents
fetch,0,12.5,1,
café,0,60,4,fetch
plot,30,1500,2,fetch
report,45,0.25,1,café plot
"""

SACCT = """\
JobID|JobName|Partition|Submit|Start|End|Elapsed|Timelimit|NCPUS|State
101|café|main|2024-01-31T09:00:00|2024-01-31T09:05:00|2024-01-31T10:05:00|01:00:00|02:00:00|8|COMPLETED
101.batch|batch||2024-01-31T09:05:00|2024-01-31T09:05:00|2024-01-31T10:05:07|01:00:07||2|COMPLETED
102_10|run|main|2024-01-31T09:30:00|2024-01-31T09:30:00|2024-02-01T09:30:20|1-00:00:20|1-00:00:00|1|TIMEOUT
102_9|run|main|2024-01-31T09:30:00|2024-01-31T09:30:00|2024-01-31T09:31:30|00:01:30|UNLIMITED|1|CANCELLED by 7
102_[11-20%2]|sweep|main|2024-01-31T09:30:00|Unknown|Unknown|00:00:00|1-00:00:00|1|PENDING
103|train|gpu|2024-02-01T08:00:00|2024-02-01T08:00:00|Unknown|00:10:00|Partition_Limit|4|RUNNING
"""


def workflow(version):
    """One diamond of tasks, as each version of WfFormat records it."""
    graph = {"a": [], "b": ["a"], "c": ["a"], "d": ["b", "c"]}
    runtimes = {"a": 1.5, "b": 2, "c": 0, "d": 4.25}
    outputs = {"a": {"x": 100, "y": 20}, "b": {"z": 3}, "c": {}, "d": {}}
    cores = {"a": 1, "b": 4, "c": 1, "d": 1}
    if version == "1.5":
        tasks = [
            {"name": "step", "id": t, "parents": graph[t], "outputFiles": list(outputs[t])} for t in graph
        ]
        sizes = [{"id": name, "sizeInBytes": size} for t in graph for name, size in outputs[t].items()]
        runs = [{"id": t, "runtimeInSeconds": runtimes[t], "coreCount": cores[t]} for t in reversed(graph)]
        body = {"specification": {"tasks": tasks, "files": sizes}, "execution": {"tasks": runs}}
    else:
        runtime, size = ("runtimeInSeconds", "sizeInBytes") if version == "1.4" else ("runtime", "size")
        tasks = [
            {
                "name": t,
                "id": f"ID{t}",
                "parents": graph[t],
                runtime: runtimes[t],
                "cores": cores[t],
                "files": [{"link": "input", "name": "in", size: 7}]
                + [{"link": "output", "name": name, size: count} for name, count in outputs[t].items()],
            }
            for t in graph
        ]
        body = {"jobs" if version == "1.2" else "tasks": tasks}
    return {"name": "café", "schemaVersion": version, "wms": {"name": "Pegasus"}, "workflow": body}


WFFORMAT = json.dumps(workflow("1.5"), indent=1, ensure_ascii=False) + "\n"
PBS = """\
01/31/2024 09:00:00;Q;7.head;queue=main
01/31/2024 09:30:00;R;7.head;ctime=1706691600 start=1706691660 end=1706693400 Resource_List.ncpus=4
01/31/2024 10:40:00;E;7.head;jobname="café 1" queue=main ctime=1706691600 start=1706694000 end=1706697600 \
exec_host=n1/0*2+n2/0*2 Resource_List.ncpus=4 Resource_List.mem=2gb Resource_List.walltime=100:00:00 \
Exit_status=0 resources_used.walltime=01:00:00
01/31/2024 10:41:00;E;8[2].head;ctime=1706691660 start=1706697570 end=1706697660 \
Resource_List.nodes=2:ppn=8+big:ppn=4 Exit_status=271 resources_used.walltime=00:01:30
01/31/2024 10:41:00;E;8[].head;ctime=1706691660 start=1706697570 end=1706697660 \
resources_used.walltime=00:01:30
"""
NEXTFLOW = """\
task_id\thash\tname\tstatus\tsubmit\tduration\trealtime\tcpus
1\tab/01\tcafé (1)\tCACHED\t2024-01-01 09:00:00.000\t2m\t1m\t1
2\tab/02\talign (1)\tCOMPLETED\t2024-01-31 09:00:00.250\t1h 15m\t1h 2m 3s\t4
3\tab/03\talign (2)\tFAILED\t2024-01-31 09:00:01.000\t9.5s\t450ms\t2
4\tab/04\tmerge\tABORTED\t2024-01-31 09:00:02.000\t-\t-\t1
"""
SAMPLES = {"swf": SWF, "csv": CSV, "sacct": SACCT, "wfformat": WFFORMAT, "pbs": PBS, "nextflow": NEXTFLOW}


def read(folder, content, **options):
    path = folder / "workload"
    path.write_bytes(content.encode("utf-8", "surrogatepass") if isinstance(content, str) else content)
    workload = files.read(path, **options)
    check(workload)
    return workload


def refusal(folder, content, **options):
    with pytest.raises(InputError) as caught:
        read(folder, content, **options)
    assert str(caught.value).startswith(f"{folder / 'workload'}: ")
    return str(caught.value)


def fields(workload):
    """All that a run depends on. How the file was read may differ."""
    values = msgspec.structs.asdict(workload) | dict.fromkeys(("read_as", "doubts", "log", "rows"))
    return {
        name: value.tolist() if isinstance(value, np.ndarray) else value for name, value in values.items()
    }


def seconds(column):
    return (column / S).tolist()


def parents_by_id(workload):
    ids, offsets = workload.ids, workload.parent_offsets
    if offsets is None:
        return {name: [] for name in ids}
    return {
        name: [ids[p] for p in workload.parents[offsets[i] : offsets[i + 1]]] for i, name in enumerate(ids)
    }


def check(workload):
    """The promises of chaos._workloads.table."""
    items = len(workload)
    assert items == len(set(workload.ids)) == len(workload.ids) > 0
    assert {type(name) for name in workload.ids} in ({int}, {str})
    for name, dtype, least, most in (
        ("duration_ns", np.int64, 0, _limits.TIME_NS),
        ("submit_ns", np.int64, 0, _limits.TIME_NS),
        ("estimate_ns", np.int64, workload.duration_ns, _limits.TIME_NS),
        ("size", np.int32, 1, _limits.RESOURCES),
        ("output_bytes", np.int64, 0, 2**60),
    ):
        if (column := getattr(workload, name)) is not None:
            assert (column.dtype, column.shape, column.flags.c_contiguous) == (dtype, (items,), True)
            assert ((least <= column) & (column <= most)).all()
    submits = [0] * items if workload.submit_ns is None else workload.submit_ns.tolist()
    queue = list(zip(submits, workload.ids, strict=True)) if type(workload.ids[0]) is int else submits
    assert queue == sorted(queue)
    assert (workload.parents is None) == (workload.parent_offsets is None)
    if workload.parents is not None:
        offsets = workload.parent_offsets
        assert workload.parents.dtype == offsets.dtype == np.int32
        assert (len(offsets), offsets[0], offsets[-1]) == (items + 1, 0, len(workload.parents))
        assert (np.diff(offsets) >= 0).all() and (workload.parents >= 0).all()
        graph = parents_by_id(workload)
        assert all(len(set(parents)) == len(parents) for parents in graph.values())
        TopologicalSorter(graph).prepare()
    assert all(type(count) is int and count > 0 for count in workload.left_out.values())
