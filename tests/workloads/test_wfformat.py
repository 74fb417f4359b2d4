import json

import pytest
from workloads.samples import WFFORMAT, fields, parents_by_id, read, refusal, seconds, workflow


@pytest.mark.parametrize("version", ["1.2", "1.3", "1.4", "1.5"])
def test_versions(tmp_path, version):
    workload = read(tmp_path, json.dumps(workflow(version)))
    assert parents_by_id(workload) == {"a": [], "b": ["a"], "c": ["a"], "d": ["b", "c"]}
    assert seconds(workload.duration_ns) == [1.5, 2, 0, 4.25]
    assert workload.output_bytes.tolist() == [120, 3, 0, 0]
    assert workload.size.tolist() == [1, 4, 1, 1]


def test_children_are_dependencies_too(tmp_path):
    tasks = [{"name": "a", "runtime": 1, "cores": 1, "children": ["b"]}, {"name": "b", "runtime": 1}]
    workload = read(tmp_path, json.dumps({"workflow": {"tasks": tasks}}))
    assert (parents_by_id(workload), workload.size) == ({"a": [], "b": ["a"]}, None)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"parents": []', '"parents": ["d"]', "dependency cycle: 'a' needs 'd' needs 'b' needs 'a'"),
        ('"parents": []', '"parents": ["e"]', "tasks[0]: unknown parent 'e' of 'a'"),
        ('"parents": []', '"parents": "b"', '"parents" must be an array'),
        ('"id": "c"', '"id": "b"', "tasks[2]: repeated id 'b'"),
        ('"id": "x"', '"id": "w"', "unknown output file 'x'"),
        ("4.25", "-1", "task 'd': \"runtimeInSeconds\" must be a number"),
        ("4.25", "NaN", "must be a number"),
        ("4.25", "9" * 5000, "must be a number"),
        ("4.25", "null", "task 'd' has no \"runtimeInSeconds\""),
        ("4.25", '4.25, "runtimeInSeconds": 5', "given twice"),
        ("4.25", "4,25", "not valid JSON at '25,'"),
        ('"1.5"', '"2.0"', "schemaVersion is '2.0'"),
        ('"execution"', '"run"', 'has no "execution"'),
        ('"café"', "[" * 100_000, "nested too deeply"),
        ("\n}\n", "\n}\n{}\n", "follows the JSON object"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals(tmp_path, old, new, cause):
    assert cause in refusal(tmp_path, WFFORMAT.replace(old, new))


def test_cut_anywhere(tmp_path):
    for length in range(1, len(WFFORMAT) - 1, 7):
        assert "cut off" in refusal(tmp_path, WFFORMAT[:length])


def test_version_1_6_reads_as_1_5(tmp_path):
    document = workflow("1.5") | {"schemaVersion": "1.6"}
    document["workflow"]["specification"]["metrics"] = {"numberOfTasks": 4}
    assert fields(read(tmp_path, json.dumps(document))) == fields(read(tmp_path, WFFORMAT))


@pytest.mark.parametrize(
    ("system", "unit", "first_output"), [("Pegasus", "bytes", 120), ("mine", "KB", 120_000)]
)
def test_the_unit_of_sizes_before_1_4(tmp_path, system, unit, first_output):
    workload = read(tmp_path, json.dumps(workflow("1.3") | {"wms": {"name": system}}))
    assert workload.output_bytes[0] == first_output and f"taken as {unit}" in workload.read_as
